"""Time every public call at a usual size and at ten times that size. Run it on an idle machine.

Usage: python examples/benchmarks/calls.py [WORD ...] [--quick]
       python examples/benchmarks/calls.py --targets

Words keep the rows whose names hold them all. A time is the CPU time of the fastest of a few calls,
on one thread. Memory is the peak that tracemalloc sees in a call of its own. The searches of the
table last three generations. A peer is scikit-learn's HistGradientBoosting with its defaults, or
lmfit from the true constants.

--targets prints four ratios of default fits and their predictions. That of n_jobs is by the clock,
and needs two idle cores.
"""

import argparse
import gc
import pickle
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from time import perf_counter, process_time
from typing import NamedTuple

import _workloads as w
import lmfit
import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import Ridge
from sympy.core.cache import clear_cache
from threadpoolctl import threadpool_limits

import skgp
from skgp import Expression, callbacks, measures, plotting, scorers

GROWTH = 10
# A call is repeated until it has had so many seconds, with its preparation.
SECONDS = 0.03
PAPERS = {name: kind for name, kind in vars(skgp).items() if hasattr(kind, "from_paper")}


class Row(NamedTuple):
    name: str
    size: int
    unit: str
    # From a size to the call that is timed; and the same for a peer.
    prepare: Callable
    peer: Callable | None = None


def fit(make, data, arguments=lambda X, y: {}, **parameters):
    def prepare(size):
        X, y = data(size)
        return partial(make(**parameters).fit, X, y, **arguments(X, y))

    return prepare


def fit_with(make, parameter, **parameters):
    """The size is that of a parameter."""
    return lambda size: fit(make, w.numbers, **{parameter: size}, **parameters)(200)


def on_rows(call, make, data, *sizes):
    """``call(model, X, y)``. The size is that of the new rows."""
    return lambda size: partial(call, w.fitted(make, data, *sizes), *data(size))


def on_model(call, make, data):
    """``call(model, X, y)``. The size is that of the training data."""
    return lambda size: partial(call, w.fitted(make, data, size), *data(size))


def on_one_row(make, data):
    return lambda size: partial(w.fitted(make, data, size).predict, data(size)[0][:1])


def after_fit(call, prepare):
    """The first ``call(model)``, which does what the fit has left for later."""
    return lambda size: partial(call, prepare(size)())


def once_stored(call, make, data):
    """``call(model)``, when pickling has done what the fit left for later."""
    return lambda size: partial(call, round_trip(w.fitted(make, data, size)))


def after_run(call):
    """``call(model, X, y)``. The size is that of the population."""

    def prepare(size):
        X, y = w.numbers(200)
        return partial(call, w.traced_gp(population_size=size).fit(X, y), X, y)

    return prepare


def on(call, data):
    return lambda size: partial(call, *data(size))


def on_formula(call, formula):
    return lambda size: partial(call, formula(size))


def of_X(name):
    return lambda model, X, y: getattr(model, name)(X)


def of_model(name, *arguments):
    return lambda model, X, y: getattr(model, name)(*arguments)


def drawn(display, n_arguments):
    def draw(*arguments):
        display.from_estimator(*arguments[:n_arguments])
        plt.gcf().canvas.draw()
        plt.close("all")

    return draw


def round_trip(model):
    return pickle.loads(pickle.dumps(model))


def to_sympy(formula):
    clear_cache()
    return formula.to_sympy()


def with_intervals(formula):
    def call(X, y):
        return w.formula(formula=formula).fit(X, y).confidence_intervals()

    return on(call, partial(w.curve, formula=formula))


def lmfit_with_intervals(formula):
    def call(X, y):
        model = lmfit.Model(w.CURVES[formula])
        return model.fit(y, model.make_params(), t=X["t"].to_numpy()).conf_interval(sigmas=[0.95])

    return on(call, partial(w.curve, formula=formula))


def wide(features):
    return w.numbers(500, features)


def many_classes(n_classes):
    return w.classes(1_000, n_classes)


def many_runs(runs):
    return w.trajectories(40, runs)


def censored(X, y):
    return {"censored": -1 * (y < np.quantile(y, 0.2))}


def weighted(X, y):
    return {"sample_weight": np.random.default_rng(0).lognormal(size=len(y))}


def errors_in_x(X, y):
    return {"sigma": 0.3, "sigma_X": 0.02}


def fits_of_sums():
    name = "SymbolicRegressor.fit"
    for size in 500, 10_000:
        yield Row(name, size, "rows", fit(w.regressor, w.numbers), fit(w.boosted, w.numbers))
    yield Row(name, 100, "features", fit(w.regressor, wide), fit(w.boosted, wide))
    name = "SymbolicRegressor.fit, categories"
    yield Row(name, 3_000, "rows", fit(w.regressor, w.table), fit(w.boosted, w.table))
    yield Row(name, 100, "labels", fit(w.regressor, w.labelled))
    options = {
        "mae": fit(w.regressor, w.numbers, loss="mae"),
        "poisson": fit(w.regressor, w.counts, loss="poisson"),
        "weights": fit(w.regressor, w.numbers, weighted),
        "censored": fit(w.regressor, w.numbers, censored),
        "sigma_X": fit(w.regressor, w.numbers, errors_in_x),
        "monotonic": fit(w.regressor, w.numbers, monotonic_cst=[0] * 3 + [1] * 7),
        "template": fit(w.regressor, w.numbers, template="a*x3 + f(x0, x1)"),
        "units": fit(w.regressor, w.numbers, X_units=["m", "s"] * 5, y_units="m"),
    }
    for option, prepare in options.items():
        yield Row(f"SymbolicRegressor.fit, {option}", 200, "rows", prepare)
    pickled = after_fit(round_trip, options["sigma_X"])
    yield Row("SymbolicRegressor, first pickle, sigma_X", 30, "rows", pickled)
    yield Row("SymbolicRegressor.fit, subjects", 20, "labels", fit(w.regressor, w.subjects))
    for size, unit, data in (1_000, "rows", w.classes), (2, "classes", many_classes):
        peer = fit(w.boosted_classifier, data)
        yield Row("SymbolicClassifier.fit", size, unit, fit(w.classifier, data), peer)
    yield Row("SymbolicTransformer.fit", 200, "rows", fit(w.transformer, w.numbers))


def fits_of_papers():
    for name, kind in PAPERS.items():
        make = partial(w.search, kind)
        count = "population_size" if hasattr(kind, "population_size") else "n_neighbors"
        yield Row(f"{name}.fit", 1_000, "rows", fit(make, w.numbers))
        yield Row(f"{name}.fit", 200, "individuals", fit_with(make, count))
        yield Row(f"{name}.fit", 5, "generations", fit_with(make, "generations"))
    name = "StandardGPRegressor.fit"
    yield Row(name, 100, "features", fit(w.standard_gp, wide))
    for option, value in ("weighted_fitness", True), ("local_search", 1), ("selection", "lexicase"):
        prepare = fit(w.standard_gp, w.numbers, **{option: value})
        yield Row(f"{name}, {option}", 1_000, "rows", prepare)
    for name in sorted({*callbacks.__all__} - {"Generation", "Measure"}):
        attached = [getattr(callbacks, name)()]
        prepare = fit(w.standard_gp, w.numbers, callbacks=attached, validation_fraction=0.2)
        yield Row(f"callbacks.{name}", 500, "rows", prepare)


def fits_of_given_forms():
    name = "FormulaRegressor.fit"
    peer = lmfit_with_intervals(w.DECAY)
    for size in 50, 10_000:
        yield Row(f"{name}, intervals", size, "rows", with_intervals(w.DECAY), peer)
    options = {
        "mae": fit(w.formula, w.curve, loss="mae"),
        "gamma": fit(w.formula, w.curve, loss="gamma"),
        "censored": fit(w.formula, w.curve, censored),
        "sigma_X": fit(w.formula, w.curve, errors_in_x),
    }
    for option, prepare in options.items():
        yield Row(f"{name}, {option}", 500, "rows", prepare)
    yield Row(f"{name}, by label", 100, "labels", fit(w.by_subject, w.subjects))
    yield Row(f"{name}, random effects", 100, "labels", fit(w.mixed, w.subjects))
    for name, make in {"": w.dynamics, ", equations": w.predation}.items():
        yield Row(f"DynamicsRegressor.fit{name}", 100, "rows", fit(make, w.trajectories))
        yield Row(f"DynamicsRegressor.fit{name}", 1, "runs", fit(make, many_runs))


def predictions():
    predict = of_X("predict")
    for kind, data in {"array": w.numbers, "frame": w.frame, "categories": w.table}.items():
        name = f"SymbolicRegressor.predict, {kind}"
        ours, peer = (on_rows(predict, make, data) for make in (w.regressor, w.boosted))
        yield Row(name, 1, "rows", ours, peer)
        yield Row(name, 100_000, "rows", ours, peer)
    for unit, size, data in ("features", 100, wide), ("labels", 25, w.labelled):
        both = (on_one_row(make, data) for make in (w.regressor, w.boosted))
        yield Row("SymbolicRegressor.predict, one row", size, unit, *both)
    for name, make, data in [
        ("SymbolicClassifier.predict_proba", w.classifier, w.classes),
        ("SymbolicTransformer.transform", w.transformer, w.numbers),
        ("StandardGPRegressor.predict", w.standard_gp, w.numbers),
        ("FormulaRegressor.predict", w.formula, w.curve),
        ("DynamicsRegressor.predict", w.predation, w.trajectories),
    ]:
        for size in 1, 100_000:
            yield Row(name, size, "rows", on_rows(of_X(name.split(".")[1]), make, data))
    for name, make, data in [
        ("SymbolicRegressor.predict_interval", w.regressor, w.table),
        ("SymbolicRegressor.predict_terms", w.regressor, w.table),
        ("SymbolicRegressor.explain", w.regressor, w.table),
        ("SymbolicClassifier.explain", w.classifier, w.classes),
        ("FormulaRegressor.predict_interval", w.formula, w.curve),
        ("DynamicsRegressor.predict_interval", w.predation, w.trajectories),
    ]:
        yield Row(name, 1_000, "rows", on_rows(of_X(name.split(".")[1]), make, data))
    staged = on_rows(lambda model, X, y: [*model.staged_predict(X)], w.standard_gp, w.numbers)
    yield Row("StandardGPRegressor.staged_predict", 10_000, "rows", staged)

    def invert(model, X, y):
        return model.inverse_predict(y.clip(4, 9))

    yield Row("FormulaRegressor.inverse_predict", 100, "rows", on_rows(invert, w.formula, w.curve))


def results():
    look = after_fit(lambda model: model.verdict_, fit(w.regressor, w.numbers))
    yield Row("SymbolicRegressor.verdict_, first look", 300, "rows", look)
    for name, make, size, unit, data in [
        ("SymbolicRegressor", w.regressor, 300, "rows", w.numbers),
        ("SymbolicRegressor, categories", w.regressor, 1_000, "rows", w.table),
        ("SymbolicRegressor", w.regressor, 20, "labels", w.subjects),
        ("SymbolicClassifier", w.classifier, 300, "rows", w.classes),
        ("FormulaRegressor", w.by_subject, 100, "labels", w.subjects),
        ("DynamicsRegressor", w.predation, 2, "runs", many_runs),
    ]:
        yield Row(f"{name}, first pickle", size, unit, after_fit(round_trip, fit(make, data)))
        for method in "confidence_intervals", "summary":
            yield Row(
                f"{name}, {method}", size, unit, once_stored(methodcaller(method), make, data)
            )
    pickled = after_run(lambda model, X, y: round_trip(model))
    yield Row("StandardGPRegressor, first pickle", 500, "individuals", pickled)
    estimate = on_model(of_model("estimate", "log(2)/k"), w.by_subject, w.subjects)
    yield Row("FormulaRegressor.estimate", 100, "labels", estimate)

    def compare_fits(labels):
        makers = {"shared": w.formula, "by label": w.by_subject, "mixed": w.mixed}
        fits = {name: w.fitted(make, w.subjects, labels) for name, make in makers.items()}
        return lambda: str(skgp.compare_fits(fits))

    def compare(runs):
        models = {"gp": w.standard_gp(population_size=50), "ridge": Ridge()}
        return lambda: str(skgp.compare(models, *w.numbers(200), cv=max(runs, 2), verbose=0))

    yield Row("compare_fits", 100, "labels", compare_fits)
    yield Row("compare", 5, "runs", compare)


def exports():
    calls = {
        "str": str,
        "parse": lambda formula: Expression.parse(str(formula), formula.feature_names),
        "from_json": lambda formula: Expression.from_json(formula.to_json()),
        "simplify": Expression.simplify,
        "diff": lambda formula: formula.diff(formula.feature_names[0]),
        "to_sympy": to_sympy,
        "to_sql": methodcaller("to_sql", "postgresql"),
    }
    calls |= {name: methodcaller(name) for name in ("to_latex", "to_python", "to_c", "to_json")}
    for name, call in calls.items():
        yield Row(f"Expression.{name}", 20, "terms", on_formula(call, w.long_formula))
        yield Row(f"Expression.{name}", 200, "labels", on_formula(call, w.lookup))
    yield Row("Expression.to_excel", 5, "terms", on_formula(Expression.to_excel, w.long_formula))
    yield Row("Expression.to_excel", 10, "labels", on_formula(Expression.to_excel, w.lookup))


def measurements():
    for name, call in {
        "alignment": lambda X, y: measures.alignment(X[:, 0], y),
        "bloat": lambda X, y: measures.bloat(X[:, 0], y),
        "canberra": lambda X, y: measures.canberra(X[:, 0], y),
        "cross_correlation": lambda X, y: measures.cross_correlation(X[:, 0], y),
        "diversity": lambda X, y: measures.diversity(X),
        "entropy": lambda X, y: measures.entropy(y),
        "overfitting": lambda X, y: measures.overfitting(X[:, 0], y),
        "redundancy": lambda X, y: measures.redundancy([w.long_formula(20)], X),
        "multi_slope_complexity": measures.multi_slope_complexity,
        "graph_based_complexity": measures.graph_based_complexity,
        "graph_based_learning_ability": lambda X, y: measures.graph_based_learning_ability(
            X, y, X[:, 0]
        ),
        "weighted_fitness": lambda X, y: measures.weighted_fitness(X, y, X[:, 0]),
    }.items():
        yield Row(f"measures.{name}", 1_000, "rows", on(call, w.numbers))
    for call in measures.multi_slope_complexity, measures.graph_based_complexity:
        yield Row(f"measures.{call.__name__}", 100, "features", on(call, wide))
    for name in sorted({*scorers.__all__} - {"make_graph_scorer"}):
        prepare = on_rows(getattr(scorers, name), w.traced_gp, w.numbers)
        yield Row(f"scorers.{name}", 1_000, "rows", prepare)


def displays():
    for name, n_arguments, make, data in [
        ("EffectsDisplay", 2, w.regressor, w.table),
        ("TermsDisplay", 2, w.regressor, w.table),
        ("FitDisplay", 3, w.formula, w.curve),
        ("ParetoFrontDisplay", 3, w.regressor, w.table),
    ]:
        draw = drawn(getattr(plotting, name), n_arguments)
        yield Row(name, 10_000, "rows", on_rows(draw, make, data))
    draw = drawn(plotting.FitDisplay, 3)
    yield Row("FitDisplay", 20, "labels", on_model(draw, w.by_subject, w.subjects))
    draw = drawn(plotting.TrajectoryDisplay, 3)
    yield Row("TrajectoryDisplay", 2, "runs", on_model(draw, w.predation, many_runs))
    for name in "GenealogyDisplay", "HistoryDisplay", "LossSizeDisplay", "ExpressionTreeDisplay":
        yield Row(name, 500, "individuals", after_run(drawn(getattr(plotting, name), 1)))


PARTS = (
    *(fits_of_sums, fits_of_papers, fits_of_given_forms),
    *(predictions, results, exports, measurements, displays),
)


def seconds(prepare, size, least=1, clock=process_time):
    """Of the fastest call. ``least=2`` leaves out what the first one loads or compiles."""
    times = []
    end = process_time() + SECONDS
    while len(times) < least or process_time() < end:
        call = prepare(size)
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def peak_bytes(prepare, size):
    call = prepare(size)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def milliseconds(time):
    return f"{time * 1e3:,.{2 if time < 0.01 else 0}f}"


def print_table(rows):
    print("| call | usual size | ms | peer's ms | ms at 10× | growth | MB at 10× | growth |")
    print("|---" * 8 + "|")
    for name, size, unit, prepare, peer in rows:
        usual = seconds(prepare, size, least=2)
        large = seconds(prepare, size * GROWTH)
        little, much = (peak_bytes(prepare, n) for n in (size, size * GROWTH))
        other = milliseconds(seconds(peer, size)) if peer else ""
        print(
            f"| {name} | {size:,} {unit} | {milliseconds(usual)} | {other} "
            f"| {milliseconds(large)} | {large / usual:.1f}× "
            f"| {much / 1e6:,.1f} | {much / little:.1f}× |",
            flush=True,
        )


def print_targets(quick):
    def ratio(ours, other, size, least):
        one, two = (seconds(prepare, size, 1 if quick else least) for prepare in (ours, other))
        return f"{one / two:.2f}× ({milliseconds(one)} ms over {milliseconds(two)})"

    default = w.regressor if quick else partial(skgp.SymbolicRegressor, random_state=0)
    print("\npredict of one row over boosting's; the target is below 1")
    for kind, data in {"array": w.numbers, "frame": w.frame, "categories": w.table}.items():
        both = (on_one_row(make, data) for make in (default, w.boosted))
        print(f"  {kind}: {ratio(*both, 100 if quick else 1_000, 50)}", flush=True)

    print("FormulaRegressor over lmfit, both with profile intervals, on 50 rows; at most 3")
    for formula in w.CURVES:
        both = with_intervals(formula), lmfit_with_intervals(formula)
        print(f"  {formula}: {ratio(*both, 50, 5)}", flush=True)

    size = 200 if quick else 100_000
    print(f"A fit of {size:,} rows with four categories over boosting's; at most 6")
    print(f"  {ratio(fit(default, w.table), fit(w.boosted, w.table), size, 1)}", flush=True)

    size = 100 if quick else 4_000
    print(f"One thread over n_jobs=2 on {size:,} × 10, for three seeds; at least 1.5")
    times = np.zeros(2)
    for seed in range(1 if quick else 3):
        fits = (fit(default, w.numbers, n_jobs=n, random_state=seed) for n in (1, 2))
        times += [seconds(prepare, size, clock=perf_counter) for prepare in fits]
    print(f"  {times[0] / times[1]:.2f}× ({times[0]:.1f} s over {times[1]:.1f})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="keep the rows whose names hold them all")
    parser.add_argument("--targets", action="store_true", help="print the four ratios instead")
    parser.add_argument("--quick", action="store_true", help="only check that every call works")
    arguments = parser.parse_args()
    rows = [row for part in PARTS for row in part()]
    rows = [row for row in rows if all(word in row.name for word in arguments.words)]
    if not rows:
        parser.error(f"No row's name holds {' and '.join(arguments.words)}.")
    plt.switch_backend("Agg")
    warnings.simplefilter("ignore")
    # A full collection of all that was imported would outlast most calls.
    gc.freeze()
    with threadpool_limits(1):
        if arguments.quick:
            SECONDS = 0
            w.SEARCH["generations"] = 1
            for row in rows:
                row.prepare(min(row.size, 60 if row.unit == "rows" else 10))()
            print(f"All {len(rows)} calls work.")
            print_targets(quick=True)
        elif arguments.targets:
            print_targets(quick=False)
        else:
            print_table(rows)
