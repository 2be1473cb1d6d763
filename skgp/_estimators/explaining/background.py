"""What stands in for the training rows, once they are gone.

Each feature's distribution is kept as a few weighted values. How features go together is kept as
invented rows, which have the local means and covariances of the real ones' ranks.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

# Distributions are measured on at most this many rows, and their dependence on this many values.
MAX_ROWS = 8_192
_MAX_JOINT_VALUES = 8_192
# A value that fewer rows share is pooled with its neighbours, in at most so many pools.
_LEAST_SHARING = 4
_MAX_POOLS = 64
# The invented rows. They are shared evenly among cells, each of which has enough real ones.
N_INVENTED = 512
_MAX_CELLS = 32
_LEAST_CELL = 8


class Background(NamedTuple):
    """Plain arrays, for the features in ``columns``."""

    columns: list[int]
    # For each of those: its values, and the share of the weight at each.
    values: list[np.ndarray]
    shares: list[np.ndarray]
    # For each of those: the place in ``values`` of each invented row.
    places: np.ndarray
    weights: np.ndarray

    def of(self, columns: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Rows of these features, and their weights. One feature needs no invented rows."""
        chosen = [self.columns.index(column) for column in columns]
        if len(chosen) == 1:
            return self.values[chosen[0]][:, None], self.shares[chosen[0]]
        return np.column_stack([self.values[j][self.places[j]] for j in chosen]), self.weights


class _Points(NamedTuple):
    """The weighted values of all the features end to end, by feature and then by value."""

    features: np.ndarray
    values: np.ndarray
    shares: np.ndarray


def background_of(
    X: np.ndarray, weights: np.ndarray, columns: list[int], categories: Sequence[int]
) -> Background:
    if not columns:
        return Background([], [], [], np.empty((0, 0), np.uint16), np.empty(0))
    rows = np.random.default_rng(0).choice(len(X), min(len(X), MAX_ROWS), replace=False)
    weights = weights[rows] / weights[rows].sum()
    each = np.arange(len(columns))[:, None]
    points, counts, ranks = _distinct(X[rows, np.array(columns)[:, None]], weights)
    is_kept = counts >= max(_LEAST_SHARING, len(rows) / (8 * _MAX_POOLS))
    is_kept |= np.isin(columns, categories)[points.features] | np.isnan(points.values)
    features, values, shares = points if is_kept.all() else _pooled(points, counts, is_kept)
    ends = np.bincount(features).cumsum()

    n_joint = max(_MAX_JOINT_VALUES // len(columns), _MAX_CELLS * _LEAST_CELL)
    invented, weights = _invented(ranks.T[:n_joint], weights[:n_joint])
    # Each invented number becomes the feature's value of the same rank. Its shares sum to 1.
    order = np.argsort(invented.T, axis=1)
    middles = each + weights[order].cumsum(axis=1) - weights[order] / 2
    firsts = np.append(0, ends[:-1])[:, None]
    places = np.empty(order.shape, np.uint16)
    found = np.searchsorted(shares.cumsum(), middles).clip(firsts, ends[:, None] - 1)
    places[each, order] = found - firsts
    by_feature = np.split(values, ends[:-1]), np.split(shares, ends[:-1])
    return Background(columns, *by_feature, places, weights)


def _distinct(X: np.ndarray, weights: np.ndarray) -> tuple[_Points, np.ndarray, np.ndarray]:
    """``X`` has a row for each feature. Also each point's count, and each cell's rank in 0 to 1."""
    order = np.argsort(X, axis=1)
    each = np.arange(len(X))[:, None]
    ordered = X[each, order]
    is_new = np.ones(X.shape, bool)
    ranks = np.empty(X.shape)
    is_new[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]) & ~np.isnan(ordered[:, :-1])
    firsts = np.flatnonzero(is_new)
    features = firsts // X.shape[1]
    counts = np.diff(firsts, append=X.size)
    shares = np.add.reduceat(weights[order].ravel(), firsts)
    ranks[each, order] = (shares.cumsum() - shares / 2 - features).repeat(counts).reshape(X.shape)
    return _Points(features, ordered.ravel()[firsts], shares), counts, ranks


def _pooled(points: _Points, counts: np.ndarray, is_kept: np.ndarray) -> _Points:
    """Replace each pool of rare values by two that have its mean, variance and skewness."""
    features, x, mass, counts = (column[~is_kept] for column in (*points, counts))
    totals = np.bincount(features, counts).astype(np.int64)
    before = counts.cumsum() - counts - (totals.cumsum() - totals)[features]
    n_pools = (totals // _LEAST_SHARING).clip(1, _MAX_POOLS)
    keys = features * _MAX_POOLS + before * n_pools[features] // totals[features]
    is_first = np.diff(keys, prepend=-1) > 0
    firsts = np.flatnonzero(is_first)
    pools = is_first.cumsum() - 1
    total = np.bincount(pools, mass)
    low = x[firsts]
    high = np.maximum.reduceat(x, firsts)
    # From 0 to 1 in each pool, so that no power overflows or cancels.
    width = np.where(high > low, high - low, 1.0)
    x = (x - low[pools]) / width[pools]
    mass = mass / total[pools]
    mean = np.bincount(pools, mass * x)
    x -= mean[pools]
    variance = np.bincount(pools, mass * x * x)
    lean = np.bincount(pools, mass * x * x * x) / np.where(variance > 0, 2 * variance, 1.0)
    reach = np.sqrt(variance + lean * lean)
    tilt = lean / np.where(reach > 0, reach, 1.0)
    pairs = np.clip(low + width * (mean + lean + [-reach, reach]), low, high)
    features = np.append([features[firsts]] * 2, points.features[is_kept])
    values = np.append(pairs, points.values[is_kept])
    shares = np.append(total * [1 + tilt, 1 - tilt] / 2, points.shares[is_kept])
    order = np.lexsort((values, features))
    return _Points(features[order], values[order], shares[order])


def _invented(ranks: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows that depend on each cell only through its mean and its covariance; and their weights."""
    n_cells = 1
    while 2 * n_cells <= min(_MAX_CELLS, len(ranks) // _LEAST_CELL):
        n_cells *= 2
    # Repeats of no weight make the cells equally long.
    rows = np.arange(-(-len(ranks) // n_cells) * n_cells)
    cells = ranks[rows % len(ranks)][None]
    mass = np.where(rows < len(ranks), weights[rows % len(ranks)], 0.0)[None]
    while len(cells) < n_cells:
        each = np.arange(len(cells))
        order = np.argsort(cells[each, :, cells.var(axis=1).argmax(axis=1)], axis=1, kind="stable")
        cells = cells[each[:, None], order].reshape(2 * len(each), -1, ranks.shape[1])
        mass = mass[each[:, None], order].reshape(2 * len(each), -1)
    totals = mass.sum(axis=1, keepdims=True)
    mass = mass / np.where(totals > 0, totals, 1.0)
    means = mass[:, None] @ cells
    roots: Any = np.linalg.qr(np.sqrt(mass)[:, :, None] * (cells - means), mode="r")
    invented = means + _white(n_cells, roots.shape[1]) @ roots
    shares = totals.repeat(N_INVENTED // n_cells)
    return invented.reshape(N_INVENTED, -1), shares / shares.sum()


@lru_cache(maxsize=8)
def _white(n_cells: int, width: int) -> np.ndarray:
    """For each cell, columns of mean 0 and variance 1, and as many uncorrelated as can be."""
    n = N_INVENTED // n_cells
    draws = np.random.default_rng(0).uniform(size=(n_cells, n, width))
    left, _, right = np.linalg.svd(draws - draws.mean(axis=1, keepdims=True), full_matrices=False)
    white = left[:, :, : n - 1] @ right[:, : n - 1]
    return white / white.std(axis=1, keepdims=True)
