"""A basis from any kernel: its sections at a set of landmarks, whitened (the Nyström method)."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from semifunc.errors import SemifuncError
from semifunc.kernels.basis import Basis
from semifunc.kernels.functions import Custom, Kernel
from semifunc.linalg import invert_lower, pivoted_cholesky, row_squares, squared_distances
from semifunc.state import Array, stored


def spread_landmarks(points: Array, count: int) -> Array:
    """Up to `count` distinct points, each the farthest from those before it."""
    points = np.unique(points, axis=0)
    if len(points) <= count:
        return points
    # Single precision makes ties on a lattice exact, so they break alike in any units.
    columns = np.ascontiguousarray(((points - points.mean(axis=0)) / points.std()).T, np.float32)
    nearest = np.full(len(points), np.inf, np.float32)
    chosen = [int(np.argmax(np.sum(columns**2, axis=0)))]
    for _ in range(count - 1):
        squares = np.sum((columns - columns[:, chosen[-1], None]) ** 2, axis=0)
        np.minimum(nearest, squares, out=nearest)
        chosen.append(int(nearest.argmax()))
    return points[chosen]


def typical_distance(points: Array) -> float:
    """The median distance between different points, or 1 if there are none."""
    squares = squared_distances(points, points)
    apart = squares[squares > 1e-12 * squares.max()]
    return float(np.sqrt(np.median(apart))) if len(apart) else 1.0


@stored("coordinates", "centre spread period")
@dataclass(eq=False)
class Coordinates:
    """The space in which a kernel measures: shifted and scaled, or wrapped round a circle."""

    centre: Array
    spread: Array
    period: float | None = None

    def __call__(self, points: Array) -> Array:
        points = points.reshape(len(points), len(self.centre))
        if self.period is None:
            return (points - self.centre) / self.spread
        angle = points * (2 * np.pi / self.period)
        return np.hstack([np.cos(angle), np.sin(angle)]) * (self.period / (2 * np.pi) / self.spread)


@stored("landmark basis", "kernel coordinates landmarks whitening")
@dataclass(eq=False)
class LandmarkBasis(Basis):
    kernel: Kernel
    coordinates: Coordinates
    landmarks: Array
    whitening: Array

    @classmethod
    def on(cls, kernel: Kernel, coordinates: Coordinates, landmarks: Array) -> LandmarkBasis:
        gram = kernel(landmarks, landmarks)
        if kernel.linear_is_free:  # its coefficients must be orthogonal to linear functions
            left, singular, _ = np.linalg.svd(_linear(landmarks, landmarks), full_matrices=False)
            count = int(np.sum(singular > 1e-10 * singular[0]))
            reflectors, sizes = lapack.dgeqrf(left[:, :count])[:2]
            reflect = partial(_reflected, reflectors, sizes)
            gram = reflect("T", reflect("T", gram).T)[count:, count:]
        largest = np.abs(gram).max(initial=0.0)
        root, pivots = pivoted_cholesky(gram, 1e-13 * largest)
        if isinstance(kernel, Custom) and np.abs(root @ root.T - gram).max() > 1e-6 * largest:
            raise SemifuncError(
                f"The kernel {kernel.function.name} is not symmetric and positive semi-definite."
            )
        whitening = invert_lower(root[pivots]).T
        if not kernel.linear_is_free:
            return cls(kernel, coordinates, landmarks[pivots], whitening)
        placed = np.zeros((len(landmarks), len(pivots)))
        placed[count + pivots] = whitening
        return cls(kernel, coordinates, landmarks, reflect("N", placed))

    @property
    def n_free(self) -> int:
        return (1 + self.landmarks.shape[1]) * self.kernel.linear_is_free

    @property
    def size(self) -> int:
        return self.whitening.shape[1]

    def raw(self, points: Array, deriv: int = 0) -> Array:
        if deriv:
            reach = np.ptp(self.landmarks[:, 0]) or 1.0
            reach = min(reach, getattr(self.kernel, "bandwidth", reach))
            step = 1e-3 * self.coordinates.spread[0] * reach
            ahead, behind = (self.raw(points + sign * step, deriv - 1) for sign in (1, -1))
            return (ahead - behind) / (2 * step)
        placed = self.coordinates(points)
        whitened = self.kernel.times(placed, self.landmarks, self.whitening)
        return np.hstack([_linear(placed, self.landmarks), whitened]) if self.n_free else whitened

    def values(self, points: Array, coefficients: Array, deriv: int = 0) -> Array:
        if deriv:
            return super().values(points, coefficients, deriv)
        placed, free = self.coordinates(points), self.n_free
        bent = self.kernel.times(placed, self.landmarks, self.whitening @ coefficients[free:])
        return bent + _linear(placed, self.landmarks) @ coefficients[:free] if free else bent

    def omitted(self, points: Array, raw: Any = None) -> Array:
        if self.n_free:
            return super().omitted(points)
        whole = self.kernel.diagonal(self.coordinates(points))
        carried = row_squares(self.raw(points) if raw is None else raw)
        return np.maximum(whole * (1 - 1e-10) - carried, 0.0)

    def gram(self, points: Array) -> Array:
        placed = self.coordinates(points)
        return self.kernel(placed, placed)


def _reflected(reflectors: Array, sizes: Array, transposed: str, matrix: Array) -> Array:
    """The orthogonal factor of a QR decomposition, or its transpose, times `matrix`."""
    if not matrix.size:
        return matrix
    return lapack.dormqr("L", transposed, reflectors, sizes, matrix, 64 * matrix.shape[1])[0]


def _linear(points: Array, landmarks: Array) -> Array:
    return np.column_stack([np.ones(len(points)), points - landmarks.mean(axis=0)])
