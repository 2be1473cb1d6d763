"""Test R² of SymbolicRegressor on real tables, beside Operon and three ordinary regressors.

Usage: python examples/benchmarks/accuracy.py --tables DIR [--data-home DIR] [--n-jobs 2]

DIR holds CSV files with a header and the target last. Every fit has one thread.
"""

import argparse
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from _operon import RULES, operon_models, unexplained
from joblib import Parallel, delayed, parallel_config
from sklearn.datasets import load_diabetes, make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from skgp import SymbolicRegressor
from skgp.datasets import fetch_pharma

PHARMA = ("bioavailability", "ld50", "ppb")
OURS = ("skgp timed", "skgp default")


def contenders(seconds, seed):
    return {
        "skgp timed": SymbolicRegressor(generations=None, max_time=seconds, random_state=seed),
        "skgp default": SymbolicRegressor(random_state=seed),
        "ridge": make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 5, 19))),
        "forest": RandomForestRegressor(oob_score=True, random_state=seed),
        "boosting": HistGradientBoostingRegressor(random_state=seed),
        "mean": DummyRegressor(),
    }


def run_split(table, X, y, seconds, seed):
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
    models, results = contenders(seconds, seed), []

    def record(name, y_pred, size):
        share = unexplained(y_test, y_pred)
        results.append((table, name, seed, 1 - share, np.sqrt(share * y_test.var()), size))

    for name, model in models.items():
        y_pred = model.fit(X, y).predict(X_test)
        record(name, y_pred, model.expression_.size if name in OURS else np.nan)
    scaler, noise = StandardScaler().fit(X), np.sqrt(1 - models["forest"].oob_score_)
    scaled = scaler.transform(X), (y - y.mean()) / y.std(), scaler.transform(X_test)
    for name, y_pred, found in operon_models(*scaled, seconds, seed, noise):
        record(name, y_pred * y.std() + y.mean(), found["complexity"])
    return results


def report(results):
    medians = results.groupby(["table", "model"]).median()
    r2, rmse = medians["r2"].unstack(), medians["rmse"].unstack()
    print(r2[[*OURS, *RULES, "ridge", "forest", "boosting"]].round(4).to_string(), "\n")
    for name in (*OURS, *RULES):
        own = results[results["model"] == name]
        ahead = f"ahead of the better Operon on {(r2[name] > r2[[*RULES]].max(axis=1)).sum()}; "
        print(
            f"{name}: {ahead if name in OURS else ''}median size {own['size'].median():.0f}, "
            f"largest {own['size'].max():.0f}; {(own['r2'] < -1).sum()} of {len(own)} R² below -1"
        )
    for table in rmse.index.intersection(PHARMA):
        ratios = rmse.loc[table, [*OURS, *RULES]] / rmse.loc[table, "mean"]
        print(f"{table}, median RMSE over the mean predictor's:", ratios.round(3).to_dict())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--data-home", help="where fetch_pharma keeps its files")
    parser.add_argument("--n-jobs", type=int, default=1, help="splits to run at once")
    parser.add_argument("--output", type=Path, help="a CSV file for every split's result")
    parser.add_argument("--quick", action="store_true", help="only check that the script works")
    arguments = parser.parse_args()
    threadpool_limits(1)
    parallel_config("loky", inner_max_num_threads=1)
    if arguments.quick:
        tables, n_splits, seconds = {"diabetes": load_diabetes(return_X_y=True)}, 1, 1
    elif arguments.tables is None:
        parser.error("--tables is required")
    else:
        files = {f.stem: pd.read_csv(f).to_numpy(float) for f in arguments.tables.glob("*.csv")}
        tables = {name: (values[:, :-1], values[:, -1]) for name, values in files.items()}
        for name in PHARMA:
            tables[name] = fetch_pharma(name, data_home=arguments.data_home, return_X_y=True)
        n_splits, seconds = 5, 5

    X, y = make_friedman1(1_000, noise=1.0, random_state=0)
    SymbolicRegressor(generations=10).fit(X, y)
    start = perf_counter()
    SymbolicRegressor(random_state=0).fit(X, y)
    print(f"The default budget on 1,000 × 10: {perf_counter() - start:.1f} s\n", flush=True)

    runs = Parallel(arguments.n_jobs)(
        delayed(run_split)(name, *data, seconds, seed)
        for seed in range(n_splits)
        for name, data in tables.items()
    )
    columns = ["table", "model", "seed", "r2", "rmse", "size"]
    results = pd.DataFrame([row for rows in runs for row in rows], columns=columns)
    if arguments.output:
        results.to_csv(arguments.output, index=False)
    report(results)
