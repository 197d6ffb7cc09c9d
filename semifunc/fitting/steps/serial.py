"""Whether a model that uses a time index needs `ar1()`.

A smooth of time follows correlated noise closely, and leaves residuals that look independent. The
check therefore looks at the trend and the residuals together: independent errors differ as much
from one step to the next as over a few, and correlated ones differ less.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from semifunc.families.base import Family
from semifunc.fitting.estimate import Estimate, solve
from semifunc.fitting.passes import LinearPredictor, Sums
from semifunc.fitting.state import ModelState
from semifunc.formula.binder import LEAST_TIMES
from semifunc.formula.parse import Code
from semifunc.formula.reader import WEIGHTS, Block
from semifunc.solver.criteria import REML
from semifunc.terms.base import TermSpec
from semifunc.terms.design import Effect
from semifunc.terms.serial import SerialTerm

LAGS = 4
WINDOW = 25
SUSPICIOUS = 2.0
"""In standard errors."""
CLEAR = 6.0
"""What REML must gain, on the scale of -2 log likelihood."""


def with_serial_errors(
    independent: Estimate, model: ModelState, fit: Callable[[ModelState], Estimate]
) -> Estimate:
    """`model` fitted with `ar1()` if the evidence is clear, and otherwise `independent`."""
    if not model.family.has_row_weights or (model.groups and model.groups.share > 0.2):
        return independent
    for inputs in model.time_indices:
        if _smoothness(independent, inputs, detrend=True) < SUSPICIOUS:
            continue
        name, *by = (model.training.reader.scalars[key].name for key in inputs)
        call, label = f"ar1({', by='.join([name, *by])})", ":".join([f"ar1({name})", *by])
        code = Code(call, call, 0, len(call))
        spec = TermSpec(SerialTerm, code, label, inputs, {}, training=model.training)
        serial = fit(replace(model, terms=[*model.terms, spec], criterion=REML()))
        # A rough trend also gains from ar1(), but it leaves the noise about it independent.
        needed = SUSPICIOUS if model.family.is_least_squares else 2 * SUSPICIOUS
        if _smoothness(serial, inputs, detrend=False) < needed:
            continue
        if model.family.is_least_squares:
            rival = solve(replace(independent.model, criterion=REML()), independent.compressed)
            if rival.smoothing.score - serial.smoothing.score < CLEAR:
                continue
        note = (
            f"The errors are correlated along {name}, so {call} was added. To treat them as "
            f"independent, write ar1({name}, rho=0)."
        )
        serial.model.notes = [*serial.model.notes, note]
        return serial
    return independent


def _smoothness(estimate: Estimate, inputs: list[str], detrend: bool) -> float:
    """By how many standard errors neighbours are more alike than rows a few steps apart.

    With `detrend`, the model's own terms of the time are replaced by a moving average.
    """
    design = estimate.design
    timed = [e for e in design.effects if e.term.is_error or detrend and inputs[0] in e.term.inputs]
    errors = partial(_errors, estimate.predictor, estimate.family, timed, inputs)
    parts = estimate.model.rows.over(design, errors, columns=False)
    places, place = np.unique(np.concatenate(parts["places"]), return_inverse=True)
    if len(places) < LEAST_TIMES:
        return 0.0
    values, weights = (np.concatenate(parts[name]) for name in ("errors", WEIGHTS))
    totals = np.bincount(place, weights)
    values = np.bincount(place, values * weights) / totals
    steps = np.diff(values)
    within = np.diff(places.real) == 0
    if detrend:
        window = np.ones(min(WINDOW, len(steps)))
        counts = np.maximum(np.convolve(within, window, "same"), 1)
        trend = np.convolve(steps * within, window, "same") / counts
        values = np.append(0, np.cumsum(steps - trend))
    spreads = []
    for lag in range(1, LAGS + 1):
        squares = (values[lag:] - values[:-lag]) ** 2 / (1 / totals[lag:] + 1 / totals[:-lag])
        spreads.append(squares[places.real[lag:] == places.real[:-lag]])
    near, far = spreads[0], np.concatenate(spreads[1:])
    if not len(far):
        return 0.0
    cap = 2 * np.quantile(far, 0.75) + 1e-300  # so that a jump or a spike cannot decide
    ratio = (np.minimum(far, cap).mean() + 1e-300) / (np.minimum(near, cap).mean() + 1e-300)
    return float(np.log(ratio) * np.sqrt(len(near)) / 1.05)


def _errors(
    at: LinearPredictor,
    family: Family,
    timed: list[Effect],
    inputs: list[str],
    block: Block,
    pieces: Any,
) -> Sums:
    """Each row's error on the scale of the predictor, with the `timed` effects counted in."""
    predictor, (response, weights) = at(block, pieces), family.observed(block)
    scores, information = family.derivatives(response, predictor)
    errors = scores / information + sum(effect.value(block, at.coefficients) for effect in timed)
    places = (block[inputs[1]] if inputs[1:] else 0.0) + 1j * block[inputs[0]]
    weights = information if weights is None else information * weights
    return Sums({"places": [places], "errors": [errors], WEIGHTS: [weights]})
