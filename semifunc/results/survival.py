"""Survival curves of a Cox model, and a check of its proportional hazards."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from semifunc.data.frames import as_frame
from semifunc.errors import SemifuncError
from semifunc.families.cox import RiskSets
from semifunc.formula.reader import COUNT, STRATA, Block
from semifunc.linalg import row_squares
from semifunc.results.model import FittedModel
from semifunc.results.prediction import over_new, row_factors, unmodelled_variance
from semifunc.state import Array, stored


@stored("baseline hazard", "strata times hazard variance pulls")
@dataclass(eq=False)
class Baseline:
    """Breslow's cumulative hazard at a predictor of zero, at each time of an event
    in each stratum."""

    strata: Array
    times: Array
    hazard: Array
    variance: Array
    """Given the coefficients."""
    pulls: Array
    """How its log falls with the coefficients, along the root of their covariance."""

    @classmethod
    def of(cls, response: Array, predictor: Array, factors: Array) -> Baseline:
        sets = RiskSets(response, predictor)
        jumps = sets.jumps * np.exp(-sets.shift)
        steps = np.column_stack(
            [jumps, jumps**2 / sets.deaths, sets.means(factors) * jumps[:, None]]
        )
        sums = pd.DataFrame(steps).groupby(sets.strata).cumsum().to_numpy()
        return cls(
            sets.strata,
            sets.times,
            sums[:, 0],
            sums[:, 1],
            (sums[:, 2:] / sums[:, :1]).astype(np.float32),
        )


def _rows(fit: FittedModel, block: Block) -> Array:
    predictor, strata = (
        fit.design.predictor(block, fit.coefficients),
        block.get("stratum", np.zeros(block[COUNT])),
    )
    return np.column_stack(
        [predictor, strata, unmodelled_variance(fit, block), row_factors(fit, block)]
    )


def survival(
    fit: FittedModel, baseline: Baseline, new: Any, times: Any, alpha: float
) -> dict[str, pd.DataFrame]:
    """The curves, and limits that are symmetric in the log of the cumulative hazard."""
    times, frame, reader = np.ravel(times), as_frame(new), fit.design.reader
    if times.dtype.kind not in "fiu" or not len(times) or np.isnan(times).any():
        raise SemifuncError("times must be numbers, in the units of the response.")
    if STRATA in reader.scalars:  # which other predictions do not read
        reader = replace(reader, scalars={**reader.scalars, "stratum": reader.scalars[STRATA]})
        fit = replace(
            fit, design=replace(fit.design, reader=reader), pending_uncertainty=fit.uncertainty
        )
    values = over_new(fit, _rows, 3 + baseline.pulls.shape[1], frame)
    predictor, strata, rest, factors = values[:, 0], values[:, 1], values[:, 2], values[:, 3:]
    hazards, errors = np.zeros((2, len(frame), len(times)))
    for number, time in enumerate(times):
        place = (
            np.searchsorted(
                baseline.strata + 1j * baseline.times, np.nan_to_num(strata) + 1j * time, "right"
            )
            - 1
        )
        hazard = baseline.hazard[place]
        spread = row_squares(factors - baseline.pulls[place])
        errors[:, number] = np.sqrt(spread + rest + baseline.variance[place] / hazard**2)
        hazards[:, number] = (
            np.exp(predictor) * hazard * ((place >= 0) & (baseline.strata[place] == strata))
        )
    reach = {
        "estimate": 0.0,
        "lower": fit.critical_value(alpha),
        "upper": -fit.critical_value(alpha),
    }
    return {
        name: pd.DataFrame(
            np.exp(-hazards * np.exp(np.minimum(sign * errors, 300))), frame.index, times
        )
        for name, sign in reach.items()
    }


def hazard_trends(
    response: Array, predictor: Array, parts: pd.DataFrame
) -> tuple[pd.DataFrame, Array, Array]:
    """Score tests that each term's effect changes with the rank of time (Grambsch and Therneau).

    Also each event's time, and its Schoenfeld residual in the whole linear predictor.
    """
    parts = parts.loc[:, parts.std() > 1e-6 * predictor.std()]
    columns = ((parts - parts.mean()) / parts.std()).to_numpy()
    sets = RiskSets(response, predictor)
    means, died = sets.means(columns), np.flatnonzero(sets.events)
    ranks = np.searchsorted(np.sort(response[died, 0]), sets.times, "right") / len(died)
    ranks -= np.average(ranks, 0, sets.deaths)
    residuals = columns[died] - means[sets.passed[died] - 1]

    def information(weights: Array) -> Array:
        exposure = sets.risks * sets.weights * sets.so_far(sets.jumps * weights)
        return (columns.T * exposure) @ columns - (means.T * (sets.deaths * weights)) @ means

    plain, mixed, squared = (information(ranks**power) for power in range(3))
    follow = mixed @ np.linalg.pinv(plain, hermitian=True)
    weighted = residuals * sets.weights[died, None]
    scores = ranks[sets.passed[died] - 1] @ weighted - follow @ weighted.sum(axis=0)
    covariance = squared - follow @ mixed
    statistics = [
        *scores**2 / covariance.diagonal(),
        scores @ np.linalg.pinv(covariance, hermitian=True) @ scores,
    ]
    table = pd.DataFrame(
        {"statistic": statistics, "df": [1] * len(scores) + [len(scores)]}, [*parts, "all"]
    )
    table["pvalue"] = special.chdtrc(table["df"], table["statistic"])
    return table, response[died, 0], residuals @ parts.std().to_numpy()
