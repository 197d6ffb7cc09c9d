"""Counts. The scale is estimated unless it is given, since real counts are often overdispersed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from semifunc.families.base import Response
from semifunc.families.exponential import CountingFamily
from semifunc.formula.reader import RESPONSE, SAMPLING, WEIGHTS, Block
from semifunc.state import Array, stored

VARIANCE_ROUNDS = 8


def starting_count(response: Array, average: float) -> Array:
    """Near the count itself, but near the average for rare events."""
    return (response + 1) / (1 + 1 / average) if average < 1 else response + 0.5


def count_quantile(level: float, mean: Array, variance: Array) -> Array:
    """Of the negative binomial with these moments, which is Poisson's at the least variance."""
    from scipy import stats

    success = np.minimum(mean / variance, 1 - 1e-7)
    return stats.nbinom.ppf(level, mean * success / (1 - success), success)


@stored("poisson family", "seen_variance is_whole")
@dataclass(eq=False, kw_only=True)
class Poisson(CountingFamily):
    name = "poisson"
    default_link = "Log"
    wanted = "counts, none of them negative"

    is_whole: bool = True
    count_scale: float | None = 1.0
    """The scale of counts that are Poisson's. None if the response is no count, nor its rate."""
    has_random_effects: bool = False
    seen_variance: list[float] | None = None
    """For overdispersed counts: `a` and `b` of the variance `a μ / weight + b μ²`."""

    def valid(self, low: float, high: float) -> bool:
        return low >= 0

    def prepared(self, response: Response) -> Self:
        values = response.sample[RESPONSE]
        weights = np.ones(1) if response.weights is None else response.weights
        is_whole, count_scale = not (values % 1).any(), None
        if is_whole:
            count_scale = float(weights.mean())
        elif np.allclose(values * weights, np.round(values * weights), 0, 1e-6):
            count_scale = 1.0  # rates, with their exposures as the weights
        return replace(super().prepared(response), is_whole=is_whole, count_scale=count_scale)

    def beside_random_effects(self) -> Self:
        return self if self.has_random_effects else replace(self, has_random_effects=True)

    def working_scale(self, pearson: float, df: float) -> float | None:
        """Beside random effects: Poisson's own, and Pearson's as far as that is clearly larger.

        The effects' estimates follow small counts more closely than their edf says. That leaves
        Pearson's statistic too small, and the effects' variance is measured against it.
        """
        if self.scale or not self.has_random_effects or self.count_scale is None:
            return self.scale
        excess = pearson / max(df, 1.0) - self.count_scale
        return self.count_scale + self.robustness(pearson, df) * excess

    @property
    def can_separate(self) -> bool:
        return not self.link.is_named("Identity", "Sqrt")

    def variance_function(self, mean: Array) -> Array:
        return np.maximum(mean, 1e-15)

    def unit_deviances(self, response: Array, mean: Array) -> Array:
        return 2 * (response * np.log(np.maximum(response / mean, 1e-300)) - response + mean)

    def starting_mean(self, response: Array) -> Array:
        return starting_count(response, self.average)

    def misfit(self, loss: float, pearson: float, count: float) -> float:
        """The deviance of small counts understates their scale. The rarest have 1 or more."""
        rarity = self.is_whole * min(1.0, (2 / self.average) ** 2)
        return max(loss, min(pearson, 4 * max(loss, count)), count * rarity)

    def robustness(self, pearson: float, df: float) -> float:
        """Counts that are not Poisson need not have a variance in proportion to their mean."""
        if self.scale:
            return 0.0
        return self.dispersion_is_clear(pearson / (self.count_scale or 1.0), df)

    def with_seen_variance(self, sample: Block, predictor: Array, edf_share: float) -> Self:
        """A regression of the squared residuals, each weighted by its own expectation."""
        from scipy.optimize import nnls

        response, mean = sample[RESPONSE], self.variance(predictor)
        weights = sample.get(WEIGHTS, 1.0) / sample.get(SAMPLING, 1.0)
        squares = (response - mean) ** 2 / (1 - edf_share)
        columns = np.column_stack([mean / weights, mean**2])
        least = (self.count_scale or 0.0) * columns[:, 0]  # no count varies less than Poisson's
        expected = columns[:, 0]
        for _ in range(VARIANCE_ROUNDS):
            relative = columns / expected[:, None]
            units = np.linalg.norm(relative, axis=0)
            excess = nnls(relative / units, (squares - least) / expected)[0] / units
            expected = np.maximum(least + columns @ excess, 1e-300)
        return replace(self, seen_variance=[(self.count_scale or 0.0) + excess[0], excess[1]])

    def new_variance(self, predictor: Array, noise: float, weights: Array) -> Array:
        if self.seen_variance is None:
            return super().new_variance(predictor, noise, weights)
        mean, (linear, quadratic) = self.variance(predictor), self.seen_variance
        return linear * mean / weights + quadratic * mean**2

    def least_scale(self) -> float:
        return 1.0 if self.is_whole else 1e-300

    def saturated(self, response: Array, weights: Array) -> float:
        logs = special.xlogy(response, response) - response - special.gammaln(response + 1)
        return float(logs @ weights)

    def quantile(self, level: float, mean: Array, variance: Array, weights: Array) -> Array:
        # A rate goes in steps of one over its exposure, and other fractions in finer ones.
        step = 1.0 if self.is_whole else np.minimum(1 / weights, variance / mean)
        return step * count_quantile(level, mean / step, variance / step**2)
