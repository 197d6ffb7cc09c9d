"""Grids from labels that are all grid points: numbers, times of day or dates, often as text."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.axis import Order, Sampling, sort_points, to_axis
from semifunc.data.headers import clean, find_columns, guess_names
from semifunc.data.numbers import show
from semifunc.errors import SemifuncError

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME = r"(?:[ T]\d\d?:\d\d[\d:.]* ?(?:[ap]m|Z|UTC|[-+][\d:]+)?)?"
# Each pattern's groups are a common prefix and the point.
_CLOCK, _R_CLOCK, _PLAIN_DATE, _YEAR_LAST = (
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(\D*?)(-?\d+:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?: ?[ap]m)?|\d\d? ?[ap]m)",
        r"(X)([0-2]\d\.(?:00|15|30|45)(?:\.00)?)",
        rf"(\D*?)((?:\d{{4}}(?:[-/.]\d\d?[-/.]\d\d?|[-/]\d\d|-?Q[1-4])"
        rf"|(?:\d\d?[- ])?{_MONTH}[- ](?:\d\d?,? )?\d{{4}}){_TIME})",
        rf"(\D*?)(\d\d?[-/.]\d\d?[-/.](?:\d\d){{1,2}}{_TIME})",
    )
)
_EXCEL_MIDNIGHT = dt.datetime(1900, 1, 1)


def read_grid(grid: Any, what: str) -> tuple[Sampling, Order]:
    """A grid that the user gave as an array, checked and sorted. `what` opens the errors."""
    if not isinstance(grid, np.ndarray):
        ordered = pd.api.types.is_list_like(grid, allow_sets=False) and not isinstance(grid, dict)
        grid = pd.Series(grid) if ordered and getattr(grid, "ndim", 1) == 1 else None
    if grid is None or grid.ndim != 1 or (grid.dtype == object and any(map(np.ndim, grid))):
        raise SemifuncError(f"{what} must be a one-dimensional array with one value a point.")
    return sort_points(*read_points(grid, "grid"), what)


def read_points(values: Any, name: str) -> tuple[np.ndarray, str]:
    """Like `to_axis`, but it also reads times of day and dates that are written as text."""
    if values.dtype.kind in "OU":
        try:
            codes, distinct = pd.factorize(values)
        except TypeError:  # Unhashable cells, which to_axis names.
            return to_axis(values, name)
        if len(distinct) and all(isinstance(value, str) for value in distinct):
            times = _read_times([clean(text) for text in distinct])
            if times:
                return np.append(times[0], np.nan)[codes], times[1]
    return to_axis(values, name)


def read_headers(headers: Sequence[Any], what: str) -> tuple[Sampling, Order]:
    """The grid that column headers spell. `what` opens the errors."""
    if any(isinstance(header, dt.time) for header in headers):
        headers = [_as_clock(header) for header in headers]
    if len({isinstance(header, dt.date) for header in headers}) == 1 and not any(
        isinstance(header, str | tuple) for header in headers
    ):
        return sort_points(*to_axis(list(headers), "headers"), what)
    texts = [clean(str(header)) for header in headers]
    points, axis = _read_times(texts) or (_read_numbers(texts), "number")
    # Meters label each interval by its end, so that a day runs from 00:30 to 00:00.
    if axis == "hours" and len(points) > 2 and points[-1] == 0 and points[-2] < 24:
        points[-1] = 24 * (np.diff(points[:-1]) > 0).all()
    return sort_points(points, axis, what)


def _as_clock(header: object) -> object:
    """Spreadsheets give 24:00 among times of day as a date or as a duration."""
    return "24:00" if header in (_EXCEL_MIDNIGHT, dt.timedelta(days=1)) else str(header)


def _not_a_point(text: str, example: str | None = None) -> SemifuncError:
    like = f" like {example!r}" if example else " (a number, a time of day or a date)"
    return SemifuncError(
        f"The label {text!r} is not a grid point{like}. Select only the curve's columns, or give "
        "the grid with grid=."
    )


def _read_numbers(texts: list[str]) -> np.ndarray:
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


def _read_times(texts: list[str]) -> tuple[np.ndarray, str] | None:
    """Times of day or dates, if that is what most of the texts are."""
    for pattern in (_CLOCK, _R_CLOCK, _PLAIN_DATE, _YEAR_LAST):
        matches = [match for match in map(pattern.fullmatch, texts) if match]
        if 2 * len(matches) <= len(texts):
            continue
        # R turns "00:30" into "X00.30", which only its leading zeros tell from a number.
        if pattern is _R_CLOCK and not any(match[2].startswith("0") for match in matches):
            continue
        points = {match[0]: match[2] for match in matches if match[1] == matches[0][1]}
        for text in texts:
            if text not in points:
                raise _not_a_point(text, matches[0][0])
        bare = [points[text] for text in texts]
        if pattern is _R_CLOCK:
            bare = [text.replace(".", ":") for text in bare]
        if pattern in (_CLOCK, _R_CLOCK):
            return np.array([_hours(text.lower()) for text in bare]), "hours"
        return (_read_dates(bare) if pattern is _PLAIN_DATE else _settle_dates(bare)), "date"
    return None


def _hours(clock: str) -> float:
    hours, *rest = map(float, clock.strip("-apm ").split(":"))
    if clock.endswith("m"):
        hours = hours % 12 + 12 * clock.endswith("pm")
    seconds = sum(part * length for part, length in zip([hours, *rest], (3600, 60, 1)))
    return (-seconds if clock.startswith("-") else seconds) / 3600


def _parse_dates(texts: list[str]) -> np.ndarray:
    return to_axis(pd.to_datetime(texts, format="mixed", utc=True, errors="coerce"))[0]


def _read_dates(texts: list[str]) -> np.ndarray:
    days = _parse_dates(texts)
    if np.isnan(days).any():
        raise SemifuncError(f"The label {show(texts[np.argmax(np.isnan(days))])} is not a date.")
    return days


def _settle_dates(texts: list[str]) -> np.ndarray:
    """Dates such as 01/02/2024, if only one of day-first and month-first can be meant."""
    parts = [re.split(r"[-/.]", text, maxsplit=2) for text in texts]
    readings = []
    for month in (0, 1):
        if all(int(part[month]) <= 12 for part in parts):
            readings.append(_read_dates([f"{p[month]}/{p[1 - month]}/{p[2]}" for p in parts]))
    if len(readings) == 1 or (readings and np.array_equal(readings[0], readings[1])):
        return readings[0]
    example = next(text for text, part in zip(texts, parts) if int(part[0]) != int(part[1]))
    raise SemifuncError(
        f"Dates such as {example!r} are ambiguous: the day or the month may come first. "
        "Convert them with pd.to_datetime(..., dayfirst=True) or dayfirst=False."
    )
