"""One curve with its grid: the scalar of the "curve" dtype."""

from __future__ import annotations

from collections.abc import Iterable
from functools import total_ordering
from typing import Any

import numpy as np

from semifunc.data.axis import Sampling, format_point
from semifunc.data.times import local_grid
from semifunc.linalg import read_only


@total_ordering
class Curve:
    """One cell of a column made by `semifunc.curves`. It is immutable.

    Attributes
    ----------
    grid : ndarray
        The ascending points at which the curve is sampled.
    values : ndarray
        Its value at each point, or NaN. ``np.asarray(curve)`` gives the same.
    axis : {"number", "hours", "date"}
        What the grid counts: plain numbers, hours, or days since 1970-01-01 (in UTC, if the dates
        had a time zone).
    """

    # There is no __iter__ or __getitem__, or pandas would spread one curve over many rows, and
    # no _values, or it would take the curve for a Series.
    __slots__ = ("_array", "sampling")

    def __init__(self, values: np.ndarray, sampling: Sampling) -> None:
        self._array, self.sampling = values, sampling

    @property
    def values(self) -> np.ndarray:
        return read_only(self._array)

    @property
    def grid(self) -> np.ndarray:
        return read_only(self.sampling.points)

    @property
    def axis(self) -> str:
        return self.sampling.axis

    @property
    def __array_interface__(self) -> dict[str, Any]:
        # With __array__ instead, pd.isna(curve) would answer for each point.
        return self.values.__array_interface__

    def _key(self) -> tuple[str, bytes, bytes]:
        # NaN has many bit patterns, and zero has two.
        values = np.where(np.isnan(self._array), np.nan, self._array + 0.0)
        return self.axis, (self.grid + 0.0).tobytes(), values.tobytes()

    def __hash__(self) -> int:
        return hash(self._key())

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Curve) else NotImplemented

    def __lt__(self, other: object) -> bool:
        """By the first value that differs, so that pandas can sort groups and merge keys."""
        if not isinstance(other, Curve):
            return NotImplemented
        mine, theirs = (np.nan_to_num(c._array, nan=np.inf).tolist() for c in (self, other))
        return (mine, self._key()) < (theirs, other._key())

    def __repr__(self) -> str:
        shown = [f"{value:.4g}" for value in self._array[:3]]
        if len(self._array) > 3:
            shown[2:] = ["...", f"{self._array[-1]:.4g}"]
        ends, zone = self.grid[[0, -1]], self.sampling.zone
        start, end = (
            format_point(t, self.axis) for t in (local_grid(ends, zone) if zone else ends)
        )
        return f"[{' '.join(shown)}] ({len(self._array)} on {start}..{end})"


def object_array(cells: Iterable[object]) -> np.ndarray:
    """A one-dimensional array of the cells, even if they are arrays themselves."""
    return np.fromiter(cells, dtype=object)


def shared_sampling(samplings: Iterable[Sampling]) -> Sampling | None:
    """The sampling that all have in common, if there is one."""
    remaining = iter(samplings)
    first = next(remaining, None)
    return first if first is not None and all(map(first.matches, remaining)) else None
