"""A least-squares problem with a diagonal penalty, compressed into cross-products."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from semifunc.linalg import cholesky, invert_lower, row_squares, solve_lower
from semifunc.solver.criteria import Constants
from semifunc.solver.penalty import Penalties, PenaltyBlock
from semifunc.solver.trial import DRIFT, Partialled, TrialFit, X, Y
from semifunc.state import Array, stored

EPSILON = np.finfo(float).eps
ALIAS_TOLERANCE = 1e-12


@stored("covariance", "root rougher slopes levels evened")
@dataclass(eq=False)
class Covariance:
    """The covariance of the coefficients at a scale of one: `root @ root.T` for the dense ones."""

    root: Array
    rougher: Array | None = None
    """The root of what smaller penalties, that the data also allow, would add."""
    slopes: Array | None = None
    levels: Array | None = None
    """Eliminated levels fall with the dense coefficients by `slopes`. Given those, `levels` has
    their variances and, in a second row, the covariances of neighbours."""
    evened: Array | None = None
    """For the shape of bands: what takes the place of the last columns of `root`, which hold the
    estimate's movement with the penalties."""

    def whole_root(self) -> Array:
        """`root`, with rows for the levels too."""
        return (
            self.root if self.slopes is None else np.vstack([self.root, -self.slopes @ self.root])
        )


@dataclass
class Solution:
    """The fit at given penalties. Arrays have the dense columns' values, then any levels'."""

    coefficients: Array
    edf: Array
    precision: Array
    """The penalty on each dense column."""
    covariance: Covariance


@dataclass
class Problem:
    """Minimise `‖y - Xb‖²` plus the penalties, given the cross-products of `[X, drift, y]`."""

    gram: Array
    penalties: Penalties
    count: float
    scale: float | None
    active: Array
    """False for free columns that are left out, with a coefficient of zero."""
    ridge: Array
    """A fixed penalty on each column."""
    magnitudes: Array | None = None
    """The diagonal before anything was subtracted from `gram`, which sets its rounding errors."""
    aliases: dict[int, Array] = field(default_factory=dict)
    """The columns that are inactive because others explain them, each with those others."""
    spared: float = 0.0
    """Degrees of freedom that trials leave out of their edf, as `count` does not pay for them."""

    @cached_property
    def free(self) -> Array:
        free = self.active.copy()
        free[self.penalties.columns] = False
        return np.flatnonzero(free)

    @cached_property
    def constants(self) -> Constants:
        penalised = sum(block.columns.stop - block.columns.start for block in self.penalties.blocks)
        return Constants(self.count, self.scale, len(self.free), penalised)

    @property
    def differenced(self) -> slice:
        """The parameters whose derivatives the factor lacks, and that are found by differences."""
        return slice(0)

    @property
    def scanned(self) -> list[PenaltyBlock]:
        """The penalties whose whole range a search looks at."""
        return self.penalties.blocks

    def trial(self, position: Array) -> Any:
        """The `Quantities` at this position. Raises `LinAlgError` if rounding defeats them."""
        return TrialFit(self._partialled, self.penalties, position)

    def limits(self) -> Array:
        """Rows of the lowest, the first and the highest position to try."""
        blocks = self.penalties.blocks
        limits = [block.penalty.limits(self.information(block.columns)) for block in blocks]
        return np.hstack([np.zeros((3, 0)), *limits])

    def information(self, columns: slice) -> Array:
        return self.gram.diagonal()[columns]

    def penalty(self, position: Array, coefficients: Array) -> float:
        precision = self.precision(position)
        return float(precision @ coefficients[: len(precision)] ** 2)

    def precision(self, position: Array) -> Array:
        precision = self.ridge.copy()
        precision[self.penalties.columns] += np.exp(self.penalties.log_precision(position)[0])
        return precision

    def solve(self, position: Array) -> Solution:
        precision = self.precision(position)
        root = self.inverse_root(self.active, precision)
        coefficients = root @ (self.gram[Y, X] @ root)
        edf = self.active - precision * row_squares(root)
        return Solution(coefficients, edf, precision, Covariance(root))

    def inverse_root(self, wanted: Array, precision: Array) -> Array:
        """`R`, where `RRᵀ` inverts the penalised Gram matrix on the `wanted` columns."""
        for cushion in (0.0, 1e-12, 1e-9, 1e-6):
            with suppress(np.linalg.LinAlgError):
                return self.cushioned_root(wanted, precision, cushion)
        raise np.linalg.LinAlgError("the penalised problem is singular")

    def cushioned_root(self, wanted: Array, precision: Array, cushion: float) -> Array:
        """The same, with the diagonal raised by a share `cushion`."""
        columns = np.flatnonzero(wanted)
        added = precision[columns] + cushion * np.abs(self.gram.diagonal()[columns])
        root = np.zeros((len(wanted), len(columns)))
        root[columns] = invert_lower(cholesky(self.normal(columns, added).T)).T
        return root

    def normal(self, columns: Array, precision: Array | float, size: int = 16) -> Array:
        """`gram` on these columns, with a diagonal that outweighs the rounding errors of `size`."""
        matrix = self.gram.take(columns, axis=0).take(columns, axis=1)
        diagonal = np.einsum("ii->i", matrix)
        magnitudes = np.abs(diagonal) if self.magnitudes is None else self.magnitudes[columns]
        diagonal += magnitudes * (EPSILON * max(len(columns), size)) + precision
        return matrix

    @property
    def floor(self) -> float:
        """The least sum of squares that rounding allows, or -inf if it may be negative."""
        size = abs(self.gram[Y, Y] if self.magnitudes is None else self.magnitudes[-1])
        return np.float64(100 * EPSILON * size + 1e-200 if self.scale is None else -np.inf)

    @cached_property
    def _partialled(self) -> Partialled:
        return self.partialled()

    def partialled(self, level_penalty: Array | None = None) -> Partialled:
        """With the free columns regressed out."""
        count = len(self.free)
        columns = np.concatenate([self.free, self.penalties.columns, [DRIFT, Y]])
        matrix = self.normal(columns, np.append(self.ridge, [0.0, 0.0])[columns])
        factor = cholesky(matrix[:count, :count])
        explained = solve_lower(factor, matrix[:count, count:])
        edf = count - self.spared
        if level_penalty is not None:
            form, inverse = level_penalty[np.ix_(columns, columns)], invert_lower(factor)
            edf -= np.sum(form[:count, :count] * (inverse.T @ inverse))
            follow = np.vstack([-inverse.T @ explained, np.eye(len(columns) - count)])
            level_penalty = follow.T @ form @ follow
        return Partialled(
            matrix[count:, count:] - explained.T @ explained,
            2 * float(np.log(factor.diagonal()).sum()),
            edf,
            level_penalty,
            self.floor,
        )

    def discounted(self, factor: float) -> Problem:
        """As if each row said only a `factor`-th as much, as when rows share their errors."""
        if factor == 1:
            return self
        count = max(self.count / factor, len(self.free) + 2.0)
        return replace(self, count=count, scale=self.scale and self.scale * factor)

    # For tests and errors, after the fit

    def dense(self, position: Array) -> Problem:
        """The problem that the dense columns see."""
        return self

    def level_cost(self, position: Array, coefficients: Array) -> tuple[float, float]:
        return 0.0, 0.0

    def level_penalty(self, position: Array) -> Array:
        return np.zeros((len(self.active),) * 2)

    def seen_by(self, columns: slice, position: Array) -> tuple[Problem, Array, Array]:
        """For a term: the others' problem, its cross-products with them, and with itself."""
        problem = self.dense(position)
        others = problem.active.copy()
        others[columns] = False
        rows = problem.gram[columns]
        return replace(problem, active=others), rows, rows[:, columns]


def find_aliases(gram: Array, columns: Array) -> dict[int, Array]:
    """Each of `columns` that earlier ones explain, with all the columns of that dependence."""
    matrix = gram.take(columns, axis=0).take(columns, axis=1)
    with suppress(np.linalg.LinAlgError):
        if np.all(cholesky(matrix).diagonal() ** 2 > ALIAS_TOLERANCE * matrix.diagonal()):
            return {}
    norms = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0))
    matrix = matrix / norms / norms[:, None]
    inverse = np.zeros_like(matrix)  # of the Cholesky factor of the columns kept so far
    aliases = {}
    for place in range(len(columns)):
        along = inverse[:place, :place] @ matrix[:place, place]
        weights = along @ inverse[:place, :place]
        rest = matrix[place, place] - along @ along
        if rest > ALIAS_TOLERANCE:
            inverse[place, : place + 1] = np.append(-weights, 1.0) / np.sqrt(rest)
        else:
            involved = np.append(np.flatnonzero(np.abs(weights) > 1e-5), place)
            aliases[int(columns[place])] = columns[involved]
    return aliases
