"""Predictions for rows that a fit has not seen, beside what was observed."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.frames import as_frame
from semifunc.errors import SemifuncError
from semifunc.families.base import Family
from semifunc.formula.reader import RESPONSE, SECOND_RESPONSE, STRATA
from semifunc.results.model import FittedModel
from semifunc.state import Array


@dataclass(repr=False)
class HeldOut:
    """The numbers of `validate` and `cross_validate`."""

    formula: str
    family: Family
    predictions: pd.Series | pd.DataFrame
    observed: pd.Series | pd.DataFrame
    metrics: pd.Series
    levels: list[Any]
    """A binomial response's two labels, if it had any."""
    fold_metrics: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def rmse(self) -> float:
        """The root mean squared error, without weights; NaN if the response is no number."""
        return float(self.metrics.get("rmse", np.nan))

    @property
    def fold_rmse(self) -> Array:
        """That of each fold."""
        return self.fold_metrics.reindex(columns=["rmse"])["rmse"].to_numpy()

    @property
    def confusion(self) -> pd.DataFrame | None:
        """For classes: the counts of observed (rows) against most probable (columns)."""
        chances, observed = self.predictions, self.observed
        if chances.ndim == 1:
            if "accuracy" not in self.metrics:
                return None
            chances = pd.DataFrame({0: 1 - chances, 1: chances})
        known = (chances.notna().all(axis=1) & observed.notna()).to_numpy()
        truth = chances.columns.get_indexer(observed[known])
        counts = np.zeros((chances.shape[1],) * 2, int)
        np.add.at(counts, (truth, chances[known].to_numpy().argmax(axis=1)), 1)
        labels = pd.Index(self.levels) if self.levels else chances.columns
        return pd.DataFrame(counts, labels.rename("observed"), labels.rename("predicted"))


def responses(fit: FittedModel, new: Any) -> Array:
    """The response of each row of `new` as the family sees it, and NaN where it is missing."""
    reader, frame = fit.design.reader, as_frame(new)
    own = {k: v for k, v in reader.scalars.items() if k in (RESPONSE, SECOND_RESPONSE, STRATA)}
    alone = type(reader)(own, {})
    rows = alone.evaluate(alone.screen(frame))
    if not len(rows):
        raise SemifuncError("No row has a response to validate against.")
    return rows.spread(fit.family.observed(rows.block(slice(None)))[0] * 1.0)


def means_alone(results: Any, new: Any) -> tuple[Array, None]:
    return results.predict(as_frame(new)).to_numpy(), None


def predicted(results: Any, new: Any) -> tuple[Array, Array | None]:
    """The means, and the limits for new responses if the family has them."""
    if results.family.is_discrete or not results.family.models_mean:
        return means_alone(results, new)
    prediction = results.get_prediction(new)
    return prediction.predicted_mean, prediction.conf_int(obs=True)


def measure(family: Family, response: Array, mean: Array, limits: Array | None) -> pd.Series:
    """Over the rows that have both."""
    known = ~np.isnan(np.column_stack([response, mean])).any(axis=1)
    if not known.any():
        raise SemifuncError("No row has both a response and a prediction.")
    found = family.measures(response[known], mean[known])
    if limits is not None:
        found["coverage"] = np.mean(
            ((limits[:, 0] <= response) & (response <= limits[:, 1]))[known]
        )
    return pd.Series(found, dtype=float, name="metrics")


def labelled(family: Family, response: Array, mean: Array, index: pd.Index) -> tuple[Any, Any]:
    """The predictions and the observed values, as users see them."""
    if family.outputs is not None:
        codes = np.nan_to_num(response, nan=-1).astype(int)
        labels = pd.Categorical.from_codes(codes, family.outputs)
        return pd.DataFrame(mean, index, family.outputs), pd.Series(labels, index)
    if names := family.response_columns:
        return pd.Series(mean, index), pd.DataFrame(response[:, : len(names)], index, names)
    return pd.Series(mean, index), pd.Series(response, index)
