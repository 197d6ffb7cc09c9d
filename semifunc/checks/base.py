"""What a check is.

A check looks at the model as it stands, and proposes changes. With each it gives a way to measure
the evidence: how much better the changed model accounts for the response, on the scale of twice a
log likelihood ratio. `review.py` keeps a change only if that evidence passes the change's burden.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar

import pandas as pd

from semifunc.checks.candidate import Candidate
from semifunc.data.numbers import SHOWN_ROWS, show_rows
from semifunc.notes import Note

CLEAR = 6.0
"""Evidence that counts as clear: a likelihood ratio of 20."""


class Stage(Enum):
    """When a check runs."""

    READING = "before the fit, which a quick pilot stands in for"
    FITTING = "with the fit itself"
    AVERAGING = "with the first members of auto()"


@dataclass
class Proposal:
    change: Callable[[Candidate], Candidate]
    """From the model as it stands to the changed one."""
    note: Note | None
    """What to tell the user if the change is kept."""
    evidence: Callable[[Candidate, Candidate], float] | None = None
    """From the models without and with the change. None if there is nothing to decide."""
    burden: float = CLEAR
    """What the evidence must exceed. With `-CLEAR`, the change stands unless it is refuted."""
    doubt: Note | None = None
    """What to tell the user if the change is not kept, and is not refuted either."""
    otherwise: Proposal | None = None
    """A milder change, to be decided on if this one is not kept."""
    warns: bool = False
    """Whether the note calls for action."""


class Check(ABC):
    kind: ClassVar[str]
    """Its name in `checks=`, and the kind of its notes."""
    stage: ClassVar[Stage] = Stage.READING
    finds_dependence: ClassVar[bool] = False
    """Whether `groups=False`, which declares the rows independent, turns it off."""
    suits_members: ClassVar[bool] = True
    """Whether the members of an average can take its change. If not, they get its `cautions`."""

    @abstractmethod
    def proposals(self, current: Candidate) -> Iterator[Proposal]:
        """Usually none. It runs in every fit, so it should give up early and cheaply."""

    def cautions(self, current: Candidate) -> Iterator[Note]:
        """What to say of a fit that had to go without the change."""
        return iter(())

    def note(self, change: str, rows: pd.Index, undo: str = "") -> Note:
        """`change` says what was done, with `{rows}` for the rows, and `undo` how to avoid it."""
        undo = undo or f'To undo this, leave "{self.kind}" out of checks=, or use checks=False.'
        named = SHOWN_ROWS if "{rows}" in change else 0
        return Note(f"{change.replace('{rows}', show_rows(rows))} {undo}", self.kind, rows, named)
