"""
Search over GP methods
======================

Which method of genetic programming suits a table, and with how large a tournament? The methods
are scikit-learn estimators, so one ``GridSearchCV`` can try them all, in a pipeline and with the
same budget of evaluations.
"""

# %%
# The data
# --------
# scikit-learn's diabetes table has 442 patients and ten measurements. We blank 2% of the values,
# to give the pipeline's imputer something to do.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline

import skgp

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X = X.mask(np.random.default_rng(0).random(X.shape) < 0.02)

# %%
# The search
# ----------
# The last step of the pipeline is itself a parameter of the grid.

budget = {"population_size": 200, "generations": None, "max_evaluations": 6000, "max_size": 30}
methods = {
    "standard GP": skgp.StandardGPRegressor(**budget, random_state=0),
    "steady state": skgp.SteadyStateGPRegressor(**budget, random_state=0),
    "operator equalisation": skgp.DynOpEqRegressor(**budget, random_state=0),
    "NSGA-II": skgp.NSGA2Regressor(**budget, random_state=0),
    "second chance": skgp.SecondChanceRegressor(**budget, random_state=0),
}
sizes = [2, 4, 8]

pipeline = Pipeline([("impute", SimpleImputer()), ("gp", methods["standard GP"])])
search = GridSearchCV(
    pipeline.set_output(transform="pandas"),
    {"gp": list(methods.values()), "gp__tournament_size": sizes},
    cv=KFold(5, shuffle=True, random_state=0),
).fit(X, y)

means = search.cv_results_["mean_test_score"].reshape(len(methods), len(sizes))
scores = pd.DataFrame(means, list(methods), pd.Index(sizes, name="tournament_size"))
print(scores.round(3))

# %%
# The winner has been fitted again to all the rows. Its model is a formula in the table's names.

best = search.best_estimator_["gp"]
print(f"{type(best).__name__}, tournament_size={best.tournament_size}")
print(f"progression = {best.expression_:.3g}")

# %%
# The picture
# -----------
# Each bar spans one standard deviation of the folds' scores. A gap between two methods means little
# unless it is large beside the bars. :func:`skgp.compare` tests such gaps.

spreads = search.cv_results_["std_test_score"].reshape(means.shape)
_, ax = plt.subplots(figsize=(7, 4), layout="constrained")
places = np.arange(len(methods))
for j, size in enumerate(sizes):
    ax.errorbar(means[:, j], places + 0.2 * (j - 1), xerr=spreads[:, j], fmt="o", label=size)
ax.set_yticks(places, list(methods))
ax.invert_yaxis()
ax.set_xlabel("cross-validated R²")
ax.legend(title="tournament", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
plt.show()
