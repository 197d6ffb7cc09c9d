"""A quantile of the response, by the pinball loss with its corner slightly rounded.

The loss is scaled as a log likelihood would be: so that the variance of its slope equals its
curvature, which is the residuals' density at the quantile.

Rounding moves the minimum towards the side on which the residuals are sparse: below the least of
them, for a low quantile of skewed values. The loss's two slopes are therefore those that put its
minimum back at the residuals' quantile.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import special

from semifunc.data.spread import robust_spread
from semifunc.errors import SemifuncError
from semifunc.families.base import Expansion, Family, Response
from semifunc.state import Array, stored

WIDE = 4.0
"""The density's kernel is this many times as wide as the corner."""


@stored("quantile family", "q width density tilt")
@dataclass(eq=False)
class Quantile(Family):
    """The `q` quantile, as in `family=Quantile(0.9)`."""

    name = "quantile"
    diagnostics = "quantile"
    models_mean = False
    options = ("q",)
    tolerance = 1e-3
    shape_sets_scale = True
    smooths_robustly = False

    q: float = 0.5
    width: float = 1.0
    density: float = 1.0
    tilt: float | None = None
    """What takes the place of `q` in the rounded loss. None until there are residuals."""
    rounds: int = 0
    sample_weights: Array | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.q, float | np.floating) or not 0 < self.q < 1:
            raise SemifuncError(f"A quantile must lie between 0 and 1, not {self.q!r}.")

    @property
    def description(self) -> str:
        return f"Quantile {self.q:g}"

    def prepared(self, response: Response) -> Self:
        values, weights = self.observed(response.sample)
        centre = _quantile(values, weights, self.q)
        family = replace(super().prepared(response), average=centre, sample_weights=weights)
        return family._suited(values - centre)

    def _suited(self, errors: Array) -> Self:
        width = 0.08 * _spread(errors, self.q) * (1000 / len(errors)) ** 0.2
        errors = errors - _quantile(errors, self.sample_weights, self.q)
        tilt = float(np.average(special.expit(-errors / width), weights=self.sample_weights))
        return replace(self, width=width, density=float(_bell(errors, 2 * width).mean()), tilt=tilt)

    def refined(self, response: Array, predictor: Array, edf_share: float) -> Self | None:
        """A close fit makes the errors seem dense, which would ask for a closer one still."""
        if edf_share > 1 / 3 or self.rounds >= 8:
            return None
        suited = self._suited((response - predictor) / (1 - edf_share))
        moved = np.abs(np.log([suited.width / self.width, suited.density / self.density])).max()
        tilted = abs(special.logit(suited._level) - special.logit(self._level))
        return replace(suited, rounds=self.rounds + 1) if max(moved, tilted) > 0.2 else None

    @property
    def _level(self) -> float:
        return self.q if self.tilt is None else self.tilt

    @property
    def _weight(self) -> float:
        return self.density / (self.q * (1 - self.q))

    def log_likelihoods(self, response: Array, predictor: Array) -> Array:
        errors = response - predictor
        rounded = (self._level - 1) * errors + self.width * np.logaddexp(0, errors / self.width)
        return -self._weight * rounded

    def derivatives(self, response: Array, predictor: Array) -> tuple[Array, Array]:
        """Few rows lie in the corner, and the fit draws them there, so curvature looks wider."""
        errors = response - predictor
        density = 0.3 * _bell(errors, self.width) + 0.7 * _bell(errors, WIDE * self.width)
        density += self.density / 50
        slopes = self._level - 1 + special.expit(errors / self.width)
        return self._weight * slopes, self._weight * density

    def expand(self, response: Array, predictor: Array, weights: Array | None) -> Expansion:
        spread = self._weight * np.sqrt(self.q * (1 - self.q))
        spreads = spread * (np.ones(len(response)) if weights is None else weights)
        return replace(super().expand(response, predictor, weights), spreads=spreads)

    def starting_mean(self, response: Array) -> Array:
        return np.full(len(response), self.average)

    def log_information_slopes(self, response: Array, predictor: Array) -> None:
        return None

    def robustness(self, pearson: float, df: float) -> float:
        return 1.0

    def variance(self, predictor: Array) -> Array:
        return np.full(len(predictor), 1 / (self.density * self._weight))

    def _pinball(self, errors: Array) -> Array:
        return errors * (self.q - (errors < 0))

    def deviances(self, response: Array, predictor: Array) -> Array:
        return 2 * self._pinball(response - predictor)

    def likelihood(
        self, response: Array, predictor: Array, weights: Array, scale: float, is_known: bool
    ) -> tuple[float, float]:
        """Of the asymmetric Laplace distribution, at its best scale."""
        spread = np.average(self._pinball(response - predictor), 0, weights) + 1e-300
        return float(weights.sum() * (np.log(self.q * (1 - self.q) / spread) - 1)), 1.0

    def measures(self, response: Array, mean: Array) -> dict[str, float]:
        errors = response - mean
        return {"pinball": self._pinball(errors).mean(), "below": np.mean(errors <= 0)}


def _spread(errors: Array, q: float) -> float:
    """What sets the corner's width: the errors' spread, and more where the quantile lies in a long
    tail or the middle is all ties. Too narrow a corner holds only rows that the fit passes through.
    """
    levels = q + np.array([-1, 1]) * min(q, 1 - q) / 2
    near_quantile = np.ptp(np.quantile(errors, levels)) / np.ptp(special.ndtri(levels))
    beyond_ties = np.ptp(np.quantile(errors, [0.05, 0.95])) / 20  # most may be at zero
    return float(max(robust_spread(errors), near_quantile / WIDE, beyond_ties))


def _quantile(values: Array, weights: Array | None, q: float) -> float:
    """The value that a new one falls below with the chance `q`, on average."""
    order = np.argsort(values)
    shares = np.ones(len(values)) if weights is None else weights[order] / weights.mean()
    ranks = np.cumsum(shares) - (shares - 1) / 2
    return float(np.interp(q * (len(values) + 1), ranks, values[order]))


def _bell(errors: Array, width: float) -> Array:
    decay = np.exp(-np.minimum(np.abs(errors) / width, 200))
    return decay / (1 + decay) ** 2 / width
