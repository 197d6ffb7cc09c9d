"""One pass that turns the rows into a least-squares problem.

For least squares that is exact. Otherwise it is the second-order expansion of the family's loss
about a fit: with scores `s`, information `W` and linear predictor `η`, the Gram matrix is `XᵀWX`,
and the response's cross-products are `Xᵀ(Wη + s)`. Shape parameters join as further columns.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from semifunc.families.base import Expansion, Family
from semifunc.fitting.passes import LinearPredictor, Observations, RowVariance, Sums
from semifunc.fitting.products import CrossProducts
from semifunc.formula.reader import COUNT, Block
from semifunc.linalg import Piece, dense
from semifunc.solver.factor import DRIFT, RESPONSE
from semifunc.state import Array
from semifunc.terms.design import Design


@dataclass
class Compressed:
    gram: Array
    """Of the dense columns, the drift and the response."""
    column_sums: Array
    level_weights: Array | None
    level_sums: Array | None
    origin: Array
    """The coefficients from which the problem's own are measured."""
    loss: float
    pearson: float
    shape_drift: Array
    """The gradient of the log determinant in the shape parameters."""


@dataclass
class Compressor:
    """Expands about the fit `at`, or about the family's starting values."""

    design: Design
    family: Family
    baseline: Array
    """A constant for each linear predictor. Taking it out keeps the cross-products accurate."""
    at: LinearPredictor | None = None
    variance: RowVariance | None = None
    """Given where REML should allow for the weights' dependence on the fit, by `drift_share`."""
    drift_share: float = 1.0
    edf: float = 0.0
    """That of the fit which `variance` is from."""

    def run(self, rows: Observations) -> Compressed | None:
        """None if the likelihood is zero."""
        design, sums = self.design, rows.over(self.design, self)
        if not np.isfinite(sums["loss"]):
            return None
        width, stride, shape = design.dense_width, design.stride, design.shape_columns
        gram, column_sums = np.zeros((width + 2, width + 2)), np.zeros(design.width)
        level_weights = level_sums = None
        others = np.arange(shape.start, width + 2)
        for first, second in combinations_with_replacement(range(len(design.predictors)), 2):
            whole, level_weights, levels = sums[first, second].assemble(design)
            own, other = (slice(k * stride, (k + 1) * stride) for k in (first, second))
            if first == second:
                gram[own, own] = whole[:stride, :stride]
                column_sums[own], gram[own, others] = (
                    whole[:stride, stride],
                    whole[:stride, stride + 1 :],
                )
                gram[others, own] = gram[own, others].T
                level_sums = None if levels is None else np.delete(levels, stride, axis=1).copy("C")
            else:
                gram[own, other] = gram[other, own] = -whole[:stride, :stride]
        gram[RESPONSE, RESPONSE] = sums["total"]
        drift, origin = sums.get("shape drift", np.zeros(design.n_shape)), np.zeros(design.width)
        if design.n_shape:
            # Leverages from old variances and new weights would make the shape swing to and fro.
            drift = drift * self.drift_share * self.edf / max(sums.get("leverage", 1.0), 1e-300)
            origin[shape] = self.family.shape
            scores, information = self.family.bounded_step(
                sums["shape scores"] - drift / 2, sums["shape information"]
            )
            gram[shape, shape] = information
            gram[shape, RESPONSE] = gram[RESPONSE, shape] = scores + sums.get("shape cross", 0.0)
        if "coupled" in sums:
            columns = np.append(np.arange(stride), RESPONSE)
            before = gram.diagonal()[:stride].copy()
            gram[np.ix_(columns, columns)] -= sums["coupled"]
            idle = np.flatnonzero(gram.diagonal()[:stride] < 1e-10 * before)  # as the constant is
            gram[idle], gram[:, idle] = 0.0, 0.0
        for number, baseline in enumerate(self.baseline if design.constant is not None else ()):
            origin[design.parametric_columns(number)] = baseline * design.constant
        return Compressed(
            gram,
            column_sums,
            level_weights,
            level_sums,
            origin,
            sums["loss"],
            sums["pearson"],
            drift,
        )

    def __call__(self, block: Block, pieces: list[Piece] | None) -> Sums:
        design, family, count = self.design, self.family, block[COUNT]
        pieces, (response, weights) = pieces or design.pieces(block), family.observed(block)
        # Ones, the shape, the drift and the response. Over the weights, ones give plain column
        # sums.
        extra = np.zeros((count, 3 + design.n_shape))
        if family.is_least_squares:
            extra[:, 0] = 1.0 if weights is None else 1 / weights
            extra[:, RESPONSE] = centred = response - design.offset(block) - self.baseline
            total = centred @ (centred if weights is None else centred * weights)
            products = CrossProducts.of(pieces, extra, weights)
            return Sums({(0, 0): products, "total": total, "loss": 0.0, "pearson": 0.0})

        if self.at is None:
            predictor = family.start(response)
        else:
            predictor = self.at(block, pieces if self.at.design is design else None)
        expansion = family.expand(response, predictor, weights)
        if not np.isfinite(expansion.loss):
            return Sums(loss=np.inf)
        size = len(design.predictors)
        scores = expansion.scores.reshape(count, size)
        information = expansion.information.reshape(count, size, size)
        centred = (predictor.T - design.offset(block)).T.reshape(count, size) - self.baseline
        pulls = scores + np.einsum("ikl,il->ik", information, centred)
        sums = Sums(loss=expansion.loss, total=expansion.loss + np.vdot(pulls + scores, centred))
        if self.at is None and expansion.shape_scores is not None:
            expansion.shape_scores *= 0  # starting values lie too close to the response to judge by
        sums += self._shape_sums(expansion, centred[:, 0])
        if self.variance is not None:
            extra[:, DRIFT] = self._drift(response, predictor, expansion, pieces, sums)
        sums["pearson"] = 0.0
        for first, second in combinations_with_replacement(range(size), 2):
            # Between two predictors the information is negative, as classes compete.
            own = np.maximum(np.abs(information[:, first, second]), 1e-300)
            if first == second:
                extra[:, 0], extra[:, RESPONSE] = 1 / own, pulls[:, first] / own
                if expansion.shape_cross is not None:
                    extra[:, 1:DRIFT] = expansion.shape_cross / own[:, None]
                sums["pearson"] += scores[:, first] @ (scores[:, first] / own)
            sums[first, second] = CrossProducts.of(pieces, extra * (first == second), own)
        if expansion.coupling is not None:
            coupled = expansion.coupling([*pieces, centred])
            sums["coupled"] = _projected(design, pieces, _projected(design, pieces, coupled).T)
        return sums

    def _shape_sums(self, expansion: Expansion, centred: Array) -> Sums:
        if expansion.shape_scores is None:
            return Sums()
        sums = Sums({"shape information": expansion.shape_information})
        sums["shape scores"] = expansion.shape_scores.sum(axis=0)
        if expansion.shape_cross is not None:
            sums["shape cross"] = centred @ expansion.shape_cross
        return sums

    def _drift(
        self,
        response: Array,
        predictor: Array,
        expansion: Expansion,
        pieces: list[Piece],
        sums: Sums,
    ) -> Array | float:
        """A row's information enters the log determinant in proportion to its leverage."""
        slopes = self.family.information_slopes(response, predictor)
        if slopes is None or self.variance is None or not (np.abs(slopes) > 1e-9).any():
            return 0.0
        variances = self.drift_share * self.variance(pieces)
        leverages = variances * expansion.information
        sums["shape drift"], sums["leverage"] = slopes[1:] @ leverages, leverages.sum()
        return np.clip(slopes[0] * variances, -2, 2)


def _projected(design: Design, pieces: list[Piece], raw: Array) -> Array:
    """From a row for each of the pieces' columns, and some more, to one for each of the terms'."""
    first, *parts, rest = np.split(raw, np.cumsum([piece.shape[1] for piece in pieces]))
    own = [effect.term.project(part) for effect, part in zip(design.ordered[0], parts)]
    return np.concatenate([first, *own, rest])


def dense_columns(design: Design, pieces: list[Piece]) -> Array:
    """The rows of the design matrix itself, without any eliminated levels."""
    effects = design.ordered[0][: -1 if design.eliminated is not None else None]
    own = [effect.term.project(dense(piece).T).T for effect, piece in zip(effects, pieces[1:])]
    return np.hstack([dense(pieces[0]), *own])
