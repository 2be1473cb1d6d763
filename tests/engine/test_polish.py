from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.optimize import minimize

from skgp import StandardGPRegressor
from skgp import _operators as op
from skgp._engine.budget import Budget
from skgp._engine.neighbourhood import Neighbourhood
from skgp._engine.objective import Objective
from skgp._engine.polish import polish
from skgp._engine.programs import Engine
from skgp._engine.rows import Rows
from skgp._engine.trees import Trees
from skgp._losses import make_loss
from tests.engine import reference as ref

START = "1.5 * exp(0.3 * x1) + 0.5"


def pinball(y_true, y_pred, sample_weight):
    errors = y_true - y_pred
    return np.average(np.maximum(0.8 * errors, -0.2 * errors), weights=sample_weight)


def polished(tree, rows, loss="rmse"):
    return polish(tree, Engine(), Objective(rows, make_loss(loss)))


def constants(tree):
    return tree.consts[tree.codes == op.CONST]


@pytest.mark.parametrize("scale", [1e-25, 1.0, 1e25])
@pytest.mark.parametrize("loss", ["rmse", "mae", "canberra", pinball])
def test_the_constants_of_an_exact_law_are_found(loss, scale):
    X = ref.random_rows(100).X
    rows = Rows(X, scale * (2 * np.exp(0.7 * X[:, 1]) + 1))
    start = ref.parse(f"{1.5 * scale} * exp(0.3 * x1) + {0.5 * scale}")[0]
    found = constants(polished(start, rows, loss=loss))
    assert found / [scale, 1, scale] == pytest.approx([2, 0.7, 1], rel=1e-5)


@pytest.mark.parametrize("loss", ["rmse", "mae", "canberra", pinball])
def test_polishing_reaches_the_optimum_of_the_chosen_loss_and_weights(loss):
    plain, rng = ref.random_rows(200), np.random.default_rng(0)
    x = plain.X[:, 1]
    rows = Rows(plain.X, 2 * np.exp(0.7 * x) + rng.exponential(1, 200) ** 2, plain.weights)
    of = loss if callable(loss) else partial(ref.loss_of, loss)

    def objective(c):
        return of(rows.y, c[0] * np.exp(c[1] * x) + c[2], rows.weights)

    optimum = minimize(objective, [2, 0.7, 1], method="Nelder-Mead", tol=1e-9).fun
    found = constants(polished(ref.parse(START)[0], rows, loss=loss))
    assert objective(found) <= 1.005 * optimum


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("loss", ["rmse", "mae", "canberra"])
def test_polishing_keeps_the_shape_and_the_guard_and_never_harms(loss, weighted):
    rows, trees = ref.random_rows(40), ref.random_trees(40, list(op.CODES), depths=(2, 4))
    graph = Neighbourhood(rows, "auto", 0.05, True) if weighted else None
    engine, objective = Engine(box=rows.box), Objective(rows, make_loss(loss), graph=graph)
    found = Trees.pack([polish(tree, engine, objective) for tree in trees])
    before, after = (objective.score(engine, group).fitness for group in (trees, found))
    assert_array_equal(found.codes, trees.codes)
    assert (after <= before).all()
    assert (after < before).any()


def test_steps_from_a_sample_of_a_long_table_still_find_the_law(monkeypatch):
    monkeypatch.setattr("skgp._engine.polish._MAX_DERIVATIVES", 100)
    X = ref.random_rows(500).X
    found = polished(ref.parse(START)[0], Rows(X, 2 * np.exp(0.7 * X[:, 1]) + 1))
    assert constants(found) == pytest.approx([2, 0.7, 1])


def test_polishing_stops_at_the_deadline():
    start = ref.parse(START)[0]
    assert polish(
        start, Engine(), Objective(ref.random_rows(40)), Budget(max_time=0).check_time
    ).equals(start)


@pytest.mark.parametrize("clip", [False, True])
def test_optimize_constants_polishes_the_reported_models_and_not_the_search(clip):
    X = ref.random_rows(60).X
    y = 2 * np.exp(0.7 * X[:, 1]) + 1
    settings = {"population_size": 20, "generations": 1, "initial_expressions": ["exp(0.6 * x1)"]}
    plain, polished = (
        StandardGPRegressor(optimize_constants=flag, clip=clip, random_state=0, **settings).fit(
            X, y
        )
        for flag in (False, True)
    )
    assert_array_equal(polished.history_["best_loss"], plain.history_["best_loss"])
    assert polished.pareto_front_[-1].loss < 1e-6 < 1e-3 < plain.pareto_front_[-1].loss
    assert polished.predict(X) == pytest.approx(y)
