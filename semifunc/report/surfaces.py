"""Contour maps of terms with two arguments, which are blank where there are no data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from scipy import ndimage, spatial

from semifunc.state import Array
from semifunc.terms.base import TermInfo

MARGIN = 0.09
"""Gaps among the data are bridged at least this far, as a share of the panel."""


@dataclass
class Surface:
    """Heights on a square mesh, masked where no data are near."""

    x: Array
    y: Array
    height: np.ma.MaskedArray

    @classmethod
    def of(cls, x: Array, y: Array, height: Array, info: TermInfo) -> Surface:
        """From the columns of a component, in which `y` varies fastest."""
        assert info.points is not None
        side = round(len(x) ** 0.5)
        fine = np.linspace(0, side - 1, 4 * side)  # so that the edge of the blank is smooth
        places = np.meshgrid(fine, fine, indexing="ij")
        x, y, height = (
            ndimage.map_coordinates(part.reshape(side, side), places, order=1)
            for part in (x, y, height)
        )
        blank = _far_from_data(x, y, info.points, np.ptp(info.ranges, axis=1))
        if info.kind == "surface":
            blank |= _beyond_curves(x, y, info.points)
        return cls(x, y, np.ma.masked_where(blank & ~blank.all(), height))

    def draw(self, ax: Axes, levels: Array, quantity: str) -> None:
        reach = 1.15 * np.abs(levels).max()
        within = np.clip(self.height, levels[0] + 1e-12 * reach, levels[-1])
        filled = ax.contourf(self.x, self.y, within, levels, cmap="RdBu_r", vmin=-reach, vmax=reach)
        ax.contour(
            self.x, self.y, self.height, levels, colors="#00000080", linewidths=0.3, linestyles="-"
        )
        bar = ax.figure.colorbar(filled, ax=ax, pad=0.03)
        bar.set_label(quantity, parse_math=False, usetex=False)
        bar.outline.set_linewidth(0.5)


def contour_levels(surfaces: Sequence[Surface]) -> Array:
    """Levels that span all these surfaces, so that a colour means the same in each."""
    shown = np.concatenate([surface.height.compressed() for surface in surfaces])
    least_span = 1e-9 * (np.abs(shown).max() or 1.0)
    return np.array(ticker.MaxNLocator(12).tick_values(shown.min(), shown.max() + least_span))


def _far_from_data(x: Array, y: Array, points: Array, spans: Array) -> Array:
    seen = spatial.KDTree(np.unique(points, axis=0) / spans)
    usual = np.median(seen.query(seen.data, 2)[0][:, 1])
    distances = seen.query(np.stack([x, y], axis=-1) / spans)[0]
    return distances > max(MARGIN, 2.5 * usual)


def _beyond_curves(t: Array, y: Array, cells: Array) -> Array:
    """Whether `y` lies outside the range that the curves have at `t`, as after a stay's end.

    Curves fill their part of the panel densely, so its edge is known and needs no margin.
    """
    times, column = np.unique(cells[:, 0], return_inverse=True)
    lowest, highest = np.full(len(times), np.inf), np.full(len(times), -np.inf)
    np.minimum.at(lowest, column, cells[:, 1])
    np.maximum.at(highest, column, cells[:, 1])
    y = y.clip(lowest.min(), highest.max())  # the outer halves of the outermost cells have data
    slack = 1e-9 * np.ptp(y)
    return (y < np.interp(t, times, lowest) - slack) | (y > np.interp(t, times, highest) + slack)
