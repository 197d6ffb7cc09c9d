"""A dense problem's fit at trial penalties: its `Quantities`, and how they move with those.

With the free columns regressed out, `S` the diagonal penalty and `G`, `g` the cross-products,
everything follows from `V = (I + S^-½ G S^-½)⁻¹` and the whitened coefficients `u = V S^-½ g`.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semifunc.linalg import cholesky, eigen, invert_lower, row_products
from semifunc.solver.criteria import Jet
from semifunc.solver.penalty import Penalties, PenaltyBlock
from semifunc.state import Array

X, DRIFT, Y = slice(None, -2), -2, -1
"""The columns of a Gram matrix: the design's, the drift and the response. The drift is the gradient
of the log determinant in the coefficients, which is zero unless the weights depend on the fit."""


@dataclass
class Partialled:
    """The penalised columns' problem, after everything else has been eliminated."""

    gram: Array
    log_determinant: float
    edf: float
    """These two are what the eliminated columns contribute."""
    level_penalty: Array | None
    """The penalty on eliminated levels, as a quadratic form in the coefficients, 0 and -1."""
    floor: float


class TrialFit:
    def __init__(self, partialled: Partialled, penalties: Penalties, position: Array) -> None:
        self.partialled, self.penalties, self.position = partialled, penalties, position
        self.floor = partialled.floor
        logs, self.jacobian = penalties.log_precision(position)
        self.spreads = spreads = np.exp(-0.5 * logs)
        gram = partialled.gram
        matrix = gram[X, X] * spreads * spreads[:, None]
        matrix.flat[:: len(matrix) + 1] += 1.0
        factor = cholesky(matrix.T)
        self.root = root = invert_lower(factor)
        half = root @ (gram[Y, X] * spreads)
        self.whitened = whitened = half @ root
        self.drift = gram[DRIFT, X] * spreads

        penalised_rss = gram[Y, Y] - half @ half
        rss = penalised_rss - whitened @ whitened
        self.edf = partialled.edf + len(matrix) - np.vdot(root.T, root.T)
        self.pull = whitened
        """Half the gradient of all the penalties, in the whitened coefficients."""
        if (form := partialled.level_penalty) is not None:
            fit = np.append(whitened * spreads, [0.0, -1.0])
            rss -= fit @ form @ fit
            self.pull = whitened + spreads * (form[X] @ fit)
            self.level_penalty = form[X, X] * spreads * spreads[:, None]
            self.edf -= np.sum(self.level_penalty * self.inverse)
        self.rss, self.penalised_rss = max(rss, self.floor), max(penalised_rss, self.floor)
        # The determinant is taken as linear in the coefficients. That adds a constant which differs
        # between passes, so `drifted` must be subtracted to compare two settled fits.
        self.drifted = self.drift @ whitened - gram[DRIFT, Y]
        self.log_determinant = partialled.log_determinant + self.drifted
        self.log_determinant += 2 * np.log(factor.diagonal()).sum()

    @cached_property
    def inverse(self) -> Array:
        """`V`."""
        return self.root.T @ self.root

    @cached_property
    def sampling(self) -> Array:
        """The sampling covariance of `u`: `V` less the part that the penalties supply."""
        inverse = self.inverse
        sampling = inverse - inverse.T @ inverse
        if self.partialled.level_penalty is not None:
            sampling -= inverse @ self.level_penalty @ inverse
        return sampling

    @cached_property
    def pulled(self) -> Array:
        """`V` times the pull, and times the drift."""
        return np.array([self.pull, self.drift]) @ self.inverse

    def entrywise(self, first: Array, second: Array) -> Array:
        """The product of two matrices entry by entry, between the Jacobian and its transpose."""
        return self.jacobian.T @ (first * second) @ self.jacobian

    def jets(self) -> Derivatives:
        return Derivatives(self)

    def along(self, block: PenaltyBlock, ratios: Array) -> Scan:
        return Scan(self, block.among_penalised, ratios)


class Scan:
    """A fit's quantities as arrays, if one block's penalty were multiplied by each ratio."""

    def __init__(self, fit: TrialFit, own: slice, ratios: Array) -> None:
        self.fit, self.own = fit, own
        self.multiples = Multiples(fit.inverse[own, own], ratios)
        self.whitened = fit.whitened[own] @ self.multiples.vectors
        self.moves = self.multiples.update * self.whitened[:, None]
        self.pull, self.drift = fit.pulled[:, own] @ self.multiples.vectors

    @cached_property
    def _sampling(self) -> Array:
        vectors = self.multiples.vectors
        return vectors.T @ self.fit.sampling[self.own, self.own] @ vectors

    @property
    def rss(self) -> Array:
        rise = 2 * self.pull @ self.moves + row_products(
            self.moves.T, self.moves.T @ self._sampling
        )
        return np.maximum(self.fit.rss + rise, self.fit.floor)

    @property
    def penalised_rss(self) -> Array:
        return np.maximum(self.fit.penalised_rss + self.whitened @ self.moves, self.fit.floor)

    @property
    def edf(self) -> Array:
        return self.fit.edf - self._sampling.diagonal() @ self.multiples.update

    @property
    def log_determinant(self) -> Array:
        rise = self.multiples.log_determinant() - self.drift @ self.moves
        return self.fit.log_determinant + rise


class Derivatives:
    """A fit's quantities as `Jet`s. Column i's log precision moves `u` by `-V[i] u[i]`."""

    def __init__(self, fit: TrialFit) -> None:
        self.fit = fit
        self.pushes = fit.jacobian * fit.whitened[:, None]
        self.moves = fit.inverse @ self.pushes

    def _jet(self, value: float, slopes: Array, coupling: Array) -> Jet:
        """Each quantity's Hessian in the log precisions is `diag(slopes)` and a `coupling`."""
        fit, jacobian = self.fit, self.fit.jacobian
        hessian = (jacobian.T * slopes) @ jacobian + coupling
        if fit.penalties.curved:
            hessian += fit.penalties.curvature(fit.position, slopes)
        return Jet(value, slopes @ jacobian, hessian)

    def _linear(self, solved: Array) -> tuple[Array, Array]:
        """The slopes and the coupling of `weights @ u`, given `V @ weights`."""
        mixed = (self.fit.jacobian.T * solved) @ self.moves
        return -solved * self.fit.whitened, mixed + mixed.T

    @cached_property
    def penalised_rss(self) -> Jet:
        fit = self.fit
        return self._jet(fit.penalised_rss, fit.whitened**2, -2 * self.pushes.T @ self.moves)

    @cached_property
    def rss(self) -> Jet:
        slopes, coupling = self._linear(-2 * self.fit.pulled[0])
        coupling += 2 * self.pushes.T @ (self.fit.sampling @ self.pushes)
        return self._jet(self.fit.rss, slopes, coupling)

    @cached_property
    def edf(self) -> Jet:
        fit = self.fit
        coupling = 2 * fit.entrywise(fit.inverse, fit.sampling)
        return self._jet(fit.edf, -fit.sampling.diagonal(), coupling)

    @cached_property
    def log_determinant(self) -> Jet:
        fit, jacobian = self.fit, self.fit.jacobian
        slopes, coupling = self._linear(fit.pulled[1])
        coupling -= fit.entrywise(fit.inverse, fit.inverse)
        # The -1 is from log |S|, which has no term on the Hessian's diagonal.
        jet = self._jet(fit.log_determinant, slopes + fit.inverse.diagonal() - 1, coupling)
        jet.hessian += jacobian.T @ jacobian
        return jet


class Multiples:
    """The effect of multiplying one block's penalty by each of `ratios`.

    That is a low-rank update of `V`, diagonal in the eigenvectors of the block's own part of it.
    `shrink` and `update` have a row for each eigenvector and a column for each ratio.
    """

    def __init__(self, inverse: Array, ratios: Array) -> None:
        values, self.vectors = eigen(inverse)
        self.values, self.ratios = np.minimum(np.maximum(values, 0.0), 1.0)[:, None], ratios
        self.shrink = 1 / (1 - self.values + self.values * ratios)
        self.update = self.shrink * (ratios - 1)

    def log_determinant(self) -> Array:
        return -np.log(self.shrink * self.ratios).sum(axis=0)
