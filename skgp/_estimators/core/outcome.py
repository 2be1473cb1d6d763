"""The fitted attributes of a run, whole or cut short."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.utils import Bunch

from ... import _operators as op
from ..._engine.population import front_of
from ..._engine.trees import Tree, Trees
from ..._search.sums.archive import RULED_OUT
from ..inputs.data import Split
from .limits import held, stage_limits
from .results import Population, as_attribute, size_of
from .run import Run

# Past the deadline, or after Ctrl-C, the front gets this long. Only very large tables need more.
GRACE_SECONDS = 0.25


class Entry(NamedTuple):
    """A strategy's model, and its record for ``pareto_front_``."""

    model: Any
    record: Bunch


# Makes the attributes that rest on the front. The model changes only if its loss is not finite.
Front = Callable[[Run], dict[str, Any]]


def fitted_attributes(run: Run, split: Split, reason: str | None) -> tuple[dict[str, Any], Front]:
    """``reason`` is why the run ended, or None for a snapshot of one that goes on."""
    strategy = run.strategy
    constant = Tree.node(op.CONST, run.vocabulary.fallback)
    # A snapshot is of its own generation, whichever model a callback has kept for the end.
    kept = None if reason is None else run.kept
    model = kept or run.model()
    state = None
    others = list[Any]().copy
    members = Trees.pack([constant]), np.array([np.inf])
    fitness = None if run.report is None else strategy.member_fitness()
    ids = None if run.report is None else run.member_ids()
    if run.report is not None:
        members = strategy.members()
        state = strategy.state()
        front = strategy.front()
        others = front.copy
        if reason not in (None, "interrupt"):
            ceiling = run.stopping_loss if reason == "stopping_loss" else None
            model, others = strategy.conclude(model, front, np.inf if ceiling is None else ceiling)
    first = Entry(model, _record(model, run, split))
    found: dict[str, Any] = as_attribute(first.record.expression) | {
        "history_": run.history.to_arrays(),
        "population_": Population(*members, run.vocabulary, fitness, ids=ids),
        "n_generations_": max(0, run.generation),
        "n_evaluations_": run.budget.evaluations,
        "validation_indices_": split.validation_indices,
        "stop_reason_": reason,
        "_checkpoint": {
            "strategy": state if run.history.n_rows else None,
            "version": strategy.state_version,
            "stages": run.stages.to_arrays(),
            "loss": first.record.loss,
        },
    }
    if run.genealogy:
        table = run.genealogy.table()
        is_constant = (table["size"] == 1) & strategy.lone_nodes_are_constants
        found["genealogy_"] = table | {"size": run.vocabulary.sizes(table["size"], is_constant)}
    if run.vocabulary.has_auto_limits and reason is not None:
        found["_checkpoint"]["stage_limits"] = stage_limits(run)
    return found, partial(_front_attributes, first, others, split, reason)


def _front_attributes(
    first: Entry, others: Callable[[], list[Any]], split: Split, reason: str | None, run: Run
) -> dict[str, Any]:
    rest = [m for m in others() if not m.tree.equals(first.model.tree)]
    budget = run.budget
    deadline = max(budget.seconds, 0 if reason == "interrupt" else budget.max_time) + GRACE_SECONDS
    entries = [first]
    rest = sorted(rest, key=lambda model: model.tree.size)
    # The most accurate first, and then the cheapest.
    for other in rest[-1:] + rest[:-1]:
        if budget.seconds > deadline:
            break
        entries.append(Entry(other, _record(other, run, split)))
    entries = [entry for entry in entries if np.isfinite(entry.record.loss)]
    if not entries:
        constant = Tree.node(op.CONST, run.vocabulary.fallback)
        entries = [Entry(constant, _record(constant, run, split))]
        if reason is not None and not np.isfinite(entries[0].record.loss):
            warnings.warn(
                "The loss was not finite for any formula, so the model is the mean of the target.",
                stacklevel=2,
            )
    found = as_attribute(entries[0].record.expression)
    if run.strategy.weighs_evidence:
        run.front = _weighed(_front_with_first(entries))
        run.rivals = _weighed(_rivals(entries))
        found["rivals_"] = [entry.record for entry in run.rivals]
    else:
        run.front = _plain_front(entries)
    return found | {"pareto_front_": [entry.record for entry in run.front]}


def _plain_front(entries: list[Entry]) -> list[Entry]:
    sizes, losses = (np.array([entry.record[key] for entry in entries]) for key in ("size", "loss"))
    return [entries[i] for i in front_of(sizes, losses)] or entries


def _score(entry: Entry) -> float:
    return min(getattr(entry.model, "score", 0.0), np.finfo(float).max)


def _front_with_first(entries: list[Entry]) -> list[Entry]:
    """Of two entries that cannot share a front, the likelier stays. The first always does."""
    front = entries[:1]
    for entry in sorted(entries[1:], key=_score):
        size = entry.record.size
        loss = entry.record.loss
        if all((size - kept.size) * np.sign(loss - kept.loss) < 0 for _, kept in front):
            front.append(entry)
    return sorted(front, key=lambda entry: entry.record.size)


def _rivals(entries: list[Entry]) -> list[Entry]:
    """One of each form: the first, those that are not ruled out, and those that were given."""
    forms = {entries[0].model.tree.codes.tobytes(): entries[0]}
    for entry in sorted(entries[1:], key=_score):
        if _score(entry) < _score(entries[0]) + RULED_OUT or getattr(
            entry.model, "is_given", False
        ):
            forms.setdefault(entry.model.tree.codes.tobytes(), entry)
    return sorted(forms.values(), key=_score)


def _weighed(entries: list[Entry]) -> list[Entry]:
    shares = softmax([-_score(entry) / 2 for entry in entries]).tolist()
    pairs = zip(entries, shares, strict=True)
    return [Entry(model, Bunch(**record, probability=share)) for (model, record), share in pairs]


def _record(model: Any, run: Run, split: Split) -> Bunch:
    """The loss is taken anew in NumPy, so that it is that of the expression as exported."""
    tree = model.tree
    vocabulary = run.vocabulary
    rows = run.training
    y_pred = vocabulary.outputs(tree.clipped(vocabulary.limits), rows.X)
    loss = run.loss(rows.y, y_pred, rows.weights)
    expression = vocabulary.expression(tree, split.X)
    if vocabulary.has_auto_limits:
        expression = held(expression, model, y_pred, rows)
    return Bunch(size=size_of(expression), loss=loss, expression=expression)
