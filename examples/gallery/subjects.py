"""
Subjects with random effects
============================

Twelve subjects take a drug, and each is sampled ten times. They share the form of the curve, but
not its constants. This is a nonlinear mixed-effects model, which R fits with ``nlme``.
"""

# %%
# The data
# --------
# We simulate one compartment with first-order absorption. The volume ``V`` and the rate of
# elimination ``ke`` vary between subjects, about means of 30 and 0.12. The rate of absorption
# ``ka`` is 1.4 for all.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skgp import FormulaRegressor
from skgp.plotting import FitDisplay

rng = np.random.default_rng(0)
hours = [0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24]
subjects = [f"S{number:02}" for number in range(1, 13)]
X = pd.DataFrame({"subject": np.repeat(subjects, 10), "hours": np.tile(hours, 12)})

V = rng.normal(30, 4, 12).repeat(10)
ke = rng.normal(0.12, 0.025, 12).repeat(10)
true = 300 * 1.4 / (V * (1.4 - ke)) * (np.exp(-ke * X["hours"]) - np.exp(-1.4 * X["hours"]))
level = (true + rng.normal(0, 0.25, len(X))).rename("concentration")

# %%
# The fit
# -------
# ``V[subject]`` has a value for each subject. Alone, those would be fixed effects.
# ``random_effects`` draws them from a normal distribution, whose mean and variance are fitted.
#
# The two rates could trade places and give the same curve. The bounds say that absorption is the
# faster one.

formula = "300*ka/(V[subject]*(ka - ke[subject]))*(exp(-ke[subject]*hours) - exp(-ka*hours))"
model = FormulaRegressor(
    formula, random_effects=["V", "ke"], bounds={"ka": (0.5, None)}, random_state=0
).fit(X, level)

intervals = model.confidence_intervals()
for name in "ka", "V", "ke":
    low, high = intervals[name]
    print(f"{name:2} = {model.constants_[name]:.3g} (95%: {low:.3g} to {high:.3g})")
for name, variance in model.variance_components_.items():
    print(f"{name} has a standard deviation of {variance**0.5:.2g} between subjects")

# %%
# The half-life, and a new subject
# --------------------------------
# A subject that the model has not seen gets the mean constants. Its prediction interval is wider
# than a known subject's, since it includes the variance between subjects.

half_life = model.estimate("log(2)/ke")
print(f"Half-life: {half_life.value:.1f} h (95%: {half_life.low:.1f} to {half_life.high:.1f})")

new = pd.DataFrame({"subject": ["S01", "new"], "hours": 6})
low, high = model.predict_interval(new, coverage=0.95).T
print(new.assign(prediction=model.predict(new), low=low, high=high).round(2))

# %%
# The picture
# -----------

FitDisplay.from_estimator(model, X, level, xscale="linear")
plt.show()
