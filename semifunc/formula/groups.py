"""Which rows belong together."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial

import numpy as np

from semifunc.formula.reader import Block, Rows
from semifunc.formula.survey import Sample, row_hashes
from semifunc.formula.tables import Table
from semifunc.state import Array

ALONE = -1
"""In place of a group, for a row that shares its error with no other, not even an equal one."""


@dataclass
class Groups(ABC):
    sizes: Array
    """The number of rows in each group."""

    @property
    def largest(self) -> float:
        return float(self.sizes.max())

    @property
    @abstractmethod
    def share(self) -> float:
        """From 0 to 1: how far errors should rest on the groups."""

    @abstractmethod
    def codes(self, rows: Rows) -> Array:
        """A whole number for each row, which the rows of one group have in common."""

    @abstractmethod
    def of_sample(self, sample: Sample, block: Block) -> Array:
        """The same for the sample, whose values are in `block`."""

    def joined(self, codes: Array) -> Array:
        """For the whole table, from the codes of its partitions end to end."""
        return codes


@dataclass
class LabelledGroups(Groups):
    """The levels of the variable `key`."""

    key: str

    @classmethod
    def of(cls, table: Table, key: str, levels: int) -> LabelledGroups:
        return cls(table.over_rows(partial(_sizes, key, levels)), key)

    @property
    def share(self) -> float:
        return 1.0

    def codes(self, rows: Rows) -> Array:
        return rows.encoded(self.key)

    def of_sample(self, sample: Sample, block: Block) -> Array:
        return block[self.key]


def _sizes(key: str, levels: int, rows: Rows) -> Array:
    return np.bincount(rows.encoded(key), minlength=levels)


@dataclass
class ListedGroups(Groups):
    """Groups that no column names. A row finds its own by the hash of its contents."""

    hashes: Array
    """Those of the table's distinct rows, ascending."""
    listed: Array
    """For each hash: its group, or `ALONE`."""

    @classmethod
    def of(cls, hashes: Array, counts: Array, labels: Array) -> ListedGroups:
        """From each distinct row's hash, number of occurrences and label, which may be `ALONE`."""
        grouped = labels != ALONE
        listed = np.full(len(labels), ALONE)
        listed[grouped] = np.unique(labels[grouped], return_inverse=True)[1]
        sizes = np.bincount(listed[grouped], counts[grouped])
        return cls(np.append(sizes, np.ones(counts[~grouped].sum())), hashes, listed)

    @property
    def share(self) -> float:
        """A few grouped rows do not warrant the noise of clustered errors."""
        grouped = self.sizes[self.sizes > 1].sum() / self.sizes.sum()
        return min(1.0, 2 * grouped)

    def look_up(self, hashes: Array) -> Array:
        places = np.searchsorted(self.hashes, hashes)
        return self.listed[np.minimum(places, len(self.hashes) - 1)]

    def is_grouped(self, rows: Rows) -> Array:
        """Whether each row has others in its group."""
        codes = self.look_up(row_hashes(rows)[0])
        return (codes != ALONE) & (self.sizes[codes] > 1)

    def codes(self, rows: Rows) -> Array:
        return self.joined(self.look_up(row_hashes(rows)[0]))

    def of_sample(self, sample: Sample, block: Block) -> Array:
        return self.joined(self.look_up(sample.hashes))

    def joined(self, codes: Array) -> Array:
        """The rows that are alone are numbered on from the last group."""
        count = self.listed.max() + 1
        alone = (codes == ALONE) | (codes >= count)
        return np.where(alone, count + np.cumsum(alone) - 1, codes)
