"""Which parts of a curve an average rests on."""

from __future__ import annotations

import numpy as np

from semifunc.fitted import SFLMResults
from semifunc.formula.reader import COUNT, observed_key
from semifunc.state import Array

WINDOWS = 40
ROWS = 24


def importance(fits: list[SFLMResults], weights: Array) -> dict[str, Array]:
    """For each curve and window: how far predictions move when the detail in it is taken out.

    A curve's departure from the mean is bridged by a line there, which leaves it a plausible curve.
    """
    moves: dict[str, tuple[Array, list[Array]]] = {}
    for results, weight in zip(fits, weights):
        fit, training = results._fit, results._rows.estimate.model.training
        rows = np.argsort(training.sample.hashes)[:ROWS]
        for name in dict.fromkeys(curve.name for curve in fit.design.reader.curves.values()):
            grids = {
                key: c.grid.points for key, c in fit.design.reader.curves.items() if c.name == name
            }
            span = next(iter(grids.values()))
            middles = moves.setdefault(name, (_middles(span), []))[0]
            repeated = np.tile(rows, len(middles) + 1)
            block = {
                key: value[repeated]
                for key, value in training.block.items()
                if isinstance(value, np.ndarray)
            }
            for key, treatment in fit.design.treatments.items():
                if key in grids:
                    whole = training.block[observed_key(key)]
                    curves = treatment.gaps.close(*(part[rows] for part in whole))
                    block[key] = treatment.transform(_bridged(curves, grids[key], middles))
            means = fit.family.mean(
                fit.design.predictor(block | {COUNT: len(repeated)}, fit.coefficients)
            )
            means = means.reshape(len(middles) + 1, -1)
            moves[name][1].append(weight * (means[1:] - means[0]))
    return {
        name: np.column_stack([middles[:, 1], np.sqrt(np.mean(_added(parts), axis=1))])
        for name, (middles, parts) in moves.items()
    }


def _added(parts: list[Array]) -> Array:
    """Members that used different numbers of rows cannot cancel each other."""
    size = min(part.shape[1] for part in parts)
    return np.sum([part[:, :size] for part in parts], axis=0) ** 2


def _middles(points: Array) -> Array:
    """Rows of each window's start, middle and end."""
    edges = points[np.unique(np.linspace(0, len(points) - 1, WINDOWS + 2).round().astype(int))]
    edges = edges if len(edges) > 2 else np.linspace(edges[0], edges[1], 3)
    return np.column_stack([edges[:-2], edges[1:-1], edges[2:]])


def _bridged(curves: Array, points: Array, windows: Array) -> Array:
    """The curves, and then the same for each window."""
    departures, versions = curves - curves.mean(axis=0), [curves]
    for low, _, high in windows:
        first, last = np.minimum(np.searchsorted(points, [low, high]), len(points) - 1)
        inside, version = slice(first, last + 1), curves.copy()
        line = np.linspace(departures[:, first], departures[:, last], last - first + 1, axis=1)
        version[:, inside] += line - departures[:, inside]
        versions.append(version.clip(curves.min(), curves.max()))
    return np.vstack(versions)
