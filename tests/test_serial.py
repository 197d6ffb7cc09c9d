"""`ar1()` with weights, against generalised least squares, and on panels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from samples import close
from scipy.signal import lfilter

from semifunc import SemifuncError, sflm


def series(rng, shape, rho=0.7):
    """Of variance one, along the last axis."""
    noise = rng.normal(size=(*shape[:-1], shape[-1] + 30))
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise)[..., 30:]


def weighted(rows):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"t": np.arange(rows), "z": rng.normal(size=rows)})
    data["w"] = 0.01 * np.exp(rng.normal(size=rows))
    return data.assign(y=data.z + series(rng, (rows,)) / np.sqrt(data.w))


def test_weights_scale_the_whole_error():
    data = weighted(200)
    correlation = 0.7 ** np.abs(np.subtract.outer(data.t.to_numpy(), data.t.to_numpy()))
    covariance = correlation / np.sqrt(np.outer(data.w, data.w))
    theirs = sm.GLS(data.y, sm.add_constant(data.z), covariance).fit()
    ours = sflm("y ~ z + ar1(t, rho=0.7)", data, weights="w")
    for name in "params", "bse", "scale":
        close(getattr(ours, name), getattr(theirs, name), 5e-3)


def test_rho_is_estimated_under_weights():
    results = sflm("y ~ z + ar1(t)", weighted(1500), weights="w")
    assert results.shape["rho"] == pytest.approx(0.7, abs=0.06)
    assert results.scale == pytest.approx(1, abs=0.15)


def panel(own, shared):
    rng, (subject, t) = np.random.default_rng(0), np.divmod(np.arange(600), 30)
    y = own * series(rng, (20, 30)).ravel() + shared * series(rng, (30,))[t]
    return pd.DataFrame({"id": subject, "t": t, "y": y + rng.normal(0, 0.3, 600)})


@pytest.mark.parametrize(
    ("terms", "options"), [("re(id)", {}), ("C(id)", {}), ("1", {}), ("1", {"groups": "id"})]
)
def test_a_panel_is_asked_for_its_by(terms, options):
    data = panel(own=1, shared=0)
    data = data if terms == "1" and not options else data.sample(frac=0.9, random_state=0)
    with pytest.raises(SemifuncError, match="by="):
        sflm(f"y ~ {terms} + ar1(t)", data, **options)


def test_a_series_that_subjects_share_is_fitted():
    data = panel(own=0, shared=1).eval("y = y + id % 3")
    for terms in "re(id)", "1":
        results = sflm(f"y ~ {terms} + ar1(t)", data)
        assert results.shape["rho"] > 0.4 and any("by=" in note for note in results.notes)


def test_a_faint_yearly_trend_is_covered():
    rng, covered = np.random.default_rng(0), []
    for _ in range(30):
        data = pd.DataFrame({"day": np.arange(365), "trend": np.cos(np.arange(365) / 58.1) / 2})
        data = data.assign(y=data.trend + series(rng, (365,))).sample(frac=0.95, random_state=rng)
        band = sflm("y ~ s(day, period=365) + ar1(day)", data).component("s(day)", data.day)
        covered.append(np.mean(np.abs(band.estimate - data.trend.to_numpy()) < 1.97 * band.se))
    assert np.mean(covered) > 0.9
