"""Yes or no, and proportions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from semifunc.errors import SemifuncError
from semifunc.families.base import Response
from semifunc.families.beta import beta_quantile
from semifunc.families.exponential import CountingFamily
from semifunc.families.measures import class_measures
from semifunc.formula.reader import RESPONSE, SECOND_RESPONSE, WEIGHTS, Block
from semifunc.state import Array, stored

WIDER = 1.2
"""With a variance this many times the binomial's, a beta distribution describes a share better."""


@stored("binomial family", "has_trials")
@dataclass(eq=False, kw_only=True)
class Binomial(CountingFamily):
    name = "binomial"
    default_link = "Logit"
    response_role = "outcome"
    wanted = "0/1, boolean, two labels or a proportion"
    mean_range = (0.0, 1.0)
    is_discrete = weights_are_trials = True
    response_call = "cbind"

    is_binary: bool = True
    has_trials: bool = True
    """False for proportions of unknown totals, whose scale has to be estimated."""

    def valid(self, low: float, high: float) -> bool:
        return low >= 0 and high <= 1

    def observed(self, block: Block) -> tuple[Array, Array | None]:
        if SECOND_RESPONSE not in block:
            return super().observed(block)
        trials = block[RESPONSE] + block[SECOND_RESPONSE]
        return block[RESPONSE] / np.maximum(trials, 1e-300), trials * block.get(WEIGHTS, 1.0)

    def measures(self, response: Array, mean: Array) -> dict[str, float]:
        found = super().measures(response, mean)
        if not self.is_binary or not np.isin(response, (0, 1)).all():
            return found
        chances = np.column_stack([1 - mean, mean])
        return {"rmse": found["rmse"], **class_measures(response.astype(int), chances)}

    def prepared(self, response: Response) -> Self:
        if response.second is not None:
            counts = np.array([response.sample[key] for key in (RESPONSE, SECOND_RESPONSE)])
            is_negative = min(response.low, response.second[0]) < 0
            if is_negative or np.abs(counts - counts.round()).max() > 1e-6:
                raise SemifuncError(
                    "cbind() takes the numbers of successes and of failures, which are whole and "
                    "not negative."
                )
            shares, trials = self.observed(response.sample)[0], counts.sum(axis=0)
            low, high = float(response.second[1] == 0), float(response.high > 0)
            response = replace(response, low=low, high=high, mean=shares.mean(), weights=trials)
            return replace(super().prepared(response), is_binary=False)
        if len(response.levels) not in (0, 2):
            raise SemifuncError(
                f"A Binomial response must be {self.wanted}, but {response.name} has "
                f"{len(response.levels)} values: {response.levels[:5]}."
            )
        shares, weights = self.observed(response.sample)[0], response.weights
        is_binary = bool(np.isin(shares, (0, 1)).all())
        if is_binary and weights is not None and np.abs(weights - np.round(weights)).max() > 1e-6:
            raise SemifuncError(
                "The weights of a 0/1 response count trials, and must be whole numbers. For survey "
                "weights, use sampling_weights=."
            )
        has_trials = is_binary or (weights is not None and bool((weights > 1).any()))
        return replace(super().prepared(response), is_binary=is_binary, has_trials=has_trials)

    @property
    def can_separate(self) -> bool:
        return not self.link.is_named("Identity")

    def variance_function(self, mean: Array) -> Array:
        return np.maximum(mean * (1 - mean), 1e-15)

    def unit_deviances(self, response: Array, mean: Array) -> Array:
        if self.is_binary:
            return -2 * np.log(np.maximum(np.abs(1 - response - mean), 1e-20))
        hits = response * np.log(np.maximum(response / (mean + 1e-20), 1e-300))
        misses = (1 - response) * np.log(np.maximum((1 - response) / (1 - mean + 1e-20), 1e-300))
        return 2 * (hits + misses)

    def starting_mean(self, response: Array) -> Array:
        return (response + 0.5) / 2

    def is_certain(self, loss: float) -> bool:
        return self.is_binary and loss < 0.5

    def working_scale(self, pearson: float, df: float) -> float | None:
        """One, and Pearson's estimate as far as that is clearly larger."""
        if self.scale or self.is_binary or not self.has_trials:
            return self.scale or (1.0 if self.is_binary else None)
        return 1 + self.dispersion_is_clear(pearson, df) * (pearson / max(df, 1.0) - 1)

    def notes(self, pearson: float, df: float) -> list[str]:
        scale = self.working_scale(pearson, df)
        if self.is_binary or self.scale:
            return [] if self.is_binary else super().notes(pearson, df)
        if scale is None:
            return ["The proportions have no trials as weights, so the scale was estimated."]
        note = f"The response is overdispersed, so the scale was estimated, at {scale:.3g}."
        return [note] * bool(scale > 1)

    def least_scale(self) -> float:
        return 1.0 if self.has_trials else 1e-300

    def saturated(self, response: Array, weights: Array) -> float:
        hits, misses = weights * response, weights * (1 - response)
        ways = -np.log1p(weights) - special.betaln(hits + 1, misses + 1)
        logs = ways + special.xlogy(hits, response) + special.xlogy(misses, 1 - response)
        return float(logs.sum()) * self.has_trials

    def describe_response(self, name: str, levels: list[Any]) -> str:
        return f"{name} = {(levels or [1])[-1]}"

    def quantile(self, level: float, mean: Array, variance: Array, weights: Array) -> Array:
        from scipy import stats

        if not self.has_trials:
            return beta_quantile(level, mean, variance)
        trials = np.maximum(np.round(weights), 1)
        # Overdispersion, a new level and the error of the mean all add to the binomial's variance.
        is_wider = (trials > 1) & (variance * trials > WIDER * self.variance_function(mean))
        wider = np.round(trials * beta_quantile(level, mean, variance))
        return np.where(is_wider, wider, stats.binom.ppf(level, trials, mean)) / trials
