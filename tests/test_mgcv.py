"""REML fits against mgcv's, as stored by reference/mgcv.R. R is not needed here."""

import json
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_less
from scipy.special import expit

import semifunc

FOLDER = Path(__file__).parent / "reference"
MGCV = json.loads((FOLDER / "mgcv.json").read_text())["fits"]

# A name's first word is the stored fit that it must match.
MODELS = {
    "gaussian": ("y_gaussian ~ f(x) + s(z) + v", {}),
    "gaussian full-rank": ('y_gaussian ~ f(x, rank="full") + s(z, rank="full") + v', {}),
    "weighted": ("y_weighted ~ f(x) + s(z) + v + offset(shift)", {"weights": "w"}),
    "binomial": ("y_binomial ~ f(x) + s(z) + v", {"family": "binomial"}),
    "poisson": ("y_poisson ~ f(x) + s(z) + v + offset(shift)", {"family": "poisson", "scale": 1}),
    "gamma": ("y_gamma ~ f(x) + s(z) + v", {"family": "gamma"}),
    "random": ("y_random ~ f(x) + s(z) + group + re(id)", {}),
    "surface": ("y_surface ~ s(z1, z2)", {}),
    "surface full-rank": ('y_surface ~ s(z1, z2, rank="full")', {}),
    "cyclic": ("y_cyclic ~ f(x) + s(hour, period=24)", {}),
    "by": ("y_by ~ f(x) + group + s(z, by=group)", {}),
    "weak": ("y_weak ~ f(x) + s(z)", {}),
}
INVERSE_LINK_SLOPE = {
    "binomial": lambda eta: expit(eta) * expit(-eta),
    "poisson": np.exp,
    "gamma": np.exp,
}


def stored(name):
    return MGCV[name.split()[0]]


@cache
def rows(name):
    return pd.read_csv(FOLDER / "data.csv", nrows=len(stored(name)["linear_predictor"]["se"]))


@cache
def fit(name):
    formula, options = MODELS[name]
    return semifunc.sflm(formula, rows(name), method="reml", **options)


def assert_within_a_tenth_of_a_standard_error(estimate, reference):
    distance = np.abs(np.asarray(estimate) - reference["estimate"]) / reference["se"]
    assert_array_less(distance, 0.1)


@cache
def refit(name):
    """At the chosen penalties, now given, as mgcv's plain standard errors assume."""
    formula, options = MODELS[name]
    for label, lam in fit(name).lam.items():
        formula = formula.replace(label[:-1], f"{label[:-1]}@lam={lam}", 1)
    formula = re.sub(r"@(lam=[^,)]+)([^)]*)", r"\2, \1", formula)
    return semifunc.sflm(formula, rows(name), method="reml", **options)


def assert_standard_errors_agree(name, se_of, reference):
    """Equal to mgcv's at given penalties, and at most twice as large when they are chosen."""
    chosen = np.asarray(se_of(fit(name))) / reference["se"]
    assert_array_less(0.95, chosen)
    assert_array_less(chosen, 2 * np.asarray(reference["se_corrected"]) / reference["se"])
    if name != "by":  # lam= is one value for all the levels
        assert_allclose(se_of(refit(name)), reference["se"], rtol=0.05)


def test_every_stored_fit_is_compared():
    assert {name.split()[0] for name in MODELS} == set(MGCV)


@pytest.mark.parametrize("name", MODELS)
def test_linear_predictor(name):
    eta = fit(name).predict_terms(rows(name)).sum(axis=1)
    assert_within_a_tenth_of_a_standard_error(eta, stored(name)["linear_predictor"])


@pytest.mark.parametrize("name", MODELS)
def test_standard_error_of_the_linear_predictor(name):
    eta = fit(name).predict_terms(rows(name)).sum(axis=1).to_numpy()
    slope = INVERSE_LINK_SLOPE.get(name, np.ones_like)(eta)
    assert_standard_errors_agree(
        name,
        lambda results: results.get_prediction(rows(name)).se_mean / slope,
        stored(name)["linear_predictor"],
    )


@pytest.mark.parametrize("name", MODELS)
def test_effective_degrees_of_freedom(name):
    # How a smooth is centred only moves a constant into an unpenalised column, so each
    # term's edf is comparable, and not just the total.
    expected = stored(name)["edf"]
    assert fit(name).edf[list(expected)].to_dict() == pytest.approx(expected, abs=0.2)
    assert fit(name).edf_total == pytest.approx(stored(name)["edf_total"], abs=0.2)


@pytest.mark.parametrize("name", MODELS)
def test_scale(name):
    # For the Gamma family mgcv reports Fletcher's variant of the Pearson estimate.
    assert_allclose(fit(name).scale, stored(name)["scale"], rtol=0.05 if name == "gamma" else 0.01)


@pytest.mark.parametrize("name", [name for name in MODELS if "beta" in stored(name)])
def test_coefficient_function(name):
    reference = stored(name)["beta"]
    beta = fit(name).component("f(x)", at=reference["t"])
    assert_within_a_tenth_of_a_standard_error(beta["estimate"], reference)
    assert_standard_errors_agree(
        name, lambda results: results.component("f(x)", reference["t"])["se"], reference
    )
    as_mgcv = fit(name).component("f(x)", at=reference["t"], conditional=True)
    assert_allclose(as_mgcv["se"], reference["se"], rtol=0.05)


# mgcv centres each level's smooth over the rows of all levels, which shifts the main effects.
@pytest.mark.parametrize("name", [name for name in MODELS if name != "by"])
def test_parametric_coefficients(name):
    reference = stored(name)["params"]
    assert_within_a_tenth_of_a_standard_error(fit(name).params[reference["label"]], reference)
    assert_standard_errors_agree(name, lambda results: results.bse[reference["label"]], reference)


@pytest.mark.parametrize("name", MODELS)
def test_term_pvalues(name):
    # Within a factor of three, and not in the far tail, where mgcv itself gives zero.
    expected = pd.Series(stored(name)["pvalue"]).clip(lower=1e-4)
    pvalues = fit(name).term_tests()["pvalue"][expected.index].clip(lower=1e-4)
    assert_allclose(np.log(pvalues), np.log(expected), atol=np.log(3))
