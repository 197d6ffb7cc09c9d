"""The covariance of the coefficients when the penalties are themselves estimated."""

from __future__ import annotations

import numpy as np

from semifunc.linalg import gram_root
from semifunc.solver.problem import Solution
from semifunc.solver.trial import Multiples
from semifunc.state import Array

_RATIOS = np.exp(np.arange(-30, 12, 0.25))


def smoothing_uncertainty(solution: Solution, own: slice, scale: float) -> tuple[Array, Array]:
    """Average over the size of the penalty on the columns `own`, under its marginal likelihood.

    Returns the roots, at a scale of one, of the estimate's movement and of the rise in its
    variance. Unlike a linearisation, this still works for a term that was smoothed to a straight
    line.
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
        return root[:, :0], root[:, :0]
    weights /= weights.sum()
    reach, moves = root @ (whitened.T @ vectors), update * along[:, None] * np.sqrt(weights)
    moves = moves[:, weights > 1e-30]  # products of smaller ones underflow, which is slow
    moved = reach @ gram_root(moves @ moves.T, 1e-10)[0]
    return moved, reach * np.sqrt(np.maximum(-update @ weights, 0))
