"""Student's t errors, under which a few wild responses lose their pull on the fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from semifunc.data.spread import robust_spread
from semifunc.families.base import Family, Response
from semifunc.state import Array, stored

LEAST_DF = 2.05
"""Above 2 the variance is finite."""


@stored("t family", "")
@dataclass(eq=False, kw_only=True)
class StudentT(Family):
    name = "t"
    title = "Student's t"
    tolerance = 1e-5
    shape_bounds = {"sigma": (-300.0, 300.0), "df": (np.log(LEAST_DF), 6.0)}
    smooths_robustly = False

    has_unequal_weights: bool = False

    @property
    def _shape(self) -> tuple[float, float]:
        return np.exp(self.shape[0]), np.exp(self.shape[1])

    def prepared(self, response: Response) -> Self:
        median = float(np.median(self.observed(response.sample)[0]))
        are_unequal = response.weights is not None and bool(np.ptp(response.weights))
        return replace(super().prepared(response), average=median, has_unequal_weights=are_unequal)

    def robustness(self, pearson: float, df: float) -> float:
        """A weight multiplies a row's log likelihood, which is then no t's of another scale. The
        estimate is sound, but its errors have to come from the residuals."""
        return float(self.has_unequal_weights)

    def starting_shape(self, response: Array) -> Array:
        return np.array([np.log(robust_spread(response) / 2), 1.5])

    def starting_mean(self, response: Array) -> Array:
        reach = 8 * self._shape[0]
        return np.clip(response, self.average - reach, self.average + reach)

    def log_likelihoods(self, response: Array, predictor: Array) -> Array:
        sigma, df = self._shape
        squares = ((response - self.mean(predictor)) / sigma) ** 2
        constant = -special.betaln(df / 2, 0.5) - np.log(sigma * np.sqrt(df))
        return constant - (df + 1) / 2 * np.log1p(squares / df)

    def derivatives(self, response: Array, predictor: Array) -> tuple[Array, Array]:
        (sigma, df), slope = self._shape, self.link.slope(predictor)
        errors = response - self.mean(predictor)
        # These weights average the expected information. With that itself, steps overshoot.
        weights = (df + 1) / (df * sigma**2 + errors**2)
        return weights * errors * slope, (df + 1) / (df + 3) * weights * slope**2

    def log_information_slopes(self, response: Array, predictor: Array) -> Array:
        """Those of the expected information."""
        df = self._shape[1]
        slopes = [0.0, -2.0, df * (1 / (df + 1) - 1 / (df + 3))]
        return np.outer(slopes, np.ones(len(response)))

    def variance(self, predictor: Array) -> Array:
        sigma, df = self._shape
        return np.full(len(predictor), sigma**2 * df / (df - 2))

    def quantile(self, level: float, mean: Array, variance: Array, weights: Array) -> Array:
        (sigma, df), own = self._shape, self.variance(mean) / weights
        noise = special.stdtrit(df, level) ** 2 * sigma**2 / weights
        of_mean = special.ndtri(level) ** 2 * (variance - own)
        return mean + np.sign(level - 0.5) * np.sqrt(noise + of_mean)
