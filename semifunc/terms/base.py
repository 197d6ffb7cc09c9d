"""What a term is, before and after it has seen the data.

A new kind of term subclasses `Term` in a file of its own, which `terms/__init__.py` imports.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from semifunc.data.axis import to_axis
from semifunc.data.times import to_stamps
from semifunc.errors import SemifuncError
from semifunc.formula.parse import Code
from semifunc.formula.reader import Block, Reader
from semifunc.formula.survey import Survey
from semifunc.kernels.adaptive import LocalPrior
from semifunc.linalg import Piece, scale_rows
from semifunc.state import Array, Plain
from semifunc.terms.options import Check

Settings = dict[str, Any]

MOST_COLUMNS = 6_000


@dataclass
class Training:
    """What terms may learn from: the survey's summaries, and its sample with complete curves."""

    reader: Reader
    survey: Survey
    block: Block
    size: int
    """The number of rows in `block`."""
    count: float
    """The number of rows in the data, with copies counted once."""
    notes: list[str]

    @property
    def is_partial(self) -> bool:
        """Whether the data have rows, and so perhaps shapes or values, that the sample lacks."""
        return self.survey.sample is not None and self.size >= self.survey.sample.size


@dataclass(frozen=True)
class Plan:
    """A term as the formula asks for it, with what the fit has chosen for it so far."""

    kind: type[Term]
    code: Code
    label: str
    inputs: list[str]
    options: Settings
    by: str | None = None
    level: int | None = None
    absorbed: bool = True
    """Whether parametric columns carry this term's constant."""
    chosen: Settings = field(default_factory=dict)

    def get(self, name: str, default: Any = None) -> Any:
        return self.chosen.get(name, self.options.get(name, default))

    @property
    def is_adaptive(self) -> bool:
        return self.get("kernel") == "adaptive"

    @property
    def is_probe(self) -> bool:
        return self.is_adaptive and self.get("scales") is None

    def choose(self, settings: Settings) -> Plan:
        return replace(self, chosen={**self.chosen, **settings})

    def size(self, initial: float, full: int, reserved: int = 0) -> int:
        """The current rank, of `full` at most. `reserved` columns count against a user's cap."""
        rank = self.options.get("rank", full + reserved)
        size = (
            full if rank == "full" else min(self.chosen.get("size", initial), rank - reserved, full)
        )
        if size > MOST_COLUMNS:
            raise SemifuncError(
                f"This rank needs more than {MOST_COLUMNS:,} columns, which is the limit. Leave "
                "rank out: it then grows until it no longer matters."
            )
        return max(int(size), 1)

    def may_grow_to(self, size: int) -> bool:
        """Not past a given rank; nor without a penalty, where the edf is always the rank."""
        cap = self.options.get("rank", np.inf)
        return (
            cap != "full"
            and size / 2 + 4 < cap
            and size > self.get("size", 0)
            and self.get("lam") != 0
        )

    def candidates(self, training: Training) -> list[Settings]:
        with self.code.blamed():
            return self.kind.candidates(self, training)

    def learn(self, training: Training) -> Term:
        with self.code.blamed():
            term = self.kind.learn(self, training)
        term.label, term.inputs, term.by, term.level = self.label, self.inputs, self.by, self.level
        term.absorbed, term.lam = self.absorbed, self.get("lam")
        term.is_selected = bool({"bandwidth", "degree"} & self.chosen.keys()) or (
            term.nested and "dim" not in self.options
        )
        term.is_probe = self.is_probe
        return term


@dataclass
class Component:
    """A term's function at some arguments, as a linear map of its coefficients."""

    arguments: pd.DataFrame
    columns: Piece
    leftover: Array
    is_contribution: bool = False
    """Whether this is the term's part of the prediction, which is reported centred."""


@dataclass
class TermInfo:
    """How to show a term.

    Attributes
    ----------
    label, description : str
        The term, and its kernel or basis.
    kind : str
        "curve", "gradient", "smooth" or "levels".
    arguments, axes : list of str
        The names of its arguments, and for each "number", "hours" or "date".
    ranges : ndarray
        Rows of (low, high): the stretches of a curve's grid, or one row for each scalar.
    points : ndarray or None
        Training values of the scalars: a sample of them, or their bins after loading.
    deriv, grid_size : int
        For a curve: its `deriv=`, and its number of points.
    caveat : str
        What a reader of its plot must know, such as that the level of β is not identified.
    support : ndarray or None
        Under `gaps="outside"`: rows of a grid point and the number of curves that reach it.
    """

    label: str
    kind: str
    description: str
    arguments: list[str]
    axes: list[str]
    ranges: Array
    points: Array | None = None
    deriv: int = 0
    grid_size: int = 0
    caveat: str = ""
    support: Array | None = None


@dataclass(eq=False, kw_only=True)
class Term(Plain, ABC):
    """A frozen map from rows to `n_free` free columns and then `size` penalised ones."""

    call: ClassVar[str]
    """The term's name in formulas."""
    takes: ClassVar[str]
    """The role of its arguments: "curve", "axis" (scalars) or "group"."""
    accepts: ClassVar[dict[str, Check]]
    several_arguments: ClassVar[bool] = False
    centred: ClassVar[bool] = False
    """Whether it is reported as averaging zero over the training rows."""
    nested: ClassVar[bool] = False
    """Whether the fit chooses how many of its leading columns to keep."""

    label: str = ""
    inputs: list[str] = field(default_factory=list)
    by: str | None = None
    level: int | None = None
    absorbed: bool = True
    lam: float | None = None
    is_selected: bool = False
    """Whether the response chose its kernel parameters or dimension, which its test allows for."""
    is_probe: bool = False
    """Whether this stands in for an adaptive kernel whose variances are yet to be learned."""
    notes: list[str] = field(default_factory=list)

    @classmethod
    @abstractmethod
    def learn(cls, plan: Plan, training: Training) -> Term: ...

    @property
    @abstractmethod
    def n_free(self) -> int: ...

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def own_raw(self, block: Block) -> Piece:
        """Columns that are cheap to make, which `lift` turns into the term's own."""

    @abstractmethod
    def component(self, at: Any, deriv: int) -> Component: ...

    @abstractmethod
    def info(self) -> TermInfo: ...

    def lift(self, raw_rows: Array) -> Array:
        """From a matrix with a row for each raw column to one with a row for each of the term's."""
        return raw_rows

    def collapse(self, coefficients: Array) -> Array:
        """The coefficients of the raw columns: the transpose of `lift`."""
        return coefficients

    def own_value(self, block: Block, coefficients: Array) -> Array:
        return self.own_raw(block) @ self.collapse(coefficients)

    def own_leftover(self, block: Block) -> Array | float:
        """Each row's prior variance, at a penalty of one, in directions that have no column."""
        return 0.0

    @property
    def n_steps(self) -> int:
        """How many of the last free columns belong to a few far rows alone."""
        return 0

    def shift(self, column_means: Array) -> Array:
        """What the reported columns lack of the fitted ones. The intercept takes it over."""
        return column_means * (self.centred and self.absorbed)

    def outside_range(self, block: Block) -> list[str]:
        """Sentences on the ways in which these rows need extrapolation."""
        return []

    @classmethod
    def candidates(cls, plan: Plan, training: Training) -> list[Settings]:
        """Kernel parameters to compare by marginal likelihood."""
        return []

    def larger_size(self, edf: Array, training: Training, residuals: Array) -> int | None:
        """A rank to try next, if the columns' edf or the sample's residuals call for one."""
        return None

    def local_prior(self) -> LocalPrior | None:
        """The variances that an adaptive kernel has yet to learn."""
        return None

    def admit(self, plan: Plan, covariance: Array) -> Settings:
        """For a nested term: its settings, given its columns' covariance over all rows."""
        return {}

    def multiplier(self, block: Block) -> Array | None:
        if self.by is None:
            return None
        return block[self.by] if self.level is None else (block[self.by] == self.level) * 1.0

    def raw(self, block: Block) -> Piece:
        factors = self.multiplier(block)
        return self.own_raw(block) if factors is None else scale_rows(self.own_raw(block), factors)

    def value(self, block: Block, coefficients: Array) -> Array:
        factors, value = self.multiplier(block), self.own_value(block, coefficients)
        return value if factors is None else value * factors

    def leftover(self, block: Block) -> Array | float:
        factors = self.multiplier(block)
        return self.own_leftover(block) * (1.0 if factors is None else factors**2)


def term_kinds() -> list[type[Term]]:
    kinds = Plain.registry.values()
    return [kind for kind in kinds if issubclass(kind, Term) and hasattr(kind, "call")]


def read_points(at: Any, name: str, zone: str | None = None) -> Array:
    """The argument of `component()` for one axis."""
    if isinstance(at, pd.DataFrame):
        if name not in at.columns and at.shape[1] != 1:
            raise SemifuncError(f"at= needs the column {name!r}.")
        at = at[name] if name in at.columns else at.iloc[:, 0]
    if np.ndim(at) > 1:
        raise SemifuncError("at= must be a sequence of values, or a DataFrame for several scalars.")
    points = to_axis([at] if np.ndim(at) == 0 else at, "at", zone)[0]
    if not len(points) or not np.isfinite(points).all():
        raise SemifuncError("at= must hold at least one value, and only finite ones.")
    return points


def show_points(points: Array, axis: str) -> Any:
    return to_stamps(points) if axis == "date" else points
