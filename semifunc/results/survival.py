"""Survival curves of a Cox model, and a check of its proportional hazards."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from semifunc.data.frames import as_frame
from semifunc.errors import SemifuncError
from semifunc.families.risk_sets import RiskSets
from semifunc.formula.reader import COUNT, STRATA, Block
from semifunc.linalg import row_squares
from semifunc.results.model import FittedModel
from semifunc.results.prediction import over_new, row_factors, unmodelled_variance
from semifunc.state import Array, stored

ROBUST_TIMES = 16


@stored("baseline hazard", "strata times hazard variance pulls ends")
@dataclass(eq=False)
class Baseline:
    """The cumulative hazard at a predictor of zero, by stratum and time of an event."""

    strata: Array
    times: Array
    hazard: Array
    variance: Array
    """Given the coefficients."""
    pulls: Array
    """How its log falls with the coefficients, along the root of their covariance."""
    ends: Array | None = None
    """For each stratum, the last time at which anyone was followed. Early files lack them."""

    @classmethod
    def of(cls, sets: RiskSets, factors: Array, clusters: Array | None) -> Baseline:
        """With `clusters`, a code for each row, the variance is the one seen between those."""
        steps = [sets.jumps, sets.jump_variances(), sets.jump_slopes(factors)]
        sums = pd.DataFrame(np.column_stack(steps)).groupby(sets.strata).cumsum().to_numpy()
        hazard, variance = sums[:, 0] * np.exp(-sets.shift), sums[:, 1] * np.exp(-2 * sets.shift)
        if clusters is not None:
            variance *= _design_effects(sets, clusters, sums[:, 1])
        pulls = (sums[:, 2:] / sums[:, :1]).astype(np.float32)
        times, strata = sets.response[:, 0], sets.response[:, 2].astype(int)
        ends = np.zeros(strata.max() + 1)
        np.maximum.at(ends, strata, times)
        return cls(sets.strata, sets.times, hazard, variance, pulls, ends)


def _design_effects(sets: RiskSets, clusters: Array, variances: Array) -> Array:
    """At each time: the cumulative hazard's variance between clusters, over the model's own.

    A row's part in the hazard is its martingale residual, over the total at risk. The ratio changes
    slowly, so it is found at a few times of each stratum, and joined by lines.
    """
    strata = sets.response[:, 2].astype(int)
    cells, cell_of_row = np.unique(strata + 1j * clusters, return_inverse=True)
    names, firsts, counts = np.unique(
        sets.strata.astype(int), return_index=True, return_counts=True
    )
    stratum_of_cell, inverse_totals = cells.real.astype(int), sets.jumps / sets.deaths
    clusters_in = np.bincount(stratum_of_cell)[names]
    positions, ratios = np.arange(len(sets.times)), np.full(len(sets.times), np.nan)
    for share in np.linspace(0, 1, ROBUST_TIMES):
        lasts = firsts + np.round(share * (counts - 1)).astype(int)
        steps = inverse_totals * (positions <= lasts.repeat(counts))
        by_cell = np.bincount(cell_of_row, sets.martingale_residuals(steps))
        seen = np.bincount(stratum_of_cell, by_cell**2)[names]
        ratios[lasts] = seen * clusters_in / np.maximum(clusters_in - 1, 1) / variances[lasts]
    known = ~np.isnan(ratios)
    # A stratum that is one cluster shows no variance at all.
    return np.maximum(np.interp(positions, positions[known], ratios[known]), 1.0)


def _rows(fit: FittedModel, block: Block) -> Array:
    strata, rest = block.get("stratum", np.zeros(block[COUNT])), unmodelled_variance(fit, block)
    return np.column_stack([fit.predictor(block), strata, rest, row_factors(fit, block)])


def survival(
    fit: FittedModel, baseline: Baseline, new: Any, times: Any, alpha: float
) -> dict[str, pd.DataFrame]:
    """The curves, and limits that are symmetric in the log of the cumulative hazard."""
    times, frame, reader = np.ravel(times), as_frame(new), fit.design.reader
    if times.dtype.kind not in "fiu" or not len(times) or np.isnan(times).any():
        raise SemifuncError("times must be numbers, in the units of the response.")
    if STRATA in reader.scalars:  # which other predictions do not read
        reader = replace(reader, scalars={**reader.scalars, "stratum": reader.scalars[STRATA]})
        design = replace(fit.design, reader=reader)
        fit = replace(fit, design=design, pending_uncertainty=fit.uncertainty)
    values = over_new(fit, _rows, 3 + baseline.pulls.shape[1], frame)
    predictor, strata, rest, factors = values[:, 0], values[:, 1], values[:, 2], values[:, 3:]
    hazards, errors = np.zeros((2, len(frame), len(times)))
    events = baseline.strata + 1j * baseline.times
    for number, time in enumerate(times):
        place = np.searchsorted(events, np.nan_to_num(strata) + 1j * time, "right") - 1
        hazard = baseline.hazard[place]
        spread = row_squares(factors - baseline.pulls[place])
        errors[:, number] = np.sqrt(spread + rest + baseline.variance[place] / hazard**2)
        has_begun = (place >= 0) & (baseline.strata[place] == strata)
        hazards[:, number] = np.exp(predictor) * hazard * has_begun
    if baseline.ends is not None:  # the data say nothing of later times
        hazards[times > baseline.ends[np.nan_to_num(strata).astype(int), None]] = np.nan

    def curves(reach: float) -> pd.DataFrame:
        shifted = hazards * np.exp(np.minimum(reach * errors, 300))
        return pd.DataFrame(np.exp(-shifted), frame.index, times)

    critical = fit.critical_value(alpha)
    return {"estimate": curves(0.0), "lower": curves(critical), "upper": curves(-critical)}


def hazard_trends(
    sets: RiskSets, predictor: Array, parts: pd.DataFrame, clusters: Array | None = None
) -> tuple[pd.DataFrame, Array, Array]:
    """Score tests that each term's effect changes with the rank of time (Grambsch and Therneau).

    With `clusters`, a code for each row, the scores' covariance is the one seen between those.
    Also returns each event's time, and its Schoenfeld residual in the whole linear predictor.
    """
    parts = parts.loc[:, parts.std() > 1e-6 * predictor.std()]
    columns = ((parts - parts.mean()) / parts.std()).to_numpy()
    means, died = sets.means(columns), np.flatnonzero(sets.events)
    times = sets.times[sets.passed[died] - 1]
    ranks = np.searchsorted(np.sort(times), sets.times, "right") / len(died)
    ranks -= np.average(ranks, 0, sets.deaths)
    residuals = columns[died] - means[sets.passed[died] - 1]
    roots = sets.mean_roots([columns])

    def information(factors: Array) -> Array:
        exposure = sets.risks * sets.weights * sets.exposure(factors)
        return (columns.T * exposure) @ columns - sum((root.T * factors) @ root for root in roots)

    plain, mixed, squared = (information(ranks**power) for power in range(3))
    follow = mixed @ np.linalg.pinv(plain, hermitian=True)
    level, trend = (sets.score_residuals(columns, ranks**power) for power in range(2))
    by_row = trend - level @ follow.T
    scores, covariance = by_row.sum(axis=0), squared - follow @ mixed
    if clusters is not None:
        # Not about their mean, which keeps the level of a test with few clusters.
        by_cluster = pd.DataFrame(by_row).groupby(clusters).sum().to_numpy()
        covariance = by_cluster.T @ by_cluster
    joint = scores @ np.linalg.pinv(covariance, hermitian=True) @ scores
    statistics, df = [*scores**2 / covariance.diagonal(), joint], [1] * len(scores) + [len(scores)]
    table = {"statistic": statistics, "df": df, "pvalue": special.chdtrc(df, statistics)}
    return pd.DataFrame(table, [*parts, "all"]), times, residuals @ parts.std().to_numpy()
