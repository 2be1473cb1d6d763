"""The search for sums, on the weak form of a rate."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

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
from ..sums.proposers.neighbours import Neighbours
from ..sums.proposers.pruning import Pruning
from ..sums.proposers.screening import promising
from ..sums.schedule import Proposer, Schedule, Turn
from ..sums.score import DescriptionLength
from .curves import Curves
from .equations import Shape
from .holes import LEAST_ERROR, Sum, WeakProblem
from .mean_rates import LocalShapes, offer_ratios
from .products import MAX_PRODUCTS, products
from .quotients import with_quotients

_N_FINALISTS = 10
_PATIENCE = 8
# The sums whose neighbours are all tried at the end.
_N_LEADERS = 4
# A short sum has at most so many terms and nodes. Any other may have twice the terms, or as many
# as its nodes allow at that rate.
_FEW_TERMS = 4
_FEW_NODES = 32


def finalists(weak: WeakProblem, max_size: int, generations: float, turn: Turn) -> list[Sum]:
    """The likeliest sums, and the best of some shorter sizes."""
    problem = _problem(weak, max_size, turn)
    tidier = Tidier(problem.rules.codes, weak.X, ())
    team = [
        Curves(weak, problem, tidier, turn.rng()),
        Products(problem.rules),
        Mutation(problem, FOR_LAWS),
        Pruning(tidier),
        LocalShapes(weak, tidier),
    ]
    archive = Archive.of(problem)
    schedule = Schedule(team)
    generation = 0
    last_gain = 0
    with suppress(OutOfTime):
        while not turn.budget.spent:
            if generation >= weak.effort * min(generations, 2 * last_gain + _PATIENCE):
                break
            generation += 1
            last_gain = generation if schedule.advance(archive, turn) > 2 else last_gain
        if generation and weak.effort == 1:
            archive = _completed(archive, weak, tidier, turn)
    problem = archive.problem
    rivals = _distinct_rivals(archive)
    # The weak form has errors of its own, which longer sums fit. So the elbows of the front
    # are finalists too.
    leaders = archive.leaders
    sums = []
    elbows = leaders[1 + np.argsort(np.diff(np.log(archive.results.unexplained[leaders])))[:3]]
    ranked = dict.fromkeys([*rivals[:5], *np.sort(elbows)[::-1], *leaders[:-4:-1], *rivals])
    for index in islice(ranked, _N_FINALISTS):
        model = archive.model(index)
        # Equations can share a term only once its brackets are multiplied out.
        split = tidier.split(model, Style.EXPANDED | Style.CLEARED)
        apart = problem.packed([model.skeleton, *split])
        results = problem.assess(apart, untimed)
        best = len(apart) - 1 if results.score[-1] < results.score[0] + 2 * RULED_OUT else 0
        model = problem.model(apart[best], results.weights[best], 0.0)
        sums.append([*zip(model.weights.tolist(), model.terms, strict=True)])
        sums[-1] += [] if model.intercept is None else [(model.intercept, ONE)]
    return sums


def _completed(archive: Archive, weak: WeakProblem, tidier: Tidier, turn: Turn) -> Archive:
    """With what random edits can miss: ratios, all the neighbours of the leaders, and quotients."""
    if not turn.budget.spent:
        offer_ratios(archive, weak, tidier, turn)
    neighbours = Neighbours(tidier)
    for _ in range(_N_LEADERS):
        if not turn.budget.spent and neighbours.suits(archive):
            archive.offer(neighbours.propose(archive, turn), turn.budget.check_time)
    return archive if turn.budget.spent else with_quotients(archive, weak.totals, turn)


def _distinct_rivals(archive: Archive) -> list[int]:
    """The likeliest with each set of curves, since the choice adds and drops monomials itself."""
    firsts: dict[object, int] = {}
    for index in archive.rivals(len(archive.models), 3 * RULED_OUT).tolist():
        skeleton = archive.models[index]
        curves = frozenset(s.key for s in map(Shape, skeleton.terms) if not s.is_monomial)
        if not any(isinstance(held, frozenset) and held < curves for held in firsts):
            firsts.setdefault(curves or skeleton.form, index)
    return list(firsts.values())


def _problem(weak: WeakProblem, max_size: int, turn: Turn) -> Problem:
    n = len(weak.target)
    box = np.column_stack([weak.X.min(axis=0), weak.X.max(axis=0)])
    most_terms = max(2 * _FEW_TERMS, _FEW_TERMS * max_size // _FEW_NODES)
    if weak.is_short:
        most_terms = _FEW_TERMS
        max_size = min(max_size, _FEW_NODES)
    rules = Rules(turn.breeder.alphabet._replace(n_features=len(box)), box, n, max_size, None)
    rules = replace(rules, most_terms=most_terms, allows_approximations=False)
    rows = Rows(weak.centres, weak.target, sigma=np.full(n, LEAST_ERROR))
    points = Points(Engine((), box), weak.X, weak.X[:0], weak.matrix)
    return Problem(points, Likelihood.of(Objective(rows), False), DescriptionLength(rules), True)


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
