"""A covariance between curves, learned from the response by marginal likelihood.

It is a Matérn kernel of the curves' features plus a linear one, each with its own scales.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from semifunc.kernels.features import Features, Projected
from semifunc.kernels.functions import Kernel, Matern
from semifunc.linalg import (
    cholesky,
    invert_lower,
    row_products,
    row_squares,
    solve_lower,
    squared_distances,
)
from semifunc.state import Array, stored

PRIORS = {
    "all": (-2.0, 3.0),
    "view": (0.0, 1.0),
    "band": (0.0, 0.5),
    "power": (0.5, 0.25),
    "scalar": (0.0, 1.5),
}
"""Means and standard deviations of the parameters, which add up to the log of a feature's scale."""
MOST_STEPS = 16
ROWS = 250, 450
"""The metric is learned from 60% of the rows, within these limits. Each step costs their cube."""
GROUP_VARIANCE = 0.05
"""Of the error that a group shares, over the rest. Estimated, it takes over the whole signal
wherever the response differs little within groups."""


@dataclass
class Target:
    """What to learn from, for each row of the sample."""

    rows: Array
    """Those to use."""
    response: Array
    """It may have several columns."""
    noises: Array
    """Relative variances."""
    free: Array
    """Columns whose part of the response does not count."""
    groups: Array | None


@stored("matern and linear", "variance")
@dataclass(eq=False)
class MaternAndLinear(Kernel):
    """The first on the first half of the coordinates, and the second on the rest."""

    variance: float

    def __call__(self, left: Array, right: Array) -> Array:
        (bent, straight), (other_bent, other_straight) = np.hsplit(left, 2), np.hsplit(right, 2)
        return self.variance * Matern(1.0, order=3)(bent, other_bent) + straight @ other_straight.T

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


def learn_scales(features: Features, values: Array, target: Target) -> tuple[Array, Array, float]:
    """The scales in the Matérn kernel and in the linear one, and the former's variance."""
    from scipy.optimize import minimize

    likelihood = _Likelihood(features, values, target)
    start, options = np.zeros(len(likelihood.means)), {"maxfun": MOST_STEPS, "maxiter": MOST_STEPS}
    bounds = [(-12, 12)] * len(start)
    found = minimize(likelihood, start, method="L-BFGS-B", jac=True, bounds=bounds, options=options)
    return likelihood.scales(found.x)


class _Likelihood:
    """The restricted deviance with the priors, and its gradient, in units that suit L-BFGS.

    The parameters are those of the two kernels' scales, and the Matérn's variance.
    """

    def __init__(self, features: Features, values: Array, target: Target) -> None:
        rows = target.rows[
            np.argsort(row_squares(values[target.rows]))
        ]  # in any order of the table
        rows = rows[
            np.linspace(
                0, len(rows) - 1, min(int(np.clip(0.6 * len(rows), *ROWS)), len(rows))
            ).astype(int)
        ]
        self.values, self.noises = values[rows], target.noises[rows]
        self.free = linalg.orth(np.column_stack([np.ones(len(rows)), target.free[rows]]), 1e-8)
        self.response = target.response[rows] - self.free @ (self.free.T @ target.response[rows])
        groups = np.zeros(0) if target.groups is None else target.groups[rows]
        self.shared = np.nonzero(groups[:, None] == groups)
        keys = list(dict.fromkeys(key for loading in features.loadings for key in loading))
        self.shape = np.array([[each.get(key, 0.0) for key in keys] for each in features.loadings])
        means, spreads = np.transpose([PRIORS[key[0]] for key in keys])
        self.means = np.concatenate([means, np.maximum(means, 0), [3.0]])
        self.units = np.concatenate([spreads, spreads, [3.0]]) / 3

    def scales(self, position: Array) -> tuple[Array, Array, float]:
        logs = self.means + self.units * position
        bent, straight = np.exp(logs[:-1].reshape(2, -1) @ self.shape.T)
        return bent, straight, np.exp(logs[-1])

    def __call__(self, position: Array) -> tuple[float, Array]:
        bent, straight, variance = self.scales(position)
        placed, linear = self.values * bent, self.values * straight
        reach = np.sqrt(5 * squared_distances(placed, placed))
        decay = variance * np.exp(-reach)
        slope = decay * (1 + reach)
        matern = slope + decay * reach**2 / 3
        covariance = matern + linear @ linear.T
        covariance[self.shared] += GROUP_VARIANCE
        covariance.flat[:: len(reach) + 1] = covariance.diagonal() * (1 + 1e-11) + self.noises
        value, slopes = self._deviance(covariance)
        slope *= slopes
        by_bent = row_products(placed.T, placed.T @ slope) - slope.sum(axis=0) @ placed**2
        by_straight = row_products(linear.T, linear.T @ slopes)
        gradient = np.concatenate(
            [10 / 3 * by_bent @ self.shape, 2 * by_straight @ self.shape, [np.vdot(slopes, matern)]]
        )
        return (value + position @ position / 9) / 10, (gradient * self.units + position / 4.5) / 10

    def _deviance(self, covariance: Array) -> tuple[float, Array]:
        """And its gradient in the covariance."""
        df, root = (
            max(len(covariance) - self.free.shape[1], 1),
            invert_lower(cholesky(covariance.T, True), True),
        )
        free_factor = cholesky((seen := root @ self.free).T @ seen)
        seen, response = solve_lower(free_factor, seen.T), root @ self.response
        response -= seen.T @ (seen @ response)
        squares = max(np.vdot(response, response), 1e-300)
        lost = np.vstack([seen, response.T * np.sqrt(df / squares)]) @ root
        logs = np.log(free_factor.diagonal()).sum() - np.log(root.diagonal()).sum()
        return df * np.log(squares) + 2 * logs, root.T @ root - lost.T @ lost
