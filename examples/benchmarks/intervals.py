"""How often intervals cover the truth, and how they compare with those of lmfit and statsmodels.

Usage: python examples/benchmarks/intervals.py [--tables DIR] [--laws FILE] [--simulations 400]
       [--designs 400] [--references] [--nlme] [--times] [--n-jobs 2]

--simulations fits each of the experiments in _experiments.py so many times, and --designs each of
those in _designs.py, with the defaults. --references needs the `bench` extra, and --nlme needs R
with its package nlme. --times compares a default fit with plain least squares, and times a mixed
fit of 1,000 subjects.

DIR holds CSV files with a header and the target last; SymbolicRegressor is fitted to 70% of each.
FILE is a CSV file of laws, with the columns of QUICK_LAW below, which FormulaRegressor fits to
simulated measurements. It gets the form, but neither the kind of noise nor its level.
"""

import argparse
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from _designs import DESIGNS, random_effects, run_design
from _experiments import EXPERIMENTS, against_lmfit, against_statsmodels, run_experiment
from _references import against_mixed_lm_and_glm, against_nlme, against_tobit, against_york
from joblib import Parallel, delayed, parallel_config
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from skgp import Expression, FormulaRegressor, SymbolicRegressor

PARTS = "tables", "laws", "simulations", "designs", "references", "nlme", "times"
COVERAGES = 0.5, 0.9, 0.99
QUICK_LAW = {
    "name": "decay",
    "formula": "a*exp(-t/b)",
    "constants": "120 1.7",
    # name:low:high, and :log to space it by ratio.
    "features": "t:0:10",
    "rows": 20,
    # The deviation is `level` times the true value, or if "absolute" times their deviation.
    "noise": "relative",
    "level": 0.02,
}


def share_covered(model, X, y, coverage):
    low, high = model.predict_interval(X, coverage).T
    return np.mean((low <= y) & (y <= high))


def run_table(name, X, y, seed, budget):
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
    model = SymbolicRegressor(random_state=seed, **budget).fit(X, y)
    shares = {f"{c:.0%}": share_covered(model, X_test, y_test, c) for c in COVERAGES}
    return {"table": name} | shares


def draw_features(law, rng):
    """A lone feature is evenly spaced, and several are drawn uniformly."""
    features, columns = [text.split(":") for text in law["features"].split()], {}
    for name, low, high, *by_ratio in features:
        shares = np.linspace(0, 1, law["rows"]) if len(features) == 1 else rng.random(law["rows"])
        low, high = float(low), float(high)
        columns[name] = low * (high / low) ** shares if by_ratio else low + (high - low) * shares
    return pd.DataFrame(columns)


def run_law(law, seed):
    rng = np.random.default_rng([seed, *law["name"].encode()])
    truth = dict(zip("abcd", map(float, str(law["constants"]).split()), strict=False))
    X = draw_features(law, rng)
    exact = Expression.parse(law["formula"], [*X, *truth]).predict(X.assign(**truth))
    sigma = law["level"] * (np.abs(exact) if law["noise"] == "relative" else exact.std())
    y, y_again = exact + sigma * rng.normal(size=(2, len(X)))
    model = FormulaRegressor(formula=law["formula"], noise="auto", random_state=seed).fit(X, y)
    errors = model.standard_errors_
    is_within = [abs(model.constants_[c] - truth[c]) <= 2 * errors[c] < np.inf for c in truth]
    return {
        "law": law["name"],
        "two standard errors": np.mean(is_within),
        "90% interval": share_covered(model, X, y_again, 0.9),
        "kind of noise": (model.noise_ == "relative") == (law["noise"] == "relative"),
    }


def seconds(model, data):
    start = perf_counter()
    model.set_params(random_state=0).fit(**data)
    return perf_counter() - start


def report_times(n_draws, n_subjects):
    times = []
    for seed in range(n_draws):
        model, data, _ = DESIGNS["even noise"](np.random.default_rng(seed))
        # A target of one sign may have relative noise, which the default must rule out.
        data["y"] += 2
        model.set_params(formula=f"{model.formula} + c")
        plain = clone(model).set_params(noise="constant", cluster=None)
        times.append([seconds(model, data), seconds(plain, data)])
    default, plain = np.median(times, axis=0)
    print(f"A default fit takes {default:.3f} s, {default / plain:.2f} times plain least squares.")
    model, data, _ = random_effects(np.random.default_rng(0), n_subjects)
    print(f"A mixed fit of {n_subjects:,} subjects takes {seconds(model, data):.1f} s.\n")


def report(results, by):
    means = 100 * pd.DataFrame(results).groupby(by, sort=False).mean()
    means.loc["mean"], means.loc["lowest"] = means.mean(), means.min()
    print(means.round(1).to_string(), "\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--laws", type=Path)
    parser.add_argument("--simulations", type=int, default=0, help="of each experiment")
    parser.add_argument("--references", action="store_true", help="compare with other libraries")
    parser.add_argument("--designs", type=int, default=0, help="runs of each design")
    parser.add_argument("--nlme", action="store_true", help="compare with R")
    parser.add_argument("--times", action="store_true")
    parser.add_argument("--splits", type=int, default=3, help="of each table")
    parser.add_argument("--repeats", type=int, default=20, help="of each law")
    parser.add_argument("--n-jobs", type=int, default=1, help="fits to run at once")
    parser.add_argument("--quick", action="store_true", help="only check that the script works")
    arguments = parser.parse_args()
    parallel_config("loky", inner_max_num_threads=1)
    tables, laws, budget = {}, [], {}
    if arguments.quick:
        tables, laws = {"diabetes": load_diabetes(return_X_y=True)}, [QUICK_LAW]
        arguments.splits, arguments.repeats, budget = 1, 2, {"generations": 5}
        arguments.simulations = arguments.designs = 1
    elif not any(getattr(arguments, part) for part in PARTS):
        parser.error(f"one of --{', --'.join(PARTS)} is required")
    else:
        for file in sorted(arguments.tables.glob("*.csv")) if arguments.tables else []:
            values = pd.read_csv(file).to_numpy(float)
            tables[file.stem] = values[:, :-1], values[:, -1]
        laws = pd.read_csv(arguments.laws).to_dict("records") if arguments.laws else []

    parallel, splits = Parallel(arguments.n_jobs), range(arguments.splits)
    if arguments.references:
        print("The largest difference, in percent:")
        differences = pd.Series(against_lmfit() | against_statsmodels())
        print((100 * differences).round(3).to_string(), "\n", flush=True)
    compared = against_tobit() | against_york() if arguments.references or arguments.quick else {}
    compared |= against_mixed_lm_and_glm() if arguments.references else {}
    compared |= against_nlme() if arguments.nlme else {}
    if compared:
        print("The largest difference, in percent:")
        print((100 * pd.DataFrame(compared).T).round(3).to_string(), "\n", flush=True)
    if arguments.times or arguments.quick:
        report_times(*(1, 10) if arguments.quick else (21, 1000))
    if seeds := range(arguments.designs):
        report(parallel(delayed(run_design)(n, seed) for n in DESIGNS for seed in seeds), "design")
    if seeds := range(arguments.simulations):
        fits = (delayed(run_experiment)(name, seed) for name in EXPERIMENTS for seed in seeds)
        report(parallel(fits), "experiment")
    if laws:
        fits = (delayed(run_law)(law, seed) for law in laws for seed in range(arguments.repeats))
        report(parallel(fits), "law")
    if tables:
        fits = (delayed(run_table)(n, *tables[n], seed, budget) for n in tables for seed in splits)
        report(parallel(fits), "table")
