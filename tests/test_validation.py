"""`cross_validate` and `compare`."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from samples import close, matrix, quietly, rmse, sample, with_curves
from scipy.signal import lfilter
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit

from semifunc import SemifuncError, SemifuncWarning, compare, cross_validate, load, sflm

FORMULA = "y ~ f(x) + s(z)"


@pytest.mark.parametrize(
    ("response", "options"),
    [("y", {}), ("y", {"weights": "weight", "method": "reml"}), ("event", {"family": "binomial"})],
)
def test_against_fits_by_hand(response, options):
    data, formula = sample(150), f"{response} ~ f(x) + s(z) + center(w)"
    curves, expected = matrix(data), np.zeros(150)
    curves[::5, 4] = np.nan
    data = with_curves(data, curves).set_axis(np.arange(150) % 9)
    for train, test in KFold(3).split(data):
        with quietly():
            expected[test] = sflm(formula, data.iloc[train], **options).predict(data.iloc[test])
    for cv in KFold(3), list(KFold(3).split(data)):
        found = cross_validate(formula, data, cv=cv, **options)
        close(found.predictions, expected)
        close(found.rmse, rmse(expected, data[response]))
        assert found.predictions.index.equals(data.index)


def test_folds_are_shuffled_with_a_fixed_seed():
    data = sample().sort_values("y")
    assert cross_validate(FORMULA, data).rmse == cross_validate(FORMULA, data).rmse < 0.55


@pytest.mark.parametrize("cv", [4, GroupKFold(4)])
def test_groups_stay_together(cv):
    data = sample().eval("y = y / 100 + subject")
    assert cross_validate("y ~ re(subject)", data).rmse < 0.1
    assert cross_validate("y ~ re(subject)", data, cv, groups="subject").rmse > 3


@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_splitter_that_ignores_the_groups_is_refused():
    with pytest.raises(SemifuncError, match="GroupKFold"):
        cross_validate(FORMULA, sample(), KFold(3), groups="subject")


def test_rows_held_out_never_or_twice():
    data = sample()
    assert cross_validate(FORMULA, data, TimeSeriesSplit(2)).predictions.isna().sum() == 40
    repeated = cross_validate("y ~ z", data, RepeatedKFold(n_splits=3, n_repeats=2, random_state=0))
    close(repeated.rmse, np.sqrt(np.mean(repeated.fold_rmse**2)))


def test_callers_variables_reach_the_folds():
    power = 2  # noqa: F841
    data = sample()
    close(cross_validate("y ~ I(z**power)", data).rmse, cross_validate("y ~ I(z**2)", data).rmse)


def test_compare_uses_the_same_rows_and_folds():
    data, formulas = sample(), ["y ~ z", FORMULA, FORMULA + " + s(w)"]
    data.loc[:9, "w"] = np.nan
    table = compare(formulas, data)
    assert list(table.index) == formulas
    assert table.rmse.is_monotonic_decreasing
    whole = sflm(FORMULA, data[10:])
    expected = [110, whole.edf_total, whole.gcv, whole.aic, cross_validate(FORMULA, data[10:]).rmse]
    np.testing.assert_allclose(table.loc[FORMULA, ["nobs", "edf", "gcv", "aic", "rmse"]], expected)
    assert list(compare({"line": "y ~ z"}, data).index) == ["line"]
    assert cross_validate(formulas[2], data).predictions.isna().sum() == 10


def test_warnings_of_the_folds_come_once():
    with pytest.warns(SemifuncWarning, match="separated") as caught:
        cross_validate("I(z > 0.5) ~ z", sample(), family="binomial")
    assert [warning.filename for warning in caught] == [__file__]


def test_a_row_of_a_rare_level_goes_without_a_prediction():
    data = sample()
    data.loc[7, "g"] = "holiday"
    for terms in "g + z", "s(z, by=g)", "z:g":
        found = cross_validate(f"y ~ {terms}", data, KFold(3))
        assert list(np.flatnonzero(found.predictions.isna())) == [7]
    assert "row 7 " in str(found.summary())
    table = compare(["y ~ z", "y ~ g + z"], data, KFold(3))
    errors = (cross_validate("y ~ z", data, KFold(3)).predictions - data.y).drop(7)
    close(table.rmse.iloc[0], rmse(errors, 0))
    with pytest.raises(SemifuncError, match=r"use re\(g\)"):
        cross_validate("y ~ g", data, 2, groups="g")


def test_time_order_in_a_panel_and_among_replicates():
    data = sample().assign(meter=np.arange(120) % 10, day=np.arange(120) // 10)
    found = cross_validate("y ~ z", data, 1, groups="meter", time="day").predictions
    close(found[60:], smf.ols("y ~ z", data[:60]).fit().predict(data[60:]))
    assert found[:60].isna().all()
    data["cohort"] = data.meter + 10 * (data.day // 4)  # three, each of ten meters for four days
    found = cross_validate("y ~ z", data, 5, groups="cohort", time="day").predictions
    close(found[100:], smf.ols("y ~ z", data[:100]).fit().predict(data[100:]))
    data["batch"] = (data.index + 4) // 8
    found = cross_validate("y ~ z", data, 1, groups="batch", time=data.index).predictions
    assert found.notna().groupby(data.batch).nunique().max() == 1


def unequal(rows=400):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"z": rng.uniform(0, 40, rows)}).eval("w = (20 + 5 * z) ** -2")
    return data.assign(y=data.z + rng.normal(0, data.w**-0.5))


def test_new_rows_bring_their_weights(tmp_path):
    train, test = unequal()[:200], unequal()[200:]
    wls = smf.wls("y ~ z", train, weights=train.w).fit().get_prediction(test, weights=test.w)
    limits = wls.conf_int(obs=True)
    covered = np.mean((limits[:, 0] <= test.y) & (test.y <= limits[:, 1]))
    sflm("y ~ z", train, weights="w").save(tmp_path / "model")
    for results in load(tmp_path / "model"), sflm("y ~ z", train, weights=train["w"]):
        close(results.get_prediction(test).conf_int(obs=True), limits)
        close(results.validate(test).metrics["coverage"], covered)
    for weights in "w", unequal().w.to_numpy():
        folds = [(np.arange(200), np.arange(200, 400))]
        close(
            cross_validate("y ~ z", unequal(), folds, weights=weights).metrics["coverage"], covered
        )


def test_weights_of_new_rows_scale_their_serial_error_too():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"t": np.arange(4000), "w": rng.choice([0.01, 1], 4000)})
    data["y"] = lfilter([0.7], [1, -0.7], rng.normal(size=4000)) / np.sqrt(data.w)
    results = sflm("y ~ ar1(t)", data[:1000], weights="w")
    for _, new in data[1100:].groupby("w"):
        assert 0.92 < results.validate(new).metrics["coverage"] < 0.98


def test_new_rows_without_their_weights():
    data = unequal()
    results, new = sflm("y ~ z", data, weights="w"), data.drop(columns="w")
    close(results.get_prediction(new).conf_int(), results.get_prediction(data).conf_int())
    with pytest.warns(SemifuncWarning, match="lack the fit's weights, 'w'"):
        results.get_prediction(new).conf_int(obs=True)
    assert "coverage" not in results.validate(new).metrics
    assert "coverage" not in sflm("y ~ z", data, weights=2 * data.w).validate(data).metrics
    some = data.assign(w=data.w.where(data.index >= 200, 0))
    assert (
        results.validate(some).metrics["coverage"]
        == results.validate(data[200:]).metrics["coverage"]
    )


@pytest.mark.parametrize(
    ("formula", "family", "change", "message"),
    [
        ("Surv(amount, event) ~ z", None, "event = event + 1", "status == 2"),
        ("Surv(amount, event) ~ z", None, "amount = amount - 1", "negative"),
        ("event ~ z", "binomial", "event = event + 1", "0/1"),
        ("counts ~ z", "poisson", "counts = counts - 99", "negative"),
        ("cbind(counts, trials) ~ z", "binomial", "counts = counts / 7", "whole"),
    ],
)
def test_validation_checks_a_response_as_the_fit_does(formula, family, change, message):
    results = sflm(formula, sample(), family=family)
    with pytest.raises(SemifuncError, match=message):
        results.validate(sample().eval(change))
    assert len(results.validate(sample().query("event == 1")[:1]).predictions) == 1
