"""GCV, UBRE and REML as functions of the log penalties ρ, all on the scale of -2 log likelihood.

With the free columns regressed out, `Λ` the diagonal penalty and `G`, `g` the cross-products,
everything follows from `W = (I + Λ^-½ G Λ^-½)⁻¹` and the whitened coefficients `u = W Λ^-½ g`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from semifunc.linalg import cholesky, invert_lower, row_squares
from semifunc.solver.problem import EPSILON, Problem
from semifunc.state import Array

SCAN_STEP = 0.7
SCAN_REACH = 25.0
"""How far in ρ one eigendecomposition stays accurate."""


@dataclass(frozen=True)
class Method:
    name: str
    gamma: float = 1.0

    def score(
        self, problem: Problem, n_free: int, misfit: Array | float, edf: Array | float
    ) -> Array:
        """Without REML's log determinant. `misfit` is the RSS, for REML with the penalty added."""
        count, scale = problem.count, problem.scale
        room = np.maximum(count - self.inflation(problem, n_free) * edf, 1e-100)
        if scale is not None:
            fit = misfit / scale + (2 * self.gamma * edf if self.name == "gcv" else 0.0)
        elif self.name == "gcv":
            fit = count * (np.log(misfit) - 2 * np.log(room))
        else:
            fit = (count - n_free) * np.log(misfit)
        # This barrier keeps a fraction of a degree of freedom for the scale, and is otherwise nil.
        return np.where(room > 1e-100, fit + 1 / room**2, np.inf)

    def inflation(self, problem: Problem, n_free: int) -> float:
        return min(self.gamma, problem.count / (n_free + 1)) if self.name == "gcv" else 1.0

    def slopes(self, problem: Problem, n_free: int, misfit: float, edf: float) -> tuple[float, ...]:
        """The score's first and second derivatives in `misfit`, then in `edf`."""
        count, gamma = problem.count, self.inflation(problem, n_free)
        room = count - gamma * edf
        first, second = 2 * gamma / room**3, 6 * gamma**2 / room**4
        if problem.scale is not None:
            return 1 / problem.scale, 0.0, first + 2 * self.gamma * (self.name == "gcv"), second
        if self.name == "gcv":
            first, second = (
                first + 2 * count * gamma / room,
                second + 2 * count * (gamma / room) ** 2,
            )
        else:
            count -= n_free
        return count / misfit, -count / misfit**2, first, second


REML = Method("reml")


class PenaltyMultiples:
    """The effect of multiplying one group's penalty by each of `ratios`.

    That is a low-rank update of `W`, diagonal in the eigenvectors of the group's own `block` of it.
    `shrink` and `update` have a row for each eigenvector and a column for each ratio.
    """

    def __init__(self, block: Array, ratios: Array) -> None:
        values, self.vectors, _ = lapack.dsyevd(block)
        self.values, self.ratios = np.minimum(np.maximum(values, 0.0), 1.0)[:, None], ratios
        self.shrink = 1 / (1 - self.values + self.values * ratios)
        self.update = self.shrink * (ratios - 1)

    def log_determinant_change(self) -> Array:
        return -np.log(self.shrink * self.ratios).sum(axis=0)


class Criterion:
    """A method's score as a function of the log penalties of the groups in `searched`."""

    def __init__(
        self, problem: Problem, method: Method, penalties: Array, searched: list[int]
    ) -> None:
        self.problem, self.method = problem, method
        columns, matrix, self.constant = problem.without_free()
        self.n_free = len(problem.free_columns())
        self.gram, self.cross, self.total = matrix[:-1, :-1], matrix[-1, :-1], matrix[-1, -1]
        self.floor = 100 * EPSILON * abs(problem.gram[-1, -1]) + 1e-200
        groups = problem.groups[columns]
        self.members = (groups[:, None] == np.array(searched, int)) * 1.0
        self.fixed = np.where(self.members.any(axis=1), 0.0, np.log(penalties)[groups])

    def at(self, position: Array) -> Evaluation:
        return Evaluation(self, position)


class Evaluation:
    def __init__(self, criterion: Criterion, position: Array) -> None:
        self.criterion, self.position = criterion, position
        spreads = np.exp(-0.5 * (criterion.fixed + criterion.members @ position))
        matrix = criterion.gram * spreads * spreads[:, None]
        matrix.flat[:: len(matrix) + 1] += 1.0
        try:
            factor = cholesky(matrix.T)
        except np.linalg.LinAlgError:
            self.value, self.factored = math.inf, False
            return
        self.factored = True
        self.root = invert_lower(factor)
        half = self.root @ (criterion.cross * spreads)
        self.whitened = half @ self.root
        self.penalised_rss = criterion.total - half @ half
        self.log_determinant = 2 * np.log(factor.diagonal()).sum() + criterion.constant
        self.edf = criterion.n_free + len(matrix) - row_squares(self.root).sum()
        penalty = self.whitened @ self.whitened
        self.misfit = self._misfit(self.penalised_rss, penalty)
        self.value = float(self._score(self.misfit, self.edf, self.log_determinant))

    def _misfit(self, penalised_rss: Array, penalty: Array | float) -> Array:
        misfit = penalised_rss - penalty if self.criterion.method.name == "gcv" else penalised_rss
        if self.criterion.problem.scale is not None:
            return misfit
        return np.maximum(misfit, 0.0) + self.criterion.floor

    def _score(self, misfit: Array, edf: Array, log_determinant: Array) -> Array:
        criterion = self.criterion
        score = criterion.method.score(criterion.problem, criterion.n_free, misfit, edf)
        return score + log_determinant if criterion.method.name == "reml" else score

    @cached_property
    def inverse(self) -> Array:
        return self.root.T @ self.root

    def derivatives(self) -> tuple[Array, Array]:
        criterion, inverse, whitened = self.criterion, self.inverse, self.whitened
        members = criterion.members
        squares = (inverse * inverse) @ members
        overlaps = members.T @ squares
        traces = inverse.diagonal() @ members
        edf_first = squares.sum(axis=0) - traces
        third = members.T @ ((inverse.T @ inverse) * inverse) @ members
        edf_second = np.diag(edf_first) + 2 * (overlaps - third)

        own = members * whitened[:, None]
        moved = inverse @ own
        if criterion.method.name == "reml":
            first = whitened @ own
            second = np.diag(first) - 2 * own.T @ moved
            gradient, hessian = traces - members.sum(axis=0), np.diag(traces) - overlaps
        else:
            first = 2 * whitened @ moved
            mixed = (members * (inverse @ whitened)[:, None]).T @ moved
            second = np.diag(first) + 2 * ((own - moved).T @ moved - mixed - mixed.T)
            gradient = hessian = np.zeros(())

        by_misfit, by_misfit2, by_edf, by_edf2 = criterion.method.slopes(
            criterion.problem, criterion.n_free, float(self.misfit), self.edf
        )
        gradient = gradient + by_misfit * first + by_edf * edf_first
        hessian = hessian + by_misfit * second + by_edf * edf_second
        hessian += by_misfit2 * first * first[:, None] + by_edf2 * edf_first * edf_first[:, None]
        return gradient, hessian

    def scan(self, number: int, lower: float, upper: float) -> tuple[float, float]:
        """The best of a fine grid of one group's ρ, the others fixed, and its score."""
        own = np.flatnonzero(self.criterion.members[:, number])
        part, here = slice(own[0], own[-1] + 1), self.position[number]
        lowest = max(lower, here - SCAN_REACH)
        places = np.arange(min(upper, here + SCAN_REACH), lowest - 1e-9, -SCAN_STEP)
        ratios = np.exp(places - here)

        multiples = PenaltyMultiples(self.inverse[part, part], ratios)
        shrink, update = multiples.shrink, multiples.update
        reach = self.inverse[:, part] @ multiples.vectors
        along = self.whitened[part] @ multiples.vectors
        penalised_rss = self.penalised_rss + along**2 @ update
        edf = self.edf + (row_squares(reach.T) - multiples.values[:, 0]) @ update
        penalty: Array | float = 0.0
        log_determinant = places
        if self.criterion.method.name == "gcv":
            whitened = self.whitened[:, None] - (reach * along) @ update
            whitened[part] = 0.0
            penalty = row_squares(whitened.T) + ratios * (along**2 @ shrink**2)
        else:
            log_determinant = self.log_determinant + multiples.log_determinant_change()
        scores = self._score(self._misfit(penalised_rss, penalty), edf, log_determinant)
        best = scores.argmin()
        if 0 < best < len(scores) - 1:
            before, least, after = scores[best - 1 : best + 2]
            if 1e-9 < (bend := before + after - 2 * least) < np.inf:  # a parabola's vertex
                return places[best] + SCAN_STEP / 2 * (after - before) / bend, least
        return places[best], scores[best]
