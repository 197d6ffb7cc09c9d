"""Collects the variables that a formula's terms ask for, and learns them from the data."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.frames import has_column
from semifunc.data.layouts import check_whole_name, curve_unit, is_curve, read_curve
from semifunc.data.resample import Coverage, Curves
from semifunc.data.times import zone_of
from semifunc.errors import SemifuncError, warn
from semifunc.formula.curves import CurveVariable, as_observed
from semifunc.formula.expression import Expression, Scope
from semifunc.formula.parse import Call, Code, outer_call
from semifunc.formula.reader import (
    GROUPS,
    RESPONSE,
    SAMPLING,
    SECOND_RESPONSE,
    Block,
    Reader,
    Rows,
    observed_key,
)
from semifunc.formula.scalars import ScalarVariable
from semifunc.formula.survey import Oddness, Sample, Survey
from semifunc.formula.tables import Table
from semifunc.formula.wrapping import CalledStep, Step, Unwrapper
from semifunc.transforms.derivative import Derivative
from semifunc.transforms.treatment import Treatment

CURVE_OPTIONS = ("grid", "domain", "gaps", "period")
MOST_TOO_SHORT = 0.2
"""The share of the rows that may be lost because their curves are too short to fill."""


@dataclass
class Training:
    """What terms may learn from: the survey's summaries, and its sample with treated curves."""

    table: Table
    reader: Reader
    survey: Survey
    sample: Sample
    treatments: dict[str, Treatment]
    block: Block
    count: float
    """The number of rows in the data, with any that are known for copies counted once."""

    def all_rows(self) -> Rows:
        """For a table in memory."""
        return self.table.over_rows(lambda rows: rows)

    @property
    def size(self) -> int:
        """The number of rows in `block`."""
        return len(self.sample)

    @property
    def is_partial(self) -> bool:
        """Whether the data have rows, and so perhaps shapes or values, that the sample lacks."""
        return self.size >= self.sample.size


@dataclass
class RawCurves:
    """A curve variable before its rows are read."""

    options: dict[str, Any]
    head: Curves
    """The curves of the table, or of its first partition."""
    coverage: Coverage


class Binder:
    def __init__(
        self, table: Table, scope: Scope, missing: str, curve_options: dict[str, dict[str, Any]]
    ) -> None:
        """`curve_options` are, by a curve's key, options beside those of the formula."""
        if not isinstance(scope, Mapping):
            raise SemifuncError(f"variables must be a dict, not {type(scope).__name__}.")
        self.table, self.scope, self._curve_options = table, scope, curve_options
        self.reader = Reader({}, {}, missing, weights_column=table.weights_column)
        self.codes: dict[str, Code] = {}
        self.steps: dict[str, list[Step]] = {}
        self.raw: dict[str, RawCurves] = {}
        self._is_curve = functools.cache(functools.partial(is_curve, table.head))
        is_column = functools.partial(has_column, table.head)
        self._unwrapper = Unwrapper(self._is_curve, is_column, scope)

    def names_curve(self, code: Code) -> bool:
        return self._unwrapper.names_curve(code)

    def scalar(self, code: Code, role: str, key: str | None = None) -> str:
        """Register an expression, and return its key in blocks of rows."""
        key = key or f"{role}: {code.text}"
        if key not in self.reader.scalars:
            with code.blamed():
                expression = Expression.bind(code, self.table.head, self.scope)
                for name in expression.columns:
                    if self._is_curve(name):
                        raise SemifuncError(f"{name!r} is a curve. Use it as f({name}).")
            self.reader.scalars[key] = ScalarVariable(expression, role)
            self.codes[key] = code
        return key

    def response(self, code: Code, role: str, paired: bool = False) -> None:
        """A `paired` response is a call with two columns."""
        if paired and (call := outer_call(code)):
            code, second = _two_columns(call)
            role = "number"
            self.scalar(second, "number", SECOND_RESPONSE)
        if self.names_curve(code):
            raise code.error("The response must be one number for each row, not a curve.")
        self.scalar(code, role, RESPONSE)

    def groups(self) -> None:
        name = "(groups)"  # an expression, and no likely column
        self.reader.scalars[GROUPS] = ScalarVariable(Expression(name, [name]), "group")
        self.codes[GROUPS] = Code(name, "groups=", 0, 7)

    def curve(self, code: Code, options: dict[str, Any]) -> str:
        """Register a curve with the options that decide how it is read."""
        (name, steps), head = self._unwrapper.unwrap(code), self.table.head
        if options.get("gaps") == "outside" and not all(step.is_local for step in steps):
            raise code.error(
                'This transform needs whole curves, which gaps="outside" does not give.'
            )
        if options.get("deriv"):
            steps.append(CalledStep(code, Derivative, [options["deriv"]], {}))
        if has_column(head, name) and not self._is_curve(name):
            with code.blamed():
                read_curve(head, name)
        options = {option: options[option] for option in CURVE_OPTIONS if option in options}
        key = f"curve: {name}" + (f" {len(self.reader.curves)}" if options or steps else "")
        if key not in self.reader.curves:
            self.steps[key] = steps
            options |= self._curve_options.get(key, {})
            with code.blamed():
                self.reader.curves[key] = self._new_curve(key, name, options)
        return key

    def _new_curve(self, key: str, name: str, options: dict[str, Any]) -> CurveVariable:
        head, grid = self.table.head, options.get("grid")
        check_whole_name(head, name)
        spelt, is_wide = read_curve(head, name, grid), not has_column(head, name)
        zone = spelt.zone if grid is None else zone_of(grid)
        self.table.found[key] = curves = as_observed(spelt, zone)
        if self.table.in_memory or is_wide:
            coverage = Coverage.of(curves)
        else:
            coverage = self.table.over_frames(functools.partial(_coverage, name, grid, zone))
        self.raw[key] = RawCurves(options, curves, coverage)
        without_grid = curves if grid is None else read_curve(head.iloc[:64], name)
        own_grid = getattr(without_grid, "has_own_grid", True)
        variable = CurveVariable.create(name, curves, coverage, options, own_grid, zone)
        variable.snaps = curves is not spelt and len(np.unique(spelt.points)) > len(coverage.points)
        if is_wide and grid is None and variable.rule.keeps_axis:
            variable.unit = curve_unit(head, name)
        return variable

    def survey(self, sample_size: int) -> Survey:
        """Read the rows, and settle each variable's kind."""
        survey = self._survey(sample_size)
        is_partial = survey.sample is not None and len(survey.sample) >= sample_size
        if is_partial and (oddness := Oddness.where_needed(survey, self.reader)):
            again = functools.partial(Survey.of, size=sample_size, oddness=oddness)
            survey = self.table.over_rows(again)
        if SAMPLING in survey.moments:
            self.reader.sampling_unit = survey.moments[SAMPLING].mean
            survey = self._survey(sample_size)
        return survey

    def training(self, survey: Survey) -> Training:
        """Settle the factors' levels, and learn to treat the curves."""
        _check_enough_rows(survey)
        assert survey.sample is not None
        for key in survey.levels:
            self.reader.scalars[key].take_levels(*survey.levels[key])
        if GROUPS in self.reader.scalars:
            _check_enough_groups(
                len(self.reader.scalars[GROUPS].levels), SAMPLING in survey.moments
            )
        block, treatments = survey.sample.block(self.reader), {}
        for key, curve in self.reader.curves.items():
            observed = block[observed_key(key)] = block[key]
            steps = [functools.partial(step.learn, curve.grid) for step in self.steps[key]]
            gaps = curve.rule(curve.grid, observed.values)
            treatments[key], block[key] = Treatment.learn(gaps, steps, *observed)
        parts = self.table, self.reader, survey, survey.sample
        return Training(*parts, treatments, block, survey.count)

    def _survey(self, sample_size: int) -> Survey:
        columns = self.table.complete_columns(self.reader)
        if all(map(len, columns.values())):
            for key, variable in self.reader.scalars.items():
                with self.codes[key].blamed():
                    variable.settle(columns)
        self.table.attach(self.reader)
        return self.table.over_rows(functools.partial(Survey.of, size=sample_size))


def _two_columns(call: Call) -> tuple[Code, Code]:
    """Those of `Surv(time, event)`, by position or by name, or those of `cbind()`."""
    unnamed = list(call.arguments)
    if len(unnamed) + len(call.options) != 2:
        raise call.code.error(f"{call.name}() takes two columns.")
    if call.name != "Surv":  # the names in R's cbind() are only labels
        first, second = *unnamed, *call.options.values()
        return first, second
    for name in call.options.keys() - {"time", "event"}:
        raise call.option_name(name).error("Surv() takes time and event.")
    time = call.options.get("time") or unnamed.pop(0)
    return time, call.options.get("event") or unnamed.pop(0)


def _check_enough_groups(count: int, is_survey: bool) -> None:
    """Surveys number their sampling units 1, 2 and seldom 3, anew in each stratum."""
    within = 'If they are numbered within strata, name both, as in groups=["stratum", "unit"].'
    if count < 3:
        raise SemifuncError(
            f"groups= needs at least 3 groups, and clustered errors need dozens. {within} If there "
            f"really are only {count}, put the column in the formula as a factor."
        )
    if is_survey and count < 6:
        warn(f"The survey has only {count} groups, so its errors are very uncertain. {within}")


def _check_enough_rows(survey: Survey) -> None:
    for name, lost in survey.too_short.items():
        if lost > MOST_TOO_SHORT * (survey.count + lost):
            raise SemifuncError(
                f"{lost} of {survey.count + lost} curves {name!r} span less than half the "
                'domain, which is too little to fill. Use gaps="outside" if they end where the '
                'observation ends, gaps="stretch" to compare them from start to end, '
                'gaps="sparse" to estimate the rest of each, domain= to fit a shorter range, '
                'or gaps="drop".'
            )
    if survey.count < 3:
        causes = "".join(f" {name!r} is missing in {n}." for name, n in survey.dropped.items())
        raise SemifuncError(f"There are too few complete rows to fit: {survey.count}.{causes}")


def _coverage(name: str, grid: Any, zone: str | None, frame: pd.DataFrame) -> Coverage:
    return Coverage.of(as_observed(read_curve(frame, name, grid), zone))
