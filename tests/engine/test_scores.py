from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skgp import Primitive, StandardGPRegressor, measures
from skgp import _operators as op
from skgp._engine.neighbourhood import Neighbourhood
from skgp._engine.objective import Objective
from skgp._engine.population import GBC, INTERCEPT, SLOPE, VARIANCE
from skgp._engine.rows import Rows
from skgp._engine.trees import Tree, Trees
from tests.engine import reference as ref
from tests.methods.watching import small, started

LOSSES = ["rmse", "mae", "canberra"]


def least_squares(outputs, rows):
    """The predictions of the best line through the outputs."""
    varies = np.ptp(outputs) > 1e-11 * np.abs(outputs).max()
    design = np.column_stack([np.ones(len(rows)), varies * (outputs - outputs.mean())])
    roots = np.sqrt(rows.weights)
    return design @ np.linalg.lstsq(design * roots[:, None], rows.y * roots)[0]


def predictions(trees, rows, scaling, limits=None):
    outputs = [ref.evaluate(tree, rows.X) for tree in trees]
    outputs = [least_squares(row, rows) for row in outputs] if scaling else outputs
    return np.clip(outputs, *(limits or (-np.inf, np.inf)))


@pytest.mark.parametrize(("n_rows", "n_trees"), [(7, 40), (300, 40), (4500, 10)])
@pytest.mark.parametrize("clip", [False, True])
@pytest.mark.parametrize("scaling", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_weighted_losses_with_scaling_and_clipping(loss, scaling, clip, n_rows, n_trees):
    rows, trees = ref.random_rows(n_rows), ref.random_trees(n_trees)
    limits = (0.5, 4.0) if clip else None
    y_preds = predictions(trees, rows, scaling, limits)
    expected = [ref.loss_of(loss, rows.y, y_pred, rows.weights) for y_pred in y_preds]
    scored = ref.score(trees, rows, loss=loss, scaling=scaling, limits=limits)
    assert_allclose(scored.loss, expected, rtol=1e-7)
    assert_array_equal(scored.fitness, scored.loss)

    # A user's loss also tries a line of its own.
    n_own = n_trees // 4
    trees = trees.between(n_trees - n_own, n_trees)
    own = ref.score(trees, rows, loss=partial(ref.loss_of, loss), scaling=scaling, limits=limits)
    y_preds = predictions(own.formulas(scaling), rows, False, limits)
    assert_allclose(own.loss, [ref.loss_of(loss, rows.y, p, rows.weights) for p in y_preds], 1e-7)
    assert (own.loss <= scored.loss[-n_own:] * (1 + 1e-7)).all()


@pytest.mark.parametrize("n_rows", [300, 9000])
def test_the_scaled_formula_is_the_least_squares_line(n_rows):
    rows, trees = ref.random_rows(n_rows), ref.random_trees(60)
    scored = ref.score(trees, rows, scaling=True)
    formulas = scored.formulas(scaled=True)
    assert_allclose(predictions(formulas, rows, False), predictions(trees, rows, True), atol=1e-7)
    assert_array_equal(formulas.sizes, scored.formula_sizes(scaled=True))


@pytest.mark.parametrize("scaling", [False, True])
def test_a_whole_weight_is_a_repeated_row(scaling):
    plain, trees = ref.random_rows(60), ref.random_trees(40)
    counts = np.random.default_rng(0).integers(1, 5, 60)
    weighted = Rows(plain.X, plain.y, counts.astype(float))
    repeated = Rows(plain.X.repeat(counts, axis=0), plain.y.repeat(counts))
    first, second = (ref.score(trees, r, scaling=scaling) for r in (weighted, repeated))
    assert_allclose(first.loss, second.loss, rtol=1e-9)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (0, 1e25), (0, 1e-25), (0, 1e200), (1e9, 1)])
@pytest.mark.parametrize("n_rows", [100, 9000])
def test_an_exact_line_is_found_at_any_scale(offset, scale, n_rows):
    X = ref.random_rows(n_rows).X
    rows = Rows(X, offset + scale * X[:, 0] * X[:, 1])
    scored = ref.score(ref.parse("x0 * x1", "x0 * x1 + 1000000"), rows, scaling=True)
    assert_allclose(scored.scores[:, SLOPE], scale, rtol=1e-6)
    assert scored.loss[0] <= 1e-13 * scale + 4e-16 * offset
    assert scored.loss[1] <= 1e-9 * scale + 4e-16 * offset


def test_a_program_that_varies_only_by_rounding_is_the_mean():
    rows = ref.random_rows(100)
    scored = ref.score(ref.parse("3", "x1 / x1", "(x0 + 1) - x0"), rows, scaling=True)
    assert_array_equal(scored.scores[:, SLOPE], 0)
    assert_allclose(scored.scores[:, INTERCEPT], np.average(rows.y, weights=rows.weights))


@pytest.mark.parametrize("limits", [None, (0.0, 1.0)])
@pytest.mark.parametrize("scaling", [False, True])
@pytest.mark.parametrize("loss", [*LOSSES, lambda y, y_pred, weights: 0.0])
def test_an_overflow_ranks_last(loss, scaling, limits):
    trees = ref.parse("exp(exp(x2))", "sin(exp(exp(x2)))", "exp(1000)", "x0")
    scored = ref.score(trees, ref.random_rows(99), loss=loss, scaling=scaling, limits=limits)
    assert list(scored.loss[:3]) == list(scored.fitness[:3]) == [np.inf] * 3
    assert np.isfinite(scored.loss[3])


def test_canberra_takes_zero_over_zero_as_zero():
    rows = Rows(np.array([[0.0], [1.0]]), np.array([0.0, 3.0]))
    assert ref.score(ref.parse("x0"), rows, loss="canberra").loss[0] == 0.25


@pytest.mark.parametrize("scaling", [False, True])
def test_the_variance_objective_is_that_of_the_errors_before_scaling(scaling):
    rows, trees = ref.random_rows(5000), ref.random_trees(40)
    errors = predictions(trees, rows, scaling=False) - rows.y
    expected = [np.cov(row, aweights=rows.weights, ddof=0) / rows.unit**2 for row in errors]
    found = ref.score(trees, rows, scaling=scaling).scores[:, VARIANCE]
    assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize("n_rows", [45, 601])
@pytest.mark.parametrize("delta", ["auto", 0.2])
@pytest.mark.parametrize(("scaling", "limits"), [(False, None), (True, None), (True, (0.5, 4.0))])
def test_compiled_weighted_fitness_and_gbc_are_those_of_the_measures(
    scaling, limits, delta, n_rows
):
    rows, trees = ref.random_rows(n_rows, weighted=False), ref.random_trees(13, depths=(1, 3))
    graph, X, y = Neighbourhood(rows, delta, 0.07, True), rows.X, rows.y
    scored = ref.score(trees, rows, scaling=scaling, limits=limits, graph=graph)
    settings = {"delta": delta, "epsilon": 0.07}
    for i, y_pred in enumerate(predictions(trees, rows, scaling, limits)):
        total = measures.weighted_fitness(X, y, y_pred, **settings)
        gbc = measures.graph_based_complexity(X, y_pred, y_range=np.ptp(y), **settings)
        assert scored.fitness[i] == pytest.approx(np.sqrt(total / n_rows))
        assert scored.scores[i, GBC] == pytest.approx(gbc)
        assert scored.loss[i] == pytest.approx(ref.loss_of("rmse", y, y_pred, None))


def test_the_worked_case_of_the_weighted_fitness():
    rows = Rows(np.array([[0.0], [1], [2], [3], [10]]), np.array([0.0, 2, 2, 6, 10]))
    objective = Objective(rows, graph=Neighbourhood(rows, 0.15, 0.05, True))
    _, fitness, *_, gbc = objective.judge(np.array([[0, 2, 5, 5.2, 10]]))[0]
    assert (5 * fitness**2, gbc) == pytest.approx((5.14, 2 / 3))


@pytest.mark.parametrize("loss", ["mae", "canberra"])
def test_the_weighted_fitness_weights_any_loss_of_rows(loss):
    rows, trees = ref.random_rows(70), ref.random_trees(11)
    distances = np.linalg.norm(rows.X[:, None] - rows.X, axis=2)
    close, expected = (distances > 0) & (distances < 0.2 * distances.max()), []
    formulas = ref.score(trees, rows, scaling=True).formulas(scaled=True)
    for y_pred in predictions(formulas, rows, scaling=False):
        far = np.abs(y_pred[:, None] - y_pred) >= 0.05 * np.ptp(rows.y)
        weights = rows.weights / (1 + (close & far).sum(axis=1))
        expected.append(ref.loss_of(loss, rows.y, y_pred, weights) * weights.sum())
    graph = Neighbourhood(rows, 0.2, 0.05, True)
    for form in loss, partial(ref.loss_of, loss):
        assert_allclose(ref.score(formulas, rows, form, graph=graph).fitness, expected, rtol=1e-8)


def test_a_graph_alone_leaves_the_fitness_plain():
    rows = ref.random_rows(70)
    scored = ref.score(ref.random_trees(11), rows, graph=Neighbourhood(rows, "auto", 0.05, False))
    assert_array_equal(scored.fitness, scored.loss)


@pytest.mark.parametrize("guard", [False, True])
@pytest.mark.parametrize("scaling", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_primitive_scores_as_the_built_in_that_it_copies(loss, scaling, guard):
    plus = Primitive("plus", np.add, 2, interval=lambda a, b: (a[0] + b[0], a[1] + b[1]))
    rows, trees = ref.random_rows(300), ref.random_trees(100, (*ref.EXACT, "add", "add"))
    codes = np.where(trees.codes == op.ADD, op.primitive_code(0, 2), trees.codes)
    renamed = Trees(codes, trees.consts, trees.offsets)
    settings = {"loss": loss, "scaling": scaling, "guard": guard}
    slow = ref.score(renamed, rows, primitives=(plus,), **settings)
    assert_allclose(slow.scores, ref.score(trees, rows, **settings).scores, rtol=1e-9)


def test_without_an_interval_the_guard_takes_a_primitives_range_on_the_rows():
    primitives = (Primitive("same", lambda a: a, 1), Primitive("pick", lambda a, b, c: c, 3))
    trees = ref.parse("1 / same(x0)", "1 / pick(x0, x0, x1)", primitives=primitives)
    rows = ref.random_rows(30)
    outputs = ref.outputs(trees, rows, guard=True, primitives=primitives)
    assert np.isnan(outputs[0]).all()
    assert_array_equal(outputs[1], 1 / rows.X[:, 1])


def test_spending_stops_at_the_budget():
    search = started(small(StandardGPRegressor, population_size=10, max_evaluations=35))
    trees = ref.random_trees(20)
    assert [len(search.spend_on(trees)) for _ in range(3)] == [20, 5, 0]
    assert len(search.score(trees)) == 20
    assert search.budget.evaluations == 35


def test_an_unknown_code_is_an_error():
    unused = min(set(range(1, op.FIRST_PRIMITIVE)) - set(op.OPERATORS))
    trees = Trees.compose(ref.parse("x0"), unused)
    with pytest.raises(ValueError, match="no operator"):
        ref.score(trees, ref.random_rows(5))
    with pytest.raises(ValueError, match=f"No operator has the code {unused}"):
        Trees.from_arrays(trees.to_arrays())


def test_clipping_is_written_into_the_formula():
    X, tree = ref.random_rows(50).X, ref.parse("x0 * x2")[0]
    assert_array_equal(ref.evaluate(tree.clipped((-1, 2)), X), np.clip(X[:, 0] * X[:, 2], -1, 2))
    assert Tree.node(op.CONST, 1.0).clipped((-1, 2)).size == 1
