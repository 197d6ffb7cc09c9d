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
from semifunc.formula.reader import RESPONSE
from semifunc.state import Array
from semifunc.terms.base import TermSpec

ROUNDS = 3


def design_effects_of_groups(estimate: Estimate) -> ModelState:
    """From the worst case towards what the scores show, as far as left-out groups agree.

    A smooth fit can overstate the design effects of a rougher one, whose further columns may differ
    as much within groups as between them. So smaller ones are tried, as far as a term's inputs vary
    within groups, and kept if clearly better.
    """
    model, groups, scores = estimate.model, estimate.model.groups, measure_scores(estimate)
    assert groups is not None
    copies = model.training.survey.count / model.training.count  # exact ones add nothing
    repeats = {WHOLE_MODEL: (1.0, False)} | {s.label: _repeats(model, s) for s in model.terms}
    least = {label: max(size * is_idle, copies) for label, (size, is_idle) in repeats.items()}

    def attempt(ratios: dict[str, float], margin: float) -> bool:
        """A positive `margin` tolerates a worse left-out loss; a negative one demands a gain."""
        nonlocal estimate, scores
        ratios = ratios | dict.fromkeys(model.within_groups, 1.0)
        factors = {k: max(ratio, least[k]) * model.unequal_weights for k, ratio in ratios.items()}
        if max(abs(np.log(v / estimate.model.design_effect(k))) for k, v in factors.items()) < 0.1:
            return False
        trial = estimate_model(replace(estimate.model, design_effects=factors), estimate)
        found = measure_scores(trial)
        size = min(max(found.squares, scores.squares), abs(found.left_out))
        limit = scores.left_out + margin * size
        better = (found.reproduced, found.left_out) < (scores.reproduced, limit)
        estimate, scores = (trial, found) if better else (estimate, scores)
        return better

    def measured() -> dict[str, float]:
        ratios = _by_term(estimate, scores.by_group, scores.by_row)
        return {label: min(ratio, groups.largest) for label, ratio in ratios.items()}

    for _ in range(ROUNDS - 1):
        if not attempt(measured(), 0.03):
            break
    ratios = measured()
    for power in (0.5, 0.0) if estimate.edf > 0 and estimate.smoothing.searched.any() else ():
        attempt({k: np.clip(repeats[k][0], v**power, v) for k, v in ratios.items()}, -0.15)
    return replace(estimate.model, has_design_effects=True)


def _repeats(model: ModelState, spec: TermSpec) -> tuple[float, bool]:
    """How many rows of its group have a row's values of the term's inputs, on average over the
    sample. And whether they all have its response too, and so say nothing more about the term."""
    assert model.groups is not None
    block, size = model.training.block, model.training.size
    cells = model.groups.of_sample(model.training.sample, block)
    for key in filter(None, [*spec.inputs, spec.by]):
        values = block[key].reshape(size, -1)
        summary = (values * np.linspace(1, 2, values.shape[1]) ** 0.5).sum(axis=1)
        cells = np.unique(cells + 1j * summary, return_inverse=True)[1]
    sizes = np.bincount(cells)
    responses = len(np.unique(cells + 1j * block[RESPONSE]))
    return float(sizes @ sizes / size), responses == np.count_nonzero(sizes)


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
    # A term without any edf has nothing of its own to measure, and takes the whole's ratio.
    least = 1e-10 * whole / max(estimate.edf, 1) + 1e-300
    totals = {WHOLE_MODEL: whole + least} | dict.fromkeys(model.by_label, least)
    for effect in estimate.design.effects:
        totals[effect.term.label] = totals[effect.term.label] + traces[:, effect.columns].sum(1)
    return {label: float(max(np.divide(*total), 1)) for label, total in totals.items()}
