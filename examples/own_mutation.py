"""Try a new mutation and a combination of two methods, and see what made the improvements."""

from matplotlib.figure import Figure
from sklearn.datasets import make_friedman1
from sklearn.model_selection import RepeatedKFold

import skgp
from skgp import Expression
from skgp.plotting import GenealogyDisplay


def add_term(parent, rng):
    """Add a small multiple of a random tree to a random subtree."""
    names = parent.feature_names
    node = rng.integers(parent.size)
    term = Expression.random(names, max_depth=2, random_state=rng)
    # In postfix order the nodes are 0, the weight, 1, * and +. Fill in the later one first.
    pattern = Expression.parse(f"0 + {abs(rng.normal(0, 0.3))}*1", names)
    return parent.replace(node, pattern.replace(2, term).replace(0, parent.subtree(node)))


settings = {"population_size": 100, "generations": None, "max_evaluations": 4_000, "max_size": 60}
mixed = {"mutation": {add_term: 0.5, "subtree": 0.25, "shrink": 0.25}}
models = {
    "standard GP": skgp.StandardGPRegressor(**settings),
    "with add_term": skgp.StandardGPRegressor(**mixed, **settings),
    "NSGA-II": skgp.NSGA2Regressor(**settings),
    "NSGA-II, second chance": skgp.NSGA2Regressor(refresh_rate=5, **settings),
    "all three": skgp.NSGA2Regressor(refresh_rate=5, **mixed, **settings),
}
X, y = make_friedman1(300, noise=0.5, random_state=0)
folds = RepeatedKFold(n_splits=5, n_repeats=2, random_state=0)
result = skgp.compare(models, X, y, cv=folds, random_state=0)
print(result)

model = models["all three"].set_params(genealogy=True, random_state=0).fit(X, y)
figure = Figure(figsize=(11, 7), layout="constrained")
axes = figure.subplot_mosaic([["scores", "shares"], ["ancestry", "ancestry"]])
result.plot(axes["scores"])
GenealogyDisplay.from_estimator(model, ax=[axes["ancestry"], axes["shares"]])
figure.savefig("own_mutation.png")
print("Wrote own_mutation.png")
