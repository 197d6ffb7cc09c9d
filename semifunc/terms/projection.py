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
from semifunc.formula.binder import Training
from semifunc.kernels.series import Tabulated, Trigonometric, wavelets
from semifunc.linalg import gram_root, invert_lower, orthonormal, principal_axes, row_squares
from semifunc.state import Array, stored
from semifunc.terms import options
from semifunc.terms.base import Component, TermSpec
from semifunc.terms.curve_term import LinearCurveTerm, count_support, sample_curves
from semifunc.terms.options import Settings

MOST_CHOSEN_DIM = 150
CONDITION_LIMIT = 1e14
"""The default threshold, times the curves' total variance."""


@stored("proj", "functions triangle truncation")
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

    functions: Trigonometric | Tabulated
    triangle: Array
    """Scores are `columns @ triangle`, so leading columns span leading scores."""
    total_variance: float = 0.0
    truncation: Array | None = None
    """The root of the second moment of what the dimension leaves out, in all of `functions`."""

    @classmethod
    def learn(cls, spec: TermSpec, training: Training) -> ProjectionTerm:
        grid, curves = sample_curves(spec, training)
        offset = cls.learn_offset(spec, curves)
        curves = curves - offset
        basis = spec.get("basis", "fourier")
        if "wavelet" in spec.options and basis != "wavelet":
            raise SemifuncError('wavelet= goes with basis="wavelet".')
        widest = min(len(grid.points), max(training.size // 2, 1), MOST_CHOSEN_DIM)
        count = spec.chosen.get("size", spec.get("dim", widest))
        functions = spec.get("functions") or _functions(spec, grid, curves, count)
        weights = grid.weights[:, None] * functions(grid.points)
        if basis != "pca" or "size" in spec.chosen:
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
            description=f"{basis}, dim {spec.get('dim', len(triangle))}",
            deriv=spec.get("deriv", 0),
            offset=offset,
            weights=weights[:, : len(triangle)] @ invert_lower(triangle.T).T,
            functions=functions,
            triangle=triangle,
            total_variance=total_variance,
            notes=spec.get("notes", []),
            support=count_support(spec, training),
            truncation=spec.get("truncation"),
        )

    @classmethod
    def awaits(cls, spec: TermSpec) -> str | None:
        return None if "functions" in spec.chosen else "dimension"

    def admit(self, spec: TermSpec, covariance: Array) -> Settings:
        values, vectors = np.linalg.eigh(covariance)
        root = (vectors * np.sqrt(np.maximum(values, 0))).T @ self.triangle
        settings: Settings = {"functions": self.functions}
        if spec.get("basis") == "pca" and len(root):  # from the sample's components to the data's
            assert isinstance(self.functions, Tabulated)
            axes = np.linalg.svd(root)[2].T
            table = self.functions.table[:, : len(axes)] @ axes
            root, settings["functions"] = root @ axes, Tabulated(self.functions.points, table)

        def inverse_norm(dim: int) -> float:
            smallest = np.linalg.svd(root[:, :dim], compute_uv=False)[-1] if dim <= len(root) else 0
            return smallest**-2.0 if smallest**2 * CONDITION_LIMIT > self.total_variance else np.inf

        threshold = min(spec.get("threshold", np.inf), np.finfo(float).max)
        dim = spec.get("dim")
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
            f"{spec.label} is exactly zero: with dim={dim}, the scores' covariance fails; {reason}."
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
        return Component(arguments, columns, row_squares(self.omitted_root(points, deriv)))

    def omitted_root(self, points: Array, deriv: int = 0) -> Array:
        root = np.zeros((0, 0)) if self.truncation is None else self.truncation
        return self.functions(points, deriv)[:, : len(root)] @ root

    def truncated(self, gram: Array, cross: Array, dim: int) -> Settings:
        """The settings for keeping `dim` columns, given their problem at a scale of one.

        The coefficients left out get the prior that the j-th has a variance of `A / j²`, with `A`
        from those kept. Bands then include how far β would move if they were fitted too.
        """
        gram, cross = self.triangle.T @ gram @ self.triangle, self.triangle.T @ cross
        order, kept = np.arange(1.0, len(cross) + 1), np.zeros(len(cross))
        inverse = np.linalg.pinv(gram[:dim, :dim], hermitian=True)
        kept[:dim] = inverse @ cross[:dim]
        size = np.mean(order[:dim] ** 2 * (kept[:dim] ** 2 + inverse.diagonal()))
        wider = np.linalg.pinv(gram + np.diag(order**2 * (order > dim) / size), hermitian=True)
        moved = wider @ cross - kept
        wider[:dim, :dim] -= inverse
        root = gram_root(wider + np.outer(moved, moved), 1e-8)[0]
        return {"size": dim, "dim": dim, "truncation": root}


def _functions(spec: TermSpec, grid: Grid, curves: Array, count: int) -> Trigonometric | Tabulated:
    basis, count = spec.get("basis", "fourier"), max(count, 1)
    origin, length = float(grid.points[0]), grid.period or float(np.ptp(grid.points))
    if basis == "wavelet":
        return wavelets(spec.get("wavelet", "db4"), origin, length, count)
    if basis != "pca":
        return Trigonometric(origin, length, count, cosines_only=basis == "cosine")
    roots = np.sqrt(np.maximum(grid.weights, 1e-300))
    axes = principal_axes((curves - curves.mean(axis=0)) * roots, max(2 * count, 300))[0]
    return Tabulated(grid.points, axes / roots[:, None])
