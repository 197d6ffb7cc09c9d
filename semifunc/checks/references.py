"""Wrong reference values, and bad spectra, among the rows of `auto()`.

The proposal is to weigh the rows as Student's t would, by their left-out errors. That is right only
if the errors are symmetric. Those of a skewed or mostly-zero response are large on one side without
being wrong, and discounting them would pull the mean down.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from semifunc.checks.base import CLEAR, Check, Proposal, Stage
from semifunc.checks.candidate import Candidate, Trust
from semifunc.checks.far import empty_stretches
from semifunc.data.far import robust_spread
from semifunc.state import Array

TAIL_DF = 2
WILD_ERROR = 5.0
"""In robust standard deviations of the left-out errors."""
WILD_SHARE = 1.5
"""And in standard deviations of the response. A wild row exceeds both."""
HARMLESS_BIAS = 0.03
"""In standard deviations of the response."""
ISOLATED = 3.0
"""Among skewed errors, a wrong one lies this many times the others' range beyond them."""


class WrongReferences(Check):
    kind = "references"
    stage = Stage.AVERAGING
    suits_members = False

    def proposals(self, current: Candidate) -> Iterator[Proposal]:
        if not current.estimate.family.is_least_squares:
            return
        left_out = current.left_out
        known = ~np.isnan(left_out.response)
        trusted = 1.0 if current.trust is None else current.trust.weights[known]
        given = left_out.weights[known] / trusted
        response, leverage = left_out.response[known], left_out.leverage[known]
        errors = (response - left_out.mean[known]) * np.sqrt(given / given.mean())
        limit = max(WILD_ERROR * robust_spread(errors), WILD_SHARE * response.std())
        is_wild = np.abs(errors) > limit

        # A rare kind of curve is predicted badly without being wrong, so leverage excuses an error.
        excused = errors * np.sqrt(1 - leverage)
        weights = 1 / (TAIL_DF + ((excused - np.median(excused)) / robust_spread(excused)) ** 2)
        if _is_skewed(errors[~is_wild], weights[~is_wild], response[~is_wild]):
            stretches = empty_stretches(np.abs(errors), np.abs(errors), ISOLATED)
            is_wild &= np.abs(errors) > stretches[:, 0].max(
                initial=-np.inf if len(stretches) else np.inf
            )
            weights = np.where(is_wild, weights / weights.mean(), 1.0)

        trust = Trust(np.ones(len(known)), np.zeros(len(known), bool))
        trust.weights[known], trust.is_wrong[known] = weights / weights.mean(), is_wild
        change = "Little weight went to {rows}, whose errors are wild. See outliers()."
        note = self.note(change, current.labels(lambda _: is_wild)) if is_wild.any() else None
        yield Proposal(lambda current: replace(current, trust=trust), note)


def _is_skewed(errors: Array, weights: Array, response: Array) -> bool:
    """Whether the weights would move the mean of these errors, both clearly and by much."""
    shifts = (1 - weights / weights.mean()) * (errors - np.median(errors))
    bias, is_mostly_tied = shifts.mean(), np.mean(response == np.median(response)) > 0.5
    is_clear = len(shifts) * bias**2 > CLEAR * shifts.var()
    return bool(is_mostly_tied or (is_clear and abs(bias) > HARMLESS_BIAS * response.std()))
