"""Dense matrix tools that several stages share.

LAPACK is called directly: at the sizes of a smoothing search, the checks in `scipy.linalg`
cost more than the arithmetic.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy.linalg import lapack, lu

from semifunc.state import Array


def row_products(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->i", left, right)


def row_squares(matrix: Array) -> Array:
    return row_products(matrix, matrix)


def squared_distances(left: Array, right: Array) -> Array:
    if left.shape[1] == 1:
        return (left - right.T) ** 2
    centre = right.mean(axis=0)
    left, right = left - centre, right - centre
    # One product gives |a|² - 2 a·b + |b|².
    left = np.column_stack([left, row_squares(left), np.ones(len(left))])
    right = np.column_stack([-2 * right, np.ones(len(right)), row_squares(right)])
    squares = left @ right.T
    return np.maximum(squares, 0.0, out=squares)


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


def row_kronecker(factors: list[Array]) -> Array:
    """Each row's products of one column from every factor, the last factor varying fastest."""
    product = factors[0]
    for factor in factors[1:]:
        product = (product[:, :, None] * factor[:, None]).reshape(len(product), -1)
    return product


def read_only(array: Array) -> Array:
    """A view that cannot be written to, for arrays that are cached or shared."""
    view = array.view()
    view.flags.writeable = False
    return view
