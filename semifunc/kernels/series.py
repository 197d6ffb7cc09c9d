"""Orthonormal bases of L², for projection estimators. Nothing in them is penalised."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from semifunc.errors import SemifuncError, import_extra, suggest
from semifunc.state import Array, stored


@stored("trigonometric series", "origin length count cosines_only")
@dataclass(eq=False)
class Trigonometric:
    """On the unit interval: 1, √2 cos 2πt, √2 sin 2πt, ..., or 1, √2 cos πt, √2 cos 2πt, ...."""

    origin: float
    length: float
    count: int
    cosines_only: bool

    def __call__(self, points: Array, deriv: int = 0) -> Array:
        number = np.arange(self.count)
        if self.cosines_only:
            frequency, phase = number * np.pi, 0.0 * number
        else:
            frequency = (number + 1) // 2 * 2 * np.pi
            phase = np.where((number > 0) & (number % 2 == 0), -np.pi / 2, 0.0)
        angle = np.outer((points - self.origin) / self.length, frequency) + phase
        height = np.sqrt(np.where(number, 2, 1) / self.length) * (frequency / self.length) ** deriv
        return np.cos(angle + deriv * np.pi / 2) * height


@stored("tabulated series", "points table")
@dataclass(eq=False)
class Tabulated:
    """Functions known at `points`, joined by cubic splines."""

    points: Array
    table: Array

    def __call__(self, points: Array, deriv: int = 0) -> Array:
        is_known = not deriv and np.array_equal(points, self.points)
        return self.table if is_known else self._splines(points, deriv)

    @cached_property
    def _splines(self) -> Any:
        from scipy.interpolate import CubicSpline

        return CubicSpline(self.points, self.table)


@cache
def _orthogonal_wavelets(pywt: Any) -> list[str]:
    """PyWavelets calls "dmey" orthogonal, but its filter is only an approximation."""
    filters = map(pywt.Wavelet, pywt.wavelist(kind="discrete"))
    return [f.name for f in filters if f.orthogonal and abs(np.dot(f.dec_lo, f.dec_lo) - 1) < 1e-6]


def wavelets(name: str, origin: float, length: float, count: int) -> Tabulated:
    """The first `count` periodised wavelets, coarse to fine, by the cascade algorithm."""
    pywt: Any = import_extra("pywt", "wavelet")
    if name not in (known := _orthogonal_wavelets(pywt)):
        raise SemifuncError(f"wavelet={name!r} is not an orthogonal wavelet.{suggest(name, known)}")
    levels = max(12, math.ceil(math.log2(count)) + 3)
    coefficients = np.eye(2**levels, count)
    scales = np.split(coefficients, 2 ** np.arange(levels))
    table = pywt.waverec(scales, name, mode="periodization", axis=0) * np.sqrt(2**levels / length)
    cells = np.arange(-1, 2**levels + 1)
    points = origin + length * (cells + 0.5) / 2**levels
    return Tabulated(points, table[np.clip(cells, 0, 2**levels - 1)])
