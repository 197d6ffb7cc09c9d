"""Matrix tools that several stages share.

LAPACK is called directly: at the sizes of a smoothing search, the checks in `scipy.linalg`
cost more than the arithmetic.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, lu

from semifunc.state import Array


@dataclass(eq=False)
class Banded:
    """A matrix whose row `i` holds `values[:, i]` from column `first[i]` on, and zeros."""

    first: Array
    values: Array
    size: int

    def __matmul__(self, other: Array) -> Array:
        if other.ndim > 1 and other.shape[1] == 1:
            return (self @ other[:, 0])[:, None]
        if other.ndim > 1:
            return self.matrix @ other
        total = self.values[0] * other.take(self.first)
        for offset in range(1, len(self.values)):
            total += self.values[offset] * other[offset:].take(self.first)
        return total

    def scaled(self, factors: Array) -> Banded:
        """Each row times its factor."""
        return Banded(self.first, self.values * factors, self.size)

    def __getitem__(self, rows: Array) -> Banded:
        return Banded(self.first[rows], self.values[:, rows], self.size)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.first), self.size

    def toarray(self) -> Array:
        matrix = np.zeros((len(self.first), self.size))
        starts = np.arange(0, matrix.size, self.size) + self.first
        for offset, values in enumerate(self.values):
            matrix.put(starts + offset, values)
        return matrix

    @cached_property
    def matrix(self) -> Array | sparse.csr_array:
        """Dense when it is so small that making a sparse one takes longer than using it."""
        return self.toarray() if len(self.first) * self.size < 12_000 else self.transposed.T

    @cached_property
    def transposed(self) -> sparse.csc_array:
        width, rows = self.values.shape
        columns = np.empty((rows, width), np.int32)
        entries = np.empty((rows, width))
        for offset in range(width):
            columns[:, offset] = self.first + offset
            entries[:, offset] = self.values[offset]
        starts = np.arange(0, rows * width + 1, width, dtype=np.int32)
        return sparse.csc_array((entries.ravel(), columns.ravel(), starts), (self.size, rows))

    def quadratic_form(self, bands: Array) -> Array:
        """`b @ A @ b` for each row `b`, given the diagonals of the symmetric `A`."""
        total = np.zeros(len(self.first))
        for low, values in enumerate(self.values):
            for high in range(low, len(self.values)):
                entries = bands[high - low, low:].take(self.first)
                total += (1 + (high > low)) * entries * values * self.values[high]
        return total

    def gram_bands(self) -> Array:
        """The diagonals of `BᵀB`, in LAPACK's lower band storage."""
        width = len(self.values)
        bands = np.zeros((width, self.size))
        for left in range(width):
            for right in range(left, width):
                products = self.values[left] * self.values[right]
                bands[right - left, left:] += np.bincount(self.first, products, self.size - left)
        return bands


@dataclass(eq=False)
class Partial:
    """A matrix that is zero but on the ascending `rows`, which are one level of `factor`."""

    rows: Array
    piece: Array | Banded
    count: int
    factor: tuple[str, int]

    @property
    def shape(self) -> tuple[int, int]:
        return self.count, self.piece.shape[1]

    def __matmul__(self, other: Array) -> Array:
        return self._spread(self.piece @ other)

    def scaled(self, factors: Array) -> Partial:
        return replace(self, piece=scale_rows(self.piece, factors[self.rows]))

    def toarray(self) -> Array:
        return self._spread(dense(self.piece))

    def _spread(self, values: Array) -> Array:
        whole = np.zeros((self.count, *values.shape[1:]))
        whole[self.rows] = values
        return whole


Piece = Array | Banded | Partial


def scale_rows(piece: Any, factors: Array) -> Any:
    return piece * factors[:, None] if isinstance(piece, np.ndarray) else piece.scaled(factors)


def dense(piece: Piece) -> Array:
    return piece if isinstance(piece, np.ndarray) else piece.toarray()


def transpose_times(piece: Any, other: Any) -> Array:
    """`piece.T @ other`, for two that are dense or banded."""
    left, right = (each.matrix if isinstance(each, Banded) else each for each in (piece, other))
    product = left.T @ right
    return product if isinstance(product, np.ndarray) else product.toarray()


def overlap(left: Piece, right: Piece) -> tuple[Any, Any, Any] | None:
    """The rows in which neither is zero, and both on those rows. None if there are none."""
    if isinstance(left, Partial) and isinstance(right, Partial):
        if left.factor == right.factor:
            return left.rows, left.piece, right.piece
        if left.factor[0] == right.factor[0]:
            return None
        rows, own, other = np.intersect1d(left.rows, right.rows, True, True)
        return rows, left.piece[own], right.piece[other]
    if isinstance(left, Partial):
        return left.rows, left.piece, right[left.rows]  # type: ignore[index]
    if isinstance(right, Partial):
        return right.rows, left[right.rows], right.piece
    return slice(None), left, right


def row_products(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->i", left, right)


def row_squares(matrix: Array) -> Array:
    return row_products(matrix, matrix)


def cholesky(matrix: Array, overwrite: bool = False) -> Array:
    """The lower factor. Raises `LinAlgError` unless the matrix is positive definite."""
    factor, info = lapack.dpotrf(matrix, lower=1, overwrite_a=overwrite)
    if info or not np.isfinite(factor.trace()):  # OpenBLAS lets NaN through
        raise np.linalg.LinAlgError("not positive definite")
    return factor


def checked(values: Array, info: int) -> Array:
    """The result of a LAPACK routine, unless it reported a failure."""
    if info:
        raise np.linalg.LinAlgError(f"LAPACK failed with info {info}")
    return values


def invert_lower(factor: Array, overwrite: bool = False) -> Array:
    return (
        checked(*lapack.dtrtri(factor, lower=1, overwrite_c=overwrite)) if len(factor) else factor
    )


def solve_lower(factor: Array, right: Array) -> Array:
    return checked(*lapack.dtrtrs(factor, right, lower=1)) if right.size else right


def eigen(matrix: Array) -> tuple[Array, Array]:
    """The ascending eigenvalues of a symmetric matrix, and its eigenvectors."""
    values, vectors, info = lapack.dsyevd(matrix)
    return checked(values, info), vectors


def pivoted_cholesky(matrix: Array, tolerance: float) -> tuple[Array, Array]:
    """`root` (size × rank) with `root @ root.T ≈ matrix`, and the pivots that make it lower."""
    if not matrix.size or matrix.diagonal().max() <= tolerance:
        return np.zeros((len(matrix), 0)), np.zeros(0, int)
    factor, pivots, rank, _ = lapack.dpstrf(matrix, tol=tolerance, lower=1)
    root = np.empty((len(matrix), rank))
    root[pivots - 1] = np.tril(factor[:, :rank])
    return root, pivots[:rank] - 1


def gram_root(gram: Array, tolerance: float = 1e-12) -> tuple[Array, Array]:
    """`pivoted_cholesky`, with the rank judged on each column's own scale."""
    norms = np.sqrt(np.maximum(gram.diagonal(), 0.0))
    norms[norms == 0] = 1.0
    root, pivots = pivoted_cholesky(gram / norms / norms[:, None], tolerance)
    return root * norms[:, None], pivots


def orthonormal(matrix: Array) -> tuple[Array, Array]:
    """Thin QR. On a large matrix the recursive algorithm is the quick one."""
    rank = min(matrix.shape)
    if matrix.size < 20_000:
        packed, sizes = lapack.dgeqrf(matrix)[:2]
        return lapack.dorgqr(packed[:, :rank], sizes)[0], np.triu(packed[:rank])
    packed, reflectors, _ = lapack.dgeqrt(min(rank, 32), matrix)
    identity = np.eye(len(matrix), rank, order="F")
    basis = lapack.dgemqrt(packed[:, :rank], reflectors, identity, overwrite_c=1)[0]
    return basis, np.triu(packed[:rank])


@lru_cache(maxsize=4)
def cosines(points: int, first: int, count: int) -> Array:
    """Discrete cosines as columns: a start for subspace iteration that needs no random numbers."""
    angles = (np.arange(points) + 0.5) * (np.pi / points)
    return np.cos(np.outer(angles, np.arange(first, min(first + count, points))))


def _spanning(columns: Array) -> Array:
    return lu(columns, permute_l=True, overwrite_a=True, check_finite=False)[0]


def principal_axes(centred: Array, count: int, sweeps: int = 3) -> tuple[Array, Array]:
    """The leading right singular vectors, as columns, and their singular values."""
    if min(centred.shape) > 2 * count + 20:
        scores = centred @ cosines(centred.shape[1], 0, count + min(count + 2, 20))
        for _ in range(sweeps - 1):  # LU keeps the columns apart as well as QR, and is quicker
            scores = centred @ _spanning(centred.T @ _spanning(scores))
        reduced = orthonormal(scores)[0].T @ centred
    else:
        reduced = orthonormal(centred)[1]
    _, singular, axes = np.linalg.svd(reduced, full_matrices=False)
    return axes[:count].T, singular[:count]


def blurred(columns: Array, width: float) -> Array:
    """Each column smoothed by a Gaussian, with reflected ends, at a cost that ignores its width."""
    from scipy import fft, ndimage

    spike = np.eye(1, len(columns))[0]
    gain = fft.dct(ndimage.gaussian_filter1d(spike, width)) / fft.dct(spike)
    return fft.idct(fft.dct(columns, axis=0) * gain[:, None], axis=0)
