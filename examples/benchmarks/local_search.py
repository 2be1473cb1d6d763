"""Test R² of standard GP with local search, beside Operon's with its own in twice the time.

Usage: python examples/benchmarks/local_search.py --tables DIR [--n-jobs 2]

DIR holds CSV files with a header and the target last. Every fit has one thread and standardised
columns. Operon's 50 nodes leave out a weight on each variable, and skgp's count every number.
"""

import argparse
import warnings
from pathlib import Path
from time import perf_counter

import pandas as pd
from _operon import operon_models, unexplained
from joblib import Parallel, delayed, parallel_config
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from skgp import StandardGPRegressor

OPERON_SECONDS = 2
# Operon's operators, population and limit on size.
SETTINGS = {
    "function_set": "add sub mul div square sqrt log exp sin cos asin tanh min max".split(),  # noqa: SIM905
    "population_size": 500,
    "max_size": 50,
    "generations": None,
}
STEPS = {"local search": 1, "no local search": 0}


def run_split(table, X, y, seconds, seed):
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
    scaler = StandardScaler().fit(X)
    X = scaler.transform(X)
    X_test = scaler.transform(X_test)
    y_test = (y_test - y.mean()) / y.std()
    y = (y - y.mean()) / y.std()
    rows = []

    def record(name, y_pred, size, start):
        r2 = 1 - unexplained(y_test, y_pred)
        rows.append((table, name, r2, size, perf_counter() - start))

    warnings.simplefilter("ignore", RuntimeWarning)
    for name, n_steps in STEPS.items():
        model = StandardGPRegressor(local_search=n_steps, random_state=seed, **SETTINGS)
        # This loads the compiled code.
        model.set_params(max_evaluations=1_500).fit(X, y)
        start = perf_counter()
        model.set_params(max_evaluations=None, max_time=seconds / 2).fit(X, y)
        record(name, model.predict(X_test), model.expression_.size, start)
    start = perf_counter()
    for name, y_pred, found in operon_models(X, y, X_test, seconds, seed):
        if name == "Operon best":
            record("Operon", y_pred, found["complexity"], start)
    return rows


def report(results):
    r2 = results.groupby(["table", "model"])["r2"].median().unstack()
    print(r2.round(4).to_string(), "\n")
    print(results.groupby("model")[["size", "seconds"]].median().round(2).to_string(), "\n")
    for name in STEPS:
        gaps = r2[name] - r2["Operon"]
        print(
            f"{name}: median R² {r2[name].median():.4f} for Operon's {r2['Operon'].median():.4f}; "
            f"median gap {gaps.median():+.4f}; ahead on {(gaps > 0).sum()} of {len(gaps)}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--splits", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0, help="that of the first split")
    parser.add_argument("--n-jobs", type=int, default=1, help="splits to run at once")
    parser.add_argument("--quick", action="store_true", help="only check that the script works")
    options = parser.parse_args()
    threadpool_limits(1)
    parallel_config("loky", inner_max_num_threads=1)
    if options.quick:
        tables = {"diabetes": load_diabetes(return_X_y=True)}
    elif options.tables is None:
        parser.error("--tables is required")
    else:
        files = {f.stem: pd.read_csv(f).to_numpy(float) for f in options.tables.glob("*.csv")}
        tables = {name: (values[:, :-1], values[:, -1]) for name, values in files.items()}
    runs = Parallel(options.n_jobs)(
        delayed(run_split)(name, *data, 1 if options.quick else OPERON_SECONDS, options.seed + i)
        for i in range(1 if options.quick else options.splits)
        for name, data in tables.items()
    )
    columns = ["table", "model", "r2", "size", "seconds"]
    report(pd.DataFrame([row for rows in runs for row in rows], columns=columns))
