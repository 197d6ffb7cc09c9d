"""Curves from one column whose cells each hold a whole curve."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.arrow import (
    ArrowRows,
    as_structs,
    holds_lists,
    holds_numeric_lists,
    holds_structs,
)
from semifunc.data.axis import Order, Sampling, default_sampling
from semifunc.data.curve import Curve, object_array
from semifunc.data.curve_array import CurveArray, CurveDtype
from semifunc.data.labels import read_grid
from semifunc.data.numbers import NUMERIC_KINDS, show, to_floats
from semifunc.data.sources import RaggedCurves, Rows, SharedCurves, Store
from semifunc.errors import SemifuncError

_CELL_TYPES = (np.ndarray, list, tuple, pd.Series, pd.api.extensions.ExtensionArray, Curve)


class CellRows:
    """A store over a column of sequences. Only missing and empty cells may differ in length."""

    def __init__(self, column: pd.Series, name: str) -> None:
        self.cells, self.labels, self.name = column.to_numpy(dtype=object), column.index, name
        self.lengths = np.fromiter(map(_length, self.cells), np.intp, len(self.cells))
        self._width = int(self.lengths.max(initial=0))
        if (self.lengths < 0).any():
            row = int(np.argmin(self.lengths))
            if isinstance(self.cells[row], str):
                to_floats(column.iloc[row : row + 1], name)  # Its error knows printed arrays.
            raise self._not_a_curve(row)

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, which: Rows) -> np.ndarray:
        present = self.lengths[which] > 0
        values = _stack(self.cells[which][present].tolist())
        if values is None:
            values = np.array([self.read(row) for row in np.arange(len(self))[which][present]])
        values = values.reshape(present.sum(), self._width)
        if present.all():
            return values
        padded = np.full((len(present), self._width), np.nan)
        padded[present] = values
        return padded

    def read(self, row: int) -> np.ndarray:
        """One cell that is not missing, as new floats."""
        cell = self.cells[row]
        values = _stack([cell])
        if values is not None:
            return values[0].astype(np.float64)
        cell = pd.Series(cell)
        return to_floats(cell.set_axis(self.labels[[row] * len(cell)]), self.name).copy()

    def _not_a_curve(self, row: int) -> SemifuncError:
        return SemifuncError(
            f"Each cell of {self.name!r} must be a one-dimensional array, list or Series, but row "
            f"{show(self.labels[row])} holds {show(self.cells[row])}."
        )


def holds_curves(column: pd.Series) -> bool:
    """Whether the cells are curves, going by the dtype or the first cell that is not missing."""
    dtype = column.dtype
    if dtype.kind in NUMERIC_KINDS:
        return False
    if isinstance(dtype, CurveDtype) or holds_lists(dtype) or holds_structs(column):
        return True
    if dtype != np.dtype(object):
        return False
    return next((length > 0 for length in map(_length, column.values) if length), False)


def read_cells(column: pd.Series, name: str, grid: Any = None) -> SharedCurves | RaggedCurves:
    """The column's curves. `grid` replaces their own grids, point by point."""
    if (structs := as_structs(column)) is not None:
        array = CurveDtype().__from_arrow__(structs)
        column = pd.Series(array, index=column.index, copy=False)
    if isinstance(column.dtype, CurveDtype):
        source = column.array.to_source(name)
        if grid is None:
            return source
        if isinstance(source, SharedCurves):
            return regrid(source.rows(slice(None)), len(source.grid), grid, name)
    store: ArrowRows | CellRows
    if holds_numeric_lists(column.dtype):
        store = ArrowRows(column.array.__arrow_array__())
    else:
        store = CellRows(column, name)
    present = np.flatnonzero(store.lengths)
    if not present.size:
        if grid is None:
            return RaggedCurves(np.zeros(len(store) + 1, np.intp), np.empty(0), np.empty(0))
        sampling, _ = read_grid(grid, f"The grid of {name!r}")
        return SharedCurves(np.broadcast_to(np.nan, (len(store), len(sampling.points))), sampling)
    if grid is None and isinstance(store, CellRows):
        grids = own_grids(store)
        if grids is not None:
            first = grids[present[0]]
            if isinstance(first, pd.Index) and all(_same(first, grids[row]) for row in present):
                return SharedCurves(store, *_row_grid(store, present[0], first))
            return with_grids(store, grids).to_source(name)
    return regrid(store, common_length(store.lengths, column.index, name), grid, name)


def regrid(store: Store, size: int, grid: Any, name: str) -> SharedCurves:
    """Rows of `size` values on the user's grid, or else on the default one."""
    return SharedCurves(store, *grid_of_size(grid, size, f"The grid of {name!r}"))


def grid_of_size(grid: Any, size: int, what: str) -> tuple[Sampling, Order]:
    """The user's grid for curves of `size` values, or the default one if it is None."""
    if grid is None:
        return default_sampling(size), None
    sampling, order = read_grid(grid, what)
    if len(sampling.points) != size:
        raise SemifuncError(f"{what} has {len(sampling.points)} points, for {size} values.")
    return sampling, order


def common_length(lengths: np.ndarray, labels: pd.Index, name: str) -> int:
    """The length of every row that is not missing."""
    first = np.argmax(lengths > 0)
    for row in np.flatnonzero((lengths > 0) & (lengths != lengths[first]))[:1]:
        raise SemifuncError(
            f"The curves in {name!r} have unequal lengths: {lengths[first]} values in row "
            f"{show(labels[first])} and {lengths[row]} in row {show(labels[row])}. Pad them with "
            "NaN, or give each row its grid with semifunc.curves(rows, grid=grids) or "
            "semifunc.curves_from_long()."
        )
    return int(lengths[first])


def own_grids(store: CellRows) -> list[Any] | None:
    """Each cell's index or sampling, or None if the cells carry no grids."""
    carries = np.array([issubclass(kind, pd.Series | Curve) for kind in map(type, store.cells)])
    if not carries.any():
        return None
    for row in np.flatnonzero(~carries & (store.lengths > 0))[:1]:
        raise SemifuncError(
            f"Some cells of {store.name!r} carry a grid, but row {show(store.labels[row])} does "
            "not. Give one for all rows with grid=."
        )
    return [
        cell.index if isinstance(cell, pd.Series) else getattr(cell, "sampling", None)
        for cell in store.cells
    ]


def with_grids(store: CellRows, grids: Sequence[Any]) -> CurveArray:
    """The cells, each on its own grid."""

    def curve(row: int) -> Curve | None:
        if not store.lengths[row]:
            return None
        values, (sampling, order) = store.read(row), _row_grid(store, row, grids[row])
        if np.isnan(values).all():
            return None
        return Curve(values if order is None else values[order], sampling)

    return CurveArray._from_sequence(object_array(map(curve, range(len(store)))))


def _row_grid(store: CellRows, row: int, grid: Any) -> tuple[Sampling, Order]:
    if isinstance(grid, Sampling):
        return grid, None
    what = f"The grid of {store.name!r} in row {show(store.labels[row])}"
    return grid_of_size([] if grid is None else grid, store.lengths[row], what)


def _same(index: pd.Index, other: object) -> bool:
    return index is other or index.equals(other)


def _length(cell: Any) -> int:
    """A cell's number of values: 0 if it is missing, and -1 if it is not a curve."""
    if isinstance(cell, _CELL_TYPES):
        if isinstance(cell, Curve):
            return len(cell.grid)
        return len(cell) if getattr(cell, "ndim", 1) == 1 else -1
    return 0 if pd.isna(cell) is True else -1


def _stack(cells: list[Any]) -> np.ndarray | None:
    """The cells as a 2-D array, if NumPy reads them as plain numbers."""
    if np.ma.MaskedArray in set(map(type, cells)):
        return None
    try:
        values = np.array(cells)
    except ValueError:
        return None
    return values if values.ndim == 2 and values.dtype.kind in NUMERIC_KINDS else None
