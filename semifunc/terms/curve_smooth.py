"""`s(x)` of a curve: a Matérn kernel in a learned metric, or with `bandwidth=` on the L² distance.

A Gaussian kernel fits as well, but extrapolates wildly for a curve outside the calibration.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from semifunc.data.grid import Grid
from semifunc.errors import SemifuncError
from semifunc.formula.binder import Training
from semifunc.formula.reader import Block
from semifunc.kernels.features import Features, Projected
from semifunc.kernels.functions import Kernel, Matern
from semifunc.kernels.landmarks import Coordinates, LandmarkBasis
from semifunc.kernels.metric import MaternAndLinear, average_gradients, matern_nearness
from semifunc.linalg import blurred, row_squares
from semifunc.pieces import Banded, transpose_times
from semifunc.state import Array, stored
from semifunc.terms import options
from semifunc.terms.base import Component, TermFit, TermSpec, stacked
from semifunc.terms.curve_term import CurveTerm, sample_curves
from semifunc.terms.metric import Target, learn_scales
from semifunc.terms.options import Settings

INITIAL_LANDMARKS = 400
GRADIENT_POINTS = 1_200
"""On a far longer grid the gradient is kept in about this many bins. Model files rely on it."""
BUMP_WIDTH = 0.01
"""A standard deviation, as a share of the grid."""


@stored("s of a curve", "basis learned_deriv gradient")
@dataclass(eq=False, kw_only=True)
class CurveSmoothTerm(CurveTerm):
    call: ClassVar[str] = "s"
    shows: ClassVar[str] = "gradient"
    accepts: ClassVar = {**options.CURVE, **options.PENALISED, "bandwidth": options.positive}
    centred: ClassVar[bool] = True
    several_arguments: ClassVar[bool] = True

    basis: LandmarkBasis
    learned_deriv: int = 0
    """Only in models from files of version 1."""
    gradient: Array
    """The columns' derivative in the curve at each grid point, averaged over the sample."""
    rank: int = 0

    @classmethod
    def learn(cls, spec: TermSpec, training: Training) -> CurveSmoothTerm:
        grid, curves = sample_curves(spec, training)
        kernel: Kernel
        if bandwidth := spec.get("bandwidth"):
            if len(spec.inputs) > 1:
                raise SemifuncError(
                    "bandwidth= is for one curve alone. Beside other inputs it is learned."
                )
            kernel = Matern(bandwidth, order=3)
            coordinates = Coordinates(curves.mean(axis=0), np.maximum(grid.weights, 1e-300) ** -0.5)
        else:
            kernel, coordinates = spec.get("metric")
        placed = coordinates(points := stacked(training.block, spec.inputs))
        # Up to half as many again, taking all the curves is cheaper than growing to them.
        initial = training.size if training.size < 1.5 * INITIAL_LANDMARKS else INITIAL_LANDMARKS
        rank = spec.size(initial, training.size)
        basis = LandmarkBasis.on(kernel, coordinates, _representatives(placed, rank))
        if isinstance(kernel, MaternAndLinear) and isinstance(coordinates, Projected):
            left, right = average_gradients(kernel, coordinates, points, basis.landmarks)
            gradient = _per_length(left[: len(grid.points)], grid) @ (right @ basis.whitening)
        else:
            nearness = matern_nearness(placed / bandwidth, basis.landmarks / bandwidth)
            pulls = basis.landmarks.T * nearness.sum(axis=0) - placed.T @ nearness
            pulls *= coordinates.spread[:, None] / bandwidth**2 / len(placed)
            gradient = pulls @ basis.whitening
        deriv, names = spec.get("deriv", 0), training.reader.curves.keys() & spec.inputs
        metric = f"deriv {deriv}, bandwidth {bandwidth:.4g}" if bandwidth else "learned metric"
        return cls(
            grid=grid,
            description=f"matern, {metric}",
            deriv=deriv,
            caveat="in the first curve, with the others held" * (len(names) > 1),
            basis=basis,
            gradient=gradient,
            rank=rank,
        )

    @classmethod
    def awaits(cls, spec: TermSpec) -> str | None:
        return None if spec.get("bandwidth") or spec.get("metric") else "metric"

    @classmethod
    def learn_metric(cls, spec: TermSpec, target: Target) -> Settings:
        curves, block, inputs = spec.training.reader.curves, spec.training.block, []
        for key in spec.inputs:
            if key in curves:
                grid = curves[key].grid
                highest = 0 if "deriv" in spec.options else min(2, grid.highest_derivative())
                inputs.append(Features.of_curve(grid, block[key], list(range(highest + 1))))
            else:
                inputs.append(Features.of_scalar(block[key]))
        features, points = Features.side_by_side(inputs), stacked(block, spec.inputs)
        coordinates = features.coordinates(points)
        if spec.by is not None:  # where the term is absent, the rows say nothing
            own = block[spec.by] != 0 if spec.level is None else spec.own_rows
            rows = target.rows[own[target.rows]]
            target = replace(target, rows=rows if len(rows) > 10 else target.rows)
        *scales, variance = learn_scales(features, coordinates(points), target)
        coordinates = replace(coordinates, spread=1 / np.array(scales))
        return {"metric": (MaternAndLinear(variance), coordinates)}

    @property
    def size(self) -> int:
        return self.basis.size

    @cached_property
    def _derivative(self) -> Banded:
        return self.grid.derivative(self.learned_deriv)

    def _curves(self, block: Block) -> Array:
        curves = stacked(block, self.inputs)
        return (self._derivative @ curves.T).T if self.learned_deriv else curves

    def raw(self, block: Block) -> Array:
        return self.basis.raw(self._curves(block))

    def value(self, block: Block, coefficients: Array) -> Array:
        return self.basis.values(self._curves(block), coefficients)

    def omitted(self, block: Block, raw: Any = None) -> Array:
        return self.basis.omitted(self._curves(block), raw)

    def component(self, at: Any, deriv: int) -> Component:
        if deriv:
            raise SemifuncError(f"{self.label} reports its average gradient, which has no deriv=.")
        points, arguments = self.arguments(self.grid.points if at is None else at)
        is_binned = len(self.gradient) < len(self.grid.points)
        known = (self.grid.binned(GRADIENT_POINTS)[0] if is_binned else self.grid).points
        columns = [np.interp(points, known, column) for column in self.gradient.T]
        return Component(arguments, np.column_stack(columns), np.zeros(len(points)))

    def refine(self, fit: TermFit) -> Settings:
        crowded = self.rank < fit.spec.training.size and 2 * fit.edf.sum() > self.rank
        return fit.spec.grown_to(2 * self.rank) if crowded else {}


def _per_length(gradient: Array, grid: Grid) -> Array:
    """From a gradient in each point to one that compares with β.

    It is taken for smooth bumps, since point by point it is mostly noise.
    """
    coarse, bins = grid.binned(GRADIENT_POINTS)
    both = np.column_stack([transpose_times(bins, part) for part in (grid.weights, gradient)])
    for first, last in coarse.segments:
        stretch = both[first : last + 1]
        stretch[:] = blurred(stretch, BUMP_WIDTH * len(both))
    return both[:, 1:] / both[:, :1]


def _representatives(placed: Array, count: int) -> Array:
    """Curves at even ranks of their distance from the mean: typical ones, in any row order."""
    order = np.argsort(row_squares(placed))
    return placed[order[np.linspace(0, len(order) - 1, min(count, len(order))).astype(int)]]
