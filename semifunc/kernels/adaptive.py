"""Adaptive kernels: whitened coefficients whose variances change along the axis."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from semifunc.kernels.basis import Basis
from semifunc.kernels.bspline import bsplines
from semifunc.kernels.spline import SplineBasis
from semifunc.pieces import dense
from semifunc.state import Array, stored

BEND_NODES = 6
VALUE_NODES = 64
STEP = 3.0
"""The prior standard deviation of a log variance's change between nodes, before it is learned."""
REACH = 4.0
"""And of its distance from the profile's average."""


@dataclass
class VarianceProfile:
    """Log variances `shape @ θ` for a run of coefficients, with the prior precision of `θ`."""

    shape: Array
    precision: Array
    pointwise: bool = False
    """Whether single coefficients may also depart from the profile."""

    @classmethod
    def for_bends(cls, locations: Array) -> VarianceProfile:
        """For the whitened coefficients of a spline, at these locations on [0, 1]."""
        return cls(*_random_walk(locations, BEND_NODES))

    @classmethod
    def for_values(cls, locations: Array) -> VarianceProfile:
        """For a function's values at single points."""
        nodes = min(max(len(locations), 2), VALUE_NODES)
        shape, precision = _random_walk(locations, nodes)
        return cls(shape, precision + (np.eye(nodes) - 1 / nodes) / REACH**2, pointwise=True)


def _random_walk(locations: Array, nodes: int) -> tuple[Array, Array]:
    differences = np.diff(np.eye(nodes), axis=0) / STEP
    return dense(bsplines(np.linspace(0, 1, nodes), 1, locations)), differences.T @ differences


@dataclass
class LocalPrior:
    """A term's penalised coefficients as `loadings @ c`, where the profiles cover `c` in turn."""

    loadings: Array
    profiles: list[VarianceProfile]


@stored("adaptive basis", "smooth nodes rough_scales")
@dataclass(eq=False)
class SmoothAndRough(Basis):
    """A spline, plus independent values at `nodes` (on [0, 1]) joined by straight lines."""

    smooth: SplineBasis
    nodes: Array
    rough_scales: Array

    @property
    def n_free(self) -> int:
        return self.smooth.n_free

    @property
    def size(self) -> int:
        return self.smooth.size + len(self.rough_scales)

    def raw(self, points: Array, deriv: int = 0) -> Array:
        unit = np.clip(self.smooth.unit(points), 0, 1)
        hats = dense(bsplines(self.nodes, 1, unit, deriv)) / self.smooth.length**deriv
        return np.hstack([dense(self.smooth.raw(points, deriv)), hats])

    def expand(self, coefficients: Array) -> Array:
        smooth, rough = np.split(coefficients, [-len(self.rough_scales)])
        rough = rough * self.rough_scales[:, None]
        closing = rough[: int(self.smooth.periodic)]
        return np.concatenate([self.smooth.expand(smooth), rough, closing])

    def project(self, raw_columns: Array) -> Array:
        smooth, hats = np.split(raw_columns, [-len(self.nodes)])
        rough = hats[: len(self.rough_scales)].copy()
        rough[0] += hats[-1] * self.smooth.periodic
        return np.concatenate([self.smooth.project(smooth), rough * self.rough_scales[:, None]])
