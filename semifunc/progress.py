"""A progress bar that appears only once the work has proved to be long."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

QUIET_SECONDS = 3.0


class _Task:
    def __init__(self, title: str, unit: str, total: int | None) -> None:
        self.title, self.unit, self.total = title, unit, total
        self.began = time.monotonic()
        self.done = 0
        self.bar: Any = None

    def advance(self, unit: str) -> None:
        self.done += unit == self.unit
        if self.bar is None and time.monotonic() - self.began > QUIET_SECONDS:
            from tqdm import tqdm

            self.bar = tqdm(
                desc=self.title, total=self.total, initial=self.done, unit=self.unit, leave=False
            )
        if self.bar is not None:
            self.bar.update(self.done - self.bar.n)


_current: ContextVar[_Task | None] = ContextVar("semifunc_progress", default=None)


@contextmanager
def task(title: str, unit: str = "step", total: int | None = None) -> Iterator[None]:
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


def advance(unit: str = "step") -> None:
    """Record one finished `unit` of work."""
    work = _current.get()
    if work is not None:
        work.advance(unit)
