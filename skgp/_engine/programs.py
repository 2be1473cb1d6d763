"""Compile trees into programs, and run them over rows, on one thread or several."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._kernels import program as compiler
from .._kernels.interpreter import KEEP_OUTPUTS, N_SUMS, run
from .._kernels.simd import LANES
from ..expression import Primitive
from .budget import Clock, untimed
from .buffers import BufferPool
from .primitives import bounded_outputs
from .rows import Rows, aligned
from .threads import Threads
from .trees import Trees

# Threads share out segments, whose sums are merged in order: n_jobs cannot change a result.
SEGMENT_BLOCKS = 16
_NO_LINES = np.empty((0, 4))
_NO_BOX = np.empty((0, 2))
_NO_SUMS = np.empty((0, N_SUMS))


class Program(NamedTuple):
    instructions: np.ndarray
    pool: np.ndarray
    # Blocks to read in place of the rows' own features.
    features: np.ndarray | None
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


def replay(outputs: np.ndarray, rows: Rows) -> Program:
    """A program whose trees give the rows of ``outputs``."""
    instructions = np.full((len(outputs), 4), compiler.FINISH, np.int32)
    instructions[:, 1] = np.arange(len(outputs))
    instructions[:, 2] = 4 * instructions[:, 1] + compiler.FEATURE
    kept = np.ones(len(outputs), bool)
    return Program(instructions, np.empty((1, LANES)), rows.in_blocks(outputs.T), 0, kept)


@dataclass(frozen=True)
class Engine:
    """Runs trees on any rows. From one call to the next it keeps only scratch space and threads."""

    primitives: tuple[Primitive, ...] = ()
    # The interval guard turns down a tree that may not be finite over this box of the features.
    box: np.ndarray | None = None
    n_threads: int = 1
    buffers: BufferPool = field(default_factory=BufferPool)

    @cached_property
    def unguarded(self) -> "Engine":
        return replace(self, box=None)

    @property
    def kernel_box(self) -> np.ndarray:
        return _NO_BOX if self.box is None else self.box

    @cached_property
    def threads(self) -> Threads:
        return Threads(self.n_threads, self.buffers)

    def outputs(
        self, trees: Trees, rows: Rows, clock: Clock = untimed, into: np.ndarray | None = None
    ) -> np.ndarray:
        """A row per tree; NaN for those that the guard turns down. ``into`` has room for blocks."""
        outputs = aligned(len(trees), rows.n_blocks * rows.block_rows) if into is None else into
        with self.buffers.lend(compiler.Workspace.holding, len(trees.codes) + len(trees)) as work:
            program = self.compile(trees, rows, work)
            cost = len(program.instructions) * len(rows)
            # Outputs are not summed, so their rows can be shared out in any way.
            length = min(SEGMENT_BLOCKS, -(-rows.n_blocks // self.threads.count_for(cost)))

            def run_segment(start: int) -> None:
                clock()
                _run(program, rows, start, length, KEEP_OUTPUTS, 0, _NO_LINES, _NO_SUMS, outputs)

            self.threads.map(run_segment, range(0, rows.n_blocks, length), cost)
        if len(dropped := (~program.kept).nonzero()[0]):
            outputs[dropped] = np.nan
        return outputs[:, : len(rows)]

    def run(self, trees: Trees, rows: Rows, tasks: int, clock: Clock = untimed) -> Sums:
        """Trees that the guard turns down get NaN throughout."""
        sums, outputs = self.accumulate(self.compile(trees, rows), rows, tasks, clock, 0, _NO_LINES)
        first = sums[:, 0]
        return Sums(sums[:, 3] + first, sums[:, 1] - first * first, sums[:, 2], sums[:, 4], outputs)

    def compile(self, trees: Trees, rows: Rows, work: compiler.Workspace | None = None) -> Program:
        if self.primitives:
            outputs = [bounded_outputs(tree, rows.X, self.box, self.primitives) for tree in trees]
            return replay(np.reshape(outputs, (len(trees), len(rows))), rows)
        n_trees = len(trees)
        consts = trees.consts
        work = work or compiler.Workspace.holding(len(consts) + n_trees)
        kept = np.empty(n_trees, bool)
        first = compiler.compile_trees(
            trees.codes, consts, consts.view(np.int64), trees.offsets, self.kernel_box, work, kept
        )
        return Program(work.program[first:], work.pool, None, int(work.stack[0]), kept)

    def accumulate(
        self,
        program: Program,
        rows: Rows,
        tasks: int,
        clock: Clock,
        loss_kernel: int,
        lines: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The interpreter's sums over all the rows, and the outputs."""
        n_trees = len(program.kept)
        starts = range(0, rows.n_blocks, SEGMENT_BLOCKS)
        outputs = aligned(n_trees, rows.n_blocks * rows.block_rows if tasks & KEEP_OUTPUTS else 0)
        sums = np.zeros((len(starts), n_trees, N_SUMS))

        def run_segment(start: int) -> None:
            clock()
            share = sums[start // SEGMENT_BLOCKS]
            _run(program, rows, start, SEGMENT_BLOCKS, tasks, loss_kernel, lines, share, outputs)

        self.threads.map(run_segment, starts, len(program.instructions) * len(rows))
        if np.count_nonzero(program.kept) < n_trees:
            dropped = (~program.kept).nonzero()[0]
            sums[:, dropped] = outputs[dropped] = np.nan
        return sums[0] if len(sums) == 1 else _merge(sums, rows), outputs


def _run(program: Program, rows: Rows, start: int, n_blocks: int, *rest: Any) -> None:
    """``rest`` are the interpreter's last arguments."""
    stop = min(start + n_blocks, rows.n_blocks)
    given = program.features
    if given is None and not rows.is_streamed:
        given = rows.features
    features = rows.features_in(start, stop) if given is None else given[start:stop]
    scratch = np.empty(program.n_slots * rows.block_rows + LANES)
    run(program.instructions, program.pool, features, rows.targets, start, stop, scratch, *rest)


def _merge(sums: np.ndarray, rows: Rows) -> np.ndarray:
    """Move every segment's moments to the first one's shift, and add them."""
    starts = np.arange(0, rows.n_blocks, SEGMENT_BLOCKS)
    weight, target = np.add.reduceat(rows.block_sums, starts, axis=1)[:, :, None]
    first, second, mixed, shift, loss = sums.transpose(2, 0, 1)
    step = shift - shift[0]
    second = second + step * (2 * first + step * weight)
    first = first + step * weight
    mixed = mixed + step * target
    return np.column_stack([first.sum(0), second.sum(0), mixed.sum(0), shift[0], loss.sum(0)])
