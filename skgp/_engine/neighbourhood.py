"""The weighted fitness and GBC of many models at once."""

import warnings

import numpy as np
from scipy import sparse

from .._kernels.losses import graph_sums
from .._kernels.simd import LANES
from .._losses import Loss
from ..measures._graph import NeighbourGraph, build_graph
from .rows import Rows, aligned

# The time to build the graph grows almost with the square of the rows, and no deadline cuts it.
MAX_GRAPH_ROWS = 100_000


def graph_of(rows: Rows, delta: float | str) -> NeighbourGraph:
    if len(rows) > MAX_GRAPH_ROWS:
        raise ValueError(
            "The weighted fitness, the 'gbc' objective and the GBC and GBLA callbacks take at most "
            f"{MAX_GRAPH_ROWS:,} training rows, but there are {len(rows):,}. Fit on a sample."
        )
    return build_graph(rows.X, delta, tie_breakers=[rows.y])


class Neighbourhood:
    """The graph of close rows, built once per fit.

    Outputs are far from ``epsilon`` times the range of the target, or else times their own.
    """

    def __init__(
        self, rows: Rows, delta: float | str, epsilon: float, weighs: bool, own_range: bool = False
    ) -> None:
        self.weighs_fitness = weighs
        self._rows = rows
        self._graph = graph_of(rows, delta)
        self._epsilon = epsilon
        self._own_range = own_range
        ends = np.concatenate([self._graph.first, self._graph.second])
        if not len(ends):
            warnings.warn(
                f"No two rows are close at gbc_delta={delta!r}, so the weighted fitness is the "
                "plain loss and GBC is the same for every model.",
                stacklevel=2,
            )
        edges = np.ones(len(ends), bool), (ends, np.roll(ends, len(ends) // 2))
        lists = sparse.csr_array(edges, shape=(len(rows), len(rows)))
        self._starts = lists.indptr.astype(np.int64)
        self._neighbours = lists.indices.astype("i4")
        self._target = rows.y / rows.unit
        self._lanes = aligned(len(rows), LANES)

    def measure(
        self, outputs: np.ndarray, lines: np.ndarray, kernel: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weighted sums of row losses and the GBC. ``lines`` lead to the rows' unit."""
        rows = self._rows
        n = len(outputs)
        sums = np.empty((2, n + LANES))
        ranges = np.full(n + LANES, np.ptp(rows.limits))
        if self._own_range:
            intercept, slope, low, high = lines.T
            ends = np.array([outputs.min(axis=1), outputs.max(axis=1)]) * slope + intercept
            ranges[:n] = np.ptp(ends.clip(low, high), axis=0) * rows.unit
        graph = self._starts, self._neighbours, self._gaps(ranges) / rows.unit
        graph_sums(outputs, lines, kernel, self._target, rows.weights, *graph, self._lanes, sums)
        return sums[0, :n], sums[1, :n] / max(1, len(self._neighbours))

    def weighted(self, loss: Loss, predictions: np.ndarray) -> list[float]:
        """The weighted fitness in NumPy: exact for any loss that is a weighted mean over rows."""
        rows = self._rows
        ranges = [np.ptp(p if self._own_range else rows.limits) for p in predictions]
        counts = map(self._graph.far_counts, predictions, self._gaps(np.array(ranges)))
        weights = (rows.weights / (1 + far) for far in counts)
        return [loss(rows.y, p, w) * w.sum() for p, w in zip(predictions, weights, strict=True)]

    def _gaps(self, ranges: np.ndarray) -> np.ndarray:
        """Equal outputs are never far, even when their range is 0."""
        return np.maximum(self._epsilon * ranges, np.finfo(float).tiny * max(1, self._rows.unit))
