"""The fitted attributes of a run, whole or cut short."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._kernels import opcodes as op
from .._search.losses import plain_loss
from .._search.population import front_of
from .._search.trees import Tree, Trees
from ..expression import Expression
from .data import Split
from .results import Population
from .run import Run


def fitted_attributes(
    run: Run, split: Split, refine: bool, choose: Callable[[Expression, list[Bunch]], Expression]
) -> dict[str, Any]:
    """Losses are taken anew in NumPy, so that they are those of the expressions as exported."""
    strategy, vocabulary, rows = run.strategy, run.vocabulary, run.training

    def loss_of(tree: Tree) -> float:
        y_pred = vocabulary.outputs(tree.clipped(vocabulary.limits), rows.X)
        return plain_loss(run.evaluator.loss, rows.y, y_pred, rows.weights)

    mean = Tree.node(op.CONST, rows.mean)
    formula, front, state = run.kept or run.formula(), [], None
    members = Trees.pack([mean]), np.array([np.inf])
    if run.report is not None:
        members, state, front = strategy.members(), strategy.state(), strategy.front()
        if refine:
            formula, front = strategy.conclude(formula, front)
    candidates = [formula, *(tree for tree in front if not tree.equals(formula))]
    losses = np.array([loss_of(tree) for tree in candidates])
    if not np.isfinite(losses).any():
        candidates, losses = [mean], np.array([loss_of(mean)])
    sizes = np.array([tree.clipped(vocabulary.limits).size for tree in candidates])
    on_front = front_of(sizes, losses)
    best = 0 if np.isfinite(losses[0]) else int(losses.argmin())
    expressions = {i: vocabulary.expression(candidates[i], split.X) for i in {best, *on_front}}
    records = [
        Bunch(size=int(sizes[i]), loss=float(losses[i]), expression=expressions[i])
        for i in on_front
    ]
    return {
        "expression_": expressions[best] if run.kept else choose(expressions[best], records),
        "pareto_front_": records,
        "history_": run.history.to_arrays(),
        "population_": Population(*members, vocabulary),
        "n_generations_": max(0, run.generation),
        "n_evaluations_": run.evaluator.budget.evaluations,
        "validation_indices_": split.validation_indices,
        "_checkpoint": {
            "strategy": state if run.history.n_rows else None,
            "stages": run.stages.to_arrays(),
        },
    }
