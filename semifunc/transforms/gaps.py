"""The rules of `gaps=`: what is done about a curve's missing points."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar

import numpy as np

from semifunc.data.axis import Sampling
from semifunc.data.grid import Grid
from semifunc.data.resample import OnGrid
from semifunc.data.sources import SharedCurves
from semifunc.state import Array, stored
from semifunc.transforms.cells import interpolate_rows
from semifunc.transforms.components import Components, Moves


def observed_span(values: Array) -> tuple[Array, Array]:
    """The first and the last observed index of each row."""
    observed = ~np.isnan(values)
    return observed.argmax(axis=1), observed.shape[1] - 1 - observed[:, ::-1].argmax(axis=1)


@stored("drop gaps", "grid")
@dataclass(eq=False)
class GapRule:
    """This one is `gaps="drop"`, under which no incomplete curve gets this far."""

    kinds: ClassVar[dict[str, type[GapRule]]] = {}
    name: ClassVar[str] = "drop"
    done: ClassVar[str] = ""
    """What the notes say was done to incomplete curves."""
    takes_any_span: ClassVar[bool] = False
    keeps_axis: ClassVar[bool] = True
    """Whether the model's grid is in the units of the curves' own."""

    grid: Grid
    sample: Array | None = None

    def __init_subclass__(cls) -> None:
        GapRule.kinds[cls.name] = cls

    @staticmethod
    def grid_for(grid: Grid) -> Grid:
        return grid

    @staticmethod
    def placed(view: OnGrid) -> OnGrid:
        """How observations reach the grid."""
        return view

    @staticmethod
    def usable(gappy: Array, grid: Grid) -> Array:
        return np.zeros(len(gappy), bool)

    def close(self, values: Array, incomplete: Array) -> Array:
        if not incomplete.any():
            return values
        if incomplete.all():
            return self.closed(values)
        values = values.copy()
        values[incomplete] = self.closed(values[incomplete])
        return values

    def closed(self, gappy: Array) -> Array:
        return gappy

    def finish(self, treated: Array, values: Array, incomplete: Array) -> Array:
        """The last word, after the transforms."""
        return treated

    def support(self, values: Array, counts: Array) -> Array | None:
        """How many curves bear on each point, if not all do."""
        return None

    def error_variance(self, gappy: Array, moves: Moves) -> Array:
        """The variance that closing these rows' gaps leaves in their predictions."""
        return np.zeros(len(gappy))


GapRule.kinds["drop"] = GapRule


@stored("fill gaps", "learned")
@dataclass(eq=False)
class Fill(GapRule):
    """A gap gets its expectation given the row's other points."""

    name = "fill"
    done = "Filled gaps in"

    learned: Components | None = None
    """Learned on first use, since most fits never need it."""

    @staticmethod
    def usable(gappy: Array, grid: Grid) -> Array:
        usable = ~np.isnan(gappy[:, 0] + gappy[:, -1])
        short, covered = gappy[~usable], np.append(0, np.cumsum(grid.steps))
        first, last = observed_span(short)
        spans_half = covered[last] - covered[first] >= covered[-1] * (0.5 - 1e-9)
        usable[~usable] = spans_half & ~np.isnan(short).all(axis=1)
        return usable

    @property
    def components(self) -> Components:
        if self.learned is None:
            assert self.sample is not None
            self.learned = Components.of_incomplete(self.sample, self.grid.points)
        return self.learned

    def closed(self, gappy: Array) -> Array:
        return self.components.fill(gappy, self.grid.points)

    def error_variance(self, gappy: Array, moves: Moves) -> Array:
        return self.components.fill_variance(gappy, moves)

    def for_saving(self) -> Fill:
        return replace(self, learned=self.components)


@stored("outside gaps", "lone_points")
@dataclass(eq=False)
class Outside(GapRule):
    """A curve counts only over its observed span."""

    name = "outside"
    done = "Integrated over the observed span of"
    takes_any_span = True

    lone_points: bool = True
    """Whether a span of one point has that point's weight, rather than none."""

    @staticmethod
    def usable(gappy: Array, grid: Grid) -> Array:
        return np.any(~np.isnan(gappy), axis=1)

    def closed(self, gappy: Array) -> Array:
        """Rows continued along their end slopes, so that differences at the ends are sound."""
        points, row, (first, last) = self.grid.points, np.arange(len(gappy)), observed_span(gappy)
        filled = interpolate_rows(gappy, points)
        slopes = np.diff(filled) / np.diff(points)
        before = slopes[row, np.minimum(first, len(points) - 2), None]
        filled += np.minimum(points - points[first, None], 0) * before
        return filled + np.maximum(points - points[last, None], 0) * slopes[row, last - 1, None]

    def finish(self, treated: Array, values: Array, incomplete: Array) -> Array:
        """Each point keeps the part of its quadrature weight that lies within its row's span."""
        if incomplete.any():
            (first, last), step = observed_span(values[incomplete]), np.arange(len(self.grid.steps))
            inside = self.grid.steps * ((step >= first[:, None]) & (step < last[:, None]))
            sides = np.pad(inside, ((0, 0), (1, 1)))
            shares = (sides[:, 1:] + sides[:, :-1]) / 2 / np.maximum(self.grid.weights, 1e-300)
            shares[first == last, first[first == last]] = self.lone_points
            treated[incomplete] *= shares
        return treated

    def support(self, values: Array, counts: Array) -> Array:
        (first, last), size = observed_span(values), values.shape[1] + 1
        changes = np.bincount(first, counts, size) - np.bincount(last + 1, counts, size)
        return np.round(np.cumsum(changes)[:-1])


@stored("stretch gaps")
class Stretch(GapRule):
    """Each curve's observed span is mapped to [0, 1], and its points are joined by lines."""

    name = "stretch"
    keeps_axis = False
    takes_any_span = True

    @staticmethod
    def grid_for(grid: Grid) -> Grid:
        size = max(len(grid.points), 101)
        return Grid(np.linspace(0, 1, size), np.zeros(size - 1, bool), "number")

    @staticmethod
    def placed(view: OnGrid) -> OnGrid:
        (row, points, values), count = view.curves.listed(), len(view.curves)
        seen = ~np.isnan(view.blanked(values))
        points, values = points[seen], values[seen]
        ends = np.append(0, np.cumsum(np.bincount(row[seen], minlength=count))).tolist()
        shares = view.grid.points
        stretched = np.full((count, len(shares)), np.nan)
        for own, (start, stop) in zip(stretched, pairwise(ends)):
            if stop > start:
                at = points[start] + shares * (points[stop - 1] - points[start])
                own[:] = np.interp(at, points[start:stop], values[start:stop])
        curves = SharedCurves(stretched, Sampling(shares, "number"))
        return replace(view, curves=curves, blanked=np.asarray)
