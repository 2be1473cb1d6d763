"""What a measure is, and what it sees."""

from abc import abstractmethod
from collections.abc import Callable, Hashable
from functools import cached_property
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from .._estimators.core.hooks import Callback
from .._estimators.core.results import Population, read_only
from .._estimators.core.run import Run
from .._search.gp.base import PaperStrategy
from .._search.gp.equalisation import Equalisation
from ..expression import Expression

_Value = TypeVar("_Value")


class Generation:
    """A finished generation, as :meth:`Measure.measure` sees it. Its arrays are read-only.

    Examples
    --------
    >>> from skgp import StandardGPRegressor
    >>> from skgp.callbacks import Measure
    >>> class Largest(Measure):
    ...     name = "largest"
    ...     def measure(self, generation):
    ...         return generation.sizes.max()
    >>> model = StandardGPRegressor(generations=2, max_size=9, random_state=0)
    >>> model = model.set_params(callbacks=[Largest()]).fit([[1], [2], [3], [4]], [1, 7, 2, 3])
    >>> model.history_["largest"]
    array([9, 9, 9])
    """

    def __init__(self, run: Run) -> None:
        self._run = run

    @property
    def number(self) -> int:
        """The number of the generation, from 0."""
        return self._run.generation

    @property
    def expression(self) -> Expression:
        """The best model so far."""
        run = self._run
        return self._per_model("expression", lambda: run.vocabulary.expression(run.model().tree))

    @property
    def X(self) -> np.ndarray:
        """The training features, without validation rows and rows of weight zero."""
        return read_only(self._run.training.X)

    @property
    def y(self) -> np.ndarray:
        """The target of those rows."""
        return read_only(self._run.training.y)

    @property
    def sample_weight(self) -> np.ndarray:
        """The weight of each of those rows, with a mean of 1."""
        weights = self._run.training.weights
        return read_only(weights * len(weights))

    @property
    def y_pred(self) -> np.ndarray:
        """The predictions of ``expression`` on those rows."""
        vocabulary = self._run.vocabulary

        def predict() -> np.ndarray:
            return vocabulary.predictions(vocabulary.outputs(self._run.model().tree, self.X))

        return read_only(self._per_model("y_pred", predict))

    @property
    def sizes(self) -> np.ndarray:
        """The size of each member of the population."""
        return read_only(self._run.sizes())

    @property
    def losses(self) -> np.ndarray:
        """The training loss of each member; ``inf`` where it is not finite."""
        assert self._run.report is not None
        return read_only(self._run.report.losses)

    @cached_property
    def population(self) -> Population:
        """The members, with their fitness and, if asked for, their errors on the training rows."""
        strategy = self._run.strategy
        rows = self._run.training
        formulas, losses = strategy.members()

        def errors() -> np.ndarray:
            if isinstance(strategy, PaperStrategy):
                return strategy.errors(formulas, losses, rows)
            vocabulary = self._run.vocabulary
            outputs = [vocabulary.predictions(vocabulary.outputs(f, rows.X)) for f in formulas]
            return np.where(np.isfinite(losses)[:, None], np.array(outputs) - rows.y, np.inf)

        fitness = strategy.member_fitness()
        ids = self._run.member_ids()
        return Population(formulas, losses, self._run.vocabulary, fitness, errors, ids)

    @property
    def capacities(self) -> np.ndarray | None:
        """The places that this generation earns each bin in the next; None without bins.

        DynOpEq's bins go by rising size, and niching's by the age of their prototypes.
        """
        strategy = self._run.strategy
        return read_only(strategy.open_bins()) if isinstance(strategy, Equalisation) else None

    @cached_property
    def estimator(self) -> Any:
        """A copy of the estimator, fitted up to this generation. It costs more than the rest."""
        return self._run.snapshot()

    def _per_run(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        if key not in self._run.memory:
            self._run.memory[key] = compute()
        return self._run.memory[key]

    def _per_model(self, key: Hashable, compute: Callable[[], _Value]) -> _Value:
        """Compute again only when the best model has changed."""
        version = len(self._run.stages)
        memory = self._run.memory
        if key not in memory or memory[key][0] != version:
            memory[key] = version, compute()
        return memory[key][1]


class Measure(Callback):
    """The base of a callback that adds a column to ``history_``.

    A subclass sets ``name`` and defines :meth:`measure`. Each fit works on a shallow copy of
    it, so results belong in the column and not on the object.

    Attributes
    ----------
    name : str
        The name of the column.

    Examples
    --------
    >>> from skgp import StandardGPRegressor
    >>> from skgp.callbacks import Measure
    >>> class WorstError(Measure):
    ...     name = "worst_error"
    ...     def measure(self, generation):
    ...         return abs(generation.y_pred - generation.y).max()
    >>> model = StandardGPRegressor(generations=2, random_state=0, callbacks=[WorstError()])
    >>> model.fit([[1], [2], [3], [4], [5]], [1, 7, 2, 3, 9]).history_["worst_error"].shape
    (3,)
    """

    name: str

    @abstractmethod
    def measure(self, generation: Generation) -> float:
        """Return the column's entry for a :class:`Generation`."""

    def _before_run(self, estimator: Any, run: Run) -> None:
        name = getattr(self, "name", None)
        if not isinstance(name, str):
            raise ValueError(f"{type(self).__name__} needs a text attribute 'name' for its column.")
        run.history.claim(name)

    def _after_generation(self, run: Run) -> bool:
        value = self.measure(Generation(run))
        if not isinstance(value, Real):
            raise ValueError(f"{type(self).__name__}.measure must return a number: {value!r:.80}")
        run.history.write(self.name, value)
        return False
