"""
An epidemic
===========

:class:`~skgp.DynamicsRegressor` works with differential equations. Here it fits the SIR model to
the first days of an outbreak and forecasts the rest. Then it finds the equations with no model
given.
"""

# %%
# The data
# --------
# We simulate an outbreak among 765 people, counted twice a day with an error of about 5. ``S`` are
# the susceptible and ``I`` the infected. The true reproduction number is 3.38.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.integrate import odeint

from skgp import DynamicsRegressor
from skgp.plotting import TrajectoryDisplay


def rates(state, day):
    susceptible, infected = state
    infections = 0.002 * susceptible * infected
    return [-infections, infections - 0.45 * infected]


X = pd.DataFrame({"day": np.arange(0, 16.5, 0.5)})
true = odeint(rates, [760, 5], X["day"])
counts = pd.DataFrame(true + np.random.default_rng(0).normal(0, 5, true.shape), columns=["S", "I"])

# %%
# Fit the model that you know
# ---------------------------
# Suppose that only the infected are counted, and only up to day 7. ``S`` is then a hidden state, of
# which we know the start. The constants ``b`` and ``g`` need no starting values.

so_far = X["day"] <= 7
sir = DynamicsRegressor(
    equations={"S": "-b*S*I", "I": "b*S*I - g*I"}, start={"day": 0, "S": 760}, random_state=0
).fit(X[so_far], counts["I"][so_far])
print(sir.summary())

r0 = sir.estimate("760*b/g")
print(f"\nR0 = {r0.value:.2f} (95%: {r0.low:.2f} to {r0.high:.2f})")

# %%
# The forecast
# ------------
# The line is solid as far as the model was fitted, and dashed beyond. It has not seen the later
# points.

display = TrajectoryDisplay.from_estimator(sir, X, counts["I"], coverage=0.95)
display.ax_.set_ylabel("infected")
plt.show()

# %%
# Find the equations
# ------------------
# With both states counted throughout, no equations need be given.

found = DynamicsRegressor(random_state=0).fit(X, counts)
for state, rate in found.equations_.items():
    print(f"d{state}/dt = {rate}")
print("Verdict:", found.verdict_)

TrajectoryDisplay.from_estimator(found, X, counts).ax_.set_ylabel("people")
plt.show()
