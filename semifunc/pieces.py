"""The pieces of a design matrix, which may be dense, banded or partial, and their products."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from semifunc.state import Array

SMALL = 12_000
"""The size up to which making a sparse matrix takes longer than using a dense one."""
_DENSE, _BANDS = -1, -2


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
        return self.toarray() if len(self.first) * self.size < SMALL else self.transposed.T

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
    is_sparse = isinstance(piece, Banded) and len(piece.first) * piece.size >= SMALL
    left = piece.transposed if is_sparse else getattr(piece, "matrix", piece).T
    product = left @ getattr(other, "matrix", other)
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


@dataclass
class CrossProducts:
    """`XᵀWX` for pieces side by side, in forms that are cheap to make and to add."""

    layout: list[tuple[int, int]]
    """Each piece's key and width. The dense ones share a key, and are multiplied as one."""
    parts: dict[tuple[int, int], Array]
    """By pairs of keys. Of a banded piece with itself, only the bands."""

    @classmethod
    def of(cls, pieces: list[Piece], weights: Array | None) -> CrossProducts:
        together = np.concatenate([p for p in pieces if isinstance(p, np.ndarray)], axis=1)
        others = {n: piece for n, piece in enumerate(pieces) if not isinstance(piece, np.ndarray)}
        if weights is not None:
            roots = np.sqrt(weights)
            together *= roots[:, None]
            others = {number: piece.scaled(roots) for number, piece in others.items()}
        parts = {(_DENSE, _DENSE): together.T @ together}
        earlier: dict[int, Piece] = {_DENSE: together}
        for number, piece in others.items():
            for key, other in earlier.items():
                if (shared := overlap(piece, other)) is not None:
                    parts[number, key] = transpose_times(*shared[1:])
            earlier[number] = piece
            own = piece.piece if isinstance(piece, Partial) else piece
            if isinstance(own, Banded):
                parts[number, _BANDS] = own.gram_bands()
            else:
                parts[number, number] = own.T @ own
        layout = [(n if n in others else _DENSE, piece.shape[1]) for n, piece in enumerate(pieces)]
        return cls(layout, parts)

    def __add__(self, other: CrossProducts) -> CrossProducts:
        return CrossProducts(self.layout, {k: v + other.parts[k] for k, v in self.parts.items()})

    def diagonal(self, number: int) -> Array:
        """That of a banded piece with itself."""
        return self.parts[number, _BANDS][0]

    def pairs(self, but: int | None = None) -> Iterator[tuple[int, int, Array]]:
        """The numbers of two pieces that share rows, and their product. Not `but` with itself."""
        runs: dict[int, list[tuple[int, slice]]] = {}
        for number, (key, width) in enumerate(self.layout):
            start = runs[key][-1][1].stop if key in runs else 0
            runs.setdefault(key, []).append((number, slice(start, start + width)))
        for (left, right), part in self.parts.items():
            if right == _BANDS:
                yield from [(left, left, _from_bands(part))] if left != but else ()
                continue
            for first, rows in runs[left]:
                for second, columns in runs[right]:
                    if left != right or second <= first:
                        yield first, second, part[rows, columns]


def _from_bands(bands: Array) -> Array:
    size = bands.shape[1]
    flat = np.zeros(size * size)
    for offset, band in enumerate(bands[:size]):
        flat[offset :: size + 1][: size - offset] = band[: size - offset]
        flat[offset * size :: size + 1] = band[: size - offset]
    return flat.reshape(size, size)
