"""Exact k nearest neighbours of unit vectors, among the rows of other groups.

Between unit vectors |a - b|^2 = 2 - 2 a.b, so the nearest are those with the largest dot product.
The matrix of dot products is symmetric: each tile of one triangle is computed once and serves both
its rows and its columns. Only entries that beat a row's k-th best so far are looked at again.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Large enough to keep the threads of a matrix product busy, small enough (9 MB) for the cache.
TILE_SIDE = 1536


class Neighbours(NamedTuple):
    """Both [rows, k], nearest first. A row short of candidates ends in index -1 and -inf."""

    indices: NDArray[np.intp]
    similarities: NDArray[np.float32]


def nearest_neighbours(
    vectors: NDArray[np.float32], groups: NDArray[np.integer], k: int, *, tile_side: int = TILE_SIDE
) -> Neighbours:
    """For each row of `vectors`, the k rows of other `groups` with the largest dot product."""
    if k < 1:
        raise ValueError(f"The number of neighbours must be at least 1, not {k}.")
    # In random order a row's t-th tile holds about k/t improvements, whatever the data. In the
    # given order (sorted by class, say) a whole tile could be improvements.
    order = np.random.default_rng(0).permutation(len(vectors))
    search = _Search(vectors[order], groups[order], k)
    blocks = [slice(start, start + tile_side) for start in range(0, len(order), tile_side)]
    for position, block in enumerate(blocks):
        search.start_within(block)
        for earlier in blocks[:position]:
            search.improve_between(block, earlier)
    indices = np.where(np.isfinite(search.similarities), order[search.indices], -1)
    restore = np.argsort(order)
    return Neighbours(indices[restore], search.similarities[restore])


class _Search:
    """Each row's k best so far, best first."""

    def __init__(self, vectors: NDArray[np.float32], groups: NDArray[np.integer], k: int) -> None:
        self.vectors = vectors
        self.groups = groups
        self.k = k
        self.indices = np.zeros((len(vectors), k), np.intp)
        self.similarities = np.full((len(vectors), k), -np.inf, np.float32)

    def start_within(self, block: slice) -> None:
        """Fill the lists of a block's rows from that same block."""
        tile = self.vectors[block] @ self.vectors[block].T
        tile[self.groups[block, None] == self.groups[block]] = -np.inf
        # Strided chunks' maxima are distinct entries, so their k-th largest is a cheap lower
        # bound on the row's k-th largest.
        chunks = 4 * self.k
        floor = np.full(len(tile), np.finfo(np.float32).min)
        if len(tile) >= chunks:
            whole = tile[:, : len(tile) // chunks * chunks]
            maxima = whole.reshape(len(tile), -1, chunks).max(axis=1)
            floor = np.maximum(floor, np.sort(maxima, axis=1)[:, -self.k])
        rows, columns, values = _entries(tile, tile >= floor[:, None])
        self._merge(rows + block.start, columns + block.start, values)

    def improve_between(self, first: slice, second: slice) -> None:
        """Offer each of two blocks' rows to the other's lists."""
        tile = self.vectors[first] @ self.vectors[second].T
        rows, columns, values = _entries(tile, tile > self._kth_best(first)[:, None])
        self._merge(rows + first.start, columns + second.start, values)

        rows, columns, values = _entries(tile, tile > self._kth_best(second))
        # Numpy sorts integers of up to 16 bits by radix.
        order = np.argsort(columns.astype(np.min_scalar_type(tile.shape[1])), kind="stable")
        self._merge(columns[order] + second.start, rows[order] + first.start, values[order])

    def _kth_best(self, block: slice) -> NDArray[np.float32]:
        return np.ascontiguousarray(self.similarities[block, -1])

    def _merge(
        self, rows: NDArray[np.intp], candidates: NDArray[np.intp], values: NDArray[np.float32]
    ) -> None:
        """Keep the k best of each row's list and its candidates. `rows` must be ascending."""
        allowed = self.groups[rows] != self.groups[candidates]
        rows, candidates, values = rows[allowed], candidates[allowed], values[allowed]
        if not len(rows):
            return
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        counts = np.diff(starts, append=len(rows))
        touched = rows[starts]
        # One line per touched row: its list, then its candidates, then padding.
        lines = np.repeat(np.arange(len(touched)), counts)
        places = self.k + np.arange(len(rows)) - starts[lines]
        similarities = np.full((len(touched), self.k + counts.max()), -np.inf, np.float32)
        indices = np.zeros(similarities.shape, np.intp)
        similarities[:, : self.k] = self.similarities[touched]
        indices[:, : self.k] = self.indices[touched]
        similarities[lines, places] = values
        indices[lines, places] = candidates
        best = np.argsort(-similarities, axis=1, kind="stable")[:, : self.k]
        best = best + np.arange(len(touched))[:, None] * similarities.shape[1]
        self.similarities[touched] = similarities.take(best)
        self.indices[touched] = indices.take(best)


def _entries(
    tile: NDArray[np.float32], chosen: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float32]]:
    """Rows (ascending), columns and values of the chosen entries."""
    flat = np.flatnonzero(chosen)  # Several times faster than a two-dimensional nonzero.
    rows = flat // tile.shape[1]
    return rows, flat - rows * tile.shape[1], tile.take(flat)
