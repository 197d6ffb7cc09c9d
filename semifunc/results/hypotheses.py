"""Tests of several parametric coefficients at once, and of one fit against a smaller one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from semifunc.errors import SemifuncError
from semifunc.results.numbers import Numbers


@dataclass
class WaldTests:
    """`table` has the columns `statistic`, `pvalue` and `df_constraint`, and for F `df_denom`."""

    table: pd.DataFrame

    def summary_frame(self) -> pd.DataFrame:
        return self.table

    def __repr__(self) -> str:
        return self.table.to_string()


def _columns_by_term(results: Numbers) -> dict[str, list[str]]:
    design, found = results._fit.design, dict[str, list[str]]()
    known = set(results.params.index)
    for product in design.parametric.products:
        own = design.parametric.names[product.start : product.stop]
        names = [name + suffix for suffix in design.predictors for name in own]
        found[product.label] = [*found.get(product.label, []), *filter(known.__contains__, names)]
    return {label: names for label, names in found.items() if names}


def _wald(results: Numbers, names: list[str]) -> list[float]:
    """F, its p-value and its degrees of freedom, over the coefficients that are identified."""
    errors = results.bse[names].dropna()
    dfs = pd.Series(results._parametric.df, results.params.index)
    if errors.empty or dfs[names].isna().any():
        return [np.nan, np.nan, len(errors), np.nan]
    correlation = results.cov_params().loc[errors.index, errors.index] / np.outer(errors, errors)
    ratios, rank = results.params[errors.index] / errors, np.linalg.matrix_rank(correlation)
    statistic = ratios @ np.linalg.pinv(correlation, hermitian=True) @ ratios / rank
    df, uncertainty = dfs[errors.index].mean(), results._fit.uncertainty
    if uncertainty.is_mixed:  # the fewest count most, since 1 / df is a variance
        df = 1 / np.mean(1 / dfs[errors.index])
    elif uncertainty.parameter_df is not None:  # a sandwich: as in Hotelling's T²
        behind = max(df, rank)
        df, statistic = behind - rank + 1, statistic * (behind - rank + 1) / behind
    return [statistic, special.fdtrc(rank, df, statistic), rank, df]


def wald_test_terms(results: Numbers) -> WaldTests:
    rows = {label: _wald(results, names) for label, names in _columns_by_term(results).items()}
    columns = ["statistic", "pvalue", "df_constraint", "df_denom"]
    table = pd.DataFrame.from_dict(rows, "index", float, columns).astype({"df_constraint": int})
    if not results.use_t:
        table = table.assign(statistic=table["statistic"] * table["df_constraint"]).iloc[:, :3]
    return WaldTests(table)


def nested_test(larger: Any, smaller: Any) -> pd.Series:
    """Each added part is tested within the larger fit, and Simes's rule joins the p-values.

    A difference of deviances would be too large by whatever the smoothing had chosen to gain.
    """
    fits = larger, smaller
    is_fit = isinstance(smaller, Numbers)
    if not is_fit or len({(fit.nobs, fit.response_name, fit.family_name) for fit in fits}) > 1:
        raise SemifuncError("Nested fits need the same rows, response and family.")
    for label in larger.edf.index.intersection(smaller.edf.index):
        terms = (fit._fit.design.effects[fit._fit.effect_number(label)].term for fit in fits)
        if len(set(map(type, terms))) > 1:
            raise SemifuncError(
                f"{label} is another kind of term in each fit. To test what the larger adds, keep "
                'both in it, and name its own, as in label="added".'
            )
    own, shared = (_columns_by_term(fit) for fit in fits)
    added = [label for label in larger.edf.index if label not in smaller.edf.index]
    linear = [label for label in shared if label not in own]
    smoothed = {}
    for label in added:
        term = larger._fit.design.effects[larger._fit.effect_number(label)].term
        info = term.info()
        spares_lines = info.kind == "smooth" and term.n_free - term.n_steps >= len(info.arguments)
        if spares_lines and set(info.arguments) <= set(linear):
            smoothed[label] = info.arguments
    left = set(linear).difference(*smoothed.values())
    if left := left | set(smaller.edf.index.difference(larger.edf.index)):
        raise SemifuncError(
            f"The fits are not nested: only the restricted one has {min(left)}. Keep it in the "
            "larger fit too. To test whether it differs between two groups, add it there again "
            "with by= a column of 0 and 1."
        )
    parts = {}
    for label in added:
        tests = larger.linearity_tests() if label in smoothed else larger.term_tests()
        parts[label] = tests["pvalue"].get(label, np.nan)
    if names := [name for label in own if label not in shared for name in own[label]]:
        parts["parametric"] = _wald(larger, names)[1]
    found = pd.Series(parts, dtype=float).dropna()
    if found.empty:
        raise SemifuncError("This fit has no term to test that the restricted one lacks.")
    found["pvalue"] = np.min(np.sort(found) * len(found) / np.arange(1, len(found) + 1))
    return found
