"""Time the engine beside Operon and gplearn. Run it on an idle machine.

Usage: python examples/benchmarks/speed.py [SECTION ...] [--against CHECKOUT] [--quick]

The sections operon, million and startup run by default, and take under three minutes together.
gplearn, threads and populations run when they are named. calls.py times everything else.
"""

import argparse
import gc
import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from threadpoolctl import threadpool_limits

import skgp

ARITHMETIC = ("add", "sub", "mul", "div")
ELEMENTARY = (*ARITHMETIC, "exp", "log", "sin", "cos", "sqrt")
# Rows, features, generations and seeds. Operon's time varies much with the seed.
SHAPES = [(164, 626, 100, 5), (1_500, 10, 50, 3), (30_000, 10, 20, 1)]
REGRESSORS = {name: getattr(skgp, name) for name in skgp.__all__ if name.endswith("Regressor")}
PAPERS = {name: cls for name, cls in REGRESSORS.items() if hasattr(cls, "from_paper")}
ESTIMATORS = PAPERS | {"SymbolicRegressor": skgp.SymbolicRegressor}
POPULATION = 500
SIZE_LIMIT = 50
SCALING_NODES = 4


def make_data(n_rows, n_features=10):
    """A noisy target that no short formula fits, so that trees grow to the limit."""
    rng = np.random.default_rng(0)
    X = rng.uniform(0.5, 2.5, (n_rows, n_features))
    y = np.sin(2 * X[:, 0] * X[:, 1]) + (X[:, 2] - 1.5) ** 2 + X[:, 3:10] @ np.linspace(1, 0.2, 7)
    return X, y + rng.normal(0, 0.1, n_rows)


def timed_fit(model, X, y):
    # A full collection that fell within a fit would outlast the fit itself.
    gc.collect()
    start = perf_counter()
    model.fit(X, y)
    return perf_counter() - start


def warm_up(estimators, n_rows, **settings):
    """Compiling has its own section."""
    for estimator in estimators:
        estimator(generations=1, max_evaluations=1_500, **settings).fit(*make_data(n_rows))


def ours(functions, generations, seed, **parameters):
    # Without the guard, every individual that is counted runs over every row.
    return skgp.StandardGPRegressor(
        function_set=functions,
        population_size=POPULATION,
        max_size=SIZE_LIMIT + SCALING_NODES,
        generations=generations,
        interval_guard=False,
        random_state=seed,
        **parameters,
    )


def time_ours(X, y, functions, generations, seed):
    model = ours(functions, generations, seed)
    seconds = timed_fit(model, X, y)
    return seconds / model.n_evaluations_, model.population_.sizes.mean() - SCALING_NODES


def time_operon(X, y, functions, generations, seed):
    from pyoperon.sklearn import SymbolicRegressor

    model = SymbolicRegressor(
        allowed_symbols=",".join([*functions, "constant", "variable"]),
        population_size=POPULATION,
        max_length=SIZE_LIMIT,
        generations=generations,
        max_evaluations=10**9,
        optimizer_iterations=0,
        n_threads=1,
        random_state=seed,
    )
    seconds = timed_fit(model, np.asfortranarray(X), y.copy())
    size = np.mean([individual.Genotype.Length for individual in model.individuals_])
    return seconds / model.stats_["evaluation_count"], size


def time_gplearn(X, y, functions, generations, seed):
    from gplearn.genetic import SymbolicRegressor

    # gplearn has no exp and no size limit; ten generations keep its trees near the others'.
    model = SymbolicRegressor(
        function_set=[name for name in functions if name != "exp"],
        population_size=POPULATION,
        generations=min(generations, 10),
        metric="rmse",
        random_state=seed,
    )
    seconds = timed_fit(model, X, y)
    lengths = model.run_details_["average_length"]
    return seconds / (POPULATION * len(lengths)), np.mean(lengths)


def beside(peer, shapes, quick):
    print("| functions | data | skgp µs (size) | peer | ratio |")
    for name, functions in [("arithmetic", ARITHMETIC), ("elementary", ELEMENTARY)]:
        for n_rows, n_features, generations, n_seeds in [(164, 10, 3, 1)] if quick else shapes:
            X, y = make_data(n_rows, n_features)
            ours(functions, 1, 0).fit(X, y)
            (seconds, size), (other, other_size) = (
                np.mean([timer(X, y, functions, generations, s) for s in range(n_seeds)], axis=0)
                for timer in (time_ours, peer)
            )
            print(
                f"| {name} | {n_rows:,} × {n_features} | {seconds * 1e6:.1f} ({size:.0f}) "
                f"| {other * 1e6:.1f} ({other_size:.0f}) | {other / seconds:.1f}× |",
                flush=True,
            )


def operon(quick):
    beside(time_operon, SHAPES, quick)


def gplearn(quick):
    beside(time_gplearn, [(*shape[:3], 1) for shape in SHAPES[:2]], quick)


def threads(quick):
    X, y = make_data(10_000 if quick else 100_000)
    ours(ARITHMETIC, 1, 0).fit(X, y)
    serial, parallel = (ours(ARITHMETIC, 40, 0, n_jobs=n_jobs) for n_jobs in (1, 2))
    ratio = timed_fit(serial, X, y) / timed_fit(parallel, X, y)
    print(
        f"n_jobs=2: {ratio:.2f}× one thread; same formula:",
        serial.expression_ == parallel.expression_,
    )
    X, y = make_data(100)
    times = [
        min(timed_fit(ours(ARITHMETIC, 50, 0, n_jobs=n), X[:, :2], y) for _ in range(5))
        for n in (1, -1)
    ]
    print(f"n_jobs=-1 on 100 × 2: {times[1] / times[0]:.2f}× the serial time")


def time_process(checkout, code, **variables):
    """Python finds the package in its working directory first."""
    check = f"import skgp; assert skgp.__file__.startswith({str(checkout)!r}), skgp.__file__; "
    start = perf_counter()
    command = [sys.executable, "-c", check + code]
    subprocess.run(command, cwd=checkout, env=os.environ | variables, check=True)
    return perf_counter() - start


def startup(quick, against=None):
    checkouts = [Path(skgp.__file__).parents[1], *([against.resolve()] if against else [])]
    for checkout in checkouts:
        print(f"importing skgp from {checkout}: {time_process(checkout, ''):.1f} s")
    print("| import and a small fit | first ever | afterwards | the other's first ever | ratio |")
    for name in ["StandardGPRegressor", "SymbolicRegressor"][: 1 if quick else None]:
        fit = f"skgp.{name}(generations=2).fit([[1], [2], [3], [4]], [1, 4, 2, 9])"
        with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as other:
            caches = [{} if quick else {"NUMBA_CACHE_DIR": folder} for folder in (cache, other)]
            first, later = (time_process(checkouts[0], fit, **caches[0]) for _ in range(2))
            rival = time_process(checkouts[1], fit, **caches[1]) if against else np.nan
        print(f"| {name} | {first:.1f} s | {later:.1f} s | {rival:.1f} s | {first / rival:.2f} |")


def million(quick):
    """Memory is the peak that tracemalloc sees beyond the table, in a fit of its own."""
    X, y = make_data(5_000 if quick else 1_000_000)
    limit = 0.05 if quick else 2
    warm_up(ESTIMATORS.values(), 5_000)
    print(f"| {len(X):,} × 10, max_time={limit} | back in | memory over the table's | evaluated |")
    for name, estimator in ESTIMATORS.items():
        model = estimator(generations=None, max_time=limit, random_state=0)
        seconds = timed_fit(model, X, y)
        n_evaluated = model.n_evaluations_
        tracemalloc.start()
        model.fit(X, y)
        peak = tracemalloc.get_traced_memory()[1] / (X.nbytes + y.nbytes)
        tracemalloc.stop()
        print(f"| {name} | {seconds:.2f} s | {peak:.2f}× | {n_evaluated:,} |", flush=True)


def populations(quick):
    X, y = make_data(200)
    warm_up(ESTIMATORS.values(), 200)
    huge, limit = (10**4, 0.1) if quick else (10**6, 2)
    for name, estimator in ESTIMATORS.items():
        for parameter in ("population_size", "tournament_size", "n_neighbors"):
            if hasattr(estimator, parameter):
                model = estimator(generations=None, max_time=limit, random_state=0)
                seconds = timed_fit(model.set_params(**{parameter: huge}), X, y)
                print(f"{name}, {parameter}={huge:,}, max_time={limit}: back in {seconds:.2f} s")


USUAL = operon, million, startup
SECTIONS = {f.__name__: f for f in (*USUAL, gplearn, threads, populations)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}")
    parser.add_argument("--against", type=Path, help="another checkout, to compare first fits with")
    parser.add_argument("--quick", action="store_true", help="only check that every section works")
    arguments = parser.parse_args()
    SECTIONS["startup"] = partial(startup, against=arguments.against)
    unasked = SECTIONS if arguments.quick else [f.__name__ for f in USUAL]
    with threadpool_limits(1):
        for section in arguments.sections or unasked:
            print(f"\n## {section}", flush=True)
            SECTIONS[section](arguments.quick)
