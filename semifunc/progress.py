"""A progress bar that appears only once the work has proved to be long."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

QUIET_SECONDS = 3.0


class _Task:
    def __init__(self, title: str, unit: str | None, total: int | None) -> None:
        self.title, self.unit, self.total = title, unit, total
        self.began = time.monotonic()
        self.done = 0
        self.bar: Any = None

    def advance(self, unit: str | None) -> None:
        self.done += unit == self.unit
        if self.bar is None and time.monotonic() - self.began > QUIET_SECONDS and _is_watched():
            from tqdm import tqdm

            # The number of steps in a fit is not known beforehand, and would tell nobody anything.
            shown = {"unit": self.unit} if self.unit else {"bar_format": "{desc}: {elapsed}"}
            self.bar = tqdm(None, self.title, self.total, False, initial=self.done, **shown)
            self.bar.start_t -= time.monotonic() - self.began
        if self.bar is not None:
            self.bar.update(self.done - self.bar.n)


def _is_watched() -> bool:
    """Whether stderr is a terminal or a notebook's, and not a file."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or getattr(sys.stderr, "isatty", bool)()


_current: ContextVar[_Task | None] = ContextVar("semifunc_progress", default=None)


@contextmanager
def task(title: str, unit: str | None = None, total: int | None = None) -> Iterator[None]:
    """Track the enclosed work. The outermost task owns the bar."""
    if _current.get() is not None:
        yield
        return
    work = _Task(title, unit, total)
    token = _current.set(work)
    try:
        yield
    finally:
        _current.reset(token)
        if work.bar is not None:
            work.bar.close()


def advance(unit: str | None = None) -> None:
    """Record one finished `unit` of work, or only that the work goes on."""
    work = _current.get()
    if work is not None:
        work.advance(unit)
