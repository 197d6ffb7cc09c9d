"""`select=True`: which terms vanish.

With its null space penalised too, a useless term still keeps a little in about half of all samples.
So a term stays only if it raises the marginal likelihood by more than chance usually does.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from semifunc.fitting.estimate import Estimate, at_design_effect
from semifunc.fitting.reweighting import has_lost_weight
from semifunc.fitting.state import ModelState
from semifunc.solver.criteria import REML
from semifunc.solver.optimise import Objective, optimise
from semifunc.state import Array
from semifunc.terms.design import Effect

LEAST_GAIN = 3.0
"""In twice the log likelihood."""


def drop_idle_terms(estimate: Estimate) -> ModelState | None:
    """One at a time, so that of two terms that say the same, one stays."""
    model, position = estimate.model, estimate.smoothing.position
    (lowest, _, highest), vanished = estimate.problem.limits(), set()

    def parameters_of(effect: Effect) -> Array:
        own = np.zeros(len(position), bool)
        for block in estimate.blocks_of(effect):
            own[block.parameters] = True
        return own

    def gain(effect: Effect) -> float:
        own, factor = parameters_of(effect), model.design_effect(effect.term.label)
        problem = at_design_effect(model, estimate.problem, factor, position, own)
        moving = own & estimate.smoothing.searched
        objective = Objective(problem, REML(), *np.where(moving, [lowest, highest], position))
        without, best = objective.at(np.where(own, highest, position)), objective.at(position)
        if without.value - best.value < LEAST_GAIN:  # other criteria's penalties may undersell it
            best = optimise(objective, position)
        return without.value - best.value

    smooth = (e for e in estimate.design.effects if e.term.size and not e.term.is_random)
    for effect in sorted((e for e in smooth if "lam" not in model.spec_of(e).options), key=gain):
        if gain(effect) < LEAST_GAIN and not has_lost_weight(estimate, effect):
            vanished.add(effect.label)
            position = np.where(parameters_of(effect), highest, position)
    return replace(model, vanished=frozenset(vanished)) if vanished else None
