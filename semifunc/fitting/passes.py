"""The two kinds of pass over the rows: one compresses them, the other scores a fit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import numpy as np

from semifunc import progress
from semifunc.fitting.variance import RowVariance
from semifunc.formula.reader import COUNT, RESPONSE, WEIGHTS, Block, Rows
from semifunc.formula.tables import Table, add_all
from semifunc.linalg import Piece
from semifunc.solver.compress import CrossProducts
from semifunc.solver.families import Family
from semifunc.state import Array
from semifunc.terms.base import Training
from semifunc.terms.design import Design

CACHED_VALUES = 12_000_000
"""The size up to which a design's columns are kept between passes."""


@dataclass
class Predictor:
    design: Design
    coefficients: Array
    variance: RowVariance | None = None
    """Given where REML should allow for the weights' dependence on the fit."""


@dataclass
class Totals:
    """Sums over rows. `arrays` collects per-row values where they are wanted."""

    deviance: float = 0.0
    pearson: float = 0.0
    squares: float = 0.0
    null_deviance: float = 0.0
    """Of the constant mean that the scorer was given."""
    weight: float = 0.0
    response: float = 0.0
    products: CrossProducts | None = None
    arrays: list[Any] = field(default_factory=list)

    def __add__(self, other: Totals) -> Totals:
        pairs = ((getattr(self, part.name), getattr(other, part.name)) for part in fields(self))
        return Totals(*(add_all(pair) for pair in pairs))


@dataclass
class Compressed:
    """Cross-products of the design's dense columns and then three more, named below."""

    gram: Array
    level_weights: Array | None
    level_sums: Array | None
    totals: Totals

    UNWEIGHTED = -3
    """The reciprocal of the weights, whose cross-products are plain sums."""
    TILT = -2
    """A shift of the response that gives the Gaussian REML the slope of the Laplace one."""
    RESPONSE = -1


class Data:
    """Rows to pass over: a table, or the blocks of a sample."""

    def __init__(
        self, table: Table | None, count: float, blocks: list[Block] | None = None
    ) -> None:
        self.table, self.count, self.blocks = table, count, blocks
        self._cached_for: Design | None = None
        self._cache: list[tuple[Block, list[Piece]]] = []

    @classmethod
    def of(cls, table: Table, training: Training) -> Data:
        """The table, or the sample where that holds every row, in order and prepared already."""
        whole = table.in_memory and training.size == training.survey.count
        return (
            cls(None, training.size, [training.block])
            if whole
            else cls(table, training.survey.count)
        )

    def predict(self, at: Predictor, block: Block) -> Array:
        """The linear predictor of a prepared block, from its kept columns if there are any."""
        kept = at.design is self._cached_for and self._cache[0][0] is block
        if not kept:
            return at.design.predictor(block, at.coefficients)
        return _predict(at, at.design.collapse(at.coefficients), *self._cache[0])

    def over(self, design: Design, summarise: Any, columns: bool = False) -> Totals:
        """Add up `summarise(block, pieces)`. Unless `columns`, `pieces` is given only if cached."""
        if design is not self._cached_for and columns and self._fits_in_cache(design):
            self._cache = []
            self._cache = [(block, design.pieces(block)) for block in self._prepared(design)]
            self._cached_for = design
        if design is self._cached_for:
            return _add_up(summarise, self._cache)
        if self.table is None:
            return _add_up(summarise, ((block, None) for block in self._prepared(design)))
        return self.table.over_rows(partial(_over_blocks, design, summarise))

    def _fits_in_cache(self, design: Design) -> bool:
        points = sum(len(space.grid.points) for space in design.spaces.values())
        in_memory = self.table is None or self.table.in_memory
        return in_memory and self.count * (design.dense_width / 2 + points) < CACHED_VALUES

    def _prepared(self, design: Design) -> Iterable[Block]:
        if self.blocks is not None:
            return self.blocks
        return prepared_blocks(design, self.table.rows)  # type: ignore[union-attr]


def prepared_blocks(design: Design, rows: Rows) -> Iterator[Block]:
    for which in rows.slices(design.block_rows):
        progress.advance()
        yield design.prepare(rows.block(which))


def _over_blocks(design: Design, summarise: Any, rows: Rows) -> Totals:
    return _add_up(summarise, ((block, None) for block in prepared_blocks(design, rows)))


def _add_up(summarise: Any, blocks: Iterable[tuple[Block, list[Piece] | None]]) -> Totals:
    return add_all(summarise(block, pieces) for block, pieces in blocks) or Totals()


def _predict(
    at: Predictor, collapsed: list[Array], block: Block, pieces: list[Piece] | None
) -> Array:
    if pieces is None:
        return at.design.predictor(block, at.coefficients)
    return add_all(piece @ own for piece, own in zip(pieces, collapsed)) + at.design.offset(block)


@dataclass
class Compressor:
    """Forms the working least-squares problem at `at`, or at the family's starting values."""

    design: Design
    family: Family
    average: float
    baseline: float
    """A constant taken out of the working response, which keeps its cross-products accurate."""
    at: Predictor | None = None
    weighted: bool = True

    def run(self, data: Data) -> Compressed:
        design = self.design
        self._collapsed = (
            design.collapse(self.at.coefficients) if self.at and self.at.design is design else []
        )
        totals = data.over(design, self, columns=True)
        if totals.products is None or not np.isfinite(totals.deviance):
            return Compressed(np.zeros((0, 0)), None, None, totals)
        diagonal = None if design.diagonal is None else len(design.terms)
        gram, level_weights, level_sums = totals.products.assemble(diagonal)
        widths = [width for _, width in totals.products.layout]

        def lift(raw: Array) -> Array:
            parts, start = [raw[: widths[0]]], widths[0]
            for number, width in zip(design.order, widths[1:]):
                if number != design.diagonal:
                    parts.append(design.terms[number].lift(raw[start : start + width]))
                    start += width
            return np.concatenate([*parts, raw[start:]])

        level_sums = None if level_sums is None else lift(level_sums.T).T
        return Compressed(lift(lift(gram).T), level_weights, level_sums, totals)

    def __call__(self, block: Block, pieces: list[Piece] | None) -> Totals:
        pieces = pieces or self.design.pieces(block)
        working, weights = block[RESPONSE], block.get(WEIGHTS) if self.weighted else None
        totals, tilt = Totals(), np.zeros(())
        if not self.family.is_linear:
            response, prior = working, 1.0 if weights is None else weights
            if self.at is None:
                predictor = self.family.predictor(self.family.starting_mean(response, self.average))
            else:
                predictor = _predict(
                    self.at, self._collapsed, block, pieces if self._collapsed else None
                )
            mean = self.family.mean(predictor)
            if not self.family.is_possible(mean):
                return Totals(deviance=np.inf)
            slope, own = self.family.working(predictor, mean)
            residuals, weights = (response - mean) / slope, own * prior
            working = predictor + residuals
            totals.deviance = float(np.sum(self.family.deviances(response, mean) * prior))
            totals.pearson = float(weights @ residuals**2)
            if self._collapsed and self.at and self.at.variance is not None:
                nudged = predictor + 1e-5
                growth = (
                    np.log(self.family.working(nudged, self.family.mean(nudged))[1] / own) / 1e-5
                )
                tilt = np.clip(growth * self.at.variance(pieces) / -2, -1, 1)
        extra = np.empty((block[COUNT], 3))
        extra[:, Compressed.UNWEIGHTED] = 1.0 if weights is None else 1 / weights
        extra[:, Compressed.RESPONSE] = working - self.baseline - self.design.offset(block)
        extra[:, Compressed.TILT] = tilt
        totals.products = CrossProducts.of([*pieces, extra], weights)
        return totals


@dataclass
class Scorer:
    """Sums of residuals under a fit, and with `keep` each row's linear predictor."""

    at: Predictor
    family: Family
    null_mean: float
    keep: bool

    def run(self, data: Data) -> Totals:
        self._collapsed = self.at.design.collapse(self.at.coefficients)
        return data.over(self.at.design, self)

    def __call__(self, block: Block, pieces: list[Piece] | None) -> Totals:
        predictor = _predict(self.at, self._collapsed, block, pieces)
        response, mean = block[RESPONSE], self.family.mean(predictor)

        def total(values: Array) -> float:
            return float(values @ block[WEIGHTS] if WEIGHTS in block else values.sum())

        squares = (response - mean) ** 2
        shifted = response - self.at.design.offset(block) if self.family.is_linear else response
        ones = np.ones(len(mean))
        totals = Totals(
            null_deviance=total(self.family.deviances(shifted, ones * self.null_mean)),
            weight=total(ones),
            response=total(shifted),
            arrays=[predictor] * self.keep,
        )
        totals.deviance = totals.pearson = totals.squares = total(squares)
        if self.family.name != "Gaussian":
            totals.deviance = total(self.family.deviances(response, mean))
            totals.pearson = total(squares / np.maximum(self.family.variance(mean), 1e-300))
        return totals
