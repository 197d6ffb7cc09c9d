"""The finite problem that the representer theorem gives, with its n × n blocks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.formula.reader import COUNT, Block
from semifunc.results.model import FittedModel
from semifunc.results.training import TrainingRows
from semifunc.state import Array
from semifunc.terms.functional import FunctionalTerm
from semifunc.terms.smooth import SmoothTerm

MOST_ROWS = 6_000


@dataclass
class Representer:
    """The blocks and the minimiser of `‖y - Ad - Σc - Nθ‖²/n + λ² cᵀΣc + ξ² θᵀLθ`.

    Attributes
    ----------
    A : ndarray
        The curves' integrals against the null space 1, t.
    Sigma : ndarray
        The curves' double integrals against the kernel of `f()`.
    N : ndarray
        `(1, Z, G)`. Further parametric columns follow the 1.
    L : ndarray
        `blockdiag(0, G)`.
    d, c, theta : ndarray
        The coefficients of `A`, `Sigma` and `N`, at the fitted `lam`.
    """

    A: Array
    Sigma: Array
    N: Array
    L: Array
    d: Array
    c: Array
    theta: Array


def build_representer(rows: TrainingRows) -> Representer:
    fit, count = rows.fit, rows.fit.rows
    terms = [effect.term for effect in fit.design.effects]
    curve = next((term for term in terms if isinstance(term, FunctionalTerm)), None)
    smooth = next((term for term in terms if type(term) is SmoothTerm), None)
    varied = fit.design.offsets or any(e.by or e.term.n_steps for e in fit.design.effects)
    plain = fit.family.is_least_squares and not varied
    if not plain or len(terms) > (curve is not None) + (smooth is not None):
        raise SemifuncError("representer() needs a Gaussian model of one f() and one s() at most.")
    if max(count, len(curve.grid.points) / 2 if curve else 0) > MOST_ROWS:
        raise SemifuncError(
            f"representer() builds dense matrices, for at most {MOST_ROWS:,} rows and "
            f"{2 * MOST_ROWS:,} grid points. Use component() and predict(), or fit a subset."
        )
    free = rows.compute(_parametric)
    null, sigma, gram = np.zeros((count, 0)), np.zeros((count, count)), np.zeros((count, 0))
    blocks, position = rows.estimate.problem.penalties.blocks, rows.estimate.smoothing.position
    ridges = {block.owner.label: np.exp(position[block.parameters.start]) for block in blocks}
    if curve is not None:
        points = curve.grid.points
        weighted = rows.inputs(curve.inputs) * curve.grid.weights
        null = weighted @ np.vander(points, curve.n_free, increasing=True)
        sigma = weighted @ curve.basis.gram(points) @ weighted.T
    if smooth is not None:
        values = rows.inputs(smooth.inputs)
        powers = np.hstack([values, values**2])[:, : max(smooth.basis.n_free - 1, 0)]
        free, gram = np.hstack([free, powers]), smooth.basis.gram(values)
    design = np.hstack([free, gram])
    penalty = np.zeros((design.shape[1],) * 2)
    penalty[free.shape[1] :, free.shape[1] :] = gram[: gram.shape[1]]

    # The paper's notation; `residual` is I - H_λ, with the weights.
    ridge = ridges[curve.label] if curve else 1.0
    inverse = np.linalg.inv(sigma + np.diag(ridge / rows.weights))
    sizes = np.maximum(np.linalg.norm(null, axis=0), 1e-300)
    unit = null / sizes
    to_d = np.linalg.pinv(unit.T @ inverse @ unit) @ unit.T @ inverse / sizes[:, None]
    to_c = inverse - inverse @ null @ to_d
    residual = ridge * to_c
    if fit.algorithm == "two-step":
        residual = residual.T @ (residual / rows.weights[:, None])
    projected = np.vstack([free.T @ residual, residual[: gram.shape[1]]])
    system = projected @ design
    if smooth is not None:
        system[free.shape[1] :, free.shape[1] :] += ridges[smooth.label] * np.eye(count)
    right = projected @ rows.response
    if fit.unidentified.any():
        theta = np.linalg.lstsq(system, right, rcond=None)[0]
    else:
        theta = np.linalg.solve(system, right)
    rest = rows.response - design @ theta
    return Representer(
        null, sigma, design, penalty, to_d @ rest, to_c @ rest * (curve is not None), theta
    )


def _parametric(fit: FittedModel, block: Block) -> Array:
    return fit.design.parametric.plain_columns(block, block[COUNT])
