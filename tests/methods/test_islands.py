"""Islands: searches that run apart, as joblib tasks, and trade their leaders."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris, make_friedman1

from skgp import SymbolicClassifier, SymbolicRegressor, SymbolicTransformer
from skgp._search import islands
from skgp._search.sums.search import SumSearch

X, Y = make_friedman1(120, 5, noise=0.5, random_state=0)


def fitted(**settings):
    settings = {"generations": 7, "n_islands": 2, "random_state": 0} | settings
    return SymbolicRegressor(**settings).fit(X, Y)


def outcome(model):
    history = {name: list(column) for name, column in model.history_.items() if name != "seconds"}
    return model.expression_, [record.expression for record in model.pareto_front_], history


@pytest.fixture(scope="module")
def in_turn():
    return fitted()


@pytest.fixture
def epochs(monkeypatch):
    """The arguments and the result of each."""
    seen, run_epoch = [], islands.run_epoch

    def watched(*arguments):
        seen.append((arguments, run_epoch(*arguments)))
        return seen[-1][1]

    monkeypatch.setattr(islands, "run_epoch", watched)
    return seen


def test_each_island_has_every_generation(in_turn, epochs):
    model = fitted(n_islands=3)
    assert model.n_generations_ == 7 and model.stop_reason_ == "generations"
    assert_array_equal(model.history_["generation"], range(8))
    entries = [entry for _, (_, log) in epochs for entry in log]
    assert len(entries) == 3 * 7
    spent = model.n_evaluations_ - model.history_["evaluations"][0]
    assert spent == sum(len(entry.losses) for entry in entries)
    assert outcome(model) != outcome(in_turn)


def test_islands_differ_and_meet_their_neighbours(epochs):
    fitted()
    first, second, third, fourth = epochs
    assert not np.array_equal(first[1][0]["consts"], second[1][0]["consts"])
    assert third[0][1] is first[1][0] and third[0][2] is second[1][0]
    assert fourth[0][1] is second[1][0] and fourth[0][2] is first[1][0]


def test_an_epoch_can_be_run_again(epochs):
    fitted(generations=2)
    arguments, (state, log) = epochs[0]
    again, _ = islands.run_epoch(*arguments)
    assert len(log) == 2
    assert_array_equal(again["consts"], state["consts"])


def test_no_island_has_a_better_model_than_home(epochs, monkeypatch):
    homes, start_epoch = [], islands.Islands._start_epoch
    monkeypatch.setattr(
        islands.Islands, "_start_epoch", lambda *a: (homes.append(a[0].home), start_epoch(*a))
    )
    fitted(noise="constant")
    for (pattern, *_), (state, _) in epochs:
        island = pattern.pattern_for(1)
        with np.errstate(all="ignore"):
            island.resume(state)
        assert homes[0].archive.results.score.min() <= island.archive.results.score.min() + 1e-6


def test_they_share_the_evaluations():
    model = fitted(generations=None, max_evaluations=9_001)
    assert (model.n_evaluations_, model.stop_reason_) == (9_001, "max_evaluations")


def test_at_the_deadline_all_their_logs_are_taken_in(epochs):
    model = fitted(generations=None, max_time=0.7)
    entries = [entry for _, (_, log) in epochs for entry in log]
    spent = model.n_evaluations_ - model.history_["evaluations"][0]
    assert model.stop_reason_ == "max_time" and spent == sum(len(entry.losses) for entry in entries)


def test_an_exact_law_ends_the_search():
    y = X[:, 0] * X[:, 1] + X[:, 2]
    model = SymbolicRegressor(n_islands=2, random_state=0).fit(X, y)
    assert model.stop_reason_ == model.verdict_ == "exact" and model.expression_.size == 5


def test_a_stored_model_goes_on_with_another_number_of_islands(in_turn):
    model = pickle.loads(pickle.dumps(in_turn))
    model.set_params(warm_start=True, generations=9, n_islands=3).fit(X, Y)
    assert model.n_generations_ == 9 and model.n_evaluations_ > in_turn.n_evaluations_


@pytest.mark.parametrize(
    "model",
    [
        SymbolicClassifier(),
        SymbolicTransformer(),
        SymbolicRegressor(template="a*f(x2) + b*x3", loss="mae"),
    ],
    ids=["classes", "transformer", "template"],
)
@pytest.mark.slow
def test_every_kind_of_search_has_islands(model):
    rows = load_iris(return_X_y=True)
    model = clone(model).set_params(n_islands=2, generations=2, random_state=0)
    threaded = clone(model).set_params(n_jobs=2)
    with parallel_config("threading"):
        threaded.fit(*rows)
    assert_array_equal(threaded.history_["best_loss"], model.fit(*rows).history_["best_loss"])
    assert model.history_["evaluations"][-1] > model.history_["evaluations"][0]


@pytest.mark.slow
def test_processes_give_the_result_of_one(in_turn):
    with parallel_config("loky"):
        assert outcome(fitted(n_jobs=2)) == outcome(in_turn)


def die_in_the_next_epoch(mark):
    """On a worker. Whichever gets there first dies, once."""
    resume = SumSearch.resume

    def fatal(search, state):
        if not Path(mark).exists():
            Path(mark).touch()
            os._exit(1)
        return resume(search, state)

    SumSearch.resume = fatal


@pytest.mark.slow
def test_a_cluster_gives_that_result_though_a_worker_dies(in_turn, tmp_path):
    import distributed

    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
        parallel_config("dask"),
    ):
        assert outcome(fitted()) == outcome(in_turn)
        client.run(die_in_the_next_epoch, str(tmp_path / "died"))
        assert outcome(fitted()) == outcome(in_turn)
    assert (tmp_path / "died").exists()
