"""Kernels that make and sort many sums at once, against plain Python."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skgp import _operators as op
from skgp._engine.rows import Rows
from skgp._kernels.members import N_RIVALS, choose_members
from skgp._search.sums.archive import Archive
from skgp._search.sums.models import Models
from skgp._search.sums.proposers.cuts import between
from skgp._search.sums.proposers.shapes import _Batch
from tests.engine.reference import ARITHMETIC, breeder, random_rows
from tests.methods.test_sums import TERMS, expression, problem, sums


def texts(models):
    return [([str(expression(term)) for term in terms], has) for terms, has in models]


def test_gathered_models_are_the_chosen_ones_with_terms_of_their_own():
    one, other = sums(TERMS[:2], [], TERMS), sums(TERMS[3:], TERMS[:1], intercept=False)
    found = Models.gathered([(one, np.array([2, 1, 2])), (other, np.array([1]))])
    assert texts(found) == texts([one[2], one[1], one[2], other[1]])
    assert_array_equal(found.members[found.members >= 0], range(len(found.terms)))


@pytest.mark.parametrize("seed", range(5))
def test_an_archive_keeps_the_best_of_each_size_and_level(seed):
    rng = np.random.default_rng(seed)
    sizes, levels = rng.integers(1, 12, 200), rng.integers(0, 150, 200).astype(float)
    scores = np.where(rng.random(200) < 0.1, np.inf, rng.random(200))
    ranked, expected, seen = scores.argsort(kind="stable"), [], set()
    for model in ranked.tolist():
        has_room = len(expected) < N_RIVALS or (sizes[expected] == sizes[model]).sum() < 3
        if model and sizes[model] > 1 and scores[model] < np.inf and has_room:
            expected += [model] * (levels[model] not in seen)
        seen.add(levels[model])
    bins, kept = np.empty((2, 200), np.int64)
    n = choose_members(ranked, scores, levels, sizes, 0 * sizes, bins, kept)
    assert kept[:n].tolist() == [0, *sorted(expected, key=sizes.__getitem__)]


@pytest.mark.parametrize("functions", [("add", "mul"), (*ARITHMETIC, "exp", "pow", "log", "sin")])
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_shapes_are_valid_keep_to_the_function_set_and_suit_the_scale(functions, scale):
    rows = random_rows(40)
    whole = problem(rows := Rows(scale * rows.X, rows.y), source=breeder(functions))
    terms = _Batch(Archive.of(whole), rows, np.random.default_rng(0), 30).models().terms
    for term in terms:
        heights = np.cumsum([1 - op.arity(code) for code in term.codes.tolist()])
        assert heights.min() == heights[-1] == 1 and np.isfinite(term.consts).all()
    assert whole.rules.codes.issuperset(terms.codes[terms.codes >= 0].tolist())
    values = whole.engine.outputs(terms, rows)
    varies = values.min(axis=1) < values.max(axis=1)
    assert (np.isfinite(values).all(axis=1) & varies).mean() > 0.8


@given(st.floats(-1e9, 1e9), st.floats(1e-5, 1e9))
def test_a_knot_is_a_short_number_wellbetween_two_rows(low, gap):
    (knot,) = between(np.array([low]), np.array([low + gap]))
    assert low + gap / 5 < knot < low + gap * 4 / 5
    assert knot == round(float(knot), 2 - int(np.floor(np.log10(gap))))
