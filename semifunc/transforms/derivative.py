"""The option `deriv=`: finite differences."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from semifunc.data.grid import Grid
from semifunc.pieces import Banded
from semifunc.state import Array, stored
from semifunc.transforms.treatment import Transform


@stored("derivative", "grid order")
@dataclass(eq=False)
class Derivative(Transform):
    is_local = True

    grid: Grid
    order: int

    @classmethod
    def learn(cls, curves: Array, grid: Grid, order: int) -> Derivative:
        return cls(grid, order)

    @cached_property
    def matrix(self) -> Banded:
        return self.grid.derivative(self.order)

    def apply(self, curves: Array) -> Array:
        return (self.matrix @ curves.T).T
