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

from semifunc.linalg import eigen, principal_axes, row_squares
from semifunc.state import Array, stored
from semifunc.transforms.cells import MissingCells, interpolate_rows

MOST_COMPONENTS = 64
NOVELTY_COMPONENTS = 20
NOISE_PROBES = 8
EARLY_ROWS = 512
ROUNDS = 5
FEW_GAPS = 20
TABULATED_POINTS = 1_000
WILD = 3.0
"""A training curve of this novelty is left out of what counts as usual."""

Moves = Callable[[Array, Array], Array]
"""From directions as columns, and the cells that follow them, to each row's prediction's slopes."""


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
    def of(cls, curves: Array, most: int, unseen: Array | None = None) -> Components:
        """`unseen` are rows whose cross-products the curves lack, because gaps were filled."""
        rows, size = curves.shape
        mean = curves.mean(axis=0)
        centred = curves - mean if unseen is None else np.vstack([curves - mean, unseen])
        count = max(1, min(most, size - 1, rows // 3))
        if size < min(rows, 3 * count):  # variances that this loses are below the least noise
            squares, axes = (part[..., ::-1][..., :count] for part in eigen(centred.T @ centred))
            axes, variances = np.ascontiguousarray(axes), np.maximum(squares, 0) / rows
        else:
            axes, singular = principal_axes(centred, count)
            variances = singular**2 / rows
        rest = (row_squares(centred).sum() / rows - variances.sum()) / (size - len(variances))
        noise = max(rest, 1e-10 * variances[0], 1e-24 * float(mean @ mean), 1e-200)
        return cls(mean, axes, np.maximum(variances, noise), float(noise), rows)

    @classmethod
    def of_incomplete(cls, curves: Array, points: Array) -> Components:
        incomplete = np.isnan(curves).any(axis=1)
        if np.sum(~incomplete) >= min(0.8 * len(curves), 6 * MOST_COMPONENTS):
            return cls.of(curves[~incomplete], MOST_COMPONENTS)
        # Start from the mean's shape, which a straight line misses in a long gap.
        counts = np.sum(~np.isnan(curves), axis=0)
        sums = np.fmax(curves, 0).sum(axis=0) + np.fmin(curves, 0).sum(axis=0)
        mean = sums / np.where(counts > 0, counts, np.nan)
        mean = interpolate_rows(mean[None], points)[0]
        # The early rounds need only some rows, taken in an order that is not the table's.
        order = np.argsort(
            np.where(np.isnan(curves), mean, curves) @ (2 + np.cos(np.arange(len(mean))))
        )
        some = curves[order[:: 1 + len(curves) // EARLY_ROWS]]
        cells, filled = MissingCells(some), mean + interpolate_rows(some - mean, points)
        learned = cls.of(filled, MOST_COMPONENTS)
        for _ in range(ROUNDS):
            unseen = learned._filling_errors(some, points, cells)
            learned = cls.of(learned.fill(some, points, cells), MOST_COMPONENTS, unseen)
        if len(some) == len(curves):
            return learned
        unseen = learned._filling_errors(some, points, cells) * np.sqrt(len(curves) / len(some))
        return cls.of(learned.fill(curves, points), MOST_COMPONENTS, unseen)

    def _filling_errors(self, gappy: Array, points: Array, cells: MissingCells) -> Array:
        """How filling would miss curves that are drawn from this model, and have the same gaps.

        Filled values vary less than real ones. Without these errors, as the EM algorithm adds them,
        the smaller components shrink from round to round, and β swings wildly along them.
        """
        # The covariance's symmetric root makes the draws independent of the axes' signs.
        white = np.random.default_rng(0).standard_normal(gappy.shape)
        beyond_noise = white @ self.axes * (np.sqrt(self.variances) - np.sqrt(self.noise))
        drawn = self.mean + np.sqrt(self.noise) * white + beyond_noise @ self.axes.T
        return drawn - self.fill(np.where(np.isnan(gappy), np.nan, drawn), points, cells)

    @cached_property
    def _loadings(self) -> Array:
        """`L`, for which the inverse covariance is `(I - LLᵀ) / noise`."""
        return self.axes * np.sqrt(1 - self.noise / self.variances)

    @cached_property
    def _precision(self) -> Array:
        return np.eye(len(self.mean)) - self._loadings @ self._loadings.T

    def _solve(self, cells: MissingCells, right: Array) -> Array:
        """For each row, `(I - AAᵀ)⁻¹ right`, where `A` is `L` at the row's missing points."""
        (size, rank), solved = self._loadings.shape, np.empty_like(right)
        few = FEW_GAPS if size <= TABULATED_POINTS and len(cells.counts) > FEW_GAPS else 0
        if few:
            cells.solve_few(self._precision, right, few, solved)
        for own in cells.alike(few + 1, 500_000 // rank):
            absent, known = self._loadings[cells.columns[own]], right[own, None]
            across = absent.transpose(0, 2, 1)
            # One solution in two forms (Woodbury's identity); take the smaller system.
            if (count := own.shape[1]) < rank:
                known = np.linalg.solve(np.eye(count) - absent @ across, known)
            else:
                known += absent @ np.linalg.solve(np.eye(rank) - across @ absent, across @ known)
            solved[own] = known[:, :, 0]
        return solved

    def _expected(self, centred: Array) -> Array:
        if len(self.mean) < 2 * self._loadings.shape[1]:
            return centred @ self._smoother
        return centred @ self._loadings @ self._loadings.T

    @cached_property
    def _smoother(self) -> Array:
        return self._loadings @ self._loadings.T

    def fill_variance(self, gappy: Array, moves: Moves) -> Array:
        """The variance of a prediction over what the gaps might hold."""
        if not self.rows:
            return np.zeros(len(gappy))
        missing, cells, size = np.isnan(gappy), MissingCells(gappy), np.sqrt(self.variances[0])
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (NOISE_PROBES, len(self.mean)))
        ways = np.hstack([self._loadings, signs.T / np.sqrt(NOISE_PROBES)])
        slopes = moves(ways * size, missing) / size
        reach = (slopes[:, :-NOISE_PROBES] @ self._loadings.T).take(cells.flat)
        row = cells.flat // cells.shape[1]
        through = np.bincount(row, reach * self._solve(cells, reach), len(gappy))
        variance = self.noise * (row_squares(slopes) + through)
        # Filling is a regression on the other points, which errs more on curves it has not seen.
        used = np.minimum((~missing).sum(axis=1), row_squares(self._loadings).sum())
        return variance * (self.rows + used) / (self.rows - used)

    def fill(self, curves: Array, points: Array, cells: MissingCells | None = None) -> Array:
        filled = np.array(curves, order="C")
        cells, centred = cells or MissingCells(filled), filled - self.mean
        centred.ravel()[cells.flat] = 0.0
        guess = self._solve(cells, self._expected(centred).take(cells.flat))
        centred.ravel()[cells.flat] = guess
        centred -= self._expected(centred)
        guess += self.mean.take(cells.columns) + cells.bridge(centred, points)
        filled.ravel()[cells.flat] = guess
        return filled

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
