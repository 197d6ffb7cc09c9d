"""A term's function with its pointwise or simultaneous band."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from semifunc.linalg import Banded, dense, row_squares
from semifunc.results.fit import Fit
from semifunc.state import Array
from semifunc.terms import options
from semifunc.terms.base import Component

BAND_DRAWS = 10_000


def component(
    fit: Fit, label: str, at: Any, deriv: int, alpha: float, simultaneous: bool
) -> pd.DataFrame:
    number, deriv = fit.term_number(label), options.whole(0, 4)("deriv", deriv)
    term, critical = fit.design.terms[number], fit.critical_value(alpha)
    own = term.component(at, deriv)
    estimate, factors, rest = _posterior(fit, number, own)
    errors = np.sqrt((row_squares(factors) + rest) * fit.statistics.scale)
    if simultaneous:
        # Over the term's whole range, so that the band is the same at whichever points it is read.
        whole = (
            (factors, rest)
            if at is None
            else _posterior(fit, number, term.component(None, deriv))[1:]
        )
        critical = max(critical, _largest_deviation(*whole, fit.df_tests, alpha))
    part = fit.design.slices[number]
    free = fit.unidentified[part.start : part.start + term.n_free]
    if term.takes == "curve" and free[deriv:].any():
        errors = np.full(len(errors), np.inf)
    values = {
        "estimate": estimate,
        "se": errors,
        "lower": estimate - critical * errors,
        "upper": estimate + critical * errors,
    }
    arguments = own.arguments.rename(columns={name: f"{name}_" for name in values})
    return pd.concat([arguments, pd.DataFrame(values)], axis=1)


def _posterior(fit: Fit, number: int, own: Component) -> tuple[Array, Array, Array]:
    """The estimates, and their covariance at a scale of one as `FFᵀ + diag(v)`."""
    design, part = fit.design, fit.design.slices[number]
    columns, levels = np.zeros((len(own.arguments), design.dense_width)), None
    if number == design.diagonal:
        assert isinstance(own.columns, Banded)
        estimate, levels = own.columns @ fit.coefficients[part], own.columns
    else:
        columns[:, part] = dense(own.columns) - fit.shifts[number] * own.is_contribution
        if number == design.intercept_owner and own.is_contribution:
            columns += fit.parametric_map[0]
        estimate = columns @ fit.coefficients[: design.dense_width]
    factors, rest = fit.covariance.factors(columns, levels)
    return estimate, factors, rest + own.leftover / fit.penalties[number]


def _largest_deviation(factors: Array, rest: Array, df: float, alpha: float) -> float:
    """A quantile of the largest standardised deviation over the points, from seeded draws."""
    errors = np.sqrt(row_squares(factors) + rest)
    if not errors.any():
        return 0.0
    independent = rest > 0.01 * errors**2
    # Smooth functions need no more points than this; independent ones all count.
    kept = np.flatnonzero(errors)[:: 1 if independent.mean() > 0.5 else 1 + len(errors) // 1000]
    factors, rest = factors[kept] / errors[kept, None], np.sqrt(rest[kept]) / errors[kept]
    vectors, singular, _ = np.linalg.svd(factors, full_matrices=False)
    root = (vectors * singular)[:, singular > 1e-3 * singular[0]].T.astype(np.float32)
    random, largest = np.random.default_rng(0), []
    for _ in range(BAND_DRAWS // 1000):
        draws = random.standard_normal((1000, len(root)), np.float32) @ root
        if independent.any():
            draws += random.standard_normal(draws.shape, np.float32) * rest
        largest.append(np.abs(draws).max(axis=1) / np.sqrt(random.chisquare(df, 1000) / df))
    return float(np.quantile(np.concatenate(largest), 1 - alpha))
