"""What a fit says about its own training rows. A loaded model has none of it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy import special

from semifunc.errors import SemifuncError, checks_keywords
from semifunc.fitting.estimate import Estimate
from semifunc.fitting.variance import RowVariance
from semifunc.formula.reader import COUNT, RESPONSE, WEIGHTS, Block, Rows
from semifunc.formula.tables import Table
from semifunc.results.fit import Fit
from semifunc.results.prediction import PerBlock, over_rows
from semifunc.solver.two_step import TwoStepSolution
from semifunc.state import Array


@dataclass
class TrainingRows:
    fit: Fit
    estimate: Estimate
    table: Table
    kept_predictor: Array | None
    """The linear predictor, which a table in memory has from the fit."""

    def compute(self, compute: PerBlock, width: int) -> Array:
        """A new pass over the rows, which checks that they are still the ones fitted."""
        both = partial(_with_predictor, compute)
        values = np.concatenate(self.table.over_rows(partial(_listed, self.fit, both, width + 1)))
        kept = self.kept_predictor
        if kept is not None and not np.allclose(values[:, 0], kept, atol=1e-6 * np.abs(kept).max()):
            raise SemifuncError(
                "The training curves were edited in place after the fit. Fit again."
            )
        return values[:, 1:]

    @cached_property
    def _stored(self) -> list[tuple[pd.Index, Array, Array]]:
        return self.table.over_rows(_stored_values)

    @cached_property
    def index(self) -> pd.Index:
        first, *others = (part[0] for part in self._stored)
        return first.append(others) if others else first

    @cached_property
    def response(self) -> Array:
        return np.concatenate([part[1] for part in self._stored])

    @cached_property
    def weights(self) -> Array:
        return np.concatenate([part[2] for part in self._stored])

    @cached_property
    def predictor(self) -> Array:
        return (
            self.compute(_predictor, 1)[:, 0]
            if self.kept_predictor is None
            else self.kept_predictor
        )

    @cached_property
    def mean(self) -> Array:
        return self.fit.family.mean(self.predictor)

    def pearson_residuals(self) -> Array:
        variance = np.maximum(self.fit.family.variance(self.mean), 1e-300)
        return (self.response - self.mean) * np.sqrt(self.weights / variance)

    def deviance_residuals(self) -> Array:
        deviances = np.maximum(self.fit.family.deviances(self.response, self.mean), 0)
        return np.sign(self.response - self.mean) * np.sqrt(deviances * self.weights)

    def working_residuals(self) -> Array:
        return (self.response - self.mean) / self.fit.family.working(self.predictor, self.mean)[0]

    def log_likelihood(self) -> float:
        statistics, family = self.fit.statistics, self.fit.family
        scale = statistics.scale
        if family.is_linear and not statistics.scale_is_known:
            scale = max(statistics.ssr, 1e-300) / statistics.rows
        return family.log_likelihood(self.response, self.mean, self.weights, scale)

    def leverage(self) -> Array:
        solution, design = self.estimate.solution, self.fit.design
        if isinstance(solution, TwoStepSolution):
            factors = (solution.hat + solution.hat.T) / 2, np.eye(len(solution.hat))
            form = RowVariance(design.collapse(factors[0]), design.collapse(factors[1]))
        else:
            form = RowVariance.of(design, solution.covariance)
        weights = self.weights * self.fit.family.working(self.predictor, self.mean)[1]
        return weights * self.compute(partial(_quadratic_form, form), 1)[:, 0]


def input_values(keys: list[str], fit: Fit, block: Block) -> Array:
    return np.column_stack([block[key] for key in keys])


def _listed(fit: Fit, compute: PerBlock, width: int, rows: Rows) -> list[Array]:
    return [over_rows(fit, compute, width, rows)]


def _predictor(fit: Fit, block: Block) -> Array:
    return fit.design.predictor(block, fit.coefficients)


def _with_predictor(compute: PerBlock, fit: Fit, block: Block) -> Array:
    return np.column_stack([_predictor(fit, block), compute(fit, block).reshape(block[COUNT], -1)])


def _stored_values(rows: Rows) -> list[tuple[pd.Index, Array, Array]]:
    response = rows.encoded(RESPONSE) * 1.0
    return [(rows.index, response, rows.values.get(WEIGHTS, np.ones(len(rows))))]


def _quadratic_form(form: RowVariance, fit: Fit, block: Block) -> Array:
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
        statistics = rows.fit.statistics
        self._index = rows.index
        self.hat_matrix_diag = leverage = rows.leverage()
        rest = np.maximum(1 - leverage, 1e-12)
        left_out = rows.predictor - rows.working_residuals() * leverage / rest
        self.resid_press = rows.response - rows.fit.family.mean(left_out)
        studentized = rows.pearson_residuals() / np.sqrt(max(statistics.scale, 1e-300) * rest)
        self.resid_studentized = self.resid_studentized_internal = studentized
        distances = studentized**2 * leverage / rest / statistics.edf_total
        self.cooks_distance = (
            distances,
            special.fdtrc(statistics.edf_total, rows.fit.df_resid, distances),
        )

    def summary_frame(self) -> pd.DataFrame:
        """The columns `hat_diag`, `cooks_d`, `standard_resid` and `resid_press`."""
        columns = {
            "hat_diag": self.hat_matrix_diag,
            "cooks_d": self.cooks_distance[0],
            "standard_resid": self.resid_studentized,
            "resid_press": self.resid_press,
        }
        return pd.DataFrame(columns, index=self._index)
