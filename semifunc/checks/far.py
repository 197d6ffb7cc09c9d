"""What makes a value far from the others, and what makes it look like a code for "missing"."""

from __future__ import annotations

import re

import numpy as np

from semifunc.state import Array

FAR = 8.0
"""A value is far when the empty stretch before it is this many times the others' range."""
BULK = 0.7
"""The share of the rows, about the median, that is never far."""
MOST_CODES = 3
"""The different codes that a variable may have at each end of its range."""

_CODE = re.compile(r"9{2,}[78]?|7{3,}|8{3,}|3276[78]|65535")
"""The last are the limits of 16 bits, which loggers store in tenths or hundredths."""
_LIMITS_OF_INTEGERS = {2.0**bits - less for bits in (16, 31, 32, 63, 64) for less in (0, 1)}
_FILL_VALUES = {"9.96921e+36", "3.40282e+38", "1.79769e+308"}
"""That of netCDF, and the largest floats."""


def is_conventional(value: float) -> bool:
    """Whether people or formats write this for a missing value: -99, 999.9, 8888, 32767, 1e30."""
    size = abs(value)
    digits = f"{size:.6e}".partition("e")[0].replace(".", "").rstrip("0")  # as float32 keeps them
    if size in _LIMITS_OF_INTEGERS or f"{size:.5e}" in _FILL_VALUES:
        return True
    if digits == "1":
        return size >= 1e6
    return size > 90 and bool(_CODE.fullmatch(digits) or _CODE.fullmatch(f"{size:.12g}"))


def empty_stretches(low: Array, high: Array, ratio: float = FAR) -> Array:
    """Ascending rows of (start, end), for rows whose values span `low` to `high`.

    No row ends within such a stretch, which is `ratio` times as long as the range before it.
    """
    low, high, outer = np.sort(low), np.sort(high), int((1 - BULK) * len(low))
    floor, ceiling = low[outer], high[-outer - 1]
    if max(high[-1] - ceiling, floor - low[0]) <= ratio * (ceiling - floor):
        return np.zeros((0, 2))
    # Each side is measured from the other's quantile, so that two far ends cannot hide each other.
    above = _stretches_above(high[-outer - 1 :], floor, ratio)
    below = _stretches_above(-low[outer::-1], -ceiling, ratio)
    return np.vstack([-below[::-1, ::-1], above])


def _stretches_above(tail: Array, floor: float, ratio: float) -> Array:
    steps, widths = np.diff(tail), tail[:-1] - floor
    found, skipped = [], 0.0
    for place in np.flatnonzero((steps > ratio * widths[0]) if len(steps) else []):
        # Only the bulk and the clusters count as width, and not the stretches between them.
        width = widths[place] - skipped
        if 0 < ratio * width < steps[place]:
            found.append(tail[place : place + 2])
            skipped += steps[place]
    return np.reshape(found, (-1, 2))
