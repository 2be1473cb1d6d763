"""A table with categories and gaps, as numeric columns that each stand for a small formula."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ... import _operators as op
from ..._engine.rows import Rows
from ..._engine.trees import Tree, Trees
from ...expression._categories import Label, lookup_spans
from ...expression._evaluate import evaluate

_LOOKUP_SIZE = 3


@dataclass(frozen=True)
class Encoding:
    """Column ``j`` is feature ``j`` with its gaps filled, or zeros if that is a category.

    The columns after those are tests, such as ``is_missing(age)`` and ``region == "north"``,
    and lookups, which hold an offset for each label.
    """

    # The labels of each category, and what a gap counts as in each other feature.
    categories: dict[int, tuple[Label, ...]]
    stand_ins: dict[int, float]
    columns: Trees
    # The nats that each column costs for having been chosen by the target.
    prices: np.ndarray

    @classmethod
    def from_plain(cls, state: dict[str, Any]) -> Self:
        columns: Any = {"columns": Trees.from_arrays(state["columns"])}
        return cls(**state | columns)

    def to_plain(self) -> dict[str, Any]:
        return vars(self) | {"columns": self.columns.to_arrays()}

    @property
    def n_features(self) -> int:
        return len(self.categories) + len(self.stand_ins)

    @property
    def changes_nothing(self) -> bool:
        """Whether the training table had only numbers, and no gap."""
        return not self.categories and len(self.columns.codes) == self.n_features

    @property
    def sources(self) -> np.ndarray:
        """The feature that each column is made from."""
        tested = ~self.columns.codes[self.columns.offsets[self.n_features : -1]]
        return np.append(np.arange(self.n_features), tested)

    @property
    def are_lookups(self) -> np.ndarray:
        return self._roots == op.LOOKUP

    @property
    def _roots(self) -> np.ndarray:
        return self.columns.codes[self.columns.offsets[1:] - 1]

    @property
    def without_lookups(self) -> Self:
        kept = np.flatnonzero(~self.are_lookups)
        return replace(self, columns=self.columns.take(kept), prices=self.prices[kept])

    @property
    def column_sizes(self) -> np.ndarray:
        """As a user counts them."""
        return np.where(self.are_lookups, _LOOKUP_SIZE, self.columns.sizes)

    def rules(self, rows: Rows) -> dict[str, Any]:
        """The fields of the search's ``Rules`` that say what the columns of its rows are."""
        if self.changes_nothing:
            return {}
        tests = np.arange(len(self.columns)) >= self.n_features
        labelled = {j: len(labels) for j, labels in self.categories.items() if np.ptp(rows.box[j])}
        settings = {"extra_prices": self.prices, "tests": tests, "labelled": labelled}
        if self.are_lookups.any():
            settings["lookups"] = self.are_lookups
        if labelled:
            reads_labels = np.isin(self._roots, (op.IN, op.LOOKUP))
            settings["sources"] = np.where(reads_labels, self.sources, -1)
        return settings | {"extra_nodes": self.column_sizes - 1}

    def rows(self, rows: Rows) -> Rows:
        """As the search sees them."""
        if self.changes_nothing and not np.isnan(rows.X.min()):
            return rows
        X = np.empty((len(rows), len(self.columns)), order="F")
        for j, column in enumerate(self.columns):
            X[:, j] = evaluate(*column, rows.X, stand_ins=self.stand_ins)
        # Lookups read a category's own column. With nothing else to pick, terms would too.
        for j in self.categories if np.ptp(X, axis=0).any() else ():
            X[:, j] = np.nan_to_num(rows.X[:, j], nan=-1.0)
        n_tests = X.shape[1] - self.n_features
        sigma_X = None if rows.sigma_X is None else np.pad(rows.sigma_X, ((0, 0), (0, n_tests)))
        return Rows(X, rows.y, rows.weights, rows.sigma, rows.counts, sigma_X=sigma_X)

    def expanded(self, tree: Tree) -> Tree:
        """A tree over the search's columns, as one over the table's. Lookups stay as they are."""
        if self.changes_nothing:
            return tree
        nodes = Trees.sized(*tree, np.ones(tree.size, np.int64))
        is_column = tree.codes < 0
        is_column[[first for first, _ in lookup_spans(tree.codes)]] = False
        pieces = np.where(is_column, ~tree.codes, len(self.columns) + np.arange(tree.size))
        whole = Trees.concatenate([self.columns, nodes]).take(pieces)
        return Tree(whole.codes, whole.consts)

    def sizes(self, trees: Trees) -> np.ndarray:
        """Of the expanded trees."""
        per_node = np.append(self.column_sizes, 1)[np.maximum(~trees.codes, -1)]
        per_node[trees.codes == op.ENTRY] = 0
        return np.diff(np.append(0, np.cumsum(per_node))[trees.offsets])
