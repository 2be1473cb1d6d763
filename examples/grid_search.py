"""Tune second chance GP inside a pipeline, and draw the scores as a heat map."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline

from skgp import SecondChanceRegressor

X, y = load_diabetes(return_X_y=True, scaled=False)
# Holes give the imputer something to do.
X[np.random.default_rng(0).random(X.shape) < 0.02] = np.nan

rates, pressures = [5, 10, 20], [0.25, 0.5, 0.75]
gp = SecondChanceRegressor(population_size=300, generations=50, random_state=0)
search = GridSearchCV(
    Pipeline([("impute", SimpleImputer()), ("gp", gp)]),
    {"gp__refresh_rate": rates, "gp__replacement_pressure": pressures},
    cv=KFold(5, shuffle=True, random_state=0),
    n_jobs=2,
).fit(X, y)

spread = search.cv_results_["std_test_score"][search.best_index_]
print(f"Best: {search.best_params_}")
print(f"R2: {search.best_score_:.2f}, with a standard deviation of {spread:.2f} over the folds")
print(search.best_estimator_[-1].expression_)

scores = search.cv_results_["mean_test_score"].reshape(len(rates), len(pressures))
figure = Figure(figsize=(5, 4), layout="constrained")
ax = figure.subplots()
figure.colorbar(ax.imshow(scores), label="5-fold R²")
ax.set_xticks(range(len(pressures)), pressures)
ax.set_yticks(range(len(rates)), rates)
ax.set(xlabel="replacement_pressure", ylabel="refresh_rate", title="Second chance on diabetes")
for (row, column), score in np.ndenumerate(scores):
    colour = "black" if score > (scores.min() + scores.max()) / 2 else "white"
    ax.text(column, row, f"{score:.3f}", color=colour, ha="center", va="center")
figure.savefig("grid_search.png")
print("Wrote grid_search.png")
