"""Lamarckian local search: Levenberg-Marquardt steps on the constants of children."""

from collections.abc import Callable
from math import ceil

import numpy as np

from ... import _operators as op
from ..._engine.budget import Budget
from ..._engine.least_squares import make_problems, padded_length
from ..._engine.population import Scored
from ..._engine.programs import Engine
from ..._engine.rows import Rows, aligned
from ..._engine.trees import Trees
from ..._engine.tuning import make_bench, primitives_for_kernel
from ..._kernels.breeding import Variation
from ..._kernels.summands import WEIGHT_NODES, mark_unweighted
from ..._kernels.tuning import MAX_CONSTANTS, PASSES_PER_STEP, Task, tune

# The kernel keeps every node's values, so steps come from at most this many rows, evenly spaced.
MAX_ROWS = 1024
# The share of a brood that is tuned. The others would seldom win a tournament even so.
TUNED_SHARE = 0.2
# Nodes times rows times steps between two looks at the clock, without primitives and with.
_PIECE = 1 << 27
_SLOW_PIECE = 1 << 20
# A fit ends when a step promises less than this share of the squared error.
_TOLERANCE = 1e-4
_NO_MIXING = np.empty((0, 0))


def with_weights(trees: Trees, max_size: int, max_depth: int) -> Trees:
    """Multiply each summand that has no weight by 1, as far as the limits allow."""
    marked = np.zeros(len(trees.codes), bool)
    stack = np.empty(trees.sizes.max(initial=0) + op.MAX_ARITY, np.int32)
    mark_unweighted(trees.codes, trees.offsets, max_size, max_depth, stack, marked)
    after = np.repeat(marked.nonzero()[0] + 1, WEIGHT_NODES)
    return Trees(
        np.insert(trees.codes, after, np.resize([op.CONST, op.MUL], len(after))),
        np.insert(trees.consts, after, np.resize([1.0, 0.0], len(after))),
        trees.offsets + np.searchsorted(after, trees.offsets, side="right"),
    )


class LocalSearch:
    """Steps are by least squares, with the line of linear scaling projected out.

    Summands get weights within the ``limits``, and with None they get none.
    """

    def __init__(
        self, n_steps: int, engine: Engine, rows: Rows, scaled: bool, limits: Variation | None
    ) -> None:
        self._limits = limits
        self._n_steps = n_steps
        self._engine = engine
        self._scaled = scaled
        self._weight = 0.0 if scaled else 1 / rows.unit
        self._floor = (rows.rounding / rows.unit) ** 2
        sample = np.linspace(0, len(rows) - 1, min(len(rows), MAX_ROWS)).round().astype(int)
        target = (rows.y[sample] - rows.mean * scaled) / rows.unit
        self._problems = make_problems(rows.weights[sample], target[None])
        self._features = aligned(rows.X.shape[1] + 1, padded_length(len(sample)))
        self._features[:-1] = rows.X[np.resize(sample, self._features.shape[1])].T
        self._features[-1] = 1.0

    def improve(self, children: Scored, score: Callable[[Trees], Scored], budget: Budget) -> Scored:
        """Tune the fittest children, while the budget lasts.

        ``score`` evaluates and counts trees. A child keeps its new constants if they are fitter.
        """
        if not len(children):
            return children
        trees = children.trees
        if self._limits:
            trees = with_weights(trees, self._limits.max_size, self._limits.max_depth)
        has_constant = np.logical_or.reduceat(trees.codes == op.CONST, trees.offsets[:-1])
        chosen = np.flatnonzero(has_constant & np.isfinite(children.fitness))
        chosen = chosen[children.fitness[chosen].argsort(kind="stable")]
        # The budget must hold a child's longest run of steps, and its scoring.
        dearest = PASSES_PER_STEP * (self._n_steps + 1)
        chosen = chosen[: budget.affordable(ceil(TUNED_SHARE * len(children)) * dearest) // dearest]
        tuned = score(self._tuned(trees.take(chosen), budget))
        chosen = chosen[: len(tuned)]
        better = np.flatnonzero(tuned.fitness < children.fitness[chosen])
        kept = np.arange(len(children))
        kept[chosen[better]] = len(children) + better
        return Scored.drawn_from([children, tuned], kept)

    def _tuned(self, trees: Trees, budget: Budget) -> Trees:
        """Change constants in place, pay for the steps, and return the trees reached in time."""
        engine = self._engine
        length = self._features.shape[1]
        owners = np.where(trees.codes == op.CONST, np.arange(len(trees.codes)), -1)
        largest = int(trees.sizes.max(initial=1))
        sizes = largest, min(MAX_CONSTANTS, largest) + 3, MAX_CONSTANTS
        data = trees.codes, trees.consts, trees.offsets, owners, self._features, engine.kernel_box
        stop = self._n_steps, _TOLERANCE, self._floor
        work_per_tree = largest * length * self._n_steps
        per_piece = max(1, (_SLOW_PIECE if engine.primitives else _PIECE) // work_per_tree)

        steps = list[int]()

        def tune_trees(positions: range) -> None:
            ends = np.arange(positions.start, positions.stop + 1)
            has_intercept = np.full(len(positions), self._scaled)
            problem_of = np.zeros(len(positions), np.int64)
            with (
                engine.buffers.lend(make_bench, *sizes, fixed=(length, length, 0)) as bench,
                primitives_for_kernel(engine.primitives, length) as primitive,
            ):
                task = Task(*data, _NO_MIXING, primitive, self._weight, MAX_CONSTANTS, *stop)
                steps.append(tune(task, bench, self._problems, problem_of, ends, has_intercept))

        done = 0
        while done < len(trees) and not budget.out_of_time:
            piece = range(done, min(len(trees), done + per_piece))
            engine.threads.in_parts(
                lambda part, piece=piece: tune_trees(piece[part]),  # type: ignore[misc]
                len(piece),
                len(piece) * work_per_tree,
            )
            done = piece.stop
        budget.charge(np.full(sum(steps), np.nan))
        return trees.between(0, done)
