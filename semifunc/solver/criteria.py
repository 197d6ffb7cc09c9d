"""What the smoothing minimises. Each criterion is on the scale of -2 log likelihood.

A criterion is written once, as a formula in the `Quantities` of a fit. Those may be numbers, arrays
for a scan, or `Jet`s, which carry their derivatives through the formula.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from semifunc.state import Array


class Quantities(Protocol):
    """Of the fit `b` at given penalties `S`, for a Gram matrix `G`."""

    rss: Any
    """The residual sum of squares, or the deviance."""
    penalised_rss: Any
    """`rss + bᵀSb`."""
    edf: Any
    """The trace of the hat matrix."""
    log_determinant: Any
    """`log |G + S| - log |S|`, where `G` follows `b` if its weights depend on the fit."""


@dataclass(frozen=True)
class Constants:
    """The number of rows, the scale if that is known, and the numbers of columns."""

    count: float
    scale: float | None
    n_free: int
    n_penalised: int


@dataclass(frozen=True)
class Criterion(ABC):
    name: ClassVar[str]
    kinds: ClassVar[dict[str, type[Criterion]]] = {}
    is_likelihood: ClassVar[bool] = False
    """Whether it is a marginal likelihood, which alone can estimate a variance."""

    gamma: float = 1.0

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Criterion.kinds[cls.name.lower()] = cls

    @abstractmethod
    def score(self, fit: Quantities, data: Constants) -> Any:
        """NaN where the fit leaves no degrees of freedom."""

    def title(self, scale_is_known: bool) -> str:
        return self.name.upper()


class GCV(Criterion):
    """Generalised cross-validation, or UBRE if the scale is known. An edf counts `gamma` times."""

    name = "gcv"

    def score(self, fit: Quantities, data: Constants) -> Any:
        room = data.count - min(self.gamma, data.count / (data.n_free + 1)) * fit.edf
        if data.scale is None:
            return data.count * (log(fit.rss) - 2 * log(room)) + barrier(room)
        return fit.rss / data.scale + 2 * self.gamma * fit.edf + barrier(room)

    def title(self, scale_is_known: bool) -> str:
        return "UBRE" if scale_is_known else "GCV"


class REML(Criterion):
    """The restricted likelihood. Outside the Gaussian family it is Laplace's approximation."""

    name = "reml"
    is_likelihood = True

    def score(self, fit: Quantities, data: Constants) -> Any:
        if data.scale is None:
            misfit = (data.count - data.n_free) * log(fit.penalised_rss)
        else:
            misfit = fit.penalised_rss / data.scale
        if data.count > data.n_free + data.n_penalised + 100:  # no barrier is near, and edf is dear
            return misfit + fit.log_determinant
        return misfit + fit.log_determinant + barrier(data.count - fit.edf)


def barrier(room: Any) -> Any:
    """Keeps the degrees of freedom that are left above zero, and is otherwise nil."""
    return room**-2.001  # a fractional power, which is NaN if there is no room


def log(value: Any) -> Any:
    if isinstance(value, Jet):
        return value.through(np.log(value.value), 1 / value.value, -(value.value**-2))
    return np.log(value)


class Jet:
    """A value with its gradient and Hessian in the penalties' parameters."""

    __slots__ = ("value", "gradient", "hessian")
    __array_ufunc__ = None

    def __init__(self, value: Any, gradient: Array, hessian: Array) -> None:
        self.value, self.gradient, self.hessian = value, gradient, hessian

    def through(self, value: float, slope: float, bend: float) -> Jet:
        """The chain rule, for a function with this value and these derivatives here."""
        gradient = self.gradient
        hessian = slope * self.hessian + (bend * gradient) * gradient[:, None]
        return Jet(value, slope * gradient, hessian)

    def __add__(self, other: Any) -> Jet:
        if not isinstance(other, Jet):
            return Jet(self.value + other, self.gradient, self.hessian)
        hessian = self.hessian + other.hessian
        return Jet(self.value + other.value, self.gradient + other.gradient, hessian)

    def __mul__(self, other: Any) -> Jet:
        if not isinstance(other, Jet):
            return Jet(other * self.value, other * self.gradient, other * self.hessian)
        both = self * other.value + (other - other.value) * self.value
        mixed = np.outer(self.gradient, other.gradient)
        return Jet(both.value, both.gradient, both.hessian + mixed + mixed.T)

    def __truediv__(self, other: Any) -> Jet:
        return self * other**-1.0

    def __rtruediv__(self, other: float) -> Jet:
        return self**-1.0 * other

    def __neg__(self) -> Jet:
        return self * -1.0

    def __sub__(self, other: Any) -> Jet:
        return self + -other

    def __rsub__(self, other: float) -> Jet:
        return Jet(other - self.value, -self.gradient, -self.hessian)

    def __pow__(self, power: float) -> Jet:
        slope = power * self.value ** (power - 1)
        return self.through(self.value**power, slope, slope * (power - 1) / self.value)

    __radd__, __rmul__ = __add__, __mul__
