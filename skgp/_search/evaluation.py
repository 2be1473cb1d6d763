"""Score trees on the training rows, within the budget."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from .._kernels.interpreter import LOSS as LOSS_TASK
from .._kernels.interpreter import MOMENTS, OUTPUTS
from ..expression import Primitive
from .budget import Budget, OutOfTime
from .losses import KINDS, Loss, plain_loss
from .neighbourhood import Neighbourhood, in_target_units, through
from .population import FITNESS, GBC, INTERCEPT, LOSS, N_SCORES, SLOPE, VARIANCE, Scored
from .programs import Program, Sums, execute, program_for, replay
from .rows import Rows
from .trees import Trees

# Node-rows in a batch: about a second, which is what a deadline can make a run throw away.
_BATCH_WORK = 4e9
# The first batch of a run ignores the clock, so that there is a model to return.
_FIRST_BATCH_WORK = 1e8
_BATCH_OUTPUTS = 1 << 20
# Outputs that vary by less than this share of their mean are a constant plus rounding.
_FLAT = 1e-11
# Below this share of unexplained variance, the moments give too few digits of the loss.
_NEARLY_EXACT = 1e-6
_NO_LINES = np.empty((0, 4))


@dataclass(frozen=True)
class Evaluator:
    rows: Rows
    budget: Budget = field(default_factory=Budget)
    loss: Loss = "rmse"
    scaling: bool = False
    guard: bool = False
    limits: tuple[float, float] | None = None
    primitives: tuple[Primitive, ...] = ()
    neighbourhood: Neighbourhood | None = None
    weighted: bool = False
    n_threads: int = 1
    # The losses of the individuals counted since the run loop last emptied it.
    log: list[np.ndarray] = field(default_factory=list)
    # At most one: the fittest of generation 0 so far, in case Ctrl-C ends the run within it.
    first_leader: list[Scored] = field(default_factory=list)

    def spend_on(self, trees: Trees) -> Scored:
        """Score as many of the trees, from the first, as the budget allows, and count them."""
        trees = trees.between(0, self.budget.affordable(len(trees)))
        parts = [np.empty((0, N_SCORES))]
        is_first = self.budget.evaluations == 0
        with suppress(OutOfTime):
            for batch in self._batches(trees, self._keeps_outputs, is_first):
                parts.append(self._score(batch, timed=self.budget.evaluations > 0))
                self.count(parts[-1][:, LOSS])
                if is_first:
                    rivals = Scored.concatenate([*self.first_leader, Scored(batch, parts[-1])])
                    self.first_leader[:] = [rivals.fittest()]
        scores = np.concatenate(parts)
        return Scored(trees.between(0, len(scores)), scores)

    def count(self, losses: np.ndarray) -> None:
        self.budget.evaluations += len(losses)
        self.log.append(losses)

    def score(self, trees: Trees, timed: bool = False) -> Scored:
        """Score all the trees, uncounted. If ``timed``, this may raise ``OutOfTime``."""
        parts = [self._score(batch, timed) for batch in self._batches(trees, self._keeps_outputs)]
        return Scored(trees, np.concatenate([np.empty((0, N_SCORES)), *parts]))

    def judge(self, predictions: np.ndarray) -> np.ndarray:
        """The scores of models that gave these predictions, a row each."""
        return self._score_program(replay(predictions, self.rows), timed=False)

    def sums(self, trees: Trees, tasks: int, timed: bool = True) -> Sums:
        """Run the trees as one batch. If ``timed``, this may raise ``OutOfTime``."""
        return self._execute(self._program(trees), tasks, _NO_LINES, timed)

    def outputs(self, trees: Trees, timed: bool = True) -> np.ndarray:
        """Raw outputs, a row per tree; NaN for those that the guard turns down."""
        return self.sums(trees, OUTPUTS, timed).outputs[:, : len(self.rows)]

    @property
    def outputs_per_batch(self) -> int:
        return max(1, _BATCH_OUTPUTS // len(self.rows))

    @property
    def _keeps_outputs(self) -> bool:
        return bool(callable(self.loss) or self.neighbourhood or self.primitives)

    def _batches(self, trees: Trees, keep: bool, small_first: bool = False) -> Iterator[Trees]:
        start, work = 0, _FIRST_BATCH_WORK if small_first else _BATCH_WORK
        while start < len(trees):
            reach = trees.offsets[start] + int(work / len(self.rows))
            stop = int(trees.offsets.searchsorted(reach))
            stop = min(max(stop, start + 1), len(trees))
            if keep:
                # Python runs users' functions, slowly and between two looks at the clock.
                in_python = callable(self.loss) or self.primitives
                most = min(self.outputs_per_batch, 64) if in_python else self.outputs_per_batch
                stop = min(stop, start + most)
            yield trees.between(start, stop)
            start, work = stop, _BATCH_WORK

    def _program(self, trees: Trees) -> Program:
        return program_for(trees, self.rows, self.guard, self.primitives)

    def _execute(self, program: Program, tasks: int, lines: np.ndarray, timed: bool) -> Sums:
        kind = 0 if callable(self.loss) else KINDS[self.loss]
        check: Callable[[], None] = self.budget.check_time if timed else lambda: None
        return execute(program, self.rows, tasks, kind, lines, self.n_threads, check)

    def _score(self, trees: Trees, timed: bool) -> np.ndarray:
        return self._score_program(self._program(trees), timed, trees)

    def _score_program(
        self, program: Program, timed: bool, trees: Trees | None = None
    ) -> np.ndarray:
        rows, scores = self.rows, np.zeros((len(program.kept), N_SCORES))
        scores[:, SLOPE] = 1.0
        tasks = MOMENTS | (OUTPUTS if callable(self.loss) or self.neighbourhood else 0)
        if self.scaling:
            sums = self._execute(program, tasks, _NO_LINES, timed)
            varies = sums.variance > (_FLAT * sums.mean) ** 2
            slope = np.where(varies, sums.covariance / sums.variance, 0.0)
            scores[:, SLOPE] = slope * rows.unit
            scores[:, INTERCEPT] = rows.mean - np.where(varies, scores[:, SLOPE] * sums.mean, 0.0)
            unexplained = rows.variance - slope * sums.covariance + 0 * sums.variance
        lines = self._lines(scores)
        if not self.scaling:
            sums = self._execute(program, tasks | LOSS_TASK, lines, timed)

        if callable(self.loss):
            predictions = through(lines, sums.outputs[:, : len(rows)]) * rows.unit
            loss = np.array([plain_loss(self.loss, rows.y, p, rows.weights) for p in predictions])
        else:
            if not self.scaling:
                row_sums = sums.loss
            elif self.loss == "rmse" and self.limits is None and trees is not None:
                row_sums = self._refined(unexplained, trees, lines, timed)
            else:
                row_sums = self._execute(program, LOSS_TASK, lines, timed).loss
            loss = in_target_units(row_sums, self.loss, rows)
        scores[:, LOSS] = scores[:, FITNESS] = loss
        scores[:, VARIANCE] = (
            sums.variance / rows.unit / rows.unit - 2 * sums.covariance / rows.unit + rows.variance
        )
        if self.neighbourhood:
            fitness, scores[:, GBC] = self.neighbourhood.measure(sums.outputs, lines, self.loss)
            if self.weighted:
                scores[:, FITNESS] = fitness
        failed = ~np.isfinite(scores[:, LOSS] + scores[:, FITNESS])
        scores[failed] = np.inf, np.inf, 0.0, 1.0, np.inf, np.inf
        return scores

    def _lines(self, scores: np.ndarray) -> np.ndarray:
        lines = np.empty((len(scores), 4))
        lines[:, :2] = scores[:, INTERCEPT : SLOPE + 1]
        lines[:, 2:] = self.limits or (-np.inf, np.inf)
        return lines / self.rows.unit

    def _refined(
        self, unexplained: np.ndarray, trees: Trees, lines: np.ndarray, timed: bool
    ) -> np.ndarray:
        close = np.flatnonzero(unexplained < _NEARLY_EXACT * self.rows.variance)
        if len(close):
            program = self._program(trees.take(close))
            unexplained[close] = self._execute(program, LOSS_TASK, lines[close], timed).loss
        return unexplained
