"""The band at the chosen smoothing, and the shape of the one that allows for its choice."""

import numpy as np
import pytest
from samples import close, sample

import semifunc
from semifunc import sflm
from semifunc.results.components import Spread


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ {} + z", {}),
        ("y ~ {} + v + I(2 * v)", {"cov_type": "robust"}),
        ("Surv(amount, event) ~ {} + z", {}),
        ("counts ~ {}", {"family": "poisson", "scale": 1}),
    ],
)
def test_a_conditional_band_is_that_of_a_fit_with_the_smoothing_given(formula, options, tmp_path):
    data = sample(200)
    chosen = sflm(formula.format("f(x, rank='full')"), data, **options)
    term = f"f(x, rank='full', lam={chosen.lam['f(x)']})"
    given = sflm(formula.format(term), data, **options)
    chosen.save(tmp_path / "model")
    for results in chosen, semifunc.load(tmp_path / "model"):
        for simultaneous in False, True:
            band = results.component("f(x)", conditional=True, simultaneous=simultaneous)
            close(band, given.component("f(x)", simultaneous=simultaneous), 0.01)
    assert chosen.component("f(x)").se.mean() > 1.02 * band.se.mean()


def test_a_band_is_as_wide_as_before_it_is_evened_and_has_no_scallops():
    roughness, ratios = [], []
    for seed in range(8):
        data = semifunc.datasets.simulate(200, seed=seed)
        results = sflm("y ~ f(x) + s(z)", data)
        fit, band = results._fit, results.component("f(x)").se.to_numpy()
        uneven = Spread.of(fit, 0, fit.design.effects[0].term.component(None, 0)).errors()
        middle = slice(len(band) // 5, -len(band) // 5)
        roughness.append([np.abs(np.diff(np.log(se[middle]))).sum() for se in (band, uneven)])
        ratios.append(band.mean() / uneven.mean() / results.scale**0.5)
    even, uneven = np.mean(roughness, axis=0)
    assert even < uneven / 3 and np.mean(ratios) == pytest.approx(1, abs=0.05)


def test_intervals_of_an_adaptive_fit_to_few_scanned_samples_cover():
    covered = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        spectra = rng.normal(size=(250, 80))
        y = spectra @ (rng.standard_t(3, 80) / 5) + rng.normal(0, 0.5, 250)
        own = np.repeat(np.arange(50), 3)
        scans = {"x": spectra[own] + rng.normal(0, 0.1, (150, 80)), "y": y[own]}
        results = sflm("y ~ f(x, kernel='adaptive')", scans, groups=own)
        covered.append(results.validate({"x": spectra[50:], "y": y[50:]}).metrics["coverage"])
    assert 0.92 < np.mean(covered) < 0.995
