"""Penalties: from a few parameters to the precision of each of a term's columns.

Columns are chosen so that a penalty is diagonal, `Σ precision[i] * b[i]²`. Its parameters are on
the log scale: adding `c` to all of them multiplies the whole penalty by `exp(c)`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any, ClassVar

import numpy as np

from semifunc.state import Array

LOWEST, USUAL_START, HIGHEST = -55.0, -9.0, 14.0
"""Log penalties, relative to one as large as its columns' information, which leaves about one
degree of freedom."""


class Penalty(ABC):
    is_linear: ClassVar[bool] = False
    """Whether the log precisions are linear in the parameters."""
    is_error: ClassVar[bool] = False
    """Whether its columns are part of the error, and so use no degrees of freedom."""
    count: int
    """The number of parameters."""

    @abstractmethod
    def log_precision(self, parameters: Array) -> tuple[Array, Array]:
        """Each column's, and their Jacobian."""

    def curvature(self, parameters: Array, slopes: Array) -> Array | float:
        """The sum of the Hessians of the log precisions, each times its `slopes`."""
        return 0.0

    def limits(self, information: Array) -> Array:
        """Rows of the lowest, the first and the highest value of each parameter to try."""
        logs, shares = self.log_precision(np.zeros(self.count))
        traces = (information * np.exp(-logs)) @ shares
        one_df = np.log(np.where(traces > 0, traces, 1.0))
        return one_df + np.array([[LOWEST], [USUAL_START], [HIGHEST]])

    def bands(self, parameters: Array) -> tuple[Array, Array | None, float]:
        """The precision's diagonal, the next diagonal if it has one, and its log determinant."""
        logs = self.log_precision(parameters)[0]
        return np.exp(logs), None, float(logs.sum())


@dataclass
class LogLinear(Penalty):
    """Log precisions `offset + shape @ parameters`."""

    is_linear: ClassVar[bool] = True
    shape: Array
    offset: Array | float = 0.0

    def __post_init__(self) -> None:
        self.count = self.shape.shape[1]

    def log_precision(self, parameters: Array) -> tuple[Array, Array]:
        return self.offset + self.shape @ parameters, self.shape


def ridge(columns: int) -> Penalty:
    """One multiplier for a plain sum of squares."""
    return LogLinear(np.ones((columns, 1)))


@dataclass
class SumOfPenalties(Penalty):
    """Precisions `weights @ exp(parameters)`: a multiplier for each column of `weights`."""

    weights: Array

    def __post_init__(self) -> None:
        self.count = self.weights.shape[1]

    def log_precision(self, parameters: Array) -> tuple[Array, Array]:
        parts = self.weights * np.exp(parameters)
        precision = parts.sum(axis=1)
        return np.log(precision), parts / precision[:, None]

    def curvature(self, parameters: Array, slopes: Array) -> Array:
        shares = self.log_precision(parameters)[1]
        return np.diag(slopes @ shares) - (shares.T * slopes) @ shares


@dataclass
class PenaltyBlock:
    """A penalty in its place in a problem."""

    penalty: Penalty
    columns: slice
    parameters: slice
    among_penalised: slice
    owner: Any = None
    """Whatever the caller wants to know it by."""


class Penalties:
    """All of a problem's penalties. Their parameters, end to end, are called a position."""

    def __init__(
        self, placed: list[tuple[Penalty, slice]], width: int, owners: Sequence[Any] = ()
    ) -> None:
        """A penalty on columns past `width` is that of a problem's levels."""
        self.blocks, self.count, penalised = [], 0, 0
        for (penalty, columns), owner in zip_longest(placed, owners):
            parameters = slice(self.count, self.count + penalty.count)
            among = slice(penalised, penalised + columns.stop - columns.start)
            self.blocks.append(PenaltyBlock(penalty, columns, parameters, among, owner))
            self.count = parameters.stop
            penalised = among.stop if columns.start < width else penalised
        self.dense = [block for block in self.blocks if block.columns.start < width]
        runs = [np.arange(block.columns.start, block.columns.stop) for block in self.dense]
        self.columns = np.concatenate([np.zeros(0, int), *runs])
        self.curved = [block for block in self.dense if not block.penalty.is_linear]

    @cached_property
    def _at_zero(self) -> tuple[Array, Array]:
        logs, jacobian = np.zeros(len(self.columns)), np.zeros((len(self.columns), self.count))
        return self._filled(logs, jacobian, self.dense, np.zeros(self.count))

    def log_precision(self, position: Array) -> tuple[Array, Array]:
        """That of `columns`, and its Jacobian."""
        logs, jacobian = self._at_zero
        own = jacobian.copy() if self.curved else jacobian
        return self._filled(logs + jacobian @ position, own, self.curved, position)

    @staticmethod
    def _filled(
        logs: Array, jacobian: Array, blocks: list[PenaltyBlock], position: Array
    ) -> tuple[Array, Array]:
        for block in blocks:
            rows, own = block.among_penalised, block.parameters
            logs[rows], jacobian[rows, own] = block.penalty.log_precision(position[own])
        return logs, jacobian

    def curvature(self, position: Array, slopes: Array) -> Array:
        total = np.zeros((self.count, self.count))
        for block in self.curved:
            own = block.parameters
            total[own, own] = block.penalty.curvature(position[own], slopes[block.among_penalised])
        return total
