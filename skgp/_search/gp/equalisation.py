"""The acceptance rule that operator equalisation and prototype niching share."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from ..._engine.population import Scored
from ..._kernels.binning import FOUNDER, REJECTED, admit
from .standard import StandardGP


def capacities(bins: np.ndarray, fitness: np.ndarray, n_bins: int, n_places: int) -> np.ndarray:
    """Share the places out, more to bins of lower mean fitness, and at least one to each."""
    finite = np.isfinite(fitness)
    fitness = np.where(finite, fitness, fitness[finite].max() if finite.any() else 1.0)
    fitness = fitness / (np.abs(fitness).max(initial=0.0) or 1.0)
    counts = np.bincount(bins, minlength=n_bins)
    room = np.ones(n_bins, np.int64)
    occupied = counts > 0
    if occupied.any():
        means = np.bincount(bins, fitness, n_bins)[occupied] / counts[occupied]
        # The absolute value keeps weights positive under a loss that can be negative.
        weights = means.max() - means + max(abs(means.min()), 1e-300)
        shares = np.round(n_places * (weights / weights.sum()), 9)
        room[occupied] = np.maximum(1, np.floor(shares + 0.5))
    return room


@dataclass(kw_only=True)
class Equalisation(StandardGP):
    # A generation breeds at most this many children per place.
    max_attempts: int

    n_rejected: int = field(init=False, default=0)

    @property
    def lets_the_best_in(self) -> bool:
        """Whether the best of a bin, or of the run, enters where there is no room."""
        return True

    @property
    def openings_left(self) -> float:
        """How many more children may open bins in this run."""
        return np.inf

    @abstractmethod
    def open_bins(self) -> np.ndarray:
        """The capacity of each bin for the coming generation."""

    @abstractmethod
    def bins_of(self, individuals: Scored) -> np.ndarray:
        """The bin of each; one that is not open yet is negative, or past the last."""

    @abstractmethod
    def found_bin(self, children: Scored, bins: np.ndarray, founder: int) -> None:
        """Open a bin for a child, and correct ``bins`` for it and the children after it."""

    def elite(self, door: "Door") -> Scored:
        """The individual that is judged first."""
        return self.best

    def fillers(self, rejected: "Binned", door: "Door") -> "Binned":
        """Who takes the places that are left, given as many of the best rejected."""
        return rejected

    @abstractmethod
    def settle(self, population: Scored, bins: np.ndarray, n_openings: int) -> None:
        """Take note of the new population, the bins that it entered, and how often any opened."""

    def next_population(self, generation: int) -> Scored:
        n = self.population_size
        door = Door(self.open_bins(), n, self.lets_the_best_in, self.openings_left)
        children = self.offspring(n - 1, elite=self.elite(door))
        entered = []
        nobody = np.empty(0, np.int64)
        # The best of the rejected, as many as there are places left.
        reserve = Binned(children.take(nobody), nobody)
        attempts = 0
        n_rejected = 0
        while True:
            judged = Binned(children, self.bins_of(children))
            is_out = self._judge(*judged, door) == REJECTED
            entered.append(judged.take(np.flatnonzero(~is_out)))
            reserve = reserve.with_best_of(judged, np.flatnonzero(is_out), door.wanted)
            attempts = attempts + len(children)
            n_rejected = n_rejected + int(is_out.sum())
            if not door.wanted or attempts >= self.max_attempts * n or self.budget.spent:
                break
            # Places fill ever more slowly, so ask for more than the rate so far would need.
            expected = door.wanted * attempts // max(1, n - door.wanted)
            children = self.offspring(min(max(2 * expected, n // 4, 1), n))
        population, bins = Binned.joined([*entered, self.fillers(reserve, door)])
        self.settle(population, bins, door.n_openings)
        self.n_rejected = n_rejected
        return population

    def columns(self) -> dict[str, float]:
        return {"rejected": self.n_rejected}

    def _judge(self, children: Scored, bins: np.ndarray, door: "Door") -> np.ndarray:
        """The verdicts on the children, as far as they were needed."""
        fitness = children.fitness.copy()
        verdicts = np.empty(len(children), np.int64)
        done = 0
        while done < len(children) and door.wanted:
            done += door.admit(bins[done:], fitness[done:], verdicts[done:])
            if verdicts[done - 1] == FOUNDER:
                self.found_bin(children, bins, done - 1)
                door.extend(bins[done - 1], fitness[done - 1])
        return verdicts[:done]


class Binned(NamedTuple):
    individuals: Scored
    bins: np.ndarray

    @classmethod
    def joined(cls, parts: list["Binned"]) -> Self:
        individuals, bins = zip(*parts, strict=True)
        return cls(Scored.concatenate(individuals), np.concatenate(bins))

    def take(self, chosen: np.ndarray) -> "Binned":
        return Binned(self.individuals.take(chosen), self.bins[chosen])

    def with_best_of(self, others: "Binned", among: np.ndarray, n: int) -> "Binned":
        """The ``n`` fittest of these and of some others, in order. Of equals the earlier wins."""
        among = among[others.individuals.fitness[among].argsort(kind="stable")[:n]]
        both = Binned.joined([self, others.take(among)])
        return both.take(both.individuals.fitness.argsort(kind="stable")[:n])


class Door:
    """The room left in each bin during one generation."""

    def __init__(
        self, room: np.ndarray, wanted: int, lets_the_best_in: bool, max_openings: float
    ) -> None:
        self.room = room
        self.wanted = wanted
        self.max_openings = max_openings
        self.n_openings = 0
        # The best of the run comes first and always enters, so this is the run's best after it.
        self.run_best = np.inf if lets_the_best_in else -np.inf
        self.bin_best = np.full(len(room), self.run_best)

    @property
    def may_open(self) -> bool:
        return self.n_openings < self.max_openings

    def admit(self, bins: np.ndarray, fitness: np.ndarray, verdicts: np.ndarray) -> int:
        to_beat = self.run_best if self.may_open else -np.inf
        n = admit(bins, fitness, self.room, self.bin_best, to_beat, self.wanted, verdicts)
        entered = verdicts[:n] != REJECTED
        self.wanted -= int(entered.sum())
        self.run_best = float(fitness[:n][entered].min(initial=self.run_best))
        return n

    def extend(self, last: int, fitness: float) -> None:
        """Open the bins up to ``last`` with one place each; a founder has taken that one's."""
        extra = last + 1 - len(self.room)
        self.room = np.append(self.room, np.ones(extra, np.int64))
        self.bin_best = np.append(self.bin_best, np.full(extra, np.inf))
        self.room[last] = 0
        self.bin_best[last] = fitness
        self.n_openings += 1
