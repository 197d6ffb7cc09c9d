"""`select=True`: which terms vanish.

With its null space penalised too, a useless term still keeps a little in about half of all samples.
So a term stays only if it raises the marginal likelihood by more than chance usually does.
"""

from __future__ import annotations

from dataclasses import replace

from semifunc.fitting.estimate import Estimate
from semifunc.fitting.spec import ModelSpec
from semifunc.solver.criteria import REML
from semifunc.solver.optimise import Objective

LEAST_GAIN = 3.0
"""In twice the log likelihood."""


def drop_idle_terms(estimate: Estimate) -> ModelSpec | None:
    """One at a time, so that of two terms that say the same, one stays."""
    model, position = estimate.model, estimate.smoothing.position.copy()
    if not model.selects or model.vanished is not None:
        return None
    upper, vanished = estimate.problem.limits()[2], set()

    def gain(number: int) -> float:
        without, factor = position.copy(), model.design_effect(model.spec_of(number).label)
        for block in estimate.blocks_of(number):
            without[block.parameters] = upper[block.parameters]
        objective = Objective(estimate.problem.discounted(factor), REML(), position, without)
        return objective.at(without).value - objective.at(position).value

    gains = {
        number: gain(number)
        for number in set(estimate.owners)
        if not model.spec_of(number).kind.is_random and "lam" not in model.spec_of(number).options
    }
    for number in sorted(gains, key=gains.__getitem__):
        if gain(number) < LEAST_GAIN:
            vanished.add(number)
            for block in estimate.blocks_of(number):
                position[block.parameters] = upper[block.parameters]
    return replace(model, vanished=vanished) if vanished else None
