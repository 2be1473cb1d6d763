"""Dynamic operator equalisation: bins by size."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._engine.population import Scored
from ..strategy import Report
from .equalisation import Binned, Door, Equalisation, capacities


@dataclass(kw_only=True)
class DynOpEq(Equalisation):
    bin_width: int
    max_openings: float

    n_openings: int = field(init=False, default=0)

    @property
    def openings_left(self) -> float:
        return self.max_openings - self.n_openings

    def open_bins(self) -> np.ndarray:
        bins = self.bins_of(self.population)
        return capacities(bins, self.population.fitness, bins.max() + 1, self.population_size)

    def bins_of(self, individuals: Scored) -> np.ndarray:
        return (individuals.trees.sizes - 1) // self.bin_width

    def found_bin(self, children: Scored, bins: np.ndarray, founder: int) -> None:
        """A size has its bin's number before the bin opens."""

    def elite(self, door: Door) -> Scored:
        """The best of the run, or of the population if the former can have no bin."""
        if door.may_open or self.bins_of(self.best)[0] < len(door.room):
            return self.best
        return self.population.fittest()

    def fillers(self, rejected: Binned, door: Door) -> Binned:
        """Fillers past the last bin make an opening, or else give way to the fittest parents."""
        is_past = rejected.bins >= len(door.room)
        if not is_past.any():
            return rejected
        if door.may_open:
            door.n_openings += 1
            return rejected
        parents = self.population.take(
            self.population.fitness.argsort(kind="stable")[: is_past.sum()]
        )
        within = rejected.take(np.flatnonzero(~is_past))
        return Binned.joined([within, Binned(parents, self.bins_of(parents))])

    def settle(self, population: Scored, bins: np.ndarray, n_openings: int) -> None:
        self.n_openings += n_openings

    def state(self) -> dict[str, Any]:
        return super().state() | {"openings": self.n_openings}

    def resume(self, state: dict[str, Any]) -> Report:
        # States of formats 1 to 3 have no count.
        self.n_openings = int(state.get("openings", 0))
        return super().resume(state)


@dataclass(kw_only=True)
class FixedOpEq(DynOpEq):
    """Dignum and Poli's original, in which the user's weights set the capacities for good."""

    target: np.ndarray

    @property
    def lets_the_best_in(self) -> bool:
        return False

    def open_bins(self) -> np.ndarray:
        """The places left by rounding down go to the largest remainders."""
        weights = self.target / self.target.max()
        shares = np.round(self.population_size * (weights / weights.sum()), 9)
        room = shares.astype(np.int64)
        room[np.argsort(room - shares, kind="stable")[: self.population_size - room.sum()]] += 1
        return room
