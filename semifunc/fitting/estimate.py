"""The fit of one design: penalised least squares, reweighted for the other families."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.fitting.passes import Compressed, Compressor, Data, Predictor
from semifunc.fitting.variance import RowVariance
from semifunc.solver.criteria import Method
from semifunc.solver.families import Family
from semifunc.solver.levels import LevelBlock
from semifunc.solver.problem import Problem, find_aliases
from semifunc.solver.search import Choice, choose_penalties, polish
from semifunc.solver.solution import Solution
from semifunc.solver.two_step import TwoStepSolution
from semifunc.state import Array
from semifunc.terms.design import Design

MOST_ITERATIONS = 60
SEARCHING_ITERATIONS = 25
LAPLACE_ROWS = 5_000
"""Above this, the working model's REML and the Laplace approximation choose alike."""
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
    two_step: bool = False

    def fit(
        self, design: Design, start: Estimate | None = None, warm: Array | None = None
    ) -> Estimate:
        """`start` is a fit of a similar design, and `warm` penalties to search from, locally."""
        if self.family.is_linear:
            return self.solve(design, self.compress(design, None), warm, scan=warm is None)
        if not (start and start.separated):
            estimate = self._reweight(design, start, warm, separated=False)
            if not estimate.separated:
                return estimate
        return self._reweight(design, None, warm, separated=True)

    def baseline(self, design: Design) -> float:
        return (
            0.0 if design.constant is None else float(self.family.predictor(np.array(self.average)))
        )

    def compress(self, design: Design, at: Predictor | None) -> Compressed:
        return Compressor(design, self.family, self.average, self.baseline(design), at).run(
            self.data
        )

    def problem(
        self, design: Design, compressed: Compressed, separated: bool = False
    ) -> tuple[Problem, dict[int, Array]]:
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
        if separated:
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
        start: Array | None,
        scan: bool,
        separated: bool = False,
        choice: Choice | None = None,
    ) -> Estimate:
        """Choose the penalties, unless `choice` holds them, and solve."""
        problem, aliases = self.problem(design, compressed, separated)
        needed = len(problem.free_columns()) + 1 + any(term.size for term in design.terms)
        if self.distinct < needed:
            raise SemifuncError(
                f"There are too few rows: {self.distinct:.0f} distinct and complete ones, for a "
                f"model that needs at least {needed}."
            )
        solver: Callable[[Array], Solution] = partial(Solution, problem)
        if choice is None:
            weight = compressed.gram[0, 0] if design.parametric.has_intercept else self.data.count
            reach = 1e4 * weight if separated else np.inf
            judged = self.for_criteria(problem, compressed)
            choice = choose_penalties(
                judged, self.method, self.given_penalties(design), start, scan, reach
            )
        if self.two_step:
            first = np.zeros(design.width, bool)
            first[design.slices[[term.takes for term in design.terms].index("curve")]] = True
            solver = partial(TwoStepSolution, problem, first=first)
            if self.method.name == "gcv":
                choice = polish(
                    lambda given: solver(given).rss_and_edf(), problem, self.method, choice
                )
        solution = solver(choice.penalties)
        coefficients = solution.coefficients.copy()
        if design.constant is not None:
            coefficients[: len(design.constant)] += self.baseline(design) * design.constant
        return Estimate(
            design,
            compressed,
            problem,
            choice,
            solution,
            coefficients,
            aliases,
            choice.converged,
            separated,
        )

    def for_criteria(self, problem: Problem, compressed: Compressed) -> Problem:
        """The working problem, adjusted to be a quadratic approximation of the deviance."""
        if self.family.is_linear:
            return problem
        deviance, pearson = compressed.totals.deviance, compressed.totals.pearson
        if self.family.name == "Poisson":  # the deviance of rare counts understates their scale
            deviance = max(deviance, min(pearson, self.data.count))
        factor = self.scale or deviance / self.data.count
        gram, levels = problem.gram.copy(), problem.levels
        gram[-1, -1] += deviance - pearson
        gram[-1, :-1] = gram[:-1, -1] = (
            gram[:-1, -1] + factor * compressed.gram[: len(gram) - 1, Compressed.TILT]
        )
        if levels is not None and compressed.level_sums is not None:
            levels = replace(levels, sums=levels.sums.copy())
            levels.sums[:, -1] += factor * compressed.level_sums[:, Compressed.TILT]
        return replace(problem, gram=gram, levels=levels)

    def _reweight(
        self, design: Design, start: Estimate | None, warm: Array | None, separated: bool
    ) -> Estimate:
        """Performance iteration: the penalties are chosen anew on each working problem."""
        compressed = self.compress(design, start.predictor if start else None)
        if not np.isfinite(compressed.totals.deviance):
            raise SemifuncError(
                f"The {self.family.link} link does not suit this response's values."
            )
        if start is None:  # its residuals are those of the starting values, and of no fit
            compressed.totals.deviance = compressed.totals.pearson
        estimate = self.solve(design, compressed, warm, warm is None, separated)
        before, scanned = None, warm is not None
        first_information = _least_information(estimate.problem)
        for iteration in range(MOST_ITERATIONS):
            compressed, here = self._step(estimate, before)
            frozen = estimate.choice if iteration >= SEARCHING_ITERATIONS else None
            scan = warm is None and iteration == 1
            following = self.solve(
                design, compressed, estimate.choice.penalties, scan, separated, frozen
            )
            change = (following.coefficients - here)[: design.dense_width]
            moved = change @ following.problem.gram[:-1, :-1] @ change
            noise = self.scale or compressed.totals.pearson / self.data.count
            estimate, before = following, here
            if not separated and self._runs_away(estimate, first_information):
                return replace(estimate, separated=True)
            if moved < 1e-3 * noise and not scanned:
                scanned = True
                estimate = self.solve(
                    design, compressed, estimate.choice.penalties, True, separated, frozen
                )
                if estimate.choice.score < following.choice.score - 1e-3:
                    continue
            if moved < 1e-7 * noise and np.abs(change[design.groups < 0]).max(
                initial=0
            ) < 0.01 * max(1, np.abs(here).max()):
                return estimate
        return replace(estimate, converged=False)

    def _step(self, estimate: Estimate, before: Array | None) -> tuple[Compressed, Array]:
        """Compress at the new coefficients, stepping back while they are worse than the last."""
        design, here = estimate.design, estimate.coefficients
        laplace = self.method.name == "reml" and self.data.count <= LAPLACE_ROWS
        variance = RowVariance.of(design, estimate.solution.covariance) if laplace else None
        penalties = estimate.solution.column_penalties
        if design.diagonal is not None:
            level_count = design.width - design.dense_width
            penalties = np.append(
                penalties, np.full(level_count, estimate.choice.penalties[design.diagonal])
            )
        origin = np.zeros(design.width)
        if design.constant is not None:
            origin[: len(design.constant)] = self.baseline(design) * design.constant
        limit: Array | float = np.inf
        if before is not None:
            limit = (estimate.compressed.totals.deviance + penalties @ (before - origin) ** 2) * (
                1 + 1e-7
            )
        for _ in range(25):
            compressed = self.compress(design, Predictor(design, here, variance))
            if compressed.totals.deviance + penalties @ (here - origin) ** 2 < limit:
                break
            here = (here + (origin if before is None else before)) / 2
        if not np.isfinite(compressed.totals.deviance):
            raise SemifuncError(
                f"No fit keeps the means in range under the {self.family.link} link."
            )
        return compressed, here

    def _runs_away(self, estimate: Estimate, first_information: float) -> bool:
        """Whether some rows are fitted with certainty, so that a coefficient has no finite best."""
        if self.family.name not in ("Binomial", "Poisson") or self.family.link in (
            "Identity",
            "Sqrt",
        ):
            return False
        if self.family.name == "Binomial" and estimate.compressed.totals.deviance < 0.5:
            return True
        return _least_information(estimate.problem) < 1e-4 * first_information


def _least_information(problem: Problem) -> float:
    """In the free columns. It vanishes with the weights of rows that are fitted with certainty."""
    free = problem.free_columns()
    return float(np.linalg.eigvalsh(problem.gram[np.ix_(free, free)]).min(initial=np.inf))
