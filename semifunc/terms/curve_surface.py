"""Surfaces over a curve's axis: `af(x)` is ∫ F(t, X(t)) dt, and `f(x, along=z)` is
∫ X(t) β(t, z) dt."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from semifunc.data.grid import Grid
from semifunc.errors import SemifuncError
from semifunc.formula.binder import Training
from semifunc.formula.reader import Block
from semifunc.kernels.tensor import Margin, TensorBasis
from semifunc.pieces import dense
from semifunc.solver.penalty import Penalty, SumOfPenalties
from semifunc.state import Array, stored
from semifunc.terms import options
from semifunc.terms.base import (
    Component,
    TermFit,
    TermInfo,
    TermSpec,
    beyond_range,
    read_points,
    show_points,
    square_mesh,
)
from semifunc.terms.curve_term import CurveTerm, sample_curves
from semifunc.terms.options import Settings
from semifunc.terms.tensor import MARGINS, margin_sizes, refine_margins
from semifunc.transforms.gaps import observed_span

SIDE = 50
"""Cells along each side of the map of the data."""


@stored("curve surface", "basis name axis zone limits cells")
@dataclass(eq=False, kw_only=True)
class CurveSurface(CurveTerm):
    """A tensor product over `t` and a second argument, which runs between `limits`."""

    basis: TensorBasis
    name: str
    axis: str = "number"
    zone: str | None = None
    limits: Array
    cells: Array
    """The middles of the cells that hold training data."""

    @staticmethod
    def sizes(spec: TermSpec) -> list[int]:
        size = round(np.clip(3.2 * spec.training.count**0.15, 7, 14))
        return margin_sizes(spec, [size, size - 1])

    @classmethod
    def common(
        cls, spec: TermSpec, grid: Grid, values: Array, seen: Array, skipped: int
    ) -> dict[str, Any]:
        """The fields of a surface whose second argument takes `values` where `seen`."""
        limits, (along, across) = np.array([values.min(), values.max()]), cls.sizes(spec)
        if limits[0] == limits[1]:
            raise SemifuncError("This surface's second argument has one value throughout.")
        ordered = np.sort(values.ravel()[:: 1 + values.size // 4_000])
        first = Margin.on(grid.points, along, grid.period)
        basis = TensorBasis([first, Margin.on(np.append(ordered, limits), across)], skipped)
        if spec.own_rows.any():  # a sample of a large table may lack a rare level
            seen = seen & spec.own_rows[:, None]
        return {
            "grid": grid,
            "description": basis.description,
            "deriv": spec.get("deriv", 0),
            "basis": basis,
            "limits": limits,
            "cells": _cells(grid.points, values, seen),
        }

    @property
    def n_free(self) -> int:
        return self.basis.n_free

    @property
    def size(self) -> int:
        return self.basis.size

    @cached_property
    def quadrature(self) -> Array:
        """From values on the grid to their integrals against the first margin."""
        return self.basis.margins[0](self.grid.points) * self.grid.weights[:, None]

    def penalty(self) -> Penalty:
        return SumOfPenalties(self.basis.shares)

    def refine(self, fit: TermFit) -> Settings:
        return refine_margins(self.basis, fit, self.sizes(fit.spec)) if self.size else {}

    def across(self, points: Array, values: Array) -> Array:
        return self.basis.margins[1](values)

    def component(self, at: Any, deriv: int) -> Component:
        if deriv:
            raise SemifuncError(f"{self.label} is a surface, and has no deriv=.")
        if at is None:
            points, values = square_mesh(self.info().ranges).T
        elif isinstance(at, pd.DataFrame) and {"t", self.name} <= set(at.columns):
            points, values = self.arguments(at)[0], read_points(at, self.name, self.zone)
        else:
            raise SemifuncError(f"at= must be a DataFrame with the columns 't' and {self.name!r}.")
        shown = {
            "t": show_points(points, self.grid.axis),
            self.name: show_points(values, self.axis),
        }
        columns = self.basis.combine([self.basis.margins[0](points), self.across(points, values)])
        return Component(shown, columns, np.zeros(len(points)))

    def info(self) -> TermInfo:
        info = replace(super().info(), kind="surface", arguments=["t", self.name])
        ranges = np.array([self.grid.points[[0, -1]], self.limits])
        return replace(info, axes=[self.grid.axis, self.axis], ranges=ranges, points=self.cells)


def _cells(points: Array, values: Array, seen: Array) -> Array:
    """The middles of the cells in which some value was seen."""
    lows, widths = np.array([[v.min(), np.ptp(v) / SIDE] for v in (points, values)]).T
    along, across = (
        np.minimum((v - low) / width, SIDE - 1).astype(int)
        for v, low, width in zip((points, values), lows, widths)
    )
    used = np.flatnonzero(np.bincount(np.broadcast_to(along * SIDE + across, seen.shape)[seen]))
    return lows + (np.column_stack(np.divmod(used, SIDE)) + 0.5) * widths


@stored("af", "means")
@dataclass(eq=False, kw_only=True)
class AdditiveCurveTerm(CurveSurface):
    """At each `t`, `F` averages zero over the training curves. Only their sum is identified."""

    call: ClassVar[str] = "af"
    accepts: ClassVar = {**options.CURVE, **MARGINS, "period": options.positive}

    means: Array

    @classmethod
    def learn(cls, spec: TermSpec, training: Training) -> AdditiveCurveTerm:
        if spec.get("gaps") == "outside":
            raise SemifuncError(
                'af() needs whole curves. Use gaps="stretch" for those of unequal length.'
            )
        grid, curves = sample_curves(spec, training)
        fields = cls.common(spec, grid, curves, np.ones(curves.shape, bool), skipped=1)
        some = np.sort(curves, axis=0)[:: 1 + len(curves) // 200]
        means = fields["basis"].margins[1](some.ravel()).reshape(*some.shape, -1).mean(axis=0)
        name = training.reader.curves[spec.inputs[0]].name
        name = "value" if name == "t" else name
        return cls(**fields, name=name, means=means * spec.has_intercept)

    def raw(self, block: Block) -> Array:
        curves, margin, parts = block[self.inputs[0]], self.basis.margins[1], []
        for rows in np.array_split(curves, 1 + curves.size // 16_000):  # which stay in the cache
            splines = dense(margin.spline.raw(rows.ravel())).reshape(*rows.shape, -1)
            parts.append(self.quadrature.T @ splines @ margin.table)
        return self.basis.columns(np.concatenate(parts) - self.quadrature.T @ self.means)

    def across(self, points: Array, values: Array) -> Array:
        known, period = self.grid.points, self.grid.period
        means = [np.interp(points, known, column, period=period) for column in self.means.T]
        return super().across(points, values) - np.column_stack(means)


@stored("f along", "centres bulk")
@dataclass(eq=False, kw_only=True)
class VaryingCurveTerm(CurveSurface):
    call: ClassVar[str] = "f"
    accepts: ClassVar = {**AdditiveCurveTerm.accepts, "along": options.anything}
    input_options: ClassVar = {"along": "axis"}
    required: ClassVar = {"along"}

    centres: Array
    """The columns' means, which keep cross-products accurate."""
    bulk: Array
    """A far value of the scalar counts as the nearest of the others."""

    @classmethod
    def learn(cls, spec: TermSpec, training: Training) -> VaryingCurveTerm:
        grid, curves = sample_curves(spec, training)
        variable, values = training.reader.scalars[spec.inputs[1]], training.block[spec.inputs[1]]
        bulk = np.array([-np.inf, np.inf])
        for gap in spec.empty_stretches(spec.inputs[1]):
            above = gap[0] >= np.median(values)
            bulk[int(above)] = min(gap[0], bulk[1]) if above else gap[1]
        seen, place = np.ones(curves.shape, bool), np.arange(curves.shape[1])
        if spec.get("gaps") == "outside":
            first, last = observed_span(training.sample.values[spec.inputs[0]])
            seen = (place >= first[:, None]) & (place <= last[:, None])
        term = cls(
            **cls.common(spec, grid, values.clip(*bulk)[:, None], seen, skipped=0),
            inputs=spec.inputs,
            name=variable.shown_name,
            axis=variable.axis,
            zone=variable.zone,
            centres=np.zeros(()),
            bulk=bulk,
        )
        term.centres = term.raw(training.block).mean(axis=0) * spec.has_intercept
        return term

    @property
    def shift(self) -> Array:
        return -self.centres

    def raw(self, block: Block) -> Array:
        curves, values = (block[key] for key in self.inputs)
        factors = [curves @ self.quadrature, self.basis.margins[1](values.clip(*self.bulk))]
        return self.basis.combine(factors) - self.centres

    def outside_range(self, block: Block) -> list[str]:
        values = block[self.inputs[1]].clip(*self.bulk)
        return beyond_range(self.name, values, self.limits, self.axis)
