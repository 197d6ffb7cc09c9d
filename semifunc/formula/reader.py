"""A frame read into the variables of a formula, with incomplete rows set aside."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.frames import get_column, is_missing
from semifunc.data.numbers import to_floats
from semifunc.data.resample import Curves
from semifunc.errors import SemifuncError
from semifunc.formula.curves import BLOCK_VALUES, CurveBlock, CurveRows, CurveVariable
from semifunc.formula.levels import Labels
from semifunc.formula.scalars import ScalarVariable
from semifunc.state import Array, stored

RESPONSE = "response"
WEIGHTS = "weights"
SAMPLING = "weights of sampling"
SECOND_RESPONSE = "response, second column"
STRATA = "response strata"
GROUPS = "response groups"
"""Keys that begin with `RESPONSE` are read only for fitting."""
COUNT = "count"

Block = dict[str, Any]
"""Some rows' values by variable key: arrays of numbers or codes, and curves."""


def observed_key(key: str) -> str:
    """Where a block whose curves have been treated keeps them as they were observed."""
    return f"observed {key}"


@dataclass
class Screened:
    """A frame's complete rows, before any expression is evaluated."""

    index: pd.Index
    kept: Array | None
    """Positions of the complete rows; None if all are."""
    columns: dict[str, pd.Series]
    curves: dict[str, CurveRows]
    weights: dict[str, Array]
    too_short: Counter[str]
    lost_to: dict[str, Array]
    """By a cause, such as a column's name: whether each row was lost to it."""


@dataclass
class Rows:
    """The variables' values on a frame's complete rows."""

    reader: Reader
    screened: Screened
    values: dict[str, Any]
    _encoded: dict[str, Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.screened.index if self.screened.kept is None else self.screened.kept)

    @property
    def index(self) -> pd.Index:
        index, kept = self.screened.index, self.screened.kept
        return index if kept is None else index[kept]

    def in_frame(self, which: slice | Array) -> slice | Array:
        return which if self.screened.kept is None else self.screened.kept[which]

    def curve_block(self, key: str, which: slice | Array) -> CurveBlock:
        curve, rows = self.screened.curves[key], self.in_frame(which)
        return CurveBlock(curve.curves.rows(rows), curve.incomplete[rows])

    def encoded(self, key: str) -> Array:
        """A scalar variable's numbers or codes, for all the rows."""
        value = self.values[key]
        if isinstance(value, Labels) and key not in self._encoded:
            self._encoded[key] = self.reader.scalars[key].encode(value)
        return self._encoded.get(key, value)

    def block(self, which: slice | Array) -> Block:
        curves = {key: self.curve_block(key, which) for key in self.screened.curves}
        scalars = {key: self.encoded(key)[which] for key in self.values}
        count = len(range(len(self))[which] if isinstance(which, slice) else which)
        return {**curves, **scalars, COUNT: count}

    def slices(self, least: int = 0) -> Iterator[slice]:
        """Runs of rows whose curves fit the processor's cache."""
        points = sum(len(curve.grid.points) for curve in self.reader.curves.values())
        step = max(min(BLOCK_VALUES // max(points, 1), 4096), 256, least)
        return (slice(start, start + step) for start in range(0, len(self), step))

    def spread(self, values: Array) -> Array:
        """`values` of the complete rows among all rows of the frame, the others NaN."""
        if self.screened.kept is None:
            return values
        whole = np.full((len(self.screened.index), *values.shape[1:]), np.nan)
        whole[self.screened.kept] = values
        return whole


@stored("reader", "scalars curves weights_column")
@dataclass(eq=False)
class Reader:
    scalars: dict[str, ScalarVariable]
    curves: dict[str, CurveVariable]
    missing: str = "drop"
    sampling_unit: float = 1.0
    """The mean of the sampling weights, by which they are divided."""
    weights_column: str | None = None
    """The column that held the fit's `weights=`; empty if they came from elsewhere."""

    def _wanted(self, predicting: bool) -> dict[str, ScalarVariable]:
        ignored = (RESPONSE,) if predicting else ()
        return {key: own for key, own in self.scalars.items() if not key.startswith(ignored)}

    def read(self, frame: pd.DataFrame) -> Rows:
        """Rows to predict for."""
        return self.evaluate(self.screen(frame, predicting=True), predicting=True)

    def screen(
        self,
        frame: pd.DataFrame,
        weights: dict[str, pd.Series] | None = None,
        predicting: bool = False,
        found: dict[str, Curves] | None = None,
    ) -> Screened:
        """Find the complete rows. `found` holds curves that were already taken from the frame."""
        wanted, weights = self._wanted(predicting), dict(weights or {})
        names = (n for key, v in wanted.items() if key != GROUPS for n in v.expression.columns)
        columns = {name: get_column(frame, name) for name in dict.fromkeys(names)}
        if GROUPS in weights:
            columns[wanted[GROUPS].name] = weights.pop(GROUPS)
        curves = {}
        for key, variable in self.curves.items():
            read = variable.read_new if predicting else variable.read
            curves[key] = read(found[key] if found else variable.find(frame), frame.index)
        causes: list[tuple[str, Array, Array | None]] = [
            (name, is_missing(column), None) for name, column in columns.items()
        ]
        numbers = {key: checked_weights(column) for key, column in weights.items()}
        for values in numbers.values():
            causes += [("weight", np.isnan(values), None), ("zero weight", values == 0, None)]
        causes += [(self.curves[k].name, c.missing, c.too_short) for k, c in curves.items()]

        lost = np.zeros(len(frame), bool)
        too_short: Counter[str] = Counter()
        lost_to: dict[str, Array] = {}
        for name, missing, short in causes:
            if not missing.any():
                continue
            if self.missing == "raise" and not predicting and name != "zero weight":
                raise SemifuncError(
                    f"{name!r} is missing in {missing.sum()} rows, the first being row "
                    f'{frame.index[missing.argmax()]}. Use missing="drop" to leave them out.'
                )
            lost_to[name] = lost_to.get(name, False) | (missing & ~lost)
            if short is not None:
                too_short[name] += int(np.sum(short & ~lost))
            lost |= missing
        kept = np.flatnonzero(~lost) if lost_to else None
        if kept is not None:
            columns = {name: column.iloc[kept] for name, column in columns.items()}
            numbers = {key: values[kept] for key, values in numbers.items()}
        return Screened(frame.index, kept, columns, curves, numbers, too_short, lost_to)

    def evaluate(self, screened: Screened, predicting: bool = False) -> Rows:
        wanted = self._wanted(predicting)
        values: Block = {key: own.evaluate(screened.columns) for key, own in wanted.items()}
        values |= screened.weights
        if SAMPLING in values:
            values[SAMPLING] = values[SAMPLING] / self.sampling_unit
            values[WEIGHTS] = values.get(WEIGHTS, 1.0) * values[SAMPLING]
        return Rows(self, screened, values)


def checked_weights(weights: pd.Series) -> Array:
    """As numbers, with NaN for missing ones."""
    numbers = to_floats(weights, "weights").copy()
    invalid = (numbers < 0) | np.isinf(numbers)
    if invalid.any():
        row = int(invalid.argmax())
        raise SemifuncError(
            f"Weights must be finite and not negative, but row {weights.index[row]} "
            f"has {numbers[row]}."
        )
    return numbers
