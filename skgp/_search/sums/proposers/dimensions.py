"""With units known, search for the target over a scale, in products without a dimension.

By Buckingham's theorem a law without dimensional constants has that form, in fewer variables.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, combinations, islice

import numpy as np

from ...._engine.trees import Tree
from ..algebra.spelling import FEATURE, Unspellable
from ..points import ONE
from ..problem import Problem
from .scouts import Detour
from .starts import monomials
from .views import View

_MAX_PRODUCTS = 5
_MAX_SUBSETS = 4_000
# The chance of a scale that the data suggests, whatever its dimension.
_P_FREE_SCALE = 0.25


def cancelling_powers(dimensions: np.ndarray) -> Iterator[np.ndarray]:
    """Whole exponents with which rows cancel, for each set of rows that has none to spare."""
    n = len(dimensions)
    found = list[set[int]]()
    subsets = (combinations(range(n), size) for size in range(1, dimensions.shape[1] + 2))
    for subset in islice(chain.from_iterable(subsets), _MAX_SUBSETS):
        if any(smaller.issubset(subset) for smaller in found):
            continue
        members = dimensions[list(subset)]
        levels, axes = np.linalg.eigh(members @ members.T)
        if levels[0] < 1e-9:
            found.append(set(subset))
            multiples = np.outer(range(1, 13), axes[:, 0] / axes[np.abs(axes[:, 0]).argmin(), 0])
            for exponents in multiples[np.abs(multiples - np.rint(multiples)).max(axis=1) < 1e-6][
                :1
            ]:
                powers = np.zeros(n)
                powers[list(subset)] = np.rint(exponents)
                yield powers


@dataclass
class Dimensions(Detour):
    shares = (0.4, 0.4)
    hope = 1.0

    def __post_init__(self) -> None:
        rules = self.problem.rules
        assert rules.units is not None
        columns = rules.units.columns[rules.features]
        self._products = []
        for powers in cancelling_powers(columns[:, :-1]):
            both = [powers] if np.count_nonzero(powers) == 1 else [powers, -powers]
            if finite := self._written([(np.exp(p @ columns[:, -1]), p) for p in both]):
                self._products.append(finite)
        dimensions = np.vstack([np.nan_to_num(rules.units.target), columns])[:, :-1]
        powers_of_scales = (p[1:] / -p[0] for p in cancelling_powers(dimensions) if p[0])
        # Products of features that have the dimension of the target.
        self.scales = self._written([(1.0, p) for p in powers_of_scales if p.any()])
        self.scales += [ONE] * (not rules.units.has_dimension)

    def has_views(self) -> bool:
        return bool(self._products)

    def view(self, problem: Problem, rng: np.random.Generator) -> View:
        scales = self.scales
        rules = problem.rules
        if not scales or rng.random() < _P_FREE_SCALE:
            scales = monomials(problem.rows, rules.features, rules)[2:] or [ONE]
        sizes = np.array([both[0].size for both in self._products])
        chosen = [self._products[i] for i in np.argsort(rng.exponential(sizes**2))[:_MAX_PRODUCTS]]
        scale, *columns = (options[rng.integers(len(options))] for options in (scales, *chosen))
        return View(1, scale, columns, is_relative=rng.random() < 0.3)

    def _written(self, products: list[tuple[float, np.ndarray]]) -> list[Tree]:
        """Those that the function set can say, and that are finite."""
        trees = []
        features = self.problem.rules.features.tolist()
        for coefficient, powers in products:
            pairs = zip(features, powers.tolist(), strict=True)
            with suppress(Unspellable):
                monomial = tuple(((FEATURE, j, ()), p) for j, p in pairs if p)
                trees.append(self.tidier.speller.product(coefficient, monomial))
        return [tree for tree in trees if np.isfinite(self.problem.values(tree)).all()]
