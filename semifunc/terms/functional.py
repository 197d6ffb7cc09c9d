"""`f(x)`: the integral of a curve against a coefficient function β."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np

from semifunc.data.grid import Grid
from semifunc.formula.binder import Training
from semifunc.formula.reader import Block
from semifunc.kernels.adaptive import LocalPrior, SmoothAndRough, VarianceProfile
from semifunc.kernels.basis import Basis
from semifunc.kernels.bspline import place_knots
from semifunc.kernels.landmarks import Coordinates, LandmarkBasis
from semifunc.kernels.spline import SplineBasis
from semifunc.kernels.tabulated import TabulatedBasis
from semifunc.linalg import cosines, row_squares
from semifunc.state import Array, stored
from semifunc.terms import options
from semifunc.terms.base import TOLERANCE, Component, TermFit, TermSpec
from semifunc.terms.curve_term import LinearCurveTerm, count_support, sample_curves
from semifunc.terms.options import Settings
from semifunc.terms.reduction import Integrals, Reduction, count_unseen, polynomials, sketch

MOST_NODES = 1_200
"""Landmarks, or rough values, along one curve."""
LONG_GRID = 400
PROBES = 16
ADAPTIVE_KNOTS = 120
LEAST_PROBE = 120
SPARE_DIRECTIONS = 24


@stored("f", "basis reduction unseen")
@dataclass(eq=False, kw_only=True)
class FunctionalTerm(LinearCurveTerm):
    call: ClassVar[str] = "f"
    accepts: ClassVar = {**options.CURVE, **options.KERNEL, **options.PENALISED}

    basis: Basis
    reduction: Reduction
    unseen: int = 0
    """The number of polynomials that the curves say nothing about, and that β is free of."""

    @classmethod
    def learn(cls, spec: TermSpec, training: Training) -> FunctionalTerm:
        grid, curves = sample_curves(spec, training)
        offset = cls.learn_offset(spec, curves)
        kernel = options.kernel_name(spec.settings)
        basis = _basis(spec, grid, kernel)
        full = min(len(grid.points), training.size, basis.size)
        initial = max(8 * training.count**0.1, min(len(grid.points) / 4, 240))
        initial *= 3 if spec.get("order") == 1 else 1  # its spectrum decays slowly
        rank = spec.size(initial, full, basis.n_free)
        if spec.is_probe:  # it keeps every direction, unless a rank is given
            rank = max(spec.size(full, full), min(LEAST_PROBE, full))
        sweeps = 1 if kernel == "spline" or rank == full else 2
        curves = sketch(curves, offset, max(6 * rank, 150))
        if np.abs(curves).max() < 1e-12 * np.abs(offset).max():  # they differ by rounding alone
            curves = np.zeros(curves.shape)
        unseen = count_unseen(grid, curves)
        integrals = Integrals(grid, basis, unseen)
        lacking = "level" + " and slope" * (unseen == 2) + ", slope and bend" * (unseen > 2)
        reduction = Reduction.of(curves, offset, integrals, rank, sweeps)
        found = int(reduction.directions.any(axis=0).sum())
        if training.is_partial and 0 < found < rank:
            # Faint cosines keep directions open for rare shapes that the sample lacks.
            rank = rank if "size" in spec.chosen else min(rank, found + SPARE_DIRECTIONS)
            faint = cosines(len(offset), 0, rank + 2).T * (1e-7 * np.abs(curves).mean())
            reduction = Reduction.of(np.vstack([curves, faint]), offset, integrals, rank, sweeps)
        return cls(
            grid=grid,
            description=options.describe_kernel(spec.settings),
            deriv=spec.get("deriv", 0),
            offset=offset,
            weights=integrals.weights(reduction.loadings[:, min(unseen, basis.n_free) :]),
            basis=basis,
            reduction=reduction,
            unseen=unseen,
            support=count_support(spec, training),
            caveat=f"{lacking} not identified, and removed" * bool(unseen),
            notes=[
                f"The curves of {spec.label} all have the same sum, as after SNV, so the {lacking} "
                "of β is not identified. β and its band are what remains without that part."
            ]
            * bool(unseen),
        )

    @classmethod
    def candidates(cls, spec: TermSpec, training: Training) -> list[Settings]:
        grid = sample_curves(spec, training)[0]
        return options.kernel_candidates(
            spec.settings, lambda: _coordinates(spec, grid)(grid.points)
        )

    @property
    def n_free(self) -> int:
        return len(self.reduction.free_scales[self.unseen :])

    @cached_property
    def _loadings(self) -> Array:
        return self.reduction.loadings[:, min(self.unseen, self.basis.n_free) :]

    @property
    def size(self) -> int:
        return self.reduction.directions.shape[1]

    def omitted(self, block: Block, raw: Any = None) -> Array:
        """On a long grid a few probes tell for which rows it is worth computing."""
        curves = block[self.inputs[0]]
        if TOLERANCE not in block or len(self.offset) <= LONG_GRID:
            return self._omitted(curves)
        omitted = row_squares(curves @ self._probes - self.offset @ self._probes)
        if (matters := omitted > block[TOLERANCE]).any():
            omitted[matters] = self._omitted(curves[matters])
        return omitted

    def _omitted(self, curves: Array) -> Array:
        if len(curves) < 2 * curves.shape[1]:
            return row_squares(self._left_out(curves - self.offset))
        left_out = curves @ self._left_out_by_point
        left_out -= self.offset @ self._left_out_by_point
        return row_squares(left_out)

    @cached_property
    def _probes(self) -> Array:
        draws = np.random.default_rng(0).normal(0, PROBES**-0.5, (self.basis.size, PROBES))
        return self._integrals.weights(self.reduction.left_out_loadings(draws))

    @cached_property
    def _left_out_by_point(self) -> Array:
        return self._left_out(np.eye(len(self.offset)))

    def _left_out(self, curves: Array) -> Array:
        return self.reduction.left_out(self._integrals.of(curves.T).T)

    @cached_property
    def _integrals(self) -> Integrals:
        return Integrals(self.grid, self.basis, self.unseen)

    def component(self, at: Any, deriv: int) -> Component:
        points, arguments = self.arguments(at)
        if self.basis.size <= 1.25 * MOST_NODES:
            features = self._features(points, deriv)
            omitted = row_squares(self.reduction.left_out(features))
            return Component(arguments, features @ self._loadings, omitted)
        columns = self.basis.values(points, self._loadings, deriv)
        if self.unseen:
            parts = self._integrals.polynomial_parts() @ self._loadings
            columns = columns - polynomials(self.grid, points, self.unseen, deriv) @ parts
        # On a long grid the omitted is smooth enough to interpolate, and dear to compute.
        nodes = place_knots(self.grid.points, 200)
        omitted = row_squares(self.omitted_root(nodes, deriv))
        omitted = np.interp(points, nodes, omitted, period=self.grid.period)
        return Component(arguments, columns, omitted)

    def omitted_root(self, points: Array, deriv: int = 0) -> Array:
        return self.reduction.left_out(self._features(points, deriv))

    def _features(self, points: Array, deriv: int) -> Array:
        features = self.basis.features(points, deriv)
        if self.unseen:
            parts = self._integrals.polynomial_parts()
            features = features - polynomials(self.grid, points, self.unseen, deriv) @ parts
        return features

    def refine(self, fit: TermFit) -> Settings:
        weakest = fit.edf[-1 - self.size // 4 :].mean()
        if fit.spec.is_probe or self.reduction.is_complete or weakest < 0.02:
            return {}
        return fit.spec.grown_to(2 * self.size)

    def local_prior(self) -> LocalPrior:
        assert isinstance(self.basis, SmoothAndRough)
        spline, count = replace(self.basis.smooth, scales=None), len(self.basis.rough_scales)
        nodes, seen = self.basis.nodes[:count], self.reduction.directions[spline.size :]
        bends = spline.features(spline.origin + spline.length * nodes)[:, spline.n_free :].T @ seen
        profiles = [VarianceProfile.for_bends(spline.locations), VarianceProfile.for_values(nodes)]
        return LocalPrior(np.vstack([bends, seen]).T, profiles)


def _coordinates(spec: TermSpec, grid: Grid) -> Coordinates:
    if options.kernel_name(spec.settings) == "polynomial":
        return Coordinates(grid.points[:1], np.ptp(grid.points, keepdims=True))
    return Coordinates(np.zeros(1), np.ones(1), grid.period)


@lru_cache(maxsize=8)
def _spline_on(points: bytes, order: int, period: float | None) -> SplineBasis:
    """Kept, since refits and a term's growth meet the same grid again."""
    return SplineBasis.on(np.frombuffer(points), order, period)


def _basis(spec: TermSpec, grid: Grid, kernel: str) -> Basis:
    order = spec.get("order", 2)
    if kernel == "spline":
        return _spline_on(grid.points.tobytes(), order, grid.period)
    nodes = place_knots(grid.points, MOST_NODES)
    if kernel != "adaptive":
        if (rank := spec.options.get("rank", "full")) != "full" and len(nodes) > LONG_GRID:
            nodes = place_knots(grid.points, min(max(3 * rank, LONG_GRID), MOST_NODES))
        coordinates = _coordinates(spec, grid)
        basis = LandmarkBasis.on(
            options.make_kernel(spec.settings), coordinates, coordinates(nodes)
        )
        is_dear = len(grid.points) > len(nodes) and basis.size > 100 and grid.period is None
        return TabulatedBasis.of(basis, nodes) if is_dear else basis
    spline = SplineBasis.on(place_knots(grid.points, ADAPTIVE_KNOTS), order, grid.period)
    nodes = SplineBasis.on(nodes, 1, grid.period).knots
    probe = np.append(np.zeros(spline.size), np.ones(len(nodes) - spline.periodic))
    bends, values = np.split(spec.get("scales", probe), [spline.size])
    return SmoothAndRough(replace(spline, scales=bends), nodes, values)
