"""What the flexible terms are for."""

import numpy as np
import pandas as pd
import pytest
from naive import trapezoid
from samples import GRID, matrix, rmse, sample, with_curves

from semifunc import datasets, sflm

pytestmark = pytest.mark.filterwarnings("ignore:.*extrapolations")
LONG = np.linspace(0, 1, 150)


def error(terms, data, n):
    """Of a fit on the first `n` rows, against the signal in the others."""
    return rmse(sflm(f"y ~ {terms}", data[:n]).predict(data[n:]), data.signal[n:])


def with_signal(data, signal, noise):
    return data.assign(
        signal=signal, y=signal + np.random.default_rng(7).normal(0, noise, len(data))
    )


def rough_curves(beta):
    steps = np.random.default_rng(0).normal(size=(600, 150))
    curves = steps + 0.3 * steps.cumsum(axis=1)
    signal = curves @ (trapezoid(LONG) * beta)
    data = with_curves(pd.DataFrame(index=range(600)), curves, LONG)
    return with_signal(data, signal / signal.std(), 0.2)


def test_adaptive_finds_a_narrow_band():
    data = rough_curves(np.exp(-(((LONG - 0.6) / 0.02) ** 2)))
    blind, told = (error(terms, data, 120) for terms in ("f(x)", "f(x, domain=(0.5, 0.7))"))
    assert error("f(x, kernel='adaptive')", data, 120) < (blind + told) / 2
    beta = sflm("y ~ f(x, kernel='adaptive')", data[:120]).component("f(x)", LONG).estimate.abs()
    assert beta[np.abs(LONG - 0.6) > 0.1].max() < 0.2 * beta.max()


def test_adaptive_finds_three_points():
    beta = np.zeros(150)
    beta[[20, 71, 118]] = 1, -1, 1
    data = rough_curves(beta)
    assert error("f(x, kernel='adaptive')", data, 120) < 0.5 * error("f(x)", data, 120)
    found = sflm("y ~ f(x, kernel='adaptive')", data[:120]).component("f(x)", LONG).estimate
    assert sorted(found.abs().nlargest(3).index) == [20, 71, 118]


def test_adaptive_loses_little_on_a_smooth_beta():
    data = rough_curves(np.sin(5 * LONG))
    assert error("f(x, kernel='adaptive')", data, 120) < 1.25 * error("f(x)", data, 120)


def test_adaptive_smooth_finds_a_spike():
    data = sample(1500)
    data = with_signal(data, data.z + 2 * np.exp(-(((data.z - 0.5) / 0.02) ** 2)), 0.3)
    assert error("s(z, kernel='adaptive')", data, 500) < 0.8 * error("s(z)", data, 500)


def test_smooth_of_a_curve_finds_what_a_linear_term_cannot():
    data = sample(700)
    score = (matrix(data) - 1) @ trapezoid(GRID)
    data = with_signal(data, score**2 + score, 0.1)
    assert max(error(terms, data, 300) for terms in ("s(x)", "f(x) + s(x)")) < 0.3 * error(
        "f(x)", data, 300
    )


def test_gradient_of_a_linear_signal_is_beta():
    gradient = sflm("y ~ s(x, deriv=0) + s(z) + s(w)", sample(400, noise=0.1)).component(
        "s(x)", GRID
    )
    assert rmse(gradient.estimate, 1 + 3 * np.sin(5 * GRID)) < 0.3


def test_smooth_of_a_curve_learns_to_ignore_a_baseline():
    data = sample(600)
    curves = matrix(data)
    data = with_signal(data, (curves[:, 20] - curves[:, 0]) ** 2, 0.1)
    data = with_curves(data, curves + 1e3 * data.v.to_numpy()[:, None])
    assert error("s(x)", data, 300) < 0.7 * error("s(x, bandwidth=300)", data, 300)


def test_rank_grows_for_a_fine_wave():
    data = sample(3000)
    assert error("s(z)", with_signal(data, np.sin(2 * np.pi * 60 * data.z), 0.3), 2000) < 0.15


@pytest.mark.parametrize(
    ("n", "runs", "limit"), [(50, 40, 0.4), (200, 20, 0.11), (20_000, 1, 0.003)]
)
def test_error_on_the_simulation(n, runs, limit):
    draws = (datasets.simulate(n + 1000, seed=seed) for seed in range(runs))
    assert np.mean([error("f(x) + s(z)", data, n) ** 2 for data in draws]) < limit


@pytest.mark.parametrize("basis", ["fourier", "cosine", "wavelet", "pca"])
def test_projection_chooses_a_useful_dimension(basis):
    data = datasets.simulate(1500, seed=0)
    assert error(f"proj(x, basis='{basis}') + s(z)", data, 500) < 0.4
