"""`average`: fit several formulas, and weigh them by their errors on left-out rows."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from semifunc import progress
from semifunc.averaging.levels import (
    LevelSizes,
    factor_codes,
    level_sizes,
    note_on_levels,
    telling_factor,
)
from semifunc.averaging.member import Member
from semifunc.averaging.results import AverageResults, Blend
from semifunc.averaging.weights import (
    ErrorSpread,
    best_sharpness,
    member_weights,
    optimism,
    sharpened,
    signs_of,
)
from semifunc.checks import Checks, choose_checks
from semifunc.data.frames import in_memory
from semifunc.data.shared import reading_once
from semifunc.errors import SemifuncError, held_warnings, warn_once_each
from semifunc.formula.expression import caller_scope
from semifunc.notes import Note
from semifunc.parallel import run_all
from semifunc.results.held_out import measure
from semifunc.results.outliers import robust_ratios
from semifunc.state import Array

WRONG_WEIGHT = 1e-3


def average(
    formulas: Iterable[str],
    data: Any,
    *,
    checks: Checks = True,
    n_jobs: int | None = None,
    **options: Any,
) -> AverageResults:
    """Fit formulas for one response, and average their predictions.

    The weights minimise the squared error on left-out rows, or groups. `n_jobs` formulas are fitted
    at once, and `checks` and `options` go to `sflm`.
    """
    texts = [formulas] if isinstance(formulas, str) else list(dict.fromkeys(formulas))
    if not texts:
        raise SemifuncError("average() needs at least one formula.")
    frame, options = in_memory(data, "An average"), {"variables": caller_scope(), **options}
    chosen = choose_checks(checks, options.get("groups"))
    with (
        held_warnings() as held,
        reading_once(frame),
        progress.task("Averaging", "member", len(texts)),
    ):
        fit = partial(Member.of, frame=frame, checks=chosen, options=options)
        members = run_all(fit, texts, n_jobs, "member")
    warn_once_each(held)
    name = f"{members[0].results.response_name} ~ an average"
    return Blender(dict(zip(texts, members))).results(name)


class Blender:
    """Members with their weights, on the rows that all of them have."""

    def __init__(self, members: dict[str, Member], is_wrong: Array | None = None) -> None:
        """The first member has the caller's own weights. Rows that are wrong hardly count."""
        first = next(iter(members.values()))
        responses = np.array([member.response for member in members.values()])
        self.used = used = ~np.isnan(responses).any(axis=0)
        if not used.any() or np.ptp(responses[:, used], axis=0).any():
            raise SemifuncError(
                "The formulas need one response, and rows that are complete for all."
            )
        self.family, self.members, self.sharpness = first.results.family, members, 1.0
        self.observed = self.response = first.response[used]
        if outputs := self.family.outputs:
            self.observed = np.eye(len(outputs))[self.response.astype(int)]
        given, reader = first.reviewed.left_out, first.results._fit.design.reader
        self.weights_column, self.usual_weight = reader.weights_column, given.precision[used].mean()
        self.precision = given.precision[used] / self.usual_weight
        self.sound = np.ones(used.sum(), bool) if is_wrong is None else ~is_wrong[used]
        trust = self.precision * given.sampling[used] * np.where(self.sound, 1.0, WRONG_WEIGHT)
        errors = np.stack([each.left_out[used] - self.observed for each in members.values()], -1)
        errors = np.nan_to_num(errors, nan=1e100).clip(-1e100, 1e100)
        errors = errors.reshape(len(trust), -1, len(members))
        charges = np.array([each.tuning_charge for each in members.values()])
        weights = member_weights(errors * (1 + charges), trust)
        self.weights = dict(zip(members, weights))
        self.inflation = max(
            optimism(first.independent_rows, len(trust)), 1 + 1.5 * weights @ charges
        )
        self.errors = dict(zip(members, np.sqrt(np.mean(errors**2, axis=(0, 1)))))
        self.chosen = {text: members[text] for text in members if self.weights[text]}
        self.shares = np.array([self.weights[text] for text in self.chosen])
        self.means = np.stack([each.left_out[used] for each in self.chosen.values()], axis=-1)
        self.leader = list(self.chosen.values())[self.shares.argmax()]
        self.design_effect = first.reviewed.model.design_effect()
        self.factors = factor_codes(self.leader.rows, used)

    def drop_idle_members(self) -> None:
        self.members = self.chosen

    def sharpen_classes(self) -> None:
        if self.family.outputs:
            self.sharpness = best_sharpness(self.means @ self.shares, self.response.astype(int))

    def results(self, formula: str, notes: Iterable[Note] = ()) -> AverageResults:
        chosen, leader, mean = list(self.chosen.values()), self.leader, self.means @ self.shares
        noise = np.mean((mean - self.observed)[self.sound] ** 2) + 1e-300
        spread, levels, by_row = None, None, np.full(len(self.used), np.nan)
        if self.family.is_discrete:
            expected, by_row[self.used] = self._of_discrete(mean)
        else:
            spread, levels, by_row[self.used] = self._sizes_of_errors(mean, noise)
            errors = self.inflation * (self.response - mean)
            expected = measure(self.family, self.response, self.response - errors, None)
            expected = expected[["rmse", "r2", "rpd"]]
            if levels is not None:
                factor, codes = leader.rows.reader.scalars[levels.key], self.factors[levels.key]
                notes = [*notes, note_on_levels(factor, codes, errors)]
        notes = [*notes, *leader.results.notes, *(note for each in chosen for note in each.notes)]
        found = Blend(
            formula,
            list(self.members),
            np.array([self.weights[text] for text in self.members]),
            np.array([self.errors[text] for text in self.members]),
            {str(name): float(value) for name, value in expected.items()},
            spread,
            float(noise),
            list(dict.fromkeys(notes)),
            {},
            self.sharpness,
            self.weights_column,
            float(self.usual_weight),
            levels=levels,
        )
        residuals = pd.Series(by_row[~np.isnan(leader.response)], leader.results._rows.index)
        return AverageResults(found, [each.results for each in self.members.values()], residuals)

    def _of_discrete(self, mean: Array) -> tuple[pd.Series, Array]:
        """The measures to expect, and each row's standardised residual."""
        if self.family.outputs:
            mean = sharpened(mean, self.sharpness)
            residuals = np.sqrt(-2 * np.log(np.maximum((mean * self.observed).sum(axis=1), 1e-15)))
        else:
            residuals = (self.response - mean) / np.sqrt(mean * (1 - mean) + 0.02)
        return measure(self.family, self.response, mean, None), residuals

    def _sizes_of_errors(
        self, mean: Array, noise: float
    ) -> tuple[ErrorSpread, LevelSizes | None, Array]:
        """The model of their size, and each row's standardised residual."""
        variances = np.column_stack([each.left_out_variance() for each in self.chosen.values()])
        signs, sound = signs_of(self.shares, self.means, variances[self.used], noise), self.sound
        errors = (self.response - mean) * np.sqrt(self.precision)
        factors = {key: codes[sound] for key, codes in self.factors.items()}
        key, levels = telling_factor(factors, errors[sound], self.design_effect), None
        sizes = 1.0 if key is None else level_sizes(factors[key], errors[sound])[factors[key]]
        spread = ErrorSpread.of(signs[sound], errors[sound] / sizes)
        ratios = errors / spread.size(signs)
        if key is not None:  # the signs may account for some of the difference
            levels = LevelSizes(key, level_sizes(factors[key], ratios[sound]))
            ratios = ratios / levels.sizes[self.factors[key]]
        return spread.with_ratios(self.inflation * ratios[sound]), levels, robust_ratios(ratios)
