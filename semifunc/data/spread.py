"""A measure of spread that far values do not move."""

from __future__ import annotations

import numpy as np

from semifunc.state import Array


def robust_spread(values: Array) -> float:
    """The standard deviation of normal values, from their median absolute deviation."""
    deviations = np.abs(values - np.median(values))
    return float(1.4826 * np.median(deviations) or 1.2533 * deviations.mean() or 1.0)
