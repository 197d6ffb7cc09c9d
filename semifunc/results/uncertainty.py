"""How sure an estimate is: the covariance of its coefficients, and what else intervals need."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from semifunc.fitting.estimate import Estimate
from semifunc.fitting.leverages import Leverages
from semifunc.fitting.scores import measure_scores
from semifunc.formula.curves import CurveBlock
from semifunc.formula.groups import LabelledGroups
from semifunc.formula.reader import COUNT, Block, observed_key
from semifunc.linalg import gram_root, row_squares
from semifunc.results.mixed_df import EstimatedVariances
from semifunc.solver.problem import Covariance
from semifunc.solver.uncertainty import Allowance, smoothing_uncertainty
from semifunc.state import Array, stored
from semifunc.terms.curve_term import LinearCurveTerm
from semifunc.terms.design import Design, Effect
from semifunc.transforms.treatment import Treatment

INFINITE_DF = 1e12
MOST_UNSEEN = 0.1
"""An error is withheld if no residual shows more than this share of its variance."""
POINTWISE_SHARE = 1 / 3
"""How much of a rougher fit's extra variance a pointwise band takes. A band for the whole function
takes all of it, and one for a prediction, where the terms' biases average out, takes none."""
FILLING_ROWS = 400
"""Enough for the mean error of filling gaps, which costs many predictions for each row."""


@dataclass
class Sandwich:
    """The covariance of the scores as the residuals show it, where the posterior's is white."""

    covariance: Array
    """At a scale of one, and with what the penalties add."""
    largest: Array
    """The largest groups' scores, on the same scale and times their share in `covariance`."""
    groups: int
    leverages: Leverages | None
    """None where the model's own variance is part of `covariance`, and backs every direction."""
    withholds: bool
    """Whether only residuals can tell a variance, as with groups that share an unknown error."""

    def df(self, directions: Array, rank: float) -> float:
        """The degrees of freedom behind the variance in these directions, which have a total of
        `rank`: those of a Wishart matrix that varies as much. NaN if there are none.

        A few groups can dominate it by their large residuals, or by their place in the design.
        """
        shares = row_squares(self.largest @ directions)
        wobble = shares @ shares - shares.sum() ** 2 / self.groups / rank
        df = float(np.clip(rank * (rank + 1) / max(wobble, 1e-12), 1, max(self.groups - 1, 1)))
        if self.leverages is None:
            return df
        if self.withholds and self.leverages.unseen_share(directions) > MOST_UNSEEN:
            return np.nan
        return min(df, self.leverages.df(directions))


@stored("uncertainty", "covariance df noise parameter_df effect_df is_mixed pointwise_share")
@dataclass(eq=False)
class Uncertainty:
    covariance: Covariance
    df: float
    """Of the t and F distributions; as good as infinite when the scale is known."""
    noise: float
    """The scale of a new response about its mean."""
    parameter_df: Array | None = None
    """Under a sandwich or beside random effects, `df` for each parametric coefficient. It is NaN
    for one whose error cannot be estimated."""
    effect_df: Array | None = None
    """Beside groups or random effects, the same for each effect's values."""
    is_mixed: bool = False
    """Whether those are of the random effects' variances alone, and not of a sandwich."""
    pointwise_share: float = POINTWISE_SHARE
    sandwich: Sandwich | None = None

    def df_of_effect(self, number: int) -> float:
        return self.df if self.effect_df is None else float(self.effect_df[number])


def has_declared_groups(estimate: Estimate) -> bool:
    """Copies and replicates share all their error. How much other groups share is unknown."""
    return isinstance(estimate.model.groups, LabelledGroups)


def _sandwich(estimate: Estimate, scale: float, share: float) -> tuple[Sandwich, float]:
    """It, and the mean of the squared residuals as they would be for new groups."""
    model, solution, problem = estimate.model, estimate.solution, estimate.problem
    root, scores = solution.covariance.root, measure_scores(estimate, leverages=share == 1)
    factors = np.full(len(root), model.design_effect())
    for effect in estimate.design.effects:
        factors[effect.columns] = model.design_effect(effect.term.label)
    levels = root.T @ problem.level_penalty(estimate.smoothing.position) @ root
    prior, widened = ((root.T * solution.precision * f) @ root + levels for f in (1.0, factors))
    assumed = model.design_effect() * (np.eye(len(prior)) - prior)
    unit = share / max(scale, 1e-300)
    covariance = widened + unit * scores.by_group + (1 - unit * scale) * assumed
    if scores.leverages is not None:  # where there is no residual, the model's variance stands in
        unseen = scores.leverages.unseen
        covariance += model.design_effect() * unseen.T @ unseen
    are_declared = has_declared_groups(estimate)
    largest = scores.largest * unit**0.5
    sandwich = Sandwich(covariance, largest, scores.groups, scores.leverages, are_declared)
    return sandwich, scores.squares / model.rows.count


def find_uncertainty(estimate: Estimate, fit: Any, robustness: float) -> Uncertainty:
    model, solution, scale = estimate.model, estimate.posterior, fit.scale
    root, sandwich, noise = solution.covariance.root, None, scale
    df = INFINITE_DF if fit.scale_is_known else max(fit.rows - fit.edf_total, 0.5)
    if robustness:
        sandwich, squares = _sandwich(estimate, scale, robustness)
        values, vectors = np.linalg.eigh(sandwich.covariance)
        root = root @ (vectors * np.sqrt(np.maximum(values, 0)))
        df = min(df, max(sandwich.groups - 1, 1) / robustness**2)
        has_own_variance = estimate.error_block is not None or model.within_groups
        if model.groups and not (fit.scale_is_known or has_own_variance):
            noise += model.groups.share * (squares - noise)
    covariance = _with_allowance(estimate, root, scale)
    if estimate.family.is_least_squares and model.training.survey.filled.total():
        # The residuals hold the training curves' filling error, which a new row brings for itself.
        some = np.argsort(model.training.sample.hashes)[:FILLING_ROWS]
        sample = _some_rows(model.training.block, some)
        filling = filling_variance(estimate.design, estimate.coefficients, sample)
        weights = estimate.family.observed(sample)[1]
        noise = max(noise - np.mean(filling * (1.0 if weights is None else weights)), noise / 10)
    noise += _optimism_of_adapting(estimate)
    uncertainty = Uncertainty(covariance, df, noise, sandwich=sandwich)
    if estimate.error_block is not None:
        # A serial error takes up what a smooth leaves of a trend, and so hides the evidence for a
        # rougher one.
        uncertainty.pointwise_share = 1.0
    variances = EstimatedVariances.of(estimate, fit.scale_is_known)
    if sandwich is None and variances is None:
        return uncertainty
    return _with_own_df(uncertainty, estimate, np.concatenate(fit.parametric_maps), variances)


def _optimism_of_adapting(estimate: Estimate) -> float:
    """What a new response's squared error has beyond that of a left-out one, under least squares.

    An adaptive kernel was learned from all the rows, so leaving some out does not undo it. Finding
    where a term's degrees of freedom belong is taken to cost as many again, and Akaike's final
    prediction error charges `2 / n` for each.
    """
    model, edf = estimate.model, estimate.solution.edf
    adapted = [effect for effect in estimate.design.effects if model.spec_of(effect).is_adaptive]
    samples = model.rows.count if model.groups is None else len(model.groups.sizes)
    share = min(sum(edf[effect.columns].sum() for effect in adapted) / samples, 1.0)
    if share < 0.01 or not estimate.family.is_least_squares:  # too little to be worth a pass
        return 0.0
    return 2 * share * measure_scores(estimate).left_out / model.rows.count


def _with_allowance(estimate: Estimate, root: Array, scale: float) -> Covariance:
    """From the root at the chosen penalties to the covariance that allows for their choice."""
    parts = [Allowance(root, root[:, :0], root[:, :0])]
    for block in estimate.problem.penalties.dense:
        term, own = block.owner.term, block.columns
        is_unsure = estimate.smoothing.searched[block.parameters].any() and scale > 0
        if is_unsure and not term.has_many_levels:
            factor = estimate.model.design_effect(term.label)
            found = smoothing_uncertainty(estimate.posterior, own, scale * factor)
            if term.is_random:  # other terms allow for it by their degrees of freedom
                found.rougher[: own.start] = found.rougher[own.stop :] = 0.0
            parts.append(Allowance(*(each * np.sqrt(factor) for each in found)))
    root, evened, rougher = map(np.hstack, zip(*parts))
    return replace(estimate.posterior.covariance, root=root, evened=evened, rougher=rougher)


def _with_own_df(
    uncertainty: Uncertainty, estimate: Estimate, maps: Array, variances: EstimatedVariances | None
) -> Uncertainty:
    """With degrees of freedom for each coefficient and effect, where those differ."""
    sandwich, white = uncertainty.sandwich, estimate.posterior.covariance.root

    def df_of(combinations: Array, columns: slice) -> float:
        """Of the total variance of these rows of combinations of some coefficients."""
        directions = (combinations @ white[columns]).T
        found = [uncertainty.df]
        if variances is not None:
            found.append(variances.df(directions))
        if sandwich is not None:
            rank = len(combinations)
            total = np.sum((combinations @ uncertainty.covariance.root[columns]) ** 2) + 1e-300
            found.append(sandwich.df(directions * np.sqrt(rank / total), rank))
        return float(np.min(found))

    parameter_df = np.array([df_of(row[None], slice(None)) for row in maps])
    effect_df = None
    if variances is not None or estimate.model.groups is not None:
        effect_df = np.full(len(estimate.design.effects), uncertainty.df)
        for number, effect in enumerate(estimate.design.effects):
            if not effect.term.is_random and len(values := _main_values(estimate, effect)):
                effect_df[number] = df_of(values, effect.columns)
    return replace(
        uncertainty, parameter_df=parameter_df, effect_df=effect_df, is_mixed=sandwich is None
    )


def _main_values(estimate: Estimate, effect: Effect) -> Array:
    """The combinations of an effect's coefficients in which its fitted values vary most: as many
    as it has degrees of freedom."""
    values = gram_root(estimate.design.centred_gram(effect, estimate.problem.gram))[0].T
    spread = values @ estimate.posterior.covariance.root[effect.columns]
    count = max(round(estimate.solution.edf[effect.columns].sum()), 1)
    return np.linalg.eigh(spread @ spread.T)[1][:, -count:].T @ values


def _some_rows(block: Block, rows: Array) -> Block:
    def taken(value: Any) -> Any:
        return CurveBlock(*map(taken, value)) if isinstance(value, CurveBlock) else value[rows]

    return {key: len(rows) if key == COUNT else taken(value) for key, value in block.items()}


def filling_variance(
    design: Design, coefficients: Array, block: Block, predictor: int = 0
) -> Array:
    """The variance in each row's linear predictor from not knowing what its gaps held."""
    total = np.zeros(block[COUNT])
    alike: dict[tuple[str, str, bytes], list[str]] = {}  # one curve in several terms errs once
    for key, curve in design.reader.curves.items():
        if block[observed_key(key)].incomplete.any():
            alike.setdefault((curve.name, curve.gaps, curve.grid.points.tobytes()), []).append(key)
    for keys in alike.values():
        values, incomplete = block[observed_key(keys[0])]
        effects = [e for e in design.ordered[predictor] if set(keys) & set(e.term.inputs)]
        names = {name for effect in effects for name in [*effect.term.inputs, effect.by] if name}
        rows = {name: block[name][incomplete] for name in names} | {COUNT: incomplete.sum()}
        treatments, gappy = {key: design.treatments[key] for key in keys}, values[incomplete]
        moves = partial(_moves, treatments, effects, coefficients, rows, gappy)
        total[incomplete] += treatments[keys[0]].gaps.error_variance(gappy, moves)
    return total


def _moves(
    treatments: dict[str, Treatment],
    effects: list[Effect],
    coefficients: Array,
    rows: Block,
    gappy: Array,
    ways: Array,
    cells: Array,
) -> Array:
    """The slopes of the effects' sum as the closed curves' `cells` move along each of `ways`."""
    terms: list[Any] = [effect.term for effect in effects]
    is_linear = all(isinstance(term, LinearCurveTerm) for term in terms)
    if is_linear and all(len(treatments[t.inputs[0]].steps) == bool(t.deriv) for t in terms):
        slopes = [term.by_point(coefficients[e.columns]) for term, e in zip(terms, effects)]
        factors = (np.reshape(effect.multiplier(rows), (-1, 1)) for effect in effects)
        return cells * sum(factor * own for factor, own in zip(factors, slopes)) @ ways

    def value(curves: Array) -> Array:
        moved = rows | {key: own.transform(curves) for key, own in treatments.items()}
        return np.sum([effect.value(moved, coefficients) for effect in effects], axis=0)

    closed = next(iter(treatments.values())).gaps.close(gappy, np.ones(len(gappy), bool))
    here = value(closed)
    return np.column_stack([value(closed + cells * (1e-3 * way)) - here for way in ways.T]) / 1e-3
