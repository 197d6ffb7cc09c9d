"""From plans to a finished fit: tune the kernels, fit, grow the ranks, adapt the penalties."""

from __future__ import annotations

from semifunc.fitting.adapt import adapt_kernels
from semifunc.fitting.dimension import choose_dimension
from semifunc.fitting.draft import Draft
from semifunc.fitting.estimate import Estimate, Estimator
from semifunc.fitting.reweighting import fit_design
from semifunc.fitting.tuning import tune_kernels
from semifunc.formula.reader import RESPONSE
from semifunc.terms.blueprint import Blueprint


def fit_blueprint(blueprint: Blueprint, estimator: Estimator) -> Estimate:
    plans = blueprint.plans
    if estimator.two_step:  # its first step is not invariant to centring the curves
        plans = [plan.choose({"centre": False}) for plan in plans]
    draft = Draft.learn(blueprint, tune_kernels(blueprint, plans, estimator))
    for number, term in enumerate(draft.terms):
        if term.nested:
            draft = choose_dimension(draft, number, estimator)
    draft, estimate = _fit_and_grow(draft, estimator, None)
    if any(term.is_probe for term in draft.terms):
        estimate = _fit_and_grow(adapt_kernels(draft, estimate, estimator), estimator, estimate)[1]
    return estimate


def _fit_and_grow(
    draft: Draft, estimator: Estimator, start: Estimate | None
) -> tuple[Draft, Estimate]:
    training = draft.blueprint.training
    while True:
        estimate = start = fit_design(estimator, draft.design(), start)
        design = estimate.design
        means = estimator.family.mean(estimator.data.predict(estimate.predictor, training.block))
        residuals = training.block[RESPONSE] - means
        changes = {}
        for number, (plan, term) in enumerate(zip(draft.plans, draft.terms)):
            size = term.larger_size(
                estimate.solution.edf[design.slices[number]], training, residuals
            )
            if size is not None and plan.may_grow_to(size):
                changes[number] = {"size": size}
        if not changes:
            return draft, estimate
        draft = draft.revised(changes)
