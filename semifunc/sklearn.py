"""scikit-learn estimators. Importing this module needs the `sklearn` extra."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from semifunc.data.frames import as_frame
from semifunc.errors import SemifuncError, import_extra
from semifunc.formula.expression import caller_scope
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
    method: str | None
    gamma: float
    variables: Mapping[str, Any] | None
    _columns: pd.Index | None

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
        frame[response] = y
        weights = None if sample_weight is None else np.asarray(sample_weight)
        is_share = (
            options.get("family") == "binomial" and weights is not None and (weights % 1).any()
        )
        self.results_ = sflm(
            f"{response} ~ {self.formula}",
            frame,
            groups=groups if groups is None or groups is False else np.asarray(groups),
            method=self.method,
            gamma=self.gamma,
            weights=None if is_share else weights,
            sampling_weights=weights if is_share else None,
            variables=caller_scope() if self.variables is None else self.variables,
            **options,
        )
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
    method, gamma, algorithm, family, scale
        As in `sflm`.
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
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula, self.method, self.gamma, self.algorithm = formula, method, gamma, algorithm
        self.family, self.scale, self.variables = family, scale, variables

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit on the rows of `X`. `y`, `sample_weight` and `groups` go with them by position."""
        options = {"algorithm": self.algorithm, "family": self.family, "scale": self.scale}
        return self._fit(X, column_or_1d(y, warn=True), sample_weight, groups, **options)

    def predict(self, X: Any) -> Array:
        """The predicted means; NaN for a row that lacks an input."""
        return self._means(X)


class SFLMClassifier(ClassifierMixin, _FormulaEstimator):
    """A binomial `sflm` as a scikit-learn classifier of two classes.

    `formula`, `method`, `gamma` and `variables` are as in `SFLMRegressor`.

    Attributes
    ----------
    classes_ : ndarray
        The two classes. The second is the modelled one.
    results_ : SFLMResults
        The fitted model.
    """

    def __init__(
        self,
        formula: str = "f(x)",
        *,
        method: str | None = None,
        gamma: float = 1.4,
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        self.formula, self.method, self.gamma, self.variables = formula, method, gamma, variables

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit on the rows of `X`. `y`, `sample_weight` and `groups` go with them by position."""
        labels = column_or_1d(y, warn=True)
        if pd.isna(labels).any() or labels.dtype.kind == "f" and np.isinf(labels).any():
            raise SemifuncError("Input y contains NaN or infinity, which is no class.")
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        count = len(self.classes_)
        counted = np.asarray(sample_weight) != 0
        if count == 2 and counted.shape == codes.shape and counted.any():
            count = len(np.unique(codes[counted]))
        if count != 2:
            raise SemifuncError(
                f"Only binary classification is supported. y has {count} class(es)."
            )
        return self._fit(X, codes, sample_weight, groups, family="binomial")

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class; NaN for a row that lacks an input."""
        second = self._means(X)
        return np.column_stack([1 - second, second])

    def predict(self, X: Any) -> Array:
        """The more probable class."""
        second = self._means(X)
        if np.isnan(second).any():
            raise SemifuncError(
                f"Row {np.isnan(second).argmax()} lacks an input, so it has no class."
            )
        return self.classes_[(second > 0.5).astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
