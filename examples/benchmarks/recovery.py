"""How many known formulas SymbolicRegressor recovers from their data, beside Operon.

Usage: python examples/benchmarks/recovery.py --formulas FILE [--n-jobs 2]

FILE is the table of Udrescu and Tegmark's Feynman formulas, or one with the same columns. SymPy
runs the text of its formulas as code, so give only a file that you trust. Every fit has one thread.
"""

import argparse
import signal
import tracemalloc
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import sympy
from _operon import operon_models, unexplained
from joblib import Parallel, delayed, parallel_config
from sklearn.datasets import make_friedman1
from threadpoolctl import threadpool_limits

from skgp import SymbolicRegressor

N_ROWS, NOISE, PROOF_SECONDS = 1_000, 0.01, 5
QUICK = {"gravity": ("m1*m2/r**2", {"m1": (1, 5), "m2": (1, 5), "r": (1, 2)})}


def read_formulas(path):
    """{name: (formula, {variable: (low, high)})}"""
    formulas = {}
    for row in pd.read_csv(path).dropna(subset="Formula").to_dict("records"):
        named = (i for i in range(1, 11) if pd.notna(row[f"v{i}_name"]))
        ranges = {row[f"v{i}_name"]: (row[f"v{i}_low"], row[f"v{i}_high"]) for i in named}
        formulas[row["Filename"]] = row["Formula"], ranges
    return formulas


def give_up(_, frame):
    # The alarm repeats, in case SymPy swallows it, so it can also ring while it is being handled.
    if frame.f_code is not equals_symbolically.__code__:
        raise TimeoutError


def equals_symbolically(expression, law):
    """Whether SymPy reduces the ratio, or else the difference, to a number in the time allowed."""
    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, PROOF_SECONDS, 0.1)
    try:
        found = expression.without_limits().to_sympy(guards="none")
        own = {s.name: s for s in law.free_symbols}
        found = found.xreplace({s: own.get(s.name, s) for s in found.free_symbols})
        floats = found.atoms(sympy.Float)
        found = found.xreplace({f: sympy.nsimplify(f, [sympy.pi], 1e-10) for f in floats})
        return any(sympy.simplify(rest).is_number for rest in (found / law, found - law))
    except TimeoutError:
        return False
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def run_formula(name, text, ranges, seconds, seed):
    symbols = {v: sympy.Symbol(v, positive=low >= 0 or None) for v, (low, _) in ranges.items()}
    law = sympy.parse_expr(text, symbols | {"ln": sympy.log, "arcsin": sympy.asin})
    rng, (low, high) = np.random.default_rng(seed), np.array(list(ranges.values()), float).T
    X, X_test = (
        pd.DataFrame(rng.uniform(low, high, (N_ROWS, len(low))), None, ranges) for _ in "ab"
    )
    function = sympy.lambdify(list(symbols.values()), law)
    y, y_test = function(*X.to_numpy().T), function(*X_test.to_numpy().T)

    results = []
    noisy = y + rng.normal(0, NOISE * y.std(), N_ROWS)
    # A formula that differs from the law by a number must also be this close to it.
    for label, target, close in [("skgp", y, 1e-10), ("skgp, 1% noise", noisy, NOISE**2)]:
        model = SymbolicRegressor(generations=None, max_time=seconds, random_state=seed)
        error = unexplained(y_test, model.fit(X, target).predict(X_test))
        same = error < close and equals_symbolically(model.expression_, law)
        results.append((name, label, error, same, text, str(model.expression_)))
    for label, y_pred, record in operon_models(X.to_numpy(), y, X_test.to_numpy(), seconds, seed):
        if label == "Operon best":
            results.append((name, label, unexplained(y_test, y_pred), None, text, record["model"]))
    return results


def report(results):
    for label, own in results.groupby("model"):
        counts = [f"below {limit:g} on {(own['error'] < limit).sum()}" for limit in (1e-10, 1e-6)]
        checked = own["symbolic"].dropna().astype(int)
        same = f"; the same formula: {checked.sum()}" if len(checked) else ""
        print(f"{label}, {len(own)} formulas: 1 - R² {', '.join(counts)}{same}", flush=True)


def large_table(n_rows):
    X, y = make_friedman1(n_rows, noise=1.0, random_state=0)
    start = perf_counter()
    model = SymbolicRegressor(random_state=0).fit(X, y)
    seconds = perf_counter() - start
    tracemalloc.start()
    model.fit(X, y)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    r2 = model.score(*make_friedman1(10_000, noise=0.0, random_state=1))
    print(f"{n_rows:,} × 10: {seconds:.1f} s, {megabytes:.0f} MB, R² without noise {r2:.6f}")
    print(model.expression_)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formulas", type=Path)
    parser.add_argument("--n-jobs", type=int, default=1, help="formulas to run at once")
    parser.add_argument("--output", type=Path, help="a CSV file for every formula's result")
    parser.add_argument("--quick", action="store_true", help="only check that the script works")
    arguments = parser.parse_args()
    threadpool_limits(1)
    parallel_config("loky", inner_max_num_threads=1)
    if not arguments.quick and arguments.formulas is None:
        parser.error("--formulas is required")
    formulas, seconds = (QUICK, 1) if arguments.quick else (read_formulas(arguments.formulas), 3)

    # Compile once, before the workers start.
    SymbolicRegressor(generations=10).fit(*make_friedman1(100))
    runs = Parallel(arguments.n_jobs)(
        delayed(run_formula)(name, *formula, seconds, seed)
        for seed, (name, formula) in enumerate(formulas.items())
    )
    columns = ["name", "model", "error", "symbolic", "law", "found"]
    results = pd.DataFrame([row for rows in runs for row in rows], columns=columns)
    if arguments.output:
        results.to_csv(arguments.output, index=False)
    report(results)
    large_table(1_000 if arguments.quick else 1_000_000)
