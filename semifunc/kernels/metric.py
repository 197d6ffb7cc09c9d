"""A covariance between curves, learned from the response by marginal likelihood.

A curve is seen through features: the principal components of itself and of its smoothed
derivatives, over the whole axis and over bands of it. The covariance is a Matérn kernel of the
features plus a linear one. In each, a feature's scale is its view's, times a power of its variance.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from semifunc.data.grid import Grid
from semifunc.errors import SemifuncError
from semifunc.kernels.functions import Kernel, Matern, squared_distances
from semifunc.kernels.landmarks import Coordinates
from semifunc.linalg import (
    blurred,
    cholesky,
    principal_axes,
    row_squares,
    solve_lower,
    transpose_times,
)
from semifunc.state import Array, stored

WHOLE_COMPONENTS = 40
BANDS, BAND_COMPONENTS = 6, 6
SMOOTHING = 0.004
"""For each order of a derivative: the smoother's standard deviation, as a share of the grid."""
SPREADS = {"all": 3.0, "view": 0.6, "band": 0.5, "scalar": 1.5, "power": 0.25, "own": 0.4}
"""Prior standard deviations of the parameters, on the log of a feature's scale."""
OWN_SCALES = 6
MOST_POINTS = 1_200
STEEPEST = 3.0
MOST_STEPS = 16
MOST_ROWS = 450
"""Each step costs their cube."""


@dataclass
class Target:
    """What to learn from, for each row of the sample."""

    rows: Array
    """Those to use."""
    response: Array
    """It may have several columns."""
    noises: Array
    """Relative variances."""
    free: Array
    """Columns whose part of the response does not count."""
    groups: Array | None


@stored("matern and linear", "variance")
@dataclass(eq=False)
class MaternAndLinear(Kernel):
    """The first on the first half of the coordinates, and the second on the rest."""

    variance: float

    def __call__(self, left: Array, right: Array) -> Array:
        (bent, straight), (other_bent, other_straight) = np.hsplit(left, 2), np.hsplit(right, 2)
        return self.variance * Matern(1.0, order=3)(bent, other_bent) + straight @ other_straight.T

    def diagonal(self, points: Array) -> Array:
        return self.variance + row_squares(np.hsplit(points, 2)[1])


@stored("projected coordinates", "projection")
@dataclass(eq=False, kw_only=True)
class Projected(Coordinates):
    """Features, scaled by each row of `spread` in turn."""

    projection: Array

    def __call__(self, points: Array) -> Array:
        features = (points - self.centre) @ self.projection
        return np.hstack([features / spread for spread in self.spread])


@dataclass
class Features:
    """`curves @ projection`. Each view has a total variance of one."""

    projection: Array
    shape: Array
    """From the parameters to the log of each feature's scale."""
    spreads: Array
    start: Array

    @classmethod
    def of(cls, grid: Grid, curves: Array, orders: list[int], scalars: Array) -> Features:
        """The projection takes the curve and then the scalars."""
        if len(grid.points) >= 2 * MOST_POINTS:  # the views are smoothed over far more than a bin
            coarse, bins = grid.binned(MOST_POINTS)
            if len(coarse.points) < 2 * MOST_POINTS:
                means = bins.scaled(1 / np.bincount(bins.first)[bins.first])
                found = cls.of(coarse, transpose_times(means, curves.T).T, orders, scalars)
                of_curve, of_scalars = np.split(found.projection, [means.size])
                return replace(found, projection=np.vstack([means @ of_curve, of_scalars]))
        size, centred = curves.shape[1], curves - curves.mean(axis=0)
        places = np.linspace(0, BANDS - 1, size)
        windows = [np.sqrt(np.maximum(1 - np.abs(places - band), 0)) for band in range(BANDS)]
        parts, rows = [np.zeros((size, 0))], list[dict[tuple[Any, ...], float]]()
        least = 1e-11 * linalg.norm(curves * np.sqrt(grid.weights))  # rounding errors
        for order in orders:
            seen = _smoothed(centred.T, grid, order)
            seen = (grid.derivative(order) @ seen).T if order else seen.T
            for band, window in enumerate(
                [
                    np.ones(size),
                    *windows * (order == orders[len(orders) // 2] and size >= 4 * BANDS),
                ]
            ):
                weights, count = (
                    window * np.sqrt(grid.weights),
                    BAND_COMPONENTS if band else WHOLE_COMPONENTS,
                )
                used = np.flatnonzero(weights)
                axes, singular = principal_axes(
                    seen[:, used] * weights[used], min(count, len(used), len(seen) - 1)
                )
                kept = singular > max(1e-7 * singular[0], least / grid.spacing.mean() ** order)
                if not kept.any():
                    continue
                axes, singular = _levelled(axes[:, kept], singular[kept])
                part = np.zeros((size, len(singular)))
                part[used] = axes * weights[used, None] * len(seen) ** 0.5 / linalg.norm(singular)
                part = transpose_times(grid.derivative(order), part) if order else part
                parts.append(_smoothed(part, grid, order))
                for number, log in enumerate(np.log(singular / singular[0])):
                    row = {
                        ("all",): 1.0,
                        ("view", order, band > 0): 1.0,
                        ("power", order, band > 0): -log,
                    }
                    row |= {("band", band): 1.0} if band else {}
                    row |= {("own", order, number): 1.0} if not band and number < OWN_SCALES else {}
                    rows.append(row)
        rows += [{("all",): 1.0, ("scalar", number): 1.0} for number in range(scalars.shape[1])]
        if not rows:
            raise SemifuncError(
                "All the curves are the same, so there is nothing to learn from them."
            )
        spreads = np.where(np.ptp(scalars, axis=0) > 0, scalars.std(axis=0), np.inf)
        projection = linalg.block_diag(np.hstack(parts), np.diag(1 / spreads))
        keys = list(dict.fromkeys(key for row in rows for key in row))
        shape = np.array([[row.get(key, 0.0) for key in keys] for row in rows])
        start = np.array([{"power": 0.3, "all": -2.0}.get(key[0], 0.0) for key in keys])
        return cls(projection, shape, np.array([SPREADS[key[0]] for key in keys]), start)


def _levelled(axes: Array, singular: Array) -> tuple[Array, Array]:
    """Leading components that dwarf the rest, as a baseline does, are scaled down towards them."""
    steps = np.maximum(singular[:-1] / singular[1:] / STEEPEST, 1.0)
    steps[2:] = 1.0
    excess = np.append(np.cumprod(steps[::-1])[::-1], 1.0)
    return axes / excess, singular / excess


def _smoothed(columns: Array, grid: Grid, order: int) -> Array:
    """Within each stretch of the grid. It is its own transpose."""
    if not order:
        return columns
    width, smooth = SMOOTHING * order * len(columns), np.empty(columns.shape)
    for first, last in grid.segments:
        smooth[first : last + 1] = blurred(columns[first : last + 1], width)
    return smooth


def learn_scales(features: Features, values: Array, target: Target) -> tuple[Array, Array, float]:
    """The scales in the Matérn kernel and in the linear one, and the former's variance."""
    rows = target.rows[np.argsort(row_squares(values[target.rows]))]  # in any order of the table
    rows = rows[np.linspace(0, len(rows) - 1, min(MOST_ROWS, len(rows))).astype(int)]
    values, noises, response = values[rows], target.noises[rows], target.response[rows]
    free = linalg.orth(np.column_stack([np.ones(len(rows)), target.free[rows]]), 1e-8)
    response = response - free @ (free.T @ response)
    shared = 0.0 if target.groups is None else np.equal.outer(*[target.groups[rows]] * 2) * 1.0
    count, size, shape = len(rows), len(features.start), features.shape
    df = max(count - free.shape[1], 1)
    spreads = np.concatenate([features.spreads, features.spreads, [2.0, 3.0]])
    start = np.concatenate([features.start, features.start + 2 * (features.start < 0), [-1.0, 3.0]])

    def scales(position: Array) -> tuple[Array, Array, float]:
        logs = start + spreads * position / 3
        return np.exp(shape @ logs[:size]), np.exp(shape @ logs[size:-2]), np.exp(logs[-1])

    def deviance(position: Array) -> tuple[float, Array]:
        bent, straight, variance = scales(position)
        placed, linear = values * bent, values * straight
        reach = np.sqrt(5 * squared_distances(placed, placed))
        decay = variance * np.exp(-reach)
        slope = decay * (1 + reach)
        matern = slope + decay * reach**2 / 3
        between = np.exp(start[-2] + spreads[-2] * position[-2] / 3) * shared
        covariance = matern + linear @ linear.T + between
        covariance.flat[:: count + 1] = covariance.diagonal() * (1 + 1e-11) + noises
        factor = cholesky(covariance)
        inverse = linalg.lapack.dpotri(factor, lower=1)[0]
        inverse = inverse + np.tril(inverse, -1).T
        free_factor = cholesky(free.T @ (reached := inverse @ free))
        reached = solve_lower(free_factor, reached.T)
        inverse -= reached.T @ reached
        pulls = inverse @ response
        squares = max(np.vdot(pulls, response), 1e-300)
        value = (
            df * np.log(squares) + 2 * np.log([*factor.diagonal(), *free_factor.diagonal()]).sum()
        )
        inverse -= pulls @ pulls.T * (df / squares)
        slope *= inverse
        by_bent = (
            np.sum(placed * (slope @ placed - slope.sum(axis=1)[:, None] * placed), axis=0) * 10 / 3
        )
        by_straight = 2 * np.sum(linear * (inverse @ linear), axis=0)
        gradient = np.concatenate(
            [
                by_bent @ shape,
                by_straight @ shape,
                [np.sum(inverse * between), np.vdot(inverse, matern)],
            ]
        )
        return (value + position @ position / 9) / 10, (
            gradient * spreads / 3 + 2 * position / 9
        ) / 10

    from scipy.optimize import minimize

    found = minimize(
        deviance,
        0 * start,
        method="L-BFGS-B",
        jac=True,
        bounds=[(-12, 12)] * len(start),
        options={"maxfun": MOST_STEPS, "maxiter": MOST_STEPS},
    )
    return scales(found.x)
