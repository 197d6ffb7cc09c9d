"""Seeded data, and one formula for each kind of term."""

import functools
import warnings
from contextlib import contextmanager

import numpy as np
import pandas as pd
from naive import trapezoid

import semifunc

GRID = np.linspace(0, 1, 21)

KINDS = {
    "spline": "f(x) + s(z)",
    "orders": "f(x, order=1) + s(z, order=3)",
    "gaussian": "f(x, kernel='gaussian') + s(z, kernel='gaussian')",
    "matern": "f(x, kernel='matern') + s(z, w, kernel='matern')",
    "polynomial": "f(x, kernel='polynomial') + s(z, w, kernel='polynomial')",
    "adaptive": "f(x, kernel='adaptive') + s(z, kernel='adaptive')",
    "surface": "f(x, deriv=1) + s(z, w)",
    "volume": "f(x) + s(z, w, v)",
    "periodic": "f(x, period=1) + s(z, period=1)",
    "by": "f(x, by=g) + s(z, by=v)",
    "nonlinear": "s(x) + z",
    "fourier": "proj(x) + s(z)",
    "cosine": "proj(x, basis='cosine') + z",
    "wavelet": "proj(x, basis='wavelet') + z",
    "pca": "proj(x, basis='pca') + z",
    "random": "f(x) + re(subject) + offset(v)",
    "parametric": "f(x) + C(g) * center(v) + np.exp(w) + cr(z, df=4, constraints='center')",
}


def draw_curves(rng, n, grid=GRID, terms=30):
    """Random curves that are the same functions on any grid of one span."""
    unit, k = (grid - grid.min()) / np.ptp(grid), np.arange(terms)
    return 1 + (rng.normal(size=(n, terms)) / (1 + k)) @ np.cos(np.pi * np.outer(k, unit))


def sample(n=120, seed=0, grid=GRID, noise=0.3):
    """A curve `x`, scalars `z`, `w` and `v`, factors `g` and `subject`, and responses."""
    rng = np.random.default_rng(seed)
    curves, unit = draw_curves(rng, n, grid), (grid - grid.min()) / np.ptp(grid)
    frame = pd.DataFrame(rng.uniform(size=(n, 3)), columns=["z", "w", "v"])
    frame["g"] = rng.choice(["a", "b", "c"], n).astype(object)
    frame["subject"] = rng.integers(12, size=n)
    frame["weight"] = rng.uniform(0.5, 3, n)
    frame["trials"] = rng.integers(5, 15, n)
    integral = (curves - 1) @ (trapezoid(unit) * (1 + 3 * np.sin(5 * unit)))
    frame["signal"] = signal = integral + np.sin(2 * np.pi * frame.z) + frame.w**2
    frame["y"] = signal + noise * rng.normal(size=n)
    chance = 1 / (1 + np.exp(-signal / 2))
    frame["event"] = rng.binomial(1, chance)
    frame["share"] = rng.binomial(frame.trials, chance) / frame.trials
    frame["counts"] = rng.poisson(np.exp(1 + signal / 3))
    frame["amount"] = rng.gamma(8, np.exp(signal / 3) / 8)
    frame["x"] = semifunc.curves(curves, grid)
    return frame


def matrix(frame, name="x"):
    return np.array([np.asarray(curve) for curve in frame[name]])


def with_curves(frame, values, grid=GRID, name="x"):
    return frame.assign(**{name: semifunc.curves(values, grid)})


def wide(frame, grid=GRID):
    columns = pd.DataFrame(matrix(frame), frame.index, [f"x_{t:.10g}" for t in grid])
    return pd.concat([frame.drop(columns="x"), columns], axis=1)


def inside(frame):
    """New rows that need no extrapolation."""
    return frame.assign(**{name: 0.15 + 0.7 * frame[name] for name in "zwv"})


@functools.cache
def fitted(kind):
    return semifunc.sflm(f"y ~ {KINDS[kind]}", sample())


@contextmanager
def quietly():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", semifunc.SemifuncWarning)
        yield


def close(actual, expected, tolerance=1e-6):
    """Equal within `tolerance` of the largest expected value, and NaN nowhere."""
    expected = np.asarray(expected, float)
    assert np.shape(actual) == expected.shape or not expected.ndim
    np.testing.assert_allclose(
        np.asarray(actual, float),
        expected,
        rtol=0,
        atol=tolerance * (np.abs(expected).max(initial=0) or 1),
        equal_nan=False,
    )


def rmse(a, b):
    return float(np.sqrt(np.mean((np.asarray(a) - np.asarray(b)) ** 2)))
