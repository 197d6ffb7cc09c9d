"""What the fit and the results ask of a response distribution.

A new family gives its `name`, `log_likelihoods` and `derivatives`, and usually `valid`, `variance`
and `quantile`. The rest has defaults, which follow from those. With several `predictor_labels`, a
predictor has a column for each, of which the first is by default that of the mean.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from itertools import combinations
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import special

from semifunc.errors import SemifuncError, check_choice
from semifunc.families.links import Link
from semifunc.families.measures import number_measures
from semifunc.formula.reader import RESPONSE, WEIGHTS, Block
from semifunc.pieces import Piece
from semifunc.state import Array, stored

_NUDGE = 1e-4


@dataclass
class Response:
    """What a family may learn of its response before the fit."""

    name: str
    levels: list[Any]
    low: float
    high: float
    mean: float
    sample: Block
    weights: Array | None
    """The sample's, without any sampling weights."""
    second: tuple[float, float] | None = None
    """The range of the second column, in a response such as `Surv(time, event)`."""
    second_total: float = 0.0


class NullModel(NamedTuple):
    """What a model keeps when its terms are taken away."""

    offset: Any
    weights: Array
    has_constant: bool
    fitted: Array
    """The whole model's linear predictors."""


@dataclass
class Expansion:
    """A block's log likelihood to second order. `information` is minus its (expected) Hessian."""

    loss: float
    """-2 log likelihood at a scale of one, but for terms that no parameter changes."""
    scores: Array
    information: Array
    """For each row: a number, or a matrix if there are several linear predictors."""
    shape_scores: Array | None = None
    shape_information: Array | None = None
    shape_cross: Array | None = None
    """For each row, between its predictor and each shape parameter. None if that averages zero."""
    spreads: Array | None = None
    """The scores' standard deviations, where they are known and are not `information`'s root."""
    coupling: Callable[[list[Piece]], Array] | None = None
    """If rows are not independent: from pieces of `X` to what the information lacks of `XᵀWX`."""
    centre: Callable[[Array], tuple[Array, Array]] | None = None
    """And from `X` to each row as it departs from the others, and to what its score then lacks."""


@stored("family", "link shape weight_unit")
@dataclass(eq=False, kw_only=True)
class Family(ABC):
    name: ClassVar[str]
    """Its name for `family=`."""
    title: ClassVar[str] = ""
    kinds: ClassVar[dict[str, type[Family]]] = {}
    default_link: ClassVar[str] = "Identity"
    """As statsmodels names it, such as "Log" or "Logit"."""
    default_method: ClassVar[str] = "reml"
    response_role: ClassVar[str] = "number"
    wanted: ClassVar[str] = "numbers"
    """The responses that `valid` allows, in words."""
    shape_bounds: ClassVar[dict[str, tuple[float, float]]] = {}
    """The shape parameters by name, with bounds on the scale on which they are estimated."""
    measures_spread: ClassVar[bool] = False
    """Whether the deviance is a sum of squares, so that the share explained is R²."""
    is_discrete: ClassVar[bool] = False
    """Whether single responses are so coarse that only their averages show a fit."""
    models_mean: ClassVar[bool] = True
    """Whether `mean` is the response's expectation, and not a quantile or a hazard."""
    weights_are_trials: ClassVar[bool] = False
    weights_count_rows: ClassVar[bool] = False
    """Whether a weight of two is two rows, since no scale could take up the weights' unit."""
    options: ClassVar[tuple[str, ...]] = ("link",)
    """Which of the fields that our families have a user may choose. The fit sets the others."""
    deviance_compares: ClassVar[bool] = False
    """Whether two fits' deviances differ by twice their log likelihood ratio, times the scale."""
    needs_order: ClassVar[bool] = False
    """Whether the order of the response's classes matters."""
    is_rowwise: ClassVar[bool] = True
    """Whether the likelihood is a product over the rows."""
    has_intercept: ClassVar[bool] = True
    response_call: ClassVar[str] = ""
    """The call by which a formula gives it a response of two columns."""
    response_columns: ClassVar[list[str]] = []
    """Their names, if they stay two, and are not made into one number."""
    risk_sets: ClassVar[Any] = None
    """For times of events: from a response and a predictor to who is at risk when."""
    predictor_name: ClassVar[str] = ""
    ratio_name: ClassVar[str] = ""
    """Where reports name the linear predictor, and show the exponential of a coefficient."""
    diagnostics: ClassVar[str] = "mean"
    """Which panels suit it: "mean", "quantile", "classes" or "survival"."""
    smooths_robustly: ClassVar[bool] = True
    """Whether a `robustness` above zero should bear on the smoothing too."""
    tolerance: ClassVar[float] = 1e-7
    """Reweighting stops at a step whose square, in standard errors, is below this. It may stop
    sooner where penalties are searched for."""

    link: Link = None  # type: ignore[assignment]
    shape: Array = field(default_factory=lambda: np.zeros(0))
    scale: float | None = 1.0
    """None if it is to be estimated."""
    average: float = 0.0
    weight_unit: float = 1.0
    """Where the shape sets the scale, weights are relative to their mean, which this is."""
    is_fitted: bool = field(default=False, repr=False)
    """Whether a fit has set its fields, and not a user."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Family.kinds[cls.name.lower()] = cls
            cls.title = vars(cls).get("title", cls.name.title())

    def __post_init__(self) -> None:
        self.link = Link.of(self.link or self.default_link)

    # What each family defines

    @abstractmethod
    def log_likelihoods(self, response: Array, predictor: Array) -> Array:
        """For each row, at a weight of one."""

    @abstractmethod
    def derivatives(self, response: Array, predictor: Array) -> tuple[Array, Array]:
        """The first derivative of that in the predictor, and minus the expected second."""

    def valid(self, low: float, high: float) -> bool:
        return True

    def variance(self, predictor: Array) -> Array:
        """Of a response, at a scale and a weight of one. This suits exponential families."""
        information = self.derivatives(self.mean(predictor), predictor)[1]
        return self.slope(predictor) ** 2 / information.reshape(len(predictor), -1)[:, 0]

    def quantile(self, level: float, mean: Array, variance: Array, weights: Array) -> Array:
        """Of a new response, by default a normal one. `variance` includes that of the mean."""
        return mean + special.ndtri(level) * np.sqrt(variance)

    def starting_mean(self, response: Array) -> Array:
        return (response + self.average) / 2

    def starting_shape(self, response: Array) -> Array:
        return np.zeros(len(self.shape_bounds))

    def shape_values(self) -> dict[str, float]:
        """The shape parameters as they are reported. By default they are estimated as logs."""
        return dict(zip(self.shape_bounds, np.exp(self.shape)))

    # Before the fit

    @classmethod
    def of(cls, family: Any, response_call: str = "") -> Family:
        """From None, a name, a family of ours, or one of statsmodels'."""
        if response_call:
            kind = next(kind for kind in cls.kinds.values() if kind.response_call == response_call)
            if not isinstance(found := cls.of(family or kind()), kind):
                raise SemifuncError(f'{response_call}() needs family="{kind.name}".')
            return found
        if family is None or isinstance(family, str):
            name = "gaussian" if family is None else family.lower()
            check_choice("family", name, cls.kinds)
            return cls.kinds[name]()
        family = family() if isinstance(family, type) else family
        if isinstance(family, Family):
            return family._as_chosen()
        titles = {kind.title.replace(" ", "").lower(): kind for kind in cls.kinds.values()}
        ours = titles.get(type(family).__name__.lower())
        if ours is None or not hasattr(family, "link"):
            raise SemifuncError(
                f"family must be one of {', '.join(cls.kinds)}, or statsmodels' family of that "
                f"kind, and not {type(family).__name__}."
            )
        return ours(link=family.link)

    def _as_chosen(self) -> Self:
        """Without what an earlier fit has estimated. Arguments that a fit would ignore are refused.

        That is not left to the constructor, through which model files are read too.
        """
        kind = type(self)
        ours = next(base for base in kind.__mro__ if base.__module__.startswith(__package__))
        of_the_fit = {own.name for own in fields(ours)} - set(self.options)
        names = [own.name for own in fields(self) if own.init and own.name not in of_the_fit]
        chosen = kind(**{name: getattr(self, name) for name in names})
        for name in [] if self.is_fitted else sorted(of_the_fit):
            given, default = getattr(self, name), getattr(chosen, name)
            if name == "link" and not given.is_named(self.default_link):
                raise SemifuncError(
                    f"The {self.title} family has the {self.default_link} link only, and not "
                    f"{given.name}. Leave link= out."
                )
            if name != "link" and not np.array_equal(given, default):
                raise SemifuncError(
                    f"The {self.title} family does not take {name}=, which the fit sets. Its "
                    f"options are: {', '.join(self.options) or 'none'}."
                )
        return chosen

    def check_loaded(self) -> None:
        self.is_fitted = True

    def with_scale(self, scale: float) -> Self:
        raise SemifuncError(f"The {self.title} family has no scale to fix. Leave scale= out.")

    def prepared(self, response: Response) -> Self:
        """Checked against the response, and with starting values from it."""
        if not self.valid(response.low, response.high):
            raise SemifuncError(
                f"A {self.title} response must be {self.wanted}, but {response.name} runs "
                f"from {response.low:g} to {response.high:g}."
            )
        if response.low == response.high:
            raise SemifuncError(
                f"The response {response.name} has one value in every row: there is nothing to fit."
            )
        self.check_weights(response)
        shape = self.starting_shape(self.observed(response.sample)[0])
        weights = response.weights if self.shape_sets_scale else None
        unit = 1.0 if weights is None else float(weights.mean())
        return replace(self, average=response.mean, shape=shape, weight_unit=unit)

    def check_weights(self, response: Response) -> None:
        weights = response.weights
        if weights is None or not self.weights_count_rows:
            return
        if np.abs(weights - np.round(weights)).max() > 1e-6:
            raise SemifuncError(
                f"The weights of the {self.title} family count rows, and must be whole numbers. "
                "For survey or propensity weights, use sampling_weights=."
            )

    # During the fit

    def beside_random_effects(self) -> Self:
        """The family in a model that has some."""
        return self

    @property
    def predictor_labels(self) -> list[str]:
        """What each linear predictor adds to the labels of its terms."""
        return [""]

    @property
    def n_predictors(self) -> int:
        return len(self.predictor_labels)

    @property
    def has_row_weights(self) -> bool:
        """Whether the information is one number for each row, as eliminating levels needs."""
        return self.is_rowwise and self.n_predictors == 1

    @property
    def shape_sets_scale(self) -> bool:
        """Whether a closer fit makes the noise seem smaller. Only weights' ratios then matter."""
        return bool(self.shape_bounds)

    @property
    def weights_scale_errors(self) -> bool:
        """Whether a weight says how small a row's whole error is, and not how much was counted."""
        return self.shape_sets_scale

    @property
    def is_least_squares(self) -> bool:
        """Whether one expansion is exact, so that nothing needs reweighting."""
        return False

    @property
    def can_separate(self) -> bool:
        """Whether rows can be fitted with certainty, at an infinite predictor."""
        return False

    def observed(self, block: Block) -> tuple[Array, Array | None]:
        """A block's response, and its weights if it has any."""
        weights = block.get(WEIGHTS)
        return block[RESPONSE], None if weights is None else weights / self.weight_unit

    def baseline(self) -> Array | float:
        """A value of each linear predictor that suits the average row."""
        return np.append(self.link(np.float64(self.average)), np.zeros(self.n_predictors - 1))

    def start(self, response: Array) -> Array:
        others = np.zeros((len(response), self.n_predictors)) + self.baseline()
        return _with_first(others, self.link(self.starting_mean(response)))

    def losses(self, response: Array, predictor: Array) -> Array:
        return -2 * self.log_likelihoods(response, predictor)

    def with_shape(self, shape: Array) -> Self:
        if not len(shape):
            return self
        low, high = np.array(list(self.shape_bounds.values())).T
        return replace(self, shape=np.clip(shape, low, high))

    @np.errstate(all="ignore")
    def expand(self, response: Array, predictor: Array, weights: Array | None) -> Expansion:
        losses = self.losses(response, predictor)
        scores, information = self.derivatives(response, predictor)
        if weights is None:
            expansion = Expansion(float(losses.sum()), scores, information)
        else:
            scores, information = (scores.T * weights).T, (information.T * weights).T
            expansion = Expansion(float(losses @ weights), scores, information)
        if len(self.shape):
            own = 1.0 if weights is None else weights
            expansion.shape_scores, expansion.shape_information = _differences(
                lambda shape: (
                    (replace(self, shape=shape).losses(response, predictor) - losses) * own
                ),
                self.shape,
            )
        return expansion

    def refined(self, response: Array, predictor: Array, edf_share: float) -> Self | None:
        """The family with settings that suit this fit better, if it has any and they moved."""
        return None

    @np.errstate(all="ignore")
    def log_information_slopes(self, response: Array, predictor: Array) -> Array | None:
        """The derivatives of each row's log information: in its predictor, then in the shape.

        None leaves out the drift. For several predictors it comes from `information_slopes`.
        """
        if self.n_predictors > 1:
            return None
        nudged = [self.derivatives(response, predictor + _NUDGE)[1]] + [
            replace(self, shape=self.shape + step).derivatives(response, predictor)[1]
            for step in _NUDGE * np.eye(len(self.shape))
        ]
        return np.log(np.array(nudged) / self.derivatives(response, predictor)[1]) / _NUDGE

    def information_slopes(self, predictor: Array, covariances: Array) -> Array | None:
        """For several predictors: the gradient in them of `trace(covariance @ information)`."""
        return None

    def bounded_step(self, scores: Array, information: Array) -> tuple[Array, Array]:
        """The shape's scores and information, such that a Newton step is short and in bounds."""
        low, high = np.array(list(self.shape_bounds.values())).T
        room = np.clip(np.where(scores > 0, high - self.shape, self.shape - low), 0, 1.5)
        scores = scores * (room > 1e-9)
        diagonal = np.maximum(information.diagonal(), np.abs(scores) / (room + 1e-9) + 1e-6)
        reach = 0.8 / max(len(scores) - 1, 1) * np.sqrt(np.outer(diagonal, diagonal))
        information = np.clip(information, -reach, reach)  # which keeps it positive definite
        np.fill_diagonal(information, diagonal)
        reached = self.shape + np.linalg.solve(information, scores)
        if ((reached < low) | (reached > high) | (room <= 1e-9)).any():
            information = np.diag(diagonal)  # apart, each step stays in bounds
        return scores, information

    def is_certain(self, loss: float) -> bool:
        """Whether so small a loss means that every row is fitted with certainty."""
        return False

    def working_scale(self, pearson: float, df: float) -> float | None:
        """The scale at which to judge the smoothing. None leaves it to the criterion."""
        return self.scale

    def misfit(self, loss: float, pearson: float, count: float) -> float:
        """The sum of squares from which a criterion takes the scale."""
        return loss

    # After the fit

    def with_seen_variance(self, sample: Block, predictor: Array, edf_share: float) -> Self:
        """With what a sample of the residuals shows about the variance of a new response."""
        return self

    @property
    def dispersion(self) -> float:
        """A shape parameter that is reported as the scale. Reported deviances are free of it."""
        return 1.0

    @property
    def rows_per_rank(self) -> float | None:
        """For a likelihood of the responses' ranks alone: how many rows each stands for."""
        return None

    def robustness(self, pearson: float, df: float) -> float:
        """From 0 to 1: how far errors should rest on the residuals, and not on `variance`."""
        return 0.0

    def notes(self, pearson: float, df: float) -> list[str]:
        return []

    @property
    def outputs(self) -> list[Any] | None:
        """The names of the mean's columns, if it has several."""
        return None

    def measures(self, response: Array, mean: Array) -> dict[str, float]:
        """Of predictions for new rows. The first is the one to compare models by."""
        return number_measures(response, mean)

    @property
    def description(self) -> str:
        return f"{self.title} ({self.link.name.lower()})"

    def describe_response(self, name: str, levels: list[Any]) -> str:
        return name

    def mean(self, predictor: Array) -> Array:
        return self.link.inverse(_first(predictor))

    def slope(self, predictor: Array) -> Array:
        """Of the mean in its own linear predictor."""
        return self.link.slope(_first(predictor))

    @np.errstate(all="ignore")
    def deviances(self, response: Array, predictor: Array) -> Array:
        """Each row's loss beyond that of a perfect fit."""
        perfect = _with_first(predictor, np.clip(self.link(response), -1e300, 1e300))
        return self.losses(response, predictor) - self.losses(response, perfect)

    def residuals(self, response: Array, predictor: Array) -> Array:
        return response - self.mean(predictor)

    def pearson_squares(self, response: Array, predictor: Array) -> Array:
        return self.residuals(response, predictor) ** 2 / self.variance(predictor)

    def null_deviance(self, response: Array, null: NullModel) -> float:
        """That of the best constant beside the offset. Other linear predictors stay as fitted."""
        level, weights = np.ravel(self.baseline())[0] - np.mean(null.offset), null.weights

        def at(level: float) -> Array:
            return _with_first(null.fitted, np.zeros(len(response)) + null.offset + level)

        for _ in range(100):
            here = self.expand(response, at(level), weights)
            step = (
                _first(here.scores).sum() / here.information.reshape(len(weights), -1)[:, 0].sum()
            )
            while abs(step) > 1e-12:
                if self.losses(response, at(level + step)) @ weights <= here.loss:
                    break
                step /= 2
            level += step
            if not abs(step) > 1e-9 * np.abs(level + null.offset).max():
                break
        return float(self.deviances(response, at(level)) @ weights)

    def new_variance(self, predictor: Array, noise: float, weights: Array) -> Array:
        """Of a new response about its mean, at the scale `noise`."""
        return noise * self.variance(predictor) / weights

    def interval(
        self, predictor: Array, error: Array, reach: Array, noise: float, weights: Array
    ) -> Array:
        """For a new response. `reach` is the two limits in standard deviations, were it normal."""
        if not self.models_mean:
            return np.full((len(predictor), 2), np.nan)
        mean, error = self.mean(predictor), error * self.slope(predictor)
        weights = weights / self.weight_unit
        variance = self.new_variance(predictor, noise, weights) + error**2
        with np.errstate(all="ignore"):
            limits = [self.quantile(p, mean, variance, weights) for p in special.ndtr(reach)]
        return np.column_stack(limits)

    def likelihood(
        self, response: Array, predictor: Array, weights: Array, scale: float, is_known: bool
    ) -> tuple[float, float]:
        """The log likelihood, and what a degree of freedom counts for in AIC and BIC."""
        return float(self.log_likelihoods(response, predictor) @ weights), 1.0


def _first(predictor: Array) -> Array:
    return predictor[:, 0] if np.ndim(predictor) > 1 else predictor


def _with_first(predictor: Array, first: Array) -> Array:
    is_alone = predictor.ndim == 1 or predictor.shape[1] == 1
    return first if is_alone else np.column_stack([first, predictor[:, 1:]])


def _differences(extra_losses: Callable[[Array], Array], shape: Array) -> tuple[Array, Array]:
    """Each row's scores in the shape and their information, from the rise of the rows' losses."""
    size, steps = 10 * _NUDGE, np.eye(len(shape))

    def rise(step: Array) -> Array:
        return extra_losses(shape + size * step) / (2 * size)

    up, down = (np.array([rise(sign * step) for step in steps]) for sign in (1, -1))
    curvature = np.diag((up + down).sum(axis=1))
    for pair in map(list, combinations(range(len(steps)), 2)):
        curvature[pair, pair[::-1]] = rise(steps[pair].sum(axis=0)).sum() - up[pair].sum()
    return (down - up).T / 2, curvature / size
