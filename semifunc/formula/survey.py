"""What terms learn from: summaries that merge, and a bounded sample of distinct rows.

The sample is the rows with the smallest hashes of their contents. It therefore depends on neither
the order of the rows nor their partitioning, and all copies of a row fall in or out together.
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
from semifunc.formula.reader import COUNT, RESPONSE, WEIGHTS, Block, Reader, Rows
from semifunc.formula.scalars import Labels, order_levels
from semifunc.state import Array

_CHUNK = 32_768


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
class Sample:
    hashes: Array
    patterns: Array
    """Hashes of the covariates alone."""
    copies: Array
    values: dict[str, Array]

    def __len__(self) -> int:
        return len(self.hashes)

    def merged(self, other: Sample, size: int) -> Sample:
        hashes, first, inverse = np.unique(
            np.concatenate([self.hashes, other.hashes]), return_index=True, return_inverse=True
        )
        copies = np.bincount(inverse, np.concatenate([self.copies, other.copies]))
        first = first[:size]
        values = {k: np.concatenate([v, other.values[k]])[first] for k, v in self.values.items()}
        patterns = np.concatenate([self.patterns, other.patterns])[first]
        return Sample(hashes[:size], patterns, copies[:size], values)

    def block(self, reader: Reader) -> Block:
        block: Block = {**self.values, COUNT: len(self)}
        for key in reader.curves:
            block[key] = CurveBlock(block[key], block.pop(_incomplete(key)))
        for key, variable in reader.scalars.items():
            if variable.is_label:
                block[key] = variable.encode(Labels(np.arange(len(self)), list(block[key])))
        return block


@dataclass
class Survey:
    size: int
    count: int
    dropped: Counter[str]
    too_short: Counter[str]
    filled: Counter[str]
    moments: dict[str, Moments]
    levels: dict[str, tuple[set[Any], list[Any] | None]]
    sample: Sample | None

    @classmethod
    def of(cls, rows: Rows, size: int) -> Survey:
        screened = rows.screened
        survey = cls(size, len(rows), screened.dropped, screened.too_short, Counter(), {}, {}, None)
        if not len(rows):
            return survey
        for key, curve in screened.curves.items():
            survey.filled[key] = int(np.count_nonzero(curve.incomplete[rows.in_frame(slice(None))]))
        for key, value in rows.values.items():
            if isinstance(value, Labels):
                survey.levels[key] = set(value.levels), value.declared
            elif value.ndim == 1:
                survey.moments[key] = Moments.of(value)
        survey.sample = _draw(rows, size)
        return survey

    def __add__(self, other: Survey) -> Survey:
        source = self if self.sample is not None else other
        moments, levels, sample = source.moments, source.levels, source.sample
        if self.sample is not None and other.sample is not None:
            moments = {key: value + other.moments[key] for key, value in moments.items()}
            levels = {
                key: (used | other.levels[key][0], order if order == other.levels[key][1] else None)
                for key, (used, order) in levels.items()
            }
            sample = self.sample.merged(other.sample, self.size)
        return Survey(
            self.size,
            self.count + other.count,
            self.dropped + other.dropped,
            self.too_short + other.too_short,
            self.filled + other.filled,
            moments,
            levels,
            sample,
        )

    def ordered_levels(self, key: str) -> list[Any]:
        return order_levels(*self.levels[key])


def _incomplete(key: str) -> str:
    return f"incomplete {key}"


def _scramble(bits: Array, salt: str) -> Array:
    mixed = bits ^ (bits >> np.uint64(32))
    mixed += np.uint64(zlib.crc32(salt.encode()))
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(29)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    return mixed


def _hashes(rows: Rows, which: slice | Array, tables: dict[str, Array]) -> tuple[Array, Array]:
    """Hashes of the whole rows and of their covariates. Sums ignore the order of the terms."""
    parts = {}
    for key, value in rows.values.items():
        if isinstance(value, Labels):
            bits = tables[key][value.codes[which]]
        else:
            bits = (value[which] if value.ndim == 1 else value[which].sum(axis=1)).view(np.uint64)
        parts[key] = _scramble(bits, key)
    for key, curve in rows.screened.curves.items():
        mixed, middle = curve.signature[:, rows.in_frame(which)].copy().view(np.uint64)
        # BLAS may round the last bits of equal rows differently.
        coarse = (mixed + np.uint64(1 << 19)) >> np.uint64(20)
        parts[key] = _scramble(coarse + middle, rows.reader.curves[key].name)
    own = parts.pop(RESPONSE) + parts.pop(WEIGHTS, np.uint64(0))
    patterns = sum(parts.values(), np.zeros_like(own))
    return patterns + own, patterns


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


def _draw(rows: Rows, size: int) -> Sample:
    tables = {
        key: pd.util.hash_array(np.array([str(level) for level in value.levels], object))
        for key, value in rows.values.items()
        if isinstance(value, Labels)
    }
    chunks = [_hashes(rows, slice(i, i + _CHUNK), tables) for i in range(0, len(rows), _CHUNK)]
    hashes = np.concatenate([chunk[0] for chunk in chunks])
    chosen, copies = _smallest(hashes, size)
    values = {}
    for key, value in rows.values.items():
        if isinstance(value, Labels):
            values[key] = np.fromiter(value.levels, object)[value.codes[chosen]]
        else:
            values[key] = value[chosen]
    for key, curve in rows.reader.curves.items():
        # Small curves are a private copy already, so all of them need no second one.
        whole = (
            len(chosen) == len(rows)
            and 8 * len(rows.screened.index) * len(curve.grid.points) <= COPY_LIMIT_BYTES
        )
        values[key], values[_incomplete(key)] = rows.curve_block(
            key, slice(None) if whole else chosen
        )
    patterns = chunks[0][1][chosen] if len(chunks) == 1 else _hashes(rows, chosen, tables)[1]
    return Sample(hashes[chosen], patterns, copies, values)
