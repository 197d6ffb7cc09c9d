"""Times of day and dates: written as text or as digits, and on the clocks of time zones."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.dates import with_numbered_month
from semifunc.data.numbers import show
from semifunc.errors import SemifuncError

EPOCH = np.datetime64("1970-01-01")
_COMPACT = ("%Y%m%d", "%Y%m", "%y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y.%m", "%Y%j")
_OFFSET = re.compile(r"(?<=:\d\d)([\d.]*) ?(Z|UTC|[-+]\d\d(?::?\d\d)?)$")
_TIME = r"(?:[ T]\d\d?:\d\d[\d:.]* ?(?:[ap]m|Z|UTC|[-+][\d:]+)?)?"
# Each pattern's groups are a common prefix and the point.
_CLOCK, _R_CLOCK, _PLAIN_DATE, _YEAR_LAST = (
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(\D*?)(-?\d+:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?: ?[ap]m)?|\d\d? ?[ap]m)",
        r"(X)([0-2]\d\.(?:00|15|30|45)(?:\.00)?)",
        rf"(\D*?)(\d{{4}}(?:[-/._]\d\d?[-/._]\d\d?|[-/]\d\d|-?Q[1-4]){_TIME})",
        rf"(\D*?)(\d\d?[-/.]\d\d?[-/.](?:\d\d){{1,2}}{_TIME})",
    )
)
# A bare hyphen or slash parts an interval only where it cannot belong to a date or to an offset.
_INTERVALS = (
    re.compile(r"(.*[\dm])(?: - | to | ?[\N{EN DASH}\N{EM DASH}] ?)(\w.*)", re.IGNORECASE),
    re.compile(r"(\D*\d\d?:[\d:]+(?: ?[ap]m)?|\D*\d\d? ?[ap]m) ?- ?(\d.*)", re.IGNORECASE),
    re.compile(r"(\D*\d{4}-\d\d-\d\d[^/]*)/(\d{4}-.*)"),
)


def zone_of(values: Any) -> str | None:
    """The name of the time zone that these times carry, if they carry one."""
    first: Any = next((value for value in values if not pd.isna(value)), None)
    if isinstance(first, str):
        found = _OFFSET.search(first.strip())
        return None if found is None else str(pd.Timestamp(f"2000-01-01 00:00{found[2]}").tz)
    zone = getattr(first, "tzinfo", None) if hasattr(first, "year") else None
    if zone is None:
        return None
    # Zones of dateutil and pytz print as their class.
    named = re.search(r"zoneinfo/(.+)'\)$", str(zone))
    if named or "(" not in str(zone):
        return named[1] if named else str(zone)
    return str(pd.Timestamp(first.isoformat()).tz)


def clock_days(stamps: Any, zone: str | None) -> np.ndarray:
    """Days since 1970 on the clock of `zone`, or on the times' own. Naive ones are on it."""
    stamps = pd.DatetimeIndex(stamps)
    if stamps.tz is not None:
        stamps = (stamps.tz_convert(zone) if zone else stamps).tz_localize(None)
    return (stamps.to_numpy() - EPOCH) / np.timedelta64(1, "D")


def to_stamps(days: np.ndarray) -> pd.DatetimeIndex:
    return pd.to_datetime(days * 86_400, unit="s").round("us")


def local_grid(days: np.ndarray, zone: str) -> np.ndarray:
    """A grid in UTC on the clock of `zone`. An hour that repeats runs at half speed, to ascend."""
    stamps = to_stamps(days).tz_localize("UTC").tz_convert(zone)
    clock = stamps.tz_localize(None)
    first, second = (clock.tz_localize(zone, np.full(len(days), dst)) for dst in (True, False))
    if zone == "UTC" or (first == second).all():
        return days + np.asarray((clock - stamps.tz_convert(None)) / pd.Timedelta(days=1))
    local, hour = clock_days(clock, None), clock_days(clock.floor("h"), None)
    later = (stamps > first) | (stamps > second)
    return np.where(first == second, local, (local + hour + later / 24) / 2)


def _readings_as_dates(points: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each layout in which all the numbers spell dates, with the days since 1970 that they give."""
    if not 1900 < points.min() <= points.max() < 1e14:
        return
    whole = not (points % 1).any()
    if not whole and not np.allclose(points, points.round(2), rtol=0, atol=1e-9):
        return
    texts = [f"{point:.0f}" if whole else f"{point:.2f}" for point in points]
    for layout in _COMPACT:
        if set(map(len, texts)) != {_width(layout)} or whole == ("." in layout):
            continue
        stamps = pd.to_datetime(texts, format=layout, errors="coerce")
        if not stamps.hasnans and 1900 < stamps.year.min() <= stamps.year.max() < 2100:
            yield layout, clock_days(stamps, None)


def _width(layout: str) -> int:
    return len(f"{pd.Timestamp(0):{layout}}")


def _is_uneven(points: np.ndarray) -> bool:
    return len(points) > 2 and bool(np.ptp(np.diff(np.sort(points))) > 1e-6)


def compact_dates(points: np.ndarray) -> np.ndarray | None:
    """The dates that headers such as 20201125 spell, or None if they are plain numbers."""
    for layout, days in _readings_as_dates(points):
        # Short numbers are dates only where a calendar explains their jumps.
        if _width(layout) >= 8 or (_is_uneven(points) and np.ptp(np.diff(np.sort(days))) <= 3):
            return days
    if not 1e6 < points.min() <= points.max() < 1e8 or (points % 1).any() or not _is_uneven(points):
        return None
    texts = [f"{point:08.0f}" for point in points]
    if all(re.fullmatch(r"[0-3]\d[0-3]\d(19|20)\d\d", text) for text in texts):
        return _settle_dates([f"{text[:2]}/{text[2:4]}/{text[4:]}" for text in texts], None)
    return None


def lost_their_colons(points: np.ndarray) -> bool:
    """Whether the points run like 0030, 0100, 0130: even on a clock, and uneven as numbers."""
    if len(points) < 12 or not (points.min() >= 0 and points.max() <= 2400):
        return False
    hours, minutes = np.divmod(np.sort(points), 100)
    steps = np.diff(60 * hours + minutes)
    return bool(minutes.max() < 60 and np.ptp(hours) > 1 and np.ptp(minutes) and not np.ptp(steps))


def refuse_times_as_digits(column: str, name: str, values: np.ndarray) -> None:
    """Raise if a column's numbers spell dates or times, whose differences are then no durations.

    `name` is the column as a formula writes it. They are not converted here, since a period might
    be meant in days, months or hours.
    """
    points, plain = np.unique(values), f"If they are plain numbers, write I({name})."
    if lost_their_colons(points):
        raise SemifuncError(
            f"{name} holds times of day written as numbers, such as {points[-1]:.0f}, which jump "
            f"at each hour. Write I({name} // 100 + {name} % 100 / 60), which counts in hours. "
            + plain
        )
    if len(points) < 6 or not _is_uneven(points):  # then the numbers serve as well as dates would
        return
    for layout, _ in _readings_as_dates(points):
        digits = "{:.2f}" if "." in layout else "{:.0f}"
        as_text = f".astype(float).map({digits!r}.format)"
        raise SemifuncError(
            f"{name} holds dates written as numbers, such as {points[-1]:.14g}, which jump at the "
            f"end of a month or a year. Convert them with pd.to_datetime(data[{column!r}]"
            f"{as_text}, format={layout!r}). Dates count in days, so a year is period=365.25. "
            + plain
        )


def as_digits(days: np.ndarray, near: float) -> np.ndarray:
    """The inverse of `compact_dates`, in the layout that comes closest to the number `near`."""
    spellings = [np.array(to_stamps(days).strftime(layout), float) for layout in _COMPACT]
    return min(spellings, key=lambda numbers: abs(numbers[0] - near))


def read_times(texts: list[str], zone: str | None = "UTC") -> tuple[np.ndarray, str] | None:
    """Times of day or dates, if that is what most of the texts are. The others are NaN.

    An interval, such as `00:00 - 00:30`, stands for its middle.
    """
    for pattern in _INTERVALS:
        if 2 * sum(bool(pattern.fullmatch(text)) for text in texts) > len(texts):
            return _read_intervals([pattern.fullmatch(text) for text in texts], zone)
    return _read_instants(texts, zone)


def _read_intervals(
    intervals: list[re.Match[str] | None], zone: str | None
) -> tuple[np.ndarray, str] | None:
    starts = _read_instants([found[1] if found else "" for found in intervals], zone)
    ends = _read_instants([found[2] if found else "" for found in intervals], zone)
    if starts is None or ends is None or (starts[1], ends[1]) == ("hours", "date"):
        return None
    (start, axis), (end, end_axis) = starts, ends
    if end_axis == "date":
        return (start + end) / 2, axis
    # An end that is a time of day is the next such time, which may be after midnight.
    if axis == "hours":
        return start + (end - start) % 24 / 2, axis
    return start + (end / 24 - start) % 1 / 2, axis


def _read_instants(texts: list[str], zone: str | None) -> tuple[np.ndarray, str] | None:
    texts = [with_numbered_month(text) for text in texts]
    for pattern in (_CLOCK, _R_CLOCK, _PLAIN_DATE, _YEAR_LAST):
        matches = [match for match in map(pattern.fullmatch, texts) if match]
        if 2 * len(matches) <= len(texts):
            continue
        # R turns "00:30" into "X00.30", which only its leading zeros tell from a number.
        if pattern is _R_CLOCK and not any(match[2].startswith("0") for match in matches):
            continue
        points = {match[0]: match[2] for match in matches if match[1] == matches[0][1]}
        bare = list(points.values())
        if pattern is _R_CLOCK:
            bare = [text.replace(".", ":") for text in bare]
        if pattern in (_CLOCK, _R_CLOCK):
            read, axis = np.array([_hours(text.lower()) for text in bare]), "hours"
        else:
            reader = _read_dates if pattern is _PLAIN_DATE else _settle_dates
            read, axis = reader([text.replace("_", "-") for text in bare], zone), "date"
        by_text = dict(zip(points, read))
        return np.array([by_text.get(text, np.nan) for text in texts]), axis
    return None


def _hours(clock: str) -> float:
    hours, *rest = map(float, clock.strip("-apm ").split(":"))
    if clock.endswith("m"):
        hours = hours % 12 + 12 * clock.endswith("pm")
    seconds = sum(part * length for part, length in zip([hours, *rest], (3600, 60, 1)))
    return (-seconds if clock.startswith("-") else seconds) / 3600


def _read_dates(texts: list[str], zone: str | None) -> np.ndarray:
    clocks = [_OFFSET.sub(r"\1", text) for text in texts]
    days = clock_days(pd.to_datetime(clocks, format="mixed", errors="coerce"), None)
    if clocks != texts:
        _refuse_ends_as_offsets(texts, days)
    if zone and clocks != texts:
        stamps = pd.to_datetime(texts, format="mixed", utc=True, errors="coerce")
        days = np.where(np.equal(clocks, texts), days, clock_days(stamps, zone))
    if np.isnan(days).any():
        raise SemifuncError(f"{show(texts[np.argmax(np.isnan(days))])} is not a date.")
    return days


def _refuse_ends_as_offsets(texts: list[str], days: np.ndarray) -> None:
    """`2024-01-01 06:00-06:30` has the form of a time zone, but no zone moves with the clock."""
    ends = [re.search(r"-(\d\d:\d\d)$", text) for text in texts[:4]]
    hours = np.array([_hours(end[1]) for end in ends if end])
    if len(set(hours)) == 4 and np.ptp(np.round((hours - 24 * days[:4]) % 24, 3)) == 0:
        raise SemifuncError(
            f"{show(texts[1])} is ambiguous: its end may be a time zone. Write an interval with "
            "spaces, as in '2024-01-01 06:00 - 06:30'."
        )


def _settle_dates(texts: list[str], zone: str | None) -> np.ndarray:
    """Dates such as 01/02/2024, if only one of day-first and month-first can be meant."""
    parts = [re.split(r"[-/.]", text, maxsplit=2) for text in texts]
    readings = []
    for month in (0, 1):
        if all(int(part[month]) <= 12 for part in parts):
            dates = [f"{part[month]}/{part[1 - month]}/{part[2]}" for part in parts]
            readings.append(_read_dates(dates, zone))
    if len(readings) == 1 or (readings and np.array_equal(readings[0], readings[1])):
        return readings[0]
    example = next((text for text, p in zip(texts, parts) if int(p[0]) != int(p[1])), texts[0])
    raise SemifuncError(
        f"Dates such as {example!r} are ambiguous: the day or the month may come first. "
        "Convert them with pd.to_datetime(..., dayfirst=True) or dayfirst=False."
    )
