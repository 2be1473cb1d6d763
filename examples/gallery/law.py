"""
A law and its rivals
====================

:class:`~skgp.SymbolicRegressor` finds a formula when you have none in mind. Just as important, it
says whether the data can tell that formula from its *rivals*: other formulas that fit about as
well.
"""

# %%
# A first experiment
# ------------------
# We simulate the rate of an enzyme, which follows Michaelis and Menten's law
# ``rate = 200*conc/(0.5 + conc)``. The first experiment has eight low concentrations, so it never
# sees the rate level off.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skgp import SymbolicRegressor
from skgp.plotting import ParetoFrontDisplay

rng = np.random.default_rng(0)


def measure(concentrations):
    X = pd.DataFrame({"conc": concentrations})
    return X, 200 * X["conc"] / (0.5 + X["conc"]) + rng.normal(0, 3, len(X))


X_low, y_low = measure(np.linspace(0.03, 0.3, 8))
first = SymbolicRegressor(random_state=0).fit(X_low, y_low)
print(first.summary())

# %%
# The summary opens with the :doc:`verdict <../symbolic>`, which is also in ``verdict_``. It ends
# with the formulas that the data cannot rule out.
#
# Measure where the rivals disagree
# ---------------------------------
# Formulas that agree on the rows can part ways beyond them, and that is where further measurements
# are worth the most. So the second experiment adds eight higher concentrations.

X_high, y_high = measure(np.geomspace(0.5, 5, 8))
X = pd.concat([X_low, X_high])
y = pd.concat([y_low, y_high])
second = SymbolicRegressor(random_state=0).fit(X, y)
print(second.summary())

# %%
# The pictures
# ------------
# Each panel has up to four of the likeliest formulas of ``rivals_``, with their weights.

grid = pd.DataFrame({"conc": np.linspace(0.02, 5, 300)})
_, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for ax, model, rows, rates in [(axes[0], first, X_low, y_low), (axes[1], second, X, y)]:
    for rival in model.rivals_[:4]:
        label = f"{rival.expression:.3g}  ({rival.probability:.0%})"
        ax.plot(grid["conc"], rival.expression.without_limits().predict(grid), label=label)
    ax.plot(rows["conc"], rates, "k.")
    ax.set(title=f'{len(rows)} rows: "{model.verdict_}"', xlabel="conc", ylim=(0, 330))
    ax.legend(loc="lower right", fontsize="small")
axes[0].set_ylabel("rate")
plt.show()

# %%
# The Pareto front has the lowest error that the search reached at each size of formula. A larger
# formula is chosen only if its gain in fit pays for its extra terms.

ParetoFrontDisplay.from_estimator(second).ax_.set_yscale("log")
plt.show()
