"""Read ``initial_expressions`` for a search of sums."""

from collections.abc import Sequence

import numpy as np

from ... import _operators as op
from ..._engine.trees import CLIPPING_NODES, Tree, Trees
from ..._search.sums.search import SumSearch
from ...expression import Expression
from ...expression._names import brief
from .data import Split
from .encoding import Encoding

_CLIPPING = [op.CONST, op.MAX, op.CONST, op.MIN]


def read_seeds(
    given: Sequence[str | Expression], names: tuple[str, ...], split: Split, search: SumSearch
) -> list[Tree]:
    """Each as the sum inside any clipping and link."""
    seeds, primitives, encoding = [], search.engine.primitives, split.encoding
    assert encoding is not None
    for position, seed in enumerate(given):
        label = f"initial_expressions[{position}]"
        try:
            if isinstance(seed, str):
                seed = Expression.parse(seed, names, primitives=primitives)
            tree = _in_columns(
                Tree(*seed._postfix(names, primitives, encoding.categories)), encoding
            )
        except ValueError as error:
            raise ValueError(f"{label} cannot be read. {error}") from error
        seeds.append(tree := _unwrapped(tree, search))
        if obstacle := _obstacle(tree, search):
            raise ValueError(f"{label}, {brief(str(seed))}, {obstacle}.")
    return seeds


def _in_columns(tree: Tree, encoding: Encoding) -> Tree:
    """With the search's own columns for its tests and its filled gaps."""
    columns = {
        _test_of(column): j for j, column in enumerate(encoding.columns) if j >= encoding.n_features
    }
    nodes: list[tuple[int, float]] = []
    for node, (code, const) in enumerate(zip(tree.codes.tolist(), tree.consts, strict=True)):
        if code == op.FILL:
            nodes.pop()
        elif code in (op.IN, op.IS_MISSING):
            start = int(np.flatnonzero(tree.codes[:node] < 0)[-1])
            feature, labels = _test_of(Tree(*(array[start : node + 1] for array in tree)))
            singles = [(feature, frozenset([label])) for label in sorted(labels)]
            tests = [(feature, labels)] if (feature, labels) in columns else singles
            if not tests or not set(tests) <= columns.keys():
                raise ValueError(
                    "It has a test of a gap or of labels that the search does not make on these "
                    "rows. Leave it out, or give it to the search as a column of 0 and 1."
                )
            nodes[start - node :] = [(~columns[test], 0.0) for test in tests]
            nodes += [(op.ADD, 0.0)] * (len(tests) - 1)
        else:
            nodes.append((code, const))
    codes, consts = zip(*nodes, strict=True)
    return Tree(np.array(codes, np.int32), np.array(consts))


def _test_of(test: Tree) -> tuple[int, frozenset[float]]:
    """Its feature and its labels, of which a test for a gap has none."""
    return ~int(test.codes[0]), frozenset(test.consts[test.codes == op.LABEL].tolist())


def _unwrapped(tree: Tree, search: SumSearch) -> Tree:
    if search.objective.limits and tree.codes[-CLIPPING_NODES:].tolist() == _CLIPPING:
        tree = Tree(*(array[:-CLIPPING_NODES] for array in tree))
    if search.rules.link is None:
        return tree
    if tree.codes[-1] == search.rules.link:
        return Tree(*(array[:-1] for array in tree))
    return Tree.joined(tree, Tree.node(op.LOG))


def _obstacle(tree: Tree, search: SumSearch) -> str | None:
    """Why the search would drop it, whatever its weights."""
    rules = search.rules
    if rules.tree_sizes(Trees.pack([tree]))[0] > rules.max_size:
        return f"has more than the {rules.max_size} nodes that max_size leaves"
    if not np.isfinite(search.engine.outputs(Trees.pack([tree]), search.objective.rows)).all():
        return "is not finite on the training rows, or, as interval_guard needs, between them"
    if not (tree.codes < 0).any():
        return None
    models = rules.packed(search.forms_of(tree))
    if not (allowed := rules.keep_apart(models)).any():
        return "has a term with features that interaction_cst keeps apart"
    if not (allowed := allowed & np.isfinite(rules.costs(models)).all(axis=1)).any():
        return "does not agree with X_units. Write a number wherever a unit has to change"
    if not (allowed & rules.admit(models)).any():
        return f"has more than the {rules.max_size} nodes that max_size leaves, with its weights"
    if not rules.is_monotonic(tree):
        return "cannot be shown to keep monotonic_cst"
    return None
