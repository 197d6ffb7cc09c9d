"""`re(g)`: a random intercept for each level or, with `by=`, a random slope.

In `re(a/b)` the levels are the pairs of `a` and `b`, and `formula/nesting.py` adds `re(a)`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from semifunc.errors import SemifuncError
from semifunc.formula.binder import Training
from semifunc.formula.levels import Levels
from semifunc.formula.reader import COUNT, Block
from semifunc.pieces import Banded
from semifunc.state import Array, stored
from semifunc.terms import options
from semifunc.terms.base import Component, Term, TermInfo, TermSpec


@stored("re", "name levels")
@dataclass(eq=False, kw_only=True)
class RandomTerm(Term):
    call: ClassVar[str] = "re"
    takes: ClassVar[str] = "group"
    accepts: ClassVar = {"lam": options.multiplier, "by": options.anything}

    is_random: ClassVar[bool] = True

    name: str
    levels: list[Any]

    @classmethod
    def learn(cls, spec: TermSpec, training: Training) -> RandomTerm:
        variable = training.reader.scalars[spec.inputs[0]]
        if len(variable.levels) == training.survey.count and "lam" not in spec.options:
            raise SemifuncError(
                f"Every row has its own level of {variable.name}, so its random intercepts cannot "
                "be told from the noise. Leave the term out."
            )
        return cls(name=variable.shown_name, levels=variable.levels)

    @property
    def size(self) -> int:
        return len(self.levels)

    def raw(self, block: Block) -> Banded:
        return self._indicators(block[self.inputs[0]])

    def omitted(self, block: Block, raw: Any = None) -> Array:
        return (block[self.inputs[0]] < 0) * 1.0

    def _indicators(self, codes: Array) -> Banded:
        """A new level, coded -1, gets no intercept."""
        return Banded(np.maximum(codes, 0), (codes >= 0)[None] * 1.0, self.size)

    def component(self, at: Any, deriv: int) -> Component:
        if deriv:
            raise SemifuncError(f"{self.label} has levels, and no derivative.")
        levels = self.levels if at is None else self._asked(at)
        codes = Levels(self.levels, self.name).find(levels)
        return Component({self.name: levels}, self._indicators(codes), (codes < 0) * 1.0)

    def _asked(self, at: Any) -> list[Any]:
        """The levels that `at=` names. Those of nested groups are tuples, the outermost first."""
        is_nested = isinstance(self.levels[0], tuple)
        if not isinstance(at, pd.DataFrame):
            is_one = isinstance(at, tuple) and is_nested or not pd.api.types.is_list_like(at)
            return [at] if is_one else list(at)
        if self.name in at.columns:
            return list(at[self.name])
        if not is_nested:
            return list(at.iloc[:, 0])
        names = self.name[1:-1].split(", ")
        if not set(names) <= set(at.columns):
            raise SemifuncError(f"at= needs the columns {names}, or a list of tuples.")
        return list(at[names].itertuples(index=False, name=None))

    def info(self) -> TermInfo:
        description, no_ranges = f"{self.size} levels", np.zeros((0, 2))
        return TermInfo(self.label, "levels", description, [self.name], ["number"], no_ranges)


@dataclass(eq=False, kw_only=True)
class Population(Term):
    """Stands in for a random term, to predict for nobody in particular."""

    is_random: ClassVar[bool] = True
    term: Term

    @classmethod
    def learn(cls, spec: TermSpec, training: Training) -> Term:
        raise NotImplementedError("it is made from a fitted term")

    @property
    def size(self) -> int:
        return self.term.size

    def raw(self, block: Block) -> Banded:
        return Banded(np.zeros(block[COUNT], int), np.zeros((1, block[COUNT])), self.size)

    def noise(self, block: Block) -> float:
        return 1.0

    def component(self, at: Any, deriv: int) -> Component:
        return self.term.component(at, deriv)

    def info(self) -> TermInfo:
        return self.term.info()
