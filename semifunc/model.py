"""`sflm` and `SFLM`: from a formula and a table to results."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from semifunc import progress
from semifunc.errors import SemifuncError, check_choice, checks_keywords
from semifunc.families.base import Family, Response
from semifunc.fitted import SFLMResults
from semifunc.fitting.loop import fit_model
from semifunc.fitting.passes import Observations
from semifunc.fitting.spec import ModelSpec
from semifunc.formula.binder import Binder
from semifunc.formula.expression import caller_scope
from semifunc.formula.reader import RESPONSE
from semifunc.formula.tables import Table, open_table
from semifunc.paper.two_step import fit_two_step
from semifunc.results.model import FittedModel
from semifunc.results.training import TrainingRows
from semifunc.solver.criteria import REML, Criterion
from semifunc.state import Array
from semifunc.terms import options
from semifunc.terms.base import Training
from semifunc.terms.specs import bind_terms, parse_formula
from semifunc.threads import one_pool

ALGORITHMS = {"joint": fit_model, "two-step": fit_two_step}


class SFLM:
    """A model that is bound to its data and not yet fitted. Build it with `from_formula`."""

    def __init__(self, formula: str, table: Table, spec: ModelSpec) -> None:
        self.formula, self._table, self._spec = formula, table, spec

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
    @checks_keywords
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
        if scale is not None:
            distribution = distribution.with_scale(options.positive("scale", scale))
        with progress.task("Reading"):
            table = open_table(data, weights)
            binder = Binder(table, caller_scope() if variables is None else variables, missing)
            binder.response(parsed.response, distribution.response_role)
            training, terms, design = bind_terms(parsed, binder)
        with parsed.response.blamed():
            distribution = distribution.prepared(_response(training))
        design = replace(
            design, predictors=distribution.predictor_labels, n_shape=len(distribution.shape)
        )
        rows = Observations.of(table, training, at_once=not distribution.is_rowwise)
        return cls(
            parsed.text, table, ModelSpec(training, terms, distribution, REML(), rows, design)
        )

    @checks_keywords
    def fit(
        self, method: str | None = None, *, gamma: float = 1.4, algorithm: str = "joint"
    ) -> SFLMResults:
        """Choose the smoothing and estimate. The parameters are those of `sflm`."""
        spec, gamma = self._spec, options.positive("gamma", gamma)
        method = spec.family.default_method if method is None else method
        method = method.lower() if isinstance(method, str) else method
        check_choice("method", method, Criterion.kinds)
        check_choice("algorithm", algorithm, ALGORITHMS)
        # An adaptive term's local variances and all the penalties are one set of parameters.
        kind = REML if any(term.is_adaptive for term in spec.terms) else Criterion.kinds[method]
        with progress.task("Fitting"), one_pool():
            try:
                estimate = ALGORITHMS[algorithm](replace(spec, criterion=kind(gamma)))
            except np.linalg.LinAlgError as error:
                raise SemifuncError(
                    "The data do not determine this model. Use fewer terms, or a larger lam."
                ) from error
            fit, predictor = FittedModel.of(self.formula, algorithm, estimate)
            estimate.model.rows.forget()
        return SFLMResults(fit, TrainingRows(fit, estimate, self._table, predictor))

    def _response_by_row(self) -> Array:
        """For a table in memory: the response of each of its rows, and NaN for those not used."""
        return self._table.over_rows(lambda rows: rows.spread(rows.encoded(RESPONSE) * 1.0))


def _response(training: Training) -> Response:
    variable, moments = training.reader.scalars[RESPONSE], training.survey.moments.get(RESPONSE)
    top = len(variable.levels) - 1
    low, high, mean = (moments.low, moments.high, moments.mean) if moments else (0, top, top / 2)
    return Response(variable.name, variable.levels, low, high, mean, training.block)


@checks_keywords
def sflm(
    formula: str,
    data: Any,
    *,
    method: str | None = None,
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
    method : {"gcv", "reml"}, optional
        How the smoothing is chosen: by default "gcv" for a Gaussian response, and otherwise "reml".
        With a known scale, "gcv" is UBRE. A model with an adaptive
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
