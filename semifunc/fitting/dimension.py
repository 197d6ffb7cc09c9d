"""How many leading columns a nested term, such as `proj()`, keeps."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from semifunc.errors import warn
from semifunc.fitting.draft import Draft
from semifunc.fitting.estimate import Estimator
from semifunc.fitting.passes import Compressed, Compressor
from semifunc.fitting.reweighting import fit_design
from semifunc.solver.criteria import Method
from semifunc.solver.families import Family
from semifunc.solver.search import Choice, choose_penalties

PILOT_SIZE = 3


def choose_dimension(draft: Draft, number: int, estimator: Estimator) -> Draft:
    design, plan = draft.design(), draft.plans[number]
    gram = Compressor(design, Family.of(None), 0.0, 0.0, weighted=False).run(estimator.data).gram
    own, count = design.slices[number], estimator.data.count
    means = gram[own, Compressed.UNWEIGHTED] / count
    covariance = gram[own, own] / count - np.outer(means, means)
    draft = draft.revised({number: draft.terms[number].admit(plan, covariance)})
    for note in draft.terms[number].notes:
        warn(note)
    if "dim" in plan.options or draft.terms[number].n_free <= 1:
        return draft
    # Nested terms that still await their turn are held small meanwhile.
    waiting = {
        other: {"size": min(PILOT_SIZE, term.n_free)}
        for other, term in enumerate(draft.terms)
        if other > number and term.nested
    }
    trial, size = draft.revised(waiting), min(PILOT_SIZE, draft.terms[number].n_free)
    for _ in range(1 if estimator.family.is_linear else 2):
        size = _best_size(trial, number, size, estimator)
    return draft.revised({number: {"size": size}})


def _best_size(draft: Draft, number: int, pilot_size: int, estimator: Estimator) -> int:
    """By guarded GCV: marginal likelihoods with different free columns cannot be compared."""
    at = None
    if not estimator.family.is_linear:
        at = fit_design(estimator, draft.revised({number: {"size": pilot_size}}).design()).predictor
    design = draft.design()
    compressed = estimator.compress(design, at)
    problem = estimator.for_criteria(estimator.problem(design, compressed)[0], compressed)
    method, given = Method("gcv", estimator.method.gamma), estimator.given_penalties(design)
    own = design.slices[number]
    best: Choice | None = None
    scores = {}
    for size in np.unique(np.append(np.geomspace(1, own.stop - own.start, 40).round(), 1)).astype(
        int
    ):
        active = problem.active.copy()
        active[own.start + size : own.stop] = False
        smaller = replace(problem, active=active)
        if size > 1 and method.gamma * (len(smaller.free_columns()) + 2) > problem.count:
            break
        best = choose_penalties(
            smaller, method, given, best.penalties if best else None, local=best is not None
        )
        scores[int(size)] = best.score
    return min(scores, key=scores.__getitem__)
