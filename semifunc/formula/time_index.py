"""Which of a model's scalars put its rows in order, as a time does."""

from __future__ import annotations

import numpy as np

from semifunc.formula.binder import Training
from semifunc.formula.reader import RESPONSE
from semifunc.state import Array

LEAST_TIMES = 40
MOSTLY = 0.8
"""The share of the rows that must be regular. Real indices have some that are tied or early."""
MOST_EMPTY_STEPS = 3
"""For each row."""


def time_indices(training: Training, ignored: list[str]) -> list[list[str]]:
    """The key of each time, with that of a factor if each of its levels has a series.

    A time is a date, or a number that goes in even steps with one row at each, in any series.
    """
    scalars, found = training.reader.scalars, list[list[str]]()
    if training.size < LEAST_TIMES:
        return found
    keys = [key for key in scalars if not key.startswith(RESPONSE)]
    factors = [key for key in keys if scalars[key].is_label]
    for key in keys:
        if key not in training.survey.moments or key in ignored:
            continue
        times, axis = np.unique(training.block[key]), scalars[key].axis
        is_date = axis == "date" or (axis == "hours" and times[-1] - times[0] > 24)
        if not (is_date or _has_even_steps(times, training.survey.count)):
            continue
        if len(times) >= MOSTLY * training.size:
            found.append([key])
        elif series := [f for f in factors if _tells_series_apart(training, f, key, len(times))]:
            found.append([key, series[0]])
        elif is_date:
            found.append([key])
    return found


def _has_even_steps(times: Array, rows: int) -> bool:
    """Whether these distinct values, a sample of so many rows, mostly lie on a lattice."""
    if len(times) < LEAST_TIMES:
        return False
    steps = np.sort(np.diff(times))
    span = steps[:-2].sum()  # one wrong time may lie far out
    # The lattice's step is the usual one, or in a thin sample among the shortest.
    for step in {steps[len(steps) // 2], *steps[:3]}:
        if span <= MOST_EMPTY_STEPS * rows * step:
            multiples = steps / step
            is_even = np.abs(multiples - np.maximum(multiples.round(), 1)) < 0.3
            if np.count_nonzero(is_even) >= MOSTLY * len(steps):
                return True
    return False


def _tells_series_apart(training: Training, factor: str, time: str, count: int) -> bool:
    """Whether each level of the factor has many of the `count` times, and each of them once."""
    variable, levels = training.reader.scalars[time], training.reader.scalars[factor].levels
    is_filled = len(levels) * count <= MOST_EMPTY_STEPS * training.survey.count
    if variable.axis == "number" and not is_filled:
        return False
    places = np.unique(training.block[factor] + 1j * training.block[time])
    return len(places) >= (1 + MOSTLY) / 2 * training.size
