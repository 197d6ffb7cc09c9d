"""Harrell's concordance for rows that have weights."""

from __future__ import annotations

import numpy as np
import pandas as pd

from semifunc.state import Array


def weighted_concordance(response: Array, risks: Array, weights: Array) -> float:
    """Of the pairs in a stratum whose order is known, the share that `risks` rank rightly.

    A pair counts for the product of its weights. `response` has time, event and stratum.
    """
    pairs = right = 0.0
    for rows in pd.Series(weights).groupby(response[:, 2]).indices.values():
        times, died, own_weights = response[rows, 0], response[rows, 1] > 0, weights[rows]
        # An event is compared with later times, and with those censored at its own.
        steps = 2 * np.unique(times, return_inverse=True)[1] + ~died
        ranks = np.unique(risks[rows], return_inverse=True)[1]
        # Two steps first differ in one bit, which is set in the later one. So each pair is met
        # once: at that bit, among the rows that share all the higher bits.
        for bit in range(int(steps.max()).bit_length()):
            blocks, is_later = (steps >> (bit + 1)) * len(rows), (steps >> bit) & 1 == 1
            order = np.argsort((blocks + ranks)[is_later])
            later = (blocks + ranks)[is_later][order]
            totals = np.append(0, np.cumsum(own_weights[is_later][order]))
            asked = died & ~is_later
            start, below, up_to, end = (
                totals[np.searchsorted(later, (blocks + rank)[asked])]
                for rank in (0, ranks, ranks + 1, len(rows))
            )
            pairs += own_weights[asked] @ (end - start)
            right += own_weights[asked] @ ((below + up_to) / 2 - start)  # a tie counts half
    return right / pairs if pairs else np.nan
