"""The Savitzky-Golay filter, against polynomials fitted one window at a time."""

import numpy as np
import pytest
from numpy.polynomial import Chebyshev
from samples import close

from semifunc.data.grid import Grid
from semifunc.transforms.savgol import SavitzkyGolay

RNG = np.random.default_rng(0)
GRIDS = {
    "even": np.linspace(1100, 2498, 240),
    "wavenumbers": np.sort(1e7 / np.linspace(4000, 10000, 240)),
    "irregular": np.cumsum(RNG.uniform(0.5, 2, 240)),
}


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.parametrize(
    ("window", "order", "deriv"), [(5, 2, 0), (7, 2, 2), (11, 4, 3), (101, 6, 0), (201, 10, 2)]
)
def test_against_a_fit_in_each_window(name, window, order, deriv):
    points, values = GRIDS[name], RNG.normal(size=(2, 240))
    grid = Grid(points, np.zeros(239, bool), "number")
    found = SavitzkyGolay.learn(values, grid, window, order, deriv).apply(values)
    places, expected = [0, 1, 2, 60, 120, 121, 237, 238, 239], []
    for place in places:
        nearest = np.argsort(np.abs(np.arange(240) - place), kind="stable")[:window]
        polynomial = Chebyshev.fit(points[nearest], values[1, nearest], order)
        expected.append(polynomial.deriv(deriv)(points[place]))
    close(found[1, places], expected, 1e-8)
