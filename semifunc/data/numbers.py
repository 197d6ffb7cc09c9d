"""Columns of any dtype as float64, or an error that names the cell."""

from __future__ import annotations

import re
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from semifunc.errors import SemifuncError

NUMERIC_KINDS = "fiub"
SHOWN_ROWS = 5
# Narrower than float(), which also takes "1_000".
_PLAIN_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)", re.IGNORECASE)


def to_floats(column: pd.Series, name: str) -> np.ndarray:
    """The column as float64 with NaN for missing. The result may be a view: do not write to it."""
    if column.dtype.kind in NUMERIC_KINDS:
        return cast_to_floats(column.values)
    cells = column.to_numpy(dtype=object)
    present = np.flatnonzero(~pd.isna(cells))
    floats = np.full(len(cells), np.nan)
    if pd.api.types.infer_dtype(cells[present]) in ("floating", "integer", "mixed-integer-float"):
        floats[present] = cells[present]
        return floats
    for row, cell in zip(present.tolist(), cells[present]):
        number = _read_cell(cell)
        if number is None:
            raise SemifuncError(
                f"Column {name!r} must hold numbers, but row {show(column.index[row])} holds "
                f"{show(cell)}.{_hint(cell)}"
            )
        floats[row] = number
    return floats


def cast_to_floats(array: Any) -> np.ndarray:
    """A NumPy or pandas array of a numeric dtype as float64, without a copy where possible."""
    if isinstance(array, np.ndarray):
        return array.astype(np.float64, copy=False)
    return array.to_numpy(dtype=np.float64, na_value=np.nan)


def show(value: object) -> str:
    """A label or cell as a message quotes it: short, and without NumPy's type names."""
    if isinstance(value, tuple) and len(value) < 5:
        return f"({', '.join(map(show, value))})"
    text = " ".join((repr(str(value)) if isinstance(value, str) else str(value)).split())
    return text if len(text) <= 60 else text[:57] + "..."


def show_rows(labels: pd.Index) -> str:
    listed = ", ".join(map(show, labels[:SHOWN_ROWS])) + " and others" * (len(labels) > SHOWN_ROWS)
    return f"row{'s' * (len(labels) > 1)} {listed}"


def _read_cell(cell: object) -> float | None:
    if isinstance(cell, str):
        text = cell.strip().replace("\N{MINUS SIGN}", "-") or "nan"
        return float(text) if _PLAIN_NUMBER.fullmatch(text) else None
    if isinstance(cell, Real | Decimal | np.bool_) and not isinstance(cell, np.timedelta64):
        return float(cell)
    return None


def _hint(cell: object) -> str:
    if not isinstance(cell, str):
        if isinstance(cell, complex | np.complexfloating):
            return " Take the real part or the modulus of complex values."
        return f" Convert values of type {type(cell).__name__} to numbers first."
    if re.fullmatch(r"\s*[-+]?[\d.]*,[\d,.]+([eE][-+]?\d+)?\s*", cell):
        return ' Read the file with decimal="," (or thousands=",", if the comma groups digits).'
    if re.fullmatch(r"\s*(\([\d.]+\)|[\d.]+-)\s*", cell):
        return " If it is a negative number, write it with a minus sign in front."
    if re.match(r"\s*(array|Curve)?[\[(].*\d", cell, re.DOTALL):
        return (
            " This is an array printed as text, which may have lost digits and points. "
            "Save the table as parquet instead of CSV."
        )
    if re.fullmatch(r"\s*([-+]?[$€£]\s*[-+]?[\d.,]+|[-+]?\d[\d.,]*\s*[^\d\s.,]+)\s*", cell):
        return " Remove the unit or symbol, and convert the column with pd.to_numeric."
    if re.match(r"\s*\d+([-/.]\d+[-/.]|:)\d", cell):
        return " Times are not numbers: a date or a time of day belongs in s()."
    return f" If it marks a missing value, read the file with na_values=[{show(cell)}]."


def count_distinct(values: np.ndarray) -> int:
    """Missing values do not count, unless there are no others."""
    ordered = np.sort(values)
    return 1 + int(np.count_nonzero(ordered[1:] > ordered[:-1]))
