"""Variables with a curve for each row."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semifunc.data.axis import to_axis
from semifunc.data.grid import Grid, find_holes
from semifunc.data.layouts import read_curve
from semifunc.data.resample import Coverage, Curves, OnGrid, check_covers, is_sparse, merge_twins
from semifunc.data.sources import SharedCurves
from semifunc.data.times import as_digits, local_grid
from semifunc.errors import SemifuncError, warn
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
    """For each row: a weighted sum and a value, which tell curves apart, and its spikiness."""


@lru_cache(maxsize=16)
def _mixing_weights(size: int) -> Array:
    return np.random.default_rng(0).uniform(0.5, 1.5, size)


@lru_cache(maxsize=16)
def _spike_weights(size: int) -> Array:
    """Alternating, and so blind to what is smooth."""
    return np.convolve((-1.0) ** np.arange(max(size - 2, 1)), [0.25, -0.5, 0.25])[:size]


def _weighted_sums(gappy: Array, weights: Array, mark: float) -> Array:
    """With `mark` for each missing value. These two functions, unlike `where`, do not branch."""
    return np.fmax(gappy, mark) @ weights + np.fmin(gappy, mark) @ weights - mark * weights.sum()


def as_observed(curves: Curves, zone: str | None) -> Curves:
    """On the clock of `zone`, or else on their own, and with one spelling of each point."""
    if curves.zone is not None and len(curves.points):
        curves = curves.moved(local_grid(curves.points, zone or curves.zone), curves.axis)
    return merge_twins(curves)


@stored(
    "curve",
    "name grid gaps given_grid had_own_grid ragged interpolated joins_all limits snaps unit usual",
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
    limits: list[float] = field(default_factory=lambda: [-np.inf, np.inf])
    """Values beyond these are slips, and are read as missing."""
    snaps: bool = False
    """Whether the training curves spelt their points in two ways, so that near ones are one."""

    unit: str = ""
    usual: list[float] | None = None
    """A new value beyond these limits is far from all in the training sample."""

    @property
    def rule(self) -> type[GapRule]:
        return GapRule.kinds[self.gaps]

    @property
    def axis_label(self) -> str:
        unit = self.unit or "hours" * (self.grid.axis == "hours")
        return f"t of {self.name}" + f" ({unit})" * bool(unit)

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
        gaps = options.get("gaps") or ("sparse" if is_sparse(curves, coverage) else "fill")
        grid = GapRule.kinds[gaps].grid_for(replace(grid, zone=zone))
        grid = replace(grid, period=options.get("period"))
        if "domain" in options:
            grid = grid.cut(options["domain"])
        given = to_axis(options["grid"])[0].copy() if "grid" in options else None
        if given is not None and zone:
            given = local_grid(given, zone)
        joins_all = interpolated or gaps != "fill"
        return cls(name, grid, gaps, given, own_grid, ragged, interpolated, joins_all)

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

    def _warn_of_slips(self, values: Array, index: pd.Index, low: float, high: float) -> None:
        """A curve that is far throughout is no slip, and a transform may well undo that."""
        if np.fmin.reduce(values, axis=None) < low or np.fmax.reduce(values, axis=None) > high:
            far = (values < low) | (values > high)
            slips = far & np.isfinite(values) & (far.mean(axis=1, keepdims=True) < 0.1)
            for row, column in np.argwhere(slips)[:1]:
                warn(
                    f"The curve {self.name} is {values[row, column]:.8g} at "
                    f"{self.grid.show(column)} in row {index[row]}, far from all training values. "
                    "If that is a code, make it NaN."
                )

    def read(self, curves: Curves, index: pd.Index, predicting: bool) -> CurveRows:
        shared = isinstance(curves, SharedCurves)
        on_grid = isinstance(curves, SharedCurves) and np.array_equal(curves.grid, self.grid.points)
        rule = GapRule.kinds[self.gaps]
        if predicting and not (on_grid or self.ragged or rule.takes_any_span):
            check_covers(self.name, curves, self.grid)
        interpolate = self.interpolated or (shared and not self.ragged)
        view = rule.placed(
            OnGrid(curves, self.grid, self.ragged, interpolate, self.joins_all, self.limits)
        )
        count, size = len(index), len(self.grid.points)
        incomplete, missing, too_short = np.zeros((3, count), bool)
        signature = np.empty((3, count))
        weights = _mixing_weights(size)
        step = max(BLOCK_VALUES // size, 16)
        for start in range(0, count, step):
            block = slice(start, start + step)
            values = view.rows(block)
            if predicting and self.usual:
                self._warn_of_slips(values, index[block], *self.usual)
            with np.errstate(all="ignore"):
                mixed = values @ weights
                signature[:, block] = mixed, values[:, size // 2], values @ _spike_weights(size)
            if np.isfinite(mixed).all():
                continue
            rows = np.flatnonzero(~np.isfinite(mixed))
            gappy, rows = values if len(rows) == len(values) else values[rows], rows + start
            with np.errstate(all="ignore"):
                mixed = _weighted_sums(gappy, weights, np.pi)
                spikes = _weighted_sums(np.diff(gappy), _spike_weights(size)[1:] / 2, 0.0)
            if not np.isfinite(mixed).all() and np.isinf(gappy).any():
                row, column = np.argwhere(np.isinf(gappy))[0]
                raise SemifuncError(
                    f"The curve {self.name!r} is infinite in row {index[rows[row]]}, at "
                    f"{self.grid.show(column)}. Correct the value, or make it missing."
                )
            incomplete[rows] = True
            missing[rows] = ~rule.usable(gappy, self.grid)
            lost = missing[rows]
            too_short[rows[lost]] = ~np.isnan(gappy[lost]).all(axis=1) & (self.gaps == "fill")
            signature[:, rows] = mixed, np.nan_to_num(gappy[:, size // 2], nan=np.pi), spikes
        return CurveRows(view, incomplete, missing, too_short, signature)
