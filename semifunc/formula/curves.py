"""Variables with a curve for each row."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from semifunc.data.axis import format_point, to_axis
from semifunc.data.gaps import usable
from semifunc.data.grid import Grid, find_holes
from semifunc.data.layouts import read_curve
from semifunc.data.resample import Coverage, Curves, OnGrid, check_covers
from semifunc.data.sources import SharedCurves
from semifunc.errors import SemifuncError
from semifunc.state import Array, Plain

MOST_POINTS = 200_000
BLOCK_VALUES = 500_000


class CurveBlock(NamedTuple):
    values: Array
    incomplete: Array


@dataclass
class CurveRows:
    """A frame's curves on the model's grid, after one look at every value."""

    curves: OnGrid
    incomplete: Array
    missing: Array
    too_short: Array
    signature: Array
    """Two numbers for each row that together tell different curves apart."""


@lru_cache(maxsize=16)
def _mixing_weights(size: int) -> Array:
    return np.random.default_rng(0).uniform(0.5, 1.5, size)


@dataclass(eq=False)
class CurveVariable(Plain):
    name: str
    grid: Grid
    gaps: str
    deriv: int
    given_grid: Array | None
    had_own_grid: bool
    ragged: bool
    interpolated: bool

    @staticmethod
    def learn_grid(name: str, coverage: Coverage, axis: str, ragged: bool) -> tuple[Grid, bool]:
        if len(coverage.points) < 2:
            raise SemifuncError(f"The curve {name!r} needs at least two points.")
        grid, interpolated = (
            coverage.common_grid(axis)
            if ragged
            else (Grid(coverage.points, find_holes(coverage.points), axis), False)
        )
        if len(grid.points) > MOST_POINTS:
            raise SemifuncError(
                f"The curve {name!r} has {len(grid.points):,} points; the limit is "
                f"{MOST_POINTS:,}. Average neighbouring points first."
            )
        return grid, interpolated

    @classmethod
    def create(
        cls, name: str, curves: Curves, coverage: Coverage, options: dict[str, Any], own_grid: bool
    ) -> CurveVariable:
        ragged = not isinstance(curves, SharedCurves) or len(coverage.points) != len(curves.grid)
        grid, interpolated = cls.learn_grid(name, coverage, curves.axis, ragged)
        grid = replace(grid, period=options.get("period"))
        if "domain" in options:
            grid = grid.cut(options["domain"])
        given = to_axis(options["grid"])[0].copy() if "grid" in options else None
        gaps, deriv = options.get("gaps", "fill"), options.get("deriv", 0)
        if deriv:
            grid.derivative(deriv)
        return cls(name, grid, gaps, deriv, given, own_grid, ragged, interpolated)

    def find(self, frame: pd.DataFrame) -> Curves:
        """The frame's curves, with the grid that they would have had in training."""
        if self.given_grid is not None and self.had_own_grid:
            return read_curve(frame, self.name, self.given_grid)
        curves = read_curve(frame, self.name)
        if not isinstance(curves, SharedCurves) or curves.has_own_grid:
            has_points = isinstance(curves, SharedCurves) or len(curves.points)
            if (
                has_points
                and "date" in (curves.axis, self.grid.axis)
                and curves.axis != self.grid.axis
            ):
                raise SemifuncError(
                    f"The grid of {self.name!r} must be of the training grid's type."
                )
            return curves
        if self.given_grid is not None:
            return read_curve(frame, self.name, self.given_grid)
        points = self.grid.points
        if self.had_own_grid and not (
            len(curves.grid) == len(points) and np.allclose(curves.grid, points)
        ):
            raise SemifuncError(
                f"The curves {self.name!r} are bare arrays, and the model's run from "
                f"{self.grid.describe()}. Give them their grid with semifunc.curves(values, grid)."
            )
        return curves

    def read(self, curves: Curves, index: pd.Index, predicting: bool) -> CurveRows:
        shared = isinstance(curves, SharedCurves)
        on_grid = isinstance(curves, SharedCurves) and np.array_equal(curves.grid, self.grid.points)
        if predicting and not (on_grid or self.ragged or self.gaps == "outside"):
            check_covers(self.name, curves, self.grid)
        view = OnGrid(curves, self.grid, self.interpolated or (shared and not self.ragged))
        count, size = len(index), len(self.grid.points)
        incomplete, missing, too_short = np.zeros((3, count), bool)
        signature = np.empty((2, count))
        weights = _mixing_weights(size)
        step = max(BLOCK_VALUES // size, 16)
        for start in range(0, count, step):
            block = slice(start, start + step)
            values = view.rows(block)
            with np.errstate(all="ignore"):
                mixed = values @ weights
            signature[:, block] = mixed, values[:, size // 2]
            if np.isfinite(mixed).all():
                continue
            rows = np.flatnonzero(~np.isfinite(mixed))
            gappy, rows = values[rows], rows + start
            if np.isinf(gappy).any():
                row, column = np.argwhere(np.isinf(gappy))[0]
                raise SemifuncError(
                    f"The curve {self.name!r} is infinite in row {index[rows[row]]}, at "
                    f"{format_point(self.grid.points[column], self.grid.axis)}. Correct the value, "
                    "or make it missing."
                )
            incomplete[rows] = True
            missing[rows] = ~usable(gappy, self.grid, self.gaps)
            too_short[rows] = missing[rows] & ~np.isnan(gappy).all(axis=1) & (self.gaps == "fill")
            marked = np.where(np.isnan(gappy), np.pi, gappy)
            signature[:, rows] = marked @ weights, marked[:, size // 2]
        return CurveRows(view, incomplete, missing, too_short, signature)
