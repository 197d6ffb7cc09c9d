"""patsy's stateful transforms (`center`, `bs`, ...), with what they learn kept as plain data."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from patsy.builtins import bs, standardize

from semifunc.errors import SemifuncError
from semifunc.internals import learned_state, restore_state, stateful_class
from semifunc.state import Array

MOST_PARAMETRIC_COLUMNS = 2_000


class NotFinite(Exception):
    """The position of a row that a transform cannot take."""


def with_state(function: Any, learned: dict[str, Any], slot: str, learn: bool) -> Any:
    """`function`, made to keep its state in `learned[slot]` if it has any."""
    transform_class = stateful_class(function)
    if transform_class is None:
        return function

    def apply(*args: Any, **keywords: Any) -> Any:
        for values in map(np.asarray, args):  # one infinity would spoil every row
            if values.dtype.kind == "f" and values.ndim and not np.isfinite(values).all():
                raise NotFinite(np.argwhere(~np.isfinite(values))[0, 0])
        transform = transform_class()
        given = inspect.signature(transform.transform).bind(*args, **keywords).arguments
        if learn:
            _check_width(given)
            learned[slot] = _learn(function, transform, args, keywords)
        if function is bs:
            return _bsplines(args[0], learned[slot]["knots"], learned[slot]["degree"])[
                :, 1 - given.get("include_intercept", 0) :
            ]
        restore_state(transform, learned[slot])
        return transform.transform(*args, **keywords)

    return apply


def _check_width(given: dict[str, Any]) -> None:
    """Before patsy spends the time."""
    margins = np.prod([np.shape(part)[-1] for part in given.get("args", ()) if np.ndim(part) > 1])
    width = max(given.get("df") or 0, np.size(given.get("knots", 0)), margins)
    if width > MOST_PARAMETRIC_COLUMNS:
        raise SemifuncError(
            f"This needs {width:,.0f} columns; the limit for a term is "
            f"{MOST_PARAMETRIC_COLUMNS:,}. "
            "Use s(), which chooses its own size."
        )


def _learn(function: Any, transform: Any, args: Any, keywords: Any) -> dict[str, Any]:
    if function is standardize:  # patsy's own learning loops over the rows in Python
        values = np.asarray(args[0], float).reshape(len(args[0]), -1)
        return {"rows": len(values), "mean": values.mean(0), "squares": values.var(0) * len(values)}
    transform.memorize_chunk(*args, **keywords)
    transform.memorize_finish()
    return learned_state(transform)


def _bsplines(values: Any, knots: Array, degree: int) -> Array:
    """As patsy's `bs()`, but continued along straight lines beyond the outer knots."""
    from scipy.interpolate import BSpline

    values = np.ravel(values).astype(float)
    inside = np.clip(values, knots[0], np.nextafter(knots[-1], -np.inf))
    splines = BSpline(knots, np.eye(len(knots) - degree - 1), degree)
    columns, beyond = splines(inside), (values < knots[0]) | (values > knots[-1])
    if degree:
        columns[beyond] += splines(inside[beyond], 1) * (values - inside)[beyond, None]
    return columns
