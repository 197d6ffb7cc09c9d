"""From a formula and a table to a model that is ready to fit, with the data taken as given."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from semifunc.data.frames import is_dask
from semifunc.errors import SemifuncError, check_choice
from semifunc.families.base import Family
from semifunc.fitting import response as responses
from semifunc.fitting.passes import AllRows
from semifunc.fitting.state import ModelState
from semifunc.formula.binder import Binder, Training
from semifunc.formula.groups import Groups, LabelledGroups
from semifunc.formula.parse import outer_call
from semifunc.formula.reader import GROUPS, SAMPLING, STRATA, WEIGHTS
from semifunc.formula.survey import Survey
from semifunc.formula.tables import open_table
from semifunc.notes import Note
from semifunc.solver.criteria import REML
from semifunc.terms import options
from semifunc.terms.options import Settings
from semifunc.terms.specs import bind_terms, declare_terms, parse_formula

LEAST_GROUPS = 3


@dataclass
class Request:
    """What to read. The fields are the parameters of `sflm`, but for the last."""

    formula: str
    data: Any
    family: Any
    scale: float | None
    weights: Any
    sampling_weights: Any
    groups: Any
    missing: str
    variables: Mapping[str, Any]
    curve_options: dict[str, Settings] = field(default_factory=dict)
    """By a curve's key: options for reading it, beside those of the formula."""


class Reading:
    """A request, read in three stages: its variables, the `survey` of its rows, and the `model`.

    The last two wait until they are asked for, since a reading may be given up for another.
    """

    def __init__(self, request: Request) -> None:
        check_choice("missing", request.missing, ("drop", "raise"))
        self.request, self._formula = request, parse_formula(request.formula)
        response = self._formula.response
        call = outer_call(response)
        paired = call is not None and any(
            k.response_call == call.name for k in Family.kinds.values()
        )
        self._family = family = _family(request, call.name if call and paired else "")
        groups = None if request.groups is False else request.groups
        by_row = {WEIGHTS: request.weights, SAMPLING: request.sampling_weights, GROUPS: groups}
        table = open_table(request.data, by_row)
        self.binder = binder = Binder(
            table, request.variables, request.missing, request.curve_options
        )
        binder.response(response, family.response_role, paired)
        if paired and family.risk_sets:
            responses.refuse_events_in_words(binder)
        for strata in (call for call in self._formula.calls if call.name == "strata"):
            if family.is_rowwise or len(strata.arguments) != 1 or STRATA in binder.reader.scalars:
                raise strata.code.error(
                    "A model of Surv(time, event) takes one strata(), with one or more columns."
                )
            binder.scalar(strata.arguments[0], "label", STRATA)
        if groups is not None:
            binder.groups()
        self._terms = declare_terms(self._formula, binder)

    @cached_property
    def survey(self) -> Survey:
        return self.binder.survey(self._terms.sample_size)

    @cached_property
    def model(self) -> ModelState:
        survey = self.survey
        if survey.count:
            with self._formula.response.blamed():
                responses.settle_classes(self.binder, survey, self._family)
        training = self.binder.training(survey)
        terms, design = bind_terms(self._terms, training)
        with self._formula.response.blamed():
            family = self._family.prepared(responses.describe(training))
        sampling = training.survey.moments.get(SAMPLING)
        model = ModelState(
            training,
            AllRows.of(training.table, training, at_once=not family.is_rowwise),
            terms,
            family,
            REML(),
            replace(design, predictors=family.predictor_labels, n_shape=len(family.shape)),
            robustness=1.0 if sampling else 0.0,
            unequal_weights=1 + sampling.squares / sampling.count if sampling else 1.0,
            declares_serial_errors=any(call.name == "ar1" for call in self._formula.calls),
            warnings=responses.lost_censoring(training) if family.risk_sets else [],
        )
        if GROUPS in training.reader.scalars:
            groups = _given_groups(training)
            note = Note(f"Errors are clustered in {len(groups.sizes)} groups.", "groups")
            model = replace(model.with_groups(groups), notes=[note])
        training.table.release()
        return model


def _family(request: Request, response_call: str) -> Family:
    family = Family.of(request.family, response_call)
    if is_dask(request.data) and not family.is_rowwise:
        raise SemifuncError(
            f"The {family.title} family compares rows with each other, and needs a table in "
            "memory. Use data.compute(), or a sample of the rows."
        )
    if request.scale is None:
        return family
    return family.with_scale(options.positive("scale", request.scale))


def _given_groups(training: Training) -> Groups:
    count = len(training.reader.scalars[GROUPS].levels)
    if count < LEAST_GROUPS:
        raise SemifuncError(
            f"groups= needs at least {LEAST_GROUPS} groups, and clustered errors need dozens. For "
            f"{count}, put the column in the formula as a factor."
        )
    return LabelledGroups.of(training.table, GROUPS, count)
