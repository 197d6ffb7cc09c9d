"""The scikit-learn estimators."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import GRID, close, fitted, matrix, sample, wide
from sklearn.base import clone
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from statsmodels.miscmodels.ordinal_model import OrderedModel

from semifunc import SemifuncError, cross_validate, sflm
from semifunc.sklearn import AutoClassifier, AutoRegressor, SFLMClassifier, SFLMRegressor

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


GRADES = ["none", "mild", "moderate", "severe"]


def graded():
    data = sample(200)
    return data.assign(
        grade=pd.qcut(data.y, 4, labels=GRADES), code=pd.qcut(data.y, 4, labels=False)
    )


@pytest.mark.parametrize(
    "form",
    [lambda y: y, lambda y: y.array, lambda y: pl.Series(y.tolist(), dtype=pl.Enum(GRADES))],
    ids=["Series", "Categorical", "Enum"],
)
def test_classes_keep_their_declared_order(form):
    data = graded()
    estimator = SFLMClassifier("z", family="ordinal").fit(data[["z"]], form(data.grade))
    expected = OrderedModel(data.code, data[["z"]], distr="logit").fit(method="newton", disp=False)
    close(estimator.results_.params["z"], expected.params["z"], 1e-4)
    assert list(estimator.classes_) == sorted(GRADES)
    chances = pd.DataFrame(estimator.predict_proba(data), columns=estimator.classes_)
    close(chances[GRADES], expected.predict(), 1e-4)


def test_ordinal_classes_without_a_declared_order():
    data, estimator = graded(), SFLMClassifier("z", family="ordinal")
    with pytest.raises(SemifuncError, match="order"):
        estimator.fit(data, data.grade.astype(str))
    expected = estimator.fit(data, data.code).predict_proba(data)
    numerals = np.array(["1", "2", "10", "20"])[data.code]
    close(estimator.fit(data, numerals).predict_proba(data), expected[:, [0, 2, 1, 3]])


def test_two_classes_whose_order_is_not_that_of_their_spelling():
    data = graded()
    labels = pd.Categorical(np.where(data.code > 1, "high", "low"), ["low", "high"], ordered=True)
    estimator = SFLMClassifier("z").fit(data, labels)
    expected = sflm("I(code > 1) ~ z", data, family="binomial")
    close(estimator.results_.params, expected.params)
    close(estimator.predict_proba(data)[:, 0], expected.fittedvalues)


def survival_columns(data):
    return np.column_stack([data.amount, data.event])


@pytest.mark.parametrize(
    ("estimator", "response"),
    [
        (SFLMClassifier("s(z)"), "event"),
        (SFLMClassifier("s(z)"), "code"),
        (SFLMClassifier("s(z)", family="ordinal"), "code"),
        *((SFLMRegressor("s(z)", family=name), "counts") for name in ("poisson", "negbin", None)),
        (SFLMRegressor("s(z)", family="binomial"), "share"),
        (SFLMRegressor("s(z)", family="cox"), survival_columns),
    ],
    ids=lambda value: str(getattr(value, "family", "")),
)
def test_sample_weight_at_any_scale(estimator, response):
    data = graded()
    y = response(data) if callable(response) else data[response]

    def fitted_with(weights):
        return estimator.fit(data, y, sample_weight=weights).results_.predict()

    weighted, plain = fitted_with(data.trials), fitted_with(None)
    close(fitted_with(data.trials / data.trials.sum()), weighted, 1e-4)
    close(fitted_with(1000 * data.trials), weighted, 1e-4)
    close(fitted_with(np.full(200, 1 / 200)), plain, 1e-4)
    assert not np.allclose(weighted, plain, rtol=1e-3)


@pytest.mark.parametrize(("kind", "response"), [(AutoRegressor, "y"), (AutoClassifier, "event")])
def test_sample_weight_of_the_auto_estimators(kind, response):
    data = sample(40)
    small, large = (
        kind().fit(data, data[response], sample_weight=factor * data.trials).results_.predict(data)
        for factor in (1e-3, 1000)
    )
    close(small, large, 1e-3)


def test_cox_score_counts_weighted_pairs_within_strata():
    data = sample().assign(amount=lambda rows: rows.amount.round(1), w=lambda rows: rows.w.round(1))
    estimator = SFLMRegressor("w + strata(g)", family="cox").fit(data, survival_columns(data))
    data.loc[:4, "w"], data.loc[100:, "g"] = np.nan, "new"
    risks, (times, died), g = estimator.predict(data), survival_columns(data).T, data.g.to_numpy()
    is_later = (times[:, None] < times) | (times[:, None] == times) & (died == 0)
    pairs = is_later & (died[:, None] == 1) & (g[:, None] == g) & ~np.isnan(risks[:, None] + risks)
    right = (np.sign(risks[:, None] - risks) + 1) / 2
    for weights in None, data.weight:
        products = None if weights is None else np.outer(weights, weights)[pairs]
        found = estimator.score(data, survival_columns(data), sample_weight=weights)
        close(found, np.average(right[pairs], weights=products))
    with pytest.raises(SemifuncError, match="status == 2"):
        estimator.score(data, survival_columns(data) + [0, 1])


def test_structured_response_of_scikit_survival():
    data = sample()
    y = np.array(list(zip(data.event, data.amount)), [("status", bool), ("days", float)])
    expected = sflm("Surv(amount, event) ~ z", data)
    for estimator in SFLMRegressor("z"), SFLMRegressor("z", family="cox"):
        close(estimator.fit(data, y).results_.params, expected.params)
        close(estimator.score(data, y), expected.validate(data).metrics["concordance"])
    assert len(cross_val_score(estimator, data, y, cv=2)) == 2


def test_scores_leave_out_incomplete_rows_as_the_fit_does():
    data = sample()
    lacking = data.assign(z=data.z.where(data.index > 9))
    for estimator, y in (SFLMRegressor("z"), data.y), (SFLMClassifier("z"), data.g):
        estimator.fit(lacking, y)
        metric = r2_score if y.name == "y" else accuracy_score
        expected = metric(y[10:], estimator.predict(data[10:]), sample_weight=data.weight[10:])
        close(estimator.score(lacking, y, data.weight), expected)


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_wide_table_from_a_file_and_columns_of_two_levels():
    data = sample(40, grid=np.arange(120.0))
    text = wide(data[["x"]], np.arange(120)).to_csv(index=False)
    levels = pd.concat({"x": pd.DataFrame(matrix(data))}, axis=1).set_axis([0] * 40)
    for X in pd.read_csv(io.StringIO(text)), levels:
        close(SFLMRegressor().fit(X, data.y).score(X, data.y), sflm("y ~ f(x)", data).rsquared)
