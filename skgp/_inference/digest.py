"""Tell whether two models were fitted to the same rows, without keeping any."""

from hashlib import blake2b
from weakref import WeakKeyDictionary

import numpy as np

from .._engine.rows import Rows

# Enough to tell tables apart, and too few to single one out from all that are possible.
_BYTES = 4
# Odd, with about half of its bits set: 2**64 over the golden ratio.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

_DIGESTS: WeakKeyDictionary[Rows, tuple[str, str]] = WeakKeyDictionary()


def digests_of(rows: Rows) -> tuple[str, str]:
    """One of the target in its order, whatever the features; and one of whole rows in any order."""
    if rows not in _DIGESTS:
        y = (rows.y + 0.0).view(np.uint64)
        by_row = _mixed(_mixed(rows.X.view(np.uint64).sum(axis=1)) + y)
        _DIGESTS[rows] = _digest(y), _digest(by_row.sum(keepdims=True))
    return _DIGESTS[rows]


def are_same_rows(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    return any(a == b for a, b in zip(first, second, strict=True))


def _mixed(bits: np.ndarray) -> np.ndarray:
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * _MULTIPLIER
    return bits


def _digest(bits: np.ndarray) -> str:
    return blake2b(bits.astype("<u8").tobytes(), digest_size=_BYTES).hexdigest()
