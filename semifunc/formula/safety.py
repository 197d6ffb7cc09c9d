"""The code that a model file may run: a fixed set of functions, attributes and syntax."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

import numpy as np
import patsy.builtins

from semifunc.state import Function

_NUMPY = [name for name, value in vars(np).items() if isinstance(value, np.ufunc)]
_NUMPY += ["where", "clip", "round", "sinc", "nan_to_num", "isin", "digitize"]

SAFE_FUNCTIONS: dict[str, Any] = {
    **{f"np.{name}": getattr(np, name) for name in _NUMPY},
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__ if name != "Q"},
    **{function.__name__: function for function in (abs, round, bool, int, float, str)},
}
_SAFE_NAMES = {id(function): name for name, function in SAFE_FUNCTIONS.items()}


class SafeFunction(Function):
    """One of `SAFE_FUNCTIONS`, which a file or a pickle restores from its name."""

    def __init__(self, name: str) -> None:
        super().__init__(name, SAFE_FUNCTIONS[name])

    def __reduce__(self) -> tuple[Any, ...]:
        return SafeFunction, (self.name,)


def as_function(name: str, call: Callable[..., Any]) -> Function:
    safe_name = _SAFE_NAMES.get(id(call))
    return Function(name, call) if safe_name is None else SafeFunction(safe_name)


_ATTRIBUTES = {
    *("abs", "astype", "between", "clip", "isin", "round"),
    *("dt", "year", "quarter", "month", "day", "hour", "minute"),
    *("dayofweek", "day_of_week", "weekday", "dayofyear", "day_of_year", "days"),
}
_SYNTAX = (
    *(ast.Expression, ast.Name, ast.Load, ast.Constant, ast.List, ast.Tuple, ast.Call, ast.keyword),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.Slice),
    *(ast.operator, ast.unaryop, ast.cmpop),
)


def unsafe_part(tree: ast.AST) -> str | None:
    """The first piece of an expression that lies outside the safe set."""
    for node in ast.walk(tree):
        if isinstance(node, ast.IfExp) and getattr(node.test, "id", None) == "_learning":
            continue
        if isinstance(node, ast.Attribute):
            if node.attr not in _ATTRIBUTES:
                return f".{node.attr}"
        elif not isinstance(node, _SYNTAX):
            return type(node).__name__
    return None
