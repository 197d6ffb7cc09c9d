"""The expression around a curve's name, such as `snv(-np.log10(x))`, as steps that treat it."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from semifunc.data.grid import Grid
from semifunc.errors import SemifuncError, suggest
from semifunc.formula.expression import Scope, option_value, quoted_name
from semifunc.formula.parse import Code, outer_call, source_of
from semifunc.state import Array
from semifunc.transforms.elementwise import FUNCTIONS, Elementwise, Operand, operand_count
from semifunc.transforms.treatment import Transform

_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
_SAME_AS = {"I": "positive", "abs": "absolute"}
_COMPUTE_FIRST = 'Compute the curve first, as in data["new"] = semifunc.curves(values, grid).'


@dataclass
class Step(ABC):
    """A transform that has yet to see the training curves."""

    code: Code

    @property
    @abstractmethod
    def is_local(self) -> bool:
        """Whether a point's result depends on its neighbours at most."""

    @abstractmethod
    def learn(self, grid: Grid, curves: Array) -> Transform: ...


@dataclass
class CalledStep(Step):
    kind: type[Transform]
    arguments: list[Any]
    options: dict[str, Any]

    @property
    def is_local(self) -> bool:
        return self.kind.is_local

    def learn(self, grid: Grid, curves: Array) -> Transform:
        with self.code.blamed():
            try:
                return self.kind.learn(curves, grid, *self.arguments, **self.options)
            except TypeError as error:
                cause = str(error).rpartition("() ")[2]
                raise SemifuncError(f"This transform's options are wrong: {cause}.") from None


@dataclass
class ElementwiseStep(Step):
    name: str
    operands: list[float | list[Step]]
    """Numbers, or the steps that lead from this one's input to the operand."""

    @property
    def is_local(self) -> bool:
        chains = (operand for operand in self.operands if isinstance(operand, list))
        return all(step.is_local for chain in chains for step in chain)

    def learn(self, grid: Grid, curves: Array) -> Transform:
        first, *others = (_learned(operand, grid, curves) for operand in self.operands)
        return Elementwise(self.name, others, first)


def _learned(operand: float | list[Step], grid: Grid, curves: Array) -> Operand:
    if not isinstance(operand, list):
        return operand
    transforms = []
    for step in operand:
        transforms.append(step.learn(grid, curves))
        curves = transforms[-1].apply(curves)
    return transforms


@dataclass
class Unwrapper:
    """Reads such expressions for one table."""

    is_curve: Callable[[str], bool]
    is_column: Callable[[str], bool]
    scope: Scope

    def names_curve(self, code: Code) -> bool:
        return any(map(self.is_curve, _names(code)))

    def unwrap(self, code: Code) -> tuple[str, list[Step]]:
        """The curve's name, and the steps around it, the innermost first."""
        if (name := quoted_name(code.text)) is not None:
            return name, []
        call = outer_call(code)
        if call and call.name in Transform.kinds and call.arguments:
            name, steps = self.unwrap(call.arguments[0])
            arguments = [option_value(part, self.scope) for part in call.arguments[1:]]
            options = {key: option_value(part, self.scope) for key, part in call.options.items()}
            return name, [*steps, CalledStep(code, Transform.kinds[call.name], arguments, options)]
        return self._arithmetic(code, *_operation(code))

    def _arithmetic(self, code: Code, function: str, parts: list[Code]) -> tuple[str, list[Step]]:
        # Without a known curve the first name is taken for one, and reading it says what is wrong.
        wrapped = [part for part in parts if self.names_curve(part)]
        wrapped = wrapped or [part for part in parts if _names(part)][:1]
        unwrapped = {part: self.unwrap(part) for part in wrapped}
        names = sorted({name for name, _ in unwrapped.values()})
        if len(names) != 1:
            raise code.error(f"Arithmetic takes one curve, and numbers. {_COMPUTE_FIRST}")
        operands = [unwrapped[p][1] if p in unwrapped else self._number(p) for p in parts]
        if len(wrapped) > 1:  # each operand starts from the curve as it came
            return names[0], [ElementwiseStep(code, function, operands)]
        operands[parts.index(wrapped[0])] = []
        return names[0], [*unwrapped[wrapped[0]][1], ElementwiseStep(code, function, operands)]

    def _number(self, code: Code) -> float:
        is_constant = not any(map(self.is_column, _names(code)))
        value = option_value(code, self.scope) if is_constant else None
        if not isinstance(value, Real):
            raise code.error(
                f"Arithmetic takes one curve and single numbers, and not this. {_COMPUTE_FIRST}"
            )
        return float(value)


def _names(code: Code) -> list[str]:
    """What may be columns in an expression: its names other than functions', and quoted ones."""
    if (name := quoted_name(code.text)) is not None:
        return [name]
    nodes = list(ast.walk(ast.parse(code.text, mode="eval")))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    modules = [node.value for node in nodes if isinstance(node, ast.Attribute)]
    bare = [n.id for n in nodes if isinstance(n, ast.Name) and n not in called and n not in modules]
    texts = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    return bare + texts


def _operation(code: Code) -> tuple[str, list[Code]]:
    """The NumPy function that the outermost operator or call stands for, and its operands."""
    node, call = ast.parse(code.text, mode="eval").body, outer_call(code)
    if call is not None:
        module, _, name = call.name.rpartition(".")
        function = name if module in ("np", "numpy") else _SAME_AS.get(call.name, "")
        if function not in FUNCTIONS:
            known = [*Transform.kinds, *(f"np.{name}" for name in FUNCTIONS)]
            raise code.error(
                "A curve is given by its name, which may be wrapped in transforms, arithmetic and "
                f"NumPy's elementwise functions.{suggest(call.name, known)}"
            )
        if call.options or len(call.arguments) != operand_count(function):
            numbers = ["", " and a number", " and two numbers"][operand_count(function) - 1]
            raise code.error(f"{call.name}() takes a curve{numbers}.")
        return function, list(call.arguments)
    match node:
        case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
            operands = [left, right]
        case ast.UnaryOp(operator, operand):
            operands = [operand]
        case _:
            operands = []
    if not operands or type(operator) not in _OPERATORS:
        raise code.error(
            "A curve is given by its name, which may be wrapped in transforms and arithmetic. "
            "For a part of it, use domain=."
        )
    return _OPERATORS[type(operator)], [code.part(source_of(code, part)) for part in operands]
