"""Terms: frozen maps from rows to free and penalised columns."""

from semifunc.terms import (
    curve_smooth,
    curve_surface,
    functional,
    projection,
    random,
    serial,
    smooth,
    tensor,
)

__all__ = [
    "curve_smooth",
    "curve_surface",
    "functional",
    "projection",
    "random",
    "serial",
    "smooth",
    "tensor",
]
