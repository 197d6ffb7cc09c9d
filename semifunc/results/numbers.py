"""The public numbers of a whole model and its terms, under statsmodels' names where it has them."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from semifunc.errors import SemifuncError, checks_keywords
from semifunc.families.base import Family
from semifunc.formula.reader import RESPONSE
from semifunc.notes import Note
from semifunc.results import components
from semifunc.results.contrasts import t_test
from semifunc.results.model import FittedModel
from semifunc.results.training import RowStatistics, TrainingRows
from semifunc.results.uncertainty import INFINITE_DF, has_declared_groups
from semifunc.state import Array
from semifunc.terms.base import TermInfo
from semifunc.terms.specs import parse_formula

MOST_DESIGN_EFFECT = 1.33
"""Beyond this, an F test that takes the rows for independent rejects over 9% of nulls."""


class _Parameters(NamedTuple):
    values: Array
    covariance: Array
    errors: Array
    df: Any
    """One for all, or one for each."""


@checks_keywords
class Numbers:
    def __init__(self, fit: FittedModel, source: TrainingRows | RowStatistics) -> None:
        self._fit, self._source = fit, source
        self.formula, self.method, self.algorithm = fit.formula, fit.method, fit.algorithm
        self.nobs, self.n_dropped, self.converged = fit.rows, fit.dropped, fit.converged
        self.edf_total, self.df_resid = fit.edf_total, fit.rows - fit.edf_total
        self.k_constant = int(fit.design.constant is not None and fit.family.has_intercept)
        self.df_model = self.edf_total - self.k_constant * len(fit.design.predictors)
        self.scale = fit.scale * fit.error_inflation * source.dispersion
        self.scale_is_known = fit.scale_is_known

    @cached_property
    def notes(self) -> list[Note]:
        """What was dropped, filled, found or not identified. The summary prints them."""
        fit, source = self._fit, self._source
        if isinstance(source, TrainingRows) and not has_declared_groups(source.estimate):
            return list(fit.notes)  # which spares working out the errors
        withheld = list(self._parameter_names[np.isnan(self._by_parameter(self._parametric.df))])
        dfs = map(fit.uncertainty.df_of_effect, range(len(fit.labels)))
        withheld += [label for label, df in zip(fit.labels, dfs) if np.isnan(df)]
        if not withheld:
            return list(fit.notes)
        names = ", ".join(withheld[:3]) + (f" and {len(withheld) - 3} more" if withheld[3:] else "")
        text = (
            f"No errors or tests are given for {names}: each rests on a single group, which leaves "
            "no residual to show how groups vary. To compare such a group with the others, use "
            "re() in place of groups=."
        )
        return [*fit.notes, Note(text, "groups")]

    @property
    def use_t(self) -> bool:
        """Whether tests use t and F: if a scale or variance was estimated, or errors are robust."""
        return self._fit.uncertainty.df < INFINITE_DF or self._fit.uncertainty.is_mixed

    @property
    def _rows(self) -> TrainingRows:
        if isinstance(self._source, RowStatistics):
            raise SemifuncError(
                "A loaded model holds no training rows, so it has no fitted values, residuals or "
                "influence. Use predict(data), or fit the model again."
            )
        return self._source

    # The model

    @property
    def response_name(self) -> str:
        """The left-hand side of the formula."""
        return parse_formula(self.formula).response.text

    @property
    def response_levels(self) -> list[Any]:
        """The classes, or a binomial response's two labels with the modelled one last."""
        return list(self._fit.design.reader.scalars[RESPONSE].levels)

    @property
    def family_name(self) -> str:
        """The family and its link, as text."""
        return self._fit.family.description

    @property
    def family(self) -> Family:
        """The response's distribution, with its estimated shape."""
        return self._fit.family

    @property
    def shape(self) -> pd.Series:
        """The family's estimated shape parameters, and the `rho` of `ar1()`."""
        return pd.Series(self._fit.shape_values(), dtype=float, name="shape")

    @property
    def edf(self) -> pd.Series:
        """Each term's effective degrees of freedom, by label."""
        return pd.Series([own.edf for own in self._fit.estimates], self._fit.labels, float, "edf")

    @property
    def lam(self) -> pd.Series:
        """Each penalised term's multiplier, by label, in the data's own units.

        A term with several has them numbered, as in `"te(a, b)[0]"`.
        """
        values = {
            label + f"[{number}]" * (len(own.lam) > 1): lam
            for label, own in zip(self._fit.labels, self._fit.estimates)
            for number, lam in enumerate(own.lam)
        }
        return pd.Series(values, dtype=float, name="lam")

    @property
    def ssr(self) -> float:
        """The weighted sum of squared residuals: outside the Gaussian family, `resid_deviance`.

        statsmodels' `anova_lm` compares fits by it, so it is refused where that would mislead.
        """
        if not self.family.deviance_compares:
            raise SemifuncError(
                f"The {self.family.title} family has no sum of squares by which to compare fits. "
                "In place of anova_lm, use larger.nested_test(smaller)."
            )
        if self._fit.design_effect > MOST_DESIGN_EFFECT:
            raise SemifuncError(
                "With groups or sampling weights, sums of squares do not compare fits. In place of "
                "anova_lm, use larger.nested_test(smaller). The sum itself is results.deviance."
            )
        return self._source.ssr

    @property
    def deviance(self) -> float:
        """Twice the log likelihood that the fit lacks of a perfect one, at a scale of one."""
        return self._source.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of a constant, beside any offset."""
        return self._source.null_deviance

    @property
    def rsquared(self) -> float:
        """The share of the null deviance that is explained."""
        return 1 - self.deviance / max(self.null_deviance, 1e-300)

    @property
    def rsquared_adj(self) -> float:
        """`rsquared`, adjusted for `edf_total`."""
        return 1 - (1 - self.rsquared) * (self.nobs - self.k_constant) / max(self.df_resid, 1e-8)

    @property
    def gcv(self) -> float:
        """`nobs * deviance / df_resid**2`, without the guard that the search uses."""
        return self.nobs * self.deviance / max(self.df_resid, 1e-8) ** 2

    @property
    def llf(self) -> float:
        """The log likelihood at the estimate, without the penalty.

        For counts and proportions with an estimated scale it is the extended quasi-likelihood.
        """
        return self._source.llf

    @property
    def _parameters(self) -> float:
        return (self.edf_total + self._fit.design.n_shape) * self._source.parameter_cost

    @property
    def aic(self) -> float:
        """`-2 llf + 2 k`, where `k` is `edf_total` and the number of shape parameters."""
        return -2 * self.llf + 2 * self._parameters

    @property
    def bic(self) -> float:
        """`-2 llf + log(nobs) k`."""
        return -2 * self.llf + float(np.log(self.nobs)) * self._parameters

    # The parametric terms

    @cached_property
    def _parametric(self) -> _Parameters:
        fit, design, uncertainty = self._fit, self._fit.design, self._fit.uncertainty
        names, maps, count = self._parameter_names, fit.parametric_maps, len(design.predictors)
        shown = slice(maps.shape[1] - len(names) // count, None)
        factors = np.concatenate(maps[:, shown]) @ uncertainty.covariance.root
        unknown = [fit.unidentified[design.parametric_columns(k)][shown] for k in range(count)]
        each = uncertainty.parameter_df
        df = uncertainty.df if each is None else each.reshape(count, -1)[:, shown].ravel()
        factors[np.concatenate(unknown) | np.isnan(df)] = np.nan
        covariance = fit.scale * factors @ factors.T
        return _Parameters(self.params.to_numpy(), covariance, np.sqrt(covariance.diagonal()), df)

    @cached_property
    def _parameter_names(self) -> pd.Index:
        """Without an intercept that a smooth reports, or that the family leaves open."""
        design = self._fit.design
        lacks_level = design.parametric.has_intercept and not self._fit.family.has_intercept
        names = design.parametric.names[design.intercept_owner is not None or lacks_level :]
        return pd.Index([name + suffix for suffix in design.predictors for name in names])

    def _by_parameter(self, values: Array) -> pd.Series:
        return pd.Series(values, self._parameter_names.copy(), copy=True)

    @property
    def params(self) -> pd.Series:
        """The parametric coefficients."""
        values = self._fit.parametric_maps @ self._fit.coefficients[: self._fit.design.dense_width]
        hidden = values.shape[1] - len(self._parameter_names) // len(values)
        return self._by_parameter(values[:, hidden:].ravel())

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`; NaN for those that are not identified, or that one group
        alone determines."""
        names = self._parameter_names
        return pd.DataFrame(self._parametric.covariance, names.copy(), names.copy(), copy=True)

    @property
    def bse(self) -> pd.Series:
        """The standard errors of `params`."""
        return self._by_parameter(self._parametric.errors)

    @property
    def tvalues(self) -> pd.Series:
        """`params / bse`."""
        with np.errstate(all="ignore"):
            return self._by_parameter(self._parametric.values / self._parametric.errors)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values: from t under `use_t`, and else from the normal."""
        ratios = np.abs(self.tvalues.to_numpy())
        return self._by_parameter(2 * special.stdtr(self._parametric.df, -ratios))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for `params`, in the columns 0 and 1."""
        values, _, errors, df = self._parametric
        reach = np.outer(self._fit.critical_value(alpha, df) * errors, [-1, 1])
        return pd.DataFrame(values[:, None] + reach, self._parameter_names.copy())

    def t_test(self, r_matrix: Any) -> Any:
        """Test linear hypotheses on `params`, such as `"a = b"`, a matrix `R` or `(R, q)`.

        Returns statsmodels' `ContrastResults`.
        """
        df = self._parametric.df if self.use_t else None
        return t_test(r_matrix, self.params, self.cov_params(), df)

    # The other terms

    def component(
        self,
        label: str,
        at: Any = None,
        *,
        deriv: int = 0,
        alpha: float = 0.05,
        simultaneous: bool = False,
        conditional: bool = False,
    ) -> pd.DataFrame:
        """A term's function with its band.

        Parameters
        ----------
        label : str
            The term, such as `"f(x)"`.
        at : array_like or DataFrame, optional
            Its arguments, as a DataFrame for several scalars. By default, its whole range.
        deriv : int
            The order of the derivative.
        alpha : float
            One minus the band's level.
        simultaneous : bool
            Whether the band should hold the whole function at once.
        conditional : bool
            Whether to take the smoothing as known, as mgcv's default bands do. Such a band is
            narrower, and covers less often.

        Returns
        -------
        DataFrame
            The arguments (`t` for a curve), then `estimate`, `se`, `lower` and `upper`. The
            estimate is β(t) for `f()` and `proj()`, g for `s()` of scalars, the average gradient
            for `s()` of a curve, and the intercepts for `re()`.
        """
        return components.component(self._fit, label, at, deriv, alpha, simultaneous, conditional)

    def term_info(self, label: str) -> TermInfo:
        """What is needed to show a term: its kind, kernel, arguments and their ranges."""
        effect = self._fit.design.effects[self._fit.effect_number(label)]
        return replace(copy.deepcopy(effect.term.info()), label=effect.label)

    def term_tests(self) -> pd.DataFrame:
        """Each term's `edf`, and the `statistic`, `pvalue` and `df` of the test that it is zero.

        The statistic is F, with `df` in its numerator, or χ² on `df` if the scale is known.
        """
        tests = self._source.tests
        columns = ["edf", "statistic", "pvalue", "df"][: 1 + tests.shape[1]]
        return pd.DataFrame(np.column_stack([self.edf, tests]), self._fit.labels, columns)

    def concurvity(self) -> pd.Series:
        """For each term, the share of its fitted variation that the other terms can reproduce."""
        return pd.Series(self._source.concurvity.copy(), self._fit.labels, float, "concurvity")

    def variance_components(self) -> pd.DataFrame:
        """For each `re()`, by label: the standard deviation `sd`, its 95% `lower` and `upper`."""
        fit, ratios = self._fit, self._source.variance_ratios
        rows = {
            effect.label: np.sqrt(fit.scale * own.prior_variance)
            * np.append(1.0, [np.nan] * 2 if ratios is None else ratios[number])
            for number, (effect, own) in enumerate(zip(fit.design.effects, fit.estimates))
            if effect.term.takes == "group"
        }
        return pd.DataFrame.from_dict(rows, "index", float, ["sd", "lower", "upper"])

    def coefficients(self, label: str) -> pd.Series:
        """For `f()` or `proj()`: what each point of a curve is multiplied by, before summing.

        They include the quadrature weights and any `deriv=`, and apply to the curve after its
        gaps are filled and after any transform that wraps it.
        """
        return components.point_coefficients(self._fit, label)
