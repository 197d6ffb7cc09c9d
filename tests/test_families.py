"""The further families, against stored results of mgcv and survival, and against statsmodels."""

import json
from functools import cache
from pathlib import Path

import dask
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from samples import close, quietly, sample
from sklearn.model_selection import cross_val_score

import semifunc
from semifunc import SemifuncError, sflm
from semifunc.families import Cox, Quantile
from semifunc.sklearn import SFLMClassifier, SFLMRegressor

FOLDER = Path(__file__).parent / "reference"
STORED = json.loads((FOLDER / "families.json").read_text())
DATA = pd.read_csv(FOLDER / "data.csv").join(pd.read_csv(FOLDER / "families.csv"))
RESPONSES = {name: name for name in STORED["fits"]} | {"t": "t_", "cox": "Surv(time, event)"}
CASES = {name: (response, name) for name, response in RESPONSES.items()} | {
    "cox": (RESPONSES["cox"], Cox(ties="breslow")),  # as in mgcv
    "quantile": ("y_gaussian", Quantile(0.75)),
    "cbind": ("cbind(ordinal, 3 - ordinal)", "binomial"),
}


@cache
def fit(name, terms="f(x) + s(z) + group", **options):
    response, family = CASES[name]
    with quietly():
        return sflm(f"{response} ~ {terms}", DATA, family=family, **options)


@pytest.mark.parametrize("name", STORED["fits"])
def test_agrees_with_mgcv_at_fixed_smoothing(name):
    stored = STORED["fits"][name]
    curve, smooth = np.array(STORED["multipliers"]) / len(DATA) / stored["scale"]
    results = fit(name, f"f(x, lam={curve}, rank='full') + s(z, lam={smooth}) + v")
    theirs = np.array(stored["predictor"])
    ours = results.contrast(DATA, DATA.iloc[:1])["estimate"].to_numpy()
    assert np.abs((ours - (theirs - theirs[0])) / stored["se"]).max() < 0.1
    close(results.params.filter(regex="^v"), stored["v"], 0.01)
    close(results.bse.filter(regex="^v"), stored["v_se"], 0.02)
    assert results.llf == pytest.approx(stored["llf"], abs=0.3)
    assert results.edf_total == pytest.approx(stored["edf"], abs=0.1)
    shape = {
        "t": stored["shape"][::-1],
        "tweedie": [stored["scale"], *stored["shape"]],
        "ordinal": np.add(stored["shape"], 1),  # its first cut is at -1
    }.get(name, stored["shape"])
    np.testing.assert_allclose(results.shape, shape, rtol=0.02)


def test_cox_agrees_with_coxph():
    stored, results = STORED["coxph"], fit("cox", "v + z + strata(group)")
    for name in ("params", "bse", "llf"):
        close(getattr(results, name), stored[name], 1e-4)
    for name, table in results.survival_bands(DATA.iloc[:1], [5, 15, 30]).items():
        close(table.iloc[0], stored[name], 1e-4)
    close(results.validate(DATA).metrics["concordance"], stored["concordance"], 1e-5)
    close(results.proportional_hazards_test()["statistic"], stored["trends"], 0.05)
    close(fit("cox", "v + z + strata(group)", groups="id").bse, stored["clustered"], 0.05)


def test_cox_finds_hazards_that_cross():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"arm": np.arange(400) % 2, "event": True})
    data["time"] = rng.weibull(1 + 2 * data["arm"])
    assert sflm("Surv(time, event) ~ arm", data).proportional_hazards_test().pvalue["arm"] < 1e-6


def test_cox_counts_the_events_of_all_complete_rows(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"time": rng.exponential(size=3000), "v": rng.normal(size=3000)})
    data["event"], data.loc[:299, "v"] = np.arange(3000) % 3 == 0, np.nan
    sflm("Surv(time, event) ~ v", data).save(tmp_path / "model")
    assert "900 events" in str(semifunc.load(tmp_path / "model").summary())


def test_cox_leverages_and_survival_are_in_range():
    results = fit("cox")
    assert results.get_influence().hat_matrix_diag.max() < 1
    curves = results.survival(DATA, [0, 5, 20, 40]).to_numpy()
    assert (curves[:, 0] == 1).all() and (np.diff(curves) < 0).all()


def test_unpenalised_fits_agree_with_statsmodels():
    theirs = sm.MNLogit(DATA["multinomial"], sm.add_constant(DATA[["v", "z"]])).fit(disp=0)
    ours = fit("multinomial", "v + z")
    close(ours.predict(DATA), theirs.predict(), 1e-5)
    close(ours.bse, theirs.bse.T.to_numpy().ravel(), 1e-4)
    theirs = smf.quantreg("y_gaussian ~ v + z", DATA).fit(0.75)
    assert (np.abs(fit("quantile", "v + z").params - theirs.params) < theirs.bse / 2).all()


def test_cbind_is_shares_with_trials():
    shares = sflm(
        "I(ordinal / 3) ~ f(x) + s(z) + group", DATA, family="binomial", weights=[3] * 240
    )
    close(fit("cbind").fittedvalues, shares.fittedvalues, 1e-4)
    close(fit("cbind").aic, shares.aic, 1e-5)


def test_a_quantile_follows_the_spread():
    data = sample(6000)
    data["y"] = data.signal + (0.2 + 1.5 * data.v) * np.random.default_rng(1).normal(size=6000)
    results, new = (
        sflm("y ~ f(x) + s(z) + s(w) + s(v)", data[:2000], family=Quantile(0.9)),
        data[2000:],
    )
    with quietly():
        assert (new.y <= results.predict(new)).groupby(new.v > 0.5).mean().between(0.87, 0.93).all()


@pytest.mark.parametrize("name", ["t", "beta", "tweedie", "quantile"])
def test_weights_are_relative_where_the_shape_sets_the_scale(name):
    close(fit(name, weights=(50,) * 240).conf_int(), fit(name).conf_int(), 1e-4)


def test_t_ignores_wild_responses():
    data = sample(300)
    clean = sflm("y ~ f(x) + s(z)", data).fittedvalues
    data.loc[:11, "y"] += 50
    assert np.abs(sflm("y ~ f(x) + s(z)", data, family="t").fittedvalues - clean).mean() < 0.1


@pytest.mark.parametrize("name", ["ordinal", "multinomial"])
def test_classes_keep_their_labels_and_order(name):
    labels = ["none", "mild", "bad", "worst"][: DATA[name].max() + 1]
    data = DATA.assign(y=pd.Categorical.from_codes(DATA[name], labels))
    chances = sflm("y ~ f(x) + s(z) + group", data, family=name).predict(data)
    assert list(chances) == labels
    close(chances, fit(name).fittedvalues)
    close(chances.sum(axis=1), 1)


@pytest.mark.parametrize("name", CASES)
def test_errors_of_means_match_posterior_draws(name):
    new = DATA.iloc[:5]
    draws = fit(name).posterior_draws(new, 4000, seed=0).to_numpy().reshape(5, -1, 4000)
    close(draws.std(axis=2).ravel(), fit(name).get_prediction(new).se_mean.ravel(), 0.15)


@pytest.mark.parametrize("name", CASES)
def test_saving_and_figures(name, tmp_path):
    results = fit(name, "f(x) + te(z, v) + re(id)")
    results.save(tmp_path / "model")
    loaded = semifunc.load(tmp_path / "model")
    assert str(loaded.summary()) == str(results.summary())
    close(loaded.get_prediction(DATA).se_mean, results.get_prediction().se_mean)
    close(loaded.linearity_tests(), results.linearity_tests())
    assert len(results.plot_diagnostics().axes) >= 4
    assert len(loaded.plot_components().axes) >= 3
    assert loaded.validate(DATA).plot().axes
    plt.close("all")


@pytest.mark.parametrize("name", CASES)
def test_dask_with_groups(name):
    with dask.config.set({"dataframe.convert-string": False}):
        table = dd.from_pandas(DATA, 3)
    results, options = fit(name, groups="id"), {"family": CASES[name][1], "groups": "id"}
    if name == "cox":
        with pytest.raises(SemifuncError, match="in memory"):
            sflm(results.formula, table, **options)
        return
    spread = sflm(results.formula, table, **options)
    close(spread.predict(table).compute(), results.fittedvalues, 2e-3)
    close(spread.bse, results.bse, 0.01)


@pytest.mark.parametrize(
    ("name", "measure"),
    [("ordinal", "log_loss"), ("cox", "concordance"), ("quantile", "pinball"), ("negbin", "rmse")],
)
def test_compare_prefers_the_true_model(name, measure):
    response, family = CASES[name]
    table = semifunc.compare(
        [f"{response} ~ v", f"{response} ~ f(x) + s(z)"], DATA, 3, family=family
    )
    assert (table[measure].diff().iloc[1] > 0) == (measure == "concordance")


def test_scikit_learn():
    assert (
        cross_val_score(SFLMClassifier("f(x) + s(z)"), DATA, DATA["multinomial"], cv=3).min() > 0.5
    )
    cox = SFLMRegressor("f(x) + s(z) + group", family="cox").fit(DATA, DATA[["time", "event"]])
    close(cox.predict(DATA), sflm(fit("cox").formula, DATA).fittedvalues)
    assert cox.score(DATA, DATA[["time", "event"]]) > 0.65


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("Surv(time, event + 1) ~ v", None, "status == 2"),
        ("Surv(time) ~ v", None, "two columns"),
        ("Surv(time, event) ~ v", "poisson", 'family="cox"'),
        ("time ~ v", "cox", "Surv"),
        ("time ~ v + strata(group)", None, "Surv"),
        ("cbind(ordinal, 2 - ordinal) ~ v", "binomial", "not negative"),
        ("negbin ~ v", "beta", "between 0 and 1"),
        ("t_ ~ v", "tweedie", "zero or positive"),
        ("t_ ~ v", "multinomial", "classes"),
    ],
)
def test_refusals(formula, family, message):
    with pytest.raises(SemifuncError, match=message):
        sflm(formula, DATA, family=family)


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_the_null_deviance_of_classes_keeps_the_offset(family):
    data = sample(200).assign(grade=lambda rows: np.digitize(rows.y, [-0.5, 1]))
    full, null = (sflm(f"grade ~ {z} + offset(v)", data, family=family) for z in "z1")
    close(full.null_deviance, null.deviance, 1e-6)


def test_errors_of_ordinal_chances_match_draws():
    data = sample(1500).assign(grade=lambda rows: np.digitize(rows.y, [-0.5, 0.5, 1.5]))
    results, new = sflm("grade ~ z + w", data, family="ordinal"), data[:4]
    draws = results.posterior_draws(new, 4000, seed=0).T.groupby("class").std().T
    np.testing.assert_allclose(results.get_prediction(new).se_mean, draws, rtol=0.06)
