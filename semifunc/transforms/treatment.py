"""All that is done to one curve variable: its gaps are closed, and then transforms run in turn."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from semifunc.data.grid import Grid
from semifunc.errors import SemifuncError
from semifunc.state import Array, stored
from semifunc.transforms.components import Novelty
from semifunc.transforms.gaps import GapRule


class Transform(ABC):
    """A step that is learned from the sample, and then treats each curve by itself."""

    call: ClassVar[str]
    """Its name in formulas, where it wraps a curve. Its options are those of `learn`."""
    kinds: ClassVar[dict[str, type[Transform]]] = {}

    is_local: ClassVar[bool] = False
    """Whether a point's result depends on its neighbours at most."""

    def __init_subclass__(cls) -> None:
        if "call" in vars(cls):
            Transform.kinds[cls.call] = cls

    @classmethod
    def learn(cls, curves: Array, grid: Grid, *args: Any, **options: Any) -> Transform:
        return cls(*args, **options)

    @abstractmethod
    def apply(self, curves: Array) -> Array:
        """Complete curves as rows, on the same grid. The input must not be written to."""


@stored("treatment", "gaps steps novelty")
@dataclass(eq=False)
class Treatment:
    gaps: GapRule
    steps: list[Transform]
    novelty: Novelty

    @classmethod
    def learn(
        cls,
        gaps: GapRule,
        steps: Sequence[Callable[[Array], Transform]],
        values: Array,
        incomplete: Array,
    ) -> tuple[Treatment, Array]:
        """The treatment, and the sample treated."""
        curves, learned = gaps.close(values, incomplete), []
        for learn in steps:
            learned.append(learn(curves))
            curves = learned[-1].apply(curves)
            if curves.shape != values.shape or not np.isfinite(curves.sum()):
                name = type(learned[-1]).__name__
                raise SemifuncError(f"The transform {name} must give a finite value at each point.")
        curves = gaps.finish(curves, values, incomplete)
        return cls(gaps, learned, Novelty(sample=curves)), curves

    def apply(self, values: Array, incomplete: Array) -> Array:
        closed = self.gaps.close(values, incomplete)
        return self.gaps.finish(self.transform(closed), values, incomplete)

    def transform(self, curves: Array) -> Array:
        for step in self.steps:
            curves = step.apply(curves)
        return curves
