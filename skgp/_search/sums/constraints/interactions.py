"""Which features may meet in a term."""

from dataclasses import dataclass, replace

import numpy as np

from ...._engine.trees import Trees


@dataclass(frozen=True, eq=False)
class Interactions:
    # The feature that each column is made from.
    sources: np.ndarray
    # The most features in a term; and a row for each set that may share one, or None for any.
    most: int
    circles: np.ndarray | None = None

    def of_columns(self, columns: np.ndarray) -> "Interactions":
        return replace(self, sources=self.sources[columns])

    def allow(self, terms: Trees) -> np.ndarray:
        leaves = np.flatnonzero(terms.codes < 0)
        n = self.sources.max() + 1
        owners = terms.offsets.searchsorted(leaves, side="right") - 1
        owners, features = np.divmod(np.unique(owners * n + self.sources[~terms.codes[leaves]]), n)
        allowed = np.bincount(owners, minlength=len(terms)) <= self.most
        if self.circles is None:
            return allowed
        strangers = np.zeros((len(terms), len(self.circles)), np.int64)
        np.add.at(strangers, owners, ~self.circles.T[features])
        return allowed & (strangers == 0).any(axis=1)
