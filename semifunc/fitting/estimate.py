"""One compressed problem of a model: its penalties chosen, and its coefficients solved for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.families.base import Family
from semifunc.fitting.compress import Compressed, Compressor
from semifunc.fitting.passes import LinearPredictor, RowVariance
from semifunc.fitting.spec import ModelSpec
from semifunc.solver.arrow import ArrowProblem
from semifunc.solver.criteria import REML, Criterion
from semifunc.solver.crossed import CrossedProblem
from semifunc.solver.factor import RESPONSE
from semifunc.solver.levels import LevelProblem
from semifunc.solver.optimise import Objective, optimise
from semifunc.solver.penalty import ONE_DF_TO_NONE, Penalties, PenaltyBlock
from semifunc.solver.penalty import ridge as plain_ridge
from semifunc.solver.problem import Problem, Solution, find_aliases
from semifunc.state import Array
from semifunc.terms.design import MOST_DENSE_LEVELS, Design, Effect

WEAK_PRIOR_SPREAD = 2.5
"""Under separation, the prior standard deviation of a standardised free column's coefficient."""
LOCAL_REACH = 3.0
LEAST_ARROW = 250
"""With fewer columns a dense factorisation is the quicker one."""


@dataclass
class Smoothing:
    """The penalties' parameters."""

    position: Array
    searched: Array
    """Whether each was chosen, and not given."""
    score: float
    """The last round's criterion. It compares only with fits whose last round was the same."""
    converged: bool


@dataclass
class Estimate:
    model: ModelSpec
    design: Design
    compressed: Compressed
    problem: Problem
    owners: list[int]
    """For each penalty of the problem, the number of its effect."""
    aliases: dict[int, Array]
    smoothing: Smoothing
    solution: Solution
    coefficients: Array
    converged: bool

    @cached_property
    def family(self) -> Family:
        return self.model.family.with_shape(self.coefficients[self.design.shape_columns])

    @cached_property
    def predictor(self) -> LinearPredictor:
        return LinearPredictor(self.design, self.coefficients)

    @property
    def edf(self) -> float:
        """The trace of the hat matrix. Shape parameters are no part of it."""
        edf = self.solution.edf
        return float(edf.sum() - edf[self.design.shape_columns].sum())

    @property
    def error_block(self) -> PenaltyBlock | None:
        """The penalty whose columns are part of the error, if there is one."""
        return next((b for b in self.problem.penalties.blocks if b.penalty.is_error), None)

    @cached_property
    def sample_predictor(self) -> Array:
        block = self.model.training.block
        return self.predictor(block, self.model.rows.kept_pieces(self.design, block))

    @cached_property
    def sample_scores(self) -> Array:
        """The sample's weighted residuals, with a column for each linear predictor."""
        response, weights = self.family.observed(self.model.training.block)
        scores = self.family.derivatives(response, self.sample_predictor)[0]
        return (scores.T * (1.0 if weights is None else weights)).T.reshape(len(response), -1)

    @property
    def posterior(self) -> Solution:
        """The minimiser of the penalised loss, about which the covariance is taken."""
        return self.solution

    def blocks_of(self, effect: int) -> list[PenaltyBlock]:
        blocks = self.problem.penalties.blocks
        return [block for block, owner in zip(blocks, self.owners) if owner == effect]

    def leverage_form(self, predictor: int = 0) -> RowVariance:
        """Times a row's information, this is its leverage."""
        return RowVariance.of(self.design, self.solution.covariance, predictor)


def compress(
    model: ModelSpec, at: LinearPredictor | None = None, **drift: object
) -> Compressed | None:
    """One pass: the model's problem about the fit `at`, which may be of another design."""
    design, family, moments = model.design, model.family, model.training.survey.moments
    if at is not None:
        family = family.with_shape(at.coefficients[at.design.shape_columns])
    baseline = np.zeros(family.n_predictors)
    if design.constant is not None and family.has_intercept:
        baseline += family.baseline() - sum(moments[key].mean for key in design.offsets)
    return Compressor(design, family, baseline, at, **drift).run(model.rows)  # type: ignore[arg-type]


def solve(
    model: ModelSpec,
    compressed: Compressed,
    start: Estimate | None = None,
    local: bool = False,
    frozen: bool = False,
) -> Estimate:
    """Choose the penalties, from those of `start`.

    A `local` search makes no scan, and lets a log penalty fall by `LOCAL_REACH` at most.
    """
    problem, owners, aliases = pose(model, compressed, start.edf if start else 1.0)
    needed = len(problem.free) + 1 + bool(owners)
    if model.training.count < needed:
        raise SemifuncError(
            f"There are too few rows: {model.training.count:.0f} distinct and complete ones, for a "
            f"model that needs at least {needed}."
        )
    if start and frozen:
        smoothing = start.smoothing
    else:
        position = start.smoothing.position if start else None
        smoothing = choose_smoothing(model, problem, owners, position, local)
    solution = problem.solve(smoothing.position)
    coefficients, converged = solution.coefficients + compressed.origin, smoothing.converged
    if not model.family.has_intercept and model.design.parametric.has_intercept:
        sums = compressed.column_sums  # the level is arbitrary, and is set to average zero
        for part in (coefficients, solution.covariance.root):
            part[0] -= sums @ part / sums[0]
    return Estimate(
        model,
        model.design,
        compressed,
        problem,
        owners,
        aliases,
        smoothing,
        solution,
        coefficients,
        converged,
    )


def pose(
    model: ModelSpec, compressed: Compressed, edf: float = 1.0
) -> tuple[Problem, list[int], dict[int, Array]]:
    """The solver's problem, each penalty's effect, and the free columns left out as aliased."""
    design, family, gram, count = model.design, model.family, compressed.gram, model.rows.count
    if not np.isfinite(gram).all():
        raise SemifuncError("The data's values are too large to square. Rescale them.")
    effects = sorted(enumerate(design.effects), key=lambda pair: pair[1].start)
    owners, placed = list[int](), []
    for number, effect in (pair for pair in effects if pair[1].term.size):
        placed.append((effect.term.penalty(), effect.penalised))
        if model.selects and (size := effect.term.n_free - effect.term.n_steps):
            placed.append((plain_ridge(size), slice(effect.start, effect.start + size)))
        owners += [number] * (len(placed) - len(owners))
    penalties = Penalties(placed, design.dense_width)

    active, ridge = np.ones(design.dense_width, bool), np.zeros(design.dense_width)
    active[0] = family.has_intercept or not design.parametric.has_intercept
    free = active.copy()
    free[penalties.columns] = free[design.shape_columns] = False
    if model.separated:
        ridge[free] = WEAK_PRIOR_SPREAD**-2
        intercepts = slice(0, design.shape_columns.start, design.stride)
        ridge[intercepts] *= 0.25**2 if design.parametric.has_intercept else 1  # an sd of 10
    for effect in design.effects if family.can_separate else ():
        ridge[effect.free.stop - effect.term.n_steps : effect.free.stop] = 10.0**-2
    aliases = find_aliases(gram, _by_priority(design, free))
    active[list(aliases)] = False

    scale = model.scale or family.working_scale(compressed.pearson, count - edf)
    if scale is None and not family.is_least_squares:
        gram = gram.copy()
        misfit = family.misfit(compressed.loss, compressed.pearson, count)
        gram[RESPONSE, RESPONSE] += misfit - compressed.loss
    common = gram, penalties, count, scale, active, ridge
    weights, sums = compressed.level_weights, compressed.level_sums
    if weights is not None and sums is not None:
        *others, last = (
            block
            for block, owner in zip(penalties.blocks, owners)
            if design.effects[owner].term.urge_to_eliminate > MOST_DENSE_LEVELS
        )
        if others and not last.penalty.is_error:
            return (
                CrossedProblem(*common, weights=weights, sums=sums, crossed=others),
                owners,
                aliases,
            )
        return LevelProblem(*common, weights=weights, sums=sums), owners, aliases
    parts = _parts(design) if family.is_rowwise and design.dense_width > LEAST_ARROW else []
    return ArrowProblem(*common, parts=parts) if parts else Problem(*common), owners, aliases


def _parts(design: Design) -> list[Array]:
    """The columns of each level of a `by` factor, if those are most of the design."""
    factors: dict[str | None, dict[int, list[int]]] = {}
    for effect in (effect for effect in design.effects if effect.level is not None):
        own = factors.setdefault(effect.by, {}).setdefault(effect.level or 0, [])
        own += range(effect.start, effect.columns.stop)
    for levels in factors.values():
        if len(levels) > 3 and sum(map(len, levels.values())) > 0.7 * design.dense_width:
            return [np.sort(columns) for columns in levels.values()]
    return []


def _by_priority(design: Design, free: Array) -> Array:
    """Of aliased columns, intercepts are kept first, then the terms' own, then the others."""
    ranks = np.ones(len(free))
    ordinary = ~design.is_intercept
    for predictor in range(len(design.predictors)):
        ranks[design.parametric_columns(predictor)] = 2 * ordinary
    columns = np.flatnonzero(free)
    return columns[np.argsort(ranks[columns], kind="stable")]


def centred_gram(design: Design, effect: Effect, gram: Array) -> Array:
    """An effect's cross-products about its mean, if the parametric columns carry that."""
    own, one, ordinary = (
        effect.columns,
        effect.intercept,
        design.parametric_columns(effect.predictor),
    )
    total = 0.0 if one is None else one @ gram[ordinary, ordinary] @ one
    if not total > 1e-9:
        return gram[own, own]
    sums = gram[own, ordinary] @ one
    return gram[own, own] - np.outer(sums, sums) / total


def is_constant(design: Design, effect: Effect, gram: Array) -> bool:
    """Whether an effect's input has one value on all its rows, so that nothing identifies it."""
    if effect.level is None or effect.start >= design.dense_width:
        return False
    whole = gram.diagonal()[effect.columns].sum()
    return bool(centred_gram(design, effect, gram).trace() <= 1e-11 * whole)


def choose_smoothing(
    model: ModelSpec, problem: Problem, owners: list[int], start: Array | None, local: bool
) -> Smoothing:
    """Search for the penalties that were not given, each by the criterion and count
    that suit it."""
    lower, position, upper = problem.limits()
    if model.separated:  # which keeps the penalised columns from running away in their turn
        position = upper - ONE_DF_TO_NONE
        lower = position - np.log(1e4 * model.rows.count / 4)
    if start is not None and len(start) == len(position):
        position = np.clip(start, lower, upper)
    elif local:  # a very smooth start, for penalties that have the usual limits
        smooth = upper - ONE_DF_TO_NONE - 4
        position = np.where(smooth > position + 2, smooth, position).clip(lower)
    given = np.full(len(position), np.nan)
    for block, owner in zip(problem.penalties.blocks, owners):
        effect = model.design.effects[owner]
        if block.columns == effect.penalised:
            given[block.parameters] = effect.term.given(model.spec_of(owner), model.rows.count)
        if owner in (model.vanished or ()):
            given[block.parameters] = upper[block.parameters]
        if is_constant(model.design, effect, problem.gram):
            given[block.parameters] = np.inf
    searched = np.isnan(given)
    position = np.where(searched, position, np.clip(given, lower, upper + 100))  # finite
    if local:
        lower = np.maximum(lower, position - LOCAL_REACH)
    lower, upper = np.where(searched, lower, position), np.where(searched, upper, position)

    converged = True
    for (criterion, factor), settled in _rounds(model, problem, owners, searched).items():
        objective = Objective(problem.discounted(factor), criterion, lower, upper)
        point = optimise(objective, position, scan=not local)
        position, converged = point.position, converged and point.converged
        for parameters in settled:
            lower[parameters] = upper[parameters] = position[parameters]
    return Smoothing(position.copy(), searched, point.value, converged)


def _rounds(
    model: ModelSpec, problem: Problem, owners: list[int], searched: Array
) -> dict[tuple[Criterion, float], list[slice]]:
    """The searches to run in turn: a criterion and a design effect, and the parameters they settle.

    Most models need one. Variances of random effects come first, and from REML: a guard against
    interpolation would shrink modest ones to nothing.
    """
    likelihood = model.criterion if model.criterion.reads_determinant else REML()
    wanted = [
        (
            not model.spec_of(owner).kind.is_random,
            model.design_effect(model.spec_of(owner).label),
            block,
        )
        for block, owner in zip(problem.penalties.blocks, owners)
        if searched[block.parameters].any()
    ]
    rounds: dict[tuple[Criterion, float], list[slice]] = {}
    for is_smooth, factor, block in sorted(wanted, key=lambda each: each[:2]):
        criterion = model.criterion if is_smooth else likelihood
        rounds.setdefault((criterion, factor), []).append(block.parameters)
    return rounds or {(model.criterion, model.design_effect("")): []}
