"""Simulated data of any size, and models fitted to it, for calls.py."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

import skgp

# For the searches. calls.py lowers it under --quick.
SEARCH = {"generations": 3, "random_state": 0}
DECAY = "a*exp(-k*t) + c"
PREDATION = {"prey": "a*prey - b*prey*predators", "predators": "c*prey*predators - d*predators"}
# Each is at the constants that make its data.
CURVES = {
    DECAY: lambda t, a=10, k=0.4, c=2: a * np.exp(-k * t) + c,
    "v*t/(k + t)": lambda t, v=10, k=3: v * t / (k + t),
    "c + a/(1 + (t/m)**b)": lambda t, a=10, m=2, b=1.5, c=2: c + a / (1 + (t / m) ** b),
    "a*exp(-(t - m)**2/w) + c": lambda t, a=8, m=5, w=6, c=2: a * np.exp(-((t - m) ** 2) / w) + c,
}


def numbers(rows=1_000, features=10):
    """No short formula fits it. The target is positive, and ten of the features matter."""
    rng = np.random.default_rng(0)
    X = rng.uniform(0.5, 2.5, (rows, features))
    y = np.sin(2 * X[:, 0] * X[:, 1]) + (X[:, 2] - 1.5) ** 2 + X[:, 3:10] @ np.linspace(1, 0.2, 7)
    return X, 3 + y + rng.normal(0, 0.3, rows)


def frame(rows=1_000, features=10):
    X, y = numbers(rows, features)
    return pd.DataFrame(X).add_prefix("x"), y


def table(rows=1_000, labels=30):
    """With a column that has gaps, and four categories, of which two are text."""
    rng = np.random.default_rng(1)
    X, y = frame(rows)
    X.loc[rng.random(rows) < 0.05, "x9"] = np.nan
    for name, n_labels in {"plan": 3, "channel": 5, "region": 12, "shop": labels}.items():
        codes = rng.integers(n_labels, size=rows)
        column = pd.Categorical.from_codes(codes, [f"{name} {i}" for i in range(n_labels)])
        X[name] = column if name in ("plan", "region") else column.astype(str)
        y = y + np.random.default_rng(n_labels).normal(0, 0.5, n_labels)[codes]
    return X, y


def labelled(labels):
    return table(5_000, labels)


def classes(rows=1_000, n_classes=2):
    X, y = numbers(rows)
    return X, y.argsort().argsort() * n_classes // rows


def counts(rows):
    X, y = numbers(rows)
    return X, np.random.default_rng(1).poisson(y)


def curve(rows=50, formula=DECAY):
    t = np.linspace(0.2, 12, rows)
    y = CURVES[formula](t) + np.random.default_rng(0).normal(0, 0.3, rows)
    return pd.DataFrame({"t": t}), y


def subjects(labels):
    rng = np.random.default_rng(0)
    subject = np.arange(labels).repeat(8)
    t = np.tile(np.linspace(0.2, 12, 8), labels)
    y = CURVES[DECAY](t, a=rng.normal(10, 2, labels)[subject]) + rng.normal(0, 0.3, len(t))
    return pd.DataFrame({"t": t, "subject": subject.astype(str)}), y


def trajectories(rows=100, runs=1):
    def rates(_, state):
        prey, predators = state
        return [1.1 * prey - 0.4 * prey * predators, 0.1 * prey * predators - 0.4 * predators]

    rng = np.random.default_rng(0)
    t = np.linspace(0, 20, rows)
    starts = rng.uniform([6, 1.5], [10, 4], (runs, 2))
    y = np.vstack([solve_ivp(rates, (0, 20), at, t_eval=t, rtol=1e-8).y.T for at in starts])
    X = pd.DataFrame({"t": np.tile(t, runs), "run": np.arange(runs).repeat(rows)})
    return X, pd.DataFrame(y + rng.normal(0, 0.1, y.shape), columns=list(PREDATION))


def search(kind, **parameters):
    return kind(**SEARCH | parameters)


def boosting(kind=HistGradientBoostingRegressor):
    """It takes text for categories only if they are named."""

    class Boosting(kind):
        def fit(self, X, y):
            if isinstance(X, pd.DataFrame):
                names = list(X.select_dtypes(exclude="number"))
                self.categorical_features = names or None
            return super().fit(X, y)

    return partial(Boosting, random_state=0)


regressor = partial(search, skgp.SymbolicRegressor)
classifier = partial(search, skgp.SymbolicClassifier)
transformer = partial(search, skgp.SymbolicTransformer)
standard_gp = partial(search, skgp.StandardGPRegressor)
traced_gp = partial(standard_gp, genealogy=True, validation_fraction=0.2)
formula = partial(skgp.FormulaRegressor, formula=DECAY, random_state=0)
by_subject = partial(formula, formula="a[subject]*exp(-k*t) + c")
mixed = partial(by_subject, random_effects=["a"])
dynamics = partial(search, skgp.DynamicsRegressor, time="t", run="run")
predation = partial(dynamics, equations=PREDATION)
boosted = boosting()
boosted_classifier = boosting(HistGradientBoostingClassifier)


@cache
def fitted(make, data, *sizes):
    """With all that a fit leaves for later done."""
    model = make().fit(*data(*sizes))
    getattr(model, "pareto_front_", None)
    return model


@cache
def long_formula(terms):
    text = " + ".join(f"{1 + i / 7}*sin(x{i % 10}*{i + 2})/x{(i + 3) % 10}" for i in range(terms))
    return skgp.Expression.parse(text, [f"x{j}" for j in range(10)])


@cache
def lookup(labels):
    values = ", ".join(f'"shop {i}": {i / 7}' for i in range(labels))
    return skgp.Expression.parse(f"x*lookup(shop, {{{values}}}, 1)", ["x", "shop"])
