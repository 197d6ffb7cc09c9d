"""Kernels given by a formula: from two sets of points, as rows, to their Gram matrix."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.linalg import row_squares, squared_distances
from semifunc.state import Array, Function, stored

GRAM_VALUES = 80_000
"""As many of a Gram matrix as stay in the processor's cache."""


class Kernel(ABC):
    linear_is_free: ClassVar[bool] = False

    @abstractmethod
    def __call__(self, left: Array, right: Array) -> Array: ...

    def times(self, left: Array, right: Array, coefficients: Array) -> Array:
        """The Gram matrix times `coefficients`, a few rows at a time."""
        step = max(GRAM_VALUES // max(len(right), 1), 4 * left.shape[1], *coefficients.shape[1:])
        product = np.empty((len(left), *coefficients.shape[1:]))
        for rows in (slice(start, start + step) for start in range(0, len(left), step)):
            np.matmul(self(left[rows], right), coefficients, out=product[rows])
        return product

    def diagonal(self, points: Array) -> Array:
        parts = np.array_split(points, len(points) // 64 + 1)
        return np.concatenate([self(part, part).diagonal() for part in parts])


@stored("gaussian kernel", "bandwidth")
@dataclass(eq=False)
class Gaussian(Kernel):
    """`exp(-r² / bandwidth²)`."""

    bandwidth: float

    def __call__(self, left: Array, right: Array) -> Array:
        # The floor keeps subnormal numbers, which are slow, out of later products.
        return np.exp(np.maximum(squared_distances(left, right) / -(self.bandwidth**2), -200.0))


@stored("matern kernel", "bandwidth order")
@dataclass(eq=False)
class Matern(Kernel):
    """The Matérn kernel with `ν = order - 1/2`, as smooth as a spline of that order."""

    bandwidth: float
    order: int = 2

    def __call__(self, left: Array, right: Array) -> Array:
        reach = squared_distances(left, right)  # worked on in place, since it can be large
        np.sqrt(reach, out=reach)
        reach *= -np.sqrt(2 * self.order - 1) / self.bandwidth
        kernel = np.exp(np.maximum(reach, -200.0, out=reach))
        if self.order > 1:
            kernel *= 1 - reach if self.order == 2 else (reach / 3 - 1) * reach + 1
        return kernel


@stored("polynomial kernel", "degree")
@dataclass(eq=False)
class Polynomial(Kernel):
    """`(zᵀw + 1)^degree`."""

    degree: int

    def __call__(self, left: Array, right: Array) -> Array:
        return (left @ right.T + 1) ** self.degree


@stored("thin plate kernel")
@dataclass(eq=False)
class ThinPlate(Kernel):
    """The thin-plate spline that leaves linear functions free.

    That penalty exists in two and three dimensions. Above three, `r² log r` is still
    conditionally positive definite, and gives Duchon's spline with the same null space.
    """

    linear_is_free: ClassVar[bool] = True

    def __call__(self, left: Array, right: Array) -> Array:
        squares = squared_distances(left, right)
        if left.shape[1] == 3:
            squares[squares < 1e-14 * row_squares(right - right.mean(axis=0)).max()] = 0.0
            return np.sqrt(squares) / (-8 * np.pi)
        kernel = np.log(squares + 1e-300)
        kernel *= squares
        kernel *= 1 / (16 * np.pi)
        return kernel


@stored("custom kernel", "function")
@dataclass(eq=False)
class Custom(Kernel):
    """The user's `k(a, b)`."""

    function: Function

    def __call__(self, left: Array, right: Array) -> Array:
        forms = [(left, right)] + [(left[:, 0], right[:, 0])] * (left.shape[1] == 1)
        problem = ""
        for points in forms:  # one scalar may be expected as a column or as a vector
            try:
                gram = np.asarray(self.function.call(*points), float)
            except Exception as error:
                problem = f"it raised {type(error).__name__}: {error}"
                continue
            if gram.shape == (len(left), len(right)) and np.isfinite(gram).all():
                return gram
            problem = f"it returned the shape {gram.shape}, or values that are not finite"
        raise SemifuncError(
            f"The kernel {self.function.name} must take arrays of shapes (m, d) and (n, d) and "
            f"return an m × n matrix, but {problem}."
        )
