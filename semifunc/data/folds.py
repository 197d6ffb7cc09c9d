"""Folds for cross-validation, as pairs of training and test positions."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.axis import to_axis
from semifunc.errors import SemifuncError
from semifunc.state import Array

Folds = list[tuple[Array, Array]]


def shuffled(count: int, rows: Array, groups: Array | None) -> Folds:
    """Of the positions `rows`, with a fixed seed. `groups` are their codes, from zero."""
    units = np.arange(len(rows)) if groups is None else groups
    size = units.max() + 1
    if not 2 <= count <= size:
        raise SemifuncError(f"cv must be from 2 to {size}, the number of rows or groups.")
    fold = (np.random.default_rng(0).permutation(size) % count)[units]
    return [(rows[fold != number], rows[fold == number]) for number in range(count)]


def in_time_order(count: Any, time: pd.Series, rows: Array, groups: Array | None) -> Folds:
    """Each period but the first is predicted from those before it. A time's rows stay together.

    So does a group, at its last time; but not the series of a panel, which run side by side:
    they span most of the times, or end at too few of them to make the periods.
    """
    if time.hasnans:
        raise SemifuncError("time has missing values.")
    steps = np.unique(to_axis(time, "time")[0], return_inverse=True)[1]
    if groups is not None:
        by_group = pd.Series(steps).groupby(groups)
        first, last = by_group.transform("min"), by_group.transform("max")
        at_last = np.unique(last, return_inverse=True)[1]
        end_together = isinstance(count, Integral) and at_last.max() < int(count)
        is_panel = end_together or np.median(last - first) > steps.max() / 2
        steps = steps if is_panel else at_last
    if not isinstance(count, Integral) or not 1 <= int(count) <= steps.max():
        raise SemifuncError(f"With time=, cv must be a number of folds from 1 to {steps.max()}.")
    period = steps * (int(count) + 1) // (steps.max() + 1)
    return [(rows[period < number], rows[period == number]) for number in range(1, int(count) + 1)]


def without_new_levels(folds: Folds, codes: Array) -> tuple[Folds, Array]:
    """The folds without test rows of a level that their training rows lack; and those rows."""
    kept, lost = [], []
    for train, test in folds:
        is_known = np.isin(codes[test], codes[train])
        kept.append((train, test[is_known]))
        lost.append(test[~is_known])
    return kept, np.unique(np.concatenate(lost))
