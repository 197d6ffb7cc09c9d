"""A frame's columns as a store of rows, without copying them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.numbers import NUMERIC_KINDS, cast_to_floats, to_floats
from semifunc.data.sources import Rows, Store
from semifunc.internals import column_blocks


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
