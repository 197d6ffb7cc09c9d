"""Response distributions. statsmodels does the arithmetic, and is imported only when needed."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from semifunc.errors import SemifuncError, check_choice
from semifunc.state import Array, Plain

_DEFAULT_LINKS = {"Gaussian": "Identity", "Binomial": "Logit", "Poisson": "Log", "Gamma": "Log"}
_LINKS = (
    *("Identity", "Log", "Logit", "Probit", "CLogLog", "LogLog", "LogC", "Cauchy"),
    *("Sqrt", "InversePower", "InverseSquared", "Power"),
)


@dataclass(eq=False)
class Family(Plain):
    name: str
    link: str
    link_arguments: list[float] = field(default_factory=list)

    @classmethod
    def of(cls, family: Any) -> Family:
        """From None, a name or a statsmodels family."""
        if family is None or isinstance(family, str):
            name = "gaussian" if family is None else family.lower()
            check_choice("family", name, [known.lower() for known in _DEFAULT_LINKS])
            return cls(name.title(), _DEFAULT_LINKS[name.title()])
        if isinstance(family, type) and family.__name__ in _DEFAULT_LINKS:
            family = family()
        link = getattr(family, "link", None)
        link_name = next((c.__name__ for c in type(link).__mro__[:2] if c.__name__ in _LINKS), None)
        if type(family).__name__ not in _DEFAULT_LINKS or link is None or link_name is None:
            raise SemifuncError(
                "family must be a name, or statsmodels' Gaussian, Binomial, Poisson or Gamma with "
                f"one of its own links, not {type(family).__name__}."
            )
        return cls(type(family).__name__, link_name, [link.power] if link_name == "Power" else [])

    @property
    def is_linear(self) -> bool:
        return (self.name, self.link) == ("Gaussian", "Identity")

    @cached_property
    def statsmodels(self) -> Any:
        from statsmodels.genmod import families

        check_choice("family", self.name, _DEFAULT_LINKS)
        check_choice("link", self.link, _LINKS)
        with warnings.catch_warnings(action="ignore"):  # about links that can leave the domain
            link = getattr(families.links, self.link)(*self.link_arguments)
            return getattr(families, self.name)(link)

    def check_response(self, name: str, low: float, high: float) -> None:
        allowed = {
            "Binomial": (low >= 0 and high <= 1, "0/1, boolean, two labels or a proportion"),
            "Poisson": (low >= 0, "counts, none of them negative"),
            "Gamma": (low > 0, "positive"),
        }
        valid, wanted = allowed.get(self.name, (True, ""))
        if not valid:
            raise SemifuncError(
                f"A {self.name} response must be {wanted}, but {name} runs "
                f"from {low:g} to {high:g}."
            )
        if low == high:
            raise SemifuncError(
                f"The response {name} has one value in every row: there is nothing to fit."
            )

    def mean(self, predictor: Array) -> Array:
        if self.is_linear:
            return predictor
        with np.errstate(all="ignore"):
            return self.statsmodels.link.inverse(predictor)

    def slope(self, predictor: Array) -> Array:
        """The derivative of the mean in the linear predictor."""
        if self.is_linear:
            return np.ones_like(predictor)
        if self.link == "Logit":  # statsmodels' form overflows
            decay = np.exp(-np.abs(predictor))
            return decay / (1 + decay) ** 2
        with np.errstate(all="ignore"):
            return self.statsmodels.link.inverse_deriv(predictor)

    def variance(self, mean: Array) -> Array:
        return np.ones_like(mean) if self.name == "Gaussian" else self.statsmodels.variance(mean)

    def predictor(self, mean: Array) -> Array:
        with np.errstate(all="ignore"):
            return mean if self.is_linear else self.statsmodels.link(mean)

    def starting_mean(self, response: Array, average: float) -> Array:
        if self.name == "Poisson":  # near the count itself, but near the average for rare events
            return (response + 1) / (1 + 1 / average) if average < 1 else response + 0.5
        start = (response + (0.5 if self.name == "Binomial" else average)) / 2
        return np.maximum(start, average / 10) if self.link == "Log" else start

    def is_possible(self, mean: Array) -> bool:
        low, high = mean.min(), mean.max()
        inside = (low >= 0 or self.name == "Gaussian") and (high <= 1 or self.name != "Binomial")
        return bool(inside and low > -1e150 and high < 1e150)

    def working(self, predictor: Array, mean: Array) -> tuple[Array, Array]:
        """The slopes and weights of reweighted least squares, kept away from zero."""
        slope = self.slope(predictor)
        if self.name in ("Binomial", "Poisson"):
            slope = np.copysign(np.maximum(np.abs(slope), 1e-15), slope)
            return slope, slope**2 / np.maximum(self.variance(mean), 1e-15)
        return slope, slope**2 / self.variance(mean)

    def deviances(self, response: Array, mean: Array) -> Array:
        if self.name == "Gaussian":
            return (response - mean) ** 2
        with np.errstate(all="ignore"):
            return self.statsmodels._resid_dev(response, mean)

    def log_likelihood(self, response: Array, mean: Array, weights: Array, scale: float) -> float:
        if self.name == "Gaussian":
            squares = weights * (response - mean) ** 2 / scale
            return -0.5 * float(np.sum(squares + np.log(2 * np.pi * scale / weights)))
        if self.name == "Binomial":
            mean = np.clip(mean, 1e-15, 1 - 1e-15)
        # Binomial and Poisson likelihoods have no scale; dividing by one would make AIC useless.
        scale = scale if self.name == "Gamma" else 1.0
        with np.errstate(all="ignore"):
            return float(self.statsmodels.loglike(response, mean, var_weights=weights, scale=scale))

    def quantile(self, level: float, mean: Array, variance: Array, trials: Array) -> Array:
        """A quantile of a new observation, by the family's shape with this mean and variance."""
        from scipy import stats

        if self.name == "Gamma":
            return special.gammaincinv(mean**2 / variance, level) * variance / mean
        if self.name == "Binomial":
            trials = np.maximum(np.round(trials), 1)
            return stats.binom.ppf(level, trials, mean) / trials
        success = np.minimum(mean / variance, 1 - 1e-7)  # negative binomial: Poisson at this limit
        return stats.nbinom.ppf(level, mean * success / (1 - success), success)
