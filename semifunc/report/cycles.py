"""Where to draw a periodic term: over a whole cycle, though its data stop a step short of that."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from semifunc.state import Array
from semifunc.terms.base import Term, TermInfo, show_points, square_mesh
from semifunc.terms.curve_term import CurveTerm
from semifunc.terms.smooth import SmoothTerm
from semifunc.terms.tensor import TensorTerm


def whole_cycles(term: Term, info: TermInfo) -> tuple[Any, Array]:
    """The `at` of `component`, which is None for the term's own range; and the ranges it spans."""
    periods, ranges = _periods(term), info.ranges.copy()
    if not any(periods) or len(info.arguments) > 2:
        return None, ranges
    if len(info.arguments) == 2:
        for row, (period, axis) in enumerate(zip(periods, info.axes)):
            ranges[row] = _continued(ranges[row], period, axis)[[0, -1]] if period else ranges[row]
        columns = map(show_points, square_mesh(ranges).T, info.axes)
        return pd.DataFrame(dict(zip(info.arguments, columns))), ranges
    if isinstance(term, CurveTerm):
        points = term.grid.mesh()
    else:
        points = np.linspace(ranges[0, 0], ranges[0, 1], max(200, 2 * term.size))
    points = _continued(points, periods[0], info.axes[0])
    ranges[0, 0], ranges[-1, 1] = points[[0, -1]]
    return show_points(points, info.axes[0]), ranges


def _periods(term: Term) -> list[Any]:
    """For each of the term's first arguments: its period, or None."""
    if isinstance(term, CurveTerm):  # β is no cycle if the curves cover only a part of one
        return [term.grid.period if term.grid.closing_step else None]
    if isinstance(term, TensorTerm):
        return term.periods
    return [term.period] if isinstance(term, SmoothTerm) else []


def _continued(points: Array, period: float, axis: str) -> Array:
    """The ascending points, continued at both ends until they span one period."""
    start = np.floor(points[0] / period) * period
    if axis == "date" or points[-1] > start + period:
        start = points[0]
    step = period / 200
    before = np.arange(start, points[0] - step / 2, step)
    after = np.arange(start + period, points[-1] + step / 2, -step)[::-1]
    return np.concatenate([before, points, after])
