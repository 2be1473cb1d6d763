"""Training data, and its layout for the kernels."""

from ctypes import addressof, c_char
from functools import cached_property
from math import prod

import numpy as np

from .._kernels.simd import LANES

# Long enough to hide the cost of dispatch, short enough for a program's values to stay in cache.
BLOCK_ROWS = 256
_BATCH_OUTPUTS = 1 << 20
# NumPy takes the extremes of columns slowly unless the rows are about this long.
_LONG_ROW = 512
# A table of more values is laid out piece by piece, unless it is so wide that this takes long.
_MAX_COPIED_VALUES = 1 << 21
_MAX_STREAMED_FEATURES = 32
_MAX_HELD_VALUES = 1 << 19


def aligned(*shape: int) -> np.ndarray:
    """An empty array that starts on a cache line."""
    size = prod(shape)
    buffer = np.empty(size + LANES)
    skip = -addressof(c_char.from_buffer(buffer.data)) % 64 // 8
    return buffer[skip : skip + size].reshape(shape)


def _lay_out(columns: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    by_row = blocks.transpose(0, 2, 1)
    whole, rest = divmod(len(columns), blocks.shape[2])
    by_row[:whole] = columns[: len(columns) - rest].reshape(whole, *by_row.shape[1:])
    by_row[whole:] = columns[-1]
    by_row[whole : whole + 1, :rest] = columns[len(columns) - rest :]
    return blocks


class Rows:
    """Features, a target, and positive weights, which are kept as shares that sum to 1.

    ``sigma`` has the standard deviation of each target, if the user knows it. ``counts`` has the
    user's own weights, if they may say how often each row was seen: uneven, and whole.
    ``given_weights`` has them whatever they are, unless all are 1. ``sigma_X`` has the standard
    deviations of the features.
    """

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None = None,
        sigma: np.ndarray | None = None,
        counts: np.ndarray | None = None,
        given_weights: np.ndarray | None = None,
        sigma_X: np.ndarray | None = None,
    ) -> None:
        self.X = X
        self.y = y
        self.sigma = sigma
        self.counts = counts
        self.given_weights = given_weights
        self.sigma_X = sigma_X
        self.weights = np.ones(len(y)) if weights is None else weights / weights.max()
        self.weights /= self.weights.sum()
        self.limits = float(y.min()), float(y.max())
        heaviest = y[self.weights.argmax()]
        self.mean = float(heaviest + (self.weights * (y - heaviest)).sum())
        farthest = max(self.limits[1] - self.mean, self.mean - self.limits[0])
        # Kernels see the target over this power of two, so that its squares cannot overflow.
        self.unit = float(np.ldexp(0.5, np.frexp(farthest)[1]))
        self.centred = (y - self.mean) / self.unit
        self.variance = float((self.weights * self.centred**2).sum())
        self.spread = self.variance**0.5 * self.unit
        # The error that rounding alone leaves.
        self.rounding = 1e-13 * self.spread + 2e-16 * abs(self.mean)
        self.outputs_per_batch = max(1, _BATCH_OUTPUTS // len(y))
        self.n_blocks = -(-len(y) // BLOCK_ROWS)
        self.block_rows = -(-len(y) // (self.n_blocks * LANES)) * LANES

    def __getstate__(self) -> dict[str, object]:
        """A copy lays itself out again."""
        return {name: value for name, value in vars(self).items() if not hasattr(Rows, name)}

    def __len__(self) -> int:
        return len(self.y)

    def take(self, chosen: np.ndarray) -> "Rows":
        optional = self.sigma, self.counts, self.given_weights, self.sigma_X
        known = (None if column is None else column[chosen] for column in optional)
        return Rows(self.X[chosen], self.y[chosen], self.weights[chosen], *known)

    def in_blocks(self, columns: np.ndarray) -> np.ndarray:
        """Lay out (rows, columns) as (blocks, columns, rows), with the last row as padding."""
        return _lay_out(columns, aligned(self.n_blocks, columns.shape[1], self.block_rows))

    @property
    def has_one_sign(self) -> bool:
        """Of the target."""
        return self.limits[0] > 0 or self.limits[1] < 0

    @property
    def has_two_outcomes(self) -> bool:
        """Whether every target is the lowest or the highest."""
        return bool(np.isin(self.y, self.limits).all())

    @property
    def is_small(self) -> bool:
        """Whether a fitted model can afford to hold a copy for a while."""
        return self.X.size <= _MAX_HELD_VALUES

    @cached_property
    def is_streamed(self) -> bool:
        """Whether to take ``features_in`` each time, and keep no second copy of the table."""
        return self.X.size > _MAX_COPIED_VALUES and self.X.shape[1] <= _MAX_STREAMED_FEATURES

    def features_in(self, start: int, stop: int) -> np.ndarray:
        """``features[start:stop]``."""
        X = self.X[start * self.block_rows : stop * self.block_rows]
        return _lay_out(X, aligned(stop - start, X.shape[1], self.block_rows))

    @cached_property
    def features(self) -> np.ndarray:
        return self.in_blocks(self.X)

    @cached_property
    def targets(self) -> np.ndarray:
        """Blocks of the target, the centred target and the weights; padding weighs nothing."""
        blocks = aligned(self.n_blocks, 3, self.block_rows)
        for i, column in enumerate((self.y, self.centred, self.weights)):
            _lay_out(column[:, None], blocks[:, i : i + 1])
        padding = np.arange(len(self), self.n_blocks * self.block_rows)
        blocks[padding // self.block_rows, 2, padding % self.block_rows] = 0.0
        blocks[:, 0] /= self.unit
        return blocks

    @cached_property
    def block_sums(self) -> np.ndarray:
        """Each block's weight, and its weighted sum of the centred target."""
        centred = self.targets[:, 1]
        weights = self.targets[:, 2]
        return np.array([weights.sum(axis=1), (weights * centred).sum(axis=1)])

    @cached_property
    def box(self) -> np.ndarray:
        """The lowest and the highest value of each feature."""
        X = self.X
        n_features = self.X.shape[1]
        fold = _LONG_ROW // max(1, n_features)
        if X.flags.c_contiguous and 1 < fold < len(X) // 4 and n_features:
            n_folded = len(X) - len(X) % fold
            folded = X[:n_folded].reshape(-1, fold * n_features)
            extremes = np.array([folded.min(axis=0), folded.max(axis=0)]).reshape(-1, n_features)
            X = np.concatenate([extremes, X[n_folded:]])
        return np.column_stack([X.min(axis=0), X.max(axis=0)])
