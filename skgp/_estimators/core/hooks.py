"""What happens after each generation: the callbacks and the progress bar."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from functools import cache
from multiprocessing import parent_process
from typing import Any

from tqdm.auto import tqdm

from ..._kernels.jit import watching
from .idle_settings import warn_of_idle_settings, warn_of_late_changes
from .parameters import NONE, Rule
from .results import MAX_SHOWN_NODES, brief_text
from .run import Run

_FORMULA_WIDTH = 120
# The key in a run's memory of the estimator's parameters that its callbacks take.
READ_BY_CALLBACKS = "parameters"


class Callback(ABC):
    """Acts after each generation. What it works out goes in the run's memory or history."""

    @abstractmethod
    def _before_run(self, estimator: Any, run: Run) -> None:
        """Check the run, and prepare for it."""

    @abstractmethod
    def _after_generation(self, run: Run) -> bool:
        """Return whether to stop."""


CALLBACKS = NONE | Rule(
    lambda v: isinstance(v, list | tuple) and all(isinstance(item, Callback) for item in v),
    "a list of instances of skgp's own callbacks, such as [skgp.callbacks.Bloat()]",
)


def require_validation(run: Run, user: str) -> None:
    if run.validation is None:
        raise ValueError(
            f"{user} needs validation data. Set validation_fraction on the estimator, or pass "
            "X_val and y_val to fit."
        )


@contextmanager
def observing(estimator: Any, run: Run) -> Iterator[Callable[[], bool]]:
    """Yield the run loop's observer, which tells the callbacks and the bar of each generation."""
    # Copies, so that what a user's measure sets on itself does not reach the next fit.
    callbacks = [copy(callback) for callback in estimator.callbacks or ()]
    for callback in callbacks:
        callback._before_run(estimator, run)
    warn_of_idle_settings(estimator, run.memory.get(READ_BY_CALLBACKS, ()))
    warn_of_late_changes(estimator)
    bar = _bar(estimator, run) if estimator.verbose else None

    def observe() -> bool:
        if bar is not None:
            bar.set_postfix_str(_status(run), refresh=False)
            bar.update(run.generation - bar.n)
        # Every callback sees the last generation, whichever of them stops the run.
        stops = [callback._after_generation(run) for callback in callbacks]
        return any(stops)

    try:
        with watching(run.budget.excuse, lambda: announce_compilation(estimator.verbose)):
            yield observe
    finally:
        if bar is not None:
            bar.close()


def _status(run: Run) -> str:
    loss, size = (run.history.columns[name][-1] for name in ("best_loss", "best_size"))
    status = f"best loss {loss:.6g}, size {size}"
    if size > MAX_SHOWN_NODES:
        return status
    return f"{status}: {brief_text(run.vocabulary.expression(run.model().tree), _FORMULA_WIDTH)}"


def announce_compilation(verbose: int) -> None:
    """A silent wait looks like a hang to someone who is watching. Logs and pipes stay clean."""
    is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if verbose or (is_watched and parent_process() is None):
        _say_once("Compiling the engine of skgp. This happens once per installation.")


@cache
def _say_once(message: str) -> None:
    tqdm.write(message, sys.stderr)


class _Bar(tqdm):
    # tqdm's monitor thread would outlive the fit.
    monitor_interval = 0


def _bar(estimator: Any, run: Run) -> tqdm:
    name, done = type(estimator).__name__, max(0, run.generation)
    return _Bar(desc=name, total=run.generations, initial=done, unit="gen", miniters=1)
