"""A term's function with its pointwise or simultaneous band."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semifunc.linalg import Banded, dense, row_squares
from semifunc.results.fit import Fit
from semifunc.state import Array
from semifunc.terms import options
from semifunc.terms.base import Component

BAND_DRAWS = 10_000
POINTWISE_SHARE = 1 / 3
"""How much of a rougher fit's extra variance a pointwise band takes. A band for the whole function
takes all of it, and one for a prediction, where the terms' biases average out, takes none."""


def component(
    fit: Fit, label: str, at: Any, deriv: int, alpha: float, simultaneous: bool
) -> pd.DataFrame:
    number, deriv = fit.term_number(label), options.whole(0, 4)("deriv", deriv)
    term, critical = fit.design.terms[number], fit.critical_value(alpha)
    own = term.component(at, deriv)
    spread = _Spread.of(fit, number, own)
    estimate, errors = spread.estimate, spread.errors() * np.sqrt(fit.statistics.scale)
    if simultaneous:
        # Over the term's whole range, so that the band is the same at whichever points it is read.
        whole = spread if at is None else _Spread.of(fit, number, term.component(None, deriv))
        critical = max(critical, whole.largest_deviation(fit.df_tests, alpha))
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


@dataclass
class _Spread:
    """Estimates whose covariance, at a scale of one, is `FFᵀ + diag(rest)` and a share of `RRᵀ`."""

    estimate: Array
    factors: Array
    rougher: Array
    rest: Array

    @classmethod
    def of(cls, fit: Fit, number: int, own: Component) -> _Spread:
        design, part, covariance = fit.design, fit.design.slices[number], fit.covariance
        columns, levels = np.zeros((len(own.arguments), design.dense_width)), None
        if number == design.diagonal:
            assert isinstance(own.columns, Banded)
            estimate, levels = own.columns @ fit.coefficients[part], own.columns
        else:
            columns[:, part] = dense(own.columns) - fit.shifts[number] * own.is_contribution
            if number == design.intercept_owner and own.is_contribution:
                columns += fit.parametric_map[0]
            estimate = columns @ fit.coefficients[: design.dense_width]
        factors, rest = covariance.factors(columns, levels)
        assert covariance.rougher is not None
        rest = rest + own.leftover / fit.penalties[number]
        return cls(estimate, factors, columns @ covariance.rougher, rest)

    def errors(self) -> Array:
        rougher = POINTWISE_SHARE * row_squares(self.rougher)
        return np.sqrt(row_squares(self.factors) + rougher + self.rest)

    def largest_deviation(self, df: float, alpha: float) -> float:
        """A quantile of the largest deviation in standard errors, from seeded draws."""
        errors = self.errors()
        if not errors.any():
            return 0.0
        independent = self.rest > 0.01 * errors**2
        # Smooth functions need no more points than this; independent ones all count.
        kept = np.flatnonzero(errors)[:: 1 if independent.mean() > 0.5 else 1 + len(errors) // 1000]
        factors = np.hstack([self.factors, self.rougher])[kept] / errors[kept, None]
        rest = np.sqrt(self.rest[kept]) / errors[kept]
        vectors, singular, _ = np.linalg.svd(factors, full_matrices=False)
        vectors *= np.sign(
            np.cos(np.arange(len(vectors)) / 7) @ vectors
        )  # the same draws each time
        root = (vectors * singular)[:, singular > 1e-3 * singular[0]].T.astype(np.float32)
        random, largest = np.random.default_rng(0), []
        for _ in range(BAND_DRAWS // 1000):
            draws = random.standard_normal((1000, len(root)), np.float32) @ root
            if independent.any():
                draws += random.standard_normal(draws.shape, np.float32) * rest
            largest.append(np.abs(draws).max(axis=1) / np.sqrt(random.chisquare(df, 1000) / df))
        return float(np.quantile(np.concatenate(largest), 1 - alpha))
