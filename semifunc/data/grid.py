"""The points on which a curve is integrated and differentiated."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from semifunc.data.axis import format_point, to_axis
from semifunc.errors import SemifuncError
from semifunc.linalg import Banded
from semifunc.state import Array, Plain

HOLE_RATIO = 5.0


def find_holes(points: Array) -> Array:
    """For each step, whether it is over five times both its neighbours."""
    steps = np.diff(points)
    holes = np.zeros(len(steps), bool)
    holes[1:-1] = steps[1:-1] > HOLE_RATIO * (1 + 1e-9) * np.maximum(steps[:-2], steps[2:])
    return holes


def show_range(low: float, high: float, axis: str) -> str:
    if axis == "number":
        return f"{low:.6g} to {high:.6g}"
    return f"{format_point(low, axis)} to {format_point(high, axis)}"


def read_domain(domain: Any) -> Array:
    """`domain=` as rows of (low, high)."""
    ends = np.array(domain, dtype=object)
    if ends.ndim not in (1, 2) or ends.shape[-1] != 2 or not ends.size:
        raise SemifuncError("domain= takes an interval (low, high) or a list of intervals.")
    return np.sort(to_axis(ends.ravel().tolist())[0].reshape(-1, 2), axis=1)


@dataclass(eq=False)
class Grid(Plain):
    """Ascending points. `holes` marks the steps across which nothing is integrated."""

    points: Array
    holes: Array
    axis: str
    period: float | None = None

    def cut(self, domain: Any) -> Grid:
        """The points inside the intervals of `domain`, with holes between the intervals."""
        intervals = read_domain(domain)
        inside = (self.points >= intervals[:, :1] - self.tolerance) & (
            self.points <= intervals[:, 1:] + self.tolerance
        )
        for (low, high), count in zip(intervals, inside.sum(axis=1)):
            if count < 2:
                raise SemifuncError(
                    f"The domain {show_range(low, high, self.axis)} holds fewer than two points "
                    f"of the curve, which runs from {self.describe()}."
                )
        joined = (inside[:, 1:] & inside[:, :-1]).any(axis=0) & ~self.holes
        kept = np.flatnonzero(inside.any(axis=0))
        return Grid(self.points[kept], ~joined[kept[:-1]], self.axis, self.period)

    @cached_property
    def tolerance(self) -> float:
        """How far apart two spellings of one point may lie."""
        return 1e-3 * float(np.diff(self.points).min())

    @cached_property
    def steps(self) -> Array:
        return np.where(self.holes, 0.0, np.diff(self.points))

    @cached_property
    def weights(self) -> Array:
        """Trapezoid weights. A grid that goes round its period is closed into a circle."""
        closing = 0.0
        if self.period is not None:
            rest = self.period - (self.points[-1] - self.points[0])
            if 0 < rest <= HOLE_RATIO * max(self.steps[0], self.steps[-1]):
                closing = rest
        sides = np.concatenate([[closing], self.steps, [closing]])
        return (sides[:-1] + sides[1:]) / 2

    @cached_property
    def segments(self) -> Array:
        """The first and the last index of each stretch between holes."""
        breaks = np.flatnonzero(self.holes)
        return np.column_stack([np.append(0, breaks + 1), np.append(breaks, len(self.points) - 1)])

    def contains(self, points: Array) -> Array:
        ends = self.points[self.segments]
        low, high = ends[:, :1] - self.tolerance, ends[:, 1:] + self.tolerance
        return np.any((points >= low) & (points <= high), axis=0)

    def mesh(self, count: int = 200) -> Array:
        """The grid with its long steps divided, for drawing."""
        parts = np.maximum(np.round(count * self.steps / self.steps.sum()), 1)
        marks = np.append(0, np.cumsum(parts))
        return np.interp(np.arange(marks[-1] + 1), marks, self.points)

    def highest_derivative(self) -> int:
        shortest = int(np.diff(self.segments).min())
        return shortest - shortest % 2

    def derivative(self, order: int) -> Banded:
        """Finite differences from the nearest 3 (or 5) points that no hole separates."""
        width = order + 1 + order % 2
        if order > self.highest_derivative():
            raise SemifuncError(f"deriv={order} needs {width} points in each stretch of the grid.")
        low, high = np.repeat(self.segments, np.diff(self.segments).ravel() + 1, axis=0).T
        first = np.clip(np.arange(len(self.points)) - width // 2, low, high - width + 1)
        offsets = self.points[first[:, None] + np.arange(width)] - self.points[:, None]
        reach = np.ptp(offsets, axis=1, keepdims=True)
        powers = (offsets / reach)[:, None, :] ** np.arange(width)[:, None]
        stencils = np.linalg.inv(powers)[:, :, order] * math.factorial(order) / reach**order
        return Banded(first, stencils.T, len(self.points))

    def describe(self) -> str:
        ranges = (show_range(low, high, self.axis) for low, high in self.points[self.segments])
        return " and ".join(ranges)
