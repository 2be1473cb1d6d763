"""The island model: searches run apart as joblib tasks, and their leaders migrate in a ring."""

from collections import deque
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from time import time
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from .._engine.budget import Budget, OutOfTime
from .._engine.variation import Breeder
from .strategy import IslandStrategy, Report

State = dict[str, Any]
# An epoch, the time between migrations, is as long as the run so far, within these generations.
# Each costs a new set-up and a wait for the slowest island, and reports only when it ends.
_SHORTEST = 5
_LONGEST = 100


class LogEntry(NamedTuple):
    """An island's generation. It sends its state only if it has made progress."""

    losses: np.ndarray
    last_gain: int
    state: State | None


@dataclass
class Islands:
    """``home`` searches nothing itself. It takes in the islands' logs, a generation at a time."""

    home: IslandStrategy
    n_islands: int
    n_jobs: int | None
    last_generation: int | None
    _states: list[State] = field(default_factory=list)
    _pending: deque[list[LogEntry]] = field(default_factory=deque)

    @property
    def is_ahead(self) -> bool:
        """Whether there are generations that ``home`` has yet to take in."""
        return bool(self._pending)

    def advance(self, generation: int, before: Report) -> Report:
        home = self.home
        report = replace(before, update=None)
        if not self._pending:
            self._start_epoch(generation)
        # Past the deadline there will be no other generation.
        n_taken = len(self._pending) if home.budget.out_of_time else 1
        taken = [entry for _ in range(n_taken) for entry in self._pending.popleft()]
        for entry in taken:
            home.budget.charge(entry.losses)
            home.last_gain = max(home.last_gain, min(entry.last_gain, generation))
        if not self._pending:
            return home.adopt(self._states)
        states = [entry.state for entry in taken if entry.state]
        return home.adopt(states, leaders_only=True) if states else report

    def _start_epoch(self, first: int) -> None:
        home = self.home
        budget = self.home.budget
        n = self.n_islands
        stop = first + min(max(first, _SHORTEST), _LONGEST)
        generations = range(first, min(stop, (self.last_generation or stop) + 1))
        shares = budget.split(n)[::-1]
        deadline = time() + budget.seconds_left
        states = self._states or [home.state()] * n
        seeds = home.breeder.generator().integers(2**63, size=(n, 1), dtype=np.uint64)
        pattern = home.pattern_for(max(1, home.engine.n_threads // n))
        # A table that joblib maps into memory would be read-only, which kernels are not built for.
        epochs = Parallel(self.n_jobs, max_nbytes=None)(
            delayed(run_epoch)(
                pattern,
                states[island],
                states[island - 1],
                seeds[island],
                generations,
                shares[island].max_evaluations,
                deadline,
            )
            for island in range(n)
        )
        self._states = [state for state, _ in epochs]
        by_generation = zip_longest(*(log for _, log in epochs))
        self._pending.extend([entry for entry in entries if entry] for entries in by_generation)
        if not self._pending:
            raise OutOfTime


def run_epoch(
    pattern: IslandStrategy,
    state: State,
    neighbour: State,
    seed: np.ndarray,
    generations: range,
    max_evaluations: float,
    deadline: float,
) -> tuple[State, list[LogEntry]]:
    """It changes none of its arguments, so a cluster can run it again when a worker dies."""
    island = deepcopy(pattern)
    log = list[LogEntry]()
    island.budget = budget = Budget(max_evaluations, deadline - time())
    island.breeder = Breeder(seed.copy(), island.breeder.alphabet)
    with np.errstate(all="ignore"):
        island.resume(state)
        report = island.adopt([neighbour], leaders_only=True)
        for generation in generations:
            if budget.spent or (log and island.is_exact(report)):
                break
            with suppress(OutOfTime):
                report = island.advance(generation)
            has_gained = island.last_gain == generation or island.is_exact(report)
            state_now = island.state() if has_gained else None
            log.append(LogEntry(budget.settle(), island.last_gain, state_now))
    return island.state(), log
