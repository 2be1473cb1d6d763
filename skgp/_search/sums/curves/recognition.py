"""Tell which known curve a formula is, from its values: however it is spelt."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from .... import _operators as op
from ...._curves import Curve
from ...._engine.budget import Budget, untimed
from ...._engine.objective import Objective
from ...._engine.programs import Engine
from ...._engine.rows import Rows
from ...._engine.trees import Tree
from ...._kernels.regression import TRAINING
from ...._kernels.trees import Alphabet
from ....expression._evaluate import evaluate
from ....expression._formula import Formula
from ....expression._names import spell
from ..constraints.rules import Rules
from ..likelihood import Likelihood
from ..models import Models, Skeleton
from ..points import Points
from ..problem import Problem
from ..proposers.halving import best_starts
from ..score import DescriptionLength
from .sums import CurveBatch, CurveSum, curve_sums

_POINTS = 40
_POINTS_OF_A_WAVE = 256
_STARTS = 32
_TUNED_STARTS = 6
_STEPS = 30
# Two functions are one if they agree to this share; and a constant is idle below the second.
_EXACT = 1e-8
_IDLE = 1e-6
# No spelling of a curve is longer.
_MAX_SIZE = 60
# What a curve can have only if the formula has one of its kind too.
_KINDS = (
    frozenset([op.SIN, op.COS, op.TAN]),
    frozenset([op.MIN, op.MAX, op.ABS, op.LT, op.GT]),
    frozenset([op.EXP, op.TANH, op.LOGISTIC, op.SINH, op.COSH]),
    frozenset(op.LOGARITHMS),
)


class Recognised(NamedTuple):
    name: str
    # For ``FormulaRegressor``, and with its names for the constants.
    formula: str
    constants: dict[str, float]


class _Match(NamedTuple):
    curve: CurveSum
    # The places of the curve's features among the points' columns.
    order: tuple[int, ...]
    skeleton: Skeleton
    constants: np.ndarray


def recognised(
    formula: Formula, X: np.ndarray, categories: Mapping[int, Sequence[object]], alphabet: Alphabet
) -> Recognised | None:
    """The curve with the fewest constants that a formula is, over the range of the rows ``X``.

    Its constants may differ between the labels of one column.
    """
    columns = formula.numeric_columns()
    labelled = formula.columns(op.LABEL, op.LOOKUP)
    is_small = 0 < len(columns) <= 2 and len(labelled) <= 1 and formula.size <= _MAX_SIZE
    if not is_small or formula.columns(op.IS_MISSING):
        return None
    # A power may be an exponential, and a user's primitive anything.
    codes = {op.EXP if code == op.POW else code for code in formula.codes}
    kinds = [kind for kind in _KINDS if formula.primitives or kind & codes]
    rng = np.random.default_rng(0)
    points = _points(X, columns, _POINTS_OF_A_WAVE if _KINDS[0] in kinds else _POINTS, rng)
    labels = categories[labelled[0]] if labelled else [None]
    matches = list[_Match]()
    for index in range(len(labels)):
        points[:, labelled] = index
        y = evaluate(formula.codes, formula.consts, points, formula.primitives)
        if not (np.isfinite(y).all() and np.ptp(y) > 0):
            return None
        problem = _problem(points[:, columns], y, alphabet)
        if matches:
            match = _refitted(problem, matches[0], rng)
        else:
            match = _simplest(problem, frozenset(_KINDS).difference(kinds), rng)
        if match is None:
            return None
        matches.append(match)
    names = formula.feature_names
    features = [spell(names[columns[place]]) for place in matches[0].order]
    table = np.array([match.constants for match in matches])
    label_column = spell(names[labelled[0]]) if labelled else None
    return _record(matches[0].curve.curve, features, names, label_column, labels, table)


def _points(X: np.ndarray, columns: list[int], n: int, rng: np.random.Generator) -> np.ndarray:
    """Spread as the rows are, but between them too, since a few rows cannot tell curves apart."""
    points = np.zeros((n, X.shape[1]))
    for j in columns:
        values = np.unique(X[np.isfinite(X[:, j]), j])
        places = rng.permutation(np.linspace(0, len(values) - 1, n))
        points[:, j] = np.interp(places, np.arange(len(values)), values)
    return points


def _problem(X: np.ndarray, y: np.ndarray, alphabet: Alphabet) -> Problem:
    """Errors are relative, except where the values are small."""
    sizes = np.abs(y) / np.abs(y).max()
    rows = Rows(X, y, 1 / (sizes + np.median(sizes) + _IDLE) ** 2)
    score = DescriptionLength(Rules(alphabet, rows.box, len(rows), _MAX_SIZE, None))
    return Problem(Points(Engine(), X, X[:0]), Likelihood.of(Objective(rows), False), score, True)


def _simplest(
    problem: Problem, absent: frozenset[frozenset[int]], rng: np.random.Generator
) -> _Match | None:
    n_features = problem.rows.X.shape[1]
    orders = [(0,)] if n_features == 1 else [(0, 1), (1, 0)]
    for batch in _batches(n_features, absent):
        found = [match for order in orders for match in _matches(problem, batch, order, rng)]
        if found:
            # Of one curve's equivalent solutions, the usual one has positive constants.
            return min(found, key=lambda m: (batch.sums.index(m.curve), (m.constants < 0).sum()))
    return None


@cache
def _batches(n_features: int, absent: frozenset[frozenset[int]]) -> list[CurveBatch]:
    """The curves that the formula could be, by their number of constants."""
    by_count: dict[int, list[CurveSum]] = {}
    for curve in curve_sums():
        if len(curve.curve.features) == n_features and not any(k & curve.codes for k in absent):
            by_count.setdefault(len(curve.form.symbols), []).append(curve)
    return [CurveBatch(by_count[count], _STARTS) for count in sorted(by_count)]


def _refitted(problem: Problem, first: _Match, rng: np.random.Generator) -> _Match | None:
    """The curve of one label, for another. Nearby constants come first: they keep their roles."""
    models = problem.tuned(problem.packed([first.skeleton]), _STEPS)
    if match := _checked(problem, first.curve, first.order, models[0]):
        return match
    return next(iter(_matches(problem, CurveBatch([first.curve], _STARTS), first.order, rng)), None)


def _matches(
    problem: Problem, batch: CurveBatch, order: tuple[int, ...], rng: np.random.Generator
) -> list[_Match]:
    models = batch.started(problem.rows, order, rng)
    starts = best_starts(problem, models, _STARTS, _TUNED_STARTS, Budget())
    models = problem.tuned(models.take(starts), _STEPS)
    exact = np.flatnonzero(_errors(problem, models) < _EXACT).tolist()
    curves = [batch.sums[start // _STARTS] for start in starts]
    found = (_checked(problem, curves[i], order, _in_order(models[i])) for i in exact)
    return [match for match in found if match]


def _in_order(skeleton: Skeleton) -> Skeleton:
    """Terms of one form can change places. The fastest decay or the lowest place comes first."""
    if len({term.codes.tobytes() for term in skeleton.terms}) > 1:
        return skeleton
    return skeleton._replace(terms=sorted(skeleton.terms, key=lambda term: term.consts.tolist()))


def _errors(problem: Problem, models: Models) -> np.ndarray:
    """As a share of the values' spread."""
    return np.sqrt(problem.fitter.fit(models, untimed).errors[:, TRAINING] / problem.rows.variance)


def _checked(
    problem: Problem, curve: CurveSum, order: tuple[int, ...], skeleton: Skeleton
) -> _Match | None:
    """With the usual constants, if those give the values and none is idle."""
    rows = problem.rows
    form = curve.form
    inner = [form.symbols.index(name) for name in curve.scales]
    linear = [place for place in range(len(form.symbols)) if place not in inner]
    trials = np.eye(len(form.symbols))[linear]
    trials[:, inner] = curve.inner_constants(skeleton.terms)
    roots = np.sqrt(rows.weights) / rows.spread
    basis = form.outputs(rows.X[:, order], trials) * roots
    norms = np.linalg.norm(basis, axis=1)
    if not (np.isfinite(norms).all() and norms.all()):
        return None
    basis /= norms[:, None]
    weights = np.linalg.lstsq(basis.T, rows.y * roots, rcond=None)[0]
    if np.linalg.norm(weights @ basis - rows.y * roots) > 10 * _EXACT:
        return None
    if np.abs(weights).min() < _IDLE or _is_at_a_limit(problem, curve, order, skeleton):
        return None
    constants = trials[0]
    constants[linear] = weights / norms
    return _Match(curve, order, skeleton, constants)


def _is_at_a_limit(
    problem: Problem, curve: CurveSum, order: tuple[int, ...], skeleton: Skeleton
) -> bool:
    """Whether a positive constant, or a place, is so far out that its value does not matter."""
    ends = np.cumsum([term.size for term in skeleton.terms])[:-1]
    consts = Tree.joined(*skeleton.terms).consts
    changed = []
    for place, scale in enumerate(curve.scales.values()):
        if scale.kind == "place" or not scale.is_signed:
            steps = np.ptp(problem.rows.X[:, order[scale.feature]]) if scale.is_signed else consts
            moved = np.split(consts + 0.1 * steps * (curve.holds == place), ends)
            terms = [Tree(term.codes, new) for term, new in zip(skeleton.terms, moved, strict=True)]
            changed.append(skeleton._replace(terms=terms))
    return bool(changed) and bool((_errors(problem, problem.packed(changed)) < _IDLE).any())


def _record(
    curve: Curve,
    features: list[str],
    columns: Sequence[str],
    label_column: str | None,
    labels: Sequence[object],
    table: np.ndarray,
) -> Recognised:
    """``table`` has the constants of each label."""
    texts = curve.constants_beside(columns)
    constants = {}
    for (usual, name), values in zip(dict(texts).items(), table.T.tolist(), strict=True):
        if np.ptp(values) <= 10 * _IDLE * np.abs(values).max():
            constants[name] = values[0]
        else:
            texts[usual] = f"{name}[{label_column}]"
            constants |= {f"{name}[{label}]": v for label, v in zip(labels, values, strict=True)}
    return Recognised(curve.name, curve.written(features, texts), constants)
