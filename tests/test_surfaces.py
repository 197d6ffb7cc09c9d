"""`te()`, `af()`, `along=`, and curves that are stretched or sparse."""

import numpy as np
import pandas as pd
import pytest
from naive import trapezoid
from samples import GRID, close, matrix, quietly, rmse, sample, with_curves

import semifunc
from semifunc import sflm


def test_a_stiff_tensor_is_the_bilinear_model():
    data = sample()
    close(
        sflm("y ~ te(z, w, lam=1e9)", data).fittedvalues, sflm("y ~ z * w", data).fittedvalues, 1e-4
    )


def test_a_tensor_ignores_the_units_and_smooths_each_way_apart():
    data = sample(400).eval("y = y - signal + sin(9 * z) * (1 + w)")
    results = sflm("y ~ te(z, w)", data)
    close(sflm("y ~ te(I(1000 * z), w)", data).fittedvalues, results.fittedvalues, 1e-3)
    assert results.lam.iloc[1] > 100 * results.lam.iloc[0]


@pytest.mark.parametrize("term", ["af(x)", "f(x, along=z)"])
def test_a_surface_integrates_to_its_predictions_and_finds_the_truth(term, tmp_path):
    data = sample(500)
    curves, z, is_af = matrix(data), data.z.to_numpy()[:, None], term == "af(x)"
    inside = np.sin(curves + 2 * GRID) if is_af else curves * np.sin(4 * GRID + 3 * z)
    truth = 3 * inside @ trapezoid(GRID)
    results = sflm(f"y ~ {term}", data.assign(y=data.y - data.signal + truth))
    assert rmse(results.fittedvalues, truth) < 0.1
    label = results.edf.index[0]
    at = pd.DataFrame({"t": GRID, "x": curves[0], "z": z[0, 0]})
    surface = results.component(label, at)["estimate"] * (1 if is_af else curves[0])
    close(results.params["Intercept"] + surface @ trapezoid(GRID), results.fittedvalues[0])
    results.save(tmp_path / "model")
    close(semifunc.load(tmp_path / "model").predict(data), results.fittedvalues)


def test_stretched_curves_are_those_resampled_by_hand():
    data, lengths = sample(), np.random.default_rng(0).integers(1, 22, 120)
    values, unit = matrix(data), np.linspace(0, 1, 101)
    by_hand = [np.interp(unit, np.linspace(0, 1, n), row[:n]) for row, n in zip(values, lengths)]
    cut = with_curves(data, np.where(np.arange(21) < lengths[:, None], values, np.nan))
    results = sflm('y ~ f(x, gaps="stretch")', cut)
    close(results.predict(cut), sflm("y ~ f(x)", with_curves(data, by_hand, unit)).fittedvalues)


def test_stays_of_different_dates_are_stretched_alike():
    data = sample()
    dates = [pd.date_range("2020-01-01", periods=21) + pd.Timedelta(days=n) for n in range(120)]
    dated = with_curves(data, list(matrix(data)), dates)
    results = sflm('y ~ f(x, gaps="stretch")', dated)
    close(results.predict(dated), results.predict(data))


@pytest.mark.parametrize("layout", ["own grids", "wide"])
def test_sparse_curves_come_close_to_the_known_covariance(layout, tmp_path):
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 41)
    effects, rows, grids, oracle = np.array([1.0, -1.0, 0.5]), [], [], []
    scores, wide = rng.normal(size=(1400, 3)), np.full((1400, 41), np.nan)
    for own, row in zip(scores, wide):
        places = np.sort(rng.choice(41, rng.integers(3, 8), replace=False))
        grids.append(grid[places] + (layout != "wide") * rng.uniform(0, 0.02, len(places)))
        basis = np.cos(np.pi * np.outer(range(3), grids[-1]))
        rows.append(own @ basis + rng.normal(0, 0.5, len(places)))
        row[places] = rows[-1]
        oracle.append(
            effects @ basis @ np.linalg.solve(basis.T @ basis + np.eye(len(places)) / 4, rows[-1])
        )
    data = pd.DataFrame({"y": scores @ effects + rng.normal(0, 0.3, 1400)})
    data["x"] = semifunc.curves(wide, grid) if layout == "wide" else semifunc.curves(rows, grids)
    sflm("y ~ f(x)", data[:400]).save(tmp_path / "model")
    with quietly():
        metrics = semifunc.load(tmp_path / "model").validate(data[400:]).metrics
    assert metrics["rmse"] < 1.08 * rmse(data.y[400:], oracle[400:])
    assert 0.92 < metrics["coverage"] < 0.98


def test_a_far_value_along_a_curve_counts_as_the_nearest():
    data = sample(200)
    edge = data.z[1:].max()
    coded, clipped = (
        sflm("y ~ f(x, along=z)", data.assign(z=data.z.mask(data.index == 0, z)))
        for z in (999, edge)
    )
    close(coded.fittedvalues, clipped.fittedvalues)
    assert list(coded.notes[0].rows) == [0]
