"""`sflm` and `SFLM`: from a formula and a table to results."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from semifunc import progress
from semifunc.errors import SemifuncError, check_choice, checks_keywords
from semifunc.fitted import SFLMResults
from semifunc.fitting.dispersion import fit_checking_dispersion
from semifunc.fitting.estimate import Estimator
from semifunc.fitting.notes import collect_notes
from semifunc.fitting.passes import Data, Scorer
from semifunc.formula.expression import caller_scope
from semifunc.formula.reader import RESPONSE
from semifunc.formula.tables import Table, open_table
from semifunc.results.fit import Fit, Statistics
from semifunc.results.training import TrainingRows
from semifunc.solver.criteria import Method
from semifunc.solver.families import Family
from semifunc.state import Array
from semifunc.terms import options
from semifunc.terms.blueprint import Blueprint, parse_formula
from semifunc.threads import one_pool


class SFLM:
    """A model that is bound to its data and not yet fitted. Build it with `from_formula`."""

    def __init__(
        self, formula: str, table: Table, blueprint: Blueprint, family: Family, scale: float | None
    ) -> None:
        self.formula = formula
        self._table, self._blueprint, self._family, self._scale = table, blueprint, family, scale

    @classmethod
    @checks_keywords
    def from_formula(
        cls,
        formula: str,
        data: Any,
        *,
        family: Any = None,
        scale: float | None = None,
        weights: Any = None,
        missing: str = "drop",
        variables: Mapping[str, Any] | None = None,
    ) -> SFLM:
        """Read and check the data. The parameters are those of `sflm`."""
        model = cls._read(formula, data, family, scale, weights, missing, variables)
        model._table.detach()
        return model

    @classmethod
    def _read(
        cls,
        formula: str,
        data: Any,
        family: Any = None,
        scale: float | None = None,
        weights: Any = None,
        missing: str = "drop",
        variables: Mapping[str, Any] | None = None,
    ) -> SFLM:
        check_choice("missing", missing, ("drop", "raise"))
        parsed, distribution = parse_formula(formula), Family.of(family)
        scale = None if scale is None else options.positive("scale", scale)
        scope = caller_scope() if variables is None else variables
        role = "outcome" if distribution.name == "Binomial" else "number"
        with progress.task("Reading"):
            table = open_table(data, weights)
            blueprint = Blueprint.bind(parsed, table, scope, missing, role)
        model = cls(parsed.text, table, blueprint, distribution, scale)
        with parsed.response.blamed():
            model._check_response()
        return model

    @checks_keywords
    def fit(
        self, method: str = "gcv", *, gamma: float = 1.4, algorithm: str = "joint"
    ) -> SFLMResults:
        """Choose the smoothing and estimate. The parameters are those of `sflm`."""
        method = method.lower() if isinstance(method, str) else method
        check_choice("method", method, ("gcv", "reml"))
        check_choice("algorithm", algorithm, ("joint", "two-step"))
        if algorithm == "two-step":
            self._check_two_step()
        if any(plan.is_adaptive for plan in self._blueprint.plans):
            method = "reml"  # local variances and penalties are one set of parameters
        training, family = self._blueprint.training, self._family
        moments = training.survey.moments.get(RESPONSE)
        response = training.block[RESPONSE]
        estimator = Estimator(
            Data.of(self._table, training),
            family,
            Method(method, options.positive("gamma", gamma)),
            self._scale or (1.0 if family.name == "Binomial" else None),
            training.count,
            0.5 if moments is None else moments.mean,
            sum(training.survey.moments[key].mean for key in self._blueprint.frame.offsets),
            is_binary=family.name == "Binomial" and bool(np.isin(response, (0, 1)).all()),
            is_counts=family.name == "Poisson" and bool((response % 1 == 0).all()),
            two_step=algorithm == "two-step",
        )
        with progress.task("Fitting"), one_pool():
            try:
                estimate, estimator, notes = fit_checking_dispersion(
                    self._blueprint, estimator, self._scale is not None
                )
            except np.linalg.LinAlgError as error:
                raise SemifuncError(
                    "The data do not determine this model. Use fewer terms, or a larger lam."
                ) from error
            in_memory = self._table.in_memory
            totals = Scorer(estimate.predictor, family, estimator.average, in_memory).run(
                estimator.data
            )
        statistics = Statistics.of(estimate, estimator, totals, training.survey.dropped.total())
        fit = Fit.of(
            self.formula, estimate, estimator, statistics, collect_notes(estimate, training) + notes
        )
        predictor = np.concatenate(totals.arrays) if in_memory else None
        return SFLMResults(fit, TrainingRows(fit, estimate, self._table, predictor))

    def _response_by_row(self) -> Array:
        """For a table in memory: the response of each of its rows, and NaN for those not used."""
        return self._table.over_rows(lambda rows: rows.spread(rows.encoded(RESPONSE) * 1.0))

    def _check_response(self) -> None:
        training = self._blueprint.training
        variable = training.reader.scalars[RESPONSE]
        if not variable.is_label:
            moments = training.survey.moments[RESPONSE]
            self._family.check_response(variable.name, moments.low, moments.high)
        elif len(variable.levels) != 2:
            raise SemifuncError(
                "A Binomial response must be 0/1, boolean, two labels or a proportion, but "
                f"{variable.name} has {len(variable.levels)} values: {variable.levels[:5]}."
            )

    def _check_two_step(self) -> None:
        plans = self._blueprint.plans
        kinds = sorted((plan.kind.call, plan.kind.takes, plan.by is None) for plan in plans)
        adaptive = any(plan.is_adaptive for plan in plans)
        if (
            adaptive
            or kinds != [("f", "curve", True), ("s", "axis", True)]
            or not self._family.is_linear
        ):
            raise SemifuncError(
                'algorithm="two-step" needs a Gaussian model of one f() and one s() of scalars, '
                "neither of them adaptive."
            )


@checks_keywords
def sflm(
    formula: str,
    data: Any,
    *,
    method: str = "gcv",
    gamma: float = 1.4,
    algorithm: str = "joint",
    family: Any = None,
    scale: float | None = None,
    weights: Any = None,
    missing: str = "drop",
    variables: Mapping[str, Any] | None = None,
) -> SFLMResults:
    """Fit a regression on curves and scalars.

    Parameters
    ----------
    formula : str
        Such as `"fat ~ f(absorbance) + s(water, protein)"`. It is Python code, as in patsy, and
        must not come from strangers.
    data : DataFrame
        A pandas, Polars, Arrow or Dask table.
    method : {"gcv", "reml"}
        How the smoothing is chosen. With a known scale, "gcv" is UBRE. A model with an adaptive
        kernel always uses "reml", and so does the variance of `re()`.
    gamma : float
        What a degree of freedom counts for in "gcv". Values above 1 guard against interpolation.
    algorithm : {"joint", "two-step"}
        The minimiser of the penalised sum of squares, or the paper's algorithm as printed.
    family : str or statsmodels family, optional
        "binomial", "poisson" or "gamma" (with the log link). By default, Gaussian.
    scale : float, optional
        A known scale. By default it is 1 for the binomial, and estimated for the others.
    weights : str, array_like or Series, optional
        Inverse variances, as in WLS. For binomial proportions, the numbers of trials.
    missing : {"drop", "raise"}
        What to do with incomplete rows.
    variables : dict, optional
        The formula's names other than columns. By default, the caller's variables.

    Returns
    -------
    SFLMResults
    """
    model = SFLM._read(
        formula,
        data,
        family=family,
        scale=scale,
        weights=weights,
        missing=missing,
        variables=variables,
    )
    return model.fit(method, gamma=gamma, algorithm=algorithm)
