"""Data that the bounded sample, the initial rank or the first working problem would misjudge."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import trapezoid
from scipy.special import expit

import semifunc
from semifunc import SemifuncError, sflm
from semifunc.datasets import simulate


def rmse(difference):
    return np.sqrt(np.mean(np.square(difference)))


def test_a_curve_shape_that_the_sample_lacks():
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 60)
    curves = rng.normal(size=(40_000, 3)) @ np.vander(t, 3).T
    curves[:15] += np.outer(rng.uniform(2, 6, 15), np.exp(-(((t - 0.6) / 0.03) ** 2)))
    signal = trapezoid(curves * 10 * np.sin(14 * t), t)
    data = pd.DataFrame({"y": rng.normal(signal, 0.05), "x": semifunc.curves(curves, t)})
    assert rmse((sflm("y ~ f(x)", data).fittedvalues - signal)[:15]) < 0.1


@pytest.mark.parametrize("term", ["s(z)", "s(z, kernel='matern')", "s(z, u)"])
def test_a_range_that_the_sample_lacks(term):
    rng = np.random.default_rng(0)
    z, u = rng.uniform(size=(2, 30_000))
    z[:60] += 1
    data = pd.DataFrame({"z": z, "u": u, "y": rng.normal(np.sin(8 * z), 0.05)})
    assert rmse((sflm(f"y ~ {term}", data).fittedvalues - np.sin(8 * z))[:60]) < 0.12


def test_a_weekly_wave_in_a_yearly_cycle():
    day = np.arange(1456.0)
    signal = np.sin(2 * np.pi * day / 364) + 0.5 * (day % 7 > 4)
    data = pd.DataFrame({"day": day, "y": np.random.default_rng(0).normal(signal, 0.1)})
    assert rmse(sflm("y ~ s(day, period=364)", data).fittedvalues - signal) < 0.13


def test_adaptive_smooth_finds_a_very_narrow_spike():
    errors = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        z = rng.uniform(size=1000)
        signal = np.exp(-(((z - 0.5) / 0.004) ** 2))
        data = pd.DataFrame({"z": z, "y": rng.normal(signal, 0.1)})
        fits = (sflm(f"y ~ s(z, kernel={kernel!r})", data) for kernel in ("adaptive", "spline"))
        errors.append([rmse(fit.fittedvalues - signal) for fit in fits])
    adaptive, plain = np.mean(errors, axis=0)
    assert adaptive < plain


@pytest.mark.parametrize("method", ["gcv", "reml"])
@pytest.mark.parametrize("seed", range(5))
def test_rare_counts_stay_smooth(method, seed):
    data = simulate(1000, points=21, seed=seed)
    data["y"] = np.random.default_rng(seed).poisson(np.exp(data.signal / 6 - 5))
    results = sflm("y ~ f(x) + s(z)", data, family="poisson", method=method)
    assert results.converged and results.edf_total < 12


def test_counts_of_very_different_sizes_are_not_separated():
    group = np.arange(400) % 2
    counts = np.random.default_rng(0).poisson(np.exp(14.0 * group))
    results = sflm("y ~ C(g)", pd.DataFrame({"y": counts, "g": group}), family="poisson")
    assert results.params["Intercept"] == pytest.approx(np.log(counts[::2].mean()), abs=1e-6)


def test_copies_of_binary_rows_without_a_curve():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(size=(100, 2)), columns=["z", "u"])
    data["y"] = rng.binomial(1, expit(np.sin(6 * data.z)))
    once, often = (
        sflm("y ~ s(z) + s(u)", rows, family="binomial") for rows in (data, pd.concat([data] * 5))
    )
    assert often.edf_total == pytest.approx(once.edf_total, abs=0.05)


@pytest.mark.parametrize("method", ["gcv", "reml"])
def test_random_intercepts_that_dwarf_the_noise(method):
    data = simulate(3000, seed=0).assign(g=np.arange(3000) % 300)
    data["y"] += 1e4 * np.random.default_rng(0).normal(size=300)[data.g]
    results = sflm("y ~ f(x) + s(z) + re(g)", data, method=method)
    assert results.scale == pytest.approx(1, abs=0.15)


def test_a_large_offset():
    data = simulate(300, seed=0).assign(base=1e8)
    shifted, plain = sflm("y ~ f(x) + s(z) + offset(base)", data), sflm("y ~ f(x) + s(z)", data)
    assert shifted.edf_total == pytest.approx(plain.edf_total, abs=1e-3)


def test_no_penalty_keeps_its_initial_rank():
    assert sflm("y ~ s(z, lam=0)", simulate(700, points=5, seed=0)).edf_total < 60


def test_options_that_would_be_ignored_are_refused():
    data = simulate(50, seed=0)
    for term in ("s(z, standardize=True)", "proj(x, wavelet='haar')", "s(z, bs='re')"):
        with pytest.raises(SemifuncError, match="standardize|basis=|re\\(z\\)"):
            sflm(f"y ~ {term}", data)


def test_novelty_needs_only_the_curves():
    data = simulate(100, seed=0)
    results = sflm("y ~ f(x) + s(z)", data)
    pd.testing.assert_frame_equal(results.novelty(data.filter(like="x_")), results.novelty(data))


@pytest.mark.parametrize("levels", [60, 250])
def test_the_variance_of_random_intercepts_comes_from_reml(levels):
    data = simulate(5 * levels, seed=0).assign(g=np.arange(5 * levels) % levels)
    data["y"] += 0.4 * np.random.default_rng(1).normal(size=levels)[data.g]
    gcv, reml = (sflm("y ~ f(x) + s(z) + re(g)", data, method=name) for name in ("gcv", "reml"))
    assert gcv.lam["re(g)"] == pytest.approx(reml.lam["re(g)"], rel=1e-3)
    assert gcv.lam["s(z)"] != pytest.approx(reml.lam["s(z)"], rel=0.01)


@pytest.mark.skipif(pd.__version__ < "3", reason="needs pandas' copy-on-write")
def test_editing_a_few_long_curves_after_the_fit(monkeypatch):
    monkeypatch.setattr("semifunc.data.sources.COPY_LIMIT_BYTES", 0)  # read them in place
    wide = simulate(60, seed=0)
    data = wide[["y"]].assign(x=semifunc.curves(wide.filter(like="x_").to_numpy()))
    results = sflm("y ~ f(x)", data)
    leverage = results.get_influence().hat_matrix_diag
    data.loc[0, "x"] = data.loc[1, "x"]
    np.testing.assert_array_equal(results.get_influence().hat_matrix_diag, leverage)


@pytest.mark.parametrize("shapes", [1, 2])
def test_an_adaptive_kernel_on_curves_that_leave_it_nothing(shapes):
    """Lines or constants have no more coefficients than β has free ones."""
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 20)
    scores = rng.normal(size=(50, shapes))
    data = pd.DataFrame({"y": rng.normal(scores.sum(axis=1))})
    data["x"] = semifunc.curves(scores @ np.vander(t, shapes).T, t)
    columns = np.column_stack([np.ones(50), scores])
    results = sflm("y ~ f(x, kernel='adaptive')", data)
    assert rmse(results.fittedvalues - columns @ np.linalg.lstsq(columns, data.y, None)[0]) < 1e-6
    assert np.isfinite(results.get_prediction(data).summary_frame()).all(axis=None)


def test_curves_that_differ_by_rounding_alone_explain_nothing():
    """MSC turns all straight lines into one."""
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 20)
    data = pd.DataFrame({"y": rng.normal(size=150)})
    data["x"] = semifunc.curves(rng.uniform(1, 2, (150, 2)) @ np.vander(t, 2).T, t)
    results = sflm("y ~ f(msc(x), lam=1e-40)", data)
    assert rmse(results.predict(data) - data.y.mean()) < 1e-9
