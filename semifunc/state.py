"""Fitted state as plain data: dataclasses of arrays, numbers, text and other such dataclasses.

Everything that a saved model needs derives from `Plain`, so one encoder serves every term.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class Plain:
    """Base of the dataclasses that may appear in a model file, which knows them by name."""

    registry: ClassVar[dict[str, type[Plain]]] = {}

    def __init_subclass__(cls) -> None:
        Plain.registry[cls.__name__] = cls

    def for_saving(self) -> Plain:
        """This object, without anything that holds training rows."""
        return self


@dataclass(eq=False)
class Function:
    """Code that a formula names. A file keeps the name alone."""

    name: str
    call: Callable[..., Any]
