"""A fitted model as plain state: all that prediction and reporting need, and no training rows."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from semifunc.errors import SemifuncError, suggest
from semifunc.families.base import Family
from semifunc.fitting.estimate import Estimate
from semifunc.fitting.notes import collect_notes
from semifunc.fitting.panels import refuse_panel
from semifunc.fitting.passes import LinearPredictor, RowVariance, Sums
from semifunc.formula.reader import Block
from semifunc.notes import Note
from semifunc.pieces import Piece
from semifunc.results.uncertainty import Uncertainty, find_uncertainty
from semifunc.state import Array, stored
from semifunc.terms.base import Term
from semifunc.terms.design import Design, Effect
from semifunc.terms.random import Population
from semifunc.terms.serial import SerialTerm


@stored("effect estimate", "edf lam prior_variance shift")
@dataclass(eq=False)
class EffectEstimate:
    edf: float
    lam: list[float]
    prior_variance: float
    """What the effect's omitted variance is multiplied by, at a scale of one."""
    shift: Array
    """What the reported columns lack of the fitted ones. The intercept takes it over."""


@stored(
    "model",
    "formula method algorithm family design coefficients estimates unidentified notes rows dropped"
    " edf_total scale scale_is_known converged uncertainty=pending_uncertainty design_effect",
)
@dataclass(eq=False)
class FittedModel:
    formula: str
    method: str
    algorithm: str
    family: Family
    design: Design
    coefficients: Array
    estimates: list[EffectEstimate]
    unidentified: Array
    """For each dense column, whether the data leave its coefficient open."""
    notes: list[Note]
    rows: int
    dropped: int
    edf_total: float
    scale: float
    scale_is_known: bool
    converged: bool
    pending_uncertainty: Uncertainty | Callable[[], Uncertainty]
    """It, or the way to it: a fit that only predicts never pays for it."""
    design_effect: float = 1.0
    """At worst: how many rows say as much as one independent row would."""

    @classmethod
    def of(
        cls, formula: str, algorithm: str, estimate: Estimate
    ) -> tuple[FittedModel, Array | None]:
        """The model, and each row's linear predictor if the table is in memory."""
        refuse_panel(estimate)
        model, family, rows = estimate.model, estimate.family, estimate.model.rows
        position, error = estimate.smoothing.position, estimate.error_block
        changed = _changed_terms(estimate)
        score = partial(_pearson, estimate.predictor, family, rows.in_memory and not changed)
        sums = rows.over(estimate.design, score, columns=False)
        edf, pearson, error_parameters = estimate.edf, sums["pearson"], 0
        if error is not None:  # its columns stay in the residuals
            edf -= estimate.solution.edf[error.columns].sum()
            pearson += estimate.problem.level_cost(position, estimate.coefficients)[0]
            error_parameters = int(estimate.smoothing.searched[error.parameters].sum())
        of_mean = (effect for effect in estimate.design.effects if not effect.term.is_error)
        by_term = [(e.term.label, estimate.solution.edf[e.columns].sum()) for e in of_mean]
        df = rows.count - model.rows_spent(edf, by_term)
        given = family.working_scale(pearson, df)
        scale = given or pearson / max(df, 1e-8)
        if distrust := family.robustness(pearson, df) * (error is None):
            family = family.with_seen_variance(
                model.training.block, estimate.sample_predictor, 1 - df / rows.count
            )
        fitted = cls(
            formula,
            model.criterion.name,
            algorithm,
            family,
            estimate.design.with_effect_terms(changed),
            estimate.coefficients,
            [_estimate_of(estimate, effect, scale) for effect in estimate.design.effects],
            _unidentified(estimate),
            collect_notes(estimate) + [Note(text, "family") for text in family.notes(pearson, df)],
            int(rows.count),
            model.training.survey.dropped.total(),
            edf + error_parameters,
            scale,
            bool(given is not None and given == (family.scale or 1.0)),
            estimate.converged,
            Uncertainty,  # type: ignore[arg-type]
            model.worst_design_effect,
        )
        robustness = max(model.robustness, distrust)
        # A copy, since a cycle of references would keep the data until the next collection.
        fitted.pending_uncertainty = partial(find_uncertainty, estimate, copy(fitted), robustness)
        if changed and rows.in_memory:
            design = fitted.for_training_rows().design
            at = LinearPredictor(design, estimate.coefficients)
            sums = rows.over(design, partial(_pearson, at, family, True), columns=False)
        return fitted, np.concatenate(sums["predictor"]) if rows.in_memory else None

    @property
    def uncertainty(self) -> Uncertainty:
        if callable(self.pending_uncertainty):
            self.pending_uncertainty = self.pending_uncertainty()
        return self.pending_uncertainty

    def predictor(self, block: Block, pieces: list[Piece] | None = None) -> Array:
        return LinearPredictor(self.design, self.coefficients)(block, pieces)

    def shape_values(self) -> dict[str, float]:
        owners: list[Any] = [self.family, *(effect.term for effect in self.design.effects)]
        return {name: value for owner in owners for name, value in owner.shape_values().items()}

    def for_saving(self) -> FittedModel:
        return replace(self, pending_uncertainty=self.uncertainty)

    @cached_property
    def error_inflation(self) -> float:
        """The variance of a least-squares model's whole error, over its independent part's."""
        serial = zip(self.design.effects, self.estimates) if self.family.is_least_squares else ()
        return 1 + sum(
            own.prior_variance / (effect.term.mean_variance or 1.0)
            for effect, own in serial
            if isinstance(effect.term, SerialTerm)
        )

    def with_random_parts(self, error: Array, whole_error: Array, weights: Array) -> Array:
        """`whole_error`, in which a serial error has its usual size, at these rows' weights."""
        for effect, own in zip(self.design.effects, self.estimates):
            term = effect.term.term if isinstance(effect.term, Population) else effect.term
            if isinstance(term, SerialTerm) and term.mean_variance is not None:
                serial = np.minimum(whole_error**2 - error**2, self.scale * own.prior_variance)
                return np.sqrt(whole_error**2 + serial * (1 / (weights * term.mean_variance) - 1))
        return whole_error

    @cached_property
    def population(self) -> FittedModel:
        """The model for a row of no known subject or time."""
        terms = {n: effect.term for n, effect in enumerate(self.design.effects)}
        return self._with_terms({n: Population(term=t) for n, t in terms.items() if t.is_random})

    def for_training_rows(self) -> FittedModel:
        """The model that gives the fitted values, which leave out a row's own serial error."""
        terms = [effect.term for effect in self.design.effects]
        changed = {n: own for n, t in enumerate(terms) if (own := t.for_training_rows()) is not t}
        return self._with_terms(changed) if changed else self

    def _with_terms(self, terms: dict[int, Term]) -> FittedModel:
        design, shared = self.design.with_effect_terms(terms), partial(getattr, self, "uncertainty")
        return replace(self, design=design, pending_uncertainty=shared)

    @cached_property
    def row_variance(self) -> RowVariance:
        return RowVariance.of(self.design, self.uncertainty.covariance)

    def critical_value(self, alpha: Any, df: Array | None = None) -> Any:
        if not isinstance(alpha, float | np.floating) or not 0 < alpha < 1:
            raise SemifuncError(f"alpha must lie between 0 and 1, not {alpha!r}.")
        return -special.stdtrit(self.uncertainty.df if df is None else df, alpha / 2)

    @property
    def labels(self) -> list[str]:
        return [effect.label for effect in self.design.effects]

    def effect_number(self, label: str) -> int:
        squeezed = [known.replace(" ", "") for known in self.labels]
        if label in self.labels:
            return self.labels.index(label)
        if str(label).replace(" ", "") in squeezed:
            return squeezed.index(label.replace(" ", ""))
        raise SemifuncError(f"The model has no term {label!r}.{suggest(label, self.labels)}")

    @cached_property
    def parametric_maps(self) -> Array:
        """For each linear predictor: from the dense coefficients to the parametric ones, with the
        constants that effects shed."""
        design, count = self.design, len(self.design.parametric.names)
        starts = [design.stride * number for number in range(len(design.predictors))]
        fitted = np.array([np.eye(count, design.dense_width, start) for start in starts])
        for effect, own in zip(design.effects, self.estimates):
            if effect.intercept is not None and own.shift.any():
                fitted[effect.predictor][:, effect.columns] = np.outer(effect.intercept, own.shift)
        return design.parametric.to_plain() @ fitted


def _pearson(
    at: LinearPredictor, family: Family, keep: bool, block: Block, pieces: list[Piece] | None
) -> Sums:
    predictor, (response, weights) = at(block, pieces), family.observed(block)
    squares = family.pearson_squares(response, predictor)
    total = squares.sum() if weights is None else squares @ weights
    return Sums(pearson=float(total), predictor=[predictor] * keep)


def _changed_terms(estimate: Estimate) -> dict[int, Term]:
    """By their effects' numbers, those that predict differently once their penalty is known."""
    changed = {}
    for number, effect in enumerate(estimate.design.effects):
        for block in estimate.blocks_of(effect)[:1]:
            edf = estimate.solution.edf[effect.columns].sum()
            term = effect.term.fitted(estimate.smoothing.position[block.parameters], edf)
            if term is not effect.term:
                changed[number] = term
    return changed


def _estimate_of(estimate: Estimate, effect: Effect, scale: float) -> EffectEstimate:
    model, term, sums = estimate.model, effect.term, estimate.compressed.column_sums
    shift = getattr(term, "shift", np.zeros(term.n_free + term.size))
    if term.centred and effect.intercept is not None:
        ordinary = estimate.design.parametric_columns(effect.predictor)
        shift = sums[effect.columns] / (effect.intercept @ sums[ordinary])
    lam, edf = [], float(estimate.solution.edf[effect.columns].sum())
    prior_variance = 1 / max(scale, 1e-300)  # without a penalty, the omitted is in absolute units
    for block in estimate.blocks_of(effect):
        if block.columns == effect.penalised:
            penalties = np.exp(estimate.smoothing.position[block.parameters])
            prior_variance = model.design_effect(term.label) / penalties[0]
            if block.penalty.is_error:
                edf = float(estimate.smoothing.searched[block.parameters].sum())
            else:
                used, given = penalties / model.rows.count, model.spec_of(effect).get("lam")
                # Separation sets a floor under a given one too.
                lam = (used if given is None or model.separated else 0 * used + given).tolist()
    return EffectEstimate(edf, lam, prior_variance, shift)


def _unidentified(estimate: Estimate) -> Array:
    design = estimate.design
    unidentified, count = np.zeros(design.dense_width, bool), len(design.parametric.names)
    for column, involved in estimate.problem.aliases.items():
        # Intercepts stay as they are when a term's column gives way to them.
        spared = np.zeros(design.stride, bool)
        spared[:count] = design.is_intercept & (column % design.stride >= count)
        spared[0] |= design.parametric.has_intercept
        unidentified[involved[~spared[involved % design.stride]]] = unidentified[column] = True
    for effect in design.effects:
        unidentified[effect.columns] |= design.is_constant(effect, estimate.problem.gram)
    return unidentified
