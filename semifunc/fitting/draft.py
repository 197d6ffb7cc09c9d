"""A model between fits: its plans, and the terms that they have given so far."""

from __future__ import annotations

from dataclasses import dataclass

from semifunc.terms.base import Plan, Settings, Term
from semifunc.terms.blueprint import Blueprint
from semifunc.terms.design import Design


@dataclass
class Draft:
    blueprint: Blueprint
    plans: list[Plan]
    terms: list[Term]

    @classmethod
    def learn(cls, blueprint: Blueprint, plans: list[Plan]) -> Draft:
        return cls(blueprint, plans, [plan.learn(blueprint.training) for plan in plans])

    def revised(self, changes: dict[int, Settings]) -> Draft:
        """With new settings for some terms, by number. Only those are learned again."""
        plans, terms = self.plans.copy(), self.terms.copy()
        for number, settings in changes.items():
            plans[number] = plans[number].choose(settings)
            terms[number] = plans[number].learn(self.blueprint.training)
        return Draft(self.blueprint, plans, terms)

    def design(self) -> Design:
        return self.blueprint.design(self.terms)
