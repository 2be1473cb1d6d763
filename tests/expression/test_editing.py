import numpy as np
import pytest

from skgp import Expression, Primitive

NAMES = ["a", "b"]
X = np.random.default_rng(0).uniform(1, 2, (5, 2))


@pytest.mark.parametrize("seed", range(20))
def test_a_subtree_put_back_changes_nothing_and_another_takes_its_place(seed):
    functions = ["add", "div", "sin", Primitive("mean", lambda a, b, c: (a + b + c) / 3, 3)]
    formula = Expression.random(NAMES, function_set=functions, max_depth=4, random_state=seed)
    assert formula.depth <= 4
    assert formula.subtree(-1) == formula
    other = Expression.parse("b*b", NAMES)
    for node in range(formula.size):
        part = formula.subtree(node)
        assert formula.replace(node, part) == formula
        changed = formula.replace(node, other)
        assert changed.size == formula.size - part.size + 3
        assert changed.subtree(node - part.size + 3) == other


def test_features_and_primitives_are_matched_by_name():
    twice = Primitive("twice", lambda a: 2 * a, 1)
    half = Primitive("half", lambda a: a / 2, 1)
    formula = Expression.parse("twice(a) + 1", NAMES, primitives=[twice])
    changed = formula.replace(2, Expression.parse("half(b)", ["b"], primitives=[half]))
    assert changed.predict(X) == pytest.approx(2 * X[:, 0] + X[:, 1] / 2)


def test_random_formulas_follow_the_seed_and_the_range():
    def leaves(**settings):
        rng = np.random.default_rng(0)
        drawn = (
            Expression.random(NAMES, max_depth=0, random_state=rng, **settings) for _ in "x" * 400
        )
        return np.array([leaf.predict([[10, 20]])[0] for leaf in drawn])

    assert set(leaves(const_range=None)) == {10, 20}
    values = leaves(const_range=(2, 3))
    assert (values == leaves(const_range=(2, 3))).all()
    assert ((values >= 2) & (values <= 3)).mean() == pytest.approx(0.25, abs=0.07)


def test_bad_edits_are_refused():
    formula = Expression.parse("a + b", NAMES)
    with pytest.raises(IndexError, match="no node 3"):
        formula.subtree(3)
    with pytest.raises(TypeError, match="must be an Expression"):
        formula.replace(0, "b")
    with pytest.raises(ValueError, match="'z'"):
        formula.replace(0, Expression.parse("z", ["z"]))
    with pytest.raises(ValueError, match="categories or gaps"):
        Expression.parse("fill(a, 2)", NAMES).subtree(0)
    with pytest.raises(ValueError, match="function_set"):
        Expression.random(NAMES, function_set=["plus"])
