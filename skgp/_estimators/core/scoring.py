"""The callback that records a scorer. It is in this layer since older pickles migrate to it."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from inspect import signature
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.metrics import check_scoring

from .hooks import Callback, require_validation
from .parameters import FUNCTION, NONE, check_value, instance, one_of
from .run import Run


@dataclass(eq=False)
class Score(Callback):
    """Record what a scorer makes of each generation's best model.

    The scorer gets a fitted copy of the estimator, the rows in the form that ``fit`` got them, and
    their ``sample_weight`` if ``fit`` got one and the scorer takes it.

    Parameters
    ----------
    scoring : str, callable or None, default=None
        The name of a scikit-learn scorer, or ``scorer(estimator, X, y)``, such as those in
        :mod:`skgp.scorers`. None takes the estimator's ``score``. A scorer that returns a dict
        gets a column for each key, which is put after ``name``.
    on : {"validation", "training"}, default="validation"
        The rows to score. The first needs ``validation_fraction``, or ``X_val`` and ``y_val``.
    name : str or None, default=None
        The column. None joins ``on`` and the scorer's name, as in ``"validation_r2"``, or takes
        ``"validation_score"`` where it has no name.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import StandardGPRegressor
    >>> from skgp.callbacks import Score
    >>> model = StandardGPRegressor(generations=3, validation_fraction=0.2, callbacks=[Score("r2")])
    >>> model.fit(*load_diabetes(return_X_y=True)).history_["validation_r2"].shape
    (4,)
    """

    scoring: str | Callable[..., Any] | None = None
    _: KW_ONLY
    on: str = "validation"
    name: str | None = None

    def __post_init__(self) -> None:
        rules = {
            "scoring": instance(str, "the name of a scorer") | FUNCTION | NONE,
            "on": one_of(["validation", "training"]),
            "name": instance(str, "the name of a column") | NONE,
        }
        for name, rule in rules.items():
            check_value(name, getattr(self, name), rule, self)
        if self.name is None:
            label = getattr(self.scoring, "__name__", self.scoring)
            is_named = isinstance(label, str) and label.isidentifier()
            self.name = f"{self.on}_{label if is_named else 'score'}"

    def _before_run(self, estimator: Any, run: Run) -> None:
        run.history.claim(str(self.name))
        given = run.given
        if self.on == "validation":
            require_validation(run, 'Score(on="validation")')
        if self.on == "validation" and given.X_val is not None:
            data = [given.X_val, given.y_val, given.sample_weight_val]
        else:
            rows = run.row_numbers if self.on == "training" else run.validation_indices
            data = [_rows_of(part, rows) for part in (given.X, given.y, given.sample_weight)]
        X, y, weights = data
        scorer = check_scoring(estimator, self.scoring)
        # One weight for all rows is as good as none.
        is_weighted = np.asarray(weights).ndim and _takes_weights(scorer)
        metadata = {"sample_weight": weights} if is_weighted else {}
        run.memory[self] = lambda fitted: scorer(fitted, X, y, **metadata)

    def _after_generation(self, run: Run) -> bool:
        found = run.memory[self](run.snapshot())
        if isinstance(found, Mapping):
            columns = {f"{self.name}_{key}": value for key, value in found.items()}
        else:
            columns = {str(self.name): found}
        for name, value in columns.items():
            if not isinstance(value, Real):
                raise ValueError(f"The scorer of {name!r} must return a number: {value!r:.80}")
            run.history.write(name, float(value))
        return False


def _takes_weights(scorer: Callable[..., Any]) -> bool:
    parameters = signature(scorer).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)


def _rows_of(data: Any, rows: np.ndarray) -> Any:
    """Frames and lists stay what they are, so that they keep their names and their text."""
    table = nw.from_native(data, pass_through=True, eager_only=True, allow_series=True)
    if isinstance(table, nw.DataFrame | nw.Series):
        return table[rows].to_native()
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    array = np.asarray(data)
    return array[rows] if array.ndim else data
