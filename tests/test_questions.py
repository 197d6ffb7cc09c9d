"""Contrasts, integrals, joint tests, selection and validation in time order."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from samples import close, draw_curves, fitted, sample, with_curves

from semifunc import SemifuncError, cross_validate, sflm


def test_contrasts_and_joint_tests_of_a_linear_model_are_those_of_ols():
    data = sample()
    ours, theirs = sflm("y ~ g + z + w", data), smf.ols("y ~ g + z + w", data).fit()
    found = ours.contrast(data[:1].assign(z=0.7), data[:1].assign(z=0.5)).iloc[0]
    close(found[["lower", "upper"]], theirs.t_test("0.2 * z").conf_int()[0])
    table = theirs.wald_test_terms(scalar=True).table
    close(ours.wald_test_terms().table.loc[table.index, table.columns], table)
    close(ours.nested_test(sflm("y ~ z + w", data))["pvalue"], table.loc["g", "pvalue"])


@pytest.mark.parametrize("kind", ["spline", "matern", "fourier", "adaptive"])
def test_an_integral_is_the_area_under_beta(kind):
    results, points = fitted(kind), np.linspace(0.13, 0.62, 2001)
    beta, label = results.component(results.edf.index[0], points), results.edf.index[0]
    found = results.integral(label, 0.13, 0.62)
    close(found["estimate"], np.mean(beta["estimate"]) * 0.49, 2e-3)
    assert 0 < found["se"] < beta["se"].mean() * 0.49
    with pytest.raises(SemifuncError, match="within"):
        results.integral(label, 0.5, 2)


def test_a_row_does_not_differ_from_itself():
    found = fitted("nonlinear").contrast(sample(3, seed=4), sample(3, seed=4))
    assert not found[["estimate", "se"]].to_numpy().any()


def test_linearity_and_nested_tests_find_a_bend_and_keep_their_level():
    pvalues = []
    for seed in range(40):
        data = sample(100, seed).eval("y = y + v")
        larger = sflm("y ~ f(x) + s(z) + s(w) + s(v)", data)
        smaller = sflm("y ~ f(x) + s(z) + s(w) + v", data)
        pvalues.append(
            [larger.linearity_tests().pvalue["s(z)"], larger.nested_test(smaller)["pvalue"]]
        )
    bent, straight = np.array(pvalues).T
    assert bent.max() < 1e-6
    assert np.sum(straight < 0.05) <= 5 and 0.35 < straight.mean() < 0.65
    with pytest.raises(SemifuncError, match="not nested"):
        smaller.nested_test(larger)


def test_select_removes_useless_curves_and_keeps_one_of_two_copies():
    data, rng = sample(300), np.random.default_rng(1)
    for name in "abcdehijkl":
        data = with_curves(data, draw_curves(rng, 300), name=name)
    terms = " + ".join(f"f({name})" for name in "abcdehijkl")
    edf = sflm(f"y ~ {terms} + f(x) + f(x, label='copy') + s(z)", data, select=True).edf
    assert np.sum(edf.iloc[:10] < 0.01) >= 8
    assert edf["f(x)"] + edf["copy"] > 3


def test_validation_in_time_order_never_sees_the_future():
    data = sample(120).assign(day=np.random.default_rng(0).permutation(120) // 2)
    found = cross_validate("y ~ f(x) + z", data, cv=2, time="day")
    assert found.predictions.isna().equals(data.day < 20)
    late = data[data.day >= 40]
    close(found.predictions[late.index], sflm("y ~ f(x) + z", data[data.day < 40]).predict(late))


def test_validation_metrics_by_hand():
    new, results = sample(50, seed=3), sflm("y ~ f(x) + z", sample())
    errors, metrics = results.predict(new) - new.y, results.validate(new).metrics
    rmse, slope = np.mean(errors**2) ** 0.5, np.polyfit(new.y + errors, new.y, 1)[0]
    expected = [rmse, errors.mean(), errors.std(), slope, new.y.std() / rmse]
    close(metrics[["rmse", "bias", "sep", "slope", "rpd"]], expected)


def test_the_dimension_beside_a_random_effect_ignores_the_units():
    sizes = {
        round(sflm(f"I(y * {unit}) ~ proj(x) + re(subject)", sample()).edf.iloc[0])
        for unit in (1e-3, 1e3)
    }
    assert len(sizes) == 1


def test_nested_parametric_fits_give_the_f_test():
    data = sample()
    ours, theirs = (
        [fit(formula, data) for formula in ("y ~ z + g + w", "y ~ z")]
        for fit in (sflm, lambda *given: smf.ols(*given).fit())
    )
    close(ours[0].nested_test(ours[1])["pvalue"], theirs[0].compare_f_test(theirs[1])[1])
    with pytest.raises(SemifuncError, match="not nested"):
        ours[1].nested_test(ours[0])


def test_a_line_is_not_called_bent_by_a_kernel_that_penalises_it():
    data, kernel = sample(200).eval("y = y - signal + 3 * z"), "s(z, kernel='gaussian')"
    alone, beside, line = (sflm(f"y ~ {terms}", data) for terms in (kernel, f"z + {kernel}", "z"))
    assert alone.linearity_tests().empty
    with pytest.raises(SemifuncError, match="Keep it in the larger fit"):
        alone.nested_test(line)
    assert beside.nested_test(line)["pvalue"] > 0.05
