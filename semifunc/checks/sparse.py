"""Curves that are seen at so few points that they should be modelled, and not filled."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from semifunc.checks.base import Check, Proposal
from semifunc.checks.candidate import Candidate
from semifunc.checks.contest import left_out_gain
from semifunc.data.grid import Grid
from semifunc.data.resample import DENSE, Coverage
from semifunc.data.sources import SharedCurves
from semifunc.formula.binder import MOST_TOO_SHORT, RawCurves
from semifunc.notes import NO_ROWS

LEAST_CURVES = 20
FEW_POINTS = 15
MANY_POINTS = 50
"""The smooth model of sparse curves would lose most of what curves with so many points show."""
FEW_LOST = 0.05
"""A share of the rows. Filling that loses more cannot win, however well it fits the others."""


class SparseCurves(Check):
    kind = "sparse"

    def proposals(self, current: Candidate) -> Iterator[Proposal]:
        binder = current.reading.binder
        for key, raw in binder.raw.items():
            if "gaps" in raw.options or (seen := observed_coverage(raw)) is None:
                continue
            curve, count = binder.reader.curves[key], len(seen.spans)
            if count < LEAST_CURVES or seen.density(seen.points) >= DENSE:
                continue
            points, too_short = seen.observations / count, _share_too_short(seen, curve.grid)
            # Dense curves that overlap need a domain, which the refusal to fill them asks for.
            are_dense = points > MANY_POINTS and _overlap(seen)
            if points > FEW_POINTS and (too_short <= MOST_TOO_SHORT or are_dense):
                continue
            change = (
                f"The curves {curve.name} are sparse, with {points:.3g} points on average, so each "
                "was replaced by its conditional expectation."
            )
            yield Proposal(
                partial(Candidate.read_again, changes={key: {"gaps": "sparse"}}),
                self.note(change, NO_ROWS, 'To keep their points as they are, use gaps="fill".'),
                left_out_gain if too_short <= FEW_LOST else None,
                burden=0.0,  # filling is as much a model as this is
            )


def observed_coverage(raw: RawCurves) -> Coverage | None:
    """Where the curves have values. None if a glance shows them complete on one grid."""
    curves = raw.head
    if not isinstance(curves, SharedCurves):
        return raw.coverage
    if not np.isnan(curves.rows(slice(None, None, 1 + len(curves) // 16)).sum()):
        return None
    seen = ~np.isnan(curves.rows(slice(None, None, 1 + len(curves) // 2_000)))
    seen = seen[seen.any(axis=1)]
    ends = np.column_stack([seen.argmax(axis=1), -1 - seen[:, ::-1].argmax(axis=1)])
    return Coverage(curves.grid, curves.grid[ends], int(seen.sum())) if len(seen) else None


def _share_too_short(seen: Coverage, domain: Grid) -> float:
    """Of the curves: those that span under half of the domain, and so cannot be filled."""
    first, last = domain.points[[0, -1]]
    return float(np.mean(np.diff(seen.spans.clip(first, last)) < (last - first) / 2))


def _overlap(seen: Coverage) -> bool:
    """Whether nine curves in ten share half of a usual curve's range."""
    starts, ends = seen.spans.T
    return bool(np.quantile(ends, 0.05) - np.quantile(starts, 0.95) > np.median(ends - starts) / 2)
