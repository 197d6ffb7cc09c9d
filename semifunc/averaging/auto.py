"""`auto`: the members of an average, from the bare names of curves and scalars."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semifunc import progress
from semifunc.averaging.average import Blender
from semifunc.averaging.member import Member
from semifunc.averaging.results import AverageResults
from semifunc.checks import Candidate, Check, Checks, Stage, choose_checks, review
from semifunc.data.frames import get_column, has_column, in_memory
from semifunc.data.layouts import is_curve, read_curve
from semifunc.data.shared import reading_once
from semifunc.errors import SemifuncError, checks_keywords, held_warnings
from semifunc.families import Family
from semifunc.formula.expression import Expression, Scope, caller_scope, quoted_name
from semifunc.formula.parse import Code
from semifunc.parallel import run_all
from semifunc.terms.functional import LEAST_PROBE
from semifunc.terms.specs import parse_formula

FOR_NUMBERS = (
    "s({x}{beside}{rank})",
    "s(snv({slope}), {x}{beside}, deriv=0{rank})",
    'f({x}, kernel="adaptive"{probe})',
    "s(snv({x}), {bend}{beside}, deriv=0{rank})",
    "s(snv({bend}), snv({slope}){beside}, deriv=0{rank})",
    'f({slope}, kernel="adaptive"{probe})',
    "f(snv({x}))",
)
"""The first suits any curve. SNV shows a shape, and a second view what SNV takes out."""
FOR_CLASSES = ("s({x}{beside}{rank})", "s(snv({x}){beside}{rank})", "f({x})", "f(snv({x}))")
CLASS_RANK = 80
"""Each class has its own columns, and each step of the fit another pass."""
LARGE_RANK = 600
"""For tables of over twice as many rows, which then cost in proportion to them."""


@dataclass
class _Inputs:
    response: str
    curves: dict[str, int]
    """With their numbers of points."""
    numbers: list[str]
    others: list[str]

    @classmethod
    def of(cls, formula: str, frame: pd.DataFrame) -> _Inputs:
        parsed = parse_formula(formula)
        inputs = cls(parsed.response.text, {}, [], [call.code.text for call in parsed.calls])
        for term in filter(None, parsed.ordinary):
            text = ":".join(code.text for code in term)
            name = quoted_name(text) if len(term) == 1 else None
            if name is not None and is_curve(frame, name):
                inputs.curves[text] = len(np.unique(read_curve(frame.iloc[:50], name).points))
            elif name is not None and has_column(frame, name) and _is_continuous(frame[name]):
                inputs.numbers.append(text)
            else:
                inputs.others.append(text)
        if not inputs.curves:
            raise SemifuncError(
                f"auto() needs the bare name of a curve, as in '{inputs.response} ~ x + z'."
            )
        return inputs

    def formulas(self, kinds: tuple[str, ...], rows: int) -> list[str]:
        rank = CLASS_RANK if kinds is FOR_CLASSES else LARGE_RANK * (rows > 2 * LARGE_RANK)
        fields = {
            "beside": "".join(f", {name}" for name in self.numbers),
            "rank": f", rank={rank}" * bool(rank),
            "probe": f", rank={LEAST_PROBE}" * (rows > 1.5 * LEAST_PROBE),
        }
        texts = []
        for kind in kinds:
            terms = [
                kind.format(x=name, **_derivatives(name, size), **fields)
                for name, size in self.curves.items()
            ]
            scalars = self.numbers if "{beside}" in kind else [f"s({z})" for z in self.numbers]
            texts.append(f"{self.response} ~ {' + '.join([*terms, *scalars, *self.others])}")
        return texts


def _derivatives(name: str, size: int) -> dict[str, str]:
    return {
        word: f"savgol({name}, {max(size * order // 50 | 1, 5)}, deriv={order})"
        for order, word in ((1, "slope"), (2, "bend"))
    }


def _is_continuous(column: pd.Series) -> bool:
    return column.dtype.kind in "fiu" and column.nunique() > 8


def _family(response: Code, frame: pd.DataFrame, scope: Scope) -> str | None:
    try:
        expression = Expression.bind(response, frame, scope)
        columns = pd.DataFrame({name: get_column(frame, name) for name in expression.columns})
        column = pd.Series(expression.evaluate(dict(columns.dropna().items()), learn=True))
    except ValueError:  # as with cbind(); the first member explains a mistake
        return None
    if column.nunique() == 2:
        return "binomial"
    is_factor = isinstance(column.dtype, pd.CategoricalDtype)
    return "multinomial" if is_factor or pd.to_numeric(column, "coerce").isna().all() else None


def _fit_members(
    texts: list[str],
    frame: pd.DataFrame,
    checks: list[Check],
    options: dict[str, Any],
    n_jobs: int | None,
) -> tuple[dict[str, Member], Candidate]:
    """The members, and the review of the first, by which the others weigh the rows."""
    first = Member.of(texts[0], frame, checks, options)
    reviewed = review(first.reviewed, checks, Stage.AVERAGING)
    if reviewed.trust is not None:
        given = first.reviewed.left_out.precision  # NaN for the rows that it dropped
        options = options | {"weights": given * reviewed.trust.weights}

    def attempt(text: str) -> Member | None:
        with suppress(SemifuncError):  # a treatment may not suit these curves, as when short
            return Member.of(text, frame, checks, options)
        return None

    members = [first, *run_all(attempt, texts[1:], n_jobs, "member")]
    return {text: member for text, member in zip(texts, members) if member}, reviewed


@checks_keywords
def auto(
    formula: str,
    data: Any,
    *,
    weights: Any = None,
    sampling_weights: Any = None,
    groups: Any = None,
    family: Any = None,
    checks: Checks = True,
    n_jobs: int | None = None,
) -> AverageResults:
    """Predict as well as possible: an average of linear and nonlinear fits over pre-treatments.

    Parameters
    ----------
    formula : str
        With bare names, such as `"fat ~ absorbance + water"`. Other terms join every member.
    data : DataFrame
    weights, sampling_weights, groups, family
        As in `sflm`. Without `family`, labels or two values are taken for classes.
    checks : bool or list of str
        As in `sflm`, with the further kind "references": rows whose left-out errors are wild get
        little weight. With False, all rows weigh alike.
    n_jobs : int, optional
        How many members to fit at once, or -1 for as many as there are cores.
    """
    frame = in_memory(data, "An average")
    inputs = _Inputs.of(formula, frame)
    scope, chosen = caller_scope(), choose_checks(checks, groups, list(Stage))
    family = family or _family(parse_formula(formula).response, frame, scope)
    options = {"groups": groups, "family": family, "method": "reml", "variables": scope}
    options |= {"weights": weights, "sampling_weights": sampling_weights}
    kinds = FOR_CLASSES if Family.of(family).is_discrete else FOR_NUMBERS
    with held_warnings(), reading_once(frame), progress.task("Averaging", "member", len(kinds)):
        texts = inputs.formulas(kinds, len(frame))
        members, reviewed = _fit_members(texts, frame, chosen, options, n_jobs)
        blender = Blender(members, reviewed.trust.is_wrong if reviewed.trust else None)
        blender.drop_idle_members()
        blender.sharpen_classes()
        return blender.results(parse_formula(formula).text, reviewed.notes)
