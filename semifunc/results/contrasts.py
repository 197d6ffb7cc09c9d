"""Linear hypotheses on the parametric coefficients, in statsmodels' own form."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from patsy import DesignInfo, PatsyError

from semifunc.errors import SemifuncError
from semifunc.results.uncertainty import INFINITE_DF


def t_test(hypotheses: Any, params: pd.Series, covariance: pd.DataFrame, df: Any) -> Any:
    """`df` is None for the normal distribution, or one for all coefficients, or one for each."""
    from statsmodels.stats.contrast import ContrastResults

    try:
        constraint = DesignInfo(list(params.index)).linear_constraint(hypotheses)
    except (PatsyError, TypeError, ValueError) as error:
        raise SemifuncError(
            f"The hypothesis cannot be read, for {list(params.index)}: {error}"
        ) from None
    if not np.isfinite(constraint.coefs).all():
        raise SemifuncError(f"The hypothesis must be text or finite numbers, not {hypotheses!r}.")
    matrix, unknown = constraint.coefs, np.isnan(np.diag(covariance))
    effect = matrix @ params.to_numpy()
    errors = np.sqrt(np.einsum("ij,jk,ik->i", matrix, covariance.fillna(0).to_numpy(), matrix))
    errors[(matrix[:, unknown] != 0).any(axis=1)] = np.nan
    statistic = (effect - constraint.constants.ravel()) / errors
    if df is None:
        return ContrastResults(effect=effect, statistic=statistic, sd=errors, distribution="norm")
    involved = np.broadcast_to(df, len(params))[(matrix != 0).any(axis=0) & ~unknown]
    df = involved.min(initial=INFINITE_DF)
    return ContrastResults(effect=effect, t=statistic, sd=errors, df_denom=df)
