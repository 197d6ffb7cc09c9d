"""From the `kernel=` option and its companions to a kernel, for both `f()` and `s()`."""

from __future__ import annotations

from semifunc.errors import SemifuncError
from semifunc.kernels.functions import Custom, Gaussian, Kernel, Matern, Polynomial, ThinPlate
from semifunc.kernels.landmarks import spread_landmarks, typical_distance
from semifunc.state import Array, Function
from semifunc.terms.base import Plan, Settings

_USES = {
    "order": ("spline", "adaptive", "matern"),
    "bandwidth": ("gaussian", "matern"),
    "degree": ("polynomial",),
    "period": ("spline", "adaptive", "gaussian", "matern"),
}


def kernel_name(plan: Plan) -> str:
    kernel = plan.get("kernel", "spline")
    name = "callable" if isinstance(kernel, Function) else kernel
    for option, kernels in _USES.items():
        if option in plan.options and name not in kernels:
            raise SemifuncError(
                f"{option}= has no meaning for the {name} kernel. It goes with "
                f"kernel={' or '.join(map(repr, kernels))}."
            )
    return name


def make_kernel(plan: Plan) -> Kernel:
    match kernel_name(plan):
        case "gaussian":
            return Gaussian(plan.get("bandwidth"))
        case "matern":
            return Matern(plan.get("bandwidth"), plan.get("order", 2))
        case "polynomial":
            return Polynomial(plan.get("degree"))
        case "callable":
            return Custom(plan.get("kernel"))
    return ThinPlate()


def is_untuned(plan: Plan) -> bool:
    return any(
        kernel_name(plan) in _USES[n] and plan.get(n) is None for n in ("bandwidth", "degree")
    )


def kernel_candidates(plan: Plan, placed: Array) -> list[Settings]:
    """Values of the bandwidth or degree to try, for points in the kernel's coordinates."""
    if kernel_name(plan) == "polynomial":
        return [{"degree": degree} for degree in range(1, 7)]
    usual = typical_distance(spread_landmarks(placed, 100))
    return [{"bandwidth": usual * 3.0**power} for power in range(-3, 2)]


def describe_kernel(plan: Plan) -> str:
    name = kernel_name(plan)
    shown = [f"{option} {plan.get(option):.6g}" for option in _USES if plan.get(option) is not None]
    return ", ".join(["thin plate" if name == "spline" and len(plan.inputs) > 1 else name, *shown])
