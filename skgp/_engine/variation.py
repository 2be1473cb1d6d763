"""Random trees and children."""

from dataclasses import dataclass

import numpy as np

from .. import _operators as op
from .._kernels import breeding, splicing
from .._kernels.breeding import Variation
from .._kernels.rng import fill_uniform
from .._kernels.trees import Alphabet, random_trees
from .trees import Trees

CLASSIC_MUTATIONS = {"subtree": breeding.SUBTREE, "point": breeding.POINT, "swap": breeding.SWAP}
SPLICES = {
    "hoist": splicing.HOIST,
    "shrink": splicing.SHRINK,
    "constant": splicing.CONSTANT,
    "size_fair": splicing.SIZE_FAIR,
    "one_point": splicing.ONE_POINT,
}
MUTATIONS = *CLASSIC_MUTATIONS, "hoist", "shrink", "constant"
CROSSOVERS = "subtree", "size_fair", "one_point"
# Limits on a random tree and on a child, which hold when the user sets none.
MAX_RANDOM_SIZE = 2_000
MAX_SIZE = 20_000
# A generation of random trees may reach this many nodes, which take 6 GB.
MAX_RANDOM_NODES = 500_000_000


@dataclass(frozen=True)
class Breeder:
    """The source of everything random in a run."""

    state: np.ndarray
    alphabet: Alphabet

    def uniform(self, n: int) -> np.ndarray:
        numbers = np.empty(n)
        fill_uniform(self.state, numbers)
        return numbers

    def generator(self) -> np.random.Generator:
        """A new NumPy generator, seeded from the state, so that a warm start need not store it."""
        return np.random.default_rng(int(self.uniform(1)[0] * 2**53))

    def size_bound(self, depth: int, max_size: int) -> int:
        """The most nodes that a random tree of this depth can get."""
        widest = max(map(op.arity, self.alphabet.functions.tolist()))
        return min(sum(widest**level for level in range(depth + 1)), max_size, MAX_RANDOM_SIZE)

    def random_trees(
        self, full_depths: np.ndarray, max_depths: np.ndarray, max_size: int = MAX_SIZE
    ) -> Trees:
        """Trees with only functions above ``full_depths``, and only leaves at ``max_depths``."""
        n = len(max_depths)
        size = self.size_bound(int(max_depths.max(initial=0)), max_size)
        trees = _room_for(n, n * size)
        depths = (full_depths, max_depths)
        stack = np.empty(size + op.MAX_ARITY, np.int32)
        random_trees(self.state, self.alphabet, *depths, size, stack, *trees.to_arrays().values())
        return trees.between(0, n)

    def ramped(
        self, n: int, method: str, depths: tuple[int, int], max_size: int, first: int = 0
    ) -> Trees:
        """Equal shares of each depth, and under "half_and_half" of full and grown trees.

        ``first`` trees of the ramp have been made already.
        """
        n_depths = depths[1] - depths[0] + 1
        lap, step = np.divmod(np.arange(first, first + n), n_depths)
        max_depths = depths[0] + step
        full = {"full": True, "grow": False, "half_and_half": lap % 2 == 0}[method]
        return self.random_trees(np.where(full, max_depths, 1), max_depths, max_size)

    def children(
        self,
        trees: Trees,
        parents: np.ndarray,
        donors: np.ndarray,
        variation: Variation,
        splice: int | None = None,
    ) -> tuple[Trees, np.ndarray]:
        """The children that differ from their parents, and ``made_by``.

        That has, for each parent, the number of the operator that made its child, or 0 for none.
        With one of ``SPLICES``, that operator makes them all.
        """
        n_nodes = breeding.room_to_breed(trees.offsets, parents, donors, variation)
        new = _room_for(len(parents), n_nodes)
        made_by = np.empty(len(parents), np.int64)
        arguments = (
            *(self.state, self.alphabet, variation, *trees.to_arrays().values(), parents, donors),
            *(np.empty(n_nodes, np.int32), *new.to_arrays().values(), made_by),
        )
        n = breeding.breed(*arguments) if splice is None else splicing.splice(*arguments, splice)
        return new.between(0, n), made_by


def _room_for(n_trees: int, n_nodes: int) -> Trees:
    return Trees(np.empty(n_nodes, np.int32), np.empty(n_nodes), np.empty(n_trees + 1, np.int64))
