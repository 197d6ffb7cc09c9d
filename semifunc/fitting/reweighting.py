"""The estimate of one model in any family: least squares, reweighted until it settles.

The objective is the criterion with the family's own likelihood. Each pass expands it about the
current fit, with the right value and gradient there, so where the passes settle it is stationary in
the coefficients, the shape and the penalties. An expansion holds only nearby. The penalties
therefore move in bounded steps from a smooth start, and a distant minimum must prove itself by a
fit of its own.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.fitting.compress import Compressed
from semifunc.fitting.estimate import Estimate, choose_smoothing, compress, solve
from semifunc.fitting.passes import LinearPredictor
from semifunc.fitting.spec import ModelSpec
from semifunc.solver.factor import DRIFT, RESPONSE
from semifunc.solver.optimise import Objective
from semifunc.state import Array

MOST_ITERATIONS = 80
SEARCHING_ITERATIONS = 30
SHAPE_ITERATIONS = 3
MANY_EDF = 0.05
"""From this share of the rows on, a smooth fit with a large scale may hide a better one."""
WIDE = 200
"""With more columns, a search saves time by starting where that of a similar model ended."""
DRIFT_ROWS = 4_000
"""The drift costs each row's leverage, and matters less as the rows grow. It fades out by here."""


class _Separated(Exception):
    """Some rows are fitted with certainty, so that a coefficient has no finite best."""


def estimate_model(model: ModelSpec, start: Estimate | None = None) -> Estimate:
    """`start` is the fit of a similar model."""
    if model.family.is_least_squares:
        compressed = start.compressed if start and start.design is model.design else compress(model)
        assert compressed is not None
        return solve(model, compressed, start if model.design.dense_width > WIDE else None)
    try:
        return _reweight(model, None if model.separated else start)
    except _Separated:
        return _reweight(replace(model, separated=True), None)


def _reweight(model: ModelSpec, start: Estimate | None) -> Estimate:
    compressed = compress(model, start.predictor) if start else None
    if compressed is None:
        start, compressed = None, compress(model)
        if compressed is None:
            raise SemifuncError(f"The {model.family.link.name} link does not suit this response.")
    first = solve(model, compressed, start, local=True)
    threshold = min(1e-4 * _least_information(first), 0.05)
    estimate = _settle(first, None, threshold)
    if not estimate.smoothing.searched.any():
        return estimate
    distant, held = solve(model, estimate.compressed, estimate), 0
    if distant.smoothing.score > estimate.smoothing.score - 0.01:
        has_scale = model.family.shape_sets_scale and len(model.family.shape)
        if not has_scale or (rougher := _at_any_scale(estimate)) is None:
            return estimate
        distant, held = rougher, SHAPE_ITERATIONS
    try:
        distant = _settle(distant, estimate.coefficients, threshold, held)
    except _Separated:
        return estimate
    better = distant.converged and objective(distant, estimate) < objective(estimate, estimate)
    return distant if better else estimate


def _at_any_scale(estimate: Estimate) -> Estimate | None:
    """A much rougher fit, if that would be best were the scale free, or if the rows are few."""
    model, compressed, gram = estimate.model, estimate.compressed, estimate.problem.gram.copy()
    gram[RESPONSE, RESPONSE] += compressed.pearson - compressed.loss
    active = estimate.problem.active.copy()
    active[estimate.design.shape_columns] = False
    free = replace(estimate.problem, gram=gram, scale=None, active=active)
    smoothing = choose_smoothing(model, free, estimate.owners, estimate.smoothing.position, False)
    rougher = solve(model, compressed, replace(estimate, smoothing=smoothing), frozen=True)
    if rougher.edf > 1.15 * estimate.edf + 1:
        return rougher
    if estimate.edf < MANY_EDF * model.rows.count:
        return None
    smoothing = replace(smoothing, position=smoothing.position - 6 * smoothing.searched)
    return solve(model, compressed, replace(estimate, smoothing=smoothing), frozen=True)


def objective(estimate: Estimate, scaled_as: Estimate) -> float:
    """The criterion of a settled fit, whose expansion has the likelihood's own value.

    It takes the scale, and the misfit's offset from the loss, of `scaled_as`, so that the two
    compare.
    """
    problem, other, gram = estimate.problem, scaled_as.problem, estimate.compressed.gram.copy()
    gram[RESPONSE, RESPONSE] += other.gram[-1, -1] - scaled_as.compressed.gram[-1, -1]
    factor = estimate.model.design_effect("")
    problem = replace(problem, gram=gram, scale=other.scale).discounted(factor)
    position, criterion = estimate.smoothing.position, estimate.model.criterion
    with np.errstate(all="ignore"):
        point = Objective(problem, criterion, position, position).at(position)
    return point.value - criterion.reads_determinant * getattr(point.factor, "drifted", 0.0)


def _settle(estimate: Estimate, before: Array | None, threshold: float, held: int = 0) -> Estimate:
    """For the first `held` passes the penalties stay, while the shape catches up with them."""
    model, width = estimate.model, estimate.design.dense_width
    shape, moved = estimate.design.shape_columns, np.zeros(estimate.design.n_shape)
    for iteration in range(MOST_ITERATIONS):
        if before is not None and model.family.shape_bounds:
            # The shape's steps ignore how the fit follows it, so one that turns back went too far.
            last, moved = moved, estimate.coefficients[shape] - before[shape]
            if (last * moved < 0).any():
                coefficients = estimate.coefficients.copy()
                coefficients[shape] -= moved / 2
                estimate = replace(estimate, coefficients=coefficients)
        stepped = _step(estimate, before)
        if stepped is None:
            break
        compressed, before = stepped
        estimate = solve(
            model, compressed, estimate, True, not held <= iteration < SEARCHING_ITERATIONS
        )
        if iteration < held:
            continue
        can_run_away = model.family.can_separate and not model.separated
        if can_run_away and (
            model.family.is_certain(compressed.loss) or _least_information(estimate) < threshold
        ):
            raise _Separated
        change, problem = (estimate.coefficients - before)[:width], estimate.problem
        noise = problem.scale or compressed.pearson / problem.count
        # A separated coefficient keeps moving although the fit no longer does.
        creep = np.abs(change[problem.free]).max(initial=0) / max(1, np.abs(before).max())
        if (
            change @ problem.gram[:DRIFT, :DRIFT] @ change < model.family.tolerance * noise
            and creep < 0.01
        ):
            return estimate
    if before is None:
        raise SemifuncError(
            f"No fit keeps the means in range under the {model.family.link.name} link."
        )
    return replace(estimate, coefficients=before, converged=False)


def _step(estimate: Estimate, before: Array | None) -> tuple[Compressed, Array] | None:
    """Compress at the new coefficients, stepping back while they are worse than `before`."""
    model, design, last = estimate.model, estimate.design, estimate.compressed
    here, shape = estimate.coefficients.copy(), design.shape_columns
    here[shape] = estimate.family.shape
    share = np.clip(2 - 2 * model.rows.count / DRIFT_ROWS, 0, 1) * model.criterion.reads_determinant
    if any(effect.term.is_random for effect in design.effects):
        share = 1.0  # levels grow in number with the rows
    variance = estimate.leverage_form() if share else None

    def penalised(loss: float, coefficients: Array) -> float:
        penalty = estimate.problem.penalty(estimate.smoothing.position, coefficients - last.origin)
        return loss + penalty + last.shape_drift @ coefficients[shape]

    limit = np.inf
    if before is not None:
        limit = penalised(last.loss, before)
        limit += 1e-7 * (abs(last.loss) + model.rows.count * (estimate.problem.scale or 0))
    for attempt in range(20):
        at = LinearPredictor(design, here)
        compressed = compress(model, at, variance=variance, drift_share=share, edf=estimate.edf)
        if compressed is not None and penalised(compressed.loss, here) < limit:
            return compressed, here
        anchor = last.origin if before is None else before
        here = anchor + (here - anchor) / (2 if attempt < 4 else 8)
    return None


def _least_information(estimate: Estimate) -> float:
    """In the free columns. It vanishes with the weights of rows that are fitted with certainty."""
    problem = estimate.problem
    free = problem.free[problem.free < estimate.design.shape_columns.start]
    information = problem.gram[np.ix_(free, free)] + np.diag(10 * problem.ridge[free])
    return float(np.linalg.eigvalsh(information).min(initial=np.inf))
