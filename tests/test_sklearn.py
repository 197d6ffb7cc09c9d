"""The scikit-learn estimators."""

import numpy as np
import pytest
from samples import GRID, close, fitted, matrix, sample, wide
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from semifunc import SemifuncError, cross_validate, sflm
from semifunc.sklearn import SFLMClassifier, SFLMRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*(extrapolations|data are separated)")

# The checks vary the number of columns, so the formula can name only the first.
CANNOT_APPLY = {
    SFLMRegressor: {"check_regressors_train": "the signal is in a column that is not named"},
    SFLMClassifier: {
        "check_classifiers_train": "the signal is in a column that is not named",
        "check_sample_weight_equivalence_on_dense_data": "under separation, the prior counts rows",
        "check_estimators_pickle": "it asks for the class of a row whose only input is missing",
    },
}


@parametrize_with_checks(
    [SFLMRegressor("x0"), SFLMClassifier("x0")],
    expected_failed_checks=lambda estimator: CANNOT_APPLY[type(estimator)],
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_regressor_is_sflm():
    data = sample()
    estimator = clone(SFLMRegressor("f(x) + s(z)")).fit(data.assign(y=0.0), data.y)
    close(estimator.predict(data), fitted("spline").fittedvalues)
    weighted = SFLMRegressor(method="reml").fit(matrix(data), data.y, sample_weight=data.weight)
    expected = sflm("y ~ f(x)", data, weights="weight", method="reml")
    close(weighted.predict(matrix(data)), expected.fittedvalues, 1e-5)
    with pytest.raises(SemifuncError, match="right-hand side"):
        SFLMRegressor("y ~ f(x)").fit(data, data.y)


def test_classifier_is_a_binomial_sflm():
    data = sample()
    estimator = SFLMClassifier("f(x) + s(z)").fit(data, np.where(data.event, "yes", "no"))
    expected = sflm("event ~ f(x) + s(z)", data, family="binomial").fittedvalues
    close(estimator.predict_proba(data), np.column_stack([1 - expected, expected]))
    assert list(estimator.predict(data)) == list(np.where(expected > 0.5, "yes", "no"))


def test_pipeline():
    data = sample()
    inputs = wide(data[["z", "x"]])
    scaler = StandardScaler().set_output(transform="pandas")
    pipeline = make_pipeline(scaler, SFLMRegressor("f(x) + s(z)")).fit(inputs, data.y)
    expected = sflm("y ~ f(x) + s(z)", scaler.transform(inputs).assign(y=data.y))
    close(pipeline.predict(inputs), expected.fittedvalues)


def test_parallel_search_and_scores():
    data = sample()
    grid = {"formula": ["z", "f(x, grid=t) + s(z)"], "method": ["gcv", "reml"]}
    search = GridSearchCV(SFLMRegressor(variables={"t": GRID}), grid, cv=3, n_jobs=2)
    assert search.fit(data, data.y).best_params_["formula"] == grid["formula"][1]
    scoring = "neg_root_mean_squared_error"
    scores = cross_val_score(SFLMRegressor(), data, data.y, cv=3, scoring=scoring, n_jobs=2)
    close(-scores, cross_validate("y ~ f(x)", data, KFold(3)).fold_rmse)
    assert cross_val_score(SFLMClassifier(), data, data.y > 0, scoring="roc_auc").mean() > 0.8


def test_formula_cannot_reach_the_target():
    data = sample()
    with pytest.raises(SemifuncError, match="no column 'y'"):
        SFLMRegressor("z + y").fit(data[["z"]], data.y)
