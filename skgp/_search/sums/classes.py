"""The strategy for more than two classes: a search for each, against the sums of the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ... import _operators as op
from ..._engine.objective import Objective
from ..._engine.rows import Rows
from ..._engine.trees import Tree, Trees
from ..strategy import IslandStrategy, Others, Report
from .labels.lookups import with_lookups_fitted
from .models import Skeleton, SumModel
from .proposers.screening import promising
from .ridge import Design, RidgeColumn
from .schedule import Turn
from .search import SumSearch, rebases_at
from .softmax import ClassModel, fitted_together, loss_of, ridge_columns

# The final weights are fitted on at most this many rows.
_MAX_FINAL_ROWS = 50_000
# The front has the best model within each of these shares of the largest sum's size.
_SHARES = 0.0, 0.1, 0.25, 0.5, 0.75


class Finished(NamedTuple):
    """The formulas of all the classes, end to end. They get no errors."""

    tree: Tree
    score: float


@dataclass(kw_only=True)
class ClassSearch(IslandStrategy):
    """The target is the number of a class. The population is the one model that is believed."""

    # Each class's search is this one, but for its objective and its ridge term.
    pattern: SumSearch
    n_classes: int
    # The ridge term of each class, once it is fitted.
    columns: list[RidgeColumn | None] = field(default_factory=list)

    state_version: ClassVar[int] = 2003
    weighs_evidence: ClassVar[bool] = True
    searches: list[SumSearch] = field(init=False, default_factory=list)
    # For each class, the sums whose others it is searched against.
    against: list[Tree] = field(init=False, default_factory=list)
    _joint: tuple[Tree, ClassModel] | None = field(init=False, default=None)
    _reported: tuple[ClassModel, float] | None = field(init=False, default=None)

    @property
    def search_share(self) -> float:
        return 0.8

    @property
    def n_formulas(self) -> int:
        return self.n_classes

    @property
    def is_cramped(self) -> bool:
        return any(search.is_cramped for search in self.searches)

    @property
    def free_size(self) -> int:
        return max(search.free_size for search in self.searches)

    def start(self) -> Report:
        self._set_up(None)
        for search in self.searches:
            search.start()
        return self._report()

    def restart(self, formulas: Trees) -> Report:
        self._set_up([formulas[0]] * self.n_classes)
        for search, formula in zip(self.searches, Trees.of_forest(formulas[0]), strict=True):
            search.restart(Trees.pack([formula]))
        return self._report()

    def resume(self, state: dict[str, Any]) -> Report:
        self._set_up(list(Trees.from_arrays(state["against"])))
        for search, stored in zip(self.searches, state["searches"], strict=True):
            search.resume(stored)
        return self._report()

    def state(self) -> dict[str, Any]:
        searches = [search.state() for search in self.searches]
        return {"searches": searches, "against": Trees.pack(self.against).to_arrays()}

    def advance(self, generation: int) -> Report:
        for number, search in enumerate(self.searches):
            # One class at a time, or two would each make up for the same fault.
            if rebases_at(generation):
                sums = self._rebase(number)
                others = *sums[:number], *sums[number + 1 :]
                self._lend(search, [term for other in others for term in other.terms])
            search.advance(generation)
        return self._report()

    def pattern_for(self, n_threads: int) -> Self:
        pattern = self.pattern.pattern_for(n_threads)
        return replace(self, engine=pattern.engine, pattern=pattern)

    def adopt(self, states: list[dict[str, Any]], leaders_only: bool = False) -> Report:
        for number, search in enumerate(self.searches):
            self._rebase(number)
            search.adopt([state["searches"][number] for state in states], leaders_only)
        return self._report()

    def model(self) -> ClassModel | None:
        return self._reported and self._reported[0]

    def members(self) -> tuple[Trees, np.ndarray]:
        assert self._reported is not None
        return Trees.pack([self._reported[0].tree]), np.array([self._reported[1]])

    def front(self) -> list[ClassModel]:
        archives = [search.archive for search in self.searches]
        largest = max(archive.results.sizes[archive.best] for archive in archives)
        choices = {tuple(int(archive.results.loss.argmin()) for archive in archives)}
        for share in _SHARES:
            fitting = (
                a.leaders[a.results.sizes[a.leaders] <= 1 + share * largest] for a in archives
            )
            choices.add(tuple(int(leaders[-1]) for leaders in fitting))
        return [
            self._together([a.model(i) for a, i in zip(archives, choice, strict=True)])
            for choice in sorted(choices)
        ]

    def conclude(self, model: Any, front: list[Any], ceiling: float) -> tuple[Any, Others]:
        if not isinstance(model, ClassModel):
            return model, list
        chosen = self._finished(model, faithfully=ceiling < np.inf)
        others = [rival for rival in front if not rival.tree.equals(model.tree)]
        return chosen, lambda: [m if self.budget.out_of_time else self._finished(m) for m in others]

    def _finished(self, model: ClassModel, faithfully: bool = False) -> Finished:
        """Each sum in turn is rounded and written out, against the others as they are."""
        sums = model.sums
        rows = self.pattern.training
        if rows is not self.objective.rows and not faithfully:
            rows = rows.take(np.random.default_rng(0).permutation(len(rows))[:_MAX_FINAL_ROWS])
            sums = [total.spelt_out for total in sums]
            outputs_of = self.engine.unguarded.outputs
            values = [outputs_of(Trees.pack(total.terms), rows) for total in sums]
            sums = fitted_together(sums, values, rows)
        outputs = self._outputs(Tree.joined(*(total.tree for total in sums)))
        finished = []
        for number, (total, search) in enumerate(zip(sums, self.searches, strict=True)):
            problem = search.archive.problem
            objective = replace(problem.likelihood.objective, loss=loss_of(number, outputs))
            finisher = search.finisher(
                problem.under(objective=objective, near=outputs[number].copy())
            )
            finding = finisher.finish(total, faithfully=faithfully)
            finished.append((finding, finisher))
            outputs[number] = self._values(number, Trees.pack([finding.tree]))[0]
        trees = [with_lookups_fitted(*each, False).tree for each in finished]
        return Finished(Tree.joined(*trees), model.score)

    def _set_up(self, against: list[Tree] | None) -> None:
        """At first each class is searched against the linear model."""
        rows = self.objective.rows
        rules = self.pattern.rules
        n = self.n_classes
        if not self.columns:
            design = Design.of(rows, rules, rules.ridge_features)
            self.columns = ridge_columns(design, n, self.budget) if design else [None] * n
        if against is None:
            sums = [
                SumModel([Tree.node(c.term.code)] if c else [], np.zeros(1 if c else 0), 0.0)
                for c in self.columns
            ]
            against = [Tree.joined(*(model.sum for model in self._fitted(sums)))] * n
        self.against = against
        self.searches = []
        for number, (forest, column) in enumerate(zip(against, self.columns, strict=True)):
            one_against_rest = Rows(
                rows.X, 1.0 * (rows.y == number), rows.weights, None, rows.counts
            )
            objective = Objective(one_against_rest, loss_of(number, self._outputs(forest)))
            search = replace(self.pattern, budget=self.budget, breeder=self.breeder)
            search.objective = objective
            search.training = one_against_rest
            search.ridge = column or False
            self.searches.append(search)

    def _rebase(self, number: int) -> Sequence[SumModel]:
        """Let a class be searched against the best sums so far, and return those."""
        sums = self._best().sums
        self.against[number] = forest = Tree.joined(*(model.sum for model in sums))
        self.searches[number].rebase(loss_of(number, self._outputs(forest)))
        return sums

    def _values(self, number: int, trees: Trees) -> np.ndarray:
        """Of sums or terms of a class. They hold its ridge term as a summand, if at all."""
        rows = self.objective.rows
        column = self.columns[number]
        is_ridge = trees.codes == ~rows.X.shape[1]

        def with_ridge_at(value: float) -> np.ndarray:
            nodes = (
                np.where(is_ridge, op.CONST, trees.codes),
                np.where(is_ridge, value, trees.consts),
            )
            return self.engine.unguarded.outputs(Trees(*nodes, trees.offsets), rows)

        values = with_ridge_at(0.0)
        return (
            values + (with_ridge_at(1.0) - values) * column.values
            if column and is_ridge.any()
            else values
        )

    def _outputs(self, forest: Tree) -> np.ndarray:
        """A row for each class."""
        trees = Trees.of_forest(forest)
        outputs = [
            self._values(number, trees.between(number, number + 1))[0]
            for number in range(len(trees))
        ]
        return np.nan_to_num(outputs).clip(-1e100, 1e100)

    def _lend(self, search: SumSearch, terms: list[Tree]) -> None:
        """Offer a class the terms of the others: what tells two apart may matter to a third."""
        archive = search.archive
        n_columns = self.objective.rows.X.shape[1]
        present, _ = archive.models[archive.best]
        lent = [Skeleton([*present, term], True) for term in terms if ~term.codes.min() < n_columns]
        variants = archive.problem.packed(lent)
        turn = Turn(self.breeder, self.budget)
        archive.offer(
            promising(archive, turn, variants, np.arange(len(lent)), 3, 2), self.budget.check_time
        )

    def _fitted(self, sums: list[SumModel]) -> list[SumModel]:
        values = [
            self._values(number, Trees.pack(total.terms)) for number, total in enumerate(sums)
        ]
        return fitted_together(sums, values, self.objective.rows)

    def _together(self, sums: list[SumModel]) -> ClassModel:
        """Its score is how far its sums are behind the best of their classes."""
        lags = (
            total.score - s.archive.results.score.min()
            for total, s in zip(sums, self.searches, strict=True)
        )
        return ClassModel(self._fitted(sums), float(sum(lags)))

    def _best(self) -> ClassModel:
        sums = [search.archive.model(search.archive.best) for search in self.searches]
        apart = Tree.joined(*(model.sum for model in sums))
        if self._joint is None or not self._joint[0].equals(apart):
            self._joint = apart, self._together(sums)
        return self._joint[1]

    def _report(self) -> Report:
        model = self._best()
        rows = self.objective.rows
        before = self.model()
        tree = model.tree
        self.last_gain = max(search.last_gain for search in self.searches)
        loss = self.objective.loss(rows.y, self._outputs(tree).T, rows.weights)
        sizes = self.pattern.rules.tree_sizes(Trees.pack([tree]))
        self._reported = model, loss
        return Report(
            sizes=sizes,
            losses=np.array([loss]),
            best_size=int(sizes[0]),
            best_loss=loss,
            best_fitness=loss,
            update=None if before is model else tree,
        )
