"""The algorithm of Guo, Fan and Zhu as printed.

With `H` the smoother of the curve term alone, the other columns minimise `‖(I - H)(y - Nθ)‖²`
plus their penalty, and the curve term is then fitted to `y - Nθ`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.fitting.estimate import Estimate
from semifunc.fitting.loop import fit_model
from semifunc.fitting.passes import RowVariance
from semifunc.fitting.state import ModelState
from semifunc.solver.criteria import Jet
from semifunc.solver.optimise import Objective, newton
from semifunc.solver.problem import Problem, Solution
from semifunc.solver.trial import X, Y
from semifunc.state import Array
from semifunc.terms.functional import FunctionalTerm
from semifunc.terms.smooth import SmoothTerm


@dataclass
class TwoStepEstimate(Estimate):
    """It keeps the joint estimate's covariance, since the paper gives none."""

    hat: Array
    """The coefficients are `hat @ Xᵀy`."""

    @property
    def posterior(self) -> Solution:
        return self.problem.solve(self.smoothing.position)

    def leverage_form(self, predictor: int = 0) -> RowVariance:
        expand = self.design.expand
        return RowVariance(expand((self.hat + self.hat.T) / 2), expand(np.eye(len(self.hat))))


@dataclass
class _TwoStepProblem:
    joint: Problem
    first: Array
    """Which columns are the curve term's."""
    differenced = slice(None)

    def __post_init__(self) -> None:
        self.constants = self.joint.constants

    def trial(self, position: Array) -> SimpleNamespace:
        joint, precision = self.joint, self.joint.precision(position)
        gram, cross = joint.gram[X, X], joint.gram[X, Y]
        total = joint.gram[Y, Y]
        root = joint.inverse_root(self.first & joint.active, precision)
        smoother = root @ root.T
        # As coefficients: each column less its fit by the curve term.
        residual = np.eye(len(gram)) - smoother @ gram
        second = replace(joint, gram=residual.T @ gram @ residual)
        root = residual @ second.inverse_root(~self.first & joint.active, precision)
        hat = smoother + root @ (root.T @ residual.T)
        fit, edf = hat @ cross, np.einsum("ij,ji->i", hat, gram)
        rss = max(total + fit @ (gram @ fit - 2 * cross), 1e-15 * total)
        flat = Jet(rss, np.zeros(len(position)), np.zeros((len(position),) * 2))
        jets = SimpleNamespace(rss=flat, edf=edf.sum())  # all derivatives come from differences
        return SimpleNamespace(
            hat=hat, fit=fit, each=edf, edf=edf.sum(), rss=rss, jets=lambda: jets
        )


def fit_two_step(model: ModelState) -> Estimate:
    kinds = {spec.kind for spec in model.terms if spec.by is None and not spec.is_adaptive}
    is_plain = len(model.terms) == 2 and kinds == {FunctionalTerm, SmoothTerm}
    if not (is_plain and model.family.is_least_squares):
        raise SemifuncError(
            'algorithm="two-step" needs a Gaussian model of one f() and one s() of scalars, '
            "neither of them adaptive."
        )
    # The first step is not invariant to centring the curves.
    joint = fit_model(model.revised(dict.fromkeys(model.by_label, {"centre": False})))
    first = np.zeros(joint.design.width, bool)
    first[next(e.columns for e in joint.design.effects if e.term.takes == "curve")] = True
    problem = _TwoStepProblem(joint.problem.discounted(model.design_effect()), first)
    smoothing, position = joint.smoothing, joint.smoothing.position
    if not model.criterion.is_likelihood:  # a likelihood knows only the joint estimate
        lower, _, upper = np.where(smoothing.searched, joint.problem.limits(), position)
        point = Objective(problem, model.criterion, lower, upper).at(position)
        position = (
            newton(point, 1e-4, polish=True).position if np.isfinite(point.value) else position
        )
    found = problem.trial(position)
    solution = replace(joint.problem.solve(position), coefficients=found.fit, edf=found.each)
    changed = replace(
        joint,
        smoothing=replace(smoothing, position=position),
        solution=solution,
        coefficients=found.fit + joint.compressed.origin,
    )
    return TwoStepEstimate(**vars(changed), hat=found.hat)
