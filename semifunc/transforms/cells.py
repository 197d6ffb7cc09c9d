"""The missing cells of a block of curves, listed so that work on them skips the others."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from semifunc.state import Array


class MissingCells:
    """In the order of the rows. `flat` are their places in a C-ordered array."""

    def __init__(self, curves: Array) -> None:
        self.shape = rows, size = curves.shape
        self.flat = np.flatnonzero(np.isnan(curves))
        self.starts = np.searchsorted(self.flat, np.arange(rows + 1) * size)
        self.counts = np.diff(self.starts)
        self.columns = self.flat - np.repeat(np.arange(rows) * size, self.counts)

    def alike(self, least: int, most_cells: int) -> Iterator[Array]:
        """The numbers of the cells of rows that lack equally many points, `least` or more."""
        for count in np.unique(self.counts[self.counts >= least]):
            starts = self.starts[:-1][self.counts == count]
            for own in np.array_split(
                starts, 1 + len(starts) * count // max(most_cells, count + 1)
            ):
                yield own[:, None] + np.arange(count)

    def solve_few(self, matrix: Array, right: Array, most: int, solved: Array) -> None:
        """For rows that lack up to `most` points: `matrix` on those points, solved for `right`.

        Eliminating in all the rows at once is several times quicker than LAPACK on each. Rows are
        sorted by their counts, so those that have an i-th cell are always the first few.
        """
        rows = np.flatnonzero(self.counts <= most)
        counts = self.counts[rows].astype(np.int8)
        starts = self.starts[rows[np.argsort(-counts, kind="stable")]]
        having = np.cumsum(np.bincount(counts)[:0:-1])[::-1]
        columns, lower, sides = np.empty((len(having), len(rows)), int), [], []
        for i, count in enumerate(having):
            columns[i, :count] = self.columns.take(starts[:count] + i)
            lower.append(matrix.take(columns[: i + 1, :count] + columns[i, :count] * len(matrix)))
            sides.append(right.take(starts[:count] + i))
        for i, count in reversed(list(enumerate(having))):
            row, lower[i] = lower[i], lower[i][:i] / lower[i][i]
            for j, (factors, changes) in enumerate(zip(lower[i], lower[i] * sides[i])):
                lower[j][:, :count] -= factors * row[: j + 1]
                sides[j][:count] -= changes
            sides[i] /= row[i]
        found = np.empty(columns.shape)
        for i, count in enumerate(having):
            found[i, :count] = sides[i] - np.einsum("jn,jn->n", lower[i], found[:i, :count])
            solved[starts[:count] + i] = found[i, :count]

    @cached_property
    def _neighbours(self) -> tuple[Array, Array]:
        """The steps to the observed points on either side. Beyond an end, both lead to that end."""
        begins = self.columns == 0
        begins[:1], begins[1:] = True, begins[1:] | (np.diff(self.flat) > 1)
        first = np.flatnonzero(begins)
        lengths = np.diff(first, append=len(begins))
        left, right = self.columns[first] - 1, self.columns[first] + lengths
        left, right = np.where(left < 0, right, left), np.where(right == self.shape[1], left, right)
        return np.repeat(left, lengths) - self.columns, np.repeat(right, lengths) - self.columns

    def bridge(self, values: Array, points: Array) -> Array:
        """For each cell, the straight line through its row's `values` on either side."""
        left, right = self._neighbours
        start = points.take(self.columns + left)
        reach = points.take(self.columns + right) - start
        reach[reach == 0] = np.inf
        low, high = values.take(self.flat + left), values.take(self.flat + right)
        return low + (high - low) * ((points.take(self.columns) - start) / reach)


def interpolate_rows(values: Array, points: Array) -> Array:
    """Straight lines across each row's gaps, and constants beyond its ends."""
    filled = np.array(values, order="C")
    cells = MissingCells(filled)
    filled.put(cells.flat, cells.bridge(filled, points * 1.0))
    return filled
