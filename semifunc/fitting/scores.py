"""One pass for the spread of the scores `Xᵀr`, and for each row's fit without its group."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from semifunc import progress
from semifunc.families.base import Family
from semifunc.fitting.estimate import Estimate
from semifunc.fitting.leverages import Leverages
from semifunc.fitting.passes import LinearPredictor
from semifunc.formula.reader import COUNT, Block, Rows
from semifunc.formula.tables import add_all
from semifunc.linalg import row_squares
from semifunc.pieces import Banded
from semifunc.solver.problem import Covariance
from semifunc.state import Array
from semifunc.terms.design import Design

KEPT_SCORES = 2_000
LEAST_ROOM = 1e-6
"""Between a leverage and one."""
_BLOCK_ROWS = 4_096

_Fit = tuple[LinearPredictor, Family, Covariance]
"""What a Dask worker needs of an estimate."""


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
    reproduced: int
    """The groups that are fitted so exactly that rounding hides their part of that loss."""
    leverages: Leverages | None = None
    """If they were asked for, and if the scores rest on residuals."""

    def __add__(self, other: Scores) -> Scores:
        return Scores(
            self.by_group + other.by_group,
            self.by_row + other.by_row,
            _largest(np.vstack([self.largest, other.largest])),
            self.groups + other.groups,
            self.squares + other.squares,
            self.left_out + other.left_out,
            self.reproduced + other.reproduced,
            self.leverages and other.leverages and self.leverages + other.leverages,
        )


def _largest(scores: Array) -> Array:
    return scores[np.argsort(-row_squares(scores))[:KEPT_SCORES]]


def measure_scores(estimate: Estimate, power: float = 0.5, leverages: bool = False) -> Scores:
    """One pass, in blocks of whole groups. Without groups each row is its own."""
    model, rows = estimate.model, estimate.model.rows
    of_block = partial(_scores, _fit_of(estimate), power, leverages)
    if model.groups is None:
        return rows.over(estimate.design, of_block, columns=False)
    if rows.is_one_block:
        codes = model.training.table.over_rows(model.groups.codes)
        return rows.over(estimate.design, partial(of_block, codes=codes))
    of_groups = partial(_over_groups, estimate.design, of_block)
    return model.training.table.over_groups(model.groups.codes, of_groups)


def left_out_predictor(estimate: Estimate, rows: Rows, codes: Array) -> tuple[Array, Array]:
    """For rows in memory: each one's linear predictor without its group, and its leverage."""
    predictor = np.empty((len(rows), *estimate.sample_predictor.shape[1:]))
    leverages, source = np.empty(len(rows)), estimate.model.rows.source
    is_whole = isinstance(source, dict)
    blocks: Any = [(slice(None), source)] if is_whole else _blocks(estimate.design, rows, codes)
    for part, block in blocks:
        whitened = _Whitened(_fit_of(estimate), block, None)
        predictor[part] = whitened.left_out(whitened.restored(codes[part], [1.0])[:, 0])
        leverages[part] = whitened.leverages()
    return predictor, leverages


def _fit_of(estimate: Estimate) -> _Fit:
    return estimate.predictor, estimate.family, estimate.solution.covariance


def _blocks(design: Design, rows: Rows, codes: Array) -> Iterator[tuple[Array, Block]]:
    """Blocks of whole groups, each with the positions of its rows."""
    order = np.argsort(codes, kind="stable")
    ends = np.searchsorted(codes[order], codes[order[_BLOCK_ROWS::_BLOCK_ROWS]])
    for part in filter(len, np.split(order, np.unique(ends))):
        yield part, design.treat(rows.block(part))


def _over_groups(design: Design, of_block: Any, rows: Rows, codes: Array) -> Scores:
    blocks = _blocks(design, rows, codes)
    return add_all(of_block(block, None, codes[part]) for part, block in blocks)


def _scores(
    fit: _Fit,
    power: float,
    wants_leverages: bool,
    block: Block,
    pieces: Any,
    codes: Array | None = None,
) -> Scores:
    whitened, count, family = _Whitened(fit, block, pieces), block[COUNT], fit[1]
    places = np.arange(count) if codes is None else np.unique(codes, return_inverse=True)[1]
    found: list[Leverages] = []
    residuals, left_out = whitened.restored(
        places, [power, 1.0], found if wants_leverages else None
    ).T
    if codes is None and whitened.spreads is not None:
        residuals, found = whitened.spreads / whitened.roots[:, 0, 0], []
    response, weights = family.observed(block)
    with np.errstate(all="ignore"):
        losses = family.losses(response, whitened.left_out(left_out))
    loss = float(losses.sum() if weights is None else losses @ weights)

    by_row = (whitened.rows * residuals[:, None]).reshape(count, -1, whitened.rows.shape[1])
    by_row = by_row.sum(axis=1) + whitened.other_scores
    by_group = Banded(places, np.ones((1, count)), places.max() + 1).transposed @ by_row
    grams = by_group.T @ by_group, by_row.T @ by_row
    squares = float(residuals @ residuals)
    scores = Scores(*grams, _largest(by_group), len(by_group), squares, loss, whitened.reproduced)
    return replace(scores, leverages=add_all(found)) if found else scores


class _Whitened:
    """A block as least squares with unit weights and a white posterior: `H = rows @ rows.T`.

    Several linear predictors make several rows, whose residuals are independent.
    """

    def __init__(self, fit: _Fit, block: Block, pieces: Any) -> None:
        progress.advance()
        at, family, self.covariance = fit
        design, count, root = at.design, block[COUNT], self.covariance.root
        pieces, (response, weights) = pieces or design.pieces(block), family.observed(block)
        self.predictor, size = at(block, pieces), len(design.predictors)
        expansion = family.expand(response, self.predictor, weights)
        information = expansion.information.reshape(count, size, size)
        if size == 1:
            self.roots = np.sqrt(information + 1e-300)
        else:
            self.roots = np.linalg.cholesky(information + 1e-12 * np.eye(size))
        self.residuals = _divided(expansion.scores, self.roots).ravel()
        self.spreads, self.levels, self.reproduced = expansion.spreads, None, 0

        columns = design.dense_columns(pieces)
        if self.covariance.slopes is not None:
            columns -= pieces[-1] @ self.covariance.slopes[:, : design.stride]
            self.levels = pieces[-1].scaled(self.roots[:, 0, 0])
        rows = np.stack([columns @ own for own in np.split(root[: size * design.stride], size)], 1)
        self.other_scores: Any = 0.0
        """What each row's score has beside its residual times its row."""
        if (shape_scores := expansion.shape_scores) is not None:
            if expansion.shape_cross is not None:  # how the shape follows the predictor
                follow = expansion.shape_cross / expansion.information[:, None]
                rows[:, 0] += follow @ root[design.shape_columns]
                shape_scores = shape_scores - follow * expansion.scores[:, None]
            self.other_scores = shape_scores @ root[design.shape_columns]
        if expansion.centre is not None:
            rows[:, 0], lacking = expansion.centre(rows[:, 0])
            self.other_scores += lacking
        self.rows = np.einsum("ilk,ilr->ikr", self.roots, rows).reshape(count * size, -1)

    def leverages(self) -> Array:
        dense = row_squares(self.rows.reshape(len(self.roots), -1))
        return dense + (self.levels.quadratic_form(self.covariance.levels) if self.levels else 0.0)

    def left_out(self, residuals: Array) -> Array:
        """The linear predictor at which these would be the residuals."""
        moves = _divided(residuals - self.residuals, self.roots.transpose(0, 2, 1))
        return self.predictor - moves.reshape(self.predictor.shape)

    def restored(
        self, codes: Array, powers: list[float], found: list[Leverages] | None = None
    ) -> Array:
        """`(I - H)^-power residuals` within each group, in a column for each power.

        The groups' leverages are a by-product, and are added to `found`.
        """

        def keep(values: Array, rows: Array) -> None:
            groups = np.arange(len(values)).repeat(values.shape[1])
            assert found is not None
            found.append(
                Leverages(rows.reshape(values.size, -1), values.ravel(), groups).heaviest()
            )

        def inflation(leverages: Array) -> Array:
            self.reproduced += int(np.sum(leverages.max(axis=1) > 1 - LEAST_ROOM))
            return np.maximum(1 - leverages, LEAST_ROOM)[:, :, None] ** -np.array(powers)

        codes = codes.repeat(self.roots.shape[1])
        order, restored = np.argsort(codes, kind="stable"), np.empty((len(codes), len(powers)))
        _, starts, sizes = np.unique(codes[order], return_index=True, return_counts=True)
        for size in np.unique(sizes):
            members = order[starts[sizes == size, None] + np.arange(size)]
            own, errors = self.rows[members], self.residuals[members][:, :, None]
            if size > max(own.shape[2], 1_000 if self.levels else 0):  # on the smaller side
                values, vectors = np.linalg.eigh(own.transpose(0, 2, 1) @ own)
                gain = (inflation(values) - 1) / np.maximum(values, 1e-12)[:, :, None]
                reach = own @ vectors
                restored[members] = errors + reach @ (gain * (reach.transpose(0, 2, 1) @ errors))
                if found is not None:
                    keep(values, vectors.transpose(0, 2, 1) * np.sqrt(np.abs(values))[:, :, None])
                continue
            hats = own @ own.transpose(0, 2, 1) + self._hats_of_levels(members)
            values, vectors = np.linalg.eigh(hats) if size > 1 else (hats[:, 0], np.ones_like(hats))
            along = vectors.transpose(0, 2, 1) @ errors
            restored[members] = vectors @ (inflation(values) * along)
            if found is not None:
                keep(values, vectors.transpose(0, 2, 1) @ own)
        return restored

    def _hats_of_levels(self, members: Array) -> Array | float:
        if self.levels is None or self.covariance.levels is None:
            return 0.0
        level = self.levels.first[members]
        spreads = self.levels.values[0][members] * np.sqrt(self.covariance.levels[0][level])
        return (level[:, :, None] == level[:, None]) * spreads[:, :, None] * spreads[:, None]


def _divided(values: Array, roots: Array) -> Array:
    """Each row's values by its own matrix."""
    columns = values.reshape(len(roots), -1, 1)
    return columns / roots if roots.shape[1] == 1 else np.linalg.solve(roots, columns)
