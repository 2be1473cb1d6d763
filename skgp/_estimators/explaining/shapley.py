"""Shapley values of a sum of parts. An absent feature takes its values from the background.

Shapley values add, so each part is a game of its own few features. What clipping cuts off is one
more game, of all of them.
"""

from collections.abc import Iterator
from math import comb

import numpy as np

from .background import N_INVENTED, Background
from .parts import Cut, Group, Part

# Up to this many features in a part, every subset of them is tried.
MAX_EXACT = 6
# The values that are held at once. More would fall out of the cache.
_MAX_VALUES = 1 << 19
_ALL = slice(None)


def mean_of(game: Part | Cut, background: Background) -> float:
    """Over the rows on which it is finite."""
    if not game.columns:
        return float(game(np.empty((1, 0)))[0])
    rows, weights = background.of(game.columns)
    values = game(rows)
    is_finite = np.isfinite(values)
    return float(values[is_finite] @ weights[is_finite] / weights[is_finite].sum())


def shapley_values(games: list[Part | Cut], X: np.ndarray, background: Background) -> np.ndarray:
    """A row in which a part is not finite is NaN."""
    found = np.zeros(X.shape)
    is_finite = np.ones(len(X), bool)
    for game in games:
        if game.columns:
            features = X[:, game.columns]
            whole = game(features)
            mean = mean_of(game, background)
            play = _by_subsets if len(game.columns) <= MAX_EXACT else _by_orders
            rows = _within_reach(game, features, background) if isinstance(game, Cut) else _ALL
            values = np.zeros(features.shape)
            values[rows] = play(game, features[rows], whole[rows], mean, background)
            found[:, game.columns] += values
            is_finite &= np.isfinite(whole)
    found[~is_finite] = np.nan
    return found


def _by_subsets(
    game: Part | Cut, X: np.ndarray, whole: np.ndarray, mean: float, background: Background
) -> np.ndarray:
    n = len(game.columns)
    found = np.repeat((whole - mean)[:, None] / n, n, axis=1)
    for is_present, weights, rows, values in _mixes(game, X, background):
        size = int(is_present.sum())
        shares = np.where(is_present, 1 / comb(n - 1, size - 1), -1 / comb(n - 1, size)) / n
        found[rows] += ((_finite(values, mean) - mean) * weights).sum(axis=1)[:, None] * shares
    return found


def _mixes(
    game: Part | Group | Cut, X: np.ndarray, background: Background
) -> Iterator[tuple[np.ndarray, np.ndarray, slice, np.ndarray]]:
    """By proper subset of present features: the background's weights, some rows, their values."""
    n = len(game.columns)
    for subset in range(1, 2**n - 1):
        is_present = np.array([subset >> j & 1 for j in range(n)], bool)
        others, weights = background.of(np.compress(~is_present, game.columns).tolist())
        for rows in _chunks(len(X), len(others) * n):
            mixed = np.empty((n, len(X[rows]), len(others)))
            mixed[is_present] = X[rows].T[is_present, :, None]
            mixed[~is_present] = others.T[:, None]
            yield is_present, weights, rows, game(np.moveaxis(mixed, 0, -1))


def _within_reach(cut: Cut, X: np.ndarray, background: Background) -> np.ndarray | slice:
    """The rows of which a mix with the background may pass the limits. The others lose nothing.

    The sum is no further out than the extremes of its groups, added up.
    """
    if any(len(group.columns) > MAX_EXACT for group, _ in cut.groups):
        return _ALL
    lows = np.zeros(len(X))
    highs = np.zeros(len(X))
    for group, places in cut.groups:
        own = group(X[:, places])
        absent = group(background.of(group.columns)[0]) if group.columns else own[:1]
        low = np.minimum(own, absent.min())
        high = np.maximum(own, absent.max())
        for _, _, rows, values in _mixes(group, X[:, places], background):
            low[rows] = np.minimum(low[rows], values.min(axis=1))
            high[rows] = np.maximum(high[rows], values.max(axis=1))
        lows += low
        highs += high
    return ~((cut.limits[0] <= lows) & (highs <= cut.limits[1]))


def _by_orders(
    game: Part | Cut, X: np.ndarray, whole: np.ndarray, mean: float, background: Background
) -> np.ndarray:
    """Turn each invented row into the given one, feature by feature, in a drawn order and back."""
    n = len(game.columns)
    others, weights = background.of(game.columns)
    turns = np.random.default_rng(0).random((N_INVENTED, n)).argsort(axis=1)
    turns = np.vstack([turns, n - 1 - turns])
    others = np.vstack([others, others])
    weights = np.tile(weights / 2, 2)
    found = np.empty(X.shape)
    for rows in _chunks(len(X), len(others) * n):
        steps = np.diff(_finite(game.along(X[rows], others, turns), mean), axis=-1)
        by_feature = np.take_along_axis(steps, turns[None], axis=-1).transpose(0, 2, 1)
        found[rows] = (np.ascontiguousarray(by_feature) * weights).sum(axis=-1)
    return found


def _finite(values: np.ndarray, mean: float) -> np.ndarray:
    """A mix of two rows can overflow where neither does."""
    return np.where(np.isfinite(values), values, mean)


def _chunks(n_rows: int, values_per_row: int) -> Iterator[slice]:
    step = max(1, _MAX_VALUES // values_per_row)
    return (slice(start, start + step) for start in range(0, n_rows, step))
