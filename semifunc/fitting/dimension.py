"""How many leading columns `proj()` keeps."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from semifunc.errors import warn
from semifunc.fitting.estimate import choose_smoothing, compress, pose
from semifunc.fitting.passes import Sums
from semifunc.fitting.products import CrossProducts
from semifunc.fitting.reweighting import estimate_model
from semifunc.fitting.spec import ModelSpec
from semifunc.formula.reader import COUNT, Block
from semifunc.solver.criteria import GCV
from semifunc.solver.factor import DRIFT, RESPONSE
from semifunc.solver.optimise import Objective
from semifunc.terms.base import Settings
from semifunc.terms.projection import ProjectionTerm

PILOT_SIZE = 3


def choose_dimensions(model: ModelSpec) -> ModelSpec:
    waiting = [n for n, spec in enumerate(model.terms) if issubclass(spec.kind, ProjectionTerm)]
    while waiting:
        number = waiting.pop(0)
        model = model.revised({number: _admitted(model, number)})
        term = model.terms[number].term
        for note in term.notes:
            warn(note)
        if "dim" in model.terms[number].options or term.n_free <= 1:
            continue
        # Those that still await their turn are held small meanwhile.
        trial = model.revised(
            {n: {"size": min(PILOT_SIZE, model.terms[n].term.n_free)} for n in waiting}
        )
        settings: Settings = {"size": min(PILOT_SIZE, term.n_free)}
        for _ in range(1 if model.family.is_least_squares else 2):
            settings = _best(trial, number, settings["size"])
        model = model.revised({number: settings})
    return model


def _admitted(model: ModelSpec, number: int) -> Settings:
    """What the threshold allows, given the covariance of the term's columns over all rows."""
    spec = model.terms[number]
    term: Any = spec.term

    def moments(block: Block, pieces: object) -> Sums:
        products = CrossProducts.of([term.raw(block)], np.ones((block[COUNT], 1)), None)
        return products.parts

    gram = model.rows.over(model.design, moments, columns=False)[-1, -1] / model.rows.count
    return term.admit(spec, gram[:-1, :-1] - np.outer(gram[-1, :-1], gram[-1, :-1]))


def _best(model: ModelSpec, number: int, pilot_size: int) -> Settings:
    """By guarded GCV: marginal likelihoods with different free columns cannot be compared."""
    pilot = None
    if not model.family.is_least_squares:
        pilot = estimate_model(model.revised({number: {"size": pilot_size}})).predictor
    model = replace(model, criterion=GCV(model.criterion.gamma))
    compressed = compress(model, pilot)
    assert compressed is not None
    problem, owners, _ = pose(model, compressed)
    effects = model.design.effects[number :: len(model.terms)]
    term: Any = effects[0].term
    factor = model.design_effect(term.label)
    model = replace(model, design_effects={s.label: factor for s in model.terms} | {"": factor})
    position, tried = None, {}
    for size in np.unique(np.geomspace(1, term.n_free, 40).round()).astype(int).tolist():
        active = problem.active.copy()
        for effect in effects:
            active[effect.start + size : effect.columns.stop] = False
        smaller = replace(problem, active=active)
        if size > 1 and model.criterion.gamma * (len(smaller.free) + 2) > problem.count / factor:
            break
        smoothing = choose_smoothing(model, smaller, owners, position, local=position is not None)
        position = smoothing.position  # whose own score is REML if only `re()` was searched
        judge = Objective(smaller.discounted(factor), model.criterion, position, position)
        tried[size] = judge.at(position).value, position, smaller
    size = min(tried, key=lambda size: tried[size][0])

    _, position, smaller = tried[size]
    fit = smaller.factor(position)
    scale = factor * (problem.scale or fit.rss / (problem.count - fit.edf))
    others, rows, own = problem.seen_by(effects[0].columns, position)
    root = others.inverse_root(others.active & smaller.active, problem.precision(position))
    explained = rows[:, :DRIFT] @ root
    cross = rows[:, RESPONSE] - explained @ (others.gram[RESPONSE, :DRIFT] @ root)
    return term.truncated((own - explained @ explained.T) / scale, cross / scale, size)
