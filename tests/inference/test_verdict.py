"""Each word of the verdict, and the rivals that matter."""

from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skgp._inference.model import Diagnostics, FittedModel
from skgp._inference.tests_of_fit import FitTest
from skgp._inference.verdict import Rivals, credible_set, verdict

_OF_THE_FIT = {field.name for field in fields(Diagnostics)}
ODDS = st.lists(st.floats(1e-4, 1), min_size=1, max_size=10).map(lambda p: np.divide(p, sum(p)))
PATTERN = {"smoother": FitTest(1e-4)}


def judged(probabilities=(1.0,), disagreeing=(), closely=(), **facts):
    fit = {"is_exact": False, "has_converged": True, "tests": {}, "n_spare": 28}
    fit |= {name: facts.pop(name) for name in _OF_THE_FIT & facts.keys()}
    diagnostics = Diagnostics(n_rows=30, n_seen=30, n_copies=0, df=28, **fit)
    model = FittedModel(None, diagnostics, {}, {}, is_found=True, **facts)
    return verdict(model, Rivals(probabilities, disagreeing.__contains__, closely.__contains__))


@pytest.mark.parametrize(
    ("facts", "word"),
    [
        ({}, "law"),
        ({"tests": {"smoother": FitTest(0.2)}}, "law"),
        ({"tests": PATTERN}, "approximation"),
        ({"tests": {"sigma": FitTest(1e-4)}}, "approximation"),
        ({"is_concise": False}, "approximation"),
        ({"is_confirmed": False}, "undecided"),
        ({"n_spare": 0}, "undecided"),
        ({"rests_on_one_row": True}, "undecided"),
        ({"explained": -0.01, "log_likelihood": -9.0}, "undecided"),
        ({"explained": -0.01}, "law"),
        ({"is_exact": True}, "exact"),
        ({"is_exact": True, "is_concise": False}, "approximation"),
        ({"is_exact": True, "n_spare": 2}, "law"),
        ({"is_exact": True, "rests_on_one_row": True}, "undecided"),
        ({"is_exact": True, "is_confirmed": False}, "undecided"),
        ({"is_constant": True}, "none"),
        ({"is_constant": True, "tests": PATTERN}, "undecided"),
        ({"probabilities": [0.9, 0.1], "disagreeing": [1]}, "undecided"),
        ({"probabilities": [0.9, 0.1]}, "law"),
        ({"probabilities": [0.999, 0.001], "disagreeing": [1]}, "law"),
        ({"probabilities": [0.7, 0.3], "disagreeing": [1], "is_constant": True}, "none"),
        (
            {"probabilities": [0.4, 0.3, 0.3], "disagreeing": [1, 2], "is_constant": True},
            "undecided",
        ),
    ],
)
def test_each_word(facts, word):
    assert judged(**facts).word == word


@pytest.mark.parametrize(("odds", "word"), [(0.1, "undecided"), (0.001, "none")])
def test_a_close_fit_that_matters_leaves_a_constant_undecided(odds, word):
    assert judged([1 - odds, odds], [1], closely=[1], is_constant=True).word == word


def test_two_weak_rivals_that_decide_the_verdict_are_among_those_that_matter():
    found = judged([0.982, 0.009, 0.009], disagreeing=[1, 2])
    assert (found.word, found.reason) == ("undecided", "rivals") and 1 in found.rivals


@given(ODDS)
def test_the_credible_set_is_the_fewest_likeliest_that_hold_most_of_the_tempered_odds(odds):
    places, weights = list(credible_set(odds)), np.sqrt(odds) / np.sqrt(odds).sum()
    assert weights[places[:-1]].sum() < 0.85 + 1e-9 and weights[places].sum() > 0.85 - 1e-9
    assert odds[places].min() >= np.delete(odds, places).max(initial=0)


@given(ODDS, st.sets(st.integers(0, 9)))
def test_a_law_is_one_that_no_rival_that_matters_contradicts(odds, disagreeing):
    found = judged(odds, disagreeing)
    assert (found.word == "law") == disagreeing.isdisjoint(found.rivals)
