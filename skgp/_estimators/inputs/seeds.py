"""Read ``initial_expressions`` for a search of sums, or for the holes of a template."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ... import _operators as op
from ..._engine.trees import CLIPPING_NODES, Tree, Trees
from ..._search.sums.models import as_written
from ..._search.sums.score import DescriptionLength
from ..._search.sums.search import SumSearch
from ..._search.sums.template_search import TemplateSearch
from ...expression import Expression, Primitive
from ...expression._categories import lookup_spans
from ...expression._names import brief
from .encoding import Encoding
from .named_seeds import read_seed, with_fitted_constants

Seed = str | Expression
Seeds = Sequence[Seed | Mapping[str, Seed]] | Mapping[str, Seed]
_CLIPPING = [op.CONST, op.MAX, op.CONST, op.MIN]


class SeedReader:
    def __init__(
        self,
        given: Seeds,
        names: tuple[str, ...],
        is_named: bool,
        primitives: tuple[Primitive, ...],
    ) -> None:
        self.given = [given] if isinstance(given, Mapping) else given
        self.names = names
        self.is_named = is_named
        self.primitives = primitives

    def with_tests(self, encoding: Encoding) -> Encoding:
        """With a column for each test that a seed makes, whichever the encoding would choose."""
        tests = {test: encoding.columns[j] for test, j in _columns_of_tests(encoding).items()}
        n_before = len(tests)
        for *_, tree in self._trees(encoding):
            for test in (Tree(*(array[nodes] for array in tree)) for nodes in _tests_in(tree)):
                tests.setdefault(_test_of(test), test)
        new = list(tests.values())[n_before:]
        columns = Trees.concatenate([encoding.columns, Trees.pack(new)])
        return replace(encoding, columns=columns, prices=np.pad(encoding.prices, (0, len(new))))

    def sums(self, encoding: Encoding, search: SumSearch) -> list[Tree]:
        """Each as the sum inside any clipping and link."""
        seeds = []
        for _, hole, label, tree in self._trees(encoding):
            if hole is not None:
                raise ValueError(f"{label} is for the hole {hole!r}, but there is no template.")
            tree = with_fitted_constants(_in_columns(tree, encoding, label), search)
            seeds.append(tree := _unwrapped(tree, search))
            if obstacle := _obstacle(tree, search):
                raise ValueError(f"{label} {obstacle}.")
        return seeds

    def guesses(self, encoding: Encoding, search: TemplateSearch) -> list[dict[int, Tree]]:
        """By the number of their hole. A bare formula is tried in each hole with its features."""
        holes = search.structure.holes
        found = dict[tuple[int, int], dict[int, Tree]]()
        for position, name, label, tree in self._trees(encoding):
            tree = _in_columns(tree, encoding, label)
            if search.rules.faults(Trees.pack(as_written(tree).terms)).any():
                raise ValueError(f"{label} has a term with features that may not meet.")
            fits = [
                np.isin(~tree.codes[tree.codes < 0], columns).all() for columns in holes.values()
            ]
            places = [j for j, hole in enumerate(holes) if fits[j] and name in (None, hole)]
            if not places:
                raise ValueError(
                    f"{label} suits none of the holes {brief(list(holes))}, by its name and its "
                    "features. Beside a template, a formula is a start for a hole."
                )
            for hole in places:
                found.setdefault((position, hole if name is None else -1), {})[hole] = tree
        return list(found.values())

    def _trees(self, encoding: Encoding) -> Iterator[tuple[int, str | None, str, Tree]]:
        """Over the table's columns. Each has its position, its hole, and what errors call it."""
        for position, item in enumerate(self.given):
            for hole, seed in item.items() if isinstance(item, Mapping) else [(None, item)]:
                label = f"initial_expressions[{position}]"
                text = str(seed)
                try:
                    if isinstance(seed, str):
                        seed = read_seed(seed, self.names, self.is_named, self.primitives, encoding)
                    tree = Tree(*seed._postfix(self.names, self.primitives, encoding.categories))
                except ValueError as error:
                    raise ValueError(f"{label} cannot be read. {error}") from error
                # The search finds for itself which constants go by label.
                is_kept = np.ones(tree.size, bool)
                for first, last in lookup_spans(tree.codes):
                    is_kept[first] = False
                    is_kept[first + 2 : last + 1] = False
                yield (
                    position,
                    hole,
                    f"{label}, {brief(text)},",
                    Tree(*(a[is_kept] for a in tree)),
                )


def _tests_in(tree: Tree) -> Iterator[slice]:
    for node in np.flatnonzero(np.isin(tree.codes, (op.IN, op.IS_MISSING))):
        yield slice(np.flatnonzero(tree.codes[:node] < 0)[-1], node + 1)


def _test_of(test: Tree) -> tuple[int, frozenset[float]]:
    """Its feature and its labels, of which a test for a gap has none."""
    return ~int(test.codes[0]), frozenset(test.consts[test.codes == op.LABEL].tolist())


def _columns_of_tests(encoding: Encoding) -> dict[tuple[int, frozenset[float]], int]:
    places = np.flatnonzero(~encoding.are_lookups)[encoding.n_features :]
    return {_test_of(encoding.columns[j]): j for j in places.tolist()}


def _in_columns(tree: Tree, encoding: Encoding, label: str) -> Tree:
    """With the search's own columns for its tests and its filled gaps."""
    columns = _columns_of_tests(encoding)
    codes = tree.codes.copy()
    is_kept = (tree.codes != op.FILL) & (np.roll(tree.codes, -1) != op.FILL)
    for nodes in _tests_in(tree):
        if (test := _test_of(Tree(*(array[nodes] for array in tree)))) not in columns:
            raise ValueError(f"{label} has a test that the last fit lacked. Set warm_start=False.")
        codes[nodes.start] = ~columns[test]
        is_kept[nodes.start + 1 : nodes.stop] = False
    return Tree(codes[is_kept], tree.consts[is_kept])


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
    models = rules.packed(search.skeletons_of(tree))
    if not (allowed := models.total(rules.faults(models.terms)) == 0).any():
        return "has a term with features that interaction_cst keeps apart, or a misplaced test"
    if not (
        allowed := allowed & np.isfinite(DescriptionLength(rules).costs(models)).all(axis=1)
    ).any():
        return "does not agree with X_units. Write a number wherever a unit has to change"
    if not (allowed & rules.admit(models)).any():
        return f"has more than the {rules.max_size} nodes that max_size leaves, with its weights"
    if not rules.is_monotonic(tree):
        return "cannot be shown to keep monotonic_cst"
    return None
