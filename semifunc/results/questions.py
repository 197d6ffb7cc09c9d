"""Questions of a fit that are linear in its coefficients: differences, integrals and draws."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from semifunc.data.frames import as_frame
from semifunc.data.grid import Grid
from semifunc.errors import SemifuncError, check_whole
from semifunc.formula.reader import COUNT, Block
from semifunc.linalg import row_squares
from semifunc.results.components import Spread, band
from semifunc.results.model import FittedModel
from semifunc.results.prediction import level_variance, over_new, row_factors, unmodelled_variance
from semifunc.results.uncertainty import filling_variance
from semifunc.state import Array
from semifunc.terms.base import read_points, stacked
from semifunc.terms.curve_term import LinearCurveTerm

MOST_DRAWN_VALUES = 500_000_000


def _table(
    fit: FittedModel, estimate: Array, errors: Array, df: Any, alpha: float, index: Any = None
) -> pd.DataFrame:
    errors = np.where(np.isnan(df), np.nan, errors)
    pvalue = 2 * special.stdtr(df, -np.abs(estimate) / np.maximum(errors, 1e-300))
    columns = band(estimate, errors, fit.critical_value(alpha, df))
    return pd.DataFrame(columns | {"pvalue": pvalue}, index)


def _fewest_df(fit: FittedModel, predictor: int, columns: Array, effects: Array) -> Array:
    """For each row, the fewest of the parametric `columns` and the `effects` that it involves."""
    uncertainty = fit.uncertainty
    of_columns: Any = uncertainty.df
    if uncertainty.parameter_df is not None:
        of_columns = uncertainty.parameter_df.reshape(len(fit.design.predictors), -1)[predictor]
    of_effects = [uncertainty.df_of_effect(number) for number in range(effects.shape[1])]
    involved = np.where(columns, of_columns, np.inf), np.where(effects, of_effects, np.inf)
    return np.hstack(involved).min(axis=1, initial=uncertainty.df)


def _described(number: int, fit: FittedModel, block: Block) -> Array:
    """For one linear predictor: its value; for each effect a mark of its inputs, and the variance
    that it has apart from the coefficients'; the variance of filling; the parametric columns; and
    the factors."""
    design, count = fit.design, block[COUNT]
    marks, variances = [], []
    for place, (effect, found) in enumerate(zip(design.effects, fit.estimates)):
        inputs = stacked(block, [key for key in [*effect.term.inputs, effect.by] if key])
        marks.append(inputs @ np.sqrt(2.0 + np.arange(inputs.shape[1])))
        own = effect.omitted(block) * found.prior_variance
        own = own * fit.scale + (level_variance(fit, block) if place == design.eliminated else 0.0)
        variances.append(np.zeros(count) + own * (effect.predictor == number))
    predictor = fit.predictor(block).reshape(count, -1)[:, number]
    filling = filling_variance(design, fit.coefficients, block, number)
    factors = row_factors(fit, block, number, fit.uncertainty.pointwise_share)
    plain = design.parametric.plain_columns(block, count)
    return np.column_stack([predictor, *marks, *variances, filling, plain, factors])


def contrast(fit: FittedModel, new: Any, reference: Any, alpha: float) -> pd.DataFrame:
    new, reference, covariance = as_frame(new), as_frame(reference), fit.uncertainty.covariance
    if len(reference) not in (1, len(new)):
        raise SemifuncError(
            f"reference needs one row, or {len(new)} as new has, but has {len(reference)}."
        )
    count, tables = len(fit.design.effects), {}
    ends = np.cumsum([1, count, count, 1, len(fit.design.parametric.names)])
    assert covariance.rougher is not None
    width = ends[-1] + covariance.root.shape[1] + covariance.rougher.shape[1]
    for number, label in enumerate(fit.design.predictors):
        both = (
            over_new(fit, partial(_described, number), width, rows) for rows in (new, reference)
        )
        values, marks, own, filling, plain, factors = zip(
            *(np.split(each, ends, 1) for each in both)
        )
        differs = ~np.isclose(marks[0], marks[1], rtol=1e-12, atol=0)  # else their errors cancel
        curves_differ = differs[:, [e.term.takes == "curve" for e in fit.design.effects]].any(1)
        variance = row_squares(np.subtract(*factors)) + np.sum(np.add(*own) * differs, axis=1)
        errors = np.sqrt(variance + np.add(*filling)[:, 0] * curves_differ)
        df = _fewest_df(fit, number, plain[0] != plain[1], differs)
        tables[label[1:-1]] = _table(fit, np.subtract(*values)[:, 0], errors, df, alpha, new.index)
    return tables[""] if "" in tables else pd.concat(tables, axis=1).swaplevel(axis=1)


def integral(fit: FittedModel, label: str, low: Any, high: Any, alpha: float) -> pd.Series:
    number = fit.effect_number(label)
    effect = fit.design.effects[number]
    if not isinstance(term := effect.term, LinearCurveTerm):
        raise SemifuncError(f"{effect.label} has no β to integrate, as f() and proj() have.")
    points, weights = _quadrature(term.grid, low, high)
    shown = points if term.grid.axis != "date" else pd.to_datetime(points, unit="D")
    spread, row = Spread.of(fit, number, term.component(shown, 0)), weights[None]
    chunks = np.array_split(np.arange(len(points)), 1 + len(points) // 500)
    omitted = np.sum([row[:, chunk] @ term.omitted_root(points[chunk]) for chunk in chunks], axis=0)
    rest = row_squares(omitted) * fit.estimates[number].prior_variance
    total = Spread(row @ spread.estimate, row @ spread.factors, row @ spread.rougher, rest, 1.0)
    errors = total.errors() * np.sqrt(fit.scale)
    errors += np.inf if fit.unidentified[effect.columns].any() else 0.0
    df = fit.uncertainty.df_of_effect(number)
    return _table(fit, total.estimate, errors, df, alpha).iloc[0].rename(effect.label)


def _quadrature(grid: Grid, low: Any, high: Any) -> tuple[Array, Array]:
    """Points and weights for a window: Simpson's rule in each step of the grid that is no hole."""
    period, first = grid.period, grid.points[0]
    last = first + period if period else grid.points[-1]
    low = first if low is None else read_points(low, "t", grid.zone)[0]
    high = last if high is None else read_points(high, "t", grid.zone)[0]
    high += period if period and high < low else 0.0
    is_within = first - grid.tolerance <= low and high <= last + grid.tolerance
    if not (low < high and (period or is_within)):
        raise SemifuncError(f"The window must run upwards, within {grid.describe()}.")
    marks = np.concatenate([grid.mesh() + turn * (period or 0) for turn in (-1, 0, 1)])
    edges = np.unique([low, high, *marks[(marks > low) & (marks < high)]])
    middles, steps = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    if period is None or grid.holes.any():
        turned = middles if period is None else grid.points[0] + (middles - grid.points[0]) % period
        steps = steps * (grid.contains(turned) | ((turned > grid.points[-1]) & grid.closes))
    weights = np.concatenate([(np.append(steps, 0) + np.append(0, steps)) / 6, steps * 2 / 3])
    points, weights = np.append(edges, middles)[weights > 0], weights[weights > 0]
    if not len(points):
        raise SemifuncError(
            f"The window lies in a hole of the grid, which covers {grid.describe()}."
        )
    return points, weights


def _drawable(fit: FittedModel, block: Block) -> Array:
    predictor, parts = fit.predictor(block).reshape(block[COUNT], -1), []
    for number in range(predictor.shape[1]):
        rest = unmodelled_variance(fit, block, number) + level_variance(fit, block)
        parts += [predictor[:, number], np.sqrt(rest), row_factors(fit, block, number)]
    return np.column_stack(parts)


def posterior_draws(fit: FittedModel, new: Any, size: int, seed: Any) -> pd.DataFrame:
    frame, size = as_frame(new), check_whole("size", size, 1, 10**8)
    root, outputs = fit.uncertainty.covariance.root, fit.family.outputs
    count = len(fit.design.predictors)
    if (len(frame) * len(outputs or [0]) + root.shape[1]) * size > MOST_DRAWN_VALUES:
        raise SemifuncError(f"That is over {MOST_DRAWN_VALUES:,} values. Draw fewer at a time.")
    width = 2 + root.shape[1]
    values = over_new(fit, _drawable, count * width, frame).reshape(len(frame), count, width)
    random, df = np.random.default_rng(seed), fit.uncertainty.df
    stretch = np.sqrt(df / random.chisquare(df, size))
    shared = random.standard_normal((root.shape[1], size)) * stretch
    draws = values[:, :, :1] + values[:, :, 2:] @ shared
    draws += values[:, :, 1:2] * random.standard_normal(draws.shape) * stretch
    if outputs is None:
        return pd.DataFrame(fit.family.link.inverse(draws[:, 0]), frame.index)
    shapes = fit.family.shape + (root[fit.design.shape_columns] @ shared).T
    chances = [
        fit.family.with_shape(np.sort(shape)).mean(draws[:, 0, n] if count == 1 else draws[:, :, n])
        for n, shape in enumerate(shapes)
    ]
    columns = pd.MultiIndex.from_product([outputs, range(size)], names=["class", "draw"])
    return pd.DataFrame(np.stack(chances, axis=2).reshape(len(frame), -1), frame.index, columns)
