"""Newton's method within bounds, for the few log parameters of a penalty."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np
from scipy.linalg import lapack

from semifunc import progress
from semifunc.state import Array

LONGEST_STEP = 4.0


class Point(Protocol):
    position: Array
    value: float

    def derivatives(self) -> tuple[Array, Array]: ...


P = TypeVar("P", bound=Point)


def minimise(
    at: Callable[[Array], P],
    point: P,
    lower: Array,
    upper: Array,
    tolerance: float,
    steps: int = 80,
) -> tuple[P, Array, bool]:
    """The last point evaluated, the estimate of the minimum beside it, and whether it converged."""
    previous = np.zeros(len(lower))
    for _ in range(steps):
        progress.advance()
        position = point.position
        gradient, hessian = point.derivatives()
        moving = np.where(gradient > 0, position > lower, position < upper)
        gradient = gradient * moving
        values, vectors, _ = lapack.dsyev(hessian * moving * moving[:, None])
        step = vectors @ ((-gradient @ vectors) / np.maximum(np.abs(values), 1e-10))
        gain = -gradient @ step
        if gain < tolerance:
            return point, np.clip(position + step * (np.abs(step) < 0.1), lower, upper), True
        # Where a term fades out the criterion is exponential, and plain steps stay at length one.
        hurried = np.where((np.abs(step) > 0.6) & (step * previous > 0.36), 2 * previous, step)
        step = step * min(1.0, LONGEST_STEP / np.abs(step).max())
        trials = [step / 3**cut for cut in range(9)]
        if gain < 1 and np.abs(hurried - step).max() > 0.1:
            trials.insert(0, np.clip(hurried, -LONGEST_STEP, 2 * LONGEST_STEP))
        for previous in trials:
            trial = at(np.minimum(np.maximum(position + previous, lower), upper))
            if trial.value < point.value:
                break
        else:  # rounding errors are larger than what is left to gain
            return point, position, bool(gain < 0.05)
        point = trial
    return point, point.position, False
