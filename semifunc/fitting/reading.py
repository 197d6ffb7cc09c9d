"""From a formula and a table to a model that is ready to fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from semifunc import progress
from semifunc.data.frames import is_dask
from semifunc.errors import SemifuncError, check_choice, checks_keywords
from semifunc.families.base import Family, Response
from semifunc.fitting.passes import AllRows
from semifunc.fitting.state import ModelState
from semifunc.formula.binder import Binder, Training
from semifunc.formula.expression import caller_scope
from semifunc.formula.parse import outer_call
from semifunc.formula.reader import GROUPS, RESPONSE, SAMPLING, SECOND_RESPONSE, STRATA, WEIGHTS
from semifunc.formula.replicates import Groups, find_groups, given_groups
from semifunc.formula.tables import open_table
from semifunc.solver.criteria import REML
from semifunc.terms import options
from semifunc.terms.base import TermSpec
from semifunc.terms.specs import bind_terms, declare_terms, parse_formula

LEAST_GROUPS = 3


@checks_keywords
def read_model(
    formula: str,
    data: Any,
    family: Any = None,
    scale: float | None = None,
    weights: Any = None,
    sampling_weights: Any = None,
    groups: Any = None,
    missing: str = "drop",
    variables: Mapping[str, Any] | None = None,
) -> ModelState:
    """The parameters are those of `sflm`."""
    check_choice("missing", missing, ("drop", "raise"))
    parsed = parse_formula(formula)
    call = outer_call(parsed.response)
    paired = call is not None and any(k.response_call == call.name for k in Family.kinds.values())
    family = Family.of(family, call.name if call and paired else "")
    if is_dask(data) and not family.is_rowwise:
        raise SemifuncError(
            f"The {family.title} family compares rows with each other, and needs a table in "
            "memory. Use data.compute(), or a sample of the rows."
        )
    if scale is not None:
        family = family.with_scale(options.positive("scale", scale))
    with progress.task("Reading"):
        given = None if groups is False else groups
        table = open_table(data, {WEIGHTS: weights, SAMPLING: sampling_weights, GROUPS: given})
        binder = Binder(table, caller_scope() if variables is None else variables, missing)
        binder.response(parsed.response, family.response_role, paired)
        for strata in (call for call in parsed.calls if call.name == "strata"):
            if family.is_rowwise or len(strata.arguments) != 1 or STRATA in binder.reader.scalars:
                raise strata.code.error(
                    "A model of Surv(time, event) takes one strata(), of one column."
                )
            binder.scalar(strata.arguments[0], "label", STRATA)
        if given is not None:
            binder.groups()
        declared = declare_terms(parsed, binder)
        training = binder.finish(declared.sample_size)
        terms, design = bind_terms(declared, training)
        with parsed.response.blamed():
            family = family.prepared(_response(training))
        found, terms = (None, terms) if groups is False else _groups(training, terms, family)
    sampling = training.survey.moments.get(SAMPLING)
    return ModelState(
        training,
        AllRows.of(table, training, at_once=not family.is_rowwise),
        terms,
        family,
        REML(),
        replace(design, predictors=family.predictor_labels, n_shape=len(family.shape)),
        found,
        robustness=1.0 if sampling else found.share if found else 0.0,
        unequal_weights=1 + sampling.squares / sampling.count if sampling else 1.0,
        may_be_serial=groups is not False and not any(call.name == "ar1" for call in parsed.calls),
    )


def _response(training: Training) -> Response:
    variable, moments = training.reader.scalars[RESPONSE], training.survey.moments.get(RESPONSE)
    top, block = len(variable.levels) - 1, training.block
    low, high, mean = (moments.low, moments.high, moments.mean) if moments else (0, top, top / 2)
    weights = block[WEIGHTS] / block.get(SAMPLING, 1.0) if WEIGHTS in block else None
    response = Response(variable.name, variable.levels, low, high, mean, block, weights)
    if other := training.survey.moments.get(SECOND_RESPONSE):
        response.second, response.second_total = (other.low, other.high), other.mean * other.count
    return response


def _groups(
    training: Training, terms: list[TermSpec], family: Family
) -> tuple[Groups | None, list[TermSpec]]:
    """The groups, and the terms without any `re()` that really names them."""
    scalars, note = training.reader.scalars, ""
    key = GROUPS if GROUPS in scalars else None
    constant = [spec for spec in terms if _holds_one_response(spec, training)]
    if constant:
        keys = [spec.inputs[0] for spec in constant]
        coarsest = min(keys, key=lambda key: len(scalars[key].levels))
        key, name = key or coarsest, scalars[coarsest].name
        terms = [spec for spec in terms if spec not in constant]
        note = (
            f"The response is constant within each level of {name}, so {constant[0].label} would "
            f"fit it exactly. It was left out, and {len(scalars[key].levels)} groups were used, as "
            "with groups=."
        )
    if key is None:
        may_repeat = training.copy_belief or training.may_have_scans
        return find_groups(training) if may_repeat else None, terms
    if len(scalars[key].levels) < LEAST_GROUPS:
        raise SemifuncError(
            f"groups= needs at least {LEAST_GROUPS} groups, and clustered errors need dozens. For "
            f"{len(scalars[key].levels)}, put the column in the formula as a factor."
        )
    return given_groups(training.table, key, len(scalars[key].levels), note), terms


def _holds_one_response(spec: TermSpec, training: Training) -> bool:
    """Whether this is a random intercept whose levels have several rows, and one response each."""
    if spec.kind.takes != "group" or spec.by is not None or "lam" in spec.options:
        return False
    codes, response = training.block[spec.inputs[0]], training.block[RESPONSE]
    levels = len(np.unique(codes))
    repeats = training.sample.copies.sum() - levels
    enough = repeats >= max(10, levels / 4 * (not training.is_partial)) and levels >= LEAST_GROUPS
    return enough and len(np.unique(codes + 1j * response)) == levels
