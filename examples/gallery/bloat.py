"""
Bloat and overfitting
=====================

Left to run, genetic programming makes ever larger formulas that fit hardly better. That is
*bloat*. This page measures it, and overfitting with it, for standard GP and for two remedies.
"""

# %%
# The data
# --------
# Friedman's test function, with noise. With only 60 training rows there is room to overfit.

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import make_friedman1

from skgp import DynOpEqRegressor, NSGA2Regressor, StandardGPRegressor
from skgp.callbacks import Bloat, Overfitting
from skgp.plotting import HistoryDisplay

X, y = make_friedman1(560, noise=2, random_state=0)
training = {"X": X[:60], "y": y[:60]}
validation = {"X_val": X[60:], "y_val": y[60:]}

# %%
# The runs
# --------
# Each callback adds a column to ``history_``. One run says little, so each method gets nine seeds.
# NSGA-II minimises size beside the error. Operator equalisation (DynOpEq) sets a quota for each
# size, and ``max_openings=1`` lets it add larger sizes only once.

settings = {
    "population_size": 200,
    "generations": 60,
    "max_size": None,
    "callbacks": [Bloat(average="median"), Overfitting()],
}
methods = {
    "standard GP": (StandardGPRegressor, settings),
    "NSGA-II": (NSGA2Regressor, settings),
    "DynOpEq": (DynOpEqRegressor, settings | {"max_openings": 1}),
}
runs = {
    name: [method(**chosen, random_state=seed).fit(**training, **validation) for seed in range(9)]
    for name, (method, chosen) in methods.items()
}

# %%
# The median over the runs, at the last generation:

columns = ["best_loss", "mean_size", "bloat", "validation_loss", "overfitting"]
medians = {
    name: pd.DataFrame([pd.DataFrame(run.history_).iloc[-1] for run in fits])[columns].median()
    for name, fits in runs.items()
}
print(pd.DataFrame(medians).T.round(2))

# %%
# The picture
# -----------
# Lines are medians, and bands run between the quartiles. ``bloat`` is the relative growth in size
# over the relative fall in loss, so it is negative while formulas are smaller than at the start.
# ``overfitting`` is how far the gap between validation and training loss has widened since the best
# validation loss. :doc:`../measures` has both definitions.

_, axes = plt.subplots(2, 2, figsize=(8, 6), sharex=True, layout="constrained")
for column, ax in zip(columns[1:], axes.flat, strict=True):
    HistoryDisplay.from_estimator(runs, y=column, ax=ax)
axes[0, 1].set_ylim(bottom=-5)
for ax in axes.flat[1:]:
    ax.get_legend().remove()
plt.show()
