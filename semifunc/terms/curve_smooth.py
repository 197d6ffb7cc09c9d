"""`s(x)` of a curve: a Matérn kernel on the L² distance between curves or their derivatives.

A Gaussian kernel fits as well, but extrapolates wildly for a curve outside the calibration.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from semifunc.data.grid import Grid
from semifunc.errors import SemifuncError
from semifunc.formula.reader import Block
from semifunc.kernels.functions import Matern, squared_distances
from semifunc.kernels.landmarks import Coordinates, LandmarkBasis, typical_distance
from semifunc.linalg import Banded, row_squares, transpose_times
from semifunc.state import Array, stored
from semifunc.terms import options
from semifunc.terms.base import Component, Settings, TermFit, TermSpec, Training
from semifunc.terms.curve_term import CurveTerm, sample_curves

INITIAL_LANDMARKS = 400
BUMP_WIDTH = 0.02
"""A standard deviation, as a share of the grid."""


@stored("s of a curve", "basis learned_deriv gradient")
@dataclass(eq=False, kw_only=True)
class CurveSmoothTerm(CurveTerm):
    call: ClassVar[str] = "s"
    shows: ClassVar[str] = "gradient"
    accepts: ClassVar = {**options.CURVE, **options.PENALISED, "bandwidth": options.positive}
    centred: ClassVar[bool] = True

    basis: LandmarkBasis
    learned_deriv: int
    gradient: Array
    """The columns' derivative in the curve at each grid point, averaged over the sample."""
    rank: int = 0

    @classmethod
    def learn(cls, spec: TermSpec, training: Training) -> CurveSmoothTerm:
        grid, curves = sample_curves(spec, training)
        learned_deriv, bandwidth = spec.get("learned_deriv", 0), spec.get("bandwidth")
        coordinates, placed = _place(grid, curves, learned_deriv)
        rank = spec.size(INITIAL_LANDMARKS, training.size)
        basis = LandmarkBasis.on(
            Matern(bandwidth, order=3), coordinates, _representatives(placed, rank)
        )
        reach = np.sqrt(5 * squared_distances(placed, basis.landmarks)) / bandwidth
        nearness = (1 + reach) * np.exp(-reach) * (5 / 3 / bandwidth**2 / len(placed))
        pull = basis.landmarks.T * nearness.sum(axis=0) - placed.T @ nearness
        deriv = spec.get("deriv", learned_deriv)
        gradient = (pull * coordinates.spread[:, None]) @ basis.whitening
        return cls(
            grid=grid,
            description=f"matern, deriv {deriv}, bandwidth {bandwidth:.4g}",
            deriv=spec.options.get("deriv", 0),
            basis=basis,
            learned_deriv=learned_deriv,
            gradient=_in_the_curve(gradient, grid, learned_deriv) if learned_deriv else gradient,
            rank=rank,
        )

    @classmethod
    def candidates(cls, spec: TermSpec, training: Training) -> list[Settings]:
        if "bandwidth" in spec.options:
            return []
        grid, curves = sample_curves(spec, training)
        orders = range(1 if "deriv" in spec.options else 1 + min(2, grid.highest_derivative()))
        usual = [
            typical_distance(_representatives(_place(grid, curves, d)[1], 200)) for d in orders
        ]
        return [{"learned_deriv": d, "bandwidth": usual[d] * f} for d in orders for f in (1, 3)]

    @property
    def n_free(self) -> int:
        return 0

    @property
    def size(self) -> int:
        return self.basis.size

    @cached_property
    def _derivative(self) -> Banded:
        return self.grid.derivative(self.learned_deriv)

    def _curves(self, block: Block) -> Array:
        curves = block[self.inputs[0]]
        return (self._derivative @ curves.T).T if self.learned_deriv else curves

    def raw(self, block: Block) -> Array:
        return self.basis.raw(self._curves(block))

    def value(self, block: Block, coefficients: Array) -> Array:
        return self.basis.values(self._curves(block), coefficients)

    def omitted(self, block: Block) -> Array:
        return self.basis.omitted(self._curves(block))

    def component(self, at: Any, deriv: int) -> Component:
        if deriv:
            raise SemifuncError(f"{self.label} reports its average gradient, which has no deriv=.")
        points, arguments = self.arguments(self.grid.points if at is None else at)
        columns = [np.interp(points, self.grid.points, column) for column in self.gradient.T]
        return Component(arguments, np.column_stack(columns), np.zeros(len(points)))

    def refine(self, fit: TermFit) -> Settings:
        crowded = self.rank < fit.spec.training.size and 2 * fit.edf.sum() > self.rank
        return fit.spec.grown_to(2 * self.rank) if crowded else {}


def _place(grid: Grid, curves: Array, deriv: int) -> tuple[Coordinates, Array]:
    """Coordinates in which Euclidean distance is L² distance, and the curves in them."""
    if deriv:
        curves = (grid.derivative(deriv) @ curves.T).T
    coordinates = Coordinates(curves.mean(axis=0), np.maximum(grid.weights, 1e-300) ** -0.5)
    return coordinates, coordinates(curves)


def _in_the_curve(gradient: Array, grid: Grid, deriv: int) -> Array:
    """From a gradient in the curve's derivative to one in the curve, which compares with β.

    Point by point that is mostly noise, so it is taken for smooth bumps.
    """
    from scipy.ndimage import gaussian_filter1d

    weights = grid.weights[:, None]
    both = np.hstack([weights, transpose_times(grid.derivative(deriv), weights * gradient)])
    for first, last in grid.segments:
        stretch = both[first : last + 1]
        stretch[:] = gaussian_filter1d(stretch, BUMP_WIDTH * len(both), axis=0)
    return both[:, 1:] / both[:, :1]


def _representatives(placed: Array, count: int) -> Array:
    """Curves at even ranks of their distance from the mean: typical ones, in any row order."""
    order = np.argsort(row_squares(placed))
    return placed[order[np.linspace(0, len(order) - 1, min(count, len(order))).astype(int)]]
