"""What a family is given is used or refused, and what it reports is what others mean by it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from samples import close, sample
from scipy import stats
from statsmodels.stats.anova import anova_lm

import semifunc
from semifunc import SemifuncError, families, sflm

DATA = sample(150).assign(grade=lambda rows: np.digitize(rows.y, [-0.5, 1]))


@pytest.mark.parametrize(
    ("response", "family", "message"),
    [
        ("grade", families.Ordinal(link="Probit"), "Logit link only"),
        ("grade", families.Multinomial(link=sm.families.links.CLogLog()), "Logit link only"),
        ("amount", families.Quantile(0.5, link="Log"), "Identity link only"),
        ("Surv(amount, event)", families.Cox(link="Identity"), "Log link only"),
        ("counts", families.NegativeBinomial(shape=np.ones(1)), "shape="),
        ("counts", families.NegativeBinomial(scale=2.0), "scale="),
        ("y", families.StudentT(shape=[1.0, 2.0]), "shape="),
        ("y", families.Quantile(0.5, width=3.0), "width="),
        ("grade", families.Ordinal(classes=[2, 1, 0]), "classes="),
        ("event", families.Binomial(has_trials=False), "has_trials="),
    ],
)
def test_arguments_that_a_fit_would_ignore_are_refused(response, family, message):
    with pytest.raises(SemifuncError, match=message):
        sflm(f"{response} ~ z", DATA, family=family)


@pytest.mark.parametrize("family", ["negbin", "ordinal", "poisson", families.Quantile(0.3)])
def test_the_family_of_one_fit_starts_another_afresh(family):
    earlier = sflm("counts ~ s(w) + re(subject)", DATA, family=family)
    again, fresh = (sflm("grade ~ z", DATA, family=own) for own in (earlier.family, family))
    close(again.conf_int(), fresh.conf_int(), 1e-12)


@pytest.mark.parametrize("family", ["negbin", "ordinal", "multinomial", "cox"])
def test_weights_that_count_rows_must_be_whole(family):
    formula = "Surv(amount, event) ~ z" if family == "cox" else "grade ~ z"
    with pytest.raises(SemifuncError, match="sampling_weights"):
        sflm(formula, DATA, family=family, weights="weight")
    assert sflm(formula, DATA, family=family, weights="trials", sampling_weights="weight").converged


@pytest.mark.parametrize("family", ["t", "negbin", "tweedie", families.Quantile(0.5)])
def test_anova_lm_is_refused_where_deviances_do_not_compare(family):
    fits = [sflm(f"counts ~ {terms}", DATA, family=family) for terms in ("z", "z + v")]
    with pytest.raises(SemifuncError, match="nested_test"):
        anova_lm(*fits)


@pytest.mark.parametrize("family", [families.Quantile(0.05), families.Quantile(0.95)])
@pytest.mark.parametrize("sign", [1, -1])
def test_quantiles_of_skewed_values_agree_with_statsmodels(family, sign):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"z": rng.normal(size=2000), "y": sign * rng.lognormal(0, 2, 2000)})
    ours, theirs = sflm("y ~ z", data, family=family), smf.quantreg("y ~ z", data).fit(family.q)
    close(ours.params["Intercept"], theirs.params["Intercept"], 0.1)
    assert np.mean(data.y < ours.fittedvalues) == pytest.approx(family.q, abs=0.01)


def test_a_quantile_follows_its_sampling_weights():
    y = np.random.default_rng(0).exponential(size=3000)
    fit = sflm("y ~ 1", {"y": y}, family=families.Quantile(0.1), sampling_weights=np.exp(-y))
    close(fit.params, [-np.log(0.9) / 2], 0.15)  # the weights make it an exponential of rate 2


@pytest.mark.parametrize(
    ("family", "theirs"), [("gamma", sm.families.Gamma), ("poisson", sm.families.Poisson)]
)
def test_anova_lm_is_the_analysis_of_deviance(family, theirs):
    formulas = [f"trials ~ {terms}" for terms in ("z", "z + v")]
    small, large = (
        smf.glm(f, DATA, family=theirs(sm.families.links.Log())).fit(scale="X2") for f in formulas
    )
    table = anova_lm(*(sflm(formula, DATA, family=family) for formula in formulas))
    close(table["F"].iloc[1], (small.deviance - large.deviance) / large.scale, 1e-4)


def test_tweedies_residuals_and_scale_are_statsmodels(tmp_path):
    ours = sflm("I(counts * amount) ~ z + w", DATA, family="tweedie")
    family = sm.families.Tweedie(var_power=ours.shape["power"])
    theirs = smf.glm("I(counts * amount) ~ z + w", DATA, family=family).fit()
    for name in "resid_pearson", "resid_deviance", "deviance", "null_deviance":
        close(getattr(ours, name), getattr(theirs, name), 2e-3)
    close(ours.get_influence().resid_studentized, theirs.resid_pearson / ours.scale**0.5, 0.03)
    ours.save(tmp_path / "model")
    close(semifunc.load(tmp_path / "model").scale, ours.shape["phi"])


@pytest.mark.parametrize("dtype", [object, "category"])
def test_ordinal_classes_are_numbers_by_value_and_words_by_request(dtype):
    expected = sflm("grade ~ z", DATA, family="ordinal").params
    numerals, words = (
        DATA.assign(grade=pd.Series(np.array(labels)[DATA.grade]).astype(dtype))
        for labels in (["1", "2", "10"], ["low", "middle", "high"])
    )
    results = sflm("grade ~ z", numerals, family="ordinal")
    close(results.params, expected)
    assert results.response_levels == list(results.predict(numerals)) == ["1", "2", "10"]
    with pytest.raises(SemifuncError, match="order"):
        sflm("grade ~ z", words, family="ordinal")
    close(
        sflm("C(grade, levels=['low', 'middle', 'high']) ~ z", words, family="ordinal").params,
        expected,
    )
    words["grade"] = pd.Categorical(np.array(["a", "b", "c"])[DATA.grade], ordered=True)
    close(sflm("grade ~ z", words, family="ordinal").params, expected)


def test_a_reference_class_is_given_by_the_levels():
    with pytest.raises(SemifuncError, match="levels="):
        sflm("C(g, Treatment('b')) ~ z", DATA, family="multinomial")
    results = sflm("C(g, levels=['b', 'a', 'c']) ~ 1", DATA, family="multinomial")
    counts = DATA.g.value_counts()
    close(results.params, np.log(counts[["a", "c"]] / counts["b"]), 1e-4)


@pytest.mark.parametrize(("linear", "quadratic"), [(1, 0.3), (4, 0)])
def test_intervals_of_overdispersed_counts_follow_their_variance(linear, quadratic, tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"z": rng.normal(size=4000), "days": np.exp(rng.uniform(0, 6, 4000))})
    mean = data.days * np.exp(0.3 * data.z)
    success = 1 / (linear + quadratic * mean)
    data["k"] = rng.negative_binomial(mean * success / (1 - success), success)
    sflm("k ~ z + offset(np.log(days))", data, family="poisson").save(tmp_path / "model")
    upper = semifunc.load(tmp_path / "model").get_prediction(data).conf_int(obs=True)[:, 1]
    exact = stats.nbinom.ppf(0.975, mean * success / (1 - success), success)
    assert np.abs(upper / exact - 1)[mean > 10].max() < 0.08


def test_errors_of_a_weighted_t_fit_match_its_scatter():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(60):
        z, w = rng.normal(size=(200, 4)), np.exp(rng.uniform(-2, 2, 200))
        data = pd.DataFrame(z, columns=list("abcd")).assign(y=rng.standard_t(4, 200) / w**0.5)
        ratios += list(sflm("y ~ a + b + c + d", data, family="t", weights=w).tvalues)
    assert np.std(ratios) == pytest.approx(1, abs=0.12)
