"""How many leading columns `proj()` keeps."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from semifunc.errors import warn_once_each
from semifunc.fitting.compress import compress
from semifunc.fitting.estimate import choose_smoothing, pose
from semifunc.fitting.passes import Sums
from semifunc.fitting.reweighting import estimate_model
from semifunc.fitting.state import ModelState
from semifunc.fitting.steps.tuning import with_rough_design_effects
from semifunc.formula.reader import Block
from semifunc.solver.criteria import GCV
from semifunc.solver.optimise import Objective
from semifunc.solver.trial import X, Y
from semifunc.terms.base import TermSpec
from semifunc.terms.options import Settings

PILOT_SIZE = 3


def choose_dimensions(model: ModelState, terms: list[TermSpec]) -> ModelState:
    model, waiting = with_rough_design_effects(model), [spec.label for spec in terms]

    def small(label: str) -> Settings:
        return {"size": min(PILOT_SIZE, model.by_label[label].term.n_free)}

    while waiting:
        label = waiting.pop(0)
        model = model.revised({label: _admitted(model, model.by_label[label])})
        spec = model.by_label[label]
        warn_once_each(spec.term.notes)
        if "dim" in spec.options or spec.term.n_free <= 1:
            continue
        trial, settings = model.revised({other: small(other) for other in waiting}), small(label)
        for _ in range(1 if model.family.is_least_squares else 2):
            settings = _best(trial, label, settings["size"])
        model = model.revised({label: settings})
    return model


def _admitted(model: ModelState, spec: TermSpec) -> Settings:
    """What the threshold allows, given the covariance of the term's columns over all rows."""
    term: Any = spec.term

    def moments(block: Block, pieces: object) -> Sums:
        columns = term.raw(block)
        return Sums(sums=columns.sum(axis=0), products=columns.T @ columns)

    found, count = model.rows.over(model.design, moments, columns=False), model.rows.count
    means = found["sums"] / count
    return term.admit(spec, found["products"] / count - np.outer(means, means))


def _best(model: ModelState, label: str, pilot_size: int) -> Settings:
    """By guarded GCV: marginal likelihoods with different free columns cannot be compared."""
    pilot = None
    if not model.family.is_least_squares:
        pilot = estimate_model(model.revised({label: {"size": pilot_size}})).predictor
    compressed = compress(model, pilot)
    assert compressed is not None
    model = replace(model.judged_as(label), criterion=GCV(model.criterion.gamma))
    problem, factor = pose(model, compressed), model.design_effect()
    effects = [effect for effect in model.design.effects if effect.term.label == label]
    term: Any = effects[0].term

    position, tried = None, dict[int, Any]()
    for size in np.unique(np.geomspace(1, term.n_free, 40).round()).astype(int).tolist():
        active = problem.active.copy()
        for effect in effects:
            active[effect.start + size : effect.columns.stop] = False
        smaller = replace(problem, active=active)
        if size > 1 and model.criterion.gamma * (len(smaller.free) + 2) > problem.count / factor:
            break
        smoothing = choose_smoothing(model, smaller, position, "near" if tried else "wide")
        position = smoothing.position  # whose own score is REML if only `re()` was searched
        judge = Objective(smaller.discounted(factor), model.criterion)
        tried[size] = judge.at(position).value, position, smaller
    size = min(tried, key=lambda size: tried[size][0])

    _, position, smaller = tried[size]
    fit = smaller.trial(position)
    scale = factor * (problem.scale or fit.rss / (problem.count - fit.edf))
    others, rows, own = problem.seen_by(effects[0].columns, position)
    root = others.inverse_root(others.active & smaller.active, problem.precision(position))
    explained = rows[:, X] @ root
    cross = rows[:, Y] - explained @ (others.gram[Y, X] @ root)
    return term.truncated((own - explained @ explained.T) / scale, cross / scale, size)
