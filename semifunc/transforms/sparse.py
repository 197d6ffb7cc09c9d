"""Curves seen at a few noisy points each, replaced by their conditional expectations.

A curve is a smooth mean plus a few smooth components with normal scores, and is observed with
independent noise. All of that is estimated by EM. Each function has a roughness penalty of its own,
set by its marginal likelihood, which also makes the components that are not needed vanish.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from semifunc.data.resample import OnGrid
from semifunc.data.sources import RaggedCurves
from semifunc.linalg import row_kronecker, row_products
from semifunc.state import Array, stored
from semifunc.transforms.components import Moves
from semifunc.transforms.gaps import GapRule

FUNCTIONS = 16
COMPONENTS = 7
MOST_ITERATIONS = 150


@stored("sparse model", "mean loadings noise")
@dataclass(eq=False)
class SparseModel:
    mean: Array
    loadings: Array
    """Grid points × components, whose scores have a variance of one."""
    noise: float

    def posterior(self, gappy: Array) -> tuple[Array, Array]:
        """Each row's expected scores, and their covariance."""
        seen, count = ~np.isnan(gappy), self.loadings.shape[1]
        outer = row_kronecker([self.loadings] * 2)
        information = (seen @ outer).reshape(-1, count, count) / self.noise
        covariances = np.linalg.inv(np.eye(count) + information)
        pulls = np.where(seen, gappy - self.mean, 0.0) @ self.loadings / self.noise
        return np.einsum("ijk,ik->ij", covariances, pulls), covariances

    @classmethod
    def of(cls, gappy: Array, points: Array) -> SparseModel:
        seen, (centre, spread) = ~np.isnan(gappy), (np.nanmean(gappy), np.nanstd(gappy) or 1.0)
        gappy = (gappy - centre) / spread
        values, (basis, roughness) = np.where(seen, gappy, 0.0), _smooth_functions(points)
        size, count = len(roughness), min(COMPONENTS, len(roughness))
        grams, pulls = seen @ row_kronecker([basis] * 2), values @ basis
        weights = np.hstack([np.zeros((size, 1)), np.eye(size, count) / (1 + np.arange(count)) / 2])
        pooled = grams.sum(axis=0).reshape(size, size) + np.diag(roughness)
        weights[:, 0] = np.linalg.solve(pooled, pulls.sum(axis=0))
        penalties, noise, fitted = np.full(count + 1, 1e-2), 0.3, np.zeros((len(values), size))
        for _ in range(MOST_ITERATIONS):
            functions = basis @ weights
            scores, covariances = cls(functions[:, 0], functions[:, 1:], noise).posterior(gappy)
            scores = np.column_stack([np.ones(len(scores)), scores])
            moments = scores[:, :, None] * scores[:, None]
            moments[:, 1:, 1:] += covariances
            normal = moments.reshape(len(scores), -1).T @ grams
            normal = normal.reshape(count + 1, count + 1, size, size).transpose(0, 2, 1, 3)
            normal, right = normal.reshape((count + 1) * size, -1), (scores.T @ pulls).ravel()
            prior = np.outer(penalties, roughness).ravel()
            inverse = linalg.inv(normal / noise + np.diag(prior), check_finite=False)
            flat = inverse @ right / noise
            weights = flat.reshape(-1, size).T
            edf = (1 - prior * inverse.diagonal()).reshape(-1, size).sum(axis=1)
            rss = np.sum(values**2) - flat @ (2 * right - normal @ flat)
            noise = max(rss / max(seen.sum() - edf.sum(), 1.0), 1e-8)
            penalties = np.clip(edf / (roughness @ weights**2 + 1e-12), 1e-8, 1e8)
            before, fitted = fitted, scores @ weights.T
            # Giving the scores their own mean and covariance, and undoing that, speeds EM up.
            root = np.linalg.cholesky(moments.mean(axis=0))
            weights = weights @ root
            if np.mean((fitted - before) ** 2) * size < 1e-6 * max(noise, 1e-3):
                break
        functions = spread * basis @ weights
        return cls(centre + functions[:, 0], functions[:, 1:], float(noise * spread**2))


def _smooth_functions(points: Array) -> tuple[Array, Array]:
    """A constant, a line, a parabola and cosines, whose roughness grows as a spline's does."""
    unit = (points - points[0]) / np.ptp(points)
    waves = np.arange(1, max(min(FUNCTIONS, len(points)) - 2, 1))
    powers = [np.ones_like(unit), 2 * unit - 1, 6 * unit * (unit - 1) + 1]
    functions = np.column_stack([*powers, np.cos(np.pi * np.outer(unit, waves))])
    return functions, np.concatenate([[0.1, 1.0, 3.0], waves**4.0])


@stored("sparse gaps", "learned")
@dataclass(eq=False)
class Sparse(GapRule):
    name = "sparse"
    done = "Used the sparse points to estimate"
    takes_any_span = True

    learned: SparseModel | None = None

    @staticmethod
    def placed(view: OnGrid) -> OnGrid:
        """Each observation goes to the nearest point. Those that meet there are averaged."""
        grid, (row, points, values) = view.grid, view.curves.listed()
        place = np.searchsorted((grid.points[1:] + grid.points[:-1]) / 2, points)
        near = np.abs(points - grid.points[place]) <= grid.spacing[place]
        near &= ~np.isnan(view.blanked(values))
        slots, own = np.unique((row * len(grid.points) + place)[near], return_inverse=True)
        means = np.bincount(own, values[near]) / np.bincount(own)
        row, place = np.divmod(slots, len(grid.points))
        curves = RaggedCurves.of(len(view.curves), row, grid.points[place], means)
        return OnGrid(curves, grid, True, False, False)

    @staticmethod
    def usable(gappy: Array, grid: object) -> Array:
        return np.any(~np.isnan(gappy), axis=1)

    @property
    def model(self) -> SparseModel:
        if self.learned is None:
            assert self.sample is not None
            self.learned = SparseModel.of(self.sample, self.grid.points)
        return self.learned

    def close(self, values: Array, incomplete: Array) -> Array:
        """Complete rows too have their noise taken out."""
        return self.model.mean + self.model.posterior(values)[0] @ self.model.loadings.T

    def error_variance(self, gappy: Array, moves: Moves) -> Array:
        covariances = self.model.posterior(gappy)[1]
        slopes = moves(self.model.loadings, np.ones(gappy.shape))
        return row_products(np.einsum("ijk,ik->ij", covariances, slopes), slopes)

    def for_saving(self) -> Sparse:
        return replace(self, learned=self.model)
