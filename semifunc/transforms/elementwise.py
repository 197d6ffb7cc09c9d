"""Arithmetic and NumPy's elementwise functions, as in `-np.log10(x)` or `(1 - x)**2 / (2 * x)`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.state import Array, stored
from semifunc.transforms.treatment import Transform

Operand = float | list[Transform]
"""A number, or the curve after these transforms."""

FUNCTIONS: dict[str, Any] = {
    name: function
    for name, function in vars(np).items()
    if isinstance(function, np.ufunc)
    and function.signature is None
    and {"d->d", "dd->d", "dd->?"} & set(function.types)
} | {"clip": np.clip, "where": np.where}


def operand_count(name: str) -> int:
    return getattr(FUNCTIONS[name], "nin", 3)


@stored("elementwise", "name constants=others first")
@dataclass(eq=False)
class Elementwise(Transform):
    """NumPy's function `name` of `first` and any `others`."""

    is_local: ClassVar[bool] = True

    name: str
    others: list[Operand]
    first: Operand = field(default_factory=list)

    def apply(self, curves: Array) -> Array:
        operands = [_value(operand, curves) for operand in (self.first, *self.others)]
        with np.errstate(all="ignore"):
            treated = np.asarray(FUNCTIONS[self.name](*operands), float)
        if not np.isfinite(treated).all():
            raise SemifuncError(
                f"np.{self.name} of a curve is not finite at its value "
                f"{curves[~np.isfinite(treated)][0]:g}. Correct that, or leave it out with domain=."
            )
        return treated


def _value(operand: Operand, curves: Array) -> Array | float:
    if not isinstance(operand, list):
        return operand
    for step in operand:
        curves = step.apply(curves)
    return curves
