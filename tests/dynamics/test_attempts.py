"""Systems that the first search would get wrong: exact and fast, or coarsely sampled."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skgp import DynamicsRegressor
from skgp._search.dynamics import finalists, search
from skgp._search.dynamics.weak import weak_form
from tests.dynamics.systems import prepared, solved


def cycle(_, x):
    return [x[0] * (2.1 - 1.3 * x[1]), x[1] * (1.7 * x[0] - 2.9)]


def measured(rates, start, times, noise=0.0):
    values = solved(rates, start, times)
    values += noise * np.random.default_rng(0).normal(size=values.shape)
    return pd.DataFrame({"t": times}), pd.DataFrame(values, columns=["u", "v"][: len(start)])


@pytest.mark.parametrize("n_times", [80, 150, 300])
def test_the_weak_form_allows_for_its_own_error_on_exact_data(n_times):
    weak = weak_form(prepared(*measured(cycle, [8, 3], np.linspace(0, 10, n_times)))[1])
    for rows, rate in zip(weak.rows, cycle(0, weak.variables.T), strict=True):
        assert np.abs(rows.target - rows.apply(rate[:, None])[:, 0]).max() < 1


@pytest.mark.slow
def test_exact_data_gets_no_term_for_the_error_of_the_integrals():
    model = DynamicsRegressor(random_state=0)
    model.fit(*measured(cycle, [8, 3], np.linspace(0, 10, 150)))
    assert model.verdict_ == "exact"
    assert_allclose(sorted(model.constants_.values()), [1.3, 1.7, 2.1, 2.9], rtol=1e-5)


@pytest.mark.slow
def test_a_wave_of_five_values_a_period_is_not_taken_for_noise():
    X, y = measured(lambda _, x: [1.2 * x[1], -1.3 * x[0]], [1, 0], np.arange(80.0), 0.02)
    model = DynamicsRegressor(generations=5, random_state=0).fit(X, y)
    assert_allclose(model.predict_rates(np.eye(2)), [[0, -1.3], [1.2, 0]], atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(("is_found_again", "verdict"), [(True, "law"), (False, "undecided")])
def test_a_term_that_took_luck_must_be_found_again(monkeypatch, is_found_again, verdict):
    attempts, attempted = [], search.attempted

    def once(*arguments):
        attempts.append(attempted(*arguments) if is_found_again or not attempts else None)
        return attempts[-1]

    monkeypatch.setattr(search, "attempted", once)
    X, y = measured(lambda _, x: 1.4 - np.sin(x), [0.0], np.linspace(0, 14, 120), 0.01)
    model = DynamicsRegressor(generations=4, random_state=0).fit(X, y)
    assert (len(attempts), model.verdict_) == (2, verdict)


def test_found_terms_keep_to_the_function_set():
    X, y = measured(lambda _, x: 0.8 * x - 0.3 * x**2, [0.1], np.linspace(0, 12, 40), 0.01)
    model = DynamicsRegressor(function_set=["add"], generations=1, random_state=0).fit(X, y)
    assert not re.search(r"u\*", str(model.equations_["u"]))


def test_a_rate_may_be_as_long_as_max_size_says(monkeypatch):
    limits, problem = [], finalists._problem

    def noted(*arguments):
        limits.append((found := problem(*arguments)).rules.max_size)
        return found

    monkeypatch.setattr(finalists, "_problem", noted)
    X, y = measured(lambda _, x: -x, [1.0], np.linspace(0, 3, 20), 0.01)
    DynamicsRegressor(max_size=200, generations=1, random_state=0).fit(X, y)
    assert limits[0] == 200


@pytest.mark.slow
@pytest.mark.parametrize(
    "rate",
    [
        lambda u, v: 0.7 * u - 0.2 * u**2 - 1.3 * u * v / (u + 0.6),
        lambda u, v: 2.2 / (v**3 + 1.7) - 0.5 * u,
        lambda u, v: 1.1 * v / (v + 2.5) - 0.9 * u / (u + 0.4) + 0.3,
    ],
)
def test_saturating_terms_are_found_before_the_search_evolves(rate):
    def rates(_, x):
        return [rate(*x), x[0] - 0.3 * x[1] ** 2]

    times = np.linspace(0, 6, 100)
    runs = [measured(rates, start, times) for start in ([4, 0.1], [0.1, 5])]
    X = pd.concat(X.assign(run=j) for j, (X, _) in enumerate(runs))
    model = DynamicsRegressor(
        run="run", equations={"v": "u - 0.3*v**2"}, generations=1, random_state=0
    ).fit(X, pd.concat(y for _, y in runs))
    points = np.random.default_rng(0).uniform(0, 6, (20, 2))
    assert_allclose(model.predict_rates(points)[:, 0], rate(*points.T), rtol=1e-3, atol=1e-3)
