"""Errors whose size differs between the levels of a factor, such as a second instrument.

A level with a few rows hardly counts in the overall error, and yet new rows may all be of it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from semifunc.checks.base import CLEAR
from semifunc.formula.reader import RESPONSE, Reader, Rows
from semifunc.formula.scalars import ScalarVariable
from semifunc.notes import NO_ROWS, Note
from semifunc.state import Array, stored

MOST_LEVELS = 12
PRIOR_ROWS = 1
"""How many rows the overall size counts for in each level's."""


@stored("level sizes", "key sizes")
@dataclass(eq=False)
class LevelSizes:
    key: str
    """The factor's, in the reader of the average's heaviest member."""
    sizes: Array
    """By level: what its errors are multiplied by."""

    def of_new(self, reader: Reader, frame: pd.DataFrame) -> Array:
        """NaN for a row whose factor is missing."""
        rows = Reader({self.key: reader.scalars[self.key]}, {}).read(frame)
        return rows.spread(self.sizes[rows.encoded(self.key)])


def level_sizes(codes: Array, errors: Array) -> Array:
    """Each level's mean absolute error, over that of all rows."""
    relative = np.abs(errors) / (np.abs(errors).mean() + 1e-300)
    sums = np.bincount(codes, relative, minlength=MOST_LEVELS)
    return (sums + PRIOR_ROWS) / (np.bincount(codes, minlength=MOST_LEVELS) + PRIOR_ROWS)


def telling_factor(factors: dict[str, Array], errors: Array, design_effect: float) -> str | None:
    """The key of the factor between whose levels the errors differ most, if they clearly do.

    The evidence is twice the log likelihood ratio under Laplace's distribution, less the number
    of levels. `factors` holds the codes of the rows' levels.
    """
    best, bar = None, CLEAR
    relative = np.abs(errors) / (np.abs(errors).mean() + 1e-300)
    for key, codes in factors.items():
        sizes = level_sizes(codes, errors)[codes]
        gain = 2 * np.sum(relative - relative / sizes - np.log(sizes)) / design_effect
        if (evidence := gain - len(np.unique(codes))) > bar:
            best, bar = key, evidence
    return best


def note_on_levels(factor: ScalarVariable, codes: Array, errors: Array) -> Note:
    expected = (pd.Series(errors**2).groupby(codes).mean() ** 0.5).to_dict()
    listed = ", ".join(f"{rmse:.3g} for {factor.levels[code]}" for code, rmse in expected.items())
    text = f"Errors differ by {factor.shown_name}. The expected rmse is {listed}."
    return Note(text, "levels", NO_ROWS)


def factor_codes(rows: Rows, used: Array) -> dict[str, Array]:
    """By key: the codes of the `used` rows of the table, for each factor with few levels."""
    return {
        key: rows.spread(rows.encoded(key))[used].astype(int)
        for key, variable in rows.reader.scalars.items()
        if variable.role == "label"
        and len(variable.levels) <= MOST_LEVELS
        and not key.startswith(RESPONSE)
    }
