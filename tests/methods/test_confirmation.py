"""What a formula must survive before its verdict, and what the prior makes of odd numbers."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from skgp import SymbolicRegressor
from skgp._engine.budget import Budget
from skgp._engine.programs import Engine
from skgp._engine.rows import Rows
from skgp._inference.noise.variance import relative_to
from skgp._kernels.pricing import AS_APPROXIMATION, AS_LAW, N_COSTS, PARAMETERS
from skgp._kernels.regression import LEFT_OUT, N_ERRORS, TRAINING
from skgp._search.sums import confirmation
from skgp._search.sums.algebra.tidying import Tidier
from skgp._search.sums.archive import Archive
from skgp._search.sums.ending import Ending
from skgp._search.sums.models import Skeleton
from skgp._search.sums.proposers.neighbours import Neighbours
from skgp._search.sums.report import conclusion
from skgp._search.sums.report.outliers import with_even_noise_if_likelier
from skgp._search.sums.schedule import Turn
from tests.engine.reference import breeder, parse
from tests.measurements.draws import in_most_draws
from tests.methods.test_sums import costs, design, problem, sums

X = np.random.default_rng(0).uniform(1, 5, (60, 3))


def fitted(X, y, **settings):
    return SymbolicRegressor(random_state=0, **settings).fit(X, y)


def started(formula, y, X=X):
    """An archive that holds only this term, its tidier, and a turn."""
    rows = Rows(X, y)
    source = breeder(SymbolicRegressor.function_set)
    whole = problem(rows, source=source, engine=Engine(box=rows.box))
    archive = Archive.of(whole)
    archive.offer(whole.with_tuned([Skeleton(list(parse(formula)), True)], 30), lambda: None)
    return archive, Tidier(whole.rules.codes, X, ()), Turn(source, Budget())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "law"),
    [
        ("x0/(x0 + x1 + 2.1)", "x0/(x0 + 0.7*x1 + 2.6)"),
        ("x0/x1", "x0/(x1 + 0.8)"),
        ("x0*x1", "x0*x1**1.3"),
        ("x0*x1", "x0*x1*exp(-0.3*x1)"),
        ("sqrt(x0)*x1", "(1 - exp(-0.6*x0))*x1"),
        ("x0**0.1", "log(x0)"),
        ("x0*x1 + 0.3*x2", "x0*x1"),
    ],
)
def test_the_neighbours_alone_reach_a_law_that_is_one_edit_away(start, law):
    archive, tidier, turn = started(start, 3 * design([law], X, False)[:, 0])
    neighbours = Neighbours(tidier)
    while neighbours.suits(archive):
        archive.offer(neighbours.propose(archive, turn), lambda: None)
    (truth,) = archive.problem.assess(sums([law], intercept=False), lambda: None).score
    assert archive.is_exact and archive.results.score.min() < truth + 1


@pytest.mark.parametrize(("n_better", "is_confirmed"), [(0, True), (2, True), (3, False)])
def test_a_formula_is_confirmed_once_a_restart_finds_no_better(monkeypatch, n_better, is_confirmed):
    terms = ["sin(3*x0)", "sin(4*x1)", "sin(2*x2)"]
    noise = np.random.default_rng(1).normal(0, 1e-3, len(X))
    archive, tidier, turn = started(
        "x0", 9 * X[:, 0] + design(terms, X, False) @ [1, 0.1, 0.01] + noise
    )
    found = [list(parse("x0", *terms[: min(n, n_better)])) for n in (1, 2, 3)]
    monkeypatch.setattr(confirmation, "_SHORT", 0)
    monkeypatch.setattr(Neighbours, "suits", lambda *_: False)
    monkeypatch.setattr(
        confirmation, "_restarted", lambda on, *_: Archive.of(on, [Skeleton(found.pop(0), False)])
    )
    archive.offer(archive.problem.packed([Skeleton(list(parse("x0")), False)]), lambda: None)
    after = confirmation.confirmed(archive, tidier, lambda _: [], turn)
    assert after.is_confirmed == is_confirmed
    assert len(after.archive.models[after.archive.best].terms) == 1 + n_better


@in_most_draws
def test_a_pole_that_no_row_comes_near_is_allowed(rng):
    cold = rng.uniform(250, 350, 150)
    hot = cold + rng.uniform(10, 60, 150)
    y = cold / (hot - cold) * rng.normal(1, 0.01, 150)
    model = fitted(np.column_stack([cold, hot]), y, generations=3)
    assert model.predict([[300, 303]]) == pytest.approx(100, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("law", "noise"),
    [("x0**5/x1**3", 0), ("(x0 - 1)/(x1 - 1)", 0), ("x0**2*x1/(x0 + 2*x1)", 0.01)],
)
def test_a_pole_among_the_rows_is_found(law, noise):
    rng = np.random.default_rng(0)
    X, new = rng.uniform(-3, 3, (2, 200, 3))
    model = fitted(X, design([law], X, False)[:, 0] * rng.normal(1, noise, 200), generations=1)
    errors = model.predict(new) / design([law], new, False)[:, 0] - 1
    assert np.quantile(np.abs(errors), 0.95) < noise + 1e-9


def test_heavy_tails_alone_earn_no_pole():
    archive, tidier, turn = started(
        "x0", X[:, 0] + np.random.default_rng(0).standard_cauchy(60) ** 3
    )
    assert confirmation.after_ratios(archive, tidier, "auto", turn) is archive


def around_a_pole(noise, rng):
    x = 3 + np.geomspace(0.2, 2, 60) * np.tile([-1, 1], 30)
    y = 1 / (x - 3)
    return x[:, None], y + rng.normal(0, noise * y.std(), len(y))


@in_most_draws
def test_a_pole_is_found_through_more_noise_than_a_close_law_has(rng):
    assert fitted(*around_a_pole(0.12, rng)).predict([[3.1]])[0] > 8


def test_a_loose_fit_earns_no_pole():
    x, y = around_a_pole(0.4, np.random.default_rng(0))
    archive, tidier, turn = started("x0", y, x)
    guarded = archive.problem
    unguarded = replace(guarded, points=replace(guarded.points, engine=Engine()))
    pole = [Skeleton(list(parse("1/(x0 - 3)")), False)]
    assert Archive.of(unguarded, pole).results.score.min() < archive.results.score.min() - 50
    after = confirmation.confirmed(archive, tidier, lambda _: [], turn).archive
    assert after.problem.engine.box is not None


def test_a_power_near_its_limit_gives_way_to_the_logarithm():
    x = np.random.default_rng(0).uniform(-50, 50, (100, 1))
    model = fitted(x, 3 + 2.13 * np.log(np.abs(x[:, 0])), generations=3)
    assert str(model.expression_) == "2.13*log(|x0|) + 3"


@pytest.mark.slow
@pytest.mark.parametrize("origin", [1990, 400, -730])
@pytest.mark.parametrize("noise", [0, 0.02])
def test_a_decay_far_from_zero_is_measured_from_its_origin(origin, noise):
    t = np.linspace(0, 10, 40)
    y = 3 * np.exp(-0.4 * t) + np.random.default_rng(0).normal(0, noise, 40)
    model = fitted(origin + t[:, None], y, generations=3)
    assert sorted(np.abs(list(model.constants_.values()))) == pytest.approx([0.4, 3], rel=0.03)
    assert str(abs(origin)) in str(model.expression_)
    assert model.curve_ is None or model.curve_.name.startswith("exponential")


def test_odd_numbers_and_coincidences_cost_more():
    rows = Rows(X + np.array([0, 0, 1999]), X[:, 0])

    def price(term, column=AS_LAW):
        return costs(rows, sums([term]))[0, column]

    assert price("x0**0.01") > price("x0**0.1") > price("x0**0.7") == price("x0**3.3")
    assert price("x0**70.1") > price("x0**3.3")
    assert price("exp(0.3*x2)") > price("exp(0.3*(x2 - 2000))") > price("exp(0.3*x1)")
    assert price("x0/(x1 + x2)") > price("x0/(x1*x2)")
    assert price("x0*(x2 - 2000)", PARAMETERS) == price("x0*(x2 - 2001)", PARAMETERS) - 1


@pytest.mark.slow
@in_most_draws
def test_thirteen_runs_of_a_central_composite_design_earn_their_quadratic(rng):
    a = np.array([-1, -1, 1, 1, 0, 0, 0, 0, 0, 1.414, -1.414, 0, 0])
    b = np.array([-1, 1, -1, 1, 0, 0, 0, 0, 0, 0, 0, 1.414, -1.414])
    y = 80 + a + 0.5 * b - 1.4 * a**2 - b**2 + rng.normal(0, 0.2, 13)
    runs = np.column_stack([85 + 5 * a, 175 + 5 * b])
    assert fitted(runs, y, generations=3).score(runs, y) > 0.95


def test_a_quadratic_that_wins_as_a_whole_is_not_confirmed():
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 13))
    runs = np.column_stack([a, b])
    y = a + b - a**2 - 2 * b**2 + np.random.default_rng(1).normal(0, 0.01, 13)
    archive, tidier, turn = started("x0*x1", y, runs)
    ending = Ending(None, "auto", Rows(runs, y), turn.budget, tidier, None, lambda _: [], turn)
    with patch.multiple(
        "skgp._search.sums.ending",
        after_ratios=lambda archive, *_: archive,
        confirmed=lambda archive, *_: (archive, True),
    ):
        last, is_confirmed = ending.challenged(archive)
    assert last.unexplained < 0.01
    assert not is_confirmed


@pytest.mark.slow
@in_most_draws
def test_a_damped_wave_on_a_few_rows_is_not_called_none(rng):
    x = np.linspace(9, 25, 14)
    model = fitted(
        x[:, None], 2 + 3 * np.exp(-0.12 * x) * np.sin(x + 0.6) + rng.normal(0, 0.04, 14)
    )
    assert model.verdict_ != "none"
    assert any("sin" in str(rival.expression) for rival in model.rivals_)


def test_each_given_form_is_listed_even_if_a_more_general_one_fits_better():
    s, i = np.array([(s, i) for s in (0.5, 1, 2, 4, 8, 16) for i in (0, 2, 6)] * 2).T
    y = 100 * s / (2 * (1 + i / 3) + s * (1 + i / 40)) + np.random.default_rng(0).normal(0, 2, 36)
    given = ["100*x0/((2 + x0)*(1 + x1/3))"]
    model = fitted(np.column_stack([s, i]), y, initial_expressions=given, generations=1)
    corners = model.rivals_[-1].expression.predict(np.array([[1.0, 0], [1, 6], [8, 0], [8, 6]]))
    assert corners[0] / corners[1] == pytest.approx(corners[2] / corners[3])


@pytest.mark.slow
def test_many_labels_get_no_idle_lookup():
    rng = np.random.default_rng(1)
    t = np.tile([0, 1, 2, 4, 8, 12.0], 300)
    label = np.arange(300).repeat(6)
    y = rng.uniform(5, 15, 300)[label] * np.exp(-0.2 * t) + rng.normal(0, 0.2, len(t))
    model = fitted(pd.DataFrame({"t": t, "s": pd.Categorical(label)}), y, generations=5)
    assert str(model.expression_).count("lookup") == 1


@pytest.mark.slow
@pytest.mark.parametrize(("law", "slip"), [("x0*x1", 2), ("2.37*x1*exp(-0.4*x0)", 0.5)])
def test_mistyped_rows_among_exact_ones_are_named_and_move_no_constant(law, slip):
    X = np.random.default_rng(0).uniform(1, 5, (300, 3))
    truth = design([law], X, False)[:, 0]
    model = fitted(X, truth * np.where(np.arange(300) % 30, 1, slip), generations=2)
    assert sorted(model._fitted_.noise.outliers.rows) == list(range(0, 300, 30))
    assert model.predict(X) == pytest.approx(truth, rel=1e-9)
    assert model.verdict_ == "law"


@pytest.mark.parametrize(("small", "is_series"), [(1e-10, True), (1e-5, False)])
def test_a_long_formula_that_creeps_to_rounding_is_a_series(small, is_series):
    terms = ["x0*x1", "sin(x0*x2)*exp(x1/x2)"]
    archive, *_ = started(terms[0], design(terms, X, False) @ [1, small])
    archive.offer(archive.problem.packed([Skeleton(list(parse(*terms)), False)]), lambda: None)
    assert archive.is_exact
    assert conclusion._is_a_series(archive, archive.results.sizes[archive.best]) == is_series


@pytest.mark.slow
def test_a_taylor_series_is_not_called_exact():
    u = X[:, 0] * X[:, 1] / X[:, 2]
    model = fitted(X, X[:, 1] * np.tanh(3e-6 * u), generations=4)
    assert "tanh" in str(model.expression_) or model.verdict_ != "exact"


@pytest.mark.parametrize("power", [0, 1])
def test_outliers_are_told_from_noise_that_grows_with_the_prediction(power):
    truth = X[:, 0] ** 3
    y = truth + 0.05 * truth**power * np.random.default_rng(0).normal(size=len(X))
    y[np.argsort(truth)[[-9, -5, -2]]] += 50
    archive, *_ = started("x0*x0*x0", y)
    noise = replace(archive.problem.noise, variance=relative_to(truth))
    relative = Archive(archive.problem.under(near=truth, noise=noise), archive.models)
    assert with_even_noise_if_likelier(relative).problem.noise.variance.power == power


def test_an_exact_formula_keeps_no_intercept_of_dust():
    X = np.random.default_rng(0).uniform(0.1, 10, (200, 3))
    terms = ["x0", "exp(-0.53*x0)", "x0*exp(-0.15*x0)"]
    archive, tidier, turn = started("x0", design(terms, X, False) @ [0.1, 2, -0.3], X)
    archive.offer(archive.problem.packed([Skeleton(list(parse(*terms)), True)]), lambda: None)
    after = confirmation.confirmed(archive, tidier, lambda _: [], turn).archive
    assert after.is_exact
    assert not after.models.has_intercept[after.results.is_exact].any()


@in_most_draws
def test_scatter_in_proportion_gives_a_pure_power(rng):
    body = 10 ** rng.uniform(-2.3, 3.8, 60)
    model = fitted(body[:, None], 9 * body**0.75 * rng.lognormal(0, 0.5, 60), generations=3)
    assert model.curve_ is not None and model.curve_.name == "power_law"


@pytest.mark.parametrize(("unexplained", "share"), [(0.8, 0.2), (0.25, 0.6), (0.1, 1.0)])
def test_few_rows_earn_cheap_nodes_sooner_under_a_strong_signal(unexplained, share):
    X = np.random.default_rng(0).uniform(1, 5, (80, 3))
    whole = problem(Rows(X, X[:, 0]))
    facts = whole.likelihood.facts
    errors = np.zeros((2, N_ERRORS))
    errors[:, [TRAINING, LEFT_OUT]] = unexplained * facts.variance
    nats = np.ones((2, N_COSTS))
    nats[:, AS_LAW] = 200
    nats[:, AS_APPROXIMATION] = 10, 11
    scores, _ = whole.score(facts, errors, nats, np.ones(2, bool))
    assert scores[1] - scores[0] == pytest.approx(2 * share)
