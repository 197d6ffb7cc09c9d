"""Curves moved from the points where they were observed onto a model's grid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from semifunc.data.axis import Sampling
from semifunc.data.grid import HOLE_RATIO, Grid, find_holes, show_range
from semifunc.data.sources import RaggedCurves, SharedCurves
from semifunc.errors import SemifuncError
from semifunc.state import Array

Curves = SharedCurves | RaggedCurves

MOST_BRIDGED_STEPS = 2.5
"""A straight line stands in for this many steps of the model's grid. Longer ones are gaps."""
DENSE = 0.7


@dataclass
class Coverage:
    """Where a set of curves was observed. Partitions add up."""

    points: Array
    spans: Array
    observations: int

    @classmethod
    def of(cls, curves: Curves) -> Coverage:
        if isinstance(curves, SharedCurves):
            spans = np.tile(curves.grid[[0, -1]], (len(curves), 1))
            return cls(curves.grid, spans, len(curves) * len(curves.grid))
        filled = np.flatnonzero(np.diff(curves.offsets))
        ends = np.column_stack([curves.offsets[filled], curves.offsets[filled + 1] - 1])
        return cls(np.unique(curves.points), curves.points[ends], len(curves.points))

    def __add__(self, other: Coverage) -> Coverage:
        return Coverage(
            np.union1d(self.points, other.points),
            np.vstack([self.spans, other.spans]),
            self.observations + other.observations,
        )

    def density(self, points: Array) -> float:
        """The share of these points that rows have, between their own ends."""
        reachable = np.diff(np.searchsorted(points, self.spans)).sum() + len(self.spans)
        return self.observations / reachable

    def common_grid(self, axis: str) -> tuple[Grid, bool]:
        """A grid for all rows, and whether the rows must be interpolated onto it.

        Rows that mostly share their points keep them, as they would in wide columns.
        """
        points = self.points[np.append(True, np.diff(self.points) > 1e-9 * np.ptp(self.points))]
        density, holes = self.density(points), find_holes(points)
        if density >= DENSE or (density >= 0.2 and not holes.any()):
            return Grid(points, holes, axis), False
        per_row = self.observations / len(self.spans)
        # Half by count and half by length, so that both dense and sparse stretches are resolved.
        marks = np.linspace(0, 1, len(points)) + (points - points[0]) / np.ptp(points)
        even = np.interp(np.linspace(0, 2, int(max(101, 2 * per_row))), marks, points)
        usual_step = np.diff(self.spans).mean() / per_row
        wide = np.flatnonzero(holes & (np.diff(points) > HOLE_RATIO * usual_step))
        begun, ended = (np.mean(ends <= points[wide, None], axis=1) for ends in self.spans.T)
        empty = wide[(ended < 0.5) & (begun > 0.5)]
        grid = Grid(even, np.zeros(len(even) - 1, bool), axis)
        if len(empty):
            grid = grid.cut(np.sort(points[[0, -1, *empty, *empty + 1]]).reshape(-1, 2))
        return grid, True


def check_covers(name: str, curves: Curves, grid: Grid) -> None:
    """Raise unless the curves' points reach over the whole of `grid`."""
    shared = isinstance(curves, SharedCurves)
    points = curves.grid if isinstance(curves, SharedCurves) else np.unique(curves.points)
    if len(points) < 2:
        if shared:
            raise SemifuncError(
                f"The curve {name!r} has one point, and must cover {grid.describe()}."
            )
        return
    if (points[_nearest(points, grid.points, 0.0)[0]] == grid.points).all():  # as under domain=
        return
    offered = Grid(points, find_holes(points) & shared, curves.axis)
    if offered.contains(grid.points, grid.spacing / 2).all():
        return
    low, high = max(points[0], grid.points[0]), min(points[-1], grid.points[-1])
    advice = f"Refit with domain=, for example within {show_range(low, high, grid.axis)}."
    if high - low < 0.1 * np.ptp(grid.points):
        advice = _other_units(points[[0, -1]], grid.points[[0, -1]], grid.axis)
    raise SemifuncError(
        f"The new curves {name!r} run from {offered.describe()}, which does not cover the "
        f"model's domain, {grid.describe()}. {advice}"
    )


def _other_units(ends: Array, wanted: Array, axis: str) -> str:
    """Advice for a grid that hardly meets the model's."""
    if axis == "date":
        return (
            "To compare curves of different dates, give each the time since its start as its grid."
        )
    factors = [10.0**power for power in range(-9, 10) if power]
    factors += [base**sign for base in (24, 60, 1440, 3600) for sign in (1, -1)]
    guesses = {f"{factor:g} * t": ends * factor for factor in factors}
    if ends[0] > 0:  # wavelengths and wavenumbers
        guesses |= {f"{factor:g} / t": factor / ends[::-1] for factor in (1e4, 1e7)}
    misses = {
        text: np.abs(guess - wanted).max() / np.ptp(wanted) for text, guess in guesses.items()
    }
    best = min(misses, key=misses.__getitem__)
    grid = best if misses[best] < 0.5 else "..."
    return f"If their grid t is in other units, convert it: semifunc.curves(values, grid={grid})."


def merge_twins(curves: Curves) -> Curves:
    """One point for each close pair that no row has both of, as when exports round differently."""
    shared = isinstance(curves, SharedCurves)
    points = curves.points if shared else np.unique(curves.points)
    steps = np.diff(points)
    if len(steps) < 4 or 2 * steps.min() > steps.max():
        return curves
    close = steps < np.minimum(np.append(np.inf, steps[:-1]), np.append(steps[1:], np.inf)) / 2
    if close.sum() < max(2, len(points) / 20):
        return curves
    if isinstance(curves, SharedCurves):
        if not np.isnan(curves.rows(slice(64))).any():
            return curves
        values = curves.rows(slice(None))
        row, column = np.nonzero(~np.isnan(values))
    else:
        row, column = curves.listed()[0], np.searchsorted(points, curves.points)
    together = column[:-1][(np.diff(column) == 1) & (np.diff(row) == 0)]
    merged = np.append(0, np.cumsum(~close))
    if close[together].any() or len(row) < 0.7 * len(np.unique(row)) * merged[-1]:
        return curves
    grid = np.bincount(merged, points) / np.bincount(merged)
    if isinstance(curves, RaggedCurves):
        return curves.moved(grid[merged[column]], curves.axis)
    joined = np.full((len(values), len(grid)), np.nan)
    joined[row, merged[column]] = values[row, column]
    return SharedCurves(joined, Sampling(grid, curves.axis))


def _nearest(points: Array, targets: Array, tolerance: float) -> tuple[Array, Array]:
    """For each target, the index of the point that it coincides with, and whether it does."""
    index = np.minimum(np.searchsorted(points, targets - tolerance), len(points) - 1)
    return index, np.abs(points[index] - targets) <= tolerance


@dataclass
class OnGrid:
    """A view of curves on `grid`, with NaN where they were not observed."""

    curves: Curves
    grid: Grid
    ragged: bool
    """Whether the training rows had grids of their own."""
    interpolate: bool
    joins_all: bool
    """Whether straight lines bridge even long steps."""
    blanked: Callable[[Array], Array] = np.asarray
    """From observed values to the same, with NaN for any that stand for a missing one."""

    def rows(self, which: slice | Array) -> Array:
        if isinstance(self.curves, SharedCurves):
            return self._from_shared(self.curves.grid, self.blanked(self.curves.rows(which)))
        return self._from_ragged(self.curves.taken(which))

    def _from_shared(self, points: Array, values: Array) -> Array:
        target = self.grid.points
        if points is target or np.array_equal(points, target):
            return values
        index, exact = _nearest(points, target, self.grid.tolerance)
        moved = values[:, index]
        if exact.all():
            return moved
        moved[:, ~exact] = np.nan
        if len(points) > 1 and (self.interpolate or exact.sum() < len(points)):
            ends = np.arange(len(points)) == 0
            ends[1:] = find_holes(points) & (not self.ragged)  # a stretch continues its last step
            right = np.clip(index, 1, len(points) - 1)
            nearer_left = target - points[right - 1] < points[right] - target
            right = np.clip(right + ends[right] * np.where(nearer_left, -1, 1), 1, len(points) - 1)
            between = ~exact & self._is_near(target, points[right - 1], points[right], slice(None))
            between &= (not self.ragged) | ((target > points[0]) & (target < points[-1]))
            right = right[between]
            share = (target[between] - points[right - 1]) / (points[right] - points[right - 1])
            moved[:, between] = values[:, right - 1] * (1 - share) + values[:, right] * share
        return moved

    def _is_near(self, at: Array, left: Array, right: Array, column: slice | Array) -> Array:
        """Whether the line through two observed points may stand in for the curve at `at`."""
        spacing = self.grid.spacing[column]
        short = self.joins_all | (right - left <= MOST_BRIDGED_STEPS * spacing)
        beside = np.minimum(np.abs(at - left), np.abs(at - right)) <= spacing / 2
        return beside | (short & (at > left) & (at < right))

    def _from_ragged(self, curves: RaggedCurves) -> Array:
        target, tolerance = self.grid.points, self.grid.tolerance
        firsts, lengths = curves.offsets[:-1], np.diff(curves.offsets)
        moved = np.full((len(curves), len(target)), np.nan)
        if not lengths.sum():
            return moved
        row, points, values = curves.listed()
        values = self.blanked(values)
        column, exact = _nearest(target, points, tolerance)
        stray = np.bincount(row, ~exact & self.grid.contains(points), len(curves)) > 0
        if self.interpolate or stray.any():
            width = len(target) + 1
            slots = row * width + np.searchsorted(target, points)
            passed = np.bincount(slots, minlength=len(curves) * width).reshape(-1, width)
            passed = passed.cumsum(axis=1)[:, :-1]
            inner = (passed > 0) & (passed < lengths[:, None]) & (stray | self.interpolate)[:, None]
            right = (passed + firsts[:, None])[inner]
            at = np.broadcast_to(target, moved.shape)[inner]
            share = (at - points[right - 1]) / (points[right] - points[right - 1])
            line = values[right - 1] * (1 - share) + values[right] * share
            if not self.joins_all:
                near = self._is_near(at, points[right - 1], points[right], np.nonzero(inner)[1])
                line[~near] = np.nan
            moved[inner] = line
        moved[row[exact], column[exact]] = values[exact]
        return moved
