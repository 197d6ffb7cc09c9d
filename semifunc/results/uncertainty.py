"""How sure an estimate is: the covariance of its coefficients, and what else intervals need."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from semifunc.fitting.estimate import Estimate
from semifunc.formula.reader import COUNT, Block, observed_key
from semifunc.solver.problem import Covariance
from semifunc.solver.uncertainty import smoothing_uncertainty
from semifunc.state import Array, stored
from semifunc.terms.design import Design, Effect
from semifunc.transforms.treatment import Treatment

INFINITE_DF = 1e12


@stored("uncertainty", "covariance df noise")
@dataclass(eq=False)
class Uncertainty:
    covariance: Covariance
    df: float
    """Of the t and F distributions; as good as infinite when the scale is known."""
    noise: float
    """The scale of a new response about its mean."""


def find_uncertainty(estimate: Estimate, scale: float, scale_is_known: bool) -> Uncertainty:
    model, solution = estimate.model, estimate.solution
    moved, rougher = [solution.covariance.root], [solution.covariance.root[:, :0]]
    for block, owner in zip(estimate.problem.penalties.dense, estimate.owners):
        if estimate.smoothing.searched[block.parameters].any() and scale > 0:
            factor = model.design_effect(model.spec_of(owner).label)
            movement, rise = smoothing_uncertainty(solution, block.columns, scale * factor)
            moved.append(movement * np.sqrt(factor))
            rougher.append(rise * np.sqrt(factor))
    covariance = replace(solution.covariance, root=np.hstack(moved), rougher=np.hstack(rougher))
    df = INFINITE_DF if scale_is_known else max(model.rows.count - estimate.edf, 0.5)
    noise = scale
    if estimate.family.is_least_squares and model.training.survey.filled.total():
        # The residuals hold the training curves' filling error, which a new row brings for itself.
        sample = model.training.block
        filling = filling_variance(estimate.design, estimate.coefficients, sample)
        weights = estimate.family.observed(sample)[1]
        noise = max(scale - np.mean(filling * (1.0 if weights is None else weights)), scale / 10)
    return Uncertainty(covariance, df, noise)


def filling_variance(
    design: Design, coefficients: Array, block: Block, predictor: int = 0
) -> Array:
    """The variance in each row's linear predictor from not knowing what its gaps held."""
    total = np.zeros(block[COUNT])
    alike: dict[tuple[str, str, bytes], list[str]] = {}  # one curve in several terms errs once
    for key, curve in design.reader.curves.items():
        if block[observed_key(key)].incomplete.any():
            alike.setdefault((curve.name, curve.gaps, curve.grid.points.tobytes()), []).append(key)
    for keys in alike.values():
        values, incomplete = block[observed_key(keys[0])]
        effects = [e for e in design.ordered[predictor] if set(keys) & set(e.term.inputs)]
        names = {name for effect in effects for name in [*effect.term.inputs, effect.by] if name}
        rows = {name: block[name][incomplete] for name in names}
        value = partial(
            _value, {key: design.treatments[key] for key in keys}, effects, rows, coefficients
        )
        total[incomplete] += design.treatments[keys[0]].gaps.error_variance(
            values[incomplete], value
        )
    return total


def _value(
    treatments: dict[str, Treatment],
    effects: list[Effect],
    rows: Block,
    coefficients: Array,
    curves: Array,
) -> Array:
    rows = rows | {key: treatment.transform(curves) for key, treatment in treatments.items()}
    return np.sum([effect.value(rows, coefficients) for effect in effects], axis=0)
