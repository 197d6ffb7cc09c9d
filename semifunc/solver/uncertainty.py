"""The covariance of the coefficients when the penalties are themselves estimated."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from semifunc.linalg import gram_root
from semifunc.solver.criteria import PenaltyMultiples
from semifunc.solver.solution import Covariance, Solution
from semifunc.state import Array

_RATIOS = np.exp(np.arange(-30, 12, 0.25))


def widened_covariance(solution: Solution, searched: Array, scale: float) -> Covariance:
    """Average over each chosen penalty in turn, under its marginal likelihood.

    The estimate's movement joins the root, and the rise in its variance becomes `rougher`. Unlike
    a linearisation, this still works for a term that was smoothed to a straight line.
    """
    root, groups = solution.covariance.root, solution.problem.groups
    moved, rougher = [root], [root[:, :0]]
    for group in np.flatnonzero(searched) if scale > 0 else ():
        own, penalty = np.flatnonzero(groups == group), solution.penalties[group]
        if not len(own):  # the level block has no dense columns
            continue
        whitened = root[own] * np.sqrt(penalty)
        multiples = PenaltyMultiples(whitened @ whitened.T, _RATIOS)
        values, vectors, update = multiples.values, multiples.vectors, multiples.update
        along = solution.coefficients[own] @ vectors * np.sqrt(penalty / scale)
        score = along**2 @ update + multiples.log_determinant_change()
        edf = np.where(values < 1 - 1e-14, (1 - values) * multiples.shrink, 0)
        # The prior density rises as the root of the edf, since the criteria err on the smooth side.
        prior = np.sum(edf * (1 - edf), axis=0) * np.sqrt(edf.sum(axis=0))
        weights = np.exp((score.min() - score) / 2) * prior
        if weights.sum() > 0:
            weights /= weights.sum()
            reach, moves = root @ (whitened.T @ vectors), update * along[:, None]
            moved.append(reach @ gram_root((moves * weights) @ moves.T, 1e-10)[0])
            rougher.append(reach * np.sqrt(np.maximum(-update @ weights, 0)))
    return replace(solution.covariance, root=np.hstack(moved), rougher=np.hstack(rougher))
