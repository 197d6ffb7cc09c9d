"""`average`: fit several formulas, and weigh them by their errors on left-out rows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semifunc import progress
from semifunc.averaging.importance import importance
from semifunc.averaging.results import AverageResults, Blend
from semifunc.averaging.weights import (
    ErrorSpread,
    best_sharpness,
    member_weights,
    optimism,
    sharpened,
    signs_of,
)
from semifunc.data.frames import as_frame, is_dask
from semifunc.errors import SemifuncError, held_warnings, warn_once_each
from semifunc.fitted import SFLMResults
from semifunc.fitting.scores import left_out_predictor
from semifunc.formula.expression import caller_scope
from semifunc.model import sflm
from semifunc.results.held_out import measure
from semifunc.results.outliers import robust_ratios
from semifunc.state import Array


@dataclass
class Member:
    """A fit, with arrays for all the table's rows that are NaN where it had none."""

    results: SFLMResults
    left_out: Array
    """The mean, from the fit without the row's group."""
    response: Array
    weights: Array
    groups: int

    @classmethod
    def of(cls, formula: str, frame: pd.DataFrame, options: dict[str, Any]) -> Member:
        results = sflm(formula, frame, **options)
        if not isinstance(results, SFLMResults):
            raise SemifuncError("An average takes one response. Make one for each.")
        if "rho" in results.shape and "ar1(" not in formula:  # the fit added it
            serial = next(e.term for e in results._fit.design.effects if e.term.takes == "time")
            time = results._fit.design.reader.scalars[serial.inputs[0]].name
            results = sflm(f"{formula} + ar1({time}, rho=0)", frame, **options)
            results.notes.append(
                f"The errors are correlated along {time}, so forecasts will err more than is "
                "expected here. To forecast, use sflm() with ar1()."
            )
        if results.family.diagnostics in ("survival", "quantile") or "rho" in results.shape:
            raise SemifuncError(
                "An average needs fits of a mean, without Surv(), Quantile or ar1()."
            )
        rows, model = results._rows, results._rows.estimate.model
        read = model.training.table.over_rows(lambda rows: rows)
        codes = np.arange(len(read)) if model.groups is None else model.groups.codes(read)
        mean = results.family.mean(left_out_predictor(rows.estimate, codes))
        mean, response, weights = map(read.spread, (mean, rows.response * 1.0, rows.weights))
        return cls(results, mean, response, weights, len(np.unique(codes)))

    def spread(self, values: Array) -> Array:
        whole = np.full(len(self.response), np.nan)
        whole[~np.isnan(self.response)] = values
        return whole

    def left_out_variance(self) -> Array:
        leverage = np.minimum(self.results._rows.leverage(), 0.999)
        return self.spread(self.results.get_prediction().se_mean ** 2 / (1 - leverage))


def in_memory(data: Any) -> pd.DataFrame:
    if is_dask(data):
        raise SemifuncError("An average needs a table in memory. Use a sample of the rows.")
    return as_frame(data)


def average(formulas: Iterable[str], data: Any, **options: Any) -> AverageResults:
    """Fit formulas for one response, and average their predictions.

    The weights minimise the squared error on left-out rows, or groups. `options` go to `sflm`.
    """
    texts = [formulas] if isinstance(formulas, str) else list(dict.fromkeys(formulas))
    if not texts:
        raise SemifuncError("average() needs at least one formula.")
    frame, options, members = in_memory(data), {"variables": caller_scope(), **options}, {}
    with held_warnings() as held, progress.task("Averaging", "member", len(texts)):
        for text in texts:
            members[text] = Member.of(text, frame, options)
            progress.advance("member")
    warn_once_each(held)
    return blend(f"{members[texts[0]].results.response_name} ~ an average", members, frame, [])


def blend(
    formula: str,
    named: dict[str, Member],
    frame: pd.DataFrame,
    notes: list[str],
    prune: bool = False,
) -> AverageResults:
    """With `prune`, members of no weight are left out, and the probabilities of
    classes sharpened."""
    first, responses = next(iter(named.values())), np.array([m.response for m in named.values()])
    used, family = ~np.isnan(responses).any(axis=0), first.results.family
    if not used.any() or np.ptp(responses[:, used], axis=0).any():
        raise SemifuncError("The formulas need one response, and rows that are complete for all.")
    response, trust = first.response[used], first.weights[used]
    observed = np.eye(len(family.outputs))[response.astype(int)] if family.outputs else response
    means = np.stack([member.left_out[used] for member in named.values()], axis=-1)
    errors = np.nan_to_num(means - observed[..., None], nan=1e100, posinf=1e100).clip(-1e100, 1e100)
    weights = member_weights(errors.reshape(len(response), -1, len(named)), trust)
    kept, chosen = (weights > 0) | (not prune), [m for m, w in zip(named.values(), weights) if w]
    means, own = means[..., weights > 0], weights[weights > 0]
    mean, inflation, sound = means @ own, optimism(first.groups), trust > 0.1 * np.median(trust)
    spread, noise = None, float(np.mean((mean - observed)[sound] ** 2)) + 1e-300
    sharpness = best_sharpness(mean, response.astype(int)) if family.outputs and prune else 1.0
    if family.outputs or family.is_discrete:
        mean = sharpened(mean, sharpness) if family.outputs else mean
        expected = measure(family, response, mean, None)
        residuals = (
            np.sqrt(-2 * np.log(np.maximum((mean * observed).sum(axis=1), 1e-15)))
            if family.outputs
            else (response - mean) / np.sqrt(mean * (1 - mean) + 0.02)
        )
    else:
        variances = np.column_stack([member.left_out_variance()[used] for member in chosen])
        signs = signs_of(own, means, variances, noise)
        spread = ErrorSpread.of(signs[sound], (response - mean)[sound], inflation)
        expected = measure(family, response, response + inflation * (mean - response), None)[
            ["rmse", "r2", "rpd"]
        ]
        residuals = robust_ratios((response - mean) / spread.size(signs))
    sizes = np.sqrt(np.mean(errors.reshape(-1, len(named)) ** 2, axis=0))
    fits = [member.results for member in chosen]
    serial = [note for fit in fits for note in fit.notes if "ar1()" in note]
    found = Blend(
        formula,
        [text for text, keep in zip(named, kept) if keep],
        weights[kept],
        sizes[kept],
        {str(name): float(value) for name, value in expected.items()},
        spread,
        noise,
        list(dict.fromkeys([*notes, *fits[int(own.argmax())].notes, *serial])),
        importance(fits, own),
        sharpness,
    )
    members = [member.results for member, keep in zip(named.values(), kept) if keep]
    by_row = np.full(len(frame), np.nan)
    by_row[used] = residuals
    leader = chosen[int(own.argmax())]
    return AverageResults(
        found, members, pd.Series(by_row[~np.isnan(leader.response)], leader.results._rows.index)
    )
