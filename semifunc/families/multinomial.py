"""Unordered classes. Each but the first has a linear predictor: its log odds against the first."""

from __future__ import annotations

import numpy as np
from scipy import special

from semifunc.families.base import Family
from semifunc.families.classes import ClassFamily
from semifunc.state import Array, stored


@stored("multinomial family")
class Multinomial(ClassFamily):
    name = "multinomial"

    @property
    def predictor_labels(self) -> list[str]:
        return [f"[{label}]" for label in self.classes[1:]]

    def _shaped(self, columns: Array) -> Array:
        return columns[:, 0] if len(self.classes) == 2 else columns

    def baseline(self) -> Array:
        return np.log(self.shares[1:] / self.shares[0])

    def start(self, response: Array) -> Array:
        logs = np.log(np.eye(len(self.classes))[response] + 2 * self.shares)
        return self._shaped(logs[:, 1:] - logs[:, :1])

    def constant(self, parameters: Array, offset: Array) -> tuple[Family, Array]:
        return self, parameters + offset[:, None]

    def mean(self, predictor: Array) -> Array:
        return special.softmax(np.column_stack([np.zeros(len(predictor)), predictor]), axis=1)

    def derivatives(self, response: Array, predictor: Array) -> tuple[Array, Array]:
        chances, size = np.maximum(self.mean(predictor)[:, 1:], 1e-15), len(self.classes)
        scores = np.eye(size)[response, 1:] - chances
        information = chances[:, :, None] * (np.eye(size - 1) * (1 + 1e-15) - chances[:, None])
        return self._shaped(scores), information[:, 0, 0] if size == 2 else information

    def information_slopes(self, predictor: Array, covariances: Array) -> Array:
        chances = self.mean(predictor)[:, 1:]
        own = np.einsum("ikk->ik", covariances) - 2 * np.einsum("ikl,il->ik", covariances, chances)
        return chances * (own - np.sum(chances * own, axis=1, keepdims=True))
