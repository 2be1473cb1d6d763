"""Fits and models in other processes."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from joblib.externals.loky import get_reusable_executor
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import Pipeline

import skgp
from skgp.callbacks import Bloat
from skgp.scorers import neg_gbc
from tests.common.estimators import (
    REGRESSORS,
    assert_same_run,
    every_estimator,
    make_data,
    small,
)

X, y = make_data()

# Predict with each stored model, and fit it anew, where SymPy and matplotlib cannot be imported.
REFIT = """
import pickle, sys
sys.modules["sympy"] = sys.modules["matplotlib"] = None
from sklearn.base import clone
models, X, y = pickle.load(sys.stdin.buffer)
results = [(m.predict(X), clone(m).set_params(n_jobs=2).fit(X, y)) for m in models]
pickle.dump(results, sys.stdout.buffer)
"""


@pytest.fixture(scope="module")
def here_and_there():
    models = [small(cls).fit(X, y) for cls in REGRESSORS]
    command, given = [sys.executable, "-c", REFIT], pickle.dumps((models, X, y))
    done = subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True)
    results = zip(models, pickle.loads(done.stdout), strict=True)
    return {type(model): (model, *result) for model, result in results}


@every_estimator
@pytest.mark.slow
def test_a_new_process_gives_the_same_predictions_and_the_same_fit(cls, here_and_there):
    model, predictions, refitted = here_and_there[cls]
    assert_array_equal(predictions, model.predict(X))
    assert_same_run(refitted, model)


@pytest.fixture(scope="module")
def two_workers():
    yield 2
    get_reusable_executor().shutdown()


@every_estimator
@pytest.mark.slow
def test_lambdas_work_in_a_parallel_search(cls, two_workers):
    functions = ["add", "mul", skgp.Primitive("wave", lambda x: np.sin(2 * x), 1)]
    model = small(cls, generations=1, function_set=functions, n_jobs=-1)
    grid = {"loss": [lambda y, p, w: np.average(np.abs(y - p), weights=w)]}
    serial, parallel = (
        GridSearchCV(model, grid, cv=2, n_jobs=n, error_score="raise").fit(X, y).best_score_
        for n in (1, two_workers)
    )
    assert serial == parallel


@pytest.mark.slow
def test_grid_search_in_a_pipeline_on_two_processes(two_workers):
    X, y = make_data(90)
    X[::11, 0] = np.nan
    pipeline = Pipeline(
        [("impute", SimpleImputer()), ("gp", small(skgp.SecondChanceRegressor, generations=12))]
    )
    grid = {"gp__refresh_rate": [2, 5], "gp__replacement_pressure": [0.25, 0.75]}
    parallel, serial = (
        GridSearchCV(pipeline, grid, cv=3, n_jobs=n_jobs, error_score="raise").fit(X, y)
        for n_jobs in (two_workers, 1)
    )
    scores = parallel.cv_results_["mean_test_score"]
    assert_array_equal(scores, serial.cv_results_["mean_test_score"])
    assert len(set(scores)) == 4
    assert parallel.best_score_ > 0.5


@pytest.mark.slow
def test_searches_and_compare_run_on_a_dask_cluster(tmp_path):
    # Imported here, to spare the quick tests its second.
    from distributed import Client, LocalCluster

    models = {cls.__name__: small(cls, generations=2, n_jobs=-1) for cls in REGRESSORS}
    model = small(skgp.SecondChanceRegressor, callbacks=[Bloat()])

    def process_id(*_):
        return os.getpid()

    def work(n_jobs):
        scoring = {"r2": "r2", "gbc": neg_gbc, "process": process_id}
        grid = {"refresh_rate": [2, 3], "loss": ["mae", lambda y, p, w: np.abs(y - p).max()]}
        search = GridSearchCV(model, grid, scoring=scoring, refit="r2", cv=2, n_jobs=n_jobs)
        results = search.set_params(error_score="raise").fit(X, y).cv_results_
        folds = cross_validate(model, X, y, cv=3, n_jobs=n_jobs, return_estimator=True)
        comparison = skgp.compare(models, X, y, cv=2, n_jobs=n_jobs, random_state=0)
        found = [results["mean_test_r2"], results["mean_test_gbc"], folds["test_score"]]
        found += [fold.history_["bloat"] for fold in folds["estimator"]]
        return found + [comparison.scores[name] for name in models], results["split0_test_process"]

    serial, _ = work(1)
    settings = {"n_workers": 2, "threads_per_worker": 1, "local_directory": tmp_path}
    addresses = {"host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(**settings, **addresses, scheduler_kwargs=scheduler) as cluster,
        Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        workers = set(client.run(os.getpid).values())
        distributed, processes = work(-1)
    assert len(workers) == 2 and set(processes) <= workers
    for found, expected in zip(distributed, serial, strict=True):
        assert_array_equal(found, expected)


FIRST_FIT = """
import pickle, sys, skgp
assert skgp.__file__.startswith(sys.argv[1]), skgp.__file__
models, X, y = pickle.load(open(sys.argv[2], "rb"))
models[0].set_params(verbose=1)
pickle.dump([model.fit(X, y) for model in models], sys.stdout.buffer)
"""


@pytest.mark.slow
@pytest.mark.parametrize("read_only", [False, True], ids=["two at once", "read-only"])
def test_first_fits_on_a_cold_cache(read_only, tmp_path):
    site, home, job = tmp_path / "site", tmp_path / "home", tmp_path / "job"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(skgp.__file__).parent, site / "skgp", ignore=ignored)
    if read_only:
        # Files in the place of the cache folders. Unlike permissions, they stop root too.
        home.touch()
        for package in site.rglob("__init__.py"):
            (package.parent / "__pycache__").touch()
    # Without a cache every kernel is compiled alike, so one method shows it.
    models = [small(cls) for cls in ([skgp.StandardGPRegressor] if read_only else REGRESSORS)]
    job.write_bytes(pickle.dumps((models, X, y)))
    environment = os.environ | {"HOME": str(home), "PYTHONPATH": str(site)}
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        environment.pop(name, None)

    def start():
        command, pipe = [sys.executable, "-c", FIRST_FIT, site, job], subprocess.PIPE
        return subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=pipe, stderr=pipe)

    def finish(process):
        out, messages = process.communicate()
        assert process.returncode == 0, messages.decode()
        for model, fitted in zip(models, pickle.loads(out), strict=True):
            assert_same_run(fitted, clone(model).fit(X, y))
        return b"Compiling the engine" in messages

    assert any([finish(process) for process in [start() for _ in range(1 if read_only else 2)]])
    assert any(tmp_path.rglob("*.nbi")) != read_only
    if not read_only:
        assert not finish(start())
