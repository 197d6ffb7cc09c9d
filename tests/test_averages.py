"""Weights and novelty in an average, and a nonlinear term beside an adaptive one."""

import re

import numpy as np
import pytest
from samples import close, matrix, quietly, rmse, sample, with_curves

import semifunc
from semifunc import auto, average, sflm


def unequally_noisy(count, seed):
    data = sample(count, seed)
    spread = np.where(np.arange(count) % 2, 1.0, 0.05)
    signal = matrix(data)[:, :10].mean(axis=1)
    noise = np.random.default_rng(seed).normal(0, spread)
    return data.assign(signal=signal, y=signal + noise, w=1e-3 / spread**2)


@pytest.mark.parametrize(
    "fit", [lambda **o: auto("y ~ x", **o), lambda **o: average(["y ~ f(x)", "y ~ s(x)"], **o)]
)
def test_weights_reach_the_fit_and_the_intervals(fit, tmp_path):
    data, new = unequally_noisy(160, 0), unequally_noisy(600, 1)
    fit(data=data, weights="w").save(tmp_path / "model")
    model = semifunc.load(tmp_path / "model")
    assert rmse(model.predict(new), new.signal) < rmse(fit(data=data).predict(new), new.signal) / 2
    low, high = model.get_prediction(new).conf_int(obs=True).T
    assert (new.y.between(low, high).groupby(new.w).mean() > 0.88).all()
    widths = (high - low).reshape(-1, 2).mean(axis=0)
    assert widths[1] > 10 * widths[0]
    given = model.get_prediction(new.drop(columns="w"), weights=new.w)
    close(given.conf_int(obs=True), np.column_stack([low, high]))


def test_sampling_weights_give_the_populations_mean():
    data = sample(200)
    data["y"] = matrix(data)[:, 3] + 4.0 * (data.index % 2)
    weights = np.where(data.index % 2, 9, 1)
    plain, weighted = (auto("y ~ x", data, sampling_weights=w) for w in (None, weights))
    assert (weighted.predict(data) - plain.predict(data)).mean() == pytest.approx(1.6, abs=0.2)


def test_novelty_covers_every_view_of_an_average(tmp_path):
    """SNV hides an offset from the heavier member, but the other one predicts from it."""
    data, new = sample(150), sample(300, seed=1)
    treated = matrix(data) - matrix(data).mean(axis=1, keepdims=True)
    data["y"] = treated[:, 2] / treated.std(axis=1) + 0.1 * matrix(data).mean(axis=1)
    results = average(["y ~ f(snv(x))", "y ~ f(x)"], data)
    assert results.weights.iloc[0] > results.weights.iloc[1] > 0
    results.save(tmp_path / "model")
    for model in results, semifunc.load(tmp_path / "model"):
        assert (model.novelty(new).x > 1).mean() < 0.1
        with quietly():
            assert (model.novelty(with_curves(new, matrix(new) + 20)).x > 1).all()


@pytest.mark.parametrize("seed", [2, 6])
def test_an_idle_nonlinear_term_leaves_a_few_exact_bands_to_the_adaptive_one(seed):
    rng, orders = np.random.default_rng(seed), np.arange(60)
    shapes = np.cos(np.outer(orders, np.arange(200)) * np.pi / 200)
    x = rng.normal(size=(200, 60)) / (1 + orders) ** 1.5 @ shapes + rng.normal(0, 0.003, (200, 200))
    y = x[:, rng.choice(200, 7, False)] @ rng.normal(size=7) + rng.normal(0, 1e-4, 200)
    alone, beside = (
        sflm(f"y ~ f(x, kernel='adaptive'){more}", {"x": x[:50], "y": y[:50]}).predict(
            {"x": x[50:]}
        )
        for more in ("", " + s(x)")
    )
    assert rmse(beside, y[50:]) < 1.5 * rmse(alone, y[50:])


def two_instruments(count, every, noise, seed):
    data = sample(count, seed).assign(instrument="first")
    data.loc[::every, "instrument"] = "second"
    spread = np.where(data.instrument == "second", noise, 0.1)
    return data.assign(y=np.random.default_rng(seed).normal(matrix(data)[:, :10].mean(1), spread))


def test_a_small_level_gets_its_own_error_and_intervals(tmp_path):
    auto("y ~ x + instrument", two_instruments(300, 10, 0.5, 0)).save(tmp_path / "model")
    model, new = semifunc.load(tmp_path / "model"), two_instruments(800, 2, 0.5, 1)
    low, high = model.get_prediction(new).conf_int(obs=True).T
    assert (new.y.between(low, high).groupby(new.instrument).mean() > 0.87).all()
    (note,) = [note for note in model.notes if note.kind == "levels"]
    first, second = map(float, re.findall(r"([\d.]+) for", note))
    assert first == pytest.approx(0.1, rel=0.5) and second == pytest.approx(0.5, rel=0.35)
    new.loc[0, "instrument"] = None
    assert np.isnan(model.get_prediction(new).conf_int(obs=True)).any(axis=1).sum() == 1


def test_levels_with_equal_errors_are_not_told_apart():
    for seed in range(5):
        model = average(["y ~ f(x) + instrument"], two_instruments(150, 10, 0.1, seed))
        assert not model.notes
