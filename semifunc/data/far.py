"""Values so far from all the others that they are likely codes or slips, such as 9999999."""

from __future__ import annotations

from functools import reduce

import numpy as np
import pandas as pd

from semifunc.state import Array

FAR = 8.0
"""An empty stretch is a gap when it is this many times the range of the values inside it."""
BULK = 0.7
"""The share of the rows, about the median, that is never far."""


def far_gaps(low: Array, high: Array) -> Array:
    """Ascending rows of (start, end) of the gaps, for rows whose values span `low` to `high`."""
    low, high, outer = np.sort(low), np.sort(high), int((1 - BULK) * len(low))
    floor, ceiling = low[outer], high[-outer - 1]
    if max(high[-1] - ceiling, floor - low[0]) <= FAR * (ceiling - floor):
        return np.zeros((0, 2))
    # Each side is measured from the other's quantile, so that two far ends cannot hide each other.
    above, below = _gaps_above(high[-outer - 1 :], floor), _gaps_above(-low[outer::-1], -ceiling)
    return np.vstack([-below[::-1, ::-1], above])


def _gaps_above(tail: Array, floor: float) -> Array:
    steps, widths = np.diff(tail), tail[:-1] - floor
    found, skipped = [], 0.0
    for place in np.flatnonzero((steps > FAR * widths[0]) if len(steps) else []):
        # Only the bulk and the clusters count as width, and not the gaps between them.
        width = widths[place] - skipped
        if 0 < FAR * width < steps[place]:
            found.append(tail[place : place + 2])
            skipped += steps[place]
    return np.reshape(found, (-1, 2))


def cell_limits(curves: Array, least: float, most: float) -> tuple[float, float] | None:
    """The limits beyond which a curve's values are slips, if any are. Those span `least` to `most`.

    Far values are slips when they are in very few curves, or are one code used again and again.
    Otherwise they are a rare kind of curve.
    """
    # A few columns understate the width of the bulk, so what is near them is near the rest too.
    some = curves[:, [curves[0].argmin(), curves.shape[1] // 2, curves[0].argmax()]].T
    outer = int((1 - BULK) * len(curves))
    floor = np.partition(reduce(np.fmin, some, most), outer)[outer]
    ceiling = np.partition(reduce(np.fmax, some, least), -outer - 1)[-outer - 1]
    if max(most - ceiling, floor - least) <= FAR * (ceiling - floor):
        return None
    low, high = np.fmin.reduce(curves, axis=1), np.fmax.reduce(curves, axis=1)
    limits = [-np.inf, np.inf]
    for start, end in far_gaps(low, high):
        middle = np.median(high)
        beyond = high[high >= end] if end > middle else low[low <= start]
        if len(np.unique(beyond)) <= 3:
            edge = (start + end) / 2
            limits = [limits[0], min(limits[1], edge)] if end > middle else [edge, limits[1]]
    return (limits[0], limits[1]) if limits != [-np.inf, np.inf] else None


def new_slips(row: Array, values: Array, low: float, high: float) -> Array:
    """Which of these observations are slips, if training values lay well within `low` to `high`.

    They must be far from the rest of their own curve too, and be few or all one code. A curve that
    is merely larger is no slip, and a transform may well undo that.
    """
    far = ((values < low) | (values > high)) & np.isfinite(values)
    rest, codes = (pd.Series(np.where(own, values, np.nan)).groupby(row) for own in (~far, far))
    least, most = (rest.transform(end).to_numpy() for end in ("min", "max"))
    is_near = np.maximum(values - most, least - values) <= FAR * (most - least)
    share = (np.bincount(row, far) / np.maximum(np.bincount(row), 1))[row]
    return far & ~is_near & ((share < 0.1) | (codes.transform("nunique").to_numpy() <= 2))


def robust_spread(values: Array) -> float:
    """The standard deviation of normal values, from their median absolute deviation."""
    deviations = np.abs(values - np.median(values))
    return float(1.4826 * np.median(deviations) or 1.2533 * deviations.mean() or 1.0)
