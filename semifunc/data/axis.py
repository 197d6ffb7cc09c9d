"""How a grid is expressed.

An axis is "number", "hours" (times of day and durations) or "date" (days since 1970-01-01).
"""

from __future__ import annotations

import datetime as dt
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semifunc.data.headers import clean
from semifunc.data.numbers import NUMERIC_KINDS, cast_to_floats, show, to_floats
from semifunc.data.times import EPOCH, clock_days, compact_dates, lost_their_colons, read_times
from semifunc.errors import SemifuncError
from semifunc.linalg import read_only


class Sampling(NamedTuple):
    """An ascending grid and its axis. `is_own` is False for the default grid on [0, 1]."""

    points: np.ndarray
    axis: str = "number"
    is_own: bool = True
    zone: str | None = None
    """The time zone that the dates came in. Their `points` are then in UTC."""

    def matches(self, other: Sampling) -> bool:
        alike = (self.axis, self.zone) == (other.axis, other.zone)
        return self is other or (alike and np.array_equal(self.points, other.points))


# The positions that sort a row by its grid, or None if it is sorted already.
Order = np.ndarray | None


def default_sampling(size: int) -> Sampling:
    """Equally spaced points on [0, 1]."""
    return Sampling(read_only(np.linspace(0.0, 1.0, size)), is_own=False)


def sort_points(
    points: np.ndarray, axis: str, what: str, zone: str | None = None
) -> tuple[Sampling, Order]:
    """Check that the points are finite and distinct, and sort them. `what` opens the errors."""
    if not np.isfinite(points).all():
        position = np.argmin(np.isfinite(points))
        raise SemifuncError(f"{what} has a missing or infinite point, at position {position}.")
    order = None if (points[1:] > points[:-1]).all() else np.argsort(points)
    points = points.copy() if order is None else points[order]
    repeated = points[1:][points[1:] == points[:-1]]
    if repeated.size:
        raise SemifuncError(f"{what} repeats the point {format_point(repeated[0], axis)}.")
    return Sampling(read_only(points), axis, True, zone if axis == "date" else None), order


def sort_headers(
    points: np.ndarray, axis: str, what: str, zone: str | None = None
) -> tuple[Sampling, Order]:
    """As `sort_points`, for the points of column headers, which follow meters' conventions."""
    if axis == "number" and lost_their_colons(points):
        points, axis = points // 100 + points % 100 / 60, "hours"
    elif axis == "number" and (dates := compact_dates(points)) is not None:
        points, axis = dates, "date"
    # Meters label each interval by its end, so that a day runs from 00:30 to 00:00.
    if axis == "hours" and len(points) > 2 and points[-1] == 0 and points[-2] < 24:
        points[-1] = 24 * (np.diff(points[:-1]) > 0).all()
    return sort_points(points, axis, what, zone)


def to_axis(values: Any, name: str = "grid", zone: str | None = "UTC") -> tuple[np.ndarray, str]:
    """Numbers, dates, times or durations as floats (NaN for missing), and the axis they are on.

    Times that carry a zone are read on the clock of `zone`, or with None on their own.
    """
    if isinstance(values, np.ndarray) and values.dtype.kind in NUMERIC_KINDS:
        return cast_to_floats(values), "number"
    column = values if isinstance(values, pd.Series) else pd.Series(values)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    kind = column.dtype.kind
    if kind == "M":
        return clock_days(column, zone), "date"
    if kind == "m":
        return pd.TimedeltaIndex(column).to_numpy() / np.timedelta64(1, "h"), "hours"
    if kind not in NUMERIC_KINDS:
        cells = column.to_numpy(dtype=object)
        present = ~pd.isna(cells)
        axis = _axis_of(cells[np.argmax(present)]) if present.any() else "number"
        if axis != "number":
            points = np.full(len(cells), np.nan)
            points[present] = _read_objects(cells[present], axis, name, zone)
            return points, axis
        if pd.api.types.infer_dtype(cells[present]) == "string" and (
            times := _read_text(cells, name, zone)
        ):
            return times
    return to_floats(column, name), "number"


def format_point(point: float, axis: str) -> str:
    """A grid point as its owner would write it."""
    if axis == "date":
        return str(EPOCH + np.timedelta64(round(point * 86400), "s")).removesuffix("T00:00:00")
    if axis == "hours":
        minutes, seconds = divmod(round(abs(point) * 3600), 60)
        clock = f"{'-' * bool(point < 0)}{minutes // 60:02}:{minutes % 60:02}"
        return f"{clock}:{seconds:02}" if seconds else clock
    return f"{point:.10g}"


def _axis_of(cell: object) -> str:
    if isinstance(cell, dt.date | np.datetime64 | pd.Period):
        return "date"
    return "hours" if isinstance(cell, dt.time | dt.timedelta | np.timedelta64) else "number"


def _read_text(cells: np.ndarray, name: str, zone: str | None) -> tuple[np.ndarray, str] | None:
    codes, distinct = pd.factorize(cells)
    times = read_times([clean(text) for text in distinct], zone)
    if times is None:
        return None
    points, axis = times
    if (unread := np.isnan(points)).any():
        raise SemifuncError(
            f"{name!r} mixes values of different kinds: {show(distinct[unread.argmin()])} and "
            f"{show(distinct[unread.argmax()])}."
        )
    return np.append(points, np.nan)[codes], axis


def _on_clock(date: Any, zone: str | None) -> Any:
    if getattr(date, "tzinfo", None) is None:
        return date.to_timestamp() if isinstance(date, pd.Period) else date
    return (pd.Timestamp(date).tz_convert(zone) if zone else date).replace(tzinfo=None)


def _read_objects(cells: np.ndarray, axis: str, name: str, zone: str | None) -> np.ndarray:
    for cell in cells:
        if _axis_of(cell) != axis:
            raise SemifuncError(
                f"{name!r} mixes values of different kinds: {show(cells[0])} and {show(cell)}."
            )
    if axis == "date":
        try:
            return clock_days(pd.to_datetime([_on_clock(cell, zone) for cell in cells]), None)
        except pd.errors.OutOfBoundsDatetime as error:
            raise SemifuncError(f"{name!r} holds a date out of range: {error}") from None
    spans = [
        dt.timedelta(0, cell.hour * 3600 + cell.minute * 60 + cell.second, cell.microsecond)
        if isinstance(cell, dt.time)
        else cell
        for cell in cells
    ]
    return to_axis(pd.to_timedelta(spans))[0]
