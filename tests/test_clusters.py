"""Few clusters, lone clusters and large random effects, against closed forms and dense algebra."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from samples import close, quietly
from scipy import optimize, special, stats

import semifunc
from semifunc import sflm


def trial(sites, size, treated, seed=0):
    rng, site = np.random.default_rng(seed), np.repeat(np.arange(sites), size)
    data = pd.DataFrame(
        {"site": site, "arm": 1 * (site < treated), "z": rng.normal(size=len(site))}
    )
    return data.assign(y=data.arm + 2 * rng.normal(size=sites)[site] + rng.normal(size=len(site)))


@pytest.mark.parametrize("sites", [4, 6])
@pytest.mark.parametrize(("term", "groups"), [("+ re(site)", None), ("", "site")])
def test_a_balanced_trial_is_the_t_test_of_its_cluster_means(sites, term, groups, tmp_path):
    data = trial(sites, 20, sites // 2)
    means = data.groupby("site").y.mean()
    expected = stats.ttest_ind(means[: sites // 2], means[sites // 2 :]).pvalue
    sflm(f"y ~ arm {term}", data, groups=groups).save(tmp_path / "model")
    results, row = semifunc.load(tmp_path / "model"), data.iloc[:1]
    close(results.pvalues["arm"], expected, 2e-3)
    close(results.t_test("arm = 0").pvalue, expected, 2e-3)
    close(results.wald_test_terms().table.pvalue["arm"], expected, 2e-3)
    close(results.contrast(row, row.assign(arm=0)).pvalue, [expected], 2e-3)


def test_an_effect_within_clusters_keeps_the_rows_degrees_of_freedom():
    data = trial(6, 8, 3)
    data["z"] -= data.groupby("site").z.transform("mean")
    within = smf.ols("y ~ z + C(site)", data).fit()
    close(
        sflm("y ~ arm + z + re(site)", data).conf_int().loc["z"], within.conf_int().loc["z"], 1e-3
    )


def test_a_smooth_of_the_clusters_has_their_degrees_of_freedom():
    data = trial(6, 20, 0).assign(dose=lambda rows: rows.site**1.5)
    results = sflm("y ~ s(dose, lam=1e9) + re(site)", data)
    expected = smf.ols("y ~ dose", data.groupby("site").mean()).fit().pvalues["dose"]
    close(results.term_tests().pvalue["s(dose)"], expected, 2e-3)
    band = results.component("s(dose)")
    close((band.upper - band.estimate) / band.se, stats.t.ppf(0.975, 4), 2e-3)


@pytest.mark.parametrize("treated", [2, 3, 8])
def test_few_treated_clusters_have_bell_and_mccaffreys_degrees_of_freedom(treated):
    X = np.column_stack([np.ones(30), np.arange(30) < treated])  # the clusters are alike
    rest = np.eye(30) - X @ np.linalg.pinv(X)
    reach = rest * (np.linalg.pinv(X)[1] / np.sqrt(rest.diagonal()))
    values = np.linalg.eigvalsh(reach.T @ reach)
    results = sflm("y ~ arm", trial(30, 5, treated), groups="site")
    assert results.t_test("arm = 0").df_denom <= 1.001 * values.sum() ** 2 / (values @ values)
    assert results.t_test("arm = 0").df_denom > 0.5 * values.sum() ** 2 / (values @ values)


def test_what_one_cluster_alone_identifies_has_no_error():
    data = trial(30, 10, 1)
    with quietly():
        results = sflm("y ~ arm + z", data, groups="site")
        by_arm = sflm("y ~ s(z, by=C(arm))", data, groups="site")
    row = data.iloc[:1]
    assert "for arm: each rests on a single group" in results.notes[-1]
    assert list(results.bse.isna()) == [False, True, False]
    assert np.isnan(results.contrast(row, row.assign(arm=0)).se[0])
    assert results.contrast(row, row.assign(z=0)).se[0] > 0
    assert list(by_arm.term_tests().pvalue.isna()) == [False, True]
    assert by_arm.component(by_arm.edf.index[1]).lower.isna().all()


def test_cluster_dummies_leave_the_other_errors_and_the_predictions_sound():
    data = trial(30, 10, 0)
    with quietly():
        results = sflm("y ~ z + C(site)", data, groups="site")
    plain = smf.ols("y ~ z + C(site)", data).fit()
    assert list(results.bse.dropna().index) == ["z"]
    assert np.isnan(results.wald_test_terms().table.pvalue["C(site)"])
    close(results.bse["z"], plain.bse["z"], 0.3)
    close(results.get_prediction().se_mean, plain.get_prediction().se_mean, 0.3)


def test_a_lone_row_keeps_the_models_variance_under_robust_errors():
    data = trial(200, 1, 1)
    robust, plain = (sflm("y ~ arm", data, cov_type=kind) for kind in ("robust", "nonrobust"))
    close(robust.bse, plain.bse, 0.01)


@pytest.mark.parametrize("family", ["binomial", "ordinal", "multinomial", "negbin", "cox"])
def test_evidence_grows_with_the_subjects_effect(family):
    pvalues = []
    for sd in (0, 1.5, 6):
        rng, subject = np.random.default_rng(0), np.repeat(np.arange(40), 4)
        eta = sd * rng.normal(size=40)[subject]
        data = {"id": subject, "event": np.ones(160), "time": rng.exponential(np.exp(-eta))}
        data["y"] = np.digitize(
            eta + rng.logistic(size=160), [0] if family == "binomial" else [-1, 1]
        )
        if family == "negbin":
            data["y"] = rng.poisson(rng.gamma(2, np.exp(eta / 3)))
        with quietly():
            response = "Surv(time, event)" if family == "cox" else "y"
            results = sflm(f"{response} ~ re(id)", data, family=family)
        pvalues.append(results.term_tests().pvalue.min())
    assert pvalues[0] > 0.01 and pvalues[0] > pvalues[1] > pvalues[2] and pvalues[2] < 1e-6


def test_a_binomial_random_effect_has_the_score_test_of_the_model_without_it():
    rng, subject = np.random.default_rng(1), np.repeat(np.arange(30), 6)
    y = rng.logistic(size=180) < 3 * rng.normal(size=30)[subject]
    table = pd.crosstab(subject, y)
    test = sflm("y ~ re(id)", {"y": y, "id": subject}, family="binomial").term_tests().iloc[0]
    close([test.statistic, test.df], [stats.chi2_contingency(table).statistic, 29], 1e-3)


@pytest.mark.parametrize("exposure", [1, 2.5])
def test_poisson_counts_with_subjects_are_fitted_at_their_own_scale(exposure):
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(100), 4)
    counts = rng.poisson(np.exp(rng.normal(size=100)[subject] - 0.5))
    data = {"id": subject, "k": counts / exposure, "w": np.full(400, exposure)}
    free, known = (
        sflm("k ~ re(id)", data, family="poisson", weights="w", scale=s) for s in (None, 1)
    )
    close(free.variance_components(), known.variance_components())
    _, lower, upper = free.variance_components().iloc[0]
    assert lower < 1 < upper


def test_a_large_smooth_is_found_with_fewer_groups_than_it_has_degrees_of_freedom():
    data = trial(5, 80, 0).eval("y = y + 3 * sin(4 * z)")
    results = sflm("y ~ s(z)", data, groups="site")
    assert results.edf.iloc[0] > 10 and results.term_tests().pvalue.iloc[0] < 0.05
    assert results.scale < 1.5 * results.resid.var()


def test_a_multinomial_variance_is_at_the_optimum_of_laplaces_approximation():
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(30), 6)
    logits = np.column_stack([np.zeros(30), 2 * rng.normal(size=(30, 2))])[subject]
    y = np.argmax(logits + rng.gumbel(size=(180, 3)), axis=1)
    X = np.column_stack([np.ones(180), np.eye(30)[subject]])

    def laplace(log_sds):
        penalty = np.outer(np.exp(-2 * log_sds), np.arange(31) > 0).ravel()
        fit = np.zeros(62)
        for _ in range(12):
            chances = special.softmax(np.c_[np.zeros(180), X @ fit.reshape(2, -1).T], axis=1)
            p = chances[:, 1:].T
            blocks = [[(X.T * p[k] * ((k == j) - p[j])) @ X for j in (0, 1)] for k in (0, 1)]
            hessian = np.block(blocks) + np.diag(penalty)
            fit += np.linalg.solve(hessian, ((np.eye(3)[y, 1:].T - p) @ X).ravel() - penalty * fit)
        loss = -2 * np.log(chances[np.arange(180), y]).sum() + penalty @ fit**2
        return loss + np.linalg.slogdet(hessian)[1] + 60 * log_sds.sum()

    results = sflm("y ~ re(id)", {"y": y, "id": subject}, family="multinomial")
    close(results.variance_components().sd, np.exp(optimize.minimize(laplace, [0.5, 0.5]).x), 0.01)
