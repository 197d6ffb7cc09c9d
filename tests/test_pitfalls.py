"""Inputs that could easily give a wrong or misleading result in silence."""

import datetime
import io
import pickle
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import matplotlib
import numpy as np
import pandas as pd
import patsy
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import threadpoolctl
from samples import GRID, close, draw_curves, matrix, quietly, rmse, sample, wide, with_curves
from scipy import stats
from scipy.integrate import trapezoid
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from semifunc import SFLM, SemifuncError, SemifuncWarning, cross_validate, curves, load, sflm
from semifunc.sklearn import SFLMRegressor

ZONE = "Europe/Berlin"


def reopened(results, folder, functions=None):
    results.save(folder / "model")
    return load(folder / "model", functions)


def walks(rows, points, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, points)).cumsum(axis=1)


def noise(count, size=1.0, seed=99):
    return np.random.default_rng(seed).normal(0, size, count)


# Values


@pytest.mark.parametrize("codes", [[-999], [1e9], [999, 9999999, -9999]], ids=str)
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ s(z)", None),
        ("y ~ s(z, w)", None),
        ("y ~ s(z, kernel='gaussian')", None),
        ("y ~ s(z, kernel='polynomial')", None),
        ("y ~ s(z, kernel='adaptive')", None),
        ("y ~ s(z, by=g)", None),
        ("event ~ s(z)", "binomial"),
        ("counts ~ s(z)", "poisson"),
    ],
)
def test_far_values_leave_the_other_rows_alone(formula, family, codes, tmp_path):
    data = sample(400).rename(index="r{}".format)
    data.iloc[: len(codes), data.columns.get_loc("z")] = codes
    rest = data[len(codes) :]
    results, clean = (sflm(formula, rows, family=family) for rows in (data, rest))
    errors = clean.get_prediction().se_mean
    assert rmse((results.fittedvalues[rest.index] - clean.fittedvalues) / errors, 0) < 0.35
    assert any("far from" in note and "'r0'" in note for note in results.notes)
    assert results.component(results.edf.index[0]).z.between(0, 1).all()
    close(reopened(results, tmp_path).predict(rest[rest.z.between(0.1, 0.9)]).iloc[0],
          results.fittedvalues[rest.z.between(0.1, 0.9).idxmax()])  # fmt: skip


@pytest.mark.parametrize("rows", [150, 6000])
@pytest.mark.parametrize("code", [-9999, 1e7])
def test_a_code_within_a_curve_is_a_gap(rows, code):
    data = sample(rows)
    spoilt, gappy = matrix(data), matrix(data)
    spoilt[[7, 70], [3, 12]], gappy[[7, 70], [3, 12]] = code, np.nan
    with pytest.warns(SemifuncWarning, match="far from all its others.*rows 7, 70"):
        results = sflm("y ~ f(x) + s(z)", with_curves(data, spoilt))
    close(results.fittedvalues, sflm("y ~ f(x) + s(z)", with_curves(data, gappy)).fittedvalues)


@pytest.mark.parametrize("cells", [[3], range(4, 14), slice(None)], ids=str)
@pytest.mark.parametrize("layout", ["same grid", "finer grid", "own grids"])
@pytest.mark.parametrize("term", ["f(x)", "s(x)", "f(snv(x))", "f(x, gaps='stretch')"])
def test_a_code_within_a_new_curve_is_a_gap(term, layout, cells, tmp_path):
    grid, values = np.linspace(0, 1, 40), walks(120, 40)
    data = pd.DataFrame({"y": values[:, 5] + noise(120), "x": curves(values, grid)})
    results, points = reopened(sflm(f"y ~ {term}", data), tmp_path), [grid] * 4
    if layout != "same grid":
        points = [np.linspace(0, 1, 55 + row * (layout == "own grids")) for row in range(4)]

    def with_cells(code):
        rows = [np.interp(own, grid, curve) for own, curve in zip(points, values)]
        rows[2][cells] = code
        return pd.DataFrame({"x": curves(rows, points)})

    with pytest.warns(SemifuncWarning, match="far from all training values.*9999999.*row 2"):
        found = results.predict(with_cells(9999999))
    np.testing.assert_allclose(found, results.predict(with_cells(np.nan)))


def test_a_larger_new_curve_is_no_slip():
    grid, rng = np.linspace(0, 1, 200), np.random.default_rng(0)
    values = np.exp(-(((grid - rng.uniform(0.4, 0.6, (80, 1))) / 0.02) ** 2))
    data = pd.DataFrame({"y": values @ grid + noise(80, 0.01), "x": curves(values, grid)})
    results = sflm("y ~ f(snv(x))", data)
    close(results.predict({"x": curves(30 * values, grid)}), results.fittedvalues, 1e-6)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("daytime", [0, 1])
def test_a_peak_that_few_rows_have(daytime, lazy):
    t = np.linspace(0, 1, 60)
    values = daytime * walks(50_000, 60) * (t < 0.5)
    values[:25] += np.outer(np.linspace(2, 5, 25), np.exp(-(((t - 0.8) / 0.04) ** 2)) * (t > 0.6))
    signal = values @ np.sin(14 * t) / 5
    data = pd.DataFrame(values, columns=[f"x_{n}" for n in range(60)])
    data["y"] = signal + noise(50_000, 0.1)
    results = sflm("y ~ f(x)", dd.from_pandas(data, npartitions=3) if lazy else data)
    assert rmse(results.predict(data[:25]), signal[:25]) < 0.1


@pytest.mark.parametrize("term", ["s(z, by=g)", "s(z, by=g, kernel='matern')", "f(x, by=g)"])
@pytest.mark.parametrize("level", ["a", "c"])
def test_a_level_whose_input_is_constant(term, level):
    data = sample(240)
    own, values = data.g == level, matrix(data)
    values[own] = values[0]
    data = with_curves(data.assign(z=data.z.mask(own, 0.3)), values)
    results = sflm(f"y ~ {term}", data)
    label = f"{term[:3]}):g[{level}]"
    assert np.isnan(results.term_tests().pvalue[label]) and np.isfinite(results.bse).all()
    assert results.term_tests().pvalue.notna().sum() == 2
    assert any(note.startswith(f"{label} is not identified") for note in results.notes)
    assert np.isinf(results.component(label).se).all()
    close(results.fittedvalues[own], data.y[own].mean())
    close(results.get_prediction(data[own]).se_mean, (results.scale / own.sum()) ** 0.5, 1e-3)


@pytest.mark.parametrize("kernel", ["spline", "adaptive", "matern"])
@pytest.mark.parametrize("degree", [0, 1])
def test_curves_without_a_level_or_a_slope(degree, kernel, tmp_path):
    t, values = np.linspace(0, 1, 80), walks(300, 80)
    powers = np.vander(t, degree + 1)
    values = (values - values @ np.linalg.pinv(powers).T @ powers.T).round(5)
    beta = np.cos(2 * np.pi * t)
    data = {"x": curves(values, t), "y": values @ beta / 79 + noise(300, 0.1)}
    results = reopened(sflm(f"y ~ f(x, kernel={kernel!r})", data), tmp_path)
    band = results.component("f(x)", t)
    assert rmse(band.estimate, beta) < 0.15 and band.se.median() < 0.2
    assert ((band.lower < beta) & (beta < band.upper)).mean() > 0.85
    assert "not identified" in results.plot_components().axes[0].get_title()
    by_hand = results.params["Intercept"] + trapezoid(values * band.estimate.to_numpy(), t)
    close(by_hand, results.predict(data))


def test_a_wild_training_curve_is_judged_as_left_out():
    data = sample(90)
    values = matrix(data)
    values[0] = 1 + 2 * noise(21)
    spoilt = with_curves(data, values)
    results, as_new = sflm("y ~ f(x)", spoilt), sflm("y ~ f(x)", data[1:]).novelty(spoilt[:1]).x[0]
    for scores in results.novelty().x, results.novelty(spoilt).x:
        assert as_new / 2 < scores[0] < 2 * as_new and (scores > 1).mean() < 0.12


def test_a_stay_of_one_point_counts_and_the_plot_shows_the_support():
    data, lengths = sample(120), 1 + np.arange(120) % 21
    values = np.where(np.arange(21) < lengths[:, None], matrix(data), np.nan)
    results = sflm("y ~ f(x, gaps='outside')", with_curves(data, values))
    first = results.coefficients("f(x)").iloc[0] * values[lengths == 1, 0]
    close(results.predict_terms()["f(x)"][lengths == 1], first)
    assert first.std() > 0
    counts = results.plot_components().axes[1].lines[0].get_ydata()
    close(counts, (~np.isnan(values)).sum(axis=0))


# Grids and times


@pytest.mark.parametrize(
    ("options", "hours"),
    [
        ("domain=('22:00', '03:00'), period=24", [0, 1, 2, 3, 22, 23]),
        ("domain=('23:00', '03:00')", [0, 1, 2, 3, 23]),
        ("domain=(22, 27), period=24", [0, 1, 2, 3, 22, 23]),
        ("domain=(0, 20), period=24", list(range(21))),
    ],
)
def test_windows_on_a_cycle(options, hours):
    values = pd.DataFrame(noise((150, 24)), columns=[f"{hour}:00" for hour in range(24)])
    ends = [3, hours[4]] if len(hours) < 9 else [0, 20]
    y = values.iloc[:, hours].sum(axis=1) - values.iloc[:, ends].sum(axis=1) / 2
    results = sflm(f"y ~ f(x, {options})", {"x": values, "y": y + noise(150, 0.01, 1)})
    assert list(results.coefficients("f(x)").index) == hours
    close(results.component("f(x)", hours).estimate, np.ones(len(hours)), 0.01)


@pytest.mark.parametrize("layout", ["wide", "column"])
@pytest.mark.parametrize("digits", [2, 0])
def test_exports_rounded_differently_share_a_grid(digits, layout):
    t = np.linspace(400.1234, 499.4321, 21)
    data = sample(grid=t)
    halves = [(data[:50], t), (data[50:], t.round(digits))]
    if layout == "wide":
        joined = pd.concat(wide(half, grid) for half, grid in halves)
    else:
        joined = pd.concat(with_curves(half, matrix(half), grid) for half, grid in halves)
    results, expected = sflm("y ~ f(x)", joined), sflm("y ~ f(x)", data)
    assert results.term_info("f(x)").grid_size == 21
    close(results.fittedvalues, expected.fittedvalues, 0.01)
    close(results.predict(joined[:50]), results.fittedvalues[:50], 0.01)


def test_new_grids_a_little_short_or_in_other_units():
    t = np.linspace(1000, 2000, 21)
    data = sample(grid=t)
    results, short = sflm("y ~ f(x)", data), np.linspace(1005, 1995, 21)
    close(
        results.predict(sample(grid=t).pipe(with_curves, matrix(data), short)),
        results.fittedvalues,
        0.02,
    )
    for grid, advice in (t / 1000, r"1000 \* t"), (1e7 / t, r"1e\+07 / t"):
        with pytest.raises(SemifuncError, match=f"other units.*{advice}"):
            results.predict(with_curves(data, matrix(data), grid))


@pytest.mark.parametrize(
    "layout", ["%Y%m%d", "%Y.%m.%d", "%Y-%m-%d", "%Y_%m_%d", "%y%m%d", "%d%m%Y"]
)
def test_dates_in_headers(layout):
    days, data = pd.date_range("2020-11-25", periods=21), sample()
    frame = pd.DataFrame(matrix(data), columns="x_" + days.strftime(layout)).assign(y=data.y)
    results = sflm("y ~ f(x)", frame)
    assert list(results.coefficients("f(x)").index) == list(days)
    close(results.predict(frame), sflm("y ~ f(x)", data).fittedvalues)
    if layout == "%Y.%m.%d":
        with pytest.raises(SemifuncError, match="Name the curve 'x'"):
            sflm("y ~ f(x_2020)", frame)


@pytest.mark.parametrize("kept", [slice(0, 30), slice(None, None, 7)], ids=["half", "coarse"])
@pytest.mark.parametrize("term", ["f(x)", "f(x, deriv=1) + f(x, label='level')"])
def test_intervals_allow_for_what_a_new_curve_lacks(term, kept, tmp_path):
    t, values = np.arange(50.0), walks(1300, 50)
    y = values[:, 36:40].mean(axis=1) + noise(1300, 0.2)
    results = reopened(sflm(f"y ~ {term}", {"y": y[:300], "x": curves(values[:300], t)}), tmp_path)
    gappy = np.full((1000, 50), np.nan)
    gappy[:, kept] = values[300:, kept]
    new = curves(values[300:, kept], t[kept]) if kept.step else curves(gappy, t)
    limits = results.get_prediction({"x": new}).conf_int(obs=True)
    assert 0.91 < np.mean((limits[:, 0] < y[300:]) & (y[300:] < limits[:, 1])) < 0.985
    close(results.get_prediction({"x": new[:1]}).conf_int(obs=True), limits[:1])


def test_times_run_on_their_own_clock(tmp_path):
    stamps = pd.Series(pd.date_range("2023-03-10", periods=900, freq="h", tz=ZONE))
    data = pd.DataFrame({"ts": stamps, "y": np.cos(stamps.dt.hour * np.pi / 6) + noise(900, 0.05)})
    formula = "y ~ s(ts, period=1) + I(ts.dt.hour > 11)"
    results = reopened(sflm(formula, data), tmp_path)
    expected = sflm(formula, data.assign(ts=stamps.dt.tz_localize(None))).fittedvalues
    for same in stamps, stamps.dt.tz_convert("Asia/Tokyo"), stamps.dt.tz_localize(None):
        close(results.predict(data.assign(ts=same)), expected)
    assert results.component("s(ts)").ts[0] == pd.Timestamp("2023-03-10")
    as_text = sflm("y ~ s(ts, period=1)", data.assign(ts=stamps.astype(str)))
    close(as_text.fittedvalues, sflm("y ~ s(ts, period=1)", data).fittedvalues)


def test_a_grid_across_a_change_of_the_clocks(tmp_path):
    stamps, data = pd.date_range("2023-10-28 20:00", periods=21, freq="h", tz=ZONE), sample()
    with_curves(data, matrix(data), stamps).to_parquet(tmp_path / "table")
    results = sflm("y ~ f(x)", pd.read_parquet(tmp_path / "table"))
    assert "2023-10-28T20:00:00 to 2023-10-29T15:00:00" in results.summary().as_text()
    other = with_curves(data, matrix(data), stamps.tz_convert("UTC"))
    close(reopened(results, tmp_path).predict(other), results.fittedvalues)


def test_dates_are_drawn_from_matplotlibs_epoch(monkeypatch):
    monkeypatch.setattr(matplotlib.dates, "_epoch", "0000-12-31T00:00:00")
    data = sample().assign(day=pd.date_range("2021-01-01", periods=120))
    ax = sflm("signal ~ s(day)", data).plot_components().axes[0]
    assert matplotlib.dates.num2date(ax.lines[0].get_xdata()[0]).year == 2021


# Types

DAYS = pd.Series(pd.date_range("2021-03-01", periods=12))
FORMS = {
    "number": [pd.Series(range(12)), pd.Series(range(12)).astype(str), pd.Series(range(12)) * 1.0],
    "padded": [pd.Series(range(12)).map("{:03}".format), pd.Series(range(12))],
    "date": [DAYS, DAYS.dt.date, DAYS.dt.strftime("%Y-%m-%d")],
}


@pytest.mark.parametrize("term", ["re(id)", "C(id)"])
@pytest.mark.parametrize("forms", FORMS.values(), ids=FORMS)
def test_ids_match_across_types(forms, term):
    data = sample().eval("y = y + subject")
    tables = [data.assign(id=form[data.subject].array) for form in forms]
    for training in tables:
        results = sflm(f"y ~ {term}", training)
        for new in tables:
            close(results.predict(new), results.fittedvalues)
            if term == "re(id)":
                close(results.component(term, new.id).estimate, results.predict_terms()[term])
    mixed = pd.concat(
        [tables[0][:60].astype({"id": object}), tables[1][60:].astype({"id": object})]
    )
    close(sflm(f"y ~ {term}", mixed).fittedvalues, results.fittedvalues, 1e-5)


def test_ids_that_could_be_either_level_are_refused():
    results = sflm("y ~ re(id)", sample().assign(id=["7", "007", "8"] * 40))
    for value, cause in (7, "'007' or '7'"), (2.0**60, "too large"):
        with pytest.raises(SemifuncError, match=cause):
            results.predict({"id": [value]})


def test_object_ids_under_dask():
    data = sample().eval("y = y + subject")[["y", "subject"]]
    data["id"] = [datetime.date(2020, 1, 1 + number) for number in data.subject]
    results = sflm("y ~ re(id)", dd.from_pandas(data, npartitions=2))
    close(results.predict(data), sflm("y ~ re(id)", data).fittedvalues, 1e-5)


def test_categories_keep_their_librarys_order():
    data = sample().sort_values("event", ascending=False)[["z", "event"]]
    labels = pl.DataFrame({"z": data.z.to_numpy(), "o": np.where(data.event, "yes", "no")})
    ordered = pd.Categorical.from_codes(data.event, ["well", "ill"], ordered=True)
    stored = io.BytesIO(data.assign(o=ordered).to_parquet())
    expected = sflm("event ~ z", data, family="binomial").params
    for table, sign in [
        (labels.cast({"o": pl.Categorical}), 1),
        (labels.cast({"o": pl.Enum(["yes", "no"])}), -1),
        (pd.read_parquet(stored, dtype_backend="pyarrow"), 1),
    ]:
        close(sflm("o ~ z", table, family="binomial").params, sign * expected)


def test_large_ids_with_a_null_stay_apart():
    ids = [None, *(2**60 + np.arange(1, 120) % 6).tolist()]
    results = sflm("y ~ re(id)", pa.table({"y": sample().y.to_numpy(), "id": ids}))
    assert results.component("re(id)").id.tolist() == [2**60 + n for n in range(6)]


def test_curves_through_other_tables(tmp_path):
    data = sample()[["y", "x", "subject"]]
    data.to_parquet(tmp_path / "a")
    pl.read_parquet(tmp_path / "a").write_parquet(tmp_path / "b")
    lazy = dd.from_pandas(data, npartitions=2)
    lazy.to_parquet(tmp_path / "c")
    for table in (
        {"y": data.y, "x": pd.DataFrame(matrix(data), columns=GRID)},
        {"y": data.y, "x": pd.DataFrame(matrix(data))},
        pl.read_parquet(tmp_path / "a"),
        pd.read_parquet(tmp_path / "b"),
        dd.read_parquet(tmp_path / "c"),
        lazy.merge(dd.from_pandas(pd.DataFrame({"subject": range(12)}), 2), on="subject"),
    ):
        close(sflm("y ~ f(x)", table).predict(data), sflm("y ~ f(x)", data).fittedvalues, 1e-5)


def test_unused_levels_stay_as_in_patsy():
    term = "C(g, levels=['c', 'unseen', 'a', 'b'])"
    results, expected = sflm(f"y ~ {term}", sample()), smf.ols(f"y ~ {term}", sample()).fit()
    assert list(results.params.index) == list(expected.params.index)
    close(results.params, expected.params)
    with pytest.raises(SemifuncError, match="unseen"):
        results.predict({"g": ["unseen"]})
    absent = sflm("y ~ C(g, levels=['unseen', 'a', 'b', 'c'])", sample())
    assert len(absent.params) == 4 and absent.bse[1:].isna().all()


@pytest.mark.parametrize(
    "coding",
    [
        patsy.Treatment("b"),
        patsy.Sum,
        [[1, 0], [0, 1], [0, 0]],
        patsy.ContrastMatrix(np.eye(3, 2), "ab"),
    ],
)
def test_a_contrast_in_a_variable(coding, tmp_path):
    results, expected = sflm("y ~ C(g, coding)", sample()), smf.ols("y ~ C(g, coding)", sample())
    close(results.params, expected.fit().params)
    for other in reopened(results, tmp_path), pickle.loads(pickle.dumps(results)):
        close(other.predict(sample()), results.fittedvalues)
    model = SFLM.from_formula("y ~ C(g, coding)", dd.from_pandas(sample()[["y", "g"]], 2))
    close(pickle.loads(pickle.dumps(model)).fit().params, results.params)


def test_bins_of_time_across_a_clock_change_are_saved(tmp_path):
    data = sample().assign(ts=pd.date_range("2023-03-24", periods=120, freq="h", tz=ZONE))
    data["spell"] = pd.cut(data.ts, 3)
    results = sflm("y ~ spell", data)
    close(reopened(results, tmp_path).predict(data), results.fittedvalues)


def test_regression_splines_go_on_in_straight_lines():
    results = sflm("y ~ bs(z, df=5)", sample())
    top = sample().z.max()
    steps = np.diff(results.predict({"z": top + np.arange(-1, 4) * 1e-4}))
    close(steps, steps[-1], 0.01)
    assert cross_validate("y ~ bs(z, df=5)", sample()).predictions.notna().all()


def test_an_oversized_spline_is_refused_before_any_work(monkeypatch):
    monkeypatch.setattr(patsy.splines.BS, "memorize_chunk", None)
    with pytest.raises(SemifuncError, match="2,001 columns"):
        sflm("y ~ bs(z, df=2001)", sample())


# Statistics


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("counts", sm.families.Poisson()),
        ("event", sm.families.Binomial(sm.families.links.CLogLog())),
        ("amount", sm.families.Gamma(sm.families.links.Log())),
    ],
)
def test_the_null_model_keeps_the_offset(response, family):
    data = sample()
    results = sflm(f"{response} ~ z + offset(v)", data, family=family)
    close(
        results.null_deviance,
        smf.glm(f"{response} ~ 1", data, family=family, offset=data.v).fit().deviance,
    )


def test_likelihood_of_grouped_rows_is_binomial():
    data = sample()
    results = sflm("share ~ signal", data, family="binomial", weights="trials")
    hits = (data.share * data.trials).round()
    close(results.llf, stats.binom.logpmf(hits, data.trials, results.fittedvalues).sum())


@pytest.mark.parametrize("mean", [0.5, 20])
@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_aic_with_an_estimated_scale_can_be_compared(family, mean):
    preferred = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        data = {"g": rng.integers(8, size=300), "z": rng.normal(size=300), "n": np.full(300, 50)}
        rate = mean * np.exp(data["z"] / 2) * rng.gamma(0.7, 1 / 0.7, 300)
        data["y"] = (
            rng.poisson(rate) if family == "poisson" else rng.binomial(50, rate / (rate + 50)) / 50
        )
        options = {"family": family, "weights": "n" if family == "binomial" else None}
        none, true, more = (sflm(f"y ~ {t}", data, **options).aic for t in ("1", "z", "z + C(g)"))
        preferred.append([true < none, more < true])
    assert np.mean(preferred, axis=0)[0] > 0.85 and np.mean(preferred, axis=0)[1] < 0.25


def test_proportions_without_trials_get_a_scale():
    data = sample()
    expected = smf.glm("share ~ z", data, family=sm.families.Binomial()).fit(scale="X2")
    close(sflm("share ~ z", data, family="binomial").bse, expected.bse, 1e-4)


def test_dispersion_has_no_cliff():
    shares = np.random.default_rng(0).binomial(40, 0.5, 150) / 40 - 0.5
    options = {"family": "binomial", "weights": np.full(150, 40)}
    fits = [sflm("y ~ 1", {"y": 0.5 + k * shares}, **options) for k in np.linspace(1, 1.6, 61)]
    scales = np.array([fit.scale for fit in fits])
    assert scales[0] == 1 and np.diff(scales).max() < 0.08
    close(scales[-1], np.sum(fits[-1].resid_pearson ** 2) / 149)


class Gosset(sm.families.links.CDFLink):
    def __init__(self):
        super().__init__(stats.t(3))


@pytest.mark.parametrize(
    "link", [sm.families.links.CDFLink(), sm.families.links.CDFLink(stats.laplace), Gosset()]
)
def test_links_are_fitted_as_given(link, tmp_path):
    family, data = sm.families.Binomial(link, check_link=False), sample()
    results = sflm("event ~ signal", data, family=family)
    close(results.params, smf.glm("event ~ signal", data, family=family).fit().params, 1e-3)
    opened = reopened(results, tmp_path, {type(link).__name__: link})
    close(opened.predict(data), results.fittedvalues)


def test_chi_squared_tests_can_be_reported():
    results = sflm("event ~ f(x, lam=1e9) + s(z, lam=1e9)", sample(300), family="binomial")
    tests = results.term_tests()
    close(tests.df, [2, 1], 1e-4)
    close(stats.chi2.sf(tests.statistic, tests.df), tests.pvalue, 1e-4)
    assert "df    Chi2" in results.summary().as_text()


def test_bands_of_a_chosen_dimension_allow_for_truncation():
    covered, beta = [], 3 * np.exp(-(((GRID - 0.3) / 0.2) ** 2))
    for seed in range(20):
        values = draw_curves(np.random.default_rng(seed), 80)
        data = {"x": values, "y": trapezoid(values * beta, GRID) + noise(80, 1.5, seed + 50)}
        band = sflm("y ~ proj(x, basis='pca')", data).component("proj(x)", GRID)
        covered.append((band.lower < beta) & (beta < band.upper))
    assert np.mean(covered) > 0.9


@pytest.mark.parametrize("term", ["f(x)", "f(x, deriv=2)", "proj(x, deriv=1)"])
def test_coefficients_reproduce_the_prediction(term):
    results = sflm(f"y ~ {term}", sample())
    weights = results.coefficients(results.edf.index[0])
    close(results.params["Intercept"] + matrix(sample()) @ weights, results.fittedvalues)


def test_a_wavelet_that_is_only_nearly_orthogonal_is_refused():
    with pytest.raises(SemifuncError, match="not an orthogonal"):
        sflm("y ~ proj(x, basis='wavelet', wavelet='dmey')", sample())


# Libraries


def test_partitions_whose_order_changes_between_passes():
    data = wide(sample(300))
    lazy = dd.from_pandas(data, npartitions=3).map_partitions(lambda part: part.sample(frac=1))
    results, expected = (sflm("y ~ f(x) + s(z)", table) for table in (lazy, data))
    close(results.resid.sort_index(), expected.resid, 1e-5)
    close(results.aic, expected.aic)
    for found in lambda fit: fit.get_influence().summary_frame(), lambda fit: fit.predict_terms():
        close(found(results).sort_index(), found(expected), 1e-4)


@pytest.mark.filterwarnings("ignore:X .* feature names")
def test_scikit_learn_goes_by_position_when_names_are_lacking():
    data = sample()
    named = data[["z", "w", "v"]].set_axis(["x1", "x2", "x3"], axis=1)
    for first, second in (named, named.to_numpy()), (named.to_numpy(), named):
        estimator = SFLMRegressor("x1 + x2").fit(first, data.y)
        close(estimator.predict(second), estimator.predict(first))


@pytest.mark.parametrize("splitter", [KFold(4), GroupKFold(4), StratifiedKFold(4), None])
def test_folds_are_the_splitters_own(splitter):
    data = sample().assign(subject=lambda frame: frame.subject.astype(str))
    data.loc[:24, "z"] = np.nan
    groups = data.subject if isinstance(splitter, GroupKFold) else None
    repeated = [(np.r_[:80, 30:60, 30:40], np.r_[80:120])]
    folds = list(splitter.split(data, data.event, groups)) if splitter else repeated
    expected = pd.Series(np.nan, data.index)
    for train, test in folds:
        expected.iloc[test] = sflm("event ~ z", data.iloc[train]).predict(data.iloc[test])
    found = cross_validate("event ~ z", data, splitter or folds, groups).predictions
    pd.testing.assert_series_equal(found, expected)


def test_fits_in_threads_leave_no_trace():
    def threads():
        return [
            pool["num_threads"]
            for pool in threadpoolctl.threadpool_info()
            if pool["user_api"] == "blas"
        ]

    def work(seed):
        time.sleep(0.002 * seed)
        return cross_validate("counts ~ f(x) + s(z)", sample(seed=seed), 3, family="poisson").rmse

    with threadpoolctl.threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = threads(), list(warnings.filters), warnings.showwarning
        assert all(pool.map(work, range(8))) and threading.active_count() > 1
        assert (threads(), warnings.filters, warnings.showwarning) == before
        with threadpoolctl.threadpool_limits(1):
            assert set(threads()) == {1}


def test_edits_after_from_formula_do_not_reach_the_fit(monkeypatch):
    monkeypatch.setattr("semifunc.data.sources.COPY_LIMIT_BYTES", 0)
    data = sample(2500)
    values = matrix(data)
    frame = pd.DataFrame(values, columns=[f"x_{n}" for n in range(21)], copy=False)
    frame["y"] = data.y
    model, expected = SFLM.from_formula("y ~ f(x)", frame), sflm("y ~ f(x)", frame).fittedvalues
    values[:] = 0
    with quietly():
        close(model.fit().fittedvalues, expected)


def test_a_slip_in_a_new_curve_is_named():
    data, new = sample(), sample(5, seed=1)
    results, values = sflm("y ~ f(snv(x))", data), matrix(new)
    close(results.predict(with_curves(new, values * 1e4)), results.predict(new))
    values[3, 4] = 9999999
    with pytest.warns(SemifuncWarning, match="9999999 at 0.2, in row 3"):
        results.predict(with_curves(new, values))


def test_a_surface_is_not_taken_for_the_term_that_shares_its_label():
    data = sample()
    plain, surface = (sflm(f"y ~ {term}", data) for term in ("f(x)", "f(x, along=z)"))
    with pytest.raises(SemifuncError, match="another kind"):
        surface.nested_test(plain)
    both = sflm("y ~ f(x) + f(x, along=z, label='added')", data)
    assert list(both.nested_test(plain).index) == ["added", "pvalue"]
    assert "0 to 1, 21 points" in str(sflm("y ~ af(x)", data).summary())
