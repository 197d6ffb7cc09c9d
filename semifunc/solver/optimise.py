"""The one search for penalties. A criterion can have several minima, so it alternates a scan of
each penalty over its whole range with Newton steps in all of them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from semifunc import progress
from semifunc.linalg import eigen
from semifunc.solver.criteria import Criterion
from semifunc.solver.penalty import HIGHEST, USUAL_START, PenaltyBlock
from semifunc.solver.problem import Problem
from semifunc.solver.trial import Y
from semifunc.state import Array

MOST_SWEEPS = 6
MANY_PENALTIES = 12
SCAN_STEP = 0.7
SCAN_REACH = 25.0
"""How far one eigendecomposition stays accurate."""
DIFFERENCE = 0.01
FADING = 8.0
"""A rise in a log penalty after which nothing may be left of its term."""


@dataclass
class Objective:
    """A criterion on a problem, within bounds. Equal bounds fix a parameter."""

    problem: Any
    criterion: Criterion
    lower: Any = -np.inf
    upper: Any = np.inf
    prior: Array | None = None
    """The precision of a normal prior on the parameters themselves."""
    longest_step: float = 4.0

    @np.errstate(all="ignore")
    def at(self, position: Array, fit: Any = None) -> Point:
        try:
            fit = fit or self.problem.trial(position)
        except np.linalg.LinAlgError:
            return Point(self, position, None, math.inf)
        value = float(self.criterion.score(fit, self.problem.constants))
        if self.prior is not None:
            value += position @ self.prior @ position
        return Point(self, position, fit, math.inf if math.isnan(value) else value)


@dataclass
class Point:
    objective: Objective
    position: Array
    fit: Any
    value: float
    converged: bool = True

    def derivatives(self) -> tuple[Array, Array]:
        objective = self.objective
        gradient, hessian = self._analytic()
        moving = objective.lower < objective.upper
        outer = [n for n in range(len(gradient))[objective.problem.differenced] if moving[n]]
        steps, rises = DIFFERENCE * np.eye(len(gradient) * bool(outer)), {}
        for number in outer:
            ahead, behind = (objective.at(self.position + s * steps[number]) for s in (1, -1))
            if math.isinf(ahead.value + behind.value):
                continue
            rises[number] = rise = ahead.value - self.value
            change = ahead._analytic()[0] - behind._analytic()[0]
            hessian[number] = hessian[:, number] = change / (2 * DIFFERENCE)
            gradient[number] = (ahead.value - behind.value) / (2 * DIFFERENCE)
            hessian[number, number] = (rise + behind.value - self.value) / DIFFERENCE**2
            for other in filter(number.__gt__, rises):
                both = objective.at(self.position + steps[number] + steps[other]).value
                twist = min(both - self.value - rise - rises[other], 1e10) / DIFFERENCE**2
                hessian[number, other] = hessian[other, number] = twist
        return gradient, hessian

    def _analytic(self) -> tuple[Array, Array]:
        objective = self.objective
        jet = objective.criterion.score(self.fit.jets(), objective.problem.constants)
        if objective.prior is None:
            return jet.gradient, jet.hessian
        return jet.gradient + 2 * objective.prior @ self.position, jet.hessian + 2 * objective.prior

    def moved(self, parameters: slice, step: float) -> Point:
        position, objective = self.position.copy(), self.objective
        position[parameters] += step
        return objective.at(np.minimum(np.maximum(position, objective.lower), objective.upper))


@np.errstate(all="ignore")
def newton(point: Point, tolerance: float, steps: int = 80, polish: bool = False) -> Point:
    """Step until less than `tolerance` is left to gain.

    With `polish`, the last small step is taken unchecked, and the point keeps the trial before it.
    """
    objective, previous = point.objective, np.zeros(len(point.position))
    lower, upper, longest = objective.lower, objective.upper, objective.longest_step
    for _ in range(steps):
        progress.advance()
        position = point.position
        gradient, hessian = point.derivatives()
        moving = np.where(gradient > 0, position > lower, position < upper)
        gradient = gradient * moving
        values, vectors = eigen(hessian * moving * moving[:, None])
        # Each direction is cut by itself, or a flat one would hold all the others back.
        lengths = (-gradient @ vectors) / np.maximum(np.abs(values), 1e-10)
        step = vectors @ np.minimum(np.maximum(lengths, -2 * longest), 2 * longest)
        gain = -gradient @ step
        # Near the minimum Newton's method squares the error, so a short step needs no check.
        is_short = polish and gain < 200 * tolerance and np.abs(step).max() < 0.03
        if gain < tolerance or (is_short and values[0] > -1e-8):
            last = np.clip(position + step * (np.abs(step) < 0.1), lower, upper)
            return Point(objective, last, point.fit, point.value) if polish else point
        # Where a term fades out the criterion is exponential, and plain steps stay at length one.
        hurried = np.where((np.abs(step) > 0.6) & (step * previous > 0.36), 2 * previous, step)
        step = step * min(1.0, longest / np.abs(step).max())
        trials = [step / 3**cut for cut in range(9)]
        if gain < 1 and np.abs(hurried - step).max() > 0.1:
            trials.insert(0, np.clip(hurried, -longest, 2 * longest))
        for step in trials:
            trial = objective.at(np.minimum(np.maximum(position + step, lower), upper))
            if trial.value < point.value:
                break
        else:  # rounding errors are larger than what is left to gain
            point.converged = bool(gain < 0.5)
            return point
        point, previous = trial, step
    point.converged = False
    return point


@np.errstate(all="ignore")
def optimise(objective: Objective, start: Array, scan: bool = True) -> Point:
    """The best position. Without `scan`, the best near `start`."""
    point = objective.at(start)
    if (objective.lower == objective.upper).all():
        return point
    if point.fit is None:
        point = objective.at(np.maximum(objective.upper - 10, objective.lower))
    scanner = _Scanner(objective.problem)
    if scan or point.value == math.inf:
        point = scanner.leap(point) or scanner.sweep(point, 0.0)
    if point.value == math.inf:  # the fixed penalties leave no degrees of freedom
        return Point(objective, objective.upper, None, math.inf, converged=False)
    point = newton(point, 1e-5 if scan else 5e-4, polish=True)
    for _ in range(MOST_SWEEPS * scan):
        if (better := scanner.sweep(point, 1e-3)) is point:
            break
        point = newton(better, 1e-5, polish=True)
    # Nothing is left to gain on data without noise.
    point.converged |= bool(point.fit.rss < 1e-9 * abs(objective.problem.gram[Y, Y]))
    return point


class _Scanner:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.scanned_at: dict[int, Array] = {}

    def leap(self, point: Point) -> Point | None:
        """For many penalties: all moved at once, by scans that share one factorisation."""
        objective, differenced = point.objective, self.problem.differenced
        blocks = [block for block in self.problem.scanned if block.parameters != differenced]
        if len(blocks) <= MANY_PENALTIES or point.value == math.inf:
            return None
        position = point.position.copy()
        for block in blocks:
            if (objective.lower < objective.upper)[block.parameters].all():
                position[block.parameters] += _scan(point, block)[0]
        trial = objective.at(np.clip(position, objective.lower, objective.upper))
        return trial if trial.value < point.value else None

    def sweep(self, point: Point, margin: float) -> Point:
        """Move each penalty in turn, the smallest block first, if that gains over `margin`."""
        objective, blocks = point.objective, self.problem.scanned
        for block in sorted(blocks, key=lambda block: block.columns.stop - block.columns.start):
            own, first = block.parameters, block.parameters.start
            if objective.lower[first] == objective.upper[first] or self._holds(point, own):
                continue
            progress.advance()
            # From a penalty so large that the term has vanished, a scan cannot see far.
            excess = np.min(point.position[own] - objective.upper[own]) + HIGHEST - USUAL_START
            origin = point.moved(own, -excess) if excess > 5 else point
            if origin.fit is None:
                continue
            self.scanned_at[first] = origin.position
            if own == self.problem.differenced:
                steps = range(-12, 13, 4)
                trial = min((origin.moved(slice(first, first + 1), s) for s in steps), key=_value)
            else:
                step, score = _scan(origin, block)
                worthwhile = score < point.value - margin or point.value == math.inf
                trial = origin.moved(own, step) if worthwhile else point
            if trial.fit is not None and trial.value <= point.value - margin:
                point = trial
        return point

    def _holds(self, point: Point, own: slice) -> bool:
        """A scan still holds while the other penalties stay near where it found them.

        Newton's steps cannot bring back a term that has vanished, so then they must hardly move.
        """
        if own.start not in self.scanned_at:
            return False
        moves = point.position - self.scanned_at[own.start]
        leeway = 0.05 if moves[own].max() > FADING else 1.5
        moves[own] *= moves[own] < -SCAN_REACH / 2  # its own scan covers any other move of its own
        return bool(np.abs(moves).max() < leeway)


def _value(point: Point) -> float:
    return point.value


def _scan(point: Point, block: PenaltyBlock) -> tuple[float, float]:
    """The best of a fine grid of steps in one block's log penalty, and its score."""
    objective, own = point.objective, block.parameters
    lowest = max(np.max(objective.lower[own] - point.position[own]), -SCAN_REACH)
    highest = min(np.max(objective.upper[own] - point.position[own]), SCAN_REACH)
    steps = np.arange(highest, lowest - 1e-9, -SCAN_STEP)
    quantities = point.fit.along(block, np.exp(steps))
    scores = objective.criterion.score(quantities, objective.problem.constants)
    scores[np.isnan(scores)] = np.inf
    best = scores.argmin()
    if 0 < best < len(scores) - 1:
        before, least, after = scores[best - 1 : best + 2]
        if 1e-9 < (bend := before + after - 2 * least) < np.inf:  # a parabola's vertex
            return steps[best] + SCAN_STEP / 2 * (after - before) / bend, least
    return steps[best], scores[best]
