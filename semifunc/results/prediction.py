"""Predictions for new rows. Each row gets the same answer in any batch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from semifunc.data.frames import align_to_rows, as_frame, get_column, has_column, is_dask
from semifunc.data.numbers import to_floats
from semifunc.errors import SemifuncError, checks_keywords, warn
from semifunc.fitting.passes import treated_blocks
from semifunc.formula.reader import COUNT, RESPONSE, SECOND_RESPONSE, Block, Reader, Rows
from semifunc.pieces import Banded
from semifunc.results.model import FittedModel
from semifunc.results.uncertainty import filling_variance
from semifunc.state import Array

PerBlock = Callable[[FittedModel, Block], Array]
_MEAN_COLUMNS = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]


def over_rows(fit: FittedModel, compute: PerBlock, rows: Rows) -> Array:
    """`compute` for the complete rows, of which there are some, as a matrix."""
    blocks = treated_blocks(fit.design, rows)
    parts = [compute(fit, block).reshape(block[COUNT], -1) for block in blocks]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def over_new(fit: FittedModel, compute: PerBlock, width: int, frame: pd.DataFrame) -> Array:
    """`compute` for every row of the frame, with NaN for the incomplete ones."""
    rows = fit.design.reader.read(frame)
    if not len(rows):
        return np.full((len(frame), width), np.nan)
    terms = (effect.term for effect in fit.design.effects)
    if beyond := dict.fromkeys(line for term in terms for line in term.outside_range(rows.values)):
        warn(" ".join([*beyond, "Those predictions are extrapolations."]))
    return rows.spread(over_rows(fit, compute, rows))


def as_table(fit: FittedModel, compute: PerBlock, columns: list[str] | None, new: Any) -> Any:
    """A DataFrame, or without `columns` a Series, with the index of `new`. Lazy for Dask."""
    if is_dask(new):
        meta = (None, float) if columns is None else dict.fromkeys(columns, float)
        bare = replace(fit, pending_uncertainty=None)  # type: ignore[arg-type]  # it holds the table
        return new.map_partitions(_Partition(bare, compute, columns), meta=meta)
    frame = as_frame(new)
    values = over_new(fit, compute, len(columns or [0]), frame)
    if columns is None:
        return pd.Series(values[:, 0], index=frame.index, copy=False)
    return pd.DataFrame(values, frame.index, columns)


@dataclass
class _Partition:
    fit: FittedModel
    compute: PerBlock
    columns: list[str] | None

    def __call__(self, frame: pd.DataFrame) -> Any:
        if len(frame):
            return as_table(self.fit, self.compute, self.columns, frame)
        empty = pd.DataFrame(index=frame.index, columns=self.columns or [""], dtype=float)
        return empty if self.columns else empty.iloc[:, 0].rename(None)


def under(fit: FittedModel, compute: PerBlock, _: FittedModel, block: Block) -> Array:
    """`compute` under this model, whichever is passed over the rows."""
    return compute(fit, block)


def means(fit: FittedModel, block: Block) -> Array:
    return fit.family.mean(fit.predictor(block))


def term_labels(fit: FittedModel) -> list[str]:
    design = fit.design
    ordinary = dict.fromkeys(product.label for product in design.parametric.products)
    offsets = [f"offset({design.reader.scalars[key].name})" for key in design.offsets]
    labels = list(ordinary)[design.intercept_owner is not None :]
    return [
        label
        for number, suffix in enumerate(design.predictors)
        for label in [*(name + suffix for name in labels), *_labels_in(fit, number)]
    ] + offsets


def _labels_in(fit: FittedModel, predictor: int) -> list[str]:
    return [effect.label for effect in fit.design.effects if effect.predictor == predictor]


def contributions(fit: FittedModel, block: Block) -> Array:
    """Each term's part of its linear predictor, in the order of `term_labels`."""
    design, parts = fit.design, []
    plain = design.parametric.plain_columns(block, block[COUNT])
    by_predictor = fit.parametric_maps @ fit.coefficients[: design.dense_width]
    for number, coefficients in enumerate(by_predictor):
        ordinary: dict[str, Array] = {}
        for product in design.parametric.products:
            own = slice(product.start, product.stop)
            part = plain[:, own] @ coefficients[own]
            ordinary[product.label] = ordinary.get(product.label, 0) + part
        terms = [
            effect.value(block, fit.coefficients)
            - found.shift @ fit.coefficients[effect.columns] * effect.multiplier(block)
            for effect, found in zip(design.effects, fit.estimates)
            if effect.predictor == number
        ]
        if design.intercept_owner is not None:
            terms[design.intercept_owner] += ordinary.pop("Intercept")
        parts += [*ordinary.values(), *terms]
    return np.column_stack([*parts, *(block[key] for key in design.offsets)])


def row_factors(
    fit: FittedModel, block: Block, predictor: int = 0, rougher_share: float = 0.0
) -> Array:
    """A root of the covariance of the rows' linear predictors, but for eliminated levels' own."""
    covariance, pieces = fit.uncertainty.covariance, fit.design.pieces(block)
    root = covariance.whole_root()
    if rougher_share and covariance.rougher is not None:
        rougher = np.pad(covariance.rougher, ((0, len(root) - len(covariance.rougher)), (0, 0)))
        root = np.hstack([root, rougher * rougher_share**0.5])
    parts = fit.design.expand(root, predictor)
    return np.sqrt(fit.scale) * sum(piece @ part for piece, part in zip(pieces, parts))


def level_variance(fit: FittedModel, block: Block) -> Array | float:
    """What eliminated levels add to that."""
    design, levels = fit.design, fit.uncertainty.covariance.levels
    if design.eliminated is None or levels is None:
        return 0.0
    raw = design.effects[design.eliminated].raw(block)
    return raw.quadratic_form(levels) * fit.scale if isinstance(raw, Banded) else 0.0


def chances_and_errors(fit: FittedModel, block: Block) -> Array:
    """Each class's probability, and then their standard errors, by the delta method."""
    family, count, nudge = fit.family, block[COUNT], 1e-5
    predictor = fit.predictor(block)
    chances, factors, rest = family.mean(predictor), 0.0, 0.0
    for number, step in enumerate(nudge * np.eye(family.n_predictors)):
        slopes = (family.mean(predictor + step) - chances) / nudge
        factors = factors + slopes[:, :, None] * row_factors(fit, block, number)[:, None]
        own = unmodelled_variance(fit, block, number) + level_variance(fit, block)
        rest = rest + slopes**2 * own[:, None]
    root = fit.uncertainty.covariance.root[fit.design.shape_columns]
    for row, step in zip(root, nudge * np.eye(len(root))):
        slopes = (family.with_shape(family.shape + step).mean(predictor) - chances) / nudge
        factors = factors + slopes[:, :, None] * row
    errors = np.sqrt(np.sum(np.square(factors), axis=2) + rest)
    return np.hstack([chances, errors.reshape(count, -1)])


def unmodelled_variance(fit: FittedModel, block: Block, predictor: int = 0) -> Array:
    """What the coefficients' covariance lacks: directions without a column, and filled gaps."""
    variances = filling_variance(fit.design, fit.coefficients, block, predictor)
    for effect, found in zip(fit.design.effects, fit.estimates):
        if effect.predictor == predictor:
            variances += effect.omitted(block) * (found.prior_variance * fit.scale)
    return variances


def predictor_and_errors(fit: FittedModel, block: Block) -> Array:
    """The linear predictors, the first one's error, and that with what random terms add to it."""
    design, pieces = fit.design, fit.design.pieces(block)
    raws, modelled = dict(zip(design.ordered[0], pieces[1:])), fit.row_variance(pieces)
    variances, noise = modelled.copy(), np.zeros(block[COUNT])
    for effect, found in zip(design.effects[: len(raws)], fit.estimates):
        unit = max(found.prior_variance, 1e-100)
        variances += (
            effect.omitted(block, 1e-4 * modelled / unit, raws[effect]) * found.prior_variance
        )
        noise += effect.term.noise(block) * effect.multiplier(block) ** 2 * found.prior_variance
    variances = variances * fit.scale + filling_variance(design, fit.coefficients, block)
    errors = np.sqrt([variances, variances + noise * fit.scale])
    return np.column_stack([fit.predictor(block, pieces), *errors])


def novelty_labels(fit: FittedModel) -> dict[str, str]:
    """For each way that a curve is read: the curve's name, or its first term's if that is taken."""
    names = [curve.name for curve in fit.design.reader.curves.values()]
    labels = {}
    for key, name in zip(fit.design.reader.curves, names):
        effect = next(effect for effect in fit.design.effects if key in effect.term.inputs)
        place = effect.term.inputs.index(key)
        labels[key] = name if names.count(name) == 1 else effect.label + f"[{place}]" * (place > 0)
    return labels


def novelties(fit: FittedModel, block: Block) -> Array:
    treatments = fit.design.treatments.items()
    return np.column_stack([own.novelty.of_new(block[key]) for key, own in treatments])


def training_novelties(fit: FittedModel, block: Block) -> Array:
    treatments = fit.design.treatments.items()
    return np.column_stack([own.novelty.of_training(block[key]) for key, own in treatments])


def observation_weights(weights: Any, frame: pd.DataFrame) -> Array:
    """From `weights=`: a number, a column's name or an array."""
    if np.isscalar(weights) and not isinstance(weights, str):
        weights = np.full(len(frame), weights)
    numbers = to_floats(align_to_rows(weights, frame, "weights"), "weights")
    if (numbers <= 0).any():
        raise SemifuncError("The weights of new observations must be positive.")
    return numbers


def weights_in(fit: FittedModel, frame: pd.DataFrame) -> Array | None:
    """New rows' weights, from the column that the fit's came from. None if they are unknown."""
    name = fit.design.reader.weights_column
    if (
        name is None
        and fit.family.weights_are_trials
        and SECOND_RESPONSE in fit.design.reader.scalars
    ):
        return _trials_in(fit.design.reader, frame)
    if name is None or fit.family.weights_count_rows:  # a new observation is one row
        return np.ones(len(frame))
    if not name or not has_column(frame, name):
        return None
    return column_of_weights(frame, name)


def column_of_weights(frame: pd.DataFrame, name: str) -> Array:
    numbers = to_floats(get_column(frame, name), name)
    if (numbers < 0).any():
        raise SemifuncError(f"The weights of new observations, {name!r}, must not be negative.")
    return np.where(numbers > 0, numbers, np.nan)  # the fit would have dropped such a row


def _trials_in(reader: Reader, frame: pd.DataFrame) -> Array:
    """After `cbind()`: the new rows' successes and failures together, or one trial without them."""
    counts = Reader({key: reader.scalars[key] for key in (RESPONSE, SECOND_RESPONSE)}, {})
    names = [name for variable in counts.scalars.values() for name in variable.expression.columns]
    if not all(has_column(frame, name) for name in names):
        return np.ones(len(frame))
    rows = counts.evaluate(counts.screen(frame))
    return np.fmax(rows.spread(1.0 * rows.values[RESPONSE] + rows.values[SECOND_RESPONSE]), 1.0)


@checks_keywords
class Prediction:
    """Predicted means with their uncertainty, as `get_prediction` returns them.

    Attributes
    ----------
    predicted_mean, se_mean : ndarray
        The means and their standard errors, on the scale of the response.
    """

    def __init__(
        self, fit: FittedModel, values: Array, index: pd.Index, weights: Array | None
    ) -> None:
        self._fit, self._index, self._weights = fit, index, weights
        self._error, self._whole_error = values.T[-2:]
        self._predictor = values[:, 0] if values.shape[1] == 3 else values[:, :-2]
        self._first = values[:, :1]
        self.predicted_mean = fit.family.mean(self._predictor)
        self.se_mean = self._error * np.abs(fit.family.slope(self._predictor))

    def __repr__(self) -> str:
        return f"<Prediction for {len(self._index)} rows: see summary_frame()>"

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Array:
        """Lower and upper limits for the mean, or with `obs` for a new observation."""
        family, reach = self._fit.family, self._fit.critical_value(alpha) * np.array([-1, 1])
        if not obs:
            return np.sort(family.link.inverse(self._first + self._error[:, None] * reach))
        noise, name = self._fit.uncertainty.noise, self._fit.design.reader.weights_column
        weights = np.ones(len(self._index)) if self._weights is None else self._weights
        if self._weights is None and name and family.models_mean and not family.is_discrete:
            warn(
                f"The new rows lack the fit's weights, {name!r}, so the limits for observations "
                "are those of a weight of 1. Add the column, or give weights=."
            )
        error = self._fit.with_random_parts(self._error, self._whole_error, weights)
        limits = family.interval(self._predictor, error, reach, noise, weights)
        return np.where(np.isnan(weights)[:, None], np.nan, limits)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The columns `mean`, `mean_se`, `mean_ci_lower`, ... `obs_ci_upper`."""
        limits = self.conf_int(False, alpha), self.conf_int(True, alpha)
        values = np.column_stack([self.predicted_mean, self.se_mean, *limits])
        return pd.DataFrame(values, self._index, [*_MEAN_COLUMNS, "obs_ci_lower", "obs_ci_upper"])


@checks_keywords
class ClassPrediction:
    """The same for classes. `predicted_mean` and `se_mean` have a column for each."""

    def __init__(
        self, fit: FittedModel, values: Array, index: pd.Index, weights: Array | None
    ) -> None:
        self._fit, self._index = fit, index
        self.predicted_mean, self.se_mean = np.hsplit(values, 2)

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Limits that are symmetric in the log odds, as rows × classes × 2."""
        chances = np.clip(self.predicted_mean, 1e-15, 1 - 1e-15)[:, :, None]
        reach = self._fit.critical_value(alpha) * np.array([-1, 1]) / (chances * (1 - chances))
        return special.expit(special.logit(chances) + reach * self.se_mean[:, :, None])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The columns `mean`, `mean_se`, `mean_ci_lower` and `mean_ci_upper`, each by class."""
        parts = self.predicted_mean, self.se_mean, *np.moveaxis(self.conf_int(alpha), 2, 0)
        columns = pd.MultiIndex.from_product([_MEAN_COLUMNS, self._fit.family.outputs or []])
        return pd.DataFrame(np.hstack(parts), self._index, columns)
