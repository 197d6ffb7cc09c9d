"""Bandwidths, degrees and derivative orders, chosen by marginal likelihood on the sample."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from semifunc.fitting.compress import compress
from semifunc.fitting.estimate import solve
from semifunc.fitting.passes import AllRows
from semifunc.fitting.reweighting import estimate_model
from semifunc.fitting.state import ModelState
from semifunc.fitting.steps.design_effects import design_effects_of_groups
from semifunc.formula.reader import WEIGHTS
from semifunc.solver.criteria import REML
from semifunc.terms.base import TermSpec
from semifunc.terms.options import Settings

TUNING_RANK = 150


def tune_kernels(model: ModelState, terms: list[TermSpec]) -> ModelState:
    model = with_rough_design_effects(model)
    training, chosen, trial = model.training, {}, stand_in(model)
    if not any(spec.kind.is_error for spec in model.terms):  # a sample has no neighbours
        copies = training.sample.copies
        block = {**training.block, WEIGHTS: copies * training.block.get(WEIGHTS, 1.0)}
        # The sample holds fewer rows of each group than the table does.
        share = copies.sum() / training.survey.count
        factors = {label: 1 + (model.design_effect(label) - 1) * share for label in model.by_label}
        trial = replace(trial, rows=AllRows(block, copies.sum()), design_effects=factors)
    for spec in sorted(terms, key=lambda spec: spec.label):
        chosen[spec.label] = _Tuner(trial, spec.label).best(spec.candidates)
        trial = trial.revised({spec.label: chosen[spec.label]})
    return model.revised(chosen)


def with_rough_design_effects(model: ModelState) -> ModelState:
    """With a first measure of any groups' design effects, for what is chosen before the fit."""
    if model.groups is None or model.design_effects:
        return model
    measured = design_effects_of_groups(estimate_model(stand_in(model)))
    return replace(model, design_effects=measured.design_effects)


def stand_in(model: ModelState) -> ModelState:
    """A quicker model of the same kind, with a middling value for all that is yet to be chosen."""
    return replace(model, terms=[_light(spec) for spec in model.terms], criterion=REML())


def _light(spec: TermSpec) -> TermSpec:
    """Its penalty is free to suit each candidate."""
    options = {name: value for name, value in spec.options.items() if name != "lam"}
    if spec.is_adaptive:
        options["kernel"] = "spline"
    rank = options.get("rank", TUNING_RANK)
    if not isinstance(rank, list):  # as that of te() is, with a small one for each margin
        options["rank"] = TUNING_RANK if rank == "full" else min(rank, TUNING_RANK)
    middling = spec.candidates[len(spec.candidates) // 2] if spec.candidates else {}
    light = replace(spec, options=options)
    return light.choose({"size": 4} if spec.awaits == "dimension" else middling)


class _Tuner:
    def __init__(self, model: ModelState, label: str) -> None:
        self.model, self.label, self.pilot = model.judged_as(label), label, None
        if not model.family.is_least_squares:  # all candidates are compared on one expansion
            estimate = estimate_model(self.model)
            self.model, self.pilot = estimate.model, estimate.predictor

    def score(self, settings: Settings) -> float:
        model = self.model.revised({self.label: settings})
        compressed = compress(model, self.pilot)
        return np.inf if compressed is None else solve(model, compressed).smoothing.score

    def best(self, candidates: list[Settings]) -> Settings:
        scores = np.array([self.score(settings) for settings in candidates])
        # Among ties, as when the term has no effect, rounding errors must not decide.
        best = candidates[int(np.argmax(scores < scores.min() + 1e-3))]
        if "bandwidth" not in best:
            return best
        known = {
            round(8 * np.log(other["bandwidth"] / best["bandwidth"]) / np.log(3)): score
            for other, score in zip(candidates, scores)
            if {**other, "bandwidth": 0} == {**best, "bandwidth": 0}
        }

        def at(place: int) -> Settings:
            return {**best, "bandwidth": best["bandwidth"] * 3 ** (place / 8)}

        place = 0
        for stride in (8, 8, 4, 2):
            for trial in (place + stride, place - stride):
                if trial not in known:
                    known[trial] = self.score(at(trial))
                if known[trial] < known[place] - 0.01:
                    place = trial
                    break
        return at(place)
