"""A problem with further blocks of many levels, as from crossed or nested random effects.

Those are among the dense columns, but are eliminated too while the penalties are sought. That
costs one large factorisation for each value of the levels' variances, so those get no scan, and
take Newton steps on the average information (Gilmour et al. 1995).
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from semifunc.linalg import cholesky, invert_lower, row_squares
from semifunc.solver.criteria import Jet
from semifunc.solver.levels import LevelProblem
from semifunc.solver.penalty import Penalties, PenaltyBlock
from semifunc.solver.problem import EPSILON, Covariance, Problem, Solution
from semifunc.solver.trial import DRIFT, Derivatives, TrialFit, X, Y
from semifunc.state import Array


@dataclass
class Crossing:
    """The cross-products of the first block's levels and of the further ones."""

    weights: Array
    across: Any
    further: Any
    sums: Array
    """Those of all the levels with the other columns."""
    latest: dict[bytes, CrossedElimination] = field(default_factory=dict)

    def at(self, precision: Array) -> CrossedElimination:
        if (key := precision.tobytes()) not in self.latest:
            self.latest = dict(list(self.latest.items())[-1:])
            self.latest[key] = CrossedElimination(self, precision)
        return self.latest[key]


class CrossedElimination:
    """`root @ root.T` is the covariance of the further levels, and the first ones `follow` them."""

    def __init__(self, crossing: Crossing, precision: Array) -> None:
        self.precision, (first, further) = precision, np.split(precision, [len(crossing.weights)])
        self.first = 1 / (crossing.weights + first)
        self.follow = sparse.diags_array(-self.first) @ crossing.across
        rounding = crossing.further.diagonal() * (EPSILON * len(further))
        rest = crossing.further + sparse.diags_array(further + rounding)
        rest += crossing.across.T @ self.follow
        if rest.nnz == len(further):  # nested levels, or slopes beside intercepts
            self.root = sparse.diags_array(rest.diagonal() ** -0.5, format="csr")
            squares = (self.follow**2) @ self.root.diagonal() ** 2, self.root.diagonal() ** 2
        else:
            self.root = invert_lower(cholesky(rest.toarray(order="F"), True), True).T
            squares = row_squares(self.follow @ self.root), row_squares(self.root)
        self.variances = np.append(self.first + squares[0], squares[1])
        logs = np.log(self.first).sum() + 2 * np.log(self.root.diagonal()).sum()
        self.log_determinant = -logs - np.log(precision).sum()
        self.solved = self.solve(crossing.sums)
        self.explained = crossing.sums.T @ self.solved

    def solve(self, columns: Array) -> Array:
        first, further = np.split(columns, [len(self.first)])
        further = further + self.follow.T @ first
        if isinstance(self.root, np.ndarray):
            half = blas.dtrmm(1.0, self.root.T, further, lower=1)
            further = blas.dtrmm(1.0, self.root.T, half, lower=1, trans_a=1)
        else:
            further = self.root @ (self.root @ further)
        return np.vstack([self.first[:, None] * first + self.follow @ further, further])


@dataclass(kw_only=True)
class CrossedProblem(LevelProblem):
    crossed: list[PenaltyBlock]
    """The further blocks. Like the first, each has a plain ridge."""
    crossing: Crossing = None  # type: ignore[assignment]

    def __post_init__(self) -> None:
        runs = [np.arange(block.columns.start, block.columns.stop) for block in self.crossed]
        self._levels = np.concatenate(runs)
        self._others = np.setdiff1d(np.arange(len(self.gram)), self._levels)
        blocks = [self.penalties.blocks[-1], *self.crossed]
        sizes = [len(self.weights), *map(len, runs)]
        self._parameter = np.repeat([block.parameters.start for block in blocks], sizes)
        if self.crossing is None:  # else it is a copy, with other counts or active columns
            self.crossing = Crossing(
                self.weights,
                _sparse([self.sums[:, block.columns] for block in self.crossed]),
                sparse.vstack([self._with_levels(block) for block in self.crossed], "csr"),
                np.vstack([self.sums[:, self._others], self.gram[self._others].T[self._levels]]),
            )

    def _with_levels(self, block: PenaltyBlock) -> Any:
        return _sparse([self.gram[block.columns, other.columns] for other in self.crossed])

    @property
    def differenced(self) -> slice:
        return slice(0)

    @property
    def scanned(self) -> list[PenaltyBlock]:
        return self._inner_penalties.dense

    def limits(self) -> Array:
        limits, parameters = super().limits(), np.unique(self._parameter)
        start = -np.log(self._moment_ratios(limits[1], parameters))
        limits[1, parameters] = np.clip(start, *limits[::2, parameters])
        return limits

    def _moment_ratios(self, position: Array, parameters: Array) -> Array:
        """Each block's variance over the noise's, by Henderson's first method. Started there, the
        search needs few steps."""
        crossing, inner, members = self.crossing, self._inner(0.0), self._members[:, parameters]
        fit = np.append(-inner.solve(position).coefficients, [0.0, 1.0])
        products = sparse.block_array(
            [
                [sparse.diags_array(self.weights), crossing.across],
                [crossing.across.T, crossing.further],
            ]
        )
        weights = products.diagonal()
        means = members.T / np.where(weights > 0, weights, np.inf)
        expected = np.block(
            [
                [means @ (products**2 @ members), means @ weights[:, None]],
                [weights @ members, self.count],
            ]
        )
        found = np.append(means @ (crossing.sums @ fit) ** 2, fit @ inner.gram @ fit)
        if self.scale is not None:
            expected[-1], found[-1] = np.eye(len(found))[-1], self.scale
        *variances, noise = np.linalg.lstsq(expected, found, rcond=None)[0]
        usual = members.sum(axis=0) / (weights @ members + 1e-300)
        return np.clip(np.array(variances) / max(noise, 1e-300), 0.02 * usual, 1e4 * usual)

    @cached_property
    def _members(self) -> Array:
        """Whether each level belongs to each parameter."""
        return 1.0 * (self._parameter[:, None] == np.arange(self.penalties.count))

    def trial(self, position: Array) -> TrialFit:
        elimination = self.crossing.at(np.exp(position[self._parameter]))
        if (key := elimination.precision.tobytes()) not in self._recent:
            solved, precision = elimination.solved, elimination.precision
            partialled = self._inner(elimination.explained).partialled(
                (solved.T * precision) @ solved
            )
            partialled.log_determinant += elimination.log_determinant
            partialled.edf += np.sum(1 - precision * elimination.variances)
            self._recent[key] = partialled
        return _CrossedTrial(self, elimination, self._recent[key], position)

    def dense(self, position: Array) -> Problem:
        slopes, across = self._eliminate(position).solve(self.sums), self.crossing.across
        explained = np.empty(self.gram.shape)
        explained[self._levels] = across.T @ slopes
        explained[self._others] = self.sums[:, self._others].T @ slopes
        return self._less(explained)

    def solve(self, position: Array) -> Solution:
        elimination = self.crossing.at(np.exp(position[self._parameter]))
        inner, levels, spread, shrunk = self._levels_fit(elimination, position)
        first, others, rank = len(self.weights), self._others[X], spread.shape[1]
        order = np.concatenate([others, len(self.active) + np.arange(first), self._levels])
        coefficients, edf = np.empty((2, len(order)))
        coefficients[order] = np.append(inner.coefficients, levels)
        edf[order] = np.append(inner.edf, 1 - shrunk)
        root = np.zeros((len(self.active), rank + len(self._levels)))
        root[others, :rank], root[self._levels, :rank] = inner.covariance.root, -spread[first:]
        own = elimination.root
        root[self._levels, rank:] = own if isinstance(own, np.ndarray) else own.toarray()
        slopes = self.sums[:, X] * elimination.first[:, None]
        covariance = Covariance(root, None, slopes, np.array([elimination.first, np.zeros(first)]))
        return Solution(coefficients, edf, self.precision(position), covariance)

    def _levels_fit(
        self, elimination: CrossedElimination, position: Array
    ) -> tuple[Solution, Array, Array, Array]:
        """The other columns' solution; the levels' coefficients; the root of the covariance that
        they have from those columns; and how much of a degree of freedom each has lost."""
        inner = self._inner(elimination.explained).solve(position)
        slopes = elimination.solved[:, X]
        spread = slopes @ inner.covariance.root
        shrunk = elimination.precision * (elimination.variances + row_squares(spread))
        return inner, elimination.solved[:, Y] - slopes @ inner.coefficients, spread, shrunk

    @cached_property
    def _inner_penalties(self) -> Penalties:
        width, placed = len(self._others) - 2, []
        for block in self.penalties.blocks:
            start, size = block.columns.start, block.columns.stop - block.columns.start
            start = np.searchsorted(self._others, start) if start in self._others[X] else width
            placed.append((block.penalty, slice(int(start), int(start) + size)))
        return Penalties(placed, width)

    def _inner(self, explained: Array | float) -> Problem:
        """What the other columns see."""
        gram, own = self.gram[np.ix_(self._others, self._others)], self._others[X]
        counts = self.count, self.scale, self.active[own], self.ridge[own], gram.diagonal()
        return Problem(gram - explained, self._inner_penalties, *counts, spared=self.spared)


def _sparse(side_by_side: list[Array]) -> Any:
    return sparse.hstack([sparse.csr_array(part) for part in side_by_side], "csr")


class _CrossedTrial(TrialFit):
    def __init__(
        self,
        problem: CrossedProblem,
        elimination: CrossedElimination,
        partialled: Any,
        position: Array,
    ) -> None:
        super().__init__(partialled, problem._inner_penalties, position)
        self.problem, self.elimination = problem, elimination

    def jets(self) -> Derivatives:
        return _CrossedDerivatives(self)


class _CrossedDerivatives(Derivatives):
    """The levels' variances move only the quantities that REML reads."""

    fit: _CrossedTrial

    @cached_property
    def _of_levels(self) -> tuple[Jet, Jet]:
        problem, elimination = self.fit.problem, self.fit.elimination
        inner, levels, spread, shrunk = problem._levels_fit(elimination, self.fit.position)
        members = problem._members
        pushes = members * (elimination.precision * levels)[:, None]
        moves = elimination.solve(pushes) + spread @ (spread.T @ pushes)
        drift = problem._inner(elimination.explained).gram[DRIFT, X] @ inner.covariance.root
        drift = elimination.solved[:, DRIFT] - spread @ drift
        squares, edf = levels @ pushes, (1 - shrunk) @ members
        scale = problem.scale or self.fit.penalised_rss / problem.count
        return (
            Jet(0.0, squares, np.diag(squares) - pushes.T @ moves),
            Jet(0.0, -edf - drift @ pushes, np.diag(np.maximum(edf - squares / scale, 0))),
        )

    @cached_property
    def penalised_rss(self) -> Jet:
        return super().penalised_rss + self._of_levels[0]

    @cached_property
    def log_determinant(self) -> Jet:
        return super().log_determinant + self._of_levels[1]
