"""Errors that are correlated along a time index. The proposal is to add `ar1()`.

A smooth of time follows such errors closely, and leaves residuals that look independent. So the
check looks at the smooth and the residuals together. Correlated errors make neighbours alike at all
times and at all frequencies. A peak does so only at a few times, and a cycle or any other smooth
function only at low frequencies: those belong to the smooth.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from semifunc.checks.base import CLEAR, Check, Proposal, Stage
from semifunc.checks.candidate import Candidate
from semifunc.checks.series import Series
from semifunc.errors import SemifuncError
from semifunc.fitting.estimate import Estimate, solve
from semifunc.formula.parse import Code
from semifunc.notes import Note
from semifunc.solver.criteria import REML
from semifunc.terms.base import TermSpec
from semifunc.terms.serial import SerialTerm

SUSPICIOUS = 2.0
"""In standard errors."""
RED = 2.5
"""A higher bar, since this evidence alone then overrules a smooth that fits well."""
LAGGED = 0.6
"""A predictor whose news correlate this much with an earlier residual carries that response."""


class SerialErrors(Check):
    kind = "serial"
    stage = Stage.FITTING
    finds_dependence = True
    suits_members = False  # whose left-out rows would borrow from their neighbours

    def proposals(self, current: Candidate) -> Iterator[Proposal]:
        for inputs, (name, *by) in _suspect_times(current):
            call, label = f"ar1({', by='.join([name, *by])})", ":".join([f"ar1({name})", *by])
            spec = TermSpec(SerialTerm, Code(call, call, 0, len(call)), label, inputs, {})
            change = f"The errors are correlated along {name}, so {call} was added."
            undo = f"To treat them as independent, write ar1({name}, rho=0)."
            note = self.note(change, current.labels(), undo)
            yield Proposal(partial(_with_term, spec), note, partial(_evidence, inputs))

    def cautions(self, current: Candidate) -> Iterator[Note]:
        for _, (name, *_) in _suspect_times(current, 2 * SUSPICIOUS):
            found = (
                f"The errors are correlated along {name}, so forecasts may err more than is "
                "expected here."
            )
            yield self.note(found, current.labels(), "Use validate() on a later period.")


def _suspect_times(
    current: Candidate, bar: float = SUSPICIOUS
) -> Iterator[tuple[list[str], list[str]]]:
    """The keys of each time index along which the errors look correlated, and their names."""
    model, family = current.model, current.model.family
    if model.declares_serial_errors or (model.groups and model.groups.share > 0.2):
        return
    for inputs in model.time_indices if family.has_row_weights and family.models_mean else ():
        if _looks_serial(current.estimate, inputs, bar):
            yield inputs, [model.training.reader.scalars[key].name for key in inputs]


def _looks_serial(estimate: Estimate, inputs: list[str], bar: float) -> bool:
    smooths = [effect for effect in estimate.design.effects if inputs[0] in effect.term.inputs]
    # One smooth cannot follow the errors of several series.
    followed = smooths if len(inputs) == 1 else []
    series = Series.of(estimate, inputs, followed)
    if series.likeness(detrend=True) < bar:
        return False
    if followed:
        if series.without_peaks().likeness(detrend=True) < SUSPICIOUS:
            return False
        spectrum = series.spectrum()
        is_smooth = spectrum.redness() < RED and spectrum.evidence_of_smoothness() > CLEAR
        # Then the term should have followed it, and left nothing in the residuals.
        return not is_smooth or Series.of(estimate, inputs, []).likeness(detrend=False) > RED
    # A lagged response already forecasts the error. ar1() would take that over, and lose it.
    return Series.of(estimate, inputs, [], with_predictors=True).foresight() < LAGGED


def _with_term(spec: TermSpec, current: Candidate) -> Candidate:
    model = current.model
    if any(other.kind.is_error for other in model.terms):  # from another time index
        return current.with_model(model)
    terms = [*model.terms, replace(spec, training=model.training)]
    return current.with_model(replace(model, terms=terms))


def _evidence(inputs: list[str], current: Candidate, changed: Candidate) -> float:
    """For least squares, the gain in the restricted likelihood."""
    if len(changed.model.terms) == len(current.model.terms):
        return -np.inf
    try:
        independent, serial = current.estimate, changed.estimate
    except SemifuncError:
        return -np.inf
    # A rough trend also gains from ar1(), but it leaves the noise about it independent.
    errors = [effect for effect in serial.design.effects if effect.term.is_error]
    likeness = Series.of(serial, inputs, errors).likeness(detrend=False)
    if not serial.family.is_least_squares:  # whose expansions have no common likelihood
        return CLEAR * likeness / (2 * SUSPICIOUS)
    if likeness < SUSPICIOUS:
        return -np.inf
    rival = solve(replace(independent.model, criterion=REML()), independent.compressed)
    return rival.smoothing.score - serial.smoothing.score
