"""From a model's cross-products to an estimate: pose the problem, choose its penalties, solve."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.families.base import Family
from semifunc.fitting.compress import CompressedRows
from semifunc.fitting.passes import LinearPredictor, RowVariance
from semifunc.fitting.state import ModelState
from semifunc.solver.arrow import ArrowProblem
from semifunc.solver.criteria import REML, Criterion
from semifunc.solver.crossed import CrossedProblem
from semifunc.solver.levels import LevelProblem
from semifunc.solver.optimise import Objective, optimise
from semifunc.solver.penalty import HIGHEST, Penalties, PenaltyBlock, ridge
from semifunc.solver.problem import Problem, Solution, find_aliases
from semifunc.state import Array
from semifunc.terms.design import Design, Effect

WEAK_PRIOR_SPREAD = 2.5
"""Under separation, the prior standard deviation of a standardised free column's coefficient."""
VAGUE_PRIOR_SPREAD = 10.0
"""That of an intercept, and of the level of a few far rows."""
NEAR_REACH = 3.0
LEAST_ARROW = 250
"""With fewer columns a dense factorisation is the quicker one."""

Search = Literal["wide", "near", "none"]
"""A wide search scans each penalty's whole range. A near one makes no scan, and lets a log penalty
fall by `NEAR_REACH` at most. With none, the penalties stay as they are."""


@dataclass
class SmoothingChoice:
    """The penalties' parameters."""

    position: Array
    searched: Array
    """Whether each was chosen, and not given."""
    score: float
    """The last round's criterion. It compares only between fits of the same cross-products, or of
    expansions about the same fit."""
    converged: bool


@dataclass
class Estimate:
    """A model's coefficients, with each stage on the way to them."""

    model: ModelState
    design: Design
    compressed: CompressedRows
    problem: Problem
    smoothing: SmoothingChoice
    solution: Solution
    coefficients: Array
    """The solution's, plus the origin from which the problem measures them."""
    converged: bool

    @cached_property
    def family(self) -> Family:
        family = self.model.family.with_shape(self.coefficients[self.design.shape_columns])
        return replace(family, is_fitted=True)

    @cached_property
    def predictor(self) -> LinearPredictor:
        return LinearPredictor(self.design, self.coefficients)

    @cached_property
    def edf(self) -> float:
        """The trace of the hat matrix. Shape parameters are no part of it."""
        edf = self.solution.edf
        return float(edf.sum() - edf[self.design.shape_columns].sum())

    @property
    def penalised_loss(self) -> float:
        """Of a reweighted fit that has settled."""
        coefficients = self.coefficients - self.compressed.origin
        return self.compressed.loss + self.problem.penalty(self.smoothing.position, coefficients)

    @property
    def error_block(self) -> PenaltyBlock | None:
        """The penalty whose columns are part of the error, if there is one."""
        return next((b for b in self.problem.penalties.blocks if b.penalty.is_error), None)

    @property
    def sandwich_share(self) -> float:
        """From 0 to 1: how far the smoothing should distrust the family's variance."""
        if self.error_block or not (self.family.smooths_robustly and self.smoothing.searched.any()):
            return 0.0
        return self.family.robustness(self.compressed.pearson, self.model.rows.count - self.edf)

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
        """About which the covariance is taken. Only the paper's algorithm has another solution."""
        return self.solution

    def blocks_of(self, effect: Effect) -> list[PenaltyBlock]:
        return [block for block in self.problem.penalties.blocks if block.owner is effect]

    def leverage_form(self, predictor: int = 0) -> RowVariance:
        """Times a row's information, this is its leverage."""
        return RowVariance.of(self.design, self.solution.covariance, predictor)


def solve(
    model: ModelState,
    compressed: CompressedRows,
    start: Estimate | None = None,
    search: Search = "wide",
) -> Estimate:
    """The search for the penalties begins at those of `start`."""
    design, problem = model.design, pose(model, compressed, start.edf if start else 1.0)
    needed = len(problem.free) + 1 + bool(problem.penalties.blocks)
    if model.training.count < needed:
        raise SemifuncError(
            f"There are too few rows: {model.training.count:.0f} distinct and complete ones, for a "
            f"model that needs at least {needed}."
        )
    if start and search == "none":
        smoothing = start.smoothing
    else:
        position = start.smoothing.position if start else None
        smoothing = choose_smoothing(model, problem, position, search)
    solution = problem.solve(smoothing.position)
    coefficients = solution.coefficients + compressed.origin
    if not model.family.has_intercept and design.parametric.has_intercept:
        sums = compressed.column_sums  # the level is arbitrary, and is set to average zero
        for part in (coefficients, solution.covariance.root):
            part[0] -= sums @ part / sums[0]
    stages = model, design, compressed, problem, smoothing, solution
    return Estimate(*stages, coefficients, smoothing.converged)


# Posing the problem


def pose(model: ModelState, compressed: CompressedRows, edf: float = 1.0) -> Problem:
    """The solver's problem. `edf` is that of the fit about which the rows were compressed."""
    design, family, gram, count = model.design, model.family, compressed.gram, model.rows.count
    if not np.isfinite(gram).all():
        raise SemifuncError("The data's values are too large to square. Rescale them.")
    penalties, active = _penalties(model), np.ones(design.dense_width, bool)
    active[:1] = family.has_intercept or not design.parametric.has_intercept
    free = active.copy()
    free[penalties.columns] = free[design.shape_columns] = False
    for own in (effect.free for effect in design.effects if effect.label == model.left_out):
        active[own] &= ~free[own]
        free[own] = False
    aliases = find_aliases(gram, design.by_priority(np.flatnonzero(free)))
    active[list(aliases)] = False

    scale = model.scale or family.working_scale(compressed.pearson, count - edf)
    if scale is None and not family.is_least_squares:  # the criterion takes it from the misfit
        gram = compressed.with_rss(family.misfit(compressed.loss, compressed.pearson, count))
    kind = _kind_of_problem(model, compressed, penalties)
    return kind(gram, penalties, count, scale, active, _weak_priors(model, free), aliases=aliases)


def _penalties(model: ModelState) -> Penalties:
    placed, owners = [], list[Effect]()
    for effect in sorted(model.design.effects, key=lambda effect: effect.start):
        term = effect.term
        if term.size:
            placed.append((term.penalty(), effect.penalised))
        if term.size and model.selects and (size := term.n_free - term.n_steps):
            placed.append((ridge(size), slice(effect.start, effect.start + size)))
        owners += [effect] * (len(placed) - len(owners))
    return Penalties(placed, model.design.dense_width, owners)


def _weak_priors(model: ModelState, free: Array) -> Array:
    """The precisions that keep free coefficients finite where rows can be fitted with certainty."""
    design, precision = model.design, np.zeros(len(free))
    if model.separated:
        spreads = np.full(len(free), WEAK_PRIOR_SPREAD)
        if design.parametric.has_intercept:
            spreads[: design.shape_columns.start : design.stride] = VAGUE_PRIOR_SPREAD
        precision[free] = spreads[free] ** -2
    for effect in design.effects if model.family.can_separate else ():
        steps = slice(effect.free.stop - effect.term.n_steps, effect.free.stop)
        precision[steps] = VAGUE_PRIOR_SPREAD**-2
    return precision


def _kind_of_problem(
    model: ModelState, compressed: CompressedRows, penalties: Penalties
) -> Callable[..., Problem]:
    """The one that makes the most of the design's structure."""
    design = model.design
    if design.eliminated is not None:
        levels: Any = {"weights": compressed.level_weights, "sums": compressed.level_sums}
        *others, last = (b for b in penalties.blocks if b.owner.term.has_many_levels)
        if others and not last.penalty.is_error:
            return partial(CrossedProblem, **levels, crossed=others)
        return partial(LevelProblem, **levels)
    if model.family.is_rowwise and design.dense_width > LEAST_ARROW and design.parts:
        return partial(ArrowProblem, parts=design.parts)
    return Problem


# Choosing the penalties


def choose_smoothing(
    model: ModelState, problem: Problem, start: Array | None, search: Search
) -> SmoothingChoice:
    lower, position, upper = problem.limits()
    if model.separated:  # which keeps the penalised columns from running away in their turn
        position = upper - HIGHEST
        lower = position - np.log(1e4 * model.rows.count / 4)
    if start is not None and len(start) == len(position):
        position = np.clip(start, lower, upper)
    elif search == "near":  # a very smooth start, for penalties that have the usual limits
        smooth = upper - HIGHEST - 4
        position = np.where(smooth > position + 2, smooth, position).clip(lower)

    given = _given(model, problem, upper)
    searched = np.isnan(given)
    position = np.where(searched, position, np.clip(given, lower, upper + 100))  # finite
    if search == "near":
        lower = np.maximum(lower, position - NEAR_REACH)

    converged = True
    for criterion, design_effect, moving in _rounds(model, problem, searched):
        judged = at_design_effect(model, problem, design_effect, position, moving)
        objective = Objective(judged, criterion, *np.where(moving, [lower, upper], position))
        point = optimise(objective, position, scan=search == "wide")
        position, converged = point.position, converged and point.converged
    return SmoothingChoice(position.copy(), searched, point.value, converged)


def at_design_effect(
    model: ModelState, problem: Problem, factor: float, position: Array, moving: Array | None = None
) -> Problem:
    """The problem on which to judge the `moving` parameters, by a `factor`-th of the rows.

    Terms with a smaller design effect draw on more rows than that, so their edf counts for less.
    Nor may the terms that stay as they are use up all of those rows.
    """
    if factor == 1:
        return problem
    discounted = problem.discounted(factor)
    held = [
        block
        for block in problem.penalties.blocks
        if not block.penalty.is_error and (moving is None or not moving[block.parameters].any())
    ]
    if not held:
        return discounted
    edf, spared = problem.solve(position).edf, 0.0
    for effect in {id(block.owner): block.owner for block in held}.values():
        share = min(model.design_effect(effect.term.label) / factor, 1)
        spared += (1 - share) * edf[effect.columns].sum()
    used = len(problem.free) + sum(edf[block.columns].sum() for block in held)
    return replace(discounted, spared=max(spared, used + 2 - discounted.count))


def _given(model: ModelState, problem: Problem, highest: Array) -> Array:
    """The parameters that are not to be searched for, and NaN for the others."""
    given = np.full(len(highest), np.nan)
    for block in problem.penalties.blocks:
        effect, own = block.owner, block.parameters
        if model.design.is_constant(effect, problem.gram):
            given[own] = np.inf
        elif effect.label in model.vanished:
            given[own] = highest[own]
        elif block.columns == effect.penalised:
            given[own] = effect.term.given(model.spec_of(effect), model.rows.count)
    return given


def _rounds(
    model: ModelState, problem: Problem, searched: Array
) -> list[tuple[Criterion, float, Array]]:
    """The searches to run in turn: a criterion, a design effect, and the parameters that move.

    Most models need one. Variances of random effects come first, and from REML: a guard against
    interpolation would shrink modest ones to nothing. Then come the largest design effects, since
    under a smaller one their terms could reproduce the groups. Each search also moves the terms
    that are yet to come. So the smooths of every turn but the last are then searched again, alone.
    """
    turns: dict[tuple[bool, float], Array] = {}
    for block in problem.penalties.blocks:
        if searched[block.parameters].any():
            turn = block.owner.term.is_random, model.design_effect(block.owner.term.label)
            own = turns.setdefault(turn, np.zeros(len(searched), bool))
            own[block.parameters] = searched[block.parameters]
    likelihood = model.criterion if model.criterion.is_likelihood else REML()
    rounds, again, waiting = [], [], searched
    for (is_random, factor), own in sorted(turns.items(), reverse=True):
        rounds.append((likelihood if is_random else model.criterion, factor, waiting))
        again += [(model.criterion, factor, own)] * (not is_random)
        waiting = waiting & ~own
    return rounds + again[-2::-1] or [(model.criterion, model.design_effect(), searched)]
