"""Out-of-sample error of one formula, and a comparison of several."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from semifunc import progress
from semifunc.data.frames import align_to_rows, as_frame, is_dask
from semifunc.errors import SemifuncError, held_warnings, warn
from semifunc.fitting.reading import read_model
from semifunc.formula.expression import caller_scope
from semifunc.formula.reader import RESPONSE
from semifunc.model import sflm
from semifunc.state import Array
from semifunc.terms.specs import parse_formula

Folds = list[tuple[Array, Array]]
_FIT_OPTIONS = ("method", "gamma", "algorithm", "cov_type")


@dataclass
class CrossValidation:
    """The result of `cross_validate`.

    Attributes
    ----------
    predictions : Series
        Each row's predicted mean from the fits that left it out; NaN if it was never predicted.
    observed : Series
        The response, as numbers; NaN for incomplete rows.
    rmse : float
        The root mean squared error over all held-out predictions, without weights.
    fold_rmse : ndarray
        That of each fold.
    """

    predictions: pd.Series
    observed: pd.Series
    rmse: float
    fold_rmse: Array

    def __repr__(self) -> str:
        return f"<CrossValidation: rmse {self.rmse:.4g} over {len(self.fold_rmse)} folds>"


def cross_validate(
    formula: str, data: Any, cv: Any = 5, groups: Any = None, **options: Any
) -> CrossValidation:
    """Cross-validate a formula. Everything, gap filling included, is learned inside each fold.

    Parameters
    ----------
    formula, data
        As in `sflm`.
    cv : int, splitter or iterable
        A number of folds, shuffled with a fixed seed; a scikit-learn splitter; or pairs of
        training and test positions.
    groups : str or array_like, optional
        Rows with one value, such as a subject's visits, stay in one fold, and are the `groups` of
        each fit. With a number of folds, so do the copies and replicates that are found without it.
    **options
        Passed to `sflm`.
    """
    study = _Study(data, groups, options)
    observed = study.observed(formula)
    folds = study.folds(cv, observed, formula)
    with progress.task("Cross-validating", "fold", len(folds)):
        return study.run(formula, folds, observed)


def compare(
    formulas: Iterable[str] | Mapping[str, str],
    data: Any,
    cv: Any = 5,
    groups: Any = None,
    **options: Any,
) -> pd.DataFrame:
    """Compare formulas for one response, on the rows that are complete for all and the same folds.

    `formulas` is a list, or a dict by name. The other parameters are those of `cross_validate`.

    Returns
    -------
    DataFrame
        A row for each formula: `nobs`, `edf`, `gcv`, `aic`, and the cross-validated `rmse` with
        its standard error over the folds, `rmse_se`.
    """
    if isinstance(formulas, str) or not isinstance(formulas, Iterable):
        formulas = [formulas]
    named = dict(formulas) if isinstance(formulas, Mapping) else {str(f): f for f in formulas}
    if not named:
        raise SemifuncError("compare() needs at least one formula.")
    study = _Study(data, groups, options)
    responses = np.array([study.observed(text) for text in named.values()])
    observed = np.where(np.isnan(responses).any(axis=0), np.nan, responses[0])
    complete = np.flatnonzero(~np.isnan(observed))
    if (responses[:, complete] != observed[complete]).any():
        raise SemifuncError(
            "The formulas have different responses, so their errors cannot be compared."
        )
    folds, rows = study.folds(cv, observed, next(iter(named.values()))), []
    with progress.task("Comparing", "fold", len(named) * len(folds)):
        for text in named.values():
            whole, held_out = study.fit(text, complete), study.run(text, folds, observed)
            spread = pd.Series(held_out.fold_rmse).sem()
            rows.append([whole.nobs, whole.edf_total, whole.gcv, whole.aic, held_out.rmse, spread])
    columns = ["nobs", "edf", "gcv", "aic", "rmse", "rmse_se"]
    return pd.DataFrame(rows, pd.Index(list(named), name="formula"), columns)


class _Study:
    def __init__(self, data: Any, groups: Any, options: dict[str, Any]) -> None:
        if is_dask(data):
            raise SemifuncError(
                "Cross-validation needs a table in memory. Use a sample of the rows."
            )
        self.frame = as_frame(data)
        self.options = {"variables": caller_scope(), **options, "groups": groups}
        self.by_row = {
            name: align_to_rows(self.options.pop(name), self.frame, name)
            for name in ("weights", "sampling_weights", "groups")
            if self.options.get(name) is not None and self.options[name] is not False
        }
        self.found: list[Array] = []
        """For each formula that reveals groups, each row's; NaN for incomplete rows."""

    def observed(self, formula: str) -> Array:
        """The response of each of the table's rows, and NaN for those that the formula cannot use."""
        options = {name: value for name, value in self.options.items() if name not in _FIT_OPTIONS}
        if "groups" in self.by_row:
            options["groups"] = False
        weights = {name: values for name, values in self.by_row.items() if name != "groups"}
        spec = read_model(formula, self.frame, **weights, **options)
        rows = spec.training.table.over_rows(lambda rows: rows)
        if spec.groups is not None and spec.groups.belief > 0.5:
            self.found.append(rows.spread(spec.groups.codes(rows) * 1.0))
        return rows.spread(rows.encoded(RESPONSE) * 1.0)

    def fit(self, formula: str, rows: Array) -> Any:
        by_row = {name: values.array[rows] for name, values in self.by_row.items()}
        return sflm(formula, self.frame.iloc[rows], **by_row, **self.options)

    def folds(self, cv: Any, observed: Array, formula: str) -> Folds:
        is_complete, groups = ~np.isnan(observed), self.by_row.get("groups")
        complete, codes = np.flatnonzero(is_complete), None
        if groups is not None:
            codes = groups.iloc[complete].factorize()[0]
            if codes.min() < 0:
                raise SemifuncError("groups has missing values.")
        elif self.found:
            codes = min((pd.factorize(each[complete])[0] for each in self.found), key=np.max)
        if isinstance(cv, Integral):
            units = np.arange(len(complete)) if codes is None else codes
            count = units.max() + 1
            if not 2 <= int(cv) <= count:
                raise SemifuncError(f"cv must be from 2 to {count}, the number of rows or groups.")
            fold = (np.random.default_rng(0).permutation(count) % int(cv))[units]
            return [(complete[fold != number], complete[fold == number]) for number in range(cv)]
        try:
            if hasattr(cv, "split") and not isinstance(cv, str):
                # The splitter sees the whole table, as it would in scikit-learn.
                with held_warnings():
                    response = self.observed(f"{parse_formula(formula).response.text} ~ 1")
                response = np.nan_to_num(response, nan=np.nanmin(response) - 1)
                if groups is not None and groups.hasnans:
                    groups = groups.factorize(sort=True)[0]
                cv = cv.split(self.frame, response, None if groups is None else np.asarray(groups))
            positions = np.arange(len(observed))
            pairs = [(positions[np.asarray(a)], positions[np.asarray(b)]) for a, b in cv]
            folds = [(train[is_complete[train]], test[is_complete[test]]) for train, test in pairs]
        except (TypeError, ValueError, IndexError) as error:
            raise SemifuncError(
                f"cv must be a number, a splitter or pairs of positions: {error}"
            ) from None
        if groups is not None:
            owner = np.zeros(len(observed), int)
            owner[complete] = codes
            if any(np.isin(owner[test], owner[train]).any() for train, test in folds):
                raise SemifuncError(
                    "This cv splits a group between training and test rows. Use GroupKFold."
                )
        if not any(len(test) for _, test in folds):
            raise SemifuncError("cv holds out no complete row.")
        return [(train, test) for train, test in folds if len(test)]

    def run(self, formula: str, folds: Folds, observed: Array) -> CrossValidation:
        sums, counts = np.zeros((2, len(observed)))
        squares = []
        with held_warnings() as held:
            for number, (train, test) in enumerate(folds):
                try:
                    predicted = self.fit(formula, train).predict(self.frame.iloc[test]).to_numpy()
                except SemifuncError as error:
                    raise SemifuncError(f"In fold {number + 1}: {error}") from None
                test, predicted = test[~np.isnan(predicted)], predicted[~np.isnan(predicted)]
                np.add.at(sums, test, predicted)
                np.add.at(counts, test, 1)
                squares.append((predicted - observed[test]) ** 2)
                progress.advance("fold")
        for message in dict.fromkeys(held):
            if "extrapolations" not in message:  # test rows always reach a little further
                warn(message)
        index = self.frame.index
        return CrossValidation(
            pd.Series(sums / np.where(counts > 0, counts, np.nan), index),
            pd.Series(observed, index),
            float(np.sqrt(np.concatenate(squares).mean())),
            np.sqrt([part.mean() for part in squares if len(part)]),
        )
