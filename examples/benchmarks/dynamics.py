"""DynamicsRegressor on ODEBench, beside PySINDy's weak form.

Usage: python examples/benchmarks/dynamics.py --systems odebench.csv [--noise 0 0.02] [--n-jobs 2]

The file has the columns id, rates and starts. Each system is integrated from its starts to 150 even
times from 0 to 10. A result holds if it has at most 5 nodes a state more than the system, and each
rate's RMSE is under a tenth of its standard deviation, in the box of the states with its upper ends
a quarter further out. "given" fits the true form with unknown constants. PySINDy counts as holding
if any of its settings does, which a user could not tell.
"""

import argparse
import re
import warnings
from itertools import count, product
from time import perf_counter

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from scipy.integrate import solve_ivp
from sympy import lambdify

from skgp import DynamicsRegressor, Expression

TIMES = np.linspace(0, 10, 150)
QUICK = {"id": [0], "rates": ["0.8*x0 - 0.02*x0**2"], "starts": ["2; 60"]}


def rates_at(rates, states):
    return np.column_stack([rate.predict(states) for rate in rates])


def trajectories(rates, starts):
    function = lambdify(rates[0].feature_names, [rate.to_sympy(guards="none") for rate in rates])

    def slopes(_, state):
        return function(*state)

    settings = {"t_eval": TIMES, "method": "LSODA", "rtol": 1e-10, "atol": 1e-12}
    return np.array([solve_ivp(slopes, TIMES[[0, -1]], start, **settings).y.T for start in starts])


def holds(found, rates, clean):
    low, high = clean.min(axis=(0, 1)), clean.max(axis=(0, 1))
    points = np.random.default_rng(0).uniform(low, high + (high - low) / 4, (1000, len(rates)))
    true = rates_at(rates, points)
    errors = np.sqrt(((rates_at(found, points) - true) ** 2).mean(axis=0))
    is_short = sum(rate.size for rate in found) <= sum(rate.size + 5 for rate in rates)
    return bool(is_short and (errors < true.std(axis=0) / 10).all())


def by_skgp(noisy, names, seed, equations=None):
    X = pd.DataFrame(product(range(len(noisy)), TIMES), columns=["run", "t"])
    model = DynamicsRegressor(time="t", run="run", equations=equations, random_state=seed)
    model.fit(X, pd.DataFrame(np.vstack(noisy), columns=names))
    return [list(model.equations_.values())], model.verdict_


def by_pysindy(noisy, names):
    import pysindy as ps

    found = []
    for degree in (1, 2, 3):
        np.random.seed(0)  # noqa: NPY002 (PySINDy places its test functions with it)
        terms = ps.PolynomialLibrary(degree)
        library = ps.WeakPDELibrary(function_library=terms, spatiotemporal_grid=TIMES, K=200)
        model = ps.SINDy(feature_library=library)
        model.fit(list(noisy), t=[TIMES] * len(noisy), feature_names=names)
        factors = [
            f"*{name.replace(' ', '*')}" * (name != "1") for name in model.get_feature_names()
        ]
        # The integrals take nearly all the time, so the thresholds share them.
        changes = np.vstack([library.convert_u_dot_integral(run) for run in noisy])
        for threshold in (0.001, 0.003, 0.01, 0.03, 0.1, 0.3):
            fit = ps.STLSQ(threshold, alpha=1e-8).fit(model.optimizer.Theta_, changes)
            sums = (
                " + ".join(f"{w:.6g}{factor}" for w, factor in zip(row, factors, strict=True) if w)
                for row in fit.coef_
            )
            found.append([Expression.parse(text or "0", names) for text in sums])
    return found


def with_unknown_constants(texts):
    numbers = count()
    return [re.sub(r"\d+\.\d+", lambda _: f"k{next(numbers)}", text) for text in texts]


def trial(system, noise, method, seed):
    warnings.simplefilter("ignore")
    texts = system["rates"].split("; ")
    names = [f"x{j}" for j in range(len(texts))]
    rates = [Expression.parse(text, names) for text in texts]
    starts = [np.array(start.split(), float) for start in system["starts"].split("; ")]
    clean, rng = trajectories(rates, starts), np.random.default_rng([seed, system["id"]])
    noisy = clean + noise * clean.std(axis=(0, 1)) * rng.normal(size=clean.shape)
    given = dict(zip(names, with_unknown_constants(texts), strict=True))
    began = perf_counter()
    try:
        if method == "pysindy":
            found, verdict = by_pysindy(noisy, names), ""
        else:
            found, verdict = by_skgp(noisy, names, seed, given if method == "given" else None)
        text = "; ".join(map(str, found[0]))
    except ValueError as error:
        found, verdict, text = [], "", str(error)
    seconds, is_held = perf_counter() - began, any(holds(own, rates, clean) for own in found)
    if method != "pysindy":
        line = f"{system['id']:3} {noise:<5g} {method} {is_held!s:5} {seconds:5.1f} s"
        print(f"{line} ({verdict}) {text}", flush=True)
    row = {"noise": noise, "method": method, "holds": is_held, "seconds": seconds}
    return row | {"misleads": verdict in ("law", "exact") and not is_held}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems")
    parser.add_argument("--ids", type=int, nargs="+", help="only these systems")
    parser.add_argument("--noise", type=float, nargs="+", default=[0, 0.02, 0.05])
    parser.add_argument("--methods", nargs="+", default=["found", "given", "pysindy"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--n-jobs", type=int, default=1, help="fits to run at once")
    parser.add_argument("--quick", action="store_true", help="only check that the script works")
    arguments = parser.parse_args()
    parallel_config("loky", inner_max_num_threads=1)
    if arguments.quick:
        table, arguments.noise = pd.DataFrame(QUICK), [0.02]
    elif arguments.systems is None:
        parser.error("--systems is required")
    else:
        table = pd.read_csv(arguments.systems)
    systems = table[table["id"].isin(arguments.ids or table["id"])].to_dict("records")
    cases = product(arguments.noise, arguments.methods, systems)
    results = Parallel(arguments.n_jobs, batch_size=1)(
        delayed(trial)(system, noise, method, arguments.seed) for noise, method, system in cases
    )
    groups = pd.DataFrame(results).groupby(["noise", "method"])
    print(f"\nOf {len(systems)} systems:")
    counts = {"hold": ("holds", "sum"), "sure_and_wrong": ("misleads", "sum")}
    print(groups.agg(**counts, median_seconds=("seconds", "median")).round(1))
