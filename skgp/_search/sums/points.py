"""The places at which terms are evaluated, laid out for the kernels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ... import _operators as op
from ..._engine.budget import Clock
from ..._engine.least_squares import padded_length
from ..._engine.programs import Engine
from ..._engine.rows import Rows, aligned
from ..._engine.trees import Tree, Trees

ONE = Tree.node(op.CONST, 1.0)
_TRANSPOSED_ROWS = 2_048


@dataclass(frozen=True, eq=False)
class Points:
    """The rows' own features, unless there is a ``mixing``. Probes take no part in a fit."""

    engine: Engine
    X: np.ndarray
    probes: np.ndarray
    # A matrix that turns a term's values on ``X`` into what the rows see, as a weak form does.
    mixing: np.ndarray | None = None

    def outputs(self, terms: Trees, clock: Clock) -> np.ndarray:
        """Of each term, as the rows see it: on the padded rows, and then the padded probes."""
        with self.columns(terms, clock) as columns:
            return columns[:-1].copy()

    @contextmanager
    def columns(self, terms: Trees, clock: Clock) -> Iterator[np.ndarray]:
        """As ``outputs``, and last those of the constant 1. They last only for the block."""
        rows = self._extended
        n = len(terms)
        length = rows.n_blocks * rows.block_rows
        with self.engine.buffers.lend(aligned, (n + 1) * length) as space:
            columns = space[: (n + 1) * length].reshape(-1, length)
            self.engine.outputs(terms, rows, clock, columns[:-1])
            columns[-1] = 1.0
            if self.mixing is not None:
                seen = np.zeros((n + 1, padded_length(len(self.mixing))))
                seen[:, : len(self.mixing)] = columns[:, : len(self.X)] @ self.mixing.T
                columns = seen
            yield columns

    @cached_property
    def features(self) -> np.ndarray:
        """A row for each, and last one of ones."""
        n, n_features = self.X.shape
        features = aligned(n_features + 1, padded_length(n))
        # A block at a time, so that the transposition stays in the cache.
        for start in range(0, n, _TRANSPOSED_ROWS):
            block = self.X[start : start + _TRANSPOSED_ROWS]
            features[:-1, start : start + len(block)] = block.T
        features[:-1, n:] = _padding(self.X).T
        features[-1] = 1.0
        return features

    @cached_property
    def padded_mixing(self) -> np.ndarray:
        mixing = self.X[:0, :0] if self.mixing is None else self.mixing
        padded = np.zeros((len(mixing), self.features.shape[1]))
        padded[:, : mixing.shape[1]] = mixing
        return padded

    @cached_property
    def _extended(self) -> Rows:
        X = np.concatenate([self.X, _padding(self.X), self.probes, _padding(self.probes)])
        rows = Rows(X, np.zeros(len(X)))
        # A search passes over them far too often to lay them out each time.
        rows.is_streamed = False
        return rows


def _padding(X: np.ndarray) -> np.ndarray:
    """The first rows again, up to the length that the kernels take."""
    return X[np.arange(len(X), padded_length(len(X))) % max(1, len(X))]
