"""DynamicsRegressor on ODEBench, random networks, oscillators and a long record, beside PySINDy.

Usage: python examples/benchmarks/dynamics.py [--parts odebench networks oscillators long]
           [--systems odebench.csv] [--methods found given pysindy] [--n-jobs 2]

odebench     the file has the columns id, rates and starts. 150 even times from 0 to 10, with 0, 2%
             and 5% noise.
networks     sparse linear or mass-action networks of 6 to 12 states, drawn from the seed. 100 times
             to 10, with 1% noise, from three starts. "one run" has the first ones from one start.
oscillators  eight, from the position alone in two runs. 300 times to 20, with 2% noise.
long         100,000 rows of two states with 2% noise. It runs first, and prints its peak memory.

Noise is a share of each state's standard deviation. A result holds if it has at most 5 nodes a
state more than the system, and each rate's RMSE is under a tenth of its standard deviation, in the
box of the states with its upper ends a quarter further out. "given" fits the true form with unknown
constants. PySINDy counts as holding if any of its settings does, which a user could not tell.
"""

import argparse
import re
import warnings
from itertools import count, product
from time import perf_counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from scipy.integrate import solve_ivp
from sympy import lambdify

from skgp import DynamicsRegressor, Expression

PARTS = "odebench", "networks", "oscillators", "long"
# The acceleration, and two starts.
OSCILLATORS = {
    "spring": ("-4.0*x0", [[1, 0], [0, 4]]),
    "damped spring": ("-2.5*x0 - 0.3*x0_dot", [[2, 0], [-1, 2]]),
    "pendulum": ("-3.0*sin(x0)", [[2.6, 0], [0, 2]]),
    "damped pendulum": ("-4.0*sin(x0) - 0.2*x0_dot", [[2.8, 0], [-1, -3]]),
    "Duffing": ("-1.2*x0 - 0.8*x0**3 - 0.15*x0_dot", [[2, 0], [0, -2]]),
    "double well": ("1.1*x0 - 0.9*x0**3 - 0.2*x0_dot", [[2.2, 0], [-0.3, -1]]),
    "van der Pol": ("1.5*x0_dot - 1.5*x0**2*x0_dot - 1.1*x0", [[0.2, 0], [3, 0]]),
    "Rayleigh": ("0.8*x0_dot - 0.3*x0_dot**3 - 2.0*x0", [[0.2, 0], [3, 0]]),
}


class Case(NamedTuple):
    part: str
    name: str
    noise: float
    texts: list[str]
    starts: np.ndarray
    times: np.ndarray
    order: int = 1

    @property
    def names(self):
        return ["x0", "x0_dot"] if self.order == 2 else [f"x{j}" for j in range(len(self.texts))]


def odebench(table, noises):
    for noise, system in product(noises, table.to_dict("records")):
        starts = np.array([start.split() for start in system["starts"].split("; ")], float)
        texts = system["rates"].split("; ")
        yield Case("odebench", str(system["id"]), noise, texts, starts, np.linspace(0, 10, 150))


def network(n, is_linear, rng):
    """A random tree of conversions with two more. Under mass action, a third have two reactants."""
    order = rng.permutation(n)
    edges = {(order[rng.integers(max(0, j - 3), j)], order[j]) for j in range(1, n)}
    while len(edges) < n + 1:
        edges.add(tuple(rng.choice(n, 2, replace=False)))
    texts = ["0"] * n
    for source, sink in sorted(edges):
        reactants = [source]
        if not is_linear and rng.random() < 1 / 3:
            reactants.append(rng.choice([j for j in range(n) if j not in (source, sink)]))
        flow = "*".join([f"{rng.uniform(0.2, 1.2):.2f}", *(f"x{j}" for j in reactants)])
        for j in reactants:
            texts[j] += f" - {flow}"
        texts[sink] += f" + {flow}"
    return [text.removeprefix("0 + ").removeprefix("0 ") for text in texts]


def networks(n_networks, seed):
    for number in range(n_networks):
        rng = np.random.default_rng([seed, number])
        n = 6 + number % 7
        texts = network(n, number % 2 == 0, rng)
        starts = rng.uniform(0.1, 2, (3, n))
        name = f"{number} ({n} states)"
        yield Case("networks", name, 0.01, texts, starts, np.linspace(0, 10, 100))
        if number < n_networks / 3:
            yield Case("one run", name, 0.01, texts, starts[:1], np.linspace(0, 10, 100))


def oscillators():
    for name, (text, starts) in OSCILLATORS.items():
        times = np.linspace(0, 20, 300)
        yield Case("oscillators", name, 0.02, ["x0_dot", text], np.array(starts, float), times, 2)


def long_record():
    texts = ["1.1*x0 - 0.4*x0*x1", "0.1*x0*x1 - 0.5*x1"]
    return Case("long", "cycle", 0.02, texts, np.array([[10.0, 2]]), np.linspace(0, 1000, 100_000))


def rates_at(rates, states):
    return np.column_stack([rate.predict(states) for rate in rates])


def trajectories(rates, case):
    function = lambdify(case.names, [rate.to_sympy(guards="none") for rate in rates])

    def derivatives(_, state):
        return function(*state)

    settings = {"t_eval": case.times, "method": "LSODA", "rtol": 1e-10, "atol": 1e-12}
    span = case.times[[0, -1]]
    return np.array([solve_ivp(derivatives, span, start, **settings).y.T for start in case.starts])


def holds(found, rates, clean):
    low = clean.min(axis=(0, 1))
    high = clean.max(axis=(0, 1))
    points = np.random.default_rng(0).uniform(low, high + (high - low) / 4, (1000, len(rates)))
    true = rates_at(rates, points)
    errors = np.sqrt(((rates_at(found, points) - true) ** 2).mean(axis=0))
    is_short = sum(rate.size for rate in found) <= sum(rate.size + 5 for rate in rates)
    return bool(is_short and (errors < true.std(axis=0) / 10).all())


def by_skgp(noisy, case, seed, equations):
    X = pd.DataFrame(product(range(len(noisy)), case.times), columns=["run", "t"])
    y = pd.DataFrame(np.vstack(noisy), columns=case.names)
    model = DynamicsRegressor(
        time="t", run="run", equations=equations, order=case.order, random_state=seed
    )
    model.fit(X, y.iloc[:, :: case.order])
    return [list(model.equations_.values())], model.verdict_


def by_pysindy(noisy, names, times):
    import pysindy as ps

    found = []
    for degree in (1, 2, 3):
        np.random.seed(0)  # noqa: NPY002 (PySINDy places its test functions with it)
        terms = ps.PolynomialLibrary(degree)
        library = ps.WeakPDELibrary(function_library=terms, spatiotemporal_grid=times, K=200)
        model = ps.SINDy(feature_library=library)
        model.fit(list(noisy), t=[times] * len(noisy), feature_names=names)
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


def trial(case, method, seed):
    warnings.simplefilter("ignore")
    rates = [Expression.parse(text, case.names) for text in case.texts]
    clean = trajectories(rates, case)
    rng = np.random.default_rng([seed, int(re.sub(r"\D", "", case.name) or len(case.name))])
    noisy = clean + case.noise * clean.std(axis=(0, 1)) * rng.normal(size=clean.shape)
    given = dict(zip(case.names, with_unknown_constants(case.texts), strict=True))
    began = perf_counter()
    verdict = ""
    try:
        if method == "pysindy":
            found = by_pysindy(noisy, case.names, case.times)
        else:
            found, verdict = by_skgp(noisy, case, seed, given if method == "given" else None)
        text = "; ".join(map(str, found[0]))
    except ValueError as error:
        found = []
        text = str(error)
    seconds = perf_counter() - began
    is_held = any(holds(system, rates, clean) for system in found)
    if method != "pysindy":
        line = f"{case.part} {case.name:3} {case.noise:<5g} {method} {is_held!s:5} {seconds:5.1f} s"
        print(f"{line} ({verdict}) {text}", flush=True)
    if case.part == "long":
        import resource  # It is absent on Windows.

        print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")
    is_sure = verdict in ("law", "exact")
    row = {"part": case.part, "noise": case.noise, "method": method, "seconds": seconds}
    return row | {"holds": is_held, "is_sure": is_sure, "misleads": is_sure and not is_held}


def cases_of(arguments):
    if arguments.quick:
        table = pd.DataFrame({"id": [0], "rates": ["0.8*x0 - 0.02*x0**2"], "starts": ["2; 60"]})
        return list(odebench(table, [0.02]))
    cases = [long_record()] * ("long" in arguments.parts)
    if "networks" in arguments.parts:
        cases += networks(arguments.n_networks, arguments.seed)
    if "oscillators" in arguments.parts:
        cases += oscillators()
    if "odebench" in arguments.parts:
        table = pd.read_csv(arguments.systems)
        cases += odebench(table[table["id"].isin(arguments.ids or table["id"])], arguments.noise)
    return cases


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--systems", help="ODEBench's file")
    parser.add_argument("--ids", type=int, nargs="+", help="only these systems of ODEBench")
    parser.add_argument("--noise", type=float, nargs="+", default=[0, 0.02, 0.05], help="on them")
    parser.add_argument("--n-networks", type=int, default=14)
    parser.add_argument("--methods", nargs="+", default=["found", "given", "pysindy"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--n-jobs", type=int, default=1, help="fits to run at once")
    parser.add_argument("--quick", action="store_true", help="only check that the script works")
    arguments = parser.parse_args()
    if "odebench" in arguments.parts and arguments.systems is None and not arguments.quick:
        parser.error("the part odebench needs --systems")
    parallel_config("loky", inner_max_num_threads=1)
    # PySINDy is compared where all the states are measured and the record is short.
    results = Parallel(arguments.n_jobs, batch_size=1)(
        delayed(trial)(case, method, arguments.seed)
        for case, method in product(cases_of(arguments), arguments.methods)
        if method != "pysindy" or case.part not in ("oscillators", "long")
    )
    groups = pd.DataFrame(results).groupby(["part", "noise", "method"])
    counts = {"of": ("holds", "size"), "hold": ("holds", "sum"), "sure": ("is_sure", "sum")}
    counts["sure_and_wrong"] = "misleads", "sum"
    seconds = {"median_s": ("seconds", "median"), "most_s": ("seconds", "max")}
    print("", groups.agg(**counts, **seconds).round(1).to_string(), sep="\n")
