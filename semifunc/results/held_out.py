"""Predictions for rows that a fit has not seen, beside what was observed."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.frames import as_frame
from semifunc.errors import SemifuncError
from semifunc.families.base import Family, Response
from semifunc.formula.reader import RESPONSE, SECOND_RESPONSE, STRATA, Block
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
    notes: list[str] = field(default_factory=list)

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
    # Strata only say which rows are compared, so they need not be those of the fit.
    block = {key: rows.values[key].codes if key == STRATA else rows.encoded(key) for key in own}
    if not own[RESPONSE].is_label:  # labels were checked as they were encoded
        _check_as_in_fit(fit.family, own[RESPONSE].name, block)
    return rows.spread(fit.family.observed(block)[0] * 1.0)


def _check_as_in_fit(family: Family, name: str, block: Block) -> None:
    values, second = block[RESPONSE], block.get(SECOND_RESPONSE)
    observed = family.observed(block)[0]
    if observed.ndim == 1 and not np.ptp(observed) and family.valid(observed[0], observed[0]):
        return  # one value leaves nothing to fit, but can be predicted
    response = Response(name, [], values.min(), values.max(), values.mean(), block, None)
    if second is not None:
        response.second, response.second_total = (second.min(), second.max()), second.sum()
    family.prepared(response)


def means_alone(results: Any, new: Any, weights: Any = None) -> tuple[Array, None]:
    return results.predict(as_frame(new)).to_numpy(), None


def predicted(results: Any, new: Any, weights: Any = None) -> tuple[Array, Array | None]:
    """The means, and the limits for new responses if the family has them."""
    if results.family.is_discrete or not results.family.models_mean:
        return means_alone(results, new)
    given = {} if weights is None else {"weights": weights}
    prediction = results.get_prediction(new, **given)
    return prediction.predicted_mean, prediction.conf_int(obs=True)


def known_rows(response: Array, mean: Array) -> Array:
    """Whether each row has both a response and a prediction."""
    known = ~np.isnan(np.column_stack([response, mean])).any(axis=1)
    if not known.any():
        raise SemifuncError("No row has both a response and a prediction.")
    return known


def measure(family: Family, response: Array, mean: Array, limits: Array | None) -> pd.Series:
    """Over the rows that have both."""
    known = known_rows(response, mean)
    found = family.measures(response[known], mean[known])
    if limits is not None:
        known &= ~np.isnan(limits).any(axis=1)  # a row may lack its weight
        is_covered = (limits[:, 0] <= response) & (response <= limits[:, 1])
        found["coverage"] = float(np.mean(is_covered[known])) if known.any() else np.nan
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
