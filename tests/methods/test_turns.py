"""How the search for sums saves work: races, turns side by side, and what waits to be asked for."""

import gc
import pickle
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skgp import SymbolicRegressor
from skgp._engine.budget import Budget, untimed
from skgp._engine.rows import Rows
from skgp._engine.trees import first_holders, renumbered
from skgp._estimators.core import base
from skgp._estimators.core.deferred import WAITING
from skgp._search.sums import schedule
from skgp._search.sums.algebra.tidying import Tidier
from skgp._search.sums.archive import Archive
from skgp._search.sums.models import Skeleton, subtrees_of
from skgp._search.sums.proposers.pruning import Pruning
from skgp._search.sums.proposers.saturations import Saturations
from skgp._search.sums.proposers.scouts import Switches
from skgp._search.sums.proposers.screening import raced
from skgp._search.sums.schedule import Schedule, Turn
from tests.engine.reference import ARITHMETIC, breeder, parse, random_rows
from tests.methods.test_sums import Offering, expression, problem, sums


def noisy(n_rows, law, seed=0):
    X = random_rows(n_rows).X
    return Rows(X, law(*X.T) + np.random.default_rng(seed).normal(0, 0.1, n_rows))


def test_heats_share_out_the_rows():
    whole = problem(noisy(1000, lambda a, b, c: a))
    targets = np.concatenate([heat.rows.y for heat in whole.heats])
    assert len(whole.heats) > 2
    assert_array_equal(np.sort(targets), np.sort(whole.rows.y))
    assert not problem(noisy(100, lambda a, b, c: a)).heats


@pytest.mark.parametrize("seed", range(3))
def test_a_race_keeps_the_variant_that_all_the_rows_would_pick(seed):
    whole = problem(noisy(1500, lambda a, b, c: a + 0.1 * b * np.sin(2.1 * c), seed))
    terms = [f"x{j}*sin({k / 10}*x2)" for j in range(3) for k in range(1, 60, 4)]
    terms += [f"x{j}*exp({k / 50}*x0)" for j in range(3) for k in range(1, 30)]
    variants, turn = sums(*(["x0", term] for term in terms)), Turn(breeder(), Budget())
    kept, _ = raced(whole, turn, variants, np.zeros(len(terms), int))
    best = variants[whole.screen(variants, untimed)[0].argmin()]
    assert any(own.terms[1].equals(best.terms[1]) for own in kept) and len(kept) <= len(terms) / 10
    # Those that drop out count as evaluations, with no loss.
    losses = turn.budget.settle()
    assert len(losses) == len(terms) - len(kept) and np.isnan(losses).all()


def test_turns_side_by_side_give_the_result_of_one_thread(monkeypatch):
    monkeypatch.setattr(schedule, "_PAIRED_ROWS", 100)
    monkeypatch.setattr(base, "_FEW_ROWS", 100)
    rows = noisy(200, lambda a, b, c: a * b + np.sin(c))
    fits = [
        SymbolicRegressor(generations=3, n_jobs=n, random_state=0).fit(rows.X, rows.y)
        for n in (1, 2, 3)
    ]
    for other in fits[1:]:
        assert other.expression_ == fits[0].expression_
        for name in "evaluations", "mean_loss":
            assert_array_equal(other.history_[name], fits[0].history_[name])


def test_partners_keep_to_their_shares(monkeypatch):
    monkeypatch.setattr(schedule, "_PAIRED_ROWS", 10)
    archive = Archive.of(problem(noisy(50, lambda a, b, c: 0 * a)))
    cheap, dear = Offering(lambda _: "x0", 1), Offering(lambda _: "x1", 4)
    turns, turn = Schedule([cheap, dear]), Turn(breeder(), Budget())
    for _ in range(60):
        turns.advance(archive, turn)
    assert turn.work == pytest.approx(60 * schedule.work_of_a_generation(archive), abs=8)
    assert cheap.n_turns == pytest.approx(4 * dear.n_turns, rel=0.3)


@pytest.mark.parametrize("left", [0, 1, 7, 100])
def test_the_parts_of_a_budget_add_up_to_what_is_left(left):
    whole = Budget(100, 50.0)
    whole.charge(np.zeros(100 - left))
    parts = whole.split(3)
    assert sum(part.max_evaluations for part in parts) == left
    whole.excuse(1e6)
    assert all(part.seconds < 0 for part in parts)


@pytest.mark.parametrize(
    ("near", "law"),
    [
        ("x0**2.2*exp(-1.1*x0)", lambda x: x**2 / (np.exp(1.3 * x) + 2)),
        ("x0**0.8", lambda x: x**1.7 / (x**1.7 + 5)),
    ],
)
def test_a_term_levels_off_into_the_law_that_it_approximates(near, law):
    X = np.linspace(0.3, 6, 60)[:, None] * np.ones(3)
    whole = problem(Rows(X, law(X[:, 0])), source=breeder((*ARITHMETIC, "exp", "pow")))
    archive = Archive.of(whole, [Skeleton(list(parse(near)), False)])
    proposer = Saturations(Tidier(whole.rules.codes, X, ()))
    archive.offer(proposer.propose(archive, Turn(breeder(), Budget())), untimed)
    found = expression(archive.model(archive.best).tree)
    assert_allclose(found.predict(2 * X), law(2 * X[:, 0]), rtol=1e-3)


def test_each_side_of_a_threshold_gets_its_own_law():
    def law(a, b, c):
        return np.where(c < 2, c**2, 20 / c)

    X = np.random.default_rng(0).uniform(0.5, 4, (200, 3))
    whole = problem(Rows(X, law(*X.T)), source=breeder((*ARITHMETIC, "lt", "gt")))
    archive = Archive.of(whole, [Skeleton(list(parse("x2", "x2 < 2")), True)])
    proposer, turn = Switches(whole, Tidier(whole.rules.codes, X, ())), Turn(breeder(), Budget())
    archive.offer(proposer.propose(archive, turn), untimed)
    found = expression(archive.model(archive.best).tree)
    assert_allclose(found.predict(2 * X), law(*(2 * X).T), rtol=1e-6)


def test_a_curve_that_imitates_a_step_gives_way_to_it():
    whole = problem(
        rows := noisy(100, lambda a, b, c: a + 5 * (c > 2)), source=breeder(["add", "gt"])
    )
    archive = Archive.of(whole, [Skeleton(list(parse("x0", "tanh(900*(x2 - 2))")), True)])
    proposer, turn = Pruning(Tidier(whole.rules.codes, rows.X, ())), Turn(breeder(), Budget())
    for _ in range(8):
        archive.offer(proposer.propose(archive, turn), untimed)
    assert "(x2 > " in str(expression(archive.model(archive.best).tree))


def test_subtrees_and_numberings():
    tree = parse("sin(x0)*x1 + 2")[0]
    texts = [str(expression(tree.between(*ends))) for ends in subtrees_of(tree)]
    assert texts == ["x0", "sin(x0)", "x1", "sin(x0)*x1", "2", "sin(x0)*x1 + 2"]
    keys = np.array([7, -1, 3, 7])
    assert_array_equal([renumbered(keys), first_holders(keys)], [[1, -1, 0, 1], [0, -1, 2, 0]])


def decay():
    X = np.linspace(0.1, 4, 40)[:, None]
    return X, 3 * np.exp(-0.8 * X[:, 0]) + np.random.default_rng(0).normal(0, 0.05, 40)


def answers(model):
    selected = (model.select(record) for record in model.rivals_ + model.pareto_front_)
    return [(own.verdict_, own.summary()) for own in selected]


def test_what_waits_to_be_selected_is_as_if_the_fit_had_worked_it_out(monkeypatch):
    X, y = decay()
    waiting = SymbolicRegressor(generations=2, random_state=0).fit(X, y)
    monkeypatch.setattr(Rows, "is_small", False)
    at_once = SymbolicRegressor(generations=2, random_state=0).fit(X, y)
    X[:], y[:] = 0.0, 1.0
    waiting.set_params(noise="relative", loss="mae")
    assert answers(waiting) == answers(at_once.set_params(noise="relative", loss="mae"))


def test_a_stored_model_holds_no_row_and_lets_go_of_its_copy():
    X, y = decay()
    model = SymbolicRegressor(generations=2, random_state=0).fit(X, y)

    def copies():
        gc.collect()
        held = (own for own in gc.get_objects() if type(own) is Rows and len(own) == len(y))
        return [weakref.ref(rows) for rows in held if (rows.y == y).all()]

    before, stored = copies(), pickle.dumps(model)
    assert y[10:14].tobytes() not in stored and b"Deferred" not in stored
    assert len(copies()) < len(before)
    assert answers(pickle.loads(stored)) == answers(model)


def test_what_waits_for_a_fit_is_dropped_by_the_next_and_done_before_a_warm_start():
    X, y = decay()
    model = SymbolicRegressor(generations=2, random_state=0).fit(X, y)
    assert WAITING in vars(model)
    model.predict(X), model.score(X, y), repr(model)
    assert WAITING in vars(model)
    assert model.fit(X, X[:, 0]).verdict_ == "exact" and WAITING not in vars(model)
    model.fit(X, y).set_params(warm_start=True, generations=3).fit(X, y)
    assert model.expression_ in [record.expression for record in model.pareto_front_]


def test_threads_and_scratch_space_end_with_the_fit():
    rows, before = noisy(2_000, lambda a, b, c: a * b), set(threading.enumerate())
    model = SymbolicRegressor(generations=1, n_jobs=2, random_state=0).fit(rows.X, rows.y)
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
    assert set(threading.enumerate()) <= before and WAITING in vars(model)
