from collections import Counter

import numpy as np
import pytest

from skgp import Primitive, StandardGPRegressor
from skgp import _operators as op
from skgp._engine.trees import Trees
from skgp._engine.variation import CLASSIC_MUTATIONS, SPLICES
from skgp._kernels.breeding import Variation
from tests.engine import reference as ref

MIXED = ("add", "mul", "sin", "exp", Primitive("three", max, 3), Primitive("seven", max, 7))
KINDS = ["crossover", *CLASSIC_MUTATIONS, "hoist", "shrink", "size_fair", "one_point"]


def children(trees, kind, source=None, p_reproduction=0.0, max_depth=17, max_size=500):
    """Each tree is a parent, and the one before it is its donor."""
    source, parents = source or ref.breeder(seed=1), np.arange(len(trees))
    chances = p_reproduction, float(kind != "crossover"), CLASSIC_MUTATIONS.get(kind, 0)
    variation = Variation(*chances, 2, source.size_bound(2, max_size), max_depth, max_size)
    donors = np.roll(parents, 1)
    made, made_by = source.children(trees, parents, donors, variation, SPLICES.get(kind))
    return made, made_by.nonzero()[0]


def families(kind):
    trees = ref.random_trees(300, depths=(1, 3))
    nodes, (made, changed) = [ref.nested(tree) for tree in trees], children(trees, kind)
    assert len(changed) > 100
    return [(nodes[i], nodes[i - 1], ref.nested(t)) for i, t in zip(changed, made, strict=True)]


def grafts(parent, child):
    """The subtrees of the child that alone could account for its difference from the parent."""
    yield child
    if parent[:2] == child[:2]:
        differing = [(a, b) for a, b in zip(parent[2:], child[2:], strict=True) if a != b]
        if len(differing) == 1:
            yield from grafts(*differing[0])


def places(node, path=()):
    yield path, node
    for i in range(2, len(node)):
        yield from places(node[i], (*path, i))


def put(node, path, new):
    if not path:
        return new
    return (*node[: path[0]], put(node[path[0]], path[1:], new), *node[path[0] + 1 :])


def assert_valid(trees, source, max_depth, max_size):
    for tree in trees:
        assert max(ref.leaf_depths(ref.nested(tree))) <= max_depth
    assert trees.sizes.max(initial=0) <= max_size
    assert set(trees.codes) <= {*source.alphabet.functions, op.CONST, *~np.arange(ref.N_FEATURES)}
    assert not trees.consts[trees.codes != op.CONST].any()
    assert (np.abs(trees.consts) <= 2).all()


@pytest.mark.parametrize("functions", [ref.ARITHMETIC, MIXED, ("sin",)], ids=len)
@pytest.mark.parametrize("method", ["full", "grow", "half_and_half"])
@pytest.mark.parametrize("max_size", [1, 2, 12, 150])
def test_initial_trees_are_valid_and_within_the_limits(functions, method, max_size):
    source = ref.breeder(functions)
    trees = source.ramped(60, method, (0, 5), max_size)
    assert len(trees) == 60
    assert_valid(trees, source, 5, max_size)


def test_ramped_half_and_half():
    def shapes(method):
        return [
            ref.leaf_depths(ref.nested(t)) for t in ref.breeder().ramped(200, method, (2, 6), 999)
        ]

    def full(depths):
        return Counter(max(d) for d in depths if min(d) == max(d))

    assert full(shapes("full")) == dict.fromkeys(range(2, 7), 40)
    assert all(20 <= full(shapes("half_and_half"))[depth] < 40 for depth in range(3, 7))
    assert full(shapes("grow"))[6] == 0
    assert min(map(min, shapes("grow"))) == 1


@pytest.mark.parametrize("n_features", [1, 600])
def test_chances_of_a_function_and_of_a_constant_ignore_the_number_of_features(n_features):
    depths = np.ones(8000, np.int64)
    trees = ref.breeder(n_features=n_features).random_trees(0 * depths, depths)
    leaves = trees.codes[trees.codes <= op.CONST]
    assert (trees.sizes > 1).mean() == pytest.approx(0.5, abs=0.02)
    assert (leaves == op.CONST).mean() == pytest.approx(0.25, abs=0.02)
    assert set(~leaves[leaves < 0]) == set(range(n_features))


def test_no_constants_without_a_range():
    assert op.CONST not in ref.breeder(const_range=None).ramped(100, "full", (2, 4), 99).codes


@pytest.mark.parametrize("functions", [ref.ARITHMETIC, MIXED, ("sin",)], ids=len)
@pytest.mark.parametrize(("max_depth", "max_size"), [(0, 1), (3, 500), (17, 9), (6, 40)])
@pytest.mark.parametrize("kind", KINDS)
def test_children_stay_valid_and_within_the_limits(kind, max_depth, max_size, functions):
    source = ref.breeder(functions)
    trees = source.ramped(40, "half_and_half", (0, min(3, max_depth)), max_size)
    for _ in range(8):
        made, changed = children(trees, kind, source, 0.1, max_depth, max_size)
        assert_valid(made, source, max_depth, max_size)
        assert not any(tree.equals(trees[i]) for tree, i in zip(made, changed, strict=True))
        trees = Trees.concatenate([made, trees]).between(0, 40)


def test_a_child_may_reach_the_limits_exactly():
    made, _ = children(ref.random_trees(500, depths=(2, 3)), "crossover", max_depth=4, max_size=17)
    assert made.sizes.max() == 17
    assert max(max(ref.leaf_depths(ref.nested(tree))) for tree in made) == 4


def test_crossover_grafts_a_subtree_of_the_donor():
    for parent, donor, child in families("crossover"):
        assert set(grafts(parent, child)) & set(ref.subtrees(donor))


def test_subtree_mutation_grafts_a_shallow_tree():
    depths = [
        min(max(ref.leaf_depths(graft)) for graft in grafts(parent, child))
        for parent, _, child in families("subtree")
    ]
    assert set(depths) == {0, 1, 2}


def test_point_mutation_changes_one_node():
    for parent, _, child in families("point"):
        old, new = ref.flat(parent), ref.flat(child)
        assert ref.leaf_depths(parent) == ref.leaf_depths(child)
        assert ((old.codes != new.codes) | (old.consts != new.consts)).sum() == 1


def test_swap_mutation_exchanges_two_disjoint_subtrees():
    for parent, _, child in families("swap"):
        assert any(
            put(put(parent, here, that), there, this) == child
            for here, this in places(parent)
            for there, that in places(parent)
            if here < there and there[: len(here)] != here
        )


def test_points_are_uniform_over_nodes():
    parent = ref.parse("(x0 + x0) * (x0 - x0)")[0]
    made, _ = children(Trees.pack([parent] * 7000), "point", ref.breeder(n_features=10**6))
    shares = (made.codes.reshape(-1, 7) != parent.codes).mean(axis=0)
    assert shares == pytest.approx(1 / 7, abs=0.02)


def test_a_parent_is_copied_with_p_reproduction():
    trees = Trees.pack([ref.parse("x0")[0]] * 4000)
    _, changed = children(trees, "point", ref.breeder(n_features=10**6), p_reproduction=0.3)
    assert len(changed) / 4000 == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize("p_reproduction", [0.5, 1.0])
def test_copies_are_not_evaluated(p_reproduction):
    calls, rows = [], ref.random_rows(20)

    def counting(y_true, y_pred, sample_weight):
        calls.append(1)
        return float(np.abs(y_true - y_pred).mean())

    model = StandardGPRegressor(
        population_size=100, generations=10, p_reproduction=p_reproduction, random_state=0
    )
    model.set_params(loss=counting, function_set=("add", "mul"), linear_scaling=False).fit(
        rows.X, rows.y
    )
    bred = model.n_evaluations_ - 100
    assert 0.7 * 990 * (1 - p_reproduction) <= bred <= 1.1 * 990 * (1 - p_reproduction)
    # The reported models are measured once more at the end.
    assert 0 <= len(calls) - model.n_evaluations_ <= len(model.pareto_front_) + 5


def test_hoist_puts_a_subtree_in_the_place_of_one_that_holds_it():
    for parent, _, child in families("hoist"):
        assert any(
            put(parent, path, inner) == child
            for path, node in places(parent)
            for inner in ref.subtrees(node)
        )


def test_shrink_puts_a_leaf_in_the_place_of_a_function():
    for parent, _, child in families("shrink"):
        leaves = [node for _, node in places(child) if len(node) == 2]
        inner = [path for path, node in places(parent) if len(node) > 2]
        assert any(put(parent, path, leaf) == child for path in inner for leaf in leaves)


def test_constant_mutation_moves_one_constant_by_a_tenth_of_it():
    trees = ref.random_trees(1500, depths=(2, 3))
    made, changed = children(trees, "constant")
    assert changed.tolist() == [i for i, tree in enumerate(trees) if op.CONST in tree.codes]
    parents = trees.take(changed)
    assert (made.codes == parents.codes).all()
    moved = made.consts != parents.consts
    assert (np.add.reduceat(moved, made.offsets[:-1]) == 1).all()
    steps = (made.consts - parents.consts)[moved] / np.abs(parents.consts[moved])
    assert (steps.mean(), steps.std()) == pytest.approx((0, 0.1), abs=0.015)


def test_one_point_crossover_swaps_at_a_place_that_both_trees_have():
    def common(a, b, path=()):
        yield path, b
        for i in range(2, len(a)) if len(a) == len(b) else ():
            yield from common(a[i], b[i], (*path, i))

    trees = ref.breeder(MIXED).ramped(300, "half_and_half", (1, 4), 60)
    nodes = [ref.nested(tree) for tree in trees]
    made, changed = children(trees, "one_point")
    assert len(changed) > 200
    for i, tree in zip(changed, made, strict=True):
        options = [put(nodes[i], *place) for place in common(nodes[i], nodes[i - 1])]
        assert ref.nested(tree) in options


def test_size_fair_crossover_bounds_the_graft_and_keeps_the_mean_size():
    def size(node):
        return len(list(places(node)))

    for parent, donor, child in families("size_fair"):
        assert any(
            put(parent, path, graft) == child and size(graft) <= 1 + 2 * size(node)
            for path, node in places(parent)
            for graft in ref.subtrees(donor)
        )
    # Small parents and large donors, under which subtree crossover adds several nodes.
    small, large = (ref.random_trees(3000, depths=(d, d)) for d in (3, 6))
    trees = Trees.concatenate([small, large]).take(np.arange(6000).reshape(2, -1).T.ravel())

    def growth(kind):
        made, changed = children(trees, kind)
        return (made.sizes - trees.sizes[changed])[changed % 2 == 0].mean()

    assert abs(growth("size_fair")) < 0.2 < 1 < growth("crossover")


@pytest.mark.parametrize("functions", [("sin",), ("add", "sin", "cos"), MIXED], ids=len)
@pytest.mark.parametrize("max_depth", [4, 9])
def test_the_depth_limit_turns_down_exactly_the_deeper_children(functions, max_depth):
    trees = ref.breeder(functions).ramped(200, "half_and_half", (max_depth - 3, max_depth), 99)
    free, changed = children(trees, "crossover", max_depth=999)
    fits = [max(ref.leaf_depths(ref.nested(tree))) <= max_depth for tree in free]
    assert children(trees, "crossover", max_depth=max_depth)[1].tolist() == changed[fits].tolist()
