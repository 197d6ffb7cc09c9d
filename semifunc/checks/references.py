"""Wrong reference values, and bad spectra, among the rows of `auto()`.

Where left-out errors have heavy tails, the proposal is to weigh the rows as Student's t would. That
is right only if the errors are symmetric. Those of a skewed or mostly-zero response are large on
one side without being wrong, and discounting them would pull the mean down. So a fit with the
weights must leave symmetric errors, but for a few wild ones.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from semifunc.checks.base import CLEAR, Check, Proposal, Stage
from semifunc.checks.candidate import Candidate, LeftOut, Trust
from semifunc.checks.far import BULK
from semifunc.data.spread import robust_spread
from semifunc.state import Array

TAIL_DF = 2
WILD_ERROR = 5.0
"""In robust standard deviations of the left-out errors."""
WILD_SHARE = 1.5
"""And in standard deviations of the response. A wild row exceeds both."""
HARMLESS_BIAS = 0.04
"""In standard deviations of the response."""
ISOLATED = 3.0
"""Among skewed errors, a wrong one lies this many times the others' range beyond them."""
FORETOLD = 0.5
"""In standard errors. To discount mistakes improves the left-out errors. If it worsens them, the
large responses can be foretold from one another, and are real."""
FEW = 0.02
"""The share of the rows that can be wrong where the others hold nothing to predict. More are the
events of a mostly-zero response."""


class WrongReferences(Check):
    kind = "references"
    stage = Stage.AVERAGING
    suits_members = False

    def proposals(self, current: Candidate) -> Iterator[Proposal]:
        if not current.estimate.family.is_least_squares:
            return
        plain = _Errors.of(current.left_out)
        if not (plain.is_wild.any() or plain.heaviness() > CLEAR):
            return
        # Wrong rows spoil their neighbours' predictions too. A weighted fit tells them apart.
        errors = _Errors.of(current.left_out_with(plain.weights))
        if not errors.is_predicted(~errors.is_wild):  # gross ones take a second round
            errors = _Errors.of(current.left_out_with(errors.weights))
        is_foretold = plain.advantage_over(errors) > FORETOLD
        every = self._proposal(current, errors.weights, errors.is_wild)
        isolated = errors.is_wild & errors.is_isolated()
        few = self._proposal(current, np.where(isolated, errors.weights, 1.0), isolated)
        yield replace(
            every,
            evidence=lambda *_: -np.inf if is_foretold else -errors.skewness(),
            burden=-1.5 * CLEAR,  # to keep wrong references costs more than a slight bias
            otherwise=few if isolated.any() else None,
        )

    def _proposal(self, current: Candidate, weights: Array, is_wrong: Array) -> Proposal:
        known = ~np.isnan(current.left_out.response)
        trust = Trust(np.ones(len(known)), np.zeros(len(known), bool))
        trust.weights[known], trust.is_wrong[known] = weights / weights.mean(), is_wrong
        change = "Little weight went to {rows}, whose errors are wild. See outliers()."
        note = self.note(change, current.labels()[is_wrong]) if is_wrong.any() else None
        return Proposal(partial(replace, trust=trust), note)


@dataclass
class _Errors:
    """The complete rows' left-out errors, with any variances that the caller gave taken out."""

    values: Array
    leverage: Array
    response: Array

    @classmethod
    def of(cls, left_out: LeftOut) -> _Errors:
        known = ~np.isnan(left_out.response)
        response, given = left_out.response[known], left_out.precision[known]
        values = (response - left_out.mean[known]) * np.sqrt(given / given.mean())
        return cls(values, left_out.leverage[known], response)

    @cached_property
    def is_wild(self) -> Array:
        limit = max(WILD_ERROR * robust_spread(self.values), WILD_SHARE * self.response.std())
        return np.abs(self.values) > limit

    @cached_property
    def _excused(self) -> Array:
        """A rare kind of curve is predicted badly without being wrong, so leverage excuses it."""
        excused = self.values * np.sqrt(1 - self.leverage)
        return excused - np.median(excused)

    @cached_property
    def weights(self) -> Array:
        return _t_weights(self._excused)

    def heaviness(self) -> float:
        """Twice the log likelihood of Laplace's distribution, over that of the normal."""
        errors = self._excused
        ratio = errors.var() / np.mean(np.abs(errors)) ** 2
        return float(len(errors) * (np.log(ratio * np.pi / 2) - 1))

    def advantage_over(self, other: _Errors) -> float:
        """By how many standard errors these errors vary less than the other fit's."""
        own, others = ((each.values - each.values.mean()) ** 2 for each in (self, other))
        return float(np.sqrt(len(own)) * np.mean(others - own) / (np.std(others - own) + 1e-300))

    def is_predicted(self, rows: Array) -> bool:
        return bool(self.values[rows].var() < 0.9 * self.response[rows].var())

    def is_isolated(self) -> Array:
        """For the rows whose errors lie far beyond all the others'."""
        sizes = np.abs(self.values)
        tail = np.sort(sizes)[int(BULK * len(sizes)) :]
        for start in tail[:-1][np.diff(tail) > ISOLATED * tail[:-1]]:
            beyond = sizes > start
            are_few = beyond.sum() <= max(FEW * len(sizes), 1)
            if self.is_predicted(~beyond) or (are_few and np.ptp(self.response[~beyond]) > 0):
                return beyond
        return np.zeros(len(sizes), bool)

    def skewness(self) -> float:
        """How clearly the errors that are not wild lean to one side: a squared score.

        Zero if discounting that side moves the mean too little to matter.
        """
        from scipy.ndimage import median_filter

        sound = ~self.is_wild
        response, errors = self.response[sound], self.values[sound]
        if not self.is_predicted(sound) and abs(self.values.mean()) > response.std() / 2:
            return np.inf  # nothing else can be predicted, so the wild rows are the response
        # Skewed errors grow with the mean, and the small ones would hide the shape of the others.
        errors = errors[np.argsort(response - errors)]
        errors = errors - np.median(errors)
        spreads = median_filter(np.abs(errors), len(errors) // 4 + 1, mode="reflect")
        relative = errors / (spreads + 0.1 * np.mean(np.abs(errors)))
        shifts = _shifts(relative)
        lean = np.sign(shifts.mean())
        bias = max(lean * _shifts(errors).mean(), lean * self.values.mean())
        if bias <= HARMLESS_BIAS * response.std():
            return 0.0
        return float(len(shifts) * shifts.mean() ** 2 / shifts.var())


def _t_weights(errors: Array) -> Array:
    weights = 1 / (TAIL_DF + ((errors - np.median(errors)) / robust_spread(errors)) ** 2)
    return weights / weights.mean()


def _shifts(errors: Array) -> Array:
    """Their mean is that of the errors, less the weighted one."""
    return (1 - _t_weights(errors)) * (errors - np.median(errors))
