"""The scales of a curve's features, learned from the response as a problem for the solver.

The problem is on the rows' covariance, and its position is the parameters of the two kernels'
scales and the Matérn's variance, each as a log less its prior mean.
"""

from __future__ import annotations

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from scipy import linalg

from semifunc.kernels.features import Features
from semifunc.linalg import (
    cholesky,
    invert_lower,
    row_products,
    row_squares,
    solve_lower,
    squared_distances,
)
from semifunc.solver.criteria import REML, Constants, Jet
from semifunc.solver.optimise import Objective, newton
from semifunc.state import Array

PRIORS = {
    "all": (-2.0, 3.0),
    "view": (0.0, 1.0),
    "band": (0.0, 0.5),
    "power": (0.5, 0.25),
    "scalar": (0.0, 1.5),
}
"""Means and standard deviations of the parameters, which add up to the log of a feature's scale."""
MOST_STEPS = 10
TOLERANCE = 1.5
LONGEST_STEP = 1.5
NOISE_CHARGE = 30.0
"""Where no two curves are alike, the Matérn kernel is one more noise, and takes the other's place.
So the criterion is charged for the squared share of its variance that neighbours do not share."""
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


def learn_scales(features: Features, values: Array, target: Target) -> tuple[Array, Array, float]:
    """The scales in the Matérn kernel and in the linear one, and the former's variance."""
    problem = MetricProblem(features, values, target)
    limit, prior = 4 * problem.spreads, np.diag(problem.spreads**-2.0)
    objective = Objective(problem, REML(), -limit, limit, prior, LONGEST_STEP)
    return problem.scales(newton(objective.at(0 * limit), TOLERANCE, MOST_STEPS).position)


class MetricProblem:
    differenced = slice(0)

    def __init__(self, features: Features, values: Array, target: Target) -> None:
        count = min(int(np.clip(0.6 * len(target.rows), *ROWS)), len(target.rows))
        ordered = target.rows[np.argsort(row_squares(values[target.rows]))]  # not the table's order
        rows = ordered[np.linspace(0, len(ordered) - 1, count).astype(int)]
        self.values, self.noises = values[rows], target.noises[rows]
        self.free = linalg.orth(np.column_stack([np.ones(count), target.free[rows]]), 1e-8)
        self.response = target.response[rows] - self.free @ (self.free.T @ target.response[rows])
        self.constants = Constants(max(count - self.free.shape[1], 1), None, 0, 0)
        groups = np.zeros(0) if target.groups is None else target.groups[rows]
        self.shared = np.nonzero(groups[:, None] == groups)

        keys = list(dict.fromkeys(key for loading in features.loadings for key in loading))
        means, spreads = np.transpose([PRIORS[key[0]] for key in keys])
        self.loadings = np.array([[own.get(key, 0.0) for key in keys] for own in features.loadings])
        self.means = np.concatenate([means, np.maximum(means, 0), [3.0]])
        self.spreads = np.concatenate([spreads, spreads, [3.0]])

    def scales(self, position: Array) -> tuple[Array, Array, float]:
        logs = self.means + position
        bent, straight = np.exp(logs[:-1].reshape(2, -1) @ self.loadings.T)
        return bent, straight, np.exp(logs[-1])

    def trial(self, position: Array) -> _MetricTrial:
        return _MetricTrial(self, position)


class _MetricTrial:
    """With `C` the covariance, `P` is its inverse less the part that the free columns take."""

    edf = 0.0

    def __init__(self, problem: MetricProblem, position: Array) -> None:
        self.problem, (bent, straight, variance) = problem, problem.scales(position)
        self.placed, self.linear = problem.values * bent, problem.values * straight
        reach = np.sqrt(5 * squared_distances(self.placed, self.placed))
        decay = variance * np.exp(-reach)
        self.slope = decay * (1 + reach)
        """Times -5/3 of a feature's squared distance, the Matérn's derivative in its log scale."""
        self.matern = self.slope + decay * reach**2 / 3
        covariance = self.matern + self.linear @ self.linear.T
        covariance[problem.shared] += GROUP_VARIANCE
        covariance.flat[:: len(reach) + 1] = covariance.diagonal() * (1 + 1e-11) + problem.noises
        self.factor = cholesky(covariance.T, overwrite=True)
        self.free, triangle = np.linalg.qr(solve_lower(self.factor, problem.free))
        self.residuals = self._whitened(problem.response)
        self.penalised_rss = np.vdot(self.residuals, self.residuals) + 1e-300
        diagonals = np.append(self.factor.diagonal(), triangle.diagonal())
        np.fill_diagonal(reach, np.inf)
        self.nearest, self.variance = (np.arange(len(reach)), reach.argmin(axis=1)), variance
        self.unshared = 1 - self.matern[self.nearest].mean() / variance
        self.log_determinant = 2 * np.log(np.abs(diagonals)).sum() + NOISE_CHARGE * self.unshared**2

    def _whitened(self, columns: Array) -> Array:
        """Their cross-products are `columnsᵀ P columns`."""
        whitened = solve_lower(self.factor, columns)
        return whitened - self.free @ (self.free.T @ whitened)

    def _moved(self, vector: Array) -> Array:
        """The derivative of `C` in each parameter, times this vector."""
        placed, loadings, weighted = self.placed, self.problem.loadings, self.slope * vector
        squares = placed**2 @ loadings
        distances = squares * weighted.sum(axis=1)[:, None] + weighted @ squares
        distances -= 2 * (placed * (weighted @ placed)) @ loadings
        straight = 2 * self.linear @ (loadings * (vector @ self.linear)[:, None])
        parts = [-5 / 3 * distances, straight, self.matern @ vector]
        return np.column_stack(parts)

    def _traces(self, inverse: Array) -> Array:
        """The trace of each of those derivatives times `P`."""
        placed, linear, slope = self.placed, self.linear, self.slope * inverse
        bent = row_products(placed.T, placed.T @ slope) - slope.sum(axis=0) @ placed**2
        by_feature = np.array([10 / 3 * bent, 2 * row_products(linear.T, linear.T @ inverse)])
        return np.append(by_feature @ self.problem.loadings, np.vdot(inverse, self.matern))

    def _unshared_slopes(self) -> Array:
        squares = (self.placed - self.placed[self.nearest[1]]) ** 2
        bent = self.slope[self.nearest] @ squares @ self.problem.loadings
        return np.append(5 / 3 * bent / self.variance / len(squares), np.zeros(len(bent) + 1))

    def jets(self) -> SimpleNamespace:
        """The gradients are exact, and the Hessians add up to the average information."""
        root = invert_lower(self.factor)
        lost, pulls = self.free.T @ root, self.residuals.T @ root
        traces, moved = self._traces(root.T @ root - lost.T @ lost), list(map(self._moved, pulls))
        slopes = -pulls.ravel() @ np.vstack(moved)
        whitened = np.vstack(list(map(self._whitened, moved)))
        unshared = self._unshared_slopes()
        traces += 2 * NOISE_CHARGE * self.unshared * unshared
        bends = 2 * NOISE_CHARGE * np.outer(unshared, unshared)
        return SimpleNamespace(
            penalised_rss=Jet(self.penalised_rss, slopes, whitened.T @ whitened),
            log_determinant=Jet(self.log_determinant, traces, bends),
            edf=self.edf,
        )
