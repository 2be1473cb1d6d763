"""Multi-objective GP, with the survival rule of NSGA-II."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..._engine.population import GBC, VARIANCE, Scored
from ..._kernels.selection import rank_fronts
from .selection import Candidates
from .standard import StandardGP

OBJECTIVES = ("size", "variance", "gbc")


def fronts(points: np.ndarray) -> np.ndarray:
    """The Pareto front of each point, from 0. A point with a non-finite value ranks last."""
    points = np.where(np.isfinite(points).all(axis=1, keepdims=True), points, np.inf)
    order = np.lexsort(points.T[::-1])
    last, previous, in_order, ranks = np.empty((4, len(points)), np.int64)
    rank_fronts(np.ascontiguousarray(points[order]), last, previous, in_order)
    ranks[order] = in_order
    return ranks


def crowding(points: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """The crowding distance of each point within its front; 0 if it has a non-finite value."""
    finite = np.isfinite(points).all(axis=1)
    distances = np.zeros(len(points))
    for values in np.where(finite[:, None], points, 0.0).T:
        order = np.lexsort((values, ranks))
        values = values[order]
        front = ranks[order]
        lasts = np.cumsum(np.bincount(front)) - 1
        firsts = np.concatenate([[0], lasts[:-1] + 1])
        extent = values[lasts] - values[firsts]
        gaps = np.empty(len(points))
        gaps[1:-1] = (values[2:] - values[:-2]) / np.where(extent > 0, extent, 1.0)[front[1:-1]]
        gaps[firsts] = gaps[lasts] = np.inf
        distances[order] += gaps
    return np.where(finite, distances, 0.0)


def duplicates(points: np.ndarray) -> np.ndarray:
    """Whether each point equals an earlier one."""
    order = np.lexsort(points.T)
    is_duplicate = np.zeros(len(points), bool)
    is_duplicate[order[1:]] = (points[order[1:]] == points[order[:-1]]).all(axis=1)
    return is_duplicate


def best_first(points: np.ndarray, eliminate_duplicates: bool) -> np.ndarray:
    """The order of the points by front, then by crowding, then by their first objective."""
    ranks = fronts(points)
    if not eliminate_duplicates:
        return np.lexsort((points[:, 0], -crowding(points, ranks), ranks))
    is_duplicate = duplicates(points)
    distances = np.zeros(len(points))
    distances[~is_duplicate] = crowding(points[~is_duplicate], ranks[~is_duplicate])
    has_failed = ~np.isfinite(points).all(axis=1)
    return np.lexsort((points[:, 0], -distances, ranks, is_duplicate, has_failed))


@dataclass(kw_only=True)
class NSGA2(StandardGP):
    objectives: tuple[str | Callable[[Candidates], np.ndarray], ...]
    crowded_selection: bool
    eliminate_duplicates: bool

    def next_population(self, generation: int) -> Scored:
        children = self.offspring(self.population_size, self.selection_fitness(self.population))
        everyone = Scored.concatenate([self.population, children])
        return everyone.take(self._best_first(everyone)[: self.population_size])

    def ranking(self, individuals: Scored) -> np.ndarray:
        return np.argsort(self._best_first(individuals)) + 1.0

    def selection_fitness(self, individuals: Scored) -> np.ndarray:
        return self.ranking(individuals) if self.crowded_selection else individuals.fitness

    def _best_first(self, individuals: Scored) -> np.ndarray:
        columns = {
            "size": self.sizes(individuals),
            "variance": individuals.scores[:, VARIANCE],
            "gbc": individuals.scores[:, GBC],
        }
        others = [
            columns[k] if isinstance(k, str) else k(self.candidates(individuals))
            for k in self.objectives
        ]
        return best_first(
            np.column_stack([individuals.fitness, *others]), self.eliminate_duplicates
        )
