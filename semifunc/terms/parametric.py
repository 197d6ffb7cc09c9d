"""The ordinary terms: coded and named by patsy, and kept as plain contrast matrices."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy

from semifunc.errors import SemifuncError
from semifunc.formula.binder import Training
from semifunc.formula.reader import Block, Reader
from semifunc.formula.scalars import ScalarVariable
from semifunc.formula.stateful import MOST_PARAMETRIC_COLUMNS
from semifunc.linalg import row_kronecker
from semifunc.state import Array, stored


class _Prototype:
    """A patsy factor that shows a variable's kind and levels without its rows."""

    origin = None

    def __init__(self, key: str, variable: ScalarVariable) -> None:
        self.key, self.variable = key, variable

    def name(self) -> str:
        return self.variable.name

    def memorize_passes_needed(self, state: Any, environment: Any) -> int:
        return 0

    def eval(self, state: Any, data: Any) -> Any:
        if self.variable.is_label:
            return patsy.builtins.C([], self.variable.contrast, self.variable.levels)
        return np.zeros((1, self.variable.width or 1))


@stored("product", "label keys contrasts start stop")
@dataclass(eq=False)
class Product:
    """Columns that multiply one column from each factor, the first factor varying fastest."""

    label: str
    keys: list[str]
    contrasts: list[Array | None]
    start: int
    stop: int

    def columns(self, block: Block, count: int) -> Array:
        factors = [
            block[key].reshape(count, -1) if contrast is None else contrast[block[key]]
            for key, contrast in zip(self.keys, self.contrasts)
        ]
        return row_kronecker(factors[::-1]) if factors else np.ones((count, 1))


@stored("parametric", "names products centres scales")
@dataclass(eq=False)
class Parametric:
    """The fitted columns are `(columns - centres) / scales`."""

    names: list[str]
    products: list[Product]
    centres: Array
    scales: Array

    @classmethod
    def learn(cls, terms: list[tuple[str, ...]], training: Training) -> Parametric:
        names, products = _code(terms, training.reader, training.survey.count)
        parametric = cls(names, products, np.zeros(len(names)), np.ones(len(names)))
        if names[parametric.has_intercept :]:
            columns = parametric.columns(training.block, training.size)
            varies = np.ptp(columns, axis=0) > 1e-13 * np.abs(columns).max(axis=0)
            parametric.centres = columns.mean(axis=0) * (varies & parametric.has_intercept)
            sizes = np.sqrt(np.mean((columns - parametric.centres) ** 2, axis=0))
            parametric.scales = np.where(sizes > 0, sizes, 1.0)
        return parametric

    @property
    def has_intercept(self) -> bool:
        return bool(self.products) and not self.products[0].keys

    def plain_columns(self, block: Block, count: int) -> Array:
        columns = np.empty((count, len(self.names)))
        for product in self.products:
            columns[:, product.start : product.stop] = product.columns(block, count)
        return columns

    def columns(self, block: Block, count: int) -> Array:
        if len(self.names) == self.has_intercept:
            return np.ones((count, len(self.names)))
        return (self.plain_columns(block, count) - self.centres) / self.scales

    def to_plain(self) -> Array:
        """The map from fitted coefficients to those of the columns as the formula gives them."""
        transform = np.diag(1 / self.scales)
        transform[:1] -= self.centres / self.scales
        return transform

    def combination(self, key: str | None, values: Array, constant: Array | None) -> Array | None:
        """Coefficients whose prediction is `values[level]`, from the factor `key` alone."""
        own = [product for product in self.products if product.keys == [key]]
        levels, count = {str(key): np.arange(len(values))}, len(values)
        ones = np.full((count, 1), float(constant is not None))
        matrix = np.hstack([ones, *(product.columns(levels, count) for product in own)])
        solution = np.linalg.lstsq(matrix, values, rcond=None)[0]
        if not np.allclose(matrix @ solution, values):
            return None
        plain = np.zeros(len(self.names))
        plain[[i for product in own for i in range(product.start, product.stop)]] = solution[1:]
        fitted = np.linalg.solve(self.to_plain(), plain)
        return fitted if constant is None else fitted + solution[0] * constant

    def constant(self, training: Training) -> Array | None:
        """Coefficients whose prediction is one in every row, if there are any."""
        if self.has_intercept:
            return np.eye(1, len(self.names))[0]
        for product in self.products:
            if len(product.keys) == 1 and product.contrasts[0] is not None:
                return self.combination(product.keys[0], np.ones(len(product.contrasts[0])), None)
        if not 0 < 2 * len(self.names) < training.size:
            return None
        columns = self.columns(training.block, training.size)
        solution = np.linalg.lstsq(columns, np.ones(training.size), rcond=None)[0]
        exact = np.abs(columns @ solution - 1).max() < 1e-10 and columns.any(axis=0).all()
        return np.where(np.abs(solution) > 1e-10, solution, 0.0) if exact else None


def _code(
    terms: list[tuple[str, ...]], reader: Reader, rows: int
) -> tuple[list[str], list[Product]]:
    if terms == [()]:  # the commonest case, which is not worth patsy's time
        return ["Intercept"], [Product("Intercept", [], [], 0, 1)]
    factors = {key: _Prototype(key, reader.scalars[key]) for keys in terms for key in keys}
    for keys in terms:
        _check_size([reader.scalars[key] for key in keys], rows)
    listed = [patsy.Term([factors[key] for key in keys]) for keys in terms]
    try:
        (info,) = patsy.design_matrix_builders(
            [listed], lambda: iter([{}]), patsy.EvalEnvironment([])
        )
    except (patsy.PatsyError, TypeError, ValueError, LookupError, AttributeError) as error:
        raise SemifuncError(f"The formula's categorical terms cannot be coded: {error}") from None
    products, start = [], 0
    for term, codings in info.term_codings.items():
        for coding in codings:
            coded = map(coding.contrast_matrices.get, coding.factors)
            contrasts = [getattr(contrast, "matrix", None) for contrast in coded]
            own = [factor.key for factor in coding.factors]
            products.append(Product(term.name(), own, contrasts, start, start + coding.num_columns))
            start += coding.num_columns
    return info.column_names, products


def _check_size(variables: list[ScalarVariable], rows: int) -> None:
    label = ":".join(variable.name for variable in variables)
    for variable in variables:
        if len(variable.levels) > max(0.8 * rows, 10):
            raise SemifuncError(
                f"{variable.name} has {len(variable.levels):,} levels in {rows:,} rows. Leave an "
                f"identifier out, convert numbers with pd.to_numeric, or use re({variable.name})."
            )
    columns = np.prod([float(len(v.levels) or v.width or 1) for v in variables])
    if columns > MOST_PARAMETRIC_COLUMNS:
        raise SemifuncError(
            f"{label} needs {columns:,.0f} columns; the limit for a term is "
            f"{MOST_PARAMETRIC_COLUMNS:,}. For a factor with many levels, use re()."
        )
