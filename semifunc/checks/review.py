"""Running the checks: which of them, when, and what is kept."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from semifunc.checks.base import CLEAR, Check, Proposal, Stage
from semifunc.checks.candidate import Candidate
from semifunc.errors import SemifuncError, check_choice
from semifunc.fitting.estimate import Estimate
from semifunc.fitting.reading import Reading, Request
from semifunc.fitting.reweighting import estimate_model
from semifunc.fitting.state import ModelState
from semifunc.fitting.steps.metrics import learn_metrics
from semifunc.fitting.steps.tuning import stand_in
from semifunc.notes import Note

Checks = bool | str | Collection[str]
"""The option `checks=`: all, none, or those of some kinds."""

CHECKS: list[Check] = []
OF_ONE_FIT = (Stage.READING, Stage.FITTING)


def choose_checks(option: Any, groups: Any, stages: Iterable[Stage] = OF_ONE_FIT) -> list[Check]:
    """Those that the options `checks=` and `groups=` leave, for a caller that has these stages."""
    chosen = [check for check in CHECKS if check.stage in stages]
    if isinstance(option, bool | np.bool_):
        chosen = chosen if option else []
    elif isinstance(option, Collection):
        kinds = [option] if isinstance(option, str) else list(option)
        for kind in kinds:
            check_choice("checks", kind, [check.kind for check in CHECKS])
            if all(check.kind != kind for check in chosen):
                raise SemifuncError(f"Only auto() has the check {kind!r}. Leave it out of checks=.")
        chosen = [check for check in chosen if check.kind in kinds]
    else:
        raise SemifuncError(f"checks must be True, False or a list of kinds, not {option!r}.")
    return [check for check in chosen if not (check.finds_dependence and groups is False)]


def checked_model(request: Request, checks: list[Check]) -> ModelState:
    """The model, with the changes that can be decided before its fit."""
    kept = review(Candidate(Reading(request), _pilot), checks, Stage.READING)
    return _with_notes(kept.model, kept)


def checked_estimate(
    model: ModelState, fit: Callable[[ModelState], Estimate], checks: list[Check]
) -> Estimate:
    """Its fit, with the changes that only the fit can decide."""
    kept = review(Candidate(model, fit), checks, Stage.FITTING)
    estimate = kept.estimate
    estimate.model = _with_notes(estimate.model, kept)
    return estimate


def review(current: Candidate, checks: list[Check], stage: Stage) -> Candidate:
    for check in checks:
        for proposal in check.proposals(current) if check.stage is stage else ():
            current = _decided(proposal, current)
    return current


def cautions(current: Candidate, checks: list[Check]) -> list[Note]:
    """Those of the checks whose changes a member of an average cannot take."""
    return [note for check in checks if not check.suits_members for note in check.cautions(current)]


def _decided(proposal: Proposal, current: Candidate) -> Candidate:
    changed = proposal.change(current)
    evidence = np.inf if proposal.evidence is None else proposal.evidence(current, changed)
    if evidence <= proposal.burden:
        if proposal.doubt is not None and evidence > -CLEAR:
            current.notes += (proposal.doubt,)
        return current if proposal.otherwise is None else _decided(proposal.otherwise, current)
    if proposal.note is not None and proposal.warns:
        changed.warnings += (proposal.note,)
    elif proposal.note is not None:
        changed.notes += (proposal.note,)
    return changed


def _pilot(model: ModelState) -> Estimate:
    """A quick fit of the same kind, whose outcome depends on none of the fit's options."""
    if terms := model.awaiting("metric"):
        model = learn_metrics(model, terms)
    return estimate_model(stand_in(model))


def _with_notes(model: ModelState, kept: Candidate) -> ModelState:
    if not (kept.notes or kept.warnings):
        return model
    notes, warnings = [*model.notes, *kept.notes], [*model.warnings, *kept.warnings]
    return replace(model, notes=notes, warnings=warnings)
