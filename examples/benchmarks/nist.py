"""FormulaRegressor on NIST's nonlinear regression problems, with no starting values.

Usage: python examples/benchmarks/nist.py --problems DIR [--seeds 5] [--n-jobs 2]

DIR holds .dat files of NIST's Statistical Reference Datasets. A fit counts if it has the certified
sum of squares to 6 digits, the constants to 5 and their standard errors to 3.
"""

import argparse
import re
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from scipy.optimize import curve_fit

from skgp import FormulaRegressor

NEEDED = {"squares": 6, "constants": 5, "errors": 3}


class Problem(NamedTuple):
    name: str
    formula: str
    X: pd.DataFrame
    y: np.ndarray
    # By name, the certified value and standard error.
    constants: dict
    squares: float


def read_problem(path):
    text = path.read_text("utf-8")
    model = re.search(r"Model:.*?(log\[y\]|y) += (.*?)\+ +e\s*\n", text, re.DOTALL)
    target, formula = model.groups()
    formula = " ".join(formula.replace("[", "(").replace("]", ")").split())
    rows = re.findall(r"^ *(b\d+) *= *\S+ +\S+ +(\S+) +(\S+)", text, re.MULTILINE)
    squares = float(re.search(r"Residual Sum of Squares: *(\S+)", text)[1])
    values = np.loadtxt(text.splitlines()[60:])
    X = pd.DataFrame(values[:, 1:], columns=["x"] if values.shape[1] == 2 else ["x1", "x2"])
    y = values[:, 0] if target == "y" else np.log(values[:, 0])
    constants = {name: (float(value), float(error)) for name, value, error in rows}
    return Problem(path.stem, formula, X, y, constants, squares)


def simulated_problem():
    """Certified by SciPy, from the true constants."""

    def law(x, b1, b2):
        return b1 * (1 - np.exp(-b2 * x))

    x = np.linspace(50, 800, 15)
    y = law(x, 240, 2e-3) + np.random.default_rng(0).normal(0, 0.2, len(x))
    values, covariance = curve_fit(law, x, y, (240, 2e-3), xtol=1e-14, ftol=1e-14)
    constants = {f"b{j + 1}": (values[j], covariance[j, j] ** 0.5) for j in range(2)}
    squares = ((y - law(x, *values)) ** 2).sum()
    return Problem(
        "simulated", "b1*(1 - exp(-b2*x))", pd.DataFrame({"x": x}), y, constants, squares
    )


def digits(found, certified):
    return float(-np.log10(max(np.abs(np.divide(found, certified) - 1).max(), 1e-11)))


def run(problem, seed):
    # Loads the compiled solver, which a process does once.
    FormulaRegressor().fit(problem.X, problem.y)
    start = perf_counter()
    # NIST certifies plain least squares, though some of its residuals are uneven or correlated.
    model = FormulaRegressor(formula=problem.formula, noise="constant", random_state=seed)
    model.fit(problem.X, problem.y)
    seconds = perf_counter() - start
    values, errors = np.transpose(list(problem.constants.values()))
    squares = ((problem.y - model.predict(problem.X)) ** 2).sum()
    # The data's own rounding limits a sum of squares that is nearly zero.
    floor = 1e-20 * (problem.y**2).sum()
    return {
        "problem": problem.name,
        "squares": digits(squares + floor, problem.squares + floor),
        "constants": digits([model.constants_[name] for name in problem.constants], values),
        "errors": digits([model.standard_errors_[name] for name in problem.constants], errors),
        "seconds": seconds,
    }


def report(results):
    results["solved"] = (results[list(NEEDED)] >= pd.Series(NEEDED)).all(axis=1)
    columns = dict.fromkeys(NEEDED, "min") | {"solved": "sum", "seconds": "median"}
    print("The fewest correct digits over the seeds, the fits that count, and the median time:\n")
    print(results.groupby("problem").agg(columns).round(2).to_string())
    print(
        f"\n{results['solved'].sum()} of {len(results)} fits count. Median "
        f"{results['seconds'].median():.2f} s, slowest {results['seconds'].max():.2f} s."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--n-jobs", type=int, default=1, help="fits to run at once")
    parser.add_argument("--quick", action="store_true", help="only check that the script works")
    arguments = parser.parse_args()
    parallel_config("loky", inner_max_num_threads=1)
    if arguments.quick:
        problems, n_seeds = [simulated_problem()], 1
    elif arguments.problems is None:
        parser.error("--problems is required")
    else:
        problems = [read_problem(path) for path in sorted(arguments.problems.glob("*.dat"))]
        n_seeds = arguments.seeds
    fits = (delayed(run)(problem, seed) for problem in problems for seed in range(n_seeds))
    report(pd.DataFrame(Parallel(arguments.n_jobs)(fits)))
