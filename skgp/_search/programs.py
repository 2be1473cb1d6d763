"""Compile trees into programs, and run them over rows, on one thread or several."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from .._kernels import program as compiler
from .._kernels.interpreter import OUTPUTS, run
from .._kernels.simd import LANES
from ..expression import Primitive
from .primitives import bounded_outputs
from .rows import Rows, aligned
from .trees import Trees

# Threads share out segments, whose sums are merged in order: n_jobs cannot change a result.
SEGMENT_BLOCKS = 16
_WORK_WORTH_THREADS = 5_000_000


class Program(NamedTuple):
    instructions: np.ndarray
    pool: np.ndarray
    features: np.ndarray
    n_slots: int
    # Whether each tree is run at all: the interval guard drops some.
    kept: np.ndarray


class Sums(NamedTuple):
    """Per tree; the covariance is with the centred target, in the rows' unit."""

    mean: np.ndarray
    variance: np.ndarray
    covariance: np.ndarray
    loss: np.ndarray
    outputs: np.ndarray


def compile_trees(trees: Trees, rows: Rows, guard: bool) -> Program:
    n_nodes = len(trees.codes) + len(trees)
    table = np.full(1 << (2 * n_nodes).bit_length(), -1, np.int32)
    stack, nodes = np.empty(n_nodes + 1, np.int32), np.empty((n_nodes, 4), np.int32)
    pool, bits = np.empty((n_nodes // 2 + 1, LANES)), trees.consts.view(np.int64)
    n_nodes = compiler.share_subtrees(
        trees.codes, trees.consts, bits, trees.offsets, table, stack, nodes, pool
    )
    nodes, ranges = nodes[:n_nodes], np.zeros((len(trees), 2))
    if guard:
        compiler.drop_unbounded(nodes, pool, rows.box, np.empty((n_nodes, 2)), ranges)
    instructions = np.empty_like(nodes)
    first = compiler.assign_slots(nodes, stack, instructions)
    return Program(instructions[first:], pool, rows.features, stack[0], ~np.isnan(ranges[:, 0]))


def replay(outputs: np.ndarray, rows: Rows) -> Program:
    """A program whose trees give the rows of ``outputs``."""
    instructions = np.full((len(outputs), 4), compiler.FINISH, np.int32)
    instructions[:, 1] = np.arange(len(outputs))
    instructions[:, 2] = 4 * instructions[:, 1] + compiler.FEATURE
    kept = np.ones(len(outputs), bool)
    return Program(instructions, np.empty((1, LANES)), rows.in_blocks(outputs.T), 0, kept)


def program_for(trees: Trees, rows: Rows, guard: bool, primitives: Sequence[Primitive]) -> Program:
    if not primitives:
        return compile_trees(trees, rows, guard)
    box = rows.box if guard else None
    return replay(np.array([bounded_outputs(t, rows.X, box, primitives) for t in trees]), rows)


def execute(
    program: Program,
    rows: Rows,
    tasks: int,
    loss_kind: int,
    lines: np.ndarray,
    n_threads: int,
    check_time: Callable[[], None],
) -> Sums:
    """Run a program. Trees that it does not keep get NaN throughout."""
    n_trees, starts = len(program.kept), range(0, rows.n_blocks, SEGMENT_BLOCKS)
    outputs = aligned(n_trees, rows.n_blocks * rows.block_rows if tasks & OUTPUTS else 0)
    sums = np.zeros((len(starts), n_trees, 5))
    fixed = program.instructions, program.pool, program.features, rows.targets

    def run_segment(start: int) -> None:
        check_time()
        stop = min(start + SEGMENT_BLOCKS, rows.n_blocks)
        scratch = aligned(program.n_slots, rows.block_rows)
        own = sums[start // SEGMENT_BLOCKS]
        run(*fixed, start, stop, scratch, tasks, loss_kind, lines, own, outputs)

    work = len(program.instructions) * len(rows)
    if min(n_threads, len(starts)) > 1 and work > _WORK_WORTH_THREADS:
        with ThreadPoolExecutor(n_threads) as threads:
            list(threads.map(run_segment, starts))
    else:
        for start in starts:
            run_segment(start)
    sums[:, ~program.kept] = outputs[~program.kept] = np.nan
    first, second, mixed, shift, loss = _merge(sums, rows).T
    return Sums(shift + first, second - first**2, mixed, loss, outputs)


def _merge(sums: np.ndarray, rows: Rows) -> np.ndarray:
    """Move every segment's moments to the first one's shift, and add them."""
    if len(sums) == 1:
        return sums[0]
    starts = np.arange(0, rows.n_blocks, SEGMENT_BLOCKS)
    weight, target = np.add.reduceat(rows.block_sums, starts, axis=1)[:, :, None]
    first, second, mixed, shift, loss = sums.transpose(2, 0, 1)
    step = shift - shift[0]
    second = second + step * (2 * first + step * weight)
    first, mixed = first + step * weight, mixed + step * target
    return np.column_stack([first.sum(0), second.sum(0), mixed.sum(0), shift[0], loss.sum(0)])
