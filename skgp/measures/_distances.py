"""Searches over the pairs of a set of points, a tile of the distance matrix at a time.

Halving the space, as a k-d tree does, rules out the points that are far from a tile's rows. A
matrix product then rules out most of the pairs that remain. Unlike a k-d tree alone, that stays
fast with hundreds of features, and lets the radius shrink during the search.
"""

from collections.abc import Callable, Iterator

import numpy as np

from skgp.measures._cells import Indices, nearby_points
from skgp.measures._validation import Floats

_TILE_ROWS = 128
_TILE_COLUMNS = 1024
# Below this share of the two squared norms, a product has lost too many digits to cancellation.
_CANCELLED = 1e-4
_CENTRE_ROWS = 64  # the centre only limits rounding, so the median of a few rows will do


class PointCloud:
    """Distinct points of about unit scale.

    Every distance given or returned is squared.
    """

    def __init__(self, coordinates: Floats) -> None:
        self.coordinates = coordinates
        n_points, n_columns = coordinates.shape
        centre = np.median(coordinates[:: max(1, n_points // _CENTRE_ROWS)], axis=0)
        # _left(i) @ _right[j] is the squared distance, to within _error * (norms[i] + norms[j]).
        self._right = np.empty((n_points, n_columns + 2))
        centred = np.subtract(coordinates, centre, out=self._right[:, :-2])
        self._norms = np.einsum("ij,ij->i", centred, centred)
        self._right[:, -2] = 1.0
        self._right[:, -1] = self._norms
        self._error = 4 * (n_columns + 2) * float(np.finfo(float).eps)
        self.largest_error = 2 * self._error * float(self._norms.max())

    def pairs_within(self, bound: Callable[[], float]) -> Iterator[tuple[Indices, Indices, Floats]]:
        """Yield batches of (i, j, distance), with i < j and the distance at most `bound()`."""
        for cell, nearby in nearby_points(self.coordinates, bound, _TILE_ROWS):
            left = self._left(cell)
            others = np.concatenate([cell, nearby])
            # If j is near i its norm is near i's, so the row's norm bounds the error.
            slack = 4 * self._error * self._norms[cell].max()
            for start in range(0, len(others), _TILE_COLUMNS):
                columns = others[start : start + _TILE_COLUMNS]
                tile = left @ self._right.take(columns, axis=0).T
                hits = np.flatnonzero(tile <= bound() * (1 + 4 * self._error) + slack)
                row, column = np.divmod(hits, len(columns))
                if start == 0:  # the cell meets itself, and so each of its pairs twice
                    above = row < column
                    row = row[above]
                    column = column[above]
                    hits = hits[above]
                ends = cell[row], columns[column]
                i = np.minimum(*ends)
                j = np.maximum(*ends)
                distances = self._refine(i, j, tile.ravel()[hits])
                near = distances <= bound()
                yield i[near], j[near], distances[near]

    def _left(self, points: Indices) -> Floats:
        left = self._right.take(points, axis=0)
        left[:, :-2] *= -2
        left[:, -2] = self._norms[points]
        left[:, -1] = 1.0
        return left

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
        return float((self._right @ self._left(self._norms.argmax(keepdims=True))[0]).max())

    def largest_distance(self) -> float:
        order = np.argsort(-self._norms)
        radii = np.sqrt(self._norms[order])
        left = self._left(order)
        right = self._right[order]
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
        return self._left(i) @ self._right[j].T
