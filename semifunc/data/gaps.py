"""What is done about a curve's missing points, and what the training curves teach about curves.

A gap is filled with its expectation given the row's other points, under a Gaussian model with a
few principal components and isotropic noise. What that model leaves unexplained at the observed
points is interpolated linearly, so a poor model falls back on plain interpolation.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from semifunc.data.grid import Grid
from semifunc.linalg import Banded, principal_axes, row_squares
from semifunc.state import Array, Plain

GAP_RULES = ("fill", "outside", "drop")
MOST_COMPONENTS = 64
NOVELTY_COMPONENTS = 20


def observed_span(observed: Array) -> tuple[Array, Array]:
    """The first and the last observed index of each row."""
    return observed.argmax(axis=1), observed.shape[1] - 1 - observed[:, ::-1].argmax(axis=1)


def usable(incomplete: Array, grid: Grid, rule: str) -> Array:
    """Which of these incomplete rows the rule can still use."""
    observed = ~np.isnan(incomplete)
    if rule != "fill":
        return np.any(observed, axis=1) & (rule == "outside")
    first, last = observed_span(observed)
    covered = np.append(0, np.cumsum(grid.steps))
    return observed.any(axis=1) & (covered[last] - covered[first] >= covered[-1] * (0.5 - 1e-9))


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


@dataclass(eq=False)
class CurveModel(Plain):
    """Probabilistic principal components of curves."""

    mean: Array
    axes: Array
    variances: Array
    noise: float

    @classmethod
    def of(cls, curves: Array, most: int) -> CurveModel:
        rows, size = curves.shape
        mean = curves.mean(axis=0)
        centred = curves - mean
        axes, singular = principal_axes(centred, max(1, min(most, size - 1, rows // 3)))
        variances = singular**2 / rows
        rest = (row_squares(centred).mean() - variances.sum()) / (size - len(variances))
        noise = max(rest, 1e-10 * variances[0], 1e-24 * float(mean @ mean), 1e-200)
        return cls(mean, axes, np.maximum(variances, noise), float(noise))

    @classmethod
    def of_incomplete(cls, curves: Array, points: Array) -> CurveModel:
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

    def fill(self, curves: Array, points: Array) -> Array:
        missing = np.isnan(curves)
        centred = curves - self.mean
        loadings = self.axes * np.sqrt(1 - self.noise / self.variances)
        scores = np.where(missing, 0.0, centred) @ loadings
        counts, rank = missing.sum(axis=1), loadings.shape[1]
        for count in np.unique(counts):
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, 1 + len(alike) * count * rank // 500_000):
                absent = loadings[np.nonzero(missing[rows])[1].reshape(len(rows), count)]
                across, known = absent.transpose(0, 2, 1), scores[rows, :, None]
                # One solution in two forms (Woodbury's identity); take the smaller system.
                if count < rank:
                    known += across @ np.linalg.solve(
                        np.eye(count) - absent @ across, absent @ known
                    )
                else:
                    known = np.linalg.solve(np.eye(rank) - across @ absent, known)
                scores[rows] = known[:, :, 0]
        expected = scores @ loadings.T
        guess = self.mean + expected + interpolate_rows(centred - expected, points)
        return np.where(missing, guess, curves)

    def distance(self, curves: Array) -> Array:
        """Hotelling's T² and the residual Q, each relative to its average, in one distance."""
        centred = curves - self.mean
        scores = centred @ self.axes
        residual = np.mean((centred - scores @ self.axes.T) ** 2, axis=1) / self.noise
        return np.sqrt(np.mean(scores**2 / self.variances, axis=1) + residual)


@dataclass(eq=False)
class CurveSpace(Plain):
    """Makes one variable's curves complete, and measures how unusual they are.

    Both models are learned from `sample` on first use, since most fits need neither.
    """

    grid: Grid
    gaps: str
    deriv: int
    sample: Array | None
    filler: CurveModel | None = None
    typical: CurveModel | None = None
    usual_distance: float = 1.0

    def complete(self, values: Array, incomplete: Array) -> Array:
        """The curves as terms see them: without gaps, and differentiated if that was asked."""
        rows = np.flatnonzero(incomplete)
        gappy = values[rows]
        if len(rows):
            values = values.copy()
            if self.gaps == "outside":
                values[rows] = self._extended(gappy)
            else:
                values[rows] = self._filler().fill(gappy, self.grid.points)
        if self.deriv:
            values = (self._derivative @ values.T).T
        if len(rows) and self.gaps == "outside":
            values[rows] *= self._share_of_weight(gappy)
        return values

    def novelty(self, complete: Array) -> Array:
        return self._typical().distance(complete) / self.usual_distance

    def for_saving(self) -> CurveSpace:
        self._typical()
        return replace(self, sample=None, filler=self._filler() if self.gaps == "fill" else None)

    @cached_property
    def _derivative(self) -> Banded:
        return self.grid.derivative(self.deriv)

    def _extended(self, gappy: Array) -> Array:
        """Rows continued along their end slopes, so that differences at the ends are sound."""
        points = self.grid.points
        filled = interpolate_rows(gappy, points)
        if self.deriv:
            row = np.arange(len(gappy))
            slopes = np.diff(filled) / np.diff(points)
            first, last = observed_span(~np.isnan(gappy))
            before = slopes[row, np.minimum(first, len(points) - 2), None]
            filled += np.minimum(points - points[first, None], 0) * before
            filled += np.maximum(points - points[last, None], 0) * slopes[row, last - 1, None]
        return filled

    def _share_of_weight(self, gappy: Array) -> Array:
        """The part of each point's quadrature weight that lies within its row's observed span."""
        first, last = observed_span(~np.isnan(gappy))
        step = np.arange(len(self.grid.steps))
        inside = self.grid.steps * ((step >= first[:, None]) & (step < last[:, None]))
        sides = np.pad(inside, ((0, 0), (1, 1)))
        return (sides[:, 1:] + sides[:, :-1]) / 2 / self.grid.weights

    def _filler(self) -> CurveModel:
        if self.filler is None:
            assert self.sample is not None
            self.filler = CurveModel.of_incomplete(self.sample, self.grid.points)
        return self.filler

    def _typical(self) -> CurveModel:
        if self.typical is None:
            assert self.sample is not None
            curves = self.complete(self.sample, np.any(np.isnan(self.sample), axis=1))
            # Held-out distances set the scale: a curve is too close to a model that it helped fit.
            most = min(NOVELTY_COMPONENTS, len(curves) // 5, curves.shape[1] // 2)
            order = np.argsort(row_squares(curves - curves.mean(axis=0)))
            distances = [
                CurveModel.of(np.delete(curves, order[fold::5], axis=0), most).distance(
                    curves[order[fold::5]]
                )
                for fold in range(min(5, len(curves)))
            ]
            self.usual_distance = float(np.quantile(np.concatenate(distances), 0.95)) or 1.0
            self.typical = CurveModel.of(curves, most)
        return self.typical
