"""One fit of an average, with its predictions for rows that it is made to leave out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semifunc.checks import Candidate, Check, cautions
from semifunc.errors import SemifuncError
from semifunc.fitted import SFLMResults
from semifunc.formula.reader import Rows
from semifunc.model import sflm
from semifunc.notes import Note
from semifunc.results.prediction import unmodelled_variance
from semifunc.state import Array

TUNED_CHARGE, ADAPTIVE_CHARGE = 0.35, 0.3


@dataclass
class Member:
    """A fit, with arrays for all the table's rows that are NaN where it had none."""

    results: SFLMResults
    reviewed: Candidate
    notes: list[Note]
    """What the average must say, whatever the member's weight."""

    @classmethod
    def of(
        cls, formula: str, frame: pd.DataFrame, checks: list[Check], options: dict[str, Any]
    ) -> Member:
        """The fit, with those of the `checks` that a member can follow."""
        kinds = [check.kind for check in checks if check.suits_members]
        results = sflm(formula, frame, checks=kinds, **options)
        if not isinstance(results, SFLMResults):
            raise SemifuncError("An average takes one response. Make one for each.")
        if not results.family.models_mean or "rho" in results.shape:
            raise SemifuncError(
                "An average needs fits of a mean, without Surv(), Quantile or ar1()."
            )
        reviewed = Candidate.of(results._rows.estimate)
        return cls(results, reviewed, cautions(reviewed, checks))

    @property
    def rows(self) -> Rows:
        return self.reviewed.model.training.all_rows()

    @property
    def left_out(self) -> Array:
        """The mean, from the fit without the row's group."""
        return self.reviewed.left_out.mean

    @property
    def response(self) -> Array:
        return self.reviewed.left_out.response

    @property
    def leverage(self) -> Array:
        return self.reviewed.left_out.leverage

    @property
    def independent_rows(self) -> float:
        """How many rows would say as much as its own do, if those share their errors."""
        return self.results.nobs / self.reviewed.model.design_effect()

    @property
    def tuning_charge(self) -> float:
        """The share by which left-out errors flatter it, since all the rows shaped its kernels."""
        terms, results = self.results._rows.estimate.model.terms, self.results
        adaptive = any(term.is_adaptive for term in terms)
        tuned = adaptive or any(term.is_selected for term in terms)
        local = ADAPTIVE_CHARGE * results.edf_total / results.nobs
        return tuned * TUNED_CHARGE / self.independent_rows**0.5 + adaptive * local

    def spread(self, values: Array) -> Array:
        whole = np.full(len(self.response), np.nan)
        whole[~np.isnan(self.response)] = values
        return whole

    def left_out_variance(self) -> Array:
        """Of the mean."""
        rows, fit = self.results._rows, self.results._fit
        variance = self.leverage * fit.scale / self.spread(np.maximum(rows.working()[1], 1e-300))
        if fit.design.width < 0.9 * fit.rows:  # else every row has a column of its own
            variance += self.spread(rows.compute(unmodelled_variance)[:, 0])
        slopes = self.spread(fit.family.slope(rows.predictor))
        return variance * slopes**2 / (1 - self.leverage)
