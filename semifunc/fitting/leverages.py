"""How few groups an estimate rests on, as the design alone shows.

A sandwich takes a variance from the groups' residuals. If two groups determine an estimate, that
variance has one degree of freedom, however many others there are (Bell and McCaffrey 2002). If one
group does, the fit leaves it no residual, and the sandwich knows nothing of that variance.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semifunc.linalg import row_squares
from semifunc.state import Array

KEPT_DIRECTIONS = 2_000
FITTED_EXACTLY = 1 - 1e-4
"""The leverage from which a group has no residual to speak of."""


@dataclass
class Leverages:
    """The heaviest eigenvectors of each group's block of the hat matrix.

    Directions are in the coordinates in which the posterior is white.
    """

    rows: Array
    """Each eigenvector times its group's rows."""
    values: Array
    groups: Array

    def __add__(self, other: Leverages) -> Leverages:
        """Of two sets of groups."""
        groups = np.append(self.groups, other.groups + self.groups.max(initial=0) + 1)
        rows, values = np.vstack([self.rows, other.rows]), np.append(self.values, other.values)
        return Leverages(rows, values, groups).heaviest()

    def heaviest(self) -> Leverages:
        kept = np.argsort(-row_squares(self.rows))[:KEPT_DIRECTIONS]
        groups = np.unique(self.groups[kept], return_inverse=True)[1]
        return Leverages(self.rows[kept], self.values[kept], groups)

    @property
    def unseen(self) -> Array:
        """A root of the covariance that no residual shows, by rows."""
        return self.rows[self.values > FITTED_EXACTLY]

    def unseen_share(self, directions: Array) -> float:
        """That part of the total variance of these columns."""
        return float(np.sum((self.unseen @ directions) ** 2) / (np.sum(directions**2) + 1e-300))

    @cached_property
    def _members(self) -> list[Array]:
        """The places of the other eigenvectors, with a row for each group, by the groups' size."""
        seen = np.flatnonzero(self.values <= FITTED_EXACTLY)
        seen = seen[np.argsort(self.groups[seen], kind="stable")]
        _, starts, sizes = np.unique(self.groups[seen], return_index=True, return_counts=True)
        return [seen[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]

    def df(self, directions: Array) -> float:
        """Those of a Wishart matrix that varies as much as the sandwich of these columns would
        (Pustejovsky and Tipton 2018).

        For one column that is `1 / Σ e² / (1 - h)`, where a group has the share `e` of its variance
        and the leverage `h`: Bell and McCaffrey's value, if the groups are alike.
        """
        along, wobble = self.rows @ directions, 0.0
        for members in self._members:
            products = along[members] @ along[members].transpose(0, 2, 1)
            parts = np.einsum("gii->gi", products)
            traces = parts.sum(axis=1)
            leverages = np.sum(parts * self.values[members], axis=1) / (traces + 1e-300)
            wobble += np.sum((traces**2 + np.sum(products**2, axis=(1, 2))) / (1 - leverages))
        whole = directions.T @ directions
        return (
            max(float((np.trace(whole) ** 2 + np.sum(whole**2)) / wobble), 1.0)
            if wobble
            else np.inf
        )
