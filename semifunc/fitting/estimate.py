"""One penalised least-squares problem of a design: compressed, searched and solved."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.fitting.passes import Compressed, Compressor, Data, Predictor
from semifunc.solver.criteria import REML, Method
from semifunc.solver.families import Family
from semifunc.solver.levels import LevelBlock
from semifunc.solver.problem import Problem, find_aliases
from semifunc.solver.search import Choice, choose_penalties, polish
from semifunc.solver.solution import Solution
from semifunc.solver.two_step import TwoStepSolution
from semifunc.state import Array
from semifunc.terms.design import Design

SEPARATED_SPREAD = 2.5
"""Under separation, the prior standard deviation of a standardised free column's coefficient."""


@dataclass
class Estimate:
    design: Design
    compressed: Compressed
    problem: Problem
    choice: Choice
    solution: Solution
    coefficients: Array
    aliases: dict[int, Array]
    converged: bool = True
    separated: bool = False

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.design, self.coefficients)


@dataclass
class Estimator:
    data: Data
    family: Family
    method: Method
    scale: float | None
    distinct: float
    """The rows of `data` that the criteria count."""
    average: float
    average_offset: float
    is_binary: bool
    is_counts: bool
    two_step: bool = False
    separated: bool = False
    """Whether a weak prior keeps the free coefficients finite."""

    def baseline(self, design: Design) -> float:
        if design.constant is None:
            return 0.0
        return float(self.family.predictor(np.array(self.average))) - self.average_offset

    def origin(self, design: Design) -> Array:
        """The coefficients that predict the baseline."""
        origin = np.zeros(design.width)
        if design.constant is not None:
            origin[: len(design.constant)] = self.baseline(design) * design.constant
        return origin

    def compress(self, design: Design, at: Predictor | None) -> Compressed:
        return Compressor(design, self.family, self.average, self.baseline(design), at).run(
            self.data
        )

    def problem(self, design: Design, compressed: Compressed) -> tuple[Problem, dict[int, Array]]:
        """The solver's view of the data, and the free columns that it leaves out as aliased."""
        width = design.dense_width
        columns = np.append(np.arange(width), Compressed.RESPONSE)
        gram = compressed.gram.take(columns, axis=0).take(columns, axis=1)
        if not np.isfinite(gram).all():
            raise SemifuncError("The data's values are too large to square. Rescale them.")
        aliases = find_aliases(gram, design.free_by_priority)
        active = np.ones(width, bool)
        active[list(aliases)] = False
        levels = None
        if design.diagonal is not None:
            assert compressed.level_weights is not None and compressed.level_sums is not None
            levels = LevelBlock(
                design.diagonal, compressed.level_weights, compressed.level_sums[:, columns]
            )
        ridge = np.zeros(width)
        if self.separated:
            ridge[design.groups < 0] = SEPARATED_SPREAD**-2
            ridge[: design.parametric.has_intercept] = 10.0**-2
        # With a known scale, copies of a row must not count as more evidence.
        scale = self.scale and self.scale * self.data.count / self.distinct
        return Problem(gram, design.groups, self.distinct, scale, levels, active, ridge), aliases

    def given_penalties(self, design: Design) -> Array:
        return np.array(
            [np.nan if term.lam is None else term.lam * self.data.count for term in design.terms]
        )

    def solve(
        self,
        design: Design,
        compressed: Compressed,
        start: Array | None = None,
        local: bool = False,
        choice: Choice | None = None,
    ) -> Estimate:
        """Choose the penalties, unless `choice` holds them, and solve."""
        problem, aliases = self.problem(design, compressed)
        needed = len(problem.free_columns()) + 1 + any(term.size for term in design.terms)
        if self.distinct < needed:
            raise SemifuncError(
                f"There are too few rows: {self.distinct:.0f} distinct and complete ones, for a "
                f"model that needs at least {needed}."
            )
        solver: Callable[[Array], Solution] = partial(Solution, problem)
        choice = choice or self._choose(problem, design, compressed, start, local)
        if self.two_step:
            first = np.zeros(design.width, bool)
            first[design.slices[[term.takes for term in design.terms].index("curve")]] = True
            solver = partial(TwoStepSolution, problem, first=first)
            if self.method.name == "gcv":
                choice = polish(
                    lambda given: solver(given).rss_and_edf(), problem, self.method, choice
                )
        solution = solver(choice.penalties)
        coefficients = solution.coefficients + self.origin(design)
        return Estimate(
            design,
            compressed,
            problem,
            choice,
            solution,
            coefficients,
            aliases,
            choice.converged,
            self.separated,
        )

    def _choose(
        self,
        problem: Problem,
        design: Design,
        compressed: Compressed,
        start: Array | None,
        local: bool,
    ) -> Choice:
        weight = compressed.gram[0, 0] if design.parametric.has_intercept else self.data.count
        reach = 1e4 * weight if self.separated else np.inf
        given, judged = self.given_penalties(design), self.for_criteria(problem, compressed)
        if self.method.name == "reml":
            return choose_penalties(judged, REML, given, start, local, reach)
        # The guard would shrink modest random effects to nothing, and with them the standard
        # errors of whatever is constant within a level. So their variances come from REML.
        random = np.isnan(given) & design.is_random
        if random.any():
            given[random] = choose_penalties(judged, REML, given, start, local, reach).penalties[
                random
            ]
            judged = self.for_criteria(problem, compressed, tilted=False)
        choice = choose_penalties(judged, self.method, given, start, local, reach)
        return replace(choice, searched=choice.searched | random)

    def for_criteria(
        self, problem: Problem, compressed: Compressed, tilted: bool = True
    ) -> Problem:
        """The working problem, adjusted to be a quadratic approximation of the deviance."""
        if self.family.is_linear:
            return problem
        deviance, pearson = compressed.totals.deviance, compressed.totals.pearson
        if self.family.name == "Poisson":  # the deviance of rare counts understates their scale
            count = self.data.count
            deviance = max(
                deviance, count if self.average < 2 and self.is_counts else min(pearson, count)
            )
        factor = tilted * (self.scale or deviance / self.data.count)
        gram, levels = problem.gram.copy(), problem.levels
        gram[-1, -1] += deviance - pearson
        gram[-1, :-1] = gram[:-1, -1] = (
            gram[:-1, -1] + factor * compressed.gram[: len(gram) - 1, Compressed.TILT]
        )
        if levels is not None and compressed.level_sums is not None:
            levels = replace(levels, sums=levels.sums.copy())
            levels.sums[:, -1] += factor * compressed.level_sums[:, Compressed.TILT]
        return replace(problem, gram=gram, levels=levels)
