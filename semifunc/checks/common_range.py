"""Curves of one range, among which a few run much further.

Those few would set the domain, and the others could not be filled so far. Nor could they teach β
there. So the domain becomes the range that the curves have in common.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

from semifunc.checks.base import Check, Proposal
from semifunc.checks.candidate import Candidate
from semifunc.checks.sparse import observed_coverage
from semifunc.data.grid import show_range
from semifunc.notes import NO_ROWS
from semifunc.terms.base import show_points

MOST_CURVES = 0.75
SLACK = 0.05
"""As a share of the common range: how far a curve's ends may be from its ends."""


class CommonRange(Check):
    kind = "range"

    def proposals(self, current: Candidate) -> Iterator[Proposal]:
        binder = current.reading.binder
        for key, raw in binder.raw.items():
            if {"gaps", "domain"} & raw.options.keys() or (seen := observed_coverage(raw)) is None:
                continue
            (start, end), curve = np.median(seen.spans, axis=0), binder.reader.curves[key]
            is_common = np.abs(seen.spans - [start, end]).max(axis=1) <= SLACK * (end - start)
            if is_common.mean() < MOST_CURVES or not 0 < 2 * (end - start) < np.ptp(
                curve.grid.points
            ):
                continue
            # Every such curve covers this, so none of them needs filling.
            ends = np.array([seen.spans[is_common, 0].max(), seen.spans[is_common, 1].min()])
            common = show_range(ends[0], ends[1], curve.grid.axis)
            change = (
                f"Most curves {curve.name} cover only {common}, so that was taken for the domain, "
                "and the rest of the longer ones was left out."
            )
            options = {key: {"domain": tuple(show_points(ends, curve.grid.axis))}}
            yield Proposal(
                partial(Candidate.read_again, changes=options),
                self.note(change, NO_ROWS, "To use more of them, give domain= or gaps=."),
            )
