"""Many rows and many runs."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skgp import DynamicsRegressor
from skgp._search.dynamics import fitting, normal
from skgp._search.dynamics.sampling import sampled
from skgp._search.dynamics.shooting import Shooting
from tests.dynamics.systems import prepared, solved


def patients(n):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"t": np.tile(np.arange(8.0), n), "p": np.repeat(np.arange(n), 8)})
    decayed = 9 * np.exp(-rng.uniform(0.2, 0.8, n)[X["p"]] * X["t"])
    return X, pd.Series(1 + decayed + rng.normal(0, 0.1, 8 * n), name="C")


def by_patient(rate):
    return DynamicsRegressor(run="p", equations={"C": rate}, noise="constant", random_state=0)


@pytest.mark.parametrize("rate", ["-k[p]*(C - base)", "-scale*k[p]*(C - base)"])
def test_blocks_by_run_give_what_dense_matrices_give(monkeypatch, rate):
    models = []
    for most in 0, 10**6:
        monkeypatch.setattr(normal, "_MAX_DENSE", most)
        monkeypatch.setattr(fitting, "_MAX_DENSE", most)
        models.append(by_patient(rate).fit(*patients(6)))
    blocked, dense = models
    X = patients(6)[0]
    assert blocked.aic_ == pytest.approx(dense.aic_)
    assert blocked.standard_errors_ == pytest.approx(dense.standard_errors_, rel=1e-3)
    assert_allclose(blocked.covariance_, dense.covariance_, rtol=1e-2)
    assert_allclose(blocked.predict_interval(X), dense.predict_interval(X), rtol=1e-3)
    ends = [list(model.confidence_intervals().values()) for model in models]
    assert_allclose(*ends, rtol=1e-2)


def test_pickling_many_runs_integrates_less_than_the_fit(monkeypatch):
    trials = []
    shoot = Shooting.shoot

    def counted(self, values, with_sensitivities=False):
        trials.append(len(values))
        return shoot(self, values, with_sensitivities)

    monkeypatch.setattr(Shooting, "shoot", counted)
    model = by_patient("-k[p]*(C - 1)").fit(*patients(100))
    in_fit = sum(trials)
    stored = pickle.dumps(model)
    assert sum(trials) - in_fit < in_fit
    assert len(stored) < 1_000 * 100
    assert pickle.loads(stored).confidence_intervals() == model.confidence_intervals()


@pytest.mark.parametrize(("n_periods", "is_cut"), [(3, False), (500, True)])
def test_a_sample_is_small_and_still_follows_the_states(n_periods, is_cut):
    times = np.linspace(0, 2 * np.pi * n_periods, 20_000)
    x = np.sin(times) + np.random.default_rng(0).normal(0, 0.1, len(times))
    X = pd.DataFrame({"t": times, "dose": 1.0 * (np.arange(len(times)) > 502)})
    runs = prepared(X, pd.DataFrame({"x": x}))[1]
    sample = sampled(runs, may_cut=True)
    kept = sample.runs
    assert len(kept.y) <= 1_000
    assert np.diff(kept.times).max() < 0.3
    assert (sample.share < 0.9) == is_cut
    within = times <= kept.times[-1]
    assert_allclose(np.interp(times, kept.times, kept.inputs[:, 0])[within], X["dose"][within])


@pytest.mark.slow
def test_a_long_record_is_searched_in_little_memory_and_all_its_rows_count():
    def rates(_, x):
        return [1.003 * x[1], -2 * x[0] - 2e-4 * x[1]]

    times = np.linspace(0, 600, 15_000)
    y = solved(rates, [1, 0], times, rtol=1e-9)
    y += np.random.default_rng(0).normal(0, 0.05, y.shape)
    model = DynamicsRegressor(generations=1, random_state=0)
    model.fit(times[:50, None], y[:50])
    tracemalloc.start()
    model.fit(times[:, None], y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300e6
    # The sample is too short to show the damping.
    found = model.predict_rates(np.eye(2))
    assert np.trace(found) == pytest.approx(-2e-4, rel=0.2)
    assert found[1, 0] * found[0, 1] == pytest.approx(-2.006, rel=1e-4)
