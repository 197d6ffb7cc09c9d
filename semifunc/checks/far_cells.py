"""Far values in training curves: are they codes and slips, or a car charger and a storm?

The proposal is to read them as missing. A slip bends β so as to hide itself, and the other rows are
predicted better without it. A real value explains its own row's response.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from semifunc.checks.base import CLEAR, Check, Proposal
from semifunc.checks.candidate import Candidate
from semifunc.checks.codes import CodeScreen, spans_of, usual_limits
from semifunc.checks.contest import Contest
from semifunc.checks.far import FAR, MOST_CODES, empty_stretches, is_conventional
from semifunc.data.axis import format_point
from semifunc.formula.reader import Rows
from semifunc.state import Array

MOST_SLIPS = 100
"""Rows with more different far values than this are a kind of curve, such as storms."""
MOST_IN_A_SPIKE = 2
"""Different far values in one row. More are the top and the flanks of a peak."""
ABSURD = 10_000
"""A conventional code this many ranges away needs no contest, which would be slow and inexact."""
BORNE_OUT = 2 * CLEAR
"""Far values that explain so much of their own rows' responses are real."""


class FarCells(Check):
    kind = "far"

    def proposals(self, current: Candidate) -> Iterator[Proposal]:
        reading, seen = current.reading, set()
        if (sample := reading.survey.sample) is None:
            return
        ranges = {}
        for key, curve in reading.binder.reader.curves.items():
            values = sample.values[key]
            ranges[key] = _range_of(values)
            bulk = _bulk(values, *ranges[key], curve.interpolated)
            if bulk is None:
                continue
            cells = _Cells.joined(reading.binder.table.over_rows(partial(_Cells.of, key, bulk)))
            for suspect, is_code in cells.suspects(bulk):
                if (found := (curve.name, suspect.values.tobytes())) not in seen:
                    seen.add(found)
                    yield self._proposal(curve.name, curve.grid.axis, suspect, is_code, bulk)
        yield Proposal(partial(_ready_for_new_curves, None if seen else ranges), note=None)

    def _proposal(
        self, name: str, axis: str, cells: _Cells, is_code: bool, bulk: tuple[float, float]
    ) -> Proposal:
        found = (
            f"The curve {name} has values far from all its others, such as {cells.values[0]:.8g} "
            f"at {format_point(cells.points[0], axis)}, in {{rows}}."
        )
        distance = np.abs(cells.values[0] - np.clip(cells.values[0], *bulk))
        ranges_away = distance / (bulk[1] - bulk[0]) if bulk[1] > bulk[0] else FAR
        blank = partial(_without, name, cells.spans(bulk), sum(bulk) / 2)
        blanked = self.note(f"{found} They were taken for missing.", cells.rows)
        undo = "If they are mistakes, make them NaN."
        if is_code and ranges_away >= FAR:
            used = self.note(f"{found} The response bears them out.", cells.rows, undo)
            evidence = None if ranges_away > ABSURD else partial(_evidence_for_a_code, cells)
            keep = Proposal(lambda current: current, used)
            return Proposal(blank, blanked, evidence, -BORNE_OUT, otherwise=keep, warns=True)
        outcome = "The response does not show them to be wrong, so they were used."
        doubt = self.note(f"{found} {outcome}", cells.rows, undo) if ranges_away >= FAR else None
        return Proposal(blank, blanked, partial(_evidence, cells), doubt=doubt, warns=True)


def _range_of(values: Array) -> tuple[float, float]:
    return float(np.fmin.reduce(values, axis=None)), float(np.fmax.reduce(values, axis=None))


def _bulk(values: Array, least: float, most: float, is_blurred: bool) -> tuple[float, float] | None:
    """The range of the sample's ordinary values, if some others are worth a closer look.

    Interpolation makes curves `is_blurred`, so that one code takes many values.
    """
    some = values[:: 1 + len(values) // 16]
    low = values[values > least].min() if _stands_alone(least, some) else least
    high = values[values < most].max() if _stands_alone(most, some) else most
    for _ in range(MOST_CODES):
        if low < high and is_conventional(low):
            low = values[values > low].min()
        if low < high and is_conventional(high):
            high = values[values < high].max()
    has_codes = max(low - least, most - high) > high - low
    if has_codes:
        values = np.where((values < low) | (values > high), np.nan, values)
        values = values[~np.isnan(values).all(axis=1)]
    else:
        low, high = least, most
        # Most data end here: a few curves, each by itself, already span much of the whole range.
        spans = np.sort(np.fmax.reduce(some, axis=1) - np.fmin.reduce(some, axis=1))
        if most - least <= FAR * spans[len(spans) // 4]:
            return None
    lows, highs = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    middle, inner = np.median(highs), [low, high]
    for start, end in empty_stretches(lows, highs):
        beyond = np.unique(highs[highs >= end] if end > middle else lows[lows <= start])
        if is_blurred or len(beyond) <= MOST_SLIPS or any(map(is_conventional, beyond)):
            inner = [inner[0], min(inner[1], start)] if end > middle else [end, inner[1]]
    return (inner[0], inner[1]) if inner != [least, most] else None


def _stands_alone(value: float, some: Array) -> bool:
    """Whether these few curves have the value, far from all their others."""
    is_it = some == value
    if not is_it.any():
        return False
    least, most = _range_of(np.where(is_it, np.nan, some))
    return max(least - value, value - most) > FAR * (most - least) > 0


@dataclass
class _Cells:
    """Some values of a curve as they were observed, before any interpolation."""

    positions: Array
    """Of each one's row, among the `count` rows of the table."""
    labels: pd.Index
    points: Array
    values: Array
    count: int

    @classmethod
    def of(cls, key: str, bulk: tuple[float, float], rows: Rows) -> list[_Cells]:
        """Those that are more than its own width beyond the `bulk`."""
        curve, index = rows.screened.curves[key], rows.screened.index
        low, high = 2 * bulk[0] - bulk[1], 2 * bulk[1] - bulk[0]
        is_suspect = np.zeros(len(index), bool)
        for block, values in curve.blocks():
            is_suspect[block] = ((values < bulk[0]) | (values > bulk[1])).any(axis=1)
        suspects = np.flatnonzero(is_suspect & (rows.spread(np.ones(len(rows))) == 1))
        row, points, values = curve.curves.curves.taken(suspects).listed()
        far = ((values < low) | (values > high)) & np.isfinite(values)
        positions = suspects[row[far]]
        return [cls(positions, index[positions], points[far], values[far], len(index))]

    @classmethod
    def joined(cls, parts: list[_Cells]) -> _Cells:
        starts = np.cumsum([0, *(part.count for part in parts)])
        return cls(
            np.concatenate([part.positions + start for part, start in zip(parts, starts)]),
            parts[0].labels.append([part.labels for part in parts[1:]]),
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.values for part in parts]),
            starts[-1],
        )

    def taken(self, chosen: Array) -> _Cells:
        positions, labels = self.positions[chosen], self.labels[chosen]
        return _Cells(positions, labels, self.points[chosen], self.values[chosen], self.count)

    @property
    def rows(self) -> pd.Index:
        return self.labels[np.unique(self.positions, return_index=True)[1]]

    @property
    def is_far(self) -> Array:
        """For each row of the table."""
        return np.bincount(self.positions, minlength=self.count) > 0

    @property
    def peaks(self) -> pd.Series:
        """The largest size among each row's values."""
        return pd.Series(np.abs(self.values)).groupby(self.positions).max()

    def spans(self, bulk: tuple[float, float]) -> Array:
        """What is missing if these values are, as rows of (low, high).

        A code stands for itself alone. Slips that differ from row to row will do so in new rows
        too, where β has not learned to ignore them. So they stand for all that is nearly as far.
        """
        if self.peaks.nunique() == 1:
            return spans_of(self.values)
        (low, high), width = bulk, bulk[1] - bulk[0]
        if self.values[0] > high:
            return np.array([[max((high + self.values.min()) / 2, high + width), np.inf]])
        return np.array([[-np.inf, min((low + self.values.max()) / 2, low - width)]])

    def suspects(self, bulk: tuple[float, float]) -> Iterator[tuple[_Cells, bool]]:
        """Sets to decide on, the farthest first, and whether each is a conventional code."""
        codes = [value for value in np.unique(self.values) if is_conventional(value)]
        for code in sorted(codes, key=abs, reverse=True):
            yield self.taken(self.values == code), True
        others = self.taken(~np.isin(self.values, codes))
        for side in others.values > bulk[1], others.values < bulk[0]:
            if 0 < others.taken(side).peaks.nunique() <= MOST_SLIPS:
                yield others.taken(side), False


def _without(name: str, spans: Array, centre: float, current: Candidate) -> Candidate:
    changes = {}
    for key, curve in current.reading.binder.reader.curves.items():
        if curve.name == name:
            screen = curve.screen if isinstance(curve.screen, CodeScreen) else CodeScreen()
            changes[key] = {"screen": screen.with_codes(spans, centre)}
    return current.read_again(changes)


def _explained(cells: _Cells, contest: Contest) -> float:
    """How much better the far rows' own responses are predicted with the far values."""
    without = np.fmin(contest.changed, contest.of_the_mean)
    return float(np.nansum((without - contest.given)[cells.is_far]))


def _evidence_for_a_code(cells: _Cells, current: Candidate, changed: Candidate) -> float:
    """Only its own rows can refute a code. What it does to the others is chance."""
    contest = Contest.between(current, changed, ordinary=~cells.is_far)
    return -_explained(cells, contest) if isinstance(contest, Contest) else contest


def _evidence(cells: _Cells, current: Candidate, changed: Candidate) -> float:
    contest = Contest.between(current, changed, ordinary=~cells.is_far)
    if not isinstance(contest, Contest):
        return contest
    if (explained := _explained(cells, contest)) > BORNE_OUT:
        return contest.gain(~cells.is_far) - explained
    # A far row is always hard to predict from the others. That speaks against a lone spike,
    # but not against a peak, which new rows may have too, and against which β must be proof.
    is_peak = pd.Series(cells.values).groupby(cells.positions).nunique().max() > MOST_IN_A_SPIKE
    return contest.gain(~cells.is_far if is_peak else slice(None))


def _ready_for_new_curves(
    ranges: dict[str, tuple[float, float]] | None, current: Candidate
) -> Candidate:
    """Each curve learns what its new values may be. `ranges` are the sample's, if still known."""
    sample = current.reading.survey.sample
    for key, curve in current.reading.binder.reader.curves.items() if sample is not None else ():
        assert sample is not None
        least, most = ranges[key] if ranges else _range_of(sample.values[key])
        screen = curve.screen if isinstance(curve.screen, CodeScreen) else CodeScreen()
        curve.screen = replace(screen, usual=usual_limits(least, most))
    return current
