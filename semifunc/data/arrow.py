"""Curves in Arrow arrays. pyarrow is optional, and is imported only once such an array exists."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.sources import Rows

# The "curve" dtype in parquet: plain structs, which other programs can read too.
_FIELDS = ["grid", "values", "axis", "has_own_grid"]


def holds_lists(dtype: object) -> bool:
    """Whether this is the dtype of an Arrow column of lists."""
    return isinstance(dtype, pd.ArrowDtype) and dtype.type is list


def holds_numeric_lists(dtype: Any) -> bool:
    """Whether this is the dtype of an Arrow column of lists of floats or integers."""
    name = str(dtype.pyarrow_dtype.value_type) if holds_lists(dtype) else ""
    return name.startswith(("double", "float", "int", "uint"))


def as_structs(column: pd.Series) -> Any:
    """The Arrow array of a "curve" column whose dtype another program has dropped, or None."""
    if not holds_structs(column):
        return None
    import pyarrow as pa

    return pa.chunked_array(pa.array(column, from_pandas=True))


def holds_structs(column: pd.Series) -> bool:
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return dtype.type is dict and [field.name for field in dtype.pyarrow_dtype] == _FIELDS
    cells = column.values if dtype == np.dtype(object) else ()
    first = next((cell for cell in cells if cell is not None and cell is not np.nan), None)
    return isinstance(first, dict) and list(first) == _FIELDS


class ArrowRows:
    """A store over a chunked array of lists, each of which is null, empty or of one length."""

    def __init__(self, lists: Any) -> None:
        self._lists = lists
        self.lengths = _lengths(lists)
        self._width = int(self.lengths.max(initial=0))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, which: Rows) -> np.ndarray:
        rows = np.arange(*which.indices(len(self))) if isinstance(which, slice) else which
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows % max(len(self), 1)
        values = np.full((len(rows), self._width), np.nan)
        present, start = self.lengths[rows] > 0, 0
        # Chunk by chunk, because take() on the whole would first join them all.
        for chunk in self._lists.chunks:
            inside = present & (rows >= start) & (rows < start + len(chunk))
            if inside.any():
                values[inside] = _flatten(chunk.take(rows[inside] - start)).reshape(-1, self._width)
            start += len(chunk)
        return values


def to_structs(
    lengths: np.ndarray, points: np.ndarray, values: np.ndarray, kinds: list[Any]
) -> Any:
    """Rows laid end to end, as an array with a struct for each row."""
    import pyarrow as pa

    offsets = np.append(0, np.cumsum(lengths))
    fields = [
        pa.LargeListArray.from_arrays(offsets, points),
        pa.LargeListArray.from_arrays(offsets, values),
        pa.array([f"{axis} {zone}" if zone else axis for axis, _, zone in kinds], pa.string()),
        pa.array([is_own for _, is_own, _ in kinds], pa.bool_()),
    ]
    return pa.StructArray.from_arrays(fields, _FIELDS, mask=pa.array(lengths == 0))


def from_structs(array: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[Any]]:
    """The inverse of `to_structs`."""
    fields = dict(zip((field.name for field in array.type), array.flatten()))
    grids, values, axes, are_own = map(fields.__getitem__, _FIELDS)  # older pyarrow sorts them
    parts = [(axis or "number").partition(" ") for axis in axes.to_pylist()]
    kinds = [(axis, own, zone or None) for (axis, _, zone), own in zip(parts, are_own.to_pylist())]
    return _lengths(grids), _flatten(grids), _flatten(values), kinds


def _lengths(lists: Any) -> np.ndarray:
    import pyarrow.compute as pc

    return np.asarray(pc.list_value_length(lists).fill_null(0))


def _flatten(lists: Any) -> np.ndarray:
    import pyarrow.compute as pc

    return np.asarray(pc.list_flatten(lists)).astype(np.float64, copy=False)
