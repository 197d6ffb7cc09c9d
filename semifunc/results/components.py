"""A term's function with its pointwise or simultaneous band."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from semifunc.errors import SemifuncError
from semifunc.linalg import row_squares
from semifunc.pieces import Banded, dense
from semifunc.results.model import FittedModel
from semifunc.solver.problem import Covariance
from semifunc.state import Array
from semifunc.terms import options
from semifunc.terms.base import Component, show_points
from semifunc.terms.curve_term import LinearCurveTerm

BAND_DRAWS = 10_000


def component(
    fit: FittedModel,
    label: str,
    at: Any,
    deriv: int,
    alpha: float,
    simultaneous: bool,
    conditional: bool = False,
) -> pd.DataFrame:
    number, deriv = fit.effect_number(label), options.whole(0, 4)("deriv", deriv)
    effect, df = fit.design.effects[number], fit.uncertainty.df_of_effect(number)
    critical = fit.critical_value(alpha, np.asarray(df))
    conditional = options.flag("conditional", conditional)
    own = effect.term.component(at, deriv)
    spread = Spread.of(fit, number, own, conditional)
    estimate, errors = spread.estimate, spread.band_errors() * np.sqrt(fit.scale)
    if np.isnan(df):
        errors = np.full(len(errors), np.nan)
    elif simultaneous:
        # Over the term's whole range, so that the band is the same at whichever points it is read.
        if at is not None:
            spread = Spread.of(fit, number, effect.term.component(None, deriv), conditional)
        critical = max(critical, spread.simultaneous_reach(df, alpha))
    lacks_free = effect.term.takes == "curve" and fit.unidentified[effect.free][deriv:].any()
    if lacks_free or fit.unidentified[effect.penalised].any():
        errors = np.full(len(errors), np.inf)
    values = band(estimate, errors, critical)
    arguments = {name + "_" * (name in values): each for name, each in own.arguments.items()}
    columns = arguments | values
    if all(getattr(v, "dtype", None) is np.dtype(float) for v in arguments.values()):  # far quicker
        return pd.DataFrame(np.array(list(columns.values())).T, columns=list(columns), copy=False)
    return pd.DataFrame(columns)


def band(estimate: Array, errors: Array, critical: float) -> dict[str, Array]:
    reach = critical * errors
    return {
        "estimate": estimate,
        "se": errors,
        "lower": estimate - reach,
        "upper": estimate + reach,
    }


def point_coefficients(fit: FittedModel, label: str) -> pd.Series:
    effect = fit.design.effects[fit.effect_number(label)]
    term = effect.term
    if not isinstance(term, LinearCurveTerm):
        raise SemifuncError(f"{effect.label} is not linear in a curve, as f() and proj() are.")
    weights = term.by_point(fit.coefficients[effect.columns])
    points = pd.Index(show_points(term.grid.points, term.grid.axis), name="t")
    return pd.Series(weights, points, name=effect.label)


def _at_chosen_smoothing(fit: FittedModel) -> Covariance:
    """The covariance without the allowance for the choice of smoothing.

    Its root comes first in the whole one, with a column for each coefficient that was estimated.
    The others have rows of zeros, but for an arbitrary level, which follows from the rest.
    """
    whole = fit.uncertainty.covariance
    has_arbitrary_level = fit.design.parametric.has_intercept and not fit.family.has_intercept
    count = whole.root[int(has_arbitrary_level) :].any(axis=1).sum()
    return replace(whole, root=whole.root[:, :count], rougher=whole.root[:, :0], evened=None)


@dataclass
class Spread:
    """Estimates whose covariance, at a scale of one, is `FFᵀ + diag(rest)` and a share of `RRᵀ`."""

    estimate: Array
    factors: Array
    rougher: Array
    rest: Array
    share: float
    """How much of `RRᵀ` a pointwise band takes."""
    evened: Array | None = None
    """What takes the place of `factors` in the width of a band, which is then free of scallops."""

    @classmethod
    def of(cls, fit: FittedModel, number: int, own: Component, conditional: bool = False) -> Spread:
        design, found = fit.design, fit.estimates[number]
        covariance = _at_chosen_smoothing(fit) if conditional else fit.uncertainty.covariance
        effect, rest = design.effects[number], own.omitted * found.prior_variance
        share = fit.uncertainty.pointwise_share
        assert covariance.rougher is not None
        if number == design.eliminated and isinstance(own.columns, Banded):
            assert covariance.levels is not None
            estimate = own.columns @ fit.coefficients[effect.columns]
            factors = own.columns @ covariance.whole_root()[effect.columns]
            rest = rest + own.columns.quadratic_form(covariance.levels)
            return cls(estimate, factors, factors[:, :0], rest, share)
        columns, place = dense(own.columns) - found.shift * own.is_contribution, effect.columns
        if own.is_contribution and number % len(design.ordered[0]) == design.intercept_owner:
            whole = np.tile(fit.parametric_maps[effect.predictor, 0], (len(columns), 1))
            whole[:, place] += columns
            columns, place = whole, slice(design.dense_width)
        parts = fit.coefficients, covariance.root, covariance.rougher
        estimate, factors, rougher = (columns @ part[place] for part in parts)
        is_along_axis = len(own.arguments) == 1 and not effect.term.is_random
        if covariance.evened is None or not is_along_axis:
            return cls(estimate, factors, rougher, rest, share)
        at_chosen = factors[:, : _at_chosen_smoothing(fit).root.shape[1]]
        evened = np.hstack([at_chosen, columns @ covariance.evened[place]])
        return cls(estimate, factors, rougher, rest, share, evened)

    def band_errors(self) -> Array:
        return (self if self.evened is None else replace(self, factors=self.evened)).errors()

    def errors(self, share: float | None = None) -> Array:
        rougher = (self.share if share is None else share) * row_squares(self.rougher)
        return np.sqrt(row_squares(self.factors) + rougher + self.rest)

    def largest_deviation(self, df: float, alpha: float) -> float:
        """A quantile of the largest deviation in standard errors, from seeded draws."""
        errors = self.errors()
        if not errors.any():
            return 0.0
        independent = self.rest > 0.01 * errors**2
        # Smooth functions need no more points than this; independent ones all count.
        kept = np.flatnonzero(errors)[:: 1 if independent.mean() > 0.5 else 1 + len(errors) // 1000]
        factors = np.hstack([self.factors, self.rougher])[kept] / errors[kept, None]
        rest = np.sqrt(self.rest[kept]) / errors[kept]
        vectors, singular, _ = np.linalg.svd(factors, full_matrices=False)
        vectors *= np.sign(np.cos(np.arange(len(vectors)) / 7) @ vectors)  # for the same draws
        root = (vectors * singular)[:, singular > 1e-3 * singular[0]].T.astype(np.float32)
        random, largest = np.random.default_rng(0), []
        for _ in range(BAND_DRAWS // 1000):
            draws = random.standard_normal((1000, len(root)), np.float32) @ root
            if independent.any():
                draws += random.standard_normal(draws.shape, np.float32) * rest
            largest.append(np.abs(draws).max(axis=1) / np.sqrt(random.chisquare(df, 1000) / df))
        return float(np.quantile(np.concatenate(largest), 1 - alpha))

    def simultaneous_reach(self, df: float, alpha: float) -> float:
        """In standard errors. A band can miss in two ways, and the likelier sets its width.

        The function may be rougher everywhere. Or it has a peak, where the estimate moves most with
        the penalty, and where an even band is narrower than that movement asks.
        """
        if self.evened is None:
            return self.largest_deviation(df, alpha)
        even = replace(self, factors=self.evened, evened=None)
        as_smooth = replace(even, rougher=self.rougher[:, :0])
        pinch = np.max(self.errors(1.0) / (even.errors(1.0) + 1e-300))
        return max(
            even.largest_deviation(df, alpha), pinch * as_smooth.largest_deviation(df, alpha)
        )
