"""What one pass finds out about the rows: summaries that add up, and a sample."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from semifunc.formula.levels import Labels
from semifunc.formula.reader import Rows
from semifunc.formula.sample import Oddness, Sample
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
    dropped: Counter[str]
    too_short: Counter[str]
    filled: Counter[str]
    moments: dict[str, Moments]
    levels: dict[str, tuple[set[Any], list[Any] | None]]
    sample: Sample | None

    @classmethod
    def of(cls, rows: Rows, size: int, oddness: Oddness | None = None) -> Survey:
        screened = rows.screened
        survey = cls(len(rows), screened.dropped, screened.too_short, Counter(), {}, {}, None)
        if not len(rows):
            return survey
        for key, curve in screened.curves.items():
            survey.filled[key] = int(np.count_nonzero(curve.incomplete[rows.in_frame(slice(None))]))
        for key, value in rows.values.items():
            if isinstance(value, Labels):
                survey.levels[key] = set(value.levels), value.declared
            elif value.ndim == 1:
                survey.moments[key] = Moments.of(value)
        survey.sample = Sample.draw(rows, size, oddness)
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
            sample = self.sample + other.sample
        return Survey(
            self.count + other.count,
            self.dropped + other.dropped,
            self.too_short + other.too_short,
            self.filled + other.filled,
            moments,
            levels,
            sample,
        )
