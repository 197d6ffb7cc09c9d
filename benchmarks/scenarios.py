"""The simulation and its variants, and the error of a fit to them.

Every frame has the columns of `semifunc.datasets.simulate`, and its `signal` is always the
true linear predictor.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.integrate import trapezoid
from scipy.special import expit

import semifunc
from benchmarks.cli import progress
from semifunc.datasets import simulate, true_beta, true_g

FORMULA = "y ~ f(x) + s(z)"
GRID = np.arange(101) / 100
NEW_ROWS = 1000

# The simulation's signal has mean 4 and a spread of 4.5. This leaves logits within about ±4.
SIGNAL_MEAN, LINK_SCALE = 4.0, 1 / 3


class Truth(NamedTuple):
    beta: Callable
    g: Callable


def _wave(z):
    return SIGNAL_MEAN + 2 * np.sin(2 * np.pi * z)


def _narrow_band(t):
    return 30 * np.exp(-0.5 * ((t - 0.3) / 0.02) ** 2)


def _three_points(t):
    """The weights that make the trapezoid sum on GRID equal X(0.2) - X(0.5) + X(0.8)."""
    return (1.0 * np.isclose(t, 0.2) - np.isclose(t, 0.5) + np.isclose(t, 0.8)) / GRID[1]


TRUTHS = {
    "simulation": Truth(true_beta, true_g),
    "smooth": Truth(lambda t: 6 * np.sin(2 * np.pi * t), _wave),
    "narrow-band": Truth(_narrow_band, _wave),
    "three-point": Truth(_three_points, _wave),
}


def wide_curve(data, name="x"):
    """The wide columns of one curve."""
    return data.filter(regex=rf"^{name}_-?[\d.]+$")


def draw(n, rng, truth="simulation"):
    """The simulation's curves, scalars and noise, under one of TRUTHS."""
    data = simulate(n, seed=rng)
    if truth == "simulation":
        return data
    beta, g = TRUTHS[truth]
    return _with_components(data, trapezoid(wide_curve(data) * beta(GRID), GRID), g(data["z"]))


def with_surface(data, rng):
    """Replace g(z) by a surface in z1 and z2: a broad hill and a narrower one."""
    z1, z2 = rng.uniform(size=(2, len(data)))
    broad = 5 * np.exp(-(((z1 - 0.25) / 0.35) ** 2) - ((z2 - 0.3) / 0.45) ** 2)
    narrow = 4 * np.exp(-(((z1 - 0.75) / 0.2) ** 2) - ((z2 - 0.75) / 0.25) ** 2)
    return _with_components(data, data["true_f"], broad + narrow).assign(z1=z1, z2=z2)


def with_family(data, rng, family):
    """Scale the signal down to suit the link, and draw y from the family."""
    if family == "gaussian":
        return data
    data = _with_components(
        data, LINK_SCALE * data["true_f"], LINK_SCALE * (data["true_g"] - SIGNAL_MEAN)
    )
    responses = {
        "binomial": lambda eta: rng.binomial(1, expit(eta)),
        "poisson": lambda eta: rng.poisson(np.exp(eta)),
        "gamma": lambda eta: rng.gamma(5, np.exp(eta) / 5),
        "negbin": lambda eta: rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
        "t": lambda eta: eta + rng.standard_t(3, len(eta)),
        "quantile": lambda eta: rng.gumbel(eta),
        "beta": lambda eta: rng.beta(20 * expit(eta / 2), 20 * expit(-eta / 2)),
        "tweedie": lambda eta: rng.gamma(2 * rng.poisson(np.exp(eta / 2)), np.exp(eta / 2) / 2),
        "ordinal": lambda eta: np.digitize(rng.logistic(eta), [-1, 0, 1.5]),
        "multinomial": lambda eta: rng.gumbel(np.outer(eta, [-0.5, 0, 1])).argmax(axis=1),
        "cox": lambda eta: rng.exponential(np.exp(-eta)),
    }
    return data.assign(y=responses[family](data["signal"]).astype(float))


def with_useless_terms(data, rng):
    """Add a curve w and a scalar u that are distributed as x and z, but have no effect."""
    other = simulate(len(data), seed=rng)
    curve = wide_curve(other).rename(columns=lambda header: "w" + header.removeprefix("x"))
    return pd.concat([data, other["z"].rename("u"), curve], axis=1)


def _with_components(data, f, g):
    noise = data["y"] - data["signal"]
    return data.assign(y=f + g + noise, signal=f + g, true_f=f, true_g=g)


def mean_square(difference):
    return float(np.mean(np.square(np.asarray(difference))))


def coverage(lower, truth, upper):
    """The share of the true values that lie in their intervals."""
    truth = np.asarray(truth)
    return float(np.mean((np.asarray(lower) <= truth) & (truth <= np.asarray(upper))))


def repeated_fits(formula, n, runs, truth="simulation"):
    """Yield a fit, its rows and new rows. Run k has the same data for every formula."""
    for run in progress(range(runs), f"{truth}, n = {n}"):
        rng = np.random.default_rng([n, run])
        train, new = draw(n, rng, truth), draw(NEW_ROWS, rng, truth)
        yield semifunc.sflm(formula, train), train, new


def prediction_error(results, new):
    """The mean squared distance of a Gaussian fit's predictions from the noiseless signal."""
    return mean_square(results.predict(new) - new["signal"])
