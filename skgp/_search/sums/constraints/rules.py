"""What a model may be. Every candidate passes this one gate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .... import _operators as op
from ...._engine.trees import Tree, Trees
from ...._kernels.members import FITS, IN_RIDGE_TERM, N_COUNTS, SIZE, SPARE, count_nodes
from ...._kernels.monotonicity import PROVED, REFUTED
from ...._kernels.trees import Alphabet
from ..models import Models, RidgeTerm, Skeleton
from .interactions import Interactions
from .monotonicity import monotonicity_verdicts
from .units import Units

# The parts of the box that a proof may look at: in a screening, in the search, and at the end.
_FEW_PARTS = 4
_PARTS = 400
_MANY_PARTS = 20_000
# A column is far from zero from so many times its range.
_REMOTE = 5.0


@dataclass(frozen=True, eq=False)
class Rules:
    alphabet: Alphabet
    # Of all the training rows, sampled or not.
    box: np.ndarray
    n_rows: int
    max_size: int
    # None leaves it to the score.
    intercept: bool | None
    link: int | None = None
    most_terms: int = 100
    allows_approximations: bool = True
    # The nodes beyond ``max_size`` that a ridge term may have. That is the last column.
    room_for_ridge: int = 0
    ridge: RidgeTerm | None = None
    # Whether the user has left the size to the search.
    pays_for_length: bool = False
    # How many distinct values each column has, if that is known.
    n_values: np.ndarray | None = None
    # Where columns stand for small formulas, such as a test of a category: the nodes that each has
    # beyond one, and the nats that it costs beyond the choice of a feature.
    extra_nodes: np.ndarray | None = None
    extra_prices: np.ndarray | None = None
    # The rows on which those were chosen. A sample of them holds only its share of their luck.
    n_choosing_rows: int = 1
    # Which columns are tests, of 1 or 0, or lookups. These may only be factors.
    tests: np.ndarray | None = None
    # Which columns are lookups, which hold an offset for each label.
    lookups: np.ndarray | None = None
    # For a lookup or a test of labels, the column of those labels; or else -1.
    sources: np.ndarray | None = None
    # The columns that hold the indices of labels, with how many there are. No term has them.
    labelled: Mapping[int, int] = field(default_factory=dict)
    # For each column: 1 if the formula may never fall along it, -1 if it may never rise, or 0.
    directions: np.ndarray | None = None
    interactions: Interactions | None = None
    units: Units | None = None

    def for_columns(self, columns: np.ndarray) -> "Rules":
        """For a search that sees only these, and whose sums give something else than the target."""
        per_column = (
            "box",
            "n_values",
            "extra_nodes",
            "extra_prices",
            "tests",
            "lookups",
            "sources",
        )
        selected = {n: a[columns] for n in per_column if (a := getattr(self, n)) is not None}
        return replace(
            self,
            **selected,
            intercept=None,
            link=None,
            ridge=None,
            labelled={p: self.labelled[j] for p, j in enumerate(columns) if j in self.labelled},
            directions=None,
            interactions=self.interactions and self.interactions.of_columns(columns),
            units=self.units and Units(self.units.columns[columns], self.units.target * np.nan),
        )

    def with_ridge_term(self, ridge: RidgeTerm, ends: np.ndarray) -> "Rules":
        """With one more column, which lies between these ends."""
        none = np.zeros(len(self.box), np.int64)
        units = self.units
        interactions = self.interactions
        size = self.tree_sizes(Trees.pack([ridge.sum]))[0]
        added = {
            "n_values": np.inf,
            "extra_prices": 0.0,
            "tests": False,
            "lookups": False,
            "sources": -1,
            "directions": 1.0,
        }
        extended: dict[str, Any] = {
            n: np.append(a, v) for n, v in added.items() if (a := getattr(self, n)) is not None
        }
        return replace(
            self,
            **extended,
            ridge=ridge,
            box=np.vstack([self.box, ends]),
            # Its own weight goes into those of its features.
            extra_nodes=np.append(none if self.extra_nodes is None else self.extra_nodes, size - 3),
            interactions=interactions and interactions.of_columns(np.append(range(len(none)), 0)),
            units=units and replace(units, columns=np.vstack([units.columns, units.target])),
        )

    @cached_property
    def max_terms(self) -> int:
        return min(self.most_terms, max(1, (self.max_size + 1) // 4))

    @cached_property
    def features(self) -> np.ndarray:
        """The columns that terms are made of."""
        box = self.box[: len(self.box) - (self.ridge is not None)]
        varying = np.setdiff1d(np.flatnonzero(box[:, 0] < box[:, 1]), list(self.labelled))
        return varying.astype(np.int64) if len(varying) else np.arange(len(box))

    @cached_property
    def numbers(self) -> np.ndarray:
        """The features that may stand anywhere in a term."""
        return self.features if self.tests is None else self.features[~self.tests[self.features]]

    @cached_property
    def are_lookups(self) -> np.ndarray:
        return np.zeros(len(self.box), bool) if self.lookups is None else self.lookups

    @property
    def ridge_features(self) -> np.ndarray:
        """Without the tests of a category that has a lookup, which says all that they do."""
        if self.sources is None:
            return self.features
        is_repeated = np.isin(self.sources, self.sources[self.are_lookups]) & ~self.are_lookups
        return self.features[~is_repeated[self.features]]

    @cached_property
    def origins(self) -> np.ndarray:
        """For each column that is far from zero, as years are, a round number where it starts."""
        low, high = self.box.T
        with np.errstate(all="ignore"):
            step = 10.0 ** np.floor(np.log10(high - low))
            starts = np.ceil(low / step - 0.25) * step
            is_remote = np.maximum(low, -high) > _REMOTE * (high - low)
        return np.array([float(f"{x:.12g}") for x in np.where(is_remote, starts, np.nan)])

    @cached_property
    def codes(self) -> frozenset[int]:
        """What a term may hold, beside features."""
        constant = [op.CONST] if self.alphabet.p_constant > 0 else []
        return frozenset(self.alphabet.functions.tolist() + constant)

    def has_lookups(self, tree: Tree) -> bool:
        return bool(self.are_lookups[~tree.codes[tree.codes < 0]].any())

    @cached_property
    def choice_prices(self) -> np.ndarray:
        if self.extra_prices is None:
            return np.zeros(len(self.box))
        return self.extra_prices * min(1.0, self.n_rows / self.n_choosing_rows)

    def allow(self, *codes: int) -> bool:
        return self.codes.issuperset(codes)

    def tree_sizes(self, trees: Trees) -> np.ndarray:
        """As a user will count them."""
        if self.extra_nodes is None:
            return trees.sizes
        extra = np.append(self.extra_nodes, 0)[np.maximum(~trees.codes, -1)]
        return trees.sizes + np.diff(np.append(0, np.cumsum(extra))[trees.offsets])

    def sizes(self, models: Models) -> np.ndarray:
        return self._counts(models)[SIZE]

    def in_ridge_term(self, models: Models) -> np.ndarray:
        """The nodes that each model has there, beyond one."""
        return self._counts(models)[IN_RIDGE_TERM]

    def _counts(self, models: Models) -> np.ndarray:
        """Models remember them."""
        rules, counts = models.memory.get("counts", (None, None))
        if rules is not self:
            terms = models.terms
            counts = np.empty((N_COUNTS, len(models)), np.int64)
            arrays = terms.codes, terms.offsets, models.members, models.has_intercept
            count_nodes(*arrays, *self._counting, np.empty((len(terms), 2), np.int64), counts)
            models.memory["counts"] = self, counts
        return np.asarray(counts)

    @cached_property
    def _counting(self) -> tuple[np.ndarray, int, tuple[int, ...]]:
        extra = np.zeros(len(self.box), np.int64)
        extra += 0 if self.extra_nodes is None else self.extra_nodes
        limits = self.max_size, self.max_terms, self.room_for_ridge, self.link is not None
        return extra, int(self.ridge.code) if self.ridge else 0, tuple(map(int, limits))

    def spare_nodes(self, models: Models) -> np.ndarray:
        return self._counts(models)[SPARE]

    def admit(self, models: Models) -> np.ndarray:
        """Whether each model keeps the constraints that its weights have no say in."""
        fits = self._counts(models)[FITS] > 0
        if self.interactions is None and self.tests is None:
            return fits
        faults = self.faults(models.terms)
        return fits & (models.total(faults) == 0) if faults.any() else fits

    def faults(self, terms: Trees) -> np.ndarray:
        """For each term, how often its columns meet where they may not."""
        faults = np.zeros(len(terms), np.int64)
        if self.interactions is not None:
            faults += ~self.interactions.allow(terms)
        if self.tests is not None:
            faults += _misplaced(self.tests & ~self.are_lookups, terms)
        if self.lookups is not None:
            faults += _buried(self.are_lookups, terms)
        return faults

    def are_monotonic(
        self, models: Models, weights: np.ndarray, screening: bool = False
    ) -> np.ndarray:
        """Whether each model is proved monotonic with its weights, of which the intercept is first.

        A screening bars only those that are quickly shown not to be.
        """
        if self.directions is None:
            return np.ones(len(models), bool)
        sums = models.terms, models.members, weights[:, 1:]
        n_parts = _FEW_PARTS if screening else _PARTS
        verdicts = monotonicity_verdicts(*sums, self.box, self.directions, n_parts)
        return verdicts != REFUTED if screening else verdicts == PROVED

    def is_monotonic(self, formula: Tree, quickly: bool = False) -> bool:
        if self.directions is None:
            return True
        whole = Trees.pack([formula]), np.zeros((1, 1), np.int64), np.ones((1, 1))
        n_parts = _PARTS if quickly else _MANY_PARTS
        return bool(monotonicity_verdicts(*whole, self.box, self.directions, n_parts)[0] == PROVED)

    def keeps(self, formula: Tree, quickly: bool = False) -> bool:
        """Whether an admitted model keeps the constraints with these numbers, in this spelling."""
        is_linked = self.link is not None and formula.codes[-1] == self.link
        inside = Tree(*(array[: len(array) - is_linked] for array in formula))
        agrees = self.units is None or self.units.of_constants(inside) is not None
        return agrees and self.is_monotonic(formula, quickly)

    def with_due_intercepts(self, models: Models) -> Models:
        """Where the score is to decide, a sum of no terms is still a constant."""
        wanted = models.has_intercept | (models.n_terms == 0)
        due = wanted if self.intercept is None else np.full(len(models), self.intercept)
        return Models(models.terms, models.members, due)

    def packed(self, skeletons: Sequence[Skeleton]) -> Models:
        """As models with a free last place, where a variant puts its new term."""
        most = self.max_terms
        cut = [s if len(s.terms) <= most else s._replace(terms=s.terms[:most]) for s in skeletons]
        return self.with_due_intercepts(Models.of(cut, most + 1))


def _misplaced(tests: np.ndarray, terms: Trees) -> np.ndarray:
    """For each term, its tests that are neither the term, nor a factor, nor a numerator."""
    leaves, owners = _leaves_of(tests, terms)
    leaves, owners = (array[terms.sizes[owners] > 1] for array in (leaves, owners))
    heights = Tree(terms.codes, terms.consts).heights
    parents = _parents(leaves, heights)
    above = terms.codes[parents]
    is_first = heights[parents] == heights[leaves]
    is_factor = (above == op.MUL) | ((above == op.DIV) & is_first)
    return np.bincount(owners[~is_factor], minlength=len(terms))


def _buried(lookups: np.ndarray, terms: Trees) -> np.ndarray:
    """For each term, its lookups that are no factor of the whole, alone or with a number added."""
    nodes, owners = _leaves_of(lookups, terms)
    roots = terms.offsets[owners + 1] - 1
    after = terms.codes.take(nodes[:, None] + [1, 2], mode="clip")
    is_shifted = (after[:, 0] == op.CONST) & np.isin(after[:, 1], (op.ADD, op.SUB))
    nodes += 2 * (is_shifted & (nodes < roots))
    heights = Tree(terms.codes, terms.consts).heights
    is_buried = np.zeros(len(nodes), bool)
    while (climbs := (nodes < roots) & ~is_buried).any():
        nodes[climbs] = _parents(nodes[climbs], heights)
        is_buried[climbs] = terms.codes[nodes[climbs]] != op.MUL
    return np.bincount(owners[is_buried], minlength=len(terms))


def _leaves_of(columns: np.ndarray, terms: Trees) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that read the marked columns, and their terms."""
    leaves = np.flatnonzero(np.append(columns, False)[np.maximum(~terms.codes, -1)])
    return leaves, terms.offsets.searchsorted(leaves, side="right") - 1


def _parents(nodes: np.ndarray, heights: np.ndarray) -> np.ndarray:
    parents = nodes + 1
    while (is_below := heights[parents] > heights[nodes]).any():
        parents += is_below
    return parents
