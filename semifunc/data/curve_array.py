"""The pandas extension dtype "curve": a column of curves that carries its grid."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray, ExtensionDtype, register_extension_dtype, take
from pandas.api.indexers import check_array_indexer

from semifunc.data.arrow import from_structs, to_structs
from semifunc.data.axis import Sampling
from semifunc.data.curve import Curve, object_array, shared_sampling
from semifunc.data.numbers import show
from semifunc.data.sources import RaggedCurves, SharedCurves
from semifunc.errors import SemifuncError


class NotACurveError(SemifuncError, TypeError):
    """A value cannot go into a column of curves. pandas expects a TypeError for that."""


@register_extension_dtype
class CurveDtype(ExtensionDtype):
    """The dtype of columns made by `semifunc.curves`. Its name is ``"curve"``."""

    name = "curve"
    type = Curve
    na_value = np.nan

    @classmethod
    def construct_array_type(cls) -> builtins.type[CurveArray]:
        return CurveArray

    def __repr__(self) -> str:
        return "CurveDtype()"

    def __from_arrow__(self, array: Any) -> CurveArray:
        return CurveArray.from_flat(*from_structs(array))


class CurveArray(ExtensionArray):
    """A column of curves. Make one with `semifunc.curves` or `semifunc.curves_from_long`.

    Curves that share a grid are stored as one 2-D array, and others as a `Curve` for each row.
    A row with no observed value is missing.
    """

    dtype = CurveDtype()
    _readonly = False

    def __init__(self, data: np.ndarray, sampling: Sampling | None = None) -> None:
        # With a sampling, data is 2-D float64; without, it holds Curve objects and NaN.
        self._data, self._sampling = data, sampling
        if not len(data) and "dask.dataframe" in sys.modules:  # Dask plans on empty frames
            _introduce_to_dask()

    @classmethod
    def from_flat(
        cls, lengths: np.ndarray, points: np.ndarray, values: np.ndarray, kinds: Sequence[Any]
    ) -> CurveArray:
        """From rows laid end to end. `kinds` has each row's sampling, without its points."""
        present = np.flatnonzero(lengths)
        size = lengths.max(initial=0)
        if (
            size
            and (lengths[present] == size).all()
            and (points.reshape(-1, size) == points[:size]).all()
            and len({kinds[row] for row in present.tolist()}) == 1
        ):
            data = np.full((len(lengths), size), np.nan)
            data[present] = values.reshape(-1, size)
            return cls(data, Sampling(points[:size].copy(), *kinds[present[0]]))
        ends = np.cumsum(lengths)
        observed = np.append(0, np.cumsum(~np.isnan(values)))
        data = np.full(len(lengths), np.nan, dtype=object)
        for row in np.flatnonzero(observed[ends] > observed[ends - lengths]).tolist():
            span = slice(ends[row] - lengths[row], ends[row])
            data[row] = Curve(values[span], Sampling(points[span], *kinds[row]))
        return cls(data)

    def to_flat(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[Any]]:
        """The arguments of `from_flat`."""
        if self._sampling is not None:
            present = ~self.isna()
            points = np.tile(self._sampling.points, present.sum())
            kinds = [self._sampling[1:]] * len(self)
            return present * self._data.shape[1], points, self._data[present].ravel(), kinds
        empty = Curve(np.empty(0), Sampling(np.empty(0)))
        rows = [cell if isinstance(cell, Curve) else empty for cell in self._data]
        return (
            np.array([len(row.sampling.points) for row in rows], dtype=np.intp),
            np.concatenate([row.sampling.points for row in [empty, *rows]]),
            np.concatenate([row.values for row in [empty, *rows]]),
            [row.sampling[1:] for row in rows],
        )

    def to_source(self, name: str) -> SharedCurves | RaggedCurves:
        """The curves as a model reads them."""
        # Filtering may have left only rows that share a grid.
        packed = self if self._sampling is not None else self._from_sequence(self._data)
        if packed._sampling is not None:
            return SharedCurves(packed._data, packed._sampling)
        lengths, points, values, kinds = self.to_flat()
        axes = sorted({kinds[row][0] for row in np.flatnonzero(lengths)})
        if len(axes) > 1:
            raise SemifuncError(f"The curves in {name!r} mix grids of {' and '.join(axes)} kinds.")
        observed = ~np.isnan(values)
        offsets = np.append(0, np.cumsum(observed))[np.append(0, np.cumsum(lengths))]
        axis, _, zone = kinds[int(np.argmax(lengths > 0))] if kinds else ("number", True, None)
        return RaggedCurves(offsets, points[observed], values[observed], axis, zone)

    @classmethod
    def _from_sequence(
        cls, scalars: Iterable[Any], *, dtype: Any = None, copy: bool = False
    ) -> CurveArray:
        if isinstance(scalars, pd.Series | pd.Index):
            scalars = scalars.array
        if isinstance(scalars, cls):
            return scalars.copy() if copy else scalars
        cells = object_array(map(_check_scalar, scalars))
        present = ~pd.isna(cells)
        sampling = shared_sampling(cell.sampling for cell in cells[present])
        if sampling is None:
            return cls(cells)
        data = np.full((len(cells), len(sampling.points)), np.nan)
        data[present] = [cell.values for cell in cells[present]]
        return cls(data, sampling)

    @classmethod
    def _from_factorized(cls, values: np.ndarray, original: CurveArray) -> CurveArray:
        return cls._from_sequence(values)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[CurveArray]) -> CurveArray:
        informative = [part for part in to_concat if not part.isna().all()] or to_concat[:1]
        samplings = [part._sampling for part in informative if part._sampling is not None]
        sampling = shared_sampling(samplings) if len(samplings) == len(informative) else None
        return cls(np.concatenate([part._stored_as(sampling) for part in to_concat]), sampling)

    def _stored_as(self, sampling: Sampling | None) -> np.ndarray:
        """The data in another array's form. Rows that are not missing must be on its grid."""
        if sampling is None:
            return self._data if self._sampling is None else object_array(self)
        if self._sampling is not None and self._sampling.matches(sampling):
            return self._data
        return np.full((len(self), len(sampling.points)), np.nan)

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, key: Any) -> Any:
        key = self._check_key(key)
        data = self._data[key]
        if not pd.api.types.is_integer(key):
            result = type(self)(data, self._sampling)
            result._readonly = self._readonly and isinstance(key, slice)
            return result
        if self._sampling is None:
            return data
        return np.nan if np.isnan(data).all() else Curve(data.copy(), self._sampling)

    def __setitem__(self, key: Any, value: Any) -> None:
        if self._readonly:
            raise ValueError("Cannot modify read-only array")
        key = self._check_key(key)
        is_many = pd.api.types.is_list_like(value)
        new = self._from_sequence(value if is_many else [value])
        if pd.api.types.is_integer(key):
            if is_many:
                raise SemifuncError("One row takes one curve, not a sequence.")
            key = [key]
        if self._sampling is not None and not new.isna().all():
            fits = new._sampling is not None and new._sampling.matches(self._sampling)
            if not fits:
                self._data, self._sampling = self._stored_as(None), None
        self._data[key] = new._stored_as(self._sampling)

    def _check_key(self, key: Any) -> Any:
        if isinstance(key, tuple):
            parts = [part for part in key if part is not Ellipsis]
            if len(parts) != 1:
                raise IndexError("too many indices for array: a column of curves is 1-dimensional")
            key = parts[0]
        if key is Ellipsis:
            return slice(None)
        return check_array_indexer(self, key)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("A column of curves cannot become a NumPy array without a copy.")
        cells = object_array(self)
        if dtype is not None and np.dtype(dtype).kind in "US":
            return np.array([str(cell) for cell in cells], dtype=dtype)
        return cells if dtype is None else cells.astype(dtype, copy=False)

    def to_numpy(self, dtype: Any = None, copy: bool = False, *args: Any, **kwargs: Any) -> Any:
        # The result is never a view, so it need not inherit the read-only flag.
        return super().to_numpy(dtype, True, *args, **kwargs)

    def __arrow_array__(self, type: Any = None) -> Any:
        return to_structs(*self.to_flat())

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, pd.Series | pd.Index | pd.DataFrame):
            return NotImplemented
        others = other if pd.api.types.is_list_like(other) else [other] * len(self)
        if len(others) != len(self):
            raise ValueError("Lengths must match to compare")
        pairs = zip(self, others)
        return np.array([isinstance(b, Curve) and a == b for a, b in pairs], dtype=bool)

    @property
    def nbytes(self) -> int:
        if self._sampling is not None:
            return self._data.nbytes + self._sampling.points.nbytes
        return self._data.nbytes + sum(2 * cell.values.nbytes for cell in self._data[~self.isna()])

    def isna(self) -> np.ndarray:
        if self._sampling is None:
            return pd.isna(self._data)
        missing = np.isnan(self._data[:, 0])
        missing[missing] = np.isnan(self._data[missing]).all(axis=1)
        return missing

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> CurveArray:
        data = take(self._data, indices, allow_fill=allow_fill, fill_value=np.nan, axis=0)
        result = type(self)(data, self._sampling)
        if allow_fill and isinstance(_check_scalar(fill_value), Curve):
            result[np.asarray(indices) == -1] = fill_value
        return result

    def copy(self) -> CurveArray:
        return type(self)(self._data.copy(), self._sampling)

    def searchsorted(self, value: Any, side: Any = "left", sorter: Any = None) -> Any:
        if isinstance(value, Curve):
            return self.searchsorted([value], side, sorter)[0]
        return super().searchsorted(self._from_sequence(value), side, sorter)

    def value_counts(self, dropna: bool = True) -> pd.Series:
        codes, distinct = self.factorize(use_na_sentinel=dropna)
        return pd.Series(np.bincount(codes[codes >= 0]), index=pd.Index(distinct), name="count")

    def _formatter(self, boxed: bool = False) -> Callable[[Any], str]:
        return repr


@cache
def _introduce_to_dask() -> None:
    """Not on import, which would load Dask for everyone."""
    from dask.dataframe.extensions import make_array_nonempty

    example = CurveArray(np.ones((2, 2)), Sampling(np.arange(2.0)))
    make_array_nonempty.register(CurveDtype, lambda dtype: example.copy())


def _check_scalar(value: object) -> Curve | float:
    if isinstance(value, Curve):
        return value
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return np.nan
    raise NotACurveError(
        f"A column of curves cannot hold {show(value)}. Make curves with semifunc.curves()."
    )
