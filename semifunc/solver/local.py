"""Marginal likelihood for many local variances, `log variances = offset + shape @ θ`.

The columns outnumber the rows here, so the work is done on the rows' covariance
`S = I + X diag(variances) Xᵀ`, where `X` has no more rows than the data or its rank.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from semifunc.linalg import cholesky, gram_root, row_squares, solve_lower
from semifunc.solver.newton import minimise
from semifunc.solver.problem import EPSILON, Problem
from semifunc.state import Array

MOST_SPIKES = 12


@dataclass
class RowForm:
    """A problem as `response = columns @ b + noise`, plus a residual that no column reaches."""

    columns: Array
    response: Array
    unreached: float
    count: float
    scale: float | None

    @classmethod
    def of(cls, problem: Problem) -> tuple[RowForm, Array]:
        """The form, and the problem's columns that it holds."""
        penalised, matrix, _ = problem.without_free()
        root, pivots = gram_root(matrix[:-1, :-1], 1e-11)
        response = solve_lower(root[pivots], matrix[pivots, -1])
        unreached = max(
            matrix[-1, -1] - response @ response, 100 * EPSILON * matrix[-1, -1], 1e-200
        )
        count = problem.count - len(problem.free_columns())
        return cls(root.T, response, unreached, count, problem.scale), penalised


@dataclass
class LocalModel:
    form: RowForm
    shape: Array
    offset: Array
    precision: Array

    def at(self, position: Array) -> LocalPoint:
        return LocalPoint(self, position)


class LocalPoint:
    def __init__(self, model: LocalModel, position: Array) -> None:
        self.model, self.position = model, position
        form = model.form
        self.variances = np.exp(model.offset + model.shape @ position)
        matrix = blas.dsyrk(1.0, form.columns * np.sqrt(self.variances), lower=1)
        matrix.flat[:: len(matrix) + 1] = matrix.diagonal() * (1 + 100 * EPSILON) + 1
        try:
            self.factor = cholesky(matrix)
        except np.linalg.LinAlgError:
            self.value = math.inf
            return
        self.response = solve_lower(self.factor, form.response)
        misfit = form.unreached + self.response @ self.response
        self.scale = form.scale or misfit / form.count
        fit = misfit / form.scale if form.scale else form.count * math.log(misfit)
        prior = position @ model.precision @ position
        self.value = fit + 2 * np.log(self.factor.diagonal()).sum() + prior

    def derivatives(self) -> tuple[Array, Array]:
        """The gradient, and the average information (Gilmour et al. 1995) as the Hessian."""
        model = self.model
        columns = solve_lower(self.factor, model.form.columns)
        self.sizes, self.pulls = row_squares(columns.T), self.response @ columns
        slopes = self.variances * (self.sizes - self.pulls**2 / self.scale)
        moved = columns @ (model.shape * (self.variances * self.pulls)[:, None])
        hessian = moved.T @ moved / self.scale
        if model.form.scale is None:
            along = self.response @ moved / self.scale
            hessian -= np.outer(along, along) / model.form.count
        hessian += (model.shape.T * np.maximum(slopes, 0.0)) @ model.shape
        prior = 2 * model.precision
        return slopes @ model.shape + prior @ self.position, hessian + prior


def learn_variances(model: LocalModel, start: Array, may_spike: Array) -> Array:
    """The variance of each column. Those in `may_spike` can earn one of their own."""
    point = minimise(model.at, model.at(start), start - 40, start + 40, 1e-2, 40)[0]
    return point.variances
