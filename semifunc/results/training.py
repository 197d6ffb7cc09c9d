"""What a fit says about its own training rows. A loaded model keeps only `RowStatistics`."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from semifunc.errors import SemifuncError, checks_keywords
from semifunc.families.base import NullModel
from semifunc.fitting.estimate import Estimate
from semifunc.fitting.passes import LinearPredictor, RowVariance, Sums
from semifunc.formula.groups import Groups
from semifunc.formula.reader import COUNT, RESPONSE, SAMPLING, WEIGHTS, Block, Rows
from semifunc.formula.survey import row_hashes
from semifunc.formula.tables import Table
from semifunc.results import term_tests
from semifunc.results.model import FittedModel
from semifunc.results.prediction import PerBlock, over_rows, row_factors
from semifunc.results.survival import Baseline
from semifunc.results.variances import interval_ratios
from semifunc.state import Array, stored
from semifunc.terms.base import stacked


@stored(
    "row statistics",
    "tests concurvity ssr deviance null_deviance llf parameter_cost variance_ratios linearity "
    "baseline dispersion",
)
@dataclass(eq=False)
class RowStatistics:
    """The numbers that come from the training rows, and that a model file keeps."""

    tests: Array
    concurvity: Array
    ssr: float
    deviance: float
    null_deviance: float
    llf: float
    parameter_cost: float
    variance_ratios: Array | None = None
    linearity: Array | None = None
    baseline: Baseline | None = None
    dispersion: float = 1.0
    """A shape parameter that is reported as the scale, and that the deviances are free of."""


@dataclass
class TrainingRows:
    """It has the attributes of `RowStatistics` too, each computed when first asked for."""

    fit: FittedModel
    estimate: Estimate
    table: Table
    kept_predictor: Array | None
    """The linear predictor, which a table in memory has from the fit."""

    def for_saving(self) -> RowStatistics:
        return RowStatistics(*(getattr(self, field.name) for field in fields(RowStatistics)))

    def compute(self, compute: PerBlock) -> Array:
        """A new pass over the rows, in the order of the first, even if the table's has changed."""
        both, size = partial(_with_predictor, compute), len(self.fit.design.predictors)
        parts = self.table.over_rows(partial(_computed, self.fit, both, self._in_memory))
        values = np.concatenate(parts["values"])
        if self.kept_predictor is None:
            hashes, first = np.concatenate(parts["hashes"]), self._scalars["hashes"]
            if not np.array_equal(np.sort(hashes), np.sort(first)):
                raise SemifuncError("The table's rows have changed since the fit. Fit again.")
            values[np.argsort(first, kind="stable")] = values[np.argsort(hashes, kind="stable")]
        else:
            kept = self.kept_predictor.reshape(len(values), size)
            if not np.allclose(values[:, :size], kept, atol=1e-6 * np.abs(kept).max()):
                raise SemifuncError(
                    "The training curves were edited in place after the fit. Fit again."
                )
        return values[:, size:]

    def inputs(self, keys: list[str]) -> Array:
        return self.compute(partial(_inputs, keys))

    @property
    def _in_memory(self) -> bool:
        return self.kept_predictor is not None

    @cached_property
    def _scalars(self) -> Block:
        groups = self.estimate.model.groups
        parts = self.table.over_rows(partial(_scalar_values, self.fit, groups, self._in_memory))
        first, *others = parts.pop("index")
        whole = {key: np.concatenate(values) for key, values in parts.items()}
        return {**whole, "index": first.append(others) if others else first}

    @property
    def index(self) -> pd.Index:
        return self._scalars["index"]

    @cached_property
    def response(self) -> Array:
        return self.fit.family.observed(self._scalars)[0]

    @cached_property
    def weights(self) -> Array:
        weights = self.fit.family.observed(self._scalars)[1]
        return np.ones(len(self.index)) if weights is None else weights

    @property
    def precision_weights(self) -> Array:
        return self.weights * self.fit.family.weight_unit / self._scalars.get(SAMPLING, 1.0)

    @cached_property
    def groups(self) -> Array | None:
        """Each row's group, or else its level of the first `re()`."""
        if (groups := self.estimate.model.groups) is not None:
            return groups.joined(self._scalars["groups"]) if groups.share > 0.1 else None
        effects = (effect for effect in self.fit.design.effects if effect.term.takes == "group")
        return next((self.inputs(effect.term.inputs)[:, 0] for effect in effects), None)

    @property
    def clusters(self) -> Array | None:
        """Each row's unit in the sandwich. None if the errors are the model's own."""
        if self.fit.uncertainty.sandwich is None:
            return None
        has_groups = self.estimate.model.groups is not None and self.groups is not None
        return self.groups if has_groups else np.arange(len(self.index))

    @cached_property
    def times(self) -> tuple[str, Array] | None:
        """The name of the model's time index, and each row's series and time."""
        serial = [e.term.inputs for e in self.fit.design.effects if e.term.is_error]
        for keys in serial or self.estimate.model.time_indices:
            return self.estimate.design.reader.scalars[keys[0]].name, self.inputs(keys)
        return None

    @cached_property
    def variance_ratios(self) -> Array:
        return interval_ratios(self.estimate)

    @property
    def predictor(self) -> Array:
        return self._scalars["predictor"] if self.kept_predictor is None else self.kept_predictor

    @cached_property
    def mean(self) -> Array:
        return self.fit.family.mean(self.predictor)

    @cached_property
    def residuals(self) -> Array:
        return self.fit.family.residuals(self.response, self.predictor)

    def _signed(self, squares: Array) -> Array:
        signs = np.sign(self.residuals) if self.residuals.ndim == 1 else 1.0
        return signs * np.sqrt(np.maximum(squares, 0) * self.weights * self.dispersion)

    @property
    def dispersion(self) -> float:
        return self.fit.family.dispersion

    def pearson_residuals(self) -> Array:
        return self._signed(self.fit.family.pearson_squares(self.response, self.predictor))

    def deviance_residuals(self) -> Array:
        return self._signed(self.fit.family.deviances(self.response, self.predictor))

    def working(self, predictor: int = 0) -> tuple[Array, Array]:
        """The residuals on the scale of one linear predictor, and each row's information on it."""
        scores, information = self.fit.family.derivatives(self.response, self.predictor)
        if scores.ndim > 1:
            scores, information = scores[:, predictor], information[:, predictor, predictor]
        return scores / np.maximum(information, 1e-300), information * self.weights

    def leverage(self, predictor: int = 0) -> Array:
        form = partial(_quadratic_form, self.estimate.leverage_form(predictor))
        return self.working(predictor)[1] * self.compute(form)[:, 0] / self.fit.error_inflation

    @cached_property
    def tests(self) -> Array:
        return term_tests.term_tests(self.fit, self.estimate)

    @cached_property
    def linearity(self) -> Array:
        return term_tests.linearity_tests(self.fit, self.estimate)

    @property
    def risk_sets(self) -> Any:
        return self.fit.family.risk_sets(self.response, self.predictor)

    @cached_property
    def baseline(self) -> Baseline | None:
        if self.fit.family.risk_sets is None:
            return None
        return Baseline.of(self.risk_sets, self.compute(row_factors), self.clusters)

    @cached_property
    def concurvity(self) -> Array:
        return term_tests.concurvity(self.estimate)

    @property
    def ssr(self) -> float:
        return self.deviance

    @cached_property
    def deviance(self) -> float:
        deviances = self.fit.family.deviances(self.response, self.predictor)
        return float(deviances @ self.weights) * self.dispersion

    @cached_property
    def null_deviance(self) -> float:
        offset, constant = self.fit.design.offset(self._scalars), self.fit.design.constant
        null = NullModel(offset, self.weights, constant is not None, self.predictor)
        return self.fit.family.null_deviance(self.response, null) * self.dispersion

    @cached_property
    def _likelihood(self) -> tuple[float, float]:
        fit, estimate, family = self.fit, self.estimate, self.fit.family
        response, weights, is_known = self.response, self.weights, fit.scale_is_known
        if estimate.error_block is None:
            return family.likelihood(response, self.predictor, weights, fit.scale, is_known)
        # The series is integrated out: exactly for normal errors, and otherwise as Laplace did.
        predictor = self.compute(partial(_predictor_of, estimate.predictor))[:, 0]
        is_known |= family.is_least_squares
        llf, cost = family.likelihood(response, predictor, weights, fit.scale, is_known)
        position = estimate.smoothing.position
        penalty, determinant = estimate.problem.level_cost(position, fit.coefficients)
        return llf - (penalty * cost / fit.scale + determinant) / 2, cost

    @property
    def llf(self) -> float:
        return self._likelihood[0]

    @property
    def parameter_cost(self) -> float:
        return self._likelihood[1]


def _inputs(keys: list[str], fit: FittedModel, block: Block) -> Array:
    return stacked(block, keys)


def _predictor_of(at: LinearPredictor, fit: FittedModel, block: Block) -> Array:
    return at(block, None)


def _with_predictor(compute: PerBlock, fit: FittedModel, block: Block) -> Array:
    return np.column_stack([fit.predictor(block), compute(fit, block).reshape(block[COUNT], -1)])


def _computed(fit: FittedModel, compute: PerBlock, in_memory: bool, rows: Rows) -> Any:
    if not len(rows):
        return None
    hashes = [] if in_memory else [row_hashes(rows)[0]]
    return Sums(values=[over_rows(fit, compute, rows)], hashes=hashes)


def _scalar_values(fit: FittedModel, groups: Groups | None, in_memory: bool, rows: Rows) -> Any:
    if not len(rows):
        return None
    keys = [k for k in rows.values if k.startswith((RESPONSE, WEIGHTS)) or k in fit.design.offsets]
    values = {key: rows.encoded(key) * 1.0 for key in keys} | {"index": rows.index}
    if groups is not None:
        values["groups"] = groups.codes(rows)
    if not in_memory:
        predictor = over_rows(fit, FittedModel.predictor, rows)
        values["predictor"] = predictor if predictor.shape[1] > 1 else predictor[:, 0]
        values["hashes"] = row_hashes(rows)[0]
    return Sums({key: [value] for key, value in values.items()})


def _quadratic_form(form: RowVariance, fit: FittedModel, block: Block) -> Array:
    return form(fit.design.pieces(block))


@checks_keywords
class Influence:
    """Each training row's influence at the chosen smoothing, under statsmodels' names.

    Attributes
    ----------
    hat_matrix_diag : ndarray
        The leverages, which sum to `edf_total`.
    resid_press : ndarray
        Leave-one-out residuals: exact for a Gaussian model, one-step for the other families.
    resid_studentized, resid_studentized_internal : ndarray
        Pearson residuals over their standard errors.
    cooks_distance : tuple of ndarray
        Cook's distances, and their tail probabilities under the F distribution.
    """

    def __init__(self, rows: TrainingRows) -> None:
        fit, self._index = rows.fit, rows.index
        leverages = np.array([rows.leverage(k) for k in range(len(fit.design.predictors))])
        working = np.array([rows.working(k)[0] for k in range(len(leverages))])
        moves = (working * leverages / np.maximum(1 - leverages, 1e-12)).T
        left_out = rows.predictor - moves.reshape(rows.predictor.shape)
        self.resid_press = fit.family.residuals(rows.response, left_out)
        self.hat_matrix_diag = leverage = leverages.sum(axis=0)
        rest = np.maximum(1 - leverage / len(leverages), 1e-12)
        variance = max(fit.scale * fit.error_inflation * rows.dispersion, 1e-300) * rest
        studentized = rows.pearson_residuals() / np.sqrt(variance)
        self.resid_studentized = self.resid_studentized_internal = studentized
        distances = studentized**2 * leverage / rest / max(fit.edf_total, 1e-12)
        tails = special.fdtrc(fit.edf_total, fit.rows - fit.edf_total, distances)
        self.cooks_distance = distances, tails

    def summary_frame(self) -> pd.DataFrame:
        """The columns `hat_diag`, `cooks_d`, `standard_resid` and `resid_press`."""
        columns = {
            "hat_diag": self.hat_matrix_diag,
            "cooks_d": self.cooks_distance[0],
            "standard_resid": self.resid_studentized,
            "resid_press": self.resid_press if self.resid_press.ndim == 1 else np.nan,
        }
        return pd.DataFrame(columns, index=self._index)
