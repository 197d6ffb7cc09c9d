"""The fit, from top to bottom: settle the terms, estimate, and refine until nothing changes."""

from __future__ import annotations

from dataclasses import replace

from semifunc.fitting.estimate import Estimate
from semifunc.fitting.reweighting import estimate_model
from semifunc.fitting.state import ModelState
from semifunc.fitting.steps.adapt import adapt_kernels
from semifunc.fitting.steps.design_effects import (
    design_effects_of_groups,
    design_effects_of_variances,
)
from semifunc.fitting.steps.dimension import choose_dimensions
from semifunc.fitting.steps.metrics import learn_metrics
from semifunc.fitting.steps.selection import drop_idle_terms
from semifunc.fitting.steps.tuning import tune_kernels
from semifunc.terms.base import TermFit
from semifunc.terms.options import Settings

BEFORE_THE_FIT = {"metric": learn_metrics, "kernel": tune_kernels, "dimension": choose_dimensions}
"""What a term may await, in the order in which it is chosen."""


def fit_model(model: ModelState) -> Estimate:
    for choice, choose in BEFORE_THE_FIT.items():
        if terms := model.awaiting(choice):
            model = choose(model, terms)
    estimate = estimate_model(model)
    while refined := refine(estimate):
        estimate = estimate_model(refined, start=estimate)
    return estimate


def refine(estimate: Estimate) -> ModelState | None:
    """The model with the first change that this estimate calls for, if there is any.

    Families and terms stop asking at their limits, and the other steps happen once.
    """
    model = estimate.model
    response, edf_share = model.sample_response, model.rows_spent(estimate.edf) / model.rows.count
    if family := estimate.family.refined(response, estimate.sample_predictor, edf_share):
        return replace(model, family=family)
    if model.groups and not model.has_design_effects:
        return design_effects_of_groups(estimate)
    if not model.has_design_effects and estimate.sandwich_share:
        return design_effects_of_variances(estimate)
    if changes := requests_of_terms(estimate):
        return model.revised(changes)
    if terms := model.awaiting("variances"):
        return adapt_kernels(estimate, terms)
    if model.selects and not model.vanished:
        return drop_idle_terms(estimate)
    return None


def requests_of_terms(estimate: Estimate) -> dict[str, Settings]:
    """The settings that terms ask for, such as a larger rank, by their labels."""
    model, changes = estimate.model, {}
    for effect in estimate.design.effects:
        scores = estimate.sample_scores[:, effect.predictor]
        residuals = scores * effect.multiplier(model.training.block)
        fit = TermFit(model.spec_of(effect), estimate.solution.edf[effect.columns], residuals)
        if settings := effect.term.refine(fit):
            changes[effect.term.label] = settings
    return changes
