"""The semantic stochastic hill climber: a flat weighted sum that gains a term each step."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ... import _operators as op
from ..._engine.budget import OutOfTime, in_pieces, untimed
from ..._engine.least_squares import fit_linear, make_problems, padded_length
from ..._engine.population import FITNESS, LOSS
from ..._engine.trees import Tree, Trees
from ..._engine.variation import MAX_SIZE
from ..._kernels.interpreter import SUM_MOMENTS
from ..._kernels.regression import NOVELTY, Problems
from ..strategy import Report
from .base import BROOD, PaperStrategy

MUTATIONS = ("dabm", "abm", "bm")
# R lies within [-1, 1]. If less than this of it is new, its step would be huge.
_DEGENERATE = 1e-7
# Every step is on the front, so it keeps a model only when the size has grown by this factor.
_FRONT_GROWTH = 1.25
# Past this many rows, the solver's copies of them would outweigh the table.
_MAX_SOLVED_ROWS = 1 << 17
_ROWS_AT_ONCE = 1 << 13


@dataclass(frozen=True)
class Step:
    """The climber becomes ``intercept + carry * climber + weight * term``."""

    intercept: float
    carry: float
    weight: float
    term: Tree


@dataclass(frozen=True)
class Position:
    """``intercept + sum(weights * terms)``. The first term is the initial model."""

    intercept: float
    weights: np.ndarray
    outputs: np.ndarray
    size: int
    scores: np.ndarray


def _least_squares(
    parent: np.ndarray, terms: np.ndarray, target: np.ndarray, weights: np.ndarray, unit: float
) -> tuple[np.ndarray, Problems]:
    """The columns (terms, ones, parent), and the problem of fitting what the parent leaves.

    Many rows give way to their triangular factor, whose few rows have the same solutions.
    """

    def table(rows: slice) -> np.ndarray:
        outputs = parent[rows]
        return np.vstack(
            [terms[:, rows], np.ones(len(outputs)), outputs / unit, (target[rows] - outputs) / unit]
        )

    if len(parent) <= _MAX_SOLVED_ROWS:
        whole = table(slice(None))
    else:
        # A column that is not finite would spoil the others. As zeros it is skipped too.
        failed = np.flatnonzero(~np.isfinite(terms).all(axis=1))
        factors = []
        for rows in in_pieces(len(parent), _ROWS_AT_ONCE, untimed):
            part = table(rows) * np.sqrt(weights[rows])
            part[failed] = 0.0
            factors.append(np.linalg.qr(part.T, mode="r"))
        whole = np.transpose(np.linalg.qr(np.vstack(factors), mode="r"))
        whole = whole * np.sqrt(whole.shape[1] / weights.sum())
        weights = np.ones(whole.shape[1])
    columns = np.zeros((len(whole) - 1, padded_length(len(weights))))
    columns[:, : len(weights)] = whole[:-1]
    return columns, make_problems(weights, whole[-1:])


def fit_steps(
    parent: np.ndarray,
    terms: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    mutation: str,
    fixed_step: float,
    intercept: bool,
) -> np.ndarray:
    """The intercept, the parent's weight and the step for each row of ``terms``; NaN to skip it.

    The free ones are the weighted least-squares solution.
    """
    n = len(terms)
    unit = np.abs(target).max() or 1.0
    columns, problems = _least_squares(parent, terms, target, weights, unit)
    varies = np.ptp(parent) > 1e-10 * np.abs(parent).max() if intercept else parent.any()
    shared = [n if intercept else -1, n + 1 if mutation == "dabm" and varies else -1]
    members = np.column_stack([np.tile(shared, (n, 1)), np.arange(n)])
    fits = fit_linear(problems, np.zeros(n, np.int64), columns, members)
    shift, stretch, step = (fits.weights * [unit, 1, unit]).T
    if mutation == "bm":
        shift += (step - fixed_step) * np.average(terms, axis=1, weights=weights) * intercept
        step[:] = fixed_step
    is_new = fits.errors[:, [NOVELTY]] > _DEGENERATE**2
    return np.where(is_new, np.column_stack([shift, 1 + stretch, step]), np.nan)


@dataclass(kw_only=True)
class HillClimber(PaperStrategy):
    """Climbs B, and returns the model ``anchor * A + gain * B``, where A is the initial B."""

    n_neighbors: int
    mutation: str
    mutation_step: float
    mutation_depth: int
    anchor: float = 0.0
    gain: float = 1.0

    initial: Tree = field(init=False)
    initial_outputs: np.ndarray = field(init=False)
    # May hold one step more than ``position``, if Ctrl-C fell between the two.
    steps: list[Step] = field(init=False, default_factory=list)
    position: Position = field(init=False)

    def start(self) -> Report:
        depths = min(2, self.mutation_depth), self.mutation_depth
        sample = self.ramped(self.n_neighbors, "half_and_half", depths, MAX_SIZE)
        best = self.first_generation(sample).fittest()
        return self.restart(best.formulas(self.scaling))

    def restart(self, formulas: Trees) -> Report:
        self._begin(formulas[0])
        return self._report(self.initial)

    def advance(self, generation: int) -> Report:
        n = self.budget.affordable(self.n_neighbors)
        best = None
        to_beat = self.position.scores[FITNESS]
        length = min(BROOD, self.objective.rows.outputs_per_batch)
        # On a large table a step takes seconds, so the deadline keeps what it has found.
        with suppress(OutOfTime):
            for brood in in_pieces(n, length, untimed):
                depths = np.full(2 * (brood.stop - brood.start), self.mutation_depth)
                terms = self._terms(self.breeder.random_trees(0 * depths, depths))
                fits, outputs, scores = self._neighbours(terms)
                self.budget.charge(scores[:, LOSS])
                i = int(scores[:, FITNESS].argmin())
                if scores[i, FITNESS] < to_beat:
                    step = Step(fits[i, 0], fits[i, 1], fits[i, 2], terms[i])
                    best = (step, outputs[i].copy(), scores[i])
                    to_beat = scores[i, FITNESS]
        if best is None:
            return self._report(None)
        self._move(*best)
        return self._report(self._difference(best[0]), best[0].carry)

    def model(self) -> Tree | None:
        if not hasattr(self, "position"):
            return self.first_model()
        return self.formula() if np.isfinite(self.position.scores[FITNESS]) else None

    def formula(self) -> Tree:
        return self._formula(self.position.intercept, self.position.weights)

    def front(self) -> list[Tree]:
        models = [self.initial]
        size = self.initial.size
        intercept = 0.0
        weights = np.ones(1)
        for step in self._steps_taken:
            intercept, weights = _after(step, intercept, weights)
            size += step.term.size + 3
            is_last = len(weights) == len(self.position.weights)
            if is_last or size >= _FRONT_GROWTH * models[-1].size:
                models.append(self._formula(intercept, weights))
        return models

    def members(self) -> tuple[Trees, np.ndarray]:
        return Trees.pack([self.formula()]), self.position.scores[[LOSS]]

    def member_fitness(self) -> np.ndarray:
        return self.position.scores[[FITNESS]]

    def state(self) -> dict[str, Any]:
        steps = self._steps_taken
        return {
            "trees": Trees.pack([self.initial, *(step.term for step in steps)]).to_arrays(),
            "fits": np.array([(step.intercept, step.carry, step.weight) for step in steps]),
        }

    def resume(self, state: dict[str, Any]) -> Report:
        initial, *terms = Trees.from_arrays(state["trees"])
        self._begin(initial)
        for (intercept, carry, weight), term in zip(state["fits"], terms, strict=True):
            outputs = intercept + carry * self.position.outputs + weight * self._outputs(term)
            self._move(Step(intercept, carry, weight, term), outputs, self.position.scores)
        self.position = replace(self.position, scores=self._judge(self.position.outputs[None])[0])
        return self._report(self.formula())

    def columns(self) -> dict[str, float]:
        return {}

    @property
    def _steps_taken(self) -> list[Step]:
        return self.steps[: len(self.position.weights) - 1]

    def _outputs(self, tree: Tree) -> np.ndarray:
        return self.engine.unguarded.outputs(Trees.pack([tree]), self.objective.rows)[0]

    def _judge(self, climbers: np.ndarray) -> np.ndarray:
        return self.objective.judge(self.anchor * self.initial_outputs + self.gain * climbers)

    def _begin(self, initial: Tree) -> None:
        outputs = self.engine.outputs(Trees.pack([initial]), self.objective.rows)[0]
        if not np.isfinite(outputs).all():
            initial = Tree.node(op.CONST, self.objective.rows.mean)
            outputs = self._outputs(initial)
        self.initial = initial
        self.initial_outputs = outputs
        scores = self.objective.judge(outputs[None])[0]
        self.position = Position(0.0, np.ones(1), outputs, initial.size, scores)

    def _terms(self, branches: Trees) -> Trees:
        """``logistic(T1) - logistic(T2)`` for each two branches.

        On raw features the logistic would saturate, so linear scaling standardises each T.
        """
        if self.scaling:
            sums = self.engine.run(
                branches, self.objective.rows, SUM_MOMENTS, self.budget.check_time
            )
            varies = sums.variance > (1e-9 * sums.mean) ** 2
            centre = np.where(varies, sums.mean, 0.0)
            scale = np.where(varies, 1 / np.sqrt(sums.variance), 1.0)
            branches = Trees.compose(scale, branches, centre, op.SUB, op.MUL)
        evens = np.arange(0, len(branches), 2)
        first = branches.take(evens)
        second = branches.take(evens + 1)
        return Trees.compose(first, op.LOGISTIC, second, op.LOGISTIC, op.SUB)

    def _neighbours(self, terms: Trees) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = self.objective.rows
        parent = self.position.outputs
        outputs = self.engine.outputs(terms, rows, self.budget.check_time)
        fixed = self.anchor * self.initial_outputs
        loss = self.objective.loss
        weights = rows.weights
        target = rows.y
        if not loss.scales_by_squares:
            weights, target = loss.working(rows.y, fixed + self.gain * parent, weights)
        # Where B would make the model exact.
        target = (target - fixed) / self.gain
        setting = self.mutation, self.mutation_step, self.scaling
        fits = fit_steps(parent, outputs, target, weights, *setting)
        intercept, carry, weight = fits.T[:, :, None]
        climbers = intercept + carry * parent + weight * outputs
        return fits, climbers, self._judge(climbers)

    def _move(self, step: Step, outputs: np.ndarray, scores: np.ndarray) -> None:
        old = self.position
        # The first step also brings the initial model's weight, and any intercept.
        extra = 0 if self.steps else 2 + 2 * self.scaling
        size = old.size + step.term.size + 3 + extra
        self.steps.append(step)
        self.position = Position(*_after(step, old.intercept, old.weights), outputs, size, scores)

    def _formula(self, intercept: float, weights: np.ndarray) -> Tree:
        if len(weights) == 1:
            return self.initial
        terms = Trees.pack([step.term for step in self.steps[: len(weights) - 1]])
        return self._sum(intercept, self.anchor + self.gain * weights[0], weights[1:], terms)

    def _difference(self, step: Step) -> Tree:
        """What a step adds to the model, after ``step.carry`` has scaled it."""
        of_initial = (1 - step.carry) * self.anchor
        return self._sum(
            step.intercept, of_initial, np.array([step.weight]), Trees.pack([step.term])
        )

    def _sum(self, intercept: float, of_initial: float, weights: np.ndarray, terms: Trees) -> Tree:
        rest = Trees.compose(self.gain * weights, terms, op.MUL, op.ADD)
        parts = [Tree.node(op.CONST, of_initial), self.initial, Tree.node(op.MUL)]
        parts.append(Tree(rest.codes, rest.consts))
        if self.scaling:
            parts += [Tree.node(op.CONST, self.gain * intercept), Tree.node(op.ADD)]
        return Tree.joined(*parts)

    def _report(self, update: Tree | None, carry: float = 0.0) -> Report:
        size = self.position.size
        scores = self.position.scores
        return Report(
            sizes=np.array([size]),
            losses=scores[[LOSS]],
            best_size=size,
            best_loss=scores[LOSS],
            best_fitness=scores[FITNESS],
            update=update,
            carry=carry,
            columns=self.columns(),
        )


def _after(step: Step, intercept: float, weights: np.ndarray) -> tuple[float, np.ndarray]:
    return step.intercept + step.carry * intercept, np.append(step.carry * weights, step.weight)
