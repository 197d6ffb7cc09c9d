"""`ar1(t)` on rows that share their times, which may be a panel that lacks its `by=`.

Without `by=`, all the rows at one time share one serial error. If each subject has a series of its
own, that model finds nothing or nonsense, and the errors stay correlated.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from semifunc.errors import SemifuncError
from semifunc.families.base import Family
from semifunc.fitting.estimate import Estimate
from semifunc.fitting.passes import LinearPredictor, Sums
from semifunc.formula.reader import GROUPS, RESPONSE, Block
from semifunc.state import Array
from semifunc.terms.design import Effect

CLEAR = 5.0
"""In standard errors."""


def refuse_panel(estimate: Estimate) -> None:
    """Raise if a subject's own last error says more of its next than the shared series does."""
    model, block = estimate.model, estimate.error_block
    if block is None or not model.declares_serial_errors:
        return
    effect, scalars = block.owner, model.training.reader.scalars
    if len(effect.term.inputs) > 1 or effect.term.alone.mean() > 0.5:
        return
    factors = [key for key, own in scalars.items() if own.is_label and key != RESPONSE]
    gather = partial(_errors, estimate.predictor, estimate.family, effect, factors)
    parts = model.rows.over(estimate.design, gather, columns=False)
    rows = pd.DataFrame({key: np.concatenate(values) for key, values in parts.items()})
    rows["step"] = rows["time"].rank(method="dense")
    # In a table that is in order, a row's place among those of its time names its subject too.
    rows["place"] = rows.groupby("step").cumcount()
    for key in [*factors, "place"]:
        if _has_own_series(rows, key):
            time = effect.term.name
            subject = "subject" if key in ("place", GROUPS) else scalars[key].name
            raise SemifuncError(
                f"Several rows share each {time}, and ar1({time}) would give them one error. But "
                f"each {subject} has a series of its own: write ar1({time}, by={subject})."
            )


def _errors(
    at: LinearPredictor,
    family: Family,
    effect: Effect,
    factors: list[str],
    block: Block,
    pieces: Any,
) -> Sums:
    """Each row's time and factors, its standardised residual, and the series on that scale."""
    response, weights = family.observed(block)
    scores, information = family.derivatives(response, at(block, pieces))
    roots = np.sqrt(information * (1.0 if weights is None else weights))
    columns: dict[str, Array] = {key: block[key] for key in factors}
    columns["time"] = block[effect.term.inputs[0]]
    columns["own"] = scores / information * roots
    columns["shared"] = effect.value(block, at.coefficients) * roots
    return Sums({key: [values] for key, values in columns.items()})


def _has_own_series(rows: pd.DataFrame, key: str) -> bool:
    rows = rows.drop_duplicates([key, "step"], keep=False)
    errors = rows[["own", "shared"]] - rows.groupby(key)[["own", "shared"]].transform("mean")
    errors = errors.set_index([rows[key], rows["step"]])
    later = errors.set_index([rows[key], rows["step"] - 1])
    products = (errors * later).dropna()
    if len(products) < 2:
        return False
    own, shared = products["own"], products["shared"]
    return bool(own.mean() > max(CLEAR * own.sem(), shared.mean()))
