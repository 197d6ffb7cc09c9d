"""A fitted model as plain state: all that prediction and reporting need, and no training rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from semifunc.errors import SemifuncError, suggest
from semifunc.fitting.estimate import Estimate, Estimator
from semifunc.fitting.passes import Compressed, Totals
from semifunc.fitting.variance import RowVariance
from semifunc.solver.families import Family
from semifunc.solver.solution import Covariance
from semifunc.solver.uncertainty import widened_covariance
from semifunc.state import Array, Plain
from semifunc.terms.design import Design


@dataclass(eq=False)
class Statistics(Plain):
    rows: int
    dropped: int
    edf_total: float
    scale: float
    scale_is_known: bool
    ssr: float
    deviance: float
    null_deviance: float
    converged: bool

    @classmethod
    def of(
        cls, estimate: Estimate, estimator: Estimator, totals: Totals, dropped: int
    ) -> Statistics:
        rows, edf, family = (
            int(estimator.data.count),
            float(estimate.solution.edf.sum()),
            estimator.family,
        )
        # Deviances about two constants differ by the deviance of the best about the other.
        best, used = np.array([[totals.response / totals.weight], [estimator.average]])
        null = totals.null_deviance - totals.weight * family.deviances(best, used)[0]
        if family.is_linear and estimate.design.constant is None:
            null += totals.weight * best[0] ** 2
        scale = estimator.scale or totals.pearson / max(rows - edf, 1e-8)
        known = estimator.scale is not None
        return cls(
            rows,
            dropped,
            edf,
            scale,
            known,
            totals.squares,
            totals.deviance,
            float(null),
            estimate.converged,
        )


@dataclass(eq=False)
class Fit(Plain):
    formula: str
    method: str
    algorithm: str
    family: Family
    design: Design
    statistics: Statistics
    coefficients: Array
    posterior: Covariance | Callable[[], Covariance]
    """The covariance, or the way to it: a fit that only predicts never pays for it."""
    penalties: Array
    edf: Array
    """For each term."""
    shifts: list[Array]
    """For each term, `Term.shift`."""
    unidentified: Array
    """For each dense column, whether it takes part in an alias."""
    notes: list[str]

    @classmethod
    def of(
        cls,
        formula: str,
        estimate: Estimate,
        estimator: Estimator,
        statistics: Statistics,
        notes: list[str],
    ) -> Fit:
        design, solution = estimate.design, estimate.solution
        sums = np.zeros(design.width)
        sums[: design.dense_width] = estimate.compressed.gram[
            : design.dense_width, Compressed.UNWEIGHTED
        ]
        shifts = [
            term.shift(sums[part] / (1.0 if host is None else host @ sums[: len(host)]))
            for term, part, host in zip(design.terms, design.slices, design.hosts)
        ]
        unidentified = np.zeros(design.dense_width, bool)
        for column, involved in estimate.aliases.items():
            unidentified[involved[involved >= design.parametric.has_intercept]] = True
            unidentified[column] = True
        return cls(
            formula,
            estimator.method.name,
            "two-step" if estimator.two_step else "joint",
            estimator.family,
            design,
            statistics,
            estimate.coefficients,
            partial(widened_covariance, solution, estimate.choice.searched, statistics.scale),
            estimate.choice.penalties,
            np.array([solution.edf[part].sum() for part in design.slices]),
            shifts,
            unidentified,
            notes,
        )

    @property
    def covariance(self) -> Covariance:
        if callable(self.posterior):
            self.posterior = self.posterior()
        return self.posterior

    @cached_property
    def row_variance(self) -> RowVariance:
        return RowVariance.of(self.design, self.covariance)

    def for_saving(self) -> Fit:
        return replace(self, posterior=self.covariance)

    @property
    def df_resid(self) -> float:
        return self.statistics.rows - self.statistics.edf_total

    @property
    def df_tests(self) -> float:
        """Of the t and F distributions; as good as infinite when the scale is known."""
        return 1e12 if self.statistics.scale_is_known else max(self.df_resid, 0.5)

    def critical_value(self, alpha: Any) -> float:
        if not isinstance(alpha, float | np.floating) or not 0 < alpha < 1:
            raise SemifuncError(f"alpha must lie between 0 and 1, not {alpha!r}.")
        if self.statistics.scale_is_known:
            return float(-special.ndtri(alpha / 2))
        return float(special.stdtrit(self.df_tests, 1 - alpha / 2))

    @property
    def labels(self) -> list[str]:
        return [term.label for term in self.design.terms]

    def term_number(self, label: str) -> int:
        squeezed = [known.replace(" ", "") for known in self.labels]
        if label in self.labels:
            return self.labels.index(label)
        if str(label).replace(" ", "") in squeezed:
            return squeezed.index(label.replace(" ", ""))
        raise SemifuncError(f"The model has no term {label!r}.{suggest(label, self.labels)}")

    @cached_property
    def parametric_map(self) -> Array:
        """From the dense coefficients to the parametric ones, with the constants terms shed."""
        design = self.design
        fitted = np.eye(len(design.parametric.names), design.dense_width)
        for number, (part, host) in enumerate(zip(design.slices, design.hosts)):
            if host is not None and number != design.diagonal:
                fitted[:, part] = np.outer(host, self.shifts[number])
        return design.parametric.to_plain() @ fitted

    @property
    def parametric_coefficients(self) -> Array:
        return self.parametric_map @ self.coefficients[: self.design.dense_width]
