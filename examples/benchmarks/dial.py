"""Test R² along the front of a long formula, against boosting and an explainable boosting machine.

Usage: python examples/benchmarks/dial.py --tables DIR [--n-jobs 2]

DIR holds CSV files with a header and the target last. Every fit has one thread. The plot goes to
dial.png.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingRegressor
from joblib import Parallel, delayed, parallel_config
from sklearn.datasets import load_diabetes
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from skgp import SymbolicRegressor

MAX_SIZE = 512


def run_split(table, X, y, seconds, seed):
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
    # Two bags, and pairs only on narrow tables, keep the EBM near the others' time.
    pairs = 10 if X.shape[1] <= 30 else 0
    models = {
        "skgp": SymbolicRegressor(max_size=MAX_SIZE, generations=None, max_time=seconds),
        "boosting": HistGradientBoostingRegressor(),
        "EBM": ExplainableBoostingRegressor(outer_bags=2, interactions=pairs, n_jobs=1),
    }
    scores = {
        name: model.set_params(random_state=seed).fit(X, y).score(X_test, y_test)
        for name, model in models.items()
    }
    ours = models["skgp"]
    front = [(e.size, r2_score(y_test, e.expression.predict(X_test))) for e in ours.pareto_front_]
    return {"table": table, **scores, "size": ours.expression_.size, "front": front}


def plot(results):
    groups = results.groupby("table")
    n_rows = -(-len(groups) // 5)
    figure, axes = plt.subplots(n_rows, 5, figsize=(13, 2.4 * n_rows), layout="constrained")
    for ax, (table, own) in zip(axes.flat, groups, strict=False):
        for front in own["front"]:
            ax.step(*np.transpose(front), "C0", where="post")
        ax.plot(own["size"], own["skgp"], "k*", label="chosen")
        for name, colour in (("boosting", "C1"), ("EBM", "C2")):
            ax.axhline(own[name].mean(), color=colour, linestyle="--", label=name)
        lowest, highest = own[["skgp", "boosting", "EBM"]].stack().agg(["min", "max"])
        ax.set(title=table, xscale="log", xlim=(4, MAX_SIZE * 1.2), xlabel="size", ylabel="test R²")
        ax.set_ylim(lowest - 0.12, min(1.002, highest + 0.03))
    axes.flat[0].legend()
    for ax in axes.flat[len(groups) :]:
        ax.remove()
    figure.savefig("dial.png", dpi=70)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--n-jobs", type=int, default=1, help="splits to run at once")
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
        n_splits, seconds = arguments.splits, 10

    # Compile once, before the workers start.
    SymbolicRegressor(generations=10).fit(*load_diabetes(return_X_y=True))
    runs = Parallel(arguments.n_jobs)(
        delayed(run_split)(name, *data, seconds, seed)
        for seed in range(n_splits)
        for name, data in tables.items()
    )
    plot(results := pd.DataFrame(runs))
    means = results.drop(columns="front").groupby("table").mean()
    lead = means["skgp"] - means["boosting"]
    print(means.round(4).to_string())
    print(f"Ahead of boosting on {(lead > 0).sum()} of {len(lead)}; least lead {lead.min():.3f}")
