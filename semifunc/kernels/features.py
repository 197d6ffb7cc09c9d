"""How a curve is seen by a learned metric.

Its views are the principal components of itself and of its smoothed derivatives, over the whole
axis and over bands of it. A feature's scale is its view's, times a power of its variance.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from semifunc.data.grid import Grid
from semifunc.errors import SemifuncError
from semifunc.linalg import (
    blurred,
    principal_axes,
    row_squares,
    transpose_times,
)
from semifunc.state import Array

WHOLE_COMPONENTS = 40
BANDS, BAND_COMPONENTS = 6, 6
SMOOTHING = 0.004
"""For each order of a derivative: the smoother's standard deviation, as a share of the grid."""
STEEPEST = 3.0
MOST_POINTS = 1_200

Loading = dict[tuple[Any, ...], float]
"""How far the log of one feature's scale moves with each parameter, whose kind comes first."""


@dataclass
class Features:
    """`inputs @ projection`. Each view has a total variance of one."""

    projection: Array
    loadings: list[Loading]

    @classmethod
    def of_scalar(cls, values: Array) -> Features:
        spread = values.std() if np.ptp(values) else np.inf
        return cls(np.array([[1 / spread]]), [{("scalar",): 1.0}])

    @classmethod
    def of_curve(cls, grid: Grid, curves: Array, orders: list[int]) -> Features:
        if len(grid.points) >= 2 * MOST_POINTS:  # the views are smoothed over far more than a bin
            coarse, bins = grid.binned(MOST_POINTS)
            if len(coarse.points) < 2 * MOST_POINTS:
                means = bins.scaled(1 / np.bincount(bins.first)[bins.first])
                found = cls.of_curve(coarse, transpose_times(means, curves.T).T, orders)
                return cls(means @ found.projection, found.loadings)
        size, centred = curves.shape[1], curves - curves.mean(axis=0)
        places, roots = np.linspace(0, BANDS - 1, size), np.sqrt(grid.weights)
        bands = [np.sqrt(np.maximum(1 - np.abs(places - band), 0)) for band in range(BANDS)]
        parts, loadings = [np.zeros((size, 0))], list[Loading]()
        rounding = 1e-11 * np.sqrt(row_squares(curves.T) @ grid.weights)
        for order in orders:
            derivative, seen = grid.derivative(order) if order else None, centred
            if derivative is not None:
                seen = (derivative @ _smoothed(centred.T, grid, order)).T
            has_bands, own = order == orders[len(orders) // 2] and size >= 4 * BANDS, []
            for band, window in enumerate([np.ones(size), *bands * has_bands]):
                count = BAND_COMPONENTS if band else WHOLE_COMPONENTS
                least = rounding / grid.spacing.mean() ** order
                axes, logs = _view(seen, window * roots, count, least)
                own.append(axes)
                for log in logs:
                    loading = {("view", order, band > 0): 1.0, ("power", order, band > 0): -log}
                    loadings.append(loading | ({("band", band): 1.0} if band else {}))
            part = np.hstack(own)
            if derivative is not None and part.size:
                part = _smoothed(transpose_times(derivative, part), grid, order)
            parts.append(part)
        return cls(np.hstack(parts), loadings)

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
        return cls(linalg.block_diag(*(own.projection for own in inputs)), loadings)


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
