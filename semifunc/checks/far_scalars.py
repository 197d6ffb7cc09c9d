"""Far values of a smooth's scalar.

A smooth that must reach one carries its last slope across the empty stretch, and spends its
resolution there. The proposal is to give such rows a level of their own, joined to the others by a
straight line. They stay in the fit.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from semifunc.checks.base import CLEAR, Check, Proposal, Stage
from semifunc.checks.candidate import Candidate
from semifunc.checks.contest import Contest
from semifunc.checks.far import MOST_CODES, empty_stretches, is_conventional
from semifunc.data.axis import format_point
from semifunc.errors import SemifuncError
from semifunc.fitting.estimate import Estimate
from semifunc.fitting.state import ModelState
from semifunc.formula.reader import Rows
from semifunc.state import Array
from semifunc.terms.base import TermSpec

APART = 1.0
"""A stretch this many times the others' range is enough for a smooth to swing across it."""
LIKELIER = 3.0
"""The burden for a level of its own. It harms no other row, and one row cannot be clear."""


class FarScalars(Check):
    kind = "far"
    stage = Stage.FITTING

    def proposals(self, current: Candidate) -> Iterator[Proposal]:
        model = current.model
        keys = dict.fromkeys(key for spec in model.terms for key in _smoothed_scalars(spec))
        for key in keys:
            moments = model.training.survey.moments[key]
            values = np.append(model.training.block[key], [moments.low, moments.high])
            if len(apart := empty_stretches(values, values, APART)):
                yield self._proposal(current, key, values, apart)

    def _proposal(self, current: Candidate, key: str, values: Array, apart: Array) -> Proposal:
        far, variable = empty_stretches(values, values), current.model.training.reader.scalars[key]
        is_code = any(
            map(is_conventional, np.unique(values[_is_beyond(_bulk(values, far), values)]))
        )
        stretches = far if is_code else apart
        bulk = _bulk(values, stretches)
        outliers = values[_is_beyond(bulk, values)]
        example = format_point(outliers[0], variable.axis)
        found = f"{variable.name} is far from its other values, as at {example}, in {{rows}}."
        rows = current.labels(partial(_rows_beyond, key, bulk))
        outcome = (
            "The smooth does not follow it there: such rows have a level of their own, and are "
            "left out of the plot. If that is a code, make it NaN."
        )
        doubt = self.note(f"{found} It was used.", rows, "If that is a code, make it NaN.")
        return Proposal(
            partial(_bridged, key, stretches),
            self.note(f"{found} {outcome}", rows),
            None if is_code else partial(_evidence, key, bulk, len(far) > 0),
            burden=LIKELIER,
            doubt=doubt if len(far) and len(np.unique(outliers)) <= MOST_CODES else None,
        )


def _smoothed_scalars(spec: TermSpec) -> list[str]:
    scalars = spec.training.reader.scalars
    if spec.get("period") and spec.kind.takes == "axis":  # a cycle has no far end
        return []
    return [key for key in spec.inputs if key in scalars and scalars[key].role == "axis"]


def _bulk(values: Array, stretches: Array) -> tuple[float, float]:
    middle = np.median(values)
    starts, ends = stretches.T
    return ends[ends <= middle].max(initial=-np.inf), starts[starts >= middle].min(initial=np.inf)


def _is_beyond(bulk: tuple[float, float], values: Array) -> Array:
    return (values < bulk[0]) | (values > bulk[1])


def _rows_beyond(key: str, bulk: tuple[float, float], rows: Rows) -> Array:
    return _is_beyond(bulk, rows.values[key])


def _within(key: str, bulk: tuple[float, float], rows: Rows) -> list[Array]:
    return [rows.spread(1.0 * _rows_beyond(key, bulk, rows)) == 0]


def _bridged(key: str, stretches: Array, current: Candidate) -> Candidate:
    model: ModelState = current.model
    changes = {
        spec.label: {"stretches": spec.get("stretches", {}) | {key: stretches}}
        for spec in model.terms
        if key in _smoothed_scalars(spec)
    }
    return current.with_model(model.revised(changes))


def _evidence(
    key: str, bulk: tuple[float, float], is_far: bool, current: Candidate, changed: Candidate
) -> float:
    """That of the rows themselves. If they are truly far, the others may have suffered too."""
    try:
        own = _response_ignores_it(current.estimate, key, bulk)
    except SemifuncError:
        return np.inf
    if own > LIKELIER or not is_far:
        return own
    ordinary = np.concatenate(current.model.training.table.over_rows(partial(_within, key, bulk)))
    contest = Contest.between(current, changed, ordinary)
    gain = contest.gain(ordinary) if isinstance(contest, Contest) else contest
    return max(own, gain - (CLEAR - LIKELIER))


def _response_ignores_it(estimate: Estimate, key: str, bulk: tuple[float, float]) -> float:
    """How much likelier the far rows' responses are if the scalar says nothing about them.

    Followed, it predicts a left-out row with a variance of `scale / (1 - h)`, for the leverage `h`.
    Ignored, it leaves the row the smooth's own variance over the bulk, beside the noise.
    """
    model, family, block = estimate.model, estimate.family, estimate.model.training.block
    effects = [e for e in estimate.design.effects if key in e.term.inputs and e.term.centred]
    beyond = _is_beyond(bulk, block[key])
    if not (family.has_row_weights and effects and beyond.any()):
        return 0.0
    response, weights = family.observed(block)
    scores, information = family.derivatives(response, estimate.sample_predictor)
    residuals, weights = scores / information, information * (1 if weights is None else weights)
    leverages = weights * estimate.leverage_form()(estimate.design.pieces(block))
    pearson, df = float(weights @ residuals**2), max(model.training.size - leverages.sum(), 1.0)
    noise = (family.working_scale(pearson, df) or pearson / df + 1e-300) / weights
    room = np.maximum(1 - leverages, 1e-6)
    followed = residuals**2 / (noise * room) + np.log(noise / room)

    smooth = np.sum([effect.value(block, estimate.coefficients) for effect in effects], axis=0)
    departures, variance = residuals + smooth - smooth[~beyond].mean(), smooth[~beyond].var()
    ignored = departures**2 / (noise + variance) + np.log(noise + variance)
    return float(np.sum((followed - ignored)[beyond]))
