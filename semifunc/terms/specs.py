"""From a parsed formula and a table to the specifications of its terms."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from semifunc.data.sources import SAMPLE_ROWS
from semifunc.data.times import refuse_times_as_digits
from semifunc.errors import SemifuncError, suggest
from semifunc.formula.binder import Binder, Training
from semifunc.formula.expression import option_value
from semifunc.formula.nesting import combined, nested_parts, with_outer_levels, with_strata_combined
from semifunc.formula.parse import Call, Code, Formula, parse
from semifunc.formula.reader import Reader
from semifunc.formula.safety import as_function
from semifunc.terms import options
from semifunc.terms.base import MOST_COLUMNS, Term, TermSpec
from semifunc.terms.design import Design
from semifunc.terms.parametric import Parametric

MOST_BY_LEVELS = 50
NOT_TERMS = ("offset", "strata")


def parse_formula(text: str) -> Formula:
    if not isinstance(text, str):
        raise SemifuncError(
            f"The formula must be text, such as 'y ~ f(x)', and come before the data; "
            f"this is a {type(text).__name__}."
        )
    formula = parse(text, frozenset([*NOT_TERMS, *(kind.call for kind in Term.kinds.values())]))
    return with_strata_combined(formula)


@dataclass
class DeclaredTerms:
    """A formula's terms, with the keys of their variables, before any row is read."""

    ordinary: list[tuple[str, ...]]
    offsets: list[str]
    specs: list[TermSpec]

    @property
    def sample_size(self) -> int:
        """The most rows that they learn from."""
        exact = any(spec.options.get("rank") == "full" for spec in self.specs)
        return MOST_COLUMNS + 1 if exact else SAMPLE_ROWS


def declare_terms(formula: Formula, binder: Binder) -> DeclaredTerms:
    """Register the terms' variables with `binder`."""
    ordinary = [tuple(binder.scalar(code, "either") for code in term) for term in formula.ordinary]
    offsets = [_offset(call, binder) for call in formula.calls if call.name == "offset"]
    calls = [call for call in formula.calls if call.name not in NOT_TERMS]
    specs = [_spec(call, binder) for call in with_outer_levels(calls)]
    if sum(spec.kind.is_error for spec in specs) > 1:
        raise SemifuncError("A model takes one ar1(). Its by= gives each subject a series.")
    return DeclaredTerms(ordinary, offsets, specs)


def bind_terms(declared: DeclaredTerms, training: Training) -> tuple[list[TermSpec], Design]:
    """The terms' specs for these data, and a design without them."""
    ordinary, reader = list(declared.ordinary), training.reader
    for spec in declared.specs:
        _check_times(spec, training)
    specs = [split for spec in declared.specs for split in _split_by(spec, reader, ordinary)]
    parametric, owner = Parametric.learn(ordinary, training), None
    specs = [spec for spec in specs if spec.options.get("rho") != 0]  # which declares independence
    if parametric.constant(training) is None:
        owner = next((n for n, s in enumerate(specs) if s.kind.centred and s.by is None), None)
        if owner is not None:
            parametric = Parametric.learn([(), *ordinary], training)
    _check_labels(specs, {product.label for product in parametric.products})
    if not specs and not parametric.names:
        raise SemifuncError("The formula has nothing to estimate.")
    constant = parametric.constant(training)

    def intercept(spec: TermSpec) -> np.ndarray | None:
        if spec.level is None:
            return constant if spec.by is None else None
        indicator = np.eye(1, len(reader.scalars[str(spec.by)].levels), spec.level)[0]
        return parametric.combination(spec.by, indicator, constant)

    specs = [replace(spec, intercept=intercept(spec), training=training) for spec in specs]
    return specs, Design(reader, training.treatments, parametric, declared.offsets, constant, owner)


def _offset(call: Call, binder: Binder) -> str:
    if len(call.arguments) != 1 or call.options:
        raise call.code.error("offset() takes one expression and no options.")
    return binder.scalar(call.arguments[0], "number")


def _check_times(spec: TermSpec, training: Training) -> None:
    """A cycle and a serial correlation need true distances, which 20210131 and 20210201 lack."""
    period = spec.get("period")
    periods = period if isinstance(period, list) else [period] * len(spec.inputs)
    for key, own_period in zip(spec.inputs, periods):
        variable = training.reader.scalars.get(key)
        if variable is None or variable.axis != "number" or not variable.is_column:
            continue
        if variable.role == "time" or (own_period and spec.kind.takes == "axis"):
            with spec.code.blamed():
                refuse_times_as_digits(variable.shown_name, variable.name, training.block[key])


def _spec(call: Call, binder: Binder) -> TermSpec:
    if not call.arguments:
        raise call.code.error(f"{call.name}() needs a column.")
    kinds = [kind for kind in Term.kinds.values() if kind.call == call.name]
    kinds = [kind for kind in kinds if kind.required <= call.options.keys()]
    kinds.sort(key=lambda kind: -len(kind.required))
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
        is_input = name in ("by", *kind.input_options)
        if not is_input and (value := option_value(code, binder.scope)) is not None:
            value = as_function(code.text, value) if callable(value) else value
            with code.blamed():
                values[name] = accepts[name](name, value)
    if kind.takes == "curve":
        curve, *others = sorted(call.arguments, key=lambda code: not binder.names_curve(code))
        inputs = [
            binder.curve(code, values)
            if code is curve or binder.names_curve(code)
            else binder.scalar(code, "number")
            for code in (curve, *others)
        ]
    else:
        inputs = [_scalar(code, binder, kind.takes) for code in call.arguments]
    label = f"{call.name}({', '.join(_shown(code, kind.takes) for code in call.arguments)})"
    for name in sorted(kind.input_options.keys() & call.options.keys()):
        inputs.append(_by(call.options[name], binder, kind.input_options[name]))
        label += f":{binder.reader.scalars[inputs[-1]].name}" * (name == "by")
    by = None if "by" in kind.input_options else call.options.get("by")
    key = _by(by, binder, "either") if by else None
    return TermSpec(kind, call.code, values.get("label", label), inputs, values, key)


def _by(code: Code, binder: Binder, role: str) -> str:
    if quoted := re.fullmatch(r"""(['"])(.*)\1""", code.text):
        code = replace(code, text=quoted[2] if quoted[2].isidentifier() else f"Q({code.text})")
    return _scalar(code, binder, role)


def _scalar(code: Code, binder: Binder, role: str) -> str:
    return binder.scalar(combined(nested_parts(code)) if role == "group" else code, role)


def _shown(code: Code, role: str) -> str:
    return "/".join(part.text for part in nested_parts(code)) if role == "group" else code.text


def _split_by(spec: TermSpec, reader: Reader, ordinary: list[tuple[str, ...]]) -> list[TermSpec]:
    """One for each level of a `by` factor, whose main effect joins `ordinary` if absent."""
    if spec.by is None:
        return [spec]
    by = reader.scalars[spec.by]
    if by.width:
        raise spec.code.error("by= must give one number or level for each row.")
    if not by.is_label:
        return [replace(spec, label=spec.options.get("label", f"{spec.label}:{by.name}"))]
    if len(by.levels) > MOST_BY_LEVELS:
        raise spec.code.error(
            f"by={by.name} has {len(by.levels):,} levels; the limit is {MOST_BY_LEVELS}. "
            "Merge levels, or fit them apart."
        )

    def factor(key: str) -> str:
        return re.sub(r"^C\((.*?)(,.*)?\)$", r"\1", reader.scalars[key].name)

    mains = [keys[0] for keys in ordinary if len(keys) == 1 and reader.scalars[keys[0]].is_label]
    main = next((key for key in mains if factor(key) == factor(str(spec.by))), spec.by)
    if main not in mains:
        ordinary.append((main,))
    return [
        replace(spec, label=f"{spec.label}:{by.name}[{level}]", by=main, level=number)
        for number, level in enumerate(reader.scalars[main].levels)
    ]


def _check_labels(specs: list[TermSpec], seen: set[str]) -> None:
    for spec in specs:
        if spec.label in seen:
            raise spec.code.error(
                f'Two terms have the label {spec.label!r}. Name one, as in label="season".'
            )
        seen.add(spec.label)
