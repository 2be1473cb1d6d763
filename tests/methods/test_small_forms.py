"""The list of small forms is whole, and the proposer finds what is on it."""

from itertools import count, islice

import numpy as np
import pytest

from skgp import Expression
from skgp._engine.budget import Budget, untimed
from skgp._engine.rows import Rows
from skgp._search.sums.algebra.tidying import Tidier
from skgp._search.sums.archive import Archive
from skgp._search.sums.proposers.enumeration import MAX_CONSTANTS, MAX_STEPS, enumeration
from skgp._search.sums.proposers.small_forms import SmallForms
from skgp._search.sums.schedule import Turn
from tests.engine.reference import breeder
from tests.methods.test_sums import problem

FUNCTIONS = "add", "sub", "mul", "div", "square", "sqrt", "pow", "log", "exp", "sin"
# The manual's steps, each with its size. A ``#`` is a constant.
STEPS = {
    "({} + #)": 1,
    "({}**#)": 1,
    "(1/{})": 1,
    "({}**2)": 1,
    "sqrt({})": 1,
    "log({})": 1,
    "exp(-#*{})": 1,
    "sin(#*{} + #)": 2,
    "({} + #*{})": 1,
    "({}*{})": 1,
    "({}/{})": 1,
}


def drawn_form(size, names, rng):
    if not size:
        return rng.choice(names)
    step = rng.choice([step for step in STEPS if STEPS[step] <= size])
    n = step.count("{}")
    sizes = rng.multinomial(size - STEPS[step], [1 / n] * n)
    return step.format(*(drawn_form(part, names, rng) for part in sizes))


def drawn_law(seed, n_features):
    """None if it has too many constants, needs a guard, or is flat or wild."""
    rng = np.random.default_rng([seed, n_features])
    names = ["x0", "x1"][:n_features]
    form = drawn_form(MAX_STEPS[n_features], names, rng)
    if form.count("#") > MAX_CONSTANTS:
        return None
    text = form.replace("#", "{:.3f}").format(*rng.uniform(0.3, 1.8, MAX_CONSTANTS))
    X = rng.uniform(1.2, 5, (40, n_features))
    law = Expression.parse(text, names)
    y = law.predict(X)
    is_guarded = eval(text, vars(np) | dict(zip(names, X.T, strict=True))) != pytest.approx(y)
    is_tame = 1e-3 < y.std() < 1e3 and np.abs(y).max() < 30 * np.median(np.abs(y))
    return (text, X, 2.7 * y + 1.3) if is_tame and not is_guarded else None


def error_after_both_turns(X, y):
    whole = problem(Rows(X, y), source=breeder(FUNCTIONS))
    proposer = SmallForms(Tidier(whole.rules.codes, X, ()))
    archive = Archive.of(whole)
    for number in 0, 1:
        turn = Turn(breeder(FUNCTIONS), Budget(), number=number)
        archive.offer(proposer.propose(archive, turn), untimed)
    return archive.results.loss.min() / y.std()


@pytest.mark.slow
@pytest.mark.parametrize("n_features", [1, 2])
def test_forms_drawn_at_random_are_found_from_exact_rows(n_features):
    with np.errstate(all="ignore"):
        laws = list(islice(filter(None, (drawn_law(seed, n_features) for seed in count())), 20))
        missed = [text for text, X, y in laws if not error_after_both_turns(X, y) < 1e-4]
    # Every form is tried, but its starts are drawn. They miss a wave of many cycles.
    assert len(missed) <= 4, missed


def test_the_list_keeps_to_the_function_set_and_to_its_limits():
    X = np.ones((5, 1))
    codes = problem(Rows(X, X[:, 0]), source=breeder(("add", "mul", "exp"))).rules.codes
    listed = enumeration(codes, 1)
    nodes = [node for index in listed.outermost for term in listed.terms(index) for node in term]
    assert {code for code, *_ in nodes} == {*codes, ~0}
    for index in listed.outermost:
        rows = [row for term in listed.terms(index) for _, _, row, _ in term]
        assert sum(row >= 0 for row in rows) <= MAX_CONSTANTS
        assert listed.forms[index].size <= MAX_STEPS[1]
