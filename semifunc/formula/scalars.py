"""Variables with a number, a few numbers or a label for each row."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.axis import to_axis
from semifunc.data.frames import content_kind
from semifunc.data.numbers import show, to_floats
from semifunc.data.times import zone_of
from semifunc.errors import SemifuncError, suggest, warn
from semifunc.formula.advice import other_rows
from semifunc.formula.expression import Expression, quoted_name
from semifunc.formula.levels import Labels, Levels, order_levels
from semifunc.internals import Categorical
from semifunc.state import Array, stored

Columns = Mapping[str, pd.Series]


@stored("scalar", "expression role axis width levels unused zone")
@dataclass(eq=False)
class ScalarVariable:
    """An expression and the role that it plays.

    `role` is "number", "axis" (a number, or a time on its clock), "time" (the same, but evenly
    through changes of the clocks), "label", "group" (a label that may be new in
    prediction), or one that `settle` resolves into a number or a label: "either" as patsy would,
    and "outcome" for a binomial response.
    """

    expression: Expression
    role: str
    axis: str = "number"
    width: int = 0
    """The number of columns of a matrix such as `bs(z, df=4)`; 0 for a vector."""
    levels: list[Any] = field(default_factory=list)
    unused: list[Any] = field(default_factory=list)
    """Those of `C(..., levels=)` that no training row had."""
    zone: str | None = None
    """The time zone on whose clock dates are read. With None, each is on its own."""
    contrast: Any = None
    """patsy's, until the design has coded it; it can be neither pickled nor saved."""

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "contrast": None}

    @property
    def name(self) -> str:
        return self.expression.text

    @property
    def shown_name(self) -> str:
        return quoted_name(self.name) or self.name

    @property
    def is_column(self) -> bool:
        """Whether it is a column as it stands, and no expression of one."""
        return quoted_name(self.name) is not None

    @property
    def is_label(self) -> bool:
        return self.role in ("label", "group")

    def settle(self, columns: Columns) -> None:
        """Learn the transforms and the kind of value from complete training rows."""
        value = self.expression.evaluate(columns, learn=True)
        if isinstance(value, Categorical):
            if self.role in ("number", "axis", "time"):
                raise SemifuncError(f"{self.name} is categorical, and numbers are needed here.")
            self.contrast, self.unused = value.contrast, value.levels or []
            self.role = self.role if self.role == "group" else "label"
        elif np.ndim(value) == 2 and (self.role == "either" or self.width):
            self.width, self.role = np.shape(value)[1], "number"
        elif self.role == "outcome":
            column = self._series(value, columns)
            values = column.to_numpy() if content_kind(column) == "number" else None
            shares = values is not None and (0 <= values.min() <= values.max() <= 1)
            self.role = (
                "number" if shares or values is not None and column.nunique() > 2 else "label"
            )
        elif self.role == "either":
            self.role = self._natural_role(self._series(value, columns))
        elif self.role in ("axis", "time") and content_kind(self._series(value, columns)) == "time":
            self.axis = to_axis(self._series(value, columns).iloc[:1])[1]
            if isinstance(value, pd.Series) and value.dtype.kind == "M":
                self.zone = zone_of(value)
        elif not self.is_label and content_kind(self._series(value, columns)) == "label":
            self._settle_text(self._series(value, columns))
        if not self.expression.is_bare:
            self._check_rowwise(columns)

    def take_levels(self, used: set[Any], declared: list[Any] | None) -> None:
        """Order the levels, and warn of those that look like two spellings of one."""
        given = self.unused if self.role == "label" else []
        self.levels = given or order_levels(used, declared)
        self.unused = [level for level in given if level not in used]
        seen: dict[str, str] = {}
        for level in (level for level in self.levels if isinstance(level, str)):
            plain = unicodedata.normalize("NFKC", level).strip().rstrip(".")
            # Case is meant in identifiers, and in short codes such as the genotypes "Aa" and "aa".
            plain = plain.casefold() if self.role == "label" and len(plain) > 2 else plain
            if seen.setdefault(plain, level) != level:
                warn(
                    f"{self.name} has the levels {seen[plain]!r} and {level!r}, which are kept "
                    "apart. If they are one level, spell them alike."
                )
                return

    def evaluate(self, columns: Columns) -> Array | Labels:
        index = columns[self.expression.columns[0]].index
        if not len(index):
            empty = np.zeros((0, self.width) if self.width else 0)
            return Labels(empty.astype(int), []) if self.is_label else empty
        value = self.expression.evaluate(columns)
        if self.is_label:
            return self._labels(value, columns)
        if self.width:
            numbers = np.asarray(value, float)
        else:
            numbers = self._numbers(self._series(value, columns))
        if not np.isfinite(numbers).all():
            where = tuple(np.argwhere(~np.isfinite(numbers))[0])
            raise SemifuncError(
                f"{self.name} is {numbers[where]} in row {index[where[0]]}. Correct the value, "
                "or make it missing to drop the row."
            )
        return numbers

    def encode(self, labels: Labels) -> Array:
        """Codes into the training levels; -1 for a new group."""
        table = self._levels.find(labels.levels)
        if self.unused:
            table[np.isin(table, self._levels.find(self.unused))] = -1
        if self.role == "label" and (table < 0).any():
            level = labels.levels[int(np.argmin(table))]
            raise SemifuncError(
                f"{self.name} has the level {level!r}, which the training data did not."
                f"{suggest(level, self.levels)}"
            )
        return table[labels.codes]

    @cached_property
    def _levels(self) -> Levels:
        return Levels(self.levels, self.name)

    def _series(self, value: Any, columns: Columns) -> pd.Series:
        index = columns[self.expression.columns[0]].index
        if np.shape(value) != index.shape:
            raise SemifuncError(
                f"{self.name} must give one value for each row, not the shape {np.shape(value)}."
            )
        return value if isinstance(value, pd.Series) else pd.Series(value, index=index)

    def _settle_text(self, column: pd.Series) -> None:
        """Text must be numbers or times, and fails here, where the formula is still at hand."""
        if not any(re.search(r"\d", str(value)) for value in column.unique()):
            raise SemifuncError(
                f"{self.name} holds labels such as {show(column.iloc[0])}, and numbers are needed "
                "here. A factor is a term by itself or in re(), and a response of two labels "
                'needs family="binomial", and one of more "multinomial" or "ordinal".'
            )
        if self.role in ("axis", "time"):
            self.axis = to_axis(column, self.name)[1]
        else:
            to_floats(column, self.name)

    def _numbers(self, column: pd.Series) -> Array:
        if self.axis == "number":
            return to_floats(column, self.name).copy()
        zone = self.zone
        if self.role == "time" and zone:
            if column.dtype.kind == "M" and column.dt.tz is None:
                column = column.dt.tz_localize(zone, np.ones(len(column), bool), "shift_forward")
            zone = "UTC"
        points, axis = to_axis(column, self.name, zone)
        if axis != self.axis:
            held = "dates" if self.axis == "date" else "times of day or durations"
            raise SemifuncError(f"{self.name} held {held} in the training data, and must here too.")
        return points

    def _labels(self, value: Any, columns: Columns) -> Labels:
        declared = None
        if isinstance(value, Categorical):
            value, declared = value.data, value.levels
        column = self._series(value, columns)
        codes, uniques = column.factorize()
        levels = uniques.tolist()
        if codes.min() < 0:
            raise SemifuncError(f"{self.name} has no value in row {column.index[codes.argmin()]}.")
        if declared is not None:
            found = Levels(declared, self.name).find(levels)
            if found.min() < 0:
                stray = levels[found.argmin()]
                raise SemifuncError(
                    f"{self.name} has the value {stray!r}, which is not in levels=."
                )
            levels = [declared[code] for code in found]
        if declared is None and isinstance(column.dtype, pd.CategoricalDtype):
            declared = column.dtype.categories.tolist()
        return Labels(codes, levels, declared)

    def _natural_role(self, column: pd.Series) -> str:
        kind = content_kind(column)
        if kind == "time":
            raise SemifuncError(
                f"{self.name} holds times. Use s({self.name}) for a trend, or C({self.name}) for "
                "a level at each."
            )
        if kind == "label" and not isinstance(column.dtype, pd.CategoricalDtype):
            counts = column.value_counts()
            numeric = counts.index.astype(str).str.fullmatch(r"\s*[-+]?[\d.,]*\d([eE][-+]?\d+)?\s*")
            if counts[numeric].sum() > len(column) / 2:
                choice = f"If its values are categories, write C({self.name})."
                try:
                    to_floats(column, self.name)
                except SemifuncError as error:
                    raise SemifuncError(f"{error} {choice}") from None
                raise SemifuncError(
                    f"{self.name} holds numbers as text. Convert it with pd.to_numeric. {choice}"
                )
        return "number" if kind == "number" else "label"

    def _check_rowwise(self, columns: Columns) -> None:
        """Refuse `I(v - v.mean())` and its kind, which would change with the prediction batch."""
        whole = self.evaluate(columns)
        inputs = {name: columns[name] for name in self.expression.columns}
        flat = whole.codes if isinstance(whole, Labels) else whole.reshape(len(whole), -1)[:, 0]
        probes = {0, len(flat) // 2, len(flat) - 1, int(flat.argmin()), int(flat.argmax())}
        for column in inputs.values():
            if column.dtype.kind in "fiu":
                probes |= {column.argmin(), column.argmax()}
        for row in probes:
            try:
                alone = self.evaluate({name: column.iloc[[row]] for name, column in inputs.items()})
            except SemifuncError:
                alone = None
            if isinstance(whole, Labels):
                same = isinstance(alone, Labels) and alone.levels == [whole.levels[flat[row]]]
            else:
                same = isinstance(alone, np.ndarray) and np.allclose(
                    alone[0], whole[row], rtol=1e-9, atol=1e-12 * np.abs(whole).max()
                )
            if not same:
                raise SemifuncError(other_rows(self.name))
