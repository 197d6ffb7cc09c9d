"""Ordered classes with proportional odds: `P(y ≤ k) = expit(cut[k] - η)`. The first cut is 0."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

import numpy as np
from scipy import special

from semifunc.families.base import Expansion, Family, Response
from semifunc.families.classes import ClassFamily
from semifunc.state import Array, stored


@stored("ordinal family")
class Ordinal(ClassFamily):
    name = "ordinal"
    needs_order = True

    def prepared(self, response: Response) -> Self:
        family = super().prepared(response)
        cuts = special.logit(np.cumsum(family.shares)[:-1])
        return replace(family, shape=cuts[1:] - cuts[0])

    @property
    def _cuts(self) -> Array:
        return np.concatenate([[-np.inf, 0.0], self.shape, [np.inf]])

    def shape_values(self) -> dict[str, float]:
        cuts = zip(self.classes, self.classes[1:], self._cuts[1:])
        return {f"cut {below}|{above}": cut for below, above, cut in cuts}

    def with_shape(self, shape: Array) -> Self:
        return replace(self, shape=shape.copy())

    def bounded_step(self, scores: Array, information: Array) -> tuple[Array, Array]:
        return scores, information

    def baseline(self) -> float:
        return -special.logit(self.shares[0])

    def start(self, response: Array) -> Array:
        return np.full(len(response), self.baseline())

    def constant(self, parameters: Array, offset: Array) -> tuple[Family, Array]:
        return self.with_shape(np.cumsum(np.exp(parameters[1:]))), parameters[0] + offset

    def mean(self, predictor: Array) -> Array:
        return np.diff(special.expit(self._cuts - predictor[:, None]))

    def _parts(self, response: Array, predictor: Array) -> tuple[Array, Array, Array]:
        """A class's chance is `F(upper) (1 - F(lower)) (1 - exp(-width))`, which never cancels."""
        cuts = self._cuts
        return cuts[response + 1] - predictor, cuts[response] - predictor, np.diff(cuts)

    def log_likelihoods(self, response: Array, predictor: Array) -> Array:
        upper, lower, widths = self._parts(response, predictor)
        within = np.log(-np.expm1(-widths))[response]
        return special.log_expit(upper) + special.log_expit(-lower) + within

    def derivatives(self, response: Array, predictor: Array) -> tuple[Array, Array]:
        upper, lower = map(special.expit, self._parts(response, predictor)[:2])
        return upper + lower - 1, np.maximum(upper * (1 - upper) + lower * (1 - lower), 1e-15)

    @np.errstate(all="ignore")
    def expand(self, response: Array, predictor: Array, weights: Array | None) -> Expansion:
        """The log likelihood is concave in the predictor and the cuts together."""
        *ends, widths = self._parts(response, predictor)
        upper, lower = map(special.expit, ends)
        weights = np.ones(len(response)) if weights is None else weights
        scores, information = (part * weights for part in self.derivatives(response, predictor))
        loss = float(self.losses(response, predictor) @ weights)
        if not len(self.shape):
            return Expansion(loss, scores, information)
        cut = np.eye(len(self._cuts))[:, 2:-1]
        above, below = cut[response + 1], cut[response]
        spring = 1 / np.expm1(widths)[response]
        slopes = above.T * (1 - upper + spring) - below.T * (lower + spring)
        cross = (above.T * upper * (upper - 1) + below.T * lower * (lower - 1)) * weights
        apart = above - below
        own = (apart.T * (weights * spring * (1 + spring))) @ apart - np.diag(cross.sum(axis=1))
        return Expansion(loss, scores, information, (slopes * weights).T, own, cross.T)

    def log_information_slopes(self, response: Array, predictor: Array) -> Array:
        """The cuts are estimated as coefficients are, so the log determinant does not move them."""
        upper, lower = map(special.expit, self._parts(response, predictor)[:2])
        bends = upper * (1 - upper) * (2 * upper - 1) + lower * (1 - lower) * (2 * lower - 1)
        slopes = np.zeros((1 + len(self.shape), len(response)))
        slopes[0] = bends / self.derivatives(response, predictor)[1]
        return slopes
