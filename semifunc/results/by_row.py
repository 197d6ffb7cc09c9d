"""The public results with a value for each row: of new rows, and of the training rows."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.frames import as_frame, is_dask
from semifunc.errors import SemifuncError, checks_keywords
from semifunc.results import prediction
from semifunc.results.model import FittedModel
from semifunc.results.numbers import Numbers
from semifunc.results.prediction import ClassPrediction, Prediction
from semifunc.results.training import Influence
from semifunc.state import Array
from semifunc.terms import options
from semifunc.terms.base import show_points


@checks_keywords
class ByRow(Numbers):
    # New rows

    def _model(self, random: bool) -> FittedModel:
        return self._fit if options.flag("random", random) else self._fit.population

    def predict(self, new: Any = None, *, random: bool = True) -> Any:
        """The mean for each row of `new`, with its index; NaN where an input is missing.

        Without `new`, the fitted values. For a Dask DataFrame, a lazy Dask Series. With
        `random=False` it is the population's: `re()` and `ar1()` add nothing, and need no columns.
        Classes give a DataFrame of probabilities, and Cox's model the relative hazard.
        """
        fit, outputs = self._model(random), self.family.outputs
        if new is not None:
            return prediction.as_table(fit, prediction.means, outputs, new)
        if random:
            return self.fittedvalues
        means = self._rows.compute(partial(prediction.under, fit, prediction.means))
        return self._by_row(means if outputs else means[:, 0])

    def predict_terms(self, new: Any = None) -> pd.DataFrame:
        """Each term's part of the linear predictor, for `new` or else the training rows."""
        return self._table(prediction.contributions, prediction.term_labels(self._fit), new)

    def get_prediction(
        self, new: Any = None, *, weights: Any = None, random: bool = True
    ) -> Prediction | ClassPrediction:
        """Predictions with intervals, for `new` or else the training rows.

        `weights` are those of the new observations: a number, a column name or an array. By
        default they come from the column that held the fit's weights, and are otherwise 1.
        `random` is as in `predict`.
        """
        fit, compute = self._model(random), prediction.predictor_and_errors
        width = 2 + self.family.n_predictors
        kind: type[Prediction | ClassPrediction] = Prediction
        if outputs := self.family.outputs:
            kind, compute, width = ClassPrediction, prediction.chances_and_errors, 2 * len(outputs)
        if weights is not None and (outputs or not self.family.models_mean):
            raise SemifuncError(
                f"weights= sets the limits for new observations, which the {self.family.title} "
                "family does not have. Leave it out."
            )
        if new is None:
            rows = self._rows
            own = (
                np.ones(len(rows.index))
                if fit.family.weights_count_rows
                else rows.precision_weights
            )
            values = rows.compute(partial(prediction.under, fit.for_training_rows(), compute))
            if weights is not None:
                own = prediction.observation_weights(weights, pd.DataFrame(index=rows.index))
            return kind(fit, values, rows.index, own)
        if is_dask(new):
            raise SemifuncError("get_prediction() needs a table in memory. Use map_partitions.")
        frame = as_frame(new)
        values = prediction.over_new(fit, compute, width, frame)
        if weights is None:
            return kind(fit, values, frame.index, prediction.weights_in(fit, frame))
        return kind(fit, values, frame.index, prediction.observation_weights(weights, frame))

    def novelty(self, new: Any = None) -> pd.DataFrame:
        """How far each curve lies from the training curves, in a column for each curve.

        About 95% of curves like the training ones score below 1. Without `new`, each training
        curve is judged as if it had been left out.
        """
        if not self._fit.design.treatments:
            raise SemifuncError("novelty() needs a model with a curve.")
        labels, design = list(prediction.novelty_labels(self._fit).values()), self._fit.design
        if new is None:
            return self._table(prediction.training_novelties, labels, None)
        curves_alone = replace(design, reader=replace(design.reader, scalars={}), effects=[])
        fit = replace(self._fit, design=curves_alone)
        return prediction.as_table(fit, prediction.novelties, labels, new)

    def _table(self, compute: prediction.PerBlock, columns: list[str], new: Any) -> pd.DataFrame:
        if new is not None:
            return prediction.as_table(self._fit, compute, columns, new)
        return pd.DataFrame(self._rows.compute(compute), self._rows.index, columns)

    # The training rows

    def _by_row(self, values: Array) -> Any:
        if values.ndim > 1:
            return pd.DataFrame(values, self._rows.index, self.family.outputs, copy=True)
        return pd.Series(values, self._rows.index, copy=True)

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted means of the rows used."""
        return self._by_row(self._rows.mean)

    @property
    def resid(self) -> pd.Series:
        """The response minus the fitted mean."""
        return self._by_row(self._rows.residuals)

    resid_response = resid

    @property
    def resid_pearson(self) -> pd.Series:
        """`resid` over the square root of the variance function, as in statsmodels' GLM."""
        return self._by_row(self._rows.pearson_residuals())

    @property
    def resid_deviance(self) -> pd.Series:
        """The signed square roots of the rows' deviances."""
        return self._by_row(self._rows.deviance_residuals())

    def partial_residuals(self, label: str) -> pd.DataFrame:
        """For a smooth of scalars: its arguments and, as `partial`, its value plus the residual."""
        rows, effect = self._rows, self._fit.design.effects[self._fit.effect_number(label)]
        term = effect.term
        info = term.info()
        if info.kind != "smooth":
            raise SemifuncError(
                f"Partial residuals need a smooth of scalars, and not {term.label}."
            )
        keys = term.inputs if effect.by is None else [*term.inputs, effect.by]
        values = rows.inputs(keys)
        factors = np.ones(len(values)) * effect.multiplier(dict(zip(keys, values.T)))
        shown = dict(zip(info.arguments, map(show_points, values.T, info.axes)))
        total = self.predict_terms()[effect.label].to_numpy() + rows.working(effect.predictor)[0]
        shown["partial"] = total / np.where(factors == 0, np.nan, factors)
        return pd.DataFrame(shown, rows.index)[factors != 0]

    def dependence(self) -> pd.DataFrame:
        """For the training rows: their `group`, and their `series` and `time`, where the model has
        them. Groups are those of `groups=`, those found, or the levels of the first `re()`."""
        rows, columns = self._rows, {}
        if rows.groups is not None:
            columns["group"] = rows.groups.astype(int)
        if rows.times is not None:
            values = rows.times[1]
            columns |= {"series": values[:, 1:].sum(axis=1).astype(int), "time": values[:, 0]}
        return pd.DataFrame(columns, rows.index)

    def get_influence(self) -> Influence:
        """Leverage, Cook's distance and leave-one-out residuals."""
        return Influence(self._rows)
