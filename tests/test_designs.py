"""Nested groups, combined strata, times written as digits, and advice that can be followed."""

import re

import numpy as np
import pandas as pd
import pytest
from samples import close, sample
from sklearn.model_selection import GroupKFold
from statsmodels.duration.hazard_regression import PHReg

import semifunc
from semifunc import SemifuncError, sflm


def schools(seed=0):
    """Twelve schools, each with the rooms 1 to 3, of eight pupils."""
    rng, room = np.random.default_rng(seed), np.arange(288) // 8
    y = 2 * rng.normal(size=12)[room // 3] + rng.normal(size=36)[room] + rng.normal(size=288)
    columns = {"school": room // 3 + 1, "room": room % 3 + 1, "own": room, "y": y}
    return pd.DataFrame(columns).assign(z=rng.normal(size=288))


def test_nested_effects_are_those_of_the_analysis_of_variance():
    data = schools()
    rooms = data.y.to_numpy().reshape(12, 3, 8)
    within = rooms.var(axis=2, ddof=1).mean()
    between_rooms = rooms.mean(axis=2).var(axis=1, ddof=1).mean()
    between_schools = rooms.mean(axis=(1, 2)).var(ddof=1)
    expected = [between_schools - between_rooms / 3, between_rooms - within / 8]
    for terms in "re(school/room)", "re(school) + re(school / room)":
        found = sflm(f"y ~ {terms}", data).variance_components()
        assert list(found.index) == ["re(school)", "re(school/room)"]
        close(found["sd"] ** 2, expected, 1e-3)


def test_nested_levels_in_new_rows_and_in_a_file(tmp_path):
    data = schools()
    by_hand = sflm("y ~ z + re(school) + re(own)", data)
    sflm("y ~ z + re(school/room)", data).save(tmp_path / "model")
    results = semifunc.load(tmp_path / "model")
    new = pd.DataFrame({"school": [2, 2, 99], "room": [1, 9, 1], "own": [3, 99, 98], "z": 0.0})
    for rows in new, new.astype({"room": str, "school": float}):
        close(results.predict(rows), by_hand.predict(new), 1e-5)
    expected = by_hand.component("re(own)", at=[3])["estimate"]
    for at in (2, 1), [(2, 1)], new[:1]:
        close(results.component("re(school/room)", at=at)["estimate"], expected, 1e-4)


@pytest.mark.parametrize(
    "strata", ["strata(g, high)", "strata(g) + strata(high)", "strata(g/high)"]
)
def test_strata_of_several_columns(strata):
    data = sample().assign(high=lambda rows: rows.w > 0.5)
    results = sflm(f"Surv(amount, event) ~ z + v + {strata}", data)
    both = data.g + data.high.astype(str)
    expected = PHReg(data.amount, data[["z", "v"]], data.event, strata=both.to_numpy()).fit()
    close(results.params, expected.params, 1e-4)
    by_hand = sflm("Surv(amount, event) ~ z + v + strata(both)", data.assign(both=both))
    close(results.survival(data[:9], [0.8]), by_hand.survival(data.assign(both=both)[:9], [0.8]))


@pytest.mark.parametrize(
    ("terms", "advice"),
    [
        ("re(school * room)", "school/room"),
        ("re(school + room)", "school/room"),
        ("re(school:room)", r"re\(a/b\)"),
        ("(1 | school/room)", r"re\(a/b\)"),
        ("z + cluster(school)", 'groups="id"'),
        ("z + frailty(school)", r"re\(id\)"),
        ("ns(z, 3)", r"s\(\)"),
        *((lag, "as a column") for lag in ("y.shift(1)", "s(z.diff())", "center(y.shift(1))")),
        ("z.rolling(7).mean()", "as a column"),
    ],
)
def test_advice(terms, advice):
    with pytest.raises(SemifuncError, match=advice):
        sflm(f"y ~ {terms}", schools())


def test_advice_on_a_lag_can_be_followed():
    data = schools()
    with pytest.raises(SemifuncError) as caught:
        sflm("y ~ y.shift(1)", data)
    exec(re.search(r'data\["lagged.*?\(1\)', str(caught.value))[0], {"data": data})
    close(sflm("y ~ lagged", data).params[::-1], np.polyfit(data.y[:-1], data.y[1:], 1))


@pytest.mark.parametrize(
    ("keyword", "advice"),
    [("cov_kwds", 'groups="id"'), ("offset", r"offset\(v\)"), ("strata", "survey")],
)
def test_advice_on_others_keywords(keyword, advice):
    with pytest.raises(TypeError, match=advice):
        sflm("y ~ z", schools(), **{keyword: "school"})


@pytest.mark.parametrize(
    ("layout", "step", "kind"),
    [("%Y%m%d", "7D", int), ("%Y%m%d", "7D", str), ("%Y%m", "MS", float), ("%Y.%m", "MS", float)],
)
def test_dates_as_digits_in_a_cycle(layout, step, kind):
    dates = pd.date_range("2011-01-01", periods=150, freq=step)
    season = np.sin(2 * np.pi * dates.day_of_year / 365.25)
    data = sample(150).assign(day=dates.strftime(layout).astype(kind), y=season)
    data["y"] += np.random.default_rng(0).normal(0, 0.1, 150)
    for term in "ar1(day)", "te(z, day, period=[None, 365.25])", "s(day, period=365.25)":
        with pytest.raises(SemifuncError, match="dates written as numbers") as caught:
            sflm(f"y ~ {term}", data)
    remedy = re.search(r"pd\.to_datetime\(.*?format='.*?'\)", str(caught.value))[0]
    data["day"] = eval(remedy, {"pd": pd, "data": data})
    assert sflm("y ~ s(day, period=365.25)", data).scale < 0.015


def test_times_of_day_as_digits_in_a_cycle():
    half_hours = np.arange(144) % 48
    data = sample(144).assign(clock=half_hours // 2 * 100 + half_hours % 2 * 30, h=half_hours / 2)
    with pytest.raises(SemifuncError, match="times of day") as caught:
        sflm("y ~ s(clock, period=24)", data)
    remedy = re.search(r"I\(.*?\)", str(caught.value))[0]
    found, expected = (sflm(f"y ~ s({time}, period=24)", data) for time in (remedy, "h"))
    close(found.fittedvalues, expected.fittedvalues)


@pytest.mark.parametrize(
    "values",
    [
        np.arange(60) + 1961,  # years
        np.arange(60) + 200_101,  # a counter that begins like a month
        np.arange(60) * 86_400 + 1_600_000_000,  # seconds since 1970
        np.arange(60) * 100,  # hundreds
        np.arange(60) / 12 + 2001,  # decimal years
        np.arange(60) % 28 + 20_210_101,  # days of one month, whose distances are right
    ],
)
def test_numbers_that_only_look_like_dates(values):
    assert sflm("y ~ s(t, period=7)", sample(60).assign(t=values)).nobs == 60


def test_sampling_units_that_are_numbered_within_strata():
    data = schools().eval("unit = room % 2 + 1").eval("both = 10 * school + unit")
    with pytest.raises(SemifuncError, match=r'groups=\["stratum", "unit"\]'):
        sflm("y ~ z", data, groups="unit")
    with pytest.warns(semifunc.SemifuncWarning, match="numbered within strata"):
        sflm("y ~ z", data, groups="room", sampling_weights=data.unit)
    expected = sflm("y ~ z", data, groups="both")
    for groups in ["school", "unit"], data[["school", "unit"]].to_numpy(), data[["school", "unit"]]:
        close(sflm("y ~ z", data, groups=groups).bse, expected.bse)
    for cv in 3, GroupKFold(3):
        found, by_hand = (semifunc.cross_validate("y ~ z", data, cv, g) for g in (groups, "both"))
        close(found.predictions, by_hand.predictions)
    parts = pytest.importorskip("dask.dataframe").from_pandas(data, 2)
    close(sflm("y ~ z", parts, groups=["school", "unit"]).bse, expected.bse)


@pytest.mark.parametrize(
    ("kind", "advice"), [("HC3", '"robust"'), ("cluster", 'groups="id"'), ("HAC", r"ar1\(t\)")]
)
def test_advice_on_statsmodels_covariances(kind, advice):
    with pytest.raises(SemifuncError, match=advice):
        sflm("y ~ z", schools(), cov_type=kind)


@pytest.mark.parametrize(
    "response",
    [
        "time=amount, event=event",
        "event=event, time=amount",
        "amount, event=event",
        "event, time=amount",
    ],
)
def test_survival_response_by_keywords(response):
    expected = PHReg(sample().amount, sample()[["z"]], sample().event).fit()
    close(sflm(f"Surv({response}) ~ z", sample()).params, expected.params, 1e-4)
