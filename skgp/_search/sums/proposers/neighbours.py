"""Every formula that is one edit from a leader: the steepest descent of a local search.

Random edits can miss the one that matters, and a wrong law is often one edit from the right one.
Each edit starts where it changes the values least, so a few steps of Levenberg-Marquardt judge it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .... import _operators as op
from ...._engine.trees import Tree, Trees
from ...._kernels.prior import PRIOR
from ..algebra.tidying import Tidier
from ..archive import PLAIN_SIZE, RULED_OUT, Archive, is_first_of_run
from ..models import Models, Skeleton, SumModel, subtrees_of
from ..problem import Problem
from ..schedule import Proposer, Turn
from .pruning import cuts_of

# The rivals that count as leaders too, and the most leaders in all.
_RIVALS = 3
_MAX_LEADERS = 24
# Successive halving: the steps for all the neighbours; the finalists, and their steps.
_STEPS = 4
_FINALISTS = 6
_LAST_STEPS = 30
# A new number starts this share away from where it would change nothing.
_SLIGHT = 0.01
_SUMS = op.ADD, op.SUB
_PRODUCTS = op.MUL, op.DIV


class _Site(NamedTuple):
    """A subtree that holds a feature, with its values on the rows."""

    tree: Tree
    values: np.ndarray
    # The operator above it, or None at the root.
    parent: int | None
    # Whether the term's weight can take up a factor on it.
    is_factor: bool


@dataclass
class Neighbours(Proposer):
    """It goes through the leaders once each, and so belongs to one archive and to no schedule."""

    tidier: Tidier
    _tried: set[tuple[object, ...]] = field(default_factory=set)

    def suits(self, archive: Archive) -> bool:
        return len(self._tried) < _MAX_LEADERS and self._next(archive) is not None

    def propose(self, archive: Archive, turn: Turn) -> Models:
        problem = archive.problem
        index = self._next(archive)
        assert index is not None
        model = archive.model(index)
        self._tried.add(model.skeleton.form)
        skeletons = list(neighbours_of(model, problem))
        turn.count(len(skeletons) / 16, len(problem.rows))
        models = problem.packed(skeletons)
        models = problem.tuned(models.take(np.flatnonzero(problem.admit(models))), _STEPS)
        if not len(models):
            return models
        score = problem.screen(models, turn.budget.check_time)[0]
        order = np.argsort(score, kind="stable")
        order = order[np.isfinite(score[order]) & is_first_of_run(score[order], 1e-3)]
        finalists = problem.tuned(models.take(order[:_FINALISTS]), _LAST_STEPS)
        tidy = [self.tidier.terms(skeleton.terms) for skeleton in finalists]
        either = [Skeleton(terms, has) for terms in tidy for has in (False, True)]
        return Models.concatenate([finalists, problem.packed(either)])

    def _next(self, archive: Archive) -> int | None:
        """The best few; then the shorter leaders, which a long formula may only be patching."""
        sizes = archive.results.sizes
        # A long formula has very many neighbours, and is no law unless it is exact.
        is_plain = (sizes <= 3 * PLAIN_SIZE) | archive.results.is_exact
        is_plain &= archive.rules.in_ridge_term(archive.models) == 0
        shorter = archive.leaders[::-1]
        shorter = shorter[sizes[shorter] <= 2 * PLAIN_SIZE]
        # On a few rows a constant may lead, while a strong fit is one edit from beating it.
        strong = np.flatnonzero(archive.results.unexplained < PRIOR.weak_fit)
        strong = strong[np.argsort(archive.results.score[strong], kind="stable")[:_RIVALS]]
        for index in (*archive.rivals(_RIVALS, RULED_OUT), *strong, *shorter):
            skeleton = archive.models[index]
            if skeleton.terms and is_plain[index] and skeleton.form not in self._tried:
                return int(index)
        return None


def neighbours_of(model: SumModel, problem: Problem) -> Iterator[Skeleton]:
    """Those that the function set can say."""
    rules = problem.rules
    terms, has_intercept = model.skeleton
    codes = model.sum.codes
    used = np.unique(~codes[codes < 0]).tolist()
    allowed = np.zeros(op.FIRST_PRIMITIVE + 1, bool)
    allowed[np.clip([*rules.codes, *codes], 0, op.FIRST_PRIMITIVE)] = True
    yield model.skeleton
    for kept, new, has in cuts_of(model, rules):
        yield Skeleton([*kept, *new], has)
    if op.CONST not in rules.codes:
        return
    for position, term in enumerate(terms):
        others = [*terms[:position], *terms[position + 1 :]]
        for edited, is_whole in _edits(term, problem, used):
            if allowed[edited.codes.clip(0, op.FIRST_PRIMITIVE)].all():
                yield Skeleton([*others, edited], has_intercept)
                if is_whole:
                    yield Skeleton([*others, edited], not has_intercept)


def _edits(term: Tree, problem: Problem, used: list[int]) -> Iterator[tuple[Tree, bool]]:
    """The term with one subtree replaced, and whether that is the whole term."""
    spans = list(subtrees_of(term))
    subtrees = [term.between(*span) for span in spans]
    values = problem.engine.unguarded.outputs(Trees.pack(subtrees), problem.rows)
    origins = problem.rules.origins
    X = problem.rows.X
    pending: list[tuple[int, int | None, bool]] = [(term.size - 1, None, True)]
    while pending:
        node, parent, is_factor = pending.pop()
        code = int(term.codes[node])
        start, stop = spans[node]
        children = [node - 1, spans[node - 1][0] - 1][: op.arity(code)] if code > 0 else []
        pending += [(child, code, is_factor and code in _PRODUCTS) for child in children]
        if not 0 < np.ptp(values[node]) < np.inf:
            continue
        site = _Site(subtrees[node], values[node], parent, is_factor)
        replacements = [*_generalised(site, X, used), *_recentred(site, origins)]
        varying = [child for child in children if subtrees[child].codes.min() < 0]
        if code < 0 or (len(varying) == 1 and code not in (*_SUMS, op.MUL)):
            inner = varying[0] if varying else node
            replacements += _exchanged(site, subtrees[inner], values[inner])
        features = set((~site.tree.codes[site.tree.codes < 0]).tolist())
        if len(features) == 1 and code > 0 and np.isfinite(origins[j := features.pop()]):
            shifted = _with(Tree.node(~j), -origins[j], op.ADD)
            replacements += _exchanged(site, shifted, X[:, j] - origins[j])
        for new in replacements:
            if np.isfinite(new.consts).all():
                before = term.between(0, start)
                yield Tree.joined(before, new, term.between(stop, None)), parent is None


def _generalised(site: _Site, X: np.ndarray, used: list[int]) -> Iterator[Tree]:
    """With one more number: a weight, an offset, an exponent, a limit, a summand or a decay."""
    tree, values, parent, _ = site
    code = tree.codes[-1]
    size = np.abs(values).mean()
    if parent in _SUMS:
        yield _with(tree, 1 + _SLIGHT, op.MUL)
    elif parent is not None:
        yield from (_with(tree, share * size, op.ADD) for share in (_SLIGHT, 0.5 + _SLIGHT))
    if values.min() >= 0 and code not in (op.POW, op.EXP) and parent != op.POW:
        yield _with(tree, 1 + _SLIGHT, op.POW)
    if site.is_factor and values.min() >= 0:
        yield Tree.joined(tree, _with(tree, np.pi * values.max(), op.ADD), Tree.node(op.DIV))
    for j in used:
        slight = _SLIGHT / np.abs(X[:, j]).max()
        if code in _SUMS and parent not in (None, *_SUMS) and ~j not in tree.codes:
            yield Tree.joined(tree, _with(Tree.node(~j), slight * size, op.MUL), Tree.node(op.ADD))
        if parent is None:
            decay = _of(op.EXP, _with(Tree.node(~j), -slight, op.MUL))
            yield Tree.joined(tree, decay, Tree.node(op.MUL))
            yield from (Tree.joined(tree, Tree.node(~j), Tree.node(c)) for c in _PRODUCTS)


def _recentred(site: _Site, origins: np.ndarray) -> Iterator[Tree]:
    """A feature that is far from zero, shifted or not, is measured from its origin."""
    codes = site.tree.codes
    is_shifted = len(codes) == 3 and codes[1] == op.CONST and codes[2] in _SUMS
    is_bare = len(codes) == 1 and site.parent not in _SUMS
    if codes[0] < 0 and (is_shifted or is_bare) and np.isfinite(origins[~codes[0]]):
        yield _with(site.tree.between(0, 1), -origins[~codes[0]], op.ADD)


def _exchanged(site: _Site, argument: Tree, u: np.ndarray) -> Iterator[Tree]:
    """Other functions of the argument, matched to the site's values by regression.

    They include the limits of a power: the logarithm at exponent 0, and the exponential.
    """
    values = site.values
    logs = np.log(np.abs(u))
    log_values = np.log(np.abs(values))
    is_finite = np.isfinite(logs + log_values)
    exponent = _slope(logs[is_finite], log_values[is_finite])
    rate = _slope(u[is_finite], log_values[is_finite])
    middle = np.abs(u).mean() * (1 + _SLIGHT)
    decay = _of(op.EXP, _with(argument, -1 / middle, op.MUL))
    functions = [
        (argument, u),
        (_of(op.LOG, argument), logs),
        (_of(op.SQRT, argument), np.sqrt(np.abs(u))),
        (_of(op.SQUARE, argument), u**2),
        (_with(argument, exponent + _SLIGHT, op.POW), np.abs(u) ** exponent),
        (_of(op.EXP, _with(argument, rate, op.MUL)), np.exp(rate * u)),
        (_with(decay, -1.0, op.ADD), np.expm1(-u / middle)),
        (_of(op.DIV, Tree.node(op.CONST, 1.0), _with(argument, middle, op.ADD)), 1 / (u + middle)),
    ]
    for function, outputs in functions:
        slope = _slope(outputs, values)
        scale = outputs @ values / (outputs @ outputs)
        if site.parent is not None:
            shifted = _with(function, values.mean() / slope - outputs.mean(), op.ADD)
            yield shifted if site.is_factor else _with(shifted, slope, op.MUL)
        yield function if site.is_factor else _with(function, scale * (1 + _SLIGHT), op.MUL)


def _slope(x: np.ndarray, y: np.ndarray) -> float:
    centred = x - x.sum() / max(len(x), 1)
    return centred @ y / (centred @ centred)


def _of(code: int, *arguments: Tree) -> Tree:
    return Tree.joined(*arguments, Tree.node(code))


def _with(tree: Tree, number: float, code: int) -> Tree:
    return _of(code, tree, Tree.node(op.CONST, number))
