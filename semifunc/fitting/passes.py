"""Passes over the rows, in memory or on Dask. Each block gives sums, which add up."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from semifunc import progress
from semifunc.formula.binder import Training
from semifunc.formula.reader import Block, Rows
from semifunc.formula.tables import Table, add_all
from semifunc.linalg import row_products
from semifunc.pieces import Banded, Piece, overlap
from semifunc.solver.problem import Covariance
from semifunc.state import Array
from semifunc.terms.design import Design

CACHED_VALUES = 12_000_000
"""The size up to which a design's columns are kept between passes."""


class Sums(dict[Any, Any]):
    def __add__(self, other: Sums) -> Sums:
        shared = {key: self[key] + other[key] for key in self.keys() & other.keys()}
        return Sums({**self, **other, **shared})


Summarise = Callable[[Block, list[Piece] | None], Any]


class AllRows:
    """Rows to pass over: a table, or one block that is treated already."""

    def __init__(self, source: Table | Block, count: float, at_once: bool = False) -> None:
        self.source, self.count, self.at_once = source, count, at_once
        self.in_memory = isinstance(source, dict) or source.in_memory
        self._cached_for: Design | None = None
        self._cache: list[tuple[Block, list[Piece]]] = []

    @classmethod
    def of(cls, table: Table, training: Training, at_once: bool) -> AllRows:
        """The sample stands in for a table in memory whose every row it holds, in order."""
        whole = table.in_memory and training.survey.count == training.size < training.sample.size
        return cls(training.block if whole else table, training.survey.count, at_once)

    @property
    def is_one_block(self) -> bool:
        return self.at_once or isinstance(self.source, dict)

    def forget(self) -> None:
        """Free the columns that were kept."""
        self._cached_for, self._cache = None, []

    def kept_pieces(self, design: Design, block: Block) -> list[Piece] | None:
        kept = design is self._cached_for and self._cache[0][0] is block
        return self._cache[0][1] if kept else None

    def over(self, design: Design, summarise: Summarise, columns: bool = True) -> Any:
        """Add up `summarise(block, pieces)`. `pieces` is None unless they have been kept."""
        points = sum(len(curve.grid.points) for curve in design.reader.curves.values())
        small = self.count * (design.stride / 2 + points) < CACHED_VALUES
        if design is not self._cached_for and columns and small and self.in_memory:
            self.forget()
            self._cache = [(block, design.pieces(block)) for block in self._blocks(design)]
            self._cached_for = design
        if design is self._cached_for:
            return add_all(summarise(*kept) for kept in self._cache)
        if isinstance(self.source, dict) or self.in_memory:
            return add_all(summarise(block, None) for block in self._blocks(design))
        return self.source.over_rows(partial(_over_blocks, design, summarise))

    def _blocks(self, design: Design) -> Iterable[Block]:
        if isinstance(self.source, dict):
            return [self.source]
        least = int(self.count) if self.at_once else 0
        return self.source.over_rows(partial(treated_blocks, design, least=least))


def treated_blocks(design: Design, rows: Rows, least: int = 0) -> Iterator[Block]:
    # Blocks grow with the eliminated levels, so that adding up their sums stays cheap.
    levels = min(2 * (design.width - design.dense_width), 32_768)
    for which in rows.slices(max(least, levels)):
        progress.advance()
        yield design.treat(rows.block(which))


def _over_blocks(design: Design, summarise: Summarise, rows: Rows) -> Any:
    return add_all(summarise(block, None) for block in treated_blocks(design, rows))


@dataclass
class LinearPredictor:
    """A fit's linear predictor, from a block's pieces where they are at hand."""

    design: Design
    coefficients: Array

    @cached_property
    def _expanded(self) -> list[list[Array]]:
        count = len(self.design.predictors)
        return [self.design.expand(self.coefficients, k) for k in range(count)]

    def __call__(self, block: Block, pieces: list[Piece] | None) -> Array:
        if pieces is None:
            return self.design.predictor(block, self.coefficients)
        totals = [
            sum((piece @ own for piece, own in zip(pieces, parts)), self.design.offset(block))
            for parts in self._expanded
        ]
        return np.asarray(totals[0]) if len(totals) == 1 else np.column_stack(totals)


class RowVariance:
    """The posterior variance of each row's linear predictor, straight from its pieces.

    That is the quadratic form of `left @ right.T`, whose factors are held for each piece. A banded
    piece needs only a few entries of it for each row, however many columns it has.
    """

    def __init__(self, left: list[Array], right: list[Array], levels: Array | None = None) -> None:
        self.left, self.right, self.levels = left, right, levels
        self._blocks: dict[tuple[int, int], Array] = {}

    @classmethod
    def of(cls, design: Design, covariance: Covariance, predictor: int = 0) -> RowVariance:
        parts = design.expand(covariance.whole_root(), predictor)
        return cls(parts, parts, covariance.levels)

    def __call__(self, pieces: list[Piece]) -> Array:
        total = np.zeros(pieces[0].shape[0])
        for first, second in ((a, b) for a in range(len(pieces)) for b in range(a + 1)):
            if (shared := overlap(pieces[first], pieces[second])) is None:
                continue
            rows, left, right = shared
            if first == second and isinstance(left, Banded):
                total[rows] += left.quadratic_form(self._bands(first, len(left.values)))
            else:
                form = _form(left, self._block(first, second), right)
                total[rows] += form if first == second else 2 * form
        if self.levels is not None and isinstance(pieces[-1], Banded):
            total += pieces[-1].quadratic_form(self.levels)
        return np.maximum(total, 0.0)

    def _block(self, first: int, second: int) -> Array:
        if (first, second) not in self._blocks:
            self._blocks[first, second] = self.left[first] @ self.right[second].T
        return self._blocks[first, second]

    def _bands(self, number: int, width: int) -> Array:
        if (number, number) not in self._blocks:
            left, right = self.left[number], self.right[number]
            bands = [row_products(left[band:], right[: len(right) - band]) for band in range(width)]
            self._blocks[number, number] = np.array([np.resize(band, len(left)) for band in bands])
        return self._blocks[number, number]


def _form(left: Array | Banded, matrix: Array, right: Array | Banded) -> Array:
    if not isinstance(right, Banded):
        return row_products(left @ matrix, right)
    if not isinstance(left, Banded):
        return row_products(right @ matrix.T, left)
    rows = left.first + np.arange(len(left.values))[:, None, None]
    columns = right.first + np.arange(len(right.values))[:, None]
    return np.einsum("in,ijn,jn->n", left.values, matrix[rows, columns], right.values)
