"""Bandwidths, degrees and derivative orders, chosen by marginal likelihood on the sample."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from semifunc.fitting.estimate import compress, solve
from semifunc.fitting.passes import Observations
from semifunc.fitting.reweighting import estimate_model
from semifunc.fitting.spec import ModelSpec
from semifunc.formula.reader import WEIGHTS
from semifunc.solver.criteria import REML
from semifunc.terms.base import Settings, TermSpec

TUNING_RANK = 150


def _candidates(spec: TermSpec) -> list[Settings]:
    with spec.code.blamed():
        return spec.kind.candidates(spec, spec.training)


def is_chosen_early(spec: TermSpec) -> bool:
    return "dim" in spec.kind.accepts or bool(_candidates(spec))


def stand_in(model: ModelSpec) -> ModelSpec:
    """A quicker model of the same kind, with a middling value for all that is yet to be tuned."""
    offers = {number: _candidates(spec) for number, spec in enumerate(model.terms)}
    light = replace(model, terms=[_light(spec) for spec in model.terms], criterion=REML())
    return light.revised({n: found[len(found) // 2] for n, found in offers.items() if found})


def tune_kernels(model: ModelSpec) -> ModelSpec:
    offers = {n: found for n, spec in enumerate(model.terms) if (found := _candidates(spec))}
    if not offers:
        return model
    training, chosen, trial = model.training, {}, stand_in(model)
    if not any(spec.kind.takes == "time" for spec in model.terms):  # a sample has no neighbours
        copies = training.sample.copies
        block = {**training.block, WEIGHTS: copies * training.block.get(WEIGHTS, 1.0)}
        # The sample holds fewer rows of each group than the table does.
        share = copies.sum() / training.survey.count
        factors = {s.label: 1 + (model.design_effect(s.label) - 1) * share for s in model.terms}
        trial = replace(trial, rows=Observations(block, copies.sum()), design_effects=factors)
    for number in sorted(offers, key=lambda number: model.terms[number].label):
        chosen[number] = _Tuner(trial, number).best(offers[number])
        trial = trial.revised({number: chosen[number]})
    return model.revised(chosen)


def _light(spec: TermSpec) -> TermSpec:
    """A quicker stand-in for the term, whose penalty is free to suit each candidate."""
    options = {name: value for name, value in spec.options.items() if name != "lam"}
    if spec.is_adaptive:
        options["kernel"] = "spline"
    rank = options.get("rank", TUNING_RANK)
    options["rank"] = TUNING_RANK if rank == "full" else min(rank, TUNING_RANK)
    return replace(spec, options=options).choose({"size": 4} if "dim" in spec.kind.accepts else {})


class _Tuner:
    def __init__(self, model: ModelSpec, number: int) -> None:
        # Scores compare only at one weight of evidence, which is this term's.
        factor = model.design_effect(model.terms[number].label)
        model = replace(model, design_effects={spec.label: factor for spec in model.terms})
        self.model, self.number, self.pilot = model, number, None
        if not model.family.is_least_squares:  # all candidates are compared on one expansion
            estimate = estimate_model(model)
            self.model, self.pilot = estimate.model, estimate.predictor

    def score(self, settings: Settings) -> float:
        model = self.model.revised({self.number: settings})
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
