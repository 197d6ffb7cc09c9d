"""From the `kernel=` option and its companions to a kernel, for both `f()` and `s()`."""

from __future__ import annotations

from semifunc.errors import SemifuncError
from semifunc.kernels.functions import Custom, Gaussian, Kernel, Matern, Polynomial, ThinPlate
from semifunc.kernels.landmarks import spread_landmarks, typical_distance
from semifunc.state import Array, Function
from semifunc.terms.base import Settings, TermSpec

_USES = {
    "order": ("spline", "adaptive", "matern"),
    "bandwidth": ("gaussian", "matern"),
    "degree": ("polynomial",),
    "period": ("spline", "adaptive", "gaussian", "matern"),
}


def kernel_name(spec: TermSpec) -> str:
    kernel = spec.get("kernel", "spline")
    name = "callable" if isinstance(kernel, Function) else kernel
    for option, kernels in _USES.items():
        if option in spec.options and name not in kernels:
            raise SemifuncError(
                f"{option}= has no meaning for the {name} kernel. It goes with "
                f"kernel={' or '.join(map(repr, kernels))}."
            )
    return name


def make_kernel(spec: TermSpec) -> Kernel:
    match kernel_name(spec):
        case "gaussian":
            return Gaussian(spec.get("bandwidth"))
        case "matern":
            return Matern(spec.get("bandwidth"), spec.get("order", 2))
        case "polynomial":
            return Polynomial(spec.get("degree"))
        case "callable":
            return Custom(spec.get("kernel"))
    return ThinPlate()


def is_untuned(spec: TermSpec) -> bool:
    return any(
        kernel_name(spec) in _USES[n] and spec.get(n) is None for n in ("bandwidth", "degree")
    )


def kernel_candidates(spec: TermSpec, placed: Array) -> list[Settings]:
    """Values of the bandwidth or degree to try, for points in the kernel's coordinates."""
    if kernel_name(spec) == "polynomial":
        return [{"degree": degree} for degree in range(1, 7)]
    usual = typical_distance(spread_landmarks(placed, 100))
    return [{"bandwidth": usual * 3.0**power} for power in range(-3, 2)]


def describe_kernel(spec: TermSpec) -> str:
    name = kernel_name(spec)
    shown = [f"{option} {spec.get(option):.6g}" for option in _USES if spec.get(option) is not None]
    return ", ".join(["thin plate" if name == "spline" and len(spec.inputs) > 1 else name, *shown])
