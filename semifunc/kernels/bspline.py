"""B-splines, evaluated for many points at once, and where to put their knots."""

from __future__ import annotations

import numpy as np

from semifunc.pieces import Banded
from semifunc.state import Array


def pad_knots(knots: Array, degree: int) -> Array:
    return np.concatenate([[knots[0]] * degree, knots, [knots[-1]] * degree])


class IntervalTable:
    """Finds the knot interval of points in [0, 1] by lookup, which beats bisection."""

    def __init__(self, knots: Array) -> None:
        self.cells = 8 * len(knots)
        self.ends = np.append(knots[1:-1], np.inf)
        counts = np.bincount((knots[1:-1] * self.cells).astype(int), minlength=self.cells + 1)
        self.first, self.depth = np.cumsum(counts) - counts, counts.max()

    def __call__(self, points: Array) -> Array:
        if self.depth > 4:
            return np.searchsorted(self.ends, points, side="right")
        intervals = self.first.take((points * self.cells).astype(int))
        for _ in range(self.depth):
            intervals += points >= self.ends.take(intervals)
        return intervals


def bsplines(
    knots: Array, degree: int, points: Array, deriv: int = 0, table: IntervalTable | None = None
) -> Banded:
    """The Cox-de Boor recurrence, for points within the distinct, ascending `knots`."""
    interval = table(points) if table else np.searchsorted(knots[1:-1], points, side="right")
    padded = pad_knots(knots, degree)
    behind = [points - padded[degree - step :].take(interval) for step in range(degree)]
    ahead = [padded[degree + 1 + step :].take(interval) - points for step in range(degree)]
    values = np.empty((degree + 1, len(points)))
    values[0] = deriv <= degree
    for level in range(1, degree + 1):
        carried: Array | float = 0.0
        for place in range(level):
            left, right = behind[level - place - 1], ahead[place]
            share = values[place] / (left + right)
            if level > degree - deriv:
                values[place], carried = carried - level * share, level * share
            else:
                values[place], carried = carried + right * share, left * share
        values[level] = carried
    return Banded(interval, values, len(knots) + degree - 1)


def place_knots(distinct: Array, count: int) -> Array:
    """At most `count` knots over the ascending values.

    Their density is the fourth root of the data's, as is the resolution of a smoothing spline
    (Silverman 1984), so sparse tails keep knots that quantiles would deny them.
    """
    if len(distinct) <= count:
        return distinct
    marks = np.append(0, np.cumsum(np.diff(distinct) ** 0.75))
    # Capping the gaps keeps a far outlier from drawing knots into empty space.
    for _ in range(8):
        steps, cap = np.diff(marks), marks[-1] / (count - 1)
        if steps.max() <= 1.5 * cap:
            break
        marks = np.append(0, np.cumsum(np.minimum(steps, cap)))
    return np.interp(np.linspace(0, marks[-1], count), marks, distinct)
