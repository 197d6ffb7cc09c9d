"""Arrays as other programs shape them: MATLAB's vectors, and xarray's labelled arrays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like


def as_vector(values: Any) -> Any:
    """An array of one row or of one column, without the other axis. Anything else as it is."""
    if is_labelled(values):
        values = np.asarray(values)
    if isinstance(values, np.ndarray) and values.ndim == 2 and 1 in values.shape:
        return np.ravel(values)
    return values


def is_labelled(values: Any) -> bool:
    """Whether this is an array with named dimensions, such as xarray's DataArray."""
    return hasattr(values, "dims") and hasattr(values, "coords") and hasattr(values, "ndim")


def coordinate(array: Any, dimension: Hashable) -> np.ndarray | None:
    """The labels along one dimension of a labelled array, if it has any."""
    return np.asarray(array.coords[dimension]) if dimension in array.coords else None


def row_dimension(columns: Mapping[Any, Any]) -> Hashable:
    """The dimension along which most of the columns and their coordinates run; in a tie, the first.

    A column without labels counts for each dimension of its own length.
    """
    arrays = {name: values for name, values in columns.items() if is_labelled(values)}
    lengths = [len(v) for v in columns.values() if is_list_like(v) and not is_labelled(v)]
    sizes: dict[Hashable, int] = {}
    for array in sorted(arrays.values(), key=lambda array: -array.ndim):
        sizes |= dict(zip(array.dims, array.shape))
        arrays |= {name: values for name, values in array.coords.items() if name not in array.dims}
    counts = Counter(name for array in arrays.values() for name in getattr(array, "dims", ()))
    return max(sizes, key=lambda name: counts[name] + lengths.count(sizes[name]), default=None)


def values_and_grid(array: Any, rows: Hashable) -> tuple[np.ndarray, np.ndarray | None]:
    """A labelled matrix with the dimension `rows` first, and the labels of the other one."""
    first, second = array.dims
    if second == rows:
        return np.asarray(array).T, coordinate(array, first)
    return np.asarray(array), coordinate(array, second)


def as_cell(row: Any) -> Any:
    """One curve of a list. A labelled one becomes a Series, whose index is its grid."""
    if not is_labelled(row) or row.ndim != 1:
        return row
    grid = coordinate(row, row.dims[0])
    return np.asarray(row) if grid is None else pd.Series(np.asarray(row), grid)
