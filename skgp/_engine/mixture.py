"""Children from a mixture of crossovers and mutations, compiled or the user's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._kernels.breeding import Variation
from .budget import Clock
from .trees import Tree, Trees
from .variation import CLASSIC_MUTATIONS, SPLICES, Breeder

# From a parent and a donor to their child, or to None if that is deeper than the limit.
TreeFunction = Callable[[Tree, Tree, np.random.Generator], Tree | None]


class VariationOperator(NamedTuple):
    """``method`` is a built-in's name or a function. ``share`` is of all that are not copied."""

    name: str
    method: str | TreeFunction
    is_crossover: bool
    share: float


@dataclass(frozen=True)
class Mixture:
    """Crossovers come first. ``made_by`` numbers the operators from 1, with 0 for no child."""

    operators: tuple[VariationOperator, ...]
    variation: Variation

    @cached_property
    def is_classic(self) -> bool:
        """Whether it is subtree crossover and one mutation that ``breed`` has: one call will do."""
        crossover, mutation, *others = (operator.method for operator in self.operators)
        return not others and crossover == "subtree" and mutation in list(CLASSIC_MUTATIONS)

    def children(
        self, breeder: Breeder, trees: Trees, parents: np.ndarray, donors: np.ndarray, clock: Clock
    ) -> tuple[Trees, np.ndarray]:
        """As ``Breeder.children``."""
        if self.is_classic:
            return breeder.children(trees, parents, donors, self.variation)
        p_copy = self.variation.p_reproduction
        shares = np.array([0.0, *(operator.share for operator in self.operators[:-1])])
        wheel = p_copy + (1 - p_copy) * shares.cumsum()
        made_by = wheel.searchsorted(breeder.uniform(len(parents)), side="right")
        broods = []
        places = []
        for number, operator in enumerate(self.operators, 1):
            drawn = np.flatnonzero(made_by == number)
            brood, has_child = self._apply(
                operator, breeder, trees, parents[drawn], donors[drawn], clock
            )
            made_by[drawn[has_child == 0]] = 0
            broods.append(brood)
            places.append(drawn[has_child != 0])
        return Trees.concatenate(broods).take(np.concatenate(places).argsort()), made_by

    def _apply(
        self,
        operator: VariationOperator,
        breeder: Breeder,
        trees: Trees,
        parents: np.ndarray,
        donors: np.ndarray,
        clock: Clock,
    ) -> tuple[Trees, np.ndarray]:
        method = operator.method
        if isinstance(method, str):
            alone = self.variation._replace(
                p_reproduction=0.0,
                p_mutation=float(not operator.is_crossover),
                mutation=CLASSIC_MUTATIONS.get(method, 0),
            )
            return breeder.children(trees, parents, donors, alone, SPLICES.get(method))
        rng = breeder.generator()
        children = []
        has_child = np.zeros(len(parents), bool)
        for place, (parent, donor) in enumerate(zip(parents, donors, strict=True)):
            clock()
            child = method(original := trees[parent], trees[donor], rng)
            if child and child.size <= self.variation.max_size and not child.equals(original):
                children.append(child)
                has_child[place] = True
        return Trees.pack(children), has_child
