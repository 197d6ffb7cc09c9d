"""Amounts that can be exactly zero: a Poisson number of gamma terms, with variance `φ μ^p`."""

from __future__ import annotations

import numpy as np
from scipy import special

from semifunc.families.base import Family
from semifunc.state import Array, stored

_TERMS = np.arange(-12, 13)[:, None]


@stored("tweedie family", "average")
class Tweedie(Family):
    name = "tweedie"
    default_link = "Log"
    wanted = "zero or positive"
    tolerance = 1e-5
    shape_bounds = {"phi": (-100.0, 100.0), "power": (-4.0, 4.0)}

    def valid(self, low: float, high: float) -> bool:
        return low >= 0

    @property
    def can_separate(self) -> bool:
        return self.link.is_named("Log")

    @property
    def _shape(self) -> tuple[float, float]:
        """The dispersion is estimated in units of the average, so that the two move apart."""
        power = 1 + special.expit(self.shape[1])
        return np.exp(self.shape[0]) * self.average ** (2 - power), power

    @property
    def dispersion(self) -> float:
        return float(self._shape[0])

    def shape_values(self) -> dict[str, float]:
        return dict(zip(self.shape_bounds, self._shape))

    def starting_shape(self, response: Array) -> Array:
        return np.array([np.log(response.var() / response.mean() ** 2 / 2 + 1e-12), 0.0])

    def _exponent(self, response: Array, mean: Array) -> Array:
        dispersion, power = self._shape
        mean = np.maximum(mean, 1e-100) + np.where(mean < 0, np.nan, 0)
        return mean ** (1 - power) * (response / (1 - power) - mean / (2 - power)) / dispersion

    def log_likelihoods(self, response: Array, predictor: Array) -> Array:
        logs, positive = self._exponent(response, self.mean(predictor)), response > 0
        logs[positive] += self._log_series(response[positive])
        return logs

    def _log_series(self, response: Array) -> Array:
        """The sum over the number of gamma terms (Dunn and Smyth 2005), about its largest term.

        Where many terms matter they are as smooth as a normal density, so every few will do.
        """
        dispersion, power = self._shape
        gamma_shape, logs = (2 - power) / (power - 1), np.log(response)
        rate = gamma_shape * (logs - np.log(power - 1)) - np.log(2 - power)
        rate -= np.log(dispersion) / (power - 1)
        peak = np.minimum(np.exp((2 - power) * logs) / (dispersion * (2 - power)), 1e12)
        stride = np.maximum(np.floor(np.sqrt(peak * (power - 1)) * 0.9), 1)
        counts = np.maximum(np.round(peak), 12 * stride + 1) + _TERMS * stride
        table = np.arange(1.0, min(counts.max(initial=1), counts.size) + 1)
        tabled = len(table) < counts.size
        at = table if tabled else counts
        divisors = special.gammaln(at + 1) + special.gammaln(at * gamma_shape)
        terms = counts * rate - (divisors[counts.astype(int) - 1] if tabled else divisors)
        top = terms.max(axis=0)
        return top + np.log(stride * np.exp(np.maximum(terms - top, -50)).sum(axis=0)) - logs

    def deviances(self, response: Array, predictor: Array) -> Array:
        perfect, fitted = (self._exponent(response, m) for m in (response, self.mean(predictor)))
        return 2 * (perfect - fitted)

    def variance(self, predictor: Array) -> Array:
        dispersion, power = self._shape
        return dispersion * np.maximum(self.mean(predictor), 1e-100) ** power

    def derivatives(self, response: Array, predictor: Array) -> tuple[Array, Array]:
        slope = self.link.slope(predictor)
        ratio = slope / self.variance(predictor)
        return (response - self.mean(predictor)) * ratio, np.maximum(slope * ratio, 1e-15)

    def quantile(self, level: float, mean: Array, variance: Array, weights: Array) -> Array:
        """Zero with its own chance, and otherwise a gamma with the moments that are left."""
        zero = np.exp(-(mean**2) / variance / (2 - self._shape[1]))
        above = mean / (1 - zero)
        spread = (variance + mean**2) / (1 - zero) - above**2
        rest = np.maximum(level - zero, 0) / (1 - zero)
        return special.gammaincinv(above**2 / spread, rest) * spread / above
