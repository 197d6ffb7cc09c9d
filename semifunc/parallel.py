"""`n_jobs=`: independent fits in threads, which share the table and the caller's variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import copy_context
from typing import Any, TypeVar

from semifunc import progress
from semifunc.errors import SemifuncError, check_whole, held_warnings, warn
from semifunc.threads import no_pools

Result = TypeVar("Result")
MOST_JOBS = 1_024


def run_all(
    function: Callable[[Any], Result], items: Iterable[Any], n_jobs: int | None, unit: str
) -> list[Result]:
    """`function` of each item. Results and warnings come in the items' order."""
    if n_jobs is not None and not check_whole("n_jobs", n_jobs, -MOST_JOBS, MOST_JOBS):
        raise SemifuncError("n_jobs cannot be 0. Use 1 for one core, or -1 for all.")

    def run(item: Any) -> tuple[Result, list[str]]:
        with held_warnings() as held:
            found = function(item), held
        progress.advance(unit)
        return found

    if n_jobs in (None, 1):
        outcomes = list(map(run, items))
    else:
        from joblib import Parallel, delayed

        with no_pools():
            calls = [delayed(copy_context().run)(run, item) for item in items]
            outcomes = Parallel(n_jobs, prefer="threads", require="sharedmem")(calls)
    for _, messages in outcomes:
        for message in messages:
            warn(message)
    return [result for result, _ in outcomes]
