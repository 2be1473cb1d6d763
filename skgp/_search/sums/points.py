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
        features = aligned(self.X.shape[1] + 1, length := padded_length(len(self.X)))
        features[:-1] = self.X[np.arange(length) % len(self.X)].T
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
        padded = [
            X[np.arange(padded_length(len(X))) % max(1, len(X))] for X in (self.X, self.probes)
        ]
        return Rows(X := np.concatenate(padded), np.zeros(len(X)))
