"""A model as it stands between fits. Each refinement makes a new one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from semifunc.families.base import Family
from semifunc.fitting.passes import AllRows
from semifunc.formula.binder import Training
from semifunc.formula.groups import Groups
from semifunc.formula.reader import RESPONSE, WEIGHTS
from semifunc.formula.time_index import time_indices
from semifunc.notes import Note
from semifunc.solver.criteria import Criterion
from semifunc.state import Array
from semifunc.terms.base import TermSpec
from semifunc.terms.design import Design, Effect
from semifunc.terms.options import Settings

WHOLE_MODEL = ""
"""In place of a term's label."""
MOSTLY_WITHIN = 0.8
"""The share of a level's pairs of rows that must be in one group. Some subjects change sites."""


@dataclass
class ModelState:
    # What the caller gave.
    training: Training
    rows: AllRows
    terms: list[TermSpec]
    family: Family
    criterion: Criterion
    last_design: Design
    """Kept for as long as the terms stay the same, since the rows' columns are kept with it."""
    groups: Groups | None = None
    robustness: float = 0.0
    """From 0 to 1: how far errors rest on the residuals, and not on the family's variance."""
    unequal_weights: float = 1.0
    """Kish's design effect of sampling weights."""
    declares_serial_errors: bool = False
    """Whether the formula has `ar1()`, even if only to say that `rho` is zero."""
    selects: bool = False
    """Whether each penalised term's free columns have a penalty too."""

    # What the fit has found so far.
    design_effects: dict[str, float] = field(default_factory=dict)
    """By a term's label: how many rows say as much about it as one independent row would."""
    has_design_effects: bool = False
    """Whether those have been measured."""
    scale: float | None = None
    """A scale at which to judge the smoothing, in place of the family's."""
    separated: bool = False
    """Whether a weak prior keeps the free coefficients finite."""
    vanished: frozenset[str] = frozenset()
    """The labels of the effects that selection has removed."""
    left_out: str | None = None
    """For a test: the label of an effect whose free columns are held at zero."""
    notes: list[Note] = field(default_factory=list)
    warnings: list[Note] = field(default_factory=list)
    """Notes that call for action."""

    def __post_init__(self) -> None:
        """The family and the terms adapt to each other, whenever a term was added."""
        if any(spec.kind.is_random for spec in self.terms):
            self.family = self.family.beside_random_effects()
        if WEIGHTS in self.training.block and self.family.weights_scale_errors:
            self.terms = [_scaled_by_weights(spec) for spec in self.terms]

    @property
    def design(self) -> Design:
        terms = [spec.term for spec in self.terms]
        if [effect.term for effect in self.last_design.effects][: len(terms)] != terms:
            self.last_design = self.last_design.with_terms(self.terms, self.family.has_row_weights)
        return self.last_design

    @cached_property
    def by_label(self) -> dict[str, TermSpec]:
        return {spec.label: spec for spec in self.terms}

    def spec_of(self, effect: Effect) -> TermSpec:
        return self.by_label[effect.term.label]

    def awaiting(self, choice: str) -> list[TermSpec]:
        return [spec for spec in self.terms if spec.awaits == choice]

    def revised(self, changes: dict[str, Settings]) -> ModelState:
        """With new settings for some terms, by label. Only those are learned again."""
        terms = [s.choose(changes[s.label]) if s.label in changes else s for s in self.terms]
        return replace(self, terms=terms)

    def with_groups(self, groups: Groups) -> ModelState:
        return replace(self, groups=groups, robustness=max(self.robustness, groups.share))

    def design_effect(self, label: str = WHOLE_MODEL) -> float:
        """Until it is measured, the worst case: that a group says no more than one row."""
        if label in self.design_effects or self.groups is None or label in self.within_groups:
            return self.design_effects.get(label, self.unequal_weights)
        return self.worst_design_effect

    @property
    def worst_design_effect(self) -> float:
        sizes = np.ones(1) if self.groups is None else self.groups.sizes
        return float(sizes @ sizes / sizes.sum()) * self.unequal_weights

    @cached_property
    def within_groups(self) -> set[str]:
        """The labels of the `re()` terms whose levels lie within the groups.

        Such a term is itself the model of what those rows share, so the sharing is its evidence.
        """
        if self.groups is None:
            return set()
        block, found = self.training.block, set()
        groups = self.groups.of_sample(self.training.sample, block)
        for spec in self.terms:
            if spec.kind.takes == "group":
                levels = block[spec.inputs[0]]
                pairs = _pairs(levels)
                are_copies = _pairs(levels + 1j * block[RESPONSE]) == pairs
                if _pairs(levels + 1j * groups) > MOSTLY_WITHIN * pairs and not are_copies:
                    found.add(spec.label)
        return found

    def rows_spent(self, edf: float, by_term: Iterable[tuple[str, float]] = ()) -> float:
        """What a fit takes of the rows: a group's shared error is fitted once for all of them.

        `by_term` has labels with their part of `edf`. A term that varies within groups takes less.
        """
        spent = edf
        if self.groups:
            whole = self.design_effect()
            spared = sum(max(whole - self.design_effect(label), 0) * own for label, own in by_term)
            spent = (whole * edf - spared) / self.unequal_weights
        return min(spent, edf + 0.9 * (self.rows.count - edf))

    def judged_as(self, label: str) -> ModelState:
        """With one term's design effect for all, since scores compare only at one."""
        labels = [WHOLE_MODEL, *self.by_label]
        return replace(self, design_effects=dict.fromkeys(labels, self.design_effect(label)))

    @property
    def sample_response(self) -> Array:
        return self.family.observed(self.training.block)[0]

    @cached_property
    def time_indices(self) -> list[list[str]]:
        return time_indices(self.training, ignored=self.last_design.offsets)


def _pairs(values: Array) -> int:
    """How many pairs of rows have equal values."""
    sizes = np.unique(values, return_counts=True)[1]
    return int(sizes @ (sizes - 1)) // 2


def _scaled_by_weights(spec: TermSpec) -> TermSpec:
    is_due = spec.kind.is_error and not spec.get("weighted")
    return spec.choose({"weighted": True}) if is_due else spec
