"""What the regressors' common tests ask, of the estimators that are not regressors."""

import pickle
import signal
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier

from skgp.callbacks import Bloat, EarlyStopping, Entropy, FitnessHistogram, Overfitting
from tests.common.estimators import ESTIMATORS, REGRESSORS, After, make_data, small
from tests.common.test_hard_data import NAMES, bad_inputs
from tests.common.test_stored import modules_named_in

pytestmark = pytest.mark.filterwarnings("error")
X, numbers = make_data()
TARGETS = {"number": numbers, "two": numbers > 3, "three": np.digitize(numbers, [2, 5])}
CASES = [
    pytest.param((cls, target), id=f"{cls.__name__}-{name}")
    for cls in ESTIMATORS
    for name, target in TARGETS.items()
    if cls not in REGRESSORS and (name == "number") != is_classifier(cls())
]


@pytest.fixture(params=CASES)
def task(request):
    cls, y = request.param
    return small(cls, generations=1), y


def outputs(model, X):
    return model.decision_function(X) if is_classifier(model) else model.transform(X)


def assert_same(one, other):
    assert one.pareto_front_ == other.pareto_front_
    assert_array_equal(one.history_["best_loss"], other.history_["best_loss"])
    assert_array_equal(outputs(one, X), outputs(other, X))


@pytest.mark.slow
def test_a_pickle_names_public_classes_and_resumes_as_one_run(task):
    model, y = task
    stored = pickle.dumps(clone(model).set_params(warm_start=True).fit(X, y))
    assert {name for name in modules_named_in(stored) if "numpy" not in name} == {"skgp"}
    resumed = pickle.loads(stored).set_params(generations=3, n_jobs=2).fit(X, y)
    assert_same(resumed, model.set_params(generations=3).fit(X, y))
    resumed._checkpoint |= {"version": 0, "strategy": {"unknown": 1}}
    assert resumed.set_params(generations=4).fit(X, y).n_generations_ == 4


def test_budgets_callbacks_and_ctrl_c_leave_a_model(task, clock):
    model, y = task
    watchers = Bloat(), Entropy(), FitnessHistogram(), Overfitting(), EarlyStopping(patience=1)
    watched = clone(model).set_params(generations=50, validation_fraction=0.3)
    ctrl_c = After(1, lambda: signal.raise_signal(signal.SIGINT))
    models = {
        "callback": watched.set_params(callbacks=[*watchers]).fit(X, y),
        "max_evaluations": clone(model).set_params(max_evaluations=50).fit(X, y),
        "stopping_loss": clone(model).set_params(stopping_loss=1e9).fit(X, y),
        "interrupt": clone(model).set_params(callbacks=[ctrl_c]),
    }
    with pytest.raises(KeyboardInterrupt):
        models["interrupt"].fit(X, y)
    clock.tick = 1e-3
    models["max_time"] = model.set_params(generations=None, max_time=0.02).fit(X, y)
    for reason, stopped in models.items():
        assert stopped.stop_reason_ == reason and np.isfinite(outputs(stopped, X)).all()


@pytest.mark.slow
def test_a_row_of_weight_zero_has_no_effect(task):
    model, y = task
    with_outlier = np.vstack([[0, -1e9, 1e9], X]), np.append(y[:1], y), np.append(0, np.ones(60))
    assert_same(clone(model).fit(*with_outlier), model.fit(X, y))


def test_bad_features_are_refused_and_lose_nothing(task):
    model, y = task
    before = outputs(model.fit(X, y), X)
    for features, target, message in bad_inputs():
        if isinstance(target, np.ndarray) and np.array_equal(target, make_data(10)[1]):
            with pytest.raises((ValueError, TypeError), match=message):
                model.fit(features, y[:10])
    for name in model.get_params():
        with pytest.raises(ValueError, match=f"'{name}' of {type(model).__name__} must be"):
            clone(model).set_params(**{name: object()}).fit(X, y)
    assert_array_equal(outputs(model, X), before)


@pytest.mark.slow
def test_odd_tables_give_finite_row_wise_outputs(task):
    model, y = task
    wide = np.random.default_rng(0).normal(size=(60, 100))
    for table in (0 * X, X[:, [2, 2]], pd.DataFrame(wide[:, : len(NAMES)], columns=NAMES), wide):
        assert np.isfinite(outputs(model.fit(table, y), table)).all()
    asked = np.array([[0.0] * 3, [-1] * 3, [1e300] * 3, [np.nan] * 3])
    warnings.filterwarnings("ignore", "The formula is not finite")
    together = outputs(model.fit(X, y), asked)
    assert np.isfinite(together).all()
    assert_array_equal(together, [outputs(model, [row])[0] for row in asked])
