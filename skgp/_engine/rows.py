"""Training data, and its layout for the kernels."""

from ctypes import addressof, c_char
from functools import cached_property
from math import prod

import numpy as np

from .._kernels.simd import LANES

# Long enough to hide the cost of dispatch, short enough for a program's values to stay in cache.
BLOCK_ROWS = 256
_BATCH_OUTPUTS = 1 << 20


def aligned(*shape: int) -> np.ndarray:
    """An empty array that starts on a cache line."""
    size = prod(shape)
    buffer = np.empty(size + LANES)
    skip = -addressof(c_char.from_buffer(buffer)) % 64 // 8
    return buffer[skip : skip + size].reshape(shape)


class Rows:
    """Features, a target, and positive weights, which are kept as shares that sum to 1.

    ``sigma`` has the standard deviation of each target, if the user knows it. ``counts`` has the
    user's own weights, if they may say how often each row was seen: uneven, and whole.
    """

    def __init__(
        self,
        X: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None = None,
        sigma: np.ndarray | None = None,
        counts: np.ndarray | None = None,
    ) -> None:
        self.X, self.y, self.sigma, self.counts = X, y, sigma, counts
        weights = np.ones(len(y)) if weights is None else weights / weights.max()
        self.weights = weights / weights.sum()
        self.limits = float(y.min()), float(y.max())
        self.mean = float(y[0] + (self.weights * (y - y[0])).sum())
        # Kernels see the target over this power of two, so that its squares cannot overflow.
        self.unit = float(np.ldexp(0.5, np.frexp(np.abs(y - self.mean).max())[1]))
        self.centred = (y - self.mean) / self.unit
        self.variance = float((self.weights * self.centred**2).sum())
        self.spread = self.variance**0.5 * self.unit
        # The error that rounding alone leaves.
        self.rounding = 1e-13 * self.spread + 2e-16 * abs(self.mean)
        self.outputs_per_batch = max(1, _BATCH_OUTPUTS // len(y))
        self.n_blocks = -(-len(y) // BLOCK_ROWS)
        self.block_rows = -(-len(y) // (self.n_blocks * LANES)) * LANES

    def __len__(self) -> int:
        return len(self.y)

    def take(self, chosen: np.ndarray) -> "Rows":
        known = (None if own is None else own[chosen] for own in (self.sigma, self.counts))
        return Rows(self.X[chosen], self.y[chosen], self.weights[chosen], *known)

    def in_blocks(self, columns: np.ndarray) -> np.ndarray:
        """Lay out (rows, columns) as (blocks, columns, rows), with the last row as padding."""
        blocks = aligned(self.n_blocks, columns.shape[1], self.block_rows)
        by_row = blocks.transpose(0, 2, 1)
        whole, rest = divmod(len(self), self.block_rows)
        by_row[:whole] = columns[: len(self) - rest].reshape(whole, *by_row.shape[1:])
        by_row[whole:] = columns[-1]
        by_row[whole : whole + 1, :rest] = columns[len(self) - rest :]
        return blocks

    @cached_property
    def features(self) -> np.ndarray:
        return self.in_blocks(self.X)

    @cached_property
    def targets(self) -> np.ndarray:
        """Blocks of the target, the centred target and the weights; padding weighs nothing."""
        blocks = self.in_blocks(np.column_stack([self.y / self.unit, self.centred, self.weights]))
        padding = np.arange(len(self), self.n_blocks * self.block_rows)
        blocks[padding // self.block_rows, 2, padding % self.block_rows] = 0.0
        return blocks

    @cached_property
    def block_sums(self) -> np.ndarray:
        """Each block's weight, and its weighted sum of the centred target."""
        centred, weights = self.targets[:, 1], self.targets[:, 2]
        return np.array([weights.sum(axis=1), (weights * centred).sum(axis=1)])

    @cached_property
    def box(self) -> np.ndarray:
        """The lowest and the highest value of each feature."""
        return np.column_stack([self.X.min(axis=0), self.X.max(axis=0)])
