"""The global search for the penalties."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from semifunc import progress
from semifunc.solver.criteria import REML, SCAN_REACH, Criterion, Evaluation, Method
from semifunc.solver.newton import minimise
from semifunc.solver.problem import Problem
from semifunc.solver.solution import Solution
from semifunc.state import Array

LOCAL_REACH = 3.0


@dataclass
class Choice:
    penalties: Array
    searched: Array
    """Whether each penalty was chosen, and not given."""
    converged: bool
    score: float


@dataclass
class Ranges:
    """Log penalties: where a search starts, and its limits. All scale with a group's columns."""

    lower: Array
    start: Array
    upper: Array

    @classmethod
    def of(cls, problem: Problem, count: int, largest_variance: float) -> Ranges:
        traces = np.bincount(problem.groups + 1, problem.gram.diagonal()[:-1], count + 1)[1:]
        if problem.levels is not None:
            traces[problem.levels.group] = problem.levels.weights.sum()
        size = np.log(np.where(traces > 0, traces, 1.0))
        if largest_variance < np.inf:
            return cls(size - np.log(largest_variance), size, size + 14)
        return cls(size - 55, size - 9, size + 14)


def choose_penalties(
    problem: Problem,
    method: Method,
    given: Array,
    start: Array | None = None,
    local: bool = False,
    largest_variance: float = np.inf,
) -> Choice:
    """Minimise the method's score over the penalties that are NaN in `given`.

    A `local` search stays near `start`, or near a very smooth fit, and does not scan.
    `largest_variance` limits a group's trace over its penalty, and so how far it can reach.
    """
    ranges = Ranges.of(problem, len(given), largest_variance)
    # Groups in the order of their columns, so that the search ignores how they are numbered.
    present = [group for group in dict.fromkeys(problem.groups.tolist()) if group >= 0]
    searched = [group for group in present if np.isnan(given[group])]
    position = ranges.start if start is None else np.log(start)
    position = np.clip(
        ranges.upper - 18 if local and start is None else position, ranges.lower, ranges.upper
    )
    scan = not local
    if local:
        ranges.lower = np.maximum(ranges.lower, position - LOCAL_REACH)
    fixed = np.clip(given, np.exp(ranges.start - 46), np.exp(ranges.upper + 100))
    penalties = np.where(np.isnan(given), np.exp(position), fixed)
    chosen = np.array([group in searched for group in range(len(given))], bool)
    if problem.levels is None:
        return Choice(
            penalties, chosen, *_search(problem, method, penalties, searched, ranges, scan)
        )
    group = problem.levels.group
    chosen[group] = np.isnan(given[group])
    converged, score = _search_with_levels(
        problem, penalties, searched, ranges, chosen[group], scan
    )
    choice = Choice(penalties, chosen, converged, score)
    if method.name == "reml":
        return choice
    return polish(partial(_rss_and_edf_with_levels, problem), problem, method, choice, ranges)


def _search(
    problem: Problem,
    method: Method,
    penalties: Array,
    searched: list[int],
    ranges: Ranges,
    scan: bool,
) -> tuple[bool, float]:
    """Scan each penalty in turn, then take Newton steps, until a scan finds nothing better.

    Updates `penalties` in place.
    """
    criterion = Criterion(problem, method, penalties, searched)
    lower, start, upper = (ends[searched] for ends in (ranges.lower, ranges.start, ranges.upper))
    point = criterion.at(np.log(penalties[searched]))
    if not searched:
        return True, point.value
    if not point.factored:
        point = criterion.at(upper - 10)

    scanned_at = np.full((len(searched), len(searched)), np.nan)

    def moved(point: Evaluation, number: int, place: float) -> Evaluation:
        position = point.position.copy()
        position[number] = place
        return criterion.at(position)

    def sweep(point: Evaluation, margin: float) -> Evaluation:
        for number in np.argsort(criterion.members.sum(axis=0), kind="stable"):
            progress.advance()
            # A scan still holds while the other penalties stay near where it found them.
            drift = np.abs(point.position - scanned_at[number])
            drift[number] *= point.position[number] < scanned_at[number, number] - SCAN_REACH / 2
            if drift.max() < 1.5:
                continue
            far = point.position[number] > start[number] + 5
            origin = moved(point, number, start[number]) if far else point
            if not origin.factored:
                continue
            scanned_at[number] = origin.position
            place, score = origin.scan(number, lower[number], upper[number])
            if score < point.value - margin or point.value == np.inf:
                trial = moved(point, number, place)
                if trial.factored and trial.value <= point.value:
                    point = trial
        return point

    if scan or point.value == np.inf:
        point = sweep(point, 0.0)
    if point.value == np.inf:  # the given penalties leave no degrees of freedom
        penalties[searched] = np.exp(upper)
        return False, point.value
    for _ in range(6):
        point, position, converged = minimise(criterion.at, point, lower, upper, 1e-6)
        better = sweep(point, 1e-3) if scan else point
        if better is point:
            break
        point = better
    penalties[searched] = np.exp(position)
    return converged or abs(point.misfit) < 1e4 * criterion.floor, point.value


def _search_with_levels(
    problem: Problem,
    penalties: Array,
    searched: list[int],
    ranges: Ranges,
    unknown: bool,
    scan: bool,
) -> tuple[bool, float]:
    """REML, with the level block's penalty in an outer search of its own."""
    from scipy.optimize import minimize_scalar

    assert problem.levels is not None
    levels, group = problem.levels, problem.levels.group

    def profile(place: float, scan: bool = False) -> tuple[bool, float]:
        penalties[group] = np.exp(place)
        reduced = problem.less(levels.summarised(penalties[group])[0])
        converged, score = _search(reduced, REML, penalties, searched, ranges, scan)
        return converged, score + levels.log_determinant(penalties[group])

    place = np.log(penalties[group])
    if unknown:
        if scan:
            usual = np.log(levels.weights.mean())
            profile(usual, scan=True)
            places = np.maximum(usual + np.arange(-24, 13, 4), ranges.lower[group])
            place = min(places, key=lambda place: profile(place)[1])
        bounds = max(place - 4, ranges.lower[group]), min(place + 4, ranges.upper[group])
        place = minimize_scalar(
            lambda place: profile(place)[1], bounds=bounds, options={"xatol": 1e-3}
        ).x
    return profile(place, scan)


def _rss_and_edf_with_levels(problem: Problem, penalties: Array) -> tuple[float, float]:
    assert problem.levels is not None
    penalty = penalties[problem.levels.group]
    explained, level_penalty = problem.levels.summarised(penalty)
    solution = Solution(problem.less(explained), penalties)
    root, residual = solution.covariance.root, np.append(solution.coefficients, -1.0)
    shared = np.sum((level_penalty[:-1, :-1] @ root) * root)
    edf = solution.edf.sum() + problem.levels.edf_alone(penalty) - shared
    return solution.rss - residual @ level_penalty @ residual, edf


def polish(
    rss_and_edf: Callable[[Array], tuple[float, float]],
    problem: Problem,
    method: Method,
    choice: Choice,
    ranges: Ranges | None = None,
) -> Choice:
    """Minimise GCV or UBRE from `choice` on, for fits whose score has no analytic derivatives."""
    from scipy.optimize import minimize

    ranges = ranges or Ranges.of(problem, len(choice.penalties), np.inf)
    penalties, searched = choice.penalties.copy(), choice.searched
    n_free = len(problem.free_columns())

    def score(position: Array) -> float:
        progress.advance()
        penalties[searched] = np.exp(position)
        rss, edf = rss_and_edf(penalties)
        rss = max(rss, 1e-15 * problem.gram[-1, -1], 1e-200)
        return min(float(method.score(problem, n_free, rss, edf)), 1e100)

    position = np.log(penalties[searched])
    if not len(position):
        return replace(choice, score=score(position))
    while score(position) == 1e100 and (position < ranges.upper[searched]).any():
        position = position + 1
    # The optimiser's tests are relative, so the score is measured from its start.
    baseline = score(position)
    found = minimize(
        lambda position: min(score(position) - baseline, 10 * problem.count),
        position,
        method="L-BFGS-B",
        bounds=list(zip(ranges.lower[searched], ranges.upper[searched] + 1)),
        options={"eps": 1e-4, "ftol": 1e-6, "gtol": 1e-3, "maxiter": 50},
    )
    return Choice(penalties, searched, found.status != 1, score(found.x))
