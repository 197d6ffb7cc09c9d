"""A covariance between curves: a Matérn kernel of their features, plus a linear one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from semifunc.kernels.features import Projected
from semifunc.kernels.functions import Kernel, Matern
from semifunc.linalg import (
    row_products,
    row_squares,
    squared_distances,
)
from semifunc.state import Array, stored


@stored("matern and linear", "variance")
@dataclass(eq=False)
class MaternAndLinear(Kernel):
    """The first on the first half of the coordinates, and the second on the rest."""

    variance: float

    def __call__(self, left: Array, right: Array) -> Array:
        (bent, straight), (other_bent, other_straight) = np.hsplit(left, 2), np.hsplit(right, 2)
        return self.variance * Matern(1.0, order=3)(bent, other_bent) + straight @ other_straight.T

    def times(self, left: Array, right: Array, coefficients: Array) -> Array:
        (bent, straight), (other_bent, other_straight) = np.hsplit(left, 2), np.hsplit(right, 2)
        matern = Matern(1.0, order=3).times(bent, other_bent, self.variance * coefficients)
        return matern + straight @ (other_straight.T @ coefficients)

    def diagonal(self, points: Array) -> Array:
        return self.variance + row_squares(np.hsplit(points, 2)[1])


def matern_nearness(placed: Array, landmarks: Array) -> Array:
    """Times a landmark less a row, this is the gradient of the landmark's section at the row."""
    reach = np.sqrt(5 * squared_distances(placed, landmarks))
    return (1 + reach) * np.exp(-reach) * (5 / 3)


def average_gradients(
    kernel: MaternAndLinear, coordinates: Projected, points: Array, landmarks: Array
) -> tuple[Array, Array]:
    """Two factors of each landmark's section's gradient in the inputs, averaged over `points`."""
    numerators, sizes = coordinates.fractions(points)
    spreads, (bent, straight) = coordinates.spread, np.hsplit(landmarks, 2)
    placed = (numerators / sizes - coordinates.means) / spreads[0]
    nearness = kernel.variance * matern_nearness(placed, bent)
    pulls = bent.T * ((1 / sizes).T @ nearness) - (placed / sizes).T @ nearness
    pulls = pulls / spreads[0, :, None] + (straight * (1 / sizes).sum(axis=0) / spreads[1]).T
    if not coordinates.owners.size:
        return coordinates.projection, pulls / len(points)
    through_sizes = np.zeros((len(coordinates.owners), len(landmarks)))
    for owned in np.unique(coordinates.owners, axis=0):
        own, rates = (coordinates.owners == owned).all(axis=1), numerators * owned / sizes**3
        along = (rates / spreads[0]) @ bent.T - row_products(rates / spreads[0], placed)[:, None]
        along = nearness * along + (rates / spreads[1]) @ straight.T
        through_sizes[own] = -(points @ coordinates.sizers[:, own]).T @ along
    left = np.hstack([coordinates.projection, coordinates.sizers])
    return left, np.vstack([pulls, through_sizes]) / len(points)
