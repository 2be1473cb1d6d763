"""From a dose-response table of two compounds to their ED50s, the ratio, and a figure."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skgp import FormulaRegressor
from skgp.plotting import FitDisplay

# Simulated: eight doses in triplicate, with true ED50s of 2 and 7.
assay = pd.DataFrame(
    {"compound": np.repeat(["A", "B"], 24), "dose": np.tile(np.geomspace(0.1, 100, 8).repeat(3), 2)}
)
true_ed50 = assay["compound"].map({"A": 2.0, "B": 7.0})
noise = np.random.default_rng(1).normal(0, 4, len(assay))
assay["response"] = 5 + 95 / (1 + (assay["dose"] / true_ed50) ** 1.3) + noise
X, response = assay[["compound", "dose"]], assay["response"]

formula = "bottom + (top - bottom)/(1 + (dose/ed50[compound])**slope)"
model = FormulaRegressor(formula=formula, random_state=0).fit(X, response)
print(model.summary(), "\n")

for text in ("ed50[A]", "ed50[B]", "ed50[B]/ed50[A]"):
    value, _, low, high = model.estimate(text)
    print(f"{text} is {value:.2f}, with a 95% interval from {low:.2f} to {high:.2f}.")

# The ratio holds at every level of response only if the curves are parallel.
apart = FormulaRegressor(formula=formula.replace("slope", "slope[compound]"), random_state=0)
print(f"\nAIC is {model.aic_:.1f} with one slope, and {apart.fit(X, response).aic_:.1f} with two.")

FitDisplay.from_estimator(model, X, response, coverage=0.95, of="curve")
plt.show()
