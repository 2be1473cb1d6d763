import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skgp import ParsimonyGPRegressor
from tests.engine.reference import evaluate
from tests.methods.watching import keys, make_data, rmse, small, watch


@pytest.mark.parametrize(
    "parameters", [{}, {"weighted_fitness": True, "clip": True, "optimize_constants": True}]
)
def test_the_search_never_sees_the_validation_rows(parameters):
    (X, y), model = make_data(), small(ParsimonyGPRegressor, **parameters)

    def look(strategy):
        return keys(strategy.population), strategy.population.scores.tolist()

    clean = watch(model, look, X, y)
    held_out, losses = model.validation_indices_, model.history_["validation_loss"]
    assert len(set(held_out)) == 20
    X[held_out], y[held_out] = -7 * X[held_out], 1000.0
    assert watch(model, look, X, y) == clean
    assert (model.history_["validation_loss"] > 10 * losses).all()


def test_the_model_has_the_lowest_validation_loss_on_any_generations_front():
    (X, y), (X_val, y_val) = make_data(12), make_data(50, seed=1)
    model = small(ParsimonyGPRegressor, generations=30)
    model.fit = lambda *data: type(model).fit(model, *data, X_val=X_val, y_val=y_val)
    best, curve = (np.inf, np.inf), []
    for population in watch(model, lambda strategy: strategy.population, X, y):
        formulas, losses = population.formulas(scaled=True), population.loss
        points = list(zip(formulas.sizes, losses, strict=True))
        for i, (size, loss) in enumerate(points):
            rivals = (formulas.sizes <= size) & (losses <= loss)
            if loss < np.inf and all(points[j] == (size, loss) for j in np.flatnonzero(rivals)):
                best = min(best, (rmse(y_val, evaluate(formulas[i], X_val)), size))
        curve.append(best[0])
    assert model.history_["validation_loss"] == pytest.approx(curve)
    assert rmse(y_val, model.predict(X_val)) == pytest.approx(best[0])
    assert rmse(y, model.predict(X)) > 1.01 * model.population_.losses.min()
    assert_array_equal(model.validation_indices_, [])


def test_a_tie_on_the_validation_rows_goes_to_the_smaller():
    X = np.array([[1.0, 1.0], [2.0, 1.0], [3.0, 2.0]])
    seeds = {"initial_expressions": ["x0 + x1", "x0"], "population_size": 2}
    model = small(ParsimonyGPRegressor, generations=0, linear_scaling=False, **seeds)
    model.fit(X, X.sum(axis=1) + 0.1, X_val=[[5.0, 0.0]], y_val=[4.0])
    assert str(model.expression_) == "x0"


def test_it_refuses_to_run_without_validation_rows():
    with pytest.raises(ValueError, match="validation_fraction"):
        small(ParsimonyGPRegressor, validation_fraction=None).fit(*make_data())
