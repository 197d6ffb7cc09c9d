"""A problem with a block of indicator columns that are too many to be dense.

Their Gram matrix `D` is diagonal, and their penalty `Q` diagonal (random intercepts) or tridiagonal
(a series in time). Eliminating them, at a cost linear in their number, leaves a dense problem.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from semifunc.linalg import checked, row_products
from semifunc.solver.problem import Covariance, Problem, Solution
from semifunc.solver.trial import Partialled, TrialFit, X, Y
from semifunc.state import Array

MOST_NODES = 48
RUN = 1_024


class Elimination:
    """`D + Q`, factored."""

    def __init__(self, weights: Array, bands: tuple[Array, Array | None, float]) -> None:
        self.diagonal, beside, log_prior = bands
        self.beside = np.zeros(len(weights) - 1) if beside is None else beside
        self.total = total = weights + self.diagonal
        self.pivots, self.multipliers, info = lapack.dpttrf(total, self.beside)
        backward, _, other_info = lapack.dpttrf(total[::-1], self.beside[::-1])
        variances = 1 / (checked(self.pivots, info + other_info) + backward[::-1] - total)
        self.inverse = np.array([variances, np.append(-self.multipliers * variances[1:], 0.0)])
        """The diagonal of its inverse, and the next."""
        self.log_determinant = float(np.log(self.pivots).sum()) - log_prior

    def solve(self, columns: Array) -> Array:
        return checked(*lapack.dpttrs(self.pivots, self.multipliers, columns))

    def explained(self, columns: Array) -> Array:
        """`columns.T @ solve(columns)`, in runs of levels that stay in the processor's cache."""
        total, carried = np.zeros((columns.shape[1],) * 2), np.zeros(columns.shape[1])
        for start in range(0, len(columns), RUN):
            own, links = slice(start, start + RUN), slice(start, start + RUN - 1)
            run, diagonal = columns[own].copy(), self.total[own].copy()
            run[0] -= carried  # what eliminating the earlier runs leaves of its first level
            diagonal[0] = self.pivots[start]
            total += _cyclic_reduction(diagonal, self.beside[links], run)
            if own.stop < len(columns):
                reach = np.cumprod(-self.multipliers[own][::-1])[::-1]
                carried = -np.where(np.abs(reach) > 1e-100, reach, 0.0) @ run
        return total

    def penalise(self, columns: Array) -> Array:
        """`Q @ columns`."""
        product = self.diagonal[:, None] * columns
        product[1:] += self.beside[:, None] * columns[:-1]
        product[:-1] += self.beside[:, None] * columns[1:]
        return product


def _cyclic_reduction(diagonal: Array, beside: Array, columns: Array) -> Array:
    """`columnsᵀ T⁻¹ columns` for a tridiagonal `T`, by eliminating every other level at once."""
    scaled, done = np.empty(columns.shape), 0
    while len(columns):
        pivots, gone, count = diagonal[::2], columns[::2], len(columns) // 2
        np.multiply(gone, pivots[:, None] ** -0.5, out=scaled[done : done + len(gone)])
        done, before, after = done + len(gone), beside[::2], beside[1::2]
        left, right = before / pivots[:count], after / pivots[1:]
        columns = columns[1::2] - left[:, None] * gone[:count]
        columns[: len(right)] -= right[:, None] * gone[1:]
        diagonal = diagonal[1::2] - left * before
        diagonal[: len(right)] -= right * after
        beside = -right[: max(count - 1, 0)] * before[1:]
    return scaled.T @ scaled


@dataclass(kw_only=True)
class LevelProblem(Problem):
    weights: Array
    """The diagonal of `D`."""
    sums: Array
    """The levels' cross-products with the columns of `gram`."""

    @property
    def differenced(self) -> slice:
        return self.penalties.blocks[-1].parameters

    def information(self, columns: slice) -> Array:
        return self.weights if columns.start >= len(self.active) else super().information(columns)

    def trial(self, position: Array) -> TrialFit:
        key = position[self.differenced].tobytes()
        if key not in self._recent:
            if len(self._recent) > 8:
                self._recent.clear()
            self._recent[key] = self._partialled_at(position)
        return TrialFit(self._recent[key], self.penalties, position)

    def dense(self, position: Array) -> Problem:
        return self._less(self._eliminate(position).explained(self.sums))

    def penalty(self, position: Array, coefficients: Array) -> float:
        return super().penalty(position, coefficients) + self.level_cost(position, coefficients)[0]

    def solve(self, position: Array) -> Solution:
        elimination = self._eliminate(position)
        solved = elimination.solve(self.sums)
        dense = self._less(self.sums.T @ solved).solve(position)
        slopes, root = solved[:, X], dense.covariance.root
        spread, residual = slopes @ root, (slopes - self.sums[:, X] / self._positive) @ root
        edf = self.weights * (elimination.inverse[0] + row_products(spread, residual))
        return Solution(
            np.append(dense.coefficients, solved[:, Y] - slopes @ dense.coefficients),
            np.append(dense.edf, edf),
            dense.precision,
            Covariance(root, None, np.ascontiguousarray(slopes), elimination.inverse),
        )

    def seen_by(self, columns: slice, position: Array) -> tuple[Problem, Array, Array]:
        """The levels' cross-products with themselves are given as their diagonal."""
        if columns.start < len(self.active):
            return super().seen_by(columns, position)
        return self._less(0.0), self.sums, self.weights

    def level_cost(self, position: Array, coefficients: Array) -> tuple[float, float]:
        """The levels' own penalty, and their part of the log determinant."""
        own, elimination = coefficients[len(self.active) :], self._eliminate(position)
        return float(own @ elimination.penalise(own[:, None])[:, 0]), elimination.log_determinant

    def level_penalty(self, position: Array) -> Array:
        """The levels' penalty, as they follow the dense coefficients: a quadratic form in those."""
        elimination = self._eliminate(position)
        slopes = elimination.solve(self.sums[:, X])
        return slopes.T @ elimination.penalise(slopes)

    def _eliminate(self, position: Array) -> Elimination:
        block = self.penalties.blocks[-1]
        return Elimination(self.weights, block.penalty.bands(position[block.parameters]))

    def _less(self, explained: Array | float) -> Problem:
        own: Any = {field.name: getattr(self, field.name) for field in fields(Problem)}
        return Problem(**own | {"gram": self.gram - explained, "magnitudes": self.gram.diagonal()})

    def _partialled_at(self, position: Array) -> Partialled:
        elimination = self._eliminate(position)
        is_error, penalty = self.penalties.blocks[-1].penalty.is_error, None
        if is_error:
            explained = elimination.explained(self.sums)
        elif elimination.beside.any() or np.ptp(elimination.diagonal):
            solved = elimination.solve(self.sums)
            explained, penalty = self.sums.T @ solved, solved.T @ elimination.penalise(solved)
        else:
            nodes, grams = self._pooled
            shares = nodes / (nodes + elimination.diagonal[0])
            explained, penalty = np.tensordot([shares, shares * (1 - shares)], grams, 1)
        partialled = self._less(explained).partialled(penalty)
        partialled.log_determinant += elimination.log_determinant
        partialled.edf += 0.0 if is_error else self.weights @ elimination.inverse[0]
        return partialled

    @cached_property
    def _recent(self) -> dict[bytes, Partialled]:
        return {}

    @cached_property
    def _positive(self) -> Array:
        return np.where(self.weights > 0, self.weights, 1.0)[:, None]

    @cached_property
    def _pooled(self) -> tuple[Array, Array]:
        """Levels of one weight respond alike to a plain ridge, so a search can pool them.

        That is exact for a few distinct weights, and otherwise interpolates in the log weight.
        """
        logs = np.log(np.maximum(self.weights, 1e-6 * self.weights.max()))
        nodes = np.unique(logs)
        if len(nodes) > MOST_NODES:
            nodes = np.linspace(nodes[0], nodes[-1], MOST_NODES)
        places, grams = np.interp(logs, nodes, np.arange(len(nodes))), []
        for number in range(len(nodes)):
            shares = 1 - np.abs(places - number)
            near = np.flatnonzero(shares > 0)
            scaled = self.sums[near] * np.sqrt(shares[near, None] / self._positive[near])
            grams.append(scaled.T @ scaled)
        return np.exp(nodes), np.array(grams)
