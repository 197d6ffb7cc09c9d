"""Collects the variables that a formula's terms ask for, and learns them from the data."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import pandas as pd

from semifunc.data.frames import has_column
from semifunc.data.layouts import is_curve, read_curve
from semifunc.data.resample import Coverage
from semifunc.errors import SemifuncError
from semifunc.formula.curves import CurveVariable
from semifunc.formula.expression import Expression, Scope, quoted_name
from semifunc.formula.parse import Code
from semifunc.formula.reader import RESPONSE, Reader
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
                curves = self.table.found[key] = read_curve(head, name, options.get("grid"))
                own_grid = _has_own_grid(head, name, curves, "grid" in options)
                coverage = Coverage.of(curves)
                if not self.table.in_memory and has_column(head, name):
                    survey = functools.partial(_coverage, name, options.get("grid"))
                    coverage = self.table.over_frames(survey)
                self.reader.curves[key] = CurveVariable.create(
                    name, curves, coverage, options, own_grid
                )
        return key

    def finish(self, sample_size: int) -> Survey:
        """Read the data, and settle each variable's kind and levels."""
        columns = self.table.complete_columns(self.reader)
        if all(map(len, columns.values())):
            for key, variable in self.reader.scalars.items():
                with self.codes[key].blamed():
                    variable.settle(columns)
        self.table.attach(self.reader)
        survey = self.table.over_rows(functools.partial(Survey.of, size=sample_size))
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
            self.reader.scalars[key].levels = survey.ordered_levels(key)
            self.reader.scalars[key].check_levels()
        return survey


def _has_own_grid(head: pd.DataFrame, name: str, curves: Any, overridden: bool) -> bool:
    return getattr(read_curve(head.iloc[:64], name) if overridden else curves, "has_own_grid", True)


def _coverage(name: str, grid: Any, frame: pd.DataFrame) -> Coverage:
    return Coverage.of(read_curve(frame, name, grid))
