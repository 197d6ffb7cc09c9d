"""The text of a formula, split into patsy's ordinary terms and the calls that are ours."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from tokenize import TokenError
from typing import Any

from patsy import ModelDesc, Origin, PatsyError
from patsy.parse_formula import parse_formula

from semifunc.errors import SemifuncError

MOST_CHARACTERS = 20_000
MOST_NESTING = 30
MOST_DEPTH = 150
MOST_TERMS = 2_000
MOST_OPERANDS = 300
MOST_INTERACTING = 8
# The keywords that make likely column names, and cannot be part of an expression.
_RESERVED = {"break", "class", "from", "global", "import", "pass", "return", "yield"}


@dataclass(frozen=True)
class Code:
    """A Python expression, and where it stands in the formula."""

    text: str
    formula: str
    start: int
    end: int

    def part(self, text: str, pattern: str | None = None) -> Code:
        """The place of `text` within this code, or the whole of it if the spelling differs."""
        pattern = pattern or rf"(?<![\w.]){re.escape(text)}(?![\w(])"
        found = re.search(pattern, self.formula[self.start : self.end])
        if found is None:
            return Code(text, self.formula, self.start, self.end)
        return Code(text, self.formula, self.start + found.start(), self.start + found.end())

    def error(self, message: str) -> SemifuncError:
        place = Origin(self.formula, self.start, self.end)
        error = SemifuncError(f"{message}\n{place.caretize(4)}")
        error.is_underlined = True
        return error

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Underline this code in any error from the enclosed work that underlines nothing yet."""
        try:
            yield
        except SemifuncError as error:
            if error.is_underlined or isinstance(error, ImportError):
                raise
            raise self.error(str(error)) from error.__cause__


@dataclass(frozen=True)
class Call:
    """A term such as `f(x, order=1)`."""

    name: str
    arguments: tuple[Code, ...]
    options: dict[str, Code]
    code: Code

    def option_name(self, name: str) -> Code:
        return self.code.part(name, rf"\b{re.escape(name)}(?=\s*=)")


@dataclass(frozen=True)
class Formula:
    text: str
    response: Code
    ordinary: tuple[tuple[Code, ...], ...]
    """patsy's terms, each as its factors. The intercept has none."""
    calls: tuple[Call, ...]


@lru_cache(maxsize=256)
def parse(text: str, call_names: frozenset[str]) -> Formula:
    """Parse `text`, in which calls of `call_names` are whole terms."""
    text = re.sub(r"\s", " ", text).strip()
    _check_text(text)
    try:
        tree = parse_formula(text)
        _check_expansion(tree)
        description = ModelDesc.from_formula(tree)
    except PatsyError as error:
        raise SemifuncError(str(error)) from None
    except (TokenError, SyntaxError, AssertionError) as error:  # patsy asserts on new token errors
        raise SemifuncError(
            f"The formula {text!r} cannot be read: {(error.__context__ or error).args[0]}."
        ) from None
    except RecursionError:
        raise SemifuncError("The formula is too long or too deeply nested.") from None
    left = description.lhs_termlist
    if len(left) != 1 or len(left[0].factors) != 1:
        raise SemifuncError(f"The formula needs one response, as in 'y ~ f(x)', but is {text!r}.")
    response = _code(left[0].factors[0])
    if _as_call(response, call_names) is not None:
        raise response.error("The response must be one number for each row.")
    ordinary, calls = [], []
    for term in description.rhs_termlist:
        factors = tuple(_code(factor) for factor in term.factors)
        found = [call for code in factors if (call := _as_call(code, call_names))]
        if found and len(factors) > 1:
            raise found[0].code.error(
                f"{found[0].name}() cannot be part of an interaction. To let f() or s() vary "
                "with another column, use its by= option."
            )
        if len(factors) > MOST_INTERACTING:
            raise factors[0].error(f"An interaction joins at most {MOST_INTERACTING} factors.")
        for code in found[0].arguments if found else factors:
            if code.text == response.text:
                raise code.error("The response cannot also be a predictor.")
        calls += found
        if not found:
            ordinary.append(factors)
    return Formula(text, response, tuple(ordinary), tuple(calls))


def split_responses(text: str) -> dict[str, str]:
    """A formula for each of `a + b ~ ...`, by the response's text."""
    left, _, right = text.partition("~") if isinstance(text, str) else ("", "", "")
    if "+" not in left:
        return {"": text}
    # On the right of a formula, the responses are checked and parted as terms are.
    terms = parse(f"_ ~ 0 + {left}", frozenset()).ordinary
    if len(terms) < 2 or any(len(term) != 1 for term in terms):
        return {"": text}
    return {term[0].text: f"{term[0].text} ~{right}" for term in terms}


def _check_text(text: str) -> None:
    if len(text) > MOST_CHARACTERS:
        raise SemifuncError(
            f"The formula is too long: {len(text):,} characters, against a limit of "
            f"{MOST_CHARACTERS:,}. To use many columns as one curve, write f(prefix)."
        )
    bare = re.sub(r"""'[^']*'|"[^"]*\"""", lambda match: "_" * len(match[0]), text)
    if max(accumulate((c in "([{") - (c in ")]}") for c in bare), default=0) > MOST_NESTING:
        raise SemifuncError(
            f"The formula is nested more than {MOST_NESTING} deep. Compute that part as a column."
        )
    for pattern, message in (
        (r"`[^`]*`?", 'Backticks are not supported. Quote a column name as Q("a b").'),
        (r"(?<=[~+\s])\.(?=\s*($|[-+]))", "'.' is not supported. Name each term."),
        (r"\^", "'^' is not a power here. Write I(x**2), or (a + b)**2 for interactions."),
        (
            r"\(\s*1\s*\|[^)]*\)",
            "Write a random intercept as re(group), or nested ones as re(a/b).",
        ),
        (
            r"\b(re|strata)\(\s*\w+\s*(:|%in%)[^)]*\)",
            "Write re(a/b) for b within a. For a level at each combination, and none for a alone, "
            "write re((a, b)) or strata(a, b).",
        ),
        (r"#", 'A formula has no comments. Quote a column name as Q("a #").'),
    ):
        if found := re.search(pattern, bare):
            raise Code(found[0], text, *found.span()).error(message)


def _check_expansion(tree: Any) -> None:
    """Refuse, before patsy spends the time, a formula that expands to too many terms."""
    operands = 0

    def count(node: Any) -> int:
        nonlocal operands
        if not node.args:
            operands += 1
            return 1
        sizes = [count(child) for child in node.args]
        if node.type == "**":
            if not node.args[0].args:
                origin = node.origin
                raise Code("", origin.code, origin.start, origin.end).error(
                    "In a formula this means the variable itself. "
                    f"Write I({origin.relevant_code()})."
                )
            power = node.args[1].token.extra if node.args[1].type == "NUMBER" else "1"
            size = sizes[0] ** min(int(power) if power.isdigit() else 1, sizes[0]) // 2
        else:
            size = math.prod(sizes) * (node.type in "*:") + sum(sizes) * (node.type != ":")
        if size > MOST_TERMS or operands > MOST_OPERANDS:
            raise SemifuncError(
                f"The formula is too long: the limits are {MOST_OPERANDS} terms as written and "
                f"{MOST_TERMS:,} once expanded. To use many columns as one curve, write f(prefix)."
            )
        return size

    count(tree)


def _code(factor: Any) -> Code:
    return Code(factor.code, factor.origin.code, factor.origin.start, factor.origin.end)


def _as_call(code: Code, call_names: frozenset[str]) -> Call | None:
    try:
        root = ast.parse(code.text, mode="eval").body
    except SyntaxError as error:
        reserved = [word for word in re.findall(r"\w+", code.text) if word in _RESERVED]
        cause = f"{reserved[0]!r} is a reserved word" if reserved else error.msg
        example = reserved[0] if reserved else "a b"
        raise code.error(
            f'This is not valid Python ({cause}). Quote an unusual column name as Q("{example}").'
        ) from None
    except (RecursionError, MemoryError):
        root = None
    if root is None or _depth(root) > MOST_DEPTH:
        raise code.error("This expression is too long. Compute it as a column.")
    if re.match(r"te\(.*\b(cr|cc|bs)\(", code.text):  # patsy's own, of its bases
        call_names -= {"te"}
    for node in ast.walk(root):
        name = getattr(node.func, "id", None) if isinstance(node, ast.Call) else None
        if name in call_names and node is not root:
            raise code.error(f"{name}() must be a term of its own, not part of an expression.")
    is_ours = isinstance(root, ast.Call) and getattr(root.func, "id", None) in call_names
    return outer_call(code) if is_ours else None


@lru_cache(maxsize=256)
def outer_call(code: Code) -> Call | None:
    """The code as a call, if it is one."""
    node = ast.parse(code.text, mode="eval").body
    if not isinstance(node, ast.Call):
        return None
    starred = any(isinstance(argument, ast.Starred) for argument in node.args)
    if starred or any(keyword.arg is None for keyword in node.keywords):
        raise code.error("Write each column and option out; * and ** are not supported.")
    arguments = tuple(code.part(source_of(code, argument)) for argument in node.args)
    options = {str(word.arg): code.part(source_of(code, word.value)) for word in node.keywords}
    if len(options) < len(node.keywords):
        raise code.error("An option is given twice.")
    return Call(ast.unparse(node.func), arguments, options, code)


def _depth(root: ast.AST) -> int:
    depth, layer = 0, [root]
    while layer:
        depth, layer = depth + 1, [child for node in layer for child in ast.iter_child_nodes(node)]
    return depth


def source_of(code: Code, node: ast.expr) -> str:
    """The text of a node of the code's syntax tree."""
    return ast.get_source_segment(code.text, node) or ast.unparse(node)
