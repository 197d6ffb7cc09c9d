"""A Python expression of a formula, with every name in it resolved once and for all.

patsy looks names up in the caller's scope at each evaluation and keeps state that cannot be
saved. Here a name becomes a column, a frozen constant or a function when the model is fitted, and
patsy's transforms (`center`, `bs`, ...) keep what they learned as plain dictionaries.
"""

from __future__ import annotations

import ast
import builtins
import copy
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.frames import column_names, has_column, no_column, plain_column
from semifunc.data.groups import combinations
from semifunc.data.layouts import is_curve
from semifunc.data.times import zone_of
from semifunc.errors import SemifuncError, outside_frame, suggest
from semifunc.formula.advice import FROM_R, other_rows
from semifunc.formula.parse import Code
from semifunc.formula.safety import SAFE_FUNCTIONS, as_function, unsafe_part
from semifunc.formula.stateful import NotFinite, with_state
from semifunc.internals import Categorical, stateful_class
from semifunc.state import Function, stored

Scope = Mapping[str, Any]
_LAGS = {"shift", "diff", "pct_change", "rolling"}
"""pandas' methods that leave the first rows missing, which would otherwise take the blame."""


def quoted_name(text: str) -> str | None:
    """The column that `name`, `"name"` or `Q("name")` stands for."""
    if text.isidentifier():
        return text
    node = ast.parse(text, mode="eval").body
    return _quoted(node) or _text_of(node)


def _text_of(node: ast.AST) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _quoted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Q" and len(node.args) == 1:
        return _text_of(node.args[0])
    return None


def _dotted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        stem = _dotted(node.value)
        return stem and f"{stem}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


class _Slots(ast.NodeTransformer):
    """Replaces each column and outside name by a numbered slot, so that none shadows another."""

    def __init__(self, text: str, is_column: Callable[[str], bool]) -> None:
        self.is_column = is_column
        self.slots: list[tuple[str, str]] = []
        self.contrasts: set[int] = set()
        """The slots within the contrast of a `C()`, which only the fit needs."""
        tree = ast.parse(text, mode="eval")
        self.local = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)} | {
            node.id
            for node in ast.walk(tree)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        self.tree = ast.fix_missing_locations(self.visit(tree))

    def _slot(self, kind: str, name: str) -> ast.Name:
        self.slots.append((kind, name))
        return ast.Name(f"_slot{len(self.slots) - 1}", ast.Load())

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if (name := _quoted(node)) is not None:
            return self._slot("column", name)
        if isinstance(node.func, ast.Name) and node.func.id not in self.local:
            function = self._slot("outside", node.func.id)
            node.func = ast.Constant(None)
            self.generic_visit(node)
            node.func = function
            if self.slots[int(function.id[5:])][1] == "C":
                self._mark_contrast(node)
            return node
        return self.generic_visit(node)

    def _mark_contrast(self, call: ast.Call) -> None:
        def only_in_fit(node: ast.expr) -> ast.expr:
            names = (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
            self.contrasts |= {int(name[5:]) for name in names if name.startswith("_slot")}
            return ast.IfExp(ast.Name("_learning", ast.Load()), node, ast.Constant(None))

        call.args[1:2] = map(only_in_fit, call.args[1:2])
        for keyword in call.keywords:
            if keyword.arg == "contrast":
                keyword.value = only_in_fit(keyword.value)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.local:
            return node
        return self._slot("column" if self.is_column(node.id) else "outside", node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = _dotted(node) or ""
        root = name.partition(".")[0]
        if name and root not in self.local and (root == "np" or not self.is_column(root)):
            return self._slot("outside", name)
        return self.generic_visit(node)


def caller_scope() -> Scope:
    """The variables of the code that called into the package."""
    frame, scopes = outside_frame()[0], []
    while frame is not None:
        scopes.append(frame.f_locals)
        if not frame.f_code.co_name.endswith(("comp>", "<genexpr>")) or frame.f_back is None:
            return ChainMap(*scopes, frame.f_globals)
        frame = frame.f_back
    return {}


def _look_up(name: str, code: Code, frame: pd.DataFrame, scope: Scope) -> Any:
    root, *path = name.split(".")
    called = f"{root}(" in code.text
    if root in scope and (callable(scope[root]) or not called):
        found = scope[root]
    elif root == "np":
        found = np
    elif root != code.text and (root in SAFE_FUNCTIONS or hasattr(builtins, root)):
        found = SAFE_FUNCTIONS.get(root) or getattr(builtins, root)
    elif called:
        known = [*SAFE_FUNCTIONS, "f", "s", "proj", "re", "offset"]
        place = code.part(root, rf"\b{root}(?=\s*\()")
        hint = f" {FROM_R[root]}" if root in FROM_R else suggest(root, known)
        raise place.error(f"There is no function {root!r}.{hint}")
    else:
        raise unknown_column(code.part(name), name, frame)
    try:
        value = reduce(getattr, path, found)
        return as_function(name, value) if callable(value) else _frozen(value)
    except (AttributeError, TypeError) as error:
        raise code.part(name).error(f"{name!r} cannot be used: {error}.") from None


def _frozen(value: Any) -> Any:
    is_patsys = type(value).__module__.startswith("patsy.")  # its contrasts refuse to be copied
    return value if is_patsys else copy.deepcopy(value)


def unknown_column(code: Code, name: str, frame: pd.DataFrame) -> SemifuncError:
    if has_column(frame, name):
        return code.error(f'Write the column {name!r} as Q("{name}").')
    if is_curve(frame, name):
        return code.error(f"{name!r} is a curve. Use it as f({name}).")
    for column in map(str, column_names(frame)):  # patsy takes "fat-free" for a difference
        if not column.isidentifier() and code.formula.startswith(column, code.start):
            return code.error(f'Write the column {column!r} as Q("{column}").')
    return code.error(no_column(frame, name))


def option_value(code: Code, scope: Scope) -> Any:
    """The value of an option, from the caller's variables as they are now."""
    try:
        return ast.literal_eval(code.text)
    except (ValueError, TypeError):
        pass
    try:
        return eval(code.text, {"np": np, **scope})
    except Exception as error:
        hint = f' If it is text, write "{code.text}".' if code.text.isidentifier() else ""
        raise code.error(f"This value cannot be evaluated: {error}.{hint}") from None


@stored("expression", "text columns outside learned zones")
@dataclass(eq=False)
class Expression:
    text: str
    columns: list[str]
    outside: dict[str, Any] = field(default_factory=dict)
    learned: dict[str, dict[str, Any]] = field(default_factory=dict)
    zones: dict[str, str] = field(default_factory=dict)
    """The time zones that columns had in training, on which `.dt.hour` and its like depend."""

    @classmethod
    def bind(cls, code: Code, frame: pd.DataFrame, scope: Scope) -> Expression:
        if code.text.isidentifier() and has_column(frame, code.text):
            return cls(code.text, [code.text])
        parsed = _Slots(code.text, lambda name: has_column(frame, name))
        if _LAGS & {getattr(node, "attr", None) for node in ast.walk(parsed.tree)}:
            raise code.error(other_rows(code.text))
        slots = parsed.slots
        columns = list(dict.fromkeys(name for kind, name in slots if kind == "column"))
        for name in columns:
            if not has_column(frame, name):
                raise unknown_column(code, name, frame)
        outside = {
            name: _look_up(name, code, frame, scope) for kind, name in slots if kind == "outside"
        }
        if not columns:
            name = next(iter(outside), code.text) if code.text.isidentifier() else code.text
            raise unknown_column(code, name, frame)
        return cls(code.text, columns, outside)

    @property
    def is_bare(self) -> bool:
        return self.columns == [self.text]

    @property
    def learns(self) -> bool:
        calls = (value.call for value in self.outside.values() if isinstance(value, Function))
        return any(map(stateful_class, calls))

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "outside": self._without_contrasts()}
        return {name: value for name, value in state.items() if name != "_compiled"}

    def _without_contrasts(self) -> dict[str, Any]:
        slots = self._compiled[1]
        needed = {name for n, (_, name) in enumerate(slots.slots) if n not in slots.contrasts}
        return {name: value if name in needed else None for name, value in self.outside.items()}

    @cached_property
    def _compiled(self) -> tuple[CodeType, _Slots]:
        slots = _Slots(self.text, self.columns.__contains__)
        return compile(slots.tree, "<formula>", "eval"), slots

    def unsafe_part(self) -> str | None:
        slots = self._compiled[1]
        unknown = (name for _, name in slots.slots if name not in (*self.columns, *self.outside))
        return unsafe_part(slots.tree) or next(unknown, None)

    def check_loaded(self) -> None:
        if part := self.unsafe_part():
            raise SemifuncError(
                f"The file's expression {self.text!r} uses {part!r}, which is not allowed."
            )

    def for_saving(self) -> Expression:
        if part := self.unsafe_part():
            raise SemifuncError(
                f"{self.text!r} cannot be saved, because {part!r} is code that a model file may "
                "not run. Move it into a named function or compute it as a column, and refit."
            )
        return replace(self, outside=self._without_contrasts())

    def evaluate(self, columns: Mapping[str, pd.Series], learn: bool = False) -> Any:
        """The value on complete rows. With `learn`, transforms first learn from these rows."""
        if self.is_bare:
            return columns[self.text]
        code, slots = self._compiled
        floats = "*" in self.text  # whole numbers would overflow
        names: dict[str, Any] = {"__builtins__": {}, "_learning": learn}
        try:
            for number, (kind, name) in enumerate(slots.slots):
                if kind == "column":
                    value = self._in_zone(name, plain_column(columns[name], floats), learn)
                elif isinstance(value := self.outside[name], Function):
                    value = with_state(value.call, self.learned, str(number), learn)
                names[f"_slot{number}"] = value
            with np.errstate(all="ignore"):
                return _plain_value(eval(code, names))
        except SemifuncError:
            raise
        except NotFinite as error:
            row = columns[self.columns[0]].index[error.args[0]]
            raise SemifuncError(
                f"The argument of {self.text} is not finite in row {row}. Correct the value, or "
                "make it missing to drop the row."
            ) from None
        except Exception as error:
            text = [name for name in self.columns if columns[name].dtype.kind not in "fiub"]
            hint = f" Check that {text[0]!r} holds numbers." if text else ""
            raise SemifuncError(f"{self.text} cannot be evaluated: {error}.{hint}") from error

    def _in_zone(self, name: str, column: pd.Series, learn: bool) -> pd.Series:
        if column.dtype.kind != "M" or not (zone := zone_of(column)):
            return column
        if learn:
            self.zones[name] = zone
        return column.dt.tz_convert(self.zones[name]) if name in self.zones else column


def _plain_value(value: Any) -> Any:
    """A Series, an array or patsy's `C()`. What fits none of them fails here, as the expression.

    A tuple of columns has a label for each combination of their values.
    """
    if isinstance(value, tuple):
        parts = (part.data if isinstance(part, Categorical) else part for part in value)
        return combinations([pd.Series(part) for part in parts]).to_numpy()
    if isinstance(value, Categorical):
        value.levels = None if value.levels is None else list(value.levels)
    elif not isinstance(value, pd.Series | pd.Categorical):
        return np.asarray(value, float if np.ndim(value) > 1 else None)
    return value
