"""An average of fits, as users hold it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from semifunc.averaging.importance import importance
from semifunc.averaging.levels import LevelSizes
from semifunc.averaging.weights import ErrorSpread, sharpened, signs_of
from semifunc.data.frames import as_frame, has_column
from semifunc.errors import SemifuncError, checks_keywords, held_warnings, warn_once_each
from semifunc.fitted import Predictive, SFLMResults
from semifunc.notes import Note
from semifunc.results.outliers import outlier_table
from semifunc.results.prediction import column_of_weights, observation_weights
from semifunc.state import Array, stored

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from semifunc.report.summary import Summary


@stored(
    "blend",
    "formula formulas weights errors metrics spread noise notes importance sharpness weights_column"
    " usual_weight usual_novelty levels",
)
@dataclass(eq=False)
class Blend:
    """All of an average but its members."""

    formula: str
    formulas: list[str]
    weights: Array
    errors: Array
    """Each member's, on left-out rows."""
    metrics: dict[str, float]
    spread: ErrorSpread | None
    noise: float
    notes: list[Note]
    importance: dict[str, Array]
    """By curve: rows of a grid point and how much the prediction rests on it, once asked for."""
    sharpness: float
    """The power to which the probabilities of classes are raised."""
    weights_column: str | None = None
    """The column that held the fit's weights; empty if they came from elsewhere."""
    usual_weight: float = 1.0
    """Their mean, at which `spread` gives the errors' size."""
    usual_novelty: dict[str, float] = field(default_factory=dict)
    """By curve: the 95% point of the training curves' largest novelty, once asked for."""
    levels: LevelSizes | None = None
    """How the errors' size differs between the levels of a factor, beyond what `spread` gives."""


def _curves_of(member: SFLMResults) -> list[Any]:
    return list(member._fit.design.reader.curves.values())


def _log_odds(chances: Array) -> Array:
    return special.logit(np.clip(chances, 1e-15, 1 - 1e-15))


@checks_keywords
class AveragePrediction:
    """As `Prediction`. Limits for a new observation come from the errors on left-out rows."""

    def __init__(self, average: AverageResults, parts: list[Any], precision: pd.Series) -> None:
        """`precision` is each new observation's weight, over the usual one."""
        index, self._precision = precision.index, precision.to_numpy()
        weights = average._shares.to_numpy()
        means = np.stack([part.predicted_mean for part in parts], -1)
        errors = np.stack([part.se_mean for part in parts], -1)
        self._average, self._index, self._parts = average, index, list(zip(weights, parts))
        self.predicted_mean = means @ weights
        self.se_mean, self._shift = errors @ weights, None
        if (power := average._blend.sharpness) != 1:
            before, self.predicted_mean = self.predicted_mean, sharpened(self.predicted_mean, power)
            self._shift = (_log_odds(self.predicted_mean) - _log_odds(before))[:, :, None]
        if average._blend.spread is not None:
            self._signs = signs_of(weights, means, errors**2, average._blend.noise)

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """Lower and upper limits for the mean, or with `obs` for a new observation."""
        limits: Any = sum(weight * part.conf_int(alpha=alpha) for weight, part in self._parts)
        spread = self._average._blend.spread
        if not obs:
            return limits if self._shift is None else special.expit(_log_odds(limits) + self._shift)
        if spread is None:
            return np.full(np.shape(limits), np.nan)
        reach = spread.reach(self._signs, alpha) / np.sqrt(self._precision)
        limits = self.predicted_mean[:, None] + np.outer(reach, [-1, 1])
        valid = self._average.family.valid
        return limits.clip(-np.inf if valid(-1, 0.5) else 0, np.inf if valid(0.5, 2) else 1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """With the columns of the members' own."""
        frame: Any = sum(weight * part.summary_frame(alpha) for weight, part in self._parts)
        frame["mean"] = self.predicted_mean
        limits = self.conf_int(False, alpha)
        frame["mean_ci_lower"], frame["mean_ci_upper"] = limits[..., 0], limits[..., 1]
        if "obs_ci_lower" in frame:
            frame[["obs_ci_lower", "obs_ci_upper"]] = self.conf_int(True, alpha)
        return frame


@checks_keywords
class AverageResults(Predictive):
    """A weighted average of fits, from `average` or `auto`.

    Attributes
    ----------
    weights : Series
        By formula. They sum to one.
    members : dict of SFLMResults
        By formula.
    metrics : Series
        Those of `cross_validate`, from left-out rows or groups, with an allowance for the tuning.
    notes : list of Note
    """

    def __init__(
        self, blend: Blend, members: list[SFLMResults], residuals: pd.Series | None = None
    ) -> None:
        self._blend, self._residuals = blend, residuals
        self.formula, self.notes = blend.formula, blend.notes
        self.members = dict(zip(blend.formulas, members))
        index = pd.Index(blend.formulas, name="formula")
        self.weights = pd.Series(blend.weights, index, name="weight")
        self._shares = self.weights[self.weights > 0]
        self.metrics = pd.Series(blend.metrics, name="metrics")
        self._leader = members[int(blend.weights.argmax())]
        self.family, self.nobs = self._leader.family, self._leader.nobs
        self._fit = self._leader._fit

    def _of_members(self, method: str, new: Any, **options: Any) -> list[Any]:
        with held_warnings() as held:
            found = [
                getattr(self.members[name], method)(new, **options) for name in self._shares.index
            ]
        warn_once_each(held)
        return found

    def predict(self, new: Any = None) -> Any:
        """The weighted mean of the members' predictions."""
        parts = self._of_members("predict", new)
        mean: Any = sum(weight * part for weight, part in zip(self._shares, parts))
        if self._blend.sharpness == 1:
            return mean
        raised = mean**self._blend.sharpness
        return raised.div(raised.sum(axis=1), axis=0)

    def get_prediction(self, new: Any, *, weights: Any = None) -> AveragePrediction:
        """Predictions with intervals, which widen where left-out errors were larger.

        `weights` are those of the new observations: a number, a column name or an array. By default
        they come from the column that held the fit's weights, and are otherwise their mean.
        """
        frame, blend = as_frame(new), self._blend
        if weights is not None and blend.spread is None:
            raise SemifuncError("Classes have no limits for observations. Leave weights= out.")
        if weights is None and blend.weights_column and has_column(frame, blend.weights_column):
            weights = column_of_weights(frame, blend.weights_column)
        given = observation_weights(blend.usual_weight if weights is None else weights, frame)
        # The members' own limits for observations are not used, so they need no weights.
        parts = self._of_members("get_prediction", frame, **{"weights": 1} if blend.spread else {})
        sizes = blend.levels.of_new(self._fit.design.reader, frame) if blend.levels else 1.0
        precision = pd.Series(given / blend.usual_weight / sizes**2, frame.index)
        return AveragePrediction(self, parts, precision)

    def novelty(self, new: Any = None) -> pd.DataFrame:
        """How far each curve lies from the training curves, in the view in which it is furthest.

        The views are the curve as each member treats it. About 95% of curves like the training ones
        score below 1. Without `new`, each training curve is judged as if it had been left out.
        """
        found = self._largest_novelty(new)
        return found / [self._with_usual_novelty().usual_novelty.get(name, 1.0) for name in found]

    def _largest_novelty(self, new: Any) -> pd.DataFrame:
        readers = [self.members[name] for name in self._shares.index]
        readers = [member for member in readers if _curves_of(member)] or [self._leader]
        with held_warnings() as held:
            views = [member.novelty(new) for member in readers]
        warn_once_each(held)
        found: dict[str, pd.Series] = {}
        for member, table in zip(readers, views):
            for curve, (_, column) in zip(_curves_of(member), table.items()):
                found[curve.name] = np.fmax(found.get(curve.name, column), column)
        return pd.DataFrame(found)

    def _curve_readers(self) -> list[SFLMResults]:
        """The heaviest member with each curve. If there is none, the leader will say so."""
        heaviest = {
            curve.name: name
            for name in self._shares.sort_values().index
            for curve in _curves_of(self.members[name])
        }
        names = self.weights[list(set(heaviest.values()))].sort_values(ascending=False).index
        return [self.members[name] for name in names] or [self._leader]

    def _outlier_table(self) -> pd.DataFrame:
        if self._residuals is None:
            raise SemifuncError("A loaded model holds no training rows. Use novelty(new).")
        return outlier_table(self._leader._rows, self._residuals)

    def summary(self) -> Summary:
        """The error to expect on new rows like the training ones, and the members."""
        from semifunc.report.summary import Summary, Table, show_number

        expected = [[f"Expected {name}:", show_number(v)] for name, v in self.metrics.items()]
        errors, rows = dict(zip(self.members, self._blend.errors)), []
        for name, weight in self.weights.sort_values(ascending=False).items():
            edf = f"{self.members[name].edf_total:.1f}"
            rows.append([name.partition("~")[2], f"{weight:.3f}", show_number(errors[name]), edf])
        header = Table([], [["Rows used:", str(self.nobs)], *expected], "lr")
        members = Table(["Member", "weight", "left-out rmse", "edf"], rows, "lrrr")
        return Summary(self.formula, [header, members], self.notes)

    def plot_components(
        self, axes: Any = None, *, xlabel: str | None = None, titles: Any = None
    ) -> Figure:
        """For each curve: how far the prediction moves with its values near each point."""
        from semifunc.report.components import plot_importance

        curves = {c.name: c for member in self._curve_readers() for c in _curves_of(member)}
        return plot_importance(self._with_importance().importance, curves, axes, xlabel, titles)

    def _with_importance(self) -> Blend:
        if self._residuals is not None and not self._blend.importance:
            fits = [self.members[name] for name in self._shares.index]
            self._blend.importance = importance(fits, self._shares.to_numpy())
        return self._blend

    def _with_usual_novelty(self) -> Blend:
        """The largest of several views exceeds 1 more often than each does, which this undoes."""
        is_due = self._residuals is not None and not self._blend.usual_novelty
        if is_due and any(_curves_of(self.members[name]) for name in self._shares.index):
            usual = self._largest_novelty(None).quantile(0.95, interpolation="lower")
            self._blend.usual_novelty = usual.clip(lower=1.0).to_dict()
        return self._blend

    def _content(self) -> dict[str, Any]:
        members = [member._content() for member in self.members.values()]
        self._with_usual_novelty()
        return {"blend": self._with_importance(), "members": members}

    def __repr__(self) -> str:
        return f"<AverageResults {self.formula!r}: {len(self.members)} members, {self.nobs} rows>"
