"""A problem with more penalised columns than rows, solved on the rows' covariance.

That is `C = I + X diag(variances) Xᵀ`, where `X` has no more rows than the data or its rank.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace

import numpy as np
from scipy.linalg import blas

from semifunc.linalg import cholesky, gram_root, row_squares, solve_lower
from semifunc.solver.criteria import Constants, Jet
from semifunc.solver.penalty import LogLinear
from semifunc.solver.problem import EPSILON, Problem
from semifunc.solver.trial import X, Y
from semifunc.state import Array


@dataclass
class RowProblem:
    """`response = columns @ b + noise`, plus a residual that no column reaches. For REML only."""

    columns: Array
    response: Array
    unreached: float
    constants: Constants
    penalty: LogLinear
    differenced = slice(0)

    @classmethod
    def of(cls, problem: Problem) -> RowProblem:
        """With the penalised columns of a dense problem, each at a precision of one."""
        gram = problem.partialled().gram
        root, pivots = gram_root(gram[X, X], 1e-11)
        response, total = solve_lower(root[pivots], gram[pivots, Y]), gram[Y, Y]
        unreached = max(total - response @ response, 100 * EPSILON * total, 1e-200)
        if not len(pivots):  # the free columns explain all the others
            root, response = np.zeros((len(root), 1)), np.zeros(1)
        constants = Constants(problem.count - len(problem.free), problem.scale, 0, 0)
        return cls(root.T, response, unreached, constants, LogLinear(np.zeros((len(root), 0))))

    def trial(self, position: Array) -> RowTrial:
        return RowTrial(self, position)


class RowTrial:
    edf = 0.0

    def __init__(self, problem: RowProblem, position: Array) -> None:
        self.problem = problem
        self.variances = np.exp(-problem.penalty.log_precision(position)[0])
        matrix = blas.dsyrk(1.0, problem.columns * np.sqrt(self.variances), lower=1)
        matrix.flat[:: len(matrix) + 1] = matrix.diagonal() * (1 + 100 * EPSILON) + 1
        self.factor = cholesky(matrix)
        self.response = solve_lower(self.factor, problem.response)
        self.penalised_rss = problem.unreached + self.response @ self.response
        self.log_determinant = 2 * np.log(self.factor.diagonal()).sum()

    @cached_property
    def _whitened(self) -> Array:
        return solve_lower(self.factor, self.problem.columns)

    @cached_property
    def column_edf(self) -> Array:
        return self.variances * row_squares(self._whitened.T)

    @cached_property
    def _jets(self) -> SimpleNamespace:
        """The gradients are exact. The Hessians add up to the average information (Gilmour et al.
        1995), which is positive, and far cheaper than the true one."""
        shape, constants = self.problem.penalty.shape, self.problem.constants
        pulls = self.response @ self._whitened
        squares = self.variances * pulls**2
        moved = self._whitened @ (shape * (self.variances * pulls)[:, None])
        scale = constants.scale or self.penalised_rss / constants.count
        bends = (shape.T * np.maximum(self.column_edf - squares / scale, 0.0)) @ shape
        return SimpleNamespace(
            penalised_rss=Jet(self.penalised_rss, squares @ shape, moved.T @ moved),
            log_determinant=Jet(self.log_determinant, -self.column_edf @ shape, bends),
            edf=self.edf,
        )

    def jets(self) -> SimpleNamespace:
        return self._jets
