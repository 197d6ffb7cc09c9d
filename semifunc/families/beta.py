"""Proportions that are no ratio of counts. Their variance is `μ(1 - μ) / (1 + φ)`."""

from __future__ import annotations

import numpy as np
from scipy import special

from semifunc.families.base import Family
from semifunc.state import Array, stored


@stored("beta family")
class Beta(Family):
    name = "beta"
    default_link = "Logit"
    wanted = 'strictly between 0 and 1 (for exact zeros or ones, use family="binomial")'
    tolerance = 1e-5
    shape_bounds = {"phi": (-5.0, 25.0)}

    def valid(self, low: float, high: float) -> bool:
        return low > 0 and high < 1

    def _sizes(self, predictor: Array) -> tuple[Array, Array]:
        mean, precision = np.clip(self.mean(predictor), 1e-14, 1 - 1e-14), np.exp(self.shape[0])
        return mean * precision, (1 - mean) * precision

    def log_likelihoods(self, response: Array, predictor: Array) -> Array:
        hits, misses = self._sizes(predictor)
        constant = special.gammaln(np.exp(self.shape[0])) - special.gammaln([hits, misses]).sum(0)
        return constant + (hits - 1) * np.log(response) + (misses - 1) * np.log1p(-response)

    def derivatives(self, response: Array, predictor: Array) -> tuple[Array, Array]:
        hits, misses = self._sizes(predictor)
        slope = self.link.slope(predictor) * np.exp(self.shape[0])
        scores = special.logit(response) - (special.digamma(hits) - special.digamma(misses))
        return scores * slope, (_trigamma(hits) + _trigamma(misses)) * slope**2

    def variance(self, predictor: Array) -> Array:
        mean = self.mean(predictor)
        return np.maximum(mean * (1 - mean), 1e-15) / (1 + np.exp(self.shape[0]))

    def starting_shape(self, response: Array) -> Array:
        mean = response.mean()
        return np.log([max(2 * mean * (1 - mean) / max(response.var(), 1e-12) - 1, 1.0)])

    def starting_mean(self, response: Array) -> Array:
        return 0.9 * response + 0.1 * self.average

    def deviances(self, response: Array, predictor: Array) -> Array:
        """A mean equal to the response is not quite the best, so the difference can be negative."""
        return np.maximum(super().deviances(response, predictor), 0)

    def quantile(self, level: float, mean: Array, variance: Array, weights: Array) -> Array:
        return beta_quantile(level, mean, variance)


def beta_quantile(level: float, mean: Array, variance: Array) -> Array:
    size = np.maximum(mean * (1 - mean) / variance - 1, 1e-3)
    return special.betaincinv(size * mean, size * (1 - mean), level)


def _trigamma(values: Array) -> Array:
    """To seven digits, by its recurrence and asymptotic series. SciPy's takes ten times as long."""
    inverse = 1 / (values + 4)
    series = inverse * np.polyval([1 / 42, 0, -1 / 30, 0, 1 / 6, 1 / 2, 1], inverse)
    return series + sum(1 / (values + step) ** 2 for step in range(4))
