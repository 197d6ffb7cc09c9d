"""What a model file holds of each class, declared beside the class."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, TypeAlias, TypeVar

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Class = TypeVar("Class", bound=type)

PARTS: dict[str, tuple[type, dict[str, str]]] = {}
"""By tag: a class, and the attribute behind each of its keys in the file."""


def stored(tag: str, keys: str | None = None) -> Callable[[Class], Class]:
    """Let a dataclass into model files, under `tag` and with these `keys` and its parents'.

    By default the keys are all its own fields. The tag and the keys are the format, and outlive the
    code's names: after renaming an attribute, write `key=attribute`. A class may have a method
    `for_saving`, whose result is stored instead.
    """

    def register(kind: Any) -> Any:
        earlier = PARTS.get(tag, (kind,))[0]
        if (earlier.__module__, earlier.__qualname__) != (kind.__module__, kind.__qualname__):
            raise TypeError(f"The tag {tag!r} belongs to {earlier.__qualname__} already.")
        known = [field.name for field in fields(kind)] if is_dataclass(kind) else []
        own = {name: name for name in known if name in inspect.get_annotations(kind)}
        if keys is not None:
            own = {pair.partition("=")[0]: pair.rpartition("=")[2] for pair in keys.split()}
        if strays := set(own.values()) - set(known):
            raise TypeError(f"{min(strays)!r} is no field of a @dataclass {kind.__qualname__}.")
        kind.stored_keys, kind.stored_tag = {**getattr(kind, "stored_keys", {}), **own}, tag
        PARTS[tag] = kind, kind.stored_keys
        return kind

    return register


@dataclass(eq=False)
class Function:
    """Code that a formula names. A file keeps the name alone."""

    name: str
    call: Callable[..., Any]
