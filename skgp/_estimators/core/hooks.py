"""Our side of scikit-learn's callback API, which is experimental, and the progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from multiprocessing import parent_process
from typing import Any

from sklearn.callback import CallbackContext, CallbackSupportMixin, FitCallback, with_callbacks
from tqdm.auto import tqdm

from ..._kernels.jit import watching
from .idle_settings import warn_of_idle_settings, warn_of_late_changes
from .results import MAX_SHOWN_NODES, brief_text
from .run import Run

__all__ = [
    "READ_BY_CALLBACKS",
    "CallbackSupportMixin",
    "GenerationCallback",
    "is_context",
    "observing",
    "with_callbacks",
]

_GENERATION = "generation"
_FORMULA_WIDTH = 120
# The key in a run's memory of the estimator's parameters that its callbacks take.
READ_BY_CALLBACKS = "parameters"


class GenerationCallback(FitCallback):
    """A scikit-learn callback that acts after each generation of an skgp estimator."""

    def setup(self, estimator: Any, context: Any) -> None:
        """Do nothing; part of scikit-learn's callback protocol."""

    def teardown(self, estimator: Any, context: Any) -> None:
        """Do nothing; part of scikit-learn's callback protocol."""

    def on_fit_task_begin(self, estimator: Any, context: Any) -> None:
        """Check the run before it starts; part of scikit-learn's callback protocol."""
        if context.task_name != _GENERATION:
            if not isinstance(getattr(estimator, "_run", None), Run):
                raise TypeError(
                    f"{type(self).__name__} works on skgp's estimators only, but was attached to "
                    f"{type(estimator).__name__}. Call set_callbacks on the skgp estimator itself."
                )
            self._before_run(estimator, estimator._run)

    def on_fit_task_end(self, estimator: Any, context: Any) -> bool:
        """Act on a finished generation; part of scikit-learn's callback protocol."""
        return context.task_name == _GENERATION and self._after_generation(estimator._run)

    def _before_run(self, estimator: Any, run: Run) -> None:
        pass

    def _after_generation(self, run: Run) -> bool:
        raise NotImplementedError


def is_context(value: object) -> bool:
    """Whether it is what scikit-learn keeps on an estimator for the length of a fit."""
    return isinstance(value, CallbackContext)


@contextmanager
def observing(
    estimator: Any, run: Run, snapshot: Callable[[], dict[str, Any]], **data: Any
) -> Iterator[Callable[[Callable[[], None]], bool]]:
    """Yield the run loop's observer, which tells the callbacks and the bar of each generation."""
    first = run.generation + 1
    total = None if run.generations is None else max(0, run.generations + 1 - first)
    root = estimator._init_callback_context(max_subtasks=total)
    root.call_on_fit_task_begin(estimator=estimator, **data)
    warn_of_idle_settings(estimator, run.memory.get(READ_BY_CALLBACKS, ()))
    warn_of_late_changes(estimator)
    bar = _bar(estimator, run) if estimator.verbose else None

    def observe(make_generation: Callable[[], None]) -> bool:
        context = root.subcontext(task_name=_GENERATION)
        context.call_on_fit_task_begin(estimator=estimator, **data)
        make_generation()
        if bar is not None:
            bar.set_postfix_str(_status(run), refresh=False)
            bar.update(run.generation - bar.n)
        return context.call_on_fit_task_end(
            estimator=estimator, reconstruction_attributes=snapshot, **data
        )

    try:
        with watching(run.budget.excuse, lambda: announce_compilation(estimator.verbose)):
            yield observe
    finally:
        if bar is not None:
            bar.close()
    root.call_on_fit_task_end(estimator=estimator, reconstruction_attributes={}, **data)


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
