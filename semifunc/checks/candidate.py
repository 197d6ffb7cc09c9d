"""A model under review. It is read and fitted only as far as a check asks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from semifunc.fitting.estimate import Estimate
from semifunc.fitting.passes import AllRows
from semifunc.fitting.reading import Reading
from semifunc.fitting.reweighting import estimate_model
from semifunc.fitting.scores import left_out_predictor
from semifunc.fitting.state import ModelState
from semifunc.formula.reader import SAMPLING, WEIGHTS, Rows
from semifunc.notes import Note
from semifunc.state import Array
from semifunc.terms.options import Settings


class LeftOut(NamedTuple):
    """For each of the table's rows, with NaN for the incomplete ones."""

    mean: Array
    """From the fit without the row's group."""
    response: Array
    precision: Array
    """From `weights=`."""
    sampling: Array
    """From `sampling_weights=`."""
    leverage: Array


class Trust(NamedTuple):
    """How far later fits should count each of the table's rows."""

    weights: Array
    is_wrong: Array


@dataclass
class Candidate:
    source: Reading | ModelState
    fit: Callable[[ModelState], Estimate]
    notes: tuple[Note, ...] = ()
    warnings: tuple[Note, ...] = ()
    trust: Trust | None = None

    @classmethod
    def of(cls, estimate: Estimate) -> Candidate:
        """One whose fit is settled."""
        return cls(estimate.model, lambda _: estimate)

    @property
    def reading(self) -> Reading:
        assert isinstance(self.source, Reading), "checks that read again must come first"
        return self.source

    @property
    def model(self) -> ModelState:
        return self.source.model if isinstance(self.source, Reading) else self.source

    @cached_property
    def estimate(self) -> Estimate:
        return self.fit(self.model)

    def with_model(self, model: ModelState) -> Candidate:
        return replace(self, source=model)

    def read_again(self, changes: dict[str, Settings]) -> Candidate:
        """With more options for some curves, by their keys."""
        request = self.reading.request
        options = {key: request.curve_options.get(key, {}) | own for key, own in changes.items()}
        changed = replace(request, curve_options=request.curve_options | options)
        return replace(self, source=Reading(changed))

    def labels(self, choose: Callable[[Rows], Array] | None = None) -> pd.Index:
        """Those of the table's complete rows for which `choose` is true, or of all."""
        first, *others = self.model.training.table.over_rows(_Chosen(choose))
        return first.append(others) if others else first

    @cached_property
    def left_out(self) -> LeftOut:
        """For a table in memory."""
        return _left_out(self.estimate, self.estimate.model)

    def left_out_with(self, factors: Array) -> LeftOut:
        """The same, after a fit with the complete rows' weights multiplied by `factors`."""
        model = self.estimate.model
        block = model.design.treat(model.training.all_rows().block(slice(None)))
        block[WEIGHTS] = block.get(WEIGHTS, 1.0) * factors
        weighted = replace(model, rows=AllRows(block, model.rows.count))
        return _left_out(estimate_model(weighted), model)


def _left_out(estimate: Estimate, model: ModelState) -> LeftOut:
    rows = model.training.all_rows()
    codes = np.arange(len(rows)) if model.groups is None else model.groups.codes(rows)
    predictor, leverage = left_out_predictor(estimate, rows, codes)
    response, weights = estimate.family.observed({key: rows.encoded(key) for key in rows.values})
    weights = np.ones(len(rows)) if weights is None else weights
    sampling = rows.values.get(SAMPLING, np.ones(len(rows)))
    mean, leverage = estimate.family.mean(predictor), leverage.clip(0, 0.999)
    return LeftOut(
        *map(rows.spread, (mean, response * 1.0, weights / sampling, sampling, leverage))
    )


@dataclass
class _Chosen:
    choose: Callable[[Rows], Array] | None

    def __call__(self, rows: Rows) -> list[pd.Index]:
        if not len(rows):
            return []
        return [rows.index if self.choose is None else rows.index[self.choose(rows)]]
