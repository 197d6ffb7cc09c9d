"""Fits whose passes would swing, creep, or chase a minimum that only the expansion has."""

import numpy as np
import pandas as pd
import pytest
from samples import close, sample
from scipy import optimize, stats

from semifunc import sflm
from semifunc.fitting import reweighting


@pytest.fixture
def passes(monkeypatch):
    calls, compress = [], reweighting.compress
    monkeypatch.setattr(reweighting, "compress", lambda *args: calls.append(1) or compress(*args))
    return calls


def wild_counts(seed, count=40):
    rng = np.random.default_rng(seed)
    z = rng.standard_t(3, count)
    return pd.DataFrame({"z": z, "y": rng.poisson(rng.gamma(0.5, 6 * np.exp(np.sin(2 * z))))})


@pytest.mark.parametrize("seed", [25, 26, 34])
def test_scoring_that_swings_reaches_the_maximum_likelihood(seed, passes):
    data = wild_counts(seed).eval("y = y + 0.01")
    results = sflm("y ~ z + I(z**2)", data, family="gamma")
    columns = np.vander(data.z, 3, increasing=True)

    def loss(coefficients):
        return -stats.expon.logpdf(data.y, scale=np.exp(columns @ coefficients)).sum()

    close(results.params, optimize.minimize(loss, np.zeros(3)).x, 1e-3)
    assert results.converged and len(passes) < 40


@pytest.mark.parametrize("seed", [14, 36, 50])
def test_a_shape_that_creeps_settles(seed):
    """A smooth of the curve can stand in for overdispersion, so θ is hardly determined."""
    data = sample(80, seed)
    data["y"] = np.random.default_rng(seed).negative_binomial(3, 3 / (3 + np.exp(1 + data.signal)))
    assert sflm("y ~ s(x) + s(z)", data, family="negbin").converged


@pytest.mark.parametrize("seed", [6, 13, 18])
def test_a_hopeless_rival_is_given_up(seed, passes):
    data = sample(100, seed)
    data["time"] = np.random.default_rng(seed).exponential(np.exp(-data.signal))
    results = sflm("Surv(time, v > 0.2) ~ f(x) + s(z, w)", data)
    assert results.converged and results.edf_total < 25 and len(passes) < 40
