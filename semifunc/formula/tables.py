"""Training data in memory or in Dask partitions, behind one way to make a pass over it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from semifunc import progress
from semifunc.data.frames import align_to_rows, as_frame, has_column, is_dask
from semifunc.data.groups import align_groups, names_columns
from semifunc.data.resample import Curves
from semifunc.errors import SemifuncError
from semifunc.formula.reader import GROUPS, SAMPLING, WEIGHTS, Reader, Rows, Screened
from semifunc.state import Array

Summary = TypeVar("Summary")
_OPTIONS = {WEIGHTS: "weights", SAMPLING: "sampling_weights", GROUPS: "groups"}
_CODES = "semifunc's groups"


class MemoryTable:
    """A frame that is read once. Passes see its rows alone, so later edits cannot reach them."""

    in_memory = True

    def __init__(self, data: Any, weights: dict[str, Any]) -> None:
        self.head = as_frame(data)
        self.weights = _aligned(weights, self.head)
        self.weights_column = _column_of(weights.get(WEIGHTS), self.head)
        self.found: dict[str, Curves] = {}

    def over_frames(self, summarise: Callable[[pd.DataFrame], Summary]) -> Summary:
        return summarise(self.head)

    def complete_columns(self, reader: Reader) -> dict[str, pd.Series]:
        self._screened = reader.screen(self.head, self.weights, found=self.found)
        return self._screened.columns

    def attach(self, reader: Reader) -> None:
        self.rows = reader.evaluate(self._screened)

    def release(self) -> None:
        """Let go of the frame, once the rows have been read for good."""
        self._screened.columns = {}
        # Large curves are read in place. While this copy lives, pandas copies before it writes.
        in_place = any(curves.is_in_place for curves in self.found.values())
        self._guard = self.head.copy(deep=False) if in_place else None
        del self.head, self.weights, self.found

    def detach(self) -> None:
        """Copy the curves that are read in place, since the caller may edit them before the fit."""
        for curve in self._screened.curves.values():
            curve.curves.curves.detach()
        self._guard = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_guard": None}

    def over_rows(self, summarise: Callable[[Rows], Summary]) -> Summary:
        """`summarise` of each part of the rows, added up."""
        return summarise(self.rows)

    def over_groups(
        self, codes: Callable[[Rows], Array], summarise: Callable[..., Summary]
    ) -> Summary:
        """`summarise(rows, codes)` of parts that hold whole groups, added up."""
        return summarise(self.rows, codes(self.rows))


class DaskTable:
    """Partitions that are read again on each pass, so that none has to stay in memory."""

    in_memory = False

    def __init__(self, data: Any, weights: dict[str, Any]) -> None:
        for key, name in weights.items():
            if not isinstance(name, str) and not (key == GROUPS and names_columns(name, data)):
                raise SemifuncError(
                    f"With a Dask DataFrame, {_OPTIONS[key]} must be the name of a column."
                )
        self.data, self.weights, self.weights_column = data, weights, weights.get(WEIGHTS)
        self.found: dict[str, Curves] = {}
        frames = (data.get_partition(number).compute() for number in range(data.npartitions))
        self.head = next((frame for frame in frames if len(frame)), pd.DataFrame())

    def over_groups(
        self, codes: Callable[[Rows], Array], summarise: Callable[..., Summary]
    ) -> Summary:
        """A shuffle brings each group's rows together."""
        of_rows = functools.partial(_of_rows, reader=self.reader, weights=self.weights)
        # Columns that lie apart, as from a file, are slow to cut and make pandas warn.
        joined = self.data.map_partitions(pd.DataFrame.copy, meta=self.data)
        column = joined.map_partitions(_CodeColumn(codes, of_rows), meta=(None, float))
        shuffled = joined.assign(**{_CODES: column}).shuffle(_CODES)
        both = functools.partial(_with_codes, codes, summarise)
        return self.over_frames(functools.partial(of_rows, both), shuffled)

    def over_frames(
        self, summarise: Callable[[pd.DataFrame], Summary], data: Any = None
    ) -> Summary:
        import dask

        frames = (self.data if data is None else data).to_delayed()
        parts = [dask.delayed(_unless_empty)(summarise, frame) for frame in frames]
        while len(parts) > 1:
            parts = [dask.delayed(_add)(*parts[i : i + 8]) for i in range(0, len(parts), 8)]
        total = parts[0].compute()
        progress.advance()
        return total

    def complete_columns(self, reader: Reader) -> dict[str, pd.Series]:
        """Columns to settle the variables on: all their rows, if a transform learns from them.

        Otherwise the first partition serves, unless it is too uniform, as sorted data can be.
        """
        columns = _screen(reader, self.weights, self.head).columns
        learns = any(variable.expression.learns for variable in reader.scalars.values())
        if not learns and all(column.nunique() > 1 for column in columns.values()):
            return columns
        parts = self.over_frames(functools.partial(_columns, reader, self.weights, learns))
        return {name: pd.concat([part[name] for part in parts]) for name in columns}

    def attach(self, reader: Reader) -> None:
        self.reader = reader

    def release(self) -> None:
        del self.head, self.found

    def detach(self) -> None:
        """Partitions are read anew on each pass."""

    def over_rows(self, summarise: Callable[[Rows], Summary]) -> Summary:
        return self.over_frames(
            functools.partial(_of_rows, summarise, reader=self.reader, weights=self.weights)
        )


Table = MemoryTable | DaskTable


def open_table(data: Any, weights: dict[str, Any]) -> Table:
    """`weights` has the caller's weights and groups, by their key in blocks."""
    weights = {key: values for key, values in weights.items() if values is not None}
    table = DaskTable(data, weights) if is_dask(data) else MemoryTable(data, weights)
    if not len(table.head):
        raise SemifuncError("The data has no rows.")
    return table


def add_all(parts: Any) -> Any:
    """The sum of the parts that are not None, or None."""
    present = (part for part in parts if part is not None)
    return functools.reduce(operator.add, present, next(present, None))


def _add(*parts: Any) -> Any:
    return add_all(parts)


def _unless_empty(summarise: Callable[[pd.DataFrame], Any], frame: pd.DataFrame) -> Any:
    return summarise(frame) if len(frame) else None


def _aligned(weights: dict[str, Any], frame: pd.DataFrame) -> dict[str, pd.Series]:
    aligned = {
        key: align_to_rows(values, frame, _OPTIONS[key])
        for key, values in weights.items()
        if key != GROUPS
    }
    if GROUPS in weights:
        aligned[GROUPS] = align_groups(weights[GROUPS], frame)
    return aligned


def _column_of(weights: Any, frame: pd.DataFrame) -> str | None:
    """The name in `weights="w"` or `weights=data["w"]`. It is empty for any other weights."""
    if weights is None or isinstance(weights, str):
        return weights
    name = getattr(weights, "name", None)
    if isinstance(weights, pd.Series) and isinstance(name, str) and has_column(frame, name):
        return name if weights.equals(frame[name]) else ""
    return ""


def _screen(reader: Reader, weights: dict[str, str], frame: pd.DataFrame) -> Screened:
    return reader.screen(frame, _aligned(weights, frame))


@dataclass
class _CodeColumn:
    codes: Callable[[Rows], Array]
    of_rows: Callable[..., Any]

    def __call__(self, frame: pd.DataFrame) -> pd.Series:
        codes = self.of_rows(self._spread, frame) if len(frame) else []
        return pd.Series(codes, frame.index, float).fillna(-1.0)

    def _spread(self, rows: Rows) -> Array:
        return rows.spread(self.codes(rows) * 1.0 if len(rows) else np.zeros(0))


def _with_codes(codes: Callable[[Rows], Array], summarise: Callable[..., Any], rows: Rows) -> Any:
    return summarise(rows, codes(rows)) if len(rows) else None


def _columns(
    reader: Reader, weights: dict[str, str], whole: bool, frame: pd.DataFrame
) -> list[Any]:
    """The complete rows, or the few of them that show each column's first distinct values."""
    columns = _screen(reader, weights, frame).columns
    if not whole:
        firsts = [np.flatnonzero(~column.duplicated())[:20] for column in columns.values()]
        rows = np.unique(np.concatenate(firsts))
        columns = {name: column.iloc[rows] for name, column in columns.items()}
    return [{name: column.copy() for name, column in columns.items()}]


def _of_rows(
    summarise: Callable[[Rows], Any], frame: pd.DataFrame, reader: Reader, weights: dict[str, str]
) -> Any:
    return summarise(reader.evaluate(_screen(reader, weights, frame)))
