"""How well predictions did on rows that a fit has not seen."""

from __future__ import annotations

import numpy as np
import pandas as pd

from semifunc.state import Array


@np.errstate(all="ignore")
def number_measures(observed: Array, predicted: Array) -> dict[str, float]:
    """`slope` is that of the observed on the predicted, which is 1 for a sound calibration."""
    errors, df = predicted - observed, np.float64(len(observed) - 1)
    centred, centred_predictions = observed - observed.mean(), predicted - predicted.mean()
    rmse, squares = np.sqrt(np.mean(errors**2)), centred @ centred
    return {
        "rmse": rmse,
        "bias": errors.mean(),
        "sep": np.sqrt(np.sum((errors - errors.mean()) ** 2) / df),
        "slope": centred @ centred_predictions / (centred_predictions @ centred_predictions),
        "r2": 1 - errors @ errors / squares,
        "rpd": np.sqrt(squares / df) / rmse,
    }


def class_measures(codes: Array, chances: Array) -> dict[str, float]:
    """`auc` is the mean over the classes of each against the rest."""
    own = chances[np.arange(len(codes)), codes]
    areas = [_area(codes == code, chances[:, code]) for code in np.unique(codes)]
    return {
        "accuracy": np.mean(chances.argmax(axis=1) == codes),
        "log_loss": -np.log(np.maximum(own, 1e-15)).mean(),
        "auc": np.mean(areas) if len(areas) > 1 else np.nan,
    }


def _area(positive: Array, scores: Array) -> float:
    ranks, count = pd.Series(scores).rank().to_numpy(), positive.sum()
    return (ranks[positive].mean() - (count + 1) / 2) / max(len(scores) - count, 1)


def concordance(times: Array, events: Array, risks: Array, strata: Array) -> float:
    """Harrell's: of the pairs in a stratum whose order is known, the share ranked rightly."""
    pairs = score = 0.0
    for stratum in pd.Series(strata).groupby(strata).indices.values():
        # An event is compared with later times, and with those censored at its own.
        steps = np.unique(times[stratum] + 1j * ~events[stratum], return_inverse=True)[1]
        own, died = np.unique(risks[stratum], return_inverse=True)[1], events[stratum]
        # Two steps first differ in one bit, which is set in the later one.
        for bit in range(int(steps.max()).bit_length()):
            keys = (steps >> (bit + 1)) * len(own)
            is_later = (steps >> bit) & 1 == 1
            later, asked = np.sort((keys + own)[is_later]), died & ~is_later
            first, below, level, last = (
                np.searchsorted(later, (keys + part)[asked]) for part in (0, own, own + 1, len(own))
            )
            pairs, score = pairs + np.sum(last - first), score + np.sum((below + level) / 2 - first)
    return score / pairs if pairs else np.nan
