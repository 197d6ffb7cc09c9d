"""A model as it stands between fits. Each refinement makes a new one."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from semifunc.families.base import Family
from semifunc.fitting.passes import Observations
from semifunc.formula.replicates import Groups
from semifunc.solver.criteria import Criterion
from semifunc.terms.base import Settings, TermSpec, Training
from semifunc.terms.design import Design


@dataclass
class ModelSpec:
    training: Training
    terms: list[TermSpec]
    family: Family
    criterion: Criterion
    rows: Observations
    latest: Design
    """The design that was last built, which is kept for as long as the terms stay the same."""
    groups: Groups | None = None
    robustness: float = 0.0
    """From 0 to 1: how far errors rest on the residuals, and not on the family's variance."""
    unequal_weights: float = 1.0
    """Kish's design effect of sampling weights."""
    may_be_serial: bool = True
    selects: bool = False
    """Whether each penalised term's free columns have a penalty too."""
    vanished: set[int] | None = None
    """The effects that selection has removed."""
    notes: list[str] = field(default_factory=list)
    separated: bool = False
    """Whether a weak prior keeps the free coefficients finite."""
    design_effects: dict[str, float] = field(default_factory=dict)
    """By a term's label: how many rows say as much about it as one independent row would."""
    is_weighed: bool = False
    """Whether those have been measured."""
    scale: float | None = None
    """A scale at which to judge the smoothing, in place of the family's."""

    @property
    def design(self) -> Design:
        terms = [spec.term for spec in self.terms]
        if [effect.term for effect in self.latest.effects][: len(terms)] != terms:
            simple = self.family.is_rowwise and self.family.n_predictors == 1
            self.latest = self.latest.with_terms(self.terms, may_eliminate=simple)
        return self.latest

    def spec_of(self, effect: int) -> TermSpec:
        return self.terms[effect % len(self.terms)]

    def design_effect(self, label: str) -> float:
        """Until it is measured, the worst case: that a group says no more than one row."""
        if label in self.design_effects or self.groups is None:
            return self.design_effects.get(label, self.unequal_weights)
        sizes = self.groups.sizes
        return float(sizes @ sizes / sizes.sum()) ** self.groups.belief * self.unequal_weights

    def revised(self, changes: dict[int, Settings]) -> ModelSpec:
        """With new settings for some terms, by number. Only those are learned again."""
        terms = [s.choose(changes[n]) if n in changes else s for n, s in enumerate(self.terms)]
        return replace(self, terms=terms)
