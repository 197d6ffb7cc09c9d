"""What a result tells its reader about the data and the fit."""

from __future__ import annotations

from typing import Any

import pandas as pd

NO_ROWS = pd.RangeIndex(0)


class Note(str):
    """A sentence of `results.notes`.

    Attributes
    ----------
    kind : str
        What it is about. A check's note has the name by which `checks=` knows that check.
    rows : Index
        The labels of the rows that it concerns, in the table's order. It is empty for a note on the
        whole model. A model file keeps only the few that the sentence names.
    """

    kind: str
    rows: pd.Index
    named: int
    """How many of the rows the sentence names."""

    def __new__(cls, text: str, kind: str, rows: pd.Index = NO_ROWS, named: int = 0) -> Note:
        note = super().__new__(cls, text)
        note.kind, note.rows, note.named = kind, rows, named
        return note

    def __reduce__(self) -> tuple[Any, ...]:
        return Note, (str(self), self.kind, self.rows, self.named)
