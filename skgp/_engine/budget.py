"""The time and the evaluations that a run may spend."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from time import perf_counter

import numpy as np

# Called between pieces of work, to raise ``OutOfTime``.
Clock = Callable[[], None]


def untimed() -> None:
    """The clock of work that must be finished."""


def in_pieces(n: int, length: int, clock: Clock) -> Iterator[slice]:
    """Cut ``range(n)`` into slices, and look at the clock between them."""
    length = max(1, length)
    for start in range(0, n, length):
        if start:
            clock()
        yield slice(start, min(n, start + length))


class OutOfTime(Exception):
    """The deadline passed in the middle of a piece of work."""


class Budget:
    def __init__(self, max_evaluations: float | None = None, max_time: float | None = None) -> None:
        self.max_evaluations = inf if max_evaluations is None else max_evaluations
        self.max_time = inf if max_time is None else max_time
        self.evaluations = 0
        # In a list, since the parts of a budget share it.
        self._started = [perf_counter()]
        self._charged: list[np.ndarray] = []

    @property
    def seconds(self) -> float:
        return perf_counter() - self._started[0]

    @property
    def seconds_left(self) -> float:
        return self.max_time - self.seconds

    @property
    def out_of_time(self) -> bool:
        return self.seconds >= self.max_time

    @property
    def spent(self) -> bool:
        return self.evaluations >= self.max_evaluations or self.out_of_time

    def affordable(self, wanted: int) -> int:
        return int(max(0, min(wanted, self.max_evaluations - self.evaluations)))

    def charge(self, losses: np.ndarray) -> None:
        """Count the individuals that have these losses."""
        self.evaluations += len(losses)
        self._charged.append(losses)

    def settle(self) -> np.ndarray:
        """The losses charged since the last call."""
        charged = self._charged
        self._charged = []
        return np.concatenate([np.empty(0), *charged])

    def for_time_alone(self) -> "Budget":
        """With this deadline, for work that counts as no evaluation."""
        return Budget(None, self.seconds_left)

    def split(self, n: int) -> list["Budget"]:
        """With this clock, and each with its share of the evaluations that are left."""
        left = self.max_evaluations - self.evaluations
        parts = []
        for part in range(n - 1, -1, -1):
            parts.append(Budget(None if left == inf else int(left + part) // n, self.max_time))
            parts[-1]._started = self._started
        return parts

    def check_time(self) -> None:
        if self.out_of_time:
            raise OutOfTime

    @contextmanager
    def time_cut_to(self, share: float) -> Iterator[None]:
        whole = self.max_time
        self.max_time = share * self.max_time
        try:
            yield
        finally:
            self.max_time = whole

    def excuse(self, seconds: float) -> None:
        self._started[0] += seconds
