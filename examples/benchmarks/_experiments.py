"""Simulated experiments with a known truth, and the same fits by lmfit and statsmodels."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

from skgp import FormulaRegressor, SymbolicClassifier

TRUTH = {"a": 10.0, "k": 0.4}
# The rows, and the parameters of the fit.
EXPERIMENTS = {
    "plain": (12, {}),
    "power noise": (60, {"noise": "power"}),
    "precisions": (60, {}),
    "sampling weights": (60, {}),
    "replicates": (60, {"noise": "auto"}),
    "serial correlation": (150, {"noise": "auto"}),
    "poisson": (30, {"loss": "poisson"}),
    "overdispersed": (60, {"loss": "poisson"}),
    "gamma": (30, {"loss": "gamma"}),
    "mae": (100, {"loss": "mae"}),
    "huber": (60, {"loss": "huber"}),
}


def curve(t):
    return TRUTH["a"] * np.exp(-TRUTH["k"] * t)


def measured(name, means, weights, rng):
    noise, n = rng.normal(size=len(means)), len(means)
    if name in ("poisson", "overdispersed"):
        return rng.poisson(means if name == "poisson" else rng.gamma(means / 3, 3))
    if name == "gamma":
        return rng.gamma(5, means / 5)
    if name == "power noise":
        noise *= 0.2 + means / 5
    elif name == "precisions":
        noise /= np.sqrt(weights)
    elif name == "replicates":
        noise = 0.5 * noise + rng.normal(size=n // 4).repeat(4)
    elif name == "serial correlation":
        noise = lfilter([0.7], [1, -0.7], rng.normal(size=2 * n))[n:]
    elif name in ("mae", "huber"):
        noise = rng.standard_t(3, n)
    return means + 0.7 * noise


def run_experiment(name, seed):
    (n, parameters), rng = EXPERIMENTS[name], np.random.default_rng([seed, *name.encode()])
    t = np.linspace(0, 6, n // 4).repeat(4) if name == "replicates" else np.linspace(0, 6, n)
    weights = rng.lognormal(0, 1.2, n) if name in ("precisions", "sampling weights") else None
    X, means = pd.DataFrame({"t": t}), curve(t)
    y, again = (measured(name, means, weights, rng) for _ in range(2))
    model = FormulaRegressor(formula="a*exp(-k*t)", random_state=seed, **parameters)
    ends = model.fit(X, y, weights).confidence_intervals()
    area = model.estimate("a/k")
    band, new = (model.predict_interval(X, 0.95, of=of).T for of in ("curve", "observation"))
    return {
        "experiment": name,
        "constants": np.mean([ends[c][0] <= value <= ends[c][1] for c, value in TRUTH.items()]),
        "a/k": area.low <= TRUTH["a"] / TRUTH["k"] <= area.high,
        "curve": np.mean((band[0] <= means) & (means <= band[1])),
        "new rows": np.mean((new[0] <= again) & (again <= new[1])),
        "objections": "only an approximation" in " ".join(model.summary().split()),
    }


def against_lmfit():
    """Of the ends of 95% intervals, as a share of their distance from the constant."""
    import lmfit

    t, rng, found = np.geomspace(0.2, 12, 14), np.random.default_rng(0), {}
    laws = {
        "a*exp(-k*t) + c": lambda t, a=10, k=0.4, c=2: a * np.exp(-k * t) + c,
        "v*t/(k + t)": lambda t, v=10, k=3: v * t / (k + t),
        "a/(1 + (t/e)**b)": lambda t, a=10, e=2, b=1.5: a / (1 + (t / e) ** b),
    }
    for text, law in laws.items():
        y = law(t) + rng.normal(0, 0.4, len(t))
        model = FormulaRegressor(formula=text, random_state=0).fit(pd.DataFrame({"t": t}), y)
        other = lmfit.Model(law)
        theirs = other.fit(y, other.make_params(), t=t).conf_interval(sigmas=[0.95])
        gaps = []
        for name, ends in model.confidence_intervals().items():
            low, best, high = (value for _, value in theirs[name])
            gaps += [(ends[0] - low) / (best - low), (ends[1] - high) / (high - best)]
        found[f"lmfit, {text}"] = np.abs(gaps).max()
    return found


def against_statsmodels():
    """Of the standard errors."""
    from statsmodels.api import GLM, families

    rng, found = np.random.default_rng(0), {}
    X = rng.uniform(0, 2, (400, 1))
    sums, design = 1.6 * X[:, 0] + 0.9, np.insert(X, 1, 1, axis=1)
    line = {"function_set": ("add", "mul"), "max_size": 5, "generations": 2, "random_state": 0}
    cases = {
        "poisson": (rng.poisson(np.exp(sums)), families.Poisson()),
        "gamma": (rng.gamma(3, np.exp(sums) / 3), families.Gamma(families.links.Log())),
        "logistic": (1 * (rng.random(len(X)) < expit(sums - 2.5)), families.Binomial()),
    }
    for name, (y, family) in cases.items():
        model = FormulaRegressor(formula="exp(a*x0 + b)", loss=name, random_state=0)
        model = SymbolicClassifier(**line) if name == "logistic" else model
        errors = list(model.fit(X, y).standard_errors_.values())
        found[f"statsmodels, {name}"] = np.abs(errors / GLM(y, design, family).fit().bse - 1).max()
    return found
