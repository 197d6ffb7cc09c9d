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


def concordance(response: Array, risks: Array, weights: Array) -> float:
    """Harrell's: of the pairs in a stratum whose order is known, the share ranked rightly.

    A pair counts for the product of its weights. `response` has time, event and stratum.
    """
    pairs = right = 0.0
    for rows in pd.Series(weights).groupby(response[:, 2]).indices.values():
        times, died, own_weights = response[rows, 0], response[rows, 1] > 0, weights[rows]
        # An event is compared with later times, and with those censored at its own.
        steps = 2 * np.unique(times, return_inverse=True)[1] + ~died
        ranks = np.unique(risks[rows], return_inverse=True)[1]
        # Two steps first differ in one bit, which is set in the later one. So each pair is met
        # once: at that bit, among the rows that share all the higher bits.
        for bit in range(int(steps.max()).bit_length()):
            blocks, is_later = (steps >> (bit + 1)) * len(rows), (steps >> bit) & 1 == 1
            order = np.argsort((blocks + ranks)[is_later])
            later = (blocks + ranks)[is_later][order]
            totals = np.append(0, np.cumsum(own_weights[is_later][order]))
            asked = died & ~is_later
            start, below, up_to, end = (
                totals[np.searchsorted(later, (blocks + rank)[asked])]
                for rank in (0, ranks, ranks + 1, len(rows))
            )
            pairs += own_weights[asked] @ (end - start)
            right += own_weights[asked] @ ((below + up_to) / 2 - start)  # a tie counts half
    return right / pairs if pairs else np.nan
