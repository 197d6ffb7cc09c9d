"""The report of a validation: its table and its figure."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from semifunc.errors import checks_keywords
from semifunc.results.held_out import HeldOut

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from semifunc.report.summary import Summary

_NAMES = {
    "rmse": "RMSEP",
    "sep": "SEP",
    "r2": "R-squared",
    "rpd": "RPD",
    "auc": "AUC",
    "log_loss": "Log loss",
}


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
    """

    def summary(self) -> Summary:
        """The metrics and, for classes, the confusion matrix."""
        from semifunc.report.summary import Summary, Table, show_number

        count = int(
            pd.DataFrame(self.predictions)
            .notna()
            .all(axis=1)
            .to_numpy()[pd.DataFrame(self.observed).notna().all(axis=1)]
            .sum()
        )
        rows = [
            [_NAMES.get(str(name), str(name).title()), show_number(value)]
            for name, value in self.metrics.items()
        ]
        tables = [Table([], [["Rows", str(count)], *rows], "lr")]
        if (counts := self.confusion) is not None:
            cells = [
                [str(label), *map(str, row)] for label, row in zip(counts.index, counts.to_numpy())
            ]
            tables.append(
                Table(
                    ["Observed, by predicted", *map(str, counts.columns)],
                    cells,
                    "l" + "r" * len(counts),
                )
            )
        notes, name = [], self.metrics.index[0]
        if 1 < len(self.fold_metrics) <= 20:
            listed = ", ".join(map(show_number, self.fold_metrics[name]))
            notes.append(f"{_NAMES.get(name, name.title())} by fold: {listed}.")
        if left := len(self.observed) - count:
            notes.append(f"Rows without a prediction or a response: {left}.")
        return Summary(self.formula, tables, notes)

    def plot(self, ax: Any = None) -> Figure:
        """Predicted against reference, the confusion matrix, or survival by predicted risk."""
        from semifunc.report import canvas, diagnostics

        figure, (ax,) = canvas.panels(1, ax)
        if (counts := self.confusion) is not None:
            diagnostics.draw_confusion(ax, counts)
        elif self.observed.ndim > 1:
            diagnostics.draw_survival_by_risk(
                ax, self.observed.to_numpy(), self.predictions.to_numpy()
            )
        else:
            canvas.scatter(ax, self.observed.to_numpy(), self.predictions.to_numpy(), canvas.INK)
            middle = float(np.nanmean(self.observed))
            ax.axline((middle, middle), slope=1, color=canvas.GREY, linewidth=0.6)
            shown = [
                f"{_NAMES.get(str(name), name)} {value:.3g}"
                for name, value in self.metrics[:2].items()
            ]
            canvas.annotate(
                ax,
                ", ".join(shown),
                f"reference {self.formula.partition('~')[0].strip()}",
                "predicted",
            )
        return figure

    def __repr__(self) -> str:
        return f"<Validation: {self.metrics.index[0]} {self.metrics.iloc[0]:.4g}>"
