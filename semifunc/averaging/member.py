"""One fit of an average, with its predictions for rows that it is made to leave out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semifunc.errors import SemifuncError
from semifunc.fitted import SFLMResults
from semifunc.fitting.scores import left_out_predictor
from semifunc.model import sflm
from semifunc.results.prediction import unmodelled_variance
from semifunc.state import Array

TUNED_CHARGE, ADAPTIVE_CHARGE = 0.35, 0.3


@dataclass
class Member:
    """A fit, with arrays for all the table's rows that are NaN where it had none."""

    results: SFLMResults
    left_out: Array
    """The mean, from the fit without the row's group."""
    response: Array
    weights: Array
    leverage: Array
    groups: int
    notes: list[str]
    """What the average must say, whatever the member's weight."""

    @classmethod
    def of(cls, formula: str, frame: pd.DataFrame, options: dict[str, Any]) -> Member:
        results, notes = sflm(formula, frame, **options), []
        if not isinstance(results, SFLMResults):
            raise SemifuncError("An average takes one response. Make one for each.")
        if "rho" in results.shape and "ar1(" not in formula:  # the fit added it
            serial = next(e.term for e in results._fit.design.effects if e.term.is_error)
            time = results._fit.design.reader.scalars[serial.inputs[0]].name
            results = sflm(f"{formula} + ar1({time}, rho=0)", frame, **options)
            notes.append(
                f"The errors are correlated along {time}, so forecasts may err more than is "
                "expected here. Use validate() on a later period."
            )
        if not results.family.models_mean or "rho" in results.shape:
            raise SemifuncError(
                "An average needs fits of a mean, without Surv(), Quantile or ar1()."
            )
        rows, model = results._rows, results._rows.estimate.model
        read = model.training.table.over_rows(lambda rows: rows)
        codes = np.arange(len(read)) if model.groups is None else model.groups.codes(read)
        predictor, leverage = left_out_predictor(rows.estimate, read, codes)
        by_row = results.family.mean(predictor), rows.response * 1.0, rows.weights, leverage
        left_out, response, weights, leverage = map(read.spread, by_row)
        count = len(np.unique(codes))
        return cls(results, left_out, response, weights, leverage.clip(0, 0.999), count, notes)

    @property
    def tuning_charge(self) -> float:
        """The share by which left-out errors flatter it, since all the rows shaped its kernels."""
        terms, results = self.results._rows.estimate.model.terms, self.results
        adaptive = any(term.is_adaptive for term in terms)
        tuned = adaptive or any(term.is_selected for term in terms)
        local = ADAPTIVE_CHARGE * results.edf_total / results.nobs
        return tuned * TUNED_CHARGE / self.groups**0.5 + adaptive * local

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
