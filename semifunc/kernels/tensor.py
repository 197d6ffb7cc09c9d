"""Products of one-dimensional bases, with a roughness penalty along each."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import linalg

from semifunc.kernels.basis import Basis
from semifunc.kernels.bspline import place_knots
from semifunc.kernels.spline import SplineBasis
from semifunc.linalg import row_kronecker
from semifunc.pieces import dense
from semifunc.state import Array, stored

MOST_PRODUCTS = 1_200
CROWDED = 0.08
"""A margin grows when its roughest function's products have this edf on average."""
IDLE = 0.02
"""A function whose products have less edf in all is not missed."""


@stored("margin", "spline table roughness")
@dataclass(eq=False)
class Margin:
    """The smoothest functions on an interval, the constant first.

    With the interval mapped to [0, 1] they are orthonormal, and `roughness` is each one's ∫ f''².
    """

    spline: SplineBasis
    table: Array
    roughness: Array

    @classmethod
    def on(cls, values: Array, size: int, period: float | None = None) -> Margin:
        distinct = np.unique(values % period if period else values)
        spline = SplineBasis.on(place_knots(distinct, size + size // 2), 2, period)
        table, roughness = _eigenfunctions(spline.knots.tobytes(), spline.periodic)
        size = min(size, max(len(distinct), 2))
        return cls(spline, table[:, :size], roughness[:size])

    def __call__(self, points: Array, deriv: int = 0) -> Array:
        return self.spline.raw(points, deriv) @ self.table

    def __len__(self) -> int:
        return len(self.roughness)


@lru_cache(maxsize=16)
def _eigenfunctions(knots: bytes, periodic: bool) -> tuple[Array, Array]:
    unit = SplineBasis(0.0, 1.0, np.frombuffer(knots), 2, periodic)
    steps, free = np.diff(unit.knots)[:, None], unit.n_free
    weights = np.sqrt(np.repeat(steps / 4, 4))[:, None]
    table = unit.expand(np.eye(free + unit.size))
    points = unit.knots[:-1, None] + steps * (np.arange(4) + 0.5) / 4
    values = dense(unit.raw(points.ravel())) @ table * weights
    basis, triangle = np.linalg.qr(values[:, :free])
    overlap, straight = basis.T @ values[:, free:], table[:, :free] @ linalg.inv(triangle)
    _, singular, axes = np.linalg.svd(values[:, free:] - basis @ overlap, full_matrices=False)
    kept = singular > 1e-7 * singular[0]
    bent = (table[:, free:] - straight @ overlap) @ axes[kept].T / singular[kept]
    roughness = np.append(np.zeros(free), singular[kept] ** -2)
    return np.hstack([straight * np.sign(triangle[0, 0]), bent]), roughness


@stored("tensor basis", "margins skipped")
@dataclass(eq=False)
class TensorBasis(Basis):
    margins: list[Margin]
    skipped: int = 0
    """The number of the last margin's first functions that are left out."""

    @cached_property
    def _layout(self) -> tuple[Array, Array, Array]:
        """Each column's place among the products, and in each margin its function and roughness."""
        sizes = [len(margin) for margin in self.margins]
        indices = np.indices(sizes).reshape(len(sizes), -1)
        roughness = np.array([own.roughness[index] for own, index in zip(self.margins, indices)])
        order = np.argsort(roughness.any(axis=0), kind="stable")
        order = order[indices[-1, order] >= self.skipped]
        return order, indices[:, order], roughness[:, order].T

    @property
    def n_free(self) -> int:
        return int(np.sum(~self._layout[2].any(axis=1)))

    @property
    def size(self) -> int:
        return len(self._layout[0]) - self.n_free

    @property
    def description(self) -> str:
        return "tensor, " + " × ".join(str(len(margin)) for margin in self.margins)

    @property
    def shares(self) -> Array:
        """For each penalised column, the part of its penalty that lies along each margin."""
        roughness = self._layout[2][self.n_free :]
        return roughness / roughness.sum(axis=1, keepdims=True)

    def columns(self, products: Array) -> Array:
        """From rows × the first margin × the second ..., whitened at multipliers of one."""
        order, _, roughness = self._layout
        sizes = np.sqrt(roughness.sum(axis=1))
        return products.reshape(len(products), -1)[:, order] / np.where(sizes > 0, sizes, 1)

    def combine(self, factors: list[Array]) -> Array:
        return self.columns(row_kronecker(factors))

    def raw(self, points: Array, deriv: int = 0) -> Array:
        return self.combine([margin(values) for margin, values in zip(self.margins, points.T)])

    def grown(self, edf: Array, sizes: list[int], may_shrink: bool) -> list[int]:
        """Larger sizes for the margins that the fit fills, within the limit on products.

        If any grows, the others may give up the functions that the fit leaves idle.
        """
        indices, larger, crowded = self._layout[1][:, -len(edf) :], list(sizes), []
        for number, (margin, size) in enumerate(zip(self.margins, sizes)):
            top = edf[indices[number] >= size - 1 - size // 12]
            if len(margin) == size and np.sort(top)[-3:].mean() > CROWDED:
                crowded.append(number)
            elif may_shrink:
                used = np.flatnonzero(np.bincount(indices[number], edf) > IDLE)
                larger[number] = min(size, int(used.max(initial=2)) + 4)
        for number in crowded:
            larger[number] += sizes[number] // 2
            if np.prod(larger) > MOST_PRODUCTS:
                larger[number] = sizes[number]
        return larger if any(larger[number] > sizes[number] for number in crowded) else sizes
