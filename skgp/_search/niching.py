"""Prototype niching: bins by the nearest of some output vectors."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._kernels.binning import update_nearest
from .._kernels.interpreter import OUTPUTS
from .equalisation import Equalisation, capacities
from .evaluation import Evaluator
from .population import INTERCEPT, SLOPE, Scored
from .strategy import Report
from .trees import Trees

# Distances are taken on at most this many rows, evenly spaced.
MAX_ROWS = 1024
_RETRIES = 20


@dataclass(frozen=True)
class Niches:
    """The prototypes with their founders, and the niche of each member of the population."""

    founders: Scored
    prototypes: np.ndarray
    bins: np.ndarray


@dataclass(kw_only=True)
class PrototypeNiching(Equalisation):
    acceptance_threshold: float

    niches: Niches = field(init=False)
    # The prototypes of the generation under way, which replace ``niches`` once it is whole.
    _founders: Scored = field(init=False)
    _prototypes: np.ndarray = field(init=False)

    def initial_trees(self) -> Trees:
        distinct: dict[bytes, Any] = {}
        trees = super().initial_trees()
        for _ in range(_RETRIES):
            for tree in trees:
                distinct.setdefault(tree.codes.tobytes() + tree.consts.tobytes(), tree)
            if len(distinct) >= self.population_size:
                break
            trees = self.random_trees(self.population_size)
        return Trees.pack([*distinct.values(), *trees][: self.population_size])

    def start(self) -> Report:
        population = self.evaluator.spend_on(self.initial_trees())
        self.niches = Niches(population, self.semantics(population), np.arange(len(population)))
        self.adopt(population)
        return self.report()

    def open_bins(self) -> np.ndarray:
        niches, housed = self.niches, self.niches.bins >= 0
        self._founders, self._prototypes = niches.founders, niches.prototypes
        fitness = self.population.fitness[housed]
        return capacities(niches.bins[housed], fitness, len(niches.founders), self.population_size)

    def bins_of(self, individuals: Scored) -> np.ndarray:
        outputs, n = self.semantics(individuals), len(individuals)
        bins, distances = np.full(n, -1), np.full(n, float(self.acceptance_threshold))
        order = np.arange(len(self._prototypes))
        update_nearest(outputs, self._prototypes, order, self._weights, bins, distances)
        return bins

    def found_bin(self, children: Scored, bins: np.ndarray, founder: int) -> None:
        individual = children.take(np.array([founder]))
        self._founders = Scored.concatenate([self._founders, individual])
        self._prototypes = np.concatenate([self._prototypes, self.semantics(individual)])
        bins[founder:] = self.bins_of(children.take(np.arange(founder, len(children))))
        bins[founder] = len(self._founders) - 1

    def settle(self, population: Scored, bins: np.ndarray) -> None:
        if self._founders is not self.niches.founders:
            bins = self.bins_of(population)
        occupied = np.unique(bins[bins >= 0])
        bins = np.where(bins >= 0, occupied.searchsorted(bins), -1)
        self.niches = Niches(self._founders.take(occupied), self._prototypes[occupied], bins)
        self.population = population

    def semantics(self, individuals: Scored) -> np.ndarray:
        """Outputs on the sampled rows; under linear scaling, standardised by the target."""
        outputs = self._sampler.sums(individuals.trees, OUTPUTS, timed=False).outputs
        if self.evaluator.scaling:
            rows = self.evaluator.rows
            outputs *= individuals.scores[:, SLOPE, None] / (rows.spread or 1.0)
            outputs += (individuals.scores[:, INTERCEPT, None] - rows.mean) / (rows.spread or 1.0)
        return outputs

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
    def _sampler(self) -> Evaluator:
        rows = self.evaluator.rows
        spaced = np.linspace(0, len(rows) - 1, min(len(rows), MAX_ROWS)).round().astype(int)
        return replace(self.evaluator, rows=rows.take(spaced), guard=False)

    @cached_property
    def _weights(self) -> np.ndarray:
        return self._sampler.rows.targets[:, 2].flatten()
