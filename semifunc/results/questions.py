"""Questions of a fit that are linear in its coefficients: differences, integrals and draws."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from semifunc.data.frames import as_frame
from semifunc.errors import SemifuncError
from semifunc.formula.reader import COUNT, Block
from semifunc.linalg import row_squares
from semifunc.results.components import POINTWISE_SHARE, Spread
from semifunc.results.model import FittedModel
from semifunc.results.prediction import level_variance, over_new, row_factors, unmodelled_variance
from semifunc.results.uncertainty import filling_variance
from semifunc.state import Array
from semifunc.terms import options
from semifunc.terms.base import read_points
from semifunc.terms.curve_term import LinearCurveTerm

MOST_DRAWN_VALUES = 500_000_000


def _table(
    fit: FittedModel, estimate: Array, errors: Array, alpha: float, index: Any = None
) -> pd.DataFrame:
    reach = fit.critical_value(alpha) * errors
    ratio = np.abs(estimate) / np.maximum(errors, 1e-300)
    pvalue = 2 * special.stdtr(fit.uncertainty.df, -ratio)
    columns = {
        "estimate": estimate,
        "se": errors,
        "lower": estimate - reach,
        "upper": estimate + reach,
    }
    return pd.DataFrame(columns | {"pvalue": pvalue}, index)


def _described(number: int, fit: FittedModel, block: Block) -> Array:
    """For one linear predictor: its value; for each effect a mark of its inputs, and the variance
    that it has apart from the coefficients'; the variance of filling; and the factors."""
    design, count = fit.design, block[COUNT]
    marks, variances = [], []
    for place, (effect, found) in enumerate(zip(design.effects, fit.estimates)):
        inputs = [block[key].reshape(count, -1) for key in [*effect.term.inputs, effect.by] if key]
        marks.append(
            sum(part @ np.sqrt(2.0 + n + np.arange(part.shape[1])) for n, part in enumerate(inputs))
        )
        own = effect.term.omitted(block) * effect.multiplier(block) ** 2 * found.prior_variance
        own = own * fit.scale + (level_variance(fit, block) if place == design.eliminated else 0.0)
        variances.append(np.zeros(count) + own * (effect.predictor == number))
    predictor = design.predictor(block, fit.coefficients).reshape(count, -1)[:, number]
    filling = filling_variance(design, fit.coefficients, block, number)
    return np.column_stack(
        [predictor, *marks, *variances, filling, row_factors(fit, block, number, POINTWISE_SHARE)]
    )


def contrast(fit: FittedModel, new: Any, reference: Any, alpha: float) -> pd.DataFrame:
    new, reference, covariance = as_frame(new), as_frame(reference), fit.uncertainty.covariance
    if len(reference) not in (1, len(new)):
        raise SemifuncError(
            f"reference needs one row, or {len(new)} as new has, but has {len(reference)}."
        )
    count, tables = len(fit.design.effects), {}
    ends = np.cumsum([1, count, count, 1])
    assert covariance.rougher is not None
    width = ends[-1] + covariance.root.shape[1] + covariance.rougher.shape[1]
    for number, label in enumerate(fit.design.predictors):
        one, other = (
            np.split(over_new(fit, partial(_described, number), width, rows), ends, 1)
            for rows in (new, reference)
        )
        differs = ~np.isclose(one[1], other[1], rtol=1e-12, atol=0)  # else their errors cancel
        curves_differ = differs[:, [e.term.takes == "curve" for e in fit.design.effects]].any(
            axis=1
        )
        variance = row_squares(one[4] - other[4]) + np.sum((one[2] + other[2]) * differs, axis=1)
        variance += (one[3] + other[3])[:, 0] * curves_differ
        tables[label[1:-1]] = _table(
            fit, (one[0] - other[0])[:, 0], np.sqrt(variance), alpha, new.index
        )
    return tables[""] if "" in tables else pd.concat(tables, axis=1).swaplevel(axis=1)


def integral(fit: FittedModel, label: str, low: Any, high: Any, alpha: float) -> pd.Series:
    number = fit.effect_number(label)
    effect = fit.design.effects[number]
    if not isinstance(term := effect.term, LinearCurveTerm):
        raise SemifuncError(f"{effect.label} has no β to integrate, as f() and proj() have.")
    grid, period = term.grid, term.grid.period
    low, high = (
        default if end is None else read_points(end, "t", grid.zone)[0]
        for end, default in (
            (low, grid.points[0]),
            (high, grid.points[0] + period if period else grid.points[-1]),
        )
    )
    high += period if period and high < low else 0.0
    if not low < high or not (
        period
        or grid.points[0] - grid.tolerance <= low
        and high <= grid.points[-1] + grid.tolerance
    ):
        raise SemifuncError(f"The window must run upwards, within {grid.describe()}.")
    # Simpson's rule in each step of the grid, of which those across a hole count for nothing.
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
    shown = points if grid.axis != "date" else pd.to_datetime(points, unit="D")
    spread = Spread.of(fit, number, term.component(shown, 0))
    row, parts = weights[None], (spread.estimate, spread.factors, spread.rougher)
    chunks = np.array_split(np.arange(len(points)), 1 + len(points) // 500)
    omitted = np.sum([row[:, chunk] @ term.omitted_root(points[chunk]) for chunk in chunks], axis=0)
    estimate, factors, rougher = (row @ part for part in parts)
    total = Spread(
        estimate, factors, rougher, row_squares(omitted) * fit.estimates[number].prior_variance
    )
    errors = total.errors(rougher_share=1.0) * np.sqrt(fit.scale) + np.where(
        fit.unidentified[effect.columns].any(), np.inf, 0
    )
    return _table(fit, total.estimate, errors, alpha).iloc[0].rename(effect.label)


def _drawable(fit: FittedModel, block: Block) -> Array:
    predictor, parts = fit.design.predictor(block, fit.coefficients).reshape(block[COUNT], -1), []
    for number in range(predictor.shape[1]):
        rest = unmodelled_variance(fit, block, number) + level_variance(fit, block)
        parts += [predictor[:, number], np.sqrt(rest), row_factors(fit, block, number)]
    return np.column_stack(parts)


def posterior_draws(fit: FittedModel, new: Any, size: int, seed: Any) -> pd.DataFrame:
    frame, size, root = (
        as_frame(new),
        options.whole(1, 10**8)("size", size),
        fit.uncertainty.covariance.root,
    )
    count, outputs = len(fit.design.predictors), fit.family.outputs
    if (len(frame) * len(outputs or [0]) + root.shape[1]) * size > MOST_DRAWN_VALUES:
        raise SemifuncError(f"That is over {MOST_DRAWN_VALUES:,} values. Draw fewer at a time.")
    values = over_new(fit, _drawable, count * (2 + root.shape[1]), frame).reshape(
        len(frame), count, -1
    )
    random, df = np.random.default_rng(seed), fit.uncertainty.df
    stretch = np.sqrt(df / random.chisquare(df, size))
    shared = random.standard_normal((root.shape[1], size)) * stretch
    draws = values[:, :, :1] + values[:, :, 2:] @ shared
    draws += values[:, :, 1:2] * random.standard_normal(draws.shape) * stretch
    if outputs is None:
        return pd.DataFrame(fit.family.mean(draws[:, 0]), frame.index)
    shapes = fit.family.shape + (root[fit.design.shape_columns] @ shared).T
    chances = [
        fit.family.with_shape(np.sort(shape)).mean(draws[:, 0, n] if count == 1 else draws[:, :, n])
        for n, shape in enumerate(shapes)
    ]
    columns = pd.MultiIndex.from_product([outputs, range(size)], names=["class", "draw"])
    return pd.DataFrame(np.stack(chances, axis=2).reshape(len(frame), -1), frame.index, columns)
