"""What the tests of fit need to know of the rows, worked out once for all the formulas."""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from .._engine.rows import Rows
from .noise.replicates import replicate_groups

# A table is sorted by its target if the steps one way are at most this share of the others.
_SORTED = 0.05
_MIN_COPIES = 5
# A label that has so many rows gets at least this share of a sample's size.
_OF_EACH_LABEL = 0.01
_RAKINGS = 8


class Layout:
    """It holds no reference to its ``Rows``, so that the weak cache can free both."""

    def __init__(self, rows: Rows) -> None:
        self.X = rows.X
        self.y = rows.y
        self._groups: dict[tuple[int, ...], np.ndarray] = {}
        self._samples: dict[int, tuple[np.ndarray, Rows]] = {}
        self._strata: dict[tuple[int, tuple[int, ...]], tuple[np.ndarray, Rows, np.ndarray]] = {}
        self._distinct: Rows | None = None
        self._ranked: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    @cached_property
    def is_discrete(self) -> bool:
        return 2 * len(np.unique(self.y)) <= len(self.y)

    @property
    def n_distinct(self) -> int:
        return int(self._groups_in(tuple(range(self.X.shape[1]))).max()) + 1

    @cached_property
    def is_sorted_by_target(self) -> bool:
        """Then neighbouring rows are alike whatever the noise does."""
        steps = np.diff(self.y)
        fewer, more = sorted([(steps > 0).sum(), (steps < 0).sum()])
        return bool(fewer <= _SORTED * more)

    @cached_property
    def originals(self) -> np.ndarray | None:
        """The first row of each replicate group, if the others are mere copies of it."""
        groups = self._groups_in(tuple(range(self.X.shape[1])))
        if len(groups) - groups.max() - 1 < max(_MIN_COPIES, len(groups) / 4):
            return None
        first = np.unique(groups, return_index=True)[1]
        return np.sort(first) if (self.y[first][groups] == self.y).all() else None

    def without_copies(self, rows: Rows) -> Rows:
        if self._distinct is None:
            assert self.originals is not None
            groups = self._groups_in(tuple(range(self.X.shape[1])))
            firsts = rows.take(self.originals)
            weights = np.bincount(groups, rows.weights)[groups[self.originals]]
            known = {"given_weights": firsts.given_weights}
            self._distinct = Rows(firsts.X, firsts.y, weights, firsts.sigma, **known)
        return self._distinct

    def sample(self, rows: Rows, limit: int) -> tuple[np.ndarray, Rows]:
        """At most so many of the rows, in their order, with their places."""
        if len(rows) <= limit:
            return np.arange(len(rows)), rows
        if limit not in self._samples:
            seen = np.sort(np.random.default_rng(0).choice(len(rows), limit, replace=False))
            self._samples[limit] = seen, rows.take(seen)
        return self._samples[limit]

    def stratified(
        self, rows: Rows, limit: int, columns: tuple[int, ...]
    ) -> tuple[np.ndarray, Rows, np.ndarray]:
        """As ``sample``, with more rows of the rare labels of these columns.

        Also the rows that each stands for, by which every label has the weight that it has in the
        table: Deming and Stephan's raking.
        """
        if (limit, columns) not in self._strata:
            labels = [np.nan_to_num(self.X[:, j] + 1).astype(np.intp) for j in columns]
            is_seen = np.zeros(len(rows), bool)
            is_seen[self._shuffle[:limit]] = True
            for of_row in labels:
                order = self._shuffle[np.argsort(of_row[self._shuffle], kind="stable")]
                firsts = np.append(0, np.bincount(of_row).cumsum())[of_row[order]]
                is_seen[order[np.arange(len(rows)) - firsts < _OF_EACH_LABEL * limit]] = True
            seen = np.flatnonzero(is_seen)
            totals = [np.bincount(of_row, rows.weights) for of_row in labels]
            stands_for = np.ones(len(seen))
            for of_row, total in [*zip(labels, totals, strict=True)] * _RAKINGS:
                own = of_row[seen]
                stands_for *= total[own] / np.bincount(own, rows.weights[seen] * stands_for)[own]
            self._strata[limit, columns] = seen, rows.take(seen), stands_for
        return self._strata[limit, columns]

    def replicate_groups(self, used: list[int]) -> np.ndarray:
        """Rows that agree in all the features; or, where none do, in those in use."""
        groups = self._groups_in(tuple(range(self.X.shape[1])))
        return groups if groups.max() + 1 < len(groups) else self._groups_in(tuple(used))

    def n_values(self, column: int) -> int:
        order, ranks = self.ranked(column)
        return 1 + int(np.count_nonzero(np.diff(ranks[order])))

    def ranked(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        if column not in self._ranked:
            self._ranked[column] = self.ranking(self.X[:, column])
        return self._ranked[column]

    def ranking(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The order, with ties shuffled; and each row's rank from 0 to 1, with ties equal."""
        order = self._shuffle[np.argsort(values[self._shuffle], kind="stable")]
        ordered = values[order]
        ranks = np.empty(len(values))
        ranks[order] = ordered.searchsorted(ordered) + ordered.searchsorted(ordered, "right")
        return order, ranks / (2 * len(values))

    @cached_property
    def _shuffle(self) -> np.ndarray:
        return np.random.default_rng(0).permutation(len(self.y))

    def _groups_in(self, columns: tuple[int, ...]) -> np.ndarray:
        if columns not in self._groups:
            self._groups[columns] = replicate_groups(self.X[:, columns])
        return self._groups[columns]


_LAYOUTS: WeakKeyDictionary[Rows, Layout] = WeakKeyDictionary()


def layout_of(rows: Rows) -> Layout:
    if rows not in _LAYOUTS:
        _LAYOUTS[rows] = Layout(rows)
    return _LAYOUTS[rows]
