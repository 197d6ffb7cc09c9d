"""Regression on curves: `sflm("y ~ f(curve) + s(z)", data)`."""

import importlib
from types import ModuleType

from semifunc import datasets, families
from semifunc.averaging.auto import auto
from semifunc.averaging.average import average
from semifunc.data.constructors import curves, curves_from_long
from semifunc.data.curve import Curve
from semifunc.data.curve_array import CurveArray, CurveDtype
from semifunc.errors import SemifuncError, SemifuncWarning
from semifunc.fitted import SFLMResults
from semifunc.loading import load
from semifunc.model import SFLM, sflm
from semifunc.notes import Note
from semifunc.validation import compare, cross_validate

__version__ = "0.2.0"
__all__ = [
    "SFLM",
    "Curve",
    "CurveArray",
    "CurveDtype",
    "Note",
    "SFLMResults",
    "SemifuncError",
    "SemifuncWarning",
    "auto",
    "average",
    "compare",
    "cross_validate",
    "curves",
    "curves_from_long",
    "datasets",
    "families",
    "load",
    "sflm",
]


def __getattr__(name: str) -> ModuleType:
    """`semifunc.sklearn` loads on first use, since it needs an extra."""
    if name != "sklearn":
        raise AttributeError(f"module 'semifunc' has no attribute {name!r}")
    return importlib.import_module("semifunc.sklearn")
