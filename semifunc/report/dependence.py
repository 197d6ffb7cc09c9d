"""Panels that show whether the residuals of neighbouring times, or of one group, are alike."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from semifunc.report.canvas import ACCENT, GREY, INK, about_zero, annotate, zero_line
from semifunc.results.answers import Answers


def draw_serial(ax: Axes, results: Answers, rows: pd.DataFrame) -> None:
    """The residuals' autocorrelation, beside what chance and any `ar1()` allow."""
    means, rho = rows.groupby(["series", "time"])["residual"].mean(), results.shape.get("rho")
    lags = np.arange(1, min(30, len(means) // 4) + 1)
    found = [means.corr(means.groupby("series").shift(lag)) for lag in lags]
    reach = 2 / np.sqrt(len(means))
    middle = _within_series(means) if _fits_each_group(results, rows["series"]) else 0.0
    ax.axhspan(middle - reach, middle + reach, color=GREY, alpha=0.15, linewidth=0)
    ax.vlines(lags, 0, found, color=INK)
    if rho is not None and len(lags):
        ax.plot(lags, found[0] * rho ** (lags - 1), color=ACCENT, linewidth=1.2, label="ar1()")
        ax.legend(frameon=False)
    zero_line(ax)
    annotate(ax, "Residuals in time order", "lag, in rows", "autocorrelation")


def _within_series(residuals: pd.Series) -> float:
    """The correlation of any two residuals of one series, which a fitted level makes negative."""
    series = residuals.groupby("series")
    products = np.sum(series.sum() ** 2) - np.sum(residuals**2)
    pairs = np.sum(series.size() * (series.size() - 1))
    return float(products / max(pairs * np.mean(residuals**2), 1e-300))


def draw_groups(ax: Axes, results: Answers, rows: pd.DataFrame) -> None:
    """Whether rows share an error; or, if the model has taken that out, what is left of them."""
    has_level = _fits_each_group(results, rows["group"])
    rows = rows[rows.groupby("group")["group"].transform("size") > 1]
    if has_level:
        _draw_spread(ax, rows)
    else:
        _draw_shared_error(ax, rows)


def _fits_each_group(results: Answers, groups: pd.Series) -> bool:
    """Whether a `re()` or a factor has levels that each lie within one group.

    A group's residuals then sum to about zero, which correlates them negatively under a true model.
    """
    design = results._fit.design
    keys = [effect.term.inputs[0] for effect in design.effects if effect.term.takes == "group"]
    keys += [key for product in design.parametric.products for key in product.keys]
    factors = [key for key in dict.fromkeys(keys) if design.reader.scalars[key].is_label]
    if not factors:
        return False
    all_codes = results._rows.inputs(factors).T
    return any(groups.groupby(codes).nunique().max() == 1 for codes in all_codes)


def _draw_shared_error(ax: Axes, rows: pd.DataFrame) -> None:
    """Each residual against the mean of the others in its group. A slope is a shared error."""
    own, groups = rows["residual"], rows.groupby("group")["residual"]
    others = (groups.transform("sum") - own) / (groups.transform("size") - 1)
    title = f"Residuals within groups, r = {others.corr(own) if len(own) > 2 else np.nan:.2f}"
    about_zero(ax, others, own, title, "mean of the group's other residuals", "residual")


def _draw_spread(ax: Axes, rows: pd.DataFrame) -> None:
    """Residuals about their group's mean, against its level. A funnel is an unequal variance."""
    groups = rows.groupby("group")
    within = rows["residual"] - groups["residual"].transform("mean")
    labels = "Spread within groups", "the group's mean fitted value", "residual about its mean"
    about_zero(ax, groups["fitted"].transform("mean"), within, *labels)
