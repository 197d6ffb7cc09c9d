"""The estimate of one model in any family: least squares, reweighted until it settles.

Each pass expands the family's likelihood about the current fit, and the penalties are chosen on
that expansion. With the drift, the fit settles where REML is stationary in them. Without it, as
under GCV, it settles close by. An expansion holds only nearby, so the penalties move in bounded
steps from a smooth start, and a distant minimum must prove itself by a fit of its own.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.fitting.compress import CompressedRows, Drift, RowCovariance, compress
from semifunc.fitting.estimate import (
    Estimate,
    Search,
    SmoothingChoice,
    choose_smoothing,
    pose,
    solve,
)
from semifunc.fitting.passes import LinearPredictor
from semifunc.fitting.state import ModelState
from semifunc.solver.optimise import Objective
from semifunc.solver.trial import X, Y
from semifunc.state import Array
from semifunc.terms.design import Effect

MOST_PASSES = 80
SEARCHING_PASSES = 30
"""After these the penalties stay, in case they are what keeps the fit from settling."""
SEARCHED_TOLERANCE = 1e-5
"""Penalties are found only so closely, and a fit that depends on them need not settle further."""
LATE_TOLERANCE = 1e-4
"""What still creeps once the penalties stay is a direction in which the criterion is flat."""
LONGEST_LEAP = 0.5
"""In standard errors, for a step beyond what the expansion proposes."""
MOST_TRIES, RIVAL_TRIES = 20, 4
"""At one step, ever shorter. A distant minimum that needs many was an artefact of the expansion."""
SHAPE_PASSES = 3
MANY_EDF = 0.05
"""From this share of the rows on, a smooth fit with a large scale may hide a better one."""
MANY_COLUMNS = 200
"""With more columns, a search saves time by starting where that of a similar model ended."""
DRIFT_ROWS = 4_000
"""The drift costs each row's leverage, and matters less as the rows grow. It fades out by here."""
LARGE_EFFECT = 2.0
"""A standard deviation of log odds or rates, beyond which a likelihood is far from quadratic."""


class _Separated(Exception):
    """Some rows are fitted with certainty, so that a coefficient has no finite best."""


def estimate_model(model: ModelState, start: Estimate | None = None) -> Estimate:
    """`start` is the fit of a similar model."""
    if model.family.is_least_squares:
        compressed = start.compressed if start and start.design is model.design else compress(model)
        assert compressed is not None
        return solve(model, compressed, start if model.design.dense_width > MANY_COLUMNS else None)
    try:
        return _reweight(model, None if model.separated else start)
    except _Separated:
        return _reweight(replace(model, separated=True), None)


def has_lost_weight(estimate: Estimate, effect: Effect) -> bool:
    """Whether an effect is so large that its errors grow faster than it (Hauck and Donner 1977).

    The rows that it decides then weigh nothing, so the last expansion does not show its worth.
    """
    if not estimate.family.can_separate:
        return False
    values = effect.value(estimate.model.training.block, estimate.coefficients)
    return bool(values.std() > LARGE_EFFECT)


def estimate_without(estimate: Estimate, effect: Effect) -> Estimate:
    """The fit in which an effect is zero, and the other penalties stay.

    About a large effect, the rows that it fits with certainty have lost their weight, and with it
    their evidence. A test then needs the likelihood where the effect is zero.
    """
    has_vanished = estimate.solution.edf[effect.columns].sum() < 0.01
    if estimate.model.family.is_least_squares or has_vanished:  # the expansion at hand will do
        return estimate
    model = replace(estimate.model, left_out=effect.label)
    try:
        compressed = compress(model)
        assert compressed is not None
        position, highest = estimate.smoothing.position.copy(), pose(model, compressed).limits()[2]
        for block in estimate.blocks_of(effect):
            position[block.parameters] = highest[block.parameters]
        fixed = replace(estimate, smoothing=replace(estimate.smoothing, position=position))
        return _settle(solve(model, compressed, fixed, "none"), None, -np.inf, searches=False)
    finally:
        model.rows.forget()


def _reweight(model: ModelState, start: Estimate | None) -> Estimate:
    compressed = compress(model, start.predictor) if start else None
    if compressed is None:
        start, compressed = None, compress(model)
        if compressed is None:
            raise SemifuncError(f"The {model.family.link.name} link does not suit this response.")
    first = solve(model, compressed, start, "near")
    least_information = min(1e-4 * _least_information(first), 0.05)
    near = _settle(first, None, least_information)

    if not near.smoothing.searched.any():
        return near
    rival, held = _distant_minimum(near), 0
    if rival is None and model.family.shape_sets_scale and len(model.family.shape):
        rival, held = _rougher_fit(near), SHAPE_PASSES
    if rival is None:
        return near
    try:
        rival = _settle(rival, near.coefficients, least_information, held, RIVAL_TRIES)
    except _Separated:
        return near
    return rival if rival.converged and _score(rival, near) < _score(near, near) else near


def _settle(
    estimate: Estimate,
    before: Array | None,
    least_information: float,
    held: int = 0,
    tries: int = MOST_TRIES,
    searches: bool = True,
) -> Estimate:
    """Alternate passes and solutions. `before` are the coefficients of the last pass, if any.

    For the first `held` passes the penalties stay, while the shape catches up with them. Where the
    information falls below `least_information`, the data are separated.
    """
    model, family, shape = estimate.model, estimate.model.family, estimate.design.shape_columns
    last_move = None
    for number in range(MOST_PASSES):
        target, stride = estimate.coefficients.copy(), 1.0
        if before is not None:
            move = target - before
            stride = 1.0 if last_move is None else _stride(estimate, move, last_move)
            target, last_move = before + stride * move, move if stride == 1 else None
        target[shape] = family.with_shape(target[shape]).shape
        if (stepped := _step(estimate, before, target, tries, stride > 1)) is None:
            break
        (compressed, before), was_start = stepped, estimate.compressed.is_start
        search: Search = "near" if searches and held <= number < SEARCHING_PASSES else "none"
        estimate = solve(model, compressed, estimate, search)
        if number < held or was_start:
            continue
        if family.can_separate and not model.separated and _runs_away(estimate, least_information):
            raise _Separated
        if _has_settled(estimate, before, is_late=number >= SEARCHING_PASSES):
            return estimate
    if before is None:
        raise SemifuncError(f"No fit keeps the means in range under the {family.link.name} link.")
    return replace(estimate, coefficients=before, converged=False)


def _stride(estimate: Estimate, move: Array, last: Array) -> float:
    """Moves that swing or creep are a geometric series, and this many of them are its sum (Aitken).

    They do so where the expansion misjudges the curvature: it takes the information as expected,
    and ignores how the shape, the penalties and the drift follow the fit.
    """
    (own, shared), (_, earlier) = _products(estimate, np.array([move, last]))
    ratio = shared / earlier if min(own, earlier) > 0 else 0.0
    if ratio < -0.2:
        return 1 / (1 - max(ratio, -2))
    if ratio < 0.2 or shared**2 < 0.8 * own * earlier:
        return 1.0
    return max(min(1 / (1 - min(ratio, 0.95)), LONGEST_LEAP / own**0.5), 1.0)


def _step(
    estimate: Estimate, before: Array | None, target: Array, tries: int, is_leap: bool
) -> tuple[CompressedRows, Array] | None:
    """A pass and its coefficients: `target`, or nearer to `before` if that is worse than it."""
    model, last = estimate.model, estimate.compressed
    drift = None if last.is_start else _drift(estimate)  # starting values give no sound leverages

    def penalised(loss: float, coefficients: Array) -> float:
        penalty = estimate.problem.penalty(estimate.smoothing.position, coefficients - last.origin)
        return loss + penalty + last.shape_drift @ coefficients[estimate.design.shape_columns]

    anchor, limit = last.origin, np.inf
    if before is not None:
        rounding = 1e-7 * (abs(last.loss) + model.rows.count * (estimate.problem.scale or 0))
        slack = 2 * LONGEST_LEAP**2 * _noise(estimate) * is_leap  # the expansion expects a rise
        anchor, limit = before, penalised(last.loss, before) + rounding + slack
    for attempt in range(tries):
        compressed = compress(model, LinearPredictor(estimate.design, target), drift)
        if compressed is not None and penalised(compressed.loss, target) < limit:
            return compressed, target
        target = anchor + (target - anchor) / (2 if attempt < 4 else 8)
    return None


def _drift(estimate: Estimate) -> Drift | None:
    model = estimate.model
    share = min(max(2 - 2 * model.rows.count / DRIFT_ROWS, 0), 1) * model.criterion.is_likelihood
    covariance = None
    if any(effect.term.is_random for effect in estimate.design.effects):
        share = 1.0  # levels grow in number with the rows
        if model.family.n_predictors > 1:
            covariance = RowCovariance(estimate.design, estimate.solution.covariance.root)
    if not share:
        return None
    return Drift(estimate.leverage_form(), model.rows_spent(estimate.edf), share, covariance)


def _noise(estimate: Estimate) -> float:
    return estimate.problem.scale or estimate.compressed.pearson / estimate.problem.count + 1e-300


def _products(estimate: Estimate, moves: Array) -> Array:
    """Of moves of the coefficients, as rows, in units of their standard errors."""
    dense, of_levels = np.hsplit(moves, [estimate.design.dense_width])
    products = dense @ estimate.problem.gram[X, X] @ dense.T
    if (weights := estimate.compressed.level_weights) is not None:
        products += (of_levels * weights) @ of_levels.T / len(weights)
    return products / _noise(estimate)


def _has_settled(estimate: Estimate, before: Array, is_late: bool) -> bool:
    move, tolerance = estimate.coefficients - before, estimate.model.family.tolerance
    if estimate.smoothing.searched.any():
        tolerance = max(tolerance, LATE_TOLERANCE if is_late else SEARCHED_TOLERANCE)
    # A separated coefficient keeps moving although the fit no longer does.
    creep = np.abs(move[estimate.problem.free]).max(initial=0) / max(1, np.abs(before).max())
    return bool(abs(_products(estimate, move[None])[0, 0]) < tolerance and creep < 0.01)


def _runs_away(estimate: Estimate, least_information: float) -> bool:
    is_certain = estimate.model.family.is_certain(estimate.compressed.loss)
    return is_certain or _least_information(estimate) < least_information


def _least_information(estimate: Estimate) -> float:
    """In the free columns. It vanishes with the weights of rows that are fitted with certainty."""
    problem = estimate.problem
    free = problem.free[problem.free < estimate.design.shape_columns.start]
    information = problem.gram[free][:, free] + np.diag(10 * problem.ridge[free])
    return float(np.linalg.eigvalsh(information).min(initial=np.inf))


def _distant_minimum(near: Estimate) -> Estimate | None:
    """What a wide search finds on the last expansion, if that is better."""
    found = choose_smoothing(near.model, near.problem, near.smoothing.position, "wide")
    return _moved(near, found) if found.score < near.smoothing.score - 0.01 else None


def _rougher_fit(near: Estimate) -> Estimate | None:
    """Where the shape sets the scale, a smooth fit and a large scale can hold each other in place.

    So try the fit that is best if the scale goes free, if it is clearly rougher. Where the rows are
    few, try a much rougher one anyway.
    """
    gram, active = near.compressed.with_rss(near.compressed.pearson), near.problem.active.copy()
    active[near.design.shape_columns] = False
    unscaled = replace(near.problem, gram=gram, scale=None, active=active)
    found = choose_smoothing(near.model, unscaled, near.smoothing.position, "wide")
    if (rival := _moved(near, found)).edf > 1.15 * near.edf + 1:
        return rival
    if near.edf < MANY_EDF * near.model.rows.count:
        return None
    return _moved(near, replace(found, position=found.position - 6 * found.searched))


def _moved(estimate: Estimate, smoothing: SmoothingChoice) -> Estimate:
    return solve(
        estimate.model, estimate.compressed, replace(estimate, smoothing=smoothing), "none"
    )


def _score(estimate: Estimate, scaled_as: Estimate) -> float:
    """The criterion of a settled fit, without the drift's constant and on the scale of `scaled_as`.

    Where that is estimated, both take the same offset of the misfit from the loss.
    """
    model, other, gram = estimate.model, scaled_as.problem, estimate.compressed.gram.copy()
    gram[Y, Y] += (other.gram - scaled_as.compressed.gram)[Y, Y]
    problem = replace(estimate.problem, gram=gram, scale=other.scale)
    objective = Objective(problem.discounted(model.design_effect()), model.criterion)
    point = objective.at(estimate.smoothing.position)
    return point.value - model.criterion.is_likelihood * getattr(point.fit, "drifted", 0.0)
