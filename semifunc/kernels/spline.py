"""The Sobolev kernel, whose penalty is the integral of the squared m-th derivative.

A spline of degree 2m - 1 has an m-th derivative that is a spline of degree m - 1 with a banded
mass matrix `L Lᵀ`. Whitened coefficients therefore become B-spline coefficients by one banded
solve and m cumulative sums, in time and memory linear in the knots.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import lapack

from semifunc.kernels.basis import Basis
from semifunc.kernels.bspline import IntervalTable, bsplines, pad_knots
from semifunc.linalg import checked
from semifunc.pieces import Banded, dense
from semifunc.state import Array, stored

_gauss = lru_cache(np.polynomial.legendre.leggauss)
_BERNOULLI = (1, -1 / 2, 1 / 6, 0, -1 / 30, 0, 1 / 42)


def _scaled_bernoulli(degree: int, points: Array) -> Array:
    terms = [math.comb(degree, k) * _BERNOULLI[k] for k in range(degree + 1)]
    return np.polyval(terms, points) / math.factorial(degree)


@stored("spline basis", "origin length knots order periodic scales")
@dataclass(eq=False)
class SplineBasis(Basis):
    """Splines on `origin + length * knots`, where `knots` run from 0 to 1."""

    origin: float
    length: float
    knots: Array
    order: int
    periodic: bool = False
    scales: Array | None = None
    """Local standard deviations of the whitened coefficients, for an adaptive penalty."""

    @classmethod
    def on(cls, knots: Array, order: int, period: float | None = None) -> SplineBasis:
        origin, length = float(knots[0]), period or float(knots[-1] - knots[0]) or 1.0
        inner = (knots - origin) / length
        inner = np.sort(inner % 1) if period else inner
        inner = inner[1:][(np.diff(inner) > 1e-10) & (inner[1:] < 1 - 1e-10)]
        return cls(origin, length, np.concatenate([[0], inner, [1]]), order, period is not None)

    @property
    def n_free(self) -> int:
        return 1 if self.periodic else self.order

    @property
    def size(self) -> int:
        return len(self.knots) + self.order - 2

    @property
    def locations(self) -> Array:
        """Where on [0, 1] each whitened coefficient bends the function."""
        places = np.linspace(0, 1, len(self.knots))
        return np.interp(np.linspace(0, 1, self.size), places, self.knots)

    def unit(self, points: Array) -> Array:
        unit = (points.reshape(-1) - self.origin) / self.length
        return unit % 1 if self.periodic else unit

    def raw(self, points: Array, deriv: int = 0) -> Banded:
        degree, unit = 2 * self.order - 1, self.unit(points)
        inside = np.minimum(np.maximum(unit, 0.0), 1.0)
        table = self._table if len(unit) > 500 else None
        splines = bsplines(self.knots, degree, inside, deriv, table)
        beyond = np.flatnonzero(np.abs(unit - inside) > 1e-12)
        if len(beyond):  # continue as the polynomial that the penalty leaves free
            edge = inside[beyond]
            splines.values[:, beyond] = sum(
                bsplines(self.knots, degree, edge, deriv + power).values
                * ((unit[beyond] - edge) ** power / math.factorial(power))
                for power in range(self.order - deriv)
            )
        if deriv:
            splines.values /= self.length**deriv
        return splines

    def expand(self, coefficients: Array) -> Array:
        return self._expand(coefficients) if self._matrix is None else self._matrix @ coefficients

    @cached_property
    def _matrix(self) -> Array | None:
        """`T` itself, where it is so small that a product beats the cumulative sums."""
        return self._expand(np.eye(self.n_free + self.size)) if self.size <= 160 else None

    def _expand(self, coefficients: Array) -> Array:
        whitened = coefficients[self.n_free :]
        if self.scales is not None:
            whitened = whitened * self.scales[:, None]
        if self.periodic:
            direction, correction = self._closure
            bent = self._integrated(whitened - direction @ (direction.T @ whitened))
            bent -= self._polynomials[:, 1:] @ (correction @ bent)
        else:
            bent = self._integrated(whitened)
        return bent + self._polynomials[:, : self.n_free] @ coefficients[: self.n_free]

    def project(self, raw_columns: Array) -> Array:
        if self._matrix is not None:
            return self._matrix.T @ raw_columns
        against = self._polynomials.T @ raw_columns
        if self.periodic:
            direction, correction = self._closure
            whitened = self._integrated_adjoint(raw_columns - correction.T @ against[1:])
            whitened -= direction @ (direction.T @ whitened)
        else:
            whitened = self._integrated_adjoint(raw_columns)
        if self.scales is not None:
            whitened *= self.scales[:, None]
        return np.concatenate([against[: self.n_free], whitened])

    def gram(self, points: Array) -> Array:
        if self.scales is not None:
            return super().gram(points)
        unit, order = self.unit(points), self.order
        kernel = (-1) ** (order - 1) * _scaled_bernoulli(2 * order, np.abs(unit[:, None] - unit))
        if not self.periodic:
            kernel += np.outer(*[_scaled_bernoulli(order, unit)] * 2)
        return kernel * self.length ** (2 * order - 1)

    @cached_property
    def _table(self) -> IntervalTable:
        return IntervalTable(self.knots)

    @cached_property
    def _mass_root(self) -> Array:
        half = np.diff(self.knots)[:, None] / 2
        if self.order == 2:  # the usual one, whose integrals of hat functions are simple
            bands = np.zeros((2, len(self.knots)))
            bands[1, :-1] = half[:, 0] / 3
            bands[0] = 2 * (bands[1] + np.append(0.0, bands[1, :-1]))
        else:
            nodes, weights = _gauss(self.order)
            points = (self.knots[:-1, None] + half * (1 + nodes)).ravel()
            splines = bsplines(self.knots, self.order - 1, points)
            bands = splines.scaled(np.sqrt(half * weights).ravel()).gram_bands()
        return checked(*lapack.dpbtrf(bands, lower=1)) / self.length ** (self.order - 0.5)

    @cached_property
    def _areas(self) -> list[Array]:
        """The integrals of the B-splines of each degree from m - 1 to 2m - 2."""
        areas = []
        for degree in range(self.order - 1, 2 * self.order - 1):
            padded = pad_knots(self.knots, degree)
            areas.append((padded[degree + 1 :] - padded[: -degree - 1])[:, None] / (degree + 1))
        return areas

    @cached_property
    def _polynomials(self) -> Array:
        columns = np.ones((self.size + 1, 1))
        for areas in self._areas[1:]:
            integrals = _running_sum(columns * areas)
            middle = (integrals[0] + integrals[-1]) / 2
            columns = np.concatenate([np.ones((len(integrals), 1)), integrals - middle], axis=1)
        return columns

    @cached_property
    def _closure(self) -> tuple[Array, Array]:
        """What makes m derivatives meet at the ends: a direction to remove, and a polynomial."""
        ends, degree = np.array([0.0, 1.0]), 2 * self.order - 1
        at_ends = (dense(bsplines(self.knots, degree, ends, deriv)) for deriv in range(self.order))
        jumps = np.array([last - first for first, last in at_ends])
        direction = self._integrated_adjoint(jumps[-1:].T)
        correction = np.linalg.solve(jumps[:-1] @ self._polynomials[:, 1:], jumps[:-1])
        return direction / np.linalg.norm(direction), correction

    def _integrated(self, whitened: Array) -> Array:
        columns = checked(*lapack.dtbtrs(self._mass_root, whitened, uplo="L", trans="T"))
        for areas in self._areas:
            columns = _running_sum(columns * areas)
        return columns

    def _integrated_adjoint(self, columns: Array) -> Array:
        columns = np.array(columns, order="F")  # in which the sums and the solve run along memory
        for areas in reversed(self._areas):
            columns = columns[1:]
            np.cumsum(columns[::-1], axis=0, out=columns[::-1])
            columns *= areas
        return checked(*lapack.dtbtrs(self._mass_root, columns, uplo="L"))


def _running_sum(columns: Array) -> Array:
    sums = np.zeros((len(columns) + 1, columns.shape[1]), order="F")
    np.cumsum(columns, axis=0, out=sums[1:])
    return sums
