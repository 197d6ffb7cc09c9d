"""Collects the variables that a formula's terms ask for, and learns them from the data."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.frames import has_column
from semifunc.data.grid import Grid
from semifunc.data.layouts import check_whole_name, curve_unit, is_curve, read_curve
from semifunc.data.resample import Coverage, Curves
from semifunc.data.times import zone_of
from semifunc.errors import SemifuncError, suggest
from semifunc.formula.curves import CurveVariable, as_observed
from semifunc.formula.expression import Expression, Scope, option_value, quoted_name
from semifunc.formula.parse import Code, outer_call
from semifunc.formula.reader import (
    GROUPS,
    RESPONSE,
    SAMPLING,
    SECOND_RESPONSE,
    Block,
    Reader,
    observed_key,
)
from semifunc.formula.scalars import ScalarVariable
from semifunc.formula.survey import Oddness, Sample, Survey
from semifunc.formula.tables import Table
from semifunc.state import Array
from semifunc.transforms.derivative import Derivative
from semifunc.transforms.treatment import Transform, Treatment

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


@dataclass
class _Step:
    code: Code
    kind: type[Transform]
    arguments: list[Any]
    options: dict[str, Any]

    def learn(self, grid: Grid, curves: Array) -> Transform:
        with self.code.blamed():
            try:
                call = self.code.text.partition("(")[0].strip()
                return self.kind.called(call, curves, grid, *self.arguments, **self.options)
            except TypeError as error:
                cause = str(error).rpartition("() ")[2]
                raise SemifuncError(f"This transform's options are wrong: {cause}.") from None


class Binder:
    def __init__(
        self, table: Table, scope: Scope, missing: str, curve_options: dict[str, dict[str, Any]]
    ) -> None:
        """`curve_options` are, by a curve's key, options beside those of the formula."""
        if not isinstance(scope, Mapping):
            raise SemifuncError(f"variables must be a dict, not {type(scope).__name__}.")
        self.table, self.scope, self._curve_options = table, scope, curve_options
        self.reader = Reader({}, {}, missing)
        self.codes: dict[str, Code] = {}
        self.steps: dict[str, list[_Step]] = {}
        self.raw: dict[str, RawCurves] = {}
        self._is_curve = functools.cache(functools.partial(is_curve, table.head))

    def names_curve(self, code: Code) -> bool:
        while (call := outer_call(code)) and call.name in Transform.kinds and call.arguments:
            code = call.arguments[0]
        name = quoted_name(code.text)
        return name is not None and self._is_curve(name)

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
            parts = [*call.arguments, *call.options.values()]
            if len(parts) != 2 or not set(call.options) <= {"event"}:
                raise code.error(f"{call.name}() takes two columns.")
            self.scalar(parts[1], "number", SECOND_RESPONSE)
            code, role = parts[0], "number"
        if self.names_curve(code):
            raise code.error("The response must be one number for each row, not a curve.")
        self.scalar(code, role, RESPONSE)

    def groups(self) -> None:
        name = "(groups)"  # an expression, and no likely column
        self.reader.scalars[GROUPS] = ScalarVariable(Expression(name, [name]), "group")
        self.codes[GROUPS] = Code(name, "groups=", 0, 7)

    def curve(self, code: Code, options: dict[str, Any]) -> str:
        """Register a curve with the options that decide how it is read."""
        (inner, steps), head = self._unwrap(code), self.table.head
        if (name := quoted_name(inner.text)) is None:
            raise code.error(
                "A curve is given by its name, which may be wrapped in transforms."
                + suggest(inner.text.partition("(")[0], Transform.kinds)
            )
        if options.get("gaps") == "outside" and not all(step.kind.is_local for step in steps):
            raise code.error(
                'This transform needs whole curves, which gaps="outside" does not give.'
            )
        if options.get("deriv"):
            steps.append(_Step(code, Derivative, [options["deriv"]], {}))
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

    def _unwrap(self, code: Code) -> tuple[Code, list[_Step]]:
        """What stands inside any transforms, and those, the innermost first."""
        call = outer_call(code)
        if call is None or call.name not in Transform.kinds or not call.arguments:
            return code, []
        inner, steps = self._unwrap(call.arguments[0])
        arguments = [option_value(part, self.scope) for part in call.arguments[1:]]
        options = {name: option_value(part, self.scope) for name, part in call.options.items()}
        return inner, [*steps, _Step(code, Transform.kinds[call.name], arguments, options)]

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
