"""Shorter ways to say nearly the same as a model. The score decides whether they are better."""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .... import _operators as op
from ...._engine.budget import OutOfTime
from ...._engine.trees import Tree
from ...._kernels.prior import PRIOR
from ...._kernels.regression import TRAINING
from ..algebra.tidying import Tidier
from ..archive import Archive
from ..constraints.rules import Rules
from ..models import TERM_NODES, Models, Skeleton, SumModel, arguments_of, as_written
from ..problem import Problem
from ..schedule import Proposer, Turn
from .cuts import between
from .surfaces import reshaped

# How near a number must be to a simple one for a try.
_NEAR = 0.15
# A long model has too many cuts to try them all at once.
_MAX_CUTS = 32
_LOOSE_CUTS = 10
_HINGE_NODES = 3 + TERM_NODES
# The share of a curve's variance that a step must explain. Of a line's it explains three quarters.
_LIKE_A_STEP = 0.9

# The terms that are kept, any new one, and whether there is an intercept.
Cut = tuple[list[Tree], list[Tree], bool]


@dataclass
class Pruning(Proposer):
    tidier: Tidier
    # The chance that it takes the best model, and not any leader.
    p_best: float = 0.5

    shares = 0.1, 0.15

    def suits(self, archive: Archive) -> bool:
        return archive.best > 0

    def propose(self, archive: Archive, turn: Turn) -> Models:
        rng = turn.rng()
        problem = archive.problem
        is_best = archive.is_exact or rng.random() < self.p_best
        index = archive.best if is_best or not archive.best else rng.choice(archive.leaders[1:])
        model = archive.model(index)
        is_close = archive.results.unexplained[index] < PRIOR.near_a_law
        cuts = list(cuts_of(model, problem.rules))
        if archive.is_among_laws:
            chosen = [cuts[i] for i in rng.permutation(len(cuts))[:_MAX_CUTS]]
        else:
            chosen = _least_missed(problem, [*cuts, *_with_a_feature_held(model, problem)], turn)
        skeletons = [model.skeleton, *self.tidier.rewrites(model)]
        if model.terms and not archive.is_among_laws:
            skeletons += _unfolded(model)
        if (is_close or archive.results.is_law[index]) and problem.rules.allow(op.GT):
            skeletons += map(self.tidier.tidied, _sharpened(model, problem))
        skeletons += [Skeleton([*kept, *self.tidier.terms(new)], has) for kept, new, has in chosen]
        codes = {
            *problem.rules.codes,
            *[op.NEG] * problem.rules.allow(op.SUB),
            *model.sum.codes.tolist(),
        }
        skeletons = [
            s for s in skeletons if all(codes.issuperset(t.codes[t.codes >= 0]) for t in s.terms)
        ]
        turn.count(0.5 + len(skeletons) / 16, len(problem.rows))
        return problem.with_tuned(skeletons, 12 if is_close else 4)


def pruned(archive: Archive, tidier: Tidier, turn: Turn) -> Archive:
    """Backward elimination from the best model. A search that grows it leaves idle parts behind."""
    archive = copy(archive)
    pruning = Pruning(tidier, p_best=1.0)
    before = np.inf
    with suppress(OutOfTime), turn.budget.time_cut_to(0.3):
        for feature in _with_long_shapes(archive):
            best = archive.models[archive.best]
            archive.offer(
                reshaped(archive, best, np.array([feature]), turn), turn.budget.check_time
            )
        while pruning.suits(archive) and archive.results.score.min() < before - 1:
            before = archive.results.score.min()
            archive.offer(pruning.propose(archive, turn), turn.budget.check_time)
    return archive


def _with_long_shapes(archive: Archive) -> list[int]:
    """The features that the best model has only in terms of their own, of more than a hinge."""
    nodes = np.zeros(len(archive.rules.box))
    for term in archive.models[archive.best].terms:
        columns = np.unique(~term.codes[term.codes < 0])
        nodes[columns] += term.size + TERM_NODES if len(columns) == 1 else -np.inf
    return [j for j in archive.rules.numbers.tolist() if nodes[j] > _HINGE_NODES]


def _least_missed(problem: Problem, cuts: list[Cut], turn: Turn) -> list[Cut]:
    """In a loose fit, a cut that costs much as it is costs much after tuning too."""
    models = problem.packed([Skeleton([*kept, *new], has) for kept, new, has in cuts])
    turn.count(len(cuts) / 200, len(problem.rows))
    errors = problem.fitter.fit(models, turn.budget.check_time).errors[:, TRAINING]
    return [cuts[i] for i in np.argsort(errors, kind="stable")[:_LOOSE_CUTS]]


def _unfolded(model: SumModel) -> Iterator[Skeleton]:
    """With the parts of its longest term as terms. A product of nearly even factors is a sum."""

    def parts_of(tree: Tree) -> list[Tree]:
        if tree.codes[-1] in (op.ADD, op.SUB):
            return list(as_written(tree).terms)
        if tree.codes[-1] in (op.MUL, op.DIV, op.EXP, op.NEG):
            return [part for argument in arguments_of(tree) for part in parts_of(argument)]
        return [tree] * int(tree.codes.min() < 0)

    *others, longest = sorted(model.terms, key=lambda term: term.size)
    if len(parts := parts_of(longest)) > 2:
        distinct = {(t.codes.tobytes(), t.consts.tobytes()): t for t in (*others, *parts)}
        yield Skeleton(list(distinct.values()), True)


def _with_a_feature_held(model: SumModel, problem: Problem) -> Iterator[Cut]:
    """With one leaf at its mean."""
    terms, has_intercept = model.skeleton
    for position, term in enumerate(terms):
        leaves = np.flatnonzero(term.codes < 0).tolist()
        for leaf in leaves if len(leaves) > 1 else ():
            held = Tree.node(op.CONST, problem.rows.X[:, ~term.codes[leaf]].mean())
            cut = Tree.joined(term.between(0, leaf), held, term.between(leaf + 1, None))
            yield [*terms[:position], *terms[position + 1 :]], [cut], has_intercept


def cuts_of(model: SumModel, rules: Rules) -> Iterator[Cut]:
    """With a term, a function or a number less."""
    terms, has_intercept = model.skeleton
    yield list(terms), [], not has_intercept
    for position, term in enumerate(terms):
        others = [*terms[:position], *terms[position + 1 :]]
        yield others, [], has_intercept
        if term.codes[-1] in (op.LT, op.GT):  # The other side may need no intercept.
            flipped = Tree.joined(term.between(0, -1), Tree.node(op.LT + op.GT - term.codes[-1]))
            yield others, [flipped], False
        converting = rules.units.converting(term) if rules.units else ()
        yield from ((others, [cut], has_intercept) for cut in (*_snapped(term), *_hoisted(term)))
        yield from (([*others, cut], [], has_intercept) for cut in converting)


def _sharpened(model: SumModel, problem: Problem) -> Iterator[Skeleton]:
    """Where a term only imitates a step along a feature: the step, times what it is on a side.

    A steep curve fits a jump about as well, so tuning alone would never turn it into a step.
    """
    terms, has_intercept = model.skeleton
    X = problem.rows.X
    for position, term in enumerate(terms):
        features = set((~term.codes[term.codes < 0]).tolist())
        for j in sorted(features) if term.size > 2 * len(features) + 1 else ():
            held = {other: Tree.node(op.CONST, X[0, other]) for other in features - {j}}
            if (cut := _step_in(X[:, j], problem.values(term.substituted(held)))) is None:
                continue
            others = [*terms[:position], *terms[position + 1 :]]
            low, high = (
                term.substituted({j: Tree.node(op.CONST, x)}) for x in problem.rules.box[j]
            )
            for side, code in (low, op.LT), (high, op.GT):
                step = Tree.joined(side, Tree.node(~j), cut, Tree.node(code), Tree.node(op.MUL))
                yield Skeleton([*others, step], has_intercept)
            yield Skeleton([*others, step], not has_intercept)
            yield Skeleton([*others, low, step], has_intercept)


def _step_in(x: np.ndarray, values: np.ndarray) -> Tree | None:
    """The cut of a step that says nearly the same as the values, if there is one."""
    order = np.argsort(x, kind="stable")
    n_below = np.arange(1, len(x))
    x = x[order]
    values = (values[order] - values.mean()) / values.std()
    shares = np.cumsum(values)[:-1] ** 2 / (n_below * n_below[::-1]) * (x[:-1] < x[1:])
    if not shares.max(initial=0) > _LIKE_A_STEP:
        return None
    return Tree.node(op.CONST, between(x[[at := shares.argmax()]], x[[at + 1]])[0])


def _snapped(term: Tree) -> Iterator[Tree]:
    """Each number at the simple one nearby, each shift gone, and all exponents rounded at once."""
    is_constant = term.codes == op.CONST
    after = np.append(term.codes[1:], op.CONST)
    halves = np.rint(2 * term.consts) / 2
    is_near = np.abs(halves - term.consts) < _NEAR * np.maximum(np.abs(halves), 1)
    for value in np.unique(term.consts[is_constant]):
        places = is_constant & (term.consts == value)
        tries = {*halves[places & is_near & (np.abs(halves) <= 4)]}
        if np.isin(after[places], (op.ADD, op.SUB)).any():
            tries |= {0.0, np.pi / 2} if op.SIN in term.codes or op.COS in term.codes else {0.0}
        for near in sorted(tries - {value}):
            yield Tree(term.codes, np.where(places, near, term.consts))
    if (exponents := is_constant & (after == op.POW) & is_near).sum() > 1:
        yield Tree(term.codes, np.where(exponents, halves, term.consts))


def _hoisted(term: Tree) -> Iterator[Tree]:
    """With an argument in the place of its operator."""
    stack: list[int] = []
    for node, code in enumerate(term.codes.tolist()):
        first = len(stack) - op.arity(code)
        starts = [*stack[first:], node]
        for start, stop in pairwise(starts):
            if stop - start > 1 or term.codes[start] != op.CONST:
                kept = np.r_[: starts[0], start:stop, node + 1 : term.size]
                yield Tree(term.codes[kept], term.consts[kept])
        stack[first:] = starts[:1]
