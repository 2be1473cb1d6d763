from itertools import product

import numpy as np
import pytest

from skgp import _operators as op
from skgp._engine.rows import Rows
from skgp._kernels.intervals import bound
from tests.engine import reference as ref


def bounded(code, *arguments):
    ends = np.empty(2)
    bound(code, arguments[0], arguments[-1], ends)
    return ends


def interval_of(node, box):
    code, const, *children = node
    if not children:
        return box[~code] if code < 0 else np.array([const, const])
    return bounded(code, *(interval_of(child, box) for child in children))


@pytest.mark.parametrize("name", op.CODES)
def test_an_operators_interval_holds_its_outputs_and_little_more(name):
    rng, code, n_bounded = np.random.default_rng(0), op.CODES[name], 0
    for _ in range(200):
        ends = rng.normal(size=(op.arity(code), 2)) * rng.choice([1e-3, 1, 4])
        ends = np.sort(np.where(rng.random(ends.shape) < 0.1, 0.0, ends))
        n = 2001 if len(ends) == 1 else 15
        axes = [np.r_[np.linspace(*pair, n), np.clip(0.0, *pair)] for pair in ends]
        values, (low, high) = ref.OPERATORS[name](*np.meshgrid(*axes)), bounded(code, *ends)
        if np.isnan(low) and name == "tan":
            assert (np.diff(np.tan(np.linspace(*ends[0], n))) < 0).any()
            continue
        if np.isnan(low):
            pole = ends[-1 if name == "div" else 0]
            assert name in ("div", "log", "log10", "log2", "pow")
            assert pole[0] <= 0 <= pole[1]
            continue
        n_bounded += 1
        assert low <= values.min() <= values.max() <= high
        for end, extreme in (low, values.min()), (high, values.max()):
            assert abs(end - extreme) <= max(1e-4, 1e-9 * abs(extreme))
    assert n_bounded > 50


@pytest.mark.parametrize("functions", [ref.ARITHMETIC, list(op.CODES)], ids=["arithmetic", "all"])
@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e4])
def test_a_trees_interval_holds_every_sampled_output(functions, scale):
    X = ref.random_rows(40).X * scale
    box = np.column_stack([X.min(axis=0), X.max(axis=0)])
    inside = np.random.default_rng(1).uniform(*box.T, (300, 3))
    points = np.vstack([inside, list(product(*box)), np.clip(0.0, *box.T)])
    trees = ref.random_trees(400, functions)
    intervals = np.array([interval_of(ref.nested(tree), box) for tree in trees])
    kept = np.isfinite(intervals).all(axis=1)
    assert 0.3 < kept.mean() < 1
    guarded = ref.outputs(trees, Rows(X, X[:, 0]), guard=True)
    assert np.isfinite(guarded[kept]).all()
    assert np.isnan(guarded[~kept]).all()
    compiled = ref.outputs(trees, Rows(points, points[:, 0]))
    predicted = np.array([ref.evaluate(tree, points) for tree in trees])
    # The bounds are for the model's NumPy values. The kernel of pow is a few hundred ulp from them.
    has_pow = np.array([[op.POW in tree.codes] for tree in trees])[kept]
    for outputs, margin in (predicted, 0), (compiled, 1e-12 * has_pow * np.abs(compiled[kept])):
        assert (intervals[kept, :1] - margin <= outputs[kept]).all()
        assert (outputs[kept] <= intervals[kept, 1:] + margin).all()


@pytest.mark.parametrize(
    "text", ["1 / x0", "log(x0)", "1 / (x1 - 2)", "tanh(1 / x0)", "min(1, 1 / x0)", "1 / sin(x2)"]
)
def test_a_pole_between_the_rows_ranks_last_under_the_guard_only(text):
    rows, trees = ref.random_rows(30), ref.parse(text, "1 / x1")
    plain, guarded = (ref.score(trees, rows, guard=guard) for guard in (False, True))
    assert np.isfinite(plain.loss).all()
    assert list(guarded.loss) == list(guarded.fitness) == [np.inf, plain.loss[1]]
