"""Take a law of several features apart, and search for each piece in its own few columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from .... import _operators as op
from ...._engine.rows import Rows
from ...._engine.trees import Tree, Trees
from ..algebra.building import call, operators_of
from ..algebra.relations import HOPELESS
from ..algebra.rewriting import Style
from ..algebra.surrogate import Column, Fit, Surrogate
from ..algebra.tidying import Tidier
from ..archive import PLAIN_SIZE, Archive
from ..models import Models, Skeleton, SumModel
from ..points import ONE
from ..problem import Problem
from ..schedule import Proposer, Turn
from .mutation import FOR_LAWS, Mutation
from .ratios import Ratios
from .sample import Sample, has_law
from .scouts import climbed
from .shapes import Shapes
from .sparse_sums import SparseSums
from .starts import products_of_powers
from .views import on_columns

_ROWS = 320
_LEAST_ROWS = 40
_MAX_FEATURES = 10
# The share of the target's spread that a polynomial in the pieces may leave.
_CLOSE = 0.02
# An exponent this near to a half, or else to a third, is taken for it.
_NEAR = 0.1
# A larger one only stands in for a function of a feature whose range is narrow.
_LARGEST_EXPONENT = 9
# The work of a step of mutation.
_FITS_PER_STEP = 4
_OPERATIONS_PER_STEP = 2e7


@dataclass
class Parts(Proposer):
    """Its turns try a product of powers times one function, a product of several, and a sum."""

    tidier: Tidier

    shares = 0.01, 0.15
    hope = 1.0
    outlay = 20.0

    def suits(self, archive: Archive) -> bool:
        rules = archive.rules
        has_room = len(rules.features) > 1 and len(archive.problem.rows) >= _LEAST_ROWS
        return (
            has_room and has_law(archive, _MAX_FEATURES) and rules.allow(op.CONST, op.ADD, op.MUL)
        )

    def propose(self, archive: Archive, turn: Turn) -> Models:
        whole = archive.problem
        sample = Sample.of(archive, _ROWS, _MAX_FEATURES, turn.rng())
        is_sum = turn.number % 3 == 2 or not (sample.y.all() and sample.X.all())
        fit = _structure(archive, sample, is_sum, is_sum or turn.number % 3 == 1, turn)
        if fit is None:
            return whole.packed([])
        skeletons = (_as_sum if is_sum else _as_product)(whole, sample, fit, turn)
        styles = Style.PLAIN, Style.CLEARED
        skeletons += [self.tidier.tidied(s, style) for s in skeletons for style in styles]
        spelt = [s for s in skeletons if all(whole.rules.allow(*operators_of(t)) for t in s.terms)]
        turn.count(1 + len(spelt) / 4, len(whole.rows))
        turn.found.append(models := whole.with_tuned(spelt, 12))
        return models


def _structure(
    archive: Archive, sample: Sample, is_sum: bool, separates: bool, turn: Turn
) -> Fit | None:
    """None unless it is simpler than the whole, and close enough to show a better law."""
    predictions = archive.problem.values(archive.model(archive.best).sum)[sample.rows]
    weights = sample.weights if is_sum else sample.relative_weights
    surrogate = Surrogate(sample.X, sample.y, weights, not is_sum)
    target = surrogate.scaled(sample.y)
    units = np.eye(len(sample.features))
    each = zip(sample.features, sample.X.T, units, strict=True)
    fit = surrogate.fit([[Column(Tree.node(~j), x, unit) for j, x, unit in each]])
    error = np.median(fit.residuals**2)
    spread = np.median(((target - np.median(target)) * surrogate.roots) ** 2)
    left = np.median(((target - surrogate.scaled(predictions)) * surrogate.roots) ** 2)
    is_known = left < error and archive.results.sizes[archive.best] <= 2 * PLAIN_SIZE
    if error < HOPELESS * spread and not is_known:
        fit = surrogate.reduced(fit)
        fit = surrogate.separated(fit) if separates else fit
    turn.count(surrogate.n_fits / _FITS_PER_STEP + surrogate.n_operations / _OPERATIONS_PER_STEP)
    is_simpler = len(fit.groups) > 1 or len(fit.columns) < len(sample.features)
    return fit if is_simpler and np.median(fit.residuals**2) < _CLOSE * spread else None


def _as_product(whole: Problem, sample: Sample, fit: Fit, turn: Turn) -> list[Skeleton]:
    # The function of a column can take in any power of it.
    exponents = fit.linear_weights
    for column in fit.columns:
        shifts = [exponents[j] / column.exponents[j] for j in np.flatnonzero(column.exponents)]
        options = [exponents - shift * column.exponents for shift in shifts or [0.0]]
        exponents = min(options, key=lambda option: np.abs(option).sum())
    exponents = np.where(np.abs(exponents) < _LARGEST_EXPONENT, exponents, 0.0)
    for denominator in 3, 2:
        simple = np.rint(denominator * exponents) / denominator
        exponents = np.where(
            np.abs(exponents - simple) < _NEAR / denominator * 2, simple, exponents
        )
    factors = products_of_powers(sample.features, [exponents], whole.rules)
    if not fit.columns:
        return [Skeleton(factors, False)]
    rest = sample.y / _values(whole, factors, sample).prod(axis=0)
    pieces = []
    for place, group in enumerate(fit.groups):
        others = sum(part for i, part in enumerate(fit.parts) if i != place)
        # The powers of the other groups' columns are part of those.
        taken = np.any([c.exponents for g in fit.groups if g is not group for c in g], axis=0)
        others += np.log(np.abs(sample.X)) @ ((fit.linear_weights - exponents) * taken)
        target = rest / np.exp(others - np.mean(others))
        weights = sample.relative_weights * (sample.y / target) ** 2
        pieces.append(_solved(whole, group, target, weights, turn))
    if not all(pieces):
        return []
    skeletons = []
    for models in zip(*pieces, strict=False):
        sums = [model.over_first_weight() for model in models]
        skeletons.append(Skeleton([reduce(_times, [*factors, *sums])], False))
    if len(pieces) == 1:
        model = pieces[0][0]
        terms = [reduce(_times, [*factors, term]) for term in model.terms]
        has_constant = model.intercept is not None
        skeletons.append(Skeleton(terms + factors * has_constant, has_constant and not factors))
    return skeletons


def _as_sum(whole: Problem, sample: Sample, fit: Fit, turn: Turn) -> list[Skeleton]:
    linear = sample.X * fit.linear_weights
    noise = np.median(np.abs(fit.residuals))
    # A column that is a feature takes in that feature's linear term.
    is_taken = [
        np.isin(~sample.features, [c.tree.codes[0] for c in group if c.tree.size == 1])
        for group in fit.groups
    ]
    is_plain = ~np.any(is_taken, axis=0) & (linear.std(axis=0) > noise)
    terms = [Tree.node(~j) for j in sample.features[is_plain]]
    fitted = linear.sum(axis=1) + sum(fit.parts)
    for group, part, taken in zip(fit.groups, fit.parts, is_taken, strict=True):
        target = sample.y - fitted + part + linear[:, taken].sum(axis=1)
        models = _solved(whole, group, target, sample.weights, turn) if group else []
        terms += models[0].terms if models else []
    return [Skeleton(terms, True), Skeleton(terms, False)]


def _solved(
    whole: Problem, group: Sequence[Column], target: np.ndarray, weights: np.ndarray, turn: Turn
) -> list[SumModel]:
    """The best few laws of these columns, written in the features."""
    X = np.column_stack([column.values for column in group])
    if not (np.isfinite([target, weights]).all() and np.isfinite(X).all() and weights.all()):
        return []
    problem = on_columns(whole, Rows(X, target, weights))
    tidier = Tidier(problem.rules.codes, X, problem.engine.primitives)
    mutation = Mutation(problem, FOR_LAWS)
    team = [Ratios(tidier), mutation, SparseSums(tidier), mutation, Shapes(tidier), mutation]
    found = climbed(Archive.of(problem), turn, team, 2 * len(team))
    places = {place: column.tree for place, column in enumerate(group)}
    models = (found.model(i) for i in found.leaders[:-4:-1] if i)
    return [replace(m, terms=[term.substituted(places) for term in m.terms]) for m in models]


def _values(whole: Problem, trees: list[Tree], sample: Sample) -> np.ndarray:
    rows = whole.rows.take(sample.rows)
    return whole.engine.unguarded.outputs(Trees.pack([ONE, *trees]), rows)


def _times(first: Tree, second: Tree) -> Tree:
    return call(op.MUL, first, second)
