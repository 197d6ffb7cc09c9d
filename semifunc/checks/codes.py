"""What a fitted model does with far values in new curves, where no response can decide.

A code is missing. Any other far value is used, and a warning names it.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from semifunc.checks.far import FAR, is_conventional
from semifunc.data.axis import format_point
from semifunc.data.numbers import show_rows
from semifunc.data.resample import Curves
from semifunc.errors import warn
from semifunc.state import Array, stored

ROUNDING = 1e-7
"""That of single precision, in which a code may be stored."""


@stored("code screen", "codes usual free")
@dataclass(eq=False)
class CodeScreen:
    codes: Array = field(default_factory=lambda: np.zeros((0, 2)))
    """Ascending rows of (low, high): the values that training showed to be no measurements."""
    usual: list[float] | None = None
    """A value beyond these limits is far from all that were trained on."""
    free: list[float] = field(default_factory=lambda: [-np.inf, np.inf])
    """None of `codes` lies between these limits."""

    def with_codes(self, spans: Array, centre: float) -> CodeScreen:
        """With these rows of (low, high) too. `centre` is an ordinary value."""
        codes = np.vstack([self.codes, spans])
        is_held = (codes[:, None, 0] > codes[:, 0]) & (codes[:, None, 1] < codes[:, 1])
        codes = codes[~is_held.any(axis=1)]
        low = spans[spans[:, 1] < centre, 1].max(initial=self.free[0])
        high = spans[spans[:, 0] > centre, 0].min(initial=self.free[1])
        return replace(self, codes=codes[np.argsort(codes[:, 0])], free=[float(low), float(high)])

    @property
    def ordinary(self) -> tuple[float, float]:
        low, high = self.usual or (-1e300, 1e300)
        return max(low, self.free[0]), min(high, self.free[1])

    @property
    def makes_gaps(self) -> bool:
        return len(self.codes) > 0

    def blanked(self, values: Array) -> Array:
        if not self.makes_gaps:
            return values
        is_code = (values < self.free[0]) | (values > self.free[1])
        beyond = values[is_code]
        spans = np.searchsorted(self.codes[:, 0], beyond, "right") - 1
        is_code[is_code] = (spans >= 0) & (beyond <= self.codes[spans, 1])
        return np.where(is_code, np.nan, values)

    def of_new(self, name: str, curves: Curves, suspects: Array, index: pd.Index) -> Curves:
        if self.usual is None:
            return curves
        row, points, values = curves.taken(suspects).listed()
        is_slip = np.zeros(len(values), bool)
        for low, high in self.codes[np.isinf(self.codes).any(axis=1)]:
            is_slip |= (low <= values) & (values <= high)
        given, values = values, self.blanked(values)
        is_far = ((values < self.usual[0]) | (values > self.usual[1])) & np.isfinite(values)
        conventional = [value for value in np.unique(values[is_far]) if is_conventional(value)]
        is_code = np.isin(values, conventional)
        is_far &= _stands_out(row, values, is_far, is_code)
        is_code &= is_far
        for cells, outcome in (
            (is_slip, "They were taken for missing, as training showed such values to be wrong."),
            (is_code, "They look like codes, and were taken for missing."),
            (is_far & ~is_code, "They were used. If they are mistakes, make them NaN."),
        ):
            if cells.any():
                first = cells.argmax()
                warn(
                    f"The curve {name} has values far from all training values, such as "
                    f"{given[first]:.8g} at {format_point(points[first], curves.axis)}, in "
                    f"{show_rows(index[suspects[np.unique(row[cells])]])}. {outcome}"
                )
        return curves.without(suspects[row[is_code]], points[is_code]) if is_code.any() else curves


def _stands_out(row: Array, values: Array, is_far: Array, is_code: Array) -> Array:
    """Whether each value is far from the rest of its own curve too, or is all of that curve.

    A curve that is merely larger than the others does not, and a transform may well undo its size.
    """
    rest, far = (
        pd.Series(np.where(own, values, np.nan)).groupby(row)
        for own in (~is_far, is_far & ~is_code)
    )
    least, most = (rest.transform(end).to_numpy() for end in ("min", "max"))
    is_near = np.maximum(values - most, least - values) <= FAR * (most - least)
    share = (np.bincount(row, is_far) / np.maximum(np.bincount(row), 1))[row]
    return ~is_near & ((share < 0.1) | (far.transform("nunique").to_numpy() <= 2))


def spans_of(values: Array) -> Array:
    """Rows of (low, high) that hold each of these codes, however it was rounded."""
    values = np.unique(values)
    return values[:, None] + np.outer(np.abs(values), [-ROUNDING, ROUNDING])


def usual_limits(least: float, most: float) -> list[float]:
    return [least - FAR * (most - least), most + FAR * (most - least)]
