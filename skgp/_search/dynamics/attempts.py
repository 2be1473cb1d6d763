"""One attempt at a system: plain systems first, then a search for each hole, then the last fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, product, zip_longest

import numpy as np
from scipy.special import softmax

from ..._engine.budget import Budget
from ..._inference.model import FittedModel
from ..._inference.verdict import Rivals, verdict
from ..sums.algebra.rewriting import Style
from .choosing import chosen, replaced, simplified, untied
from .equations import ONE, Equations, FilledSystem, Filling, RateTerm, Shape, values_of
from .factors import complements
from .fitting import SystemFit, joined
from .holes import Propose, Sum, WeakProblem, proposals
from .inference import fitted_model
from .judging import Judge, Judged, is_direct, score_of, structure
from .plain import PlainSearch
from .rivals import contests, occams_window
from .runs import Runs
from .starts import best_trial

# The nodes of a found rate beyond which it is no law.
_LONG = 40
_SETTLED = "exact", "law", "undecided"
# Once a plain system leaves only noise, the searches of all its rates share the work of so many.
_FEW_HOLES = 4
_MAX_CURVES = 24
# The rivals of an attempt that get more work, and the nats that they may be behind.
_MAX_RIVALS = 6
_CLOSE = 10.0


@dataclass(frozen=True)
class Attempt:
    judge: Judge
    judged: Judged
    fit: SystemFit  # over whole runs
    score: float

    @cached_property
    def rivals(self) -> list[Judged]:
        return occams_window(self.judge, self.judged)

    @cached_property
    def probabilities(self) -> np.ndarray:
        return softmax([-rival.score for rival in self.rivals])

    @cached_property
    def is_settled(self) -> bool:
        judged = self.with_verdict(self.fit, is_confirmed=True).verdict
        return judged is not None and judged.word in _SETTLED

    @property
    def has_curved_rival(self) -> bool:
        """Whether one that holds another term than a monomial is close."""
        close = (rival for rival in self.rivals if rival.score < self.judged.score + _CLOSE)
        return any(not each.filled.is_polynomial for each in close)

    @property
    def is_final(self) -> bool:
        """Whether it is exact, and no stand-in for a curve.

        Three powers of one variable may be a Taylor series. Terms of one weight may be a multiple
        of a conserved total, which over two runs can pass for any function of that.
        """
        terms = untied(self.judged.filled.terms)
        singles = [(term.hole, term.shape.columns) for term in terms if len(term.shape.columns) < 2]
        counts = (
            sum(hole == other and of_other <= columns for other, of_other in singles)
            for hole, columns in singles
        )
        weights = {(term.hole, f"{term.weight:.4g}") for term in terms}
        has_total = len(self.judge.weak.totals) and len(weights) < len(terms)
        return self.fit.is_exact and max(counts, default=0) < 3 and not has_total

    def with_verdict(self, fit: SystemFit, is_confirmed: bool) -> FittedModel:
        terms = self.judged.filled.terms
        model = replace(
            fitted_model(fit),
            is_found=bool(self.judge.equations.holes),
            is_constant=self.judge.equations.is_plain and not terms,
            is_concise=not terms or max(rate.size for rate in fit.shooting.system.rates) <= _LONG,
            is_confirmed=is_confirmed,
        )
        rivals = Rivals(self.probabilities, lambda j: contests(self.rivals[j], self.judged))
        return replace(model, verdict=verdict(model, rivals))


def n_rounds(equations: Equations, runs: Runs) -> int:
    """In one attempt. A hole inside an equation is asked about again, once the rest is known."""
    return 1 if is_direct(equations, runs) else 2


def plain_attempt(judge: Judge, budget: Budget, rng: np.random.Generator) -> Attempt | None:
    """The best sparse polynomial system, if the holes allow for one."""
    if not (search := PlainSearch(judge, rng)).is_feasible:
        return None
    first = _with_constant_holes(judge, rng)
    if not np.isfinite(first.score):
        return None
    best = simplified(judge, search.found(first, budget), budget)
    return finished(judge, _against_simplified_rivals(judge, best, budget), first)


def attempted(
    judge: Judge,
    propose: Propose,
    earlier: list[Attempt],
    plain: Attempt | None,
    budget: Budget,
    rng: np.random.Generator,
) -> Attempt | None:
    """``plain`` is by the same judge, and competes with what the searches find."""
    equations = judge.equations
    holes = range(len(equations.holes))
    if plain and len(holes) > _FEW_HOLES and plain.is_settled:
        return _challenged(plain, propose, budget)
    first = best = _with_constant_holes(judge, rng)
    if not np.isfinite(best.score):
        return None
    for _ in range(n_rounds(equations, judge.runs) if holes else 0):
        about = best.filled.terms, best.fit, judge.weak
        finalists = [proposals(equations, *about, hole, propose) for hole in holes]
        # An earlier attempt may have had some of the equations right.
        for hole, attempt in product(holes, [*earlier, plain] if plain else earlier):
            terms = attempt.judged.filled.terms
            finalists[hole].append(untied(tuple(term for term in terms if term.hole == hole)))
        best = chosen(judge, best, finalists, budget)
        best = _with_shared_curves(judge, best, finalists, budget, rng)
    best = _against_simplified_rivals(judge, best, budget)
    if plain and not best.score < plain.judged.score - 1e-6:
        # A copy, which has the searches' systems among its rivals.
        return replace(plain)
    return finished(judge, best, first)


def finished(judge: Judge, best: Judged, last_resort: Judged) -> Attempt | None:
    """What follows each piece may still blow up over a whole run. Then the next best is taken."""
    for judged in [best, *sorted(judge.seen.values(), key=score_of)[:5], last_resort]:
        filled, fit = judge.restated(judged, _in_order(judged.filled))
        if np.isfinite((fit := joined(fit)).error):
            return Attempt(judge, judged, fit, judge.score(filled, fit))
    return None


def _against_simplified_rivals(judge: Judge, best: Judged, budget: Budget) -> Judged:
    """A rival may be close, or ahead, once it too has shed its spare constants."""
    for rival in occams_window(judge, best)[1:_MAX_RIVALS]:
        if rival.score < best.score + _CLOSE:
            best = min(best, simplified(judge, rival, budget), key=score_of)
    return best


def _with_shared_curves(
    judge: Judge,
    best: Judged,
    finalists: list[list[Filling]],
    budget: Budget,
    rng: np.random.Generator,
) -> Judged:
    """Select the terms of all the rates at once, with the curves that any one's search has found.

    A flow that is faint in one rate may be clear in another.
    """
    if len(finalists) < 2 or budget.out_of_time:
        return best
    sums = [best.filled.terms, *chain.from_iterable(zip_longest(*finalists, fillvalue=()))]
    curves: dict[object, Shape] = {}
    for shape in (term.shape for total in sums for term in total if not term.shape.is_monomial):
        others = judge.tidier.terms(complements(shape.tree), Style.CLEARED)
        for each in [shape, *map(Shape, others)]:
            curves.setdefault(each.key, each)
    search = PlainSearch(judge, rng, list(curves.values())[:_MAX_CURVES])
    if not (curves and search.is_feasible):
        return best
    found = search.found(best, budget)
    return best if found is best else chosen(judge, found, finalists, budget)


def weighed(attempts: list[Attempt], budget: Budget) -> Attempt:
    """The best of them and of their close rivals, all judged over whole runs.

    Pieces hide much of what slow terms do, and each attempt has met other rivals.
    """
    first = attempts[0]
    if first.fit.is_misfit.any():
        return _plainest(first)
    judge = replace(first.judge, seen={})
    for attempt in attempts:
        least = attempt.judged.score + _CLOSE - (attempt.score - first.score)
        for rival in [rival for rival in attempt.rivals if rival.score <= least][:_MAX_RIVALS]:
            if (key := structure(rival.filled.terms)) in judge.seen:
                continue
            if rival is attempt.judged:
                whole = judge.of(judge.equations.filled(_in_order(rival.filled)), attempt.fit)
            elif budget.out_of_time:
                whole = rival._replace(
                    score=attempt.score + abs(rival.score - attempt.judged.score)
                )
            else:
                filled, fit = attempt.judge.restated(rival, _in_order(rival.filled))
                whole = judge.of(filled, joined(fit))
            judge.seen[key] = whole
    best = min(judge.seen.values(), key=score_of)
    return Attempt(judge, best, best.fit, best.score)


def _plainest(attempt: Attempt) -> Attempt:
    """The likeliest polynomial, if one is close. Misfit overstates the evidence for a curve."""
    close = (rival for rival in attempt.rivals if rival.score < attempt.judged.score + _CLOSE)
    plain = next((rival for rival in close if rival.filled.is_polynomial), attempt.judged)
    if plain is attempt.judged:
        return attempt
    return finished(attempt.judge, plain, attempt.judged) or attempt


def _challenged(plain: Attempt, propose: Propose, budget: Budget) -> Attempt | None:
    """Each rate of a large plain system gets a short search for other kinds of terms.

    Only sums that do better on the weak form are integrated.
    """
    judge = plain.judge
    best = plain.judged
    equations = judge.equations
    per_constant = judge.price_of_constant(best.fit)

    def briefly(asked: WeakProblem) -> list[Sum]:
        return propose(replace(asked, effort=_FEW_HOLES / len(equations.holes)))

    def weak_score(terms: Filling, hole: int) -> float:
        rows = judge.weak.rows[equations.sought[hole]]
        total = [term for term in terms if term.hole == hole]
        values = values_of([term.shape for term in total], judge.weak.variables)
        left = rows.target - rows.apply(values) @ np.array([term.weight for term in total])
        return left @ left / 2 + judge.price(terms, per_constant)

    for hole in range(len(equations.holes)):
        if budget.out_of_time:
            break
        terms = best.filled.terms
        sums = proposals(equations, terms, best.fit, judge.weak, hole, briefly)
        options = [
            replaced(terms, hole, total)
            for total in sums
            if not all(term.shape.is_monomial for term in total)
        ]
        option = min([terms, *options], key=lambda option: weak_score(option, hole))
        if option is not terms:
            best = judge.better(option, best)
    if best is plain.judged:
        return replace(plain)
    finalists: list[list[Filling]] = [
        [untied(tuple(term for term in best.filled.terms if term.hole == hole))]
        for hole in range(len(equations.holes))
    ]
    return finished(judge, chosen(judge, best, finalists, budget), plain.judged)


def _with_constant_holes(judge: Judge, rng: np.random.Generator) -> Judged:
    equations = judge.equations
    weak = judge.weak
    filled = equations.filled(
        tuple(RateTerm(j, 1.0, Shape(ONE)) for j in range(len(equations.holes)))
    )
    shooting = judge.shooting(filled.system)
    if judge.is_direct:
        trial = shooting.improved(shooting.trial(0 * filled.values, weak.states)[None], 5)[0]
    else:
        trial = best_trial(shooting, weak, rng)
    return judge.of(filled, SystemFit(shooting, trial))


def _in_order(filled: FilledSystem) -> tuple[RateTerm, ...]:
    """Short terms first, but a sum starts with a positive term if it has one."""
    terms = sorted(filled.terms, key=lambda t: (t.shape.tree.size, sorted(t.shape.columns)))
    leaders = {term.hole: term for term in reversed(terms) if term.weight > 0}
    return tuple(sorted(terms, key=lambda term: (term.hole, term is not leaders.get(term.hole))))
