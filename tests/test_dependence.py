"""Groups, robust errors, random slopes and serial errors, against statsmodels and dense algebra."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from samples import close, inside, matrix, quietly, rmse, sample, with_curves
from scipy.signal import lfilter

import semifunc
from semifunc import SemifuncError, sflm


def partitioned(data):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(data, 3)


def series(n=300, rho=0.7, seed=0):
    shocks = np.random.default_rng(seed + 10).normal(0, (1 - rho**2) ** 0.5, n)
    data = sample(n, seed).assign(day=np.arange(n))
    return data.assign(y=data.z + lfilter([1], [1, -rho], shocks))


def scanned_thrice(data, seed):
    scans = data.assign(specimen=range(len(data))).iloc[np.arange(3 * len(data)) // 3]
    noise = np.random.default_rng(seed).normal(0, 0.01, (len(scans), 21))
    return with_curves(scans.reset_index(drop=True), matrix(scans) + noise)


def scans():
    return scanned_thrice(sample(60), 0)


def test_robust_errors_are_hc2():
    data = sample().eval("y = y * (1 + 3 * z)")
    theirs = smf.ols("y ~ z + g", data).fit(cov_type="HC2")
    close(sflm("y ~ z + g", data, cov_type="robust").bse[theirs.bse.index], theirs.bse)


def test_clustered_errors_are_those_of_bell_and_mccaffrey():
    data = sample().eval("y = y + sin(subject)")
    design = np.column_stack([np.ones(120), data.z, data.w])
    bread = np.linalg.inv(design.T @ design)
    residuals, scores = data.y.to_numpy() - design @ bread @ design.T @ data.y, []
    for rows in data.groupby("subject").indices.values():
        values, vectors = np.linalg.eigh(np.eye(len(rows)) - design[rows] @ bread @ design[rows].T)
        scores.append(design[rows].T @ (vectors / values**0.5) @ vectors.T @ residuals[rows])
    expected = bread @ np.transpose(scores) @ scores @ bread
    close(sflm("y ~ z + w", data, groups="subject").cov_params(), expected)


def test_a_fit_with_groups_is_pickled_and_copied():
    results = sflm("y ~ f(x)", sample(), groups="subject")
    close(pickle.loads(pickle.dumps(results)).bse, results.bse)


def test_sampling_weights_have_no_scale():
    data = sample(200)
    one, other = (
        sflm("event ~ f(x) + z", data, family="binomial", sampling_weights=data.weight * unit)
        for unit in (1, 5000)
    )
    close(one.conf_int(), other.conf_int())
    with pytest.raises(SemifuncError, match="sampling_weights"):
        sflm("event ~ z", data, family="binomial", weights="weight")


@pytest.mark.parametrize("extra", ["", " + re(specimen)"])
def test_replicates_are_found_and_fit_like_their_averages(extra):
    results, new = sflm("y ~ f(x)" + extra, scans()), sample(200, seed=5)
    assert "60" in " ".join(results.notes)
    averaged = sflm("y ~ f(x)", sample(60))
    assert rmse(results.predict(new), new.y) < 1.05 * rmse(averaged.predict(new), new.y)
    assert not sflm("y ~ f(x)", scans(), groups=False).notes


def test_cross_validation_keeps_found_replicates_together():
    found, told = (
        semifunc.cross_validate("y ~ f(x)", scans(), groups=g) for g in (None, "specimen")
    )
    close(found.rmse, told.rmse, 0.02)


def test_ar1_with_a_given_correlation_is_gls():
    data = series().sample(200, random_state=0)  # with gaps, and out of order
    correlation = 0.6 ** np.abs(np.subtract.outer(*[data.day.to_numpy()] * 2))
    theirs = smf.gls("y ~ z + w", data, sigma=correlation).fit()
    ours = sflm("y ~ z + w + ar1(day, rho=0.6)", data)
    assert (np.abs(ours.params - theirs.params) < 0.2 * theirs.bse).all()
    close(ours.bse, theirs.bse, 0.05)


def test_ar1_is_added_on_evidence_only():
    results = sflm("y ~ z + s(day)", series(400))
    assert results.shape["rho"] == pytest.approx(0.7, abs=0.12)
    assert results.edf["s(day)"] < 4
    assert sflm("y ~ z + s(day)", series(400, rho=0)).shape.empty
    assert sflm("y ~ z + s(day) + ar1(day, rho=0)", series(400)).shape.empty


def test_forecasts_borrow_from_neighbours_and_widen(tmp_path):
    data = series()
    sflm("y ~ z + ar1(day)", data).save(tmp_path / "model")
    model, new = semifunc.load(tmp_path / "model"), pd.DataFrame({"z": 0.5, "day": [300, 301, 900]})
    assert (np.diff(np.diff(model.get_prediction(new).conf_int(obs=True))[:, 0]) > 0).all()
    borrowed = model.predict(new) - model.predict(new[["z"]], random=False)
    last = data.y.iloc[-1] - model.predict(data[-1:], random=False).iloc[0]
    close(borrowed, last * model.shape["rho"] ** np.array([1, 2, 601]), 0.25)


def test_a_series_for_each_meter_and_on_dask():
    data = pd.concat([series(100, seed=n).assign(meter=n) for n in range(4)], ignore_index=True)
    results = sflm("y ~ f(x) + z + ar1(day, by=meter)", data)
    assert results.shape["rho"] == pytest.approx(0.7, abs=0.12)
    spread = sflm(results.formula, partitioned(data.sample(frac=1, random_state=0).reset_index()))
    close(spread.conf_int(), results.conf_int(), 1e-3)


def test_random_slopes_agree_with_a_mixed_model():
    data, rng = sample(400), np.random.default_rng(2)
    data["id"] = np.arange(400) % 40
    data["y"] += (
        rng.normal(size=40)[data.id] + 2 * rng.normal(size=40)[data.id] * data.v - data.signal
    )
    ours = sflm("y ~ v + re(id) + re(id, by=v)", data)
    theirs = smf.mixedlm(
        "y ~ v", data, groups="id", re_formula="1", vc_formula={"v": "0 + v"}
    ).fit()
    table = ours.variance_components()
    close(
        table.loc[["re(id)", "re(id):v"], "sd"] ** 2,
        [theirs.cov_re.iloc[0, 0], theirs.vcomp[0]],
        0.01,
    )
    assert (table["lower"] < [1, 2]).all() and (table["upper"] > [1, 2]).all()
    ours.predict(random=False)
    close(pickle.loads(pickle.dumps(ours)).params, ours.params)
    close(ours.predict(data[["v"]], random=False), theirs.predict(data), 0.01)


def test_one_wild_count_does_not_make_a_smooth():
    rejected = 0
    for seed in range(15):
        data = sample(200, seed)
        data.loc[0, "counts"] += 999
        with quietly():
            rejected += (
                sflm("counts ~ f(x) + s(v)", data, family="poisson").term_tests().pvalue["s(v)"]
                < 0.05
            )
    assert rejected <= 2


def test_diagnostics_show_dependence():
    figure = sflm("y ~ z + ar1(day)", series(), groups="subject").plot_diagnostics()
    titles = " ".join(ax.get_title() for ax in figure.axes)
    assert "time order" in titles and "within groups" in titles


@pytest.mark.parametrize("samples", [60, 1500])
def test_scans_are_found_by_their_curves_when_the_response_is_coarse(samples):
    originals = sample(samples)
    data = originals.loc[originals.index.repeat(3)].reset_index(names="original")
    data = with_curves(data, np.random.default_rng(1).normal(matrix(data), 0.01))
    groups = sflm("event ~ f(x)", data, family="binomial").dependence()["group"]
    assert data.original.groupby(groups).nunique().max() == 1
    assert groups.nunique() < 1.1 * samples


@pytest.mark.parametrize("term", ["proj(x)", "s(z, kernel='gaussian')"])
def test_copies_do_not_change_what_is_chosen_before_the_fit(term):
    data = sample()
    once, thrice = (sflm(f"y ~ {term}", pd.concat([data] * count)) for count in (1, 3))
    assert thrice.term_info(thrice.edf.index[0]).description == (
        once.term_info(once.edf.index[0]).description
    )


def test_a_new_subjects_interval_holds_its_variance():
    data = sample(300).eval("y = y + subject % 3")
    results = sflm("y ~ z + re(subject)", data)
    found = results.get_prediction(data[["z"]][:5], random=False).summary_frame()
    variance = found.mean_se**2 + results.scale + results.variance_components().sd.iloc[0] ** 2
    close(found.obs_ci_upper - found["mean"], 1.968 * variance**0.5, 1e-3)


def test_an_average_keeps_errors_independent_and_says_so():
    data = series()
    results = semifunc.average(["y ~ s(day)", "y ~ z + s(day)"], data)
    assert any("correlated along day" in note for note in results.notes)
    close(
        results.members["y ~ s(day)"].fittedvalues, sflm("y ~ s(day)", data, groups=False).predict()
    )


def few_clusters(seed):
    """Twelve of them, with a wave in `w`, which is constant within each, and one in `z`."""
    rng, cluster = np.random.default_rng(seed), np.arange(480) // 40
    data = sample(480, seed).assign(cluster=cluster, w=cluster / 11)
    data["wave"] = 3 * np.sin(2 * np.pi * data.w)
    noise = rng.normal(0, 0.3, 480) + rng.normal(0, 0.7, 12)[cluster]
    return data.assign(y=data.wave + np.sin(15 * data.z) + noise)


@pytest.mark.parametrize("options", [{}, {"method": "reml"}, {"select": True}])
@pytest.mark.parametrize("seed", range(3))
def test_terms_within_clusters_leave_room_for_one_between_them(seed, options):
    data = few_clusters(seed)
    results = sflm("y ~ s(z) + s(w)", data, groups="cluster", **options)
    assert results.converged and results.edf["s(z)"] > 8
    assert np.std(results.predict_terms()["s(w)"] - data.wave) < 0.8  # a line has 1.6


@pytest.mark.parametrize("term", ["bs(z, 4)", "cr(z, 4, constraints='center')"])
def test_a_matrix_of_columns_survives_a_second_survey(term):
    """Sampling weights and far values each call for one."""
    data, curves = sample(), matrix(sample())
    results = sflm(f"y ~ {term}", data, sampling_weights="weight")
    close(results.fittedvalues, smf.wls(f"y ~ {term}", data, weights=data.weight).fit().predict())
    fits = []
    for value in (np.nan, 9999999):
        curves[3, 5] = value
        with quietly():
            fits.append(sflm(f"y ~ f(x) + {term}", with_curves(data, curves)).fittedvalues)
    close(*fits)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ f(x) + s(z, w)", None),
        ("y ~ f(x, kernel='adaptive') + s(z, w)", None),
        ("y ~ proj(x) + s(z, w)", None),
        ("y ~ f(x) + s(z, w, v)", "t"),
        ("amount ~ f(x) + s(z, w)", "gamma"),
    ],
)
def test_scans_do_not_let_a_smooth_of_their_sample_reproduce_it(formula, family, seed):
    data, new = sample(40, seed, noise=0.6), inside(sample(200, 9))
    once = sflm(formula, data, family=family)
    thrice = sflm(formula, scanned_thrice(data, seed), family=family, groups="specimen")
    truth = np.exp(new.signal / 3) if family == "gamma" else new.signal
    assert thrice.converged and thrice.edf_total < 30
    assert rmse(thrice.predict(new), truth) < 1.3 * rmse(once.predict(new), truth)


def test_a_fit_that_reproduces_the_groups_does_not_pass_for_the_best():
    """The responses of a group differ, but by next to nothing."""
    scans = scanned_thrice(sample(40, noise=0.6), 0)
    scans["y"] += np.random.default_rng(0).normal(0, 1e-7, 120)
    scans[["z", "w"]] += np.random.default_rng(1).normal(0, 1e-12, (120, 2))
    assert sflm("y ~ f(x) + s(z, w)", scans, groups="specimen").edf_total < 30
