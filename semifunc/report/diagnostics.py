"""Panels that check a fit against its training rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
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
    dependence = results.dependence().assign(residual=residuals).reset_index(drop=True)
    extra = [draw for name, draw in (("time", _serial), ("group", _shared)) if name in dependence]
    extra = extra if axes is None else extra[: max(np.size(axes) - 4, 0)]
    figure, (against_fit, quantiles, agreement, outliers, *others) = panels(4 + len(extra), axes)
    for draw, ax in zip(extra, others):
        draw(ax, dependence, results.shape.get("rho"))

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


def _serial(ax: Axes, rows: pd.DataFrame, rho: float | None) -> None:
    """The residuals' autocorrelation, beside what chance and any `ar1()` allow."""
    means = rows.groupby(["series", "time"])["residual"].mean()
    lags = np.arange(1, min(30, len(means) // 4) + 1)
    found = [means.corr(means.groupby("series").shift(lag)) for lag in lags]
    reach = 2 / np.sqrt(len(means))
    ax.axhspan(-reach, reach, color=GREY, alpha=0.15, linewidth=0)
    ax.vlines(lags, 0, found, color=INK)
    if rho is not None and len(lags):
        ax.plot(lags, found[0] * rho ** (lags - 1), color=ACCENT, linewidth=1.2, label="ar1()")
        ax.legend(frameon=False)
    zero_line(ax)
    annotate(ax, "Residuals in time order", "lag, in rows", "autocorrelation")


def _shared(ax: Axes, rows: pd.DataFrame, rho: float | None) -> None:
    """Each residual against the mean of the others in its group. A slope is a shared error."""
    groups = rows.groupby("group")["residual"]
    others = (groups.transform("sum") - rows["residual"]) / (groups.transform("size") - 1)
    paired = np.isfinite(others)
    scatter(ax, others[paired], rows["residual"][paired], INK)
    zero_line(ax)
    correlation = others[paired].corr(rows["residual"][paired]) if paired.sum() > 2 else np.nan
    title = f"Residuals within groups, r = {correlation:.2f}"
    annotate(ax, title, "mean of the group's other residuals", "residual")


def _binned(x: Array, y: Array) -> tuple[list[float], list[float]]:
    """The means of both in a few bins of `x` with equal counts."""
    bins = np.array_split(np.argsort(x), int(np.clip(len(x) // 25, 2, 20)))
    return [x[rows].mean() for rows in bins], [y[rows].mean() for rows in bins]
