"""Cross-products of a block of rows. Those of several blocks, or partitions, add up."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from semifunc.linalg import Banded, Piece
from semifunc.state import Array


@dataclass
class CrossProducts:
    """`XᵀWX` for pieces side by side, each pair kept in the form that is cheapest to add."""

    layout: list[tuple[bool, int]]
    """Whether each piece is banded, and its width."""
    parts: dict[tuple[int, int], Array]
    """By the pieces' numbers; -1 stands for all the dense pieces together."""

    @classmethod
    def of(cls, pieces: list[Piece], weights: Array | None) -> CrossProducts:
        together = np.concatenate([p for p in pieces if not isinstance(p, Banded)], axis=1)
        banded = {n: piece for n, piece in enumerate(pieces) if isinstance(piece, Banded)}
        if weights is not None:
            roots = np.sqrt(weights)
            together *= roots[:, None]
            banded = {number: piece.scaled(roots) for number, piece in banded.items()}
        parts = {(-1, -1): together.T @ together}
        for number, piece in banded.items():
            parts[number, -1] = piece.transposed @ together
            parts[number, number] = piece.gram_bands()
            for earlier in filter(number.__gt__, banded):
                parts[number, earlier] = (piece.transposed @ banded[earlier].transposed.T).toarray()
        layout = [(True, p.size) if isinstance(p, Banded) else (False, p.shape[1]) for p in pieces]
        return cls(layout, parts)

    def __add__(self, other: CrossProducts) -> CrossProducts:
        return CrossProducts(self.layout, {k: v + other.parts[k] for k, v in self.parts.items()})

    def assemble(self, diagonal: int | None) -> tuple[Array, Array | None, Array | None]:
        """The full matrix without the piece `diagonal`; that piece's diagonal; its rows."""
        places: dict[int, list[int]] = {-1: []}
        size = 0
        for number, (is_banded, width) in enumerate(self.layout):
            if number != diagonal:
                places.setdefault(number if is_banded else -1, []).extend(range(size, size + width))
                size += width
        index = {number: np.array(place) for number, place in places.items()}
        gram = np.zeros((size, size))
        rows = None if diagonal is None else np.zeros((self.layout[diagonal][1], size))
        for (left, right), part in self.parts.items():
            if rows is not None and left == diagonal:
                if right != left:
                    rows[:, index[right]] = part
            elif left == right >= 0:
                for offset, band in enumerate(part):
                    lower, upper = index[left][offset:], index[left][: len(band) - offset]
                    gram[lower, upper] = gram[upper, lower] = band[: len(lower)]
            else:
                gram[index[left][:, None], index[right]] = part
                gram[index[right][:, None], index[left]] = part.T
        return gram, None if diagonal is None else self.parts[diagonal, diagonal][0], rows
