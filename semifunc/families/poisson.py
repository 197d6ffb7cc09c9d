"""Counts. The scale is estimated unless it is given, since real counts are often overdispersed."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from semifunc.families.base import Response
from semifunc.families.exponential import CountingFamily
from semifunc.formula.reader import RESPONSE
from semifunc.state import Array, stored


def starting_count(response: Array, average: float) -> Array:
    """Near the count itself, but near the average for rare events."""
    return (response + 1) / (1 + 1 / average) if average < 1 else response + 0.5


def count_quantile(level: float, mean: Array, variance: Array) -> Array:
    """Of the negative binomial with these moments, which is Poisson's at the least variance."""
    from scipy import stats

    success = np.minimum(mean / variance, 1 - 1e-7)
    return stats.nbinom.ppf(level, mean * success / (1 - success), success)


@stored("poisson family", "")
@dataclass(eq=False, kw_only=True)
class Poisson(CountingFamily):
    name = "poisson"
    default_link = "Log"
    wanted = "counts, none of them negative"

    is_whole: bool = True
    usual_weight: float = 1.0
    """The scale that weights give to whole counts which are not overdispersed."""

    def valid(self, low: float, high: float) -> bool:
        return low >= 0

    def prepared(self, response: Response) -> Self:
        is_whole = not (response.sample[RESPONSE] % 1).any()
        usual = response.weights.mean() if is_whole and response.weights is not None else 1.0
        return replace(super().prepared(response), is_whole=is_whole, usual_weight=usual)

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
        return 0.0 if self.scale else self.dispersion_is_clear(pearson / self.usual_weight, df)

    def least_scale(self) -> float:
        return 1.0 if self.is_whole else 1e-300

    def saturated(self, response: Array, weights: Array) -> float:
        logs = special.xlogy(response, response) - response - special.gammaln(response + 1)
        return float(logs @ weights)

    def quantile(self, level: float, mean: Array, variance: Array, weights: Array) -> Array:
        return count_quantile(level, mean, variance)
