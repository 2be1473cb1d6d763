"""Division of a set of points into small cells, each with the points that lie near it."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from skgp.measures._validation import Floats

Indices = NDArray[np.intp]

_SPREAD_ROWS = 32  # enough to tell a wide column from a narrow one
_MARGIN = 1 + 1e-6  # rounding must never rule out a pair that lies on the bound


def nearby_points(
    coordinates: Floats, bound: Callable[[], float], cell_size: int
) -> Iterator[tuple[Indices, Indices]]:
    """Yield each cell's points, and those of later cells that may be within `bound()` of one.

    The bound is a squared distance, and may shrink between cells.
    """

    def divide(
        cell: Indices, box: dict[int, tuple[float, float]], nearby: Indices, gaps: Floats
    ) -> Iterator[tuple[Indices, Indices]]:
        # `box` has the cell's range in each column cut so far, `gaps` the squared distances to it.
        if len(cell) <= cell_size:
            yield cell, nearby
            return
        axis = int(coordinates[cell[:: max(1, len(cell) // _SPREAD_ROWS)]].var(axis=0).argmax())
        column = coordinates[:, axis]
        middle = len(cell) // 2
        cell = cell[np.argpartition(column[cell], middle)]
        lower = cell[:middle]
        upper = cell[middle:]

        nearby = np.concatenate([upper, nearby])
        gaps = np.concatenate([np.zeros(len(upper)), gaps])
        values = column[nearby]
        if axis in box:
            gaps -= _squared_gaps(values, *box[axis])
        # The lower half takes the pairs between the halves, so the upper half skips itself.
        for half, others in ((lower, slice(None)), (upper, slice(len(upper), None))):
            inside = column[half]
            extent = inside.min(), inside.max()
            new_gaps = gaps[others] + _squared_gaps(values[others], *extent)
            near = np.flatnonzero(new_gaps <= _MARGIN * bound())
            yield from divide(half, {**box, axis: extent}, nearby[others][near], new_gaps[near])

    return divide(np.arange(len(coordinates)), {}, np.empty(0, np.intp), np.empty(0))


def _squared_gaps(values: Floats, low: float, high: float) -> Floats:
    return np.square(values - np.clip(values, low, high))
