"""FormulaRegressor on textbook studies and on many subjects, with no starting values.

Usage: python examples/benchmarks/studies.py --studies FILE [--seeds 5] [--subjects 1000]

FILE is a CSV with the columns name, labels, model, by_label, scale, n_constants and deviation. The
folder of the same name holds a CSV for each study, with the target last. A fit counts if its
residual deviation is the listed one to four digits, or lower.
"""

import argparse
import re
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

from skgp import FormulaRegressor

ABSORPTION = "a[subject]*(exp(-b[subject]*t) - exp(-c[subject]*t))"


def run_study(study, table, seed):
    formula, X, y = study.model, table.iloc[:, :-1], table.iloc[:, -1]
    for name in study.by_label.split():
        formula = re.sub(rf"\b{name}\b", f"{name}[{study.labels}]", formula)
    if study.scale == "log":
        formula, y = f"log({formula})", np.log(y)
    start = perf_counter()
    model = FormulaRegressor(formula=formula, random_state=seed).fit(X, y)
    seconds = perf_counter() - start
    deviation = np.sqrt(((y - model.predict(X)) ** 2).sum() / (len(y) - study.n_constants))
    is_reached = deviation <= study.deviation * (1 + 1e-4)
    return {"study": study.name, "deviation": deviation, "reached": is_reached, "seconds": seconds}


def run_subjects(n):
    """A subject counts if its fit leaves no more error than its true constants do."""
    rng = np.random.default_rng(0)
    subject, t = np.repeat(np.arange(n), 10), np.tile(np.geomspace(0.2, 24, 10), n)
    a, b, c = rng.lognormal(np.log([10, 0.1, 1.5]), 0.4, (n, 3))[subject].T
    noise = rng.normal(0, 0.2, len(t))
    X, y = pd.DataFrame({"t": t, "subject": subject}), a * (np.exp(-b * t) - np.exp(-c * t)) + noise
    start = perf_counter()
    model = FormulaRegressor(formula=ABSORPTION, random_state=0).fit(X, y)
    seconds = perf_counter() - start
    reached = np.bincount(subject, (y - model.predict(X)) ** 2 - noise**2) <= 0
    _, slow, fast = np.reshape(list(model.constants_.values()), (3, n))
    print(
        f"{n:,} subjects with three constants each: {reached.sum():,} reached, "
        f"{(slow < fast).sum():,} with the slower rate first, in {seconds:.1f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--subjects", type=int, default=1000)
    parser.add_argument("--quick", action="store_true", help="one seed, and five subjects")
    options = parser.parse_args()
    run_subjects(5)
    if options.studies:
        fits = pd.DataFrame(
            run_study(
                study, pd.read_csv(options.studies.with_suffix("") / f"{study.name}.csv"), seed
            )
            for study in pd.read_csv(options.studies, keep_default_na=False).itertuples()
            for seed in range(1 if options.quick else options.seeds)
        )
        summary = {"deviation": "max", "reached": "sum", "seconds": "median"}
        print(fits.groupby("study", sort=False).agg(summary).to_string())
        seconds = fits.seconds.median()
        print(f"{fits.reached.sum()} of {len(fits)} reached, in a median of {seconds:.2f} s")
    if not options.quick:
        run_subjects(options.subjects)


if __name__ == "__main__":
    main()
