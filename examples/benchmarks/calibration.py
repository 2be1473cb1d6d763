"""How often the 95% intervals of inverse_predict hold the true value.

Usage: python examples/benchmarks/calibration.py [--runs 400] [--cases line counts] [--n-jobs 2]

Each run measures 24 standards, or 24 for each label, and fits them with the defaults. It then reads
one new sample from the middle of their range. A reading without one solution counts as a miss.
"""

import argparse
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config

from skgp import FormulaRegressor, SymbolicRegressor

STANDARDS = np.repeat(np.linspace(0.5, 10, 12), 2)
GAINS = {"A": 1.0, "B": 1.5, "C": 0.7}


def even(mean, rng):
    return rng.normal(mean, 0.5)


def relative(mean, rng):
    return mean * rng.normal(1, 0.08, mean.shape)


def power(mean, rng):
    return rng.normal(mean, 0.2 * np.sqrt(mean))


def lognormal(mean, rng):
    return mean * rng.lognormal(0, 0.25, mean.shape)


def line(x):
    return 2 + 3 * x


def decay(x):
    return 400 * np.exp(-0.45 * x)


class Case(NamedTuple):
    # None leaves the formula to the search.
    formula: str | None
    law: Callable
    measure: Callable
    replicates: int = 1
    loss: str = "rmse"
    noise: str = "auto"
    sigma: float | None = None


LINE = "a + b*x"
DECAY = "a*exp(-k*x)"
CASES = {
    "line": Case(LINE, line, even),
    "replicates": Case(LINE, line, even, replicates=4),
    "sigma": Case(LINE, line, even, sigma=0.5),
    "labels": Case("a[g] + b[g]*x", line, even),
    "saturation": Case("v*x/(k + x)", lambda x: 60 * x / (4 + x), even),
    "relative": Case(DECAY, decay, relative),
    "relative-replicates": Case(DECAY, decay, relative, replicates=3),
    "power": Case(DECAY, decay, power),
    "lognormal": Case(DECAY, decay, lognormal),
    "lognormal-declared": Case(DECAY, decay, lognormal, noise="lognormal"),
    "counts": Case(DECAY, decay, lambda mean, rng: rng.poisson(mean), loss="poisson"),
    "gamma": Case(DECAY, decay, lambda mean, rng: rng.gamma(25, mean / 25), loss="gamma"),
    "found": Case(None, decay, relative),
}


def covers(name, seed):
    case = CASES[name]
    rng = np.random.default_rng([seed, *name.encode()])
    labels = list(GAINS) if "[g]" in (case.formula or "") else ["A"]
    X = pd.DataFrame([(x, g) for g in labels for x in STANDARDS], columns=["x", "g"])
    y = case.measure((case.law(X["x"]) * X["g"].map(GAINS)).to_numpy(), rng)
    model = FormulaRegressor(case.formula) if case.formula else SymbolicRegressor()
    model.set_params(loss=case.loss, noise=case.noise, random_state=seed).fit(
        X, y, sigma=case.sigma
    )

    truth = rng.uniform(3, 7)
    reading = case.measure(np.full(case.replicates, case.law(truth)), rng).mean()
    try:
        found = model.inverse_predict(reading, X[:1], "x", case.replicates)
    except ValueError:
        return False
    return found.low <= truth <= found.high


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--n-jobs", type=int, default=1, help="fits to run at once")
    parser.add_argument("--quick", action="store_true", help="only check that the script works")
    args = parser.parse_args()
    n_runs = 1 if args.quick else args.runs
    print("| case | covered |\n|---|---|")
    with parallel_config("loky", inner_max_num_threads=1):
        for name in args.cases:
            hits = Parallel(args.n_jobs)(delayed(covers)(name, seed) for seed in range(n_runs))
            print(f"| {name} | {np.mean(hits):.1%} |", flush=True)


if __name__ == "__main__":
    main()
