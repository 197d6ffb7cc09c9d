"""What a term may learn its metric from: the part of the response that the other inputs leave."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from semifunc.fitting.reweighting import estimate_model
from semifunc.fitting.state import ModelState
from semifunc.fitting.steps.tuning import stand_in
from semifunc.formula.reader import RESPONSE
from semifunc.terms.base import TermSpec
from semifunc.terms.metric import Target

SMALL_WEIGHT = 0.1
"""As a share of the mean."""


def learn_metrics(model: ModelState, terms: list[TermSpec]) -> ModelState:
    changes = {}
    for spec in terms:
        kind: Any = spec.kind
        with spec.code.blamed():
            changes[spec.label] = kind.learn_metric(spec, _target(model, spec))
    return model.revised(changes)


def _target(model: ModelState, spec: TermSpec) -> Target:
    """From a fit without any term of the same curve, or any that awaits its own metric."""
    training, curves = model.training, model.training.reader.curves
    names = {curves[key].name for key in spec.inputs if key in curves}
    same = {key for key in curves if curves[key].name in names}
    others = [other for other in model.terms if other.awaits != "metric"]
    others = [other for other in others if not (other.kind.is_error or same & set(other.inputs))]
    block, bare = training.block, model.last_design.with_terms([], may_eliminate=False)
    columns, residuals = np.zeros((training.size, 0)), block[RESPONSE][:, None] * 1.0
    weights = model.family.observed(block)[1]
    weights = np.ones(training.size) if weights is None else weights
    if others or bare.parametric.names:
        pilot = estimate_model(stand_in(replace(model, terms=others, last_design=bare)))
        design = pilot.design
        scores = pilot.family.derivatives(model.sample_response, pilot.sample_predictor)[0]
        # Least squares on the scores themselves stays sound where a fit is nearly certain.
        residuals = scores.reshape(training.size, -1)
        free = pilot.problem.free[pilot.problem.free < design.stride]
        columns = design.dense_columns(design.pieces(block))[:, free]
    groups = None if model.groups is None else model.groups.of_sample(training.sample, block)
    rows = np.flatnonzero(weights > 0)
    if groups is not None:  # scans that share a response say no more than one of them
        distinct = np.unique((groups + 1j * block[RESPONSE])[rows], return_index=True)[1]
        rows = rows[distinct] if len(distinct) >= 30 else rows
    # Weights that come from residuals would make a metric fit closer, so only small ones count.
    noises = np.maximum(SMALL_WEIGHT * weights.mean() / np.maximum(weights, 1e-300), 1.0)
    return Target(rows, residuals, noises, columns, groups)
