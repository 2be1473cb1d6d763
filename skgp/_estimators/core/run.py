"""The one run loop."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ... import _operators as op
from ..._engine.budget import Budget, OutOfTime
from ..._engine.rows import Rows
from ..._engine.trees import Tree
from ..._losses import Loss
from ..._search.gp.genealogy import Genealogy
from ..._search.gp.gsgp import GeometricSemanticGP
from ..._search.gp.standard import StandardGP
from ..._search.islands import Islands
from ..._search.strategy import Model, Report, Strategy
from ..inputs.data import FitArguments
from .history import History
from .results import Stages, Vocabulary, updated

# A run without a limit on generations or time ends after this many generations without one.
_PATIENCE_WITHOUT_EVALUATIONS = 1000
_WITH_GENEALOGY = StandardGP, GeometricSemanticGP


@dataclass(kw_only=True)
class Run:
    strategy: Strategy
    training: Rows
    validation: Rows | None
    vocabulary: Vocabulary
    generations: int | None
    stopping_loss: float | None
    # The generations to wait for progress, from that of the last and the model's free size.
    patience: Callable[[int, int], float] | None = None

    islands: Islands | None = None
    # The training rows' places in the user's table.
    row_numbers: np.ndarray

    history: History = field(default_factory=History)
    stages: Stages = field(default_factory=Stages)
    earlier_seconds: float = 0.0
    report: Report | None = None
    # The losses of the individuals that the last generation evaluated.
    evaluated: np.ndarray = field(default_factory=lambda: np.empty(0))
    # The model that a callback asked for, in place of the last one.
    kept: Model | None = None
    # The models behind ``pareto_front_`` and ``rivals_``, each with its record.
    front: list[Any] = field(default_factory=list)
    rivals: list[Any] = field(default_factory=list)
    # Callbacks are parameters, and keep nothing themselves. What they work out goes here.
    memory: dict[Any, Any] = field(default_factory=dict)
    # While the run goes on: the arguments of ``fit``, the places of the rows held out from them,
    # and a copy of the estimator that is fitted up to the last generation.
    given: FitArguments = field(init=False)
    validation_indices: np.ndarray = field(init=False)
    snapshot: Callable[[], Any] = field(init=False)

    _validation_outputs: np.ndarray = field(default_factory=lambda: np.empty(0))
    _validation_loss: float = np.nan
    _best_is_constant: bool = False
    _resumed_at: int = 0

    @property
    def budget(self) -> Budget:
        return self.strategy.budget

    @property
    def loss(self) -> Loss:
        return self.strategy.objective.loss

    @property
    def generation(self) -> int:
        """The number of the last whole generation."""
        return self.history.n_rows - 1

    @property
    def genealogy(self) -> Genealogy | None:
        return self.strategy.genealogy if isinstance(self.strategy, _WITH_GENEALOGY) else None

    def member_ids(self) -> np.ndarray | None:
        return self.strategy.member_ids() if isinstance(self.strategy, _WITH_GENEALOGY) else None

    def execute(self, resume: Callable[[], Report] | None, observe: Callable[[], bool]) -> str:
        """Run to the end, and return its reason.

        ``observe`` is called after each generation, and says whether to stop.
        """
        try:
            if resume is not None:
                if self.genealogy:
                    self.genealogy.generation = self.generation
                self._take(resume(), self.generation + 1)
                self._resumed_at = self.generation
            else:
                self._record(self.strategy.start())
                if observe():
                    return "callback"
            while (reason := self._stop_reason()) is None:
                self._record(self._advance())
                if observe():
                    return "callback"
        except OutOfTime:
            return "max_time"
        return reason

    def _advance(self) -> Report:
        if self.islands is None:
            return self.strategy.advance(self.generation + 1)
        assert self.report is not None
        return self.islands.advance(self.generation + 1, self.report)

    def _take(self, report: Report, generation: int) -> None:
        if report.update is not None:
            self.stages.add(generation, report.carry, report.update)
            self._best_is_constant = report.best_size == 1 and report.update.codes[0] == op.CONST
            if (rows := self.validation) is not None:
                update = self.vocabulary.outputs(report.update, rows.X)
                self._validation_outputs = updated(self._validation_outputs, report.carry, update)
                y_pred = self.vocabulary.predictions(self._validation_outputs)
                self._validation_loss = self.loss(rows.y, y_pred, rows.weights)
        self.report = report

    def _record(self, report: Report) -> None:
        self._take(report, self.generation + 1)
        budget = self.budget
        self.evaluated = self.budget.settle()
        finite = report.losses[np.isfinite(report.losses)]
        sizes = self.sizes()
        row = {
            "generation": self.generation + 1,
            "evaluations": budget.evaluations,
            "best_loss": report.best_loss,
            "best_fitness": report.best_fitness,
            "mean_loss": finite.sum() / len(finite) if len(finite) else np.nan,
            "best_size": int(self.vocabulary.sizes(report.best_size, self._best_is_constant)),
            "mean_size": sizes.sum() / len(sizes),
            "seconds": self.earlier_seconds + budget.seconds,
        }
        if self.validation is not None:
            row["validation_loss"] = self._validation_loss
        self.history.add_row(row | report.columns)

    def model(self) -> Model:
        """The best model so far: the mean, for as long as nothing has a finite fitness."""
        return self.strategy.model() or Tree.node(op.CONST, self.vocabulary.fallback)

    def sizes(self) -> np.ndarray:
        assert self.report is not None
        sizes = self.report.sizes
        return self.vocabulary.sizes(sizes, (sizes == 1) & self.strategy.lone_nodes_are_constants)

    def _stop_reason(self) -> str | None:
        assert self.report is not None
        budget = self.budget
        enough = self.stopping_loss
        lowest, highest = self.training.limits
        if lowest == highest or self.strategy.is_exact(self.report):
            return "exact"
        if enough is not None and self.strategy.reaches(self.report, enough):
            return "stopping_loss"
        if budget.out_of_time and not (self.islands and self.islands.is_ahead):
            return "max_time"
        if budget.evaluations >= budget.max_evaluations:
            return "max_evaluations"
        if self.generations is not None and self.generation >= self.generations:
            return "generations"
        last_gain = max(self.strategy.last_gain, self._resumed_at)
        if self.patience and self.generation - last_gain >= self.patience(
            last_gain, self.strategy.free_size
        ):
            return "converged"
        if self.generations is not None:
            return None
        lately = self.history.columns["evaluations"][-_PATIENCE_WITHOUT_EVALUATIONS:]
        if len(lately) == _PATIENCE_WITHOUT_EVALUATIONS and lately[0] == lately[-1]:
            if budget.max_evaluations < np.inf:
                return "max_evaluations"
            if self.stopping_loss is not None and budget.max_time == np.inf:
                return "stopping_loss"
        return None
