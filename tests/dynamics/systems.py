"""Trajectories from SciPy, and the search's own objects for them."""

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

from skgp._estimators.dynamics import measurements
from skgp._estimators.dynamics.given_equations import read_equations, read_limits
from skgp._operators import CODES
from skgp.expression._table import Table

ALL_CODES = frozenset(CODES.values())
SIR = {"S": "-b*S*I", "I": "b*S*I - g*I"}


def sir(_, x, b=0.002, g=0.45):
    return [-b * x[0] * x[1], b * x[0] * x[1] - g * x[1]]


def solved(rates, start, times, **settings):
    settings = {"method": "LSODA", "rtol": 1e-11, "atol": 1e-13} | settings
    return solve_ivp(rates, (0, times[-1]), start, t_eval=times, **settings).y.T


def epidemic(noise=5.0, seed=0, times=None):
    times = np.linspace(0, 14, 43) if times is None else times
    values = solved(sir, [760, 5], times)
    values += noise * np.random.default_rng(seed).normal(size=values.shape)
    return pd.DataFrame({"t": times}), pd.DataFrame(values, columns=["S", "I"])


def prepared(X, y, equations=None, run=None, order=1):
    table = Table(X)
    layout = measurements.layout_of(table, "t", run)
    given = read_equations(equations or {}, tuple(y), layout, set(), order)
    rows = measurements.runs_and_inputs(table, layout)
    start = np.full(len(given.states), np.nan), None
    known = given.equations.outer, *read_limits(None, None, given, layout)
    runs = measurements.assembled(
        layout, *rows, y.to_numpy(), np.ones(y.shape), False, start, *known
    )
    return given.equations, runs
