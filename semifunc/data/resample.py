"""Curves moved from the points where they were observed onto a model's grid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from semifunc.data.grid import HOLE_RATIO, Grid, find_holes, show_range
from semifunc.data.sources import RaggedCurves, SharedCurves
from semifunc.errors import SemifuncError
from semifunc.state import Array

Curves = SharedCurves | RaggedCurves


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

    def common_grid(self, axis: str) -> tuple[Grid, bool]:
        """A grid for all rows, and whether the rows must be interpolated onto it.

        Rows that mostly share their points keep them, as they would in wide columns.
        """
        points = self.points[np.append(True, np.diff(self.points) > 1e-9 * np.ptp(self.points))]
        reachable = np.diff(np.searchsorted(points, self.spans)).sum() + len(self.spans)
        density = self.observations / reachable
        holes = find_holes(points)
        if density >= 0.7 or (density >= 0.2 and not holes.any()):
            return Grid(points, holes, axis), False
        per_row = self.observations / len(self.spans)
        # Half by count and half by length, so that both dense and sparse stretches are resolved.
        marks = np.linspace(0, 1, len(points)) + (points - points[0]) / np.ptp(points)
        even = np.interp(np.linspace(0, 2, int(max(101, 2 * per_row))), marks, points)
        usual_step = np.diff(self.spans).mean() / per_row
        wide = np.flatnonzero(holes & (np.diff(points) > HOLE_RATIO * usual_step))
        empty = [
            i
            for i in wide
            if np.mean(self.spans[:, 1] > points[i]) > 0.5 > np.mean(self.spans[:, 0] > points[i])
        ]
        grid = Grid(even, np.zeros(len(even) - 1, bool), axis)
        if empty:
            edges = np.sort(
                np.concatenate([points[[0, -1]], points[empty], points[np.add(empty, 1)]])
            )
            grid = grid.cut(edges.reshape(-1, 2))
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
    offered = Grid(points, find_holes(points) & shared, curves.axis)
    offered.tolerance = grid.tolerance
    if not offered.contains(grid.points).all():
        low, high = max(points[0], grid.points[0]), min(points[-1], grid.points[-1])
        raise SemifuncError(
            f"The new curves {name!r} run from {offered.describe()}, which does not cover the "
            f"model's domain, {grid.describe()}. Refit with domain=, for example within "
            f"{show_range(low, high, grid.axis)}."
        )


def _nearest(points: Array, targets: Array, tolerance: float) -> tuple[Array, Array]:
    """For each target, the index of the point that it coincides with, and whether it does."""
    index = np.minimum(np.searchsorted(points, targets - tolerance), len(points) - 1)
    return index, np.abs(points[index] - targets) <= tolerance


class OnGrid:
    """A view of curves on `grid`, with NaN where they were not observed."""

    def __init__(self, curves: Curves, grid: Grid, interpolate: bool) -> None:
        self.curves, self.grid, self.interpolate = curves, grid, interpolate

    def rows(self, which: slice | Array) -> Array:
        if isinstance(self.curves, SharedCurves):
            return self._from_shared(self.curves.grid, self.curves.rows(which))
        return self._from_ragged(self.curves, which)

    def _from_shared(self, points: Array, values: Array) -> Array:
        target = self.grid.points
        if points is target or np.array_equal(points, target):
            return values
        index, exact = _nearest(points, target, self.grid.tolerance)
        moved = values[:, index]
        between = ~exact & (target > points[0]) & (target < points[-1])
        moved[:, ~exact] = np.nan
        if between.any() and (self.interpolate or exact.sum() < len(points)):
            right = index[between]
            share = (target[between] - points[right - 1]) / (points[right] - points[right - 1])
            moved[:, between] = values[:, right - 1] * (1 - share) + values[:, right] * share
        return moved

    def _from_ragged(self, curves: RaggedCurves, which: slice | Array) -> Array:
        target, tolerance = self.grid.points, self.grid.tolerance
        starts = curves.offsets[:-1][which]
        lengths = curves.offsets[1:][which] - starts
        moved = np.full((len(starts), len(target)), np.nan)
        if not lengths.sum():
            return moved
        firsts = np.cumsum(lengths) - lengths
        row = np.repeat(np.arange(len(starts)), lengths)
        flat = np.arange(len(row)) + (starts - firsts)[row]
        points, values = curves.points[flat], curves.values[flat]
        column, exact = _nearest(target, points, tolerance)
        stray = np.bincount(row, ~exact & self.grid.contains(points), len(starts)) > 0
        if self.interpolate or stray.any():
            width = len(target) + 1
            slots = row * width + np.searchsorted(target, points)
            passed = np.bincount(slots, minlength=len(starts) * width).reshape(-1, width)
            passed = passed.cumsum(axis=1)[:, :-1]
            inner = (passed > 0) & (passed < lengths[:, None]) & (stray | self.interpolate)[:, None]
            right = (passed + firsts[:, None])[inner]
            at = np.broadcast_to(target, moved.shape)[inner]
            share = (at - points[right - 1]) / (points[right] - points[right - 1])
            moved[inner] = values[right - 1] * (1 - share) + values[right] * share
        moved[row[exact], column[exact]] = values[exact]
        return moved
