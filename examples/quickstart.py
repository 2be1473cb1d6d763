"""Find a formula for scikit-learn's diabetes data, and cross-validate the search."""

import re

from sklearn.datasets import load_diabetes
from sklearn.model_selection import KFold, cross_val_score

from skgp import SymbolicRegressor

diabetes = load_diabetes(scaled=False)
X, y = diabetes.data, diabetes.target

print("The first run compiles the engine, so it is slower than later ones.", flush=True)
model = SymbolicRegressor(random_state=0).fit(X, y)

# A data frame's column names reach the formula by themselves. An array's are x0, x1, ...
formula = re.sub(r"\bx(\d+)", lambda x: diabetes.feature_names[int(x[1])], str(model.expression_))
print("progression =", formula, flush=True)

scores = cross_val_score(model, X, y, cv=KFold(5, shuffle=True, random_state=0))
print(f"5-fold R2: {scores.mean():.2f} (from {scores.min():.2f} to {scores.max():.2f})")
