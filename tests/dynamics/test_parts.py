"""The integrator, the weak form and the choice, each against a plain reference."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skgp import Expression
from skgp import _operators as op
from skgp._engine.budget import Budget
from skgp._engine.trees import Tree
from skgp._search.dynamics.judging import Judge
from skgp._search.dynamics.search import find
from skgp._search.dynamics.shooting import Shooting
from skgp._search.dynamics.smoothing import smoothed
from skgp._search.dynamics.weak import weak_form
from tests.dynamics.systems import SIR, epidemic, prepared, sir, solved


def whole(equations, runs):
    ones = np.ones(runs.n_states), np.full(equations.outer.n_constants, 1e-3)
    return Shooting(equations.outer, runs, runs.offsets[:-1], *ones)


@pytest.mark.parametrize("stiffness", [1.0, 1e6])
def test_the_integrator_agrees_with_scipy(stiffness):
    times = np.linspace(0, 6, 25)

    def rates(t, x):
        return [stiffness * (np.sin(x[1]) - x[0]), np.cos(t) - x[0] * x[1] ** 2]

    true = pd.DataFrame(solved(rates, [2, 1], times), columns=["u", "v"])
    texts = {"u": "k*(sin(v) - u)", "v": "cos(t) - u*v**2"}
    shooting = whole(*prepared(pd.DataFrame({"t": times}), true, texts))
    assert_allclose(shooting.shoot(np.array([[stiffness, 2, 1]])).paths[0], true, atol=1e-6)


def test_a_trial_that_blows_up_is_dropped_and_leaves_the_others_alone():
    X, y = pd.DataFrame({"t": [0.0, 1, 2]}), pd.DataFrame({"u": [1, 0.5, 0.3]})
    errors = whole(*prepared(X, y, {"u": "k*u**2"})).errors(np.array([[-1.0, 1], [1, 1], [-1, 1]]))
    assert errors[1] == np.inf
    assert errors[0] == errors[2] == pytest.approx((1 / 3 - 0.3) ** 2)


def test_the_normal_equations_of_pieces_hold_the_slope_of_the_deviance():
    equations, runs = prepared(*epidemic(), SIR)
    weak = weak_form(runs)
    shooting = Judge(equations, runs, weak, 64, frozenset()).shooting(equations.outer)
    trial = shooting.trial(np.array([0.0022, 0.4]), weak.states)
    nudges = np.diag(1e-5 * trial)
    up, down = (shooting.deviance(shooting.errors(trial + sign * nudges)) for sign in (1, -1))
    slopes = -2 * shooting.assembly.gradients(shooting.linearise(trial[None])[1])[0]
    assert len(shooting.firsts) > 1
    assert_allclose(slopes * trial, (up - down) / 2e-5, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("period", [4.5, 60])
def test_a_wave_is_not_smoothed_away(period):
    times = np.arange(150.0)
    wave = np.sin(2 * np.pi * times / period)
    y = wave + np.random.default_rng(0).normal(0, 0.05, 150)
    assert np.std(smoothed(times, y, np.ones(150), times).values - wave) < 0.1


def test_the_weak_form_holds_for_uneven_times_and_gaps():
    rng = np.random.default_rng(0)
    X, y = epidemic(0, times=np.sort(rng.uniform(0, 14, 150)))
    weak = weak_form(prepared(X, y.mask(rng.random(y.shape) < 0.2))[1])
    for rows, rate in zip(weak.rows, sir(0, weak.variables.T), strict=True):
        assert_allclose(rows.integrals @ rate, rows.changes, atol=0.01 * np.abs(rows.changes).max())


def test_the_rows_of_the_weak_form_have_nearly_independent_noise_of_unit_size():
    left = []
    for seed in range(8):
        weak = weak_form(prepared(*epidemic(seed=seed, times=np.linspace(0, 14, 200)))[1])
        rows, rate = weak.rows[1], sir(0, weak.variables.T)[1]
        left.append(rows.target - rows.apply(rate[:, None])[:, 0])
    left = np.concatenate(left)
    assert 0.7 < left.std() < 1.3
    assert abs(np.corrcoef(left[1:], left[:-1])[0, 1]) < 0.25


@pytest.mark.parametrize("seed", range(2))
def test_the_choice_drops_adds_and_ties_terms(seed):
    def total(*pairs):
        names = "S", "I"
        return [(w, Tree(*Expression.parse(text, names)._postfix(names, ()))) for w, text in pairs]

    offers = [
        [total((-0.1, "S")), total((-0.0018, "S*I"), (1e-5, "I**2"))],
        [total((0.1, "S"), (-0.3, "I"))],
    ]
    settings = "constant", 64, frozenset(op.CODES.values()), Budget(), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        outcome = find(*prepared(*epidemic(seed=seed)), lambda _: offers.pop(0), *settings)
    assert_allclose(sorted(outcome.reported.parameters), [0.002, 0.45], rtol=0.03)
    assert outcome.model.verdict.word == "law"
