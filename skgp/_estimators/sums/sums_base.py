"""The base of the estimators whose model is a weighted sum of terms."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Bunch, Tags
from sklearn.utils.validation import check_is_fitted

from ..._engine.deferred import Deferred, settled
from ..._engine.rows import Rows
from ..._engine.trees import CLIPPING_NODES
from ..._inference.stored import plain, restored
from ..._kernels.prior import PRIOR
from ..._losses import Loss, Squared
from ..._search.islands import Islands
from ..._search.strategy import IslandStrategy, Strategy
from ..._search.sums.archive import PLAIN_SIZE
from ..._search.sums.constraints.domain import guarded_box
from ..._search.sums.constraints.rules import Rules
from ..._search.sums.copies import with_copies_as_weights
from ..._search.sums.sampling import telling_sample
from ..._search.sums.search import SumSearch
from ...expression import Expression, Primitive
from ..core.base import BaseSearch
from ..core.deferred import WAITING, Late
from ..core.docstrings import estimator
from ..core.outcome import Front
from ..core.parameters import (
    BY_FEATURE,
    COLUMNS,
    FUNCTION,
    NONE,
    RULES,
    Rule,
    instance,
    one_of,
    whole,
)
from ..core.results import as_attribute, formulas_in
from ..core.run import Run
from ..explaining.mixin import ExplainMixin
from ..inputs.constraints import (
    CONSTRAINT_DOCS,
    Interactions,
    Monotonic,
    read_constraints,
)
from ..inputs.data import Split
from ..inputs.encoding import Encoding
from ..inputs.grouping import MAX_CHOOSING_ROWS, choose_encoding
from ..inputs.notes import column_notes

# The search sees at most this many rows. The final weights are fitted on all.
MAX_SEARCH_ROWS = 5_000
_PASSES_TO_DESCRIBE = 5
MAX_ISLANDS = 1_000
MAX_FORMULA_SIZE = 1_000
# Under max_size="auto" a long table may have a node for so many rows.
_ROWS_PER_NODE = 25
# Under patience="auto": the share of ``generations`` that a search waits at the least.
_LEAST_WAIT = 0.1
_GROUPS = instance(list | tuple, "a list of groups of features")


@estimator(
    categorical_features=(
        '"from_dtype", array-like of bool, int or str, or None',
        'The columns that are categories: a mask, positions or names. "from_dtype" takes those of '
        "a categorical type, and those of text. A warm start keeps those of the first fit.",
    ),
    const_range=(
        "(float, float) or None",
        "Most new constants come from the data, and some from this range. None allows none "
        "inside a term.",
    ),
    n_jobs=(
        "int or None",
        "Threads, which help from about 2,000 rows; or the islands that run at once. None is one, "
        "and -1 is one per core. It never changes the result.",
    ),
    max_size=(
        '"auto" or int',
        'The most nodes in a formula, weights and clipping included. "auto" is one for each 25 '
        "rows, from 64 to 128, and up to 1,000 where a ridge regression on many features predicts "
        "better.",
    ),
    patience=(
        '"auto", int or None',
        'End the search after this many generations without progress, as "converged". "auto" waits '
        "a tenth of ``generations`` and at least 10; more in proportion for a formula of over 36 "
        "nodes, or of over 12 if it leaves under 1% of the variance; and never under half of what "
        "the last gain took. With ``max_time``, ``max_evaluations`` or ``generations=None`` it "
        "waits for ever, as None does. A warm start begins to wait anew.",
    ),
    n_islands=(
        "int",
        "Separate searches that exchange their best formulas, as joblib tasks. Each runs every "
        "generation, and they share ``max_evaluations``. The result depends on their number.",
    ),
    model_selection=(
        '{"description_length", "best"} or callable',
        'How ``expression_`` is chosen. "description_length" takes the most probable entry '
        'of the front, and "best" takes the lowest training loss. A callable takes '
        "``pareto_front_`` and returns an index.",
    ),
    **CONSTRAINT_DOCS,
)
class BaseSums(ExplainMixin, BaseSearch):
    function_set: Sequence[str | Primitive] = (
        *("add", "sub", "mul", "div", "square", "sqrt", "pow", "log", "exp"),
        *("sin", "cos", "asin", "tanh", "min", "max", "lt", "gt"),
    )
    max_size: int | str = "auto"
    patience: int | str | None = "auto"
    n_islands: int = 1
    model_selection: str | Callable[[list[Bunch]], int] = "description_length"
    categorical_features: str | Sequence[bool | int | str] | None = "from_dtype"
    monotonic_cst: Monotonic = None
    interaction_cst: Interactions = None

    # A grid search asks for none of these.
    pareto_front_, rivals_, verdict_, noise_, parts_, constant_units_ = (Late() for _ in range(6))
    _fitted_ = Late()
    _background_ = Late()

    _rules: ClassVar[dict[str, Rule]] = RULES | {
        "max_size": one_of(["auto"]) | whole(1, MAX_FORMULA_SIZE),
        "patience": one_of(["auto"]) | whole(1) | NONE,
        "n_islands": whole(1, MAX_ISLANDS),
        "model_selection": one_of(["description_length", "best"]) | FUNCTION,
        "categorical_features": one_of(["from_dtype"]) | COLUMNS | NONE,
        "monotonic_cst": BY_FEATURE | NONE,
        "interaction_cst": one_of(["pairwise", "no_interactions"]) | _GROUPS | NONE,
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def select(self, index: int | Bunch) -> Self:
        """Make an entry of ``pareto_front_`` or of ``rivals_`` the model, without a new search.

        Parameters
        ----------
        index : int or Bunch
            Its record, or its position in the front. A negative one counts from the largest.

        Returns
        -------
        self

        Examples
        --------
        >>> from skgp import SymbolicRegressor
        >>> X, y = [[1], [2], [3], [4], [5]], [3, 5, 7, 9, 11]
        >>> model = SymbolicRegressor(random_state=0).fit(X, y)
        >>> print(model.expression_, "|", model.select(0).expression_)
        2*x0 + 1 | 7
        """
        check_is_fitted(self)
        records = [*self.pareto_front_, *getattr(self, "rivals_", [])]
        if isinstance(index, Mapping):
            formulas = [record.expression for record in records]
            if index.get("expression") not in formulas:
                raise ValueError("select must be given a record of this model's front or rivals.")
            index = formulas.index(index["expression"])
        else:
            index = _checked_index(index, self.pareto_front_, "select must be given")
        self.__dict__.update(as_attribute(records[index].expression))
        if "entries" in self._checkpoint:
            self.__dict__.update(settled(self._checkpoint["entries"][index]))
        return self

    def _describe(self, model: Any, expression: Expression, run: Run) -> dict[str, Any]:
        """The fitted attributes that go with an entry of the front. ``select`` puts them in place.

        ``model`` is a ``Finding``; or, in a run that was cut short, a ``SumModel`` or a tree.
        """
        return {}

    def _search_settings(self, split: Split) -> dict[str, Any]:
        """The fields of the strategy that the task decides, and ``intercept`` for the rules."""
        return {"intercept": True}

    def _targets(self, rows: Rows) -> list[tuple[np.ndarray, Loss]]:
        """What each formula predicts, and under which loss."""
        loss = self._loss()
        return [(rows.y, Squared() if loss.is_opaque else loss)]

    def _encoding(self, split: Split) -> Encoding:
        """A warm start finds that of the last fit in place, and its formulas need it."""
        if "_encoding_in_" not in vars(self):
            rows = split.training
            categories = getattr(self, "_categories_in_", {})
            chosen = choose_encoding(rows, categories, self._targets(rows), self._size_limit(rows))
            self._encoding_in_ = self._with_given_tests(chosen).to_plain()
        self._notes_: list[str] = []
        return Encoding.from_plain(self._encoding_in_)

    def _with_given_tests(self, encoding: Encoding) -> Encoding:
        return encoding

    def _size_limit(self, rows: Rows) -> int:
        if self.max_size != "auto":
            return int(self.max_size)
        return int(
            np.clip(len(rows) // _ROWS_PER_NODE, PRIOR.readable_size, 2 * PRIOR.readable_size)
        )

    def _patience(self) -> Callable[[int, int], float] | None:
        if not isinstance(patience := self.patience, str):
            return None if patience is None else lambda last_gain, size: patience
        if self.generations is None or self.max_time or self.max_evaluations:
            return None
        least = _LEAST_WAIT * max(self.generations, BaseSearch.generations or 0)
        return lambda last_gain, size: max(least * max(size / PLAIN_SIZE, 1), last_gain / 2)

    def _islands(self, home: Strategy) -> Islands | None:
        assert isinstance(home, IslandStrategy)
        n_islands = int(self.n_islands)
        return Islands(home, n_islands, self.n_jobs, self.generations) if n_islands > 1 else None

    def _strategy(self, split: Split, **common: Any) -> Strategy:
        training = with_copies_as_weights(split.training)
        settings = self._search_settings(split)
        rng = np.random.default_rng(split.seed)
        rows = telling_sample(training, training.centred, MAX_SEARCH_ROWS, rng)
        if rows is not training:
            # Errors and tests of fit follow the search, and take about so many passes more.
            budget = common["budget"]
            budget.max_time -= min(_PASSES_TO_DESCRIBE * budget.seconds, budget.max_time / 3)
        objective = self._objective(rows, split)
        size_limit = self._size_limit(training)
        rules = Rules(
            alphabet=common["breeder"].alphabet,
            box=split.training.box,
            n_rows=len(rows),
            n_choosing_rows=min(len(training), MAX_CHOOSING_ROWS),
            n_values=1.0 + np.count_nonzero(np.diff(np.sort(rows.X, axis=0), axis=0), axis=0),
            max_size=max(1, size_limit - CLIPPING_NODES * bool(objective.limits)),
            room_for_ridge=(MAX_FORMULA_SIZE - size_limit) * (self.max_size == "auto"),
            pays_for_length=self.max_size == "auto",
            intercept=settings.pop("intercept"),
            link=objective.loss.link.operator,
            **split.encoding.rules(split.training) if split.encoding else {},
            **read_constraints(self.monotonic_cst, self.interaction_cst, self._names(), split),
        )
        if (engine := common["engine"]).box is not None and not engine.primitives:
            common["engine"] = replace(engine, box=guarded_box(split.training.X, engine.box))
        setting = {"objective": objective, "training": training, **settings, **common}
        return self._sum_search(split, rules, **setting)

    def _sum_search(self, split: Split, rules: Rules, **setting: Any) -> SumSearch:
        return SumSearch(rules=rules, **setting)

    @property
    def _predicts_by_formula_alone(self) -> bool:
        return True

    def _choose(self, run: Run, front: Front | None) -> None:
        used = {j for formula in formulas_in(self._model) for j in formula._formula.columns()}
        assert run.vocabulary.encoding is not None
        self._notes_ += column_notes(run.training.X, run.vocabulary.encoding, self._names(), used)
        if getattr(run.strategy, "is_cramped", False):
            self._notes_.append(
                f"The formula is as large as max_size={self.max_size!r} allows. A larger "
                "max_size may fit better."
            )
        # The search can go. Users' own functions might not last, and a deadline would not.
        run = replace(run, strategy=replace(run.strategy), validation=None, islands=None, memory={})
        is_lasting = not (run.loss.is_opaque or run.vocabulary.primitives or self.max_time)
        if front and is_lasting and run.training.is_small and self._predicts_by_formula_alone:
            self.__dict__[WAITING] = Deferred(partial(copy(self)._rest_of_fit, run, front))
        else:
            self.__dict__.update(self._rest_of_fit(run, front))
        if run.kept is None and (rule := self.model_selection) != "description_length":
            index = rule(list(self.pareto_front_)) if callable(rule) else -1
            self.select(_checked_index(index, self.pareto_front_, "model_selection must return"))

    def _rest_of_fit(self, run: Run, front: Front | None) -> dict[str, Any]:
        """The attributes that it adds or changes. The work is done on a copy."""
        finished = copy(self)
        finished.__dict__.update(front(run) if front else {})
        run.strategy.engine.buffers.clear()
        finished._keep_background(run)
        finished._checkpoint = self._checkpoint | {"entries": copy(finished)._descriptions(run)}
        finished.select(
            [record.expression for record in finished.pareto_front_].index(finished._model)
        )
        return {
            name: new
            for name, new in vars(finished).items()
            if name not in vars(self) or new is not vars(self)[name]
        }

    def _descriptions(self, run: Run) -> list[Any]:
        """Of the front and the rivals. On a small table, each waits until it is selected."""
        entries = run.front + run.rivals
        works = {id(m): Deferred(partial(self._describe, m, r.expression, run)) for m, r in entries}
        described = [works[id(model)] for model, _ in entries]
        return described if run.training.is_small else restored(plain(described), Bunch)


def _checked_index(index: Any, front: list[Bunch], demand: str) -> int:
    if not (isinstance(index, Integral) and -len(front) <= int(index) < len(front)):
        raise ValueError(
            f"{demand} an index into the {len(front)} records of pareto_front_. Got {index!r:.80}."
        )
    return int(index) % len(front)
