"""What the terms of a curve have in common."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from semifunc.data.axis import format_point
from semifunc.data.gaps import observed_span
from semifunc.data.grid import Grid
from semifunc.errors import SemifuncError
from semifunc.formula.reader import Block
from semifunc.state import Array
from semifunc.terms.base import Plan, Term, TermInfo, Training, read_points, show_points


def sample_curves(plan: Plan, training: Training) -> tuple[Grid, Array]:
    key = plan.inputs[0]
    return training.reader.curves[key].grid, training.block[key]


def count_support(plan: Plan, training: Training) -> Array | None:
    """How many curves reach each point, if they count only where they were observed."""
    key, sample = plan.inputs[0], training.survey.sample
    if training.reader.curves[key].gaps != "outside" or sample is None:
        return None
    first, last = observed_span(~np.isnan(sample.values[key]))
    counts = sample.copies * training.survey.count / sample.copies.sum()
    if plan.level is not None:
        counts = counts * (training.block[str(plan.by)] == plan.level)
    size = sample.values[key].shape[1] + 1
    changes = np.bincount(first, counts, size) - np.bincount(last + 1, counts, size)
    return np.round(np.cumsum(changes)[:-1])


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
        return TermInfo(
            self.label,
            self.shows,
            self.description,
            ["t"],
            [self.grid.axis],
            ranges,
            deriv=self.deriv,
            grid_size=len(self.grid.points),
            caveat=self.caveat,
            support=None
            if self.support is None
            else np.column_stack([self.grid.points, self.support]),
        )

    def arguments(self, at: Any) -> tuple[Array, pd.DataFrame]:
        """The points of a component, as numbers and as they are shown."""
        points = self.grid.mesh() if at is None else read_points(at, "t", self.grid.zone)
        outside = ~self.grid.contains(points)
        if outside.any() and self.grid.period is None:
            raise SemifuncError(
                f"{self.label} is defined on {self.grid.describe()}, and not at "
                f"{format_point(points[outside][0], self.grid.axis)}."
            )
        return points, pd.DataFrame({"t": show_points(points, self.grid.axis)})


@dataclass(eq=False, kw_only=True)
class LinearCurveTerm(CurveTerm):
    """Columns `(X - offset) @ weights`. The offset keeps cross-products accurate."""

    offset: Array
    weights: Array

    @staticmethod
    def learn_offset(plan: Plan, curves: Array) -> Array:
        centred = plan.absorbed and plan.get("centre", True)
        return np.full(len(curves), centred / len(curves)) @ curves

    def own_raw(self, block: Block) -> Array:
        columns = block[self.inputs[0]] @ self.weights
        columns -= self.offset @ self.weights
        return columns

    def own_value(self, block: Block, coefficients: Array) -> Array:
        weights = self.weights @ coefficients
        return block[self.inputs[0]] @ weights - self.offset @ weights

    def shift(self, column_means: Array) -> Array:
        return -self.offset @ self.weights
