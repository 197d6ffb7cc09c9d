"""The posterior variance of each row's linear predictor, straight from the terms' raw columns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from semifunc.linalg import Banded, Piece, row_products
from semifunc.solver.solution import Covariance
from semifunc.state import Array
from semifunc.terms.design import Design


@dataclass
class RowVariance:
    """The quadratic form of `left @ right.T`, held as those two factors for each piece.

    A banded piece needs only a few entries of it for each row, however many columns it has.
    """

    left: list[Array]
    right: list[Array]
    level_variances: Array | float = 0.0

    def __post_init__(self) -> None:
        self._blocks: dict[tuple[int, int], Array] = {}

    @classmethod
    def of(cls, design: Design, covariance: Covariance) -> RowVariance:
        root = covariance.root
        if covariance.level_slopes is None or covariance.level_variances is None:
            parts = design.collapse(root)
            return cls(parts, parts)
        parts = design.collapse(np.vstack([root, -covariance.level_slopes @ root]))
        return cls(parts, parts, covariance.level_variances)

    def __call__(self, pieces: list[Piece]) -> Array:
        total: Array | float = 0.0
        for first, piece in enumerate(pieces):
            for second in range(first):
                total = total + 2 * _form(piece, self._block(first, second), pieces[second])
            if isinstance(piece, Banded):
                bands = self._bands(first, len(piece.values))
                total = total + _form_of_bands(piece, bands)
            else:
                total = total + _form(piece, self._block(first, first), piece)
        if isinstance(self.level_variances, np.ndarray):
            total = total + pieces[-1] @ self.level_variances
        return np.maximum(total, 0.0)

    def _block(self, first: int, second: int) -> Array:
        if (first, second) not in self._blocks:
            self._blocks[first, second] = self.left[first] @ self.right[second].T
        return self._blocks[first, second]

    def _bands(self, number: int, width: int) -> Array:
        if (number, number) not in self._blocks:
            left, right = self.left[number], self.right[number]
            bands = [row_products(left[band:], right[: len(right) - band]) for band in range(width)]
            self._blocks[number, number] = np.array([np.resize(band, len(left)) for band in bands])
        return self._blocks[number, number]


def _form(left: Piece, matrix: Array, right: Piece) -> Array:
    if not isinstance(right, Banded):
        return row_products(left @ matrix, right)
    if not isinstance(left, Banded):
        return row_products(right @ matrix.T, left)
    rows = left.first + np.arange(len(left.values))[:, None, None]
    columns = right.first + np.arange(len(right.values))[:, None]
    return np.einsum("in,ijn,jn->n", left.values, matrix[rows, columns], right.values)


def _form_of_bands(piece: Banded, bands: Array) -> Array:
    total = np.zeros(len(piece.first))
    for low, values in enumerate(piece.values):
        for high in range(low, len(piece.values)):
            entries = bands[high - low, low:].take(piece.first)
            total += (1 + (high > low)) * entries * values * piece.values[high]
    return total
