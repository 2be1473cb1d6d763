"""Broods that are selected, bred and scored in one compiled call, in room that is kept."""

from typing import NamedTuple

import numpy as np

from .._kernels.breeding import Variation
from .._kernels.generation import Tallies, TrainingSet, make_generation
from .._kernels.interpreter import N_SUMS
from .._kernels.program import Workspace
from .objective import BATCH_WORK, Objective
from .population import N_SCORES, Scored
from .programs import SEGMENT_BLOCKS, Engine
from .trees import Trees
from .variation import Breeder

# Room grows by this much more than is needed, since trees grow too.
_HEADROOM = 1.25
_NOBODY = np.empty(0, np.int64)
_UNUSED = Variation(0.0, 0.0, 0, 0, 0, 0, 0)


class Contest(NamedTuple):
    """Tournaments among a population. A size of 0 means that none are held."""

    fitness: np.ndarray
    tie_break: np.ndarray
    size: int


NO_CONTEST = Contest(np.empty(0), _NOBODY, 0)


class Nursery:
    """Gives what ``Breeder.children`` and ``Objective.score`` give, to the last bit."""

    def __init__(
        self, engine: Engine, objective: Objective, scaled: bool, breeder: Breeder
    ) -> None:
        rows = objective.rows
        self._objective = objective
        self._breeder = breeder
        loss = objective.loss.kernel or 0, objective.scaling(scaled)
        self._problem = TrainingSet(rows.features, rows.targets, engine.kernel_box, *loss)
        self._work = Workspace.holding(0)
        self._tallies = self._tallies_for(0, 0)

    @staticmethod
    def suits(engine: Engine, objective: Objective, scaled: bool) -> bool:
        """Whether scoring needs no Python, and the rows are too few to share among threads."""
        needs_python = objective.needs_outputs or (scaled and not objective.loss.scales_by_squares)
        return objective.rows.n_blocks <= SEGMENT_BLOCKS and not (needs_python or engine.primitives)

    def score(self, trees: Trees) -> Scored:
        """The trees must be no more than a batch of the objective."""
        self._make_room(len(trees), len(trees.codes) + len(trees), 0)
        scores = np.empty((len(trees), N_SCORES))
        breeding = _UNUSED, trees, NO_CONTEST, _NOBODY, _NOBODY
        while n_scratch := self._call(*breeding, len(trees), trees, scores)[2]:
            self._make_room(0, 0, n_scratch)
        return Scored(trees, self._objective.close(scores))

    def brood(
        self, trees: Trees, contest: Contest, mates: np.ndarray, variation: Variation, most: int
    ) -> tuple[Scored, np.ndarray] | None:
        """At most ``most`` children that differ from their parents, and ``made_by``.

        ``mates`` has the parents and then the donors; a contest writes them. If the work is more
        than a batch, the answer is None and nothing has happened.
        """
        n = len(mates) // 2
        self._make_room(n, 0, 0)
        made_by = np.empty(n, np.int64)
        scores = np.empty((n, N_SCORES))
        while True:
            room = len(self._work.nodes)
            new = Trees(np.empty(room, np.int32), np.empty(room), np.empty(n + 1, np.int64))
            breeding = variation, trees, contest, mates, made_by
            n_scored, n_nodes, n_scratch = self._call(*breeding, most, new, scores)
            if not n_nodes + n_scratch:
                children = Scored(
                    new.between(0, n_scored), self._objective.close(scores[:n_scored])
                )
                return children, made_by
            if n_nodes * len(self._objective.rows) > BATCH_WORK:
                return None
            self._make_room(n, n_nodes, n_scratch)

    def _call(
        self,
        variation: Variation,
        old: Trees,
        contest: Contest,
        mates: np.ndarray,
        made_by: np.ndarray,
        most: int,
        new: Trees,
        scores: np.ndarray,
    ) -> tuple[int, int, int]:
        return make_generation(
            *(self._breeder.state, self._breeder.alphabet, variation),
            *(old.codes, old.consts, old.offsets, *contest, mates, made_by, most),
            *(new.codes, new.consts, new.consts.view(np.int64), new.offsets),
            *(self._problem, self._work, self._tallies, scores),
        )

    def _make_room(self, n_trees: int, n_nodes: int, n_scratch: int) -> None:
        if n_nodes > len(self._work.nodes):
            self._work = Workspace.holding(int(_HEADROOM * n_nodes))
        had_trees = len(self._tallies.sums)
        had_scratch = len(self._tallies.scratch)
        if n_trees > had_trees or n_scratch > had_scratch:
            self._tallies = self._tallies_for(
                max(n_trees, had_trees), max(2 * n_scratch, had_scratch)
            )

    def _tallies_for(self, n: int, n_scratch: int) -> Tallies:
        sums = np.empty((n, N_SUMS))
        lines = self._objective.plain_lines(n)
        return Tallies(sums, lines, np.empty(n, bool), np.empty(n, bool), np.empty(n_scratch))
