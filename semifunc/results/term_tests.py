"""Tests of whole terms, and concurvity. Both need only the compressed data."""

from __future__ import annotations

import numpy as np
from scipy import special

from semifunc.fitting.estimate import Estimate
from semifunc.linalg import gram_root, row_squares
from semifunc.results.fit import Fit
from semifunc.solver.problem import Problem
from semifunc.solver.solution import inverse_root
from semifunc.state import Array

EFFECTIVE_CANDIDATES = 3
"""The best of many similar kernels, or dimensions, is tested as the best of this many tries."""


def term_tests(fit: Fit, estimate: Estimate) -> Array:
    """For each term, the statistic (on the scale of F) and its p-value."""
    rows = []
    for number, term in enumerate(fit.design.terms):
        test = _wald_test if term.n_free or not term.size else _score_test
        values, rank = test(estimate, number)
        statistics = values / max(fit.statistics.scale, 1e-300) / rank if rank else np.zeros(1)
        pvalue = special.fdtrc(rank or 1.0, fit.df_tests, statistics).mean()
        if term.is_selected and pvalue < 1:
            pvalue = -np.expm1(EFFECTIVE_CANDIDATES * np.log1p(-pvalue))
        rows.append([statistics.mean(), pvalue])
    return np.reshape(rows, (-1, 2))


def _centred_gram(estimate: Estimate, number: int) -> Array:
    """The term's cross-products about its mean, if the parametric columns carry that."""
    part, host, gram = (
        estimate.design.slices[number],
        estimate.design.hosts[number],
        estimate.problem.gram,
    )
    if host is None:
        return gram[part, part]
    sums = gram[part, : len(host)] @ host
    return gram[part, part] - np.outer(sums, sums) / (host @ gram[: len(host), : len(host)] @ host)


def _wald_test(estimate: Estimate, number: int) -> tuple[Array, float]:
    """Wood (2013): a Wald statistic of the fitted values, with a fractional rank from the edf."""
    solution, part = estimate.solution, estimate.design.slices[number]
    root = gram_root(_centred_gram(estimate, number))[0].T
    if not len(root):
        return np.zeros(1), 0.0
    spread, penalties = solution.covariance.root, solution.column_penalties
    shrinkage = penalties[part] * ((spread[part] @ spread.T) ** 2 @ penalties)
    vectors, errors, _ = np.linalg.svd(root @ spread[part], full_matrices=False)
    count = int(np.sum(errors > 1e-7 * errors[0]))
    rank = min(max(float(np.sum(estimate.problem.active[part] - shrinkage)), 1.0), count)
    scores = (root @ solution.coefficients[part] @ vectors)[:count] / errors[:count]
    whole, fraction = int(rank + 1e-9), rank % 1
    total = scores[:whole] @ scores[:whole]
    if whole == count or whole > rank:
        return np.array([total]), rank
    # The eigenvectors' signs are arbitrary, so both choices are tested, and averaged.
    cross = np.sqrt(2 * fraction * (1 - fraction)) * scores[whole - 1] * scores[whole]
    return total + fraction * scores[whole] ** 2 + np.array([-cross, cross]), rank


def _others_root(estimate: Estimate, number: int) -> tuple[Problem, Array]:
    """The problem as this term sees it, and the inverse root of all the other dense columns."""
    problem = estimate.problem
    others = problem.active.copy()
    if number != estimate.design.diagonal:
        problem = problem.without_levels(estimate.choice.penalties)
        others[estimate.design.slices[number]] = False
    return problem, inverse_root(
        problem, np.flatnonzero(others), estimate.solution.column_penalties
    )


def _score_test(estimate: Estimate, number: int) -> tuple[Array, float]:
    """For a term with nothing free: a score test of zero variance, with Satterthwaite's rank."""
    problem, root = _others_root(estimate, number)
    part = estimate.design.slices[number]
    rows = problem.gram[part] if problem.levels is None else problem.levels.sums
    explained = rows[:, :-1] @ root
    scores = rows[:, -1] - explained @ (problem.gram[-1, :-1] @ root)
    if problem.levels is None:
        information = problem.gram[part, part] - explained @ explained.T
        trace, square = np.trace(information), np.sum(information**2)
    else:
        weights, lost = problem.levels.weights, row_squares(explained)
        trace = np.sum(weights - lost)
        square = weights @ (weights - 2 * lost) + np.sum((explained.T @ explained) ** 2)
    if trace <= 1e-12 * row_squares(explained).sum():
        return np.zeros(1), 0.0
    return np.array([scores @ scores * (trace / square)]), float(trace * (trace / square))


def concurvity(estimate: Estimate) -> Array:
    """For each term, the share of its fitted variation that the other terms can reproduce."""
    shares = []
    for number, part in enumerate(estimate.design.slices):
        problem, root = _others_root(estimate, number)
        own = estimate.solution.coefficients[part]
        if problem.levels is None:
            total = own @ _centred_gram(estimate, number) @ own
            squares, cross = own @ problem.gram[part, part] @ own, own @ problem.gram[part, :-1]
        else:
            total = squares = problem.levels.weights @ own**2
            cross = own @ problem.levels.sums[:, :-1]
        rest = squares - np.sum((cross @ root) ** 2)
        shares.append(np.clip(1 - rest / total, 0, 1) if total > 0 else 0.0)
    return np.array(shares)
