"""The directions of a basis for β that the curves can resolve.

A basis with a function at every grid point gives features `F`, one row for each curve. The
estimate lies in the row space of `F`, so only its leading directions need columns. They come from
subspace iteration on the sample, without forming `F`. The columns are then nearly orthogonal,
which keeps cross-products accurate even for spectra.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial import Legendre
from scipy.linalg import lapack

from semifunc.data.grid import Grid
from semifunc.kernels.basis import Basis
from semifunc.linalg import cosines, orthonormal, row_squares
from semifunc.pieces import Banded, scale_rows, transpose_times
from semifunc.state import Array, stored


class Integrals:
    """The integrals of curves on a grid against a basis, less its first `unseen` polynomials."""

    def __init__(self, grid: Grid, basis: Basis, unseen: int) -> None:
        self.basis, self.grid, self.quadrature = basis, grid, grid.weights[:, None]
        self._raw = scale_rows(basis.raw(grid.points), grid.weights)
        self.unseen = unseen
        if unseen:
            self._polynomials = polynomials(grid, grid.points, unseen)
            weighted = self.quadrature * self._polynomials
            self._duals = np.linalg.solve(weighted.T @ self._polynomials, weighted.T)

    def of(self, curves: Array) -> Array:
        """For curves as columns, a row for each basis function."""
        if self.unseen:
            curves = curves - self._polynomials @ (self._duals @ curves)
        return self.basis.project(transpose_times(self._raw, curves))

    def weights(self, coefficients: Array) -> Array:
        """What a curve's values are multiplied by, to integrate it against these functions."""
        weights = self._raw @ self.basis.expand(coefficients)
        return weights - self._duals.T @ (self._polynomials.T @ weights) if self.unseen else weights

    def polynomial_parts(self) -> Array:
        """For each basis function, as a column, the polynomial that is taken out of it."""
        raw = self.basis.raw(self.grid.points)
        return self.basis.project(transpose_times(raw, self._duals.T)).T


def polynomials(grid: Grid, points: Array, count: int, deriv: int = 0) -> Array:
    ends = grid.points[[0, -1]]
    return np.column_stack([Legendre.basis(n, ends).deriv(deriv)(points) for n in range(count)])


def count_unseen(grid: Grid, centred: Array) -> int:
    """How many leading polynomials no curve has any of, as after SNV or detrending.

    They are absent from plain sums. Integrals then keep a trace of them in the weights of the two
    end points, which says nothing about β.
    """
    curves = centred[:64]
    size = np.sqrt(row_squares(curves.T).max() / len(curves))
    if np.abs(curves.sum(axis=1)).mean() > 2 * size:
        return 0
    most = max(min(1 if grid.period else 4, len(grid.points) - 2), 0)
    for count in range(most):
        shape = polynomials(grid, grid.points, count + 1)[:, -1]
        sums, integrals = curves @ shape, curves @ (shape * grid.weights) / grid.weights.mean()
        plain, whole = np.sqrt(np.mean(np.square([sums, integrals]), axis=1))
        if not (whole < 1e-4 * size or (plain < 0.02 * size and whole < 2 * size)):
            return count
    return most


@stored("reduction", "free_scales overlap directions")
@dataclass(eq=False)
class Reduction:
    """Columns: `free * free_scales`, then `(whitened - free @ overlap) @ directions`."""

    free_scales: Array
    overlap: Array
    directions: Array
    is_complete: bool = True

    @classmethod
    def of(
        cls, curves: Array, offset: Array, integrals: Integrals, rank: int, sweeps: int
    ) -> Reduction:
        """`curves` are the sample less `offset`, or a `sketch` of that."""
        basis, n_free = integrals.basis, integrals.basis.n_free
        start = integrals.weights(np.eye(n_free + basis.size, max(n_free, 1)))[:, :n_free]
        waves = cosines(len(offset), n_free, rank)
        scores = np.hstack([curves @ start, curves @ (waves * integrals.quadrature)])

        # A free column of rounding noise, as when every curve integrates to zero, becomes zero.
        sizes = np.sqrt(row_squares(scores[:, :n_free].T) / len(curves))
        usual = np.sqrt(np.mean(row_squares(curves[:64]))) + 1e-8 * np.sqrt(offset @ offset)
        present = sizes > 1e-6 * usual * np.sqrt(row_squares(start[:, :n_free].T))
        present[: integrals.unseen] = False
        free_scales = np.divide(1, sizes, out=np.zeros(n_free), where=present)
        free = scores[:, :n_free] * free_scales
        distinct = _independent(free)
        count, scores = len(distinct), scores[:, n_free:]

        # A basis with far fewer functions than the grid has points is integrated against once.
        features = integrals.of(curves.T) if 2 * basis.size < len(offset) else None
        for sweep in range(sweeps):
            span, triangle = orthonormal(np.hstack([free[:, distinct], scores]))
            seen = integrals.of((span.T @ curves).T) if features is None else features @ span
            seen = seen[n_free:]
            directions = _leading(seen[:, count:], np.abs(seen).max(initial=0.0))
            if sweep + 1 < sweeps:
                padded = np.vstack([np.zeros((n_free, directions.shape[1])), directions])
                if features is None:
                    scores = curves @ integrals.weights(padded)
                else:
                    scores = features.T @ padded
        overlap = np.zeros((n_free, basis.size))
        overlap[distinct] = np.linalg.solve(triangle[:count, :count], seen[:, :count].T)
        found = directions.shape[1]
        complete = found < rank or found >= min(len(curves) - count - 1, basis.size)
        return cls(free_scales, overlap * free_scales[:, None], directions, complete)

    @property
    def loadings(self) -> Array:
        """The basis coefficients of each column."""
        n_free, rank = len(self.free_scales), self.directions.shape[1]
        loadings = np.zeros((n_free + len(self.directions), n_free + rank))
        loadings[:n_free, :n_free] = np.diag(self.free_scales)
        loadings[:n_free, n_free:] = -self.overlap @ self.directions
        loadings[n_free:, n_free:] = self.directions
        return loadings

    def left_out_loadings(self, probes: Array) -> Array:
        """The basis coefficients whose products with features are `left_out(features) @ probes`."""
        probes = probes - self.directions @ (self.directions.T @ probes)
        return np.vstack([-self.overlap @ probes, probes])

    def left_out(self, features: Array) -> Array:
        """What the columns miss of each row of basis features."""
        n_free = len(self.free_scales)
        whitened = features.T[n_free:] - self.overlap.T @ features.T[:n_free]
        whitened -= self.directions @ (self.directions.T @ whitened)
        return whitened.T


def sketch(curves: Array, offset: Array, rows: int) -> Array:
    """About `rows` signed sums of the centred curves, with their covariance and all their shapes.

    The sums follow an order of the curves that depends on neither their units nor the table.
    """
    count, size = curves.shape
    if count < 1.5 * rows:
        return curves - offset
    places = np.empty(count, int)
    places[np.argsort(curves @ (2 + np.sin(np.linspace(0, np.pi, size))))] = np.arange(count)
    mixing = Banded(places % rows, _signs(count)[None, places], rows)
    sums = mixing.transposed @ curves
    sums -= np.outer(np.bincount(mixing.first, mixing.values[0]), offset)
    return sums * np.sqrt(rows / count)


@lru_cache(maxsize=8)
def _signs(count: int) -> Array:
    return np.random.default_rng(0).choice([-1.0, 1.0], count)


def _independent(unit_columns: Array) -> Array:
    if not unit_columns.size:
        return np.zeros(0, int)
    packed, pivots = lapack.dgeqp3(unit_columns)[:2]
    return np.sort(pivots[: np.sum(np.abs(packed.diagonal()) > 1e-6 * np.sqrt(len(packed)))] - 1)


def _leading(matrix: Array, size: float) -> Array:
    """An orthonormal basis of the columns, strongest first, without what is noise beside `size`.

    If nothing is left it is one zero column, so that the term keeps its penalty.
    """
    if matrix.size:
        packed, _, reflectors = lapack.dgeqp3(matrix, lwork=64 * (matrix.shape[1] + 1))[:3]
        if rank := int(np.sum(np.abs(packed.diagonal()) > 1e-13 * size)):
            return lapack.dorgqr(packed[:, :rank], reflectors[:rank], lwork=64 * rank)[0]
    return np.zeros((len(matrix), 1))
