"""An error that rows share because they share an input, as all meters do a day's weather.

A smooth of that input takes the shared errors for signal, and follows each. The proposal is to
treat the rows of one value as a group.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from semifunc.checks.base import CLEAR, Check, Proposal, Stage
from semifunc.checks.candidate import Candidate
from semifunc.data.numbers import count_distinct
from semifunc.errors import SemifuncError
from semifunc.fitting.estimate import Estimate
from semifunc.fitting.scores import measure_scores
from semifunc.formula.binder import Training
from semifunc.formula.groups import ListedGroups
from semifunc.formula.reader import Rows, observed_key
from semifunc.formula.survey import curve_hashes, row_hashes
from semifunc.formula.time_index import MOSTLY
from semifunc.state import Array

LEAST_GROUPS = 20
"""With fewer, a shared error cannot be told from the function's own shape."""
BURDEN = 2 * CLEAR
"""Several inputs are tried in every fit."""
MOST_PER_GROUP = 3.0
"""In standard deviations. A jump that a smooth rounds off must not pass for shared errors."""
BATCHES = 2.0
"""Over four times the median of a chi-square with one degree of freedom."""


class SharedErrors(Check):
    kind = "shared"
    stage = Stage.FITTING
    finds_dependence = True

    def proposals(self, current: Candidate) -> Iterator[Proposal]:
        model, training = current.model, current.model.training
        if model.groups is not None:
            return
        keys = dict.fromkeys(key for spec in model.terms for key in spec.inputs)
        tied = {key: codes for key in keys if (codes := _ties(training, key)) is not None}
        signs = {key: _suspicion(current.estimate, key, codes) for key, codes in tied.items()}
        if max(signs.values(), default=0.0) <= BURDEN:
            return
        key = max(signs, key=signs.__getitem__)
        hashes, inputs = map(np.concatenate, zip(*training.table.over_rows(partial(_listed, key))))
        hashes, first, counts = np.unique(hashes, return_index=True, return_counts=True)
        groups = ListedGroups.of(hashes, counts, np.unique(inputs[first], return_inverse=True)[1])
        name = (training.reader.scalars | training.reader.curves)[key].name
        change = (
            f"Rows with the same {name} share an error, so they were treated as "
            f"{len(groups.sizes)} groups."
        )
        undo = "Name the groups with groups=, or turn this off with groups=False."
        yield Proposal(
            lambda current: current.with_model(current.model.with_groups(groups)),
            self.note(change, current.labels(groups.is_grouped), undo),
            partial(_evidence, tied[key]),
            BURDEN,
        )


def _ties(training: Training, key: str) -> Array | None:
    """A code for each sampled row's value of an input, if many values are held by several rows."""
    if key in training.treatments:
        curves = training.block[observed_key(key)].values
        if len(curves) - count_distinct(curves[:, curves.shape[1] // 2]) < LEAST_GROUPS:
            return None
        some = curves[:, :: 1 + curves.shape[1] // 12]
        values = np.sum(np.fmax(some, -np.pi * 1e6) * np.sqrt(2 + np.arange(some.shape[1])), axis=1)
    else:
        values, variable = training.block[key], training.reader.scalars[key]
        if variable.is_label or len(values) - count_distinct(values) < LEAST_GROUPS:
            return None
        if variable.axis != "date" and _is_a_scale(values):
            return None
    codes = np.searchsorted(np.sort(values), values)
    return codes if np.count_nonzero(np.bincount(codes) > 1) >= LEAST_GROUPS else None


def _is_a_scale(values: Array) -> bool:
    """Whether the values are the steps of a scale, as hours of the day and ages are.

    New rows will have those very values, so whatever sets one apart belongs to the function. The
    rows of a scale come one by one, and neighbouring counts differ no more than Poisson's do.
    Rounded weather comes in a batch for each day.
    """
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < LEAST_GROUPS:
        return True
    steps = np.diff(levels)
    is_even = np.abs(steps / np.median(steps) - 1) < 0.1
    dispersion = np.diff(counts) ** 2 / (counts[1:] + counts[:-1])
    return bool(is_even.mean() >= MOSTLY and np.median(dispersion) < BATCHES)


def _listed(key: str, rows: Rows) -> list[tuple[Array, Array]]:
    if not len(rows):
        return []
    is_curve = key in rows.screened.curves
    return [
        (
            row_hashes(rows)[0],
            curve_hashes(rows, key, slice(None)) if is_curve else rows.values[key],
        )
    ]


def _suspicion(estimate: Estimate, key: str, codes: Array) -> float:
    """Shared errors show in the residuals, unless a smooth has spent itself on following them."""
    effects = [e for e in estimate.design.effects if key in e.term.inputs and not e.term.is_random]
    edf = sum(estimate.solution.edf[effect.columns].sum() for effect in effects)
    follows = edf > np.count_nonzero(np.bincount(codes)) / 2
    return max(_sharing(estimate, codes), 2 * BURDEN if follows else 0.0)


def _sharing(estimate: Estimate, codes: Array) -> float:
    """The evidence that the sample's residuals are alike within groups: a squared normal score.

    Each group gives the sum of the products of its pairs of Pearson residuals, which averages zero
    for independent ones.
    """
    family, (response, weights) = (
        estimate.family,
        estimate.family.observed(estimate.model.training.block),
    )
    scores, information = family.derivatives(response, estimate.sample_predictor)
    count = len(codes)
    scores, information = scores.reshape(count, -1)[:, 0], information.reshape(count, -1)[:, 0]
    residuals = scores * np.sqrt((1.0 if weights is None else weights) / information)
    sizes, sums = np.bincount(codes), np.bincount(codes, residuals)
    squares, used = np.bincount(codes, residuals**2), sizes > 1
    variance = squares[used].sum() / sizes[used].sum() + 1e-300
    alike = (sums**2 - squares)[used] / variance / np.sqrt(2 * sizes * (sizes - 1))[used]
    return float(max(np.minimum(alike, MOST_PER_GROUP).sum(), 0.0) ** 2 / len(alike))


def _evidence(codes: Array, current: Candidate, changed: Candidate) -> float:
    """With groups, the fit must leave the sharing in its residuals, and predict new groups as well.

    One that fails at the second has smoothed a real, quick function away.
    """
    try:
        grouped = changed.estimate
    except SemifuncError:
        return -np.inf
    plain = current.estimate
    plain = replace(plain, model=replace(plain.model, groups=grouped.model.groups))
    before, after = measure_scores(plain), measure_scores(grouped)
    is_worse = after.left_out > before.left_out + 0.05 * before.squares and not before.reproduced
    return -np.inf if is_worse else _sharing(grouped, codes)
