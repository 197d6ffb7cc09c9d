"""Collects the variables that a formula's terms ask for, and learns them from the data."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.far import cell_limits
from semifunc.data.frames import has_column
from semifunc.data.layouts import check_whole_name, is_curve, read_curve
from semifunc.data.numbers import show_rows
from semifunc.data.resample import Coverage
from semifunc.data.times import zone_of
from semifunc.errors import SemifuncError
from semifunc.formula.curves import CurveVariable, as_observed
from semifunc.formula.expression import Expression, Scope, quoted_name
from semifunc.formula.parse import Code
from semifunc.formula.reader import RESPONSE, Reader
from semifunc.formula.sample import Oddness
from semifunc.formula.scalars import ScalarVariable
from semifunc.formula.survey import Survey
from semifunc.formula.tables import Table

CURVE_OPTIONS = ("grid", "domain", "deriv", "gaps", "period")


class Binder:
    def __init__(self, table: Table, scope: Scope, missing: str) -> None:
        if not isinstance(scope, Mapping):
            raise SemifuncError(f"variables must be a dict, not {type(scope).__name__}.")
        self.table, self.scope = table, scope
        self.reader = Reader({}, {}, missing)
        self.codes: dict[str, Code] = {}
        self.notes: list[str] = []

    def names_curve(self, code: Code) -> bool:
        name = quoted_name(code.text)
        return name is not None and is_curve(self.table.head, name)

    def scalar(self, code: Code, role: str, key: str | None = None) -> str:
        """Register an expression, and return its key in blocks of rows."""
        key = key or f"{role}: {code.text}"
        if key not in self.reader.scalars:
            with code.blamed():
                expression = Expression.bind(code, self.table.head, self.scope)
                for name in expression.columns:
                    if is_curve(self.table.head, name):
                        raise SemifuncError(f"{name!r} is a curve. Use it as f({name}).")
            self.reader.scalars[key] = ScalarVariable(expression, role)
            self.codes[key] = code
        return key

    def response(self, code: Code, role: str) -> None:
        if self.names_curve(code):
            raise code.error("The response must be one number for each row, not a curve.")
        self.scalar(code, role, RESPONSE)

    def curve(self, code: Code, options: dict[str, Any]) -> str:
        """Register a curve with the options that decide how it is read."""
        name, head = quoted_name(code.text), self.table.head
        if name is None:
            raise code.error("A curve is given by its name. Transform it in the DataFrame first.")
        if has_column(head, name) and not is_curve(head, name):
            with code.blamed():
                read_curve(head, name)
        options = {option: options[option] for option in CURVE_OPTIONS if option in options}
        key = f"curve: {name}" + (f" {len(self.reader.curves)}" if options else "")
        if key not in self.reader.curves:
            with code.blamed():
                check_whole_name(head, name)
                curves = read_curve(head, name, options.get("grid"))
                zone = curves.zone if "grid" not in options else zone_of(options["grid"])
                curves = self.table.found[key] = as_observed(curves, zone)
                own_grid = _has_own_grid(head, name, curves, "grid" in options)
                coverage = Coverage.of(curves)
                if not self.table.in_memory and has_column(head, name):
                    survey = functools.partial(_coverage, name, options.get("grid"), zone)
                    coverage = self.table.over_frames(survey)
                self.reader.curves[key] = CurveVariable.create(
                    name, curves, coverage, options, own_grid, zone
                )
        return key

    def finish(self, sample_size: int) -> Survey:
        """Read the data, and settle each variable's kind and levels."""
        survey = self._survey(sample_size)
        is_partial = survey.sample is not None and len(survey.sample) >= sample_size
        if is_partial and (oddness := Oddness.where_needed(survey.sample, self.reader)):
            again = functools.partial(Survey.of, size=sample_size, oddness=oddness)
            survey = self.table.over_rows(again)
        while self._fence_slips(survey):
            survey = self._survey(sample_size)
        self.table.release()
        for name, lost in survey.too_short.items():
            if lost > (survey.count + lost) / 5:
                raise SemifuncError(
                    f"{lost} of {survey.count + lost} curves {name!r} span less than half the "
                    'domain, which is too little to fill. Use gaps="outside" if they end where the '
                    'observation ends, domain= to fit a shorter range, or gaps="drop".'
                )
        if survey.count < 3:
            causes = "".join(f" {name!r} is missing in {n}." for name, n in survey.dropped.items())
            raise SemifuncError(f"There are too few complete rows to fit: {survey.count}.{causes}")
        for key in survey.levels:
            self.reader.scalars[key].take_levels(*survey.levels[key])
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
        for key, curve in self.reader.curves.items():
            if sample is None or not (limits := cell_limits(sample.values[key])):
                continue
            values = sample.values[key]
            row, column = np.nonzero((values < limits[0]) | (values > limits[1]))
            self.notes.append(
                f"The curve {curve.name} has values far from all its others, such as "
                f"{values[row[0], column[0]]:.8g} at {curve.grid.show(column[0])}, in "
                f"{show_rows(sample.index[np.unique(row)])}. They were taken for missing."
            )
            curve.limits = [max(curve.limits[0], limits[0]), min(curve.limits[1], limits[1])]
            found = True
        return found


def _has_own_grid(head: pd.DataFrame, name: str, curves: Any, overridden: bool) -> bool:
    return getattr(read_curve(head.iloc[:64], name) if overridden else curves, "has_own_grid", True)


def _coverage(name: str, grid: Any, zone: str | None, frame: pd.DataFrame) -> Coverage:
    return Coverage.of(as_observed(read_curve(frame, name, grid), zone))
