"""Replicate scans of one sample. The proposal is to treat them as a group.

Their curves are nearer to one another than chance allows, and their response is the same. A fine
response that two rows share is evidence by itself. A class is not: distinct samples of one class
are alike too, so there the curves must form tight clusters, which the response then has to respect.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from semifunc.checks.base import CLEAR, Check, Proposal
from semifunc.checks.candidate import Candidate
from semifunc.data.numbers import count_distinct
from semifunc.formula.groups import ALONE, ListedGroups
from semifunc.formula.reader import RESPONSE, Rows
from semifunc.formula.survey import row_hashes
from semifunc.linalg import cosines, eigen, squared_distances
from semifunc.state import Array
from semifunc.transforms.cells import interpolate_rows

MOST_SCANS = 40
NEIGHBOURS = 90
FEW_SCANS = 12
"""More rows than this with one response may be a level of a design, so their curves must decide."""
MOST_CLASSES = 12
"""A numeric response with no more values than this is as coarse as a class."""
TIGHT = 1.5
"""Under a coarse response, the nearest other sample must be this many times as far as the scans."""
MOST_DISAGREEING = 0.25
"""Among clusters that the curves alone show, as a share of what chance would give."""
COMPONENTS = 24
RUN = 128
"""Rows that are compared with one another in the first look."""
_WINDOWS = (slice(0, 14), slice(0, 6), slice(2, 24), slice(2, 9))
"""Runs of principal components. Scans may differ in the first few, and the last may be noise."""
_CHUNK = 4_096


class Replicates(Check):
    kind = "replicates"
    finds_dependence = True

    def proposals(self, current: Candidate) -> Iterator[Proposal]:
        model, training = current.model, current.model.training
        is_open = model.groups is None or isinstance(model.groups, ListedGroups)
        if not (is_open and training.treatments and training.size >= FEW_SCANS):
            return
        response = training.block[RESPONSE]
        values = count_distinct(response)
        if values == training.size:
            return
        is_fine = values > MOST_CLASSES and not training.reader.scalars[RESPONSE].is_label
        curves = {key: training.sample.values[key] for key in training.treatments}
        if not _is_worth_a_search(response, curves, training.survey.count, is_fine):
            return

        describer = _Describer.of(list(curves), list(curves.values()))
        parts = training.table.over_rows(partial(_described, describer))
        hashes, response, features = map(np.concatenate, zip(*parts))
        hashes, first, counts = np.unique(hashes, return_index=True, return_counts=True)
        labels = _link(response[first], features[first], is_fine)
        is_scan = np.bincount(labels)[labels] > 1
        if not is_scan.any():
            return
        is_copied = isinstance(model.groups, ListedGroups) and model.groups.listed != ALONE
        groups = ListedGroups.of(hashes, counts, np.where(is_scan | is_copied, labels, ALONE))
        change = (
            f"Replicates found: {counts[is_scan].sum()} rows are scans of "
            f"{len(np.unique(labels[is_scan]))} samples, and were treated as groups, "
            f"{len(groups.sizes)} in all."
        )
        undo = "Name the groups with groups=, or turn this off with groups=False."
        note = self.note(change, current.labels(groups.is_grouped), undo)
        yield Proposal(lambda current: current.with_model(model.with_groups(groups)), note)


@dataclass
class _Describer:
    """From curves to their leading principal components, each of unit variance."""

    keys: list[str]
    means: list[Array]
    maps: list[Array]

    @classmethod
    def of(cls, keys: list[str], curves: list[Array], frequencies: int = 40) -> _Describer:
        means, maps = [], []
        for values in curves:
            values = values[:: 1 + len(values) // 400]
            means.append(values.mean(axis=0))
            if np.isnan(means[-1].sum()):
                seen = np.maximum(np.sum(~np.isnan(values), axis=0), 1)
                means[-1] = np.nansum(values, axis=0) / seen
            waves = cosines(values.shape[1], 0, frequencies)
            scores = _centred(values, means[-1]) @ waves
            variances, axes = (
                part[..., ::-1][..., :COMPONENTS] for part in eigen(scores.T @ scores)
            )
            # Directions that hold nothing but rounding are faded out.
            maps.append(waves @ (axes / np.sqrt(np.abs(variances) + 1e-9 * variances[0] + 1e-300)))
        return cls(keys, means, maps)

    def __call__(self, curves: list[Array]) -> Array:
        """Rows × components × curves."""
        features = np.zeros((len(curves[0]), COMPONENTS, len(curves)), np.float32)
        for number, (values, mean, mapping) in enumerate(zip(curves, self.means, self.maps)):
            scores = values @ mapping - mean @ mapping
            if (gappy := np.isnan(scores[:, 0])).any():
                scores[gappy] = _centred(values[gappy], mean) @ mapping
            features[:, : mapping.shape[1], number] = scores
        return features


def _centred(values: Array, mean: Array) -> Array:
    centred = values - mean
    return interpolate_rows(centred, np.arange(len(mean))) if np.isnan(centred.sum()) else centred


def _described(describer: _Describer, rows: Rows) -> list[tuple[Any, ...]]:
    if not len(rows):
        return []
    blocks = ([rows.curve_block(k, part).values for k in describer.keys] for part in rows.slices())
    features = np.concatenate(list(map(describer, blocks)))
    return [(row_hashes(rows)[0], rows.encoded(RESPONSE), features)]


def _ties_are_samples(response: Array, features: Array) -> bool:
    """Whether rows with one value of a fine response are far more alike than those of the next."""
    order = np.argsort(response, kind="stable")
    tied = np.diff(response[order]) == 0
    if min(tied.sum(), np.sum(~tied)) < 8 or tied.mean() > 1 - 1 / FEW_SCANS:
        return False
    steps = np.diff(features[order], axis=0) ** 2
    distances = [steps[:, window].sum(axis=(1, 2)) for window in _WINDOWS]
    bar = 0.7 - 1.2 / np.sqrt(tied.sum())  # a few ties may be alike by chance
    return any(np.quantile(each[tied], 0.75) < bar * np.median(each[~tied]) for each in distances)


def _evidence(
    response: Array, points: Array, probes: Array, is_fine: bool
) -> tuple[Array, Array, Array]:
    """For each probe: its nearest rows, how many of them are its replicates, and the evidence.

    That is minus the log of a chance. That k nearest rows lie within a share r of the next one's
    distance has a chance of r^(kd), among points spread in d dimensions. That they all share its
    response has a chance of p^k, which counts only if the response `is_fine`.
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
    gaps = np.diff(logs)[:, : len(scans)]
    evidence = scans * dimension * gaps - 2 * np.log(scans)
    if _response_ignores(response, probes, same[:, 0], evidence.max(axis=1) > CLEAR):
        evidence[:] = 0.0
    elif is_fine:
        chance = (same[:, len(scans) :].sum(axis=1, keepdims=True) + 1) / (count - len(scans) + 2)
        evidence -= scans * np.log(chance)
    else:
        # A cluster that holds all of its class is the class, and no sample.
        others = np.sum(response[probes, None] == response, axis=1, keepdims=True) - 1
        evidence *= (gaps > np.log(TIGHT)) & (scans < others)
    evidence *= np.logical_and.accumulate(same[:, : len(scans)], axis=1)
    return nearest, evidence.argmax(axis=1) + 1, evidence.max(axis=1)


def _response_ignores(response: Array, probes: Array, agrees: Array, is_clustered: Array) -> bool:
    """Whether rows in tight clusters often differ in their response, as in a designed study."""
    clustered = response[probes[is_clustered]]
    expected = np.sum(1 - np.mean(clustered[:, None] == response, axis=1))
    return bool(np.sum(~agrees[is_clustered]) > max(MOST_DISAGREEING * expected, 1))


def _is_worth_a_search(
    response: Array, curves: dict[str, Array], count: int, is_fine: bool
) -> bool:
    """From the sample. The thinner that is, the more of it is needed to meet two scans of one."""
    wanted = RUN * int(np.ceil(count / len(response) / 2))
    if is_fine:
        middle = _middle(response, wanted)
        runs = (
            middle[: len(middle) // RUN * RUN].reshape(-1, RUN) if len(middle) > RUN else [middle]
        )
        is_tied = response[runs][:, :, None] == response[runs][:, None]
        if is_tied.mean() < 0.5:
            some = [values[np.ravel(runs)] for values in curves.values()]
            features = _Describer.of(list(curves), some, frequencies=COMPONENTS)(some)
            return _nearest_are_tied(features.reshape(*is_tied.shape[:2], COMPONENTS, -1), is_tied)
    features = _Describer.of(list(curves), list(curves.values()))(list(curves.values()))
    # A slab along one component holds whole samples. Scans differ most in the first two.
    slab = _middle(features[:, 2, 0], 3 * wanted)
    probes = np.unique(np.linspace(0, len(slab) - 1, min(wanted // 4, 256)).astype(int))
    return any(
        np.sum(_evidence(response[slab], features[slab, window], probes, is_fine)[2] > CLEAR)
        >= 3 + len(probes) / 100
        for window in _WINDOWS[:3]
    )


def _middle(values: Array, count: int) -> Array:
    """The positions of that many values about the median, in ascending order."""
    return np.argsort(values)[max(len(values) - count, 0) // 2 :][:count]


def _nearest_are_tied(features: Array, is_tied: Array) -> bool:
    """In runs of rows with similar responses: whether the closest curves have the very same one."""
    runs, size = is_tied.shape[:2]
    chance = (np.count_nonzero(is_tied) / (runs * size) - 1) / (size - 1)
    closest = min(runs * size, RUN // 4)
    # Both rows of a pair are counted, which doubles the binomial variance.
    bar = closest * chance + 3 * np.sqrt(2 * closest * chance * (1 - chance)) + 2
    for window in _WINDOWS[1:3]:
        points = features[:, :, window].reshape(runs, size, -1)
        nearness = points @ points.transpose(0, 2, 1)
        halves = np.einsum("kii->ki", nearness) / 2
        nearness -= halves[:, None]
        np.einsum("kii->ki", nearness)[:] = -np.inf
        nearest = nearness.argmax(2)[:, :, None]
        distances = halves - np.take_along_axis(nearness, nearest, 2)[:, :, 0]
        agrees = np.take_along_axis(is_tied, nearest, 2).ravel()
        if np.count_nonzero(agrees[np.argsort(distances, axis=None)[:closest]]) > bar:
            return True
    return False


def _link(response: Array, features: Array, is_fine: bool) -> Array:
    """A group for each of these distinct rows."""
    from scipy.sparse import coo_array, csgraph

    _, codes, sizes = np.unique(response, return_inverse=True, return_counts=True)
    if is_fine and _ties_are_samples(response, features) and sizes.max() <= FEW_SCANS:
        return codes
    found = []
    for window in _WINDOWS:
        edges, strengths = [], []
        points = features[:, window].reshape(len(response), -1)
        for part in _neighbourhoods(points, np.arange(len(response))):
            probes = np.arange(len(part))
            nearest, scans, evidence = _evidence(response[part], points[part], probes, is_fine)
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
