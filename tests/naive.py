"""The estimators as their papers state them, with n × n matrices and none of the package."""

from math import comb, factorial
from types import SimpleNamespace

import numpy as np
from scipy import linalg, spatial, special


def trapezoid(grid):
    steps = np.abs(np.diff(grid))
    return (np.append(steps, 0) + np.append(0, steps)) / 2


def bernoulli(degree, t):
    numbers = special.bernoulli(degree)
    return sum(comb(degree, k) * numbers[k] * t ** (degree - k) for k in range(degree + 1))


def spline(low, high, order=2, periodic=False):
    """The kernel of the penalty on the squared derivative of this order."""

    def kernel(a, b):
        s, t = ((np.ravel(p) - low) / (high - low) for p in (a, b))
        gram = bernoulli(2 * order, np.abs(s[:, None] - t)) / factorial(2 * order)
        ends = np.outer(bernoulli(order, s), bernoulli(order, t)) / factorial(order) ** 2
        return ((-1) ** (order - 1) * gram + ends * (not periodic)) * (high - low) ** (
            2 * order - 1
        )

    return kernel


def _rows(points):
    return np.reshape(points, (len(points), -1))


def distances(a, b):
    return spatial.distance.cdist(_rows(a), _rows(b))


def gaussian(bandwidth):
    return lambda a, b: np.exp(-((distances(a, b) / bandwidth) ** 2))


def matern(bandwidth, nu):
    def kernel(a, b):
        r = np.maximum(np.sqrt(2 * nu) * distances(a, b) / bandwidth, 1e-14)
        return 2 ** (1 - nu) / special.gamma(nu) * r**nu * special.kv(nu, r)

    return kernel


def polynomial(degree):
    return lambda a, b: (_rows(a) @ _rows(b).T + 1) ** degree


def thin_plate(a, b):
    r = distances(a, b)
    return (-r if a.shape[1] == 3 else special.xlogy(r**2, r)) / (8 * np.pi)


def powers(points, count):
    return np.vander(points, count, increasing=True)


def curve_blocks(curves, grid, kernel, null):
    """`A` and `Σ`."""
    weighted = curves * trapezoid(grid)
    return weighted @ powers(grid, null), weighted @ kernel(grid, grid) @ weighted.T


def solve(y, free, grams, lams, weights=None):
    """Minimise `Σ w (y - free d - Σⱼ Kⱼ cⱼ)² / n + Σⱼ lamⱼ cⱼᵀKⱼcⱼ`."""
    y, free, n = np.asarray(y, float), np.column_stack(free), len(y)
    weights = np.ones(n) if weights is None else np.asarray(weights)
    total = np.diag(1 / weights) + sum(gram / (n * lam) for gram, lam in zip(grams, lams))
    rest = linalg.null_space((free / np.linalg.norm(free, axis=0)).T)
    inner = rest.T @ total @ rest
    to_dual = rest @ np.linalg.solve(inner, rest.T)
    dual, hat = to_dual @ y, np.eye(n) - to_dual / weights[:, None]
    fitted, edf = hat @ y, np.trace(hat)
    ssr = weights @ (y - fitted) ** 2
    return SimpleNamespace(
        fitted=fitted,
        hat=hat,
        edf=edf,
        ssr=ssr,
        gcv=n * ssr / (n - edf) ** 2,
        reml=rest.shape[1] * np.log(y @ dual) + np.linalg.slogdet(inner)[1],
        d=np.linalg.lstsq(free, y - total @ dual, rcond=None)[0],
        c=[dual / (n * lam) for lam in lams],
    )


def paper_algorithm(y, A, Sigma, U, G, lam, xi, printed):
    """`d`, `c` and `θ`, with the paper's `M` if `printed` and the minimiser's otherwise."""
    n, eye = len(y), np.eye(len(y))
    inverse = np.linalg.inv(Sigma + n * lam * eye)
    D = np.linalg.solve(A.T @ inverse @ A, A.T @ inverse)
    C = inverse @ (eye - A @ D)
    M = eye - A @ D - Sigma @ C
    M = M.T @ M if printed else M
    system = np.block([[U.T @ M @ U, U.T @ M @ G], [M @ U, M @ G + n * xi * eye]])
    theta = np.linalg.solve(system, np.concatenate([U.T @ M @ y, M @ y]))
    rest = y - np.hstack([U, G]) @ theta
    return D @ rest, C @ rest, theta


def trigonometric(t, low, high, dim, cosines_only=False, deriv=0):
    """1, cos, sin, cos, ... or the cosines of half periods, orthonormal on the domain."""
    j, length = np.arange(dim), high - low
    speed = np.pi / length * (j if cosines_only else 2 * ((j + 1) // 2))
    phase = np.pi / 2 * (deriv - (0 if cosines_only else (j > 0) & (j % 2 == 0)))
    size = np.sqrt(np.where(j, 2, 1) / length) * speed**deriv
    return size * np.cos(np.outer(t - low, speed) + phase)


def eigenfunctions(curves, grid, dim):
    roots = np.sqrt(trapezoid(grid))
    axes = np.linalg.svd((curves - curves.mean(axis=0)) * roots, full_matrices=False)[2]
    return axes[:dim].T / roots[:, None]


def projection(y, curves, grid, basis):
    """`Γ⁻¹g`, the fitted values and `‖Γ⁻¹‖`."""
    scores = (curves - curves.mean(axis=0)) * trapezoid(grid) @ basis
    inverse = np.linalg.inv(scores.T @ scores / len(y))
    coefficients = inverse @ scores.T @ (y - y.mean()) / len(y)
    return coefficients, y.mean() + scores @ coefficients, np.linalg.norm(inverse, 2)
