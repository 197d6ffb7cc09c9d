"""A dense problem factored at given penalties: its `Quantities`, and how they move.

With the free columns regressed out, `S` the diagonal penalty and `G`, `g` the cross-products,
everything follows from `W = (I + S^-½ G S^-½)⁻¹` and the whitened coefficients `u = W S^-½ g`.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semifunc.linalg import cholesky, eigen, invert_lower, row_products
from semifunc.solver.criteria import Jet
from semifunc.solver.penalty import Penalties, PenaltyBlock
from semifunc.state import Array

DRIFT, RESPONSE = -2, -1
"""The two columns that follow the design's in a Gram matrix. `DRIFT` is the gradient of the log
determinant in the coefficients, which is zero unless the weights depend on the fit."""


@dataclass
class Reduced:
    """The penalised columns' problem, after everything else has been eliminated."""

    gram: Array
    log_determinant: float
    edf: float
    """These two are what the eliminated columns contribute."""
    level_penalty: Array | None
    """The penalty on eliminated levels, as a quadratic form in the coefficients, 0 and -1."""
    floor: float


class Factor:
    def __init__(self, reduced: Reduced, penalties: Penalties, position: Array) -> None:
        self.reduced, self.penalties, self.position = reduced, penalties, position
        self.floor = reduced.floor
        logs, self.jacobian = penalties.log_precision(position)
        self.spreads = spreads = np.exp(-0.5 * logs)
        gram = reduced.gram
        matrix = gram[:DRIFT, :DRIFT] * spreads * spreads[:, None]
        matrix.flat[:: len(matrix) + 1] += 1.0
        factor = cholesky(matrix.T)
        self.root = root = invert_lower(factor)
        half = root @ (gram[RESPONSE, :DRIFT] * spreads)
        self.whitened = whitened = half @ root
        self.drift = gram[DRIFT, :DRIFT] * spreads

        penalised_rss = gram[RESPONSE, RESPONSE] - half @ half
        rss = penalised_rss - whitened @ whitened
        self.edf = reduced.edf + len(matrix) - np.vdot(root.T, root.T)
        self.pull = whitened
        """Half the gradient of all the penalties, in the whitened coefficients."""
        if (form := reduced.level_penalty) is not None:
            fit = np.append(whitened * spreads, [0.0, -1.0])
            rss -= fit @ form @ fit
            self.pull = whitened + spreads * (form[:DRIFT] @ fit)
            self.level_penalty = form[:DRIFT, :DRIFT] * spreads * spreads[:, None]
            self.edf -= np.sum(self.level_penalty * self.inverse)
        self.rss, self.penalised_rss = max(rss, self.floor), max(penalised_rss, self.floor)
        # The determinant is linear in the coefficients' step, which is zero once the fit settles.
        self.drifted = self.drift @ whitened - gram[DRIFT, RESPONSE]
        self.log_determinant = reduced.log_determinant + self.drifted
        self.log_determinant += 2 * np.log(factor.diagonal()).sum()

    @cached_property
    def inverse(self) -> Array:
        """`W`."""
        return self.root.T @ self.root

    @cached_property
    def sampling(self) -> Array:
        """The sampling covariance of `u`: `W` less the part that the penalties supply."""
        inverse = self.inverse
        sampling = inverse - inverse.T @ inverse
        if self.reduced.level_penalty is not None:
            sampling -= inverse @ self.level_penalty @ inverse
        return sampling

    @cached_property
    def pulled(self) -> Array:
        """`W` times the pull, and times the drift."""
        return np.array([self.pull, self.drift]) @ self.inverse

    def entrywise(self, first: Array, second: Array) -> Array:
        """The product of two matrices entry by entry, between the Jacobian and its transpose."""
        return self.jacobian.T @ (first * second) @ self.jacobian

    def jets(self) -> Slopes:
        return Slopes(self)

    def along(self, block: PenaltyBlock, ratios: Array) -> Scan:
        return Scan(self, block.among_penalised, ratios)


class Scan:
    """A factor's quantities as arrays, if one block's penalty were multiplied by each ratio."""

    def __init__(self, factor: Factor, own: slice, ratios: Array) -> None:
        self.factor, self.own = factor, own
        self.multiples = Multiples(factor.inverse[own, own], ratios)
        self.scores = factor.whitened[own] @ self.multiples.vectors
        self.moves = self.multiples.update * self.scores[:, None]
        self.pull, self.drift = factor.pulled[:, own] @ self.multiples.vectors

    @cached_property
    def _sampling(self) -> Array:
        vectors = self.multiples.vectors
        return vectors.T @ self.factor.sampling[self.own, self.own] @ vectors

    @property
    def rss(self) -> Array:
        rise = 2 * self.pull @ self.moves + row_products(
            self.moves.T, self.moves.T @ self._sampling
        )
        return np.maximum(self.factor.rss + rise, self.factor.floor)

    @property
    def penalised_rss(self) -> Array:
        return np.maximum(self.factor.penalised_rss + self.scores @ self.moves, self.factor.floor)

    @property
    def edf(self) -> Array:
        return self.factor.edf - self._sampling.diagonal() @ self.multiples.update

    @property
    def log_determinant(self) -> Array:
        rise = self.multiples.log_determinant() - self.drift @ self.moves
        return self.factor.log_determinant + rise


class Slopes:
    """A factor's quantities as `Jet`s. Column i's log precision moves `u` by `-W[i] u[i]`."""

    def __init__(self, factor: Factor) -> None:
        self.factor = factor
        self.pushes = factor.jacobian * factor.whitened[:, None]
        self.moves = factor.inverse @ self.pushes

    def _jet(self, value: float, slopes: Array, coupling: Array) -> Jet:
        """Each quantity's Hessian in the log precisions is `diag(slopes)` and a `coupling`."""
        factor, jacobian = self.factor, self.factor.jacobian
        hessian = (jacobian.T * slopes) @ jacobian + coupling
        if factor.penalties.curved:
            hessian += factor.penalties.curvature(factor.position, slopes)
        return Jet(value, slopes @ jacobian, hessian)

    def _linear(self, solved: Array) -> tuple[Array, Array]:
        """The slopes and the coupling of `weights @ u`, given `W @ weights`."""
        mixed = (self.factor.jacobian.T * solved) @ self.moves
        return -solved * self.factor.whitened, mixed + mixed.T

    @cached_property
    def penalised_rss(self) -> Jet:
        factor = self.factor
        return self._jet(factor.penalised_rss, factor.whitened**2, -2 * self.pushes.T @ self.moves)

    @cached_property
    def rss(self) -> Jet:
        slopes, coupling = self._linear(-2 * self.factor.pulled[0])
        coupling += 2 * self.pushes.T @ (self.factor.sampling @ self.pushes)
        return self._jet(self.factor.rss, slopes, coupling)

    @cached_property
    def edf(self) -> Jet:
        factor = self.factor
        coupling = 2 * factor.entrywise(factor.inverse, factor.sampling)
        return self._jet(factor.edf, -factor.sampling.diagonal(), coupling)

    @cached_property
    def log_determinant(self) -> Jet:
        factor, jacobian = self.factor, self.factor.jacobian
        slopes, coupling = self._linear(factor.pulled[1])
        coupling -= factor.entrywise(factor.inverse, factor.inverse)
        # The -1 is from log |S|, which has no term on the Hessian's diagonal.
        jet = self._jet(factor.log_determinant, slopes + factor.inverse.diagonal() - 1, coupling)
        jet.hessian += jacobian.T @ jacobian
        return jet


class Multiples:
    """The effect of multiplying one block's penalty by each of `ratios`.

    That is a low-rank update of `W`, diagonal in the eigenvectors of the block's own part of it.
    `shrink` and `update` have a row for each eigenvector and a column for each ratio.
    """

    def __init__(self, inverse: Array, ratios: Array) -> None:
        values, self.vectors = eigen(inverse)
        self.values, self.ratios = np.minimum(np.maximum(values, 0.0), 1.0)[:, None], ratios
        self.shrink = 1 / (1 - self.values + self.values * ratios)
        self.update = self.shrink * (ratios - 1)

    def log_determinant(self) -> Array:
        return -np.log(self.shrink * self.ratios).sum(axis=0)
