"""Rows that are copies of one another, as in a bootstrap resample or a table appended twice.

Equal rows may also be coincidences: dry days, or the cells of a designed experiment. The response
tells them apart. A copy always has its original's response, whereas rows whose predictors merely
coincide often have different ones.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from semifunc.checks.base import CLEAR, Check, Proposal
from semifunc.checks.candidate import Candidate
from semifunc.formula.groups import ALONE, ListedGroups
from semifunc.formula.reader import RESPONSE, Rows
from semifunc.formula.survey import row_hashes
from semifunc.state import Array

RICH = 10
"""Curves with this many different values are not equal by chance, though they may be by design."""
MOST_DISAGREEING = 0.05
"""As a share of the disagreements that chance would give. Copies alone have none."""
TOO_OFTEN = 10
"""A row that occurs this many times as often as the usual repeated one is a state, like "off"."""


class Copies(Check):
    kind = "copies"
    finds_dependence = True

    def proposals(self, current: Candidate) -> Iterator[Proposal]:
        model, sample = current.model, current.model.training.sample
        if model.groups is not None or sample.copies.sum() == len(sample):
            return
        training = model.training
        is_rich = _is_rich([sample.values[key] for key in training.treatments], sample.copies > 1)
        columns = sample.hashes, sample.patterns, training.block[RESPONSE], is_rich
        distinct = _DistinctRows(*columns, sample.copies)
        # The sample can only overlook disagreements, so what it rejects the table would too.
        if not distinct.copied().any():
            return
        distinct = _DistinctRows.joined(training.table.over_rows(_listed))
        if not (is_copied := distinct.copied()).any():
            return
        labels = np.where(is_copied, np.arange(len(is_copied)), ALONE)
        groups = ListedGroups.of(distinct.hashes, distinct.counts, labels)
        count = training.survey.count - len(groups.sizes)
        change = f"Copies were grouped with their originals: {count} of the rows."
        undo = "If they are independent, use groups=False."
        note = self.note(change, current.labels(groups.is_grouped), undo)
        yield Proposal(partial(_counted_once, groups), note)


def _is_rich(curves: list[Array], wanted: Array) -> Array:
    """For the `wanted` rows: whether some curve takes many different values."""
    is_rich = np.zeros(len(wanted), bool)
    for values in curves:
        steps = np.diff(np.sort(values[wanted], axis=1), axis=1)
        is_rich[wanted] |= np.count_nonzero(steps > 0, axis=1) + 1 >= RICH
    return is_rich


def _listed(rows: Rows) -> list[tuple[Array, ...]]:
    if not len(rows):
        return []
    parts = []
    for which in rows.slices():
        curves = [rows.curve_block(key, which).values for key in rows.screened.curves]
        parts.append(_is_rich(curves, np.ones(len(range(len(rows))[which]), bool)))
    return [(*row_hashes(rows), rows.encoded(RESPONSE), np.concatenate(parts))]


@dataclass
class _DistinctRows:
    hashes: Array
    patterns: Array
    """The hashes of their predictors alone."""
    response: Array
    is_rich: Array
    counts: Array

    @classmethod
    def joined(cls, parts: list[tuple[Array, ...]]) -> _DistinctRows:
        hashes, *others = map(np.concatenate, zip(*parts))
        hashes, first, counts = np.unique(hashes, return_index=True, return_counts=True)
        patterns, response, is_rich = (column[first] for column in others)
        return cls(hashes, patterns, response, is_rich, counts)

    def copied(self) -> Array:
        """Whether each one's repetitions are copies."""
        repeated = self.counts > 1
        repeated &= self.counts <= TOO_OFTEN * np.median(self.counts[repeated])
        pattern = np.unique(self.patterns, return_inverse=True)[1]
        agrees = np.bincount(pattern)[pattern] == 1
        is_rich = (np.bincount(pattern, self.is_rich) > 0)[pattern]
        is_copied = np.zeros(len(pattern), bool)
        for of_kind, needs_evidence in (is_rich, False), (~is_rich, True):
            chosen = of_kind & (repeated | ~agrees)
            if (chosen & agrees).any() and self._are_copies(chosen, pattern, needs_evidence):
                is_copied |= chosen & agrees
        response = np.unique(self.response, return_inverse=True)[1]
        has_own_response = np.bincount(response)[response] == 1
        if is_copied.any() and has_own_response.mean() > 0.9:
            # Then a response that repeats marks a copy, even where the predictors say nothing.
            is_copied |= repeated & has_own_response
        return is_copied

    def _are_copies(self, chosen: Array, pattern: Array, needs_evidence: bool) -> bool:
        """Whether the chosen rows' predictors go with one response each, far beyond chance.

        Chance is that of shuffling the responses among these rows alone. Dry days, which all have
        no flood, agree with one another as well as they do with themselves.
        """
        _, first, sizes = np.unique(pattern[chosen], return_index=True, return_counts=True)
        _, value, shared = np.unique(self.response[chosen], return_inverse=True, return_counts=True)
        chances = (shared[value] / len(value))[first]
        disagreeing, expected = np.sum(sizes > 1), np.sum(1 - chances)
        # Among many copies there may be a state, such as a dry day, whose responses differ.
        if disagreeing > MOST_DISAGREEING * expected + (expected > CLEAR):
            return False
        return not needs_evidence or -2 * np.log(chances[sizes == 1]).sum() > 2 * CLEAR


def _counted_once(groups: ListedGroups, current: Candidate) -> Candidate:
    model = current.model
    training = replace(model.training, count=len(groups.sizes))
    terms = [replace(spec, training=training) for spec in model.terms]
    return current.with_model(replace(model, training=training, terms=terms).with_groups(groups))
