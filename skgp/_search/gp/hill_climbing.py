"""The semantic stochastic hill climber: a flat weighted sum that gains a term each step."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ... import _operators as op
from ..._engine.budget import OutOfTime, in_pieces, untimed
from ..._engine.population import FITNESS, LOSS
from ..._engine.trees import Tree, Trees
from ..._engine.variation import MAX_SIZE
from ..strategy import Report
from .base import BROOD
from .semantic import FRONT_GROWTH, JOINING_NODES, SemanticStrategy


@dataclass(frozen=True)
class Climb:
    """The climber becomes ``intercept + carry * climber + weight * term``."""

    intercept: float
    carry: float
    weight: float
    term: Tree

    def applied_to(self, intercept: float, weights: np.ndarray) -> tuple[float, np.ndarray]:
        return self.intercept + self.carry * intercept, np.append(self.carry * weights, self.weight)


@dataclass(frozen=True)
class Position:
    """``intercept + sum(weights * terms)``. The first term is the initial model."""

    intercept: float
    weights: np.ndarray
    outputs: np.ndarray
    size: int
    scores: np.ndarray


@dataclass(kw_only=True)
class HillClimber(SemanticStrategy):
    """Climbs B, and returns the model ``anchor * A + gain * B``, where A is the initial B."""

    n_neighbors: int
    anchor: float = 0.0
    gain: float = 1.0

    initial: Tree = field(init=False)
    initial_outputs: np.ndarray = field(init=False)
    # May hold one step more than ``position``, if Ctrl-C fell between the two.
    steps: list[Climb] = field(init=False, default_factory=list)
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
                terms = self.random_terms(brood.stop - brood.start)
                fits, outputs, scores = self._neighbours(terms)
                self.budget.charge(scores[:, LOSS])
                i = int(scores[:, FITNESS].argmin())
                if scores[i, FITNESS] < to_beat:
                    step = Climb(fits[i, 0], fits[i, 1], fits[i, 2], terms[i])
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
            intercept, weights = step.applied_to(intercept, weights)
            size += step.term.size + JOINING_NODES
            is_last = len(weights) == len(self.position.weights)
            if is_last or size >= FRONT_GROWTH * models[-1].size:
                models.append(self._formula(intercept, weights))
        return models

    def members(self) -> tuple[Trees, np.ndarray]:
        return Trees.pack([self.formula()]), self.position.scores[[LOSS]]

    def member_fitness(self) -> np.ndarray:
        return self.position.scores[[FITNESS]]

    def state(self) -> dict[str, Any]:
        steps = self._steps_taken
        return {
            "trees": self._terms(len(steps) + 1).to_arrays(),
            "fits": np.array([(step.intercept, step.carry, step.weight) for step in steps]),
        }

    def resume(self, state: dict[str, Any]) -> Report:
        initial, *terms = Trees.from_arrays(state["trees"])
        self._begin(initial)
        for (intercept, carry, weight), term in zip(state["fits"], terms, strict=True):
            outputs = intercept + carry * self.position.outputs + weight * self.outputs_of(term)
            self._move(Climb(intercept, carry, weight, term), outputs, self.position.scores)
        self.position = replace(self.position, scores=self._judge(self.position.outputs[None])[0])
        return self._report(self.formula())

    def columns(self) -> dict[str, float]:
        return {}

    @property
    def _steps_taken(self) -> list[Climb]:
        return self.steps[: len(self.position.weights) - 1]

    def _judge(self, climbers: np.ndarray) -> np.ndarray:
        return self.objective.judge(self.anchor * self.initial_outputs + self.gain * climbers)

    def _begin(self, initial: Tree) -> None:
        outputs = self.engine.outputs(Trees.pack([initial]), self.objective.rows)[0]
        if not np.isfinite(outputs).all():
            initial = Tree.node(op.CONST, self.objective.rows.mean)
            outputs = self.outputs_of(initial)
        self.initial = initial
        self.initial_outputs = outputs
        scores = self.objective.judge(outputs[None])[0]
        self.position = Position(0.0, np.ones(1), outputs, initial.size, scores)

    def _neighbours(self, terms: Trees) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parent = self.position.outputs
        outputs = self.engine.outputs(terms, self.objective.rows, self.budget.check_time)
        fixed = self.anchor * self.initial_outputs
        weights, target = self.working(fixed + self.gain * parent)
        # Where B would make the model exact.
        target = (target - fixed) / self.gain
        fits = self.fitted_steps(parent, outputs, target, weights)
        intercept, carry, weight = fits.T[:, :, None]
        climbers = intercept + carry * parent + weight * outputs
        return fits, climbers, self._judge(climbers)

    def _move(self, step: Climb, outputs: np.ndarray, scores: np.ndarray) -> None:
        old = self.position
        size = old.size if self.steps else self.flat_size(1, old.size)
        size += step.term.size + JOINING_NODES
        self.steps.append(step)
        self.position = Position(
            *step.applied_to(old.intercept, old.weights), outputs, size, scores
        )

    def _formula(self, intercept: float, weights: np.ndarray) -> Tree:
        if len(weights) == 1:
            return self.initial
        scaled = self.gain * weights
        scaled[0] += self.anchor
        return self.flat_sum(self.gain * intercept, scaled, self._terms(len(weights)))

    def _terms(self, n: int) -> Trees:
        """The first ``n`` terms, the initial model being one."""
        return Trees.pack([self.initial, *(step.term for step in self.steps[: n - 1])])

    def _difference(self, step: Climb) -> Tree:
        """What a step adds to the model, after ``step.carry`` has scaled it."""
        weights = np.array([(1 - step.carry) * self.anchor, self.gain * step.weight])
        terms = Trees.pack([self.initial, step.term])
        return self.flat_sum(self.gain * step.intercept, weights, terms)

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
