"""All the terms of a model, side by side."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.formula.reader import (
    COUNT,
    RESPONSE,
    SECOND_RESPONSE,
    STRATA,
    Block,
    Reader,
    observed_key,
)
from semifunc.pieces import CrossProducts, Partial, Piece, dense, scale_rows
from semifunc.state import Array, stored
from semifunc.terms.base import MOST_COLUMNS, TOLERANCE, Term, TermSpec
from semifunc.terms.parametric import Parametric
from semifunc.transforms.treatment import Treatment


@stored("effect", "term label by level intercept predictor start")
@dataclass(eq=False)
class Effect:
    """A term in its place in a model: times any `by`, and with its own run of coefficients."""

    term: Term
    label: str
    by: str | None
    level: int | None
    intercept: Array | None
    """The parametric coefficients that predict one on its rows, if there are any."""
    predictor: int
    start: int

    @cached_property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.term.n_free + self.term.size)

    @property
    def free(self) -> slice:
        return slice(self.start, self.start + self.term.n_free)

    @property
    def penalised(self) -> slice:
        return slice(self.free.stop, self.columns.stop)

    def multiplier(self, block: Block) -> Array | float:
        if self.by is None:
            return 1.0
        return block[self.by] if self.level is None else (block[self.by] == self.level) * 1.0

    def _on_own_rows(self, compute: Callable[[Block], Any], block: Block, power: int = 1) -> Any:
        """A term's values or columns, times that power of its multiplier."""
        if self.by is None:
            return compute(block)
        if self.level is None or self.term.is_random:
            return scale_rows(compute(block), np.asarray(self.multiplier(block)) ** power)
        rows = np.flatnonzero(block[self.by] == self.level)
        rows = rows if len(rows) else np.zeros(1, int)  # which then counts for nothing
        keys = block.keys() & {*self.term.inputs, TOLERANCE}
        own = compute({key: block[key][rows] for key in keys} | {COUNT: len(rows)})
        own = own if block[self.by][rows[0]] == self.level else scale_rows(own, np.zeros(1))
        return Partial(rows, own, block[COUNT], (self.by, self.level))

    def raw(self, block: Block) -> Piece:
        return self._on_own_rows(self.term.raw, block)

    def value(self, block: Block, coefficients: Array) -> Array:
        own = coefficients[self.columns]
        if self.by is None:
            return self.term.value(block, own)
        return dense(self._on_own_rows(lambda on: self.term.value(on, own)[:, None], block))[:, 0]

    def omitted(
        self, block: Block, tolerance: Array | None = None, raw: Any = None
    ) -> Array | float:
        def column(on: Block) -> Array:
            return np.zeros((on[COUNT], 1)) + np.reshape(self.term.omitted(on), (-1, 1))

        if tolerance is not None:
            block = block | {TOLERANCE: tolerance / (self.multiplier(block) ** 2 + 1e-100)}
        if self.by is None:
            return self.term.omitted(block, raw)
        return dense(self._on_own_rows(column, block, power=2))[:, 0]


@stored(
    "design",
    "reader treatments parametric offsets constant intercept_owner effects predictors n_shape"
    " eliminated",
)
@dataclass(eq=False)
class Design:
    """The coefficients are, for each linear predictor, the parametric ones and then the effects';
    then the family's shape; and last those of an effect whose levels the solver eliminates."""

    reader: Reader
    treatments: dict[str, Treatment]
    parametric: Parametric
    offsets: list[str]
    constant: Array | None
    """Parametric coefficients that predict one."""
    intercept_owner: int | None
    """The smooth that reports the constant, when the formula has no intercept."""
    effects: list[Effect] = field(default_factory=list)
    """In the formula's order, for one linear predictor after another."""
    predictors: list[str] = field(default_factory=lambda: [""])
    """What each linear predictor adds to labels."""
    n_shape: int = 0
    eliminated: int | None = None

    def with_terms(self, specs: list[TermSpec], may_eliminate: bool) -> Design:
        terms = [spec.term for spec in specs]
        if not may_eliminate and any(term.is_error for term in terms):
            raise SemifuncError(
                "ar1() cannot be fitted in this family. Use groups= for clustered errors."
            )
        many = [n for n, term in enumerate(terms) if term.has_many_levels and may_eliminate]
        eliminated = max(many, key=lambda n: (terms[n].is_error, terms[n].size), default=None)
        # By label, so that the formula's order cannot matter.
        starts, stride = [0] * len(terms), len(self.parametric.names)
        for number in sorted(set(range(len(terms))) - {eliminated}, key=lambda n: terms[n].label):
            starts[number], stride = stride, stride + terms[number].n_free + terms[number].size
        width = stride * len(self.predictors) + self.n_shape
        if width > 1.5 * MOST_COLUMNS:
            raise SemifuncError(
                f"The model needs {width:,} columns; the limit is {1.5 * MOST_COLUMNS:,.0f}. "
                "Lower rank=, or use fewer by= levels or re() terms."
            )
        if eliminated is not None:
            starts[eliminated] = width
        effects = [
            Effect(s.term, s.label + suffix, s.by, s.level, s.intercept, k, k * stride + start)
            for k, suffix in enumerate(self.predictors)
            for s, start in zip(specs, starts)
        ]
        return replace(self, effects=effects, eliminated=eliminated)

    def with_effect_terms(self, terms: dict[int, Term]) -> Design:
        """With other terms of the same size in some effects, and without idle variables."""
        effects = [replace(e, term=terms.get(n, e.term)) for n, e in enumerate(self.effects)]
        needed = {RESPONSE, SECOND_RESPONSE, STRATA, *self.offsets}
        needed |= {key for product in self.parametric.products for key in product.keys}
        needed |= {key for effect in effects for key in [*effect.term.inputs, effect.by] if key}
        scalars = {key: value for key, value in self.reader.scalars.items() if key in needed}
        return replace(self, effects=effects, reader=replace(self.reader, scalars=scalars))

    @cached_property
    def ordered(self) -> list[list[Effect]]:
        """Each linear predictor's effects, in the order of their coefficients."""
        effects = sorted(self.effects, key=lambda effect: (effect.start, effect.columns.stop))
        return [[e for e in effects if e.predictor == k] for k in range(len(self.predictors))]

    @cached_property
    def stride(self) -> int:
        """The number of dense columns of one linear predictor."""
        dense = [e for n, e in enumerate(self.effects) if n != self.eliminated and not e.predictor]
        return max((effect.columns.stop for effect in dense), default=len(self.parametric.names))

    @cached_property
    def dense_width(self) -> int:
        return self.stride * len(self.predictors) + self.n_shape

    @cached_property
    def width(self) -> int:
        return max([self.dense_width, *(effect.columns.stop for effect in self.effects)])

    @cached_property
    def is_intercept(self) -> Array:
        """For each parametric column, whether it helps to carry some effect's constant."""
        ones = [self.constant, *(effect.intercept for effect in self.effects)]
        carrying = [np.abs(one) > 1e-9 for one in ones if one is not None]
        return np.any([np.zeros(len(self.parametric.names), bool), *carrying], axis=0)

    @property
    def shape_columns(self) -> slice:
        return slice(self.dense_width - self.n_shape, self.dense_width)

    def parametric_columns(self, predictor: int) -> slice:
        return slice(predictor * self.stride, predictor * self.stride + len(self.parametric.names))

    @cached_property
    def parts(self) -> list[Array]:
        """The columns of each level of a `by` factor, if those are most of the design."""
        factors: dict[str | None, dict[int, list[int]]] = {}
        for effect in self.effects:
            if effect.level is not None:
                own = factors.setdefault(effect.by, {}).setdefault(effect.level, [])
                own += range(effect.start, effect.columns.stop)
        for levels in factors.values():
            if len(levels) > 3 and sum(map(len, levels.values())) > 0.7 * self.dense_width:
                return [np.sort(columns) for columns in levels.values()]
        return []

    def by_priority(self, columns: Array) -> Array:
        """Of aliased columns, intercepts are kept first, then the terms' own, then the others."""
        ranks = np.ones(self.dense_width)
        for predictor in range(len(self.predictors)):
            ranks[self.parametric_columns(predictor)] = 2 * ~self.is_intercept
        return columns[np.argsort(ranks[columns], kind="stable")]

    def centred_gram(self, effect: Effect, gram: Array) -> Array:
        """An effect's cross-products about its mean, if the parametric columns carry that."""
        own, ordinary = effect.columns, self.parametric_columns(effect.predictor)
        one = effect.intercept
        total = 0.0 if one is None else one @ gram[ordinary, ordinary] @ one
        if not total > 1e-9:
            return gram[own, own]
        sums = gram[own, ordinary] @ one
        return gram[own, own] - np.outer(sums, sums) / total

    def is_constant(self, effect: Effect, gram: Array) -> bool:
        """Whether an effect's input has one value on all its rows, so nothing identifies it."""
        if effect.level is None or effect.start >= self.dense_width:
            return False
        whole = gram.diagonal()[effect.columns].sum()
        return bool(self.centred_gram(effect, gram).trace() <= 1e-11 * whole)

    # From rows to columns

    def treat(self, block: Block) -> Block:
        """The block as terms see it."""
        treated = dict(block)
        for key, treatment in self.treatments.items():
            treated[key], treated[observed_key(key)] = treatment.apply(*block[key]), block[key]
        return treated

    def offset(self, block: Block) -> Array | float:
        return sum((block[key] for key in self.offsets), 0.0)

    def pieces(self, block: Block) -> list[Piece]:
        """The raw columns, which all linear predictors share, in the order of the coefficients."""
        parametric = self.parametric.columns(block, block[COUNT])
        return [parametric, *(effect.raw(block) for effect in self.ordered[0])]

    def _project(self, piece: int, raw: Array) -> Array:
        """From a row for each of a piece's columns to one for each of its coefficients."""
        is_term = 0 < piece <= len(self.ordered[0])
        return self.ordered[0][piece - 1].term.project(raw) if is_term else raw

    def project(self, pieces: list[Piece], raw: Array) -> Array:
        """The same for all the pieces. Any further rows stay as they are."""
        parts = np.split(raw, np.cumsum([piece.shape[1] for piece in pieces]))
        return np.concatenate([self._project(*each) for each in enumerate(parts)])

    def dense_columns(self, pieces: list[Piece]) -> Array:
        """The rows of the design matrix itself, without any eliminated levels."""
        kept = pieces if self.eliminated is None else pieces[:-1]
        return np.hstack([self._project(n, dense(piece).T).T for n, piece in enumerate(kept)])

    def gram(self, products: CrossProducts) -> tuple[Array, Array | None, Array | None]:
        """For the pieces and one more: the dense columns' Gram matrix, and for any eliminated
        levels its diagonal and its rows."""
        apart = None if self.eliminated is None else len(products.layout) - 2
        size = self.stride + products.layout[-1][1]
        own = (effect.columns for effect in self.ordered[0])
        places = [self.parametric_columns(0), *own, slice(self.stride, size)]
        gram = np.zeros((size, size))
        rows = None if apart is None else np.zeros((products.layout[apart][1], size))
        for first, second, raw in products.pairs(but=apart):
            block = self._project(second, self._project(first, raw).T)
            if rows is not None and first == apart:
                rows[:, places[second]] = block.T
            else:
                gram[places[second], places[first]] = block
                gram[places[first], places[second]] = block.T
        return gram, None if apart is None else products.diagonal(apart), rows

    def expand(self, coefficients: Array, predictor: int = 0) -> list[Array]:
        """The coefficients of each piece."""
        own = [e.term.expand(coefficients[e.columns]) for e in self.ordered[predictor]]
        return [coefficients[self.parametric_columns(predictor)], *own]

    def predictor(self, block: Block, coefficients: Array) -> Array:
        """The linear predictor; a column for each, if there are several."""
        columns, totals = self.parametric.columns(block, block[COUNT]), []
        for number, effects in enumerate(self.ordered):
            totals.append(columns @ coefficients[self.parametric_columns(number)])
            for effect in effects:
                totals[-1] += effect.value(block, coefficients)
            if self.offsets:
                totals[-1] += self.offset(block)
        return totals[0] if len(totals) == 1 else np.column_stack(totals)
