"""`ar1(t)`: errors that are correlated along `t`, by `rho` for each usual step.

They are a latent value at each time, plus the family's own noise. The series is Markov, so its
precision is tridiagonal, and a new time depends only on its two neighbours. Where weights
are inverse variances, they scale both parts alike.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.formula.binder import Training
from semifunc.formula.reader import COUNT, SAMPLING, WEIGHTS, Block, Rows
from semifunc.pieces import Banded
from semifunc.solver.penalty import Penalty
from semifunc.state import Array, stored
from semifunc.terms import options
from semifunc.terms.base import Component, Term, TermInfo, TermSpec, show_points

LEAST_NOISE = 1e-4
"""The independent noise's variance, over the series', at which there is as good as none."""


def _correlation(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < 1:
        raise SemifuncError(f"{name} must be at least 0 and below 1, not {value!r}.")
    return float(value)


@dataclass
class SerialPenalty(Penalty):
    """Its parameters are the log precision of a value, and the log of `-log(rho)`."""

    is_error: ClassVar[bool] = True
    steps: Array
    """Between consecutive levels, in usual steps; infinite between two series."""
    spreads: Array | float = 1.0
    """Each level's relative standard deviation."""
    count: int = 2

    def log_precision(self, parameters: Array) -> tuple[Array, Array]:
        raise NotImplementedError("its precision is not diagonal")

    def limits(self, information: Array) -> Array:
        usual = np.log(np.median(information * self.spreads**2) + 1e-300)
        longest = max(100, len(self.steps) / 10)
        return np.array(
            [[usual + np.log(LEAST_NOISE), -np.log(longest)], [usual - 1, -1], [usual + 14, 1]]
        )

    def bands(self, parameters: Array) -> tuple[Array, Array, float]:
        decay = np.exp(parameters[1]) * self.steps
        links, fresh = np.exp(-decay), -np.expm1(-2 * decay)
        diagonal = np.append(1.0, 1 / fresh) + np.append(links**2 / fresh, 0.0)
        roots = np.full(len(diagonal), np.exp(parameters[0] / 2)) / self.spreads
        log_determinant = 2 * np.log(roots).sum() - np.log(fresh).sum()
        return roots**2 * diagonal, -roots[1:] * roots[:-1] * links / fresh, log_determinant


@stored("ar1", "name axis zone series times step rate alone mean_variance")
@dataclass(eq=False, kw_only=True)
class SerialTerm(Term):
    call: ClassVar[str] = "ar1"
    takes: ClassVar[str] = "time"
    accepts: ClassVar = {"rho": _correlation, "by": options.anything}
    input_options: ClassVar = {"by": "group"}
    is_random: ClassVar[bool] = True
    is_error: ClassVar[bool] = True

    name: str
    axis: str
    zone: str | None
    series: Array
    times: Array
    """With `series`, each level, in order."""
    step: float
    alone: Array
    """Whether a level has one row, so that its value is that row's error."""
    rate: float | None = None
    """`-log(rho)`, once it is fitted."""
    variances: Array | None = None
    """Under weights, one over each level's mean weight."""
    mean_variance: float | None = None
    """Their mean, to which the series' own variance refers."""
    rho_is_given: bool = False
    leaves_own_out: bool = False
    """Whether a row's own error stays in its residual, and is no part of its fitted value."""

    @classmethod
    def learn(cls, spec: TermSpec, training: Training) -> SerialTerm:
        variable = training.reader.scalars[spec.inputs[0]]
        places = np.concatenate(training.table.over_rows(partial(_listed_places, spec.inputs)))
        places, level, counts = np.unique(places, return_inverse=True, return_counts=True)
        steps = np.diff(places.imag)[np.diff(places.real) == 0]
        if len(steps) < 3:
            raise SemifuncError(f"ar1() needs series of several values of {variable.name}.")
        variances, notes = None, []
        if spec.get("weighted"):
            weights = np.concatenate(training.table.over_rows(_listed_weights))
            variances = counts / np.bincount(level, weights)
        if len(spec.inputs) == 1 and np.mean(counts > 1) > 0.5:
            notes.append(
                f"In {spec.label}, the rows of one {variable.name} share its serial error. For a "
                "series in each subject, add by=."
            )
        return cls(
            notes=notes,
            variances=variances,
            mean_variance=None if variances is None else float(variances.mean()),
            name=variable.shown_name,
            axis=variable.axis,
            zone=variable.zone,
            series=places.real.astype(np.int32),
            times=places.imag.copy(),
            step=float(np.quantile(steps, 0.5, method="lower")),
            alone=counts == 1,
            rho_is_given="rho" in spec.options,
        )

    @property
    def size(self) -> int:
        return len(self.times)

    def penalty(self) -> Penalty:
        steps = np.maximum(np.diff(self.times) / self.step, 1e-6)
        steps = np.where(np.diff(self.series) == 0, steps, np.inf)
        if self.variances is None:
            return SerialPenalty(steps)
        return SerialPenalty(steps, np.sqrt(self.variances / self.variances.mean()))

    def given(self, spec: TermSpec, rows: float) -> Array:
        """A given `rho` is that of the whole error, where each time has one row."""
        if "rho" not in spec.options:
            return np.full(2, np.nan)
        return np.array([-np.inf if self.alone.all() else np.nan, np.log(-np.log(spec.get("rho")))])

    def fitted(self, parameters: Array, edf: float) -> SerialTerm:
        """A series that has vanished says nothing on `rho`, and the errors are independent."""
        vanished = edf < 0.5 and not self.rho_is_given
        return replace(self, rate=1e3 if vanished else float(np.exp(parameters[1])))

    def for_training_rows(self) -> SerialTerm:
        return replace(self, leaves_own_out=True)

    def _neighbours(self, places: Array) -> tuple[Banded, Array]:
        """Each place's expectation given the levels, and the share of its variance that is left."""
        levels = self.series + 1j * self.times
        if self.rate is None:
            own_levels = np.searchsorted(levels, places)
            return Banded(own_levels, np.ones((1, len(places))), self.size), np.zeros(len(places))
        first = np.clip(np.searchsorted(levels, places, "right") - 1, 0, self.size - 2)
        pair = first + np.arange(2)[:, None]
        steps = (places.imag - self.times[pair]) / self.step
        apart = np.where(self.series[pair] == places.real, steps, np.inf)
        # Beyond an end of the whole array both lie on one side, and the nearer screens the other.
        apart[0, (apart[1] >= 0) & np.isfinite(apart[1])] = apart[1, apart[0] < 0] = np.inf
        apart[1, apart[0] == 0] = np.inf
        own = np.any((apart == 0) & self.alone[pair], axis=0) & self.leaves_own_out
        links = np.where(own, 0.0, np.exp(-self.rate * np.abs(apart)))
        weights = links * (1 - links[::-1] ** 2) / (1 - links.prod(axis=0) ** 2)
        return Banded(first, weights, self.size), np.maximum(1 - np.sum(weights * links, axis=0), 0)

    def raw(self, block: Block) -> Banded:
        return self._neighbours(_places(self.inputs, block))[0]

    def noise(self, block: Block) -> Array:
        return self._neighbours(_places(self.inputs, block))[1]

    def component(self, at: Any, deriv: int) -> Component:
        if deriv or at is not None:
            raise SemifuncError(
                f"{self.label} is given at the training times. Use predict_terms(new)."
            )
        stamps = show_points(self.times, self.axis)
        if self.zone:
            stamps = stamps.tz_localize("UTC").tz_convert(self.zone).tz_localize(None)
        columns = Banded(np.arange(self.size), np.ones((1, self.size)), self.size)
        return Component({self.name: stamps, "series": self.series}, columns, np.zeros(self.size))

    def shape_values(self) -> dict[str, float]:
        return {"rho": float(np.exp(-(self.rate or 0.0)))}

    def info(self) -> TermInfo:
        description = f"rho {self.shape_values()['rho']:.3g}"
        ranges = np.array([[self.times.min(), self.times.max()]])
        return TermInfo(self.label, "series", description, [self.name], [self.axis], ranges)


def _places(keys: list[str], block: Block) -> Array:
    """Complex numbers, which sort by their real part, the series, and then by the time."""
    return (block[keys[1]] if keys[1:] else np.zeros(block[COUNT])) + 1j * block[keys[0]]


def _listed_places(keys: list[str], rows: Rows) -> list[Array]:
    return [_places(keys, {key: rows.encoded(key) for key in keys} | {COUNT: len(rows)})]


def _listed_weights(rows: Rows) -> list[Array]:
    return [rows.values[WEIGHTS] / rows.values.get(SAMPLING, 1.0)]
