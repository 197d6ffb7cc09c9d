"""What the rows are worth when they share their errors, or when their variance is not the family's.

The estimate treats the rows as independent, since the scatter within a group is information too.
What changes is the weight of the evidence. Each term has a design effect: the variance of its
scores over that which the model assumes. The rows are divided by it when the term's smoothing is
judged.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from semifunc.fitting.estimate import Estimate
from semifunc.fitting.reweighting import estimate_model
from semifunc.fitting.scores import measure_scores
from semifunc.fitting.state import WHOLE_MODEL, ModelState
from semifunc.state import Array

ROUNDS = 3


def design_effects_of_groups(estimate: Estimate) -> ModelState:
    """From the worst case towards what the scores show, as far as left-out groups agree.

    A smooth fit can overstate the design effects of a rougher one, whose further columns may differ
    as much within groups as between them. So smaller ones are tried, and kept if clearly better.
    """
    model, groups, scores = estimate.model, estimate.model.groups, measure_scores(estimate)
    assert groups is not None
    least = model.training.survey.count / model.training.count  # exact copies add nothing

    def attempt(ratios: dict[str, float], margin: float) -> bool:
        """A positive `margin` tolerates a worse left-out loss; a negative one demands a gain."""
        nonlocal estimate, scores
        factors = {
            label: max(ratio, least) * model.unequal_weights for label, ratio in ratios.items()
        }
        if max(abs(np.log(v / estimate.model.design_effect(k))) for k, v in factors.items()) < 0.1:
            return False
        trial = estimate_model(replace(estimate.model, design_effects=factors), estimate)
        found = measure_scores(trial)
        better = found.left_out < scores.left_out + margin * min(found.squares, abs(found.left_out))
        estimate, scores = (trial, found) if better else (estimate, scores)
        return better

    def measured() -> dict[str, float]:
        ratios = _by_term(estimate, scores.by_group, scores.by_row)
        return {
            label: min(ratio, groups.largest) ** groups.belief for label, ratio in ratios.items()
        }

    for _ in range(ROUNDS - 1):
        if not attempt(measured(), 0.03):
            break
    ratios = measured()
    for power in (0.5, 0.0) if estimate.edf > 0 and estimate.smoothing.searched.any() else ():
        attempt({label: ratio**power for label, ratio in ratios.items()}, -0.15)
    return replace(estimate.model, has_design_effects=True)


def design_effects_of_variances(estimate: Estimate) -> ModelState:
    """The scale is fixed from left-out rows. Left to the criterion, it would shrink as the fit
    bends towards the wildest of them."""
    share = estimate.sandwich_share
    for _ in range(ROUNDS):
        model, scores = estimate.model, measure_scores(estimate, power=1.0)
        root = estimate.solution.covariance.root
        assumed = np.eye(root.shape[1]) - (root.T * estimate.solution.precision) @ root
        scale = estimate.compressed.pearson / max(model.rows.count - estimate.edf, 1.0)
        ratios = _by_term(estimate, scores.by_row / scale, assumed)
        factors = {label: ratio**share for label, ratio in ratios.items()}
        estimate = estimate_model(replace(model, design_effects=factors, scale=scale), estimate)
    return replace(estimate.model, has_design_effects=True)


def _by_term(estimate: Estimate, found: Array, assumed: Array) -> dict[str, float]:
    """The ratio of two covariances of the scores, along each term and all together."""
    model, root = estimate.model, estimate.solution.covariance.root
    used = np.flatnonzero(estimate.problem.active)
    traces = np.zeros((2, len(root)))
    back = np.linalg.inv(root[used]).T
    traces[:, used] = [np.sum((root[used] @ each) * back, axis=1) for each in (found, assumed)]
    whole = traces.sum(axis=1)
    # A term that has vanished has nothing of its own to measure, and takes the whole's ratio.
    least = 0.01 * whole / max(estimate.edf, 1) + 1e-300
    totals = {WHOLE_MODEL: whole + least} | dict.fromkeys(model.by_label, least)
    for effect in estimate.design.effects:
        totals[effect.term.label] = totals[effect.term.label] + traces[:, effect.columns].sum(1)
    return {label: float(max(np.divide(*total), 1)) for label, total in totals.items()}
