"""The simulation of Guo, Fan and Zhu, with its true components."""

from __future__ import annotations

import math
from numbers import Integral, Real

import numpy as np
import pandas as pd
from numpy.polynomial.chebyshev import chebval
from numpy.typing import ArrayLike, NDArray

from semifunc.errors import SemifuncError, checks_keywords

_INDEX = np.arange(1.0, 51.0)
_BASIS_SCALE = np.where(_INDEX == 1, 1.0, math.sqrt(2))
_SCALARS = ["y", "z", "signal", "true_f", "true_g"]
_BLOCK_ROWS = 8192


@checks_keywords
def simulate(
    n: int,
    v1: float = 1.1,
    v2: float = 1.5,
    points: int = 101,
    seed: int | np.random.Generator | None = None,
) -> pd.DataFrame:
    """Draw from ``y = ∫ X(t) β(t) dt + g(z) + ε``, and keep the truth beside the data.

    With ``φ₁ = 1``, ``φₖ₊₁(t) = √2 cos(kπt)`` and sums over k = 1, …, 50::

        β = Σ 4 (−1)^(k+1) k^(−2) φₖ
        X = Σ (−1)^(k+1) k^(−v1/2) Uₖ φₖ
        g = Σ 4 (−1)^(k+1) k^(−v2) φₖ

    where ``Uₖ`` is uniform on (−√3, √3), ``z`` is uniform on (0, 1) and ``ε`` is standard
    normal. This is the design of Guo, Fan and Zhu, *Optimal prediction for kernel-based
    semi-functional linear regression*.

    Parameters
    ----------
    n : int
        The number of rows.
    v1, v2 : float
        The smoothness of the curves and of ``g``; larger is smoother.
    points : int
        The number of equally spaced points on [0, 1] at which the curves are recorded.
    seed : int or numpy.random.Generator, optional
        One seed gives the same ``U``, ``z`` and ``ε`` whatever `v1`, `v2` and `points`.

    Returns
    -------
    DataFrame
        ``y`` and ``z``; the truth as ``signal`` (``y`` without noise), ``true_f`` (the
        integral, exact and not by quadrature) and ``true_g``; then the curve ``x`` as wide
        columns, ``x_0.0`` to ``x_1.0``.

    Examples
    --------
    >>> list(simulate(3, points=5, seed=0).columns[5:])
    ['x_0.0', 'x_0.25', 'x_0.5', 'x_0.75', 'x_1.0']
    """
    _check_count("n", n, least=1)
    _check_count("points", points, least=4)
    _check_smoothness("v1", v1)
    _check_smoothness("v2", v2)
    try:
        rng = np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise SemifuncError(
            f"seed={seed!r} is not valid. Give a non-negative integer or a NumPy Generator."
        ) from error

    # Division gives the short headers (0.07) that linspace would miss by a rounding error.
    grid = np.arange(points) / (points - 1)
    basis = _BASIS_SCALE * np.cos(np.pi * np.outer(grid, _INDEX - 1))
    beta_coefficients, score_scale = 4 * _alternating(2), _alternating(v1 / 2)

    # Filled in blocks and in pandas' own layout, so the result is the only large array.
    table = np.empty((len(_SCALARS) + points, n))
    for start in range(0, n, _BLOCK_ROWS):
        block = table[:, start : start + _BLOCK_ROWS]
        rows = block.shape[1]
        scores = score_scale * rng.uniform(-math.sqrt(3), math.sqrt(3), (rows, _INDEX.size))
        z = rng.uniform(size=rows)
        f, g = scores @ beta_coefficients, true_g(z, v2)
        block[: len(_SCALARS)] = f + g + rng.standard_normal(rows), z, f + g, f, g
        block[len(_SCALARS) :] = basis @ scores.T

    headers = [f"x_{np.format_float_positional(t, trim='0')}" for t in grid]
    return pd.DataFrame(table.T, columns=_SCALARS + headers, copy=False)


def true_beta(t: ArrayLike) -> NDArray[np.float64]:
    """The coefficient function ``β`` of `simulate`.

    Parameters
    ----------
    t : array_like
        Points of [0, 1].

    Returns
    -------
    ndarray
        ``β(t)``, in the shape of `t`.
    """
    return _cosine_series(4 * _alternating(2), "t", t)


def true_g(z: ArrayLike, v2: float = 1.5) -> NDArray[np.float64]:
    """The smooth function ``g`` of `simulate`.

    Parameters
    ----------
    z : array_like
        Points of [0, 1].
    v2 : float
        The smoothness, as given to `simulate`.

    Returns
    -------
    ndarray
        ``g(z)``, in the shape of `z`. It averages 4 over [0, 1], a constant that a fit
        reports in its intercept.
    """
    _check_smoothness("v2", v2)
    return _cosine_series(4 * _alternating(v2), "z", z)


def _alternating(decay: float) -> NDArray[np.float64]:
    return (-1.0) ** (_INDEX + 1) * _INDEX ** -float(decay)


def _cosine_series(
    coefficients: NDArray[np.float64], name: str, at: ArrayLike
) -> NDArray[np.float64]:
    try:
        angles = np.pi * np.asarray(at, dtype=float)
    except (TypeError, ValueError) as error:
        raise SemifuncError(f"{name} must hold numbers.") from error
    # cos(kθ) is the Chebyshev polynomial Tₖ(cos θ), so one cosine a point is enough.
    return np.asarray(chebval(np.cos(angles), _BASIS_SCALE * coefficients))


def _check_count(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise SemifuncError(f"{name}={value!r} is not valid. Give an integer of {least} or more.")


def _check_smoothness(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise SemifuncError(f"{name}={value!r} is not valid. Give a positive, finite number.")
