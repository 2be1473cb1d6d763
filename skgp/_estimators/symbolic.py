"""SymbolicRegressor, the project's own method."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import ClassVar

import numpy as np
from sklearn.utils import Bunch

from .._search.evaluation import Evaluator
from .._search.rows import Rows
from .._search.strategy import Strategy
from .._search.sums.search import SumSearch
from .._search.trees import CLIPPING_NODES
from .._search.variation import Breeder
from ..expression import Expression, Primitive
from .base import BaseSymbolicRegressor
from .data import Split
from .docstrings import estimator
from .parameters import FUNCTION, RULES, Rule, one_of, whole

# The search sees at most this many rows. The final weights are fitted on all.
MAX_SEARCH_ROWS = 5_000
MAX_FORMULA_SIZE = 1_000


@estimator(
    const_range=(
        "(float, float) or None",
        "Most new constants come from the data, and some from this range. None allows none "
        "inside a term.",
    ),
    linear_scaling=("bool", "Fit an intercept beside the terms' weights."),
    n_jobs=(
        "int or None",
        "Threads, as in joblib, for the work on all rows of a large table. The search has one.",
    ),
    max_size=("int", "The most nodes in a formula, weights and clipping included."),
    model_selection=(
        '{"description_length", "best"} or callable',
        'How ``expression_`` is chosen. "description_length" weighs the leave-one-out error '
        'against complexity, and "best" takes the lowest training loss. A callable takes '
        "``pareto_front_`` and returns an index.",
    ),
)
class SymbolicRegressor(BaseSymbolicRegressor):
    """Find a short formula that predicts well, or the exact law if there is one.

    A model is a weighted sum of small trees. Its weights come from least squares, its inner
    constants from Levenberg-Marquardt, and it is judged by its leave-one-out error.

    Examples
    --------
    >>> import numpy as np
    >>> from skgp import SymbolicRegressor
    >>> X = np.random.default_rng(0).uniform(-2, 2, (100, 1))
    >>> y = 3 * X[:, 0] ** 2 - 2 * X[:, 0] + 1
    >>> print(SymbolicRegressor(random_state=0).fit(X, y).expression_)
    3*x0**2 - 2*x0 + 1
    """

    function_set: Sequence[str | Primitive] = (
        *("add", "sub", "mul", "div", "square", "sqrt", "log", "exp"),
        *("sin", "cos", "asin", "tanh", "min", "max"),
    )
    max_size: int = 64
    model_selection: str | Callable[[list[Bunch]], int] = "description_length"

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "max_size": whole(1, MAX_FORMULA_SIZE),
        "model_selection": one_of(["description_length", "best"]) | FUNCTION,
    }

    def _search_share(self) -> float:
        return 0.9

    def _search_rows(self, training: Rows, seed: int) -> Rows:
        if len(training) <= MAX_SEARCH_ROWS:
            return training
        rng = np.random.default_rng(seed)
        return training.take(np.sort(rng.choice(len(training), MAX_SEARCH_ROWS, replace=False)))

    def _strategy(self, evaluator: Evaluator, breeder: Breeder, split: Split) -> Strategy:
        max_size = max(1, int(self.max_size) - CLIPPING_NODES * bool(self.clip))
        return SumSearch(
            evaluator=evaluator, breeder=breeder, training=split.training, max_size=max_size
        )

    def _choose(self, formula: Expression, front: list[Bunch]) -> Expression:
        if not callable(self.model_selection):
            return front[-1].expression if self.model_selection == "best" else formula
        index = self.model_selection(list(front))
        if not (isinstance(index, Integral) and -len(front) <= int(index) < len(front)):
            raise ValueError(
                f"model_selection must return an index into the {len(front)} records of "
                f"pareto_front_, but returned {index!r:.80}."
            )
        return front[int(index)].expression
