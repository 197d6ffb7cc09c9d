"""What the terms of a curve have in common."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from semifunc.data.axis import format_point
from semifunc.data.grid import Grid
from semifunc.errors import SemifuncError
from semifunc.formula.binder import Training
from semifunc.formula.reader import Block
from semifunc.pieces import transpose_times
from semifunc.state import Array, stored
from semifunc.terms.base import Term, TermInfo, TermSpec, read_points, show_points


def sample_curves(spec: TermSpec, training: Training) -> tuple[Grid, Array]:
    key = spec.inputs[0]
    return training.reader.curves[key].grid, training.block[key]


def count_support(spec: TermSpec, training: Training) -> Array | None:
    """How many curves reach each point, if they count only where they were observed."""
    key, sample = spec.inputs[0], training.sample
    counts = sample.copies * (training.survey.count / sample.copies.sum())
    if spec.level is not None:
        counts = counts * spec.own_rows
    return training.treatments[key].gaps.support(sample.values[key], counts)


@stored("curve term", "grid description deriv caveat support")
@dataclass(eq=False, kw_only=True)
class CurveTerm(Term):
    takes: ClassVar[str] = "curve"
    shows: ClassVar[str] = "curve"

    grid: Grid
    description: str
    deriv: int
    caveat: str = ""
    support: Array | None = None

    def info(self) -> TermInfo:
        ranges = self.grid.points[self.grid.segments]
        info = TermInfo(self.label, self.shows, self.description, ["t"], [self.grid.axis], ranges)
        info.deriv, info.grid_size, info.caveat = self.deriv, len(self.grid.points), self.caveat
        if self.support is not None:
            info.support = np.column_stack([self.grid.points, self.support])
        return info

    def arguments(self, at: Any) -> tuple[Array, dict[str, Any]]:
        """The points of a component, as numbers and as they are shown."""
        points = self.grid.mesh() if at is None else read_points(at, "t", self.grid.zone)
        is_free = at is None or self.grid.period is not None
        if not is_free and (outside := ~self.grid.contains(points)).any():
            raise SemifuncError(
                f"{self.label} is defined on {self.grid.describe()}, and not at "
                f"{format_point(points[outside][0], self.grid.axis)}."
            )
        return points, {"t": show_points(points, self.grid.axis)}


@stored("linear curve term", "offset weights")
@dataclass(eq=False, kw_only=True)
class LinearCurveTerm(CurveTerm):
    """Columns `(X - offset) @ weights`. The offset keeps cross-products accurate."""

    offset: Array
    weights: Array

    @staticmethod
    def learn_offset(spec: TermSpec, curves: Array) -> Array:
        centred = spec.has_intercept and spec.get("centre", True)
        return np.full(len(curves), centred / len(curves)) @ curves

    @abstractmethod
    def omitted_root(self, points: Array) -> Array:
        """A root of β's prior covariance, at a penalty of one, in directions without a column."""

    def raw(self, block: Block) -> Array:
        columns = block[self.inputs[0]] @ self.weights
        columns += self.shift
        return columns

    def value(self, block: Block, coefficients: Array) -> Array:
        weights = self.weights @ coefficients
        return block[self.inputs[0]] @ weights - self.offset @ weights

    def by_point(self, coefficients: Array) -> Array:
        """What each value of a curve is multiplied by, with any `deriv=` taken in."""
        weights = self.weights @ coefficients
        return transpose_times(self.grid.derivative(self.deriv), weights) if self.deriv else weights

    @cached_property
    def shift(self) -> Array:
        """What the columns lack of those of the curves as they are given."""
        return -self.offset @ self.weights
