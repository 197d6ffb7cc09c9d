"""A panel for each term."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import ndimage, spatial, special

from semifunc.data.axis import to_axis
from semifunc.errors import SemifuncError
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
from semifunc.results.by_row import ByRow
from semifunc.state import Array

MARGIN = 0.09
"""A surface is drawn at least this far from the nearest data, as a share of the panel."""


def plot_components(
    results: ByRow,
    terms: str | Sequence[str] | None,
    axes: Any,
    alpha: float,
    simultaneous: bool,
    partial_residuals: bool,
    xlabel: Any,
    titles: Any,
) -> Figure:
    labels = list(results.edf.index) if terms is None else np.ravel(terms).tolist()
    if not labels:
        raise SemifuncError("There is no f(), s(), proj() or re() term to draw.")
    drawn = [_Drawing(results, label, alpha, simultaneous, partial_residuals) for label in labels]
    figure, remaining = panels(sum(drawing.panel_count for drawing in drawn), axes)
    axes = remaining
    for drawing in drawn:
        drawing.draw(remaining[: drawing.panel_count])
        if drawing.info.grid_size:
            design = results._fit.design
            key = design.effects[results._fit.effect_number(drawing.label)].term.inputs[0]
            given = xlabel if isinstance(xlabel, str) else None
            remaining[0].xaxis.label.set_text(given or design.reader.curves[key].axis_label)
        remaining = remaining[drawing.panel_count :]
    _relabel(axes, xlabel, titles)
    return figure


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
            xlabel if isinstance(xlabel, str) else curves[name].axis_label,
            "sensitivity of the prediction",
        )
        format_axis(ax.xaxis, kind)
    _relabel(axes, xlabel, titles)
    return figure


@dataclass
class _Drawing:
    results: ByRow
    label: str
    alpha: float
    simultaneous: bool
    partial_residuals: bool

    def __post_init__(self) -> None:
        self.info = info = self.results.term_info(self.label)
        for number, kind in enumerate(info.axes):
            if info.points is None:
                info.ranges = on_axis(info.ranges, kind)
            else:
                info.points[:, number] = on_axis(info.points[:, number], kind)
        self.values = self.results.component(
            self.label, alpha=self.alpha, simultaneous=self.simultaneous
        )
        self.title = f"{self.label}, edf {self.results.edf[self.info.label]:.1f}"
        self.scale = f", {name}" if (name := self.results.family.predictor_name) else ""
        count = len(self.info.arguments)
        self.is_surface = count == 2 and bool(np.ptp(self.info.ranges, axis=1).all())
        self.panel_count = count if count > 2 else 1
        wanted = self.partial_residuals and self.info.kind == "smooth" and count == 1
        self.residuals = self.results.partial_residuals(self.label) if wanted else None

    def argument(self, values: pd.DataFrame, number: int) -> Array:
        return on_axis(to_axis(values.iloc[:, number])[0], self.info.axes[number])

    def draw(self, axes: list[Axes]) -> None:
        if self.info.kind == "levels":
            self.levels(axes[0])
        elif self.info.kind == "series":
            self.series(axes[0])
        elif self.info.kind not in ("smooth", "surface"):
            self.curve(axes[0])
        elif self.is_surface:
            self.surface(axes[0])
        elif len(self.info.arguments) == 2:  # one of the two is constant
            self.line(axes[0], self.values, int(np.ptp(self.info.ranges, axis=1).argmax()))
        else:
            length = len(self.values) // len(axes)
            for number, ax in enumerate(axes):
                self.line(ax, self.values.iloc[number * length : (number + 1) * length], number)

    def band(self, ax: Axes, x: Array, values: pd.DataFrame) -> None:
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
        annotate(ax, title, "t", quantity + self.scale)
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
            and np.isfinite(limits).all()
            and np.ptp(limits) > 3 * np.ptp(bulk) > 0
        ):
            ax.set_ylim(bulk.min() - np.ptp(bulk) / 3, bulk.max() + np.ptp(bulk) / 3)

    def surface(self, ax: Axes) -> None:
        assert self.info.points is not None
        mesh = np.column_stack([self.argument(self.values, number) for number in range(2)])
        spans = np.ptp(self.info.ranges, axis=1)
        side = round(len(mesh) ** 0.5)
        fine = np.linspace(0, side - 1, 4 * side)  # so that the edge of the blank is smooth
        parts = *mesh.T, self.values["estimate"].to_numpy()
        places = np.meshgrid(fine, fine, indexing="ij")
        x, y, height = (
            ndimage.map_coordinates(p.reshape(side, side), places, order=1) for p in parts
        )
        seen = spatial.KDTree(np.unique(self.info.points, axis=0) / spans)
        usual = np.median(seen.query(seen.data, 2)[0][:, 1])
        distances = seen.query(np.stack([x, y], axis=-1) / spans)[0]
        height = np.ma.masked_where(distances > max(MARGIN, 2.5 * usual), height)
        shown = height.compressed()
        reach = 1.15 * float(np.abs(shown).max()) or 1.0
        levels = np.array(
            ticker.MaxNLocator(12).tick_values(shown.min(), shown.max() + 1e-9 * reach)
        )
        within = np.clip(height, levels[0] + 1e-12 * reach, levels[-1])
        filled = ax.contourf(x, y, within, levels, cmap="RdBu_r", vmin=-reach, vmax=reach)
        ax.contour(x, y, height, levels, colors="#00000080", linewidths=0.3, linestyles="-")
        ax.use_sticky_edges = False
        ax.margins(0.02)
        if self.info.kind == "smooth":
            scatter(ax, self.info.points[:, 0], self.info.points[:, 1], "black")
        bar = ax.figure.colorbar(filled, ax=ax, pad=0.03)
        bar.set_label("g" if self.info.kind == "smooth" else "effect")
        bar.outline.set_linewidth(0.5)
        annotate(ax, self.title, *self.info.arguments)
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
