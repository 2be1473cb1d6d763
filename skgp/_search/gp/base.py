"""What the papers' strategies share: paying for evaluations, and linear scaling."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ..._engine.budget import Clock, OutOfTime, in_pieces, untimed
from ..._engine.population import N_SCORES, Scored
from ..._engine.rows import Rows
from ..._engine.trees import Tree, Trees
from ..strategy import Strategy

# The trees that are made and scored between two looks at the clock.
BROOD = 5_000


@dataclass(kw_only=True)
class PaperStrategy(Strategy):
    scaling: bool

    # The fittest of generation 0 so far, in case Ctrl-C ends the run within it.
    _first_leader: list[Scored] = field(init=False, default_factory=list)

    @property
    def lone_nodes_are_constants(self) -> bool:
        return self.scaling

    def score(self, trees: Trees) -> Scored:
        """Score all the trees, uncounted."""
        return self.objective.score(self.engine, trees, self.scaling)

    def first_generation(self, broods: Iterable[Trees]) -> Scored:
        """Score the broods until the time is up. Those not reached are never made."""
        parts = []
        for brood in broods:
            parts.append(self.spend_on(brood, initial=True))
            if self.budget.out_of_time:
                break
        return Scored.concatenate(parts)

    def ramped(
        self, n: int, method: str, depths: tuple[int, int], max_size: int
    ) -> Iterator[Trees]:
        for brood in in_pieces(n, BROOD, untimed):
            yield self.breeder.ramped(
                brood.stop - brood.start, method, depths, max_size, brood.start
            )

    def spend_on(self, trees: Trees, initial: bool = False) -> Scored:
        """Score as many of the trees, from the first, as the budget allows, and count them."""
        budget = self.budget
        parts = [np.empty((0, N_SCORES))]
        trees = trees.between(0, budget.affordable(len(trees)))
        is_first = not budget.evaluations
        with suppress(OutOfTime):
            for batch in self.objective.batches(self.engine, trees, is_first):
                clock = budget.check_time if budget.evaluations else untimed
                scored = self._score_batch(batch, clock)
                parts.append(scored.scores)
                budget.charge(scored.loss)
                if initial:
                    rivals = Scored.concatenate([*self._first_leader, scored])
                    self._first_leader = [rivals.fittest()]
        scores = np.concatenate(parts)
        return Scored(trees.between(0, len(scores)), scores)

    def _score_batch(self, batch: Trees, clock: Clock) -> Scored:
        return self.objective.score(self.engine, batch, self.scaling, clock)

    def errors(self, formulas: Trees, losses: np.ndarray, rows: Rows) -> np.ndarray:
        """The predictions less the target; inf for a formula whose loss is not finite."""
        return self.errors_of(self.engine.unguarded.outputs(formulas, rows), losses, rows)

    def errors_of(self, outputs: np.ndarray, losses: np.ndarray, rows: Rows) -> np.ndarray:
        if self.objective.limits is not None:
            outputs = outputs.clip(*self.objective.limits)
        errors = outputs - rows.y
        errors[~np.isfinite(losses)] = np.inf
        return errors

    def formula_of(self, individual: Scored) -> Tree:
        return individual.formula(0, self.scaling)

    def first_model(self) -> Tree | None:
        sound = (leader for leader in self._first_leader if np.isfinite(leader.fitness[0]))
        return next(map(self.formula_of, sound), None)
