"""The standard deviations of random effects, with profile-likelihood intervals."""

from __future__ import annotations

import numpy as np

from semifunc.fitting.estimate import Estimate, at_design_effect
from semifunc.solver.criteria import REML
from semifunc.solver.optimise import Objective, Point
from semifunc.state import Array

_REACH = 3.841
"""The 95% point of χ² on one degree of freedom."""
_STRIDE = 0.67
"""Between points of a profile, in the root of its rise, which is nearly linear."""
_FARTHEST = 30.0


@np.errstate(all="ignore")
def interval_ratios(estimate: Estimate) -> Array:
    """For each effect, the 95% limits of its standard deviation over the estimate.

    They are NaN if it is no random effect, or was given. The scale is profiled out, and the other
    penalties stay fixed.
    """
    position, effects = estimate.smoothing.position, estimate.design.effects
    ratios = np.full((len(effects), 2), np.nan)
    for block in estimate.problem.penalties.blocks:
        term, own, owner = block.owner.term, block.parameters, effects.index(block.owner)
        if term.takes != "group" or not estimate.smoothing.searched[own].all():
            continue
        factor = estimate.model.design_effect(term.label)
        problem = at_design_effect(estimate.model, estimate.problem, factor, position)
        best = Objective(problem, REML()).at(position)
        df = np.inf if problem.scale else problem.count - len(problem.free)
        edf = estimate.solution.edf[block.columns]
        stride = _STRIDE * np.sqrt(2 / (edf @ edf + 1))
        for side, sign in enumerate((-1, 1)):
            roots, sizes = _profile(best, own, -sign * stride)
            # What is left of the reach at each penalty goes to the scale's own uncertainty.
            spent = np.linspace(0, _REACH**0.5, 30)
            ends = sign * np.log(np.interp(spent, roots, sizes))
            ends += np.sqrt(abs(_REACH - spent**2) / (2 * df))
            is_bounded = roots[-1] ** 2 > _REACH
            ratios[owner, side] = np.exp(sign * (ends.max() if is_bounded else np.inf))
    return ratios


def _profile(best: Point, own: slice, stride: float) -> tuple[list[float], list[float]]:
    """The roots of the criterion's rise in one direction, and the standard deviations there."""
    roots, sizes, step = [0.0], [1.0], 0.0
    while roots[-1] ** 2 <= _REACH and abs(step) < _FARTHEST:
        point = best.moved(own, step + stride)
        if point.fit is None:
            break
        gain = max(np.sqrt(max(point.value - best.value, 0)) - roots[-1], 1e-9)
        if gain > 2 * _STRIDE and abs(stride) > 1e-4:
            stride /= 3
            continue
        step, stride = step + stride, np.clip(stride * min(_STRIDE / gain, 3), -3, 3)
        scale = point.fit.penalised_rss / best.fit.penalised_rss
        roots.append(roots[-1] + gain)
        sizes.append(np.sqrt((1.0 if best.objective.problem.scale else scale) * np.exp(-step)))
    return roots, sizes
