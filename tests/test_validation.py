"""`cross_validate` and `compare`."""

import numpy as np
import pytest
from samples import close, matrix, quietly, rmse, sample, with_curves
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit

from semifunc import SemifuncError, SemifuncWarning, compare, cross_validate, sflm

FORMULA = "y ~ f(x) + s(z)"


@pytest.mark.parametrize(
    ("response", "options"),
    [("y", {}), ("y", {"weights": "weight", "method": "reml"}), ("event", {"family": "binomial"})],
)
def test_against_fits_by_hand(response, options):
    data, formula = sample(150), f"{response} ~ f(x) + s(z) + center(w)"
    curves, expected = matrix(data), np.zeros(150)
    curves[::5, 4] = np.nan
    data = with_curves(data, curves).set_axis(np.arange(150) % 9)
    for train, test in KFold(3).split(data):
        with quietly():
            expected[test] = sflm(formula, data.iloc[train], **options).predict(data.iloc[test])
    for cv in KFold(3), list(KFold(3).split(data)):
        found = cross_validate(formula, data, cv=cv, **options)
        close(found.predictions, expected)
        close(found.rmse, rmse(expected, data[response]))
        assert found.predictions.index.equals(data.index)


def test_folds_are_shuffled_with_a_fixed_seed():
    data = sample().sort_values("y")
    assert cross_validate(FORMULA, data).rmse == cross_validate(FORMULA, data).rmse < 0.55


@pytest.mark.parametrize("cv", [4, GroupKFold(4)])
def test_groups_stay_together(cv):
    data = sample().eval("y = y / 100 + subject")
    assert cross_validate("y ~ re(subject)", data).rmse < 0.1
    assert cross_validate("y ~ re(subject)", data, cv, groups="subject").rmse > 3


@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_splitter_that_ignores_the_groups_is_refused():
    with pytest.raises(SemifuncError, match="GroupKFold"):
        cross_validate(FORMULA, sample(), KFold(3), groups="subject")


def test_rows_held_out_never_or_twice():
    data = sample()
    assert cross_validate(FORMULA, data, TimeSeriesSplit(2)).predictions.isna().sum() == 40
    repeated = cross_validate("y ~ z", data, RepeatedKFold(n_splits=3, n_repeats=2, random_state=0))
    close(repeated.rmse, np.sqrt(np.mean(repeated.fold_rmse**2)))


def test_callers_variables_reach_the_folds():
    power = 2  # noqa: F841
    data = sample()
    close(cross_validate("y ~ I(z**power)", data).rmse, cross_validate("y ~ I(z**2)", data).rmse)


def test_compare_uses_the_same_rows_and_folds():
    data, formulas = sample(), ["y ~ z", FORMULA, FORMULA + " + s(w)"]
    data.loc[:9, "w"] = np.nan
    table = compare(formulas, data)
    assert list(table.index) == formulas
    assert table.rmse.is_monotonic_decreasing
    whole = sflm(FORMULA, data[10:])
    expected = [110, whole.edf_total, whole.gcv, whole.aic, cross_validate(FORMULA, data[10:]).rmse]
    np.testing.assert_allclose(table.loc[FORMULA, ["nobs", "edf", "gcv", "aic", "rmse"]], expected)
    assert list(compare({"line": "y ~ z"}, data).index) == ["line"]
    assert cross_validate(formulas[2], data).predictions.isna().sum() == 10


def test_warnings_of_the_folds_come_once():
    with pytest.warns(SemifuncWarning, match="separated") as caught:
        cross_validate("I(z > 0.5) ~ z", sample(), family="binomial")
    assert [warning.filename for warning in caught] == [__file__]
