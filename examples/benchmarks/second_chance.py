"""Does second chance help DynOpEq, NSGA-II or niching? Standard GP is there to compare with.

Usage: python examples/benchmarks/second_chance.py --tables DIR [--data-home DIR] [--n-jobs 2]

Each method runs with and without it, on the same splits and seeds and for as many evaluations. The
tables are the three drug tables, and those of DIR that SIGNAL names, with the target last.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from scipy.stats import false_discovery_control, wilcoxon
from sklearn.datasets import load_diabetes
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

import skgp
from skgp.datasets import fetch_pharma

DRUGS = ("bioavailability", "ld50", "ppb")
SIGNAL = ("airfoil", "concrete", "energy_cooling", "friedman_c2_500_5", "yacht")
METHODS = {
    "standard GP": skgp.StandardGPRegressor,
    "DynOpEq": skgp.DynOpEqRegressor,
    "NSGA-II": skgp.NSGA2Regressor,
    "niching": skgp.PrototypeNichingRegressor,
}
SETTINGS = {"population_size": 200, "generations": None, "max_size": 100}
SECOND_CHANCE = {"refresh_rate": 5, "replacement_pressure": 0.5}
EVALUATIONS = 40_000


def run_split(table, X, y, evaluations, seed):
    """For each method, the errors with second chance over those without."""
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
    warnings.simplefilter("ignore", RuntimeWarning)
    rows = []
    for name, method in METHODS.items():
        errors = []
        for more in {}, SECOND_CHANCE:
            model = method(max_evaluations=evaluations, random_state=seed, **SETTINGS, **more)
            test = root_mean_squared_error(y_test, model.fit(X, y).predict(X_test))
            errors.append([model.history_["best_loss"][-1], test, model.expression_.size])
        ratios = dict(zip(["train", "test", "size"], np.divide(*errors[::-1]), strict=True))
        group = "drugs" if table in DRUGS else "signal"
        merges = model.n_generations_ // SECOND_CHANCE["refresh_rate"]
        rows.append({"group": group, "table": table, "method": name, "merges": merges} | ratios)
    return rows


def p_value(ratios):
    """Wilcoxon's signed-rank test of the paired runs."""
    return wilcoxon(np.log(ratios)).pvalue if (ratios != 1).any() else 1.0


def report(results):
    print("Median test RMSE with second chance, over that without:")
    print(results.pivot_table("test", ["group", "table"], "method", "median").round(3), "\n")
    groups = results.groupby(["group", "method"])
    summary = groups[["train", "test", "size", "merges"]].median()
    for field in "train", "test":
        summary[f"p of {field}"] = false_discovery_control(groups[field].agg(p_value))
    print("Median ratios. The p-values are adjusted by Benjamini and Hochberg's method.")
    print(summary.round(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--data-home", help="where fetch_pharma keeps its files")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--n-jobs", type=int, default=1, help="splits to run at once")
    parser.add_argument("--quick", action="store_true", help="only check that the script works")
    options = parser.parse_args()
    parallel_config("loky", inner_max_num_threads=1)
    if options.quick:
        tables = {"diabetes": load_diabetes(return_X_y=True)}
    elif options.tables is None:
        parser.error("--tables is required")
    else:
        tables = {n: fetch_pharma(n, data_home=options.data_home, return_X_y=True) for n in DRUGS}
        for name in SIGNAL:
            values = pd.read_csv(options.tables / f"{name}.csv").to_numpy(float)
            tables[name] = values[:, :-1], values[:, -1]
    runs = Parallel(options.n_jobs)(
        delayed(run_split)(name, *data, 2_000 if options.quick else EVALUATIONS, seed)
        for seed in range(2 if options.quick else options.runs)
        for name, data in tables.items()
    )
    report(pd.DataFrame([row for rows in runs for row in rows]))
