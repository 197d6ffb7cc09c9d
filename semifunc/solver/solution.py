"""The coefficients at given penalties, and their Bayesian covariance."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from semifunc.linalg import Banded, cholesky, invert_lower, row_squares
from semifunc.solver.problem import Problem
from semifunc.state import Array, Plain


@dataclass(eq=False)
class Covariance(Plain):
    """The covariance of the coefficients at a scale of one, as a root.

    The level block's own covariance is never formed. Given the dense coefficients its
    coefficients are independent, with `level_variances`, and fall with them by `level_slopes`.
    """

    root: Array
    level_slopes: Array | None = None
    level_variances: Array | None = None
    rougher: Array | None = None
    """The root of what smaller penalties, that the data also allow, would add."""

    def factors(self, columns: Array, levels: Banded | None = None) -> tuple[Array, Array | float]:
        """For rows of a design, `F` and `v` such that their covariance is `FFᵀ + diag(v)`."""
        if levels is None:
            return columns @ self.root, 0.0
        assert self.level_slopes is not None and self.level_variances is not None
        return (columns - levels @ self.level_slopes) @ self.root, levels @ self.level_variances


class Solution:
    """`coefficients` and `edf` hold the dense columns' values, then the level block's."""

    def __init__(self, problem: Problem, penalties: Array) -> None:
        self.problem, self.penalties = problem, penalties.copy()
        self.column_penalties = problem.column_penalties(penalties)
        reduced = problem.without_levels(penalties)
        root = inverse_root(reduced, np.flatnonzero(problem.active), self.column_penalties)
        half = reduced.gram[-1, :-1] @ root
        self.coefficients = root @ half
        self.edf = problem.active - self.column_penalties * row_squares(root)
        self.covariance = Covariance(root)
        rss = reduced.gram[-1, -1] - half @ half - self.column_penalties @ self.coefficients**2
        if problem.levels is not None:
            penalty = penalties[problem.levels.group]
            variances = 1 / (problem.levels.weights + penalty)
            slopes = problem.levels.sums * variances[:, None]
            intercepts = slopes[:, -1] - slopes[:, :-1] @ self.coefficients
            self.covariance = Covariance(root, slopes[:, :-1], variances)
            level_edf = 1 - penalty * (variances + row_squares(slopes[:, :-1] @ root))
            self.coefficients = np.append(self.coefficients, intercepts)
            self.edf = np.append(self.edf, level_edf)
            rss -= penalty * intercepts @ intercepts
        self.rss = rss

    def rss_and_edf(self) -> tuple[float, float]:
        return self.rss, float(self.edf.sum())


def inverse_root(problem: Problem, columns: Array, column_penalties: Array) -> Array:
    """`R` with `RRᵀ` the inverse penalised normal matrix on `columns`, and zero elsewhere."""
    matrix = problem.normal_matrix(columns, column_penalties[columns])
    for cushion in (0.0, 1e-12, 1e-9, 1e-6):
        with suppress(np.linalg.LinAlgError):
            factor = cholesky(
                matrix + np.diag(cushion * np.abs(matrix.diagonal())) if cushion else matrix
            )
            break
    else:
        raise np.linalg.LinAlgError("the penalised problem is singular")
    root = np.zeros((len(column_penalties), len(columns)))
    root[columns] = invert_lower(factor).T
    return root
