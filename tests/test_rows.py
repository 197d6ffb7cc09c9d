"""Indexes, missing values, categories, repeated rows and the caller's own objects."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from samples import GRID, close, fitted, inside, matrix, quietly, rmse, sample, wide, with_curves

from semifunc import SFLM, SemifuncError, SemifuncWarning, datasets, sflm

FORMULA = "y ~ f(x) + s(z)"


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(120) % 7),
        pd.Index(np.arange(120)[::-1]),
        pd.Index([f"r{row % 50}" for row in range(120)]),
        pd.MultiIndex.from_product([["b", "a"], np.arange(60) // 2]),
    ],
)
def test_rows_are_tracked_by_position(index):
    plain = sample()
    plain.loc[3, "z"] = np.nan
    data, formula = plain.set_axis(index), FORMULA + " + I(w * v) + C(g)"
    results, expected = (
        sflm(formula, data, weights=data.weight),
        sflm(formula, plain, weights="weight"),
    )
    close(results.resid, expected.resid)
    for output in results.resid, results.get_influence().summary_frame(), results.predict_terms():
        assert output.index.equals(index.delete(3))
    assert results.predict(data).index.equals(index)


@pytest.mark.parametrize("term", ["s(z)", "center(z)", "standardize(z)", "bs(z, df=4)"])
def test_incomplete_rows_are_dropped_and_counted(term):
    data = wide(sample())
    data.loc[0, "y"] = data.loc[1, "z"] = data.loc[2, "weight"] = data.loc[3, "g"] = np.nan
    data.loc[4, "x_0":] = data.loc[5, "w"] = np.nan
    data.loc[0, "g"] = "only here"
    formula = f"y ~ f(x) + {term} + g"
    results = sflm(formula, data, weights="weight")
    close(results.fittedvalues, sflm(formula, data[5:], weights="weight").fittedvalues)
    assert (results.nobs, results.n_dropped) == (115, 5)
    assert "Rows dropped: 5" in " ".join(results.summary().as_text().split())
    with pytest.raises(SemifuncError, match="missing"):
        sflm(formula, data, missing="raise")


@pytest.mark.parametrize(
    "term", ["I(v - v.mean())", "s(v / v.max())", "v.rank()", "np.cumsum(v)", "C(v > v.median())"]
)
def test_expressions_of_the_batch_are_refused(term):
    with pytest.raises(SemifuncError, match="other rows"):
        sflm(f"y ~ {term}", sample())


def test_callers_variable_does_not_replace_a_column():
    new = inside(sample(5))
    z = new.z  # noqa: F841
    with pytest.raises(SemifuncError, match="'Z'"):
        fitted("spline").predict(new.rename(columns={"z": "Z"}))


def test_callers_constants_are_frozen():
    shift, data = np.array([2.0]), sample()
    results = sflm("y ~ np.log(z + shift[0])", data)
    shift += 5
    close(results.predict(data), sflm("y ~ np.log(z + 2)", data).fittedvalues)


@pytest.mark.parametrize("kind", ["spline", "orders", "gaussian", "adaptive", "surface"])
def test_extrapolation_is_continuous_and_warns_once(kind):
    data = sample()
    new = data.iloc[[0] * 3].assign(z=data.z.max() + np.array([0, 1e-5, 0.5]))
    with pytest.warns(SemifuncWarning, match="z lies outside") as caught:
        found = fitted(kind).get_prediction(new)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    assert abs(found.predicted_mean[1] - found.predicted_mean[0]) < 1e-3
    assert found.se_mean[2] > found.se_mean[0]


@pytest.mark.parametrize("term", ["g", "C(g, Sum)", "g:z", "f(x, by=g)", "s(z, by=g)", "re(g)"])
def test_categories_in_new_rows(term):
    data = sample()
    results, some = sflm(f"y ~ {term}", data), data[data.g != "a"]
    reordered = some.assign(g=pd.Categorical(some.g, ["unused", "c", "b"]))
    close(results.predict(reordered), results.fittedvalues[some.index])
    if term == "re(g)":
        close(results.predict(some.assign(g="novel")), results.params["Intercept"])
    else:
        with pytest.raises(SemifuncError, match="novel"):
            results.predict(some.assign(g="novel"))


def test_weights_in_every_form():
    data = sample()
    expected = sflm(FORMULA, data, weights="weight")
    for weights in data.weight[::-1], data.weight.to_numpy(), list(data.weight), 1e6 * data.weight:
        results = sflm(FORMULA, data, weights=weights)
        close(results.fittedvalues, expected.fittedvalues)
        close(results.bse, expected.bse, 1e-5)
    zeroed = sflm(FORMULA, data, weights=data.weight * (data.index >= 10))
    close(zeroed.bse, sflm(FORMULA, data[10:], weights="weight").bse)


@pytest.mark.parametrize(
    "terms",
    [
        "s(z) + one",
        "s(z) + z",
        "s(z) + s(one)",
        "s(z, one)",
        "s(z) + f(flat)",
        "s(z) + v + I(2 * v)",
    ],
)
def test_what_is_not_identified_is_noted(terms):
    data = with_curves(sample().assign(one=3.0), np.tile(GRID, (120, 1)), name="flat")
    results = sflm(f"y ~ f(x) + {terms}", data)
    assert "not identified" in results.summary().as_text()
    assert rmse(results.fittedvalues, fitted("spline").fittedvalues) < 0.1
    assert not np.isfinite(results.bse.drop("Intercept")).any()
    assert results.plot_components().axes


@pytest.mark.parametrize("method", ["gcv", "reml"])
@pytest.mark.parametrize("seed", range(3))
def test_repeated_rows_do_not_interpolate(method, seed):
    data, new = datasets.simulate(70, seed=seed), datasets.simulate(500, seed=9)

    def error(rows):
        with quietly():
            return rmse(sflm(FORMULA, data.iloc[rows], method=method).predict(new), new.signal)

    resample = np.random.default_rng(seed).integers(70, size=70)
    assert error(resample) < 1.35 * error(np.unique(resample))
    assert error(np.arange(140) // 2) == pytest.approx(error(np.arange(70)), rel=0.05)


@pytest.mark.parametrize("family", [None, "binomial"])
@pytest.mark.parametrize("dtype", [bool, "boolean", object])
def test_boolean_response(family, dtype):
    data = sample()
    results = sflm("event ~ f(x)", data.assign(event=(data.event > 0).astype(dtype)), family=family)
    close(results.fittedvalues, sflm("event ~ f(x)", data, family=family).fittedvalues)


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("unit", ["s", "ns"])
def test_smooth_of_a_date(zone, unit):
    data = sample().eval("z = floor(365 * z)")
    days = (pd.Timestamp("2021-01-01") + pd.to_timedelta(data.z, unit="D")).dt.tz_localize(zone)
    dated = data.assign(day=days.dt.as_unit(unit))
    results = sflm("y ~ f(x) + s(day)", dated)
    close(results.predict(dated.assign(day=days)), sflm(FORMULA, data).fittedvalues, 1e-5)
    close(results.component("s(day)", days).estimate, results.predict_terms()["s(day)"])
    assert results.component("s(day)").day.dt.year.median() == 2021
    axis = results.plot_components("s(day)").axes[0].xaxis
    assert "Date" in type(axis.get_major_formatter()).__name__
    with pytest.raises(SemifuncError, match=r"s\(day\)"):
        sflm("y ~ day", dated)


@pytest.mark.parametrize(
    ("formula", "column", "value", "named"),
    [
        ("y ~ s(z)", "z", np.inf, "z"),
        ("y ~ z", "y", -np.inf, "y"),
        ("y ~ np.log(z)", "z", 0, r"np\.log\(z\)"),
        ("y ~ s(np.sqrt(z))", "z", -1, r"np\.sqrt\(z\)"),
        ("y ~ center(z)", "z", np.inf, "z"),
        ("y ~ bs(z, df=4)", "z", np.inf, "z"),
        ("y ~ center(np.log(z))", "z", 0, r"np\.log\(z\)"),
        ("y ~ offset(z)", "z", np.inf, "z"),
        ("y ~ f(x)", "x_0.5", np.inf, "x"),
    ],
)
def test_infinities_name_the_term_and_the_row(formula, column, value, named):
    data = wide(sample()).rename(index=lambda row: f"row{row}")
    results = sflm(formula, data)
    data.loc["row17", column] = value
    with pytest.raises(SemifuncError, match=f"{named}.*row17"):
        sflm(formula, data)
    if column != "y":
        with pytest.raises(SemifuncError, match=f"{named}.*row17"):
            results.predict(data)


@pytest.mark.parametrize("n", [100, 6000])
@pytest.mark.parametrize("layout", [wide, lambda frame: frame.assign(x=list(matrix(frame)))])
def test_callers_frame_is_independent_of_the_results(n, layout):
    data, untouched = layout(sample(n)), layout(sample(n))
    results = sflm(FORMULA, data, weights="weight")
    pd.testing.assert_frame_equal(data, untouched)
    data.loc[:, data.select_dtypes(float).columns] = 0.0
    if "x" in data:
        data.x[0][:] = 0
    data.index += 1
    expected = sflm(FORMULA, untouched, weights="weight")
    pd.testing.assert_series_equal(results.resid, expected.resid)
    close(results.get_influence().summary_frame(), expected.get_influence().summary_frame())


def test_editing_outputs_leaves_the_results_alone():
    results = sflm(FORMULA, sample())

    def outputs():
        return [results.params, results.edf, results.fittedvalues, results.term_tests()]

    for output in outputs():
        output.iloc[:] = 0.0
    assert all((output != 0).any(axis=None) for output in outputs())


def test_a_model_can_be_fitted_twice():
    model = SFLM.from_formula(FORMULA, sample())
    close(model.fit(method="reml").edf, sflm(FORMULA, sample(), method="reml").edf)
    close(model.fit().edf, fitted("spline").edf)


@pytest.mark.parametrize("name", ["C", "Q", "I", "np", "f", "s", "weights", "response", "count"])
def test_column_names_shadow_nothing(name):
    data, formula = sample(), "y ~ f(x) + s(z) + C(g) + I(w**2) + np.exp(Q('w')) + {}"
    results = sflm(formula.format(name), data.rename(columns={"v": name}))
    close(results.fittedvalues, sflm(formula.format("v"), data).fittedvalues)


@pytest.mark.parametrize("kind", ["time", "timedelta"])
def test_smooth_of_a_time_of_day(kind):
    data = sample().eval("z = floor(1440 * z) / 60")
    times = pd.to_timedelta((60 * data.z).round(), unit="min")
    timed = data.assign(z=(pd.Timestamp(0) + times).dt.time if kind == "time" else times)
    results, expected = (sflm("y ~ s(z, period=24)", frame) for frame in (timed, data))
    close(results.predict(timed), expected.fittedvalues, 1e-5)


def test_one_row_as_a_series():
    close(fitted("by").predict(wide(sample()).iloc[7]), fitted("by").fittedvalues[7:8])
    close(fitted("by").predict(sample().iloc[7]), fitted("by").fittedvalues[7:8])


@pytest.mark.parametrize("term", ["C(subject)", "re(subject)"])
def test_whole_levels_that_became_floats(term):
    data = sample().eval("y = y + subject")
    results = sflm(f"y ~ {term}", data)
    close(
        results.predict(data.assign(subject=data.subject.shift().shift(-1)))[:-1],
        results.fittedvalues[:-1],
    )


def test_a_dropped_fit_frees_its_rows_at_once():
    gc.disable()
    try:
        table = weakref.ref(sflm("y ~ f(x) + s(z)", sample())._rows.table)
        assert table() is None
    finally:
        gc.enable()
