"""Counts whose variance is `μ + μ² / θ`."""

from __future__ import annotations

import numpy as np
from scipy import special

from semifunc.families.base import Family
from semifunc.families.poisson import count_quantile, starting_count
from semifunc.state import Array, stored


@stored("negbin family")
class NegativeBinomial(Family):
    name = "negbin"
    title = "Negative binomial"
    default_link = "Log"
    wanted = "counts, none of them negative"
    shape_sets_scale = False
    weights_count_rows = True
    tolerance = 1e-5
    shape_bounds = {"theta": (-8.0, 10.0)}

    def valid(self, low: float, high: float) -> bool:
        return low >= 0

    @property
    def can_separate(self) -> bool:
        return self.link.is_named("Log")

    def log_likelihoods(self, response: Array, predictor: Array) -> Array:
        mean, size = self.mean(predictor), np.exp(self.shape[0])
        # Written so that nothing large cancels as θ grows towards Poisson's.
        ways = -special.betaln(size, response + 1) - np.log(size + response)
        odds = np.maximum(mean / size, 1e-300) + np.where(mean < 0, np.nan, 0)
        return ways + response * np.log(odds) - (response + size) * np.log1p(odds)

    def variance(self, predictor: Array) -> Array:
        mean = np.maximum(self.mean(predictor), 1e-15)
        return mean + mean**2 * np.exp(-self.shape[0])

    def derivatives(self, response: Array, predictor: Array) -> tuple[Array, Array]:
        slope = self.link.slope(predictor)
        ratio = slope / self.variance(predictor)
        return (response - self.mean(predictor)) * ratio, np.maximum(slope * ratio, 1e-15)

    def starting_mean(self, response: Array) -> Array:
        return (starting_count(response, self.average) + self.average) / 2

    def quantile(self, level: float, mean: Array, variance: Array, weights: Array) -> Array:
        return count_quantile(level, mean, variance)
