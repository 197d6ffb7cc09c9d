"""What the families of a labelled response share. Their mean is a probability for each class."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from semifunc.errors import SemifuncError
from semifunc.families.base import Family, NullModel, Response
from semifunc.families.measures import class_measures
from semifunc.state import Array, stored

MOST_CLASSES = 50


@stored("classes", "classes")
@dataclass(eq=False, kw_only=True)
class ClassFamily(Family):
    default_link = "Logit"
    response_role = "label"
    diagnostics = "classes"
    is_discrete = weights_count_rows = deviance_compares = True
    options = ()

    classes: list[Any] = field(default_factory=list)
    shares: Array = field(default_factory=lambda: np.zeros(0))

    @abstractmethod
    def constant(self, parameters: Array, offset: Array) -> tuple[Family, Array]:
        """The family and the predictor of a model with a parameter for each class but the first."""

    def prepared(self, response: Response) -> Self:
        count = len(response.levels)
        if not 2 <= count <= MOST_CLASSES:
            raise SemifuncError(
                f"The {self.name} family needs 2 to {MOST_CLASSES} classes, but {response.name} "
                f"has {count:,}."
            )
        self.check_weights(response)
        counts = np.bincount(self.observed(response.sample)[0], minlength=count) + 0.5
        return replace(self, classes=list(response.levels), shares=counts / counts.sum())

    @property
    def outputs(self) -> list[Any]:
        return self.classes

    @property
    def can_separate(self) -> bool:
        return True

    def is_certain(self, loss: float) -> bool:
        return loss < 0.5

    def observed(self, block: dict[str, Any]) -> tuple[Array, Array | None]:
        codes, weights = super().observed(block)
        return codes.astype(int, copy=False), weights

    def log_likelihoods(self, response: Array, predictor: Array) -> Array:
        chances = self.mean(predictor)[np.arange(len(response)), response]
        return np.log(np.where(chances >= 0, np.maximum(chances, 1e-300), np.nan))

    def deviances(self, response: Array, predictor: Array) -> Array:
        return self.losses(response, predictor)

    def residuals(self, response: Array, predictor: Array) -> Array:
        return np.eye(len(self.classes))[response] - self.mean(predictor)

    def pearson_squares(self, response: Array, predictor: Array) -> Array:
        return np.expm1(-self.log_likelihoods(response, predictor)) / (len(self.classes) - 1)

    def null_deviance(self, response: Array, null: NullModel) -> float:
        offset, weights = null.offset, null.weights
        if np.ndim(offset) == 0:
            totals = np.bincount(response, weights)
            return float(-2 * np.log(totals / totals.sum())[response] @ weights)
        from scipy.optimize import minimize

        def loss(parameters: Array) -> float:
            family, predictor = self.constant(parameters, offset - offset.mean())
            return float(family.losses(response, predictor) @ weights)

        return float(minimize(loss, np.zeros(len(self.classes) - 1)).fun)

    def measures(self, response: Array, mean: Array) -> dict[str, float]:
        return class_measures(response.astype(int), mean)
