"""The algorithm of Guo, Fan and Zhu as printed.

With `H` the smoother of the first block alone, the second block minimises
`‖(I - H)(y - Nθ)‖²` plus its penalty, and the first is then fitted to `y - Nθ`.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from semifunc.solver.problem import Problem
from semifunc.solver.solution import Solution, inverse_root
from semifunc.state import Array


class TwoStepSolution(Solution):
    """It keeps the joint estimate's covariance, since the paper gives none."""

    def __init__(self, problem: Problem, penalties: Array, first: Array) -> None:
        super().__init__(problem, penalties)
        gram, cross = problem.gram[:-1, :-1], problem.gram[:-1, -1]
        root = inverse_root(problem, np.flatnonzero(first & problem.active), self.column_penalties)
        smoother = root @ root.T
        # As coefficients: each column less its fit by the first block.
        residual = np.eye(len(gram)) - smoother @ gram
        second = replace(problem, gram=residual.T @ gram @ residual)
        root = residual @ inverse_root(
            second, np.flatnonzero(~first & problem.active), self.column_penalties
        )
        self.hat = smoother + root @ (root.T @ residual.T)
        """The coefficients are `hat @ Xᵀy`."""
        self.coefficients = self.hat @ cross
        self.edf = np.einsum("ij,ji->i", self.hat, gram)
        self.rss = problem.gram[-1, -1] + self.coefficients @ (gram @ self.coefficients - 2 * cross)
