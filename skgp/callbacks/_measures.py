"""The measures of Castelli's thesis, as callbacks."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from .._engine.neighbourhood import graph_of
from .._estimators.core.hooks import READ_BY_CALLBACKS, Callback, require_validation
from .._estimators.core.parameters import (
    NONE,
    SHARE,
    Rule,
    check_value,
    number,
    one_of,
    several,
    whole,
)
from .._estimators.core.run import Run
from ..measures._curves import OverfittingTracker, bloat_between
from ..measures._graph import NeighbourGraph
from ..measures._population import entropy_of
from ..measures._slopes import SlopeOrder
from ._base import Generation, Measure

_MAX_BINS = 1000
_NUMBERS = several(number(lambda v: True, "a finite number"))
_EDGES = Rule(
    lambda v: _NUMBERS.holds(v) and 1 < len(v) <= _MAX_BINS + 1 and bool((np.diff(v) > 0).all()),
    f"2 to {_MAX_BINS + 1:,} finite, rising edges",
)


@dataclass(eq=False, kw_only=True)
class Bloat(Measure):
    """Record ``bloat``: the growth of mean size, over the fall of average loss.

    Parameters
    ----------
    average : {"mean", "median"}, default="mean"
        How to average the finite losses. One wild individual can swamp generation 0's mean,
        which reduces the measure to growth in size. "median" also records ``median_loss``.

    See Also
    --------
    skgp.measures.bloat : The definition.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import StandardGPRegressor
    >>> from skgp.callbacks import Bloat
    >>> model = StandardGPRegressor(generations=3, callbacks=[Bloat(average="median")])
    >>> float(model.fit(*load_diabetes(return_X_y=True)).history_["bloat"][0])
    0.0
    """

    name = "bloat"
    average: str = "mean"

    def __post_init__(self) -> None:
        check_value("average", self.average, one_of(["mean", "median"]), self)

    def measure(self, generation: Generation) -> float:
        history = generation._run.history
        if self.average == "median":
            finite = generation.losses[np.isfinite(generation.losses)]
            history.write("median_loss", np.median(finite) if len(finite) else np.nan)
        if generation.number == 0:
            return 0.0
        sizes = history.columns["mean_size"]
        losses = history.columns[f"{self.average}_loss"]
        return float(bloat_between(sizes[0], sizes[-1], losses[0], losses[-1]))


@dataclass(eq=False)
class Overfitting(Measure):
    """Record ``overfitting``, from the best model's training and validation losses.

    The estimator needs ``validation_fraction``, or ``X_val`` and ``y_val``.

    See Also
    --------
    skgp.measures.overfitting : The definition.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import StandardGPRegressor
    >>> from skgp.callbacks import Overfitting
    >>> model = StandardGPRegressor(generations=3, validation_fraction=0.2)
    >>> model = model.set_params(callbacks=[Overfitting()]).fit(*load_diabetes(return_X_y=True))
    >>> model.history_["overfitting"].shape
    (4,)
    """

    name = "overfitting"

    def _before_run(self, estimator: Any, run: Run) -> None:
        super()._before_run(estimator, run)
        require_validation(run, "The Overfitting callback")

    def measure(self, generation: Generation) -> float:
        run = generation._run
        train, test = (run.history.columns[name] for name in ("best_loss", "validation_loss"))
        # A warm start has earlier rows to catch up on. Those without validation data are NaN.
        tracker, seen = run.memory.get(self, (OverfittingTracker(), 0))
        for row in range(seen, generation.number):
            if not np.isnan(test[row]):
                tracker.next(train[row], test[row])
        run.memory[self] = tracker, generation.number + 1
        return tracker.next(train[-1], test[-1])


@dataclass(eq=False)
class MultiSlope(Measure):
    """Record ``multi_slope``: the best model's multi-slope complexity on the training rows.

    See Also
    --------
    skgp.measures.multi_slope_complexity : The definition.

    Examples
    --------
    >>> from skgp import StandardGPRegressor
    >>> from skgp.callbacks import MultiSlope
    >>> model = StandardGPRegressor(random_state=0, callbacks=[MultiSlope()])
    >>> model.fit([[1], [2], [3], [4]], [2, 4, 6, 8]).history_["multi_slope"].round(9)
    array([0.])
    """

    name = "multi_slope"

    def _before_run(self, estimator: Any, run: Run) -> None:
        super()._before_run(estimator, run)
        _check_is_surface(self, estimator, run)

    def measure(self, generation: Generation) -> float:
        order = generation._per_run("slopes", lambda: SlopeOrder(generation.X))
        return generation._per_model(self, lambda: order.complexity(generation.y_pred))


def _check_is_surface(measure: Measure, estimator: Any, run: Run) -> None:
    encoding = run.vocabulary.encoding
    name = type(measure).__name__
    if not is_regressor(estimator):
        raise TypeError(f"{name} needs a regressor, but got {type(estimator).__name__}.")
    if (encoding and encoding.categories) or np.isnan(run.training.X).any():
        raise ValueError(f"{name} measures distances in X, which must have no category and no gap.")


@dataclass(eq=False, kw_only=True)
class _GraphMeasure(Measure):
    delta: float | str | None = None
    epsilon: float | None = None

    def __post_init__(self) -> None:
        check_value("delta", self.delta, one_of(["auto"]) | SHARE | NONE, self)
        check_value("epsilon", self.epsilon, SHARE | NONE, self)

    def _before_run(self, estimator: Any, run: Run) -> None:
        super()._before_run(estimator, run)
        _check_is_surface(self, estimator, run)
        delta = estimator.gbc_delta if self.delta is None else self.delta
        epsilon = estimator.gbc_epsilon if self.epsilon is None else self.epsilon
        given = {"gbc_delta": self.delta, "gbc_epsilon": self.epsilon, "gbc_range": None}
        read = run.memory.setdefault(READ_BY_CALLBACKS, set())
        read.update(name for name, value in given.items() if value is None)
        graph = Generation(run)._per_run(("graph", delta), lambda: graph_of(run.training, delta))
        if not len(graph.first):
            warnings.warn(
                f"No two rows are close at delta={delta!r}: {self.name} is NaN.", stacklevel=2
            )
        run.memory[self, "graph"] = graph, epsilon, self._takes_range_of_outputs(estimator)

    def measure(self, generation: Generation) -> float:
        graph, epsilon, by_outputs = generation._run.memory[self, "graph"]

        def compute() -> float:
            y = generation.y
            y_pred = generation.y_pred
            gaps = epsilon * np.ptp(y), epsilon * np.ptp(y_pred if by_outputs else y)
            return self._on_graph(graph, y, y_pred, gaps)

        return generation._per_model(self, compute)

    def _takes_range_of_outputs(self, estimator: Any) -> bool:
        return estimator.get_params(deep=False).get("gbc_range") == "outputs"

    def _on_graph(
        self, graph: NeighbourGraph, y: np.ndarray, y_pred: np.ndarray, gaps: tuple[float, float]
    ) -> float:
        """``gaps`` are those of the target and of the outputs."""
        raise NotImplementedError


class GBC(_GraphMeasure):
    """Record ``gbc``: the best model's graph-based complexity on the training rows.

    Parameters
    ----------
    delta, epsilon : default=None
        As in :func:`skgp.measures.graph_based_complexity`. None takes the estimator's
        ``gbc_delta`` and ``gbc_epsilon``. Its ``gbc_range`` always applies.

    Examples
    --------
    >>> from skgp import StandardGPRegressor
    >>> from skgp.callbacks import GBC
    >>> model = StandardGPRegressor(random_state=0, callbacks=[GBC(delta=0.15)])
    >>> model.fit([[0], [0.1], [1], [10]], [0, 0.1, 1, 10]).history_["gbc"].round(2)
    array([0.67])
    """

    name = "gbc"

    def _on_graph(
        self, graph: NeighbourGraph, y: np.ndarray, y_pred: np.ndarray, gaps: tuple[float, float]
    ) -> float:
        return graph.gbc(y_pred, gaps[1])


class GBLA(_GraphMeasure):
    """Record ``gbla``: the best model's graph-based learning ability on the training rows.

    Parameters
    ----------
    delta, epsilon : default=None
        As in :func:`skgp.measures.graph_based_learning_ability`. None takes the estimator's
        ``gbc_delta`` and ``gbc_epsilon``. Its ``gbc_range`` always applies.

    Examples
    --------
    >>> from skgp import StandardGPRegressor
    >>> from skgp.callbacks import GBLA
    >>> model = StandardGPRegressor(random_state=0, callbacks=[GBLA(delta=0.15)])
    >>> model.fit([[0], [0.1], [1], [10]], [0, 0.1, 1, 10]).history_["gbla"]
    array([0.])
    """

    name = "gbla"

    def _on_graph(
        self, graph: NeighbourGraph, y: np.ndarray, y_pred: np.ndarray, gaps: tuple[float, float]
    ) -> float:
        return graph.gbla(y, y_pred, *gaps)


@dataclass(eq=False)
class Entropy(Measure):
    """Record ``entropy``: the diversity of the population's losses.

    See Also
    --------
    skgp.measures.entropy : The definition.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import StandardGPRegressor
    >>> from skgp.callbacks import Entropy
    >>> model = StandardGPRegressor(generations=3, callbacks=[Entropy()])
    >>> bool(model.fit(*load_diabetes(return_X_y=True)).history_["entropy"].min() > 0)
    True
    """

    name = "entropy"

    def measure(self, generation: Generation) -> float:
        return entropy_of(generation.losses)


@dataclass(eq=False)
class FitnessHistogram(Callback):
    """Count the individuals that each generation evaluates, by interval of loss.

    Each interval is a column such as ``"loss[0.1, 0.2)"``, and its sum is the count over the
    run. Losses outside the edges, and those that are not finite, go to ``"loss[other]"``.

    Parameters
    ----------
    bins : int or sequence of float, default=10
        Rising edges, or a number of equal intervals. These span 0 to 1 under the Canberra loss,
        and otherwise 0 to twice the loss of predicting the mean.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import StandardGPRegressor
    >>> from skgp.callbacks import FitnessHistogram
    >>> model = StandardGPRegressor(generations=3, callbacks=[FitnessHistogram([0, 60, 80])])
    >>> history = model.fit(*load_diabetes(return_X_y=True)).history_
    >>> columns = [name for name in history if name.startswith("loss[")]
    >>> columns
    ['loss[0, 60)', 'loss[60, 80)', 'loss[other]']
    >>> bool(sum(history[name].sum() for name in columns) == model.n_evaluations_)
    True
    """

    bins: int | Sequence[float] = 10

    def __post_init__(self) -> None:
        check_value("bins", self.bins, whole(1, _MAX_BINS) | _EDGES, self)

    def _before_run(self, estimator: Any, run: Run) -> None:
        edges = np.array(self.bins, float)
        rows = run.training
        loss = run.loss
        if edges.ndim == 0:
            of_mean = loss(rows.y, np.full(len(rows), rows.mean), rows.weights)
            if not np.isfinite(of_mean):
                raise ValueError(
                    "FitnessHistogram needs edges as its bins here, since the loss of predicting "
                    "the mean is not finite."
                )
            twice = float(f"{2 * abs(of_mean) or 1:.2g}")
            top = loss.ceiling if np.isfinite(loss.ceiling) else twice
            edges = np.linspace(0, top, int(edges) + 1)
        names = [f"loss[{low:.12g}, {high:.12g})" for low, high in pairwise(edges)]
        run.memory[self] = edges, [*names, "loss[other]"]

    def _after_generation(self, run: Run) -> bool:
        edges, names = run.memory[self]
        intervals = (edges.searchsorted(run.evaluated, side="right") - 1) % len(edges)
        for name, count in zip(names, np.bincount(intervals, minlength=len(edges)), strict=True):
            run.history.write(name, count)
        return False
