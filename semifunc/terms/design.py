"""All the terms of a model, side by side."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semifunc.data.gaps import CurveSpace
from semifunc.formula.reader import COUNT, Block, Reader
from semifunc.linalg import Piece
from semifunc.state import Array, Plain
from semifunc.terms.base import Term
from semifunc.terms.parametric import Parametric

MOST_DENSE_LEVELS = 200


def complete_curves(block: Block, spaces: dict[str, CurveSpace]) -> Block:
    """The block as terms see it."""
    return {**block, **{key: space.complete(*block[key]) for key, space in spaces.items()}}


@dataclass(eq=False)
class Design(Plain):
    """Coefficients are laid out as the parametric ones, then each term's.

    The largest term of many levels comes last, because the solver keeps it as a diagonal block.
    """

    reader: Reader
    spaces: dict[str, CurveSpace]
    parametric: Parametric
    terms: list[Term]
    offsets: list[str]
    constant: Array | None
    """Parametric coefficients that predict one."""
    hosts: list[Array | None]
    """For each term, the parametric coefficients that predict its `by` level, or one."""
    intercept_owner: int | None
    """The smooth that reports the constant, when the formula has no intercept."""

    @cached_property
    def is_random(self) -> Array:
        """For each term, whether it is a random intercept."""
        return np.array([term.takes == "group" for term in self.terms], bool)

    @cached_property
    def diagonal(self) -> int | None:
        sizes = [term.size * (term.takes == "group") for term in self.terms]
        return int(np.argmax(sizes)) if max(sizes, default=0) > MOST_DENSE_LEVELS else None

    @cached_property
    def order(self) -> list[int]:
        """The terms' numbers in the order of their coefficients, whatever the formula's order."""
        return sorted(
            range(len(self.terms)), key=lambda n: (n == self.diagonal, self.terms[n].label)
        )

    @cached_property
    def slices(self) -> list[slice]:
        slices, start = [slice(0)] * len(self.terms), len(self.parametric.names)
        for number in self.order:
            stop = start + self.terms[number].n_free + self.terms[number].size
            slices[number], start = slice(start, stop), stop
        return slices

    @cached_property
    def width(self) -> int:
        return max((part.stop for part in self.slices), default=len(self.parametric.names))

    @cached_property
    def dense_width(self) -> int:
        return self.width if self.diagonal is None else self.slices[self.diagonal].start

    @cached_property
    def groups(self) -> Array:
        """For each dense column, the number of the term that penalises it, or -1."""
        groups = np.full(self.width, -1)
        for number, (term, part) in enumerate(zip(self.terms, self.slices)):
            groups[part.start + term.n_free : part.stop] = number
        return groups[: self.dense_width]

    @cached_property
    def free_by_priority(self) -> Array:
        """The free columns. Of aliased ones the constant is kept first, then the terms' own."""
        free = np.flatnonzero(self.groups < 0)
        ordinary = free < len(self.parametric.names)
        if self.constant is not None:
            ordinary[: len(self.constant)] &= self.constant == 0
        return np.concatenate([free[~ordinary], free[ordinary]])

    @property
    def block_rows(self) -> int:
        """A floor on the rows of a block, so that adding up its level sums stays cheap."""
        return 0 if self.diagonal is None else min(2 * self.terms[self.diagonal].size, 32_768)

    def prepare(self, block: Block) -> Block:
        return complete_curves(block, self.spaces)

    def offset(self, block: Block) -> Array | float:
        return sum((block[key] for key in self.offsets), 0.0)

    def pieces(self, block: Block) -> list[Piece]:
        """The raw columns, in the order of the coefficients."""
        parametric = self.parametric.columns(block, block[COUNT])
        return [parametric, *(self.terms[number].raw(block) for number in self.order)]

    def collapse(self, coefficients: Array) -> list[Array]:
        """The coefficients of each piece."""
        own = [self.terms[n].collapse(coefficients[self.slices[n]]) for n in self.order]
        return [coefficients[: len(self.parametric.names)], *own]

    def predictor(self, block: Block, coefficients: Array) -> Array:
        """The linear predictor."""
        total = (
            self.parametric.columns(block, block[COUNT])
            @ coefficients[: len(self.parametric.names)]
        )
        for term, part in zip(self.terms, self.slices):
            total += term.value(block, coefficients[part])
        return total + self.offset(block) if self.offsets else total
