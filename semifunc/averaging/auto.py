"""`auto`: the members of an average, from the bare names of curves and scalars."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semifunc import progress
from semifunc.averaging.average import Member, blend, in_memory
from semifunc.averaging.results import AverageResults
from semifunc.data.far import robust_spread
from semifunc.data.frames import has_column
from semifunc.data.layouts import is_curve, read_curve
from semifunc.data.numbers import show_rows
from semifunc.errors import SemifuncError, checks_keywords, held_warnings
from semifunc.families import Family
from semifunc.formula.expression import caller_scope, quoted_name
from semifunc.terms.specs import parse_formula

CLASS_RANK = 80
"""Each class has its own columns, and each step of the fit another pass."""
LARGE_RANK = 400
"""For tables of over three times as many rows, which then cost in proportion to them."""
WILD_ERROR = 5.0
"""In robust standard deviations of the left-out errors."""
WILD_SHARE = 1.5
"""And in standard deviations of the response. A wild row exceeds both."""
WILD_NOVELTY = 8.0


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

    def formulas(self, for_classes: bool, rows: int) -> list[str]:
        """The first is the most general."""
        beside, rank = "".join(f", {z}" for z in self.numbers), f", rank={CLASS_RANK}" * for_classes
        rank = rank or f", rank={LARGE_RANK}" * (rows > 3 * LARGE_RANK)
        nonlinear = ["s({x}{beside})", "s(savgol({x}, {short}, deriv=1){beside}, deriv=0)"]
        nonlinear += ["s({x}{beside}, deriv=0)", "s(savgol({x}, {long}, deriv=2){beside}, deriv=0)"]
        linear = ["f({x})", 'f({x}, kernel="adaptive")']
        kinds = [kind[:-1] + rank + ")" for kind in nonlinear[: 1 if for_classes else None]]
        texts = []
        for kind in [*kinds, *linear[: 1 if for_classes else None]]:
            for treatment in ("{}", "snv({})"):
                terms = [
                    kind.format(
                        x=treatment.format(name),
                        beside=beside,
                        short=_odd(size / 50),
                        long=_odd(size / 25),
                    )
                    for name, size in self.curves.items()
                ]
                scalars = self.numbers if kind in kinds else [f"s({z})" for z in self.numbers]
                texts.append(f"{self.response} ~ {' + '.join([*terms, *scalars, *self.others])}")
        return texts


def _odd(size: float) -> int:
    return max(int(size) | 1, 5)


def _is_continuous(column: pd.Series) -> bool:
    return column.dtype.kind in "fiu" and column.nunique() > 8


def _family(response: str, frame: pd.DataFrame) -> str | None:
    name = quoted_name(response)
    if name is None or not has_column(frame, name):
        return None
    column = frame[name].dropna()
    if column.nunique() == 2:
        return "binomial"
    is_label = (
        isinstance(column.dtype, pd.CategoricalDtype)
        or pd.to_numeric(column, "coerce").isna().all()
    )
    return "multinomial" if is_label else None


def _distrust(member: Member) -> np.ndarray:
    """A weight for each row, which is small for a wild response or a wild curve."""
    errors, known = member.left_out - member.response, ~np.isnan(member.response)
    usual, sizes = robust_spread(errors[known]), np.abs(np.nan_to_num(errors))
    limit = max(WILD_ERROR * usual, WILD_SHARE * member.response[known].std())
    weights = np.where(sizes > limit, (usual / np.maximum(sizes, limit)) ** 2 / 4, 1.0)
    novelty = member.spread(member.results.novelty().max(axis=1).to_numpy())
    return np.where(novelty > WILD_NOVELTY, np.minimum(weights, novelty**-2.0), weights)


@checks_keywords
def auto(formula: str, data: Any, *, groups: Any = None, family: Any = None) -> AverageResults:
    """Predict as well as possible: an average of linear and nonlinear fits over pre-treatments.

    Parameters
    ----------
    formula : str
        With bare names, such as `"fat ~ absorbance + water"`. Other terms join every member.
    data : DataFrame
    groups, family
        As in `sflm`. Without `family`, labels or two values are taken for classes.
    """
    frame = in_memory(data)
    inputs = _Inputs.of(formula, frame)
    family = family or _family(inputs.response, frame)
    options = {"groups": groups, "family": family, "method": "reml", "variables": caller_scope()}
    kind = Family.of(family)
    first, *others = inputs.formulas(kind.outputs is not None or kind.is_discrete, len(frame))
    notes: list[str] = []
    with held_warnings(), progress.task("Averaging", "member", len(others)):
        members, weights = {first: Member.of(first, frame, options)}, np.ones(len(frame))
        for _ in range(3 * kind.is_least_squares):
            before, weights = weights, _distrust(members[first])
            if np.array_equal(before < 1, weights < 1):
                break
            options["weights"] = weights
            members[first] = Member.of(first, frame, options)
            notes = [
                f"Little weight went to {show_rows(frame.index[weights < 1])}, for a wild "
                f"response or curve. See outliers()."
            ] * bool((weights < 1).any())
        for text in others:
            with suppress(
                SemifuncError
            ):  # a treatment may not suit these curves, as when they are short
                members[text] = Member.of(text, frame, options)
            progress.advance("member")
        return blend(parse_formula(formula).text, members, frame, notes, prune=True)
