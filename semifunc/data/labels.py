"""Grids from labels that are all grid points: numbers, times of day or dates, often as text."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.arrays import as_vector
from semifunc.data.axis import Order, Sampling, sort_headers, sort_points, to_axis
from semifunc.data.headers import clean, find_columns, guess_names
from semifunc.data.times import read_times, zone_of
from semifunc.errors import SemifuncError

_EXCEL_MIDNIGHT = dt.datetime(1900, 1, 1)
_BIN = re.compile(r"(\D*?)(\d+(?:\.\d+)?)(?: ?[-\N{EN DASH}] ?| to )(\d+(?:\.\d+)?)(\D*)")


def read_grid(grid: Any, what: str) -> tuple[Sampling, Order]:
    """A grid that the user gave as an array, checked and sorted. `what` opens the errors."""
    grid = as_vector(grid)
    if not isinstance(grid, np.ndarray):
        ordered = pd.api.types.is_list_like(grid, allow_sets=False) and not isinstance(grid, dict)
        grid = pd.Series(grid) if ordered and getattr(grid, "ndim", 1) == 1 else None
    if grid is None or grid.ndim != 1 or (grid.dtype == object and any(map(np.ndim, grid))):
        raise SemifuncError(f"{what} must be a one-dimensional array with one value a point.")
    return sort_points(*to_axis(grid, "grid"), what, zone_of(grid))


def read_headers(headers: Sequence[Any], what: str) -> tuple[Sampling, Order]:
    """The grid that column headers spell. `what` opens the errors."""
    headers = [header.mid if isinstance(header, pd.Interval) else header for header in headers]
    if any(isinstance(header, dt.time) for header in headers):
        headers = [_as_clock(header) for header in headers]
    if len({isinstance(header, dt.date) for header in headers}) == 1 and not any(
        isinstance(header, str | tuple) for header in headers
    ):
        points, axis = to_axis(list(headers), "headers")
        return (sort_headers if axis == "number" else sort_points)(
            points, axis, what, zone_of(headers)
        )
    texts = [clean(str(header)) for header in headers]
    points, axis = read_times(texts) or (_read_numbers(texts), "number")
    if (unread := np.isnan(points)).any():
        raise _not_a_point(texts[unread.argmax()], texts[unread.argmin()])
    return sort_headers(points, axis, what, zone_of(texts))


def _as_clock(header: object) -> object:
    """Spreadsheets give 24:00 among times of day as a date or as a duration."""
    return "24:00" if header in (_EXCEL_MIDNIGHT, dt.timedelta(days=1)) else str(header)


def _not_a_point(text: str, example: str | None = None) -> SemifuncError:
    like = f" like {example!r}" if example else " (a number, a time of day or a date)"
    return SemifuncError(
        f"The label {text!r} is not a grid point{like}. Select only the curve's columns, or give "
        "the grid with grid=."
    )


def _middles_of_bins(texts: list[str]) -> np.ndarray | None:
    """For labels such as `400-410`, if each bin begins where another ends."""
    bins = [found for found in map(_BIN.fullmatch, texts) if found]
    if len(bins) < max(len(texts), 2) or len({(found[1], found[4]) for found in bins}) > 1:
        return None
    lows, highs = np.array([[float(found[2]), float(found[3])] for found in bins]).T
    adjoin = np.array_equal(np.sort(lows)[1:], np.sort(highs)[:-1])
    return (lows + highs) / 2 if adjoin and (lows < highs).all() else None


def _read_numbers(texts: list[str]) -> np.ndarray:
    if (middles := _middles_of_bins(texts)) is not None:
        return middles
    names = [name for name, count in guess_names(texts)[:2] if 2 * count > len(texts)]
    best: list[int] = []
    for name in ["", *(name for name in names if not re.match(r"[-+.]?\d", name))]:
        positions, points = find_columns(texts, name, len(texts) // 2 + 1) or ([], np.empty(0))
        if len(positions) == len(texts):
            return points
        best = max(best, positions, key=len)
    strays = [texts[position] for position in sorted(set(range(len(texts))) - set(best))]
    stray = min(strays, key=lambda text: bool(re.search(r"\d", text)))
    raise _not_a_point(stray, texts[best[0]] if best else None)
