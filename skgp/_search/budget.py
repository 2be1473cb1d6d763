"""The time and the evaluations that a run may spend."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import inf
from time import perf_counter

from numba.core import event


class OutOfTime(Exception):
    """The deadline passed in the middle of a piece of work."""


class Budget:
    def __init__(self, max_evaluations: int | None = None, max_time: float | None = None) -> None:
        self.max_evaluations = inf if max_evaluations is None else max_evaluations
        self.max_time = inf if max_time is None else max_time
        self.evaluations = 0
        self._started = perf_counter()

    @property
    def seconds(self) -> float:
        return perf_counter() - self._started

    @property
    def out_of_time(self) -> bool:
        return self.seconds >= self.max_time

    @property
    def spent(self) -> bool:
        return self.evaluations >= self.max_evaluations or self.out_of_time

    def affordable(self, wanted: int) -> int:
        return int(max(0, min(wanted, self.max_evaluations - self.evaluations)))

    def check_time(self) -> None:
        if self.out_of_time:
            raise OutOfTime

    @contextmanager
    def time_cut_to(self, share: float) -> Iterator[None]:
        whole, self.max_time = self.max_time, share * self.max_time
        try:
            yield
        finally:
            self.max_time = whole

    @contextmanager
    def excusing_compilation(self, announce: Callable[[], None]) -> Iterator[None]:
        """Stop the clock while numba compiles or loads kernels; ``announce`` any compiling."""

        def excuse(seconds: float) -> None:
            self._started += seconds

        with (
            event.install_listener("numba:compiler_lock", _Stopwatch(excuse)),
            event.install_listener("numba:compile", _FirstTime(announce)),
        ):
            yield


class _Stopwatch(event.Listener):
    def __init__(self, report: Callable[[float], None]) -> None:
        self._report, self._depth, self._since = report, 0, perf_counter()

    def on_start(self, _: event.Event) -> None:
        if self._depth == 0:
            self._since = perf_counter()
        self._depth += 1

    def on_end(self, _: event.Event) -> None:
        if self._depth == 1:
            self._report(perf_counter() - self._since)
        self._depth = max(0, self._depth - 1)


class _FirstTime(event.Listener):
    def __init__(self, action: Callable[[], None]) -> None:
        self._action, self._done = action, False

    def on_start(self, _: event.Event) -> None:
        if not self._done:
            self._done = True
            self._action()

    def on_end(self, _: event.Event) -> None:
        pass
