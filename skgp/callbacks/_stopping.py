"""Stopping on a column of the history."""

from dataclasses import KW_ONLY, dataclass, field
from math import inf

from .._estimators.core.hooks import Callback, require_validation
from .._estimators.core.idle_settings import warn_of_idle
from .._estimators.core.parameters import FLAG, NOT_NEGATIVE, check_value, instance, one_of, whole
from .._estimators.core.run import Run
from .._search.strategy import Model


@dataclass
class _Watch:
    """One run's progress, up to the row before ``seen``."""

    best: float = inf
    best_generation: int = 0
    seen: int = 0
    # The models of the last two generations, since a measure attached later reports one behind.
    formulas: dict[int, Model] = field(default_factory=dict)


@dataclass(eq=False)
class EarlyStopping(Callback):
    """Stop when a column of ``history_`` has not improved for some generations.

    Parameters
    ----------
    monitor : str, default="validation_loss"
        The column. List its measure first, or the run stops a generation late.
    patience : int, default=10
        The generations without improvement after which to stop.
    min_delta : float, default=0.0
        An improvement must be larger than this.
    mode : {"min", "max"}, default="min"
        Whether lower or higher is better.
    restore_best : bool, default=True
        Return the model of the best generation, however the run ends. After a warm start the
        watch begins anew.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import StandardGPRegressor
    >>> from skgp.callbacks import EarlyStopping
    >>> model = StandardGPRegressor(validation_fraction=0.3, random_state=0)
    >>> model = model.set_params(callbacks=[EarlyStopping(patience=5)])
    >>> model.fit(*load_diabetes(return_X_y=True)).stop_reason_
    'callback'
    """

    monitor: str = "validation_loss"
    _: KW_ONLY
    patience: int = 10
    min_delta: float = 0.0
    mode: str = "min"
    restore_best: bool = True

    def __post_init__(self) -> None:
        rules = {
            "monitor": instance(str, "the name of a column"),
            "patience": whole(1),
            "min_delta": NOT_NEGATIVE,
            "mode": one_of(["min", "max"]),
            "restore_best": FLAG,
        }
        for name, rule in rules.items():
            check_value(name, getattr(self, name), rule, self)

    def _before_run(self, estimator: object, run: Run) -> None:
        if self.monitor == "validation_loss":
            require_validation(run, "EarlyStopping on 'validation_loss'")
        rule = getattr(estimator, "model_selection", "description_length")
        if self.restore_best and rule != "description_length":
            warn_of_idle("model_selection", rule, "EarlyStopping(restore_best=False)")
        run.memory[self] = _Watch(best_generation=run.generation + 1, seen=run.generation + 1)

    def _after_generation(self, run: Run) -> bool:
        watch, now, columns = run.memory[self], run.generation, run.history.columns
        if self.monitor not in columns and watch.formulas:
            raise ValueError(
                f"EarlyStopping cannot monitor {self.monitor!r}: the columns are {list(columns)}."
            )
        watch.formulas[now] = run.model()
        watch.formulas.pop(now - 2, None)
        for value in columns.get(self.monitor, [])[watch.seen :]:
            value = value if self.mode == "min" else -value
            if value < watch.best - self.min_delta:
                watch.best, watch.best_generation = value, watch.seen
                if self.restore_best:
                    run.kept = watch.formulas[watch.seen]
            watch.seen += 1
        return watch.seen - 1 - watch.best_generation >= self.patience
