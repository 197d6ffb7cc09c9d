"""Cox's proportional hazards, by the partial likelihood with Efron's or Breslow's ties.

A response has the columns time, event, stratum and weight.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from semifunc.errors import SemifuncError, check_choice
from semifunc.families.base import Expansion, Family, NullModel, Response
from semifunc.families.measures import concordance
from semifunc.families.risk_sets import RiskSets
from semifunc.formula.reader import RESPONSE, SECOND_RESPONSE, STRATA, WEIGHTS, Block
from semifunc.state import Array, stored


@stored("cox family", "events ties")
@dataclass(eq=False, kw_only=True)
class Cox(Family):
    """Cox's model, for a response `Surv(time, event)`.

    Parameters
    ----------
    ties : {"efron", "breslow"}
        The approximation for events that share a time. Breslow's shrinks hazard ratios towards one
        where many do.
    """

    name = "cox"
    default_link = "Log"
    response_call = "Surv"
    response_columns = ["time", "event"]
    options = ("ties",)
    weights_count_rows = True
    predictor_name, ratio_name, diagnostics = "log hazard", "HR", "survival"
    models_mean = False
    is_rowwise = False
    has_intercept = False

    ties: str = "efron"
    events: int = 0
    """0 in a model file that did not count them."""
    mean_weight: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("ties", self.ties, ("efron", "breslow"))

    def risk_sets(self, response: Array, predictor: Array) -> RiskSets:
        return RiskSets(response, predictor, self.ties)

    def describe_response(self, name: str, levels: list[Any]) -> str:
        return f"{name}, {self.events} events" if self.events > 1 else name

    @property
    def description(self) -> str:
        return f"Cox ({self.ties.title()}'s ties)"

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
        codes = response.sample[SECOND_RESPONSE]
        if not np.isin([*codes, *response.second], (0, 1)).all() or not response.second[1]:
            raise SemifuncError(
                "The event must be 1 or True where it was seen, in at least one row, and 0 or "
                "False where the time is censored. For other codes, write Surv(time, status == 2)."
            )
        if response.low < 0:
            raise SemifuncError(
                f"Times must not be negative, but {response.name} starts at {response.low:g}."
            )
        self.check_weights(response)
        mean_weight = 1.0 if response.weights is None else float(response.weights.mean())
        events = round(response.second_total)
        return replace(self, average=1.0, events=events, mean_weight=mean_weight)

    @property
    def rows_per_rank(self) -> float:
        return self.mean_weight

    def start(self, response: Array) -> Array:
        return np.zeros(len(response))

    @np.errstate(all="ignore")
    def log_likelihoods(self, response: Array, predictor: Array) -> Array:
        return self.risk_sets(response, predictor).log_likelihoods()

    def derivatives(self, response: Array, predictor: Array) -> tuple[Array, Array]:
        sets = self.risk_sets(response, predictor)
        return sets.events - sets.expected, np.maximum(sets.expected, 1e-15)

    @np.errstate(all="ignore")
    def expand(self, response: Array, predictor: Array, weights: Array | None) -> Expansion:
        sets = self.risk_sets(response, predictor)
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
        return {"concordance": concordance(response, mean, response[:, 3])}
