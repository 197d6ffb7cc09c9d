"""A parsed formula, bound to data: the plans of its terms, from which designs are built."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from semifunc.data.gaps import CurveSpace
from semifunc.data.sources import SAMPLE_ROWS
from semifunc.errors import SemifuncError, suggest
from semifunc.formula.binder import Binder
from semifunc.formula.expression import Scope, option_value
from semifunc.formula.parse import Call, Code, Formula, parse
from semifunc.formula.reader import RESPONSE, Reader
from semifunc.formula.safety import as_function
from semifunc.formula.survey import Survey
from semifunc.formula.tables import Table
from semifunc.terms import options
from semifunc.terms.base import MOST_COLUMNS, Plan, Term, Training, term_kinds
from semifunc.terms.design import Design, complete_curves
from semifunc.terms.parametric import Parametric

MOST_BY_LEVELS = 50


def parse_formula(text: str) -> Formula:
    if not isinstance(text, str):
        raise SemifuncError(
            f"The formula must be text, such as 'y ~ f(x)', and come before the data; "
            f"this is a {type(text).__name__}."
        )
    return parse(text, frozenset(["offset", *(kind.call for kind in term_kinds())]))


@dataclass
class Blueprint:
    training: Training
    plans: list[Plan]
    frame: Design
    """A design that has everything but its terms."""

    @classmethod
    def bind(
        cls, formula: Formula, table: Table, scope: Scope, missing: str, response_role: str
    ) -> Blueprint:
        binder = Binder(table, scope, missing)
        binder.response(formula.response, response_role)
        ordinary = [
            tuple(binder.scalar(code, "either") for code in term) for term in formula.ordinary
        ]
        offsets = [_offset(call, binder) for call in formula.calls if call.name == "offset"]
        plans = [_plan(call, binder) for call in formula.calls if call.name != "offset"]
        exact = any(plan.options.get("rank") == "full" for plan in plans)
        survey = binder.finish(MOST_COLUMNS + 1 if exact else SAMPLE_ROWS)
        reader = binder.reader
        plans = [split for plan in plans for split in _split_by(plan, reader, ordinary)]

        assert survey.sample is not None
        block = survey.sample.block(reader)
        spaces = {
            key: CurveSpace(curve.grid, curve.gaps, curve.deriv, block[key].values)
            for key, curve in reader.curves.items()
        }
        size = len(survey.sample)
        training = Training(
            reader,
            survey,
            complete_curves(block, spaces),
            size,
            _distinct_count(survey, reader),
            binder.notes,
        )
        parametric = Parametric.learn(ordinary, training)
        owner = None
        if parametric.constant(training) is None:
            owner = next((n for n, p in enumerate(plans) if p.kind.centred and p.by is None), None)
            if owner is not None:
                parametric = Parametric.learn([(), *ordinary], training)
        _check_labels(plans, {product.label for product in parametric.products})
        for variable in reader.scalars.values():
            variable.contrast = None
        if not plans and not parametric.names:
            raise SemifuncError("The formula has nothing to estimate.")
        constant = parametric.constant(training)
        hosts = [constant if plan.by is None else None for plan in plans]
        for number, plan in enumerate(plans):
            if plan.level is not None:
                indicator = np.eye(1, len(reader.scalars[str(plan.by)].levels), plan.level)[0]
                hosts[number] = parametric.combination(plan.by, indicator, constant)
        plans = [replace(plan, absorbed=host is not None) for plan, host in zip(plans, hosts)]
        return cls(
            training, plans, Design(reader, spaces, parametric, [], offsets, constant, hosts, owner)
        )

    def design(self, terms: list[Term]) -> Design:
        design = replace(self.frame, terms=terms)
        if design.dense_width > 1.5 * MOST_COLUMNS:
            raise SemifuncError(
                f"The model needs {design.dense_width:,} columns; the limit is "
                f"{1.5 * MOST_COLUMNS:,.0f}. Lower rank=, or use fewer by= levels or re() terms."
            )
        return design


def _offset(call: Call, binder: Binder) -> str:
    if len(call.arguments) != 1 or call.options:
        raise call.code.error("offset() takes one expression and no options.")
    return binder.scalar(call.arguments[0], "number")


def _plan(call: Call, binder: Binder) -> Plan:
    if not call.arguments:
        raise call.code.error(f"{call.name}() needs a column.")
    kinds = [kind for kind in term_kinds() if kind.call == call.name]
    has_curve = len(kinds) > 1 and any(map(binder.names_curve, call.arguments))
    kind = next((kind for kind in kinds if (kind.takes == "curve") == has_curve), kinds[0])
    if len(call.arguments) > 1 and not kind.several_arguments:
        what = "one curve" if kind.takes == "curve" else "one column"
        raise call.arguments[1].error(f"Here {call.name}() takes {what}, and options by name.")
    if len({code.text for code in call.arguments}) < len(call.arguments):
        raise call.code.error("A column is given twice.")

    accepts = {**kind.accepts, "label": options.text}
    values = {}
    for name, code in call.options.items():
        if name not in accepts:
            if name == "bs" and code.text[1:-1] == "re":
                raise call.code.error(f"Write a random intercept as re({call.arguments[0].text}).")
            meant = {"k": "rank", "bs": "kernel", "sp": "lam", "m": "order"}.get(name, name)
            raise call.option_name(name).error(
                f"{call.name}() has no option {name!r}.{suggest(meant, accepts)}"
            )
        if name != "by" and (value := option_value(code, binder.scope)) is not None:
            value = as_function(code.text, value) if callable(value) else value
            with code.blamed():
                values[name] = accepts[name](name, value)
    if kind.takes == "curve":
        inputs = [binder.curve(call.arguments[0], values)]
    else:
        inputs = [binder.scalar(code, kind.takes) for code in call.arguments]
    by = call.options.get("by")
    label = values.get("label", f"{call.name}({', '.join(code.text for code in call.arguments)})")
    return Plan(kind, call.code, label, inputs, values, _by(by, binder) if by else None)


def _by(code: Code, binder: Binder) -> str:
    if quoted := re.fullmatch(r"""(['"])(.*)\1""", code.text):
        code = replace(code, text=quoted[2] if quoted[2].isidentifier() else f"Q({code.text})")
    return binder.scalar(code, "either")


def _split_by(plan: Plan, reader: Reader, ordinary: list[tuple[str, ...]]) -> list[Plan]:
    """One plan for each level of a `by` factor, whose main effect joins `ordinary` if absent."""
    if plan.by is None:
        return [plan]
    by = reader.scalars[plan.by]
    if by.width:
        raise plan.code.error("by= must give one number or level for each row.")
    if not by.is_label:
        return [replace(plan, label=plan.options.get("label", f"{plan.label}:{by.name}"))]
    if len(by.levels) > MOST_BY_LEVELS:
        raise plan.code.error(
            f"by={by.name} has {len(by.levels):,} levels; the limit is {MOST_BY_LEVELS}. "
            "Merge levels, or fit them apart."
        )

    def factor(key: str) -> str:
        return re.sub(r"^C\((.*?)(,.*)?\)$", r"\1", reader.scalars[key].name)

    mains = [keys[0] for keys in ordinary if len(keys) == 1 and reader.scalars[keys[0]].is_label]
    main = next((key for key in mains if factor(key) == factor(str(plan.by))), plan.by)
    if main not in mains:
        ordinary.append((main,))
    return [
        replace(plan, label=f"{plan.label}:{by.name}[{level}]", by=main, level=number)
        for number, level in enumerate(reader.scalars[main].levels)
    ]


def _check_labels(plans: list[Plan], seen: set[str]) -> None:
    for plan in plans:
        if plan.label in seen:
            raise plan.code.error(
                f'Two terms have the label {plan.label!r}. Give one a label="...".'
            )
        seen.add(plan.label)


def _distinct_count(survey: Survey, reader: Reader) -> float:
    """The number of rows, with copies (as from a bootstrap) counted once.

    Equal rows are coincidences, and all count, when covariates often recur with another response
    or when both take few values.
    """
    sample = survey.sample
    assert sample is not None
    rows = sample.copies.sum()
    if rows == len(sample):
        return survey.count
    counts = np.unique(sample.values[RESPONSE], return_counts=True)[1]
    own_pattern = len(np.unique(sample.patterns)) / len(sample)
    rich = reader.curves or len(counts) > 10
    if own_pattern >= (0.75 if rich else 0.97) and (rich or 15 < counts.max() < 0.9 * len(sample)):
        return survey.count * len(sample) / rows
    return survey.count
