"""Build a column of curves from arrays, from wide columns or from a long table."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.arrays import as_cell, as_vector, is_labelled, values_and_grid
from semifunc.data.axis import Order, Sampling, to_axis
from semifunc.data.cells import CellRows, common_length, grid_of_size, own_grids, with_grids
from semifunc.data.curve import object_array
from semifunc.data.curve_array import CurveArray
from semifunc.data.labels import read_headers
from semifunc.data.numbers import show, to_floats
from semifunc.data.sources import Store, store_columns
from semifunc.data.times import zone_of
from semifunc.errors import SemifuncError, checks_keywords, suggest


@checks_keywords
def curves(values: Any, grid: Any = None) -> CurveArray | pd.Series:
    """Make a column of curves that carries its grid.

    The column survives filtering, ``concat``, ``merge``, ``groupby``, pickle and parquet (import
    semifunc before reading the file). It holds a copy of the values.

    Parameters
    ----------
    values : 2-D array, list of rows, Series of rows, DataFrame or DataArray
        One curve in each row, with NaN for missing points and None for a missing row. A
        DataFrame's headers are the grid: numbers, numbers as text (``"850,5"``, ``"850 nm"``,
        ``"X850"``), times of day (``"00:30"``), dates, or intervals of these (``"00:00 - 00:30"``),
        which stand for their middles. A row that is a Series has its index as its grid, and
        xarray's DataArray the coordinate of its second dimension.
    grid : array-like, or a list with an array-like for each row, optional
        The points at which the curves are sampled, in the order of the columns of `values`:
        numbers, dates, times of day or durations. It replaces a DataFrame's headers. Where
        there is no grid at all, the points are equally spaced on [0, 1].

    Returns
    -------
    CurveArray or Series
        A Series with the same index for a DataFrame or a Series, and otherwise an array. Times
        become hours, and dates become days since 1970-01-01.

    See Also
    --------
    curves_from_long : The same from a table with a row for each observation.

    Examples
    --------
    >>> df = pd.DataFrame({"y": [1.0, 2.0]})
    >>> df["x"] = curves([[1, 2, 3], [4, 5, 6]], grid=[850, 852, 854])
    >>> df["x"].iloc[1]
    [4 5 6] (3 on 850..854)
    """
    grid = as_vector(grid)
    if is_labelled(values) and values.ndim == 2:
        values, labels = values_and_grid(values, values.dims[0])
        grid = labels if grid is None else grid
    if hasattr(values, "columns") and not isinstance(values, pd.DataFrame):
        raise SemifuncError("curves() takes a pandas DataFrame: convert this table to one first.")
    if isinstance(values, pd.DataFrame):
        return pd.Series(_from_frame(values, grid), index=values.index, copy=False)
    if isinstance(values, pd.Series):
        return pd.Series(_from_rows(values, grid), index=values.index, name=values.name, copy=False)
    if isinstance(values, np.ndarray) and values.ndim == 2:
        frame = pd.DataFrame(values, copy=False)
        return _from_frame(frame, grid, use_headers=False)
    if not pd.api.types.is_list_like(values, allow_sets=False) or isinstance(values, dict):
        raise SemifuncError(
            f"curves() takes a 2-D array, a list of rows or a DataFrame, not {show(values)}."
        )
    return _from_rows(pd.Series(object_array(map(as_cell, values)), dtype=object), grid)


@checks_keywords
def curves_from_long(
    long: pd.DataFrame,
    id: Hashable = None,
    t: Hashable = None,
    value: Hashable = None,
) -> pd.Series:
    """Gather a table with a row for each observation into a curve for each subject.

    Parameters
    ----------
    long : DataFrame
        The observations, in any order.
    id : column name, or a list of them
        What identifies a curve.
    t : column name
        Where on the curve each observation lies: numbers, dates, times of day or durations.
        Subjects need not share their points, but none may have the same point twice.
    value : column name
        The observed values. NaN marks a missing one.

    Returns
    -------
    Series
        The curves, indexed by the sorted ids and named after `value`, ready for
        ``scalars.join(result, on=id)``.

    Examples
    --------
    >>> long = pd.DataFrame({"child": [7, 7, 9, 9], "age": [1, 3, 2, 4], "kg": [9, 14, 12, 16]})
    >>> curves_from_long(long, id="child", t="age", value="kg").loc[9]
    [12 16] (2 on 2..4)
    """
    if not isinstance(long, pd.DataFrame):
        raise SemifuncError(f"curves_from_long() takes a DataFrame, not {type(long).__name__}.")
    keys = [_long_column(long, "id", key) for key in (id if isinstance(id, list) and id else [id])]
    times = _long_column(long, "t", t)
    values = to_floats(_long_column(long, "value", value), str(value))
    points, axis = to_axis(times, str(t))
    for column, bad in [*((key, key.isna()) for key in keys), (times, ~np.isfinite(points))]:
        for row in np.flatnonzero(bad)[:1]:
            raise SemifuncError(
                f"Column {column.name!r} is missing or infinite in row {show(long.index[row])}, "
                "so that observation has no place on a curve. Drop such rows first."
            )
    subjects = pd.MultiIndex.from_arrays(keys) if len(keys) > 1 else pd.Index(keys[0])
    codes, ids = subjects.factorize(sort=True)
    order = np.lexsort((points, codes))
    points = points[order]
    for row in order[1:][(np.diff(codes[order]) == 0) & (np.diff(points) == 0)][:1]:
        raise SemifuncError(
            f"{id}={show(subjects[row])} has {t}={show(times.iloc[row])} more than once. "
            "Drop or average the repeated observations."
        )
    array = CurveArray.from_flat(
        np.bincount(codes), points, values[order], [(axis, True, zone_of(times))] * len(ids)
    )
    return pd.Series(array, index=ids.set_names(subjects.names), name=value, copy=False)


def _long_column(long: pd.DataFrame, option: str, name: Hashable) -> pd.Series:
    if name is None or not pd.api.types.is_hashable(name):
        raise SemifuncError(f"curves_from_long() needs {option}=, the name of a column.")
    if name in long.columns:
        if long[name].ndim > 1:
            raise SemifuncError(f"The table has more than one column named {name!r}.")
        return long[name]
    if name in long.index.names:
        return pd.Series(long.index.get_level_values(name), index=long.index)
    raise SemifuncError(f"{option}={name!r} is not a column.{suggest(name, long.columns)}")


def _from_frame(frame: pd.DataFrame, grid: Any, use_headers: bool = True) -> CurveArray:
    size = frame.shape[1]
    if not size:
        raise SemifuncError("curves() was given no columns.")
    if grid is None and use_headers:
        headers = frame.columns.get_level_values(-1).tolist()
        sampling = read_headers(headers, "The row of headers")
        return _on_one_grid(store_columns(frame, np.arange(size)), *sampling)
    store = store_columns(frame, np.arange(size))
    if _is_grid_for_each_row(grid):
        return _from_rows(pd.Series(object_array(store[:]), index=frame.index), grid)
    return _on_one_grid(store, *grid_of_size(grid, size, "The grid"))


def _from_rows(rows: pd.Series, grid: Any) -> CurveArray:
    store = CellRows(rows, "values")
    grids = own_grids(store) if grid is None else None
    if _is_grid_for_each_row(grid):
        grids = list(np.asarray(grid) if isinstance(grid, pd.DataFrame) else grid)
        if len(grids) != len(store):
            raise SemifuncError(f"curves() was given {len(grids)} grids for {len(store)} rows.")
    if grids is not None:
        return with_grids(store, grids)
    if not store.lengths.any():
        return CurveArray._from_sequence([None] * len(store))
    size = common_length(store.lengths, rows.index, "values")
    return _on_one_grid(store, *grid_of_size(grid, size, "The grid"))


def _is_grid_for_each_row(grid: Any) -> bool:
    is_list = pd.api.types.is_list_like
    return getattr(grid, "ndim", 1) == 2 or (
        is_list(grid) and hasattr(grid, "__len__") and any(map(is_list, grid))
    )


def _on_one_grid(store: Store, sampling: Sampling, order: Order) -> CurveArray:
    data = np.empty((len(store), len(sampling.points)))
    # In blocks, so that the result is the only large allocation.
    step = max(2**20 // data.shape[1], 1)
    for start in range(0, len(data), step):
        block = store[start : start + step]
        data[start : start + step] = block if order is None else block[:, order]
    return CurveArray(data, sampling)
