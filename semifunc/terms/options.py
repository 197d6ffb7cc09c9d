"""Checks of option values. Each returns the value in its plain type, or raises."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from semifunc.errors import SemifuncError, check_choice, check_whole
from semifunc.state import Function
from semifunc.transforms.gaps import GapRule

Check = Callable[[str, Any], Any]
KERNELS = ("spline", "gaussian", "matern", "polynomial", "adaptive")


def anything(name: str, value: Any) -> Any:
    return value


def text(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise SemifuncError(f"{name} must be text, not {value!r}.")
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise SemifuncError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise SemifuncError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def whole(low: int, high: int) -> Check:
    return partial(check_whole, low=low, high=high)


def one_of(*choices: str) -> Check:
    def check(name: str, value: Any) -> str:
        check_choice(name, value, choices)
        return value

    return check


def multiplier(name: str, value: Any) -> float:
    return 0.0 if isinstance(value, Real) and value == 0 else positive(name, value)


def rank(name: str, value: Any) -> int | str:
    if isinstance(value, str):
        return one_of("full")(name, value)
    return whole(1, 1_000_000)(name, value)


def kernel(name: str, value: Any) -> Any:
    return value if isinstance(value, Function) else one_of(*KERNELS)(name, value)


CURVE: dict[str, Check] = {
    "grid": anything,
    "domain": anything,
    "deriv": whole(0, 4),
    "gaps": one_of(*GapRule.kinds),
}
PENALISED: dict[str, Check] = {"lam": multiplier, "rank": rank, "by": anything}
KERNEL: dict[str, Check] = {
    "kernel": kernel,
    "order": whole(1, 3),
    "bandwidth": positive,
    "degree": whole(1, 10),
    "period": positive,
}
