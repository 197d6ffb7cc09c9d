"""`savgol(x, window)`: the filter of Savitzky and Golay (1964).

At each point a polynomial is fitted by least squares to the `window` nearest values, and gives its
own value or derivative there. Near an end the window stays at the first or the last points.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from semifunc.data.grid import Grid
from semifunc.errors import SemifuncError, check_whole
from semifunc.pieces import Banded
from semifunc.state import Array, stored
from semifunc.transforms.treatment import Transform

BATCH_VALUES = 200_000
"""How many points of windows are fitted at once."""


@stored("savgol", "grid window order deriv by_position")
@dataclass(eq=False)
class SavitzkyGolay(Transform):
    """Each stretch between holes is filtered by itself."""

    call = "savgol"
    is_local = True

    grid: Grid
    window: int
    order: int
    deriv: int
    by_position: bool = True
    """True in files of release 0.2, whose polynomials were in the points' positions."""

    @classmethod
    def learn(
        cls, curves: Array, grid: Grid, window: int, order: int = 2, deriv: int = 0
    ) -> SavitzkyGolay:
        shortest_stretch = int(np.diff(grid.segments).min()) + 1
        window = check_whole("The window, in points,", window, 3, shortest_stretch)
        if window % 2 == 0:
            raise SemifuncError(f"The window must be odd, such as {window - 1}, to have a middle.")
        order = check_whole("order", order, 0, min(window - 1, 10))
        return cls(grid, window, order, check_whole("deriv", deriv, 0, order), by_position=False)

    def apply(self, curves: Array) -> Array:
        treated = np.empty(curves.shape)
        for stretch, own_filter in self._filters if len(curves) else ():
            treated[:, stretch] = own_filter.apply(curves[:, stretch])
        return treated

    @cached_property
    def _filters(self) -> list[tuple[slice, _Filter]]:
        filters = []
        for first, last in self.grid.segments:
            stretch = slice(first, last + 1)
            steps = np.diff(self.grid.points[stretch])
            kind: type[_Filter] = _EvenFilter if np.ptp(steps) < 1e-9 * steps[0] else _Filter
            if self.by_position:
                kind = _FilterByPosition
            points = self.grid.points[stretch]
            filters.append((stretch, kind(points, self.window, self.order, self.deriv)))
        return filters


@dataclass
class _Filter:
    """On any grid: each point has weights of its own."""

    points: Array
    window: int
    order: int
    deriv: int

    def apply(self, curves: Array) -> Array:
        return (self._matrix @ curves.T).T

    @cached_property
    def _matrix(self) -> Banded:
        size, weights = len(self.points), []
        starts = np.clip(np.arange(size) - self.window // 2, 0, size - self.window)
        for batch in np.array_split(np.arange(size), 1 + size * self.window // BATCH_VALUES):
            windows = self.points[starts[batch, None] + np.arange(self.window)]
            evaluate, fit = self._least_squares(windows, self.points[batch, None])
            weights.append((evaluate @ fit)[:, 0])
        return Banded(starts, np.concatenate(weights).T, size)

    def _least_squares(self, windows: Array, at: Array) -> tuple[Array, Array]:
        """For each row of `windows`, two matrices: from a polynomial's coefficients to its
        derivative at the row of `at`, and from the window's values to those coefficients.

        The basis is Legendre's on the window, since plain powers lose all digits at high orders.
        """
        middles = (windows[:, -1:] + windows[:, :1]) / 2
        radii = (windows[:, -1:] - windows[:, :1]) / 2
        q, r = np.linalg.qr(legendre.legvander((windows - middles) / radii, self.order))
        fit = np.linalg.inv(r) @ q.transpose(0, 2, 1)
        derivatives = legendre.legder(np.eye(self.order + 1), self.deriv)
        evaluate = legendre.legvander((at - middles) / radii, self.order - self.deriv) @ derivatives
        return evaluate / radii[:, :, None] ** self.deriv, fit


class _EvenFilter(_Filter):
    """On an even grid all windows are alike, so the filter is a convolution but for its ends."""

    def apply(self, curves: Array) -> Array:
        from scipy.ndimage import correlate1d

        (evaluate, fit), half = self._one_window, self.window // 2
        treated = correlate1d(curves, evaluate[half] @ fit, output=float)
        treated[:, :half] = curves[:, : self.window] @ fit.T @ evaluate[:half].T
        treated[:, -half:] = curves[:, -self.window :] @ fit.T @ evaluate[-half:].T
        return treated

    @cached_property
    def _one_window(self) -> tuple[Array, Array]:
        step = np.ptp(self.points) / (len(self.points) - 1)
        window = step * np.arange(self.window)[None]
        evaluate, fit = self._least_squares(window, window)
        return evaluate[0], fit[0]


class _FilterByPosition(_Filter):
    """What release 0.2 computed, with which its models were fitted."""

    def apply(self, curves: Array) -> Array:
        from scipy.signal import savgol_filter

        def filtered(values: Array, deriv: int) -> Array:
            return savgol_filter(values, self.window, self.order, deriv)

        treated = filtered(curves, self.deriv)
        if not self.deriv:
            return treated
        # From positions to the grid's units, by the chain rule.
        steps = filtered(self.points, 1)
        if self.deriv == 2:
            treated -= filtered(curves, 1) * filtered(self.points - self.points[0], 2) / steps
        return treated / steps**self.deriv
