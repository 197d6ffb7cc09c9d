"""The sums over those at risk from which Cox's partial likelihood and its derivatives follow.

With `d` events at one time, Breslow divides each by the whole risk set's total `S`. Efron (1977)
lets them leave it one by one, in unknown order: the `k`-th is divided by `S - (k / d) D`, where `D`
is the total of those `d` rows. Each event counts for their mean weight, as in R's `coxph`.
"""

from __future__ import annotations

import numpy as np

from semifunc.pieces import Banded, Piece, overlap, transpose_times
from semifunc.state import Array


class RiskSets:
    """Who is at risk at each time of an event, in each stratum, under a linear predictor.

    Attributes
    ----------
    events, weights, risks, expected : ndarray
        For each row. `risks` are the relative hazards over `exp(shift)`, and `expected` is the
        row's cumulative hazard.
    passed, before : ndarray
        For each row: how many times of events it has seen, and how many are of earlier strata.
    times, strata, deaths, jumps : ndarray
        For each time of an event in each stratum: its events' weight, and the step of the baseline
        hazard.
    """

    def __init__(self, response: Array, predictor: Array, ties: str = "efron") -> None:
        """`response` has the columns time, event, stratum and weight."""
        self.response = response
        times, self.events, strata, self.weights = response.T
        order = np.lexsort((times, strata))
        times, strata = times[order], strata[order]
        new_time = np.append(True, (np.diff(strata) != 0) | (np.diff(times) != 0))
        place = np.cumsum(new_time) - 1
        deaths = np.bincount(place, (self.events * self.weights)[order])
        starts, self.deaths = np.flatnonzero(new_time)[deaths > 0], deaths[deaths > 0]
        self.times, self.strata = times[starts], strata[starts]
        self.passed, self.before = np.empty((2, len(times)), int)
        self.passed[order] = np.cumsum(deaths > 0)[place]
        self.before[order] = np.searchsorted(self.strata, strata)
        self._last = np.maximum(self.passed - 1, 0)

        self.shift = predictor.max()
        self.risks = np.exp(predictor - self.shift)
        self._at_risk_until = self.risks * self.weights * (self.passed > self.before)
        self._share_out_ties(ties)
        self.jumps = self._over_ties(1 / self._totals)
        self.expected = self.risks * self.exposure(np.ones(len(self.times)))

    def _share_out_ties(self, ties: str) -> None:
        """For each event: its time, the share `k / d` that has left before it, and its divisor."""
        counts = np.bincount(self._last, self.events, len(self.times)).astype(int)
        self._time_of = np.repeat(np.arange(len(counts)), counts)
        self._mean_weights = (self.deaths / counts)[self._time_of]
        self._has_ties = ties == "efron" and len(self._time_of) > len(counts)
        ones: list[Piece] = [np.ones((len(self.risks), 1))]
        totals = self._at_risk(ones)[self._time_of, 0]
        self._gone = np.zeros(len(totals))
        if self._has_ties:
            ranks = np.arange(len(totals)) - (np.cumsum(counts) - counts)[self._time_of]
            self._gone = ranks / counts[self._time_of]
            totals -= self._gone * self._dying(ones)[self._time_of, 0]
        self._totals = np.maximum(totals, 1e-150)

    def _over_ties(self, values: Array) -> Array:
        """From a value for each event to their weighted sum at each time."""
        return np.bincount(self._time_of, self._mean_weights * values, len(self.times))

    def _by_last_time(self, factors: Array, pieces: list[Piece]) -> Array:
        """The rows' columns times their `factors`, summed by the last time that each has seen."""
        rows = Banded(self._last, factors[None], len(self.times))
        ends = np.cumsum([0, *(piece.shape[1] for piece in pieces)])
        sums = np.empty((len(self.times), ends[-1]), order="F")
        for piece, start, stop in zip(pieces, ends, ends[1:]):
            sums[:, start:stop] = transpose_times(*overlap(rows, piece)[1:])  # type: ignore[index]
        return sums

    def _at_risk(self, pieces: list[Piece]) -> Array:
        """Their columns times the risks, summed over those at risk at each time of an event.

        Each stratum is summed by itself, since their risks may be of quite different sizes.
        """
        sums = self._by_last_time(self._at_risk_until, pieces)
        for stratum in np.split(sums, np.flatnonzero(np.diff(self.strata)) + 1):
            np.cumsum(stratum[::-1], axis=0, out=stratum[::-1])
        return sums

    def _dying(self, pieces: list[Piece]) -> Array:
        """The same, over those whose event is at that time."""
        return self._by_last_time(self._at_risk_until * self.events, pieces)

    def _so_far(self, values: Array, missed: Array) -> Array:
        """For each row, the sum over the times that it has seen, less what it has `missed` of the
        time of its own event."""
        sums = np.concatenate([np.zeros((1, *values.shape[1:])), np.cumsum(values, axis=0)])
        seen = sums[self.passed] - sums[self.before]
        if self._has_ties:
            seen -= (missed[self._last].T * self.events).T
        return seen

    def _mean_sums(self, columns: Array, factors: Array) -> Array:
        """At each time, the sum over its events of `factors` times the mean of those at risk."""
        shares = factors / self._totals
        sums = self._at_risk([columns]) * self._over_ties(shares)[:, None]
        if self._has_ties:
            sums -= self._dying([columns]) * self._over_ties(shares * self._gone)[:, None]
        return sums

    def exposure(self, factors: Array) -> Array:
        """The baseline hazard that each row has been through, with a factor for each time."""
        missed = self._over_ties(self._gone / self._totals)
        return self._so_far(self.jumps * factors, missed * factors)

    def exposed_means(self, columns: Array, factors: Array) -> Array:
        """The same, with each step times the columns' mean over those then at risk."""
        steps = factors[self._time_of] / self._totals
        whole = self._mean_sums(columns, steps)
        missed = self._mean_sums(columns, steps * self._gone) if self._has_ties else whole
        return self._so_far(whole, missed)

    def means(self, columns: Array) -> Array:
        """The columns' mean over those at risk, at each time of an event."""
        return self._mean_sums(columns, np.ones(len(self._totals))) / self.deaths[:, None]

    def jump_variances(self) -> Array:
        """Those of `jumps`, given the coefficients."""
        return self._over_ties(self._totals**-2.0)

    def jump_slopes(self, columns: Array) -> Array:
        """How each of `jumps` falls as the columns' coefficients rise."""
        return self._mean_sums(columns, 1 / self._totals)

    def log_likelihoods(self) -> Array:
        """For each row. Tied events share their divisors equally."""
        log_totals = self._over_ties(np.log(self._totals)) / self.deaths
        return np.where(self.events > 0, np.log(self.risks) - log_totals[self._last], 0.0)

    def coupling(self, pieces: list[Piece]) -> Array:
        """The sum over the events of the outer product of the mean of those at risk."""
        return np.sum([root.T @ root for root in self.mean_roots(pieces)], axis=0)

    def mean_roots(self, pieces: list[Piece]) -> list[Array]:
        """Rows for each time, whose outer products add up to that time's part of `coupling`."""
        inverse_squares = self._totals**-2.0
        whole = self._over_ties(inverse_squares)
        sums = self._at_risk(pieces)
        if not self._has_ties:
            sums *= np.sqrt(whole)[:, None]
            return [sums]
        # The mean is linear in the share that has gone: its value at the average, and its spread.
        average = self._over_ties(inverse_squares * self._gone) / whole
        spread = self._over_ties(inverse_squares * (self._gone - average[self._time_of]) ** 2)
        dying = self._dying(pieces)
        sums -= dying * average[:, None]
        return [sums * np.sqrt(whole)[:, None], dying * np.sqrt(spread)[:, None]]

    def centre(self, columns: Array) -> tuple[Array, Array]:
        """Each row's departure from the means that it was exposed beside, and what its score
        residual has beyond that departure times its martingale residual."""
        ones = np.ones(len(self.times))
        hazards = np.maximum(self.exposure(ones), 1e-300)[:, None]
        usual = self.exposed_means(columns, ones) / hazards
        lacking = (usual - self.means(columns)[self._last]) * (self.events * self.weights)[:, None]
        return columns - usual, lacking

    def martingale_residuals(self, factors: Array) -> Array:
        """Each row's events less those expected, with its weight and a factor for each time."""
        observed = self.events * factors[self._last]
        return self.weights * (observed - self.risks * self.exposure(factors))

    def score_residuals(self, columns: Array, factors: Array) -> Array:
        """Each row's part of the score of the columns, times a factor for each time (Lin and Wei
        1989)."""
        departures = columns - self.means(columns)[self._last]
        observed = departures * (self.events * factors[self._last])[:, None]
        exposed = columns * self.exposure(factors)[:, None] - self.exposed_means(columns, factors)
        return (observed - self.risks[:, None] * exposed) * self.weights[:, None]
