"""Which of two models predicts each row better, when that row is left out of its fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from semifunc.checks.candidate import Candidate
from semifunc.errors import SemifuncError
from semifunc.families.base import Family
from semifunc.fitting.estimate import Estimate
from semifunc.fitting.passes import LinearPredictor, RowVariance, treated_blocks
from semifunc.formula.reader import COUNT, Block, Rows
from semifunc.state import Array

MOST_PER_ROW = 10.0
"""The most evidence that one row can give, so that a wild one cannot outvote all the others."""


@dataclass
class Contest:
    """Left-out losses, as -2 log likelihood, for the table's rows. NaN for dropped ones."""

    given: Array
    changed: Array
    of_the_mean: Array
    """Those of a prediction that ignores the predictors."""

    @classmethod
    def between(
        cls, current: Candidate, changed: Candidate, ordinary: Array | slice = slice(None)
    ) -> Contest | float:
        """The scale is measured on the `ordinary` rows.

        If a model cannot be fitted there is no contest, but infinite evidence for the other.
        """
        estimates = []
        for candidate, evidence in (changed, -np.inf), (current, np.inf):
            try:
                estimates.append(candidate.estimate)
            except (SemifuncError, np.linalg.LinAlgError):
                return evidence
        family = estimates[0].family
        after, before = (_left_out(estimate, family) for estimate in estimates)
        both = ~np.isnan(before[ordinary, 0] + after[ordinary, 0])
        pearson = min(each[ordinary, 2][both].sum() for each in (before, after))
        scale = family.working_scale(pearson, both.sum()) or pearson / max(both.sum(), 1) + 1e-300
        with np.errstate(over="ignore"):
            return cls(before[:, 0] / scale, after[:, 0] / scale, before[:, 1] / scale)

    def gain(self, rows: Array | slice = slice(None)) -> float:
        """The evidence of these rows for the change."""
        gains = self.given[rows] - self.changed[rows]
        return float(np.nansum(gains.clip(-MOST_PER_ROW, MOST_PER_ROW)))


def left_out_gain(current: Candidate, changed: Candidate) -> float:
    """The evidence of all rows for a change."""
    contest = Contest.between(current, changed)
    return contest.gain() if isinstance(contest, Contest) else contest


def _left_out(estimate: Estimate, judge: Family) -> Array:
    """Rows of a left-out loss, the loss of the mean, and a left-out squared Pearson residual.

    Losses compare only within one family. They are the `judge`'s, at the estimate's own shape.
    """
    forms = [estimate.leverage_form(k) for k in range(estimate.family.n_predictors)]
    losses = _Losses(estimate.predictor, judge.with_shape(estimate.family.shape), forms)
    return np.concatenate(estimate.model.training.table.over_rows(losses))


@dataclass
class _Losses:
    predictor: LinearPredictor
    family: Family
    variances: list[RowVariance]

    def __call__(self, rows: Rows) -> list[Array]:
        least = 0 if self.family.is_rowwise else len(rows)
        parts = map(self._of_block, treated_blocks(self.predictor.design, rows, least))
        return [rows.spread(np.concatenate([np.zeros((0, 3)), *parts]))]

    @np.errstate(all="ignore")
    def _of_block(self, block: Block) -> Array:
        """Without its row, a predictor moves by `h / (1 - h)` of its working residual."""
        family, count, pieces = self.family, block[COUNT], self.predictor.design.pieces(block)
        predictor, (response, weights) = self.predictor(block, pieces), family.observed(block)
        weights = np.ones(count) if weights is None else weights
        scores, information = family.derivatives(response, predictor)
        information = np.einsum("ikk->ik", information.reshape(count, family.n_predictors, -1))
        variances = np.column_stack([form(pieces) for form in self.variances]) * weights[:, None]
        room = np.maximum(1 - variances * information, 1e-9)
        moves = scores.reshape(count, -1) * variances / room
        left_out = predictor - moves.reshape(predictor.shape)
        average = np.broadcast_to(np.median(predictor, axis=0), predictor.shape)
        columns = [
            family.losses(response, left_out),
            family.losses(response, average),
            family.pearson_squares(response, left_out),
        ]
        return (
            np.nan_to_num(np.column_stack(columns), nan=1e100).clip(None, 1e100) * weights[:, None]
        )
