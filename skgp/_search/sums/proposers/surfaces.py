"""One term in the place of all that a model does with two features: a function of an index.

The index is a plane, or a product about fitted origins, which is what a plain product becomes
once its features are centred. A sum can only imitate such a surface, with many terms, and no single
edit leads from those to it. This is a step of Friedman and Stuetzle's *Projection Pursuit
Regression*, with the function taken from a short list.
"""

from typing import NamedTuple

import numpy as np

from .... import _operators as op
from ...._engine.rows import Rows
from ...._engine.trees import Trees
from ...._kernels.prior import PRIOR
from ..archive import Archive
from ..models import Models, Skeleton
from ..schedule import Proposer, Turn
from .halving import halved, on_few_rows

# Successive halving: the models that each round tunes, and its steps.
_ROUNDS = (24, 4), (6, 8), (3, 8)
# The members this close to the best in score say which features matter.
_CLOSE = 30.0
_P_ANY_FEATURE = 0.15
_P_KEEPING = 0.25
# In postfix. The letters a to d are numbers.
_PLANE = "a x mul b y mul add d add"
_PRODUCT = "c x mul a add y b add mul d add"


class _Form(NamedTuple):
    index: str
    function: str
    n_starts: int
    # The most that the index's standard deviation starts at.
    steepness: float


_FORMS = (
    _Form(_PRODUCT, "sin", 900, 4.0),
    _Form(_PLANE, "sin", 100, 4.0),
    _Form(_PRODUCT, "tanh", 60, 3.0),
    _Form(_PLANE, "tanh", 30, 3.0),
    _Form(_PLANE, "square neg exp", 60, 2.0),
    _Form(_PLANE, "0 max", 30, 1.0),
)


class Surfaces(Proposer):
    shares = 0.2, 0.3

    def suits(self, archive: Archive) -> bool:
        rules = archive.rules
        return (
            archive.unexplained > PRIOR.near_a_law
            and len(rules.numbers) > 1
            and archive.problem.points.mixing is None
            and rules.allow(op.CONST, op.ADD, op.MUL)
        )

    def propose(self, archive: Archive, turn: Turn) -> Models:
        whole = archive.problem
        rng = turn.rng()
        budget = turn.budget
        turn.count(2)
        turn.count(0.3, len(whole.rows))
        problem = on_few_rows(whole, rng)
        score = archive.results.score
        parent = archive.models[rng.choice(np.flatnonzero(score < score.min() + _CLOSE))]
        pair = _pair(archive, rng)
        keeps_all = rng.random() < _P_KEEPING
        kept = [t for t in parent.terms if keeps_all or not np.isin(~pair, t.codes).any()]
        base = problem.packed([Skeleton(kept[: problem.rules.max_terms - 1], True)])
        families = [_starts(form, pair, problem.rows, rng) for form in _FORMS]
        families = [f for f in families if problem.rules.allow(*f[0].codes[f[0].codes > 0])]
        if not families:
            return whole.packed([])
        starts = base.with_each(Trees.concatenate(families))
        starts = starts.only(np.arange(budget.affordable(len(starts))))
        if not len(starts):
            return whole.packed([])
        screen = problem.screen(starts, budget.check_time)[0]
        budget.charge(screen * np.nan)
        chosen = np.argsort(screen, kind="stable")[: _ROUNDS[0][0]]
        return whole.tuned(
            whole.packed(list(halved(problem, starts.take(chosen), _ROUNDS, budget))), 4
        )


def _pair(archive: Archive, rng: np.random.Generator) -> np.ndarray:
    """The more often the members use them, the likelier; and most of all in one term."""
    features = archive.rules.numbers
    terms = archive.models.terms
    leaves = np.flatnonzero(np.isin(~terms.codes, features))
    holds = np.zeros((len(terms), len(features)))
    holds[
        terms.offsets.searchsorted(leaves, "right") - 1, features.searchsorted(~terms.codes[leaves])
    ] = 1
    chances = _chances(holds.sum(axis=0))
    first = rng.choice(len(features), p=chances)
    if (together := holds[:, first] @ holds * (np.arange(len(features)) != first)).any():
        chances += _chances(together)
    chances[first] = 0.0
    return features[[first, rng.choice(len(features), p=chances / chances.sum())]]


def _chances(uses: np.ndarray) -> np.ndarray:
    chances = (uses / max(uses.max(), 1)) ** 2 + _P_ANY_FEATURE / len(uses)
    return chances / chances.sum()


def _starts(form: _Form, pair: np.ndarray, rows: Rows, rng: np.random.Generator) -> Trees:
    n = form.n_starts
    X = rows.X[:, pair]
    (mx, my), (sx, sy) = X.mean(axis=0), X.std(axis=0)
    u, v = ((X - [mx, my]) / [sx, sy]).T
    columns = np.nan_to_num([u, v, u * v * (form.index == _PRODUCT)])
    slopes = rng.standard_normal((n, 3)) * [1, 1, 0.6]
    spreads = np.sqrt(np.einsum("si,ij,sj->s", slopes, np.cov(columns), slopes))
    slopes *= (form.steepness * rng.uniform(0.15, 1, n) / spreads)[:, None]
    # The index is 0 at some row.
    shift = -np.einsum("si,is->s", slopes, columns[:, rng.integers(len(X), size=n)])
    p, q, r = slopes.T
    if form.index == _PRODUCT:
        # p*u + q*v + r*u*v = (r*u + q)*(v + p/r) - p*q/r
        numbers = {
            "c": r / (sx * sy),
            "a": (q - r * mx / sx) / sy,
            "b": p / r * sy - my,
            "d": shift - p * q / r,
        }
    else:
        numbers = {"a": p / sx, "b": q / sy, "d": shift - p * mx / sx - q * my / sy}
    if form.function == "sin":
        numbers["d"] = numbers["d"] % np.pi
    words = f"{form.index} {form.function}".replace("neg", "-1 mul").split()
    leaves = {"x": ~pair[0], "y": ~pair[1]}
    codes = np.array([leaves.get(w, op.CODES.get(w, op.CONST)) for w in words], np.int32)
    consts = np.zeros((n, len(words)))
    for place, word in enumerate(words):
        if codes[place] == op.CONST:
            consts[:, place] = numbers[word] if word in numbers else float(word)
    return Trees.sized(np.tile(codes, n), consts.ravel(), np.full(n, len(words)))
