"""What is learned from the members' errors on left-out rows: their weights, and the intervals."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from semifunc.state import Array, stored

EVENNESS = 0.05
"""A charge on each weight's square, since the errors that choose the weights are noisy."""
TUNED_PARAMETERS = 9
"""What tuning a member is worth in degrees of freedom. Left-out errors do not see that cost."""
PRIOR_ROWS = 30
"""How many rows the usual slopes of the errors' size count for."""
LEVELS = np.linspace(0, 1, 201)


def member_weights(errors: Array, row_weights: Array) -> Array:
    """For errors as rows × outputs × members: least squares, over weights that sum to one."""
    from scipy.optimize import nnls

    errors = (errors.T * np.sqrt(row_weights)).T.reshape(-1, errors.shape[-1])
    squares, count = np.sum(errors**2, axis=0) + 1e-300, errors.shape[1]
    ratios = np.minimum(squares / squares.min(), 1e6)
    rows = [errors / squares.min() ** 0.5, np.diag(ratios * EVENNESS**0.5), np.full(count, 100.0)]
    weights = nnls(np.vstack(rows), np.append(np.zeros(len(errors) + count), 100.0))[0]
    weights *= weights > 0.01 * weights.max()
    return weights / weights.sum()


def sharpened(chances: Array, power: float) -> Array:
    raised = chances**power
    return raised / raised.sum(axis=1, keepdims=True)


def best_sharpness(chances: Array, codes: Array) -> float:
    """Penalties, and averaging, leave the probabilities of well separated classes too timid."""
    powers, rows = np.linspace(1, 2, 11), np.arange(len(codes))
    losses = [-np.log(sharpened(chances, power)[rows, codes] + 1e-15).sum() for power in powers]
    return float(powers[np.argmin(losses + 2 * (powers > 1))])


def optimism(independent_rows: float, rows: int) -> float:
    """The factor by which errors on new rows exceed those on left-out ones."""
    size = max(np.sqrt(independent_rows * rows), 2 * TUNED_PARAMETERS)
    return 1 + 2 * TUNED_PARAMETERS / size**0.8 / 3


@stored("error spread", "centre unit low high slopes ratios")
@dataclass(eq=False)
class ErrorSpread:
    """The size of an error, as a log-linear function of three signs: the prediction, the members'
    own variance, and their disagreement."""

    centre: Array
    unit: Array
    low: Array
    high: Array
    slopes: Array
    ratios: Array
    """Quantiles of the errors over that size, at `LEVELS`."""

    @classmethod
    def of(cls, signs: Array, errors: Array) -> ErrorSpread:
        """Least absolute errors in the likelihood, so that a few large ones do not decide."""
        centre, unit = signs.mean(axis=0), signs.std(axis=0) + 1e-12
        low, high = np.quantile(signs, [0.02, 0.98], axis=0)
        low[1], high[1] = signs[:, 1].min(), np.inf  # an unusual curve is as unsure as it looks
        usual = np.array([0.1, 0.5 * unit[1], 0.0])
        spread = cls(centre, unit, low, high, usual, np.ones(0))
        columns, sizes = spread._columns(signs), np.abs(errors) + 1e-300
        for _ in range(30):
            ratios = sizes / spread.size(signs)
            ratios = np.minimum(ratios / ratios.mean(), 8)
            pull = columns.T @ (ratios - ratios.mean()) - PRIOR_ROWS * (spread.slopes - usual)
            spread.slopes = spread.slopes + np.linalg.solve(
                1.5 * columns.T @ columns + PRIOR_ROWS * np.eye(3), pull
            )
            spread.slopes[1:] = np.maximum(spread.slopes[1:], [0.25 * unit[1], 0.0])
        return spread

    def with_ratios(self, ratios: Array) -> ErrorSpread:
        """With the quantiles of these errors, which were divided by their size."""
        levels = np.minimum(LEVELS * (1 + 1 / len(ratios)), 1)
        return replace(self, ratios=np.quantile(np.abs(ratios), levels))

    def _columns(self, signs: Array) -> Array:
        return (np.clip(signs, self.low, self.high) - self.centre) / self.unit

    def size(self, signs: Array) -> Array:
        return np.exp(self._columns(signs) @ self.slopes)

    def reach(self, signs: Array, alpha: float) -> Array:
        return self.size(signs) * np.interp(1 - alpha, LEVELS, self.ratios)


def signs_of(weights: Array, means: Array, variances: Array, noise: float) -> Array:
    """From the members' means and their variances, as rows × members."""
    mean = means @ weights
    disagreement = (means - mean[:, None]) ** 2 @ weights
    return np.column_stack(
        [mean, np.log1p(variances @ weights / noise), np.log1p(10 * disagreement / noise)]
    )
