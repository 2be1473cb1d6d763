"""Each parameter is checked, and does what it says."""

import gc
import pickle
import random
import tracemalloc
from itertools import product

import joblib
import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import r2_score

from skgp import Expression, Primitive, StandardGPRegressor, SymbolicRegressor
from skgp._engine import threads
from skgp._estimators.core.base import count_threads
from skgp.callbacks import FitnessHistogram, Measure, Score
from tests.common.estimators import (
    After,
    assert_same_run,
    crowd,
    every_estimator,
    having,
    make_data,
    small,
    training_rows,
)

pytestmark = pytest.mark.filterwarnings("error")
X, y = make_data()

# A value that changes the run, after any settings without which the parameter has no say.
CHANGES = {
    "function_set": ("add", "sin"),
    "const_range": (5.0, 9.0),
    "loss": "mae",
    "quantile": 0.9,
    "weighted_fitness": True,
    "gbc_delta": 0.5,
    "gbc_epsilon": 0.3,
    "gbc_range": "outputs",
    "max_attempts": 1,
    "linear_scaling": False,
    "interval_guard": False,
    "clip": True,
    "generations": 1,
    "max_evaluations": 30,
    "max_time": 1e-9,
    "stopping_loss": 1e9,
    "validation_fraction": 0.2,
    "callbacks": [FitnessHistogram([0, 1])],
    "random_state": 1,
    "population_size": 30,
    "selection": "rank",
    "rank_pressure": 1.1,
    "target_distribution": [1] * 9,
    "tournament_size": 2,
    "lexicographic": None,
    "init_method": "full",
    "init_depth": (1, 2),
    "max_depth": 2,
    "max_size": 9,
    "p_reproduction": 0.6,
    "p_mutation": 0.9,
    "p_deflate": 0.1,
    "p_crossover": 0.5,
    "mutation": None,
    "mutation_depth": 1,
    "optimize_constants": None,
    "initial_expressions": ["x0*sin(2*x1) + x2^2"],
    "crossover": "one_point",
    "local_search": 2,
    "known_curves": False,
    "power": 1.2,
    "bin_width": 7,
    "max_openings": 0,
    "objectives": ("variance",),
    "crowded_selection": None,
    "eliminate_duplicates": None,
    "refresh_rate": 2,
    "replacement_pressure": 0.1,
    "acceptance_threshold": 0.77,
    "n_neighbors": 5,
    "mutation_step": 0.01,
    "k": -1.1,
    "fit_intercept": False,
    "noise": "relative",
    "patience": 1,
    "n_islands": 2,
    "categorical_features": [2],
    "monotonic_cst": [1, 1, 1],
    "interaction_cst": "no_interactions",
    "template": "a*x0*f(x1)",
    "X_units": ["m", "s", "kg"],
    "y_units": "kg",
    "model_selection": lambda front: 0,
}
NEEDS = {
    "max_openings": {"bin_width": 1, "init_depth": (1, 2)},
    "X_units": {"X_units": ["", "", ""], "y_units": ""},
    "y_units": {"X_units": ["", "", "m"], "y_units": ""},
    "noise": {"noise": "constant"},
    "patience": {"generations": 9, "max_size": 3},
    "fit_intercept": {"fit_intercept": True},
    "quantile": {"loss": "quantile"},
    "power": {"loss": "tweedie"},
    "gbc_delta": {"weighted_fitness": True},
    "gbc_epsilon": {"weighted_fitness": True},
    "gbc_range": {"weighted_fitness": True},
    "rank_pressure": {"selection": "rank"},
    "replacement_pressure": {"refresh_rate": 2},
    "mutation_step": {"mutation": "bm"},
    "optimize_constants": {"loss": "mae"},
    "lexicographic": {
        "function_set": ("min", "max"),
        "const_range": None,
    },
}
# These must not change a run from the start. Other tests show what they do.
NEUTRAL = {"n_jobs", "verbose", "warm_start", "genealogy", "cluster"}


def trace(model):
    model.fit(X - 1, y + 3)
    columns = [column.tolist() for name, column in model.history_.items() if name != "seconds"]
    return model.expression_, model.pareto_front_, repr(columns)


@every_estimator
@pytest.mark.slow
def test_no_parameter_is_dead(cls):
    base = small(cls, generations=6)
    plain, dead = trace(base), []
    for name in base.get_params().keys() - NEUTRAL:
        model, value = clone(base).set_params(**NEEDS.get(name, {})), CHANGES[name]
        if value is None:
            flipped = {"subtree": "point", "dabm": "abm", "abm": "dabm", True: False, False: True}
            value = flipped[getattr(model, name)]
        before = trace(model) if name in NEEDS else plain
        if trace(model.set_params(**{name: value})) == before:
            dead.append(name)
    assert dead == []


@every_estimator
def test_a_bad_value_gets_the_valid_ones(cls):
    cases = [
        ("replacement_pressure", 50, "a fraction from 0 to 1"),
        ("function_set", ("plus",), "'add', 'sub'"),
        ("function_set", "add", "list or tuple"),
        ("generations", -1, "at least 0"),
        ("generations", 2.5, "whole number"),
        ("gbc_delta", 1.5, "above 0 and at most 1"),
        ("gbc_epsilon", 0, "above 0 and at most 1"),
        ("max_time", np.nan, "above 0"),
        ("population_size", 10**9, "1,000,000"),
        *((name, object(), "must be") for name in cls().get_params()),
    ]
    for name, value, valid in cases:
        if name in cls().get_params():
            with pytest.raises(ValueError, match=f"'{name}' of {cls.__name__}.*{valid}"):
                cls(**{name: value}).fit(X, y)


@every_estimator
def test_a_broken_loss_fails_at_once_by_name(cls):
    def raising(y_true, y_pred):
        return 0.0

    def silent(y_true, y_pred, weights):
        pass

    def per_row(y_true, y_pred, weights):
        return y_true - y_pred

    def never_finite(y_true, y_pred, weights):
        return np.nan

    for loss in (raising, silent, per_row, never_finite):
        model = small(cls, loss=loss).set_params(
            callbacks=[After(0, lambda: pytest.fail("It searched."))]
        )
        with pytest.raises(ValueError, match=f"The loss {loss.__name__}"):
            model.fit(X, y)


def one_less_correlation(y_true, y_pred, weights):
    return 1 - np.corrcoef(y_true, y_pred)[0, 1] if np.ptp(y_pred) else np.nan


@every_estimator
def test_a_loss_need_not_be_finite_at_the_mean(cls):
    model = small(cls, loss=one_less_correlation).fit(X, y)
    assert one_less_correlation(y, model.predict(X), None) < 0.3
    assert np.isfinite([entry.loss for entry in model.pareto_front_]).all()
    with pytest.raises(ValueError, match="needs edges"):
        clone(model).set_params(callbacks=[FitnessHistogram()]).fit(X, y)
    with pytest.warns(UserWarning, match="not finite for any formula"):
        model.fit(0 * X, y)
    assert_allclose(model.predict(X), y[training_rows(model, 60)].mean())
    assert [entry.expression for entry in model.pareto_front_] == [model.expression_]


@every_estimator
def test_a_primitive_gets_into_the_formula(cls):
    wave = Primitive("wave", lambda x: np.sin(3 * x), 1)
    model = small(cls, function_set=["add", wave], **crowd(cls)).fit(X, 2 * np.sin(3 * X[:, 0]))
    assert "wave(x0)" in str(model.expression_)
    assert_allclose(model.predict(X), 2 * np.sin(3 * X[:, 0]), atol=1e-9)


def test_a_primitive_cannot_share_a_function_set_with_its_namesake():
    with pytest.raises(ValueError, match="distinct names"):
        small(StandardGPRegressor, function_set=["tan", Primitive("tan", np.tan, 1)]).fit(X, y)


@every_estimator
def test_clip_holds_predictions_to_the_training_range_in_the_formula(cls):
    model, far = small(cls, clip=True).fit(X, y), np.vstack([100 * X, -100 * X])
    seen = y[training_rows(model, 60)]
    text = format(model.expression_, ".17g")
    parsed = Expression.parse(text, model.expression_.feature_names)
    for y_pred in (*model.staged_predict(far), parsed.predict(far)):
        assert seen.min() <= y_pred.min() and y_pred.max() <= seen.max()
    assert np.ptp(small(cls, clip=False).fit(X, y).predict(far)) > np.ptp(seen)


@pytest.mark.parametrize("clip", [False, True])
@having("max_size")
def test_max_size_bounds_every_reported_formula(cls, clip):
    for max_size in (9, 14):
        model = small(cls, max_size=max_size, clip=clip).fit(X, y)
        sizes = [model.expression_.size, *(entry.size for entry in model.pareto_front_)]
        assert 1 < max(*sizes, *model.population_.sizes) <= max_size


@pytest.mark.slow
@every_estimator
def test_validation_rows_are_scored_and_never_trained_on(cls):
    held_out = small(cls, validation_fraction=0.25).fit(X, y)
    rows, rest = held_out.validation_indices_, training_rows(held_out, 60)
    assert len(rows) == 15
    given = small(cls).fit(X[rest], y[rest], X_val=X[rows], y_val=y[rows])
    assert len(given.validation_indices_) == 0
    assert_allclose(given.predict(X), held_out.predict(X))
    losses = [np.sqrt(np.mean((p - y[rows]) ** 2)) for p in given.staged_predict(X[rows])]
    assert_allclose(given.history_["validation_loss"][:-1], losses[:-1])
    with pytest.raises(ValueError, match="together"):
        given.fit(X, y, X_val=X)
    with pytest.raises(ValueError, match=r"X_val contains.* infinity"):
        given.fit(X, y, X_val=X * np.inf, y_val=y)
    with pytest.raises(ValueError, match="2 features"):
        given.fit(X, y, X_val=X[:, :2], y_val=y)


@having("initial_expressions")
def test_initial_expressions_start_in_the_population(cls):
    frame, law = pd.DataFrame(X, columns=["a", "b", "c d"]), 'a*sin(2*b) + "c d"^2'
    target = Expression.parse(law, frame.columns).predict(frame)
    for seed in (law, Expression.parse(law, ["c d", "b", "a"])):
        model = small(cls, initial_expressions=[seed]).fit(frame, target)
        # The search for sums takes one generation to try to shorten it.
        assert (model.stop_reason_, model.n_generations_) == ("exact", cls is SymbolicRegressor)
    crowded = [(["a"] * 41, "only 40")] * ("population_size" in cls().get_params())
    for seeds, message in [(["a +* b"], "position"), (["z"], "'z'"), *crowded]:
        with pytest.raises(ValueError, match=message):
            small(cls, initial_expressions=seeds).fit(frame, y)
    with pytest.raises(ValueError, match="max_size"):
        small(cls, initial_expressions=[law], max_size=7).fit(frame, y)


@every_estimator
def test_verbose_shows_a_bar_and_changes_nothing(cls, capsys):
    quiet = small(cls).fit(X, y)
    assert capsys.readouterr() == ("", "")
    assert_same_run(small(cls, verbose=1).fit(X, y), quiet)
    out, bar = capsys.readouterr()
    loss, size = quiet.history_["best_loss"][-1], quiet.history_["best_size"][-1]
    assert out == "" and "4/4" in bar and f"best loss {loss:.6g}, size {size}" in bar
    shown = bar.rpartition(f"size {size}: ")[2].rpartition("]")[0]
    if not shown.endswith("..."):
        errors = Expression.parse(shown, ["x0", "x1", "x2"]).predict(X) - y
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(loss, rel=0.2)


@every_estimator
@pytest.mark.slow
def test_ten_and_then_twenty_generations_equal_twenty(cls):
    tireless = {"patience": None} if hasattr(cls, "patience") else {}
    whole = small(cls, generations=20, **tireless).fit(X, y)
    first = small(cls, generations=10, warm_start=True, **tireless).fit(X, y)
    for model in (pickle.loads(pickle.dumps(first)), first):
        assert_same_run(model.set_params(generations=20).fit(X, y), whole)
        assert_allclose(list(model.staged_predict(X)), list(whole.staged_predict(X)))
    assert_same_run(first.fit(X, y), whole)


@every_estimator
def test_a_warm_start_evaluates_anew_on_other_rows(cls):
    model, (new_X, new_y) = small(cls, warm_start=True).fit(X, y), make_data(45, seed=1)
    model.set_params(generations=8).fit(new_X, new_y + 5)
    assert model.n_generations_ == 8 and model.score(new_X, new_y + 5) > 0.5
    with pytest.raises(ValueError, match="2 features"):
        model.fit(X[:, :2], y)
    with pytest.raises(ValueError, match="primitives"):
        model.set_params(function_set=["add", Primitive("cbrt", np.cbrt, 1)]).fit(X, y)


@having("max_size")
def test_a_warm_start_cannot_slip_past_a_lower_max_size(cls):
    model = small(cls, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="max_size=6"):
        model.set_params(max_size=6).fit(X, y)


@every_estimator
@pytest.mark.slow
def test_generators_repeat_and_global_ones_are_untouched(cls):
    before = pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002
    for make in (np.random.RandomState, np.random.default_rng):
        one, same, other = (small(cls, random_state=make(seed)).fit(X, y) for seed in (1, 1, 2))
        assert_same_run(one, same)
        assert one.pareto_front_ != other.pareto_front_
    assert pickle.dumps((np.random.get_state(), random.getstate())) == before  # noqa: NPY002


@pytest.mark.slow
@every_estimator
def test_no_random_state_follows_numpys_global_seed(cls):
    def fits(seed):
        np.random.seed(seed)  # noqa: NPY002
        return [small(cls, random_state=None).fit(X, y) for _ in range(2)]

    (first, second), (again, _) = fits(3), fits(3)
    assert_same_run(first, again)
    assert first.pareto_front_ != second.pareto_front_


@having("max_size")
def test_a_warm_start_that_adds_clipping_stays_within_max_size(cls):
    model = small(cls, max_size=14, warm_start=True).fit(X, y)
    before, largest = model.expression_, model.population_.sizes.max()
    with pytest.raises(ValueError, match=f"max_size={largest + 3}.*clipping"):
        model.set_params(clip=True, generations=6, max_size=largest + 3).fit(X, y)
    assert model.expression_ == before
    model.set_params(max_size=18).fit(X, y)
    assert max(model.expression_.size, *model.population_.sizes) <= 18


@every_estimator
def test_random_trees_that_could_fill_the_memory_are_refused(cls):
    depths = {"init_depth": (15, 20), "mutation_depth": 20}
    for count, depth in product(["population_size", "n_neighbors"], depths):
        if {count, depth} <= cls().get_params().keys():
            with pytest.raises(ValueError, match=f"{count}=1000000 with {depth}="):
                cls(**{count: 10**6, depth: depths[depth]}).fit(X, y)


@every_estimator
def test_validation_weights_count_as_repeated_rows(cls):
    (X_val, y_val), counts = make_data(20, seed=1), np.arange(20) % 3
    weighted = small(cls).fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=counts)
    repeated = small(cls).fit(X, y, X_val=X_val.repeat(counts, 0), y_val=y_val.repeat(counts))
    assert_allclose(weighted.history_["validation_loss"], repeated.history_["validation_loss"])
    with pytest.raises(ValueError, match="sample_weight_val has shape"):
        weighted.fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=counts[1:])
    with pytest.raises(ValueError, match="sample_weight_val needs X_val"):
        weighted.fit(X, y, sample_weight_val=counts)


@every_estimator
def test_callbacks_get_the_weights(cls):
    weights = np.linspace(0, 1, 60) ** 4
    model = small(cls, callbacks=[Score("r2", on="training")]).fit(X, y, weights)
    first = next(model.staged_predict(X))
    weights[model.validation_indices_] = 0
    assert_allclose(model.history_["training_r2"][0], r2_score(y, first, sample_weight=weights))


class Checkpoint(Measure):
    name = "checkpoint"

    def __init__(self, store):
        self.store = store

    def measure(self, generation):
        self.store(pickle.dumps(generation.estimator.set_params(callbacks=None)))
        return 0


@every_estimator
def test_a_measure_can_store_the_estimator_of_its_generation(cls):
    stored = []
    model = small(cls, generations=2, callbacks=[Checkpoint(stored.append)]).fit(X, y)
    assert len(stored) == 3
    assert_allclose(pickle.loads(stored[1]).predict(X), list(model.staged_predict(X))[1])


@pytest.fixture
def pools(monkeypatch):
    """The number of threads of each pool that is started, beside the calling one."""
    started, pool = [], threads.ThreadPoolExecutor
    monkeypatch.setattr(threads, "ThreadPoolExecutor", lambda n: started.append(n) or pool(n))
    return started


@every_estimator
@pytest.mark.slow
def test_threads_do_not_change_the_result(cls, pools, monkeypatch):
    monkeypatch.setattr(threads, "_WORK_WORTH_THREADS", 0)
    data = make_data(9_000)
    serial = small(cls, generations=2).fit(*data)
    assert pools == []
    assert_same_run(clone(serial).set_params(n_jobs=2).fit(*data), serial)
    assert set(pools) == {1}


@every_estimator
def test_small_data_starts_no_threads(cls, pools):
    features, target = make_data(100)
    cls(generations=2, n_jobs=-1, random_state=0).fit(features[:, :2], target)
    assert pools == []


def test_the_number_of_threads_does_not_follow_joblibs_back_end():
    cores = joblib.cpu_count()
    with joblib.parallel_config(backend="threading", n_jobs=7):
        found = [count_threads(n_jobs) for n_jobs in (None, 3, -1, -cores - 5)]
    assert found == [1, 3, cores, 1]


def test_snapshots_do_not_ask_model_selection():
    fronts = []
    model = small(SymbolicRegressor, model_selection=lambda front: fronts.append(front) or 1)
    model.set_params(callbacks=[Score("r2", on="training")]).fit(X, y)
    assert fronts == [model.pareto_front_]
    assert model.expression_ == model.pareto_front_[1].expression


def test_snapshots_hold_the_model_of_their_generation():
    score = Score("neg_root_mean_squared_error", on="training", name="score")
    history = small(StandardGPRegressor, callbacks=[score]).fit(X, y).history_
    assert_allclose(history["score"], -history["best_loss"])


def traced(work):
    """The bytes that the work leaves allocated, and the most that it held at once."""
    gc.collect()
    tracemalloc.start()
    try:
        work()
        gc.collect()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@every_estimator
def test_memory_does_not_follow_the_length_of_the_run(cls):
    data, limit = make_data(2000), {"max_size": 40} if "max_size" in cls().get_params() else {}
    short, long = (small(cls, generations=n, **limit) for n in (20, 500))
    clone(short).fit(*data)
    short_peak, long_peak = (traced(lambda m=m: m.fit(*data))[1] for m in (short, long))
    # A row of history, and a hill climber's new term. One vector of outputs would be 16,000.
    assert long_peak < 1.5 * short_peak + 480 * 8_000


@pytest.mark.slow
@every_estimator
@pytest.mark.skipif(
    numba.__version__.startswith("0.60."), reason="It keeps the type of each tuple it is passed."
)
def test_fifty_fits_leave_nothing_behind(cls):
    model, data = small(cls, generations=2), make_data(2000)
    clone(model).fit(*data)
    left, _ = traced(lambda: all(clone(model).fit(*data) for _ in range(50)))
    assert left < 50 * 4_000


@pytest.mark.slow
@every_estimator
def test_the_model_keeps_no_rows(cls):
    features, target = make_data(5000)
    model = small(cls, generations=2).fit(features, target)
    expected = model.predict(X)
    features[:], target[:] = 0, 0
    assert_array_equal(model.predict(X), expected)
    stored = pickle.dumps(model)
    assert make_data(5000)[1][:4].tobytes() not in stored
