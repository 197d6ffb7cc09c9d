"""Figures and axes in the package's style, which leaves matplotlib's settings alone."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from semifunc.errors import SemifuncError

INK = "#1f4e79"
ACCENT = "#b3401e"
GREY = "#555555"


class Panels(Figure):
    """A figure that a notebook shows once, even when it is a cell's last value."""

    def _repr_mimebundle_(self, **_: Any) -> None:
        import matplotlib.pyplot as plt

        # IPython is about to show it, and at the cell's end shows every figure that is still open.
        if plt.get_backend().endswith("inline"):
            plt.close(self)


def panels(count: int, axes: Any) -> tuple[Figure, list[Axes]]:
    """The caller's axes, or a new figure of `count`."""
    if axes is not None:
        given = list(np.ravel(np.array(axes, dtype=object)))
        if len(given) < count or not all(isinstance(ax, Axes) for ax in given):
            raise SemifuncError(f"axes= needs {count} matplotlib Axes, one for each panel.")
        return given[0].figure.figure, given[:count]
    import matplotlib.pyplot as plt

    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    figure = plt.figure(
        figsize=(4.2 * columns, 3.3 * rows), layout="constrained", FigureClass=Panels
    )
    made = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for ax in made:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, made


def annotate(ax: Axes, title: str, x: str, y: str) -> None:
    """Label a panel. Users' names stay text, even with dollar signs."""
    plain: dict[str, Any] = {"parse_math": False, "usetex": False}
    ax.set_title(title, fontsize="medium", **plain)
    ax.set_xlabel(x, **plain)
    ax.set_ylabel(y, **plain)


def name_points(ax: Axes, x: Any, y: Any, names: Any) -> None:
    """Each label lies towards the panel's middle, and moves on until it is clear of the others."""
    ax.autoscale_view()
    middle, taken = ax.transAxes.transform((0.5, 0.5)), list[Any]()
    for *point, name in zip(x, y, names):
        place = ax.transData.transform(point)
        side, rise = np.where(place > middle, -1, 1)
        for step in range(len(taken) + 1):
            height = place[1] * 72 / ax.figure.dpi + rise * (5 + 11 * step)
            if all(
                abs(height - h) >= 10 or abs(place[0] - w) > 0.8 * ax.figure.dpi for w, h in taken
            ):
                break
        taken.append((place[0], height))
        ax.annotate(
            str(name),
            (point[0], point[1]),
            (4 * side, rise * (5 + 11 * step)),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize="small",
            color=ACCENT,
            parse_math=False,
            arrowprops={"arrowstyle": "-", "color": ACCENT, "linewidth": 0.4} if step else None,
        )


def on_axis(values: Any, kind: str) -> Any:
    """Our numbers as matplotlib's, whose dates count from its `date.epoch`."""
    return values + dates.date2num(np.datetime64("1970-01-01")) if kind == "date" else values


def format_axis(axis: Any, kind: str) -> None:
    """Ticks for dates, which are on their own clock already, or for hours."""
    if kind == "date":
        locator = dates.AutoDateLocator("UTC", minticks=3, maxticks=7)
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator, "UTC"))
    elif kind == "hours":
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 3, 4, 6, 10]))


def zero_line(ax: Axes) -> None:
    ax.axhline(0, color=GREY, linewidth=0.6, linestyle=(0, (4, 3)), zorder=1)


def diagonal(ax: Axes, through: float = 0.0) -> None:
    ax.axline((through, through), slope=1, color=GREY, linewidth=0.6)


def trend(ax: Axes, x: Any, y: Any, style: str = "-") -> None:
    ax.plot(*binned(x, y), style, color=ACCENT, linewidth=1.2, markersize=3)


def binned(x: Any, y: Any) -> tuple[list[float], list[float]]:
    """The means of both in a few bins of `x` with equal counts."""
    bins = np.array_split(np.argsort(x), int(np.clip(len(x) // 25, 2, 20)))
    return [x[rows].mean() for rows in bins], [y[rows].mean() for rows in bins]


def about_zero(ax: Axes, x: Any, y: Any, title: str, xlabel: str, ylabel: str) -> None:
    """A whole panel of residuals."""
    scatter(ax, x, y, INK)
    zero_line(ax)
    annotate(ax, title, xlabel, ylabel)


def scatter(ax: Axes, x: Any, y: Any, color: str = GREY) -> None:
    """Points that stay legible, and files that stay small, from tens of rows to millions."""
    size = np.interp(np.log10(max(len(x), 1)), [2, 4], [3.2, 1.2])
    ax.plot(x, y, "o", color=color, ms=size, mew=0, alpha=0.55, rasterized=len(x) > 3000)
