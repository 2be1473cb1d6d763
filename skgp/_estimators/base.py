"""What every estimator shares: its parameters, its methods, and the hooks for a subclass."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._search.evaluation import Evaluator
from .._search.losses import Loss, plain_loss
from .._search.rows import Rows
from .._search.strategy import Strategy
from .._search.variation import Breeder
from ..expression import Expression, Primitive
from . import data, fitting
from .docstrings import estimator
from .hooks import CallbackSupportMixin, with_callbacks
from .parameters import RULES, Rule, check_parameters, check_run_can_end
from .results import Stages
from .storage import StorageMixin


@estimator()
class BaseSymbolicRegressor(StorageMixin, CallbackSupportMixin, RegressorMixin, BaseEstimator):
    """A subclass adds its parameters, and ``_strategy``."""

    function_set: Sequence[str | Primitive] = ("add", "sub", "mul", "div")
    const_range: tuple[float, float] | None = (-1.0, 1.0)
    loss: Loss = "rmse"
    weighted_fitness: bool = False
    gbc_delta: float | str = "auto"
    gbc_epsilon: float = 0.05
    linear_scaling: bool = True
    interval_guard: bool = True
    clip: bool = False
    generations: int | None = 100
    max_evaluations: int | None = None
    max_time: float | None = None
    stopping_loss: float | None = None
    validation_fraction: float | None = None
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: int = 0
    random_state: int | np.random.RandomState | np.random.Generator | None = None

    _rules: ClassVar[dict[str, Rule]] = RULES

    def _strategy(self, evaluator: Evaluator, breeder: Breeder, split: data.Split) -> Strategy:
        raise NotImplementedError

    def _needs_graph(self) -> bool:
        return self.weighted_fitness

    def _search_share(self) -> float:
        """The share of ``max_time`` for the search; the rest is for ``Strategy.conclude``."""
        return 1.0

    def _search_rows(self, training: Rows, seed: int) -> Rows:
        return training

    def _choose(self, formula: Expression, front: list[Bunch]) -> Expression:
        return formula

    @with_callbacks
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Search for a formula.

        After Ctrl-C the estimator holds the best model so far. After an error it holds what it
        held before.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features, finite and best left unscaled.
        y : array-like of shape (n_samples,)
            The target.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. Rows of weight zero are dropped.
        X_val, y_val : array-like, default=None
            Validation data, in place of ``validation_fraction``. In a pipeline ``X_val`` needs
            ``transform_input=["X_val"]``, or it skips the earlier steps.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_parameters(self, self._rules)
        check_run_can_end(self)
        fitting.fit(self, data.Given(X, y, sample_weight, X_val, y_val))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Evaluate ``expression_``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.

        Returns
        -------
        ndarray of shape (n_samples,)
            Finite values: where the formula overflows, the training mean, with a warning.
        """
        check_is_fitted(self)
        return self.expression_._predict(data.checked_features(self, X, reset=False))

    def staged_predict(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """Predict with the best model of each generation.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The features.

        Yields
        ------
        ndarray of shape (n_samples,)
            One for each row of ``history_``. The last is that of ``expression_``.
        """
        check_is_fitted(self)
        features, stages = data.checked_features(self, X, reset=False), self._checkpoint["stages"]
        vocabulary = self.population_._vocabulary
        yield from Stages(stages).replay(features, vocabulary, self.n_generations_)
        yield self.expression_._predict(features)

    def _loss(self, y_true: ArrayLike, y_pred: ArrayLike, sample_weight: Any = None) -> float:
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        return plain_loss(self.loss, np.asarray(y_true, float), np.asarray(y_pred, float), weights)

    def _feature_names(self) -> tuple[str, ...]:
        if hasattr(self, "feature_names_in_"):
            return tuple(map(str, self.feature_names_in_))
        return tuple(f"x{j}" for j in range(self.n_features_in_))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "expression_")
