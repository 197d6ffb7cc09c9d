"""The fit, from top to bottom: learn the terms, estimate, and refine until nothing changes."""

from __future__ import annotations

from semifunc.fitting.adapt import adapt_kernels
from semifunc.fitting.dimension import choose_dimensions
from semifunc.fitting.estimate import Estimate
from semifunc.fitting.reweighting import estimate_model
from semifunc.fitting.spec import ModelSpec
from semifunc.fitting.tuning import tune_kernels
from semifunc.terms.base import TermFit


def fit_model(model: ModelSpec) -> Estimate:
    model = choose_dimensions(tune_kernels(model))
    estimate = None
    while True:
        estimate = estimate_model(model, start=estimate)
        refined = refine_terms(estimate) or adapt_kernels(estimate)
        if refined is None:
            return estimate
        model = refined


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
