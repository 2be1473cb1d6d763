"""Sparse polynomials, and ratios of them, in the target and in its usual transforms."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations, product
from typing import Literal, NamedTuple

import numpy as np

from .... import _operators as op
from ...._engine.trees import Tree
from ...._kernels.prior import PRIOR
from ..algebra.building import U, call, operators_of
from ..algebra.factoring import Factoring, times
from ..algebra.relations import EXACT, PRICE, Relation, Relations
from ..algebra.rewriting import raised
from ..algebra.spelling import CALL, FEATURE, Atom, Sum, Unspellable, frozen
from ..algebra.tidying import Tidier
from ..archive import Archive
from ..constraints.rules import Rules
from ..models import Models, Skeleton
from ..schedule import Proposer, Turn
from .sample import Sample, has_law

# The turns that go through the list of ``_tries``.
LISTED_TURNS = 3
# The rows of a turn, and of the one that looks for an exact relation of a high degree.
_ROWS = 128
_MANY_ROWS = 400
_LEAST_ROWS = 6
# A transform may magnify a row's rounding so much.
_MAX_CONDITION = 1e3
_MAX_FEATURES = 10
_FEW_FEATURES = 3
_MAX_TERMS = 16
# A feature that stays within this may be an angle.
_TURN = 6.3
# More of them have too many differences.
_MAX_ANGLES = 4
# The work of a step of mutation.
_FITS_PER_STEP = 10
_OPERATIONS_PER_STEP = 1e7


class _Transform(NamedTuple):
    """Of the target, with its derivative. ``undo`` leads back, up to a factor and an intercept."""

    function: Callable[[np.ndarray], np.ndarray]
    derivative: Callable[[np.ndarray], np.ndarray]
    undo: Tree
    has_intercept: bool = False
    # Whether the logarithms of the features are variables too.
    is_logarithmic: bool = False


_PLAIN = _Transform(np.positive, np.ones_like, U)
_SQUARE = _Transform(lambda y: np.where(y < 0, np.nan, y**2), lambda y: 2 * y, call(op.SQRT, U))
_TRANSFORMS = (
    _PLAIN,
    _Transform(np.log, np.reciprocal, call(op.EXP, U), is_logarithmic=True),
    _SQUARE,
    _Transform(np.exp, np.exp, call(op.LOG, U), True),
    # Of a probability: the complementary log-log, and the logit.
    _Transform(
        lambda y: np.log(-np.log1p(-y)),
        lambda y: 1 / ((y - 1) * np.log1p(-y)),
        call(op.EXP, call(op.MUL, -1.0, call(op.EXP, U))),
        has_intercept=True,
        is_logarithmic=True,
    ),
    _Transform(
        lambda y: np.log(1 / y - 1),
        lambda y: 1 / (y * (y - 1)),
        call(op.DIV, 1.0, call(op.ADD, call(op.EXP, U), 1.0)),
        is_logarithmic=True,
    ),
)


class _Try(NamedTuple):
    transform: _Transform
    # An exact relation among all the monomials of low degree; or a stepwise search, from the
    # closest product of powers or from a start that is drawn.
    method: Literal["exact", "closest", "drawn"]
    is_relative: bool = True
    takes_roots: bool = False
    allows_ratios: bool = True
    # The functions of what may be angles that are variables too.
    waves: tuple[int, ...] = ()
    # Whether those are functions of the differences between angles, as in the law of cosines.
    of_differences: bool = False


def _tries(number: int, n_features: int, rng: np.random.Generator) -> list[_Try]:
    exact = [_Try(transform, "exact") for transform in _TRANSFORMS]
    if number == 0:
        return [
            *exact,
            _Try(_PLAIN, "closest", False, allows_ratios=False),
            _Try(_PLAIN, "closest"),
        ]
    if number == 1:
        pairs = product((_PLAIN, _SQUARE), (op.SIN, op.COS) if n_features <= _FEW_FEATURES else ())
        waves = [_Try(transform, "exact", waves=(code,)) for transform, code in pairs]
        return exact + waves + _phases("exact")
    if number == 2:
        closest = [_Try(transform, "closest") for transform in _TRANSFORMS[1:]]
        return [*closest, _Try(_PLAIN, "closest", waves=(op.SIN, op.COS)), *_phases("closest")]
    transform = _TRANSFORMS[rng.integers(len(_TRANSFORMS)) * rng.integers(2)]
    is_relative, takes_roots, allows_ratios, has_waves = rng.random(4) < (0.6, 0.2, 0.7, 0.25)
    codes = (op.SIN, op.COS) if has_waves else ()
    return [_Try(transform, "drawn", is_relative, takes_roots, allows_ratios, codes)]


def _phases(method: Literal["exact", "closest"]) -> list[_Try]:
    return [_Try(each, method, waves=(op.COS,), of_differences=True) for each in (_PLAIN, _SQUARE)]


class _Found(NamedTuple):
    """Its error is a share of the target's variance, under the weights of its search."""

    unexplained: float
    length: float
    transform: _Transform
    above: Sum
    below: Sum


@dataclass
class Ratios(Proposer):
    """Its first turns go through a list, and the later ones draw a transform and a start."""

    tidier: Tidier

    shares = 0.01, 0.15
    hope = 1.0

    def suits(self, archive: Archive) -> bool:
        return has_law(archive, _MAX_FEATURES) and archive.rules.allow(op.CONST, op.ADD, op.MUL)

    def propose(self, archive: Archive, turn: Turn) -> Models:
        rng = turn.rng()
        found = list[_Found]()
        tries = _tries(turn.number, len(archive.rules.features), rng)
        sample = Sample.of(archive, _MANY_ROWS if turn.number == 1 else _ROWS, _MAX_FEATURES, rng)
        for attempt in tries:
            if archive.rules.allow(*operators_of(attempt.transform.undo)):
                found += _search(archive, sample, attempt, turn, rng)
            if any(each.unexplained < EXACT for each in found):
                break
        found.sort(key=lambda each: each.length)
        skeletons = [s for each in found[:2] for s in self._skeletons(each)]
        turn.count(len(skeletons) / 4, len(archive.problem.rows))
        models = archive.problem.with_tuned(skeletons, 5)
        turn.found += [models] * bool(skeletons)
        return models

    def _skeletons(self, found: _Found) -> list[Skeleton]:
        """Expanded, and factored: with the numbers as they are, and as far as the noise allows."""
        tolerances = [1e-7] if found.unexplained < EXACT else [1e-7, 0.05]
        skeletons = []
        for tolerance in tolerances:
            # Its numbers may be too large or too small to multiply.
            with suppress(Unspellable, ArithmeticError):
                for total in _spellings(found, Factoring(self.tidier.speller, tolerance)):
                    skeletons.append(self._undone(total, found.transform))
        return skeletons

    def _undone(self, total: Sum, transform: _Transform) -> Skeleton:
        speller = self.tidier.speller
        if transform is _PLAIN:
            return Skeleton([speller.product(1.0, m) for m in total if m], () in total)
        term = transform.undo.substituted({0: speller.total(total)})
        return Skeleton(self.tidier.terms([term]), transform.has_intercept)


def _spellings(found: _Found, factoring: Factoring) -> Iterator[Sum]:
    above = found.above
    below = found.below
    if len(below) == 1:
        ((monomial, coefficient),) = below.items()
        total = {m: c / coefficient for m, c in times(above, raised(monomial, -1)).items()}
        yield total
        yield factoring.shortest(total)
        return
    # Without a fraction below the line.
    lowest = {atom: min(dict(m).get(atom, 0.0) for m in below) for m in below for atom, _ in m}
    factor = tuple((atom, -power) for atom, power in lowest.items())
    above = times(above, factor)
    below = times(below, factor)
    yield factoring.ratio(above, below)
    quotient, rest = factoring.divided(above, below)
    if quotient and rest:
        yield factoring.shortest(quotient) | factoring.ratio(rest, below)


def _search(
    archive: Archive, sample: Sample, attempt: _Try, turn: Turn, rng: np.random.Generator
) -> list[_Found]:
    transform = attempt.transform
    # A factor of -1 can go into the weight.
    is_negated = sample.y.max() < 0 and transform is not _PLAIN and not transform.has_intercept
    y = -sample.y if is_negated else sample.y
    target = transform.function(y)
    derivatives = transform.derivative(y)
    # A row on the edge of the transform's domain says nothing; one beyond it rules it out.
    kept = (np.abs(target) < 1e100) & (np.abs(np.log(np.abs(derivatives))) < 200)
    kept &= np.abs(y * derivatives) <= _MAX_CONDITION * (np.abs(target) + transform.is_logarithmic)
    if np.isnan(target).any() or kept.sum() < _LEAST_ROWS:
        return []
    y, target, derivatives = (column[kept] for column in (y, target, derivatives))
    weights = (sample.relative_weights if attempt.is_relative else sample.weights)[kept]
    if attempt.method == "exact":
        # Near a root, rounding is large beside the target.
        weights = derivatives**2 / (target**2 + np.median(target**2))
    atoms, values = _variables(archive.rules, sample.features, sample.X[kept], attempt)
    if attempt.waves and attempt.method != "drawn" and len(atoms) == len(sample.features):
        return []
    units = np.sqrt(np.mean(values**2, axis=0))
    unit = np.abs(target).max()
    relations = Relations(
        values / units, target / unit, weights / derivatives**2, attempt.takes_roots
    )
    allows_ratios = attempt.allows_ratios and archive.rules.allow(op.DIV)
    if attempt.method == "exact":
        best = relations.exact(allows_ratios)
    else:
        start = _start(relations, len(sample.features), attempt, rng)
        best = relations.stepwise(*start, min(_MAX_TERMS, len(y) // 2), allows_ratios)
    turn.count(relations.n_fits / _FITS_PER_STEP + relations.n_operations / _OPERATIONS_PER_STEP)
    variance = weights @ (y - weights @ y / weights.sum()) ** 2
    found = []
    for relation in best:
        unexplained = relation.error * (weights @ (target / derivatives) ** 2) / variance
        unexplained = 0.0 if relation.error < EXACT else unexplained
        if unexplained < PRIOR.loose_fit:
            length = len(y) * np.log(max(unexplained, EXACT)) + PRICE * len(relation.is_below)
            sums = _as_sums(relation, atoms, units, unit)
            found.append(_Found(unexplained, length, transform, *sums))
    return found


def _start(
    relations: Relations, p: int, attempt: _Try, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The first ``p`` variables are features. Half the drawn starts are dense, of low degree."""
    n_rows, n_variables = relations.values.shape
    is_drawn = attempt.method == "drawn"
    one = np.zeros((1, n_variables))
    if is_drawn and rng.random() < 0.5:
        start = relations.dense(*rng.integers(0, 3 + 3 // n_variables, 2))
        if 3 * len(start[1]) <= n_rows:
            return start
    if attempt.transform.is_logarithmic:
        above = np.vstack([one, np.eye(n_variables)[p:]])
    else:
        logs = np.log(np.abs(np.column_stack([relations.values[:, :p], relations.target])))
        logs = logs[np.isfinite(logs).all(axis=1)]
        above = one.copy()
        if len(logs) > p + 1:
            logs -= logs.mean(axis=0)
            exponents = np.linalg.lstsq(logs[:, :p], logs[:, p], rcond=None)[0]
            exponents += rng.uniform(-0.5, 0.5, p) * is_drawn
            above[0, :p] = np.rint(exponents.clip(-8, 8))
    return np.vstack([above, one]), np.arange(len(above) + 1) == len(above)


def _variables(
    rules: Rules, features: np.ndarray, X: np.ndarray, attempt: _Try
) -> tuple[list[Atom], np.ndarray]:
    """The features; and their logarithms, or else the sines and cosines of what may be angles."""
    atoms: list[Atom] = [(FEATURE, j, ()) for j in features.tolist()]
    values = list(X.T)
    totals: list[Sum] = [{((atom, 1.0),): 1.0} for atom in atoms]
    arguments = list(zip(totals, values, strict=True))
    codes = attempt.waves
    if attempt.transform.is_logarithmic:
        codes = (op.LOG,)
        arguments = [(total, x) for total, x in arguments if x.all()]
    else:
        arguments = [
            (total, x) for total, x in arguments if np.abs(x).max() < _TURN and np.ptp(x) > 1
        ]
    if attempt.of_differences:
        pairs = combinations(arguments if len(arguments) <= _MAX_ANGLES else [], 2)
        arguments = [(a | dict.fromkeys(b, -1.0), x - z) for (a, x), (b, z) in pairs]
    for (total, x), code in product(arguments, filter(rules.allow, codes)):
        atoms.append((CALL, code, (frozen(total),)))
        values.append(op.OPERATORS[code].function(x))
    return atoms, np.column_stack(values)


def _as_sums(relation: Relation, atoms: list[Atom], units: np.ndarray, unit: float) -> list[Sum]:
    """P and Q, in the units of the table."""
    sums = [Sum(), Sum()]
    for exponents, is_below, coefficient in zip(*relation[:3], strict=True):
        monomial = tuple(
            sorted((a, p) for a, p in zip(atoms, exponents.tolist(), strict=True) if p)
        )
        scale = (1.0 if is_below else unit) / np.prod(units**exponents)
        sums[int(is_below)][monomial] = float(coefficient * scale)
    return sums
