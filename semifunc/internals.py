"""The one module that touches other libraries' private parts."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import patsy.builtins

Categorical: Any = type(patsy.builtins.C([]))
"""What patsy's `C()` returns, with `data`, `contrast` and `levels`."""

# What patsy's transforms learn, by the name that a model file gives it.
_LEARNED = {
    "sum": "_sum",
    "count": "_count",
    "rows": "current_n",
    "mean": "current_mean",
    "squares": "current_M2",
    "degree": "_degree",
    "knots": "_all_knots",
    "constraints": "_constraints",
}


def stateful_class(function: Any) -> Any:
    """The class behind one of patsy's stateful transforms, or None for other functions."""
    return getattr(function, "__patsy_stateful_transform__", None)


def learned_state(transform: Any) -> dict[str, Any]:
    state = vars(transform)
    if _is_patsys(transform):
        state = {name: state[field] for name, field in _LEARNED.items() if field in state}
    return {
        name: value.astype(float) if getattr(value, "dtype", None) == np.longdouble else value
        for name, value in state.items()
    }


def restore_state(transform: Any, state: dict[str, Any]) -> None:
    names = _LEARNED if _is_patsys(transform) else {}
    vars(transform).update({names.get(name, name): value for name, value in state.items()})


def _is_patsys(transform: Any) -> bool:
    return type(transform).__module__.startswith("patsy.")


def column_blocks(frame: pd.DataFrame) -> tuple[Any, np.ndarray, np.ndarray] | None:
    """A frame's blocks, and each column's block and row in it. None if pandas has changed.

    The public ways to select columns either copy them all or cost tens of microseconds for each.
    """
    try:
        return frame._mgr.blocks, frame._mgr.blknos, frame._mgr.blklocs
    except AttributeError:
        return None
