"""The fit, from top to bottom: learn the terms, estimate, and refine until nothing changes."""

from __future__ import annotations

from dataclasses import replace

from semifunc.fitting.adapt import adapt_kernels
from semifunc.fitting.design_effects import weigh_evidence
from semifunc.fitting.dimension import choose_dimensions
from semifunc.fitting.estimate import Estimate
from semifunc.fitting.metrics import learn_metrics
from semifunc.fitting.reweighting import estimate_model
from semifunc.fitting.selection import drop_idle_terms
from semifunc.fitting.serial import with_serial_errors
from semifunc.fitting.spec import ModelSpec
from semifunc.fitting.tuning import is_chosen_early, stand_in, tune_kernels
from semifunc.terms.base import TermFit


def fit_model(model: ModelSpec) -> Estimate:
    model = choose_dimensions(tune_kernels(with_design_effects(learn_metrics(model))))
    independent = fit_and_refine(model)
    return with_serial_errors(independent, model, fit_and_refine) or independent


def fit_and_refine(model: ModelSpec) -> Estimate:
    """Weighing, adapting and selecting happen once. Terms and families stop asking at a limit."""
    estimate = None
    while True:
        estimate = estimate_model(model, start=estimate)
        steps = refine_family, weigh_evidence, refine_terms, adapt_kernels, drop_idle_terms
        refined = next(filter(None, (step(estimate) for step in steps)), None)
        if refined is None:
            return estimate
        model = refined


def with_design_effects(model: ModelSpec) -> ModelSpec:
    """A first measure, from a light fit, where something is chosen before the fit proper."""
    if model.groups is None or not any(is_chosen_early(spec) for spec in model.terms):
        return model
    measured = weigh_evidence(estimate_model(stand_in(model)))
    return replace(model, design_effects=measured.design_effects) if measured else model


def refine_family(estimate: Estimate) -> ModelSpec | None:
    family = estimate.family
    response = family.observed(estimate.model.training.block)[0]
    refined = family.refined(
        response, estimate.sample_predictor, estimate.edf / estimate.model.rows.count
    )
    return None if refined is None else replace(estimate.model, family=refined)


def refine_terms(estimate: Estimate) -> ModelSpec | None:
    """Let each term ask for other settings, such as a larger rank."""
    model, changes = estimate.model, {}
    for number, effect in enumerate(estimate.design.effects):
        scores = estimate.sample_scores[:, effect.predictor]
        residuals = scores * effect.multiplier(model.training.block)
        fit = TermFit(model.spec_of(number), estimate.solution.edf[effect.columns], residuals)
        if settings := effect.term.refine(fit):
            changes[number % len(model.terms)] = settings
    return model.revised(changes) if changes else None
