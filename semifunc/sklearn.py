"""scikit-learn estimators. Importing this module needs the `sklearn` extra."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from semifunc.averaging.auto import auto
from semifunc.checks import Checks
from semifunc.data.arrays import coordinate, is_labelled
from semifunc.data.constructors import curves
from semifunc.data.frames import as_frame, content_kind
from semifunc.errors import SemifuncError, import_extra
from semifunc.families import Family
from semifunc.families.measures import concordance
from semifunc.formula.expression import caller_scope
from semifunc.formula.levels import Levels
from semifunc.formula.reader import RESPONSE, checked_weights
from semifunc.model import sflm
from semifunc.results.held_out import known_rows, responses
from semifunc.state import Array

import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.metrics import accuracy_score, r2_score  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import (  # noqa: E402
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)


def _row_weights(sample_weight: Any, frame: pd.DataFrame) -> Array:
    weights = 1.0 if sample_weight is None else sample_weight
    weights = np.full(len(frame), weights) if np.isscalar(weights) else np.asarray(weights)
    if weights.shape != (len(frame),):
        raise SemifuncError(
            f"sample_weight needs one value for each of the {len(frame)} rows, but has the shape "
            f"{weights.shape}."
        )
    return checked_weights(pd.Series(weights, frame.index))


def _weights(
    sample_weight: Any, frame: pd.DataFrame, family: Family, scale: float | None
) -> dict[str, Array]:
    """`sample_weight` as an option of `sflm`, in such a way that only its ratios matter."""
    if sample_weight is None:
        return {}
    weights = _row_weights(sample_weight, frame)
    if not (weights > 0).any():
        raise SemifuncError("sample_weight is zero in every row, and needs a non-zero one.")
    # Where `weights=` would count rows or trials, their sum would be taken for the sample's size.
    would_count = family.weights_count_rows or family.weights_are_trials
    if scale is not None and not would_count:  # a known scale is that of a weight of one
        return {"weights": weights}
    weights = weights / weights[weights > 0].mean()
    if np.allclose(weights[weights > 0], 1, rtol=1e-12):  # equal, but for rows that are left out
        return {"weights": weights.round()}
    return {"sampling_weights" if would_count else "weights": weights}


class _FormulaEstimator(BaseEstimator):
    formula: str
    family: Any
    _columns: pd.Index | None
    _response_names: list[str]

    def _fitted(self, formula: str, frame: pd.DataFrame, **options: Any) -> Any:
        settings = self.get_params(deep=False) | options
        del settings["formula"]
        if settings["variables"] is None:
            settings["variables"] = caller_scope()
        return sflm(formula, frame, **settings)

    def _frame(self, X: Any, fitting: bool) -> pd.DataFrame:
        """A table keeps its names. Columns that have none take those of the fit, or x0, x1, ...."""
        if is_labelled(X) and X.ndim == 2 and coordinate(X, X.dims[1]) is not None:
            X = pd.DataFrame({"x": curves(X)})  # on the grid that it carries
        unnamed = isinstance(X, pd.DataFrame) and X.columns.equals(pd.RangeIndex(X.shape[1]))
        if (hasattr(X, "columns") or isinstance(X, Mapping)) and not (unnamed or issparse(X)):
            frame = as_frame(X)
            if fitting:
                validate_data(self, frame, skip_check_array=True)
                self._columns = frame.columns
            if self._columns is not None:
                return frame
        if fitting:
            self._columns = None
        elif self._columns is not None:
            validate_data(self, X, reset=False, skip_check_array=True)
            return pd.DataFrame(np.asarray(X), columns=self._columns).infer_objects()
        values = validate_data(
            self, X, reset=fitting, ensure_all_finite="allow-nan", ensure_min_samples=1 + fitting
        )
        return pd.DataFrame(values).add_prefix("x")

    def _fit(self, X: Any, y: list[Any], sample_weight: Any, groups: Any, family: Any) -> Self:
        """`y` is the response's one or two columns."""
        if "~" in str(self.formula):
            raise SemifuncError("Give only the right-hand side of the formula; fit() takes y.")
        frame, name = self._frame(X, fitting=True), "y"
        while name in frame.columns or re.search(rf"\b{name}\b", str(self.formula)):
            name += "_"
        self._response_names = [name, f"{name}_second"][: len(y)]
        frame, kind = self._with_response(frame, y), Family.of(family)
        response = name if len(y) == 1 else f"{kind.response_call}({name}, {name}_second)"
        if isinstance(groups, pd.Series | pd.DataFrame):  # by position, and not by their index
            check_consistent_length(frame, groups)
            groups = groups.set_axis(frame.index)
        weights = _weights(sample_weight, frame, kind, getattr(self, "scale", None))
        formula = f"{response} ~ {self.formula}"
        self.results_ = self._fitted(formula, frame, family=family, groups=groups, **weights)
        return self

    def _with_response(self, frame: pd.DataFrame, y: list[Any]) -> pd.DataFrame:
        check_consistent_length(frame, *y)
        # Joined at once, since pandas warns of each column that is added to a wide table.
        response, lower_levels = frame.iloc[:, :0].copy(), [""] * (frame.columns.nlevels - 1)
        for name, column in zip(self._response_names, y, strict=True):
            response[(name, *lower_levels) if lower_levels else name] = column
        return pd.concat([frame, response], axis=1)

    def _means(self, X: Any) -> Array:
        check_is_fitted(self)
        return self.results_.predict(self._frame(X, fitting=False)).to_numpy(copy=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class SFLMRegressor(RegressorMixin, _FormulaEstimator):
    """`sflm` as a scikit-learn regressor.

    Parameters
    ----------
    formula : str
        The right-hand side, such as `"f(x) + s(z)"`. The columns of an array are called `x0`,
        `x1`, ..., so `"f(x)"` takes each of its rows as a curve.
    method, gamma, algorithm, family, scale, select, checks
        As in `sflm`. With `family="cox"`, `y` has the columns time and event, `predict` gives the
        relative hazard, and `score` the concordance. scikit-survival's structured `y` needs no
        `family`.
    variables : dict, optional
        The formula's names other than columns, such as a `grid`. Pipelines and parallel jobs
        cannot see the caller's variables.

    Attributes
    ----------
    results_ : SFLMResults
        The fitted model.
    """

    def __init__(
        self,
        formula: str = "f(x)",
        *,
        method: str | None = None,
        gamma: float = 1.4,
        algorithm: str = "joint",
        family: Any = None,
        scale: float | None = None,
        select: bool = False,
        checks: Checks = True,
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula, self.method, self.gamma, self.algorithm = formula, method, gamma, algorithm
        self.family, self.scale, self.select, self.variables = family, scale, select, variables
        self.checks = checks

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit on the rows of `X`. `y`, `sample_weight` and `groups` go with them by position.

        Only the ratios of `sample_weight` matter, unless a `scale` is given. They are the
        `weights` of `sflm`, or its `sampling_weights` where those would count rows or trials.
        """
        family = self.family or ("cox" if _has_fields(y) else "gaussian")
        if Family.of(family).outputs is not None:
            raise SemifuncError("A response of classes needs SFLMClassifier.")
        return self._fit(X, _columns_of(y, Family.of(family)), sample_weight, groups, family)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², or for Cox's model the concordance within strata. Incomplete rows are left out."""
        means, family = self._means(X), self.results_.family
        inputs = self._frame(X, fitting=False).drop(columns=self._response_names, errors="ignore")
        frame = self._with_response(inputs, _columns_of(y, family))
        response, weights = responses(self.results_._fit, frame), _row_weights(sample_weight, frame)
        known = known_rows(np.column_stack([response, weights]), means)
        if family.risk_sets is None:
            return float(r2_score(response[known], means[known], sample_weight=weights[known]))
        return concordance(response[known], means[known], weights[known])

    def predict(self, X: Any) -> Array:
        """The predicted means; NaN for a row that lacks an input."""
        return self._means(X)


def _has_fields(y: Any) -> bool:
    """Whether `y` is a structured array, as scikit-survival's responses are."""
    return isinstance(y, np.ndarray) and y.dtype.names is not None


def _columns_of(y: Any, family: Family) -> list[Array]:
    """The response's one column; or the time and the event."""
    if not family.response_columns:
        return [column_or_1d(y, warn=True)]
    is_named = _has_fields(y) or hasattr(y, "columns")
    table = as_frame(y) if is_named else pd.DataFrame(y if np.ndim(y) == 2 else [])
    if table.shape[1] != 2:
        names = " and the ".join(family.response_columns)
        raise SemifuncError(f"For the {family.title} family, y needs two columns: the {names}.")
    columns = [column for _, column in table.items()]
    if content_kind(columns[0]) == "boolean":  # scikit-survival puts the event first
        columns.reverse()
    return [column.array for column in columns]


def _labels_of(y: Any) -> Array | pd.Categorical:
    """The classes as they came: a Categorical keeps its order."""
    table = y.to_frame() if hasattr(y, "to_frame") and not hasattr(y, "columns") else y
    if hasattr(table, "columns") and len(table.columns) == 1:
        table = as_frame(table).iloc[:, 0].array
    labels = column_or_1d(y, warn=True)
    return table if isinstance(table, pd.Categorical) else labels


class SFLMClassifier(ClassifierMixin, _FormulaEstimator):
    """`sflm` as a scikit-learn classifier: binomial for two classes, and multinomial for more.

    `family="ordinal"` takes numbers, or an ordered Categorical. The other parameters are as in
    `SFLMRegressor`.

    Attributes
    ----------
    classes_ : ndarray
        The classes, sorted as scikit-learn's metrics expect. The model itself keeps the order of
        a Categorical, and its first class is the reference.
    results_ : SFLMResults
        The fitted model.
    """

    def __init__(
        self,
        formula: str = "f(x)",
        *,
        method: str | None = None,
        gamma: float = 1.4,
        family: Any = None,
        select: bool = False,
        checks: Checks = True,
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula, self.method, self.gamma, self.variables = formula, method, gamma, variables
        self.family, self.select, self.checks = family, select, checks

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit on the rows of `X`. `y`, `sample_weight` and `groups` go with them by position.

        Only the ratios of `sample_weight` matter, unless a `scale` is given. They are the
        `weights` of `sflm`, or its `sampling_weights` where those would count rows or trials.
        """
        ordered = _labels_of(y)
        labels = np.asarray(ordered)
        if pd.isna(labels).any() or labels.dtype.kind == "f" and np.isinf(labels).any():
            raise SemifuncError("Input y contains NaN or infinity, which is no class.")
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        counted = np.asarray(sample_weight) != 0
        weighed = counted.shape == codes.shape and counted.any()
        if len(np.unique(codes[counted] if weighed else codes)) < 2:
            raise SemifuncError("A classifier needs two classes or more, and y has 1 class.")
        family = self.family or ("binomial" if len(self.classes_) == 2 else "multinomial")
        if not Family.of(family).is_discrete:
            raise SemifuncError('A classifier takes "binomial", "multinomial" or "ordinal".')
        if Family.of(family).outputs is None and len(self.classes_) > 2:
            raise SemifuncError(f"y has {len(self.classes_)} classes, and a binomial model two.")
        return self._fit(X, [ordered], sample_weight, groups, family)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`; NaN for a row that lacks an input."""
        means = self._means(X)
        if means.ndim == 1:
            means = np.column_stack([1 - means, means])
        # The fit has its own order of the classes, and lacks any that had no weight.
        levels = self.results_._fit.design.reader.scalars[RESPONSE].levels or [0, 1]
        chances = np.zeros((len(means), len(self.classes_)))
        chances[:, Levels(self.classes_.tolist(), "y").find(levels)] = means
        return chances

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. Rows that lack an input are left out."""
        chances, labels = self.predict_proba(X), column_or_1d(y)
        check_consistent_length(chances, labels)
        weights = _row_weights(sample_weight, pd.DataFrame(index=range(len(labels))))
        known = known_rows(np.where(pd.isna(labels), np.nan, weights), chances)
        predicted = self.classes_[chances[known].argmax(axis=1)]
        return float(accuracy_score(labels[known], predicted, sample_weight=weights[known]))

    def predict(self, X: Any) -> Array:
        """The most probable class."""
        chances = self.predict_proba(X)
        if (lacking := np.isnan(chances).any(axis=1)).any():
            raise SemifuncError(f"Row {lacking.argmax()} lacks an input, so it has no class.")
        return self.classes_[chances.argmax(axis=1)]


class _Auto:
    def __init__(
        self,
        formula: str = "x",
        *,
        family: Any = None,
        checks: Checks = True,
        n_jobs: int | None = None,
    ) -> None:
        self.formula, self.family, self.checks, self.n_jobs = formula, family, checks, n_jobs

    def _fitted(self, formula: str, frame: pd.DataFrame, **options: Any) -> Any:
        return auto(formula, frame, checks=self.checks, n_jobs=self.n_jobs, **options)


class AutoRegressor(_Auto, SFLMRegressor):
    """`auto` as a scikit-learn regressor. `formula` has bare names, and an array's rows are `x`."""


class AutoClassifier(_Auto, SFLMClassifier):
    """The same as a classifier."""
