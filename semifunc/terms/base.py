"""What a term is, before and after it has seen the data.

A new kind of term subclasses `Term` in a file of its own, which `terms/__init__.py` imports.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from semifunc.data.axis import to_axis
from semifunc.data.grid import show_range
from semifunc.data.times import to_stamps
from semifunc.errors import SemifuncError
from semifunc.formula.binder import Training
from semifunc.formula.parse import Code
from semifunc.formula.reader import Block
from semifunc.pieces import Piece
from semifunc.solver.penalty import Penalty, ridge
from semifunc.state import Array, stored
from semifunc.terms.options import Check, Settings

TOLERANCE = "tolerance"
MOST_COLUMNS = 6_000


MOST_DENSE_LEVELS = 200
MESH_SIDE = 50


@dataclass(frozen=True, eq=False)
class TermSpec:
    """A term as the formula asks for it, with what the fit has chosen for it so far."""

    kind: type[Term]
    code: Code
    label: str
    inputs: list[str]
    options: Settings
    by: str | None = None
    level: int | None = None
    intercept: Array | None = None
    """The parametric coefficients that predict one on this term's rows, if there are any."""
    training: Training = None  # type: ignore[assignment]
    chosen: Settings = field(default_factory=dict)

    @cached_property
    def term(self) -> Term:
        with self.code.blamed():
            term = self.kind.learn(self, self.training)
        term.label, term.inputs = self.label, self.inputs
        return term

    @property
    def has_intercept(self) -> bool:
        return self.intercept is not None

    @cached_property
    def own_rows(self) -> Array:
        """Whether each row of the sample is at the term's level."""
        if self.level is None:
            return np.ones(self.training.size, bool)
        return self.training.block[str(self.by)] == self.level

    @cached_property
    def count(self) -> float:
        """About how many of the data's rows bear on the term."""
        return self.training.count * (1.0 if self.level is None else np.mean(self.own_rows))

    @cached_property
    def settings(self) -> Settings:
        return self.options | self.chosen

    def get(self, name: str, default: Any = None) -> Any:
        return self.settings.get(name, default)

    @property
    def is_adaptive(self) -> bool:
        return self.get("kernel") == "adaptive"

    @cached_property
    def awaits(self) -> str | None:
        """What the fit has yet to choose for it. `fitting/loop.py` has a step for each answer."""
        return self.kind.awaits(self)

    @cached_property
    def candidates(self) -> list[Settings]:
        with self.code.blamed():
            return self.kind.candidates(self, self.training)

    @property
    def is_probe(self) -> bool:
        """Whether the term stands in for an adaptive one whose variances are yet to be learned."""
        return self.is_adaptive and self.get("scales") is None

    @property
    def is_selected(self) -> bool:
        """Whether the response chose a kernel parameter or a dimension, which a test allows for."""
        return bool({"bandwidth", "degree", "dim", "metric"} & self.chosen.keys())

    def empty_stretches(self, key: str) -> Array:
        """Rows of (start, end) in an input's range, across which the term should not reach."""
        return self.chosen.get("stretches", {}).get(key, np.zeros((0, 2)))

    def choose(self, settings: Settings) -> TermSpec:
        return replace(self, chosen={**self.chosen, **settings})

    def size(self, initial: float, full: int, reserved: int = 0) -> int:
        """The current rank, of `full` at most. `reserved` columns count against a user's cap."""
        rank = self.options.get("rank", full + reserved)
        wanted = self.chosen.get("size", initial)
        size = full if rank == "full" else min(wanted, rank - reserved, full)
        if size > MOST_COLUMNS:
            raise SemifuncError(
                f"This rank needs more than {MOST_COLUMNS:,} columns, which is the limit. Leave "
                "rank out: it then grows until it no longer matters."
            )
        return max(int(size), 1)

    def grown_to(self, size: int) -> Settings:
        """Not past a given rank; nor without a penalty, where the edf is always the rank."""
        cap = self.options.get("rank", np.inf)
        allowed = cap != "full" and self.term.size + 6 < cap and self.get("lam") != 0
        return {"size": size} if allowed and size > self.get("size", 0) else {}


@dataclass
class TermFit:
    """How a term did in a fit, from which it may refine itself."""

    spec: TermSpec
    edf: Array
    """For each of its columns."""
    residuals: Array
    """The sample's, weighted, and times any `by`."""


@dataclass
class Component:
    """A term's function at some arguments, as a linear map of its coefficients."""

    arguments: dict[str, Any]
    """Their values, by name."""
    columns: Piece
    omitted: Array
    """The prior variance, at a penalty of one, in directions that have no column."""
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
        "curve", "gradient", "smooth", "surface", "levels" or "series".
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


@stored("term", "label inputs")
@dataclass(eq=False, kw_only=True)
class Term(ABC):
    """A frozen map from rows to `n_free` free columns and then `size` penalised ones."""

    kinds: ClassVar[dict[str, type[Term]]] = {}
    call: ClassVar[str]
    """The term's name in formulas."""
    takes: ClassVar[str]
    """The role of its arguments: "curve", "axis" (scalars) or "group"."""
    accepts: ClassVar[dict[str, Check]]
    several_arguments: ClassVar[bool] = False
    centred: ClassVar[bool] = False
    """Whether it is reported as averaging zero over the training rows."""
    input_options: ClassVar[dict[str, str]] = {}
    """Options that name further inputs, with their roles. Such a `by=` multiplies nothing."""
    required: ClassVar[set[str]] = set()
    """Options that tell it from another kind of the same name."""
    is_random: ClassVar[bool] = False
    """Whether its columns mark subjects or times, so that its penalty is a variance."""
    is_error: ClassVar[bool] = False
    """Whether it is part of the error, and not of the mean."""

    label: str = ""
    inputs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    n_steps: int = 0
    """How many of the last free columns belong to a few far rows alone."""

    def __init_subclass__(cls) -> None:
        if "call" in vars(cls):
            Term.kinds[cls.__name__] = cls

    @classmethod
    @abstractmethod
    def learn(cls, spec: TermSpec, training: Training) -> Term:
        """From the options in `spec`, and the sample's values of `spec.inputs` in `training`."""

    @property
    def n_free(self) -> int:
        return 0

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    def has_null_space(self) -> bool:
        """Whether its penalty spares any function, even one that the intercept carries."""
        return self.n_free > 0

    @property
    def has_many_levels(self) -> bool:
        """Whether the solver should eliminate its columns, and not treat them as dense."""
        return self.is_error or (self.is_random and self.size > MOST_DENSE_LEVELS)

    @abstractmethod
    def raw(self, block: Block) -> Piece:
        """Columns that are cheap to make. The term's own are `raw @ T`, by default the same."""

    @abstractmethod
    def component(self, at: Any, deriv: int) -> Component:
        """Its function or a derivative at the caller's `at`, or with None over its whole range."""

    @abstractmethod
    def info(self) -> TermInfo: ...

    def expand(self, coefficients: Array) -> Array:
        """`T @ coefficients`."""
        return coefficients

    def project(self, raw_rows: Array) -> Array:
        """`T.T @ raw_rows`."""
        return raw_rows

    def value(self, block: Block, coefficients: Array) -> Array:
        return self.raw(block) @ self.expand(coefficients)

    def penalty(self) -> Penalty:
        return ridge(self.size)

    def given(self, spec: TermSpec, rows: float) -> Array:
        """The parameters of its penalty that the formula fixes, and NaN for the others."""
        with np.errstate(divide="ignore"):
            return np.log(np.multiply(spec.get("lam", np.nan), rows))

    def fitted(self, parameters: Array, edf: float) -> Term:
        """The term as it predicts, if that depends on its penalty's parameters."""
        return self

    def for_training_rows(self) -> Term:
        """The fitted term as it describes the rows that it was fitted to, if that differs."""
        return self

    def noise(self, block: Block) -> Array | float:
        """At a penalty of one: what it adds to a new response's variance, but not the mean's."""
        return 0.0

    def omitted(self, block: Block, raw: Any = None) -> Array | float:
        """Each row's prior variance, at a penalty of one, in directions that have no column.

        Where it is below the block's `TOLERANCE`, if it has one, a rough value will do. `raw` are
        the rows' raw columns, if they are at hand.
        """
        return 0.0

    def shape_values(self) -> dict[str, float]:
        """Parameters of its own to report beside the family's."""
        return {}

    def outside_range(self, block: Block) -> list[str]:
        """Sentences on the ways in which these rows need extrapolation."""
        return []

    @classmethod
    def candidates(cls, spec: TermSpec, training: Training) -> list[Settings]:
        """Kernel parameters to compare by marginal likelihood."""
        return []

    @classmethod
    def awaits(cls, spec: TermSpec) -> str | None:
        return "variances" if spec.is_probe else "kernel" if spec.candidates else None

    def refine(self, fit: TermFit) -> Settings:
        """Settings to learn the term again with, such as a larger rank. Nothing if it will do."""
        return {}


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


def square_mesh(ranges: Array) -> Array:
    """Points for drawing over two ranges, the second varying fastest."""
    first, second = np.linspace(ranges[:, 0], ranges[:, 1], MESH_SIDE).T
    return np.column_stack([first.repeat(MESH_SIDE), np.tile(second, MESH_SIDE)])


def beyond_range(name: str, values: Array, ends: Array, axis: str) -> list[str]:
    """A sentence if the values need extrapolation."""
    (low, high), slack = ends, 1e-6 * (ends[1] - ends[0])
    if low - slack <= values.min() and values.max() <= high + slack:
        return []
    return [f"{name} lies outside its training range, {show_range(low, high, axis)}."]


def stacked(block: Block, keys: list[str]) -> Array:
    """Those variables side by side."""
    columns = [block[key] if block[key].ndim > 1 else block[key][:, None] for key in keys]
    return columns[0] if len(columns) == 1 else np.hstack(columns)
