"""`proj(x)`: the thresholded projection estimator of Cardot and Johannes.

β is a least-squares fit on the curve's first `dim` scores in an orthonormal basis, or zero when
the inverse of the scores' covariance Γ has a spectral norm above `threshold`.
"""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from semifunc.data.grid import Grid
from semifunc.errors import SemifuncError
from semifunc.kernels.series import Tabulated, Trigonometric, wavelets
from semifunc.linalg import invert_lower, orthonormal, principal_axes
from semifunc.state import Array
from semifunc.terms import options
from semifunc.terms.base import Component, Plan, Settings, Training
from semifunc.terms.curve_term import LinearCurveTerm, count_support, sample_curves

MOST_CHOSEN_DIM = 150
CONDITION_LIMIT = 1e14
"""The default threshold, times the curves' total variance."""


@dataclass(eq=False, kw_only=True)
class ProjectionTerm(LinearCurveTerm):
    call: ClassVar[str] = "proj"
    accepts: ClassVar = {
        **options.CURVE,
        "basis": options.one_of("fourier", "cosine", "wavelet", "pca"),
        "wavelet": options.text,
        "dim": options.whole(1, 1024),
        "threshold": options.positive,
        "period": options.positive,
    }
    nested: ClassVar[bool] = True

    functions: Trigonometric | Tabulated
    triangle: Array
    """Scores are `columns @ triangle`, so leading columns span leading scores."""
    total_variance: float

    @classmethod
    def learn(cls, plan: Plan, training: Training) -> ProjectionTerm:
        grid, curves = sample_curves(plan, training)
        offset = cls.learn_offset(plan, curves)
        curves = curves - offset
        basis = plan.get("basis", "fourier")
        if "wavelet" in plan.options and basis != "wavelet":
            raise SemifuncError('wavelet= goes with basis="wavelet".')
        widest = min(len(grid.points), max(training.size // 2, 1), MOST_CHOSEN_DIM)
        count = plan.chosen.get("size", plan.get("dim", widest))
        functions = plan.get("functions") or _functions(plan, grid, curves, count)
        weights = grid.weights[:, None] * functions(grid.points)
        if basis != "pca" or "size" in plan.chosen:
            weights = weights[:, :count]
        total_variance = float(curves.var(axis=0) @ grid.weights)
        triangle = np.zeros((0, 0))
        if weights.size:
            triangle = orthonormal(curves @ weights)[1] / np.sqrt(len(curves))
            strong = triangle.diagonal() ** 2 > total_variance / (100 * CONDITION_LIMIT)
            usable = int(np.append(strong, False).argmin())
            triangle = triangle[:usable, :usable]
        return cls(
            grid=grid,
            description=f"{basis}, dim {plan.get('dim', len(triangle))}",
            deriv=plan.get("deriv", 0),
            offset=offset,
            weights=weights[:, : len(triangle)] @ invert_lower(triangle.T).T,
            functions=functions,
            triangle=triangle,
            total_variance=total_variance,
            notes=plan.get("notes", []),
            support=count_support(plan, training),
        )

    def admit(self, plan: Plan, covariance: Array) -> Settings:
        values, vectors = np.linalg.eigh(covariance)
        root = (vectors * np.sqrt(np.maximum(values, 0))).T @ self.triangle
        settings: Settings = {}
        if plan.get("basis") == "pca" and len(root):  # from the sample's components to the data's
            assert isinstance(self.functions, Tabulated)
            axes = np.linalg.svd(root)[2].T
            table = self.functions.table[:, : len(axes)] @ axes
            root, settings["functions"] = root @ axes, Tabulated(self.functions.points, table)

        def inverse_norm(dim: int) -> float:
            smallest = np.linalg.svd(root[:, :dim], compute_uv=False)[-1] if dim <= len(root) else 0
            return smallest**-2.0 if smallest**2 * CONDITION_LIMIT > self.total_variance else np.inf

        threshold = min(plan.get("threshold", np.inf), np.finfo(float).max)
        dim = plan.get("dim")
        if dim is None:
            dim = max(1, bisect_right(range(1, len(root) + 1), threshold, key=inverse_norm))
        norm = inverse_norm(dim)
        if norm <= threshold:
            return {**settings, "size": dim}
        reason = (
            f"the norm of its inverse, {norm:.4g}, is above the threshold {threshold:.4g}"
            if np.isfinite(norm)
            else "it is singular, which is above any threshold"
        )
        note = (
            f"{plan.label} is exactly zero: with dim={dim}, the scores' covariance fails; {reason}."
        )
        return {**settings, "size": 0, "notes": [note]}

    @property
    def n_free(self) -> int:
        return len(self.triangle)

    @property
    def size(self) -> int:
        return 0

    def component(self, at: Any, deriv: int) -> Component:
        points, arguments = self.arguments(at)
        columns = self.functions(points, deriv)[:, : self.n_free] @ invert_lower(self.triangle.T).T
        return Component(arguments, columns, np.zeros(len(points)))


def _functions(plan: Plan, grid: Grid, curves: Array, count: int) -> Trigonometric | Tabulated:
    basis, count = plan.get("basis", "fourier"), max(count, 1)
    origin, length = float(grid.points[0]), grid.period or float(np.ptp(grid.points))
    if basis == "wavelet":
        return wavelets(plan.get("wavelet", "db4"), origin, length, count)
    if basis != "pca":
        return Trigonometric(origin, length, count, cosines_only=basis == "cosine")
    roots = np.sqrt(np.maximum(grid.weights, 1e-300))
    axes = principal_axes((curves - curves.mean(axis=0)) * roots, max(2 * count, 300))[0]
    return Tabulated(grid.points, axes / roots[:, None])
