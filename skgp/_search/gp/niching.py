"""Prototype niching: bins by the nearest of some output vectors."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._engine.budget import in_pieces
from ..._engine.population import INTERCEPT, SLOPE, Scored
from ..._engine.rows import Rows
from ..._engine.trees import Trees
from ..._kernels.binning import WORD_ROWS, find_nearest, scale_outputs
from ..._kernels.interpreter import KEEP_OUTPUTS
from ..strategy import Report
from .base import BROOD
from .equalisation import Equalisation, capacities

# Distances are taken on at most this many rows, evenly spaced.
MAX_ROWS = 1024
_RETRIES = 20
# The pairs of an individual and a word of a prototype's signs between two looks at the clock.
_PAIRS_PER_PIECE = 1 << 22


class Semantics(NamedTuple):
    """A row of outputs per individual, and their signs as bits."""

    outputs: np.ndarray
    signs: np.ndarray

    def take(self, chosen: np.ndarray) -> "Semantics":
        return Semantics(self.outputs[chosen], self.signs[chosen])

    def followed_by(self, others: "Semantics") -> "Semantics":
        return Semantics(*map(np.concatenate, zip(self, others, strict=True)))


@dataclass(frozen=True)
class Niches:
    """The prototypes with their founders, and the niche of each member of the population."""

    founders: Scored
    prototypes: Semantics
    bins: np.ndarray


@dataclass(kw_only=True)
class PrototypeNiching(Equalisation):
    acceptance_threshold: float

    niches: Niches = field(init=False)
    # The prototypes of the generation under way, which replace ``niches`` once it is whole.
    _founders: Scored = field(init=False)
    _prototypes: Semantics = field(init=False)

    def initial_trees(self) -> Iterator[Trees]:
        seen: set[bytes] = set()
        n = self.population_size
        broods = super().initial_trees()
        for _ in range(_RETRIES):
            for brood in broods:
                fresh = []
                for position, tree in enumerate(brood):
                    key = tree.codes.tobytes() + tree.consts.tobytes()
                    if len(seen) < n and key not in seen:
                        seen.add(key)
                        fresh.append(position)
                yield brood.take(np.array(fresh, np.int64))
            if len(seen) == n:
                return
            broods = self.random_trees(n)
        missing = n - len(seen)
        for brood in broods:
            yield (duplicates := brood.between(0, min(missing, len(brood))))
            missing -= len(duplicates)

    def adopt(self, population: Scored) -> None:
        self.niches = Niches(population, self.semantics(population), np.arange(len(population)))
        super().adopt(population)

    def open_bins(self) -> np.ndarray:
        niches = self.niches
        housed = self.niches.bins >= 0
        self._founders = niches.founders
        self._prototypes = niches.prototypes
        fitness = self.population.fitness[housed]
        return capacities(niches.bins[housed], fitness, len(niches.founders), self.population_size)

    def bins_of(self, individuals: Scored) -> np.ndarray:
        bins = np.full(len(individuals), -1)
        sound = np.flatnonzero(np.isfinite(individuals.fitness))
        prototypes = self._prototypes
        threshold = float(self.acceptance_threshold)
        weights = self._weights, self._sample.weights.min()
        length = _PAIRS_PER_PIECE // max(1, prototypes.signs.size)
        for piece in in_pieces(len(sound), min(length, BROOD), self.budget.check_time):
            semantics = self.semantics(individuals.take(sound[piece]))
            nearest, scratch = (
                np.empty(len(group.signs), np.int64) for group in (semantics, prototypes)
            )
            find_nearest(*semantics, *prototypes, *weights, threshold, scratch, nearest)
            bins[sound[piece]] = nearest
        return bins

    def found_bin(self, children: Scored, bins: np.ndarray, founder: int) -> None:
        individual = children.take(np.array([founder]))
        self._founders = Scored.concatenate([self._founders, individual])
        self._prototypes = self._prototypes.followed_by(self.semantics(individual))
        bins[founder:] = self.bins_of(children.take(np.arange(founder, len(children))))
        bins[founder] = len(self._founders) - 1

    def settle(self, population: Scored, bins: np.ndarray, n_openings: int) -> None:
        if self._founders is not self.niches.founders:
            bins = self.bins_of(population)
        self._house(population, bins)

    def after_merge(self, population: Scored) -> None:
        self._founders = self.niches.founders
        self._prototypes = self.niches.prototypes
        self._house(population, self.bins_of(population))

    def _house(self, population: Scored, bins: np.ndarray) -> None:
        """Make these the niches, and drop the prototypes that have no member."""
        occupied = np.unique(bins[bins >= 0])
        bins = np.where(bins >= 0, occupied.searchsorted(bins), -1)
        self.niches = Niches(self._founders.take(occupied), self._prototypes.take(occupied), bins)
        self.population = population

    def semantics(self, individuals: Scored) -> Semantics:
        """Outputs on the sampled rows; under linear scaling, standardised by the target."""
        outputs = self.engine.unguarded.run(individuals.trees, self._sample, KEEP_OUTPUTS).outputs
        lines = individuals.scores[:, INTERCEPT : SLOPE + 1].copy()
        n_rows = len(self._sample)
        if self.scaling:
            lines[:, 0] -= self.objective.rows.mean
            lines /= self.objective.rows.spread or 1.0
        signs = np.empty((len(individuals), -(-n_rows // WORD_ROWS)), np.uint64)
        scale_outputs(outputs, lines, n_rows, signs)
        return Semantics(outputs, signs)

    def columns(self) -> dict[str, float]:
        return super().columns() | {"prototypes": len(self.niches.founders)}

    def state(self) -> dict[str, Any]:
        niches = {"founders": self.niches.founders.trees.to_arrays(), "bins": self.niches.bins}
        return super().state() | niches

    def resume(self, state: dict[str, Any]) -> Report:
        founders = self.rescore(state["founders"])
        self.niches = Niches(founders, self.semantics(founders), np.array(state["bins"]))
        return super().resume(state)

    @cached_property
    def _sample(self) -> Rows:
        rows = self.objective.rows
        spaced = np.linspace(0, len(rows) - 1, min(len(rows), MAX_ROWS)).round().astype(int)
        return rows.take(spaced)

    @cached_property
    def _weights(self) -> np.ndarray:
        return self._sample.targets[:, 2].flatten()
