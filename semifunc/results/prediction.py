"""Predictions for new rows. Each row gets the same answer in any batch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from semifunc.data.frames import align_to_rows, as_frame, is_dask
from semifunc.data.numbers import to_floats
from semifunc.errors import SemifuncError, checks_keywords, warn
from semifunc.fitting.passes import prepared_blocks
from semifunc.formula.reader import COUNT, Block, Rows
from semifunc.results.fit import Fit
from semifunc.state import Array

PerBlock = Callable[[Fit, Block], Array]


def over_rows(fit: Fit, compute: PerBlock, width: int, rows: Rows) -> Array:
    """`compute` for the complete rows, as a matrix."""
    parts = [
        compute(fit, block).reshape(block[COUNT], width)
        for block in prepared_blocks(fit.design, rows)
    ]
    return parts[0] if len(parts) == 1 else np.concatenate([np.zeros((0, width)), *parts])


def over_new(fit: Fit, compute: PerBlock, width: int, frame: pd.DataFrame) -> Array:
    """`compute` for every row of the frame, with NaN for the incomplete ones."""
    rows = fit.design.reader.read(frame)
    if len(rows):
        beyond = dict.fromkeys(
            line for term in fit.design.terms for line in term.outside_range(rows.values)
        )
        if beyond:
            warn(" ".join([*beyond, "Those predictions are extrapolations."]))
    return rows.spread(over_rows(fit, compute, width, rows))


def as_table(fit: Fit, compute: PerBlock, columns: list[str] | None, new: Any) -> Any:
    """A DataFrame, or without `columns` a Series, with the index of `new`. Lazy for Dask."""
    if is_dask(new):
        meta: Any = pd.Series(index=new._meta.index, dtype=float)
        if columns is not None:
            meta = pd.DataFrame(columns=columns, index=meta.index, dtype=float)
        return new.map_partitions(_Partition(fit, compute, columns, meta), meta=meta)
    frame = as_frame(new)
    if columns is None:
        return pd.Series(over_new(fit, compute, 1, frame)[:, 0], index=frame.index, copy=False)
    return pd.DataFrame(
        over_new(fit, compute, len(columns), frame), index=frame.index, columns=columns
    )


@dataclass
class _Partition:
    fit: Fit
    compute: PerBlock
    columns: list[str] | None
    empty: Any

    def __call__(self, frame: pd.DataFrame) -> Any:
        return as_table(self.fit, self.compute, self.columns, frame) if len(frame) else self.empty


def means(fit: Fit, block: Block) -> Array:
    return fit.family.mean(fit.design.predictor(block, fit.coefficients))


def term_labels(fit: Fit) -> list[str]:
    design = fit.design
    ordinary = dict.fromkeys(product.label for product in design.parametric.products)
    offsets = [f"offset({design.reader.scalars[key].name})" for key in design.offsets]
    return [*list(ordinary)[design.intercept_owner is not None :], *fit.labels, *offsets]


def contributions(fit: Fit, block: Block) -> Array:
    """Each term's part of the linear predictor, in the order of `term_labels`."""
    design = fit.design
    products = design.parametric.plain_columns(block, block[COUNT]) * fit.parametric_coefficients
    ordinary: dict[str, Array] = {}
    for product in design.parametric.products:
        own = products[:, product.start : product.stop].sum(axis=1)
        ordinary[product.label] = ordinary.get(product.label, 0) + own
    terms = []
    for term, part, shift in zip(design.terms, design.slices, fit.shifts):
        factors = term.multiplier(block)
        shed = shift @ fit.coefficients[part] * (1.0 if factors is None else factors)
        terms.append(term.value(block, fit.coefficients[part]) - shed)
    if design.intercept_owner is not None:
        terms[design.intercept_owner] += ordinary.pop("Intercept")
    return np.column_stack([*ordinary.values(), *terms, *(block[key] for key in design.offsets)])


def predictor_and_error(fit: Fit, block: Block) -> Array:
    design = fit.design
    variances = fit.row_variance(design.pieces(block))
    for term, penalty in zip(design.terms, fit.penalties):
        variances += term.leftover(block) / penalty
    errors = np.sqrt(variances * fit.statistics.scale)
    return np.column_stack([design.predictor(block, fit.coefficients), errors])


def novelty_labels(fit: Fit) -> dict[str, str]:
    """For each way that a curve is read: the curve's name, or its first term's if that is taken."""
    names = [curve.name for curve in fit.design.reader.curves.values()]
    return {
        key: name
        if names.count(name) == 1
        else next(t.label for t in fit.design.terms if key in t.inputs)
        for key, name in zip(fit.design.reader.curves, names)
    }


def novelties(fit: Fit, block: Block) -> Array:
    return np.column_stack([space.novelty(block[key]) for key, space in fit.design.spaces.items()])


def observation_weights(weights: Any, frame: pd.DataFrame) -> Array:
    if weights is None or np.isscalar(weights) and not isinstance(weights, str):
        weights = np.full(len(frame), 1.0 if weights is None else weights)
    numbers = to_floats(align_to_rows(weights, frame, "weights"), "weights")
    if (numbers <= 0).any():
        raise SemifuncError("The weights of new observations must be positive.")
    return numbers


@checks_keywords
class Prediction:
    """Predicted means with their uncertainty, as `get_prediction` returns them.

    Attributes
    ----------
    predicted_mean, se_mean : ndarray
        The means and their standard errors, on the scale of the response.
    """

    def __init__(self, fit: Fit, values: Array, index: pd.Index, weights: Array) -> None:
        self._fit, self._index, self._weights = fit, index, weights
        self._predictor, self._error = values.T
        self.predicted_mean = fit.family.mean(self._predictor)
        self.se_mean = self._error * np.abs(fit.family.slope(self._predictor))

    def __repr__(self) -> str:
        return f"<Prediction for {len(self._index)} rows: see summary_frame()>"

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """Lower and upper limits for the mean, or with `obs` for a new observation."""
        family, reach = self._fit.family, self._fit.critical_value(alpha) * np.array([-1, 1])
        if not obs:
            return np.sort(family.mean(self._predictor[:, None] + self._error[:, None] * reach))
        mean = self.predicted_mean
        variance = (
            self._fit.statistics.scale * family.variance(mean) / self._weights + self.se_mean**2
        )
        if family.name == "Gaussian":
            return mean[:, None] + np.sqrt(variance)[:, None] * reach
        with np.errstate(all="ignore"):
            levels = special.ndtr(reach)
            return np.column_stack(
                [family.quantile(p, mean, variance, self._weights) for p in levels]
            )

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The columns `mean`, `mean_se`, `mean_ci_lower`, ... `obs_ci_upper`."""
        values = [
            self.predicted_mean,
            self.se_mean,
            self.conf_int(False, alpha),
            self.conf_int(True, alpha),
        ]
        columns = [
            "mean",
            "mean_se",
            "mean_ci_lower",
            "mean_ci_upper",
            "obs_ci_lower",
            "obs_ci_upper",
        ]
        return pd.DataFrame(np.column_stack(values), index=self._index, columns=columns)
