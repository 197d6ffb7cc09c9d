"""Cox's proportional hazards, by the partial likelihood with Breslow's treatment of ties.

A response has the columns time, event, stratum and weight.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.families.base import Expansion, Family, NullModel, Response
from semifunc.families.measures import concordance
from semifunc.formula.reader import RESPONSE, SECOND_RESPONSE, STRATA, WEIGHTS, Block
from semifunc.pieces import Banded, Piece, overlap, transpose_times
from semifunc.state import Array, stored


class RiskSets:
    """Who is at risk at each time of an event, in each stratum, under a linear predictor."""

    def __init__(self, response: Array, predictor: Array) -> None:
        times, self.events, strata, self.weights = response.T
        order = np.lexsort((times, strata))
        times, strata = times[order], strata[order]
        new_time = np.append(True, (np.diff(strata) != 0) | (np.diff(times) != 0))
        place = np.cumsum(new_time) - 1
        deaths = np.bincount(place, (self.events * self.weights)[order])
        starts, self.deaths = np.flatnonzero(new_time)[deaths > 0], deaths[deaths > 0]
        self.times, self.strata = times[starts], strata[starts]
        """These three are for each time of an event, in each stratum."""
        self.passed, self.before = np.empty((2, len(times)), int)
        """For each row: how many of those times it has seen, and how many are of earlier strata."""
        self.passed[order] = np.cumsum(deaths > 0)[place]
        self.before[order] = np.searchsorted(self.strata, strata)
        self.shift = predictor.max()
        self.risks = np.exp(predictor - self.shift)
        at_risk = self.risks * self.weights * (self.passed > self.before)
        self._last_times = Banded(np.maximum(self.passed - 1, 0), at_risk[None], len(starts))
        self.totals = np.maximum(self._at_risk([np.ones((len(times), 1))])[:, 0], 1e-300)
        self.jumps = self.deaths / self.totals
        self.expected = self.risks * self.so_far(self.jumps)

    def _at_risk(self, pieces: list[Piece]) -> Array:
        """Their columns times the risks, summed over those at risk at each time of an event.

        Each stratum is summed by itself, since their risks may be of quite different sizes.
        """
        ends = np.cumsum([0, *(piece.shape[1] for piece in pieces)])
        sums = np.empty((len(self.deaths), ends[-1]), order="F")
        for piece, start, stop in zip(pieces, ends, ends[1:]):
            sums[:, start:stop] = transpose_times(*overlap(self._last_times, piece)[1:])  # type: ignore[index]
        for stratum in np.split(sums, np.flatnonzero(np.diff(self.strata)) + 1):
            np.cumsum(stratum[::-1], axis=0, out=stratum[::-1])
        return sums

    def so_far(self, values: Array) -> Array:
        """For each row, the sum over the times of events that it has seen."""
        sums = np.concatenate([np.zeros((1, *values.shape[1:])), np.cumsum(values, axis=0)])
        return sums[self.passed] - sums[self.before]

    def means(self, columns: Array) -> Array:
        """The columns' mean over those at risk, at each time of an event."""
        return self._at_risk([columns]) / self.totals[:, None]

    def log_likelihoods(self) -> Array:
        return np.log(np.where(self.events > 0, self.risks / self.totals[self.passed - 1], 1.0))

    def coupling(self, pieces: list[Piece]) -> Array:
        sums = self._at_risk(pieces)
        sums *= (np.sqrt(self.deaths) / self.totals)[:, None]
        return sums.T @ sums

    def centre(self, columns: Array) -> tuple[Array, Array]:
        means = self.means(columns)
        hazards = np.maximum(self.so_far(self.jumps), 1e-300)[:, None]
        usual = self.so_far(means * self.jumps[:, None]) / hazards
        lacking = (usual - means[self.passed - 1]) * (self.events * self.weights)[:, None]
        return columns - usual, lacking


@stored("cox family", "events")
@dataclass(eq=False, kw_only=True)
class Cox(Family):
    name = "cox"
    default_link = "Log"
    response_call = "Surv"
    response_columns = ["time", "event"]
    risk_sets = RiskSets
    predictor_name, ratio_name, diagnostics = "log hazard", "HR", "survival"
    models_mean = False
    is_rowwise = False
    has_intercept = False

    events: int = 0
    """0 in a model file that did not count them."""

    def describe_response(self, name: str, levels: list[Any]) -> str:
        return f"{name}, {self.events} events" if self.events > 1 else name

    @property
    def description(self) -> str:
        return "Cox (Breslow's ties)"

    @property
    def can_separate(self) -> bool:
        return True

    def observed(self, block: Block) -> tuple[Array, Array | None]:
        times, weights = block[RESPONSE], block.get(WEIGHTS)
        others = block.get(STRATA, 0.0), 1.0 if weights is None else weights
        return np.column_stack(np.broadcast_arrays(times, block[SECOND_RESPONSE], *others)), weights

    def prepared(self, response: Response) -> Self:
        if response.second is None:
            raise SemifuncError("Cox's model needs a response such as Surv(time, event).")
        events = response.sample[SECOND_RESPONSE]
        if not np.isin([*events, *response.second], (0, 1)).all() or not response.second[1]:
            raise SemifuncError(
                "The event must be 1 or True where it was seen, in at least one row, and 0 or "
                "False where the time is censored. For other codes, write Surv(time, status == 2)."
            )
        if response.low < 0:
            raise SemifuncError(
                f"Times must not be negative, but {response.name} starts at {response.low:g}."
            )
        return replace(self, average=1.0, events=round(response.second_total))

    def start(self, response: Array) -> Array:
        return np.zeros(len(response))

    @np.errstate(all="ignore")
    def log_likelihoods(self, response: Array, predictor: Array) -> Array:
        return RiskSets(response, predictor).log_likelihoods()

    def derivatives(self, response: Array, predictor: Array) -> tuple[Array, Array]:
        sets = RiskSets(response, predictor)
        return sets.events - sets.expected, np.maximum(sets.expected, 1e-15)

    @np.errstate(all="ignore")
    def expand(self, response: Array, predictor: Array, weights: Array | None) -> Expansion:
        sets = RiskSets(response, predictor)
        return Expansion(
            -2 * float(sets.log_likelihoods() @ sets.weights),
            (sets.events - sets.expected) * sets.weights,
            np.maximum(sets.expected, 1e-15) * sets.weights,
            coupling=sets.coupling,
            centre=sets.centre,
        )

    def log_information_slopes(self, response: Array, predictor: Array) -> None:
        return None

    def residuals(self, response: Array, predictor: Array) -> Array:
        """Martingale residuals."""
        return self.derivatives(response, predictor)[0]

    def pearson_squares(self, response: Array, predictor: Array) -> Array:
        residuals, expected = self.derivatives(response, predictor)
        return residuals**2 / expected

    def deviances(self, response: Array, predictor: Array) -> Array:
        residuals, expected = self.derivatives(response, predictor)
        return -2 * (residuals + response[:, 1] * np.log(expected))

    def null_deviance(self, response: Array, null: NullModel) -> float:
        return float(self.deviances(response, np.zeros(len(response)) + null.offset) @ null.weights)

    def measures(self, response: Array, mean: Array) -> dict[str, float]:
        times, events, strata, _ = response.T
        return {"concordance": concordance(times, events > 0, mean, strata)}
