"""What the replication scripts share: options, data, runs, tables and pictures."""

import argparse
import warnings
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from joblib import Memory, Parallel, delayed
from matplotlib.figure import Figure
from scipy.stats import mannwhitneyu
from sklearn.base import clone
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split
from tqdm import tqdm

from skgp._search.gp.standard import StandardGP
from skgp.datasets import fetch_pharma, make_benchmark
from skgp.measures import canberra
from skgp.plotting import HistoryDisplay

PHARMA = {"LD50": "ld50", "%F": "bioavailability", "PPB": "ppb"}


class Run(NamedTuple):
    history: dict
    train: float
    test: float
    # The test loss of predicting the training mean.
    baseline: float
    size: int


def run_once(model, X_train, X_test, y_train, y_test, watch_test):
    # The methods that are watched only record the loss on X_val, and never choose by it.
    watched = {"X_val": X_test, "y_val": y_test} if watch_test else {}
    loss = canberra if model.loss == "canberra" else root_mean_squared_error
    # No study reads pareto_front_, and writing out a front of bloated trees outlasts the search.
    with warnings.catch_warnings(), patch.object(StandardGP, "front", return_value=[]):
        # Without the interval guard, some formulas overflow on test rows.
        warnings.simplefilter("ignore", RuntimeWarning)
        model.fit(X_train, y_train, **watched)
        test = loss(y_test, model.predict(X_test))
    baseline = loss(y_test, np.full(len(y_test), y_train.mean()))
    history = model.history_
    return Run(history, history["best_loss"][-1], test, baseline, model.expression_.size)


class Study:
    """A study's command line, and its runs. Run `i` of every method has the same rows and seed."""

    def __init__(self, description, runs, offers_methods=False):
        parser = argparse.ArgumentParser(description=description)
        add = parser.add_argument
        add("--quick", action="store_true", help="only check the script: tiny runs, made-up data")
        add("--runs", type=int, help=f"runs per method; the study has {runs}")
        add("--readings", action="store_true", help="also run other readings of the thesis")
        add("--problems", nargs="+", help="run only these")
        if offers_methods:
            add("--methods", nargs="+", help="run only these rows, and standard GP to test against")
        add("--data-home", help="the folder that holds the drug data, or is to get it")
        add("--n-jobs", type=int, help="runs at once; the results do not depend on it")
        add("--output", type=Path, default=Path(), help="the folder for pictures")
        add("--cache", help="a folder in which to keep finished runs, so that a study can resume")
        self.options = parser.parse_args()
        self.quick = self.options.quick
        self.readings = self.options.readings or self.quick
        self.n_runs = self.options.runs or (2 if self.quick else runs)
        if self.quick:
            print("Quick mode: tiny runs, with synthetic stand-ins for the drug data.")
            print("These figures say nothing about the study.")
        print(f"{self.n_runs} runs per method (the study has {runs}). Figures are medians.")

    def includes(self, problem):
        """A quick run takes only the first problem that it is offered."""
        if self.quick and not self.options.problems:
            self.options.problems = [problem]
        return problem in (self.options.problems or [problem])

    def chosen(self, models):
        """The models that --methods names, after the first, which the others are tested against."""
        wanted = self.options.methods or list(models)
        if unknown := [name for name in wanted if name not in models]:
            raise SystemExit(f"--methods has {unknown}, but the methods are {list(models)}.")
        return {name: models[name] for name in [next(iter(models)), *wanted]}

    def splits(self, problem):
        """X_train, X_test, y_train and y_test for each run."""
        seeds = range(self.n_runs)
        if problem not in PHARMA:
            return [make_benchmark(problem, random_state=seed) for seed in seeds]
        if self.quick:
            rng = np.random.default_rng(list(PHARMA).index(problem))
            # A column of huge values makes most rows close, as in the drug data.
            X = rng.lognormal(size=(60, 6)) ** [1, 1, 1, 1, 1, 4]
            y = 10 * X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=60)
        else:
            X, y = fetch_pharma(PHARMA[problem], data_home=self.options.data_home, return_X_y=True)
        return [train_test_split(X, y, test_size=0.3, random_state=seed) for seed in seeds]

    def run(self, problem, models, watch_test=True):
        """A list of runs for each of the named models."""
        run = delayed(Memory(self.options.cache, verbose=0).cache(run_once))
        jobs = [
            run(self._prepared(model, seed), *split, watch_test)
            for seed, split in enumerate(self.splits(problem))
            for model in models.values()
        ]
        finished = Parallel(self.options.n_jobs, return_as="generator")(jobs)
        runs = list(tqdm(finished, problem, len(jobs), leave=False, disable=None))
        return {name: runs[i :: len(models)] for i, name in enumerate(models)}

    def _prepared(self, model, seed):
        model = clone(model).set_params(random_state=seed)
        if self.quick:
            small = {"generations": 5, "population_size": 20, "n_neighbors": 10, "max_attempts": 3}
            model.set_params(**{key: small[key] for key in small if hasattr(model, key)})
        return model

    def save(self, figure, name):
        self.options.output.mkdir(parents=True, exist_ok=True)
        figure.savefig(self.options.output / name, dpi=72)
        print(f"\nWrote {self.options.output / name}")


def values(runs, field):
    """A field of each run, or else the last value of that column of its history."""
    if field in Run._fields:
        return np.array([getattr(run, field) for run in runs])
    return np.array([run.history[field][-1] for run in runs])


def median(runs, field):
    return np.median(values(runs, field))


def p_value(runs, others, field="test"):
    """The two-sided Mann-Whitney test, uncorrected."""
    return mannwhitneyu(values(runs, field), values(others, field)).pvalue


def print_table(title, rows):
    """Print {row: {column: number}}."""
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [[title, *columns]]
    for name, row in rows.items():
        cells = (row.get(column, "") for column in columns)
        lines.append([name, *(cell if isinstance(cell, str) else f"{cell:.4g}" for cell in cells)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print()
    for name, *cells in lines:
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ", flush=True)


def print_results(problem, results, *fields):
    """Print each method's medians, its tests against the first method, and the mean predictor."""
    first, rows = next(iter(results)), {}
    for name, runs in results.items():
        rows[name] = {field: median(runs, field) for field in ("train", "test", *fields)}
        if name != first:
            for field in "train", "test":
                rows[name][f"p of {field} vs {first}"] = p_value(runs, results[first], field)
    print_table(problem, rows | {"mean predictor": {"test": median(results[first], "baseline")}})


def print_course(problem, results, column):
    """Print the median of a column of the histories at some generations along the runs."""
    last = max(len(run.history[column]) for runs in results.values() for run in runs) - 1
    rows = {name: {} for name in results}
    for generation in sorted({round(share * last) for share in (0, 0.05, 0.1, 0.25, 0.5, 0.75, 1)}):
        for name, runs in results.items():
            # A run that has ended keeps its last value.
            reached = [run.history[column][: generation + 1][-1] for run in runs]
            rows[name][str(generation)] = np.median(reached)
    print_table(f"{problem}, {column} by generation", rows)


def panels(n_rows, n_columns):
    figure = Figure(figsize=(3.6 * n_columns, 2.7 * n_rows), layout="constrained")
    return figure, figure.subplots(n_rows, n_columns, squeeze=False)


def draw(ax, title, results, y, x="generation", legend=False):
    """Draw a column of the histories: medians, in bands between the quartiles."""
    histories = {name: [run.history for run in runs] for name, runs in results.items()}
    display = HistoryDisplay(histories, y=y, x=x).plot(ax)
    ax.set_title(title)
    for band in display.bands_.values():
        band.set_alpha(0.1)
    if y == "validation_loss":
        baseline = median(next(iter(results.values())), "baseline")
        ax.axhline(baseline, color="black", linestyle=":", label="mean predictor")
        # Wild test errors would flatten the medians.
        curves = [line.get_ydata() for line in display.lines_.values()]
        low, high = min(baseline, np.min(curves)), max(baseline, np.quantile(curves, 0.97))
        ax.set(ylabel="test RMSE", ylim=(low - 0.2 * (high - low), high + 0.3 * (high - low)))
    ax.legend(fontsize="small").set_visible(legend)
