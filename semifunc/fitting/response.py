"""What a family must know of its response's column, and what cannot be meant by it."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.frames import content_kind, get_column
from semifunc.errors import SemifuncError
from semifunc.families.base import Family, Response
from semifunc.formula.binder import Binder, Training
from semifunc.formula.reader import RESPONSE, SAMPLING, SECOND_RESPONSE, WEIGHTS
from semifunc.formula.survey import Survey
from semifunc.notes import Note


def describe(training: Training) -> Response:
    variable, moments = training.reader.scalars[RESPONSE], training.survey.moments.get(RESPONSE)
    top, block = len(variable.levels) - 1, training.block
    low, high, mean = (moments.low, moments.high, moments.mean) if moments else (0, top, top / 2)
    weights = block[WEIGHTS] / block.get(SAMPLING, 1.0) if WEIGHTS in block else None
    response = Response(variable.name, variable.levels, low, high, mean, block, weights)
    if other := training.survey.moments.get(SECOND_RESPONSE):
        response.second, response.second_total = (other.low, other.high), other.mean * other.count
    return response


def _column(binder: Binder, key: str) -> pd.Series | None:
    """None for an expression."""
    variable = binder.reader.scalars[key]
    return get_column(binder.table.head, variable.shown_name) if variable.is_column else None


def refuse_events_in_words(binder: Binder) -> None:
    """Only the user knows which word is the event."""
    column = _column(binder, SECOND_RESPONSE)
    if column is None or content_kind(column) != "label":
        return
    words = [value for value in column.dropna().unique() if isinstance(value, str)]
    if words and _by_value(words) is None:
        time, event = (binder.reader.scalars[key].name for key in (RESPONSE, SECOND_RESPONSE))
        choices = " or ".join(f"Surv({time}, {event} == {word!r})" for word in sorted(words)[:3])
        raise binder.codes[SECOND_RESPONSE].error(
            f"{event} holds words. Say which of them is the event, as in {choices}."
        )


def settle_classes(binder: Binder, survey: Survey, family: Family) -> None:
    """Put an ordinal response's classes in order, and refuse a coding that no family follows."""
    variable = binder.reader.scalars[RESPONSE]
    if variable.contrast is not None:
        raise SemifuncError(
            "A response takes no contrast. Its first class is the reference, so list that first, "
            "as in C(y, levels=[...])."
        )
    if not family.needs_order or variable.unused:  # the latter are those of C(y, levels=)
        return
    used, declared = survey.levels[RESPONSE]
    if not any(isinstance(level, str | bytes) for level in used):
        return
    if declared is not None:
        # astype("category") sorts by spelling too, which declares nothing.
        column = _column(binder, RESPONSE)
        is_unordered = column is not None and not getattr(column.dtype, "ordered", True)
        if not (is_unordered and declared == sorted(declared, key=str)):
            return
    if (order := _by_value(list(used))) is None:
        raise SemifuncError(
            f"The classes of {variable.name} are words, {sorted(used, key=str)[:6]}, whose order "
            f"is not known. Give it from the lowest up, as in C({variable.name}, levels=[...]), or "
            "make the column an ordered pd.Categorical."
        )
    survey.levels[RESPONSE] = used, order


def _by_value(labels: list[Any]) -> list[Any] | None:
    """Sorted, if they are distinct numbers or the text of such."""
    with suppress(TypeError, ValueError):
        values = np.array([float(label) for label in labels])
        if np.isfinite(values).all() and len(np.unique(values)) == len(values):
            return [labels[place] for place in np.argsort(values)]
    return None


def lost_censoring(training: Training) -> list[Note]:
    """A table often has a time, or an event, only for those who had the event."""
    survey = training.survey
    if survey.moments[SECOND_RESPONSE].low == 0:
        return []
    variables = (training.reader.scalars[key] for key in (RESPONSE, SECOND_RESPONSE))
    names = [name for variable in variables for name in variable.expression.columns]
    for name in names:
        if len(rows := survey.dropped_rows.get(name, ())):
            text = (
                f"No censored row is left, after dropping the {len(rows)} in which {name} is "
                "missing. If those had no event, the fit is biased: give each the time at which it "
                "was last seen, and an event of 0."
            )
            return [Note(text, "dropped", pd.Index(rows))]
    return []
