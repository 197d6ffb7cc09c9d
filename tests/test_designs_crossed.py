"""Groups and weights beside random effects, survival curves, comparisons and new counts."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from samples import close, quietly
from scipy import stats
from scipy.special import expit
from statsmodels.stats.anova import anova_lm

from semifunc import SemifuncError, sflm


def subjects(seed, spread=1.0):
    rng, subject = np.random.default_rng(seed), np.arange(300) // 5
    y = rng.normal(spread * rng.normal(size=60)[subject])
    columns = {"a": rng.normal(size=300), "w": rng.lognormal(size=300)}
    return pd.DataFrame({"id": subject, "site": subject // 3, "y": y, **columns})


@pytest.mark.parametrize("groups", ["id", "site"])
def test_groups_leave_the_variance_of_levels_within_them(groups):
    data = subjects(0)
    results, mixed = (
        sflm("y ~ a + re(id)", data, groups=groups),
        smf.mixedlm("y ~ a", data, groups="id").fit(),
    )
    found = results.variance_components().iloc[0, 0]
    assert found == pytest.approx(mixed.cov_re.iloc[0, 0] ** 0.5, rel=0.02)
    widths = [
        np.ptp(fit.get_prediction(data.assign(id=-1)).conf_int(obs=True), axis=1).mean()
        for fit in (results, sflm("y ~ a + re(id)", data))
    ]
    assert widths[0] == pytest.approx(widths[1], rel=0.1)


def test_sampling_weights_keep_the_level_of_a_random_effects_test():
    fits = (sflm("y ~ re(id)", subjects(seed, 0.0), sampling_weights="w") for seed in range(40))
    assert sum(fit.term_tests().pvalue.iloc[0] < 0.05 for fit in fits) <= 5
    assert sflm("y ~ re(id)", subjects(0), sampling_weights="w").term_tests().pvalue.iloc[0] < 1e-4


@pytest.mark.parametrize("design", [{"groups": "id"}, {"sampling_weights": "w"}])
def test_anova_lm_is_refused_under_a_design_and_its_advice_works(design):
    smaller, larger = (sflm(formula, subjects(0), **design) for formula in ("y ~ 1", "y ~ a"))
    with pytest.raises(SemifuncError, match="nested_test"):
        anova_lm(smaller, larger)
    assert larger.nested_test(smaller)["pvalue"] == pytest.approx(larger.pvalues["a"], abs=0.02)


def test_copies_in_groups_do_not_narrow_a_survival_band():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.normal(size=200), "t": rng.exponential(size=200), "e": True})
    copied = pd.concat([data] * 5).reset_index(names="id")
    once, five_times = (
        fit.survival_bands({"a": [0.0]}, [0.3, 1, 2])
        for fit in (sflm("Surv(t, e) ~ a", data), sflm("Surv(t, e) ~ a", copied, groups="id"))
    )
    widths = [(band["upper"] - band["lower"]).to_numpy() for band in (once, five_times)]
    np.testing.assert_allclose(*widths, rtol=0.08)


def covered(results, new, observed):
    low, high = results.get_prediction(new).conf_int(obs=True).T
    return np.mean((low <= observed) & (observed <= high)), high - low


def proportions(seed, spread):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=600)
    hits = rng.binomial(100, expit(rng.normal(a, spread)))
    return pd.DataFrame({"a": a, "hits": hits, "trials": 100, "share": hits / 100})


def test_limits_for_overdispersed_proportions():
    results = sflm("share ~ a", proportions(0, 0.7), family="binomial", weights="trials")
    new = proportions(1, 0.7)
    assert 0.92 < covered(results, new, new.share)[0] < 0.98


def test_cbind_takes_the_trials_of_new_rows():
    data, new = proportions(0, 0.0), proportions(1, 0.0)
    bound = sflm("cbind(hits, trials - hits) ~ a", data, family="binomial")
    weighted = sflm("share ~ a", data, family="binomial", weights="trials")
    close(covered(bound, new, new.share)[1], covered(weighted, new, new.share)[1])
    assert np.median(covered(bound, new[["a"]], new.share)[1]) == 1


def test_limits_for_a_rate_are_those_of_its_count():
    rng = np.random.default_rng(0)
    exposure = rng.choice([10, 100, 2000], 600)
    data = pd.DataFrame({"rate": rng.poisson(2 * exposure) / exposure, "exposure": exposure})
    results = sflm("rate ~ 1", data, family="poisson", weights="exposure")
    expected = np.subtract(*stats.poisson.interval(0.95, 2 * exposure)[::-1]) / exposure
    np.testing.assert_allclose(covered(results, data, data.rate)[1], expected, rtol=0.12)


def test_a_year_and_its_day_are_refused_in_a_cycle():
    days = pd.date_range("2019-01-01", periods=200, freq="5D")
    data = {"day": days.strftime("%Y%j").astype(int), "y": np.sin(days.day_of_year / 58)}
    with pytest.raises(SemifuncError, match="format='%Y%j'"):
        sflm("y ~ s(day, period=365.25)", pd.DataFrame(data))


def test_selection_keeps_a_term_that_decides_the_class():
    rng = np.random.default_rng(0)
    z, u = rng.random((2, 200))
    data = {"z": z, "u": u, "y": rng.logistic(size=200) < 40 * np.sin(6 * z)}
    with quietly():
        edf = sflm("y ~ s(z) + s(u)", data, family="binomial", select=True).edf
    assert edf["s(z)"] > 0.5 and edf["s(u)"] < 0.01
