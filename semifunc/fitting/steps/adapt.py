"""Local variances of adaptive kernels, learned together by REML on the compressed data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from semifunc.fitting.estimate import Estimate
from semifunc.fitting.state import ModelState
from semifunc.kernels.adaptive import VarianceProfile
from semifunc.linalg import row_squares
from semifunc.solver.criteria import REML
from semifunc.solver.optimise import Objective, Point, newton
from semifunc.solver.penalty import LogLinear
from semifunc.solver.rows import RowProblem
from semifunc.state import Array
from semifunc.terms.base import TermSpec

MOST_POINTWISE = 48
POINTWISE_SPREAD = 3.0
ROUNDS = 4
CLEAR_EVIDENCE = 2.0
HELD_BACK = 25.0
"""A rise in a log penalty after which nothing is left of its term."""


def adapt_kernels(estimate: Estimate, probes: list[TermSpec]) -> ModelState:
    """Replace each probe by the kernel that maximises the marginal likelihood."""
    model, position = estimate.model, estimate.smoothing.position
    problem = estimate.problem.dense(position)
    rows = RowProblem.of(problem.discounted(max(model.design_effect(s.label) for s in probes)))
    # Start generously: a term that another has outbid in the pilot fit may yet do better.
    edf = estimate.solution.edf[problem.penalties.columns].sum()
    log_precision = problem.penalties.log_precision(position)[0]
    columns, profiles, offsets, rivals = [], [], [], []
    inputs = {name for spec in probes for name in _names(model, spec.inputs)}
    spans: dict[str, list[Array]] = {spec.label: [] for spec in probes}
    for block in problem.penalties.dense:
        own, term = rows.columns[:, block.among_penalised], block.owner.term
        if term.label not in spans or block.columns != block.owner.penalised:
            learned = int(estimate.smoothing.searched[block.parameters].any())
            flat = VarianceProfile(np.ones((own.shape[1], learned)), np.zeros((learned, learned)))
            columns.append(own)
            profiles.append(flat)
            offsets.append(-log_precision[block.among_penalised])
            competes = learned and not inputs.isdisjoint(_names(model, term.inputs))
            rivals.append(np.full(own.shape[1], competes, bool))
            continue
        prior, start = term.local_prior(), sum(map(len, offsets))
        spans[term.label].append(np.arange(start, start + prior.loadings.shape[1]))
        columns.append(own @ prior.loadings)
        rivals.append(np.zeros(columns[-1].shape[1], bool))
        profiles += prior.profiles
        sizes = np.cumsum([len(profile.shape) for profile in prior.profiles])
        for part in np.split(columns[-1], sizes[:-1], axis=1):
            offsets.append(np.full(part.shape[1], _log_variance_for(part, edf / len(sizes))))
    size = replace(rows.constants, count=rows.constants.count / _excess_noise(estimate))
    shape = block_diag(*(profile.shape for profile in profiles))
    rows = replace(
        rows,
        columns=np.asfortranarray(np.hstack(columns)),
        constants=size,
        penalty=LogLinear(-shape, -np.concatenate(offsets)),  # the parameters raise the variances
    )
    pointwise = np.concatenate([np.full(len(each.shape), each.pointwise) for each in profiles])
    priors, is_rival = [profile.precision for profile in profiles], np.concatenate(rivals)
    variances, best = _choose_variances(rows, priors, pointwise)
    if is_rival.any() and variances[is_rival] @ row_squares(rows.columns.T[is_rival]) > 1:
        # A term of the same input may take the signal before a few bands have had time to stand
        # out, and the search cannot get from there to them. So search again, with it held back.
        held_back = LogLinear(rows.penalty.shape, rows.penalty.offset + HELD_BACK * is_rival)
        alone, other = _choose_variances(replace(rows, penalty=held_back), priors, pointwise)
        variances = alone if other.beats(best) else variances
    # The scales hold the overall size too, which leaves a penalty of one.
    changes = {}
    for spec in probes:
        scales = np.sqrt(variances[spans[spec.label]].mean(axis=0))
        changes[spec.label] = {"scales": scales, "lam": spec.get("lam", 1 / model.rows.count)}
    return model.revised(changes)


def _names(model: ModelState, keys: list[str]) -> set[str]:
    reader = model.training.reader
    return {(reader.curves.get(key) or reader.scalars[key]).name for key in keys}


def _excess_noise(estimate: Estimate) -> float:
    """How much noisier the rows of high leverage are than the rest, if clearly so.

    Those rows supply the evidence for detail. The likelihood takes their noise to be average, so
    without this sandwich correction a few wild samples would buy a wild β.
    """
    if not estimate.family.is_least_squares:
        return 1.0
    block = estimate.model.training.block
    weights: Any = estimate.family.observed(block)[1]
    weights = 1.0 if weights is None else weights
    leverage = weights * estimate.leverage_form()(estimate.design.pieces(block))
    squares = estimate.sample_scores[:, 0] ** 2 / weights / np.maximum(1 - leverage, 1e-6) + 1e-300
    shares = leverage / leverage.sum()
    error = np.sqrt(2 * np.sum((shares - 1 / len(shares)) ** 2))
    return max(1.0, shares @ squares / squares.mean() - 2 * error)


def _log_variance_for(columns: Array, edf: float) -> float:
    """A common log variance at which these columns alone would have about this edf."""
    gram = columns.T @ columns if len(columns) > columns.shape[1] else columns @ columns.T
    values = np.linalg.eigvalsh(gram)[::-1]
    return -float(np.log(max(values[min(int(edf), len(values) - 1)], 1e-14 * values[0]) or 1.0))


def _choose_variances(
    rows: RowProblem, priors: list[Array], pointwise: Array
) -> tuple[Array, _Profiles]:
    """The variance of each column, from the simplest of three models that the evidence allows.

    The first goes without the `pointwise` columns. The third gives the most active of them each
    a parameter of their own, which lets a narrow peak of the profile sharpen to single points.
    """
    shape, offset = rows.penalty.shape, np.asarray(rows.penalty.offset)
    start = np.zeros(rows.penalty.count)
    best = _Profiles.learn(rows, priors, np.ones(len(priors)), start)
    if not pointwise.any():
        return best.point.fit.variances, best
    activity = best.point.fit.column_edf * pointwise
    chosen = np.argsort(-activity)[: min(MOST_POINTWISE, np.sum(activity > 0.02))]
    if len(chosen):
        alone = -1.0 * (np.arange(len(activity))[:, None] == chosen)
        lowered = best.point.objective.problem.penalty.offset
        sharper = _Profiles.learn(
            replace(rows, penalty=LogLinear(np.hstack([shape, alone]), lowered)),
            [*priors, np.eye(len(chosen)) / POINTWISE_SPREAD**2],
            np.append(best.weights, 1.0),
            np.append(best.point.position, np.zeros(len(chosen))),
        )
        best = sharper if sharper.beats(best) else best
    rest = ~pointwise
    penalty = LogLinear(shape[rest], offset[rest])
    smooth = replace(rows, columns=rows.columns[:, rest], penalty=penalty)
    plain = _Profiles.learn(smooth, priors, np.ones(len(priors)), start)
    if best.beats(plain):
        return best.point.fit.variances, best
    variances = np.zeros(len(rest))
    variances[rest] = plain.point.fit.variances
    return variances, plain


@dataclass
class _Profiles:
    """Parameters in blocks, each with a normal prior whose precision is a weight times its own."""

    point: Point
    weights: Array

    @classmethod
    def learn(
        cls, rows: RowProblem, priors: list[Array], weights: Array, start: Array
    ) -> _Profiles:
        """Alternate between parameters and weights, so that the data decide how far they vary."""
        limit = np.full(len(start), 40.0)

        def objective() -> Objective:
            prior = block_diag(*(weight * prior for weight, prior in zip(weights, priors)))
            return Objective(rows, REML(), -limit, limit, prior)

        point = objective().at(start)
        while point.fit is None:  # variances too large for the arithmetic
            rows = replace(rows, penalty=LogLinear(rows.penalty.shape, rows.penalty.offset + 2))
            point = objective().at(start)
        for _ in range(ROUNDS):
            point = newton(point, 0.3, 20)
            weights = _updated_weights(point, priors, weights)
            point = objective().at(point.position, point.fit)
        return cls(newton(point, 0.05, 20), weights)

    def beats(self, simpler: _Profiles) -> bool:
        return self.marginal_deviance() < simpler.marginal_deviance() - CLEAR_EVIDENCE

    def marginal_deviance(self) -> float:
        """-2 log marginal likelihood, the parameters integrated out by Laplace's approximation."""
        point, vague = self.point, np.eye(len(self.point.position)) / 100
        posterior = point.derivatives()[1] / 2 + vague
        prior = np.asarray(point.objective.prior) + vague
        return point.value + np.linalg.slogdet(posterior)[1] - np.linalg.slogdet(prior)[1]


def _updated_weights(point: Point, priors: list[Array], weights: Array) -> Array:
    """MacKay's fixed point, with a weak prior that favours little variation."""
    weights, start, hessian = weights.copy(), 0, point.derivatives()[1]
    covariance = 2 * np.linalg.inv(hessian + 1e-6 * np.eye(len(hessian)))
    for number, prior in enumerate(priors):
        part = slice(start, start + len(prior))
        start, own = part.stop, point.position[part]
        if prior.any():
            lost = weights[number] * np.sum(covariance[part, part] * prior)
            weights[number] = (np.linalg.matrix_rank(prior) - lost + 2) / (own @ prior @ own + 1)
    return weights
