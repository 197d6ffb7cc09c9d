"""The cross-products of a block's pieces, in forms that are cheap to make and to add."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from semifunc.fitting.passes import Sums
from semifunc.linalg import Banded, Partial, Piece, overlap, scale_rows, transpose_times
from semifunc.state import Array
from semifunc.terms.design import Design

DENSE, BANDS = -1, -2
"""In the keys of products: all the dense pieces together, and a banded one with itself."""


@dataclass
class CrossProducts:
    """`XᵀWX` for pieces side by side."""

    layout: list[tuple[int, int]]
    """Each piece's key, which is its number or `DENSE`, and its width."""
    parts: Sums
    """By pairs of keys."""

    @classmethod
    def of(cls, pieces: list[Piece], extra: Array, weights: Array | None) -> CrossProducts:
        pieces = [*pieces, extra]
        together = np.concatenate([p for p in pieces if isinstance(p, np.ndarray)], axis=1)
        others = {n: piece for n, piece in enumerate(pieces) if not isinstance(piece, np.ndarray)}
        if weights is not None:
            roots = np.sqrt(weights)
            together *= roots[:, None]
            others = {number: scale_rows(piece, roots) for number, piece in others.items()}
        parts = Sums({(DENSE, DENSE): together.T @ together})
        earlier: dict[int, Piece] = {DENSE: together}
        for number, piece in others.items():
            for key, other in earlier.items():
                if (shared := overlap(piece, other)) is not None:
                    parts[number, key] = transpose_times(*shared[1:])
            own, earlier[number] = piece.piece if isinstance(piece, Partial) else piece, piece
            if isinstance(own, Banded):
                parts[number, BANDS] = own.gram_bands()
            else:
                parts[number, number] = own.T @ own
        layout = [(n if n in others else DENSE, piece.shape[1]) for n, piece in enumerate(pieces)]
        return cls(layout, parts)

    def __add__(self, other: CrossProducts) -> CrossProducts:
        return CrossProducts(self.layout, self.parts + other.parts)

    def assemble(self, design: Design) -> tuple[Array, Array | None, Array | None]:
        """The terms' own Gram matrix without the eliminated levels; their diagonal; their rows."""
        apart = None if design.eliminated is None else len(self.layout) - 2
        terms = [None, *(effect.term for effect in design.ordered[0]), None]
        extra = slice(design.stride, design.stride + self.layout[-1][1])
        places = [design.parametric_columns(0), *(e.columns for e in design.ordered[0]), extra]
        runs: dict[int, list[tuple[int, slice]]] = {}
        for number, (key, width) in enumerate(self.layout):
            start = runs[key][-1][1].stop if key in runs else 0
            runs.setdefault(key, []).append((number, slice(start, start + width)))

        def project(number: int, raw: Array) -> Array:
            term = terms[number]
            return raw if term is None else term.project(raw)

        gram = np.zeros((extra.stop, extra.stop))
        rows = None if apart is None else np.zeros((self.layout[apart][1], extra.stop))
        for (left, right), part in self.parts.items():
            if right == BANDS:
                if left == apart:
                    continue
                right, part = left, _from_bands(part)
            for first, own in runs[left]:
                across = project(first, part[own]).T
                for second, other in runs[right]:
                    if left == right and second > first:
                        break
                    block = project(second, across[other])
                    if rows is not None and first == apart:
                        rows[:, places[second]] = block.T
                    else:
                        gram[places[second], places[first]] = block
                        gram[places[first], places[second]] = block.T
        return gram, None if apart is None else self.parts[apart, BANDS][0], rows


def _from_bands(bands: Array) -> Array:
    size = bands.shape[1]
    matrix = np.zeros((size, size))
    for offset, band in enumerate(bands[:size]):
        flat = matrix.reshape(-1)
        flat[offset :: size + 1][: size - offset] = band[: size - offset]
        flat[offset * size :: size + 1] = band[: size - offset]
    return matrix
