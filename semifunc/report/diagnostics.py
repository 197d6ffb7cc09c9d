"""Panels that check a fit against its training rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from semifunc.errors import SemifuncError
from semifunc.report.canvas import (
    ACCENT,
    GREY,
    INK,
    about_zero,
    annotate,
    binned,
    diagonal,
    name_points,
    panels,
    scatter,
    trend,
)
from semifunc.report.dependence import draw_groups, draw_serial
from semifunc.results.answers import Answers
from semifunc.state import Array

NAMED_ROWS = 3
SIMULATED_RESPONSES = 20_000


def plot_diagnostics(results: Answers, axes: Any) -> Figure:
    kinds = {
        "mean": _of_means,
        "quantile": _of_quantile,
        "classes": _of_classes,
        "survival": _of_survival,
    }
    return kinds[results.family.diagnostics](results, axes)


def _of_quantile(results: Answers, axes: Any) -> Figure:
    figure, (against_fit, below, agreement, outliers) = panels(4, axes)
    fitted, residuals = results.fittedvalues.to_numpy(), results.resid.to_numpy()
    about_zero(against_fit, fitted, residuals, "Residuals", "fitted", "residual")
    (places, shares), wanted = binned(fitted, residuals <= 0), getattr(results.family, "q", 0.5)
    reach = 2 * np.sqrt(wanted * (1 - wanted) * len(places) / len(fitted))
    chance = max(wanted - reach, 0), min(wanted + reach, 1)
    below.axhspan(*chance, color=GREY, alpha=0.15, linewidth=0)
    below.plot(places, shares, "o-", color=ACCENT, linewidth=1.2, markersize=3)
    annotate(below, f"Share below the fit, against {wanted:g}", "fitted", "share")
    _agreement(agreement, results)
    _leverage(outliers, results, residuals, "residual")
    return figure


def _of_classes(results: Answers, axes: Any) -> Figure:
    chances = results.fittedvalues
    observed = (chances + results.resid).round()
    figure, (calibration, confusion, own, outliers) = panels(4, axes)
    for label in chances:
        found = binned(chances[label].to_numpy(), observed[label].to_numpy())
        calibration.plot(*found, "o-", markersize=3, linewidth=1, label=f" {label}")
    diagonal(calibration)
    for text in calibration.legend(frameon=False, fontsize="small").get_texts():
        text.set_parse_math(False)
    annotate(calibration, "Calibration", "fitted probability", "observed share")
    counts = observed.T @ np.eye(chances.shape[1])[chances.to_numpy().argmax(axis=1)]
    draw_confusion(confusion, counts.astype(int))
    own.hist((chances * observed).sum(axis=1), bins=20, range=(0, 1), color=INK)
    annotate(own, "Probability of the observed class", "probability", "rows")
    _leverage(outliers, results, results.resid_deviance.to_numpy(), "deviance residual")
    return figure


def draw_confusion(ax: Axes, counts: pd.DataFrame) -> None:
    values, names = counts.to_numpy(), [str(label) for label in counts.index]
    ax.imshow(values, cmap="Blues", vmin=0, vmax=1.6 * values.max(), aspect="auto")
    for (row, column), count in np.ndenumerate(values if len(values) <= 12 else np.zeros((0, 0))):
        ax.text(column, row, str(count), ha="center", va="center")
    rotation = 90 * (len("".join(names)) > 30)
    ax.set_xticks(range(len(names)), names, parse_math=False, rotation=rotation)
    ax.set_yticks(range(len(names)), names, parse_math=False)
    annotate(ax, "Confusion", "most probable", "observed")


def _of_survival(results: Answers, axes: Any) -> Figure:
    figure, (against_fit, by_risk, over_time, outliers) = panels(4, axes)
    risks, residuals = results.fittedvalues.to_numpy(), results.resid_deviance.to_numpy()
    labels = "Residuals, and the martingales' mean", "log relative hazard", "deviance residual"
    about_zero(against_fit, np.log(risks), residuals, *labels)
    trend(against_fit, np.log(risks), results.resid.to_numpy())
    draw_survival_by_risk(by_risk, results._rows.response, risks)
    table, times, schoenfeld = results._hazard_trends
    title = f"Proportional hazards of all terms, p = {table['pvalue'].iloc[-1]:.2g}"
    about_zero(over_time, times, schoenfeld, title, "time", "Schoenfeld residual")
    trend(over_time, times, schoenfeld)
    _leverage(outliers, results, residuals, "deviance residual")
    return figure


def draw_survival_by_risk(ax: Axes, response: Array, risks: Array) -> None:
    """Kaplan and Meier's estimate in each third of the predicted risk."""
    known = np.flatnonzero(~np.isnan(risks + response[:, 0]))
    thirds = np.array_split(known[np.argsort(risks[known])], 3)
    for rows, name, color in zip(thirds, ("low", "middle", "high"), (INK, GREY, ACCENT)):
        times, events = response[rows[np.lexsort((-response[rows, 1], response[rows, 0]))], :2].T
        alive = np.cumprod(1 - events / np.arange(len(rows), 0, -1))
        ax.step([0, *times], [1, *alive], where="post", color=color, linewidth=1.2, label=name)
    ax.legend(frameon=False)
    annotate(ax, "Observed survival, by predicted risk", "time", "survival")


def _of_means(results: Answers, axes: Any) -> Figure:
    fitted, influence = results.fittedvalues.to_numpy(), results.get_influence()
    spread = np.sqrt(max(results.scale, 1e-300) * np.maximum(1 - influence.hat_matrix_diag, 1e-12))
    residuals = results.resid_deviance.to_numpy() / spread
    is_gaussian = results.family.measures_spread
    name = "standardised residual" if is_gaussian else "standardised deviance residual"
    dependence = results.dependence().assign(residual=residuals, fitted=fitted)
    dependence = dependence.reset_index(drop=True)
    by_column = {"time": draw_serial, "group": draw_groups}
    extra = [draw for column, draw in by_column.items() if column in dependence]
    extra = extra if axes is None else extra[: max(np.size(axes) - 4, 0)]
    figure, (against_fit, quantiles, agreement, outliers, *others) = panels(4 + len(extra), axes)
    for draw, ax in zip(extra, others):
        draw(ax, results, dependence)

    about_zero(against_fit, fitted, residuals, "Residuals", "fitted", name)
    trend(against_fit, fitted, residuals if is_gaussian else influence.resid_studentized)

    if results.family.is_discrete and np.isin(results._rows.response, (0, 1)).all():
        _binned_residuals(quantiles, results)
    else:
        _quantile_plot(quantiles, results, residuals, name)

    _agreement(agreement, results)

    _leverage(outliers, results, residuals, name, influence)
    return figure


def _quantile_plot(ax: Axes, results: Answers, residuals: Array, name: str) -> None:
    """Deviance residuals are far from normal for small counts, even under the true model."""
    levels = (np.arange(len(residuals)) + 0.5) / len(residuals)
    has_likelihood = getattr(results.family, "is_whole", True)  # Poisson's has none for rates
    if results.family.measures_spread or not has_likelihood:
        expected, title, xlabel = special.ndtri(levels), "Normal Q-Q", "normal quantile"
    else:
        expected = np.quantile(_simulated_residuals(results), levels)
        title, xlabel = "Q-Q, against the fitted model", "quantile of simulated residuals"
    scatter(ax, expected, np.sort(residuals), INK)
    diagonal(ax)
    annotate(ax, title, xlabel, name)


def _simulated_residuals(results: Answers) -> Array:
    """Standardised deviance residuals of responses drawn from the fit."""
    rows, family, fit = results._rows, results.family, results._fit
    scale = max(fit.scale * fit.error_inflation, 1e-300)  # beyond what the family's shape holds
    count = max(SIMULATED_RESPONSES, len(rows.index))
    drawn = np.arange(count) % len(rows.index)
    mean, predictor = rows.mean[drawn], rows.predictor[drawn]
    precision = rows.precision_weights[drawn] / family.weight_unit
    if family.weights_count_rows:
        precision = np.ones(count)
    levels: Any = np.random.default_rng(0).permutation((np.arange(count) + 0.5) / count)
    with np.errstate(all="ignore"):
        variance = family.new_variance(predictor, scale, precision)
        response = family.quantile(levels, mean, variance, precision)
        squares = np.maximum(family.deviances(response, predictor), 0) * rows.weights[drawn] / scale
    residuals = np.sign(response - mean) * np.sqrt(squares)
    return residuals[np.isfinite(residuals)]


def _binned_residuals(ax: Axes, results: Answers) -> None:
    """Single residuals of a 0/1 response say little. Their means should lie within the band."""
    rows = results._rows
    count = int(np.clip(np.sqrt(len(rows.index)), 2, 50))
    places, means, errors = np.empty((3, count))
    for number, members in enumerate(np.array_split(np.argsort(rows.mean), count)):
        chances, shares = rows.mean[members], rows.weights[members] / rows.weights[members].sum()
        places[number], means[number] = shares @ chances, shares @ rows.residuals[members]
        variances = chances * (1 - chances) / rows.precision_weights[members]
        errors[number] = np.sqrt(shares**2 @ variances)
    ax.fill_between(places, -2 * errors, 2 * errors, color=GREY, alpha=0.15, linewidth=0)
    title = "Binned residuals, with two standard errors"
    about_zero(ax, places, means, title, "fitted probability", "mean residual")


def _agreement(ax: Axes, results: Answers) -> None:
    fitted = results.fittedvalues.to_numpy()
    observed = fitted + results.resid.to_numpy()
    scatter(ax, fitted, observed, INK)
    if results.family.is_discrete:
        trend(ax, fitted, observed, "o-")
    diagonal(ax, fitted[0])
    annotate(ax, "Observed against fitted", "fitted", results.response_name)


def _leverage(
    outliers: Axes, results: Answers, residuals: Array, name: str, influence: Any = None
) -> None:
    influence, index = influence or results.get_influence(), results.fittedvalues.index
    leverage, title = influence.hat_matrix_diag, "Leverage, with the largest Cook's distances"
    about_zero(outliers, leverage, residuals, title, "leverage", name)
    rows = np.argsort(-influence.cooks_distance[0])[:NAMED_ROWS]
    name_points(outliers, leverage[rows], residuals[rows], index[rows])


def plot_outliers(table: pd.DataFrame, ax: Any) -> Figure:
    if table["Q"].isna().all():
        raise SemifuncError("plot_outliers() needs a model with a curve.")
    figure, (ax,) = panels(1, ax)
    scatter(ax, table["T2"], table["Q"], INK)
    ax.set(xscale="log", yscale="log")
    for line in (ax.axhline, ax.axvline):
        line(1, color=GREY, linewidth=0.6, linestyle="--")
    found = table[table["reason"] != ""]
    ax.plot(found["T2"], found["Q"], "o", color=ACCENT, markersize=4)
    excess = (found[["residual", "T2", "Q"]].abs() / [3, 1, 1]).max(axis=1)
    named = found.iloc[np.argsort(-excess.to_numpy())[:8]]
    name_points(ax, named["T2"], named["Q"], named.index)
    annotate(ax, "Outliers, by curve or residual", "T², over its limit", "Q, over its limit")
    return figure
