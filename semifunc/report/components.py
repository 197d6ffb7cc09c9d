"""A panel for each term."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from semifunc.data.axis import to_axis
from semifunc.errors import SemifuncError
from semifunc.formula.curves import CurveVariable
from semifunc.report.canvas import (
    GREY,
    INK,
    annotate,
    format_axis,
    on_axis,
    panels,
    scatter,
    zero_line,
)
from semifunc.report.cycles import whole_cycles
from semifunc.report.surfaces import Surface, contour_levels
from semifunc.results.by_row import ByRow
from semifunc.state import Array
from semifunc.terms.curve_surface import AdditiveCurveTerm

VANISHED_EDF = 0.005
"""Below this a term is drawn as zero. Axes that fit what is left of it would magnify rounding."""


def plot_components(
    results: ByRow,
    terms: str | Sequence[str] | None,
    axes: Any,
    band: dict[str, Any],
    partial_residuals: bool,
    xlabel: Any,
    titles: Any,
) -> Figure:
    """`band` has the options of `component` that set the bands."""
    labels = list(results.edf.index) if terms is None else np.ravel(terms).tolist()
    if not labels:
        raise SemifuncError("There is no f(), s(), proj() or re() term to draw.")
    drawings = [_Drawing(results, label, band, partial_residuals) for label in labels]
    figure, axes = panels(sum(drawing.panel_count for drawing in drawings), axes)
    unused, by_term = iter(axes), defaultdict(list)
    for drawing in drawings:
        drawing.axes = [next(unused) for _ in range(drawing.panel_count)]
        by_term[drawing.first_level].append(drawing)
    for levels in by_term.values():
        _draw_on_one_scale(levels)
    if isinstance(xlabel, str):  # for the curves' axis; in a figure without curves, for all
        for drawing in [each for each in drawings if each.info.grid_size] or drawings:
            drawing.axes[0].xaxis.label.set_text(xlabel)
    _relabel(axes, xlabel, titles)
    return figure


def _draw_on_one_scale(drawings: list[_Drawing]) -> None:
    """The levels of one `by=`, which a reader compares, or else a term by itself."""
    surfaces = [each.surface for each in drawings if each.surface is not None]
    levels = contour_levels(surfaces) if surfaces else None
    for drawing in drawings:
        drawing.draw(levels)
    if drawings[0].is_surface:
        return
    fitted = [each for each in drawings if not each.is_flat]
    for number in range(drawings[0].panel_count) if len(drawings) > 1 and fitted else ():
        limits = np.array([each.axes[number].get_ylim() for each in fitted])
        for drawing in drawings:
            drawing.axes[number].set_ylim(limits.min(), limits.max())
            drawing.axes[number].yaxis.set_major_locator(ticker.AutoLocator())


def _axis_label(curve: CurveVariable) -> str:
    """What a curve's axis measures, as far as its headers tell."""
    if not curve.rule.keeps_axis:
        return "share of the observed span"
    if curve.grid.axis == "date":
        return "date"
    if curve.grid.axis == "hours":
        return "time (hours)"
    return f"t ({curve.unit})" if curve.unit else "position along the curve, t"


def _relabel(axes: list[Axes], xlabel: Any, titles: Any) -> None:
    for name, given, places in (
        ("xlabel", None if isinstance(xlabel, str) else xlabel, [ax.xaxis.label for ax in axes]),
        ("titles", titles, [ax.title for ax in axes]),
    ):
        if given is not None and np.size(given) != len(axes):
            raise SemifuncError(f"{name}= needs one for each of the {len(axes)} panels.")
        for place, text in zip(places, [] if given is None else np.ravel(given).tolist()):
            place.set_text(text)


def plot_importance(
    importance: dict[str, Array], curves: dict[str, Any], axes: Any, xlabel: Any, titles: Any
) -> Figure:
    shown = [name for name in importance if name in curves]
    if not shown:
        raise SemifuncError("There is no curve to draw. Plot the members instead.")
    figure, axes = panels(len(shown), axes)
    for name, ax in zip(shown, axes):
        kind, sizes = curves[name].grid.axis, importance[name][:, 1]
        points = on_axis(importance[name][:, 0], kind)
        ax.fill_between(points, sizes, color=INK, alpha=0.2, linewidth=0)
        ax.plot(points, sizes, color=INK)
        ax.set_ylim(bottom=0)
        annotate(
            ax,
            f"Where {name} matters",
            xlabel if isinstance(xlabel, str) else _axis_label(curves[name]),
            "sensitivity of the prediction",
        )
        format_axis(ax.xaxis, kind)
    _relabel(axes, xlabel, titles)
    return figure


@dataclass
class _Drawing:
    results: ByRow
    label: str
    band_options: dict[str, Any]
    partial_residuals: bool

    def __post_init__(self) -> None:
        fit, self.axes = self.results._fit, list[Axes]()
        number = fit.effect_number(self.label)
        self.effect = effect = fit.design.effects[number]
        self.first_level = number - (effect.level or 0)
        self.info = info = self.results.term_info(self.label)
        at, info.ranges = whole_cycles(effect.term, info)
        self.values = self.results.component(self.label, at, **self.band_options)
        for place, kind in enumerate(info.axes):
            if info.points is None:
                info.ranges = on_axis(info.ranges, kind)
            else:
                info.points[:, place] = on_axis(info.points[:, place], kind)
        self.names = list(info.arguments)
        if info.grid_size:
            self.names[0] = _axis_label(fit.design.reader.curves[effect.term.inputs[0]])

        edf, count = self.results.edf[info.label], len(info.arguments)
        self.has_vanished = edf < VANISHED_EDF and not effect.term.is_random
        self.title = f"{self.label}, " + (
            "shrunk to zero" if self.has_vanished else f"edf {edf:.1f}"
        )
        self.scale = f", {name}" if (name := self.results.family.predictor_name) else ""
        self.is_surface = count == 2 and bool(np.ptp(info.ranges, axis=1).all())
        self.panel_count = count if count > 2 else 1
        wanted = self.partial_residuals and info.kind == "smooth" and count == 1
        self.residuals = self.results.partial_residuals(self.label) if wanted else None
        self.is_flat = self.has_vanished and self.residuals is None
        self.surface = None
        if self.is_surface and not self.has_vanished:
            x, y = (self.argument(self.values, place) for place in range(2))
            self.surface = Surface.of(x, y, self.values["estimate"].to_numpy(), info)

    def argument(self, values: pd.DataFrame, number: int) -> Array:
        return on_axis(to_axis(values.iloc[:, number])[0], self.info.axes[number])

    def draw(self, contours: Array | None) -> None:
        axes = self.axes
        if self.info.kind == "levels":
            self.levels(axes[0])
        elif self.info.kind == "series":
            self.series(axes[0])
        elif self.info.kind not in ("smooth", "surface"):
            self.curve(axes[0])
        elif self.is_surface:
            self.contour_map(axes[0], contours)
        elif len(self.info.arguments) == 2:  # one of the two is constant
            self.line(axes[0], self.values, int(np.ptp(self.info.ranges, axis=1).argmax()))
        else:
            length = len(self.values) // len(axes)
            for number, ax in enumerate(axes):
                self.line(ax, self.values.iloc[number * length : (number + 1) * length], number)

    def band(self, ax: Axes, x: Array, values: pd.DataFrame) -> None:
        if self.is_flat:
            ax.set(ylim=(-1, 1), yticks=[0])
            values = values.assign(estimate=0.0, lower=0.0, upper=0.0)
        if np.isfinite(values["se"]).all():
            ax.fill_between(x, values["lower"], values["upper"], color=INK, alpha=0.2, linewidth=0)
        ax.plot(x, values["estimate"].to_numpy(), color=INK, linewidth=1.4 if len(x) < 400 else 0.9)

    def curve(self, ax: Axes) -> None:
        points = self.argument(self.values, 0)
        slack = 1e-7 * np.ptp(points)
        for low, high in self.info.ranges:
            inside = (points >= low - slack) & (points <= high + slack)
            self.band(ax, points[inside], self.values[inside])
        zero_line(ax)
        ax.set_xlim(points[0], points[-1])
        quantity = "β(t)" if self.info.kind == "curve" else "average gradient"
        if self.info.deriv:
            quantity += f", for derivative {self.info.deriv}"
        identified = np.isfinite(self.values["se"]).all()
        caveat = self.info.caveat if identified else "level or slope not identified"
        title = f"{self.title}\n({caveat})" if caveat else self.title
        if self.info.support is not None:
            points, counts = self.info.support.T
            beside = ax.twinx()
            beside.plot(on_axis(points, self.info.axes[0]), counts, ":", color=GREY, linewidth=1)
            beside.set(ylim=(0, None), ylabel="curves observed (dotted)")
            beside.spines["top"].set_visible(False)
        annotate(ax, title, self.names[0], quantity + self.scale)
        format_axis(ax.xaxis, self.info.axes[0])

    def line(self, ax: Axes, values: pd.DataFrame, number: int) -> None:
        assert self.info.points is not None
        if self.residuals is not None:
            scatter(ax, self.argument(self.residuals, 0), self.residuals["partial"].to_numpy())
        self.band(ax, self.argument(values, number), values)
        zero_line(ax)
        self.fit_to_bulk(ax, values, number)
        rug = np.unique(self.info.points[:, number])
        ax.vlines(
            rug, 0, 0.025, transform=ax.get_xaxis_transform(), color=GREY, linewidth=0.5, alpha=0.7
        )
        name, sliced = self.info.arguments[number], len(self.info.arguments) > 2
        quantity = "g, others at their medians" if sliced else f"g({name})"
        annotate(ax, self.title, name, quantity + self.scale)
        format_axis(ax.xaxis, self.info.axes[number])

    def fit_to_bulk(self, ax: Axes, values: pd.DataFrame, number: int) -> None:
        """A band that flares out over a few far rows is cut off, so that the rest stays legible."""
        assert self.info.points is not None
        low, high = np.quantile(self.info.points[:, number], [0.005, 0.995])
        places, limits = self.argument(values, number), values[["lower", "upper"]].to_numpy()
        bulk = np.append(limits[(places >= low) & (places <= high)], 0.0)
        if (
            self.residuals is None
            and not self.is_flat
            and np.isfinite(limits).all()
            and np.ptp(limits) > 3 * np.ptp(bulk) > 0
        ):
            ax.set_ylim(bulk.min() - np.ptp(bulk) / 3, bulk.max() + np.ptp(bulk) / 3)

    def contour_map(self, ax: Axes, contours: Array | None) -> None:
        assert self.info.points is not None
        if self.info.kind == "smooth":
            quantity = "g"
        else:
            letter = "F" if isinstance(self.effect.term, AdditiveCurveTerm) else "β"
            quantity = f"{letter}(t, {self.info.arguments[1]})"
        if self.surface is not None and contours is not None:
            self.surface.draw(ax, contours, quantity + self.scale)
        else:
            ax.update_datalim(self.info.points)
            ax.text(0.5, 0.5, "zero throughout", transform=ax.transAxes, ha="center", color=INK)
        ax.use_sticky_edges = False
        ax.margins(0.02)
        if self.info.kind == "smooth" and self.surface is not None:
            scatter(ax, self.info.points[:, 0], self.info.points[:, 1], "black")
        annotate(ax, self.title, *self.names)
        format_axis(ax.xaxis, self.info.axes[0])
        format_axis(ax.yaxis, self.info.axes[1])

    def series(self, ax: Axes) -> None:
        for _, values in list(self.values.groupby("series"))[:20]:
            ax.plot(
                self.argument(values, 0), values["estimate"].to_numpy(), color=INK, linewidth=0.6
            )
        zero_line(ax)
        annotate(
            ax, f"{self.label}, {self.info.description}", self.info.arguments[0], "serial error"
        )
        format_axis(ax.xaxis, self.info.axes[0])

    def levels(self, ax: Axes) -> None:
        values = self.values.sort_values("estimate")
        few = len(values) <= 20
        ranks = np.arange(len(values))
        places = ranks if few else special.ndtri((ranks + 0.5) / len(values))
        ax.vlines(
            places,
            values["lower"],
            values["upper"],
            color=INK,
            alpha=0.3,
            linewidth=1,
            rasterized=len(values) > 3000,
        )
        scatter(ax, places, values["estimate"].to_numpy(), color=INK)
        zero_line(ax)
        if few:
            names = [str(level) for level in values.iloc[:, 0]]
            ax.set_xticks(
                places, names, rotation=90 * (sum(map(len, names)) > 30), parse_math=False
            )
        annotate(
            ax, self.title, self.info.arguments[0] if few else "normal quantile", "random effect"
        )
