"""Families, intervals, tests and diagnostics, against statsmodels and brute force."""

import naive
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from samples import (
    GRID,
    KINDS,
    close,
    draw_curves,
    fitted,
    inside,
    matrix,
    quietly,
    rmse,
    sample,
    with_curves,
)

from semifunc import SemifuncError, SemifuncWarning, sflm

families, links = sm.families, sm.families.links
STIFF = "g + v + f(x, lam=1e12) + s(z, lam=1e12) + offset(w)"
LINEAR = "g + v + a0 + a1 + z"
SHOWN = ["g[T.b]", "g[T.c]", "v"]


def with_null_space(data):
    a0, a1 = (matrix(data) * naive.trapezoid(GRID) @ naive.powers(GRID, 2)).T
    return data.assign(a0=a0, a1=a1)


@pytest.mark.parametrize("weighted", [False, True])
def test_stiff_fit_is_wls(weighted):
    data, new = with_null_space(sample()), with_null_space(inside(sample(9, 1)))
    weights, new_weights = (frame.weight if weighted else None for frame in (data, new))
    results = sflm(f"y ~ {STIFF.replace(' + offset(w)', '')}", data, weights=weights)
    expected = smf.wls(f"y ~ {LINEAR}", data, weights=data.weight**weighted).fit()
    names = "fittedvalues resid nobs ssr scale df_model df_resid rsquared rsquared_adj llf aic bic"
    for name in names.split():
        close(getattr(results, name), getattr(expected, name))
    for name in "params", "bse", "tvalues", "pvalues":
        close(getattr(results, name)[SHOWN], getattr(expected, name)[SHOWN])
    close(results.conf_int(0.1).loc[SHOWN], expected.conf_int(0.1).loc[SHOWN])
    close(results.cov_params().loc[SHOWN, SHOWN], expected.cov_params().loc[SHOWN, SHOWN])
    hypotheses = "g[T.b] = g[T.c], 2 * v = 1"
    close(results.t_test(hypotheses).summary_frame(), expected.t_test(hypotheses).summary_frame())
    found = results.get_prediction(new, weights=new_weights).summary_frame(0.2)
    wanted = expected.get_prediction(new, weights=new.weight**weighted).summary_frame(0.2)
    close(found, wanted)
    assert list(found.columns) == list(wanted.columns)
    for label, hypothesis in {"f(x)": "a0, a1", "s(z)": "z"}.items():
        test = expected.f_test(hypothesis)
        close(results.term_tests().statistic[label], test.fvalue, 1e-5)
        close(np.log(results.term_tests().pvalue[label]), np.log(test.pvalue), 1e-5)
    if not weighted:
        influence = smf.ols(f"y ~ {LINEAR}", data).fit().get_influence()
        close(results.get_influence().cooks_distance, influence.cooks_distance)


@pytest.mark.parametrize("method", ["gcv", "reml"])
@pytest.mark.parametrize(
    ("response", "family", "reference", "weights", "scale"),
    [
        ("y", None, families.Gaussian(), "weight", None),
        ("event", "binomial", families.Binomial(), None, None),
        ("share", "binomial", families.Binomial(), "trials", 1),
        ("counts", "poisson", families.Poisson(), None, None),
        ("counts", "poisson", families.Poisson(), None, 1),
        ("counts", "poisson", families.Poisson(), "weight", None),
        ("amount", "gamma", families.Gamma(links.Log()), "weight", None),
        ("event", None, families.Binomial(links.Probit()), None, None),
        ("event", None, families.Binomial(links.CLogLog()), None, None),
        ("counts", None, families.Poisson(links.Sqrt()), None, None),
        ("amount", None, families.Gaussian(links.Log()), None, None),
        ("level", None, families.Gamma(), None, None),
    ],
)
@pytest.mark.filterwarnings("ignore:.*does not respect the domain")
def test_stiff_fit_is_a_glm(response, family, reference, weights, scale, method):
    data = with_null_space(sample(200)).eval("w = w / 10\nlevel = 1 + amount / 4")
    options = {"family": family or reference, "weights": weights, "scale": scale, "method": method}
    results = sflm(f"{response} ~ {STIFF}", data, **options)
    known = scale or isinstance(reference, families.Binomial)
    expected = smf.glm(
        f"{response} ~ {LINEAR}",
        data,
        family=reference,
        offset=data.w,
        var_weights=data.get(weights),
    ).fit(scale=1.0 if known else "X2", use_t=not known, tol=1e-13)
    names = "fittedvalues deviance scale df_resid resid_pearson resid_deviance"
    for name in names.split():
        close(getattr(results, name), getattr(expected, name), 1e-4)
    for name in "params", "bse", "pvalues":
        close(getattr(results, name)[SHOWN], getattr(expected, name)[SHOWN], 1e-4)
    if response == "share":  # statsmodels counts the trials only when given two columns
        hits = np.column_stack([data.share, 1 - data.share]) * data[["trials"]].to_numpy()
        grouped = sm.GLM(
            hits.round(), expected.model.exog, families.Binomial(), offset=data.w
        ).fit()
        close(results.aic, grouped.aic, 1e-4)
    elif known or response in ("amount", "level"):
        close(results.aic, expected.aic, 1e-4)
    found = results.get_prediction(data).summary_frame()
    with np.errstate(divide="ignore"):  # statsmodels tries the link at zero
        wanted = expected.get_prediction(data, offset=data.w).summary_frame()
    close(found.iloc[:, :2], wanted.iloc[:, :2], 1e-4)
    close(found.iloc[:, 2:4], np.sort(wanted.iloc[:, 2:4]), 1e-4 if known else 0.01)
    assert data[response].between(found.obs_ci_lower, found.obs_ci_upper).mean() > 0.87
    close(reference.link.inverse(results.predict_terms().sum(axis=1)), results.fittedvalues)


@pytest.mark.parametrize(
    "terms",
    [
        "1",
        "g * z",
        "g:z - 1",
        "C(g, Sum) + C(subject, Poly)",
        "C(g, Treatment('c')):C(w > 0.5)",
        "bs(z, df=5) + standardize(w)",
        "(z + w + v)**2",
        "g / z",
        "te(cr(z, df=3), cc(w, df=3)) - 1",
    ],
)
def test_ordinary_terms_are_patsys(terms):
    results, expected = sflm(f"y ~ {terms}", sample()), smf.ols(f"y ~ {terms}", sample()).fit()
    assert list(results.params.index) == list(expected.params.index)
    close(results.params, expected.params)
    close(results.bse, expected.bse)
    close(results.rsquared + 1, expected.rsquared + 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("response", "family", "method"),
    [("event", "binomial", "gcv"), ("counts", "poisson", "reml"), ("amount", "gamma", "gcv")],
)
def test_every_term_in_every_family(kind, response, family, method):
    data = sample(300, seed=2)
    results = sflm(f"{response} ~ {KINDS[kind]}", data, family=family, method=method)
    assert results.converged
    least = 0.4 if "deriv" in KINDS[kind] else 0.65  # a derivative hides the curve's level
    assert np.corrcoef(results.predict_terms().sum(axis=1), data.signal)[0, 1] > least
    close(results.predict(data), results.fittedvalues)
    close(results.get_influence().hat_matrix_diag.sum(), results.edf_total, 1e-3)


@pytest.mark.parametrize("levels", [10, 220])
def test_penalised_likelihood_is_stationary(levels):
    data = sample(700).assign(subject=np.arange(700) % levels)
    results = sflm("counts ~ s(z) + re(subject, lam=0.01)", data, family="poisson")
    scores = results.resid.groupby(data.subject).sum()
    close(results.component("re(subject)").estimate * 700 * 0.01, scores, 1e-4)


def test_two_labels():
    data = sample()
    labelled = data.assign(event=np.where(data.event, "sick", "healthy"))
    results = sflm("event ~ f(x)", labelled, family="binomial")
    close(results.fittedvalues, sflm("event ~ f(x)", data, family="binomial").fittedvalues)
    assert "event = sick" in results.summary().as_text()
    with pytest.raises(SemifuncError, match="3 values"):
        sflm("g ~ f(x)", data, family="binomial")


@pytest.mark.parametrize("method", ["gcv", "reml"])
@pytest.mark.parametrize("terms", ["z", "s(z)", "f(x) + z", "I(z > 0.5)"])
def test_separation(method, terms):
    data = sample().eval("event = z > 0.5")
    with pytest.warns(SemifuncWarning, match="separated"):
        results = sflm(f"event ~ {terms}", data, family="binomial", method=method)
    assert ((results.fittedvalues > 0.5) == data.event).mean() > 0.9
    assert results.params.abs().max() < 100
    assert "separated" in results.summary().as_text()


def test_level_without_counts_is_separated():
    data = sample().eval("counts = counts * (g != 'c')")
    with pytest.warns(SemifuncWarning, match="separated"):
        results = sflm("counts ~ g + s(z)", data, family="poisson")
    assert -20 < results.params["g[T.c]"] < -2


def test_overdispersion():
    data, rng = sample(300), np.random.default_rng(0)
    data["counts"] = rng.negative_binomial(2, 2 / (2 + np.exp(3 + data.signal / 3)))
    results = sflm("counts ~ f(x) + s(z) + s(v)", data, family="poisson")
    assert results.scale > 5
    assert results.term_tests().pvalue["s(v)"] > 0.001  # at a scale of one it is under 1e-100
    with pytest.warns(SemifuncWarning, match="overdispersed"):
        sflm("counts ~ f(x) + s(z)", data, family="poisson", scale=1)
    data["share"] = rng.binomial(50, rng.beta(2, 2, 300)) / 50
    shares = sflm("share ~ s(z)", data, family="binomial", weights=np.full(300, 50))
    assert shares.scale > 5
    assert "overdispersed" in shares.summary().as_text()


@pytest.mark.filterwarnings("ignore:.*extrapolations")
def test_influence_against_leaving_each_row_out():
    data = sample(40)
    # Without standardising, the kernels do not depend on the rows.
    formula = "y ~ f(x, lam={}, rank='full') + s(z, w, lam={}, rank='full', standardize=False)"
    results = sflm(formula.format(0.01 / 40, 0.02 / 40), data, weights="weight")
    influence = results.get_influence().summary_frame()
    for row in range(0, 40, 5):
        rest = sflm(formula.format(0.01 / 39, 0.02 / 39), data.drop(row), weights="weight")
        close(influence.resid_press[row], data.y[row] - rest.predict(data.loc[[row]])[row])


def test_concurvity():
    data = sample(400).eval("twin = z**2 + 0.01 * v")
    assert (sflm("y ~ f(x) + s(z) + s(w)", data).concurvity() < 0.15).all()
    tangled = sflm("y ~ f(x) + s(z) + s(twin)", data).concurvity()
    assert tangled["f(x)"] < 0.15
    assert tangled[["s(z)", "s(twin)"]].max() > 0.8


def test_novelty():
    results, new = sflm("y ~ f(x)", sample(300)), sample(400, seed=1)
    assert 0.88 < (results.novelty(new).x < 1).mean() < 0.99
    for odd in matrix(new) + 8, matrix(new) + 5 * (GRID == 0.5):
        assert (results.novelty(with_curves(new, odd)).x > 1).mean() > 0.97


def test_tests_and_bands_are_calibrated():
    pvalues, covered, whole, observed = [], [], [], []
    beta = 1 + 3 * np.sin(5 * GRID)
    for seed in range(60):
        data = sample(150, seed)
        data = with_curves(data, draw_curves(np.random.default_rng(1000 + seed), 150), name="b")
        data["y"] -= data.w**2
        results = sflm("y ~ f(x) + s(z) + f(b) + s(v) + re(subject)", data)
        pvalues.append(results.term_tests().pvalue)
        band = results.component("f(x)", GRID)
        covered.append((band.lower <= beta) & (beta <= band.upper))
        band = results.component("f(x)", GRID, simultaneous=True)
        whole.append(((band.lower <= beta) & (beta <= band.upper)).all())
        means = results.get_prediction().summary_frame()
        observed.append((data.signal - data.w**2).between(means.mean_ci_lower, means.mean_ci_upper))
    rejected = (pd.DataFrame(pvalues) < 0.05).mean()
    assert (rejected[["f(x)", "s(z)"]] == 1).all()
    assert (rejected[["f(b)", "s(v)", "re(subject)"]] < 0.14).all()
    assert np.mean(covered) > 0.92
    assert np.mean(whole) > 0.85
    assert 0.92 < np.mean(observed) < 0.985


@pytest.mark.parametrize("kind", KINDS)
def test_bands_nest(kind):
    for label in fitted(kind).edf.index:
        narrow, usual = (fitted(kind).component(label, alpha=alpha) for alpha in (0.5, 0.05))
        widest = fitted(kind).component(label, simultaneous=True)
        assert list(usual.columns[-4:]) == ["estimate", "se", "lower", "upper"]
        nested = [widest.lower, usual.lower, narrow.lower, usual.estimate]
        nested += [narrow.upper, usual.upper, widest.upper]
        assert (np.diff(nested, axis=0) > 0).all()
        assert ((widest.upper - widest.estimate) / widest.se).between(2.05, 5).all()
        at = usual.iloc[::-7, :-4]
        close(fitted(kind).component(label, at).iloc[:, -4:], usual.iloc[::-7, -4:])


@pytest.mark.parametrize("kind", ["spline", "gaussian", "periodic", "fourier", "adaptive"])
@pytest.mark.parametrize("deriv", [1, 2])
def test_derivatives_of_components(kind, deriv):
    at, step = np.array([0.213, 0.437, 0.771]), 1e-4
    for label in fitted(kind).edf.index:
        low, high = (fitted(kind).component(label, at + h, deriv=deriv - 1) for h in (-step, step))
        found = fitted(kind).component(label, at, deriv=deriv)
        close(found.estimate, (high.estimate - low.estimate) / (2 * step), 2e-3)


def test_smooth_for_each_level():
    data = sample(400)
    truth = np.where(data.g == "a", np.sin(6 * data.z), 0) + (data.g == "b")
    results = sflm("y ~ s(z, by=g)", data.assign(y=data.y - data.signal + truth))
    assert rmse(results.fittedvalues, truth) < 0.08
    close(results.predict_terms()[results.edf.index].mean(), np.zeros(3), 1e-9)
    assert list(results.term_tests().pvalue < 0.01) == [True, False, False]


def test_new_subject_has_a_wider_interval():
    data = sample().eval("y = y + subject / 4")
    results = sflm("y ~ f(x) + re(subject)", data)
    known, new = (results.get_prediction(rows).se_mean for rows in (data, data.assign(subject=99)))
    assert (new > 1.5 * known).all()


@pytest.mark.parametrize(
    ("response", "family"), [("event", "binomial"), ("counts", "poisson"), ("amount", "gamma")]
)
def test_intervals_of_incomplete_rows_and_contrasts_in_each_family(response, family):
    results = sflm(f"{response} ~ f(x) + z", sample(), family=family)
    found = results.get_prediction(sample()[:3].assign(z=[0.5, np.nan, 0.5])).summary_frame()
    assert list(found.isna().sum(axis=1)) == [0, 6, 0]
    close(results.t_test("z = 0").pvalue, results.pvalues["z"])
    close(results.t_test(np.eye(2)).conf_int(), results.conf_int())


@pytest.mark.parametrize(
    "terms",
    [
        "g + f(x) + s(z) - 1",
        "s(z, by=g) - 1",
        "f(x, by=g) - 1",
        "f(x) + s(z, kernel='gaussian') + s(w) - 1",
        "s(x) + v - 1",
        "proj(x, dim=5) + s(z) - 1",
        "re(subject) + s(z) - 1",
    ],
)
def test_constant_carried_by_another_term(terms):
    data = sample().eval("y = y + 50")
    results, expected = (sflm(f"y ~ {text}", data) for text in (terms, terms.removesuffix(" - 1")))
    close(results.predict_terms().sum(axis=1) - 50, expected.fittedvalues - 50, 1e-4)
    close(results.rsquared, expected.rsquared, 1e-4)


def test_smooth_aliased_with_a_line_is_not_shown_with_confidence():
    data = sample()
    results, alone = sflm("y ~ f(x) + z + s(z)", data), fitted("spline")
    close(results.get_prediction().summary_frame(), alone.get_prediction().summary_frame(), 1e-5)
    assert np.isnan(results.pvalues["z"])
    assert np.isnan(results.t_test("z = 0").pvalue)
    close(results.component("s(z)", deriv=2), alone.component("s(z)", deriv=2), 1e-4)


@pytest.mark.parametrize("term", ["s(z)", "s(z, kernel='gaussian')"])
@pytest.mark.parametrize("family", ["binomial", "ordinal", "cox"])
def test_an_effect_that_nearly_decides_the_response_is_significant(family, term):
    rng = np.random.default_rng(0)
    data = {"z": rng.random(120), "event": np.ones(120)}
    eta = 40 * np.sin(6 * data["z"])
    data["y"] = np.digitize(eta + rng.logistic(size=120), [0] if family == "binomial" else [-1, 1])
    data["time"] = rng.exponential(np.exp(-eta))
    with quietly():
        response = "Surv(time, event)" if family == "cox" else "y"
        tests = sflm(f"{response} ~ {term}", data, family=family).term_tests()
    assert tests.pvalue.iloc[0] < 1e-6


def test_a_line_that_decides_the_response_has_the_likelihood_ratio_of_statsmodels():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"z": rng.normal(size=100), "v": rng.normal(size=100)})
    data["y"] = 1.0 * (rng.logistic(size=100) < 8 * data.z + data.v)
    small, large = (smf.logit(f"y ~ {terms}", data).fit(disp=0) for terms in ("v", "v + z"))
    tests = sflm("y ~ v + s(z, lam=1e9)", data, family="binomial").term_tests()
    close(tests.statistic, [2 * (large.llf - small.llf)], 1e-3)
