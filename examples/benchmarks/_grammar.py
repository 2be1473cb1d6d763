"""Noisy laws of one or two features, drawn at random from a grammar, for the scoreboard.

A law is a multiple of a tree of 2 to 5 operators, perhaps plus a number. The grammar is not that of
the search's own list of small forms, and about half of its laws are larger than those.
"""

from itertools import count, islice

import numpy as np
from _laws import Law

N_LAWS = 100
# Each with its weight. A ``#`` is a new constant.
RULES = {
    "({} + #)": 4,
    "({} + #*{})": 2,
    "({} - #*{})": 1,
    "({}*{})": 3,
    "({}/{})": 4,
    "(1/{})": 2,
    "({}**2)": 2,
    "({}**#)": 2,
    "sqrt({})": 1,
    "log({})": 1,
    "exp(-#*{})": 3,
    "sin(#*{})": 0.5,
}


def tree(n_operators, features, rng):
    if not n_operators:
        return rng.choice(features)
    weights = np.array(list(RULES.values()))
    rule = rng.choice(list(RULES), p=weights / weights.sum())
    n_arguments = rule.count("{}")
    sizes = rng.multinomial(n_operators - 1, [1 / n_arguments] * n_arguments)
    return rule.format(*(tree(size, features, rng) for size in sizes))


def drawn_law(number):
    """None unless it is tame, and each of its features and constants matters."""
    rng = np.random.default_rng(number)
    features = ["x", "z"][: rng.integers(1, 3)]
    text = "#*" + tree(rng.integers(2, 6), features, rng) + " + #" * (rng.random() < 0.3)
    n_constants = text.count("#")
    if n_constants > 4:
        return None
    law = Law(
        name=f"law {number}",
        formula=text.replace("#", "{}").format(*"abcd"),
        constants=" ".join(f"{10 ** rng.uniform(-0.5, 0.5):.3g}" for _ in range(n_constants)),
        features=" ".join(
            f"{name}:{rng.uniform(0.2, 1):.2f}:{rng.uniform(3, 8):.2f}" for name in features
        ),
        rows=int(rng.choice([30, 60, 120])),
        noise=rng.choice(["absolute", "relative"]),
        level=float(rng.choice([0.01, 0.02, 0.05])),
    )
    return law if is_tame(law, rng) else None


def is_tame(law, rng):
    import sympy

    X = law.draw(400, rng, stretch=1.5)
    inputs = [*X.to_numpy().T, *law.true]
    function = sympy.lambdify([*law.names, *"abcd"[: len(law.true)]], law.formula, "numpy")
    with np.errstate(all="ignore"):
        y = function(*inputs) + np.zeros(len(X))
    if not (np.isfinite(y).all() and 0.2 * np.abs(y).mean() < y.std()):
        return False
    # No pole, and under relative noise no zero.
    if np.abs(y).max() > 30 * np.median(np.abs(y)) or (
        law.noise == "relative" and y.min() * y.max() <= 0
    ):
        return False
    # The relative change with each input, of which no constant's is the work of the others.
    changes = np.array(
        [
            function(*inputs[:at], inputs[at] * (1 + 1e-6), *inputs[at + 1 :]) - y
            for at in range(len(inputs))
        ]
    ) / (1e-6 * np.linalg.norm(y - y.mean()))
    by_feature = np.linalg.norm(changes[: len(law.names)], axis=1)
    by_constant = np.linalg.svd(changes[len(law.names) :], compute_uv=False)
    return by_feature.min() > 0.2 and by_constant.min() > 0.02


def drawn_laws():
    return list(islice(filter(None, map(drawn_law, count())), N_LAWS))
