"""Pre-treatments of spectra: corrections for scatter and for a trend."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from semifunc.data.grid import Grid
from semifunc.errors import SemifuncError, check_whole
from semifunc.state import Array, stored
from semifunc.transforms.treatment import Transform


def _polynomials(grid: Grid, degree: Any) -> Array:
    """Orthonormal columns."""
    degree = check_whole("degree", degree, 0, min(10, len(grid.points) - 2))
    unit = 2 * (grid.points - grid.points[0]) / np.ptp(grid.points) - 1
    return np.linalg.qr(np.polynomial.legendre.legvander(unit, degree))[0]


def _divided(curves: Array, sizes: Array, whole: Array) -> Array:
    """A flat curve stays flat."""
    return curves / np.where(np.abs(sizes) > 1e-12 * whole, sizes, np.inf)[:, None]


@stored("snv")
@dataclass(eq=False)
class StandardNormalVariate(Transform):
    call = "snv"

    def apply(self, curves: Array) -> Array:
        means = curves.mean(axis=1)
        return _divided(curves - means[:, None], curves.std(axis=1, ddof=1), np.abs(means))


@stored("detrend", "trends")
@dataclass(eq=False)
class Detrend(Transform):
    call = "detrend"

    trends: Array

    @classmethod
    def learn(cls, curves: Array, grid: Grid, degree: int = 2) -> Detrend:
        return cls(_polynomials(grid, degree))

    def apply(self, curves: Array) -> Array:
        return curves - curves @ self.trends @ self.trends.T


@stored("emsc", "trends reference")
@dataclass(eq=False)
class ExtendedScatterCorrection(Transform):
    """Undoes the polynomial and the multiple of the training mean that fit each curve best."""

    call = "emsc"

    trends: Array
    reference: Array

    @classmethod
    def learn(cls, curves: Array, grid: Grid, degree: int = 2) -> ExtendedScatterCorrection:
        learned = cls(_polynomials(grid, degree), curves.mean(axis=0))
        if np.abs(learned._shape).max() <= 1e-10 * np.abs(curves).max():
            raise SemifuncError("The mean curve has no shape to correct the others by. Use snv().")
        return learned

    @cached_property
    def _shape(self) -> Array:
        return Detrend(self.trends).apply(self.reference)

    def apply(self, curves: Array) -> Array:
        rest, shape = Detrend(self.trends).apply(curves), self._shape
        return _divided(rest, rest @ shape / (shape @ shape), np.ones(1)) + (self.reference - shape)


@stored("msc")
class ScatterCorrection(ExtendedScatterCorrection):
    call = "msc"

    @classmethod
    def learn(cls, curves: Array, grid: Grid) -> ExtendedScatterCorrection:  # type: ignore[override]
        return super().learn(curves, grid, 0)
