"""Times of day and dates that are written as text."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from semifunc.data.numbers import show
from semifunc.errors import SemifuncError

EPOCH = np.datetime64("1970-01-01")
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


def read_times(texts: list[str]) -> tuple[np.ndarray, str] | None:
    """Times of day or dates, if that is what most of the texts are. The others are NaN."""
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
            read, axis = (_read_dates if pattern is _PLAIN_DATE else _settle_dates)(bare), "date"
        by_text = dict(zip(points, read))
        return np.array([by_text.get(text, np.nan) for text in texts]), axis
    return None


def _hours(clock: str) -> float:
    hours, *rest = map(float, clock.strip("-apm ").split(":"))
    if clock.endswith("m"):
        hours = hours % 12 + 12 * clock.endswith("pm")
    seconds = sum(part * length for part, length in zip([hours, *rest], (3600, 60, 1)))
    return (-seconds if clock.startswith("-") else seconds) / 3600


def _read_dates(texts: list[str]) -> np.ndarray:
    stamps = pd.to_datetime(texts, format="mixed", utc=True, errors="coerce").tz_localize(None)
    days = (stamps.to_numpy() - EPOCH) / np.timedelta64(1, "D")
    if np.isnan(days).any():
        raise SemifuncError(f"{show(texts[np.argmax(np.isnan(days))])} is not a date.")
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
    example = next((text for text, p in zip(texts, parts) if int(p[0]) != int(p[1])), texts[0])
    raise SemifuncError(
        f"Dates such as {example!r} are ambiguous: the day or the month may come first. "
        "Convert them with pd.to_datetime(..., dayfirst=True) or dayfirst=False."
    )
