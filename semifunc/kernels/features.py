"""How a curve is seen by a learned metric.

Its views are the principal components of itself and of its smoothed derivatives, over the whole
axis and over bands of it. The first derivative is divided by its own size, which leaves the curve's
shape, as SNV does. A feature's scale is its view's, times a power of its variance.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import linalg

from semifunc.data.grid import Grid
from semifunc.errors import SemifuncError
from semifunc.kernels.landmarks import Coordinates
from semifunc.linalg import blurred, principal_axes, row_squares
from semifunc.pieces import transpose_times
from semifunc.state import Array, stored

WHOLE_COMPONENTS = 40
BANDS, BAND_COMPONENTS = 6, 6
SMOOTHING = 0.004
"""For each order of a derivative: the smoother's standard deviation, as a share of the grid."""
SIZE_COMPONENTS = 16
LEAST_SIZE = 0.1
"""As a share of the usual size. A nearly flat curve has no shape to speak of."""
STEEPEST = 3.0
MOST_POINTS = 1_200

Loading = dict[tuple[Any, ...], float]
"""How far the log of one feature's scale moves with each parameter, whose kind comes first."""


@stored("projected coordinates", "projection sizers owners means")
@dataclass(eq=False, kw_only=True)
class Projected(Coordinates):
    """Features, scaled by each row of `spread` in turn.

    They are `(points - centre) @ projection`, but for those of shape. These are divided by the
    length of `points @ sizers` over the columns that `owners` marks, and centred afterwards.
    """

    projection: Array
    sizers: Array = field(default_factory=lambda: np.zeros((0, 0)))
    owners: Array = field(default_factory=lambda: np.zeros((0, 0)))
    means: Array | float = 0.0

    def __call__(self, points: Array) -> Array:
        features = np.divide(*self.fractions(points)) - self.means
        return np.hstack([features / spread for spread in self.spread])

    def fractions(self, points: Array) -> tuple[Array, Array]:
        """The features' numerators and denominators."""
        linear = (points - self.centre) @ self.projection
        if not self.owners.size:
            return linear, np.ones(linear.shape)
        of_shape = self.owners.any(axis=0)
        squares = (points @ self.sizers) ** 2 @ self.owners + np.where(of_shape, LEAST_SIZE**2, 1)
        return linear + self.centre @ self.projection * of_shape, np.sqrt(squares)


@dataclass
class Features:
    """The parts of `Projected`, for one input or several. Each view has a total variance of one."""

    projection: Array
    sizers: Array
    owners: Array
    loadings: list[Loading]

    @classmethod
    def of_scalar(cls, values: Array) -> Features:
        scale = 1 / values.std() if np.ptp(values) else 0.0
        return cls(np.full((1, 1), scale), np.zeros((1, 0)), np.zeros((0, 1)), [{("scalar",): 1.0}])

    @classmethod
    def of_curve(cls, grid: Grid, curves: Array, orders: list[int]) -> Features:
        if len(grid.points) >= 2 * MOST_POINTS:  # the views are smoothed over far more than a bin
            coarse, bins = grid.binned(MOST_POINTS)
            if len(coarse.points) < 2 * MOST_POINTS:
                means = bins.scaled(1 / np.bincount(bins.first)[bins.first])
                found = cls.of_curve(coarse, transpose_times(means, curves.T).T, orders)
                return replace(
                    found, projection=means @ found.projection, sizers=means @ found.sizers
                )
        banded = orders[len(orders) // 2] if curves.shape[1] >= 4 * BANDS else None
        views = [cls._of_derivative(grid, curves, order, order == banded) for order in orders]
        return cls(
            np.hstack([view.projection for view in views]),
            np.hstack([view.sizers for view in views]),
            linalg.block_diag(*(view.owners for view in views)),
            [loading for view in views for loading in view.loadings],
        )

    @classmethod
    def _of_derivative(cls, grid: Grid, curves: Array, order: int, has_bands: bool) -> Features:
        size, roots = curves.shape[1], np.sqrt(grid.weights)
        rounding = (
            1e-11 * np.sqrt(row_squares(curves.T) @ grid.weights) / grid.spacing.mean() ** order
        )
        derivative, sizers = grid.derivative(order) if order else None, np.zeros((size, 0))
        seen = curves if derivative is None else (derivative @ _smoothed(curves.T, grid, order)).T
        if order == 1 and linalg.norm(seen * roots) > rounding:
            axes, singular = principal_axes(
                seen * roots, min(SIZE_COMPONENTS, *seen.shape), sweeps=2
            )
            unit = linalg.norm(singular) / len(seen) ** 0.5
            sizers = axes * roots[:, None] / unit
            seen = seen / np.sqrt(row_squares(seen @ sizers) + LEAST_SIZE**2)[:, None]
        seen, places = seen - seen.mean(axis=0), np.linspace(0, BANDS - 1, size)
        bands = [np.sqrt(np.maximum(1 - np.abs(places - band), 0)) for band in range(BANDS)]
        parts, loadings = [sizers], list[Loading]()
        for band, window in enumerate([np.ones(size), *bands * has_bands]):
            count = BAND_COMPONENTS if band else WHOLE_COMPONENTS
            axes, logs = _view(seen, window * roots, count, rounding)
            parts.append(axes)
            for log in logs:
                loading = {("view", order, band > 0): 1.0, ("power", order, band > 0): -log}
                loadings.append(loading | ({("band", band): 1.0} if band else {}))
        both = np.hstack(parts)
        if derivative is not None and both.size:
            both = _smoothed(transpose_times(derivative, both), grid, order)
        sizers, projection = np.hsplit(both, [sizers.shape[1]])
        return cls(projection, sizers, np.ones((sizers.shape[1], len(loadings))), loadings)

    @classmethod
    def side_by_side(cls, inputs: list[Features]) -> Features:
        """Each input keeps its own parameters, and all share one more."""
        loadings = [
            {("all",): 1.0} | {(*key, number): value for key, value in loading.items()}
            for number, own in enumerate(inputs)
            for loading in own.loadings
        ]
        if not loadings:
            raise SemifuncError(
                "All the curves are the same, so there is nothing to learn from them."
            )
        parts = zip(*((own.projection, own.sizers, own.owners) for own in inputs))
        return cls(*(linalg.block_diag(*part) for part in parts), loadings)  # type: ignore[call-arg]

    def coordinates(self, points: Array) -> Projected:
        """Unscaled, and centred on these points."""
        parts: dict[str, Any] = {
            "projection": self.projection,
            "sizers": self.sizers,
            "owners": self.owners,
        }
        raw = Projected(points.mean(axis=0), np.ones((1, 1)), **parts)
        return replace(raw, means=raw(points).mean(axis=0)) if self.owners.size else raw


def _view(seen: Array, weights: Array, count: int, least: float) -> tuple[Array, Array]:
    """The projection on the leading components within a window, and their log sizes."""
    used = slice(*np.flatnonzero(weights)[[0, -1]] + [0, 1])
    inside = seen[:, used] * weights[used]
    axes, singular = principal_axes(inside, min(count, inside.shape[1], len(seen) - 1), sweeps=2)
    kept = singular > max(1e-7 * singular[0], least)
    projection = np.zeros((len(weights), kept.sum()))
    if not kept.any():
        return projection, np.zeros(0)
    axes, singular = _levelled(axes[:, kept], singular[kept])
    projection[used] = axes * weights[used, None] * len(seen) ** 0.5 / linalg.norm(singular)
    return projection, np.log(singular / singular[0])


def _levelled(axes: Array, singular: Array) -> tuple[Array, Array]:
    """Leading components that dwarf the rest, as a baseline does, are scaled down towards them."""
    steps = np.maximum(singular[:-1] / singular[1:] / STEEPEST, 1.0)
    steps[2:] = 1.0
    excess = np.append(np.cumprod(steps[::-1])[::-1], 1.0)
    return axes / excess, singular / excess


def _smoothed(columns: Array, grid: Grid, order: int) -> Array:
    """Within each stretch of the grid. It is its own transpose."""
    width, smooth = SMOOTHING * order * len(columns), np.empty(columns.shape)
    for first, last in grid.segments:
        smooth[first : last + 1] = blurred(columns[first : last + 1], width)
    return smooth
