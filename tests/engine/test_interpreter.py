from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skgp import _operators as op
from skgp._engine import rows as layout
from skgp._engine.programs import SEGMENT_BLOCKS, Engine
from skgp._engine.rows import BLOCK_ROWS, Rows
from skgp._engine.trees import Tree, Trees
from tests.engine import reference as ref

SEGMENT_ROWS = SEGMENT_BLOCKS * BLOCK_ROWS
BORDERS = [1, 2, *(n + step for n in (8, BLOCK_ROWS, SEGMENT_ROWS) for step in (-1, 0, 1))]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 5e-324, 2e-308, 1.7e308, -1.7e308, np.inf, -np.inf, np.nan]


def applied(name, *arguments):
    X = np.column_stack(arguments)
    leaves = [Tree.node(~j) for j in range(len(arguments))]
    trees = Trees.pack([Tree.joined(*leaves, Tree.node(op.CODES[name]))])
    return ref.outputs(trees, Rows(X, np.zeros(len(X))))[0]


def test_the_reference_knows_every_operator():
    assert set(ref.OPERATORS) == set(op.CODES)


@pytest.mark.parametrize("n_rows", [*BORDERS, 2 * SEGMENT_ROWS + 77])
def test_exact_operators_give_numpys_bits(n_rows):
    rows, trees = ref.random_rows(n_rows), ref.random_trees(80, ref.EXACT, seed=n_rows)
    assert_array_equal(ref.outputs(trees, rows), [ref.evaluate(t, rows.X) for t in trees])


@pytest.mark.parametrize("n_rows", [5, BLOCK_ROWS + 1, SEGMENT_ROWS + 1])
def test_every_node_is_numpys_operator_on_its_arguments(n_rows):
    """Node by node, since a whole tree can magnify one rounding without limit."""
    rows, trees = ref.random_rows(n_rows), ref.random_trees(150, list(op.CODES), seed=n_rows)
    nodes = list(dict.fromkeys(node for t in trees for node in ref.subtrees(ref.nested(t))))
    outputs = ref.outputs(Trees.pack([ref.flat(node) for node in nodes]), rows)
    values = dict(zip(nodes, outputs, strict=True))
    functions = [node for node in nodes if node[2:]]
    assert {node[0] for node in functions} == set(op.CODES.values())
    for code, const, *children in functions:
        expected = ref.OPERATORS[ref.NAMES[code]](*(values[child] for child in children))
        ulps = ref.allowed_ulps(ref.NAMES[code], expected)
        ref.assert_within_ulps(values[code, const, *children], expected, ulps)
    # Here no subtree is an output as well, so their slots are reused.
    assert_array_equal(ref.outputs(trees, rows), [values[ref.nested(t)] for t in trees])


@pytest.mark.parametrize("name", ["exp", "log", "sin", "cos", "tanh", "logistic"])
def test_vector_functions_are_within_4_ulp_over_their_whole_range(name):
    rng = np.random.default_rng(0)
    quarter_turns = np.pi / 2 * np.r_[0:2000, np.round(2 ** rng.uniform(10, 45, 5000))]
    edges = np.r_[quarter_turns, 2.0 ** np.arange(-1074, 1024), 709.782712893384, 745.1332191019411]
    x = np.r_[
        rng.integers(0, 2047 << 52, 50_000).view(np.float64),
        2 ** rng.uniform(-60, 60, 50_000),
        rng.uniform(0, 3, 50_000),
        rng.uniform(0, 40, 50_000),
        rng.uniform(0, 760, 50_000),
        1 + rng.normal(0, 1e-8, 1000),
        edges,
        np.nextafter(edges, 0),
        np.nextafter(edges, np.inf),
        SPECIAL,
    ]
    x = np.r_[x, -x]
    ref.assert_within_ulps(applied(name, x), ref.OPERATORS[name](x), 4)


@pytest.mark.parametrize("name", op.CODES)
def test_operators_agree_with_numpy_on_zero_infinity_and_nan(name):
    grids = np.meshgrid(*[[*SPECIAL, 0.5, -2.0]] * op.arity(op.CODES[name]))
    arguments = [grid.ravel() for grid in grids]
    expected = ref.OPERATORS[name](*arguments)
    ref.assert_within_ulps(applied(name, *arguments), expected, ref.allowed_ulps(name, expected))


def test_the_error_of_pow_grows_only_as_the_logarithm_of_its_result():
    rng = np.random.default_rng(0)
    a = rng.choice([-1, 1], 100_000) * np.exp(
        rng.normal(size=100_000) * np.logspace(-9, 2, 100_000)
    )
    b = rng.uniform(-1, 1, len(a)) * rng.choice([1, 10, 700], len(a)) / np.log(np.abs(a))
    expected = np.abs(a) ** b
    ref.assert_within_ulps(applied("pow", a, b), expected, ref.allowed_ulps("pow", expected))


def test_no_threshold_hides_a_small_denominator():
    assert list(applied("div", [6e-300, 5.0], [2e-300, 0.0])) == [pytest.approx(3), 1]


@pytest.mark.parametrize("name", ["sin", "exp", "log", "tanh", "pow"])
def test_a_row_does_not_depend_on_its_neighbours(name):
    x = np.random.default_rng(0).choice([0.3, -7.0, 1e15, np.nan, 1e300, 0.0, 700.0], 300)
    arity = op.arity(op.CODES[name])
    assert_array_equal(applied(name, *[x] * arity)[::-1], applied(name, *[x[::-1]] * arity))


@pytest.mark.parametrize("leaning", ["left", "right"])
def test_a_chain_of_5000_nodes(leaning):
    rows, n = ref.random_rows(20), 5000
    terms = [ref.parse(f"x{j} * {j + 2}")[0] for j in range(3)]
    parts, add = [terms[i % 3] for i in range(n)], Tree.node(op.ADD)
    if leaning == "left":
        chain = Tree.joined(parts[0], *(Tree.joined(part, add) for part in parts[1:]))
    else:
        chain = Tree.joined(*parts, *[add] * (n - 1))
    expected = rows.X @ (np.bincount(np.arange(n) % 3) * [2, 3, 4])
    found = ref.outputs(Trees.pack([chain]), rows, guard=True)[0]
    assert found == pytest.approx(expected, rel=1e-9)


def test_constants_that_differ_in_one_bit_are_not_shared():
    values = np.array([1.0, np.nextafter(1, 2), -1.0, 2.0, 1.0, 5e-324, 0.0])
    outputs = ref.outputs(Trees.compose(values), ref.random_rows(3))
    assert_array_equal(outputs[:, -1], values)


@pytest.mark.parametrize("loss", ["rmse", "canberra"])
@pytest.mark.parametrize("scaling", [False, True])
@pytest.mark.parametrize("n_rows", [50, 3 * SEGMENT_ROWS + 5])
def test_a_score_depends_on_neither_batch_nor_threads(n_rows, scaling, loss):
    rows, trees = ref.random_rows(n_rows), ref.random_trees(300, list(op.CODES))
    settings = {"scaling": scaling, "guard": scaling, "loss": loss}
    score = partial(ref.score, rows=rows, **settings)
    scores, order = score(trees).scores, np.random.default_rng(0).permutation(300)
    assert np.isfinite(scores).all(axis=1).mean() > 0.3
    assert_array_equal(score(trees.take(order)).scores, scores[order])
    assert_array_equal(ref.score(trees, rows, n_threads=2, **settings).scores, scores)
    for i in order[:20]:
        assert_array_equal(score(trees.between(i, i + 1)).scores[0], scores[i])


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("n_rows", [5, 4097, 9001])
def test_a_table_laid_out_piece_by_piece_gives_the_same_bits(n_rows, order, monkeypatch):
    kept, trees = ref.random_rows(n_rows), ref.random_trees(20)
    expected = Engine().outputs(trees, kept), ref.score(trees, kept, scaling=True).scores
    monkeypatch.setattr(layout, "_MAX_COPIED_VALUES", 0)
    rows = ref.random_rows(n_rows)
    rows.X = np.array(rows.X, order=order)
    assert_array_equal(Engine(n_threads=2).outputs(trees, rows), expected[0])
    assert_array_equal(ref.score(trees, rows, scaling=True).scores, expected[1])
    assert "features" not in vars(rows)
    assert_array_equal(rows.box.T, [kept.X.min(axis=0), kept.X.max(axis=0)])
