"""Curves as the rest of the package reads them, whatever their layout was."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from semifunc.data.axis import Order, Sampling
from semifunc.data.numbers import NUMERIC_KINDS, cast_to_floats, to_floats
from semifunc.internals import column_blocks
from semifunc.linalg import read_only

# Curves up to this size as float64 are copied once; larger ones are read where they lie.
COPY_LIMIT_BYTES = 32 * 2**20
# The most rows that terms learn from.
SAMPLE_ROWS = 2048

Rows = slice | np.ndarray


class Store(Protocol):
    """Rows of equal length, such as a 2-D array. Indexing gives a 2-D array of numbers."""

    def __len__(self) -> int: ...

    def __getitem__(self, which: Rows, /) -> np.ndarray: ...


class SharedCurves:
    """Curves on one strictly ascending `grid`. `order` sorts the store's columns to match it."""

    def __init__(self, store: Store, sampling: Sampling, order: Order = None) -> None:
        self.grid, self.axis, self.has_own_grid, self.zone = sampling
        self._store, self._order = store, order
        self.is_in_place = 8 * len(store) * len(self.grid) > COPY_LIMIT_BYTES
        self._is_borrowed = True
        if not self.is_in_place:  # joined, sorted and converted once
            self._store, self._order = self.rows(slice(None)), None
            self._is_borrowed = isinstance(store, np.ndarray) and np.may_share_memory(
                self._store, store
            )

    def keep(self) -> None:
        """For a fit: small curves become a private copy."""
        if not self.is_in_place:
            # A sample of all the rows is used as it lies, and is summed row by row.
            layout: Any = "C" if len(self) <= SAMPLE_ROWS else "K"
            lay_out = np.array if self._is_borrowed else np.asarray
            self._store, self._is_borrowed = read_only(lay_out(self._store, order=layout)), False

    def __len__(self) -> int:
        return len(self._store)

    @property
    def points(self) -> np.ndarray:
        return self.grid

    def listed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The row, the point and the value of each observation."""
        values = self.rows(slice(None))
        row, column = np.nonzero(~np.isnan(values))
        return row, self.grid[column], values[row, column]

    def moved(self, points: np.ndarray, axis: str) -> SharedCurves:
        """The same values at other points."""
        other = copy.copy(self)
        other.grid, other.axis, other.zone = points, axis, None
        return other

    def taken(self, rows: np.ndarray) -> SharedCurves:
        other = copy.copy(self)
        other.is_in_place = other._is_borrowed = False
        other._store, other._order = read_only(np.ascontiguousarray(self.rows(rows))), None
        return other

    def lie_within(self, low: float, high: float) -> bool:
        """True only if that is quick to tell, and no value is missing."""
        store = self._store
        is_array = isinstance(store, np.ndarray) and store.size > 0
        return is_array and low <= store.min() and store.max() <= high  # type: ignore[attr-defined]

    def without(self, rows: np.ndarray, points: np.ndarray) -> SharedCurves:
        """With those observations missing."""
        other, values = copy.copy(self), np.array(self.rows(slice(None)))
        values[rows, np.searchsorted(self.grid, points)] = np.nan
        other._store, other._order, other.is_in_place = values, None, False
        return other

    def detach(self) -> None:
        """Stop reading the caller's memory."""
        if self.is_in_place:
            self._store, self._order = read_only(np.array(self.rows(slice(None)))), None

    def rows(self, which: Rows) -> np.ndarray:
        """Those rows as float64, with NaN for missing points. The result may be read-only."""
        values = self._store[which]
        if self._order is not None:
            values = values[:, self._order]
        return read_only(values.astype(np.float64, copy=False))


@dataclass(eq=False)
class RaggedCurves:
    """Curves with a grid each: row i is `offsets[i]:offsets[i + 1]` of `points` and `values`.

    Points ascend within a row. Missing values are left out, so a missing row is empty.
    """

    offsets: np.ndarray
    points: np.ndarray
    values: np.ndarray
    axis: str = "number"
    zone: str | None = None
    is_in_place = False

    @classmethod
    def of(
        cls, count: int, row: np.ndarray, points: np.ndarray, values: np.ndarray
    ) -> RaggedCurves:
        return cls(np.searchsorted(row, np.arange(count + 1)), points, values)

    def listed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.repeat(np.arange(len(self)), np.diff(self.offsets)), self.points, self.values

    def moved(self, points: np.ndarray, axis: str) -> RaggedCurves:
        """The same values at other points."""
        return RaggedCurves(self.offsets, points, self.values, axis)

    def taken(self, rows: Rows) -> RaggedCurves:
        starts = self.offsets[:-1][rows]
        lengths = self.offsets[1:][rows] - starts
        offsets = np.append(0, np.cumsum(lengths))
        flat = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
        return RaggedCurves(offsets, self.points[flat], self.values[flat], self.axis, self.zone)

    def without(self, rows: np.ndarray, points: np.ndarray) -> RaggedCurves:
        row = self.listed()[0]
        kept = ~np.isin(row + 1j * self.points, rows + 1j * points)
        other = self.of(len(self), row[kept], self.points[kept], self.values[kept])
        return replace(other, axis=self.axis, zone=self.zone)

    def detach(self) -> None:
        """They are a copy from the start."""

    keep = detach

    def __len__(self) -> int:
        return len(self.offsets) - 1


class _Columns:
    """One array of a numeric dtype for each grid point."""

    def __init__(self, arrays: list[Any]) -> None:
        self._arrays = arrays

    def __len__(self) -> int:
        return len(self._arrays[0])

    def __getitem__(self, which: Rows) -> np.ndarray:
        parts = [array[which] for array in self._arrays]
        parts = [part if type(part) is np.ndarray else cast_to_floats(part) for part in parts]
        return np.concatenate(parts, dtype=np.float64).reshape(len(parts), len(parts[0])).T


def store_columns(frame: pd.DataFrame, positions: np.ndarray) -> Store:
    """The columns at those positions, in that order."""
    if (layout := column_blocks(frame)) is None:
        return _Columns([_convert(frame, position) for position in positions])
    blocks, numbers, rows = layout
    numbers, rows = numbers[positions], rows[positions]
    first, steps = blocks[numbers[0]].values, rows[1:] - rows[:-1]
    if (
        type(first) is np.ndarray
        and first.dtype.kind in NUMERIC_KINDS
        and len(steps)
        and (numbers == numbers[0]).all()
        and (steps == steps[0]).all()
    ):
        return first[rows[0] :: steps[0]][: len(rows)].T
    arrays = []
    for position, number, row in zip(positions.tolist(), numbers.tolist(), rows.tolist()):
        values = blocks[number].values
        if values.dtype.kind not in NUMERIC_KINDS:
            arrays.append(_convert(frame, position))
        else:
            arrays.append(values[row] if values.ndim == 2 else values)
    return _Columns(arrays)


def holds_numbers(frame: pd.DataFrame, position: int) -> bool:
    """True only if that is certain, without the cost of making a Series."""
    layout = column_blocks(frame)
    return layout is not None and layout[0][layout[1][position]].dtype.kind in NUMERIC_KINDS


def _convert(frame: pd.DataFrame, position: int) -> np.ndarray:
    return to_floats(frame.iloc[:, position], frame.columns[position : position + 1].tolist()[0])
