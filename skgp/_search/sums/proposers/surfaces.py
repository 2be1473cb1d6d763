"""One term in the place of all that a model does with a feature or two: a function of an index.

The index of two is a plane, or a product about fitted origins, which is what a plain product
becomes once its features are centred. A sum can only imitate such a surface, with many terms, and
no single edit leads from those to it. This is a step of Friedman and Stuetzle's *Projection Pursuit
Regression*, with the function taken from a short list.
"""

from typing import NamedTuple

import numpy as np

from .... import _operators as op
from ...._engine.trees import Trees
from ...._kernels.prior import PRIOR
from ..archive import Archive
from ..models import Models, Skeleton
from ..schedule import Proposer, Turn
from .halving import halved, on_few_rows

# Successive halving: the models that each round tunes, and its steps.
_ROUNDS = (24, 4), (6, 8), (3, 8)
# A parent is any member this close to the best in score.
_CLOSE = 30.0
_P_ONE_FEATURE = 0.35
_P_ANY_FEATURE = 0.15
# The chance that the parent's terms in those features stay.
_P_KEEPING = 0.25


class _Form(NamedTuple):
    # In postfix. The index is a*x + b*y + d, with c*x*y if the form has a c; or else a*(x + e).
    text: str
    n_starts: int
    # The most that the index's standard deviation starts at.
    steepness: float = 3.0


_PLANE = "a x mul b y mul add d add"
_PRODUCT = "c x mul a add y b add mul d add"
_OF_TWO = (
    _Form(f"{_PRODUCT} sin", 900, 4.0),
    _Form(f"{_PLANE} sin", 100, 4.0),
    _Form(f"{_PRODUCT} tanh", 60),
    _Form(f"{_PLANE} tanh", 30),
    _Form(f"{_PLANE} square -1 mul exp", 60, 2.0),
    _Form(f"{_PLANE} 0 max", 30),
)
_OF_ONE = (
    _Form("x", 1),
    _Form("x square", 1),
    _Form("x log", 1),
    _Form("x e add square", 2),
    _Form("a x mul exp", 4, 1.5),
    _Form("x knot max", 4),
    _Form("x knot min", 4),
    _Form("x e add a mul tanh", 4),
)


class Surfaces(Proposer):
    shares = 0.25, 0.3

    def suits(self, archive: Archive) -> bool:
        rules = archive.rules
        return (
            archive.unexplained > PRIOR.near_a_law
            and len(rules.numbers) > 1
            and archive.problem.points.mixing is None
            and rules.allow(op.CONST, op.ADD, op.MUL)
        )

    def propose(self, archive: Archive, turn: Turn) -> Models:
        rng = turn.rng()
        score = archive.results.score
        parent = archive.models[rng.choice(np.flatnonzero(score <= score.min() + _CLOSE))]
        if rng.random() < _P_ONE_FEATURE:
            return reshaped(archive, parent, _one(archive, parent, rng), turn)
        return reshaped(archive, parent, _pair(archive, rng), turn, rng.random() < _P_KEEPING)


def reshaped(
    archive: Archive, parent: Skeleton, features: np.ndarray, turn: Turn, keeps_all: bool = False
) -> Models:
    """The parent with a new term in these features, and without its own unless it keeps all."""
    whole = archive.problem
    rules = whole.rules
    rng = turn.rng()
    budget = turn.budget
    turn.count(len(features))
    turn.count(0.3, len(whole.rows))
    problem = on_few_rows(whole, rng)
    kept = [t for t in parent.terms if keeps_all or not np.isin(~features, t.codes).any()]
    base = problem.packed([Skeleton(kept[: rules.max_terms - 1], True)])
    forms = _OF_ONE if len(features) == 1 else _OF_TWO
    families = [_starts(form, features, problem.rows.X[:, features], rng) for form in forms]
    allowed = [trees for trees in families if rules.allow(*trees[0].codes[trees[0].codes >= 0])]
    starts = base.with_each(Trees.concatenate([Trees.pack([]), *allowed]))
    if not (n_starts := budget.affordable(len(starts))):
        return whole.packed([])
    screen = problem.screen(starts.only(np.arange(n_starts)), budget.check_time)[0]
    budget.charge(screen * np.nan)
    chosen = np.argsort(screen, kind="stable")[: _ROUNDS[0][0]]
    # A few rows can tell a surface, but not the finer points of one feature's shape.
    rounds = _ROUNDS[: 1 + len(features)]
    found = halved(problem, starts.take(chosen), rounds, budget)
    return whole.tuned(whole.packed(list(found)), 4)


def _one(archive: Archive, parent: Skeleton, rng: np.random.Generator) -> np.ndarray:
    """By the nodes of the parent's terms that hold it."""
    features = archive.rules.numbers
    uses = sum((t.size * np.isin(~features, t.codes) for t in parent.terms), 0.0 * features)
    return rng.choice(features, 1, p=_chances(np.sqrt(uses)))


def _pair(archive: Archive, rng: np.random.Generator) -> np.ndarray:
    """The more often the members use them, the likelier; and most of all in one term."""
    features = archive.rules.numbers
    terms = archive.models.terms
    leaves = np.flatnonzero(np.isin(~terms.codes, features))
    owners = terms.offsets.searchsorted(leaves, "right") - 1
    holds = np.zeros((len(terms), len(features)))
    holds[owners, features.searchsorted(~terms.codes[leaves])] = 1
    chances = _chances(holds.sum(axis=0))
    first = rng.choice(len(features), p=chances)
    if (together := holds[:, first] @ holds * (np.arange(len(features)) != first)).any():
        chances += _chances(together)
    chances[first] = 0.0
    return features[[first, rng.choice(len(features), p=chances / chances.sum())]]


def _chances(uses: np.ndarray) -> np.ndarray:
    chances = (uses / max(uses.max(), 1)) ** 2 + _P_ANY_FEATURE / len(uses)
    return chances / chances.sum()


def _starts(form: _Form, features: np.ndarray, X: np.ndarray, rng: np.random.Generator) -> Trees:
    words = form.text.split()
    numbers = _numbers(form, X, "c" in words, rng)
    if "sin" in words:
        numbers["d"] %= np.pi
    leaves = dict(zip("xy", ~features, strict=False))
    codes = np.array([leaves.get(word, op.CODES.get(word, op.CONST)) for word in words], np.int32)
    consts = np.zeros((form.n_starts, len(words)))
    for place in np.flatnonzero(codes == op.CONST):
        word = words[place]
        consts[:, place] = numbers[word] if word in numbers else float(word)
    sizes = np.full(form.n_starts, len(words))
    return Trees.sized(np.tile(codes, form.n_starts), consts.ravel(), sizes)


def _numbers(
    form: _Form, X: np.ndarray, has_product: bool, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Of indices ``p*u + q*v + r*u*v`` in the standardised features, each 0 at some row."""
    n = form.n_starts
    # By the range first, so that no square overflows.
    ranges = np.ptp(X, axis=0)
    means = X.mean(axis=0)
    deviations = (X / ranges).std(axis=0) * ranges
    zeros = rng.integers(len(X), size=n)
    steepness = form.steepness * rng.uniform(0.15, 1, n)
    if X.shape[1] == 1:
        knots = X[zeros, 0] * (1 + 1e-9)
        return {"a": steepness * rng.choice([-1, 1], n) / deviations, "e": -knots, "knot": knots}
    u, v = ((X - means) / deviations).T
    columns = np.nan_to_num([u, v, u * v * has_product])
    slopes = rng.standard_normal((n, 3)) * [1, 1, 0.6]
    spreads = np.sqrt(np.einsum("si,ij,sj->s", slopes, np.cov(columns), slopes))
    slopes *= (steepness / spreads)[:, None]
    shift = -np.einsum("si,is->s", slopes, columns[:, zeros])
    p, q, r = slopes.T
    mx, my = means
    sx, sy = deviations
    if not has_product:
        return {"a": p / sx, "b": q / sy, "d": shift - p * mx / sx - q * my / sy}
    # The index is (r*u + q)*(v + p/r) - p*q/r.
    return {
        "c": r / sx / sy,
        "a": (q - r * mx / sx) / sy,
        "b": p / r * sy - my,
        "d": shift - p * q / r,
    }
