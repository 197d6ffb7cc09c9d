"""What one pass finds out about the rows: summaries that add up, and a sample for terms to learn.

The sample is the distinct rows with the smallest hashes of their contents, and the rows at which an
input is extreme. It therefore depends on neither the order of the rows nor their partitioning, and
all copies of a row fall in or out together.
"""

from __future__ import annotations

import zlib
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from semifunc.data.sources import COPY_LIMIT_BYTES
from semifunc.formula.curves import CurveBlock
from semifunc.formula.levels import Labels
from semifunc.formula.reader import COUNT, RESPONSE, WEIGHTS, Block, Reader, Rows
from semifunc.linalg import row_squares
from semifunc.state import Array


@dataclass
class Moments:
    count: int
    low: float
    high: float
    mean: float
    squares: float

    @classmethod
    def of(cls, values: Array) -> Moments:
        mean = values.sum() / len(values)
        centred = values - mean
        return cls(len(values), values.min(), values.max(), mean, centred @ centred)

    def __add__(self, other: Moments) -> Moments:
        count, step = self.count + other.count, other.mean - self.mean
        return Moments(
            count,
            min(self.low, other.low),
            max(self.high, other.high),
            self.mean + step * other.count / count,
            self.squares + other.squares + step**2 * self.count * other.count / count,
        )

    @property
    def spread(self) -> float:
        """The standard deviation, or 1 for a constant."""
        return float(np.sqrt(self.squares / self.count)) if self.high > self.low else 1.0


@dataclass
class Survey:
    count: int
    dropped_rows: dict[str, pd.Index]
    """By their cause."""
    too_short: Counter[str]
    filled_rows: dict[str, pd.Index]
    """By a curve's key: the rows in which it is incomplete."""
    moments: dict[str, Moments]
    levels: dict[str, tuple[set[Any], list[Any] | None]]
    sample: Sample | None

    @classmethod
    def of(cls, rows: Rows, size: int, oddness: Oddness | None = None) -> Survey:
        screened = rows.screened
        dropped = {name: screened.index[lost] for name, lost in screened.lost_to.items()}
        survey = cls(len(rows), dropped, screened.too_short, {}, {}, {}, None)
        if not len(rows):
            return survey
        for key, curve in screened.curves.items():
            if (incomplete := curve.incomplete[rows.in_frame(slice(None))]).any():
                survey.filled_rows[key] = rows.index[incomplete]
        for key, value in rows.values.items():
            if isinstance(value, Labels):
                survey.levels[key] = set(value.levels), value.declared
            elif value.ndim == 1:
                survey.moments[key] = Moments.of(value)
        survey.sample = Sample.draw(rows, size, oddness)
        return survey

    @property
    def dropped(self) -> Counter[str]:
        return Counter({name: len(rows) for name, rows in self.dropped_rows.items()})

    @property
    def filled(self) -> Counter[str]:
        return Counter({key: len(rows) for key, rows in self.filled_rows.items()})

    def __add__(self, other: Survey) -> Survey:
        source = self if self.sample is not None else other
        moments, levels, sample = source.moments, source.levels, source.sample
        if self.sample is not None and other.sample is not None:
            moments = {key: value + other.moments[key] for key, value in moments.items()}
            levels = {
                key: (used | other.levels[key][0], order if order == other.levels[key][1] else None)
                for key, (used, order) in levels.items()
            }
            sample = self.sample + other.sample
        return Survey(
            self.count + other.count,
            _appended(self.dropped_rows, other.dropped_rows),
            self.too_short + other.too_short,
            _appended(self.filled_rows, other.filled_rows),
            moments,
            levels,
            sample,
        )


def _appended(first: dict[str, pd.Index], second: dict[str, pd.Index]) -> dict[str, pd.Index]:
    return first | second | {key: first[key].append(second[key]) for key in first if key in second}


EXTREMES = 8
"""The rows that are kept at each end of each input."""
_CHUNK = 32_768


@dataclass
class Sample:
    size: int
    """The number of rows that are drawn by their hashes."""
    hashes: Array
    patterns: Array
    """Hashes of the covariates alone."""
    copies: Array
    scores: Array
    """A column for each quantity whose largest values are kept."""
    index: pd.Index
    values: dict[str, Array]

    def __len__(self) -> int:
        return len(self.hashes)

    @classmethod
    def draw(cls, rows: Rows, size: int, oddness: Oddness | None = None) -> Sample:
        """With `oddness`, the extremes are the rows of the oddest curves."""
        hashes, patterns = row_hashes(rows)
        chosen, copies = _smallest(hashes, size)
        scores = oddness.scores(rows) if oddness else _inputs(rows)
        if len(chosen) == size:
            extra = np.sort(_extremes(scores))
            distinct, first = np.unique(hashes[extra], return_index=True)
            extra = extra[first[distinct > hashes[chosen].max()]]
            chosen, copies = np.append(chosen, extra), np.append(copies, np.ones(len(extra)))
        values = {
            key: np.fromiter(value.levels, object)[value.codes[chosen]]
            if isinstance(value, Labels)
            else value[chosen]
            for key, value in rows.values.items()
        }
        # Small curves are a private copy already, so all of them need no second one.
        whole = len(chosen) == len(rows) <= size
        for key, curve in rows.reader.curves.items():
            small = 8 * len(rows.screened.index) * len(curve.grid.points) <= COPY_LIMIT_BYTES
            block = rows.curve_block(key, slice(None) if whole and small else chosen)
            values[key], values[f"incomplete {key}"] = block
        kept = np.array([score[chosen] for score in scores]).reshape(-1, len(chosen)).T
        index = rows.index if whole else rows.screened.index[rows.in_frame(chosen)]
        return cls(size, hashes[chosen], patterns[chosen], copies, kept, index, values)

    def __add__(self, other: Sample) -> Sample:
        hashes, first, inverse = np.unique(
            np.append(self.hashes, other.hashes), return_index=True, return_inverse=True
        )
        copies = np.bincount(inverse, np.append(self.copies, other.copies))
        copies[self.size :] = 1.0
        scores = np.vstack([self.scores, other.scores])[first]
        kept = np.union1d(np.arange(min(self.size, len(hashes))), _extremes(list(scores.T)))
        first = first[kept]
        return Sample(
            self.size,
            hashes[kept],
            np.append(self.patterns, other.patterns)[first],
            copies[kept],
            scores[kept],
            self.index.append(other.index)[first],
            {key: np.concatenate([v, other.values[key]])[first] for key, v in self.values.items()},
        )

    def block(self, reader: Reader) -> Block:
        block: Block = {**self.values, COUNT: len(self)}
        for key in reader.curves:
            block[key] = CurveBlock(block[key], block.pop(f"incomplete {key}"))
        for key, variable in reader.scalars.items():
            if variable.is_label:
                block[key] = variable.encode(Labels(np.arange(len(self)), list(block[key])))
        return block


@dataclass
class Oddness:
    """Finds the curves that move where the sampled ones hardly do, which costs a pass."""

    means: dict[str, Array]
    spreads: dict[str, Array]

    @classmethod
    def where_needed(cls, survey: Survey, reader: Reader) -> Oddness | None:
        oddness, sample = cls({}, {}), survey.sample
        assert sample is not None
        for key in reader.curves:
            curves = sample.values[key][np.argsort(sample.hashes)[:128]]
            seen = ~np.isnan(curves)
            counts = np.maximum(seen.sum(axis=0), 1)
            mean = np.nansum(curves, axis=0) / counts
            spread = np.sqrt(np.nansum((curves - mean) ** 2, axis=0) / counts)
            if spread.min() <= 0.03 * spread.max():
                oddness.means[key] = mean
                oddness.spreads[key] = spread + (1e-6 * spread.max() or 1.0)
        return oddness if oddness.means else None

    def scores(self, rows: Rows) -> list[Array]:
        """Each row's distance from the mean in every eighth of the grid, and its other inputs."""
        scores = _inputs(rows)
        for key, mean in self.means.items():
            parts = []
            for which in rows.slices():
                moves = (rows.curve_block(key, which).values - mean) / self.spreads[key]
                stretches = np.array_split(np.nan_to_num(moves, copy=False), 8, axis=1)
                parts.append([row_squares(stretch) for stretch in stretches])
            scores += list(np.hstack(parts))
        return scores


def _is_own(key: str) -> bool:
    """Whether a variable belongs to the response, and is no covariate."""
    return key.startswith((RESPONSE, WEIGHTS))


def _inputs(rows: Rows) -> list[Array]:
    scalars: list[Any] = [v for key, v in rows.values.items() if not _is_own(key)]
    inputs = [value for value in scalars if not isinstance(value, Labels) and value.ndim == 1]
    for curve in rows.screened.curves.values():
        inputs += list(curve.signature[::2, rows.in_frame(slice(None))])
    return inputs


def _extremes(scores: list[Array]) -> Array:
    """The rows at both ends of each score, except those that tie with a row left out."""
    found = [np.zeros(0, int)]
    for score in (score for score in scores if len(score) > 2 * EXTREMES + 2):
        # The ends of a thinned copy are a bar that few rows pass, so only those are sorted.
        thinned = np.sort(score[:: 1 + len(score) // 4096])
        outer = np.flatnonzero((score < thinned[EXTREMES]) | (score > thinned[-EXTREMES - 1]))
        bars = thinned[[EXTREMES, -EXTREMES - 1]].repeat(EXTREMES)
        values = np.sort(np.append(score[outer], bars))
        low, high = values[EXTREMES], values[-EXTREMES - 1]
        found.append(outer[(score[outer] < low) | (score[outer] > high)])
    return np.concatenate(found)


def _scramble(bits: Array, salt: str) -> Array:
    mixed = bits ^ (bits >> np.uint64(32))
    mixed += np.uint64(zlib.crc32(salt.encode()))
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(29)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    return mixed


def row_hashes(rows: Rows) -> tuple[Array, Array]:
    """Hashes of the whole rows and of their covariates. Sums ignore the order of the terms."""
    tables = {
        key: pd.util.hash_array(np.array([str(level) for level in value.levels], object))
        for key, value in rows.values.items()
        if isinstance(value, Labels)
    }
    hashes, patterns = np.zeros((2, len(rows)), np.uint64)
    for which in (slice(start, start + _CHUNK) for start in range(0, len(rows), _CHUNK)):
        for key, value in rows.values.items():
            if isinstance(value, Labels):
                bits = tables[key][value.codes[which]]
            else:
                bits = (value[which] if value.ndim == 1 else value[which].sum(1)).view(np.uint64)
            (hashes if _is_own(key) else patterns)[which] += _scramble(bits, key)
        for key, curve in rows.reader.curves.items():
            patterns[which] += _scramble(curve_hashes(rows, key, which), curve.name)
        hashes[which] += patterns[which]
    return hashes, patterns


def curve_hashes(rows: Rows, key: str, which: slice) -> Array:
    signature = rows.screened.curves[key].signature
    mixed, middle = signature[:2, rows.in_frame(which)].copy().view(np.uint64)
    # BLAS may round the last bits of equal rows differently.
    return ((mixed + np.uint64(1 << 19)) >> np.uint64(20)) + middle


def _smallest(hashes: Array, size: int) -> tuple[Array, Array]:
    """The first rows with the `size` smallest distinct hashes, in order, and their copies."""
    if len(hashes) <= size and np.diff(np.sort(hashes)).all():
        return np.arange(len(hashes)), np.ones(len(hashes))
    share = 1.25 * size / len(hashes)
    while True:  # sort only the hashes that can be among the smallest
        small = np.flatnonzero(hashes <= np.uint64(min(int(share * 2**64), 2**64 - 1)))
        _, first, copies = np.unique(hashes[small], return_index=True, return_counts=True)
        if len(first) >= size or share >= 1:
            order = np.argsort(first[:size])
            return small[first[order]], copies[order].astype(float)
        share *= 8
