"""The public numbers of a fitted model, under statsmodels' names wherever it has them."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from semifunc.data.frames import as_frame, is_dask
from semifunc.errors import SemifuncError, checks_keywords
from semifunc.formula.reader import RESPONSE
from semifunc.results import components, prediction, term_tests
from semifunc.results.contrasts import t_test
from semifunc.results.fit import Fit
from semifunc.results.prediction import Prediction
from semifunc.results.representer import Representer, build_representer
from semifunc.results.training import Influence, TrainingRows, input_values
from semifunc.state import Array, Plain
from semifunc.terms.base import TermInfo, show_points


@dataclass(eq=False)
class Digest(Plain):
    """The numbers that come from the training rows, and that a model file keeps."""

    tests: Array
    concurvity: Array
    llf: float


@checks_keywords
class Numbers:
    def __init__(self, fit: Fit, source: TrainingRows | Digest) -> None:
        self._fit, self._source = fit, source
        statistics = fit.statistics
        self.formula, self.method, self.algorithm = fit.formula, fit.method, fit.algorithm
        self.nobs, self.n_dropped = statistics.rows, statistics.dropped
        self.edf_total, self.df_resid = statistics.edf_total, fit.df_resid
        self.k_constant = int(fit.design.constant is not None)
        self.df_model = self.edf_total - self.k_constant
        self.scale, self.use_t = statistics.scale, not statistics.scale_is_known
        self.ssr, self.deviance = statistics.ssr, statistics.deviance
        self.null_deviance, self.converged = statistics.null_deviance, statistics.converged
        self.notes = list(fit.notes)
        residual_df = max(self.df_resid, 1e-8)
        self.gcv = self.nobs * self.deviance / residual_df**2
        self.rsquared = 1 - self.deviance / max(self.null_deviance, 1e-300)
        self.rsquared_adj = 1 - (1 - self.rsquared) * (self.nobs - self.k_constant) / residual_df

    @property
    def _rows(self) -> TrainingRows:
        if isinstance(self._source, Digest):
            raise SemifuncError(
                "A loaded model holds no training rows, so it has no fitted values, residuals or "
                "influence. Use predict(data), or fit the model again."
            )
        return self._source

    # The model

    @property
    def response_name(self) -> str:
        """The left-hand side of the formula."""
        return self._fit.design.reader.scalars[RESPONSE].name

    @property
    def response_levels(self) -> list[Any]:
        """A binomial response's two labels, the modelled one last; empty if it was numeric."""
        return list(self._fit.design.reader.scalars[RESPONSE].levels)

    @property
    def family_name(self) -> str:
        """The family and its link, as text."""
        return f"{self._fit.family.name} ({self._fit.family.link.lower()})"

    @property
    def edf(self) -> pd.Series:
        """Each term's effective degrees of freedom, by label."""
        return pd.Series(self._fit.edf.copy(), self._fit.labels, float, "edf")

    @property
    def lam(self) -> pd.Series:
        """Each penalised term's multiplier, by label, in the data's own units."""
        values = {
            term.label: penalty / self.nobs if term.lam is None else term.lam
            for term, penalty in zip(self._fit.design.terms, self._fit.penalties)
            if "lam" in term.accepts
        }
        return pd.Series(values, dtype=float, name="lam")

    @cached_property
    def llf(self) -> float:
        """The log-likelihood at the estimate, without the penalty."""
        return (
            self._source.llf if isinstance(self._source, Digest) else self._source.log_likelihood()
        )

    @property
    def aic(self) -> float:
        """`-2 llf + 2 edf_total`."""
        return -2 * self.llf + 2 * self.edf_total

    @property
    def bic(self) -> float:
        """`-2 llf + log(nobs) edf_total`."""
        return -2 * self.llf + float(np.log(self.nobs)) * self.edf_total

    # The parametric terms

    @property
    def _shown(self) -> slice:
        design = self._fit.design
        return slice(int(design.intercept_owner is not None), len(design.parametric.names))

    @property
    def params(self) -> pd.Series:
        """The parametric coefficients."""
        fit = self._fit
        return pd.Series(fit.parametric_coefficients, fit.design.parametric.names).iloc[self._shown]

    def cov_params(self) -> pd.DataFrame:
        """The Bayesian covariance of `params`; NaN for those that are not identified."""
        fit = self._fit
        factors = fit.covariance.factors(fit.parametric_map[self._shown])[0]
        factors[fit.unidentified[self._shown]] = np.nan
        names = fit.design.parametric.names[self._shown]
        return pd.DataFrame(self.scale * factors @ factors.T, names, names)

    @property
    def bse(self) -> pd.Series:
        """The standard errors of `params`."""
        covariance = self.cov_params()
        return pd.Series(np.sqrt(np.diag(covariance)), covariance.index)

    @property
    def tvalues(self) -> pd.Series:
        """`params / bse`."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values: from t if the scale is estimated, else from the normal."""
        return 2 * special.stdtr(self._fit.df_tests, -self.tvalues.abs())

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for `params`, in the columns 0 and 1."""
        params, reach = self.params, self._fit.critical_value(alpha) * self.bse
        return pd.DataFrame({0: params - reach, 1: params + reach})

    def t_test(self, r_matrix: Any) -> Any:
        """Test linear hypotheses on `params`, such as `"a = b"`, a matrix `R` or `(R, q)`.

        Returns statsmodels' `ContrastResults`.
        """
        return t_test(
            r_matrix, self.params, self.cov_params(), self.df_resid if self.use_t else None
        )

    # The other terms

    def component(
        self,
        label: str,
        at: Any = None,
        *,
        deriv: int = 0,
        alpha: float = 0.05,
        simultaneous: bool = False,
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

        Returns
        -------
        DataFrame
            The arguments (`t` for a curve), then `estimate`, `se`, `lower` and `upper`. The
            estimate is β(t) for `f()` and `proj()`, g for `s()` of scalars, the average gradient
            for `s()` of a curve, and the intercepts for `re()`.
        """
        return components.component(self._fit, label, at, deriv, alpha, simultaneous)

    def term_info(self, label: str) -> TermInfo:
        """What is needed to show a term: its kind, kernel, arguments and their ranges."""
        return copy.deepcopy(self._fit.design.terms[self._fit.term_number(label)].info())

    @cached_property
    def _tests(self) -> Array:
        source = self._source
        return (
            source.tests
            if isinstance(source, Digest)
            else term_tests.term_tests(self._fit, source.estimate)
        )

    def term_tests(self) -> pd.DataFrame:
        """Each term's `edf`, and the `statistic` and `pvalue` of the test that it is zero."""
        values = np.column_stack([self._fit.edf, self._tests])
        return pd.DataFrame(values, self._fit.labels, ["edf", "statistic", "pvalue"])

    def concurvity(self) -> pd.Series:
        """For each term, the share of its fitted variation that the other terms can reproduce."""
        source = self._source
        shares = (
            source.concurvity
            if isinstance(source, Digest)
            else term_tests.concurvity(source.estimate)
        )
        return pd.Series(shares.copy(), self._fit.labels, float, "concurvity")

    # New rows

    def predict(self, new: Any = None) -> pd.Series:
        """The mean for each row of `new`, with its index; NaN where an input is missing.

        Without `new`, the fitted values. For a Dask DataFrame, a lazy Dask Series.
        """
        return (
            self.fittedvalues
            if new is None
            else prediction.as_table(self._fit, prediction.means, None, new)
        )

    def predict_terms(self, new: Any = None) -> pd.DataFrame:
        """Each term's part of the linear predictor, for `new` or else the training rows."""
        return self._table(prediction.contributions, prediction.term_labels(self._fit), new)

    def get_prediction(self, new: Any = None, *, weights: Any = None) -> Prediction:
        """Predictions with intervals, for `new` or else the training rows.

        `weights` are those of the new observations: a number, a column name or an array.
        """
        compute = prediction.predictor_and_error
        if new is None:
            rows = self._rows
            own = (
                rows.weights
                if weights is None
                else prediction.observation_weights(weights, pd.DataFrame(index=rows.index))
            )
            return Prediction(self._fit, rows.compute(compute, 2), rows.index, own)
        if is_dask(new):
            raise SemifuncError("get_prediction() needs a table in memory. Use map_partitions.")
        frame = as_frame(new)
        values = prediction.over_new(self._fit, compute, 2, frame)
        return Prediction(
            self._fit, values, frame.index, prediction.observation_weights(weights, frame)
        )

    def novelty(self, new: Any = None) -> pd.DataFrame:
        """How far each curve lies from the training curves, in a column for each curve.

        About 95% of curves like the training ones score below 1.
        """
        if not self._fit.design.spaces:
            raise SemifuncError("novelty() needs a model with a curve.")
        labels, design = list(prediction.novelty_labels(self._fit).values()), self._fit.design
        if new is None:
            return self._table(prediction.novelties, labels, None)
        curves_alone = replace(design, reader=replace(design.reader, scalars={}), terms=[])
        return prediction.as_table(
            replace(self._fit, design=curves_alone), prediction.novelties, labels, new
        )

    def _table(self, compute: prediction.PerBlock, columns: list[str], new: Any) -> pd.DataFrame:
        if new is not None:
            return prediction.as_table(self._fit, compute, columns, new)
        return pd.DataFrame(self._rows.compute(compute, len(columns)), self._rows.index, columns)

    # The training rows

    def _by_row(self, values: Array) -> pd.Series:
        return pd.Series(values, self._rows.index, copy=True)

    @property
    def fittedvalues(self) -> pd.Series:
        """The fitted means of the rows used."""
        return self._by_row(self._rows.mean)

    @property
    def resid(self) -> pd.Series:
        """The response minus the fitted mean."""
        return self._by_row(self._rows.response - self._rows.mean)

    resid_response = resid

    @property
    def resid_pearson(self) -> pd.Series:
        """`resid` over the square root of the variance function, as in statsmodels' GLM."""
        return self._by_row(self._rows.pearson_residuals())

    @property
    def resid_deviance(self) -> pd.Series:
        """The signed square roots of the rows' deviances."""
        return self._by_row(self._rows.deviance_residuals())

    def partial_residuals(self, label: str) -> pd.DataFrame:
        """For a smooth of scalars: its arguments and, as `partial`, its value plus the residual."""
        rows, term = self._rows, self._fit.design.terms[self._fit.term_number(label)]
        info = term.info()
        if info.kind != "smooth":
            raise SemifuncError(
                f"Partial residuals need a smooth of scalars, and not {term.label}."
            )
        keys = term.inputs if term.by is None else [*term.inputs, term.by]
        values = rows.compute(partial(input_values, keys), len(keys))
        factors = term.multiplier(dict(zip(keys, values.T)))
        factors = np.ones(len(values)) if factors is None else factors
        shown = {
            name: show_points(v, axis) for name, v, axis in zip(info.arguments, values.T, info.axes)
        }
        total = self.predict_terms()[term.label].to_numpy() + rows.working_residuals()
        shown["partial"] = total / np.where(factors == 0, np.nan, factors)
        return pd.DataFrame(shown, rows.index)[factors != 0]

    def get_influence(self) -> Influence:
        """Leverage, Cook's distance and leave-one-out residuals."""
        return Influence(self._rows)

    def representer(self) -> Representer:
        """The n × n blocks of the representer theorem, for one `f()` and one `s()`."""
        return build_representer(self._rows)
