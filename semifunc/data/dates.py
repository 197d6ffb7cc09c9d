"""Dates that name their month, such as `01/Dec/2023`, rewritten as year, month and day."""

from __future__ import annotations

import re

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_NAMES.split(), start=1)
    for spelling in (name, name[:3])
} | {"sept": 9}

_WEEKDAY = r"(?:(?<![a-z])(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_YEAR = r"(?P<year>\d{4})"
_MARK = r"(?:[-/._ ]|[,.] )"
_LAYOUTS = [
    # A time may follow after a colon, as in the files of SAS and of web servers.
    re.compile(rf"{_WEEKDAY}(?<![\d:]){layout}(?:$|[ T:_](?=\d\d?:)|, (?=\d\d?:))", re.IGNORECASE)
    for layout in (
        rf"{_DAY}{_MARK}?{_MONTH}{_MARK}?{_YEAR}",
        rf"{_YEAR}{_MARK}?{_MONTH}{_MARK}?{_DAY}",
        rf"{_DAY}{_MARK}?{_MONTH}{_MARK}?(?P<year>\d\d)",  # as spreadsheets write 01-Dec-23
        rf"(?<![a-z]){_MONTH}{_MARK}{_DAY}{_MARK}{_YEAR}",
        rf"(?<![a-z]){_MONTH}[-/ ]{_YEAR}",
        rf"{_YEAR}[-/ ]{_MONTH}",
    )
]
_HAS_MONTH = re.compile(_MONTH, re.IGNORECASE)


def with_numbered_month(text: str) -> str:
    """`x_01/Dec/2023 10:30` as `x_2023-12-01 10:30`. Other text stays as it is."""
    for layout in _LAYOUTS if _HAS_MONTH.search(text) else ():
        if found := layout.search(text):
            year, month = int(found["year"]), _MONTHS[found["month"].lower()]
            if len(found["year"]) == 2:  # by the rule of POSIX
                year += 1900 if year >= 69 else 2000
            day = int(found.groupdict().get("day", 1))
            before, time = text[: found.start()], text[found.end() :]
            return f"{before}{year:04}-{month:02}-{day:02} {time}".rstrip()
    return text
