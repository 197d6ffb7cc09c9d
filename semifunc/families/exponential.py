"""What the classical families share: a variance function, a deviance and a scale."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from numbers import Real
from typing import ClassVar, Self

import numpy as np
from scipy import special

from semifunc.errors import SemifuncError, warn
from semifunc.families.base import Family
from semifunc.state import Array


@dataclass(eq=False, kw_only=True)
class ExponentialFamily(Family):
    """Weights are inverse variances. The loss is the deviance."""

    mean_range: ClassVar[tuple[float, float]] = (0.0, 1e150)
    options = ("link", "scale")
    deviance_compares = True
    scale: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        scale: object = self.scale
        is_number = isinstance(scale, Real) and not isinstance(scale, bool)
        if self.scale is not None and not (is_number and 0 < self.scale < np.inf):
            raise SemifuncError(f"scale must be a positive number, not {scale!r}.")

    @abstractmethod
    def variance_function(self, mean: Array) -> Array: ...

    @abstractmethod
    def unit_deviances(self, response: Array, mean: Array) -> Array: ...

    def with_scale(self, scale: float) -> Self:
        return replace(self, scale=scale)

    def variance(self, predictor: Array) -> Array:
        return self.variance_function(self.mean(predictor))

    @np.errstate(all="ignore")
    def deviances(self, response: Array, predictor: Array) -> Array:
        mean, (low, high) = self.mean(predictor), self.mean_range
        possible = not len(mean) or (low <= mean.min() and mean.max() <= high)
        return self.unit_deviances(response, mean) if possible else np.full(len(mean), np.inf)

    def losses(self, response: Array, predictor: Array) -> Array:
        return self.deviances(response, predictor)

    def log_likelihoods(self, response: Array, predictor: Array) -> Array:
        return self.deviances(response, predictor) / -2

    def derivatives(self, response: Array, predictor: Array) -> tuple[Array, Array]:
        mean, slope = self.mean(predictor), self.link.slope(predictor)
        variance = self.variance_function(mean)
        if self.can_separate:  # both vanish where a row is fitted with certainty
            slope = np.copysign(np.maximum(np.abs(slope), 1e-15), slope)
            variance = np.maximum(variance, 1e-15)
        ratio = slope / variance
        return (response - mean) * ratio, slope * ratio


@dataclass(eq=False, kw_only=True)
class CountingFamily(ExponentialFamily):
    """Counts and proportions, whose own likelihood has no scale."""

    def dispersion_is_clear(self, pearson: float, df: float) -> float:
        """From 0 to 1 as Pearson's statistic rises from 2.5 to 4.5 standard errors too high."""
        df = max(df, 1.0)
        excess = -special.ndtri(special.chdtrc(df, pearson / (self.scale or 1.0)))
        return float(np.clip((excess - 2.5) / 2, 0, 1))

    def notes(self, pearson: float, df: float) -> list[str]:
        ratio = pearson / max(df, 1.0) / (self.scale or 1.0)
        if self.scale is None or ratio < 1.3 or self.dispersion_is_clear(pearson, df) < 0.6:
            return []
        note = (
            f"The response is overdispersed, by a factor of {ratio:.3g}, so the fit is too "
            "flexible and too sure. Leave scale= out."
        )
        warn(note)
        return [note]

    @abstractmethod
    def saturated(self, response: Array, weights: Array) -> float:
        """The log likelihood of a perfect fit."""

    def least_scale(self) -> float:
        return 1.0

    def likelihood(
        self, response: Array, predictor: Array, weights: Array, scale: float, is_known: bool
    ) -> tuple[float, float]:
        """With an estimated scale, the extended quasi-likelihood at its best scale.

        A useless column takes `scale` off the deviance on average, and so costs that much.
        """
        deviance, count = float(self.deviances(response, predictor) @ weights), len(response)
        used = 1.0 if is_known else max(deviance / count, self.least_scale())
        llf = self.saturated(response, weights) - (deviance / used + count * np.log(used)) / 2
        return llf, scale / used
