"""Tables from any library as pandas DataFrames, and their scalar columns in plain dtypes."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from semifunc.data.arrays import (
    as_vector,
    coordinate,
    is_labelled,
    row_dimension,
    values_and_grid,
)
from semifunc.data.constructors import curves
from semifunc.data.numbers import to_floats
from semifunc.errors import SemifuncError, import_extra, suggest
from semifunc.state import Array

NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal"}
TIME_KINDS = {"datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period"}


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__") and hasattr(data, "columns")


def as_frame(data: Any) -> pd.DataFrame:
    """A DataFrame from a DataFrame, one row of one, a mapping of columns or an Arrow stream."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame().T.infer_objects()
    if isinstance(data, Mapping):
        return _from_columns(data)
    if is_labelled(data) and getattr(data, "name", None):
        return _from_columns({data.name: data})
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _from_columns({name: data[name] for name in data.dtype.names})
    if hasattr(data, "__arrow_c_stream__"):
        return _from_arrow(data)
    hint = ""
    if isinstance(data, str | os.PathLike):
        hint = " Read a file with pandas first, as in pd.read_csv(path)."
    elif isinstance(data, np.ndarray) or is_labelled(data):
        hint = ' Name the arrays in a dict, as in {"x": semifunc.curves(X, grid), "z": z}.'
    raise SemifuncError(
        f"The data must be a pandas, Polars, Arrow or Dask table, not {type(data).__name__}.{hint}"
    )


def in_memory(data: Any, purpose: str) -> pd.DataFrame:
    if is_dask(data):
        raise SemifuncError(f"{purpose} needs a table in memory. Use a sample of the rows.")
    return as_frame(data)


def _from_columns(data: Mapping[Any, Any]) -> pd.DataFrame:
    if data and all(map(types.is_scalar, data.values())):
        return pd.DataFrame([dict(data)])
    columns = dict(data)
    if any(map(is_labelled, columns.values())):
        columns = _without_labels(columns, is_dataset=hasattr(data, "coords"))
    lengths = {len(values) for values in columns.values() if getattr(values, "ndim", 0)}
    plain = {name: _as_column(values, max(lengths, default=1)) for name, values in columns.items()}
    try:
        return pd.DataFrame(plain)
    except ValueError as error:
        raise SemifuncError(f"The data's columns do not make a table: {error}") from None


def _without_labels(columns: dict[Any, Any], is_dataset: bool) -> dict[Any, Any]:
    """Labelled arrays as plain ones and as curves. The rows' coordinates become columns too."""
    arrays = {name: values for name, values in columns.items() if is_labelled(values)}
    rows, plain = row_dimension(columns), dict(columns)
    labels = [own for array in arrays.values() if (own := coordinate(array, rows)) is not None]
    if not all(np.array_equal(own, labels[0]) for own in labels[1:]):
        raise SemifuncError(
            f"The arrays differ in their coordinate {rows!r}, so their rows do not match. "
            "Put them in one xarray Dataset, which aligns them."
        )
    for name, array in arrays.items():
        if is_dataset and (rows not in array.dims or array.ndim > 2):  # no part of this table
            del plain[name]
        elif array.ndim == 2 and (array.shape[1] > 1 or array.dims[1] == rows):
            plain[name] = curves(*values_and_grid(array, rows))
        else:
            plain[name] = np.asarray(array)
        for label, values in array.coords.items():
            if getattr(values, "dims", ()) == (rows,):
                plain.setdefault(label, np.asarray(values))
    return plain


def _as_column(values: Any, rows: int) -> Any:
    """Two dimensions are a curve for each row, whose headers, if it has any, are the grid.

    Axes of length one do not count, since MATLAB and Keras give every vector a second one.
    """
    if hasattr(values, "columns"):
        frame = as_frame(values)
        if frame.shape[1] == 1:
            return frame.iloc[:, 0]
        if frame.columns.equals(pd.RangeIndex(frame.shape[1])):
            return pd.Series(list(frame.to_numpy()), frame.index)
        return curves(frame)
    if isinstance(values, list) and all(type(row) is list and len(row) == 1 for row in values):
        return [row[0] for row in values]
    if isinstance(values, np.ndarray) and values.dtype.names:
        raise SemifuncError(
            f"An array with the fields {values.dtype.names} is no single column. Give each field "
            "its own, and name them in the formula, as in Surv(time, event)."
        )
    if isinstance(values, np.ndarray) and values.ndim > 1:
        values = np.asarray(values) if isinstance(values, np.matrix) else values
        if rows > 1 and values.shape == (1, rows):
            return values[0]
        values = values.reshape(len(values), *(size for size in values.shape[1:] if size != 1))
    return list(values) if getattr(values, "ndim", 1) == 2 else values


def _from_arrow(data: Any) -> pd.DataFrame:
    arrow = import_extra("pyarrow", "arrow")
    table, changed = arrow.table(data), {}
    for number, field in enumerate(table.schema):
        if arrow.types.is_dictionary(field.type):  # older pyarrow refuses Polars' unsigned codes
            signed = arrow.dictionary(arrow.int32(), field.type.value_type, field.type.ordered)
            table = table.set_column(number, field.name, table[number].cast(signed))
            # Without a declared order, the dictionary has that of appearance.
            is_enum = b"_PL_ENUM_VALUES" in (field.metadata or {})  # as older Polars declares it
            if not (field.type.ordered or is_enum or table.schema.pandas_metadata):
                column = table[number].to_pandas().array
                changed[field.name] = column.reorder_categories(column.categories.sort_values())
        elif arrow.types.is_integer(field.type) and table[number].null_count:
            changed[field.name] = pd.arrays.ArrowExtensionArray(table[number])  # floats merge ids
    frame = table.to_pandas()
    for name, column in changed.items():
        frame[name] = column
    return frame


def column_names(frame: pd.DataFrame) -> pd.Index:
    return frame.columns.get_level_values(0) if frame.columns.nlevels > 1 else frame.columns


def has_column(frame: pd.DataFrame, name: str) -> bool:
    return name in frame.columns


def no_column(frame: pd.DataFrame, name: str) -> str:
    """The message for a column that the frame lacks."""
    if name in frame.index.names:
        return f"{name!r} is in the data's index. Make it a column with data.reset_index()."
    hint = misread_hint(frame) or suggest(name, column_names(frame))
    return f"The data has no column {name!r}.{hint}"


def misread_hint(frame: pd.DataFrame) -> str:
    """A sentence, with a leading space, if the headers show that the file was read wrongly."""
    texts = [str(header) for header in frame.columns]
    if len(texts) == 1 and re.search(r"[;,|\t]", texts[0]):
        return " The data has only one column: check the sep= with which the file was read."
    if sum(text.startswith("Unnamed: ") for text in texts) > len(texts) / 2:
        return " Most columns have no header: if a title stands above them, read with skiprows=."
    return ""


def get_column(frame: pd.DataFrame, name: str) -> pd.Series:
    if not has_column(frame, name):
        raise SemifuncError(no_column(frame, name))
    column = frame[name]
    if not isinstance(column, pd.Series):
        if column.shape[1] > 1:
            raise SemifuncError(f"The data has {column.shape[1]} columns named {name!r}; keep one.")
        column = column.iloc[:, 0]
    if hasattr(getattr(column.dtype, "pyarrow_dtype", None), "ordered"):  # an Arrow categorical
        return column.array.__arrow_array__().to_pandas().set_axis(column.index).rename(name)
    return column


def content_kind(column: pd.Series) -> str:
    """What a column holds, whatever its dtype: "number", "boolean", "time" or "label"."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "label"
    if types.is_bool_dtype(column.dtype):
        return "boolean"
    if types.is_numeric_dtype(column.dtype):
        return "number"
    inferred = types.infer_dtype(column, skipna=True)
    if inferred in TIME_KINDS or column.dtype.kind in "mM":
        return "time"
    return "number" if inferred in NUMBER_KINDS else "boolean" if inferred == "boolean" else "label"


def is_missing(column: pd.Series) -> Array:
    """Missing cells, blank text among them."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        return np.isnan(column.to_numpy())
    if types.is_float_dtype(column.dtype):
        return np.isnan(to_floats(column, str(column.name)))
    try:
        codes, values = column.factorize()
    except (TypeError, NotImplementedError):
        raise SemifuncError(f"{column.name!r} holds lists; a curve belongs in f().") from None
    blank = [isinstance(value, str) and not value.strip() for value in values]
    return np.array([*blank, True])[codes]


def plain_column(column: pd.Series, floats: bool) -> pd.Series:
    """A complete column in the widest NumPy dtype, so that expressions ignore how it was stored."""
    kind = content_kind(column)
    if kind == "boolean":
        return column.astype(bool)
    if kind != "number":
        return column
    whole = not floats and types.infer_dtype(column) == "integer"
    return column.astype(np.int64 if whole else np.float64)


def align_to_rows(values: Any, frame: pd.DataFrame, name: str) -> pd.Series:
    """One value for each row: a column by name, a Series by index, anything else by position."""
    if isinstance(values, str):
        return get_column(frame, values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    values = as_vector(values)
    if isinstance(values, pd.Series) and not values.index.equals(frame.index):
        if not values.index.is_unique or not frame.index.isin(values.index).all():
            raise SemifuncError(
                f"The index of {name} does not match the data's. Pass a column name, or an "
                "array in the order of the rows."
            )
        return values.reindex(frame.index)
    if np.ndim(values) != 1 or len(values) != len(frame):
        raise SemifuncError(
            f"{name} needs one value for each of the {len(frame)} rows, "
            f"but has the shape {np.shape(values)}."
        )
    return pd.Series(getattr(values, "array", values), index=frame.index, name=name)
