"""Find the equations of a predator and its prey from one noisy trajectory with gaps."""

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

from skgp import DynamicsRegressor


def trajectory(start, times):
    def rates(_, state):
        prey, predators = state
        return [1.1 * prey - 0.4 * prey * predators, 0.1 * prey * predators - 0.4 * predators]

    return solve_ivp(rates, times[[0, -1]], start, t_eval=times, rtol=1e-9, atol=1e-9).y.T


rng = np.random.default_rng(0)
years = np.sort(rng.uniform(0, 25, 120))
counts = trajectory([10, 2], years) + rng.normal(0, [0.3, 0.1], (120, 2))
counts[rng.random(counts.shape) < 0.1] = np.nan

model = DynamicsRegressor(random_state=0)
model.fit(pd.DataFrame({"year": years}), pd.DataFrame(counts, columns=["prey", "predators"]))
print(model.summary())

low, high = model.predict_interval(pd.DataFrame({"year": [40]}), of="curve")[0, 0]
print(f"\nPrey in year 40: {low:.2f} to {high:.2f}")

# Equations that are right also hold from a start that the data never came near.
errors = model.simulate({"prey": 3, "predators": 6}, years) - trajectory([3, 6], years)
print(f"Largest error from a new start: {np.abs(errors).max():.2g}")
