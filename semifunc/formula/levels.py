"""The levels of a factor, and how a value finds its level whatever type it arrives in."""

from __future__ import annotations

import datetime
import re
from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from semifunc.errors import SemifuncError
from semifunc.state import Array


@dataclass
class Labels:
    """Codes into the levels that these rows use, and the order that was declared for them."""

    codes: Array
    levels: list[Any]
    declared: list[Any] | None = None


def order_levels(used: Iterable[Any], declared: list[Any] | None) -> list[Any]:
    """In the declared order, or sorted. Of 7 and "7", as after a `concat`, one is kept."""
    used = set(used)
    if declared is not None and used.issubset(declared):
        return [level for level in declared if level in used]
    with suppress(TypeError):
        return sorted(used)
    kept: list[Any] = []
    for kind in sorted(set(map(type, used)), key=lambda kind: kind.__name__):
        alike = sorted((level for level in used if type(level) is kind), key=str)
        kept += [level for level, code in zip(alike, Levels(kept, "").find(alike)) if code < 0]
    return kept


@dataclass
class Levels:
    known: list[Any]
    name: str

    def find(self, values: Iterable[Any]) -> Array:
        """Each value's position, or -1. Within one type only equal values match."""
        exact = self._exact
        return np.array([exact[v] if v in exact else self._translate(v) for v in values], int)

    @cached_property
    def _exact(self) -> dict[Any, int]:
        return {level: code for code, level in enumerate(self.known)}

    @cached_property
    def _types(self) -> set[type]:
        return set(map(type, self.known))

    @cached_property
    def _by_meaning(self) -> dict[Hashable, list[int]]:
        codes: dict[Hashable, list[int]] = {}
        for code, level in enumerate(self.known):
            codes.setdefault(_meaning(level), []).append(code)
        return codes

    def _translate(self, value: Any) -> int:
        if self._types == {type(value)} and not isinstance(value, datetime.datetime | tuple):
            return -1
        if isinstance(value, float) and abs(value) > 2**53:
            raise SemifuncError(
                f"{self.name} holds {value}, a float too large to tell ids apart. Read the column "
                'with dtype="Int64" or as text.'
            )
        alike = self._by_meaning.get(_meaning(value), ())
        codes = [code for code in alike if not _differ_as_text(value, self.known[code])]
        if len(codes) > 1:
            first, second = (self.known[code] for code in codes[:2])
            raise SemifuncError(
                f"{self.name} holds {value!r}, which may be the level {first!r} or {second!r}. "
                "Give the column the type that it had in training."
            )
        return codes[0] if codes else -1


def _differ_as_text(value: Any, level: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_differ_as_text, value, level))
    return isinstance(value, str) and isinstance(level, str) and value != level


def _meaning(value: Any) -> Hashable:
    """What the forms of one value have in common: 7, 7.0 and "007", or a date and its text."""
    if isinstance(value, tuple):
        return tuple(map(_meaning, value))
    if isinstance(value, datetime.date | np.datetime64):
        return pd.Timestamp(value).tz_localize(None)
    if isinstance(value, Number) and not isinstance(value, Decimal):
        return value
    text = (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()
    with suppress(ValueError):
        if re.match(r"\d{4}-\d\d-\d\d", text):
            return pd.Timestamp(text).tz_localize(None)
        if re.fullmatch(r"[-+]?\d+(\.0*)?", text):
            return int(text.partition(".")[0])
        if re.fullmatch(r"[-+]?\d*\.\d+", text):
            return float(text)
    return {"true": True, "false": False}.get(text.lower(), text)
