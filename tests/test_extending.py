"""Families, criteria and stored parts that are defined outside the package."""

from dataclasses import dataclass

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pytest
from samples import close, inside, sample, wide
from scipy import optimize, stats

import semifunc
from semifunc import SemifuncError, sflm
from semifunc.families import Family
from semifunc.solver.criteria import Criterion, Jet
from semifunc.state import stored
from semifunc.transforms.treatment import Transform


@stored("location and scale")
class LocationScale(Family):
    """The log standard deviation is the second predictor plus `TILT` times the first."""

    TILT = 0.0
    title = "Location and scale"
    predictor_labels = ["[mean]", "[sd]"]

    def variance(self, predictor):
        return np.exp(2 * predictor @ [self.TILT, 1])

    def log_likelihoods(self, response, predictor):
        return stats.norm.logpdf(response, predictor[:, 0], self.variance(predictor) ** 0.5)

    def derivatives(self, response, predictor):
        precision, errors = 1 / self.variance(predictor), response - predictor[:, 0]
        along = np.array([self.TILT, 1])
        scores = np.outer(errors * precision, [1, 0]) + np.outer(errors**2 * precision - 1, along)
        return scores, precision[:, None, None] * np.diag([1, 0]) + 2 * np.outer(along, along)


def spread_out(count):
    data = sample(count)
    return data.assign(
        y=np.random.default_rng(5).normal(np.sin(6 * data.z), np.exp(2 * data.v - 2))
    )


@pytest.mark.parametrize("tilt", [-0.3, 0.0, 0.3])
def test_two_predictors_reach_the_maximum_likelihood(tilt, monkeypatch):
    monkeypatch.setattr(LocationScale, "TILT", tilt)
    data, family = spread_out(300), LocationScale()
    columns, results = data.assign(one=1)[["one", "v"]], sflm("y ~ v", data, family=family)

    def loss(flat):
        return -family.log_likelihoods(data.y, columns.to_numpy() @ flat.reshape(2, 2).T).sum()

    close(results.params, optimize.minimize(loss, np.zeros(4)).x, 1e-3)


def test_two_predictors_work_with_everything(tmp_path):
    data, new, formula = spread_out(800), inside(spread_out(3000)[800:]), "y ~ s(z) + s(v) + f(x)"
    new["y"] = np.random.default_rng(1).normal(np.sin(6 * new.z), np.exp(2 * new.v - 2))
    results = sflm(formula, data, family=LocationScale)
    found = results.get_prediction(new).summary_frame()
    covered = new.y.between(found.obs_ci_lower, found.obs_ci_upper)
    close(covered.groupby(new.v > 0.5).mean(), [0.95, 0.95], 0.03)
    draws = results.posterior_draws(new[:4], 4000, seed=0)
    np.testing.assert_allclose(draws.std(axis=1), found.mean_se[:4], rtol=0.06)
    assert 0.5 < results.rsquared < 1 and results.term_tests().pvalue["s(v)[sd]"] < 1e-6

    results.save(tmp_path / "model")
    assert str(semifunc.load(tmp_path / "model").summary()) == str(results.summary())
    on_dask = sflm(formula, dd.from_pandas(wide(data).drop(columns="g"), 3), family=LocationScale)
    close(on_dask.predict(new), found["mean"], 1e-2)
    average = semifunc.average([formula, "y ~ v"], data, family=LocationScale)
    assert average.weights[formula] > 0.9
    for figure in (results.plot_components(), results.plot_diagnostics()):
        plt.close(figure)


def test_products_and_ratios_carry_their_derivatives():
    def formula(a, b):
        return (a * b - 2 / a) / (b - a) * -b

    place, steps = np.array([0.7, 1.9]), 1e-4 * np.eye(2)

    def jet(at):
        return formula(*(Jet(at[n], np.eye(2)[n], np.zeros((2, 2))) for n in range(2)))

    slopes = [(formula(*place + step) - formula(*place - step)) / 2e-4 for step in steps]
    bends = [(jet(place + step).gradient - jet(place - step).gradient) / 2e-4 for step in steps]
    close([jet(place).value, *jet(place).gradient], [formula(*place), *slopes])
    close(jet(place).hessian, bends)


def test_a_file_is_summarised_without_its_criterion(monkeypatch):
    results = sflm("y ~ s(z)", sample(), method="reml")
    before = str(results.summary())
    monkeypatch.delitem(Criterion.kinds, "reml")
    assert str(results.summary()) == before


def test_a_transform_is_stored_whole_and_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(Transform, "kinds", dict(Transform.kinds))

    @stored("power")
    @dataclass(eq=False)
    class Power(Transform):
        call = "power"
        exponent: float = 1.0

        def apply(self, curves):
            with np.errstate(invalid="ignore"):
                return curves**self.exponent

    results = sflm("y ~ f(power(x, exponent=3))", sample())
    results.save(tmp_path / "model")
    close(semifunc.load(tmp_path / "model").predict(sample()), results.fittedvalues)
    with pytest.raises(SemifuncError, match="finite value at each point"):
        sflm("y ~ f(power(x, exponent=0.5))", sample())
    with pytest.raises(TypeError, match="no field"):
        stored("other power", "degree")(Power)
