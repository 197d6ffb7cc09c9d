"""A basis for scalars that have a few far values, which then cannot harm the fit of the rest.

Each empty gap is narrowed to the width of the bulk, and has a free step across it. The far rows
thus get a level of their own, and the kernel keeps its scale.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from semifunc.kernels.basis import Basis
from semifunc.pieces import dense
from semifunc.state import Array, stored


@stored("bridges", "scalars ends lengths")
@dataclass(eq=False)
class Bridges:
    """For each gap: the scalar that it is in, its ends (the bulk's first), and its new length."""

    scalars: Array
    ends: Array
    lengths: Array

    @classmethod
    def over(cls, columns: Array, gaps: list[Array]) -> Bridges:
        """From each scalar's values, and its gaps as ascending rows of (start, end)."""
        found = []
        for scalar, (values, own) in enumerate(zip(columns, gaps)):
            middle = np.median(values)
            width = np.diff([values.min(), *own.ravel(), values.max()])[::2].max()
            found += [(scalar, gap[:: 1 if gap[0] >= middle else -1], width) for gap in own]
        return cls(*map(np.array, zip(*found)))

    def steps(self, points: Array) -> Array:
        """For each gap, 0 on the bulk's side and 1 beyond it."""
        near, far = self.ends.T
        return np.clip((points[:, self.scalars] - near) / (far - near), 0, 1)

    def narrowed(self, points: Array) -> Array:
        moved = points.copy()
        for scalar in np.unique(self.scalars):
            own = self.scalars == scalar
            marks = np.sort(self.ends[own], axis=1).ravel()
            lengths = np.diff(marks)
            lengths[::2] = self.lengths[own]
            places = np.append(0, np.cumsum(lengths))
            bulk = max(2 * np.sum(np.diff(self.ends[own]) < 0) - 1, 0)  # which stays where it is
            places += marks[bulk] - places[bulk]
            values = points[:, scalar]
            beyond = values - np.clip(values, marks[0], marks[-1])
            moved[:, scalar] = np.interp(values, marks, places) + beyond
        return moved


@stored("bridged basis", "inner bridges")
@dataclass(eq=False)
class BridgedBasis(Basis):
    """The steps follow the other free functions."""

    inner: Basis
    bridges: Bridges

    @property
    def n_free(self) -> int:
        return self.inner.n_free + len(self.bridges.ends)

    @property
    def size(self) -> int:
        return self.inner.size

    def raw(self, points: Array, deriv: int = 0) -> Array:
        inner = dense(self.inner.raw(self.bridges.narrowed(points), deriv))
        return np.hstack([self.bridges.steps(points) * (deriv == 0), inner])

    def expand(self, coefficients: Array) -> Array:
        free, steps, bent = np.split(coefficients, [self.inner.n_free, self.n_free])
        return np.concatenate([steps, self.inner.expand(np.concatenate([free, bent]))])

    def project(self, raw_columns: Array) -> Array:
        steps, inner = np.split(raw_columns, [len(self.bridges.ends)])
        free, bent = np.split(self.inner.project(inner), [self.inner.n_free])
        return np.concatenate([free, steps, bent])

    def omitted(self, points: Array, raw: Any = None) -> Array:
        return self.inner.omitted(self.bridges.narrowed(points))
