"""A basis that is dear to evaluate, replaced by cubic splines through its values at some nodes."""

from __future__ import annotations

from dataclasses import dataclass

from semifunc.kernels.basis import Basis
from semifunc.kernels.bspline import bsplines
from semifunc.pieces import Banded
from semifunc.state import Array, stored


@stored("tabulated basis", "knots table")
@dataclass(eq=False)
class TabulatedBasis(Basis):
    knots: Array
    table: Array
    """The B-spline coefficients of each function. All are penalised."""

    @classmethod
    def of(cls, basis: Basis, nodes: Array) -> TabulatedBasis:
        from scipy.interpolate import make_interp_spline

        splines = make_interp_spline(nodes, basis.features(nodes), check_finite=False)
        return cls(splines.t[3:-3], splines.c)

    @property
    def size(self) -> int:
        return self.table.shape[1]

    def raw(self, points: Array, deriv: int = 0) -> Banded:
        return bsplines(self.knots, 3, points, deriv)

    def expand(self, coefficients: Array) -> Array:
        return self.table @ coefficients

    def project(self, raw_columns: Array) -> Array:
        return self.table.T @ raw_columns
