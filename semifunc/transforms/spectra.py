"""Pre-treatments of spectra, and NumPy's elementwise functions."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from semifunc.data.grid import Grid
from semifunc.errors import SemifuncError, check_whole
from semifunc.state import Array, stored
from semifunc.transforms.treatment import Transform


def _polynomials(grid: Grid, degree: Any) -> Array:
    """Orthonormal columns."""
    degree = check_whole("degree", degree, 0, min(10, len(grid.points) - 2))
    unit = 2 * (grid.points - grid.points[0]) / np.ptp(grid.points) - 1
    return np.linalg.qr(np.polynomial.legendre.legvander(unit, degree))[0]


def _divided(curves: Array, sizes: Array, whole: Array) -> Array:
    """A flat curve stays flat."""
    return curves / np.where(np.abs(sizes) > 1e-12 * whole, sizes, np.inf)[:, None]


@stored("snv")
@dataclass(eq=False)
class StandardNormalVariate(Transform):
    call = "snv"

    def apply(self, curves: Array) -> Array:
        means = curves.mean(axis=1)
        return _divided(curves - means[:, None], curves.std(axis=1, ddof=1), np.abs(means))


@stored("detrend", "trends")
@dataclass(eq=False)
class Detrend(Transform):
    call = "detrend"

    trends: Array

    @classmethod
    def learn(cls, curves: Array, grid: Grid, degree: int = 2) -> Detrend:
        return cls(_polynomials(grid, degree))

    def apply(self, curves: Array) -> Array:
        return curves - curves @ self.trends @ self.trends.T


@stored("emsc", "trends reference")
@dataclass(eq=False)
class ExtendedScatterCorrection(Transform):
    """Undoes the polynomial and the multiple of the training mean that fit each curve best."""

    call = "emsc"

    trends: Array
    reference: Array

    @classmethod
    def learn(cls, curves: Array, grid: Grid, degree: int = 2) -> ExtendedScatterCorrection:
        learned = cls(_polynomials(grid, degree), curves.mean(axis=0))
        if np.abs(learned._shape).max() <= 1e-10 * np.abs(curves).max():
            raise SemifuncError("The mean curve has no shape to correct the others by. Use snv().")
        return learned

    @cached_property
    def _shape(self) -> Array:
        return Detrend(self.trends).apply(self.reference)

    def apply(self, curves: Array) -> Array:
        rest, shape = Detrend(self.trends).apply(curves), self._shape
        return _divided(rest, rest @ shape / (shape @ shape), np.ones(1)) + (self.reference - shape)


@stored("msc")
class ScatterCorrection(ExtendedScatterCorrection):
    call = "msc"

    @classmethod
    def learn(cls, curves: Array, grid: Grid) -> ExtendedScatterCorrection:  # type: ignore[override]
        return super().learn(curves, grid, 0)


@stored("savgol", "grid window order deriv")
@dataclass(eq=False)
class SavitzkyGolay(Transform):
    """Each stretch between holes is filtered by itself."""

    call = "savgol"
    is_local = True

    grid: Grid
    window: int
    order: int
    deriv: int

    @classmethod
    def learn(
        cls, curves: Array, grid: Grid, window: int, order: int = 2, deriv: int = 0
    ) -> SavitzkyGolay:
        window = check_whole(
            "The window, in points,", window, 3, int(np.diff(grid.segments).min()) + 1
        )
        if window % 2 == 0:
            raise SemifuncError(f"The window must be odd, such as {window - 1}, to have a middle.")
        order = check_whole("order", order, 0, min(window - 1, 10))
        return cls(grid, window, order, check_whole("deriv", deriv, 0, order))

    def apply(self, curves: Array) -> Array:
        from scipy.signal import savgol_filter

        def filtered(values: Array, deriv: int) -> Array:
            return savgol_filter(values, self.window, self.order, deriv)

        treated = np.empty(curves.shape)
        for first, last in self.grid.segments if len(curves) else ():
            own, points = curves[:, first : last + 1], self.grid.points[first : last + 1]
            values = filtered(own, self.deriv)
            if self.deriv:  # from points to the grid's units, by the chain rule
                step = filtered(points, 1)
                stretch = filtered(points - points[0], 2) / step if self.deriv == 2 else step * 0
                if np.abs(stretch).max() > 1e-11:
                    values -= filtered(own, 1) * stretch
                values /= step**self.deriv
            treated[:, first : last + 1] = values
        return treated


@stored("elementwise", "name constants")
@dataclass(eq=False)
class Elementwise(Transform):
    is_local: ClassVar[bool] = True

    name: str
    constants: list[float]

    @classmethod
    def called(cls, call: str, curves: Array, grid: Grid, *constants: Any) -> Elementwise:
        name = call.partition(".")[2]
        if len(constants) != _UFUNCS[name].nin - 1 or not all(
            isinstance(c, Real) for c in constants
        ):
            raise SemifuncError(
                f"{call}() takes a curve{' and a number' * (_UFUNCS[name].nin - 1)}."
            )
        return cls(name, [float(constant) for constant in constants])

    def apply(self, curves: Array) -> Array:
        with np.errstate(all="ignore"):
            treated = _UFUNCS[self.name](curves, *self.constants)
        if not np.isfinite(treated).all():
            raise SemifuncError(
                f"np.{self.name} of a curve is not finite at its value "
                f"{curves[~np.isfinite(treated)][0]:g}. Correct that, or leave it out with domain=."
            )
        return treated


_UFUNCS = {
    name: function
    for name, function in vars(np).items()
    if isinstance(function, np.ufunc)
    and function.signature is None
    and {"d->d", "dd->d"} & set(function.types)
}
Transform.kinds |= {
    f"{module}.{name}": Elementwise for module in ("np", "numpy") for name in _UFUNCS
}
