"""The parts of the scoreboard. Each lists its cases, and a case gives a row of results."""

import json
import re
from functools import partial
from itertools import product
from time import perf_counter

import numpy as np
import pandas as pd
from _grammar import drawn_laws
from _laws import read_laws
from _srbench import srbench
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgp import Expression, SymbolicClassifier, SymbolicRegressor
from skgp.datasets import fetch_pharma

FEYNMAN_SECONDS, SRSD_SECONDS = 3, 5
NOT_SMOOTH = r"abs|min|max|sin|cos|[<>|]"


def fitted(model, X, y):
    """Fit it, and describe the result. Reading the verdict does the work that has waited."""
    start = perf_counter()
    model.fit(X, y)
    seconds, verdict = perf_counter() - start, getattr(model, "verdict_", "")
    formulas = getattr(model, "expressions_", None) or [model.expression_]
    return {
        "formula": " | ".join(map(str, formulas)),
        "size": max(formula.size for formula in formulas),
        "verdict": verdict,
        "generations": model.n_generations_,
        "seconds": seconds,
        "with verdict": perf_counter() - start,
    }


def timed(seconds, seed, **settings):
    return untimed(seed, **{"generations": None, "max_time": seconds} | settings)


def untimed(seed, **settings):
    return SymbolicRegressor(random_state=seed, **settings)


def law_case(law, seed, **settings):
    X, y = law.measure(seed)
    row = fitted(model := untimed(seed, **settings), X, y)
    found = model.expression_
    holds = law.judge(X, y)(found.predict, found.size)
    return row | {"passes": holds, "very form": law.is_the_form(found)}


def laws(data):
    return {law.name: partial(law_case, law) for law in read_laws(data / "lab_laws.csv")}


def grammar(data):
    return {
        f"{law.name}, {law.formula}": partial(law_case, law, known_curves=False)
        for law in drawn_laws()
    }


def feynman_case(text, ranges, seed, **settings):
    """From 1,000 exact rows. It passes if 1 - R² is below 1e-10 on new ones."""
    law = Expression.parse(text.replace("ln(", "log(").replace("arcsin", "asin"), list(ranges))
    low, high = np.array(list(ranges.values()), float).T
    X, new = np.random.default_rng(seed).uniform(low, high, (2, 1_000, len(low)))
    row = fitted(model := timed(FEYNMAN_SECONDS, seed, **settings), X, law.predict(X))
    truth = law.predict(new)
    return row | {"passes": 1 - model.score(new, truth) < 1e-10, "law": text}


def feynman(data):
    cases = {}
    for row in pd.read_csv(data / "feynman_equations.csv").to_dict("records"):
        named = (i for i in range(1, 11) if pd.notna(row[f"v{i}_name"]))
        ranges = {row[f"v{i}_name"]: (row[f"v{i}_low"], row[f"v{i}_high"]) for i in named}
        cases[row["Filename"]] = partial(feynman_case, row["Formula"], ranges)
    return cases


def srsd_rows(law, features, n, rng):
    columns = []
    for _, spacing, low, high, signs in (text.split(":") for text in features):
        low, high, share = float(low), float(high), rng.random(3 * n)
        sizes = low * (high / low) ** share if spacing == "log" else low + share * (high - low)
        sizes = np.floor(sizes) if spacing == "int" else sizes
        columns.append(sizes * rng.choice([-1 if sign == "-" else 1 for sign in signs], 3 * n))
    X = np.column_stack(columns)
    with np.errstate(all="ignore"):
        y = law(*X.T)
    kept = np.flatnonzero((np.abs(y) > 1.2e-38) & (np.abs(y) < 3.4e38))[:n]
    return X[kept], y[kept]


def srsd_case(text, features, is_noisy, make_model, seed, **settings):
    import sympy

    names, rng = [feature.split(":")[0] for feature in features], np.random.default_rng(seed)
    law = sympy.lambdify(sympy.symbols(names), sympy.parse_expr(text))
    features = features + ["idle:log:0.1:10:+"] * 2 * is_noisy
    X, y, new, truth = (
        array
        for n in (100 if is_noisy else 500, 1_000)
        for array in srsd_rows(lambda *x: law(*x[: len(names)]), features, n, rng)
    )
    row = fitted(
        model := make_model(seed, **settings), X, y * rng.normal(1, 0.01 * is_noisy, len(y))
    )
    error = np.quantile(np.abs(model.predict(new) / truth - 1), 0.95)
    is_short = model.expression_.size <= Expression.parse(text, names).size + 8
    passes = is_short and error < (0.02 if is_noisy else 1e-6)
    return row | {"passes": passes, "law": text}


def srsd(data, is_noisy):
    make_model = partial(timed, SRSD_SECONDS)
    return {
        row.name: partial(srsd_case, row.formula, row.features.split(), is_noisy, make_model)
        for row in pd.read_csv(data / "srsd.csv").itertuples()
    }


def formula_case(text, features, source, is_noisy, seed, **settings):
    """By the rules of SRSD, but with the defaults."""
    return srsd_case(text, features, is_noisy, untimed, seed, **settings) | {"source": source}


def formulas(data, is_noisy):
    return {
        row.name: partial(formula_case, row.formula, row.features.split(), row.level, is_noisy)
        for row in pd.read_csv(data / "formulas.csv").itertuples()
    }


def count_constants(model):
    if hasattr(model, "constants_"):
        return len(model.constants_)
    return len(set(json.loads(model.expression_.to_json())["constants"]))


def textbook_case(study, table, seed, **settings):
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy(float)
    row = fitted(model := untimed(seed, **settings), X, y)
    y_pred, n_constants = model.predict(X), count_constants(model)
    errors = np.log(y / np.abs(y_pred)) if study.scale == "log" else y - y_pred
    ratio = np.sqrt(errors @ errors / (len(y) - n_constants)) / study.deviation
    is_plain = not re.search(NOT_SMOOTH, re.sub(r'"[^"]*"', "", str(model.expression_)))
    passes = ratio <= 1.15 and n_constants <= study.n_constants + 1 and is_plain
    return row | {"passes": passes, "ratio": ratio, "law": study.model}


def textbook(data):
    studies = (row for _, row in pd.read_csv(data / "textbook.csv").set_index("name").iterrows())
    return {
        study.name: partial(textbook_case, study, pd.read_csv(data / f"textbook/{study.name}.csv"))
        for study in studies
    }


def noise_case(shape, draw, seed, **settings):
    rng = np.random.default_rng([seed, draw, *shape])
    X = rng.normal(size=shape) if draw % 2 else rng.uniform(0, 5, shape)
    row = fitted(untimed(seed, **settings), X, rng.normal(3 * (draw % 3), 1, len(X)))
    return row | {"passes": row["size"] == 1}


def noise(data):
    return {
        f"{n} × {p}, draw {draw}": partial(noise_case, (n, p), draw)
        for n, p, draw in product((10, 30, 200), (3, 100), range(4))
    }


def table_case(X, y, is_classes, seed, **settings):
    """The test error over that of a cross-validated linear model, which it may pass by 3%."""
    X, new, y, truth = train_test_split(
        X, y, test_size=0.3, random_state=seed, stratify=y if is_classes else None
    )
    if is_classes:
        peer = LogisticRegressionCV(Cs=np.logspace(-3, 2, 6), scoring="neg_log_loss", max_iter=500)
        model = SymbolicClassifier(random_state=seed)
    else:
        peer, model = RidgeCV(np.logspace(-4, 5, 19)), untimed(seed, **settings)
    row = fitted(model, X, y)
    ours, theirs = (
        log_loss(truth, fit.predict_proba(new))
        if is_classes
        else root_mean_squared_error(truth, fit.predict(new))
        for fit in (model, make_pipeline(StandardScaler(), peer).fit(X, y))
    )
    return row | {"passes": ours <= 1.03 * theirs, "ratio": ours / theirs}


def tables(data, is_classes):
    paths = sorted((data / ("classification" if is_classes else "regression")).glob("*.csv"))
    files = {path.stem: pd.read_csv(path).to_numpy(float) for path in paths}
    pairs = {name: (values[:, :-1], values[:, -1]) for name, values in files.items()}
    for name in () if is_classes else ("bioavailability", "ld50", "ppb"):
        pairs[name] = fetch_pharma(name, data_home=data / "pharma", return_X_y=True)
    return {name: partial(table_case, *pair, is_classes) for name, pair in pairs.items()}


PARTS = {
    "laws": laws,
    "grammar": grammar,
    "feynman": feynman,
    "srsd-exact": partial(srsd, is_noisy=False),
    "srsd-noisy": partial(srsd, is_noisy=True),
    "formulas-exact": partial(formulas, is_noisy=False),
    "formulas-noisy": partial(formulas, is_noisy=True),
    "textbook": textbook,
    "noise": noise,
    "tables": partial(tables, is_classes=False),
    "srbench": partial(srbench, fitted=fitted),
    "classes": partial(tables, is_classes=True),
}
