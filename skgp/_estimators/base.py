"""What every estimator shares: parameters, ``fit``, prediction and pickling."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from .._search.budget import Budget
from .._search.evaluation import Evaluator
from .._search.losses import Loss, plain_loss
from .._search.neighbourhood import Neighbourhood
from .._search.rows import Rows
from .._search.strategy import Strategy
from .._search.variation import Breeder
from ..expression import Expression, Primitive
from . import data, outcome
from .alphabet import make_alphabet, primitives_in
from .docstrings import estimator
from .history import History
from .hooks import CallbackSupportMixin, observing, with_callbacks
from .parameters import RULES, Rule, check_parameters, check_run_can_end
from .results import Stages, Vocabulary
from .run import Run

# The layout of a pickled estimator.
FORMAT = 1


@estimator()
class BaseSymbolicRegressor(CallbackSupportMixin, RegressorMixin, BaseEstimator):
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
        before = self._take_fitted()
        try:
            with np.errstate(all="ignore"):
                self._fit(X, y, sample_weight, X_val, y_val, before)
        except BaseException:
            if not self.__sklearn_is_fitted__():
                self._take_fitted()
                vars(self).update(before)
            raise
        finally:
            vars(self).pop("_run", None)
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

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, X_val: Any, y_val: Any, before: dict[str, Any]
    ) -> None:
        budget = Budget(self.max_evaluations, self.max_time)
        checkpoint = before.get("_checkpoint") if self.warm_start else None
        if checkpoint is not None and checkpoint["strategy"] is None:
            checkpoint = None
        if checkpoint is not None:
            vars(self).update({name: before[name] for name in before if name.endswith("_in_")})
        seed = self._draw_seed() if checkpoint is None else checkpoint["seed"]
        split = self._split(X, y, sample_weight, X_val, y_val, seed, reset=checkpoint is None)
        state = (
            np.array([seed], np.uint64) if checkpoint is None else np.array(checkpoint["random"])
        )
        self._run = run = self._make_run(split, budget, state, seed)
        if checkpoint is not None:
            if run.vocabulary.primitives != before["population_"]._vocabulary.primitives:
                raise ValueError("A warm start needs the primitives of the last fit, in order.")
            run.history, run.stages = History(before["history_"]), Stages(checkpoint["stages"])
            run.earlier_seconds = before["history_"]["seconds"][-1]
            budget.evaluations = before["n_evaluations_"]

        def attributes(reason: str | None, refine: bool = False) -> dict[str, Any]:
            found = outcome.fitted_attributes(run, split, refine, self._choose)
            found["_checkpoint"] |= {"seed": seed, "random": state.copy()}
            return found | {"stop_reason_": reason}

        with observing(self, run, lambda: attributes(None), X=X, y=y) as observe:
            try:
                budget.max_time *= self._search_share()
                reason = run.execute(checkpoint and checkpoint["strategy"], observe)
                budget.max_time /= self._search_share()
                vars(self).update(attributes(reason, refine=True))
            except KeyboardInterrupt:
                if run.report is not None or checkpoint is None:
                    vars(self).update(attributes("interrupt"))
                raise

    def _draw_seed(self) -> int:
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**63, dtype=np.int64))
        return int(np.random.default_rng(self.random_state).integers(2**63))

    def _split(
        self, X: Any, y: Any, sample_weight: Any, X_val: Any, y_val: Any, seed: int, reset: bool
    ) -> data.Split:
        X = data.checked_features(self, X, reset=reset)
        y = data.checked_target(self, y, len(X))
        weights, validation = data.checked_weights(sample_weight, len(X)), None
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together.")
        if X_val is not None:
            X_val = data.checked_features(self, X_val, reset=False, name="X_val")
            validation = Rows(X_val, data.checked_target(self, y_val, len(X_val), "y_val"))
        return data.split_rows(X, y, weights, validation, self.validation_fraction, seed)

    def _feature_names(self) -> tuple[str, ...]:
        if hasattr(self, "feature_names_in_"):
            return tuple(map(str, self.feature_names_in_))
        return tuple(f"x{j}" for j in range(self.n_features_in_))

    def _make_run(self, split: data.Split, budget: Budget, state: np.ndarray, seed: int) -> Run:
        rows, primitives = split.training, primitives_in(self.function_set)
        limits = rows.limits if self.clip else None
        searched, graph = self._search_rows(rows, seed), None
        if self._needs_graph():
            graph = Neighbourhood(searched, self.gbc_delta, self.gbc_epsilon)
        evaluator = Evaluator(
            rows=searched,
            budget=budget,
            loss=self.loss,
            # Scaling turns any program into a constant target's value.
            scaling=bool(self.linear_scaling) or rows.limits[0] == rows.limits[1],
            guard=bool(self.interval_guard),
            limits=limits,
            primitives=primitives,
            neighbourhood=graph,
            weighted=bool(self.weighted_fitness),
            n_threads=effective_n_jobs(self.n_jobs),
        )
        alphabet = make_alphabet(self.function_set, self.n_features_in_, self.const_range)
        named = hasattr(self, "feature_names_in_")
        return Run(
            strategy=self._strategy(evaluator, Breeder(state, alphabet), split),
            evaluator=evaluator,
            training=rows,
            validation=split.validation,
            vocabulary=Vocabulary(self._feature_names(), named, primitives, rows.mean, limits),
            generations=self.generations,
            stopping_loss=self.stopping_loss,
        )

    def _take_fitted(self) -> dict[str, Any]:
        names = [name for name in vars(self) if name.endswith("_") or name == "_checkpoint"]
        return {name: vars(self).pop(name) for name in names}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "expression_")

    def __copy__(self) -> Self:
        # Callbacks take a copy each generation, which should not pass through the stored form.
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        vars(twin).pop("_run", None)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "_run"}
        if "pareto_front_" in state:
            state["pareto_front_"] = [dict(record) for record in state["pareto_front_"]]
        return state | {"_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (found := state.pop("_format")) > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {found}, but this skgp reads up "
                f"to format {FORMAT}. Upgrade skgp to load it."
            )
        if "pareto_front_" in state:
            state["pareto_front_"] = [Bunch(**record) for record in state["pareto_front_"]]
        vars(self).update(state)
