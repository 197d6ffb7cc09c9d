"""Pre-treatments, the learned metric, averages, outliers and several responses."""

from dataclasses import replace
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from samples import GRID, close, inside, matrix, quietly, rmse, sample, wide, with_curves
from scipy.signal import savgol_filter
from sklearn.base import clone

import semifunc
from semifunc import SemifuncError, auto, average, datasets, sflm
from semifunc.averaging.member import Member
from semifunc.data import layouts
from semifunc.data.grid import Grid
from semifunc.kernels.features import Features
from semifunc.kernels.metric import MaternAndLinear, average_gradients
from semifunc.sklearn import AutoClassifier, AutoRegressor
from semifunc.solver.criteria import REML
from semifunc.solver.optimise import Objective
from semifunc.terms.metric import MetricProblem, Target


def scatter_corrected(curves, mean, degree):
    design = np.column_stack([mean, np.vander(GRID, degree + 1)])
    parts = np.linalg.lstsq(design, curves.T, rcond=None)[0]
    return (curves - (design[:, 1:] @ parts[1:]).T) / parts[0][:, None]


BY_HAND = {
    "snv(x)": lambda x, _: (x - x.mean(1, keepdims=True)) / x.std(1, ddof=1, keepdims=True),
    "msc(x)": lambda x, mean: scatter_corrected(x, mean, 0),
    "emsc(x)": lambda x, mean: scatter_corrected(x, mean, 2),
    "detrend(x, degree=1)": lambda x, _: x - (np.vander(GRID, 2) @ np.polyfit(GRID, x.T, 1)).T,
    "savgol(x, 7, deriv=2)": lambda x, _: savgol_filter(x, 7, 2, 2, delta=0.05),
    "savgol(np.log(x), 5, 3, 1)": lambda x, _: savgol_filter(np.log(x), 5, 3, 1, delta=0.05),
    "np.power(x, 2)": lambda x, _: x**2,
}


def spectra(n, seed=0):
    data = sample(n, seed)
    return with_curves(data, matrix(data) + 20 + 10 * np.sin(12 * GRID))


@pytest.mark.parametrize("treated", BY_HAND)
def test_a_saved_treatment_is_that_by_hand(treated, tmp_path):
    data, new = spectra(120), spectra(10, seed=1)
    sflm(f"y ~ f({treated})", data).save(tmp_path / "model")
    loaded, mean = semifunc.load(tmp_path / "model"), matrix(data).mean(axis=0)
    data_by_hand, new_by_hand = (
        with_curves(d, BY_HAND[treated](matrix(d), mean)) for d in (data, new)
    )
    close(loaded.predict(new), sflm("y ~ f(x)", data_by_hand).predict(new_by_hand), 1e-4)
    summed = matrix(new_by_hand) @ loaded.coefficients(f"f({treated})")
    close(loaded.params["Intercept"] + summed, loaded.predict(new))


def test_a_filter_does_not_reach_across_a_hole():
    data, formula = sample(), "y ~ f(savgol(x, 5, deriv=1), domain=[(0, 0.4), (0.55, 1)])"
    stepped = with_curves(data, matrix(data) + np.outer(data.v, GRID > 0.5))
    close(sflm(formula, stepped).fittedvalues, sflm(formula, data).fittedvalues, 1e-5)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("f(savgol(x, 4))", "odd"),
        ("f(savgol(x, 99))", "3 to 21"),
        ("f(savgol(x))", "window"),
        ("f(np.log(x))", "not finite"),
        ("f(svn(x))", "snv"),
        ("f(snv(x), gaps='outside')", "whole curves"),
    ],
)
def test_refused_treatments(term, message):
    with pytest.raises(SemifuncError, match=message):
        sflm(f"y ~ {term}", sample())


def features_of(*inputs):
    grid = Grid(GRID, np.zeros(20, bool), "number")
    return Features.side_by_side(
        [
            Features.of_curve(grid, x, [0, 1]) if x.ndim > 1 else Features.of_scalar(x)
            for x in inputs
        ]
    )


def test_the_metrics_gradient_matches_differences():
    data = sample(40)
    points = np.column_stack([matrix(data), data.z])
    features = features_of(points[:, :-1], points[:, -1])
    target = Target(
        np.arange(40),
        data[["y", "w"]].to_numpy(),
        data.weight.to_numpy(),
        data[["v"]].to_numpy(),
        data.subject.to_numpy(),
    )

    problem = MetricProblem(features, features.coordinates(points)(points), target)
    start, steps = np.cos(np.arange(len(problem.means))) / 3, 1e-5 * np.eye(len(problem.means))
    objective = Objective(problem, REML(), start - 1, start + 1)
    slopes = [(objective.at(start + s).value - objective.at(start - s).value) / 2e-5 for s in steps]
    gradient, hessian = objective.at(start).derivatives()
    close(gradient, slopes, 1e-4)
    assert np.linalg.eigvalsh(hessian).min() > -1e-8


def test_the_average_gradient_matches_differences():
    data = [sample(30, seed) for seed in range(2)]
    inputs = matrix(data[0]), matrix(data[1]), data[0].z.to_numpy()
    points, features, kernel = np.column_stack(inputs), features_of(*inputs), MaternAndLinear(2.0)
    spread = np.random.default_rng(0).uniform(2, 6, (2, len(features.loadings)))
    coordinates = replace(features.coordinates(points), spread=spread)
    landmarks = coordinates(points[:7])
    sections = lambda step: kernel(coordinates(points + step), landmarks).mean(axis=0)  # noqa: E731
    slopes = [(sections(step) - sections(-step)) / 2e-5 for step in 1e-5 * np.eye(points.shape[1])]
    close(np.matmul(*average_gradients(kernel, coordinates, points, landmarks)), slopes, 1e-5)


def test_two_curves_interact(tmp_path):
    data = sample(500).assign(u=sample(500, seed=1).x)
    truth = (matrix(data).mean(axis=1) - 1) * (matrix(data, "u").mean(axis=1) - 1)
    data["y"] += truth - data.signal
    joint, apart = (sflm(f"y ~ {terms}", data[:350]) for terms in ("s(x, u)", "s(x) + s(u)"))
    joint.save(tmp_path / "model")
    errors = [
        rmse(fit.predict(data[350:]), truth[350:])
        for fit in (semifunc.load(tmp_path / "model"), apart)
    ]
    assert errors[0] < 0.4 * errors[1]
    assert list(sflm("y ~ s(snv(x), x)", data[:60]).novelty()) == [
        "s(snv(x), x)",
        "s(snv(x), x)[1]",
    ]


def test_auto_on_curves_too_short_to_filter():
    data = sample(100, grid=np.arange(4.0)).eval("y = y - sin(2 * 3.14159 * z) - w**2")
    assert auto("y ~ x", data).metrics["rmse"] < 0.4


@pytest.mark.parametrize("layout", ["wide", "cells", "ragged"])
def test_jobs_change_nothing_and_curves_are_read_once(layout, monkeypatch):
    data, whole, read = sample(90), [], layouts.read_afresh
    rows = [row[: 21 - n % 3] for n, row in enumerate(matrix(data))]
    ragged = semifunc.curves(rows, [GRID[: len(row)] for row in rows])
    data = {"wide": wide(data), "cells": data.assign(x=list(matrix(data)))}.get(
        layout, data.assign(x=ragged)
    )
    folds = [(np.arange(90) % 3 != n, np.arange(90) % 3 == n) for n in range(3)]
    by_hand = pd.concat([sflm("y ~ f(x)", data[a]).predict(data[b]) for a, b in folds]).sort_index()

    def counted(frame, *arguments):
        whole.append(len(frame) != 50)  # `auto` looks at a few rows for the number of points
        return read(frame, *arguments)

    monkeypatch.setattr(layouts, "read_afresh", counted)
    close(semifunc.cross_validate("y ~ f(x)", data, folds).predictions, by_hand)
    for call in (
        lambda **jobs: semifunc.cross_validate("y ~ f(x)", data, **jobs).predictions,
        lambda **jobs: semifunc.compare(["y ~ f(x)", "y ~ f(snv(x)) + z"], data, **jobs),
        lambda **jobs: sflm("y + w ~ f(x)", data, **jobs)["w"].fittedvalues,
        lambda **jobs: average(["y ~ f(x)", "y ~ f(x) + z"], data, **jobs).predict(),
        lambda **jobs: auto("y ~ x", data, **jobs).predict(),
    ):
        whole.clear()
        together = call(n_jobs=2)
        assert sum(whole) == 1
        close(together, call(), 1e-5)


def test_jobs_pass_on_errors_and_warnings():
    data = sample().assign(sure=lambda frame: frame.z > 0.5, other=lambda frame: frame.w > 0.5)
    with pytest.warns(semifunc.SemifuncWarning, match="separated") as caught:
        sflm("sure + other ~ z", data, family="binomial", n_jobs=-1)
    assert caught[0].filename == __file__
    with pytest.raises(SemifuncError, match="no column 'nope'"):
        average(["y ~ z", "y ~ nope"], data, n_jobs=2)
    for jobs in (0, 1.5, "2"):
        with pytest.raises(SemifuncError, match="n_jobs"):
            semifunc.cross_validate("y ~ z", data, n_jobs=jobs)


def test_a_curve_and_a_scalar_interact():
    data = sample(500)
    truth = (matrix(data).mean(axis=1) - 1) * np.sin(5 * data.z) * 2
    data["y"] += truth - data.signal
    with quietly():
        joint, apart = (
            sflm(f"y ~ {t}", data[:350]).predict(data[350:]) for t in ("s(x, z)", "s(x) + s(z)")
        )
    assert rmse(joint, truth[350:]) < 0.3 * rmse(apart, truth[350:])


def test_two_curves_and_two_labels():
    data = sample(150).assign(u=sample(150, seed=1).x)
    data["kind"] = np.where(
        matrix(data).mean(axis=1) > matrix(data, "u").mean(axis=1), "high", "low"
    )
    counts = auto("kind ~ x + u + z + g", data[:100]).validate(inside(data[100:])).confusion
    assert list(counts) == ["high", "low"] and np.trace(counts) >= 45


def test_left_out_means_are_those_of_refits():
    data = sample()
    found = Member.of("y ~ z + w + g", data, [], {"groups": "subject"}).left_out
    for subject in range(3):
        own = data.subject == subject
        close(found[own], sflm("y ~ z + w + g", data[~own]).predict(data[own]))


def test_an_average_favours_the_true_model():
    data, new = sample(200), sample(9, seed=1)
    data.loc[3, "v"] = np.nan
    results = average(["y ~ v", "y ~ f(x) + s(z) + s(w)", "y ~ f(x) + z"], data)
    assert results.weights.sum() == pytest.approx(1) and results.weights.iloc[1] > 0.9
    with quietly():
        parts = pd.DataFrame({name: fit.predict(new) for name, fit in results.members.items()})
        close(results.predict(new), parts @ results.weights)
    with pytest.raises(SemifuncError, match="one response"):
        average(["y ~ z", "v ~ z"], data)


@cache
def tecator():
    meat = datasets.load_tecator()
    return auto("fat ~ absorbance", meat[:172]), meat[172:]


def test_auto_on_tecator_and_through_a_file(tmp_path):
    results, test = tecator()
    results.save(tmp_path / "model")
    loaded = semifunc.load(tmp_path / "model")
    close(loaded.get_prediction(test).summary_frame(), results.get_prediction(test).summary_frame())
    assert str(loaded.summary()) == str(results.summary())
    metrics = loaded.validate(test).metrics
    assert metrics["rmse"] < 0.5 and metrics["coverage"] > 0.85
    points, sizes = loaded.plot_components().axes[0].lines[0].get_data()
    assert 895 < points[np.argmax(sizes)] < 950  # fat absorbs near 930 nm
    plt.close("all")


def test_auto_withstands_wrong_references_and_names_them():
    data, new = sample(200).eval("y = y - sin(2 * 3.14159 * z) - w**2"), sample(300, seed=1)
    truth = new.signal - np.sin(2 * np.pi * new.z) - new.w**2
    clean = rmse(sflm("y ~ f(x)", data).predict(new), new.y - new.signal + truth)
    data.loc[:7, "y"] += 3 * data.y.std()
    results = auto("y ~ x", data)
    assert rmse(results.predict(new), new.y - new.signal + truth) < 1.08 * clean
    assert set(range(8)) <= set(results.outliers().index)


def test_intervals_widen_where_errors_are_larger():
    data = sample(900)
    level = matrix(data).mean(axis=1)
    data["y"] = 5 * level + 0.2 * np.exp(0.7 * level) * np.random.default_rng(1).normal(size=900)
    new = data[300:]
    found = auto("y ~ x", data[:300]).get_prediction(new).summary_frame()
    covered = new.y.between(found.obs_ci_lower, found.obs_ci_upper)
    widths = (found.obs_ci_upper - found.obs_ci_lower).groupby(found["mean"] > 5).mean()
    assert 0.9 < covered.mean() < 0.98 and widths[True] > 2 * widths[False]


def test_outliers_of_each_kind():
    data = sample(200)
    curves = matrix(data)
    curves[1] = 1 + 12 * np.cos(np.pi * GRID)
    curves[2, 10] += 6
    results = sflm(
        "y ~ s(z) + s(w) + f(x)", with_curves(data, curves).assign(y=data.y + 9 * (data.index == 0))
    )
    found = results.outliers()["reason"]
    assert found[0] == "residual" and "T2" in found[1] and "Q" in found[2] and len(found) < 8
    assert {"0", "1", "2"} <= {text.get_text() for text in results.plot_outliers().axes[0].texts}
    plt.close("all")


def test_several_responses_keep_their_own_rows(tmp_path):
    data = sample().rename(columns={"amount": "oil %"})
    data.loc[:9, "y"] = np.nan
    sflm('y + Q("oil %") ~ f(x) + s(z)', data).save(tmp_path / "model")
    results = semifunc.load(tmp_path / "model")
    assert [fit.nobs for fit in results.values()] == [110, 120]
    close(results.predict(data)["oil %"], sflm('Q("oil %") ~ f(x) + s(z)', data).fittedvalues)
    assert "oil %" in str(results.summary())


def test_axis_labels_and_titles():
    data = wide(sample()).rename(columns=lambda name: name + "nm" * name.startswith("x_"))
    results = sflm("y ~ f(x)", data)
    assert results.plot_components().axes[0].get_xlabel() == "t (nm)"
    ax = results.plot_components(xlabel="$wavelength", titles="Oil").axes[0]
    assert (ax.get_xlabel(), ax.get_title()) == ("$wavelength", "Oil")
    plt.close("all")


def test_scikit_learn_estimators():
    data = sample(240)
    curves, level = matrix(data), matrix(data)[:, :10].mean(axis=1)
    assert (
        clone(AutoRegressor())
        .fit(curves[:150], level[:150] ** 2)
        .score(curves[150:], level[150:] ** 2)
        > 0.9
    )
    for labels in (np.where(level > 1, "b", "a"), np.digitize(level, [0.5, 1.5])):
        classifier = clone(AutoClassifier()).fit(curves[:150], labels[:150])
        assert classifier.score(curves[150:], labels[150:]) > 0.85
        if len(classifier.classes_) > 2:
            found = classifier.results_.get_prediction(
                pd.DataFrame(curves).add_prefix("x")
            ).summary_frame()
            close(found["mean"], classifier.predict_proba(curves))


def test_an_average_shows_the_curves_of_its_lighter_members():
    data = datasets.simulate(200, seed=1)
    data["y"] = data["true_f"] + 8 * np.sin(6 * data["z"])
    results = average(["y ~ s(z)", "y ~ f(x)"], data)
    assert results.weights.idxmax() == "y ~ s(z)"
    assert [ax.get_title() for ax in results.plot_components().axes] == ["Where x matters"]
    assert results.novelty(data).equals(results.members["y ~ f(x)"].novelty(data))


def test_auto_takes_an_expression_with_two_values_for_classes():
    data = datasets.simulate(100, seed=1).assign(high=lambda table: table["y"] > 4)
    expected = auto("high ~ x", data).predict(data)
    assert np.allclose(auto("I(y > 4) ~ x", data).predict(data), expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_metric_leaves_the_noise_to_the_scale(seed):
    results = sflm("y ~ s(x) + s(z)", datasets.simulate(300, seed=seed), method="reml")
    assert results.edf["s(x)"] < 50 and results.scale == pytest.approx(1, abs=0.25)
