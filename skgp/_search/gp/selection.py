"""Choosing parents. Lower fitness is better."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.stats import rankdata

from ..._engine.budget import Clock, in_pieces
from ..._engine.nursery import Contest
from ..._engine.population import Scored
from ..._engine.rows import Rows
from ..._engine.variation import Breeder
from ..._kernels.selection import filter_by_rows, tournaments

# Lexicase sees at most this many rows, and fewer if the errors would not fit in this many values.
MAX_LEXICASE_ROWS = 512
_MAX_LEXICASE_ERRORS = 1 << 23
# The comparisons between two looks at the clock.
_PIECE = 1 << 22


class Candidates(NamedTuple):
    """What parents are drawn from."""

    individuals: Scored
    fitness: np.ndarray
    rows: Rows
    # The signed errors of each individual on some rows; inf for one that ranks last.
    errors_on: Callable[[Rows], np.ndarray]


class Selection(Protocol):
    def draw(self, among: Candidates, n: int, breeder: Breeder, clock: Clock) -> np.ndarray:
        """The positions of ``n`` parents."""


@dataclass(frozen=True)
class Tournament:
    size: int
    lexicographic: bool

    def draw(self, among: Candidates, n: int, breeder: Breeder, clock: Clock) -> np.ndarray:
        winners = np.empty(n, np.int64)
        contest = self.contest(among.individuals, among.fitness)
        for piece in in_pieces(n, _PIECE // self.size, clock):
            tournaments(breeder.state, *contest, winners[piece])
        return winners

    def contest(self, individuals: Scored, fitness: np.ndarray) -> Contest:
        return Contest(fitness.copy(), self.tie_break(individuals), self.size)

    def is_quick(self, n: int) -> bool:
        """Whether ``n`` tournaments can be held without a look at the clock."""
        return n * self.size <= _PIECE

    def tie_break(self, individuals: Scored) -> np.ndarray:
        return individuals.trees.sizes * self.lexicographic


class _Wheel:
    def draw(self, among: Candidates, n: int, breeder: Breeder, clock: Clock) -> np.ndarray:
        wheel = np.cumsum(self.weights(among.fitness))
        return np.searchsorted(wheel[:-1], breeder.uniform(n) * wheel[-1], side="right")

    def weights(self, fitness: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class Proportional(_Wheel):
    def weights(self, fitness: np.ndarray) -> np.ndarray:
        """In proportion to 1 / fitness, continued to a best fitness of 0 or less."""
        best = fitness.min()
        if best == np.inf:
            return np.ones(len(fitness))
        scale = max(abs(best), np.finfo(float).tiny)
        return scale / (scale + (fitness - best))


@dataclass(frozen=True)
class LinearRank(_Wheel):
    pressure: float | None

    def weights(self, fitness: np.ndarray) -> np.ndarray:
        ranks = rankdata(-fitness)
        if self.pressure is None or len(ranks) == 1:
            return ranks
        return 2 - self.pressure + 2 * (self.pressure - 1) * (ranks - 1) / (len(ranks) - 1)


@dataclass(frozen=True)
class ExponentialRank(_Wheel):
    base: float | None

    def weights(self, fitness: np.ndarray) -> np.ndarray:
        # By default the best has about the chance that a tournament of four gives it.
        base = np.exp(-4 / len(fitness)) if self.base is None else self.base
        _, tie, counts = np.unique(fitness, return_inverse=True, return_counts=True)
        shared = np.add.reduceat(base ** np.arange(len(fitness)), np.cumsum(counts) - counts)
        return (shared / counts)[tie]


class Lexicase:
    """The ε-lexicase selection of La Cava, Spector and Danai, on absolute errors."""

    def draw(self, among: Candidates, n: int, breeder: Breeder, clock: Clock) -> np.ndarray:
        rng = breeder.generator()
        rows = among.rows
        sound = np.isfinite(among.individuals.fitness)
        if not sound.any():
            return rng.integers(len(sound), size=n)
        most = min(MAX_LEXICASE_ROWS, _MAX_LEXICASE_ERRORS // len(sound))
        if len(rows) > most:
            rows = rows.take(rng.choice(len(rows), most, replace=False))
        errors = np.ascontiguousarray(np.abs(among.errors_on(rows)[sound]).T)
        epsilons = np.median(np.abs(errors - np.median(errors, axis=1, keepdims=True)), axis=1)
        # Equal individuals pass or fail together, so one stands for them all.
        _, firsts, kinds = np.unique(_as_bytes(errors.T), return_index=True, return_inverse=True)
        errors = errors.take(firsts, axis=1)
        counts = np.bincount(kinds)
        winners = np.empty(n, np.int64)
        pool = np.empty(len(counts), np.int64)
        for piece in in_pieces(n, _PIECE // (len(counts) + 16 * len(rows)), clock):
            # In the order of these keys, a row comes next in proportion to its weight.
            keys = rng.standard_exponential((len(winners[piece]), len(rows))) / rows.weights
            setting = errors, epsilons, counts, keys.argsort(axis=1)
            filter_by_rows(breeder.state, *setting, pool, winners[piece])
        places = (np.cumsum(counts) - counts)[winners] + rng.integers(counts[winners])
        return np.flatnonzero(sound)[kinds.argsort(kind="stable")[places]]


def _as_bytes(table: np.ndarray) -> np.ndarray:
    """Each row as one value."""
    return np.ascontiguousarray(table).view(f"V{table[0].nbytes}").ravel()
