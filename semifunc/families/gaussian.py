"""Normal errors."""

from __future__ import annotations

import numpy as np

from semifunc.families.base import NullModel
from semifunc.families.exponential import ExponentialFamily
from semifunc.state import Array, stored


@stored("gaussian family")
class Gaussian(ExponentialFamily):
    name = "gaussian"
    weights_scale_errors = True
    default_method = "gcv"
    measures_spread = True
    mean_range = (-1e150, 1e150)

    @property
    def is_least_squares(self) -> bool:
        return self.link.is_named("Identity")

    def variance_function(self, mean: Array) -> Array:
        return np.ones_like(mean)

    def unit_deviances(self, response: Array, mean: Array) -> Array:
        return (response - mean) ** 2

    def starting_mean(self, response: Array) -> Array:
        start = super().starting_mean(response)
        return np.maximum(start, self.average / 10) if self.link.is_named("Log") else start

    def derivatives(self, response: Array, predictor: Array) -> tuple[Array, Array]:
        slope = self.link.slope(predictor)
        return (response - self.mean(predictor)) * slope, slope**2

    def pearson_squares(self, response: Array, predictor: Array) -> Array:
        return self.residuals(response, predictor) ** 2

    def interval(
        self, predictor: Array, error: Array, reach: Array, noise: float, weights: Array
    ) -> Array:
        spread = np.sqrt(noise / weights + (error * self.link.slope(predictor)) ** 2)
        return self.mean(predictor)[:, None] + spread[:, None] * reach

    def null_deviance(self, response: Array, null: NullModel) -> float:
        """As in least squares, a model without a constant is measured against zero."""
        if not self.is_least_squares:
            return super().null_deviance(response, null)
        rest = response - null.offset
        rest -= null.has_constant * np.average(rest, 0, null.weights)
        return float(rest**2 @ null.weights)

    def likelihood(
        self, response: Array, predictor: Array, weights: Array, scale: float, is_known: bool
    ) -> tuple[float, float]:
        squares = weights * self.deviances(response, predictor)
        if self.is_least_squares and not is_known:
            scale = max(squares.mean(), 1e-300)
        return -0.5 * float(np.sum(squares / scale + np.log(2 * np.pi * scale / weights))), 1.0
