"""The options of terms: a check for each, and the kernel that they name together."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from semifunc.data.arrays import as_vector
from semifunc.errors import SemifuncError, check_choice, check_whole
from semifunc.kernels.functions import Custom, Gaussian, Kernel, Matern, Polynomial, ThinPlate
from semifunc.kernels.landmarks import spread_landmarks, typical_distance
from semifunc.state import Array, Function
from semifunc.transforms.gaps import GapRule

Settings = dict[str, Any]
Check = Callable[[str, Any], Any]
"""From an option's name and value to the value in its plain type, or an error."""
KERNELS = ("spline", "gaussian", "matern", "polynomial", "adaptive")


def anything(name: str, value: Any) -> Any:
    return value


def vector(name: str, value: Any) -> Any:
    return as_vector(value)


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
    "grid": vector,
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


_USES = {
    "order": ("spline", "adaptive", "matern"),
    "bandwidth": ("gaussian", "matern"),
    "degree": ("polynomial",),
    "period": ("spline", "adaptive", "gaussian", "matern"),
}


def kernel_name(settings: Settings) -> str:
    kernel = settings.get("kernel", "spline")
    name = "callable" if isinstance(kernel, Function) else kernel
    for option, kernels in _USES.items():
        if option in settings and name not in kernels:
            raise SemifuncError(
                f"{option}= has no meaning for the {name} kernel. It goes with "
                f"kernel={' or '.join(map(repr, kernels))}."
            )
    return name


def make_kernel(settings: Settings) -> Kernel:
    match kernel_name(settings):
        case "gaussian":
            return Gaussian(settings["bandwidth"])
        case "matern":
            return Matern(settings["bandwidth"], settings.get("order", 2))
        case "polynomial":
            return Polynomial(settings["degree"])
        case "callable":
            return Custom(settings["kernel"])
    return ThinPlate()


def kernel_candidates(settings: Settings, placed: Callable[[], Array]) -> list[Settings]:
    """Values to try for a bandwidth or degree that is left out, given points as the kernel sees."""
    name = kernel_name(settings)
    if name in _USES["degree"] and "degree" not in settings:
        return [{"degree": degree} for degree in range(1, 7)]
    if name in _USES["bandwidth"] and "bandwidth" not in settings:
        usual = typical_distance(spread_landmarks(placed(), 100))
        return [{"bandwidth": usual * 3.0**power} for power in range(-3, 2)]
    return []


def describe_kernel(settings: Settings, dimensions: int = 1) -> str:
    name = kernel_name(settings)
    shown = [f"{option} {settings[option]:.6g}" for option in _USES if option in settings]
    return ", ".join(["thin plate" if name == "spline" and dimensions > 1 else name, *shown])
