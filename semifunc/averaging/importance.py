"""Which parts of a curve an average rests on."""

from __future__ import annotations

import numpy as np

from semifunc.fitted import SFLMResults
from semifunc.formula.reader import COUNT, observed_key
from semifunc.state import Array

WINDOWS = 40
ROWS = 24
NUDGE = 0.02


def importance(fits: list[SFLMResults], weights: Array) -> dict[str, Array]:
    """For each curve and window: how predictions move as the values there are drawn to the mean.

    Only observed values move, so a curve's gaps and treatments follow as they would for new data.
    """
    moves: dict[str, tuple[Array, list[Array]]] = {}
    for results, weight in zip(fits, weights):
        design, training = results._fit.design, results._rows.estimate.model.training
        for name in dict.fromkeys(curve.name for curve in design.reader.curves.values()):
            grids = {k: c.grid.points for k, c in design.reader.curves.items() if c.name == name}
            windows = moves.setdefault(name, (_windows(next(iter(grids.values()))), []))[0]
            observed = training.block[observed_key(next(iter(grids)))]
            count = int(ROWS / max(np.mean(~np.isnan(observed.values)), 0.1))  # more, if sparse
            rows = np.argsort(training.sample.hashes)[:count]
            repeated = np.tile(rows, len(windows) + 1)
            block = {k: v[repeated] for k, v in training.block.items() if isinstance(v, np.ndarray)}
            for key, points in grids.items():
                values, incomplete = training.block[observed_key(key)]
                treatment = design.treatments[key]
                pulls = treatment.gaps.close(values, incomplete).mean(axis=0) - values[rows]
                nudged = values[rows] + NUDGE * _bumps(points, windows)[:, None] * pulls
                block[key] = treatment.apply(
                    np.vstack([values[rows], *nudged]), incomplete[repeated]
                )
            predictor = design.predictor(block | {COUNT: len(repeated)}, results._fit.coefficients)
            means = results.family.mean(predictor).reshape(len(windows) + 1, -1)
            moves[name][1].append(weight * (means[1:] - means[0]) / NUDGE)
    return {
        name: np.column_stack([windows[:, 1], np.sqrt(np.mean(_added(parts) ** 2, axis=1))])
        for name, (windows, parts) in moves.items()
    }


def _added(parts: list[Array]) -> Array:
    """On the rows that all the members have."""
    size = min(part.shape[1] for part in parts)
    return np.sum([part[:, :size] for part in parts], axis=0)


def _windows(points: Array) -> Array:
    """Rows of each window's start, middle and end."""
    middles = points[np.unique(np.linspace(0, len(points) - 1, WINDOWS).round().astype(int))]
    edges = np.pad(middles, 2, "reflect", reflect_type="odd")
    return np.column_stack([edges[:-4], middles, edges[4:]])


def _bumps(points: Array, windows: Array) -> Array:
    heights = np.array([np.interp(points, window, [0, 1, 0]) for window in windows])
    return np.sin(heights * np.pi / 2) ** 2
