"""Curves that are read once for several fits of one table, or of some of its rows."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data import layouts
from semifunc.data.resample import Curves
from semifunc.data.sources import COPY_LIMIT_BYTES


class SharedTable:
    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self._lock = frame, threading.Lock()
        self._curves: dict[tuple[str, str], Curves] = {}
        self._parts: dict[int, np.ndarray] = {}

    @cached_property
    def _compact(self) -> pd.DataFrame:
        """Columns that come from a file lie apart, and are slow to cut. A copy joins them."""
        return self.frame.copy() if 8 * self.frame.size <= COPY_LIMIT_BYTES else self.frame

    def rows(self, positions: np.ndarray) -> pd.DataFrame:
        """A frame of these rows, whose curves will come from the whole table's."""
        part = self._compact.iloc[positions]
        self._parts[id(part)] = positions
        weakref.finalize(part, self._parts.pop, id(part))
        return part

    def curves(self, frame: pd.DataFrame, name: str, grid: Any) -> Curves:
        if frame is not self.frame and id(frame) not in self._parts:
            return layouts.read_afresh(frame, name, grid)
        key = name, "" if grid is None else repr(np.asarray(grid).tolist())
        with self._lock:
            if key not in self._curves:
                self._curves[key] = layouts.read_afresh(self.frame, name, grid)
        whole = self._curves[key]
        return whole if frame is self.frame else whole.taken(self._parts[id(frame)])


@contextmanager
def reading_once(frame: pd.DataFrame) -> Iterator[SharedTable]:
    table = SharedTable(frame)
    token = layouts.READER.set(table.curves)
    try:
        yield table
    finally:
        layouts.READER.reset(token)
