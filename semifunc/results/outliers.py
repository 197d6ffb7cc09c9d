"""Training rows that stand out: by their residual, or by their curve's T² or Q."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import special

from semifunc.data.spread import robust_spread
from semifunc.formula.reader import Block
from semifunc.results.model import FittedModel
from semifunc.results.training import TrainingRows
from semifunc.state import Array


def robust_ratios(errors: Array) -> Array:
    return errors / robust_spread(errors)


def _departures(fit: FittedModel, block: Block) -> Array:
    treatments = fit.design.treatments.items()
    return np.hstack([own.novelty.departures_of_training(block[key]) for key, own in treatments])


def outlier_table(rows: TrainingRows, residuals: pd.Series) -> pd.DataFrame:
    """For every row. `T2` and `Q` are multiples of their limits, for the curve furthest out.

    The limits take the logs for normal, and grow with the number of rows as Bonferroni's do.
    """
    limit, count = max(-special.ndtri(0.05 / len(residuals)), 3.0), len(rows.fit.design.treatments)
    table = pd.DataFrame({"residual": residuals, "T2": np.nan, "Q": np.nan})
    if count:
        logs = np.log(np.maximum(rows.compute(_departures), 1e-6))
        limits = [np.median(own) + limit * max(robust_spread(own), 0.2) for own in logs.T]
        table[["T2", "Q"]] = np.exp(logs - limits).reshape(len(logs), count, 2).max(axis=1)
    beyond = table.abs().to_numpy() > [limit, 1, 1]
    names = table.columns.to_numpy()
    return table.assign(reason=[", ".join(names[row]) for row in beyond])
