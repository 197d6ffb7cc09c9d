"""Collects the variables that a formula's terms ask for, and learns them from the data."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.far import FAR, cell_limits
from semifunc.data.frames import has_column
from semifunc.data.grid import Grid
from semifunc.data.layouts import check_whole_name, curve_unit, is_curve, read_curve
from semifunc.data.numbers import show_rows
from semifunc.data.resample import Coverage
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
LEAST_TIMES = 40


@dataclass
class Training:
    """What terms may learn from: the survey's summaries, and its sample with treated curves."""

    table: Table
    reader: Reader
    survey: Survey
    sample: Sample
    treatments: dict[str, Treatment]
    block: Block
    notes: list[str]

    @property
    def size(self) -> int:
        """The number of rows in `block`."""
        return len(self.sample)

    @property
    def is_partial(self) -> bool:
        """Whether the data have rows, and so perhaps shapes or values, that the sample lacks."""
        return self.size >= self.sample.size

    @cached_property
    def count(self) -> float:
        """The number of rows in the data, with copies counted once."""
        return self.survey.count * (self.size / self.sample.copies.sum()) ** self.copy_belief

    @cached_property
    def copy_belief(self) -> float:
        """Equal rows are coincidences as far as covariates also recur with another response."""
        if self.sample.copies.sum() == self.size:
            return 0.0
        counts = np.unique(self.block[RESPONSE], return_counts=True)[1]
        own_pattern = len(np.unique(self.sample.patterns)) / self.size
        if self.treatments or len(counts) > 10:
            return float(np.interp(own_pattern, [0.5, 0.85], [0, 1]))
        rarer = self.size - counts.max()
        return float(np.interp(own_pattern, [0.8, 0.98], [0, 1])) * min(rarer / 15, 1.0)

    @cached_property
    def may_have_scans(self) -> bool:
        """Whether there are curves, and rows that share a response."""
        ordered = np.sort(self.block[RESPONSE])
        return bool(self.treatments and self.size >= 12 and (ordered[1:] == ordered[:-1]).any())

    def time_indices(self, ignored: list[str]) -> list[list[str]]:
        """The key of each time, with that of a factor if each of its levels has a series."""
        keys = [key for key in self.reader.scalars if not key.startswith(RESPONSE)]
        factors, found = [key for key in keys if self.reader.scalars[key].is_label], []
        for key in keys if self.size >= LEAST_TIMES else ():
            if key not in self.survey.moments or key in ignored:
                continue
            axis, values = self.reader.scalars[key].axis, self.block[key]
            is_time = axis == "date" or (axis == "hours" and np.ptp(values) > 24)
            steps = np.diff(np.sort(values))
            if steps.all() and (is_time or self.survey.moments[key].fill_lattice(steps)):
                found.append([key])
            elif is_time:
                places = ((k, np.unique(self.block[k] + 1j * values)) for k in factors)
                found.append([key, *[k for k, own in places if len(own) == self.size][:1]])
        return found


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
    def __init__(self, table: Table, scope: Scope, missing: str) -> None:
        if not isinstance(scope, Mapping):
            raise SemifuncError(f"variables must be a dict, not {type(scope).__name__}.")
        self.table, self.scope = table, scope
        self.reader = Reader({}, {}, missing)
        self.codes: dict[str, Code] = {}
        self.steps: dict[str, list[_Step]] = {}
        self.notes: list[str] = []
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

    def finish(self, sample_size: int) -> Training:
        """Read the data, settle each variable's kind and levels, and learn to treat the curves."""
        survey = self._checked_survey(sample_size)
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
        return Training(*parts, treatments, block, self.notes)

    def _checked_survey(self, sample_size: int) -> Survey:
        survey = self._survey(sample_size)
        is_partial = survey.sample is not None and len(survey.sample) >= sample_size
        if is_partial and (oddness := Oddness.where_needed(survey, self.reader)):
            again = functools.partial(Survey.of, size=sample_size, oddness=oddness)
            survey = self.table.over_rows(again)
        if SAMPLING in survey.moments:
            self.reader.sampling_unit = survey.moments[SAMPLING].mean
            survey = self._survey(sample_size)
        while self._fence_slips(survey):
            survey = self._survey(sample_size)
        self.table.release()
        for name, lost in survey.too_short.items():
            if lost > (survey.count + lost) / 5:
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
        return survey

    def _survey(self, sample_size: int) -> Survey:
        columns = self.table.complete_columns(self.reader)
        if all(map(len, columns.values())):
            for key, variable in self.reader.scalars.items():
                with self.codes[key].blamed():
                    variable.settle(columns)
        self.table.attach(self.reader)
        return self.table.over_rows(functools.partial(Survey.of, size=sample_size))

    def _fence_slips(self, survey: Survey) -> bool:
        """Have far values in curves read as missing. Whether there were any."""
        found, sample = False, survey.sample
        if sample is None:
            return False
        for key, curve in self.reader.curves.items():
            values = sample.values[key]
            least, most = (float(end.reduce(values, axis=None)) for end in (np.fmin, np.fmax))
            curve.usual = [least - FAR * (most - least), most + FAR * (most - least)]
            if not (limits := cell_limits(values, least, most)):
                continue
            row, column = np.nonzero((values < limits[0]) | (values > limits[1]))
            self.notes.append(
                f"The curve {curve.name} has values far from all its others, such as "
                f"{values[row[0], column[0]]:.8g} at {curve.grid.show(column[0])}, in "
                f"{show_rows(sample.index[np.unique(row)])}. They were taken for missing."
            )
            curve.limits = [max(curve.limits[0], limits[0]), min(curve.limits[1], limits[1])]
            found = True
        return found


def _coverage(name: str, grid: Any, zone: str | None, frame: pd.DataFrame) -> Coverage:
    return Coverage.of(as_observed(read_curve(frame, name, grid), zone))
