"""Marginal likelihood for many local variances, `log variances = offset + shape @ θ`.

The columns outnumber the rows here, so the work is done on the rows' covariance
`S = I + X diag(variances) Xᵀ`, where `X` has no more rows than the data or its rank.
"""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import blas, block_diag

from semifunc.linalg import cholesky, gram_root, row_squares, solve_lower
from semifunc.solver.newton import minimise
from semifunc.solver.problem import EPSILON, Problem
from semifunc.state import Array

MOST_POINTWISE = 48
POINTWISE_SPREAD = 3.0
ROUNDS = 4
CLEAR_EVIDENCE = 2.0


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
    """`θ` is a run of blocks, each with a Gaussian prior whose precision is `weights * priors`."""

    form: RowForm
    shape: Array
    offset: Array
    priors: list[Array]
    weights: Array

    @cached_property
    def precision(self) -> Array:
        return block_diag(*(weight * prior for weight, prior in zip(self.weights, self.priors)))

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
        self.likelihood = fit + 2 * np.log(self.factor.diagonal()).sum()
        self.value = self.likelihood + position @ model.precision @ position

    def under(self, model: LocalModel) -> LocalPoint:
        """This point in a model that differs only in its prior."""
        point = copy.copy(self)
        point.model = model
        point.value = self.likelihood + self.position @ model.precision @ self.position
        return point

    @cached_property
    def _likelihood_derivatives(self) -> tuple[Array, Array]:
        """The gradient, and the average information (Gilmour et al. 1995) as the Hessian."""
        model = self.model
        columns = solve_lower(self.factor, model.form.columns)
        self.sizes, pulls = row_squares(columns.T), self.response @ columns
        slopes = self.variances * (self.sizes - pulls**2 / self.scale)
        moved = columns @ (model.shape * (self.variances * pulls)[:, None])
        hessian = moved.T @ moved / self.scale
        if model.form.scale is None:
            along = self.response @ moved / self.scale
            hessian -= np.outer(along, along) / model.form.count
        hessian += (model.shape.T * np.maximum(slopes, 0.0)) @ model.shape
        return slopes @ model.shape, hessian

    def derivatives(self) -> tuple[Array, Array]:
        gradient, hessian = self._likelihood_derivatives
        prior = 2 * self.model.precision
        return gradient + prior @ self.position, hessian + prior


def learn_variances(model: LocalModel, pointwise: Array) -> Array:
    """The variance of each column, from the simplest of three models that the evidence allows.

    The first goes without the `pointwise` columns. The third gives the most active of them each
    a parameter of their own, which lets a narrow peak of the profile sharpen to single points.
    """
    start = np.zeros(model.shape.shape[1])
    best = _learn(model, start)
    if not pointwise.any():
        return best.variances
    activity = best.variances * best.sizes * pointwise
    chosen = np.argsort(-activity)[: min(MOST_POINTWISE, np.sum(activity > 0.02))]
    if len(chosen):
        sharper = replace(
            best.model,
            shape=np.hstack([model.shape, np.arange(len(activity))[:, None] == chosen]),
            priors=[*model.priors, np.eye(len(chosen)) / POINTWISE_SPREAD**2],
            weights=np.append(best.model.weights, 1.0),
        )
        point = _learn(sharper, np.append(best.position, np.zeros(len(chosen))))
        best = point if _evidence(point) < _evidence(best) - CLEAR_EVIDENCE else best
    rest = ~pointwise
    form = replace(model.form, columns=model.form.columns[:, rest])
    plain = _learn(
        replace(model, form=form, shape=model.shape[rest], offset=model.offset[rest]), start
    )
    if _evidence(best) < _evidence(plain) - CLEAR_EVIDENCE:
        return best.variances
    variances = np.zeros(len(rest))
    variances[rest] = plain.variances
    return variances


def _evidence(point: LocalPoint) -> float:
    """-2 log marginal likelihood with `θ` integrated out, by Laplace's approximation."""
    vague = np.eye(len(point.position)) / 100
    posterior, prior = point.derivatives()[1] / 2 + vague, point.model.precision + vague
    return point.value + np.linalg.slogdet(posterior)[1] - np.linalg.slogdet(prior)[1]


def _learn(model: LocalModel, position: Array) -> LocalPoint:
    """Alternate between `θ` and the weights of its priors, so the data decide how far it varies."""
    limit = np.full(len(position), 40.0)
    point = model.at(position)
    while point.value == math.inf:  # variances too large for the arithmetic
        model = replace(model, offset=model.offset - 2)
        point = model.at(position)
    for _ in range(ROUNDS):
        point = minimise(model.at, point, -limit, limit, 0.3, 20)[0]
        model = replace(model, weights=_updated_weights(point))
        point = point.under(model)
    point = minimise(model.at, point, -limit, limit, 0.05, 20)[0]
    point.derivatives()
    return point


def _updated_weights(point: LocalPoint) -> Array:
    """MacKay's fixed point, with a weak prior that favours little variation."""
    model, weights, start = point.model, point.model.weights.copy(), 0
    hessian = point.derivatives()[1]
    covariance = 2 * np.linalg.inv(hessian + 1e-6 * np.eye(len(hessian)))
    for number, prior in enumerate(model.priors):
        part = slice(start, start + len(prior))
        start, own = part.stop, point.position[part]
        if prior.any():
            lost = weights[number] * np.sum(covariance[part, part] * prior)
            weights[number] = (np.linalg.matrix_rank(prior) - lost + 2) / (own @ prior @ own + 1)
    return weights
