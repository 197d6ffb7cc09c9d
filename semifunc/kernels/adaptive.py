"""Adaptive kernels: whitened coefficients whose variances change along the axis."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from semifunc.kernels.basis import Basis
from semifunc.kernels.bspline import bsplines
from semifunc.kernels.spline import SplineBasis
from semifunc.linalg import dense
from semifunc.state import Array


@dataclass
class VarianceProfile:
    """Log variances `shape @ θ` for a run of coefficients, with the prior precision of `θ`."""

    shape: Array
    precision: Array
    spikes: bool = False
    """Whether single coefficients may also get a variance of their own."""

    @classmethod
    def random_walk(
        cls, locations: Array, nodes: int, step: float, spikes: bool = False
    ) -> VarianceProfile:
        """Piecewise linear over [0, 1], with steps of standard deviation `step` between nodes."""
        shape = dense(bsplines(np.linspace(0, 1, nodes), 1, locations))
        differences = np.diff(np.eye(nodes), axis=0) / step
        return cls(shape, differences.T @ differences, spikes)

    @classmethod
    def for_bends(cls, locations: Array) -> VarianceProfile:
        """For the whitened coefficients of a spline."""
        return cls.random_walk(locations, 6, 3.0)

    @classmethod
    def for_values(cls, locations: Array) -> VarianceProfile:
        """For a function's values at single points."""
        return cls.random_walk(locations, min(len(locations), 16), 3.0, spikes=True)


@dataclass
class LocalPrior:
    """A term's penalised coefficients as `loadings @ c`, where the profiles cover `c` in turn."""

    loadings: Array
    profiles: list[VarianceProfile]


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
