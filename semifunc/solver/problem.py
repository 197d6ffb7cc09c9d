"""A compressed least-squares problem with a diagonal penalty."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from semifunc.linalg import cholesky, solve_lower
from semifunc.solver.levels import LevelBlock
from semifunc.state import Array

EPSILON = np.finfo(float).eps
ALIAS_TOLERANCE = 1e-12


@dataclass
class Problem:
    """Minimise `‖y - Xb‖² + Σ penalties[groups[i]] * b[i]²`, given `gram = [X y]ᵀ[X y]`."""

    gram: Array
    groups: Array
    """-1 marks a free column."""
    count: float
    """The rows that the criteria count."""
    scale: float | None
    levels: LevelBlock | None
    active: Array
    """False for columns that are left out, with a coefficient of zero."""
    ridge: Array
    """A fixed penalty for each column."""
    magnitudes: Array | None = None
    """The diagonal before anything was subtracted from `gram`, which sets its rounding errors."""

    def free_columns(self) -> Array:
        return np.flatnonzero((self.groups < 0) & self.active)

    def column_penalties(self, penalties: Array) -> Array:
        return np.append(penalties, 0.0)[self.groups] + self.ridge

    def without_levels(self, penalties: Array) -> Problem:
        """The Schur complement of the level block."""
        if self.levels is None:
            return self
        return self.less(self.levels.explained(penalties[self.levels.group]))

    def less(self, explained: Array) -> Problem:
        return replace(
            self, gram=self.gram - explained, levels=None, magnitudes=self.gram.diagonal()
        )

    def normal_matrix(self, columns: Array, penalties: Array | float) -> Array:
        """`gram` on these columns, with a diagonal that outweighs its rounding errors."""
        matrix = self.gram.take(columns, axis=0).take(columns, axis=1)
        diagonal = np.einsum("ii->i", matrix)
        magnitudes = np.abs(diagonal) if self.magnitudes is None else self.magnitudes[columns]
        diagonal += magnitudes * (EPSILON * max(len(columns), 16)) + penalties
        return matrix

    def without_free(self) -> tuple[Array, Array, float]:
        """The penalised columns, their Gram matrix (with y's) after regressing out the free ones,
        and the free columns' part of the log determinant."""
        free, penalised = self.free_columns(), np.flatnonzero(self.groups >= 0)
        columns = np.concatenate([free, penalised, [len(self.groups)]])
        matrix = self.normal_matrix(columns, np.append(self.ridge, 0.0)[columns])
        count = len(free)
        factor = cholesky(matrix[:count, :count])
        explained = solve_lower(factor, matrix[:count, count:])
        rest = matrix[count:, count:] - explained.T @ explained
        return penalised, rest, 2 * float(np.log(factor.diagonal()).sum())


def find_aliases(gram: Array, columns: Array) -> dict[int, Array]:
    """Each of `columns` that earlier ones explain, with all the columns of that dependence."""
    matrix = gram.take(columns, axis=0).take(columns, axis=1)
    try:
        if np.all(cholesky(matrix).diagonal() ** 2 > ALIAS_TOLERANCE * matrix.diagonal()):
            return {}
    except np.linalg.LinAlgError:
        pass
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
