"""`sflm` and `SFLM`: from a formula and a table to results."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from semifunc import progress
from semifunc.checks import Check, Checks, checked_estimate, checked_model, choose_checks
from semifunc.data.frames import as_frame, is_dask
from semifunc.data.shared import reading_once
from semifunc.errors import SemifuncError, check_choice, checks_keywords
from semifunc.fitted import SFLMResults
from semifunc.fitting.estimate import Estimate
from semifunc.fitting.loop import fit_model
from semifunc.fitting.reading import Request
from semifunc.fitting.state import ModelState
from semifunc.formula.expression import caller_scope, quoted_name
from semifunc.formula.parse import split_responses
from semifunc.paper.two_step import fit_two_step
from semifunc.parallel import run_all
from semifunc.results.model import FittedModel
from semifunc.results.training import TrainingRows
from semifunc.several import SeveralResults
from semifunc.solver.criteria import REML, Criterion
from semifunc.terms import options
from semifunc.terms.specs import parse_formula
from semifunc.threads import one_pool

ALGORITHMS = {"joint": fit_model, "two-step": fit_two_step}
DEFAULT_GAMMA = 1.4


class SFLM:
    """A model that is bound to its data and not yet fitted. Build it with `from_formula`."""

    def __init__(self, formula: str, spec: ModelState, checks: list[Check]) -> None:
        self.formula, self._spec, self._checks = parse_formula(formula).text, spec, checks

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
        sampling_weights: Any = None,
        groups: Any = None,
        missing: str = "drop",
        checks: Checks = True,
        variables: Mapping[str, Any] | None = None,
    ) -> SFLM:
        """Read and check the data. The parameters are those of `sflm`."""
        by_row = weights, sampling_weights, groups
        model = read_model(formula, data, family, scale, *by_row, missing, checks, variables)
        model._spec.training.table.detach()
        return model

    @checks_keywords
    def fit(
        self,
        method: str | None = None,
        *,
        gamma: float = DEFAULT_GAMMA,
        algorithm: str = "joint",
        cov_type: str = "nonrobust",
        select: bool = False,
    ) -> SFLMResults:
        """Choose the smoothing and estimate. The parameters are those of `sflm`."""
        spec, gamma = self._spec, options.positive("gamma", gamma)
        method = spec.family.default_method if method is None else method
        method = method.lower() if isinstance(method, str) else method
        check_choice("method", method, Criterion.kinds)
        check_choice("algorithm", algorithm, ALGORITHMS)
        _check_cov_type(cov_type)
        _check_gamma(gamma, method, spec)
        spec = replace(spec, robustness=max(spec.robustness, cov_type == "robust"))
        spec = replace(spec, selects=options.flag("select", select))

        def estimate_of(model: ModelState) -> Estimate:
            kind = REML if _needs_reml(model) else Criterion.kinds[method]
            try:
                return ALGORITHMS[algorithm](replace(model, criterion=kind(gamma)))
            except np.linalg.LinAlgError as error:
                raise SemifuncError(
                    "The data do not determine this model. Use fewer terms, or a larger lam."
                ) from error

        with progress.task("Fitting"), one_pool():
            estimate = checked_estimate(spec, estimate_of, self._checks)
            fit, predictor = FittedModel.of(self.formula, algorithm, estimate)
            estimate.model.rows.forget()
        rows = TrainingRows(fit.for_training_rows(), estimate, spec.training.table, predictor)
        return SFLMResults(fit, rows)


def _check_cov_type(cov_type: Any) -> None:
    """statsmodels' other kinds have their own ways here, which the nearest spelling would miss."""
    kind = str(cov_type).lower()
    if re.fullmatch(r"hc\d|sandwich", kind):
        advice = 'Use cov_type="robust": sandwich errors, with a correction for leverage.'
    elif kind.startswith("cluster") or re.fullmatch(r"cr\d", kind):
        advice = 'For clustered errors, leave it out and name the clusters, as in groups="id".'
    elif kind.startswith(("hac", "nw-")):
        advice = "For serially correlated errors, add ar1(t) or ar1(t, by=id) to the formula."
    else:
        return check_choice("cov_type", cov_type, ("nonrobust", "robust"))
    raise SemifuncError(f"cov_type={cov_type!r} is not valid. {advice}")


def _needs_reml(model: ModelState) -> bool:
    """Local variances, or a serial correlation, and the penalties are one set of parameters."""
    return any(term.is_adaptive or term.kind.is_error for term in model.terms)


def _check_gamma(gamma: float, method: str, model: ModelState) -> None:
    """REML counts a degree of freedom as it is, so any other `gamma` would be ignored."""
    if gamma in (1, DEFAULT_GAMMA):
        return
    if _needs_reml(model):
        raise SemifuncError(
            "gamma= has no meaning with an adaptive kernel or ar1(), which are fitted by REML."
        )
    if method == REML.name:
        raise SemifuncError('gamma= has no meaning for REML. It goes with method="gcv".')


@checks_keywords
def read_model(
    formula: str,
    data: Any,
    family: Any = None,
    scale: float | None = None,
    weights: Any = None,
    sampling_weights: Any = None,
    groups: Any = None,
    missing: str = "drop",
    checks: Checks = True,
    variables: Mapping[str, Any] | None = None,
) -> SFLM:
    """A model that may still read large curves from the caller's memory. See `sflm`."""
    chosen = choose_checks(checks, groups)
    scope = caller_scope() if variables is None else variables
    request = Request(
        formula, data, family, scale, weights, sampling_weights, groups, missing, scope
    )
    with progress.task("Reading"), one_pool():
        return SFLM(formula, checked_model(request, chosen), chosen)


@checks_keywords
def sflm(
    formula: str,
    data: Any,
    *,
    method: str | None = None,
    gamma: float = DEFAULT_GAMMA,
    algorithm: str = "joint",
    family: Any = None,
    scale: float | None = None,
    weights: Any = None,
    sampling_weights: Any = None,
    groups: Any = None,
    cov_type: str = "nonrobust",
    select: bool = False,
    missing: str = "drop",
    checks: Checks = True,
    variables: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
) -> Any:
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
        "reml" has no use for it, and refuses another value.
    algorithm : {"joint", "two-step"}
        The minimiser of the penalised sum of squares, or the paper's algorithm as printed.
    family : str or family, optional
        "binomial", "poisson", "gamma", "negbin", "t", "beta", "tweedie", "ordinal" or
        "multinomial"; one of `semifunc.families`, such as `Quantile(0.9)`; or one of statsmodels'.
        By default Gaussian, or Cox's model for a response `Surv(time, event)`.
    scale : float, optional
        A known scale. By default it is 1 for the binomial, and estimated for the others.
    weights : str, array_like or Series, optional
        Inverse variances, as in WLS. For binomial proportions, the numbers of trials. If they are a
        column, intervals for new rows use theirs of that name.
    sampling_weights : str, array_like or Series, optional
        Survey weights. Their scale does not matter, and errors are robust.
    groups : str, list of str, array_like, Series or False, optional
        Rows that share their error, such as the scans of one sample. The smoothing allows for them,
        and errors are clustered. False declares the rows independent, so that no check looks
        for copies, replicates, or shared or serial errors. Of several columns, each combination
        is a group, as for sampling units that are numbered within strata.
    cov_type : {"nonrobust", "robust"}
        "robust" gives sandwich errors for every coefficient, band and test.
    select : bool
        Whether the terms' null spaces are penalised too, so that a whole term can vanish.
    missing : {"drop", "raise"}
        What to do with incomplete rows.
    checks : bool or list of str
        What to look for in the data: "sparse", "range", "far", "copies", "replicates", "serial" and
        "shared". What is changed gets a note of that `kind`. False takes the data as given.
    variables : dict, optional
        The formula's names other than columns. By default, the caller's variables.
    n_jobs : int, optional
        For several responses: how many to fit at once, or -1 for as many as there are cores.

    Returns
    -------
    SFLMResults
        For several responses, as in `"protein + oil ~ f(x)"`, a `SeveralResults` of them.
    """
    variables = caller_scope() if variables is None else variables
    formulas = split_responses(formula)
    data = data if len(formulas) == 1 or is_dask(data) else as_frame(data)

    def fit(text: str) -> SFLMResults:
        by_row = weights, sampling_weights, groups
        model = read_model(text, data, family, scale, *by_row, missing, checks, variables)
        return model.fit(method, gamma=gamma, algorithm=algorithm, cov_type=cov_type, select=select)

    if len(formulas) == 1 and n_jobs is None:
        return fit(formula)
    with reading_once(data), progress.task("Fitting", "response", len(formulas)):
        fits = run_all(fit, formulas.values(), n_jobs, "response")
    names = [quoted_name(text) or text for text in formulas if text]
    return SeveralResults(formula, dict(zip(names, fits))) if names else fits[0]
