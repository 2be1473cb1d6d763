"""One call of ``fit``: start or resume a run, and leave its outcome on the estimator."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy, deepcopy
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..._engine.budget import Budget
from ..._engine.trees import CLIPPING_NODES
from ..._search.strategy import Report
from ..inputs.data import FitArguments, Split, checked_split
from .deferred import catch_up
from .history import History
from .hooks import observing
from .outcome import Front, fitted_attributes
from .results import Stages, model_in, size_of
from .run import Run

Attributes = dict[str, Any]
Assemble = Callable[[Split, Budget, np.ndarray], Run]
Choose = Callable[[Run, Front | None], None]


def fit(estimator: Any, given: FitArguments, assemble: Assemble, choose: Choose) -> None:
    if estimator.warm_start:
        catch_up(estimator)
    with _all_or_nothing(estimator) as before, np.errstate(all="ignore"):
        resumable = estimator.warm_start and before.get("_checkpoint", {}).get("strategy")
        _search(estimator, given, before if resumable else None, assemble, choose)


@contextmanager
def _all_or_nothing(estimator: Any) -> Iterator[Attributes]:
    """Take the fitted attributes off, and put them back unless a new model takes their place."""
    attributes = estimator.__dict__

    def fitted() -> Attributes:
        return {k: v for k, v in attributes.items() if k.endswith("_") or k == "_checkpoint"}

    def clear() -> None:
        for name in fitted():
            del attributes[name]

    before = fitted()
    try:
        clear()
        yield before
    except BaseException as error:
        if not (isinstance(error, KeyboardInterrupt) and "stop_reason_" in attributes):
            clear()
            attributes.update(before)
        raise
    finally:
        attributes.pop("_run", None)


def _search(
    estimator: Any,
    given: FitArguments,
    earlier: Attributes | None,
    assemble: Assemble,
    choose: Choose,
) -> None:
    budget, attributes = Budget(estimator.max_evaluations, estimator.max_time), estimator.__dict__
    if earlier is None:
        seed = _draw_seed(estimator.random_state)
        random = np.array([seed], np.uint64)
    else:
        attributes.update({name: earlier[name] for name in earlier if name.endswith("_in_")})
        seed, random = earlier["_checkpoint"]["seed"], np.array(earlier["_checkpoint"]["random"])
    split = checked_split(estimator, given, seed, reset=earlier is None)
    # Work that waits must not see what the user does to the table meanwhile.
    split = deepcopy(split) if split.training.is_small else split
    attributes["_run"] = run = assemble(split, budget, random)
    max_size = attributes.get("max_size")
    max_size = None if max_size in (None, "auto") else max_size * run.vocabulary.n_formulas
    begin = None if earlier is None else _take_up(run, earlier, max_size)

    def outcome(reason: str | None) -> tuple[Attributes, Front]:
        found, front = fitted_attributes(run, split, reason)
        found["_checkpoint"] |= {"seed": seed, "random": random.copy()}
        return found, front

    def snapshot() -> Any:
        # It holds the search's own best model, as the history and the stages do.
        found, front = outcome(None)
        twin = copy(estimator)
        vars(twin).update(found | front(run))
        return twin

    def finish(reason: str) -> None:
        found, front = outcome(reason)
        may_wait = not earlier and reason != "interrupt" and found["_checkpoint"]["loss"] < np.inf
        found |= {} if may_wait else front(run)
        if earlier is not None:
            # A strategy's state may hold larger formulas than those that the last fit reported.
            _check_inherited_size(_largest_formula(found), max_size)
        attributes.update(found)
        # A user's rule may not suit a front that was cut short. That must not lose the run.
        with suppress(*[Exception] * (reason == "interrupt")):
            choose(run, front if may_wait else None)

    run.given = given
    run.validation_indices = split.validation_indices
    run.snapshot = snapshot
    with observing(estimator, run) as observe:
        try:
            with budget.time_cut_to(run.strategy.search_share):
                reason = run.execute(begin, observe)
            finish(reason)
        except KeyboardInterrupt:
            if run.report is not None or not run.history.n_rows:
                finish("interrupt")
            raise
        finally:
            run.strategy.engine.buffers.clear()
            # Work that waits keeps the run, which must not keep the user's table.
            del run.given, run.snapshot


def _draw_seed(random_state: int | np.random.RandomState | np.random.Generator | None) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**63, dtype=np.int64))
    return int(np.random.default_rng(random_state).integers(2**63))


def _take_up(run: Run, earlier: Attributes, max_size: int | None) -> Callable[[], Report]:
    """Give the run the record of the earlier fit, and return how its strategy goes on."""
    population, checkpoint = earlier["population_"], earlier["_checkpoint"]
    if run.vocabulary.primitives != population._vocabulary.primitives:
        raise ValueError("A warm start needs the primitives of the last fit, in order.")
    newly_clipped = bool(run.vocabulary.limits) - bool(population._vocabulary.limits)
    _check_inherited_size(_largest_formula(earlier) + CLIPPING_NODES * newly_clipped, max_size)
    run.history, run.stages = History(earlier["history_"]), Stages(checkpoint["stages"])
    run.earlier_seconds = earlier["history_"]["seconds"][-1]
    run.budget.evaluations = earlier["n_evaluations_"]
    if checkpoint.get("version", 1) != run.strategy.state_version:
        return lambda: run.strategy.restart(population._formulas)
    return lambda: run.strategy.resume(checkpoint["strategy"])


def _largest_formula(fitted: Attributes) -> int:
    front = (record.size for record in fitted["pareto_front_"])
    return max(size_of(model_in(fitted)), fitted["population_"].sizes.max(), *front)


def _check_inherited_size(largest: int, max_size: int | None) -> None:
    if max_size is not None and largest > max_size:
        raise ValueError(
            f"A warm start cannot meet max_size={max_size}: the last fit holds a formula that has "
            f"{largest} nodes with the present clipping and scaling. Raise max_size, or set "
            "warm_start=False."
        )
