"""Models whose structure the solver uses must give what the dense solver gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import close, draw_curves, inside, matrix, sample, with_curves
from saved import write

from semifunc import load, sflm
from semifunc.datasets import simulate
from semifunc.fitting import estimate
from semifunc.solver.arrow import ArrowProblem
from semifunc.solver.crossed import CrossedProblem
from semifunc.terms import functional
from semifunc.transforms.components import Components


def levels_table(rows=1500):
    rng, data = np.random.default_rng(0), simulate(rows, points=20, seed=0)
    g, a, b = (rng.integers(count, size=rows) for count in (6, 240, 215))
    v, effects = rng.normal(size=rows), rng.normal(size=(3, 240))
    data = data.assign(g=pd.Categorical(g), h=pd.Categorical(a % 2), a=a, b=b, v=v)
    data["y"] += np.sin(5 * data["z"] + g)
    data["mixed"] = data["y"] + effects[0, a] + effects[1, b] / 2 + effects[2, a] * v / 2
    return data.assign(yes=data["y"] > data["y"].median(), third=pd.qcut(data["y"], 3, False))


def assert_same(results, dense, new):
    for answer in (
        lambda fit: fit.edf,
        lambda fit: fit.bse,
        lambda fit: fit.term_tests()["statistic"],
        lambda fit: fit.concurvity(),
        lambda fit: fit.get_prediction(new).summary_frame(),
        lambda fit: fit.get_influence().hat_matrix_diag,
        lambda fit: fit.variance_components(),
    ):
        assert_allclose(answer(results), answer(dense), rtol=0.02, atol=0.01)


@pytest.mark.parametrize(
    "formula, options",
    [
        ("y ~ s(z, by=g) + v", {}),
        ("y ~ s(z, by=g) + f(x, by=g) + s(v, rank=9)", {"method": "reml"}),
        ("y ~ s(z, by=g) + s(v, by=h, rank=9)", {"groups": "a", "select": True}),
        ("yes ~ s(z, by=g)", {"family": "binomial"}),
        ("third ~ s(z, by=g, rank=25)", {"family": "multinomial"}),
    ],
)
def test_levels_of_by(formula, options, monkeypatch):
    data = levels_table()
    results = sflm(formula, data, **options)
    assert isinstance(results._rows.estimate.problem, ArrowProblem)
    monkeypatch.setattr(estimate, "LEAST_ARROW", np.inf)
    assert_same(results, sflm(formula, data, **options), data.iloc[:3])


def test_levels_of_by_are_the_levels_fitted_apart():
    data = levels_table()
    together = sflm("y ~ s(z, by=g, lam=1e-5)", data)
    for _, part in data.groupby("g", observed=True):
        apart = sflm(f"y ~ s(z, lam={1e-5 * len(data) / len(part)})", part)
        assert_allclose(together.predict(part), apart.predict(part), atol=2e-3)
        spreads = (fit.get_influence().summary_frame()["hat_diag"] for fit in (together, apart))
        assert_allclose(next(spreads)[part.index], next(spreads), atol=1e-3)


@pytest.mark.parametrize("terms", ["re(a) + re(b)", "re(a) + re(a, by=v) + re(g)"])
def test_many_levels_in_two_random_terms(terms, monkeypatch):
    data, formula = levels_table(), f"mixed ~ s(z) + v + {terms}"
    results = sflm(formula, data)
    assert isinstance(results._rows.estimate.problem, CrossedProblem)
    plain = lambda *common, crossed, **levels: estimate.LevelProblem(*common, **levels)  # noqa: E731
    monkeypatch.setattr(estimate, "CrossedProblem", plain)
    assert_same(results, sflm(formula, data), data.iloc[:3])


def test_two_step_errors_where_the_curves_leave_directions_open():
    data = write.rows()
    joint, steps = (sflm("y ~ f(x) + s(z)", data, algorithm=name) for name in ("joint", "two-step"))
    assert_allclose(steps.get_prediction().se_mean, joint.get_prediction().se_mean, rtol=0.3)


def long_curves(points, rows=150):
    grid = np.delete(np.linspace(0, 1, points), slice(points // 2, points // 2 + points // 10))
    return sample(rows, grid=grid)


@pytest.mark.parametrize("term", ["f(x, kernel='matern', bandwidth=0.3)", "s(x)"])
def test_long_grids_give_what_short_ones_do(term, tmp_path):
    data = [long_curves(points) for points in (1000, 3000)]
    short, long = (sflm(f"y ~ {term} + s(z) + w", each.iloc[:120]) for each in data)
    long.save(tmp_path / "long.sflm")
    for each in (long, load(tmp_path / "long.sflm")):
        close(each.predict(inside(data[1])), short.predict(inside(data[0])), 0.02)
        at = [0, 0.2, 0.45, 0.7, 1]
        close(*(fit.component(term[:3] + ")", at)["estimate"] for fit in (each, short)), 0.1)


@pytest.mark.parametrize("rank", [4, 60])
def test_intervals_on_a_long_grid_are_those_of_the_exact_sum(rank, monkeypatch):
    data = long_curves(600)
    results = sflm(f"y ~ f(x, rank={rank})", data)
    quick = results.get_prediction(data).se_mean
    monkeypatch.setattr(functional, "LONG_GRID", np.inf)
    assert_allclose(quick, results.get_prediction(data).se_mean, rtol=2e-4)


@pytest.mark.parametrize("points, share", [(30, 0.1), (120, 0.1), (120, 0.7), (1100, 0.01)])
def test_gaps_get_their_conditional_expectation(points, share):
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, points) ** 2
    curves = draw_curves(rng, 240, grid) + 0.05 * rng.normal(size=(240, points))
    model, gappy = Components.of(curves[:200], 20), curves[200:].copy()
    gappy[rng.uniform(size=gappy.shape) < share * np.linspace(0, 1.2, 40)[:, None]] = np.nan
    axes, rest = model.axes, model.variances - model.noise
    covariance = (axes * rest) @ axes.T
    for row, filled in zip(gappy, model.fill(np.asfortranarray(gappy), grid)):
        seen = ~np.isnan(row)
        noisy = covariance[seen][:, seen] + model.noise * np.eye(seen.sum())
        smooth = model.mean + covariance[:, seen] @ np.linalg.solve(noisy, (row - model.mean)[seen])
        close(filled, smooth + np.interp(grid, grid[seen], (row - smooth)[seen]), 1e-8)


@pytest.mark.parametrize("seed", [0, 1, 5])
def test_nested_variances_are_those_of_the_balanced_anova(seed):
    rng, inner = np.random.default_rng(seed), np.arange(480) // 4
    rng.normal(size=480)
    y = rng.normal(size=60)[inner // 2] + 0.3 * rng.normal(size=120)[inner]
    y = (y + 0.5 * rng.normal(size=480)).reshape(60, 2, 4)
    within, between = y.var(axis=2, ddof=1).mean(), y.mean(axis=2).var(axis=1, ddof=1).mean()
    expected = [y.mean(axis=(1, 2)).var(ddof=1) - between / 2, between - within / 4]
    results = sflm("y ~ re(a) + re(b)", {"y": y.ravel(), "a": inner // 2, "b": inner})
    assert_allclose(results.variance_components()["sd"] ** 2, expected, rtol=0.02)


def test_a_series_that_vanishes_has_no_correlation():
    errors = np.diff(np.random.default_rng(0).normal(size=501))
    results = sflm("y ~ ar1(t)", {"y": errors, "t": np.arange(500)})
    assert results.shape["rho"] == 0
    assert_allclose(results.predict({"t": [3, 3.5, 500]}), errors.mean(), atol=1e-3)


@pytest.mark.parametrize("curve", ["x", "snv(x)"])
def test_the_band_on_a_long_grid_is_the_direct_one(curve, monkeypatch):
    results = sflm(f"y ~ f({curve})", sample(60, grid=np.linspace(0, 1, 1600)))
    quick = results.component(f"f({curve})")
    monkeypatch.setattr(functional, "MOST_NODES", np.inf)
    direct = results.component(f"f({curve})")
    close(quick.estimate, direct.estimate)
    close(quick.se, direct.se, 1e-2)


@pytest.mark.parametrize("term", ["f(x)", "f(x, deriv=1, by=g)"])
def test_the_error_of_filling_by_slopes_is_that_by_differences(term):
    data, new = sample(200), inside(sample(8, seed=1))
    new = with_curves(new, np.where(np.arange(21) % 10 > 5, np.nan, matrix(new)))
    wrapped = term.replace("x", "np.multiply(x, 1)", 1)
    linear, general = (sflm(f"y ~ {each}", data).get_prediction(new) for each in (term, wrapped))
    close(linear.se_mean, general.se_mean, 1e-5)
