"""`re(g)`: a random intercept for each level or, with `by=`, a random slope."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from semifunc.errors import SemifuncError
from semifunc.formula.expression import quoted_name
from semifunc.formula.levels import Levels
from semifunc.formula.reader import COUNT, Block
from semifunc.linalg import Banded
from semifunc.state import Array, stored
from semifunc.terms import options
from semifunc.terms.base import Component, Term, TermInfo, TermSpec, Training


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
        return cls(name=quoted_name(variable.name) or variable.name, levels=variable.levels)

    @property
    def n_free(self) -> int:
        return 0

    @property
    def size(self) -> int:
        return len(self.levels)

    @property
    def urge_to_eliminate(self) -> float:
        return self.size

    def raw(self, block: Block) -> Banded:
        return self._indicators(block[self.inputs[0]])

    def omitted(self, block: Block) -> Array:
        return (block[self.inputs[0]] < 0) * 1.0

    def _indicators(self, codes: Array) -> Banded:
        """A new level, coded -1, gets no intercept."""
        return Banded(np.maximum(codes, 0), (codes >= 0)[None] * 1.0, self.size)

    def component(self, at: Any, deriv: int) -> Component:
        if deriv:
            raise SemifuncError(f"{self.label} has levels, and no derivative.")
        if isinstance(at, pd.DataFrame):
            at = at[self.name] if self.name in at.columns else at.iloc[:, 0]
        levels = self.levels if at is None else list(at) if np.ndim(at) else [at]
        codes = Levels(self.levels, self.name).find(levels)
        return Component({self.name: levels}, self._indicators(codes), (codes < 0) * 1.0)

    def info(self) -> TermInfo:
        return TermInfo(
            self.label, "levels", f"{self.size} levels", [self.name], ["number"], np.zeros((0, 2))
        )


@dataclass(eq=False, kw_only=True)
class Population(Term):
    """Stands in for a random term, to predict for nobody in particular."""

    is_random: ClassVar[bool] = True
    term: Term

    @classmethod
    def learn(cls, spec: TermSpec, training: Training) -> Term:
        raise NotImplementedError("it is made from a fitted term")

    @property
    def n_free(self) -> int:
        return 0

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
