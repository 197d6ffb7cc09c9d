"""Four panels that check a fit against its training rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from semifunc.report.canvas import ACCENT, GREY, INK, annotate, panels, scatter, zero_line
from semifunc.results.numbers import Numbers
from semifunc.state import Array

NAMED_ROWS = 3


def plot_diagnostics(results: Numbers, axes: Any) -> Figure:
    fitted_values, influence = results.fittedvalues, results.get_influence()
    fitted, leverage = fitted_values.to_numpy(), influence.hat_matrix_diag
    observed = fitted + results.resid.to_numpy()
    spread = np.sqrt(max(results.scale, 1e-300) * np.maximum(1 - leverage, 1e-12))
    residuals = results.resid_deviance.to_numpy() / spread
    is_gaussian = results.family.measures_spread
    name = "standardised residual" if is_gaussian else "standardised deviance residual"
    figure, (against_fit, quantiles, agreement, outliers) = panels(4, axes)

    scatter(against_fit, fitted, residuals, INK)
    trend = _binned(fitted, influence.resid_studentized if not is_gaussian else residuals)
    against_fit.plot(*trend, color=ACCENT, linewidth=1.2)
    zero_line(against_fit)
    annotate(against_fit, "Residuals", "fitted", name)

    normal = special.ndtri((np.arange(len(fitted)) + 0.5) / len(fitted))
    scatter(quantiles, normal, np.sort(residuals), INK)
    quantiles.axline((0, 0), slope=1, color=GREY, linewidth=0.6)
    annotate(quantiles, "Normal Q-Q", "normal quantile", name)

    scatter(agreement, fitted, observed, INK)
    if results.family.is_discrete:
        agreement.plot(*_binned(fitted, observed), "o-", color=ACCENT, linewidth=1.2, markersize=3)
    agreement.axline((fitted[0], fitted[0]), slope=1, color=GREY, linewidth=0.6)
    annotate(agreement, "Observed against fitted", "fitted", results.response_name)

    scatter(outliers, leverage, residuals, INK)
    zero_line(outliers)
    for row in np.argsort(-influence.cooks_distance[0])[:NAMED_ROWS]:
        on_right = leverage[row] > (leverage.min() + leverage.max()) / 2
        outliers.annotate(
            str(fitted_values.index[row]),
            (leverage[row], residuals[row]),
            xytext=(-3 if on_right else 3, 3),
            textcoords="offset points",
            horizontalalignment="right" if on_right else "left",
            fontsize="small",
            color=ACCENT,
            parse_math=False,
        )
    annotate(outliers, "Leverage, with the largest Cook's distances", "leverage", name)
    return figure


def _binned(x: Array, y: Array) -> tuple[list[float], list[float]]:
    """The means of both in a few bins of `x` with equal counts."""
    bins = np.array_split(np.argsort(x), int(np.clip(len(x) // 25, 2, 20)))
    return [x[rows].mean() for rows in bins], [y[rows].mean() for rows in bins]
