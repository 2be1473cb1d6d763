"""The search for sums, on the weak form of a rate."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy import sparse

from ... import _operators as op
from ..._engine.budget import OutOfTime, untimed
from ..._engine.objective import Objective
from ..._engine.programs import Engine
from ..._engine.rows import Rows
from ..._engine.trees import Trees
from ..sums.algebra.rewriting import Style
from ..sums.algebra.tidying import Tidier
from ..sums.archive import RULED_OUT, Archive
from ..sums.constraints.rules import Rules
from ..sums.likelihood import Likelihood
from ..sums.models import Models, Skeleton
from ..sums.points import ONE, Points
from ..sums.problem import Problem
from ..sums.proposers.mutation import FOR_LAWS, Mutation
from ..sums.proposers.pruning import Pruning
from ..sums.proposers.screening import promising
from ..sums.proposers.shapes import Shapes
from ..sums.schedule import Proposer, Schedule, Turn
from ..sums.score import DescriptionLength
from .fractions import fractions
from .holes import Sum, WeakProblem
from .products import MAX_PRODUCTS, products

_N_FINALISTS = 8
_PATIENCE = 8
# Smoothing and quadrature leave errors of their own, so a closer fit than this share of the noise
# shows nothing.
_LEAST_ERROR = 0.03
# A short sum has at most so many terms and nodes. Any other may have twice the terms, or as many
# as its nodes allow at that rate.
_FEW_TERMS = 4
_FEW_NODES = 32


def finalists(weak: WeakProblem, max_size: int, generations: float, turn: Turn) -> list[Sum]:
    """The likeliest sums, and the best of some shorter sizes."""
    problem, rates = _problems(weak, max_size, turn)
    tidier = Tidier(problem.rules.codes, weak.X, ())
    last_gain = 0
    team = [Products(problem.rules), Mutation(problem, FOR_LAWS), Pruning(tidier)]
    archive = Archive.of(problem)
    schedule = Schedule([*team, LocalShapes(rates, tidier)])
    generation = 0
    with suppress(OutOfTime):
        if generations and not turn.budget.spent:
            clock = turn.budget.check_time
            if seeds := fractions(weak, problem.rules, _LEAST_ERROR, turn.rng(), clock):
                archive.merge([archive.assessed(problem.with_tuned(seeds, 20), clock)])
        while not turn.budget.spent:
            if generation >= weak.effort * min(generations, 2 * last_gain + _PATIENCE):
                break
            generation += 1
            last_gain = generation if schedule.advance(archive, turn) > 2 else last_gain
    rivals = archive.rivals(_N_FINALISTS, 3 * RULED_OUT)
    # The weak form has errors of its own, which longer sums fit. So the elbows of the front
    # are finalists too.
    leaders = archive.leaders
    sums = []
    elbows = leaders[1 + np.argsort(np.diff(np.log(archive.results.unexplained[leaders])))[:3]]
    ranked = dict.fromkeys([*rivals[:3], *np.sort(elbows)[::-1], *leaders[:-4:-1], *rivals])
    for index in islice(ranked, _N_FINALISTS):
        model = archive.model(index)
        # Equations can share a term only once its brackets are multiplied out.
        apart = problem.packed([model.skeleton, *tidier.split(model, Style.EXPANDED)])
        results = problem.assess(apart, untimed)
        best = len(apart) - 1 if results.score[-1] < results.score[0] + 2 * RULED_OUT else 0
        model = problem.model(apart[best], results.weights[best], 0.0)
        sums.append([*zip(model.weights.tolist(), model.terms, strict=True)])
        sums[-1] += [] if model.intercept is None else [(model.intercept, ONE)]
    return sums


def _problems(weak: WeakProblem, max_size: int, turn: Turn) -> tuple[Problem, Rows | None]:
    """The weak problem; and each test function's mean rate at its mean state, if there are some."""
    integrals = sparse.vstack([part.integrals for part in weak.parts])
    areas = np.asarray(integrals.sum(axis=1)).ravel()
    masses = np.asarray(abs(integrals).sum(axis=1)).ravel()
    X = abs(integrals) @ weak.X / np.maximum(masses, 1e-300)[:, None]
    n = len(weak.target)
    box = np.column_stack([weak.X.min(axis=0), weak.X.max(axis=0)])
    most_terms = max(2 * _FEW_TERMS, _FEW_TERMS * max_size // _FEW_NODES)
    if weak.is_short:
        most_terms = _FEW_TERMS
        max_size = min(max_size, _FEW_NODES)
    rules = Rules(turn.breeder.alphabet._replace(n_features=len(box)), box, n, max_size, None)
    rules = replace(rules, most_terms=most_terms, allows_approximations=False)
    rows = Rows(X, weak.target, sigma=np.full(n, _LEAST_ERROR))
    points = Points(Engine((), box), weak.X, X[:0], weak.matrix)
    problem = Problem(points, Likelihood.of(Objective(rows), False), DescriptionLength(rules), True)
    is_clear = np.abs(areas) > masses / 2
    rates = np.concatenate([part.changes for part in weak.parts]) / areas
    return problem, Rows(X[is_clear], rates[is_clear]) if is_clear.sum() > 4 else None


class Products(Proposer):
    """A good model with each plain product added, or put in a term's place.

    The factors are the variables, and a random share has sines and cosines, for angles.
    """

    shares = 0.25, 0.25

    def __init__(self, rules: Rules) -> None:
        variables = range(len(rules.box))
        self.plain = products(variables, rules.codes, 3, MAX_PRODUCTS)
        mixed = products(variables, rules.codes, 3, 5 * MAX_PRODUCTS, (op.SIN, op.COS))
        self.with_waves = [tree for tree in mixed if {op.SIN, op.COS} & {*tree.codes.tolist()}]

    def propose(self, archive: Archive, turn: Turn) -> Models:
        rng = turn.rng()
        problem = archive.problem
        terms, has_intercept = archive.models[rng.choice([archive.best, *archive.leaders[-3:]])]
        kept = [terms, *([*terms[:j], *terms[j + 1 :]] for j in range(len(terms)))]
        has_intercept ^= rng.random() < 0.3
        bases = problem.packed([Skeleton(subset, has_intercept) for subset in kept])
        drawn = rng.permutation(len(self.with_waves))[:MAX_PRODUCTS]
        variants = bases.with_each(Trees.pack(self.plain + [self.with_waves[i] for i in drawn]))
        turn.count(len(variants) / 400, len(problem.rows))
        return promising(archive, turn, variants, np.zeros(len(variants), np.int64), 24, 4)


@dataclass
class LocalShapes(Proposer):
    """Shapes need a value at each point, which the mean rates give roughly."""

    rates: Rows | None
    tidier: Tidier

    shares = 0.3, 0.3

    def suits(self, archive: Archive) -> bool:
        return self.rates is not None and Shapes().suits(archive)

    def propose(self, archive: Archive, turn: Turn) -> Models:
        assert self.rates is not None
        whole = archive.problem
        local = Archive(
            whole.derived(self.rates, whole.rules),
            archive.models.take(np.append(0, archive.leaders)),
        )
        found = Shapes(self.tidier).propose(local, turn)
        return whole.tuned(found, 6)
