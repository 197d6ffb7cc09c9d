"""The standard deviations of random effects, with profile-likelihood intervals."""

from __future__ import annotations

import numpy as np

from semifunc.fitting.estimate import Estimate
from semifunc.solver.criteria import REML
from semifunc.solver.optimise import Objective
from semifunc.state import Array

_REACH = 3.841
"""The 95% point of χ² on one degree of freedom."""
_STEPS = np.geomspace(0.003, 30, 40)


@np.errstate(all="ignore")
def interval_ratios(estimate: Estimate) -> Array:
    """For each effect, the 95% limits of its standard deviation over the estimate; NaN if it is
    no random effect, or was given. The scale is profiled out, and other penalties stay fixed."""
    ratios, position = (
        np.full((len(estimate.design.effects), 2), np.nan),
        estimate.smoothing.position,
    )
    for block, owner in zip(estimate.problem.penalties.blocks, estimate.owners):
        spec, own = estimate.model.spec_of(owner), block.parameters
        if (
            not spec.kind.is_random
            or block.penalty.is_error
            or not estimate.smoothing.searched[own].all()
        ):
            continue
        problem = estimate.problem.discounted(estimate.model.design_effect(spec.label))
        best = Objective(problem, REML(), position - 60, position + 60).at(position)
        df = np.inf if problem.scale else problem.count - len(problem.free)
        for side, sign in enumerate((-1, 1)):
            rises, logs = [0.0], [0.0]
            for step in _STEPS * -sign:
                point = best.moved(own, step)
                if point.factor is None:
                    break
                rises.append(max(point.value - best.value, rises[-1] + 1e-12))
                scale = (
                    1.0 if problem.scale else point.factor.penalised_rss / best.factor.penalised_rss
                )
                logs.append((np.log(scale) - step) / 2)
                if rises[-1] > _REACH:
                    break
            # What is left of the reach at each penalty goes to the scale's own uncertainty.
            spent = np.linspace(0, 1, 30) ** 2 * _REACH
            ends = sign * np.interp(spent**0.5, np.sqrt(rises), logs) + np.sqrt(
                (_REACH - spent) / (2 * df)
            )
            ratios[owner, side] = (
                np.exp(sign * ends.max()) if rises[-1] > _REACH else max(sign * np.inf, 0)
            )
    return ratios
