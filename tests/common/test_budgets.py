"""How a run ends: by a budget, by Ctrl-C or by an error."""

import signal
import sys
import threading
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import skgp
from skgp._engine import programs
from skgp._engine.neighbourhood import MAX_GRAPH_ROWS
from skgp._estimators.core import outcome
from skgp.callbacks import GBC, EarlyStopping
from tests.common.estimators import (
    After,
    assert_same_run,
    crowd,
    every_estimator,
    having,
    make_data,
    small,
)

pytestmark = pytest.mark.filterwarnings("error")
X, y = make_data()


def assert_consistent(model):
    stages = list(model.staged_predict(X))
    assert len(stages) == model.n_generations_ + 1
    assert_array_equal(stages[-1], model.predict(X))
    assert len({len(column) for column in model.history_.values()}) <= 1
    assert np.isfinite(stages).all() and model.pareto_front_ and len(model.population_)


@pytest.mark.slow
@every_estimator
def test_the_stop_reason_names_what_ended_the_run(cls):
    whole = small(cls, generations=6).fit(X, y)
    assert (whole.stop_reason_, whole.n_generations_) == ("generations", 6)
    assert_array_equal(whole.history_["generation"], range(7))

    losses = whole.history_["best_loss"]
    model = small(cls, generations=None, stopping_loss=losses[3] * (1 + 1e-12)).fit(X, y)
    assert model.stop_reason_ == "stopping_loss"
    assert model.n_generations_ == np.argmax(losses <= losses[3])

    for budget in (1, 7, whole.n_evaluations_ // 2):
        model = small(cls, generations=None, max_evaluations=budget).fit(X, y)
        assert (model.stop_reason_, model.n_evaluations_) == ("max_evaluations", budget)
        assert_consistent(model)

    model = small(cls, callbacks=[EarlyStopping("generation", patience=2)]).fit(X, y)
    assert (model.stop_reason_, model.n_generations_) == ("callback", 2)
    assert small(cls, generations=50, **crowd(cls)).fit(X, 2 * X[:, 1] + 1).stop_reason_ == "exact"
    assert_consistent(small(cls, generations=0).fit(X, y))
    with pytest.raises(ValueError, match="never end"):
        small(cls, generations=None).fit(X, y)


@every_estimator
def test_a_deadline_can_fall_anywhere(cls, clock):
    small(cls).fit(X, y)
    clock.tick = 1e-3
    for looks in (1, 2, 3, 5, 8, 13, 21, 34):
        model = small(cls, generations=None, max_time=looks * clock.tick).fit(X, y)
        assert model.stop_reason_ == "max_time"
        assert_consistent(model)


@pytest.mark.parametrize("deadline", [0.4, 0.9])
@every_estimator
@pytest.mark.slow
def test_the_clock_is_read_inside_a_generation(cls, deadline, clock, monkeypatch):
    """Here time is the work of the interpreter, on a table too large to finish a generation."""
    data, run = make_data(50_000), programs.run
    settings = {"optimize_constants": True} if "optimize_constants" in cls().get_params() else {}
    model = small(cls, generations=1, **settings).fit(X, y)

    def run_for_a_tick(*arguments):
        clock.now += 0.002
        run(*arguments)

    monkeypatch.setattr(programs, "run", run_for_a_tick)
    clock.now, clock.tick = 0.0, 0.002
    model.set_params(generations=None, max_time=deadline).fit(*data)
    assert model.stop_reason_ == "max_time"
    assert clock.now < deadline + outcome.GRACE_SECONDS + 0.1
    assert model.score(*data) > 0.3


@pytest.mark.slow
@every_estimator
def test_only_a_deadline_cuts_the_front_short(cls, clock, monkeypatch):
    record = outcome._record

    def slow_record(*arguments):
        clock.now += 10
        return record(*arguments)

    plain = small(cls, generations=8).fit(X, y)
    monkeypatch.setattr(outcome, "_record", slow_record)
    assert_same_run(clone(plain).fit(X, y), plain)
    hurried = clone(plain).set_params(max_time=5).fit(X, y)
    assert hurried.expression_ == plain.expression_
    assert len(hurried.pareto_front_) <= 2 < len(plain.pareto_front_)


@having("population_size")
def test_the_graph_of_too_many_rows_is_refused(cls):
    data = make_data(2 * MAX_GRAPH_ROWS)
    for model in (small(cls, weighted_fitness=True), small(cls, callbacks=[GBC()])):
        with pytest.raises(ValueError, match="at most 100,000 training rows"):
            model.fit(*data)


@every_estimator
def test_ctrl_c_leaves_the_best_so_far(cls):
    threads = set(threading.enumerate())
    model = small(cls, generations=10**9, verbose=1)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(callbacks=[After(3, lambda: signal.raise_signal(signal.SIGINT))]).fit(X, y)
    assert (model.stop_reason_, model.n_generations_) == ("interrupt", 3)
    assert model.score(X, y) == pytest.approx(small(cls, generations=3).fit(X, y).score(X, y), 0.02)
    assert set(threading.enumerate()) <= threads


def test_ctrl_c_among_the_threads_of_generation_0(monkeypatch):
    threads, calls, run = set(threading.enumerate()), count(), programs.run

    def interrupted(*arguments):
        if threading.current_thread() is not threading.main_thread() and next(calls) == 10:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        run(*arguments)

    monkeypatch.setattr(programs, "run", interrupted)
    model = small(skgp.StandardGPRegressor, population_size=1000, generations=100, n_jobs=2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*make_data(50_000))
    for thread in set(threading.enumerate()) - threads:
        thread.join(10)
        assert not thread.is_alive()
    assert (model.stop_reason_, model.history_) == ("interrupt", {})
    assert model.score(X, y) > 0.3


@contextmanager
def interrupting_at(step):
    """Raise KeyboardInterrupt at this line of those that the search and the run loop execute."""
    root, lines = Path(skgp.__file__).parent, count()
    watched = tuple(str(root / part) for part in ("_engine", "_search", "_estimators"))

    def on_line(frame, event, _):
        if event == "line" and next(lines) == step:
            raise KeyboardInterrupt
        return on_line

    def on_call(frame, event, _):
        # The lines of these two are the context managers' own cleaning up.
        cleaning = frame.f_code.co_name in ("_all_or_nothing", "fit")
        return on_line if frame.f_code.co_filename.startswith(watched) and not cleaning else None

    tracer = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield lines
    finally:
        sys.settrace(tracer)


@pytest.mark.slow
@every_estimator
def test_ctrl_c_can_fall_on_any_line(cls):
    template = small(cls, generations=2, validation_fraction=0.2, warm_start=True)
    clone(template).fit(X, y)
    with interrupting_at(-1) as lines:
        clone(template).fit(X, y)
    n_fitted = 0
    for step in np.linspace(0, next(lines) - 1, 30).astype(int):
        model = clone(template)
        with pytest.raises(KeyboardInterrupt), interrupting_at(step):
            model.fit(X, y)
        if hasattr(model, "expression_"):
            n_fitted += 1
            assert_consistent(model)
        assert_consistent(model.set_params(generations=3).fit(X, y))
        last = list(model.staged_predict(X))[-2]
        rows = model.validation_indices_
        found = np.sqrt(np.mean((last - y)[rows] ** 2))
        assert_allclose(found, model.history_["validation_loss"][-2])
    assert n_fitted > 10


@pytest.mark.parametrize("warm_start", [False, True])
@every_estimator
@pytest.mark.slow
def test_a_failed_refit_loses_nothing(cls, warm_start):
    model, twin = (small(cls, warm_start=warm_start).fit(X, y) for _ in range(2))
    with pytest.raises(ValueError, match="infinity"):
        model.fit(X * np.inf, y)
    with pytest.raises(ValueError):
        model.fit(X[:, :2], y[1:])
    with pytest.raises(ZeroDivisionError):
        model.set_params(generations=7, callbacks=[After(6, lambda: 1 / 0)]).fit(X, -y)
    assert_same_run(model.set_params(callbacks=None), twin)
    assert_array_equal(model.predict(X), twin.predict(X))
    assert_same_run(model.fit(X, y), twin.set_params(generations=7).fit(X, y))


@pytest.mark.slow
@having("mutation")
def test_the_clock_is_read_within_the_work_of_a_huge_setting(cls, clock):
    for name in {"population_size", "tournament_size", "n_neighbors"} & cls().get_params().keys():
        clock.tick = 0.02
        model = small(cls, generations=None, max_time=0.2, **{name: 10**6}).fit(X, y)
        assert model.stop_reason_ == "max_time" and model.n_evaluations_ < 100_000
        assert_consistent(model)
