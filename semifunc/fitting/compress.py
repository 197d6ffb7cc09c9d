"""One pass that turns the rows into a least-squares problem.

For least squares that is exact. Otherwise it is the second-order expansion of the family's loss
about a fit: with scores `s`, information `W` and linear predictor `η`, the Gram matrix is `XᵀWX`,
and the response's cross-products are `Xᵀ(Wη + s)`. Shape parameters join as further columns.

REML also reads `log |XᵀWX + S|`, which moves with the fit wherever `W` does. Its gradient in the
coefficients, called the drift, is one more column. Without it the penalties would settle near
REML's optimum, and not at it.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from semifunc.families.base import Expansion, Family
from semifunc.fitting.passes import LinearPredictor, RowVariance, Sums
from semifunc.fitting.state import ModelState
from semifunc.formula.reader import COUNT, Block
from semifunc.pieces import CrossProducts, Piece
from semifunc.solver.trial import DRIFT, Y
from semifunc.state import Array
from semifunc.terms.design import Design


@dataclass
class CompressedRows:
    """All that an estimate needs of the rows."""

    gram: Array
    """Of the dense columns, the drift and the response. In an expansion, the last entry is such
    that the residual sum of squares equals `loss` at the fit that was expanded about."""
    column_sums: Array
    origin: Array
    """The coefficients from which the problem's own are measured."""
    loss: float
    pearson: float
    shape_drift: Array
    """The gradient of the log determinant in the shape parameters."""
    is_start: bool
    """Whether the expansion is about starting values, and not about a fit."""
    level_weights: Array | None = None
    level_sums: Array | None = None
    """For eliminated levels: their Gram matrix's diagonal, and their rows of `gram`."""

    def with_rss(self, rss: float) -> Array:
        """`gram`, with another residual sum of squares at that fit."""
        gram = self.gram.copy()
        gram[Y, Y] += rss - self.loss
        return gram


@dataclass
class Drift:
    """The last fit's row variances and the rows that it spent, and how much the drift counts."""

    variance: RowVariance
    spent: float
    share: float
    covariance: RowCovariance | None = None
    """For several linear predictors, where the drift is worth its cost."""


class RowCovariance:
    """The posterior covariance of each row's linear predictors, from the variances of sums."""

    def __init__(self, design: Design, root: Array) -> None:
        self.size = len(design.predictors)
        self.roots = [design.expand(root, number) for number in range(self.size)]

    def __call__(self, pieces: list[Piece]) -> Array:
        of_sums = np.empty((pieces[0].shape[0], self.size, self.size))
        for first, second in combinations_with_replacement(range(self.size), 2):
            parts = [one + other for one, other in zip(self.roots[first], self.roots[second])]
            of_sums[:, first, second] = of_sums[:, second, first] = RowVariance(parts, parts)(
                pieces
            )
        variances = np.einsum("ikk->ik", of_sums) / 4
        return (of_sums - variances[:, :, None] - variances[:, None]) / 2


def compress(
    model: ModelState, at: LinearPredictor | None = None, drift: Drift | None = None
) -> CompressedRows | None:
    """About the fit `at`, which may be of another design, or else about starting values.

    None if the likelihood is zero there.
    """
    design, family, moments = model.design, model.family, model.training.survey.moments
    if at is not None:
        family = family.with_shape(at.coefficients[at.design.shape_columns])
    baseline, origin = np.zeros(family.n_predictors), np.zeros(design.width)
    if design.constant is not None and family.has_intercept:
        baseline += family.baseline() - sum(moments[key].mean for key in design.offsets)
        for number, level in enumerate(baseline):
            origin[design.parametric_columns(number)] = level * design.constant

    sums = model.rows.over(design, _BlockSums(design, family, baseline, at, drift))
    if not np.isfinite(sums["loss"]):
        return None
    gram, column_sums = np.zeros((design.dense_width + 2,) * 2), np.zeros(design.width)
    totals = sums["loss"], sums["pearson"], np.zeros(design.n_shape)
    compressed = CompressedRows(gram, column_sums, origin, *totals, is_start=at is None)
    _place_products(compressed, design, sums)
    if design.n_shape:
        _place_shape(compressed, design.shape_columns, family, sums, drift)
    if "coupled" in sums:
        _take_out_coupling(gram, sums["coupled"])
    return compressed


@dataclass
class _BlockSums:
    """From a block to its part of the sums.

    Cross-products are keyed by two linear predictors and a sign. Beside the design's columns they
    have: ones over the weights, which give plain column sums; the shape; the drift; the response.
    """

    design: Design
    family: Family
    baseline: Array
    """A constant for each linear predictor. Taking it out keeps the cross-products accurate."""
    at: LinearPredictor | None
    drift: Drift | None

    def __call__(self, block: Block, pieces: list[Piece] | None) -> Sums:
        summed = self._exact if self.family.is_least_squares else self._expanded
        extra = np.zeros((block[COUNT], 3 + self.design.n_shape))
        return summed(block, pieces or self.design.pieces(block), extra)

    def _exact(self, block: Block, pieces: list[Piece], extra: Array) -> Sums:
        response, weights = self.family.observed(block)
        extra[:, 0] = 1.0 if weights is None else 1 / weights
        extra[:, Y] = centred = response - self.design.offset(block) - self.baseline
        total = centred @ (centred if weights is None else centred * weights)
        products = CrossProducts.of([*pieces, extra], weights)
        return Sums({(0, 0, 1): products, "total": total, "loss": 0.0, "pearson": 0.0})

    def _expanded(self, block: Block, pieces: list[Piece], extra: Array) -> Sums:
        design, family, count, size = self.design, self.family, block[COUNT], len(self.baseline)
        response, weights = family.observed(block)
        if self.at is None:
            predictor = family.start(response)
        else:
            predictor = self.at(block, pieces if self.at.design is design else None)
        expansion = family.expand(response, predictor, weights)
        if not np.isfinite(expansion.loss):
            return Sums(loss=np.inf)

        scores = expansion.scores.reshape(count, size)
        information = expansion.information.reshape(count, size, size)
        centred = (predictor.T - design.offset(block)).T.reshape(count, size) - self.baseline
        weighted_response = scores + np.einsum("ikl,il->ik", information, centred)
        total = expansion.loss + np.vdot(weighted_response + scores, centred)
        sums = Sums(self._shape_sums(expansion, centred[:, 0]), total=total, loss=expansion.loss)
        slopes = None if self.drift is None else family.log_information_slopes(response, predictor)
        if self.drift and slopes is not None and (np.abs(slopes) > 1e-9).any():
            # A row's log information enters the log determinant in proportion to its leverage.
            variances = self.drift.share * self.drift.variance(pieces)
            leverages = variances * expansion.information
            sums.update(shape_drift=slopes[1:] @ leverages, leverage=leverages.sum())
            extra[:, DRIFT] = np.clip(slopes[0] * variances, -2, 2)  # it is linear only nearby
        pulls = None
        if self.drift and self.drift.covariance:
            pulls = family.information_slopes(predictor, self.drift.covariance(pieces))

        sums["pearson"] = 0.0
        for first, second in combinations_with_replacement(range(size), 2):
            working = information[:, first, second]
            if first != second:  # weights must be positive, so each sign is summed apart
                for sign in (sign for sign in (1, -1) if (sign * working > 0).any()):
                    own = np.maximum(sign * working, 0)
                    sums[first, second, sign] = CrossProducts.of([*pieces, extra], own)
                continue
            working = np.maximum(working, 1e-300)
            extra[:, 0], extra[:, Y] = 1 / working, weighted_response[:, first] / working
            if pulls is not None:
                pull = pulls[:, first] * (1.0 if weights is None else weights)
                extra[:, DRIFT] = np.clip(pull / working, -2, 2)
            if expansion.shape_cross is not None:
                extra[:, 1 : 1 + design.n_shape] = expansion.shape_cross / working[:, None]
            sums["pearson"] += scores[:, first] @ (scores[:, first] / working)
            sums[first, first, 1] = CrossProducts.of([*pieces, extra], working)
        if expansion.coupling is not None:
            coupled = expansion.coupling([*pieces, centred])
            sums["coupled"] = design.project(pieces, design.project(pieces, coupled).T)
        return sums

    def _shape_sums(self, expansion: Expansion, centred: Array) -> dict[str, Array | None]:
        if expansion.shape_scores is None:
            return {}
        # Starting values lie too close to the response to judge the shape by.
        scores = expansion.shape_scores.sum(axis=0) * (self.at is not None)
        cross = 0 * scores if expansion.shape_cross is None else centred @ expansion.shape_cross
        information = expansion.shape_information
        return {"shape_scores": scores, "shape_cross": cross, "shape_information": information}


def _place_products(compressed: CompressedRows, design: Design, sums: Sums) -> None:
    """Each linear predictor has a run of `stride` columns, and the other columns follow them."""
    gram, stride = compressed.gram, design.stride
    others = slice(design.shape_columns.start, None)
    for first, second, sign in (key for key in sums if isinstance(key, tuple)):
        whole, weights, levels = design.gram(sums[first, second, sign])
        own, other = (slice(k * stride, (k + 1) * stride) for k in (first, second))
        if first != second:
            gram[own, other] = gram[other, own] = gram[own, other] + sign * whole[:stride, :stride]
            continue
        gram[own, own], compressed.column_sums[own] = (
            whole[:stride, :stride],
            whole[:stride, stride],
        )
        gram[own, others] = whole[:stride, stride + 1 :]
        gram[others, own] = gram[own, others].T
        if levels is not None:
            compressed.level_weights = weights
            compressed.level_sums = np.delete(levels, stride, axis=1).copy("C")
    gram[Y, Y] = sums["total"]


def _place_shape(
    compressed: CompressedRows, shape: slice, family: Family, sums: Sums, drift: Drift | None
) -> None:
    if drift and "shape_drift" in sums:
        # Leverages from old variances and new weights would make the shape swing to and fro.
        rescaled = drift.share * drift.spent / max(sums["leverage"], 1e-300)
        compressed.shape_drift = sums["shape_drift"] * rescaled
    scores = sums["shape_scores"] - compressed.shape_drift / 2
    scores, information = family.bounded_step(scores, sums["shape_information"])
    gram, compressed.origin[shape] = compressed.gram, family.shape
    gram[shape, shape] = information
    gram[shape, Y] = gram[Y, shape] = scores + sums["shape_cross"]


def _take_out_coupling(gram: Array, coupled: Array) -> None:
    """Where rows are not independent, the information is less than `XᵀWX`."""
    columns = np.append(np.arange(len(coupled) - 1), Y)
    before = gram.diagonal()[columns[:-1]]
    gram[np.ix_(columns, columns)] -= coupled
    idle = np.flatnonzero(gram.diagonal()[columns[:-1]] < 1e-10 * before)  # as the constant is
    gram[idle], gram[:, idle] = 0.0, 0.0
