"""A problem whose columns fall into parts that share no rows, as the levels of a `by=` do.

Its Gram matrix is an arrow: a block for each part, and a border of the columns that they share.
The inverse is then block diagonal plus a matrix of the border's rank, and is never formed.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from semifunc.linalg import cholesky, invert_lower, row_products
from semifunc.solver.problem import Problem
from semifunc.solver.trial import DRIFT, TrialFit, X, Y
from semifunc.state import Array


def _by_part(values: Array, index: Array) -> Array:
    """The rows of `values` for each part. An index of -1 pads the smaller parts, with zeros."""
    return np.concatenate([values, np.zeros((1, *values.shape[1:]))])[index]


def _in_order(parts: Array, index: Array, size: int) -> Array:
    values = np.zeros((size + 1, *parts.shape[2:]))
    values[index] = parts
    return values[:size]


def _flipped(blocks: Array) -> Array:
    return blocks.transpose(0, 2, 1)


@dataclass
class Blocked:
    """The symmetric matrix `left @ right.T`, plus `blocks` on the rows and columns of `index`."""

    index: Array
    blocks: Array
    left: Array
    right: Array

    def blocks_times(self, other: Array) -> Array:
        return _in_order(self.blocks @ _by_part(other, self.index), self.index, len(other))

    def __matmul__(self, other: Array) -> Array:
        return self.blocks_times(other) + self.left @ (self.right.T @ other)

    def diagonal(self) -> Array:
        own = _in_order(np.einsum("kii->ki", self.blocks), self.index, len(self.left))
        return own + row_products(self.left, self.right)

    def __getitem__(self, square: tuple[slice, slice]) -> Array:
        """On a run of columns that lies within one part, or within the border."""
        own = square[0]
        matrix = self.left[own] @ self.right[own].T
        for part, first in np.argwhere(self.index == own.start):
            run = slice(first, first + len(matrix))
            matrix += self.blocks[part, run, run]
        return matrix

    @cached_property
    def shared_within_parts(self) -> Array:
        return _by_part(self.left, self.index) @ _flipped(_by_part(self.right, self.index))


@dataclass
class ArrowRoot:
    """The inverse is `shared @ shared.T`, plus `own @ own.T` for each part."""

    index: Array
    own: Array
    shared: Array
    log_determinant: float

    def toarray(self) -> Array:
        size, rank = self.shared.shape
        root, start = np.zeros((size, rank + np.sum(self.index >= 0))), rank
        root[:, :rank] = self.shared
        for rows, own in zip(self.index, self.own):
            count = np.sum(rows >= 0)
            root[rows[:count], start : start + count] = own[:count, :count]
            start += count
        return root


@dataclass(kw_only=True)
class ArrowProblem(Problem):
    parts: list[Array]
    """Each part's columns, in ascending order."""

    def trial(self, position: Array) -> ArrowTrial:
        return ArrowTrial(self, position)

    def cushioned_root(self, wanted: Array, precision: Array, cushion: float) -> Array:
        return self.root(precision + cushion * self.gram.diagonal()[X], wanted).toarray()

    def root(self, precision: Array, wanted: Array | None = None) -> ArrowRoot:
        index, border, blocks, edges, corner = self._arrow if wanted is None else self._cut(wanted)
        blocks = blocks.copy()
        np.einsum("kii->ki", blocks)[:] += _by_part(precision, index) + (index < 0)
        inverses = np.array([invert_lower(cholesky(block)) for block in blocks])
        reach = inverses @ edges
        flat = reach.reshape(index.size, -1)
        last = invert_lower(cholesky(corner + np.diag(precision[border]) - flat.T @ flat))
        shared = _in_order(_flipped(inverses) @ (reach @ -last.T), index, len(precision))
        shared[border] = last.T
        logs = np.log(np.einsum("kii->ki", inverses)).sum() + np.log(last.diagonal()).sum()
        return ArrowRoot(index, _flipped(inverses), shared, -2 * logs)

    @cached_property
    def _arrow(self) -> tuple[Array, ...]:
        return self._cut(self.active)

    def _cut(self, wanted: Array) -> tuple[Array, ...]:
        """The parts' and the border's columns, and their three kinds of cross-products."""
        parts, most = [part[wanted[part]] for part in self.parts], max(map(len, self.parts))
        index, blocks = np.full((len(parts), most), -1), np.zeros((len(parts), most, most))
        for number, part in enumerate(parts):
            index[number, : len(part)] = part
            blocks[number, : len(part), : len(part)] = self.normal(part, 0.0, len(wanted))
        border = np.setdiff1d(np.flatnonzero(wanted), index)
        edges = _by_part(self.gram[border].T, index)
        return index, border, blocks, edges, self.normal(border, 0.0, len(wanted))


class ArrowTrial(TrialFit):
    def __init__(self, problem: ArrowProblem, position: Array) -> None:
        self.penalties, self.position, self.floor = problem.penalties, position, problem.floor
        logs, self.jacobian = problem.penalties.log_precision(position)
        penalised, precision = problem.penalties.columns, problem.precision(position)
        root, ends = problem.root(precision), problem.gram[DRIFT:, X].T
        own, shared = _flipped(root.own) @ _by_part(ends, root.index), root.shared.T @ ends
        solved = _in_order(root.own @ own, root.index, len(ends)) + root.shared @ shared

        self._root, self._roots = root, np.zeros(len(ends))
        self._roots[penalised] = np.exp(0.5 * logs)
        self._drift, self.whitened = (solved.T * self._roots)[:, penalised]
        explained = np.sum(own[..., Y] ** 2) + np.sum(shared[:, Y] ** 2)
        penalised_rss = problem.gram[Y, Y] - explained
        self.penalised_rss = max(penalised_rss, self.floor)
        self.rss = max(penalised_rss - self.whitened @ self.whitened, self.floor)
        self.edf = problem.active.sum() - self.inverse.diagonal().sum() - problem.spared
        self.drifted = ends[:, DRIFT] @ solved[:, Y] - problem.gram[DRIFT, Y]
        self.log_determinant = root.log_determinant - logs.sum() + self.drifted

    @cached_property
    def inverse(self) -> Any:
        root, penalised = self._root, self.penalties.columns
        places = np.full(len(self._roots) + 1, -1)
        places[penalised] = np.arange(len(penalised))
        own = root.own * _by_part(self._roots, root.index)[:, :, None]
        shared = root.shared[penalised] * self._roots[penalised, None]
        return Blocked(places[root.index], own @ _flipped(own), shared, shared)

    @cached_property
    def sampling(self) -> Any:
        inverse, shared = self.inverse, self.inverse.left
        within = inverse.blocks_times(shared)
        left = np.hstack([shared - within - shared @ (shared.T @ shared), -shared])
        blocks = inverse.blocks - inverse.blocks @ inverse.blocks
        return Blocked(inverse.index, blocks, left, np.hstack([shared, within]))

    @cached_property
    def pulled(self) -> Array:
        return np.array([(self.inverse @ self.whitened[:, None])[:, 0], self._drift])

    def entrywise(self, first: Any, second: Any) -> Array:
        low, other = first.shared_within_parts, second.shared_within_parts
        own = _by_part(self.jacobian, first.index)
        within = (first.blocks * (second.blocks + other) + low * second.blocks) @ own
        sides = np.zeros((2, self.penalties.count, first.left.shape[1], second.left.shape[1]))
        for block in self.penalties.dense:
            rows = block.among_penalised
            slopes = self.jacobian[rows, block.parameters].T[:, None]
            sides[0, block.parameters] = (first.left[rows].T * slopes) @ second.left[rows]
            sides[1, block.parameters] = (first.right[rows].T * slopes) @ second.right[rows]
        left, right = sides.reshape(2, self.penalties.count, -1)
        return np.tensordot(own, within, ((0, 1), (0, 1))) + left @ right.T
