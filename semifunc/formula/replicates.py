"""Which rows belong together: as the caller says, or as copies and replicate scans reveal.

Replicates share their response, and their curves are nearer to one another than chance allows.
Rows that are grouped by mistake cost little, since the fit then measures that they share nothing.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from semifunc.formula.binder import Training
from semifunc.formula.reader import RESPONSE, Block, Rows
from semifunc.formula.survey import Sample, row_hashes
from semifunc.formula.tables import Table
from semifunc.linalg import cosines, eigen, squared_distances
from semifunc.state import Array
from semifunc.transforms.cells import interpolate_rows

MOST_SCANS = 12
NEIGHBOURS = 30
CLEAR = 6.0
"""The evidence, as minus the log of a chance, at which a row's nearest rows are its replicates."""
_FREQUENCIES = 40
_WINDOWS = (slice(0, 14), slice(0, 6), slice(2, 24), slice(2, 9))
"""Runs of principal components. Scans may differ in the first few, and the last may be noise."""
_CHUNK = 4_096


@dataclass
class Groups:
    """A code for each row: that of the variable `key`, or one that is looked up by its hash."""

    sizes: Array
    note: str = ""
    key: str | None = None
    hashes: Array | None = None
    looked_up: Array | None = None
    belief: float = 1.0
    """From 0 to 1: how sure it is that equal rows are copies, and not coincidences."""

    @property
    def largest(self) -> float:
        return float(self.sizes.max())

    @property
    def share(self) -> float:
        """How far errors should rest on the groups. A few copies do not warrant that noise."""
        grouped = self.sizes[self.sizes > 1].sum() / self.sizes.sum()
        return 1.0 if self.key else self.belief * min(1.0, 2 * grouped)

    def codes(self, rows: Rows) -> Array:
        if self.hashes is None or self.looked_up is None:
            return rows.encoded(str(self.key))
        return self._by_hash(row_hashes(rows)[0])

    def of_sample(self, sample: Sample, block: Block) -> Array:
        return block[self.key] if self.key else self._by_hash(sample.hashes)

    def _by_hash(self, hashes: Array) -> Array:
        assert self.hashes is not None and self.looked_up is not None
        places = np.searchsorted(self.hashes, hashes)
        return self.looked_up[np.minimum(places, len(self.hashes) - 1)]


def given_groups(table: Table, key: str, count: int, note: str = "") -> Groups:
    return Groups(table.over_rows(partial(_sizes, key, count)), note, key)


def _sizes(key: str, count: int, rows: Rows) -> Array:
    return np.bincount(rows.encoded(key), minlength=count)


def find_groups(training: Training) -> Groups | None:
    """Copies and replicates. The sample tells whether the table is worth a search."""
    table, sample, count = training.table, training.sample, training.survey.count
    belief, response, describer = training.copy_belief, training.block[RESPONSE], None
    if training.may_have_scans:
        keys = list(training.treatments)
        curves = [sample.values[key] for key in keys]
        describer = _Describer.of(keys, curves)
        features = describer(curves)
        probes = int(min(max(24 * count / len(sample), 32), 256))
        if not (
            _ties_are_samples(response, features) or _has_near_rows(response, features, probes)
        ):
            describer = None
    if not belief and describer is None:
        return None
    parts = table.over_rows(partial(_described, describer))
    hashes = np.concatenate([part[0] for part in parts])
    hashes, first, copies = np.unique(hashes, return_index=True, return_counts=True)
    codes = np.arange(len(hashes))
    if describer is not None:
        response, features = (np.concatenate([part[n] for part in parts])[first] for n in (1, 2))
        codes = _link(response, features)
    sizes = np.bincount(codes, copies)
    scans = np.bincount(codes) > 1
    if scans.any():
        note = (
            f"Replicates found: {sizes[scans].sum():.0f} rows are scans of {scans.sum()} samples, "
            f"and were treated as groups, {len(sizes)} in all. Name the groups with groups=, or "
            "turn this off with groups=False."
        )
        return Groups(sizes, note, None, hashes, codes)
    if not belief:
        return None
    note = f"Copies were grouped with their originals: {count - len(sizes)} of the rows."
    return Groups(sizes, note, None, hashes, codes, belief)


@dataclass
class _Describer:
    """From curves to their leading principal components, each of unit variance."""

    keys: list[str]
    means: list[Array]
    maps: list[Array]

    @classmethod
    def of(cls, keys: list[str], curves: list[Array]) -> _Describer:
        means, maps = [], []
        for values in curves:
            values = values[:: 1 + len(values) // 400]
            seen = np.maximum(np.sum(~np.isnan(values), axis=0), 1)
            means.append(np.nansum(values, axis=0) / seen)
            waves = cosines(values.shape[1], 0, _FREQUENCIES)
            scores = _centred(values, means[-1]) @ waves
            variances, axes = (part[..., ::-1][..., :24] for part in eigen(scores.T @ scores))
            # Directions that hold nothing but rounding are faded out.
            maps.append(waves @ (axes / np.sqrt(np.abs(variances) + 1e-9 * variances[0] + 1e-300)))
        return cls(keys, means, maps)

    def __call__(self, curves: list[Array]) -> Array:
        """Rows × components × curves."""
        features = np.zeros((len(curves[0]), 24, len(curves)), np.float32)
        for number, (values, mean, mapping) in enumerate(zip(curves, self.means, self.maps)):
            scores = values @ mapping - mean @ mapping
            gappy = np.isnan(scores[:, 0])
            scores[gappy] = _centred(values[gappy], mean) @ mapping
            features[:, : mapping.shape[1], number] = scores
        return features


def _centred(values: Array, mean: Array) -> Array:
    centred = values - mean
    return interpolate_rows(centred, np.arange(len(mean))) if np.isnan(centred.sum()) else centred


def _described(describer: _Describer | None, rows: Rows) -> list[tuple[Any, ...]]:
    if not len(rows):
        return []
    if describer is None:
        return [(row_hashes(rows)[0],)]
    blocks = ([rows.curve_block(k, part).values for k in describer.keys] for part in rows.slices())
    features = np.concatenate(list(map(describer, blocks)))
    return [(row_hashes(rows)[0], rows.encoded(RESPONSE), features)]


def _ties_are_samples(response: Array, features: Array) -> bool:
    """Whether rows with one value of a fine response are far more alike than those of the next."""
    order = np.argsort(response, kind="stable")
    tied = np.diff(response[order]) == 0
    if min(tied.sum(), np.sum(~tied)) < 8 or tied.mean() > 1 - 1 / MOST_SCANS:
        return False
    steps = np.diff(features[order], axis=0) ** 2
    distances = [steps[:, window].sum(axis=(1, 2)) for window in _WINDOWS]
    bar = 0.7 - 1.2 / np.sqrt(tied.sum())  # a few ties may be alike by chance
    return any(np.quantile(each[tied], 0.75) < bar * np.median(each[~tied]) for each in distances)


def _evidence(response: Array, points: Array, probes: Array) -> tuple[Array, Array, Array]:
    """For each probe: its nearest rows, how many of them are its replicates, and the evidence.

    That k nearest rows all share its response has a chance of p^k. That they lie within a share r
    of the next one's distance has a chance of r^(kd), among points spread in d dimensions.
    """
    points = points.reshape(len(points), -1).astype(float)
    squares = squared_distances(points[probes], points)
    squares[np.arange(len(probes)), probes] = np.inf
    count = min(NEIGHBOURS, len(points) - 2)
    nearest = np.argpartition(squares, count, axis=1)[:, :count]
    squares = np.take_along_axis(squares, nearest, 1)
    order = np.argsort(squares, axis=1)
    nearest, squares = (np.take_along_axis(part, order, 1) for part in (nearest, squares))
    logs = np.log(np.maximum(squares, 1e-9 * np.abs(squares[:, -1:]) + 1e-30)) / 2
    scans = np.arange(1, min(MOST_SCANS, count // 2))
    outer = np.arange(len(scans), count - 1)
    dimension = 1 / max(np.median((np.diff(logs)[:, outer] * (outer + 1)).mean(axis=1)), 0.05)
    same = response[nearest] == response[probes, None]
    chance = (same[:, len(scans) :].sum(axis=1, keepdims=True) + 1) / (count - len(scans) + 2)
    evidence = scans * (dimension * np.diff(logs)[:, : len(scans)] - np.log(chance))
    evidence -= 2 * np.log(scans)
    evidence *= np.logical_and.accumulate(same[:, : len(scans)], axis=1)
    return nearest, evidence.argmax(axis=1) + 1, evidence.max(axis=1)


def _has_near_rows(response: Array, features: Array, count: int) -> bool:
    probes = np.argsort(features[:, 0, 0])[np.linspace(0, len(response) - 1, count).astype(int)]
    return any(
        np.sum(_evidence(response, features[:, window], np.unique(probes))[2] > CLEAR)
        >= 3 + count / 100
        for window in _WINDOWS[::2]
    )


def _link(response: Array, features: Array) -> Array:
    """A group for each of these distinct rows."""
    from scipy.sparse import coo_array, csgraph

    _, codes, sizes = np.unique(response, return_inverse=True, return_counts=True)
    if _ties_are_samples(response, features) and sizes.max() <= MOST_SCANS:
        return codes
    found = []
    for window in _WINDOWS:
        edges, strengths = [], []
        points = features[:, window].reshape(len(response), -1)
        for part in _neighbourhoods(points, np.arange(len(response))):
            nearest, scans, evidence = _evidence(response[part], points[part], np.arange(len(part)))
            is_scan = np.arange(nearest.shape[1]) < scans[:, None]
            rows, places = np.nonzero(is_scan & (evidence[:, None] > 2))
            edges.append(part[[rows, nearest[rows, places]]])
            strengths.append(evidence)
        found.append((np.minimum(np.concatenate(strengths), 3 * CLEAR), np.hstack(edges)))
    evidence, (left, right) = max(found, key=lambda each: each[0].mean())
    if np.mean(evidence > CLEAR) < 0.2:
        return np.arange(len(response))
    links = coo_array((np.ones(len(left)), (left, right)), shape=(len(response),) * 2).tocsr()
    return csgraph.connected_components(links.multiply(links.T), directed=False)[1]


def _neighbourhoods(points: Array, rows: Array, depth: int = 0) -> list[Array]:
    """The rows, halved along one component after another until a direct search is cheap."""
    if len(rows) <= _CHUNK:
        return [rows]
    halves = np.array_split(rows[np.argsort(points[rows, depth % points.shape[1]])], 2)
    return [part for half in halves for part in _neighbourhoods(points, half, depth + 1)]
