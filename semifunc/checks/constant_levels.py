"""A random intercept whose levels have one response each. Those rows are replicates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from semifunc.checks.base import Check, Proposal
from semifunc.checks.candidate import Candidate
from semifunc.fitting.reading import LEAST_GROUPS
from semifunc.formula.binder import Training
from semifunc.formula.groups import LabelledGroups
from semifunc.formula.reader import RESPONSE
from semifunc.terms.base import TermSpec


class ConstantLevels(Check):
    kind = "replicates"
    finds_dependence = True

    def proposals(self, current: Candidate) -> Iterator[Proposal]:
        model, training = current.model, current.model.training
        constant = [spec for spec in model.terms if _holds_one_response(spec, training)]
        if not constant:
            return
        scalars = training.reader.scalars
        coarsest = min(constant, key=lambda spec: len(scalars[spec.inputs[0]].levels))
        key = coarsest.inputs[0]
        groups = model.groups or LabelledGroups.of(training.table, key, len(scalars[key].levels))
        terms = [spec for spec in model.terms if spec not in constant]
        changed = replace(model, terms=terms).with_groups(groups)
        change = (
            f"The response is constant within each level of {scalars[key].name}, so "
            f"{coarsest.label} would fit it exactly. It was left out, and {len(groups.sizes)} "
            "groups were used, as with groups=."
        )
        note = self.note(change, current.labels(), "To keep the term, use groups=False.")
        yield Proposal(lambda current: current.with_model(changed), note)


def _holds_one_response(spec: TermSpec, training: Training) -> bool:
    """Whether this is a random intercept whose levels have several rows, and one response each."""
    if spec.kind.takes != "group" or spec.by is not None or "lam" in spec.options:
        return False
    codes, response = training.block[spec.inputs[0]], training.block[RESPONSE]
    levels = len(np.unique(codes))
    repeats = training.sample.copies.sum() - levels
    enough = repeats >= max(10, levels / 4 * (not training.is_partial)) and levels >= LEAST_GROUPS
    return enough and len(np.unique(codes + 1j * response)) == levels
