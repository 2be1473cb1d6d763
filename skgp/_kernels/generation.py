"""Select, breed and score in one call, by the routines that can also be called one by one."""

from typing import NamedTuple

import numpy as np

from .breeding import Variation, breed, room_to_breed
from .interpreter import LOSS_SUM, N_SUMS, SUM_LOSS, SUM_MOMENTS, run
from .jit import as_routine, kernel, routine
from .program import Workspace, assign_slots, keep_only, link_trees
from .scoring import LOSS, Scaling, fit_lines
from .selection import tournaments
from .simd import LANES
from .trees import Alphabet

_tournaments, _room_to_breed, _breed = map(as_routine, (tournaments, room_to_breed, breed))
_run, _fit_lines = map(as_routine, (run, fit_lines))


class TrainingSet(NamedTuple):
    """The rows in blocks, the box of the interval guard, and the loss."""

    features: np.ndarray
    targets: np.ndarray
    box: np.ndarray
    loss_kind: int
    scaling: Scaling


class Tallies(NamedTuple):
    """Room to score in: a row for each tree, and the interpreter's slots."""

    sums: np.ndarray
    # The caller fills in the floor and the ceiling.
    lines: np.ndarray
    kept: np.ndarray
    pending: np.ndarray
    scratch: np.ndarray


@routine
def _score(
    codes: np.ndarray,
    consts: np.ndarray,
    const_bits: np.ndarray,
    offsets: np.ndarray,
    problem: TrainingSet,
    work: Workspace,
    tallies: Tallies,
    scores: np.ndarray,
) -> int:
    """Returns 0, or the length that ``tallies.scratch`` should have had."""
    n_trees = len(offsets) - 1
    features = problem.features
    scaling = problem.scaling
    sums, lines, kept, pending, scratch = tallies
    nodes = work.nodes[: link_trees(codes, consts, const_bits, offsets, problem.box, work, kept)]
    for i in range(n_trees):
        lines[i, 0] = 0.0
        lines[i, 1] = 1.0 / scaling.unit
        for column in range(N_SUMS):
            sums[i, column] = 0.0 if kept[i] else np.nan
    tasks = SUM_MOMENTS if scaling.is_scaled else SUM_MOMENTS | SUM_LOSS
    while True:
        program = work.program[assign_slots(nodes, work.stack, work.program) :]
        needed = work.stack[0] * features.shape[2] + LANES
        if needed > len(scratch):
            return needed
        rows = features, problem.targets, 0, len(features)
        _run(program, work.pool, *rows, scratch, tasks, problem.loss_kind, lines, sums, sums)
        if tasks == SUM_LOSS:
            break
        if not _fit_lines(sums[:n_trees], scaling, scores, lines, kept, pending):
            return 0
        keep_only(nodes, pending)
        tasks = SUM_LOSS
    for i in range(n_trees):
        if pending[i]:
            scores[i, LOSS] = sums[i, LOSS_SUM]
    return 0


@kernel
def make_generation(
    state: np.ndarray,
    alphabet: Alphabet,
    variation: Variation,
    codes: np.ndarray,
    consts: np.ndarray,
    offsets: np.ndarray,
    fitness: np.ndarray,
    tie_break: np.ndarray,
    tournament_size: int,
    mates: np.ndarray,
    made_by: np.ndarray,
    n_scored: int,
    new_codes: np.ndarray,
    new_consts: np.ndarray,
    new_const_bits: np.ndarray,
    new_offsets: np.ndarray,
    problem: TrainingSet,
    work: Workspace,
    tallies: Tallies,
    scores: np.ndarray,
) -> tuple[int, int, int]:
    """Choose ``mates`` by tournaments, breed them, and score at most ``n_scored`` new children.

    ``mates`` has the parents and then the donors. With a tournament size of 0 they are given, and
    if there are none, the new trees are. Returns the trees scored, and two zeros. If room lacks,
    it returns in place of a zero the nodes or the scratch needed, and leaves ``state`` as it was.
    """
    before = state[0]
    n = len(mates) // 2
    if n:
        if tournament_size:
            _tournaments(state, fitness, tie_break, tournament_size, mates)
        parents = mates[:n]
        donors = mates[n:]
        needed = _room_to_breed(offsets, parents, donors, variation) + n
        if needed > len(new_codes):
            state[0] = before
            return 0, needed, 0
        new = new_codes, new_consts, new_offsets
        old = (codes, consts, offsets)
        stack = work.stack
        n_new = _breed(state, alphabet, variation, *old, parents, donors, stack, *new, made_by)
        n_scored = n_new if n_new < n_scored else n_scored
    children = new_codes, new_consts, new_const_bits, new_offsets[: n_scored + 1]
    needed = _score(*children, problem, work, tallies, scores)
    if needed:
        state[0] = before
    return n_scored, 0, needed
