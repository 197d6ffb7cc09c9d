"""One pass for the spread of the scores `Xᵀr`, row by row and group by group."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from semifunc import progress
from semifunc.fitting.compress import dense_columns
from semifunc.fitting.estimate import Estimate
from semifunc.fitting.passes import LinearPredictor, Sums
from semifunc.formula.reader import COUNT, Block, Rows
from semifunc.formula.tables import add_all
from semifunc.linalg import Banded, row_squares
from semifunc.solver.problem import Covariance
from semifunc.state import Array

KEPT_SCORES = 2_000
_BLOCK_ROWS = 4_096


@dataclass
class Scores:
    """Sums over groups of the scores `Xᵀr`, in coordinates in which the posterior is white.

    Residuals are first multiplied by `(I - H)^-power` within their group. A half restores what the
    fit took out of them (Bell and McCaffrey 2002), and one leaves the group out.
    """

    by_group: Array
    """The sum of the outer products of the groups' scores."""
    by_row: Array
    largest: Array
    """The largest scores themselves, which decide how reliable `by_group` is."""
    groups: int
    squares: float
    """The sum of the restored Pearson residuals' squares."""
    left_out: float
    """The loss, if each group were predicted without it."""

    def __add__(self, other: Scores) -> Scores:
        return Scores(
            self.by_group + other.by_group,
            self.by_row + other.by_row,
            _largest(np.vstack([self.largest, other.largest])),
            self.groups + other.groups,
            self.squares + other.squares,
            self.left_out + other.left_out,
        )


def _largest(scores: Array) -> Array:
    return scores[np.argsort(-row_squares(scores))[:KEPT_SCORES]]


def measure_scores(estimate: Estimate, power: float = 0.5) -> Scores:
    """One pass, in blocks of whole groups. Without groups each row is its own."""
    model, rows = estimate.model, estimate.model.rows
    scorer = _Scorer(estimate.predictor, estimate.family, estimate.solution.covariance, power)
    if model.groups is None:
        return rows.over(estimate.design, scorer.of_rows, columns=False)["scores"]
    if isinstance(rows.source, dict) or rows.at_once:
        codes = model.groups.codes(model.training.table.rows)  # type: ignore[union-attr]
        return rows.over(estimate.design, partial(scorer.of_rows, codes=codes))["scores"]
    scores = model.training.table.over_groups(model.groups.codes, scorer.of_groups)
    assert scores is not None
    return scores


def left_out_predictor(estimate: Estimate, codes: Array) -> tuple[Array, Array]:
    """For rows in memory: each one's linear predictor without its group, and its leverage."""
    scorer = _Scorer(estimate.predictor, estimate.family, estimate.solution.covariance, 1.0)
    source, rows = estimate.model.rows.source, estimate.model.training.table.rows  # type: ignore[union-attr]
    if isinstance(source, dict):
        return scorer.of_rows(source, None, codes, keep=True)["left out"]
    parts = _in_blocks(codes)
    blocks = ((estimate.design.treat(rows.block(part)), codes[part]) for part in parts)
    found = [scorer.of_rows(block, None, own, keep=True)["left out"] for block, own in blocks]
    order = np.argsort(np.concatenate(parts))
    predictors, leverages = (np.concatenate(each)[order] for each in zip(*found))
    return predictors, leverages


def _in_blocks(codes: Array) -> list[Array]:
    order = np.argsort(codes, kind="stable")
    ends = np.searchsorted(codes[order], codes[order[_BLOCK_ROWS::_BLOCK_ROWS]])
    return [part for part in np.split(order, np.unique(ends)) if len(part)]


@dataclass
class _Scorer:
    at: LinearPredictor
    family: Any
    covariance: Covariance
    power: float

    def of_groups(self, rows: Rows, codes: Array) -> Scores | None:
        parts = _in_blocks(codes)
        blocks = ((self.at.design.treat(rows.block(part)), codes[part]) for part in parts)
        return add_all(self.of_rows(block, None, own)["scores"] for block, own in blocks)

    def of_rows(
        self, block: Block, pieces: Any, codes: Array | None = None, keep: bool = False
    ) -> Sums:
        progress.advance()
        design, count, root = self.at.design, block[COUNT], self.covariance.root
        pieces, (response, weights) = pieces or design.pieces(block), self.family.observed(block)
        predictor = self.at(block, pieces)
        expansion = self.family.expand(response, predictor, weights)
        columns, size = dense_columns(design, pieces), len(design.predictors)
        levels = pieces[-1] if self.covariance.slopes is not None else None
        if levels is not None:
            columns = columns - levels @ self.covariance.slopes[:, : design.stride]  # type: ignore[index]
        whitened = np.stack(
            [columns @ own for own in np.split(root[: size * design.stride], size)], 1
        )
        shape_root = root[design.shape_columns]
        if expansion.shape_cross is not None:  # how the shape follows the predictor
            whitened[:, 0] += (expansion.shape_cross.T / expansion.information).T @ shape_root
        if expansion.centre is not None:
            whitened[:, 0], extra = expansion.centre(whitened[:, 0])
        else:
            extra = np.zeros((count, 1))
        if expansion.shape_scores is not None:
            own = expansion.shape_scores
            if expansion.shape_cross is not None:
                own = own - (expansion.shape_cross.T * expansion.scores / expansion.information).T
            extra = extra + own @ shape_root

        # Several predictors make several rows, whose residuals are independent.
        information = expansion.information.reshape(count, size, size) + 1e-300 * np.eye(size)
        factor = (
            np.sqrt(information)
            if size == 1
            else np.linalg.cholesky(information + 1e-12 * np.eye(size))
        )
        scores = expansion.scores.reshape(count, size, 1)
        residuals = (scores / factor if size == 1 else np.linalg.solve(factor, scores)).ravel()
        design_rows = np.einsum("ilk,ilr->ikr", factor, whitened).reshape(count * size, -1)
        known = expansion.spreads if codes is None else None
        codes = np.arange(count) if codes is None else codes
        shared = None if levels is None else levels.scaled(factor[:, 0, 0])
        powers = np.array([self.power, 1.0])
        restored = _restored(
            design_rows, residuals, codes.repeat(size), powers, shared, self.covariance.levels
        )
        moves = (restored[:, 1] - residuals).reshape(count, size, 1)
        moves = moves / factor if size == 1 else np.linalg.solve(factor.transpose(0, 2, 1), moves)
        if keep:
            leverages = row_squares(design_rows.reshape(count, -1))
            if shared is not None:
                leverages += shared.quadratic_form(self.covariance.levels)
            return Sums({"left out": (predictor - moves.reshape(predictor.shape), leverages)})
        with np.errstate(all="ignore"):
            losses = self.family.losses(response, predictor - moves.reshape(predictor.shape))
        left_out = float(np.sum(losses * (1.0 if weights is None else weights)))
        residuals = restored[:, 0] if known is None else known / factor[:, 0, 0]
        by_row = (design_rows * residuals[:, None]).reshape(count, size, -1).sum(axis=1) + extra
        places = np.unique(codes, return_inverse=True)[1]
        by_group = Banded(places, np.ones((1, count)), places.max() + 1).transposed @ by_row
        grams = by_group.T @ by_group, by_row.T @ by_row
        return Sums(
            scores=Scores(
                *grams, _largest(by_group), len(by_group), float(residuals @ residuals), left_out
            )
        )


def _restored(
    rows: Array,
    residuals: Array,
    codes: Array,
    powers: Array,
    levels: Banded | None,
    variances: Any,
) -> Array:
    """`(I - H)^-power residuals` by group. `H` is `rows @ rows.T` and the levels' own part."""
    order, restored = np.argsort(codes, kind="stable"), np.empty((len(codes), len(powers)))
    _, starts, sizes = np.unique(codes[order], return_index=True, return_counts=True)
    for size in np.unique(sizes):
        members = order[starts[sizes == size, None] + np.arange(size)]
        own, errors = rows[members], residuals[members][:, :, None]
        if size > max(
            rows.shape[1], 0 if levels is None else 1_000
        ):  # the same, on the smaller side
            values, vectors = np.linalg.eigh(own.transpose(0, 2, 1) @ own)
            reach = own @ vectors
            gain = (_inflation(values, powers) - 1) / np.maximum(values, 1e-12)[:, :, None]
            restored[members] = errors + reach @ (gain * (reach.transpose(0, 2, 1) @ errors))
            continue
        hats = own @ own.transpose(0, 2, 1)
        if levels is not None:
            first = levels.first[members]
            spreads = levels.values[0][members] * np.sqrt(variances[0][first])
            hats += (first[:, :, None] == first[:, None]) * spreads[:, :, None] * spreads[:, None]
        values, vectors = np.linalg.eigh(hats) if size > 1 else (hats[:, 0], np.ones_like(hats))
        restored[members] = vectors @ (
            _inflation(values, powers) * (vectors.transpose(0, 2, 1) @ errors)
        )
    return restored


def _inflation(leverages: Array, powers: Array) -> Array:
    return np.maximum(1 - leverages, 1e-6)[:, :, None] ** -powers
