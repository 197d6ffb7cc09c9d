"""Positive responses whose spread is proportional to their mean."""

from __future__ import annotations

import numpy as np
from scipy import special

from semifunc.families.exponential import ExponentialFamily
from semifunc.state import Array, stored


@stored("gamma family")
class Gamma(ExponentialFamily):
    name = "gamma"
    weights_scale_errors = True
    default_link = "Log"
    wanted = "positive"

    def valid(self, low: float, high: float) -> bool:
        return low > 0

    def variance_function(self, mean: Array) -> Array:
        return mean**2

    def unit_deviances(self, response: Array, mean: Array) -> Array:
        return 2 * (response / mean - 1 - np.log(response / mean))

    def quantile(self, level: float, mean: Array, variance: Array, weights: Array) -> Array:
        return special.gammaincinv(mean**2 / variance, level) * variance / mean

    def likelihood(
        self, response: Array, predictor: Array, weights: Array, scale: float, is_known: bool
    ) -> tuple[float, float]:
        shape = weights / scale
        ratio = shape * response / self.mean(predictor)
        densities = shape * np.log(ratio) - ratio - special.gammaln(shape) - np.log(response)
        return float(densities.sum()), 1.0
