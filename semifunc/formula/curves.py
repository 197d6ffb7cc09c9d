"""Variables with a curve for each row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from semifunc.data.axis import to_axis
from semifunc.data.grid import Grid, find_holes
from semifunc.data.layouts import read_curve
from semifunc.data.resample import Coverage, Curves, OnGrid, check_covers, merge_twins
from semifunc.data.sources import SharedCurves
from semifunc.data.times import as_digits, local_grid
from semifunc.errors import SemifuncError
from semifunc.state import Array, stored
from semifunc.transforms.gaps import GapRule

MOST_POINTS = 200_000
BLOCK_VALUES = 500_000


class CurveBlock(NamedTuple):
    values: Array
    incomplete: Array


@dataclass
class CurveRows:
    """A frame's curves on the model's grid, after one look at every value."""

    curves: OnGrid
    incomplete: Array
    missing: Array
    too_short: Array
    signature: Array
    """For each training row: a weighted sum and a value, which tell it apart, and its spikiness."""

    @classmethod
    def on(cls, curves: OnGrid, count: int) -> CurveRows:
        incomplete, missing, too_short = np.zeros((3, count), bool)
        return cls(curves, incomplete, missing, too_short, np.empty((3, count)))

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        step = max(BLOCK_VALUES // len(self.curves.grid.points), 16)
        for start in range(0, len(self.missing), step):
            yield slice(start, start + step), self.curves.rows(slice(start, start + step))


@lru_cache(maxsize=16)
def _signature_weights(size: int) -> tuple[Array, Array]:
    """Random ones; and alternating ones, which are blind to what is smooth."""
    alternating = np.convolve((-1.0) ** np.arange(max(size - 2, 1)), [0.25, -0.5, 0.25])
    return np.random.default_rng(0).uniform(0.5, 1.5, size), alternating[:size]


def _signature(values: Array) -> tuple[Array, Array, Array]:
    mixing, alternating = _signature_weights(values.shape[1])
    return values @ mixing, values[:, values.shape[1] // 2], values @ alternating


@np.errstate(all="ignore")
def _gappy_signature(gappy: Array) -> tuple[Array, Array, Array]:
    def sums(values: Array, weights: Array, mark: float) -> Array:
        """With `mark` for each missing value. Unlike `where`, these functions do not branch."""
        both = np.fmax(values, mark) @ weights + np.fmin(values, mark) @ weights
        return both - mark * weights.sum()

    mixing, alternating = _signature_weights(gappy.shape[1])
    middle = np.nan_to_num(gappy[:, gappy.shape[1] // 2], nan=np.pi)
    return sums(gappy, mixing, np.pi), middle, sums(np.diff(gappy), alternating[1:] / 2, 0.0)


def as_observed(curves: Curves, zone: str | None) -> Curves:
    """On the clock of `zone`, or else on their own, and with one spelling of each point."""
    if curves.zone is not None and len(curves.points):
        curves = curves.moved(local_grid(curves.points, zone or curves.zone), curves.axis)
    return merge_twins(curves)


class ValueScreen(Protocol):
    """Says which of a curve's values are not to be taken as they stand."""

    @property
    def ordinary(self) -> tuple[float, float]:
        """The limits within which all values are."""

    @property
    def makes_gaps(self) -> bool:
        """Whether `blanked` changes any value."""

    def blanked(self, values: Array) -> Array:
        """With NaN for those that are known to mean "missing"."""

    def of_new(self, name: str, curves: Curves, suspects: Array, index: pd.Index) -> Curves:
        """New curves as they should be read. Only the rows `suspects` leave the limits."""


@stored(
    "curve",
    "name grid gaps given_grid had_own_grid ragged interpolated joins_all screen snaps unit",
)
@dataclass(eq=False)
class CurveVariable:
    name: str
    grid: Grid
    gaps: str
    given_grid: Array | None
    had_own_grid: bool
    ragged: bool
    interpolated: bool
    joins_all: bool
    """Whether straight lines bridge even long steps of a new grid, which otherwise are gaps."""
    screen: ValueScreen | None = None
    snaps: bool = False
    """Whether the training curves spelt their points in two ways, so that near ones are one."""
    unit: str = ""

    @property
    def rule(self) -> type[GapRule]:
        return GapRule.kinds[self.gaps]

    @staticmethod
    def learn_grid(name: str, coverage: Coverage, axis: str, ragged: bool) -> tuple[Grid, bool]:
        if len(coverage.points) < 2:
            raise SemifuncError(f"The curve {name!r} needs at least two points.")
        grid, interpolated = Grid(coverage.points, find_holes(coverage.points), axis), False
        if ragged:
            grid, interpolated = coverage.common_grid(axis)
        if len(grid.points) > MOST_POINTS:
            raise SemifuncError(
                f"The curve {name!r} has {len(grid.points):,} points; the limit is "
                f"{MOST_POINTS:,}. Average neighbouring points first."
            )
        return grid, interpolated

    @classmethod
    def create(
        cls,
        name: str,
        curves: Curves,
        coverage: Coverage,
        options: dict[str, Any],
        own_grid: bool,
        zone: str | None,
    ) -> CurveVariable:
        ragged = not isinstance(curves, SharedCurves) or len(coverage.points) != len(curves.grid)
        grid, interpolated = cls.learn_grid(name, coverage, curves.axis, ragged)
        gaps = options.get("gaps", "fill")
        grid = GapRule.kinds[gaps].grid_for(replace(grid, zone=zone))
        grid = replace(grid, period=options.get("period"))
        if "domain" in options:
            grid = grid.cut(options["domain"])
        given = to_axis(options["grid"])[0].copy() if "grid" in options else None
        if given is not None and zone:
            given = local_grid(given, zone)
        joins_all = interpolated or gaps != "fill"
        screen = options.get("screen")
        return cls(name, grid, gaps, given, own_grid, ragged, interpolated, joins_all, screen)

    def find(self, frame: pd.DataFrame) -> Curves:
        """The frame's curves, with the grid that they would have had in training."""
        if self.given_grid is not None and self.had_own_grid:
            return read_curve(frame, self.name, self.given_grid)
        curves = read_curve(frame, self.name)
        if not self.rule.keeps_axis:
            return as_observed(curves, None)
        if not isinstance(curves, SharedCurves) or curves.has_own_grid:
            if not np.array_equal(curves.points, self.grid.points) or curves.zone:
                curves = as_observed(curves, self.grid.zone)
            if self.snaps:
                curves = curves.moved(self.grid.snapped(curves.points), curves.axis)
            if curves.axis == "date" and self.grid.axis == "number":
                digits = as_digits(curves.points, self.grid.points[0])
                if self.grid.contains(digits).any():  # headers such as 20201125, fitted as numbers
                    return curves.moved(digits, "number")
            axes = {curves.axis, self.grid.axis}
            if len(curves.points) and len(axes) > 1 and "date" in axes:
                raise SemifuncError(
                    f"The grid of {self.name!r} must be of the training grid's type."
                )
            return curves
        if self.given_grid is not None:
            return read_curve(frame, self.name, self.given_grid)
        points = self.grid.points
        is_same = len(curves.grid) == len(points) and np.allclose(curves.grid, points)
        if self.had_own_grid and not is_same:
            raise SemifuncError(
                f"The curves {self.name!r} are bare arrays, and the model's run from "
                f"{self.grid.describe()}. Give them their grid with semifunc.curves(values, grid)."
            )
        return curves

    def read(self, curves: Curves, index: pd.Index) -> CurveRows:
        """Training curves."""
        curves.keep()
        rows = CurveRows.on(self._view(curves), len(index))
        for block, values in rows.blocks():
            with np.errstate(all="ignore"):
                rows.signature[:, block] = _signature(values)
            gappy = np.flatnonzero(~np.isfinite(rows.signature[0, block]))
            if len(gappy):
                values = values if len(gappy) == len(values) else values[gappy]
                self._mark_gaps(rows, block.start + gappy, values, index)
                rows.signature[:, block.start + gappy] = _gappy_signature(values)
        return rows

    def read_new(self, curves: Curves, index: pd.Index) -> CurveRows:
        """Curves to predict for."""
        on_grid = isinstance(curves, SharedCurves) and np.array_equal(curves.grid, self.grid.points)
        if not (on_grid or self.ragged or self.rule.takes_any_span):
            check_covers(self.name, curves, self.grid)
        low, high = self.screen.ordinary if self.screen else (-1e300, 1e300)
        if on_grid and curves.lie_within(low, high):  # type: ignore[union-attr]
            return CurveRows.on(self._view(curves), len(index))
        rows, suspects = self._inspect_new(curves, index, low, high)
        if self.screen is None or not len(suspects):
            return rows
        screened = self.screen.of_new(self.name, curves, suspects, index)
        return rows if screened is curves else self._inspect_new(screened, index, low, high)[0]

    def _inspect_new(
        self, curves: Curves, index: pd.Index, low: float, high: float
    ) -> tuple[CurveRows, Array]:
        """The curves with their gaps marked, and the rows that may go beyond `low` or `high`."""
        rows, suspects = CurveRows.on(self._view(curves), len(index)), np.zeros(len(index), bool)
        for block, values in rows.blocks():
            if low <= values.min() and values.max() <= high:  # as NaN is not
                continue
            if len(gappy := np.flatnonzero(~np.isfinite(values).all(axis=1))):
                self._mark_gaps(rows, block.start + gappy, values[gappy], index)
                suspects[block.start + gappy] = self.screen is not None and self.screen.makes_gaps
            if np.fmin.reduce(values, axis=None) < low or np.fmax.reduce(values, axis=None) > high:
                suspects[block] |= ((values < low) | (values > high)).any(axis=1)
        return rows, np.flatnonzero(suspects)

    def _view(self, curves: Curves) -> OnGrid:
        interpolate = self.interpolated or (isinstance(curves, SharedCurves) and not self.ragged)
        view = OnGrid(curves, self.grid, self.ragged, interpolate, self.joins_all)
        return self.rule.placed(replace(view, blanked=self.screen.blanked) if self.screen else view)

    def _mark_gaps(self, rows: CurveRows, which: Array, gappy: Array, index: pd.Index) -> None:
        for row, column in np.argwhere(np.isinf(gappy))[:1] if np.isinf(gappy).any() else ():
            raise SemifuncError(
                f"The curve {self.name!r} is infinite in row {index[which[row]]}, at "
                f"{self.grid.show(column)}. Correct the value, or make it missing."
            )
        rows.incomplete[which] = True
        rows.missing[which] = lost = ~self.rule.usable(gappy, self.grid)
        rows.too_short[which[lost]] = ~np.isnan(gappy[lost]).all(axis=1) & (self.gaps == "fill")
