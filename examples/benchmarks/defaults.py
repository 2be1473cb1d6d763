"""Measure the settings behind the defaults of the papers' methods.

Each setting is fitted on the same 70/30 splits of every table. A table is a CSV file with a header
row and the target last.
"""

import argparse
from itertools import product
from pathlib import Path
from time import process_time

import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.model_selection import KFold, cross_validate, train_test_split
from threadpoolctl import threadpool_limits

import skgp
from skgp.datasets import make_benchmark
from skgp.measures import canberra

# Longer tables are sampled, to keep the sweeps short.
MAX_ROWS = 1000
THRESHOLDS = [0.01, 0.03, 0.1, 0.3, 0.6]
FUNCTIONS = ["C1", "C2", "C3", "C4", "C5", "NC1", "NC2", "NC3", "NC4", "NC5"]


def grid(**options):
    return [dict(zip(options, chosen, strict=True)) for chosen in product(*options.values())]


SWEEPS = {
    "StandardGP": [{}],
    "SteadyStateGP": [{}],
    "DynOpEq": grid(population_size=[200, 500], generations=[50]),
    "NSGA2": [*grid(population_size=[500, 1000]), {"eliminate_duplicates": False}],
    "SecondChance": [{}],
    "PrototypeNiching": grid(population_size=[200], acceptance_threshold=THRESHOLDS),
    "ParsimonyGP": [{}],
    "SSHC": grid(generations=[10, 20, 30, 100], mutation_depth=[1, 2, 3]),
    "ACASSHC": [{}],
    "GSGP": [{}],
}


def build(method, quick, **settings):
    model = getattr(skgp, f"{method}Regressor")(**settings)
    return model.set_params(generations=2, max_evaluations=500) if quick else model


def read_tables(folder):
    for path in sorted(folder.glob("*.csv")):
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        table = np.random.default_rng(0).permutation(table)[:MAX_ROWS]
        yield table[:, :-1], table[:, -1]


def measure(model, X, y, seed):
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
    start = process_time()
    model = clone(model).set_params(random_state=seed).fit(X_train, y_train)
    seconds = process_time() - start
    return model.score(X_test, y_test), model.expression_.size, seconds


def sweep(method, grid_of_settings, tables, n_splits, quick):
    print("| setting | median R² | mean R², floored at 0 | worst R² | size | seconds |")
    for settings in grid_of_settings:
        model = build(method, quick, **settings)
        fits = [measure(model, X, y, seed) for X, y in tables for seed in range(n_splits)]
        r2, size, seconds = np.transpose(fits)
        print(
            f"| {settings or 'defaults'} | {np.median(r2):.3f} | {r2.clip(0).mean():.3f} "
            f"| {r2.min():.2f} | {np.median(size):.0f} | {seconds.mean():.2f} |",
            flush=True,
        )


def sweep_published_niching(n_splits, quick):
    """The seeds differ from those of the replication, which uses the threshold chosen here."""
    print("| acceptance_threshold | mean test Canberra | prototypes at the end |")
    small = {"max_evaluations": 300} if quick else {}
    for threshold in THRESHOLDS:
        losses, prototypes = [], []
        for name, seed in product(FUNCTIONS[: 1 if quick else None], range(100, 100 + n_splits)):
            X_train, X_test, y_train, y_test = make_benchmark(name, random_state=seed)
            model = skgp.PrototypeNichingRegressor.from_paper(
                "niching",
                max_attempts=10,
                acceptance_threshold=threshold,
                random_state=seed,
                **small,
            ).fit(X_train, y_train)
            rows = np.random.default_rng(0).permutation(len(y_test))[:5000]
            losses.append(canberra(y_test[rows], model.predict(X_test[rows])))
            prototypes.append(model.history_["prototypes"][-1])
        print(f"| {threshold} | {np.mean(losses):.3f} | {np.median(prototypes):.0f} |", flush=True)


def check_on_diabetes(methods, quick):
    print("| method | 5-fold R² | unscaled | seconds |")
    folds = KFold(5, shuffle=True, random_state=0)
    for method in methods:
        model, start = build(method, quick, random_state=0), process_time()
        scaled, raw = (
            cross_validate(model, *load_diabetes(return_X_y=True, scaled=on), cv=folds)[
                "test_score"
            ]
            for on in (True, False)
        )
        seconds = (process_time() - start) / 10
        print(f"| {method} | {scaled.mean():.2f} | {raw.mean():.2f} | {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    sections = [*SWEEPS, "published-niching", "diabetes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="the folder of CSV files")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=sections,
        default=sections,
        help="run only these; with some methods, diabetes covers only those",
    )
    parser.add_argument(
        "--no-sweeps", action="store_true", help="measure only each method's defaults"
    )
    parser.add_argument("--splits", type=int, default=2, help="splits of each table")
    parser.add_argument("--quick", action="store_true", help="only check the script, on diabetes")
    arguments = parser.parse_args()
    quick, n_splits = arguments.quick, 1 if arguments.quick else arguments.splits
    diabetes = load_diabetes(return_X_y=True)
    tables = [diabetes] if quick else list(read_tables(arguments.folder or Path()))
    if not tables:
        parser.error("give a folder that holds CSV files, or --quick")
    for method in SWEEPS:
        build(method, quick=True).fit(*diabetes)  # Compiling is not timed.
    with threadpool_limits(1):
        for section in arguments.only:
            print(f"\n## {section}")
            if section == "published-niching":
                sweep_published_niching(n_splits, quick)
            elif section == "diabetes":
                check_on_diabetes([m for m in SWEEPS if m in arguments.only] or SWEEPS, quick)
            else:
                settings = [{}] if arguments.no_sweeps else SWEEPS[section]
                sweep(section, settings, tables, n_splits, quick)
