"""Each check where it should fire, on data that only looks so, and through each interface."""

import copy
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from samples import close, matrix, quietly, rmse, sample, wide, with_curves
from scipy.signal import lfilter

import semifunc
from benchmarks import look_alikes
from benchmarks.look_alikes import FAULTS, LOOK_ALIKES
from semifunc import SFLM, SemifuncError, SemifuncWarning, auto, curves, sflm
from semifunc.checks.far import is_conventional
from semifunc.sklearn import AutoRegressor, SFLMRegressor

UNSURE = {"twelve exact readings", "a mildly skewed response", "a rare analyte"}
"""Look-alikes on which a check often fires. The manual gives the cost."""


def cases(table, but=()):
    return [
        pytest.param(kind, case, id=name)
        for kind, named in table.items()
        for name, case in named.items()
        if name not in but
    ]


def fit(study, **options):
    with quietly():
        call = auto if study.uses_auto else sflm
        return call(f"y ~ {study.terms}", study.train, **study.options, **options)


def kinds(results):
    return [note.kind for note in results.notes]


def draw(table, kind, name):
    return table[kind][name](np.random.default_rng(1))


@pytest.mark.parametrize(("kind", "case"), cases(FAULTS))
def test_a_check_fires_on_its_fault(kind, case):
    assert kind in kinds(fit(case(np.random.default_rng(1))))


@pytest.mark.parametrize(("kind", "case"), cases(LOOK_ALIKES, UNSURE))
def test_a_look_alike_is_taken_as_given(kind, case):
    study = case(np.random.default_rng(1))
    checked, plain = fit(study), fit(study, checks=False)
    with quietly():
        close(checked.predict(study.new), plain.predict(study.new))
    if not study.uses_auto:
        close(checked.bse, plain.bse)


def spoilt_and_copied():
    data = sample(100)
    values = matrix(data)
    values[3, 7] = 9999999
    rows = with_curves(data, values).iloc[np.r_[:100, 20:60]]
    return rows.set_axis([f"r{n}" for n in range(140)])


def test_notes_have_a_kind_and_rows():
    data = spoilt_and_copied()
    data.loc["r9", "y"] = np.nan
    with pytest.warns(SemifuncWarning, match="far from all its others"):
        results = sflm("y ~ f(x)", data)
    for notes in (
        results.notes,
        copy.deepcopy(results).notes,
        pickle.loads(pickle.dumps(results)).notes,
    ):
        rows = {note.kind: list(note.rows) for note in notes}
        copies = list(data.index[np.r_[20:60, 100:140]])
        assert rows == {"far": ["r3"], "dropped": ["r9"], "gaps": ["r3"], "copies": copies}
        assert all(isinstance(note, str) for note in notes)


def test_a_file_keeps_the_kinds_and_only_the_rows_that_are_named(tmp_path):
    with quietly():
        results = sflm("y ~ f(x)", spoilt_and_copied())
    results.save(tmp_path / "model")
    notes = semifunc.load(tmp_path / "model").notes
    assert notes == results.notes and kinds(results) == [note.kind for note in notes]
    assert [list(note.rows) for note in notes] == [["r3"], [], []]
    assert b"r21" not in (tmp_path / "model").read_bytes()


@pytest.mark.parametrize(
    ("checks", "expected"),
    [(False, []), ([], []), (["copies"], ["copies"]), ("far", ["far", "gaps"])],
)
def test_checks_keeps_only_the_kinds_that_it_lists(checks, expected):
    data = spoilt_and_copied()
    with quietly():
        fits = [
            sflm("y ~ f(x)", data, checks=checks),
            SFLM.from_formula("y ~ f(x)", data, checks=checks).fit(),
            sflm("y + signal ~ f(x)", data, checks=checks)["signal"],
            semifunc.average(["y ~ f(x)"], data, checks=checks),
            SFLMRegressor(checks=checks).fit(data[["x"]], data.y).results_,
        ]
    assert [kinds(results) for results in fits] == [expected] * len(fits)


def test_validation_splits_copies_only_without_the_check():
    data = pd.concat([sample(40)] * 3, ignore_index=True)
    kept, split = (
        semifunc.cross_validate("y ~ s(x)", data, checks=on).rmse for on in (True, False)
    )
    assert split < kept / 2
    assert semifunc.compare(["y ~ s(x)"], data, checks=False).rmse.iloc[0] == pytest.approx(split)


def test_auto_without_checks_weighs_all_rows_alike():
    study = draw(FAULTS, "references", "references that are too high")
    assert set(range(8)) == set(next(n for n in fit(study).notes if n.kind == "references").rows)
    plain = AutoRegressor(checks=False).fit(study.train[["x"]], study.train.y).results_
    assert "references" not in kinds(plain)
    assert all(np.ptp(member._rows.weights) == 0 for member in plain.members.values())


@pytest.mark.parametrize(
    ("checks", "message"),
    [(["copy"], "Did you mean 'copies'"), (1, "True, False or"), (["references"], "Only auto")],
)
def test_wrong_checks_are_refused(checks, message):
    with pytest.raises(SemifuncError, match=message):
        sflm("y ~ z", sample(), checks=checks)


@pytest.mark.parametrize(
    ("kind", "name", "options", "added"),
    [
        ("copies", "a bootstrap resample", {"groups": False}, ""),
        ("replicates", "triplicate scans", {"groups": False}, ""),
        ("shared", "a large daily shock", {"groups": False}, ""),
        ("serial", "errors of correlation seven tenths", {}, " + ar1(t, rho=0)"),
        ("far", "a slip in a surface", {"checks": ["copies"]}, ""),
    ],
)
def test_a_notes_advice_undoes_the_change(kind, name, options, added):
    study = draw(FAULTS, kind, name)
    plain = fit(study, checks=False)
    study.terms += added
    close(fit(study, **options).conf_int(), plain.conf_int())


# Far values


@pytest.mark.parametrize("code", [-99, 999.9, -9999, 9998, 8888, 32767, -32768, 1e30, 9.96921e36])
def test_conventional_codes(code):
    assert is_conventional(code) and is_conventional(float(np.float32(code)))


@pytest.mark.parametrize("value", [9, 9.9, 0.999, 143.6, 500, 1000, 3000, 98, 1234567, 2.5e30])
def test_values_that_are_no_codes(value):
    assert not is_conventional(value)


def rainy():
    rng = np.random.default_rng(0)
    hours = look_alikes.rain(rng, 0, wet_days=1.0)
    return hours, hours.sum(axis=1) + rng.normal(0, 0.3, len(hours))


def test_a_storm_in_a_new_curve_is_used_and_flagged(tmp_path):
    hours, y = rainy()
    sflm("y ~ f(x)", {"x": hours, "y": y}).save(tmp_path / "model")
    model, storm = semifunc.load(tmp_path / "model"), hours[:1].copy()
    storm[0, 12] = 179.4
    with pytest.warns(SemifuncWarning, match="179.4 at .*, in row 0. They were used"):
        low, high = model.get_prediction({"x": storm}).conf_int(obs=True)[0]
    assert low < storm.sum() < high < 1.1 * storm.sum()
    with quietly():
        assert model.novelty({"x": storm}).x[0] > 3


def test_a_code_that_training_showed_is_missing_and_its_neighbours_are_not():
    hours, y = rainy()
    hours[[5, 50, 90], [2, 9, 20]] = 432.1
    with quietly():
        results, new = sflm("y ~ f(x)", {"x": hours, "y": y}), hours[[0, 0, 0]]
        new[:, 4] = 432.1, np.nan, 433.0
        coded, gappy, storm = results.predict({"x": new})
    assert coded == pytest.approx(gappy) and storm == pytest.approx(new[2].sum(), rel=0.05)


def test_without_checks_a_new_code_is_used():
    hours, y = rainy()
    results = sflm("y ~ f(x)", {"x": hours, "y": y}, checks=False)
    assert results.predict({"x": np.full((1, 24), 999)})[0] == pytest.approx(24 * 999, rel=0.05)


@pytest.mark.parametrize("term", ["f(x)", "f(np.log(x))", "s(x)", "f(x) + f(snv(x), label='a')"])
@pytest.mark.parametrize("layout", ["shared", "own grids", "dask"])
def test_codes_beside_real_far_values(layout, term):
    """The plateau stays, and the code is a gap, even where it breaks the transform."""
    rng, grid = np.random.default_rng(0), np.arange(24.0)
    values = rng.gamma(4, 0.03, (120, 24)) + 0.15
    values[::6, 3:7] = 11.0
    y, fits = np.log(values).sum(axis=1) + values.sum(axis=1) + rng.normal(0, 0.2, 120), []
    grids = list(grid + rng.uniform(-0.2, 0.2, (120, 1)))
    for code in -999, np.nan:
        values[[4, 40], [10, 15]] = code
        data = pd.DataFrame({"y": y, "x": curves(values, grid)})
        if layout == "own grids":
            data["x"] = curves(list(values), grids)
        with quietly():
            table = dd.from_pandas(wide(data, grid), 3) if layout == "dask" else data
            fits.append(sflm(f"y ~ {term}", table))
    assert [list(note.rows) for note in fits[0].notes if note.kind == "far"] == [[4, 40]]
    close(fits[0].fittedvalues, fits[1].fittedvalues, 0.02 if layout == "own grids" else 1e-5)


@pytest.mark.parametrize(
    "truth", [lambda z: np.sin(2 * np.pi * z), np.square], ids=["sine", "square"]
)
def test_no_cliff_as_one_scalar_moves_away(truth):
    rng, errors = np.random.default_rng(0), []
    bulk, noise = rng.random(199), rng.normal(0, 0.3, 200)
    for far in 4, 5, 6, 7, 8, 10:
        z, between = np.append(bulk, far), np.linspace(1, far, 30)
        with quietly():
            predicted = sflm("y ~ s(z)", {"z": z, "y": truth(z) + noise}).predict({"z": between})
        errors.append(rmse(predicted, truth(between)) / np.std(truth(between)))
    assert np.abs(np.diff(np.log(errors))).max() < 0.4 and max(errors) < 1.2


# Dependent rows


def test_dry_days_in_a_resample_stay_independent():
    study = draw(FAULTS, "copies", "a resample of rainy days")
    groups, is_dry = fit(study).dependence()["group"], matrix(study.train).sum(axis=1) == 0
    assert groups[is_dry].is_unique and not groups[~is_dry].is_unique
    with dask.config.set({"dataframe.convert-string": False}):
        study.train = dd.from_pandas(study.train, 3)
        assert fit(study).dependence()["group"].nunique() == groups.nunique()


@pytest.mark.parametrize("time", [77.1, 76.0, 5000.0], ids=["early", "tied", "mistyped"])
def test_one_time_out_of_step(time):
    y, t = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=200)), np.arange(200.0)
    even, moved = (sflm("y ~ s(t)", {"y": y, "t": own}) for own in (t, np.where(t == 77, time, t)))
    assert moved.shape["rho"] == pytest.approx(even.shape["rho"], abs=0.05)


def test_a_prediction_is_continuous_in_time_and_a_residual_keeps_its_error():
    y = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=300))
    results, times = sflm("y ~ ar1(t)", {"t": np.arange(300), "y": y}), np.arange(50.0, 250)
    at, after = (results.get_prediction({"t": times + step}).summary_frame() for step in (0, 1e-6))
    close(at, after, 0.01)
    assert rmse(at["mean"], y[50:250]) < 0.5
    close(results.resid, y - results.params["Intercept"])
    close(results.get_prediction().predicted_mean, results.fittedvalues)


def test_serial_errors_in_a_long_panel():
    rng, (meter, day) = np.random.default_rng(0), np.divmod(np.arange(20_000), 1_000)
    y = lfilter([1], [1, -0.6], rng.normal(size=(20, 1_000))).ravel() + np.sin(day / 200)
    results = sflm("y ~ s(day) + re(meter)", {"y": y, "day": day, "meter": meter})
    assert results.shape["rho"] == pytest.approx(0.6, abs=0.05)


def test_a_daily_shock_beside_a_series_for_each_meter():
    rng, (meter, day) = np.random.default_rng(0), np.divmod(np.arange(1_000), 100)
    heat = rng.uniform(5, 35, 100)[day]
    errors = (
        rng.normal(0, 3, 100)[day] + lfilter([1], [1, -0.7], rng.normal(size=(10, 100))).ravel()
    )
    data = {"y": 0.15 * (heat - 17) ** 2 + errors, "heat": heat, "meter": meter, "day": day}
    results = sflm("y ~ s(heat) + ar1(day, by=meter)", data)
    band = results.component("s(heat)", heat)
    truth = 0.15 * ((heat - 17) ** 2 - np.mean((heat - 17) ** 2))
    assert (
        results.edf["s(heat)"] < 12 and (np.abs(band.estimate - truth) < 2 * band.se).mean() > 0.8
    )


# Ranges and gaps


@pytest.mark.parametrize("term", ["f(x)", "f(x, domain=(604, 1585))"])
def test_one_wider_spectrum_leaves_the_others_dense(term):
    rng, centres = np.random.default_rng(0), np.linspace(700, 1500, 10)[:, None]
    amounts = rng.random((100, 10))
    grids = [np.arange(600, 1600 + 3000 * (n == 0), 8.0) + rng.uniform(-3, 3) for n in range(100)]
    values = [own @ np.exp(-(((t - centres) / 30) ** 2)) for own, t in zip(amounts, grids)]
    data = pd.DataFrame({"y": rng.normal(amounts[:, 4], 0.01), "x": curves(values, grids)})
    results = sflm(f"y ~ {term}", data[:60])
    assert results.validate(data[60:]).rmse < 0.02
    assert ("range" in kinds(results)) == (term == "f(x)")


def test_filling_keeps_the_variance_of_what_was_missing():
    from semifunc.transforms.components import Components

    rng = np.random.default_rng(0)
    values = rng.normal(size=(500, 8)).cumsum(axis=1)
    gappy = np.where(rng.random(values.shape) < [0, *[0.35] * 6, 0], np.nan, values)
    found = Components.of_incomplete(gappy, np.arange(8.0))
    smallest = np.linalg.eigvalsh(np.cov(values.T))[0]
    assert found.noise == pytest.approx(smallest, rel=0.3)


def test_short_gappy_curves_give_a_stable_beta():
    errors = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        values = look_alikes.waves(rng, 0, 12, 12) + rng.normal(0, 0.5, (400, 12))
        y, seen = 2 * values[:, 4] + rng.normal(0, 0.2, 400), values[:200].copy()
        seen[:, 1:-1][rng.random((200, 10)) < 0.35] = np.nan
        results = sflm("y ~ f(x)", {"y": y[:200], "x": seen})
        errors.append(rmse(results.predict({"x": values[200:]}), y[200:]))
    assert max(errors) < 0.7


def test_slips_that_differ_in_training_are_missing_in_new_curves_too(tmp_path):
    study = draw(FAULTS, "far", "spikes in new curves too")
    fit(study).save(tmp_path / "model")
    with pytest.warns(SemifuncWarning, match="training showed such values to be wrong"):
        predictions = semifunc.load(tmp_path / "model").predict(study.new)
    assert rmse(predictions, study.new["mean"]) < 0.05
