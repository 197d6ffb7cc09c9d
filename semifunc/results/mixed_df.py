"""Satterthwaite's degrees of freedom beside random effects with few levels.

The variance `v` of an estimate depends on estimated variances `θ`. It is taken for a multiple of
χ² on `2 v² / var(v)` degrees of freedom, where `var(v)` follows from REML's information on `log θ`.
In a balanced design those are the degrees of freedom of the analysis of variance.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from semifunc.fitting.estimate import Estimate
from semifunc.state import Array


@dataclass
class EstimatedVariances:
    """Directions are in the coordinates in which the posterior is white."""

    roots: list[Array]
    """For each random effect: from a direction to the root of its part in the variance."""
    covariance: Array
    """Of the logs of their variances, and last of the scale's."""

    @classmethod
    def of(cls, estimate: Estimate, scale_is_known: bool) -> EstimatedVariances | None:
        """None without such an effect. The variance of many levels is as good as known."""
        solution, roots = estimate.solution, []
        for block in estimate.problem.penalties.dense:
            term, own = block.owner.term, block.columns
            has_few_levels = term.is_random and not term.has_many_levels
            is_estimated = estimate.smoothing.searched[block.parameters].any()
            # Levels that a factor of the formula holds too leave nothing to estimate.
            if has_few_levels and is_estimated and solution.edf[own].sum() > 1e-9:
                roots.append(solution.covariance.root[own] * np.sqrt(solution.precision[own, None]))
        if not roots:
            return None
        information = _information(roots, estimate.model.rows.count - estimate.edf)
        used = slice(len(roots) if scale_is_known else None)
        units = np.outer(*[np.sqrt(information.diagonal()[used])] * 2)
        covariance = np.zeros_like(information)
        covariance[used, used] = np.linalg.pinv(information[used, used] / units, 1e-8) / units
        return cls(roots, covariance)

    def df(self, directions: Array) -> float:
        """Of the total variance of these columns."""
        parts = np.array([np.sum((root @ directions) ** 2) for root in self.roots])
        shares = parts / (np.sum(directions**2) + 1e-300)
        shares = np.append(shares, 1 - shares.sum())
        return max(2 / max(float(shares @ self.covariance @ shares), 1e-12), 1.0)


def _information(roots: list[Array], residual_df: float) -> Array:
    """REML's expected information (Searle, Casella and McCulloch 1992, section 7.6)."""
    stacked = np.vstack(roots)
    smoother = np.eye(len(stacked)) - stacked @ stacked.T  # its trace is the effects' edf
    starts = np.cumsum([0, *map(len, roots)])[:-1]
    between = np.add.reduceat(np.add.reduceat(smoother**2, starts, axis=0), starts, axis=1)
    with_scale = np.add.reduceat(smoother.diagonal(), starts) - between.sum(axis=1)
    of_scale = max(residual_df - with_scale.sum(), 0.5)
    return np.block([[between, with_scale[:, None]], [with_scale, of_scale]]) / 2
