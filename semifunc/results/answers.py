"""The public questions of a fit: differences, integrals, tests, draws and survival."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from semifunc.errors import SemifuncError, checks_keywords
from semifunc.results import hypotheses, questions, survival
from semifunc.results.by_row import ByRow
from semifunc.results.hypotheses import WaldTests
from semifunc.state import Array


@checks_keywords
class Answers(ByRow):
    def contrast(self, new: Any, reference: Any, alpha: float = 0.05) -> pd.DataFrame:
        """The linear predictor of each row of `new`, less that of `reference`.

        `reference` has one row, or as many as `new`. The columns are `estimate`, `se`, `lower`,
        `upper` and `pvalue`. With a logit or a log link, `np.exp` of the estimate and the limits
        is an odds, rate or hazard ratio.
        """
        return questions.contrast(self._fit, new, reference, alpha)

    def integral(
        self, label: str, low: Any = None, high: Any = None, alpha: float = 0.05
    ) -> pd.Series:
        """`∫ β` from `low` to `high`: the effect of raising the curve by one over that window."""
        return questions.integral(self._fit, label, low, high, alpha)

    def posterior_draws(self, new: Any, size: int = 1000, seed: Any = None) -> pd.DataFrame:
        """Draws of the mean response, with a row for each of `new` and a column for each draw."""
        return questions.posterior_draws(self._fit, new, size, seed)

    def wald_test_terms(self) -> WaldTests:
        """A joint test of each parametric term, such as all the levels of a factor, in `.table`."""
        return hypotheses.wald_test_terms(self)

    def linearity_tests(self) -> pd.DataFrame:
        """For each term that leaves something unpenalised, usually a line: is more needed?"""
        if self._source.linearity is None:
            raise SemifuncError("This file is from before linearity_tests(). Fit the model again.")
        columns = ["statistic", "df", "pvalue"]
        return pd.DataFrame(self._source.linearity, self._fit.labels, columns).dropna()

    def nested_test(self, restricted: Answers) -> pd.Series:
        """Whether this fit has anything that `restricted`, a smaller fit of its rows, lacks.

        Returns the p-value of each added part, and that of all together as `pvalue`.
        """
        return hypotheses.nested_test(self, restricted)

    def survival(self, new: Any, times: Any) -> pd.DataFrame:
        """For Cox's model: each row's chance of no event until each of `times`.

        It is NaN past the last time at which anyone of the row's stratum was followed.
        """
        return self.survival_bands(new, times)["estimate"]

    def survival_bands(self, new: Any, times: Any, alpha: float = 0.05) -> dict[str, pd.DataFrame]:
        """The same as `estimate`, with pointwise limits as `lower` and `upper`."""
        self._need_cox()
        assert self._source.baseline is not None
        return survival.survival(self._fit, self._source.baseline, new, times, alpha)

    def proportional_hazards_test(self) -> pd.DataFrame:
        """For Cox's model: whether each term's effect, or any, changes with time."""
        self._need_cox()
        return self._hazard_trends[0].copy()

    @cached_property
    def _hazard_trends(self) -> tuple[pd.DataFrame, Array, Array]:
        parts = self.predict_terms()
        parts = parts.loc[:, ~np.array([str(name).startswith("offset(") for name in parts])]
        rows = self._rows
        return survival.hazard_trends(rows.risk_sets, rows.predictor, parts, rows.clusters)

    def _need_cox(self) -> None:
        if self.family.risk_sets is None:
            raise SemifuncError("This needs Cox's model, whose response is Surv(time, event).")
