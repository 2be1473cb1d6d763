"""From equations with holes and their runs to a fitted system, with a verdict on it."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.stats import chi2

from ... import _operators as op
from ..._engine.budget import Budget
from .choosing import chosen
from .equations import ONE, Equations, Filled, Shape, Term
from .fitting import Fit, joined, with_noise
from .holes import Propose, Sum, WeakProblem, proposals
from .judging import Judge, Judged
from .runs import Runs
from .starts import best_trial
from .weak import weak_form

# Nats. A system that is this little behind the best is a rival.
_RIVAL = 3.0
# The nodes of a found rate beyond which it is no law.
_LONG = 40
_SETTLED = "exact", "law", "undecided"
# What a smoother leaves of a state's variance may be a fast signal from the first share, and is
# always tried as one from the second.
_ROUGH = 0.01
_VERY_ROUGH = 0.25


class Outcome(NamedTuple):
    fit: Fit
    reported: Fit  # with the found constants rounded
    verdict: str


class _Attempt(NamedTuple):
    judge: Judge
    judged: Judged
    fit: Fit  # over whole runs
    score: float


def n_rounds(equations: Equations) -> int:
    """In one attempt. A hole inside an equation is asked about again, once the rest is known."""
    return 1 if equations.is_plain else 2


def find(
    equations: Equations,
    runs: Runs,
    propose: Propose,
    noise: str,
    max_size: int,
    codes: frozenset[int],
    budget: Budget,
    rng: np.random.Generator,
) -> Outcome | None:
    """None if nothing could be integrated over the runs. Found terms hold only ``codes``.

    For as long as the result is no law, it is attempted afresh. Few values a period look like noise
    to any smoother, so the next attempt passes through them. Shorter sums escape an approximation
    that has grown term by term.
    """
    forms = [weak_form(runs)]
    found = list[_Attempt]()
    smoothed = forms[0].states[runs.knot_of]
    left = np.nanvar(runs.y - smoothed, 0) / np.nanvar(runs.y, 0) if runs.counts.all() else 0.0
    forms += [weak_form(runs, is_close=True)] if np.any(left > _ROUGH) else []

    def shorter(asked: WeakProblem) -> list[Sum]:
        return propose(replace(asked, is_short=True))

    for proposer, weak in product([propose, shorter][: 1 + bool(equations.holes)], forms):
        judge = Judge(equations, runs, weak, max_size, codes)
        # What may be a law is not handed on, since it has to be found again.
        hints = [own for own in found if _verdict(own, own.fit) not in _SETTLED]
        if attempt := _attempted(judge, proposer, hints, budget, rng):
            found = sorted([*found, attempt], key=lambda own: own.score)
        # What the smoother leaves can pass for noise in the residuals too.
        is_open = weak is not forms[-1] and np.any(left > _VERY_ROUGH)
        is_settled = found and not is_open and _verdict(found[0], found[0].fit) in _SETTLED
        if found and ((is_settled and _is_confirmed(found)) or budget.out_of_time):
            break
    if not found:
        return None
    fit = with_noise(found[0].fit, noise)
    verdict = _verdict(found[0], fit)
    verdict = "undecided" if verdict in ("law", "exact") and not _is_confirmed(found) else verdict
    return Outcome(fit, _rounded(fit, len(found[0].judged.filled.values)), verdict)


def _is_confirmed(found: list[_Attempt]) -> bool:
    """Products of the variables are all tried. Any other term takes luck, and so do its rivals.

    That holds of an exact fit too, which a long sum can reach over a narrow range.
    """
    best, *others = found
    codes = {code for term in best.judged.filled.terms for code in term.shape.tree.codes.tolist()}
    is_polynomial = {code for code in codes if code > op.CONST} <= {op.MUL, op.SQUARE}
    return is_polynomial or any(not _differ(best.fit, o.fit) for o in others)


def _attempted(
    judge: Judge,
    propose: Propose,
    earlier: list[_Attempt],
    budget: Budget,
    rng: np.random.Generator,
) -> _Attempt | None:
    equations = judge.equations
    holes = range(len(judge.equations.holes))
    first = best = _with_constant_holes(judge, rng)
    if not np.isfinite(best.score):
        return None
    for _ in range(n_rounds(equations) if holes else 0):
        about = best.filled.terms, best.fit, judge.weak
        finalists = [proposals(equations, *about, hole, propose) for hole in holes]
        # An earlier attempt may have had some of the equations right.
        for hole, attempt in product(holes, earlier):
            terms = attempt.judged.filled.terms
            finalists[hole].append(tuple(t._replace(tie=None) for t in terms if t.hole == hole))
        best = chosen(judge, best, finalists, budget)
    # What follows each piece may still blow up over a whole run.
    for judged in [best, *sorted(judge.seen.values(), key=lambda j: j.score)[:5], first]:
        filled, fit = judge.restated(judged, _in_order(judged.filled))
        if np.isfinite((fit := joined(fit)).error):
            return _Attempt(judge, judged, fit, judge.score(filled, fit))
    return None


def _with_constant_holes(judge: Judge, rng: np.random.Generator) -> Judged:
    equations = judge.equations
    weak = judge.weak
    filled = equations.filled(tuple(Term(j, 1.0, Shape(ONE)) for j in range(len(equations.holes))))
    shooting = judge.shooting(filled.system)
    if equations.is_plain:
        trial = shooting.improved(shooting.trial(0 * filled.values, weak.states)[None], 5)[0]
    else:
        trial = best_trial(shooting, weak, rng)
    return judge.of(filled, Fit(shooting, trial))


def _in_order(filled: Filled) -> tuple[Term, ...]:
    """Short terms first, but a sum starts with a positive term if it has one."""
    terms = sorted(filled.terms, key=lambda t: (t.shape.tree.size, sorted(t.shape.columns)))
    leaders = {term.hole: term for term in reversed(terms) if term.weight > 0}
    return tuple(sorted(terms, key=lambda term: (term.hole, term is not leaders.get(term.hole))))


def _rounded(fit: Fit, n_found: int) -> Fit:
    """Each found constant keeps the digits that its error earns, and the others follow it."""
    trial = fit.trial.copy()
    factor = fit.spread.factor
    is_fixed = np.zeros(len(trial), bool)
    for j in range(len(fit.parameters) - n_found, len(fit.parameters)):
        row = factor[j]
        is_fixed[j] = True
        error = np.linalg.norm(row)
        options = (float(f"{trial[j]:.{digits}g}") for digits in range(1, 18))
        value = next((x for x in options if abs(x - trial[j]) <= error / 2), trial[j])
        if error > 0:
            along = factor @ row / error**2 * ~is_fixed
            trial += along * (value - trial[j])
            factor = factor - np.outer(factor @ row / error**2, row)
        trial[j] = value
    if not n_found:
        return fit
    rounded = replace(fit, trial=trial).improved(10, 1e-9, is_fixed)
    before, after = fit.shooting.deviance(np.array([fit.error, rounded.error]))
    return rounded if after - before <= 1 + n_found / 2 else fit


def _verdict(attempt: _Attempt, fit: Fit) -> str:
    judge = attempt.judge
    best = attempt.judged
    runs = judge.runs
    terms = best.filled.terms
    n_spare = (
        runs.counts.sum() - len(fit.parameters) - runs.n_runs * np.isnan(runs.known_start).sum()
    )
    if judge.equations.is_plain and not terms:
        return "none"
    if fit.is_exact and n_spare > 2:
        return "exact"
    # Neighbouring residuals are alike, or larger than the known noise, beyond one chance in 1,000.
    is_patterned = (fit.likeness * np.sqrt(runs.counts) > 3.1).any()
    is_wide = runs.is_noise_known and chi2.sf(fit.error, max(n_spare, 1)) < 1e-3
    is_long = terms and max(rate.size for rate in fit.shooting.system.rates) > _LONG
    if is_patterned or is_wide or is_long:
        return "approximation"
    rivals = [other for other in judge.seen.values() if other.score < best.score + _RIVAL]
    is_open = n_spare <= 2 or any(_differ(best.fit, other.fit) for other in rivals)
    return "undecided" if is_open else "law"


def _differ(one: Fit, other: Fit) -> bool:
    """By a tenth of a rate's spread, in the box of the data and a little beyond."""
    runs = one.shooting.runs
    seen = np.hstack([one.path, runs.inputs])
    shares = np.random.default_rng(0).uniform(0, 1.25, (200, seen.shape[1]))
    points = (seen.min(axis=0) + shares * np.ptp(seen, axis=0)).T
    rates = [
        system.rates_at(points, fit.parameters[system.parameters(runs.n_runs)[0]])
        for fit, system in ((one, one.shooting.system), (other, other.shooting.system))
    ]
    return not all(np.mean((a - b) ** 2) <= 0.01 * np.var(a) for a, b in zip(*rates, strict=True))
