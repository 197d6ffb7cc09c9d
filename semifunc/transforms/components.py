"""Principal components of the training curves, which fill gaps and tell what is unusual.

A gap is filled with its expectation given the row's other points, under a Gaussian model with a
few principal components and isotropic noise. What that model leaves unexplained at the observed
points is interpolated linearly, so a poor model falls back on plain interpolation.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semifunc.linalg import principal_axes, row_products, row_squares
from semifunc.state import Array, stored

MOST_COMPONENTS = 64
NOVELTY_COMPONENTS = 20
NOISE_PROBES = 8
WILD = 3.0
"""A training curve of this novelty is left out of what counts as usual."""


def interpolate_rows(values: Array, points: Array) -> Array:
    """Straight lines across each row's gaps, and constants beyond its ends."""
    missing = np.isnan(values)
    size = len(points)
    index = np.arange(size, dtype=np.int32)
    left = np.maximum.accumulate(np.where(missing, -1, index), axis=1)[missing]
    right = np.minimum.accumulate(np.where(missing, size, index)[:, ::-1], axis=1)[:, ::-1][missing]
    left, right = np.where(left < 0, right, left), np.where(right == size, left, right)
    row, column = np.nonzero(missing)
    reach = points[right] - points[left]
    share = (points[column] - points[left]) / np.where(reach > 0, reach, np.inf)
    filled = values.copy()
    filled[row, column] = values[row, left] * (1 - share) + values[row, right] * share
    return filled


@stored("principal components", "mean axes variances noise rows")
@dataclass(eq=False)
class Components:
    """Probabilistic principal components of curves."""

    mean: Array
    axes: Array
    variances: Array
    noise: float
    rows: int
    """The number of curves behind them, or 0 if that is not known."""

    @classmethod
    def of(cls, curves: Array, most: int) -> Components:
        rows, size = curves.shape
        mean = curves.mean(axis=0)
        centred = curves - mean
        axes, singular = principal_axes(centred, max(1, min(most, size - 1, rows // 3)))
        variances = singular**2 / rows
        rest = (row_squares(centred).mean() - variances.sum()) / (size - len(variances))
        noise = max(rest, 1e-10 * variances[0], 1e-24 * float(mean @ mean), 1e-200)
        return cls(mean, axes, np.maximum(variances, noise), float(noise), rows)

    @classmethod
    def of_incomplete(cls, curves: Array, points: Array) -> Components:
        incomplete = np.isnan(curves).any(axis=1)
        if np.sum(~incomplete) >= min(0.8 * len(curves), 6 * MOST_COMPONENTS):
            return cls.of(curves[~incomplete], MOST_COMPONENTS)
        # Start from the mean's shape, which a straight line misses in a long gap.
        counts = np.sum(~np.isnan(curves), axis=0)
        mean = np.nansum(curves, axis=0) / np.where(counts > 0, counts, np.nan)
        mean = interpolate_rows(mean[None], points)[0]
        filled = mean + interpolate_rows(curves - mean, points)
        for _ in range(6):
            filled[incomplete] = cls.of(filled, MOST_COMPONENTS).fill(curves[incomplete], points)
        return cls.of(filled, MOST_COMPONENTS)

    @cached_property
    def _loadings(self) -> Array:
        """`L`, for which the inverse covariance is `(I - LLᵀ) / noise`."""
        return self.axes * np.sqrt(1 - self.noise / self.variances)

    def _solve(self, missing: Array, right: Array) -> Array:
        """For each row, `(I - AᵀA)⁻¹ right`, where `A` is `L` at the row's missing points."""
        loadings, solved = self._loadings, np.empty_like(right)
        counts, rank = missing.sum(axis=1), loadings.shape[1]
        for count in np.unique(counts):
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, 1 + len(alike) * count * rank // 500_000):
                absent = loadings[np.nonzero(missing[rows])[1].reshape(len(rows), count)]
                across, known = absent.transpose(0, 2, 1), right[rows, :, None]
                # One solution in two forms (Woodbury's identity); take the smaller system.
                if count < rank:
                    known += across @ np.linalg.solve(
                        np.eye(count) - absent @ across, absent @ known
                    )
                else:
                    known = np.linalg.solve(np.eye(rank) - across @ absent, known)
                solved[rows] = known[:, :, 0]
        return solved

    def fill_variance(self, gappy: Array, filled: Array, effect: Callable[[Array], Array]) -> Array:
        """The variance of `effect` over what the gaps might hold, by its slopes at `filled`."""
        if not self.rows:
            return np.zeros(len(gappy))
        missing, here, step = np.isnan(gappy), effect(filled), 1e-3 * np.sqrt(self.variances[0])
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (NOISE_PROBES, len(self.mean)))
        along, noise = (
            np.column_stack([effect(filled + missing * (step * way)) - here for way in ways]) / step
            for ways in (self._loadings.T, signs / np.sqrt(NOISE_PROBES))
        )
        variance = self.noise * (
            row_products(along, self._solve(missing, along)) + row_squares(noise)
        )
        # Filling is a regression on the other points, which errs more on curves that it has not
        # seen.
        used = np.minimum((~missing).sum(axis=1), row_squares(self._loadings).sum())
        return variance * (self.rows + used) / (self.rows - used)

    def fill(self, curves: Array, points: Array) -> Array:
        missing, centred = np.isnan(curves), curves - self.mean
        scores = self._solve(missing, np.where(missing, 0.0, centred) @ self._loadings)
        expected = scores @ self._loadings.T
        guess = self.mean + expected + interpolate_rows(centred - expected, points)
        return np.where(missing, guess, curves)

    def departures(self, curves: Array) -> tuple[Array, Array]:
        """Hotelling's T² and the residual Q, each relative to its average."""
        centred = curves - self.mean
        scores = centred @ self.axes
        residual = np.mean((centred - scores @ self.axes.T) ** 2, axis=1) / self.noise
        return np.mean(scores**2 / self.variances, axis=1), residual

    def distance(self, curves: Array) -> Array:
        return np.sqrt(np.add(*self.departures(curves)))


@stored("novelty", "typical usual_distance")
@dataclass(eq=False)
class Novelty:
    """How far curves lie from the training ones. It is learned from `sample` on first use."""

    typical: Components | None = None
    usual_distance: float = 1.0
    sample: Array | None = None

    def of_new(self, curves: Array) -> Array:
        return self.for_saving().typical.distance(curves) / self.usual_distance  # type: ignore[union-attr]

    def of_training(self, curves: Array) -> Array:
        """As if left out: a curve is too close to components that it helped to find."""
        return self.for_saving()._held_out(curves) / self.usual_distance

    def _held_out(self, curves: Array) -> Array:
        return np.sqrt(self._departures(curves).sum(axis=1))

    def departures_of_training(self, curves: Array) -> Array:
        """The same in two columns: T² and Q."""
        return self.for_saving()._departures(curves)

    def _departures(self, curves: Array) -> Array:
        places = np.searchsorted(self._marks, row_squares(curves - self._centre))
        departures = np.empty((len(curves), 2))
        for fold, components in enumerate(self._folds):
            own = places % 5 == fold
            departures[own] = np.column_stack(components.departures(curves[own]))
        return departures

    def for_saving(self) -> Novelty:
        curves = self.sample
        while self.typical is None and curves is not None:
            most = min(NOVELTY_COMPONENTS, len(curves) // 5, curves.shape[1] // 2)
            # Folds by the distance from the mean, so that any curve can find its own again.
            self._centre = curves.mean(axis=0)
            sizes = row_squares(curves - self._centre)
            ordered = np.sort(sizes)
            apart = np.diff(ordered) > 1e-9 * ordered[1:]
            self._marks = ((ordered[1:] + ordered[:-1]) / 2)[apart]
            folds = np.searchsorted(self._marks, sizes) % 5
            others = [curves[folds != fold] for fold in range(5)]
            self._folds = [Components.of(rest if len(rest) else curves, most) for rest in others]
            distances = self._held_out(curves)
            self.usual_distance = float(np.quantile(distances, 0.95, method="lower")) or 1.0
            wild = distances > WILD * self.usual_distance
            if wild.any() and curves is self.sample:
                curves = curves[~wild]
            else:
                self.typical = Components.of(curves, most)
        return self
