"""Steady-state GP: the children of a tournament's winners replace its losers."""

from dataclasses import dataclass

import numpy as np

from ..._engine.population import Scored
from .selection import Tournament
from .standard import StandardGP


@dataclass(kw_only=True)
class SteadyState(StandardGP):
    selection: Tournament

    def next_population(self, generation: int) -> Scored:
        population = self.population
        wanted = self.population_size
        if len(population) != wanted:
            # A warm start changed the size, or a budget cut generation 0 short.
            by_fitness = population.fitness.argsort(kind="stable")
            population = population.take(np.resize(by_fitness, wanted))
        while wanted and len(population) > 1 and not self.budget.spent:
            parents, donors, losers = (part[:wanted] for part in self.tournaments(population))
            sources, children = self.breed(population, parents, donors)
            chosen = np.arange(len(population))
            chosen[losers] = children
            population = Scored.drawn_from(sources, chosen)
            wanted = wanted - len(losers)
        return population

    def tournaments(self, population: Scored) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Deal the population into tournaments: the winners, their mates, and the losers."""
        n = len(population)
        size = min(self.selection.size, len(population))
        entrants = self.breeder.uniform(n).argsort()[: n - n % size].reshape(-1, size)
        keys = self.selection.tie_break(population)[entrants], population.fitness[entrants]
        ranked = np.take_along_axis(entrants, np.lexsort(keys), axis=1)
        places = np.arange(min(2, size // 2))
        return ranked[:, places].ravel(), ranked[:, 1 - places].ravel(), ranked[:, ~places].ravel()
