"""`s(z)` and `s(z1, z2, ...)`: a smooth function of scalars."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from semifunc.errors import SemifuncError
from semifunc.formula.binder import Training
from semifunc.formula.reader import Block
from semifunc.kernels.adaptive import LocalPrior, VarianceProfile
from semifunc.kernels.basis import Basis
from semifunc.kernels.bridged import BridgedBasis, Bridges
from semifunc.kernels.bspline import place_knots
from semifunc.kernels.landmarks import Coordinates, LandmarkBasis, spread_landmarks
from semifunc.kernels.spline import SplineBasis
from semifunc.pieces import Piece
from semifunc.state import Array, stored
from semifunc.terms import options
from semifunc.terms.base import (
    Component,
    Term,
    TermFit,
    TermInfo,
    TermSpec,
    beyond_range,
    read_points,
    show_points,
    square_mesh,
    stacked,
)
from semifunc.terms.options import Settings

MOST_DEFAULT_KNOTS = 1_500
MOST_DEFAULT_LANDMARKS = 1_024
RUG_BINS = 40


@stored("s", "basis description names axes zones ranges points middle period rank has_intercept")
@dataclass(eq=False, kw_only=True)
class SmoothTerm(Term):
    call: ClassVar[str] = "s"
    takes: ClassVar[str] = "axis"
    accepts: ClassVar = {**options.KERNEL, **options.PENALISED, "standardize": options.flag}
    several_arguments: ClassVar[bool] = True
    centred: ClassVar[bool] = True

    basis: Basis
    description: str
    names: list[str]
    axes: list[str]
    ranges: Array
    points: Array
    middle: Array | None = None
    period: float | None = None
    rank: int = 0
    zones: list[str | None]
    has_intercept: bool
    """Whether parametric columns carry the constant, which the term then leaves out."""
    can_grow: bool = False

    @classmethod
    def make_basis(
        cls, spec: TermSpec, training: Training, scalars: Scalars
    ) -> tuple[Basis, Settings]:
        """The basis, and the fields that go with it."""
        points, ranges = scalars.narrowed, scalars.ranges
        kernel, period = options.kernel_name(spec.settings), spec.get("period")
        order, is_line = spec.get("order", 2), len(spec.inputs) == 1
        if not is_line and (period or kernel == "adaptive" or (kernel == "spline" and order != 2)):
            raise SemifuncError(
                'period=, order= and kernel="adaptive" need a smooth of one scalar.'
            )
        knot_count = min(max(8 * spec.count**0.265, 42), 320)
        if order == 1:  # its spectrum decays slowly, so far more knots matter
            knot_count = min(5 * knot_count, 800)
        covering = _covering(points, ranges) if training.is_partial else points
        basis: Basis
        if is_line and kernel in ("spline", "adaptive"):
            if spec.get("standardize"):
                raise SemifuncError("standardize=True has no meaning for a spline of one scalar.")
            values = np.append(covering, ranges)
            distinct = np.unique(values % period if period else values)
            full = len(distinct)
            rank = spec.size(knot_count, full, 2 * order - 2)
            if spec.level is not None and not period:
                own = np.unique(np.append(points[spec.own_rows], ranges))
                distinct = own if len(own) >= rank else distinct
            spline = SplineBasis.on(place_knots(distinct, max(rank, 2)), order, period)
            basis = replace(spline, scales=spec.get("scales"))
        else:
            coordinates = scalars.coordinates(spec)
            placed = np.unique(coordinates(covering), axis=0)
            full = len(placed)
            initial = 1.5 * knot_count if is_line else 256 if training.count < 5000 else 200
            rank = spec.size(initial, full)
            landmarks = spread_landmarks(placed, rank)
            basis = LandmarkBasis.on(options.make_kernel(spec.settings), coordinates, landmarks)
        can_grow = rank < min(full, _most(basis)) and spec.get("scales") is None
        shown = options.describe_kernel(spec.settings, len(spec.inputs))
        return basis, {"description": shown, "period": period, "rank": rank, "can_grow": can_grow}

    @classmethod
    def learn(cls, spec: TermSpec, training: Training) -> SmoothTerm:
        scalars = Scalars.of(spec, training)
        points, ranges = scalars.narrowed, scalars.ranges
        basis, fields = cls.make_basis(spec, training, scalars)
        variables = [training.reader.scalars[key] for key in spec.inputs]
        shown = ~scalars.is_far
        if scalars.bridges is not None:
            ranges = np.column_stack([points[shown].min(axis=0), points[shown].max(axis=0)])
        if spec.level is not None and (shown & spec.own_rows).any():
            shown = shown & spec.own_rows
        return cls(
            basis=basis if scalars.bridges is None else BridgedBasis(basis, scalars.bridges),
            zones=[variable.zone for variable in variables],
            has_intercept=spec.has_intercept,
            n_steps=0 if scalars.bridges is None else len(scalars.bridges.ends),
            names=[variable.shown_name for variable in variables],
            axes=[variable.axis for variable in variables],
            ranges=ranges,
            points=points[shown],
            **fields,
        )

    @classmethod
    def candidates(cls, spec: TermSpec, training: Training) -> list[Settings]:
        def placed() -> Array:
            scalars = Scalars.of(spec, training)
            return scalars.coordinates(spec)(scalars.narrowed)

        return options.kernel_candidates(spec.settings, placed)

    @property
    def _inner(self) -> Basis:
        return getattr(self.basis, "inner", self.basis)

    @property
    def has_null_space(self) -> bool:
        return self._inner.n_free > 0

    @cached_property
    def _skipped(self) -> int:
        return int(self.has_intercept and self.has_null_space)

    @property
    def n_free(self) -> int:
        return self.basis.n_free - self._skipped

    @property
    def size(self) -> int:
        return self.basis.size

    def raw(self, block: Block) -> Piece:
        return self.basis.raw(stacked(block, self.inputs))

    def project(self, raw_rows: Array) -> Array:
        return self.basis.project(raw_rows)[self._skipped :]

    def expand(self, coefficients: Array) -> Array:
        return self.basis.expand(self._padded(coefficients)).reshape(-1, *coefficients.shape[1:])

    def value(self, block: Block, coefficients: Array) -> Array:
        return self.basis.values(stacked(block, self.inputs), self._padded(coefficients))[:, 0]

    def omitted(self, block: Block, raw: Any = None) -> Array:
        return self.basis.omitted(stacked(block, self.inputs), raw)

    def _padded(self, coefficients: Array) -> Array:
        columns = coefficients[:, None] if coefficients.ndim == 1 else coefficients
        return np.concatenate([np.zeros((self._skipped, columns.shape[1])), columns])

    def component(self, at: Any, deriv: int) -> Component:
        several = len(self.names) > 1
        if deriv and several:
            raise SemifuncError("deriv= needs a smooth of one scalar.")
        if at is None:
            points = self._mesh()
        elif several and not (isinstance(at, pd.DataFrame) and set(self.names) <= set(at.columns)):
            raise SemifuncError(f"at= must be a DataFrame with the columns {self.names}.")
        else:
            points = np.column_stack([read_points(at, *on) for on in zip(self.names, self.zones)])
        shown = {n: show_points(v, axis) for n, v, axis in zip(self.names, points.T, self.axes)}
        columns = self.basis.features(points, deriv)[:, self._skipped :]
        omitted = self.basis.omitted(points) * (deriv == 0)
        return Component(shown, columns, omitted, is_contribution=deriv == 0)

    def _mesh(self) -> Array:
        """A line, a square, or a line along each scalar through the others' medians."""
        if len(self.names) == 2:
            return square_mesh(self.ranges)
        lines = np.tile(self._middle(), (len(self.names), max(200, 2 * self.rank), 1))
        for number, (low, high) in enumerate(self.ranges):
            lines[number, :, number] = np.linspace(low, high, lines.shape[1])
        return np.concatenate(lines)

    def _middle(self) -> Array:
        return np.median(self.points, axis=0) if self.middle is None else self.middle

    def info(self) -> TermInfo:
        return TermInfo(
            self.label, "smooth", self.description, self.names, self.axes, self.ranges, self.points
        )

    def for_saving(self) -> SmoothTerm:
        low, width = self.ranges[:, 0], np.ptp(self.ranges, axis=1) / RUG_BINS
        bins = np.minimum((self.points - low) // np.where(width > 0, width, 1), RUG_BINS - 1)
        if len(self.names) > 2:  # only rugs are drawn, and joint bins would come close to the rows
            bins = np.sort(bins, axis=0)
        return replace(
            self, points=low + (np.unique(bins, axis=0) + 0.5) * width, middle=self._middle()
        )

    def outside_range(self, block: Block) -> list[str]:
        return [
            sentence
            for number, (key, name, axis) in enumerate(zip(self.inputs, self.names, self.axes))
            if not self._is_periodic(number)
            for sentence in beyond_range(name, block[key], self.ranges[number], axis)
        ]

    def _is_periodic(self, number: int) -> bool:
        return self.period is not None

    def refine(self, fit: TermFit) -> Settings:
        if not self.can_grow:
            return {}
        edf, training, residuals = fit.edf, fit.spec.training, fit.residuals
        if len(self.names) > 1:
            # A surface's spectrum decays slowly, but each landmark costs a column on every row.
            headroom = np.clip(8 * np.sqrt(1000 / training.count), 1.5, 8)
            needed = headroom * edf.sum() > self.rank
            larger = int(np.clip(1.5 * headroom * edf.sum(), 1.5 * self.rank, 3 * self.rank))
        else:
            larger = 2 * self.rank
            headroom = np.clip(3.5 - np.log10(max(fit.spec.count, 1) / 200) / 2, 2.5, 3.5)
            needed = headroom * edf.sum() > self.rank or self._misses_pattern(training, residuals)
        unused = self._inner.n_free + self.size < self.rank - 2  # the kernel has no more directions
        larger = larger if 1.25 * larger < _most(self._inner) else _most(self._inner)
        return fit.spec.grown_to(larger) if needed and not unused else {}

    def _misses_pattern(self, training: Training, residuals: Array) -> bool:
        """Whether neighbours' residuals agree: a wave too fine for the basis leaves the edf low."""
        if 3 * self.rank > training.size:
            return False
        values = training.block[self.inputs[0]]
        values = values % self.period if self.period else values
        values, place = np.unique(values, return_inverse=True)
        sums = np.bincount(place, residuals, len(values))
        products = sums[1:] * sums[:-1]
        return bool(products.sum() > 3.5 * np.sqrt(products @ products))

    def local_prior(self) -> LocalPrior:
        assert isinstance(self._inner, SplineBasis)
        return LocalPrior(np.eye(self.size), [VarianceProfile.for_bends(self._inner.locations)])


def _most(basis: Basis) -> int:
    return MOST_DEFAULT_KNOTS if isinstance(basis, SplineBasis) else MOST_DEFAULT_LANDMARKS


def _covering(points: Array, ranges: Array) -> Array:
    """The sampled points, with even ones added if the sample misses much of the data's range."""
    marks = np.sort(np.vstack([points, ranges.T]), axis=0)
    spans = ranges[:, 1] - ranges[:, 0]
    if (np.diff(marks, axis=0).max(axis=0) <= 0.1 * spans).all():
        return points
    steps = np.append(1 / 64, np.sqrt(2 + np.arange(len(spans) - 1) * np.pi))
    return np.vstack([points, ranges[:, 0] + spans * (np.outer(np.arange(64) + 0.5, steps) % 1)])


@dataclass
class Scalars:
    """The sample's values of a smooth's scalars, with any empty stretches narrowed."""

    narrowed: Array
    bridges: Bridges | None
    is_far: Array
    ranges: Array
    means: Array
    spreads: Array

    @classmethod
    def of(cls, spec: TermSpec, training: Training) -> Scalars:
        points = stacked(training.block, spec.inputs)
        moments = [training.survey.moments[key] for key in spec.inputs]
        ranges = np.array([[moment.low, moment.high] for moment in moments])
        columns = np.vstack([points, ranges.T]).T
        gaps = [spec.empty_stretches(key) for key in spec.inputs]
        if not any(map(len, gaps)):
            means, spreads = np.array([(moment.mean, moment.spread) for moment in moments]).T
            return cls(points, None, np.zeros(len(points), bool), ranges, means, spreads)
        bridges = Bridges.over(columns, gaps)
        is_far = np.any(bridges.steps(points), axis=1)
        means, spreads = points[~is_far].mean(axis=0), points[~is_far].std(axis=0)
        ranges, spreads = bridges.narrowed(ranges.T).T, np.where(spreads > 0, spreads, 1.0)
        return cls(bridges.narrowed(points), bridges, is_far, ranges, means, spreads)

    def coordinates(self, spec: TermSpec) -> Coordinates:
        means, spreads = self.means, self.spreads
        # Powers of a scalar that is far from unit size, such as a year, cannot be told apart.
        unwieldy = options.kernel_name(spec.settings) == "polynomial" and not (
            abs(means[0]) < 10 * spreads[0] and 0.03 < spreads[0] < 30
        )
        if spec.get("standardize", len(means) > 1 or unwieldy):
            return Coordinates(means, spreads, spec.get("period"))
        return Coordinates(0 * means, np.ones(len(means)), spec.get("period"))
