"""Out-of-sample error of one formula, and a comparison of several."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from semifunc import progress
from semifunc.data.folds import Folds, in_time_order, shuffled, without_new_levels
from semifunc.data.frames import align_to_rows, in_memory
from semifunc.data.groups import align_groups
from semifunc.data.numbers import show_rows
from semifunc.data.shared import SharedTable, reading_once
from semifunc.errors import SemifuncError, held_warnings, warn, warn_once_each
from semifunc.families.base import Family
from semifunc.formula.expression import caller_scope
from semifunc.formula.reader import RESPONSE
from semifunc.model import read_model, sflm
from semifunc.parallel import run_all
from semifunc.report.validation import Validation
from semifunc.results import held_out
from semifunc.state import Array
from semifunc.terms.specs import parse_formula

_FIT_OPTIONS = ("method", "gamma", "algorithm", "cov_type", "select")
FEW_ROWS = 0.05
"""The share of the rows that may go without a prediction with a note, and no warning."""


CrossValidation = Validation


def cross_validate(
    formula: str,
    data: Any,
    cv: Any = 5,
    groups: Any = None,
    *,
    time: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> Validation:
    """Cross-validate a formula. Everything, gap filling included, is learned inside each fold.

    Parameters
    ----------
    formula, data
        As in `sflm`.
    cv : int, splitter or iterable
        A number of folds, shuffled with a fixed seed; a scikit-learn splitter; or pairs of
        training and test positions.
    groups : str, list of str or array_like, optional
        Rows with one value, such as a subject's visits, stay in one fold, and are the `groups` of
        each fit. With a number of folds, so do the copies and replicates that are found without it.
    time : str or array_like, optional
        Validates in time order: the rows are cut into `cv + 1` periods, and each but the first is
        predicted from all before it. A group counts at its last time, unless most groups span over
        half of all the times or end together, as in a panel. Those are cut where the periods end.
    n_jobs : int, optional
        How many folds to fit at once, or -1 for as many as there are cores.
    **options
        Passed to `sflm`.

    Returns
    -------
    Validation
        A row gets no prediction if the training rows of its fold lack its level of a factor.
    """
    with reading_once(in_memory(data, "Cross-validation")) as table:
        study = _Study(table, groups, time, n_jobs, options)
        observed = study.observed(formula)
        folds = study.folds(cv, observed, formula)
        with progress.task("Cross-validating", "fold", len(folds)):
            return study.run(formula, folds, observed)


def compare(
    formulas: Iterable[str] | Mapping[str, str],
    data: Any,
    cv: Any = 5,
    groups: Any = None,
    *,
    time: Any = None,
    n_jobs: int | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Compare formulas for one response, on the rows that are complete for all and the same folds.

    `formulas` is a list, or a dict by name. The other parameters are those of `cross_validate`.

    Returns
    -------
    DataFrame
        A row for each formula: `nobs`, `edf`, `gcv`, `aic`, and the cross-validated `rmse` with
        its standard error over the folds, `rmse_se`. Responses that are no plain numbers get the
        `metrics` of `cross_validate`, each with its standard error.
    """
    if isinstance(formulas, str) or not isinstance(formulas, Iterable):
        formulas = [formulas]
    named = dict(formulas) if isinstance(formulas, Mapping) else {str(f): f for f in formulas}
    if not named:
        raise SemifuncError("compare() needs at least one formula.")
    with reading_once(in_memory(data, "Cross-validation")) as table:
        return _compare(named, _Study(table, groups, time, n_jobs, options), cv)


def _compare(named: dict[str, str], study: _Study, cv: Any) -> pd.DataFrame:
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
            whole = study.fit(text, complete)
            found = study.run(text, folds, observed, held_out.means_alone)  # no coverage is shown
            row = {"nobs": whole.nobs, "edf": whole.edf_total, "gcv": whole.gcv, "aic": whole.aic}
            for name in ["rmse"] if "rpd" in found.metrics else found.metrics.index:
                row[name], row[f"{name}_se"] = found.metrics[name], found.fold_metrics[name].sem()
            rows.append(row)
    return pd.DataFrame(rows, pd.Index(list(named), name="formula"))


class _Study:
    def __init__(
        self,
        table: SharedTable,
        groups: Any,
        time: Any,
        n_jobs: int | None,
        options: dict[str, Any],
    ) -> None:
        self.table, self.frame, self.n_jobs = table, table.frame, n_jobs
        self.options = {"variables": caller_scope(), **options, "groups": groups}
        self.by_row = {
            name: align_to_rows(self.options.pop(name), self.frame, name)
            for name in ("weights", "sampling_weights")
            if self.options.get(name) is not None
        }
        if groups is not None and groups is not False:
            self.by_row["groups"] = align_groups(self.options.pop("groups"), self.frame)
        self.time = None if time is None else align_to_rows(time, self.frame, "time")
        self.read: dict[str, tuple[Family, Array, list[Any]]] = {}
        """By formula: the family, the response as it sees it, and the response's levels."""
        self.found: list[Array] = []
        """For each formula that reveals groups, each row's; NaN for incomplete rows."""
        self.factors: dict[str, Array] = {}
        """By name: each row's code in a factor whose levels a fit must have seen."""
        self.notes: list[str] = []

    def observed(self, formula: str) -> Array:
        """The response of each of the table's rows, and NaN where the formula cannot use one."""
        options = {name: value for name, value in self.options.items() if name not in _FIT_OPTIONS}
        if "groups" in self.by_row:
            options["groups"] = False
        weights = {name: values for name, values in self.by_row.items() if name != "groups"}
        spec = read_model(formula, self.frame, **weights, **options)._spec
        rows = spec.training.all_rows()
        if spec.groups is not None:
            self.found.append(rows.spread(spec.groups.codes(rows) * 1.0))
        for key, variable in rows.reader.scalars.items():
            if variable.role == "label" and not key.startswith(RESPONSE):
                codes = rows.spread(rows.encoded(key) * 1.0)
                self.factors.setdefault(variable.shown_name, codes)
        own = {key: rows.encoded(key) for key in rows.values if key.startswith(RESPONSE)}
        response = rows.spread(spec.family.observed(own)[0] * 1.0)
        self.read[formula] = spec.family, response, rows.reader.scalars[RESPONSE].levels
        return rows.spread(rows.encoded(RESPONSE) * 1.0)

    def fit(self, formula: str, rows: Array) -> Any:
        by_row = {name: values.array[rows] for name, values in self.by_row.items()}
        return sflm(formula, self.table.rows(rows), **by_row, **self.options)

    def folds(self, cv: Any, observed: Array, formula: str) -> Folds:
        """Without the test rows that some formula could not predict."""
        folds = self._split(cv, observed, formula)
        tested = len(np.unique(np.concatenate([test for _, test in folds])))
        for name, codes in self.factors.items():
            folds, lost = without_new_levels(folds, codes)
            if not len(lost):
                continue
            self.notes.append(
                f"The level of {name} in {show_rows(self.frame.index[lost])} was in no training "
                "row of its fold, so there is no prediction."
            )
            advice = f"{self.notes[-1]} Merge rare levels, or use re({name}), which takes new ones."
            if not any(len(test) for _, test in folds):
                raise SemifuncError(advice)
            if len(lost) > FEW_ROWS * tested:
                warn(advice)
        return [(train, test) for train, test in folds if len(test)]

    def _split(self, cv: Any, observed: Array, formula: str) -> Folds:
        is_complete, groups = ~np.isnan(observed), self.by_row.get("groups")
        complete, codes = np.flatnonzero(is_complete), None
        if groups is not None:
            codes = groups.iloc[complete].factorize()[0]
            if codes.min() < 0:
                raise SemifuncError("groups has missing values.")
        elif self.found:
            codes = min((pd.factorize(each[complete])[0] for each in self.found), key=np.max)
        if self.time is not None:
            return in_time_order(cv, self.time.iloc[complete], complete, codes)
        if isinstance(cv, Integral):
            return shuffled(int(cv), complete, codes)
        try:
            if hasattr(cv, "split") and not isinstance(cv, str):
                # The splitter sees the whole table, as it would in scikit-learn.
                with held_warnings():
                    response = self.observed(f"{parse_formula(formula).response.text} ~ 1")
                response = np.nan_to_num(response, nan=np.nanmin(response) - 1)
                if groups is not None and (groups.hasnans or isinstance(groups.iloc[0], tuple)):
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
        return folds

    def _weights_of(self, rows: Array, family: Family) -> Any:
        """Those that bear on the variance of these rows' responses."""
        if "weights" not in self.by_row or family.weights_count_rows:
            return None
        return self.by_row["weights"].array[rows]

    def run(
        self, formula: str, folds: Folds, observed: Array, predicted: Any = held_out.predicted
    ) -> Validation:
        family, response, levels = self.read[formula]

        def predict(number: int) -> tuple[Array, Array, Array | None]:
            train, test = folds[number]
            try:
                results = self.fit(formula, train)
                mean, limits = predicted(
                    results, self.table.rows(test), self._weights_of(test, family)
                )
            except SemifuncError as error:
                raise SemifuncError(f"In fold {number + 1}: {error}") from None
            if family.outputs:  # a fold may lack a class
                chances = pd.DataFrame(mean, columns=results.family.outputs)
                mean = chances.reindex(columns=family.outputs, fill_value=0.0).to_numpy()
            return test, mean, limits

        with held_warnings() as held:
            parts: list[Any] = run_all(predict, range(len(folds)), self.n_jobs, "fold")
        # Test rows always reach a little further.
        warn_once_each(message for message in held if "extrapolations" not in message)
        parts = [part for part in parts if not np.isnan(part[1]).all()] or parts
        by_fold = [held_out.measure(family, response[test], *rest) for test, *rest in parts]
        test, mean = (np.concatenate([part[n] for part in parts]) for n in (0, 1))
        limits = None if parts[0][2] is None else np.concatenate([part[2] for part in parts])
        metrics = held_out.measure(family, response[test], mean, limits)
        means = pd.DataFrame(mean).groupby(test).mean().reindex(range(len(observed))).to_numpy()
        means = means if family.outputs else means[:, 0]
        shown = held_out.labelled(family, response, means, self.frame.index)
        fold_metrics = pd.DataFrame(by_fold).reset_index(drop=True)
        return Validation(formula, family, *shown, metrics, levels, fold_metrics, self.notes)
