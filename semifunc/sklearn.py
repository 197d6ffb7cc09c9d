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
from semifunc.data.frames import as_frame
from semifunc.errors import SemifuncError, import_extra
from semifunc.families import Family
from semifunc.formula.expression import caller_scope
from semifunc.formula.reader import RESPONSE, SECOND_RESPONSE
from semifunc.model import sflm
from semifunc.state import Array

import_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import (  # noqa: E402
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)


class _FormulaEstimator(BaseEstimator):
    formula: str
    family: Any
    _columns: pd.Index | None

    def _fitted(self, formula: str, frame: pd.DataFrame, weights: Any, **options: Any) -> Any:
        settings = self.get_params(deep=False) | options
        del settings["formula"]
        if settings["variables"] is None:
            settings["variables"] = caller_scope()
        has_fractions = weights is not None and (weights % 1).any()
        is_share = has_fractions and Family.of(settings["family"]).weights_are_trials
        settings["sampling_weights" if is_share else "weights"] = weights
        return sflm(formula, frame, **settings)

    def _frame(self, X: Any, fitting: bool) -> pd.DataFrame:
        """A table keeps its names. Columns that have none take those of the fit, or x0, x1, ...."""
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

    def _fit(self, X: Any, y: Array, sample_weight: Any, groups: Any, **options: Any) -> Self:
        if "~" in str(self.formula):
            raise SemifuncError("Give only the right-hand side of the formula; fit() takes y.")
        frame = self._frame(X, fitting=True).copy(deep=False)
        check_consistent_length(frame, y)
        response = "y"
        while response in frame.columns or re.search(rf"\b{response}\b", str(self.formula)):
            response += "_"
        if np.ndim(y) == 2:
            frame[response], frame[f"{response}_second"] = y.T
            response = f"{Family.of(self.family).response_call}({response}, {response}_second)"
        else:
            frame[response] = y
        weights = None if sample_weight is None else np.asarray(sample_weight)
        groups = groups if groups is None or groups is False else np.asarray(groups)
        formula = f"{response} ~ {self.formula}"
        self.results_ = self._fitted(formula, frame, weights, groups=groups, **options)
        return self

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
        relative hazard, and `score` the concordance.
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
        """Fit on the rows of `X`. `y`, `sample_weight` and `groups` go with them by position."""
        family = Family.of(self.family)
        if family.outputs is not None:
            raise SemifuncError("A response of classes needs SFLMClassifier.")
        y = _paired(family, y) if family.response_columns else column_or_1d(y, warn=True)
        return self._fit(X, y, sample_weight, groups)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², or for Cox's model the concordance."""
        if not (family := Family.of(self.family)).response_columns:
            return super().score(X, y, sample_weight)
        response = family.observed(dict(zip((RESPONSE, SECOND_RESPONSE), _paired(family, y).T)))[0]
        return next(iter(family.measures(response, self.predict(X)).values()))

    def predict(self, X: Any) -> Array:
        """The predicted means; NaN for a row that lacks an input."""
        return self._means(X)


def _paired(family: Family, y: Any) -> Array:
    if np.ndim(y) != 2 or np.shape(y)[1] != 2:
        names = " and the ".join(family.response_columns)
        raise SemifuncError(f"For the {family.title} family, y needs two columns: the {names}.")
    return np.asarray(y, float)


class SFLMClassifier(ClassifierMixin, _FormulaEstimator):
    """`sflm` as a scikit-learn classifier: binomial for two classes, and multinomial for more.

    With `family="ordinal"` the sorted classes are taken for ordered. The other parameters are as in
    `SFLMRegressor`.

    Attributes
    ----------
    classes_ : ndarray
        The classes, sorted. The first is the reference.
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
        """Fit on the rows of `X`. `y`, `sample_weight` and `groups` go with them by position."""
        labels = column_or_1d(y, warn=True)
        if pd.isna(labels).any() or labels.dtype.kind == "f" and np.isinf(labels).any():
            raise SemifuncError("Input y contains NaN or infinity, which is no class.")
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        counted = np.asarray(sample_weight) != 0
        weighed = counted.shape == codes.shape and counted.any()
        if len(np.unique(codes[counted] if weighed else codes)) < 2:
            raise SemifuncError("A classifier needs two classes or more, and y has 1 class.")
        family = self.family or ("binomial" if len(self.classes_) == 2 else "multinomial")
        return self._fit(X, codes, sample_weight, groups, family=family)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class; NaN for a row that lacks an input."""
        means = self._means(X)
        if means.ndim == 1:
            return np.column_stack([1 - means, means])
        chances = np.zeros((len(means), len(self.classes_)))  # a class may have had no weight
        chances[:, self.results_.family.outputs] = means
        return chances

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

    def _fitted(self, formula: str, frame: pd.DataFrame, weights: Any, **options: Any) -> Any:
        if weights is not None:
            raise SemifuncError("auto() takes no weights.")
        options = {"family": self.family or "gaussian", **options}
        return auto(formula, frame, checks=self.checks, n_jobs=self.n_jobs, **options)


class AutoRegressor(_Auto, SFLMRegressor):
    """`auto` as a scikit-learn regressor. `formula` has bare names, and an array's rows are `x`."""


class AutoClassifier(_Auto, SFLMClassifier):
    """The same as a classifier."""
