"""Searches over the pairs of a set of points, a tile of the distance matrix at a time.

A matrix product rules out most pairs of a tile. Unlike a k-d tree, that stays fast with ten or
hundreds of features, and lets the radius shrink during the search.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from skgp.measures._validation import Floats

Indices = NDArray[np.intp]

_TILE_ROWS = 128
_TILE_COLUMNS = 1024
# Below this share of the two squared norms, a product has lost too many digits to cancellation.
_CANCELLED = 1e-4


class Points:
    """Distinct points of about unit scale, sorted by the column `axis`.

    Every distance given or returned is squared.
    """

    def __init__(self, coordinates: Floats, axis: int) -> None:
        self.coordinates = coordinates
        self._sorted_column = np.ascontiguousarray(coordinates[:, axis])
        centred = coordinates - np.median(coordinates, axis=0)
        self._norms = np.einsum("ij,ij->i", centred, centred)
        ones = np.ones(len(centred))
        # left[i] @ right[j] is the squared distance, to within _error * (norms[i] + norms[j]).
        self._left = np.column_stack([-2 * centred, self._norms, ones])
        self._right = np.column_stack([centred, ones, self._norms])
        self._error = 4 * (centred.shape[1] + 2) * float(np.finfo(float).eps)
        self.largest_error = 2 * self._error * float(self._norms.max())

    def pairs_within(self, bound: Callable[[], float]) -> Iterator[tuple[Indices, Indices, Floats]]:
        """Yield batches of (i, j, distance), with i < j and the distance at most `bound()`."""
        column, norms = self._sorted_column, self._norms
        for top in range(0, len(column) - 1, _TILE_ROWS):
            rows = slice(top, min(top + _TILE_ROWS, len(column)))
            # If j is near i its norm is near i's, so the row's norm bounds the error.
            slack = 4 * self._error * norms[rows].max()
            for start in range(top, len(column), _TILE_COLUMNS):
                limit = bound() * (1 + 4 * self._error)
                reach = column[rows.stop - 1] + np.sqrt(limit)
                stop = min(start + _TILE_COLUMNS, int(column.searchsorted(reach, side="right")))
                if stop <= start:
                    break
                tile = self._left[rows] @ self._right[start:stop].T
                hits = np.flatnonzero(tile <= limit + slack)
                i, j = np.divmod(hits, stop - start)
                i += top
                j += start
                if start == top:
                    above = i < j
                    i, j, hits = i[above], j[above], hits[above]
                distances = self._refine(i, j, tile.ravel()[hits])
                near = distances <= bound()
                yield i[near], j[near], distances[near]

    def _refine(self, i: Indices, j: Indices, distances: Floats) -> Floats:
        """Compute anew, from the coordinates, the distances that cancellation has spoilt."""
        spoilt = np.flatnonzero(distances < _CANCELLED * (self._norms[i] + self._norms[j]))
        batch = max(1, 2**18 // self.coordinates.shape[1])
        for start in range(0, len(spoilt), batch):
            some = spoilt[start : start + batch]
            steps = self.coordinates[i[some]] - self.coordinates[j[some]]
            distances[some] = np.einsum("ij,ij->i", steps, steps)
        return distances

    def long_distance(self) -> float:
        """The distance from the outermost point to its farthest: a quick bound on the largest."""
        return float((self._right @ self._left[self._norms.argmax()]).max())

    def largest_distance(self) -> float:
        order = np.argsort(-self._norms)
        radii, left, right = np.sqrt(self._norms[order]), self._left[order], self._right[order]
        largest = self.long_distance()
        for top in range(0, len(order), _TILE_ROWS):
            for start in range(top, len(order), _TILE_COLUMNS):
                if (radii[top] + radii[start]) ** 2 <= largest:
                    break
                tile = left[top : top + _TILE_ROWS] @ right[start : start + _TILE_COLUMNS].T
                largest = max(largest, float(tile.max()))
        return largest

    def sampled_distances(self, i: Indices, j: Indices) -> Floats:
        """The distances between each point of `i` and each point of `j`."""
        return self._left[i] @ self._right[j].T
