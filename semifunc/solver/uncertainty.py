"""The covariance of the coefficients when the penalties are themselves estimated."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from semifunc.linalg import gram_root
from semifunc.solver.problem import Solution
from semifunc.solver.trial import Multiples
from semifunc.state import Array

_RATIOS = np.exp(np.arange(-30, 12, 0.25))


class Allowance(NamedTuple):
    """Roots of covariances, at a scale of one."""

    moved: Array
    """The movement of the estimate with the penalty."""
    evened: Array
    """As much movement, shared among the directions as it is on average over data sets. The actual
    one is nearly a single curve, so that a band would pinch wherever it crosses zero."""
    rougher: Array
    """The rise in the estimate's variance."""


def smoothing_uncertainty(solution: Solution, own: slice, scale: float) -> Allowance:
    """Average over the size of the penalty on the columns `own`, under its marginal likelihood.

    Unlike a linearisation, this still works for a term that was smoothed to a straight line.
    """
    root, roots = solution.covariance.root, np.sqrt(solution.precision[own])
    whitened = root[own] * roots[:, None]
    multiples = Multiples(whitened @ whitened.T, _RATIOS)
    values, vectors, update = multiples.values, multiples.vectors, multiples.update
    along = (solution.coefficients[own] * roots) @ vectors / np.sqrt(scale)
    score = along**2 @ update + multiples.log_determinant()
    edf = np.where(values < 1 - 1e-14, (1 - values) * multiples.shrink, 0)
    # The prior density rises as the root of the edf, since the criteria err on the smooth side.
    prior = np.sum(edf * (1 - edf), axis=0) * np.sqrt(edf.sum(axis=0))
    weights = np.exp((score.min() - score) / 2) * prior
    if not weights.sum() > 0:
        return Allowance(root[:, :0], root[:, :0], root[:, :0])
    weights /= weights.sum()
    reach, moves = root @ (whitened.T @ vectors), update * along[:, None] * np.sqrt(weights)
    moves = moves[:, weights > 1e-30]  # products of smaller ones underflow, which is slow
    moved = reach @ gram_root(moves @ moves.T, 1e-10)[0]
    rougher = reach * np.sqrt(np.maximum(-update @ weights, 0))

    # Over data sets, `along` is independent from one direction to the next, with this variance.
    responsiveness, lengths = update**2 @ weights, values[:, 0]
    usual = responsiveness * (1 - lengths)
    evened = usual * (responsiveness @ (along**2 * lengths)) / (usual @ lengths + 1e-300)
    kept = evened * lengths > 1e-4 * (evened @ lengths)
    return Allowance(moved, reach[:, kept] * np.sqrt(evened[kept]), rougher)
