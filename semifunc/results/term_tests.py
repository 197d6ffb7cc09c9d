"""Tests of whole terms, and concurvity. Nearly all need only the compressed data."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import special

from semifunc.fitting.estimate import Estimate
from semifunc.fitting.reweighting import estimate_without, has_lost_weight
from semifunc.formula.reader import SAMPLING, Rows
from semifunc.linalg import cholesky, gram_root, invert_lower, row_squares
from semifunc.results.model import FittedModel
from semifunc.results.uncertainty import INFINITE_DF, Sandwich
from semifunc.solver.trial import X, Y
from semifunc.state import Array
from semifunc.terms.design import Effect

LINEARITY_DF = 4
EFFECTIVE_CANDIDATES = 3
"""The best of many similar kernels, or dimensions, is tested as the best of this many tries."""
CLEAR = 1e-3
"""A likelihood ratio is liberal in a few rows, so it stands in only with a p-value below this."""
CERTAIN = 1e-6
"""A p-value that is not worth another fit to make smaller."""


def term_tests(fit: FittedModel, estimate: Estimate) -> Array:
    """For each term: the statistic (F, or χ² if the scale is known), its p-value and its rank."""
    rows, sandwich = [], fit.uncertainty.sandwich
    for number, effect in enumerate(estimate.design.effects):
        term, df = effect.term, _denominator_df(fit, number)
        is_constant = estimate.design.is_constant(effect, estimate.problem.gram)
        if is_constant or term.is_error or np.isnan(df):
            rows.append([np.nan] * 3)
            continue
        test = _wald_test if term.n_free or not term.size else _score_test
        expanded = estimate_without(estimate, effect) if term.is_random else estimate
        # The residuals cannot tell a random effect from the errors that its rows share.
        values, rank, own_df = test(expanded, effect, None if term.is_random else sandwich)
        statistics = values / max(fit.scale, 1e-300) / rank if rank else np.zeros(1)
        pvalue = _tail(fit, expanded.edf, rank or 1.0, np.minimum(df, own_df), statistics).mean()
        # Groups are left to the sandwich, since their likelihood ratio has no known distribution.
        is_plain = estimate.model.groups is None and not term.is_random
        if pvalue > CERTAIN and is_plain and has_lost_weight(estimate, effect):
            rise, own_rank = _likelihood_ratio_test(estimate, effect)
            ratio = rise / fit.scale / own_rank
            if (found := _tail(fit, estimate.edf, own_rank, df, ratio).mean()) < min(pvalue, CLEAR):
                statistics, rank, pvalue = ratio, own_rank, found
        if estimate.model.spec_of(effect).is_selected and pvalue < 1:
            pvalue = -np.expm1(EFFECTIVE_CANDIDATES * np.log1p(-pvalue))
        is_chi_squared = fit.uncertainty.df == INFINITE_DF
        rows.append([statistics.mean() * (rank if is_chi_squared else 1), pvalue, rank])
    return np.reshape(rows, (-1, 3))


def _tail(fit: FittedModel, edf: float, rank: float, df: float, statistics: Array) -> Array:
    """The p-values of F statistics.

    A likelihood of ranks leaves the response's scale free, and so in effect estimates it by maximum
    likelihood. As in least squares, that is too small by the share of the rows that the fit uses.
    """
    if fit.family.rows_per_rank is not None and fit.uncertainty.sandwich is None:
        rows = fit.rows * fit.family.rows_per_rank
        left = max(rows - edf, 1.0)
        df, statistics = min(df, left), statistics * left / rows
    return special.fdtrc(rank, df, statistics)


def _denominator_df(fit: FittedModel, number: int) -> float:
    """NaN if an effect's errors are withheld. A sandwich's own depend on what is tested."""
    own = fit.uncertainty.df_of_effect(number)
    return own if fit.uncertainty.is_mixed or np.isnan(own) else fit.uncertainty.df


_Test = tuple[Array, float, float]
"""Statistics on the scale of χ², their rank, and the degrees of freedom of any sandwich in them."""


def _wald_test(estimate: Estimate, effect: Effect, sandwich: Sandwich | None) -> _Test:
    """Wood (2013): a Wald statistic of the fitted values, with a fractional rank from the edf."""
    solution, part = estimate.solution, effect.columns
    root = gram_root(estimate.design.centred_gram(effect, estimate.problem.gram))[0].T
    if not len(root):
        return np.zeros(1), 0.0, np.inf
    spread, penalties = solution.covariance.root, solution.precision
    shrinkage = penalties[part] * ((spread[part] @ spread.T) ** 2 @ penalties)
    vectors, errors, axes = np.linalg.svd(root @ spread[part], full_matrices=False)
    count = int(np.sum(errors > 1e-7 * errors[0]))
    rank = min(max(float(np.sum(estimate.problem.active[part] - shrinkage)), 1.0), count)
    scores = (root @ solution.coefficients[part] @ vectors)[:count] / errors[:count]
    if sandwich is None:
        return _fractional_squares(scores, rank), rank, np.inf

    whole, fraction = int(rank + 1e-9), rank % 1
    axes = axes[: min(whole + 1, count)]
    scores, covariance = scores[: len(axes)], axes @ sandwich.covariance @ axes.T
    whitening = invert_lower(cholesky(covariance + 1e-10 * covariance.trace() * np.eye(len(axes))))
    shares = np.where(np.arange(len(axes)) < whole, 1.0, fraction**0.5)
    behind = max(sandwich.df((whitening @ axes).T * shares, rank), rank)
    if behind >= 2 * (rank - 1):  # as in Hotelling's T²
        df = behind - (rank - 1)
        return _fractional_squares(whitening @ scores, rank) * df / behind, rank, df
    # Too few groups to invert that covariance, which would leave a large term no power at all. The
    # squares are then set against its trace (Brunner, Dette and Munk 1997).
    covariance *= np.outer(shares, shares)
    unit = covariance.trace() / np.sum(covariance**2)
    rank = covariance.trace() * unit
    df = sandwich.df(axes.T * shares * unit**0.5, rank)
    return np.array([np.sum((scores * shares) ** 2) * unit]), rank, max(df, rank)


def _likelihood_ratio_test(estimate: Estimate, effect: Effect) -> tuple[Array, float]:
    """The rise in the penalised deviance without the effect, on the rank of its Wald test."""
    rise = estimate_without(estimate, effect).penalised_loss - estimate.penalised_loss
    rise /= estimate.model.design_effect(effect.term.label)
    return np.array([max(rise, 0.0)]), max(_wald_test(estimate, effect, None)[1], 1.0)


def _fractional_squares(scores: Array, rank: float) -> Array:
    """The sum of squares of the first `rank` scores."""
    whole, fraction = int(rank + 1e-9), rank % 1
    total = scores[:whole] @ scores[:whole]
    if whole == len(scores) or whole > rank:
        return np.array([total])
    # The eigenvectors' signs are arbitrary, so both choices are tested, and averaged.
    cross = np.sqrt(2 * fraction * (1 - fraction)) * scores[whole - 1] * scores[whole]
    return total + fraction * scores[whole] ** 2 + np.array([-cross, cross])


def linearity_tests(fit: FittedModel, estimate: Estimate) -> Array:
    """For each term with free and penalised columns: a score test that the latter are not needed.

    The scores are weighted as by a fit with a few degrees of freedom, whatever the fit chose. That
    keeps the level, and finds a wave that a test of the smoothest departure alone would miss.
    """
    rows, sandwich = np.full((len(estimate.design.effects), 3), np.nan), fit.uncertainty.sandwich
    for number, effect in enumerate(estimate.design.effects):
        term, part = effect.term, effect.penalised
        if not (term.size and term.has_null_space):
            continue
        own, explained, scores = _beside_others(estimate, part)
        information, solution = own - explained @ explained.T, estimate.solution
        roots = np.exp(-term.penalty().log_precision(np.zeros(term.penalty().count))[0] / 2)
        values, vectors = np.linalg.eigh(information * np.outer(roots, roots))
        kept = values > 1e-10 * max(own.diagonal() @ roots**2, 1e-300)
        if not kept.any():
            continue
        values, whitening = values[kept], vectors[:, kept] * roots[:, None] / np.sqrt(values[kept])
        whitening *= np.sqrt(values / (values + values[-min(LINEARITY_DF, len(values))]))
        noise, df = whitening.T @ information @ whitening, _denominator_df(fit, number)
        if sandwich is not None:
            if (solution.precision[part] > 1e12 * own.diagonal().max()).all():
                continue  # under such a penalty the sandwich keeps no trace of these columns
            noise, reach = _noise_of_scores(
                estimate, effect, part, information, sandwich, whitening
            )
        unit = np.trace(noise) / np.sum(noise**2)
        rank, total = np.trace(noise) * unit, np.sum((scores @ whitening) ** 2) * unit
        if sandwich is not None:
            df = min(df, max(sandwich.df(reach.T * unit**0.5, rank), rank))
        statistic = total / max(fit.scale, 1e-300) / rank
        rows[number] = statistic, rank, _tail(fit, estimate.edf, rank, df, statistic)
    return rows


def _beside_others(estimate: Estimate, columns: slice) -> tuple[Array, Array, Array]:
    """A term's cross-products with itself (their diagonal, for eliminated levels), with the other
    columns whitened, and with the response that those leave."""
    others, rows, own = estimate.problem.seen_by(columns, estimate.smoothing.position)
    root = others.inverse_root(others.active, estimate.solution.precision)
    explained = rows[:, X] @ root
    return own, explained, rows[:, Y] - explained @ (others.gram[Y, X] @ root)


def _score_test(estimate: Estimate, effect: Effect, sandwich: Sandwich | None) -> _Test:
    """For a term with nothing free: a score test of zero variance, with Satterthwaite's rank."""
    own, explained, scores = _beside_others(estimate, effect.columns)
    reach = None
    if effect.term.takes == "group" and SAMPLING in estimate.model.training.block:
        scores = scores / np.sqrt(_overcounting(estimate, effect))
    if own.ndim == 2:
        information = own - explained @ explained.T
        if sandwich is not None:
            parts = effect.columns, information, sandwich, np.eye(len(own))
            information, reach = _noise_of_scores(estimate, effect, *parts)
        trace, square = np.trace(information), np.sum(information**2)
    else:
        lost = row_squares(explained)
        trace = np.sum(own - lost)
        square = own @ (own - 2 * lost) + np.sum((explained.T @ explained) ** 2)
    if trace <= 1e-12 * row_squares(explained).sum():
        return np.zeros(1), 0.0, np.inf
    unit = trace / square
    rank, df = float(trace * unit), np.inf
    if sandwich is not None and reach is not None:
        df = max(sandwich.df(reach.T * unit**0.5, rank), rank)
    return np.array([scores @ scores * unit]), rank, df


def _overcounting(estimate: Estimate, effect: Effect) -> Array:
    """For each level: the variance of its score, over what sampling weights make it seem to be.

    The information holds the sum of the weights, and the variance that of their squares.
    """
    sums = partial(_sums_by_level, effect.term.inputs[0], effect.term.size)
    weights, squares = np.sum(estimate.model.training.table.over_rows(sums), axis=0)
    return np.divide(squares, weights, out=np.ones(len(weights)), where=weights > 0)


def _sums_by_level(key: str, levels: int, rows: Rows) -> list[Array]:
    if not len(rows):
        return []
    codes, weights = rows.encoded(key), rows.values[SAMPLING]
    return [np.array([np.bincount(codes, weights**power, levels) for power in (1, 2)])]


def _noise_of_scores(
    estimate: Estimate,
    effect: Effect,
    part: slice,
    information: Array,
    sandwich: Sandwich,
    weights: Array,
) -> tuple[Array, Array]:
    """The covariance of `scores @ weights`, and the map to those from the sandwich's coordinates.

    The scores are `(information + S) b`. The term's own penalty is no part of their noise.
    """
    root, precision = estimate.solution.covariance.root[part], estimate.solution.precision[part]
    reach = weights.T @ (information + np.diag(precision)) @ root
    prior = (root.T * precision * estimate.model.design_effect(effect.term.label)) @ root
    return reach @ (sandwich.covariance - prior) @ reach.T, reach


def concurvity(estimate: Estimate) -> Array:
    """For each term, the share of its fitted variation that the other terms can reproduce."""
    shares = []
    for effect in estimate.design.effects:
        gram, explained, _ = _beside_others(estimate, effect.columns)
        own = estimate.solution.coefficients[effect.columns]
        if gram.ndim == 2:
            total = own @ estimate.design.centred_gram(effect, estimate.problem.gram) @ own
            squares = own @ gram @ own
        else:
            total = squares = gram @ own**2
        rest = squares - np.sum((own @ explained) ** 2)
        shares.append(np.clip(1 - rest / total, 0, 1) if total > 0 else 0.0)
    return np.array(shares)
