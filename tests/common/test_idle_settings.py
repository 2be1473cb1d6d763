"""A parameter that another leaves without effect gets a warning, and one that acts gets none."""

import pytest

from skgp import NSGA2Regressor, StandardGPRegressor, SymbolicRegressor
from skgp.callbacks import GBC, GBLA, EarlyStopping
from tests.common.estimators import assert_same_run, every_estimator, make_data, small

pytestmark = pytest.mark.filterwarnings("error")
X, y = make_data()
GRAPH = {"gbc_delta": 0.4, "gbc_epsilon": 0.2, "gbc_range": "outputs"}


def idle(name):
    return pytest.warns(UserWarning, match=f"^{name}=.* has no effect here: it needs")


@every_estimator
def test_the_graph_and_the_quantile_need_their_switch(cls):
    for name, value in (GRAPH | {"quantile": 0.9}).items():
        if name in cls().get_params():
            with idle(name):
                small(cls, generations=0, **{name: value}).fit(X, y)


def test_whatever_uses_the_graph_takes_its_parameters():
    small(StandardGPRegressor, weighted_fitness=True, **GRAPH).fit(X, y)
    small(NSGA2Regressor, objectives=["gbc"], **GRAPH).fit(X, y)
    for measure in (GBC, GBLA):
        model = small(StandardGPRegressor, **GRAPH)
        model.set_params(callbacks=[measure()]).fit(X, y)
        with idle("gbc_delta"):
            model.set_params(callbacks=[measure(delta=0.3)]).fit(X, y)


@pytest.mark.parametrize(
    ("cls", "name", "value", "others"),
    [
        (SymbolicRegressor, "linear_scaling", False, {"fit_intercept": True}),
        (NSGA2Regressor, "lexicographic", True, {"crowded_selection": True}),
        (StandardGPRegressor, "mutation", "point", {"p_reproduction": 1.0}),
        (
            StandardGPRegressor,
            "optimize_constants",
            True,
            {"const_range": None, "linear_scaling": False},
        ),
        (
            StandardGPRegressor,
            "init_depth",
            (1, 2),
            {"population_size": 2, "initial_expressions": ["x0", "x1*x2"]},
        ),
    ],
)
def test_what_is_called_idle_is_so(cls, name, value, others):
    with idle(name):
        model = small(cls, **others, **{name: value}).fit(X, y)
    assert_same_run(model, small(cls, **others).fit(X, y))


def test_validation_rows_and_early_stopping_take_the_place_of_a_parameter():
    with idle("validation_fraction"):
        small(StandardGPRegressor, validation_fraction=0.2).fit(X, y, X_val=X, y_val=y)
    model = small(SymbolicRegressor, generations=0, model_selection="best")
    with idle("model_selection"):
        model.set_params(callbacks=[EarlyStopping("best_loss")]).fit(X, y)
    model.set_params(callbacks=[EarlyStopping("best_loss", restore_best=False)]).fit(X, y)


@pytest.mark.parametrize(
    ("cls", "name", "value"),
    [
        (StandardGPRegressor, "random_state", 7),
        (StandardGPRegressor, "init_depth", (1, 2)),
        (StandardGPRegressor, "initial_expressions", ["x0"]),
        (SymbolicRegressor, "categorical_features", [0]),
    ],
)
def test_a_warm_start_cannot_change_how_the_run_began(cls, name, value):
    model = small(cls, generations=0, warm_start=True).fit(X, y).set_params(**{name: value})
    with idle(name):
        model.fit(X, y)
    model.set_params(warm_start=False).fit(X, y).set_params(warm_start=True).fit(X, y)
