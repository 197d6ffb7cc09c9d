"""Groups that several columns define together: `re(school/room)` and `strata(region, sex)`.

Both become a tuple of the columns, such as `(school, room)`, which has a level for each
combination of their values.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace

from semifunc.formula.parse import Call, Code, Formula, source_of


def nested_parts(code: Code) -> list[Code]:
    """The columns of `a/b/c`, the outermost first. Any other expression is its own only part."""
    node = ast.parse(code.text, mode="eval").body
    if not isinstance(node, ast.BinOp):
        return [code]
    sides = node.left, node.right
    left, right = (code.part(source_of(code, side)) for side in sides)
    if isinstance(node.op, ast.Div) and not any(isinstance(side, ast.Constant) for side in sides):
        return [*nested_parts(left), *nested_parts(right)]
    if isinstance(node.op, ast.Add | ast.Mult) and all(isinstance(s, ast.Name) for s in sides):
        raise code.error(
            f"This would do arithmetic on the ids, and so merge groups. Write {left.text}/"
            f"{right.text} for one within the other, ({left.text}, {right.text}) for a level at "
            "each combination, or a re() for each if they are crossed. For the arithmetic itself, "
            f"write I({code.text})."
        )
    return [code]


def combined(parts: Sequence[Code]) -> Code:
    """The expression that has a level for each combination of the parts."""
    if len(parts) == 1:
        return parts[0]
    text = f"({', '.join(part.text for part in parts)})"
    return replace(parts[0], text=text, end=max(part.end for part in parts))


def with_strata_combined(formula: Formula) -> Formula:
    """`strata(a, b)`, like `strata(a) + strata(b)`, has a baseline hazard for each combination."""
    strata, parts = [call for call in formula.calls if call.name == "strata"], []
    if not strata:
        return formula
    for call in strata:
        if call.options or not call.arguments:
            raise call.code.error("strata() takes one or more columns, and no options.")
        parts += [part for code in call.arguments for part in nested_parts(code)]
    others = [call for call in formula.calls if call.name != "strata"]
    return replace(formula, calls=(*others, replace(strata[0], arguments=(combined(parts),))))


def with_outer_levels(calls: list[Call]) -> list[Call]:
    """`re(a/b)` brings `re(a)` with it, unless the formula has that already."""

    def identity(call: Call) -> tuple[str, list[str], str | None]:
        by = call.options.get("by")
        return call.name, [code.text for code in call.arguments], by.text if by else None

    known, expanded = [identity(call) for call in calls], []
    for call in calls:
        is_random = call.name == "re" and len(call.arguments) == 1
        parts = nested_parts(call.arguments[0]) if is_random else []
        for depth in range(1, len(parts)):
            argument = replace(parts[0], text=" / ".join(part.text for part in parts[:depth]))
            shared = {name: code for name, code in call.options.items() if name != "label"}
            outer = replace(call, arguments=(argument,), options=shared)
            if identity(outer) not in known:
                known.append(identity(outer))
                expanded.append(outer)
        expanded.append(call)
    return expanded
