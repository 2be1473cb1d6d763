"""What every search estimator shares, whatever its task."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from joblib import cpu_count
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ... import _operators as op
from ..._engine.budget import Budget
from ..._engine.objective import Objective
from ..._engine.programs import Engine
from ..._engine.rows import Rows
from ..._engine.variation import Breeder
from ..._losses import Loss
from ..._search.islands import Islands
from ..._search.strategy import Strategy
from ...expression import Primitive
from ..inputs.data import FitArguments, Split, checked_features, checked_target, checked_weights
from ..inputs.encoding import Encoding
from . import fitting
from .alphabet import make_alphabet, primitives_in
from .docstrings import estimator
from .hooks import CALLBACKS, Callback
from .outcome import Front
from .parameters import RULES, Rule, check_parameters, check_run_can_end
from .results import Stages, Vocabulary, model_in, predictions_of
from .run import Run
from .storage import StorageMixin

# On so few, threads would only wait for each other.
_FEW_ROWS = 1_000


@estimator(
    callbacks=(
        "list of callbacks, or None",
        "Objects from :mod:`skgp.callbacks`, which add columns to ``history_`` or stop the run. "
        "They act after each generation, in order.",
    )
)
class BaseSearch(StorageMixin, BaseEstimator):
    """A task adds ``fit``, ``_loss`` and ``_objective``. A method adds ``_strategy``."""

    function_set: Sequence[str | Primitive] = ("add", "sub", "mul", "div")
    const_range: tuple[float, float] | None = (-1.0, 1.0)
    interval_guard: bool = True
    generations: int | None = 100
    max_evaluations: int | None = None
    max_time: float | None = None
    stopping_loss: float | None = None
    validation_fraction: float | None = None
    callbacks: Sequence[Callback] | None = None
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: int = 0
    random_state: int | np.random.RandomState | np.random.Generator | None = None

    _rules: ClassVar[dict[str, Rule]] = RULES

    def _loss(self) -> Loss:
        raise NotImplementedError

    def _target(self, y: Any, weights: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The checked target as numbers, and the weights of its rows."""
        return checked_target(self, y, len(weights), name), weights

    def _test_target(self, y: Any, sample_weight: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """As ``_target``, for rows that score a fitted model."""
        y = column_or_1d(y)
        return self._target(y, checked_weights(sample_weight, len(y)), "the test target")

    def _encoding(self, split: Split) -> Encoding | None:
        """How the search sees categories and gaps, if the method models them."""
        return None

    def _objective(self, rows: Rows, split: Split) -> Objective:
        """On ``rows``, which are the training rows or a sample of them."""
        return Objective(rows, self._loss())

    def _strategy(self, split: Split, **common: Any) -> Strategy:
        """``common`` has the fields of every strategy, but for the objective."""
        raise NotImplementedError

    def _patience(self) -> Callable[[int, int], float] | None:
        return None

    def _islands(self, home: Strategy) -> Islands | None:
        return None

    def _choose(self, run: Run, front: Front | None) -> None:
        """Complete the fitted attributes, with those of any ``front`` that is still to be made."""
        self.__dict__.update(front(run) if front else {})

    def _search(self, given: FitArguments) -> None:
        check_parameters(self, self._rules | {"callbacks": CALLBACKS})
        check_run_can_end(self)
        fitting.fit(self, given, self._assemble, self._choose)

    def _assemble(self, split: Split, budget: Budget, random: np.ndarray) -> Run:
        rows, primitives, names = split.training, primitives_in(self.function_set), self._names()
        loss = self._loss()
        loss.check(rows.y, rows.weights)
        if split.validation is not None:
            loss.check_domain(split.validation.y)
        encoding = self._encoding(split)
        searched = encoding.rows(rows) if encoding else rows
        box = searched.box if self.interval_guard else None
        alphabet = make_alphabet(self.function_set, searched.X.shape[1], self.const_range)
        strategy = self._strategy(
            split._replace(training=searched, encoding=encoding),
            engine=Engine(
                primitives, box, count_threads(self.n_jobs) if len(rows) > _FEW_ROWS else 1
            ),
            budget=budget,
            breeder=Breeder(random, alphabet),
        )
        vocabulary = Vocabulary(
            names,
            hasattr(self, "feature_names_in_"),
            primitives,
            loss.overall(rows.y, rows.weights, rows.mean),
            strategy.objective.limits,
            encoding,
            loss.link.operator == op.EXP,
            strategy.n_formulas,
        )
        return Run(
            strategy=strategy,
            training=rows,
            validation=split.validation,
            vocabulary=vocabulary,
            generations=self.generations,
            stopping_loss=self.stopping_loss,
            patience=self._patience(),
            islands=self._islands(strategy),
            row_numbers=split.row_numbers,
        )

    @property
    def _model(self) -> Any:
        """``expression_``, or ``expressions_`` where there is a formula for each class."""
        return model_in(vars(self))

    def _staged(self, X: Any) -> Iterator[np.ndarray]:
        """The values of each generation's best model, and last those of the model itself."""
        check_is_fitted(self)
        features, stages = checked_features(self, X, reset=False), self._checkpoint["stages"]
        vocabulary = self.population_._vocabulary
        yield from Stages(stages).replay(features, vocabulary, self.n_generations_)
        yield predictions_of(self._model, features)

    def _training_loss(self) -> float:
        """Of ``expression_``. Older pickles have it only in the front, or in the history."""
        own = (entry.loss for entry in self.pareto_front_ if entry.expression == self._model)
        return next(own, self._checkpoint.get("loss", self.history_["best_loss"][-1]))

    def _names(self) -> tuple[str, ...]:
        if hasattr(self, "feature_names_in_"):
            return tuple(map(str, self.feature_names_in_))
        return tuple(f"x{j}" for j in range(self.n_features_in_))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "stop_reason_")


def count_threads(n_jobs: int | None) -> int:
    """joblib's own count would follow its active back end, which may be a whole cluster."""
    if n_jobs is None:
        return 1
    return int(n_jobs) if n_jobs > 0 else max(1, cpu_count() + 1 + int(n_jobs))
