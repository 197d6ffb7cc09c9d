"""`select=True`: which terms vanish.

With its null space penalised too, a useless term still keeps a little in about half of all samples.
So a term stays only if it raises the marginal likelihood by more than chance usually does.
"""

from __future__ import annotations

from dataclasses import replace

from semifunc.fitting.estimate import Estimate, at_design_effect
from semifunc.fitting.state import ModelState
from semifunc.solver.criteria import REML
from semifunc.solver.optimise import Objective
from semifunc.state import Array
from semifunc.terms.design import Effect

LEAST_GAIN = 3.0
"""In twice the log likelihood."""


def drop_idle_terms(estimate: Estimate) -> ModelState | None:
    """One at a time, so that of two terms that say the same, one stays."""
    model, position = estimate.model, estimate.smoothing.position
    highest, vanished = estimate.problem.limits()[2], set()

    def without(effect: Effect) -> Array:
        moved = position.copy()
        for block in estimate.blocks_of(effect):
            moved[block.parameters] = highest[block.parameters]
        return moved

    def gain(effect: Effect) -> float:
        factor = model.design_effect(effect.term.label)
        objective = Objective(at_design_effect(model, estimate.problem, factor, position), REML())
        return objective.at(without(effect)).value - objective.at(position).value

    smooth = (e for e in estimate.design.effects if e.term.size and not e.term.is_random)
    for effect in sorted((e for e in smooth if "lam" not in model.spec_of(e).options), key=gain):
        if gain(effect) < LEAST_GAIN:
            vanished.add(effect.label)
            position = without(effect)
    return replace(model, vanished=frozenset(vanished)) if vanished else None
