"""The fit of one design in any family: least squares, reweighted until it settles.

The penalties are chosen anew on each working problem (performance iteration). That problem
approximates the deviance only near the current fit, so they move in bounded steps from a smooth
start, and a distant minimum must prove itself by a fit of its own.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.fitting.estimate import Estimate, Estimator
from semifunc.fitting.passes import Compressed, Predictor
from semifunc.fitting.variance import RowVariance
from semifunc.solver.problem import Problem
from semifunc.solver.search import choose_penalties
from semifunc.state import Array
from semifunc.terms.design import Design

MOST_ITERATIONS = 80
SEARCHING_ITERATIONS = 30
LAPLACE_ROWS = 5_000
"""Above this, the working model's REML and the Laplace approximation choose smooths alike."""


def fit_design(estimator: Estimator, design: Design, start: Estimate | None = None) -> Estimate:
    """`start` is the fit of a similar design."""
    if estimator.family.is_linear:
        return estimator.solve(design, estimator.compress(design, None))
    if not (start and start.separated):
        estimate = _Iteration(estimator, design).run(start)
        if not estimate.separated:
            return estimate
    return _Iteration(replace(estimator, separated=True), design).run(None)


@dataclass
class _Iteration:
    estimator: Estimator
    design: Design

    def run(self, start: Estimate | None) -> Estimate:
        estimator = self.estimator
        compressed = estimator.compress(self.design, start.predictor) if start else None
        if start and compressed and np.isfinite(compressed.totals.deviance):
            first = estimator.solve(self.design, compressed, start.choice.penalties, local=True)
        else:
            compressed = estimator.compress(self.design, None)
            if not np.isfinite(compressed.totals.deviance):
                link = estimator.family.link
                raise SemifuncError(f"The {link} link does not suit this response's values.")
            compressed.totals.deviance = compressed.totals.pearson  # no fit lies behind it
            first = estimator.solve(self.design, compressed, local=True)
        self.first_information = _least_information(first.problem)
        estimate = self.settle(first, None)
        if estimate.separated != estimator.separated or not estimate.choice.searched.any():
            return estimate
        distant = estimator.solve(self.design, estimate.compressed, estimate.choice.penalties)
        if distant.choice.score > estimate.choice.score - 0.01:
            return estimate
        distant = self.settle(distant, estimate.coefficients)
        sound = distant.converged and distant.separated == estimator.separated
        return distant if sound and self.score(distant) < self.score(estimate) else estimate

    def score(self, estimate: Estimate) -> float:
        """The criterion of a settled fit, whose working problem has the true deviance."""
        problem = self.estimator.for_criteria(estimate.problem, estimate.compressed, tilted=False)
        return choose_penalties(problem, self.estimator.method, estimate.choice.penalties).score

    def settle(self, estimate: Estimate, before: Array | None) -> Estimate:
        estimator, design = self.estimator, self.design
        for iteration in range(MOST_ITERATIONS):
            stepped = self.step(estimate, before)
            if stepped is None:
                break
            compressed, before = stepped
            frozen = estimate.choice if iteration >= SEARCHING_ITERATIONS else None
            estimate = estimator.solve(design, compressed, estimate.choice.penalties, True, frozen)
            if not estimator.separated and self.runs_away(estimate):
                return replace(estimate, separated=True)
            change = (estimate.coefficients - before)[: design.dense_width]
            noise = estimator.scale or compressed.totals.pearson / estimator.data.count
            # A separated coefficient keeps moving although the fit no longer does.
            drift = np.abs(change[design.groups < 0]).max(initial=0) / max(1, np.abs(before).max())
            if change @ estimate.problem.gram[:-1, :-1] @ change < 1e-7 * noise and drift < 0.01:
                return estimate
        if before is None:
            link = estimator.family.link
            raise SemifuncError(f"No fit keeps the means in range under the {link} link.")
        return replace(estimate, coefficients=before, converged=False)

    def step(self, estimate: Estimate, before: Array | None) -> tuple[Compressed, Array] | None:
        """Compress at the new coefficients, stepping back while they are worse than `before`."""
        estimator, design, here = self.estimator, self.design, estimate.coefficients
        laplace = estimator.method.name == "reml" and estimator.data.count <= LAPLACE_ROWS
        laplace |= bool(design.is_random.any())
        variance = RowVariance.of(design, estimate.solution.covariance) if laplace else None
        penalties, origin = estimate.solution.column_penalties, estimator.origin(design)
        if design.diagonal is not None:
            penalty = estimate.choice.penalties[design.diagonal]
            penalties = np.append(penalties, np.full(design.width - len(penalties), penalty))
        limit = np.inf
        if before is not None:
            value = estimate.compressed.totals.deviance + float(penalties @ (before - origin) ** 2)
            limit = value + 1e-7 * (value + estimator.data.count * (estimator.scale or 0))
        for attempt in range(20):
            compressed = estimator.compress(design, Predictor(design, here, variance))
            if compressed.totals.deviance + penalties @ (here - origin) ** 2 < limit:
                return compressed, here
            anchor = origin if before is None else before
            here = anchor + (here - anchor) / (2 if attempt < 4 else 8)
        return None

    def runs_away(self, estimate: Estimate) -> bool:
        """Whether some rows are fitted with certainty, so that a coefficient has no finite best."""
        family = self.estimator.family
        if family.name not in ("Binomial", "Poisson") or family.link in ("Identity", "Sqrt"):
            return False
        if family.name == "Binomial" and estimate.compressed.totals.deviance < 0.5:
            return self.estimator.is_binary
        return _least_information(estimate.problem) < min(1e-4 * self.first_information, 0.05)


def _least_information(problem: Problem) -> float:
    """In the free columns. It vanishes with the weights of rows that are fitted with certainty."""
    free = problem.free_columns()
    return float(np.linalg.eigvalsh(problem.gram[np.ix_(free, free)]).min(initial=np.inf))
