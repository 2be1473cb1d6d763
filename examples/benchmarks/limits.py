"""Measure the worst test R² of every default regressor, with its limits and without them.

Each is fitted on the same 70/30 splits of the three drug tables, and of any further tables. A table
is a CSV file with a header row and the target last.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import skgp
from skgp.datasets import fetch_pharma

DRUGS = ["bioavailability", "ld50", "ppb"]
METHODS = [
    *("Symbolic", "StandardGP", "SteadyStateGP", "DynOpEq", "NSGA2", "SecondChance"),
    *("PrototypeNiching", "ParsimonyGP", "SSHC", "ACASSHC", "GSGP"),
]
LOWEST_R2 = -3


def read_tables(arguments):
    if arguments.quick:
        return {"diabetes": load_diabetes(return_X_y=True)}
    tables = {
        name: fetch_pharma(name, data_home=arguments.data_home, return_X_y=True) for name in DRUGS
    }
    for path in arguments.tables:
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        tables[path.stem] = table[:, :-1], table[:, -1]
    return tables


def measure(model, X, y, seed):
    """The test R² as fitted and without limits, and whether the model has limits."""
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
    expression = model.set_params(random_state=seed).fit(X_train, y_train).expression_
    free = r2_score(y_test, expression.without_limits().predict(X_test))
    return model.score(X_test, y_test), free, expression.limits is not None


def main(arguments):
    settings = {"generations": 2, "max_evaluations": 500} if arguments.quick else {}
    seeds = range(1 if arguments.quick else arguments.splits)
    n_failed = 0
    print("| table | method | held | median R² | worst R² | worst without limits |")
    for name, (X, y) in read_tables(arguments).items():
        for method in arguments.only:
            model = getattr(skgp, f"{method}Regressor")(**settings)
            r2, free, is_held = np.transpose([measure(model, X, y, seed) for seed in seeds])
            n_failed += np.count_nonzero(r2 < LOWEST_R2)
            print(
                f"| {name} | {method} | {is_held.sum():.0f} of {len(seeds)} | {np.median(r2):.2f} "
                f"| {r2.min():.2f} | {free.min():.3g} |",
                flush=True,
            )
    print(f"\n{n_failed} fits have a test R² below {LOWEST_R2}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", type=Path, help="further CSV files")
    parser.add_argument("--data-home", help="the folder that holds the drug tables, or gets them")
    parser.add_argument("--only", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--splits", type=int, default=10, help="splits of each table")
    parser.add_argument("--quick", action="store_true", help="only check the script, on diabetes")
    warnings.filterwarnings("ignore", "The formula (leaves its limits|is not finite)")
    with threadpool_limits(1):
        main(parser.parse_args())
