"""
A dose-response curve
=====================

Fit a four-parameter log-logistic curve to two compounds, test whether the curves are parallel, and
estimate the relative potency. In R this is the job of ``drc``.
:class:`~skgp.FormulaRegressor` needs no starting values.
"""

# %%
# The data
# --------
# A simulated assay of eight doses in triplicate. The true ED50s are 2 and 7.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skgp import FormulaRegressor, compare_fits
from skgp.plotting import FitDisplay

doses = np.geomspace(0.1, 100, 8).repeat(3)
X = pd.DataFrame({"compound": np.repeat(["A", "B"], 24), "dose": np.tile(doses, 2)})
true_ed50 = X["compound"].map({"A": 2.0, "B": 7.0})
noise = np.random.default_rng(1).normal(0, 4, len(X))
response = (5 + 95 / (1 + (X["dose"] / true_ed50) ** 1.3) + noise).rename("response")

# %%
# The fit
# -------
# Every name that is not a column is a constant to fit. ``ed50[compound]`` has one value for each
# compound, and the other constants are shared.

formula = "bottom + (top - bottom)/(1 + (dose/ed50[compound])**slope)"
model = FormulaRegressor(formula, random_state=0).fit(X, response)
print(model.summary())

# %%
# Are the curves parallel?
# ------------------------
# One ratio describes the potency at every level of response only if the slopes are equal. So fit a
# slope for each compound, and compare the fits, as ``anova`` does in R. A small p-value would speak
# against parallel curves.

apart = FormulaRegressor(formula.replace("slope", "slope[compound]"), random_state=0)
fits = compare_fits({"one slope": model, "two slopes": apart.fit(X, response)})
print(fits)
test = fits.test("one slope", "two slopes")
print(f"\nF = {test.statistic:.2f} on {test.df} degrees of freedom, p = {test.p_value:.2f}")

# %%
# Potency, and an unknown sample
# ------------------------------
# ``estimate`` puts an interval on any formula of the constants. ``inverse_predict`` gives the dose
# behind a new reading, here the mean of three wells.

ratio = model.estimate("ed50[B]/ed50[A]")
print(f"A is {ratio.value:.2f} times as potent as B (95%: {ratio.low:.2f} to {ratio.high:.2f})")

dose = model.inverse_predict(40, pd.DataFrame({"compound": ["A"]}), replicates=3)
print(f"A response of 40 means {dose.value:.2f} of A (95%: {dose.low:.2f} to {dose.high:.2f})")

# %%
# The picture
# -----------

FitDisplay.from_estimator(model, X, response, coverage=0.95, of="curve")
plt.show()
