"""Experiments as they are run: uneven noise, subjects, limits of detection, trials, errors in x.

Each design gives a model with its defaults, the arguments of its ``fit``, and the true values of
some formulas of its constants.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from skgp import FormulaRegressor

# It runs over two decades.
DECAY = {"a": 10.0, "k": 0.46}
TIMES = 0.5, 1, 2, 4, 6, 9


def decay(rng, deviation, limit=-np.inf):
    t = np.linspace(0, 10, 30)
    means = DECAY["a"] * np.exp(-DECAY["k"] * t)
    y = means + deviation(means) * rng.normal(size=len(t))
    data = {"X": pd.DataFrame({"t": t}), "y": np.maximum(y, limit), "censored": -1 * (y < limit)}
    return FormulaRegressor(formula="a*exp(-k*t)"), data, DECAY


def subjects(rng, n_subjects=12):
    """Half of them get a treatment that does nothing."""
    subject = np.arange(n_subjects).repeat(len(TIMES))
    t = np.tile(TIMES, n_subjects)
    X = pd.DataFrame({"t": t, "subject": [f"S{i}" for i in subject], "treated": subject % 2})
    heights = rng.normal(10, 1.5, n_subjects)
    return X, heights[subject] * (1 - np.exp(-0.5 * t)) + rng.normal(0, 0.4, len(t))


def clusters(rng, is_shuffled):
    X, y = subjects(rng)
    order = rng.permutation(len(y)) if is_shuffled else np.arange(len(y))
    model = FormulaRegressor(formula="A[treated]*(1 - exp(-k*t))")
    truth = {"A[0]": 10.0, "A[1] - A[0]": 0.0, "k": 0.5}
    return model, {"X": X.iloc[order], "y": y[order]}, truth


def random_effects(rng, n_subjects=12):
    X, y = subjects(rng, n_subjects)
    formula = "(a[subject] + d*treated)*(1 - exp(-k*t))"
    model = FormulaRegressor(formula=formula, random_effects=["a"])
    return model, {"X": X, "y": y}, {"a": 10.0, "d": 0.0, "k": 0.5}


def trials(rng):
    dose = np.geomspace(1, 20, 8)
    n = rng.integers(20, 50, len(dose))
    y = rng.binomial(n, expit(2.5 * np.log(dose / 5))) / n
    model = FormulaRegressor(formula="1/(1 + (e/dose)**b)", loss="binomial")
    data = {"X": pd.DataFrame({"dose": dose}), "y": y, "sample_weight": n}
    return model, data, {"e": 5.0, "b": 2.5}


def errors_in_x(rng):
    x = np.linspace(0, 10, 30)
    sigma_x = rng.uniform(0.3, 1.0, len(x))
    sigma = rng.uniform(0.3, 1.0, len(x))
    X = pd.DataFrame({"x": rng.normal(x, sigma_x)})
    data = {"X": X, "y": rng.normal(1 + 2 * x, sigma), "sigma": sigma, "sigma_X": sigma_x[:, None]}
    return FormulaRegressor(formula="a + b*x"), data, {"a": 1.0, "b": 2.0}


DESIGNS = {
    "even noise": partial(decay, deviation=lambda means: 0.3),
    "relative noise": partial(decay, deviation=lambda means: 0.1 * means),
    "power noise": partial(decay, deviation=lambda means: 0.2 * means**0.5),
    "clusters, sorted": partial(clusters, is_shuffled=False),
    "clusters, shuffled": partial(clusters, is_shuffled=True),
    "random effects": random_effects,
    "censoring": partial(decay, deviation=lambda means: 0.3, limit=0.5),
    "trials": trials,
    "errors in x": errors_in_x,
}


def run_design(name, seed):
    model, data, truth = DESIGNS[name](np.random.default_rng([seed, *name.encode()]))
    model.set_params(random_state=seed).fit(**data)
    estimates = [(model.estimate(text), value) for text, value in truth.items()]
    is_covered = [found.low <= value <= found.high for found, value in estimates]
    return {
        "design": name,
        "all": np.mean(is_covered),
        # Each of the formulas in the design's truth, in its order.
        **dict(zip(("first", "second", "third"), map(float, is_covered), strict=False)),
        "uneven": model.noise_ in ("relative", "power"),
        "objections": "only an approximation" in " ".join(model.summary().split()),
    }
