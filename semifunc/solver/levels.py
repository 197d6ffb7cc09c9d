"""A diagonal block of penalised indicator columns, too many to be dense."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semifunc.state import Array

MOST_NODES = 48


@dataclass
class LevelBlock:
    group: int
    weights: Array
    sums: Array
    """Levels × (dense columns, then the response)."""

    def explained(self, penalty: float) -> Array:
        """What eliminating the levels takes from the dense columns' Gram matrix."""
        scaled = self.sums / np.sqrt(self.weights + penalty)[:, None]
        return scaled.T @ scaled

    def summarised(self, penalty: float) -> tuple[Array, Array]:
        """`explained`, and the levels' penalty as a quadratic form, at a cost free of their number.

        Levels are pooled by weight. That is exact for a few distinct weights, and otherwise
        interpolates linearly in the log weight, which is ample for a search.
        """
        nodes, grams = self._pooled
        shares = nodes / (nodes + penalty)
        return np.tensordot(shares, grams, 1), np.tensordot(shares * (1 - shares), grams, 1)

    def log_determinant(self, penalty: float) -> float:
        return float(np.log1p(self.weights / penalty).sum())

    def edf_alone(self, penalty: float) -> float:
        return float(np.sum(self.weights / (self.weights + penalty)))

    @cached_property
    def _pooled(self) -> tuple[Array, Array]:
        logs = np.log(np.maximum(self.weights, 1e-6 * self.weights.max()))
        nodes = np.unique(logs)
        if len(nodes) > MOST_NODES:
            nodes = np.linspace(nodes[0], nodes[-1], MOST_NODES)
        places, grams = np.interp(logs, nodes, np.arange(len(nodes))), []
        for number in range(len(nodes)):
            shares = 1 - np.abs(places - number)
            near = np.flatnonzero((shares > 0) & (self.weights > 0))
            scaled = self.sums[near] * np.sqrt(shares[near] / self.weights[near])[:, None]
            grams.append(scaled.T @ scaled)
        return np.exp(nodes), np.array(grams)
