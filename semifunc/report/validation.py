"""The report of a validation: its table and its figure."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from semifunc.errors import checks_keywords
from semifunc.results.held_out import HeldOut

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from semifunc.report.summary import Summary


def _shown(metric: Any) -> str:
    special = {"rmse": "RMSEP", "r2": "R-squared", "log_loss": "Log loss"}
    return special.get(metric) or (metric.upper() if len(metric) == 3 else metric.title())


@checks_keywords
class Validation(HeldOut):
    """The result of `validate` and of `cross_validate`.

    Attributes
    ----------
    predictions : Series or DataFrame
        Each row's predicted mean, from the fits that left it out; NaN if it was never predicted.
    observed : Series or DataFrame
        The response; NaN for incomplete rows.
    metrics : Series
        Over all held-out predictions, without weights. For a number: `rmse`, `bias` (predicted
        minus observed), `sep`, `slope`, `r2`, `rpd`, and the `coverage` of 95% intervals. For
        classes: `accuracy`, `log_loss` and `auc`. For Cox's model, `concordance`; for a quantile,
        `pinball` and the share `below`.
    fold_metrics : DataFrame
        The same for each fold.
    notes : list of str
        Why some rows have no prediction. The summary prints them.
    """

    def summary(self) -> Summary:
        """The metrics and, for classes, the confusion matrix."""
        from semifunc.report.summary import Summary, Table, show_number

        count = int(
            np.sum(~np.column_stack([self.predictions.isna(), self.observed.isna()]).any(1))
        )
        rows = [[_shown(name), show_number(value)] for name, value in self.metrics.items()]
        tables = [Table([], [["Rows", str(count)], *rows], "lr")]
        if (counts := self.confusion) is not None:
            headers = ["Observed, by predicted", *map(str, counts.columns)]
            cells = [list(map(str, row)) for row in counts.itertuples()]
            tables.append(Table(headers, cells, "l" + "r" * len(counts)))
        notes, name = list(self.notes), self.metrics.index[0]
        if 1 < len(self.fold_metrics) <= 20:
            listed = ", ".join(map(show_number, self.fold_metrics[name]))
            notes.append(f"{_shown(name)} by fold: {listed}.")
        if left := len(self.observed) - count:
            notes.append(f"Rows without a prediction or a response: {left}.")
        return Summary(self.formula, tables, notes)

    def plot(self, ax: Any = None) -> Figure:
        """Predicted against reference, the confusion matrix, or survival by predicted risk."""
        from semifunc.report import canvas, diagnostics

        figure, (ax,) = canvas.panels(1, ax)
        observed, predictions = self.observed.to_numpy(), self.predictions.to_numpy()
        if (counts := self.confusion) is not None:
            diagnostics.draw_confusion(ax, counts)
        elif self.family.risk_sets:
            diagnostics.draw_survival_by_risk(ax, observed, predictions)
        else:
            canvas.scatter(ax, observed, predictions, canvas.INK)
            canvas.diagonal(ax, np.nanmean(observed))
            title = ", ".join(f"{_shown(name)} {v:.3g}" for name, v in self.metrics[:2].items())
            response = self.formula.partition("~")[0].strip()
            canvas.annotate(ax, title, f"reference {response}", "predicted")
        return figure

    def __repr__(self) -> str:
        return f"<Validation: {self.metrics.index[0]} {self.metrics.iloc[0]:.4g}>"
