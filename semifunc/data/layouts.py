"""Find the curve of a given name in a frame, whatever its layout."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.axis import Sampling, sort_headers
from semifunc.data.cells import holds_curves, read_cells, regrid
from semifunc.data.dates import with_numbered_month
from semifunc.data.frames import misread_hint
from semifunc.data.headers import MIN_COLUMNS, clean, find_columns, guess_names, header_unit
from semifunc.data.labels import read_headers
from semifunc.data.sources import RaggedCurves, SharedCurves, holds_numbers, store_columns
from semifunc.data.times import read_times, zone_of
from semifunc.errors import SemifuncError, suggest

_Headers = tuple[Any, ...]
_AFTER_NAME = re.compile(r"[\W_]?(\d+(?:[-/._]\d+[-/._]\d|[-/]\d\d$|:\d\d).*)")
"""A separator, and what begins like a date or a time of day."""
READER: ContextVar[Callable[..., SharedCurves | RaggedCurves]] = ContextVar("semifunc_reader")
"""Set where several fits share their curves."""


def is_curve(frame: pd.DataFrame, name: str) -> bool:
    """Whether `name` is a curve in the frame, even one that `read_curve` will find fault with."""
    headers = _headers(frame)
    named = _named(headers, name)
    if len(named) == 1:
        return not holds_numbers(frame, named[0]) and holds_curves(_column(frame, name, named[0]))
    if named:
        return frame.columns.nlevels > 1
    try:
        return _wide(headers, name) is not None
    except SemifuncError:
        return True


def curve_names(frame: pd.DataFrame) -> list[str]:
    """The names of the frame's curves."""
    headers = _headers(frame)
    if frame.columns.nlevels > 1:
        names = [header[0] for header in headers]
    else:
        names = [header for header, dtype in zip(headers, frame.dtypes) if dtype.kind in "OV"]
        names += _wide_names(headers)
    return [
        name for name in dict.fromkeys(names) if isinstance(name, str) and is_curve(frame, name)
    ]


def read_curve(frame: pd.DataFrame, name: str, grid: Any = None) -> SharedCurves | RaggedCurves:
    """The curve `name`, for every row of the frame.

    `grid` replaces the layout's own grid. It matches columns in the ascending order of their
    headers, and the values within a cell by position.
    """
    return READER.get(read_afresh)(frame, name, grid)


def read_afresh(frame: pd.DataFrame, name: str, grid: Any) -> SharedCurves | RaggedCurves:
    headers = _headers(frame)
    named = _named(headers, name)
    if len(named) == 1:
        return _read_column(_column(frame, name, named[0]), name, grid, headers)
    if named and frame.columns.nlevels == 1:
        raise SemifuncError(f"The data has {len(named)} columns named {name!r}.")
    if named and grid is not None and not any(re.search(r"\d", str(headers[i][1])) for i in named):
        return regrid(store_columns(frame, np.array(named)), len(named), grid, name)
    found = _second_level(headers, name) if named else _wide(headers, name)
    if found is None:
        raise _unknown_name(frame, name)
    positions, sampling = found
    store = store_columns(frame, positions)
    if grid is None:
        return SharedCurves(store, sampling)
    return regrid(store, len(positions), grid, name)


def curve_unit(frame: pd.DataFrame, name: str) -> str:
    return header_unit(_headers(frame), name)


def _column(frame: pd.DataFrame, name: str, position: int) -> pd.Series:
    return frame[name] if frame.columns.nlevels == 1 else frame.iloc[:, position]  # iloc is slower


def _headers(frame: pd.DataFrame) -> _Headers:
    return tuple(np.asarray(frame.columns, dtype=object).tolist())


@lru_cache(maxsize=64)
def _named(headers: _Headers, name: str) -> tuple[int, ...]:
    """The positions of the columns with exactly this name, or with it as their top level."""
    tops = (header[0] if isinstance(header, tuple) else header for header in headers)
    return tuple(i for i, top in enumerate(tops) if isinstance(top, str) and top == name)


@lru_cache(maxsize=64)
def _wide(headers: _Headers, name: str) -> tuple[np.ndarray, Sampling] | None:
    """The positions of a wide curve's columns, by ascending header, and its grid."""
    if timed := _timed(headers, name):
        positions, points, axis, zone = timed
    elif found := (find_columns(headers, name) if name else None):
        (positions, points), axis, zone = found, "number", None
    else:
        return None
    sampling, order = sort_headers(points, axis, f"The grid of {name!r}", zone)
    return np.array(positions)[slice(None) if order is None else order], sampling


def _timed(headers: _Headers, name: str) -> tuple[list[int], np.ndarray, str, str | None] | None:
    """The headers that are the name, a separator and a date or a time, if there are enough."""
    texts = {}
    for position, header in enumerate(headers):
        text = clean(str(header))
        if not name or not text.startswith(name):
            continue
        if found := _AFTER_NAME.fullmatch(with_numbered_month(text[len(name) :])):
            texts[position] = found[1]
    times = read_times(list(texts.values())) if len(texts) >= MIN_COLUMNS else None
    if times is None or np.isnan(times[0]).any():
        return None
    if times[1] == "hours" and find_columns(headers, name):  # "x_1:30" may lie between plain ones
        return None
    return list(texts), *times, zone_of(texts.values())


def check_whole_name(frame: pd.DataFrame, name: str) -> None:
    """Refuse `f(x_2020)` for `x_2020.11.25`, which would read month and day as one number."""
    stem = re.sub(r"[\W_]*(19|20)\d\d([-/._]\d\d)?$", "", name)
    if stem != name and not _named(_headers(frame), name) and _timed(_headers(frame), stem):
        raise SemifuncError(f"The headers after {stem!r} are dates. Name the curve {stem!r}.")


def _wide_names(headers: _Headers, limit: int = 50) -> list[str]:
    """The names of up to `limit` wide curves, largest first."""
    # Each curve's headers are set aside once found, or "x_1.1", "x_1.2", ... would suggest "x_1".
    for name, count in guess_names(headers)[:limit]:
        with suppress(SemifuncError):
            found = _wide(headers, name) if count >= MIN_COLUMNS else None
            if found:
                taken = set(found[0].tolist())
                rest = tuple(header for i, header in enumerate(headers) if i not in taken)
                return [name, *_wide_names(rest, limit - 1)]
    return []


@lru_cache(maxsize=64)
def _second_level(headers: _Headers, name: str) -> tuple[np.ndarray, Sampling]:
    """As `_wide`, for MultiIndex columns."""
    positions = _named(headers, name)
    labels = [headers[position][1] for position in positions]
    sampling, order = read_headers(labels, f"The second level of the columns under {name!r}")
    return np.array(positions)[slice(None) if order is None else order], sampling


def _read_column(
    column: pd.Series, name: str, grid: Any, headers: _Headers
) -> SharedCurves | RaggedCurves:
    if column.dtype.kind in "OUV" or holds_curves(column) or column.isna().all():
        return read_cells(column, name, grid)
    hint = " If the table has a row for each point, gather them with semifunc.curves_from_long()."
    with suppress(SemifuncError):
        if _wide(headers, name):
            hint = " It hides the wide columns of the same name: rename or drop it."
    raise SemifuncError(f"Column {name!r} holds one value a row, not a curve.{hint}")


def _unknown_name(frame: pd.DataFrame, name: str) -> SemifuncError:
    texts = [clean(str(header)) for header in _headers(frame)]
    bare = [text for text in texts if re.match(r"[-+.]?\d", text)]
    prefixed = [text for text in texts if re.match(re.escape(name) + r"[\W_]*\d", text)]
    names = curve_names(frame)
    build = f"data[{name!r}] = semifunc.curves(data[columns])"
    hint = suggest(name, names or texts)
    if len(bare) >= MIN_COLUMNS:
        hint = hint * bool(names) + f" To use headers such as {bare[0]!r} as a grid, write {build}."
    elif prefixed and not any(known.startswith(name) for known in names):
        hint = (
            f" It has {len(prefixed)} like {prefixed[0]!r}, but a wide curve needs at least "
            f"{MIN_COLUMNS} columns, with one separator and then one number. Otherwise write "
            f"{build}."
        )
    else:
        hint = misread_hint(frame) or hint
    return SemifuncError(f"The data has no curve named {name!r}.{hint}")
