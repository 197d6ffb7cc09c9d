"""What every basis offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from semifunc.pieces import Piece, dense
from semifunc.state import Array


class Basis(ABC):
    """`n_free` unpenalised functions, the constant first, then `size` whitened ones.

    A basis is a raw set of functions that is cheap to evaluate, times a fixed matrix `T`. The
    squared norm of a function is the sum of squares of its whitened coefficients.
    """

    @property
    def n_free(self) -> int:
        return 0

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def raw(self, points: Array, deriv: int = 0) -> Piece:
        """The raw functions, a row for each point."""

    def expand(self, coefficients: Array) -> Array:
        """`T @ coefficients`, for a matrix of them. By default `T` is the identity."""
        return coefficients

    def project(self, raw_columns: Array) -> Array:
        """`T.T @ raw_columns`."""
        return raw_columns

    def features(self, points: Array, deriv: int = 0) -> Array:
        """The basis, a row for each point."""
        return self.project(dense(self.raw(points, deriv)).T).T

    def values(self, points: Array, coefficients: Array, deriv: int = 0) -> Array:
        """`features @ coefficients`, without forming the features."""
        return self.raw(points, deriv) @ self.expand(coefficients)

    def omitted(self, points: Array, raw: Any = None) -> Array:
        """The kernel's variance at each point that the basis does not carry."""
        return np.zeros(len(points))

    def gram(self, points: Array) -> Array:
        """The kernel between all pairs of points."""
        whitened = self.features(points)[:, self.n_free :]
        return whitened @ whitened.T
