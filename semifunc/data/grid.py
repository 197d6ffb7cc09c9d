"""The points on which a curve is integrated and differentiated."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from semifunc.data.axis import format_point, to_axis
from semifunc.errors import SemifuncError
from semifunc.pieces import Banded
from semifunc.state import Array, stored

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


def read_domain(domain: Any, zone: str | None) -> Array:
    """`domain=` as rows of two ends."""
    ends = np.array(domain, dtype=object)
    if ends.ndim not in (1, 2) or ends.shape[-1] != 2 or not ends.size:
        raise SemifuncError("domain= takes an interval (low, high) or a list of intervals.")
    return to_axis(ends.ravel().tolist(), "domain", zone)[0].reshape(-1, 2)


@stored("grid", "points holes axis period closes zone")
@dataclass(eq=False)
class Grid:
    """Ascending points. `holes` marks the steps across which nothing is integrated."""

    points: Array
    holes: Array
    axis: str
    period: float | None = None
    closes: bool = True
    """Whether the domain includes the step from the last point round to the first."""
    zone: str | None = None
    """The time zone on whose clock dates are read."""

    def cut(self, domain: Any) -> Grid:
        """The points inside the intervals of `domain`, with holes between the intervals.

        On a cycle, or over the hours of a day, an interval may run past the end and on from the
        start. Elsewhere the order of its ends does not matter.
        """
        intervals, span = read_domain(domain, self.zone), np.ptp(self.points)
        cycle = self.period or (24.0 if self.axis == "hours" else 0.0)
        cycle *= span <= cycle and self.axis != "date"
        low, high = (intervals if cycle else np.sort(intervals, axis=1)).T[:, :, None]
        beyond = np.maximum(self.points[0] - low, high - self.points[-1]) > 1.5 * self.steps.max()
        wraps = (high < low) | (beyond & bool(self.period))
        high = high + cycle * (high < low)

        def covers(points: Array, turn: Array | float) -> Array:
            turns = np.array([-1, 0, 1])[:, None, None] * turn + points
            return np.any((turns >= low - self.tolerance) & (turns <= high + self.tolerance), 0)

        inside = covers(self.points, cycle * wraps)
        for (low_end, high_end), count in zip(intervals, inside.sum(axis=1)):
            if count < 2:
                raise SemifuncError(
                    f"The domain {show_range(low_end, high_end, self.axis)} holds fewer than two "
                    f"points of the curve, which runs from {self.describe()}."
                )
        after = np.append(self.points[1:], self.points[0] + cycle)
        middles = covers((self.points + after) / 2, cycle)
        joined: Any = (inside & np.roll(inside, -1, axis=1) & middles).any(axis=0)
        kept, closes = np.flatnonzero(inside.any(axis=0)), bool(joined[-1] or not cycle)
        holes = (~joined[:-1] | self.holes)[kept[:-1]]
        period = cycle if wraps.any() and cycle else self.period
        return Grid(self.points[kept], holes, self.axis, period, closes, self.zone)

    @cached_property
    def tolerance(self) -> float:
        """How far apart two spellings of one point may lie."""
        return 1e-3 * float(np.diff(self.points).min())

    @cached_property
    def steps(self) -> Array:
        return np.where(self.holes, 0.0, np.diff(self.points))

    @cached_property
    def spacing(self) -> Array:
        """Each point's longer step to a neighbour."""
        return np.maximum(np.append(self.steps, 0.0), np.append(0.0, self.steps))

    @cached_property
    def closing_step(self) -> float:
        """The step from the last point round to the first, if the grid goes round its period."""
        if self.period is None or not self.closes:
            return 0.0
        rest = self.period - (self.points[-1] - self.points[0])
        return rest if 0 < rest <= HOLE_RATIO * max(*self.steps[:2], *self.steps[-2:]) else 0.0

    @cached_property
    def weights(self) -> Array:
        """Trapezoid weights. A grid that goes round its period is closed into a circle."""
        sides = np.concatenate([[self.closing_step], self.steps, [self.closing_step]])
        return (sides[:-1] + sides[1:]) / 2

    @cached_property
    def segments(self) -> Array:
        """The first and the last index of each stretch between holes."""
        breaks = np.flatnonzero(self.holes)
        return np.column_stack([np.append(0, breaks + 1), np.append(breaks, len(self.points) - 1)])

    def contains(self, points: Array, slack: Array | float = 0.0) -> Array:
        ends, slack = self.points[self.segments], slack + self.tolerance
        low, high = ends[:, :1] - slack, ends[:, 1:] + slack
        return np.any((points >= low) & (points <= high), axis=0)

    def snapped(self, points: Array) -> Array:
        """Points within a sixth of a step of one of ours become that one, unless two would."""
        nearest = np.searchsorted((self.points[1:] + self.points[:-1]) / 2, points)
        close = np.abs(points - self.points[nearest]) < self.spacing[nearest] / 6
        moved = np.where(close, self.points[nearest], points)
        return moved if np.diff(moved).all() else points

    def mesh(self, count: int = 200) -> Array:
        """The grid with its long steps divided, for drawing."""
        parts = np.maximum(np.round(count * self.steps / self.steps.sum()), 1)
        marks = np.append(0, np.cumsum(parts))
        return np.interp(np.arange(marks[-1] + 1), marks, self.points)

    def binned(self, most: int) -> tuple[Grid, Banded]:
        """A grid of about `most` points, or this one, and the matrix of each point's bin."""
        stretch = np.repeat(
            np.arange(len(self.segments)), lengths := np.diff(self.segments)[:, 0] + 1
        )
        counts = np.maximum(lengths // max(len(self.points) // most, 1), np.minimum(lengths, 5))
        along = np.arange(len(stretch)) - self.segments[stretch, 0]
        bins = (np.cumsum(counts) - counts)[stretch] + along * counts[stretch] // lengths[stretch]
        holes = np.diff(np.repeat(np.arange(len(counts)), counts)) > 0
        coarse = replace(
            self, points=np.bincount(bins, self.points) / np.bincount(bins), holes=holes
        )
        return coarse, Banded(bins, np.ones((1, len(bins))), len(coarse.points))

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

    def show(self, place: int) -> str:
        return format_point(self.points[place], self.axis)

    def describe(self) -> str:
        ranges = (show_range(low, high, self.axis) for low, high in self.points[self.segments])
        return " and ".join(ranges)
