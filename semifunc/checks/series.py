"""A fit's errors in time order, and the measures by which `serial.py` judges them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from semifunc.checks.spectrum import Spectrum
from semifunc.families.base import Family
from semifunc.fitting.estimate import Estimate
from semifunc.fitting.passes import LinearPredictor
from semifunc.formula.reader import COUNT, Block, Rows
from semifunc.formula.time_index import LEAST_TIMES
from semifunc.state import Array
from semifunc.terms.design import Effect

MOST_ROWS = 8_192
"""A stretch of about this many shows any correlation that matters, and keeps the check quick."""
LAGS = 4
MOST_LAGS = 48
"""How far back a lagged response is looked for."""
WINDOW = 25
"""Of the moving average that takes the place of a trend."""
RESTLESS = 3.0
"""The mean square of the changes in a window, over that of the quiet windows."""


@dataclass
class Series:
    """A value for each time in each series, in that order."""

    series: Array
    times: Array
    errors: Array
    """On the scale of the linear predictor."""
    weights: Array
    predictors: Array
    """If they were asked for: the linear predictor, and then each of its parts."""

    @classmethod
    def of(
        cls,
        estimate: Estimate,
        inputs: list[str],
        counted_in: list[Effect],
        with_predictors: bool = False,
    ) -> Series:
        """The residuals plus the effects `counted_in`, averaged over the rows of each time."""
        model, window = estimate.model, (-np.inf, np.inf)
        if model.rows.count > MOST_ROWS:
            times = np.unique(model.training.block[inputs[0]])
            reach = int(max(len(times) * MOST_ROWS / model.rows.count, 2 * LEAST_TIMES))
            middle = times[max(len(times) - reach, 0) // 2 :][:reach]
            window = middle[0], middle[-1]
        errors = _Errors(estimate.predictor, estimate.family, inputs, counted_in, with_predictors)
        if isinstance(block := model.rows.source, dict):
            table = errors.of_block(block, estimate.sample_predictor)
        else:
            table = np.concatenate(model.training.table.over_rows(errors.within(*window)))
        table = table[np.lexsort((table[:, 1], table[:, 0]))]
        is_first = np.append(True, (table[1:, :2] != table[:-1, :2]).any(axis=1))
        if not is_first.all():
            starts = np.flatnonzero(is_first)
            weights = np.add.reduceat(table[:, 2], starts)[:, None]
            means = np.add.reduceat(table[:, 3:] * table[:, 2:3], starts) / weights
            table = np.hstack([table[starts, :2], weights, means])
        return cls(table[:, 0], table[:, 1], table[:, 3], table[:, 2], table[:, 4:])

    def likeness(self, detrend: bool) -> float:
        """By how many standard errors neighbours are more alike than rows a few steps apart."""
        if len(self.errors) < LEAST_TIMES:
            return 0.0
        values, variances = self.errors, 1 / self.weights
        if detrend:
            steps, within = np.diff(values), np.diff(self.series) == 0
            trend = _moving_average(steps, within)
            values = np.append(0, np.cumsum(steps - trend))
        spreads = []
        for lag in range(1, LAGS + 1):
            squares = (values[lag:] - values[:-lag]) ** 2 / (variances[lag:] + variances[:-lag])
            spreads.append(squares[self.series[lag:] == self.series[:-lag]])
        near, far = spreads[0], np.concatenate(spreads[1:])
        if not len(far):
            return 0.0
        # Squares are capped at twice their upper quartile, so that a jump or a spike cannot decide.
        cap = 2 * np.partition(far, 3 * len(far) // 4)[3 * len(far) // 4] + 1e-300
        ratio = (np.minimum(far, cap).mean() + 1e-300) / (np.minimum(near, cap).mean() + 1e-300)
        return float(np.log(ratio) * np.sqrt(len(near)) / 1.05)

    def without_peaks(self) -> Series:
        """One series, without the stretches in which it changes far more than it usually does."""
        changes = self.errors[LAGS:] - self.errors[:-LAGS]
        variances = 1 / self.weights[LAGS:] + 1 / self.weights[:-LAGS]
        squares = _moving_average((changes - np.median(changes)) ** 2 / variances)
        is_restless = squares > RESTLESS * np.quantile(squares, 0.25)
        is_quiet = np.convolve(is_restless, np.ones(LAGS + 1)) == 0
        return Series(*(column[is_quiet] for column in vars(self).values()))

    def spectrum(self) -> Spectrum:
        """That of one series. Cycles keep their phase across a few missing times, but not many."""
        steps = np.diff(self.times)
        places = np.append(0, np.cumsum(np.clip(np.round(steps / np.median(steps)), 1, WINDOW)))
        return Spectrum.of(np.interp(np.arange(places[-1] + 1), places, self.errors))

    def foresight(self) -> float:
        """How closely some part of the predictor follows an earlier residual, from 0 to 1.

        That is their largest partial correlation, given what was known at the earlier time.
        """
        whole, parts = self.predictors[:, 0], self.predictors[:, 1:].T
        largest = 0.0
        for lag in range(1, min(MOST_LAGS, len(whole) // 4) + 1):
            later = np.flatnonzero(self.series[lag:] == self.series[:-lag]) + lag
            for part in parts if len(later) >= LEAST_TIMES / 2 else ():
                known = [np.ones(len(later)), whole[later - lag], part[later - lag]]
                both = [part[later], self.errors[later - lag]]
                triangle = np.linalg.qr(np.column_stack([*known, *both])).R[3:, 3:]
                if abs(triangle[0, 0]) > 1e-6 * np.ptp(part) > 0:
                    share = abs(triangle[0, 1]) / (np.hypot(*triangle[:, 1]) + 1e-300)
                    largest = max(largest, share)
        return largest


def _moving_average(values: Array, counted: Array | bool = True) -> Array:
    window, counted = np.ones(WINDOW), np.ones(len(values)) * counted
    counts = np.maximum(np.convolve(counted, window, "same"), 1)
    return np.convolve(values * counted, window, "same") / counts


@dataclass
class _Errors:
    """From rows to a table of their series, time, weight, error and any predictors."""

    predictor: LinearPredictor
    family: Family
    inputs: list[str]
    counted_in: list[Effect]
    with_predictors: bool
    window: tuple[float, float] = (-np.inf, np.inf)

    def within(self, start: float, end: float) -> _Errors:
        return replace(self, window=(start, end))

    def __call__(self, rows: Rows) -> list[Array]:
        times = rows.values[self.inputs[0]]
        chosen = np.flatnonzero((self.window[0] <= times) & (times <= self.window[1]))
        parts = (chosen[which] for which in rows.slices() if which.start < len(chosen))
        blocks = (self.predictor.design.treat(rows.block(part)) for part in parts)
        return [self.of_block(block, self.predictor(block, None)) for block in blocks]

    def of_block(self, block: Block, predictor: Array) -> Array:
        design, coefficients = self.predictor.design, self.predictor.coefficients
        (response, weights), (time, *by) = self.family.observed(block), self.inputs
        scores, information = self.family.derivatives(response, predictor)
        errors = scores / information + sum(e.value(block, coefficients) for e in self.counted_in)
        series = block[by[0]] if by else np.zeros(block[COUNT])
        columns = [series, block[time], information * (1.0 if weights is None else weights), errors]
        if self.with_predictors:
            others = [e for e in design.effects if not (e.term.is_random or time in e.term.inputs)]
            columns += [predictor, design.parametric.columns(block, block[COUNT])]
            columns += [effect.value(block, coefficients) for effect in others]
        return np.column_stack(columns)
