"""What a search minimises, and the scores of trees and of predictions under it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from .._kernels.interpreter import KEEP_OUTPUTS, LOSS_SUM, SUM_LOSS, SUM_MOMENTS
from .._kernels.scoring import Scaling, fit_lines
from .._losses import Loss, Squared, Working
from .budget import Clock, untimed
from .least_squares import fit_linear, make_problems, padded_length
from .neighbourhood import Neighbourhood
from .population import FITNESS, GBC, INTERCEPT, LOSS, N_SCORES, SLOPE, Scored
from .programs import Engine, Program, replay
from .rows import Rows
from .trees import Trees

# Node-rows in a batch: about a second, which is what a deadline can make a run throw away.
BATCH_WORK = 4e9
# The first batch of a run ignores the clock, so that there is a model to return.
_FIRST_BATCH_WORK = 1e8
_FAILED = np.array([np.inf, np.inf, 0.0, 1.0, np.inf, np.inf])


@dataclass(frozen=True)
class Objective:
    rows: Rows
    loss: Loss = field(default_factory=Squared)
    # Predictions are clipped to these.
    limits: tuple[float, float] | None = None
    graph: Neighbourhood | None = None

    @property
    def is_weighted(self) -> bool:
        """Whether the fitness is the thesis's weighted one, and not the loss."""
        return self.graph is not None and self.graph.weighs_fitness

    @cached_property
    def constant(self) -> float:
        """The best constant prediction."""
        return self.loss.best_constant(self.rows.y, self.rows.weights)

    @cached_property
    def near_constant(self) -> Working:
        sums = self.loss.link.to_sum(np.full(len(self.rows), self.constant))
        return self.loss.working(self.rows.y, sums, self.rows.weights)

    def score(
        self, engine: Engine, trees: Trees, scaled: bool = False, clock: Clock = untimed
    ) -> Scored:
        """Score the trees as they are, or ``scaled`` by the line that suits each best."""
        parts = [np.empty((0, N_SCORES))]
        for batch in self.batches(engine, trees):
            parts.append(
                self._scores(engine, engine.compile(batch, self.rows), scaled, clock, batch)
            )
        return Scored(trees, np.concatenate(parts))

    def judge(self, predictions: np.ndarray) -> np.ndarray:
        """The scores of models that gave these predictions, a row each."""
        if (self.loss.kernel is None or self.loss.is_squares) and not (self.graph or self.limits):
            scores = _FAILED[None].repeat(len(predictions), axis=0)
            losses = self.loss.of_each(self.rows.y, predictions, self.rows.weights)
            scores[:, LOSS] = scores[:, FITNESS] = losses
            return scores
        return self._scores(Engine(), replay(predictions, self.rows), False, untimed)

    def batches(self, engine: Engine, trees: Trees, small_first: bool = False) -> Iterator[Trees]:
        start = 0
        work = _FIRST_BATCH_WORK if small_first else BATCH_WORK
        most = self.rows.outputs_per_batch if self.needs_outputs else len(trees)
        if self.loss.is_opaque or engine.primitives:
            # Python runs users' functions, slowly and between two looks at the clock.
            most = min(self.rows.outputs_per_batch, 64)
        while start < len(trees):
            reach = trees.offsets[start] + int(work / len(self.rows))
            stop = int(trees.offsets.searchsorted(reach))
            stop = min(max(stop, start + 1), len(trees), start + most)
            yield trees.between(start, stop)
            start = stop
            work = BATCH_WORK

    def scaling(self, scaled: bool) -> Scaling:
        rows = self.rows
        is_by_moments = self.loss.is_squares and self.limits is None
        return Scaling(scaled, is_by_moments, rows.mean, rows.unit, rows.variance)

    def plain_lines(self, n: int) -> np.ndarray:
        """For the kernels: intercept 0, slope 1, floor and ceiling, in the rows' unit."""
        lines = np.empty((n, 4))
        lines[:] = [v / self.rows.unit for v in (0.0, 1.0, *(self.limits or (-np.inf, np.inf)))]
        return lines

    def close(self, scores: np.ndarray) -> np.ndarray:
        """Finish scores that have the kernel's sum in place of the loss, if there is no graph."""
        scores[:, LOSS] = scores[:, FITNESS] = self.loss.from_kernel(
            scores[:, LOSS], self.rows.unit
        )
        return _with_failures_last(scores)

    @property
    def needs_outputs(self) -> bool:
        return self.loss.kernel is None or self.graph is not None

    def _scores(
        self,
        engine: Engine,
        program: Program,
        scaled: bool,
        clock: Clock,
        trees: Trees | None = None,
    ) -> np.ndarray:
        rows = self.rows
        loss = self.loss
        kernel = self.loss.kernel or 0
        n = len(program.kept)
        scores = np.empty((n, N_SCORES))
        lines = self.plain_lines(n)
        scaling = self.scaling(scaled)
        tasks = SUM_MOMENTS | KEEP_OUTPUTS * self.needs_outputs | SUM_LOSS * (not scaled)
        sums, outputs = engine.accumulate(program, rows, tasks, clock, kernel, lines)
        varies = np.empty(n, bool)
        pending = np.empty(n, bool)
        n_pending = fit_lines(sums, scaling, scores, lines, varies, pending)
        if scaled and not loss.scales_by_squares:
            self._refit_lines(scores, outputs, varies)
            lines[:, :2] = scores[:, INTERCEPT : SLOPE + 1] / rows.unit
        if n_pending and loss.kernel is not None:
            if n_pending < n:
                assert trees is not None
                program = engine.compile(trees.take(pending.nonzero()[0]), rows)
            sums, _ = engine.accumulate(program, rows, SUM_LOSS, clock, kernel, lines[pending])
            scores[pending, LOSS] = sums[:, LOSS_SUM]
        if loss.kernel is None:
            scores[:, LOSS] = scores[:, FITNESS] = self._losses(scores, outputs)
        else:
            self.close(scores)
        if self.graph:
            summed_far, scores[:, GBC] = self.graph.measure(outputs, lines, kernel)
            if self.is_weighted and loss.kernel is None:
                scores[:, FITNESS] = self.graph.weighted(loss, self._predictions(scores, outputs))
            elif self.is_weighted:
                scores[:, FITNESS] = loss.from_kernel(summed_far, rows.unit)
        return _with_failures_last(scores) if self.needs_outputs else scores

    def _refit_lines(self, scores: np.ndarray, outputs: np.ndarray, varies: np.ndarray) -> None:
        """Move each least-squares line to one of lower loss, by reweighting."""
        rows = self.rows
        loss = self.loss
        trial = scores.copy()
        columns = np.zeros((len(scores) + 1, padded_length(len(rows))))
        columns[:-1, : len(rows)] = outputs[:, : len(rows)]
        columns[-1] = 1.0
        models = np.arange(len(scores))
        members = np.column_stack([0 * models + len(models), np.where(varies, models, -1)])
        working = self.near_constant
        lowest = self._losses(scores, outputs)
        for round_number in range(loss.rounds + 1):
            if round_number:
                working = loss.working(rows.y, self._predictions(scores, outputs), rows.weights)
            weights, targets = map(np.atleast_2d, np.broadcast_arrays(*working))
            problems = make_problems(weights, targets / rows.unit)
            fits = fit_linear(problems, models % len(targets), columns, members)
            trial[:, [INTERCEPT, SLOPE]] = fits.weights * rows.unit
            values = self._losses(trial, outputs)
            scores[values < lowest] = trial[values < lowest]
            lowest = np.minimum(values, lowest)

    def _losses(self, scores: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return self.loss.of_each(self.rows.y, self._predictions(scores, outputs), self.rows.weights)

    def _predictions(self, scores: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Scale and clip the outputs. An overflow stays non-finite."""
        scaled = scores[:, [INTERCEPT]] + scores[:, [SLOPE]] * outputs[:, : len(self.rows)]
        return scaled if self.limits is None else np.clip(scaled, *self.limits) + 0 * scaled


def _with_failures_last(scores: np.ndarray) -> np.ndarray:
    scores[~np.isfinite(scores[:, LOSS] + scores[:, FITNESS])] = _FAILED
    return scores
