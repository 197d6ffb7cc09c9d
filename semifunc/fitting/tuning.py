"""Bandwidths, degrees and derivative orders, chosen by marginal likelihood on the sample."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from semifunc.fitting.draft import Draft
from semifunc.fitting.estimate import Estimate, Estimator
from semifunc.fitting.passes import Data
from semifunc.fitting.reweighting import fit_design
from semifunc.formula.reader import WEIGHTS
from semifunc.solver.criteria import REML
from semifunc.terms.base import Plan, Settings
from semifunc.terms.blueprint import Blueprint

TUNING_RANK = 150


def tune_kernels(blueprint: Blueprint, plans: list[Plan], estimator: Estimator) -> list[Plan]:
    training = blueprint.training
    offers = {n: found for n, plan in enumerate(plans) if (found := plan.candidates(training))}
    if not offers:
        return plans
    assert training.survey.sample is not None
    copies = training.survey.sample.copies
    block = {**training.block, WEIGHTS: copies * training.block.get(WEIGHTS, 1.0)}
    on_sample = replace(
        estimator,
        data=Data(None, copies.sum(), [block]),
        distinct=copies.sum() * training.count / training.survey.count,
        method=REML,
        two_step=False,
    )
    chosen = {number: found[len(found) // 2] for number, found in offers.items()}
    draft = Draft.learn(
        blueprint, [_light(plan).choose(chosen.get(n, {})) for n, plan in enumerate(plans)]
    )
    for number in sorted(offers, key=lambda number: plans[number].label):
        chosen[number] = _Tuner(draft, number, on_sample).best(offers[number])
        draft = draft.revised({number: chosen[number]})
    return [plan.choose(chosen.get(number, {})) for number, plan in enumerate(plans)]


def _light(plan: Plan) -> Plan:
    """A quicker stand-in for the term, whose penalty is free to suit each candidate."""
    options = {name: value for name, value in plan.options.items() if name != "lam"}
    if plan.is_adaptive:
        options["kernel"] = "spline"
    rank = options.get("rank", TUNING_RANK)
    options["rank"] = TUNING_RANK if rank == "full" else min(rank, TUNING_RANK)
    return replace(plan, options=options).choose({"size": 4} if plan.kind.nested else {})


class _Tuner:
    def __init__(self, draft: Draft, number: int, estimator: Estimator) -> None:
        self.draft, self.number, self.estimator = draft, number, estimator
        # Other families compare all candidates on one working problem.
        self.pilot: Estimate | None = (
            None if estimator.family.is_linear else fit_design(estimator, draft.design())
        )

    def score(self, settings: Settings) -> float:
        design = self.draft.revised({self.number: settings}).design()
        estimator = replace(self.estimator, separated=bool(self.pilot and self.pilot.separated))
        compressed = estimator.compress(design, self.pilot.predictor if self.pilot else None)
        return estimator.solve(design, compressed).choice.score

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
