"""From equations with holes and their runs to a fitted system, with a verdict on it."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ... import _operators as op
from ..._engine.budget import Budget
from ..._inference.model import FittedModel
from ..._inference.verdict import Rivals, verdict
from .choosing import chosen
from .equations import ONE, Equations, FilledSystem, RateTerm, Shape
from .fitting import SystemFit, joined
from .holes import Propose, Sum, WeakProblem, proposals
from .inference import fitted_model
from .judging import Judge, Judged
from .noise import reweighted, weighted_for_search
from .runs import Runs
from .starts import best_trial
from .weak import weak_form

# The nodes of a found rate beyond which it is no law.
_LONG = 40
_SETTLED = "exact", "law", "undecided"
# What a smoother leaves of a state's variance may be a fast signal from the first share, and is
# always tried as one from the second.
_ROUGH = 0.01
_VERY_ROUGH = 0.25


class Outcome(NamedTuple):
    fit: SystemFit
    reported: SystemFit  # with the found constants rounded
    model: FittedModel
    rivals: list[tuple[float, SystemFit]]  # those that matter, with their probabilities


@dataclass(frozen=True)
class _Attempt:
    judge: Judge
    judged: Judged
    fit: SystemFit  # over whole runs
    score: float

    @cached_property
    def rivals(self) -> list[Judged]:
        """Itself first."""
        seen = self.judge.seen.values()
        return [self.judged, *(other for other in seen if other.fit is not self.judged.fit)]

    @cached_property
    def probabilities(self) -> np.ndarray:
        return softmax([-rival.score for rival in self.rivals])

    @cached_property
    def is_settled(self) -> bool:
        judged = self.with_verdict(self.fit, is_confirmed=True).verdict
        return judged is not None and judged.word in _SETTLED

    def with_verdict(self, fit: SystemFit, is_confirmed: bool) -> FittedModel:
        terms = self.judged.filled.terms
        model = replace(
            fitted_model(fit),
            is_found=bool(self.judge.equations.holes),
            is_constant=self.judge.equations.is_plain and not terms,
            is_concise=not terms or max(rate.size for rate in fit.shooting.system.rates) <= _LONG,
            is_confirmed=is_confirmed,
        )
        rivals = Rivals(self.probabilities, lambda j: _differ(self.judged.fit, self.rivals[j].fit))
        return replace(model, verdict=verdict(model, rivals))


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
    runs = weighted_for_search(runs, noise) if equations.holes else runs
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
        hints = [attempt for attempt in found if not attempt.is_settled]
        if attempt := _attempted(judge, proposer, hints, budget, rng):
            found = sorted([*found, attempt], key=lambda attempt: attempt.score)
        # What the smoother leaves can pass for noise in the residuals too.
        is_open = weak is not forms[-1] and np.any(left > _VERY_ROUGH)
        is_settled = found and not is_open and found[0].is_settled
        if found and ((is_settled and _is_confirmed(found)) or budget.out_of_time):
            break
    if not found:
        return None
    best = found[0]
    fit = reweighted(best.fit, noise)
    model = best.with_verdict(fit, _is_confirmed(found))
    assert model.verdict is not None
    reported = _rounded(fit, len(best.judged.filled.values))
    fits = [reported, *(rival.fit for rival in best.rivals[1:])]
    places = sorted({0, *model.verdict.rivals}) if equations.holes else []
    return Outcome(fit, reported, model, [(best.probabilities[j], fits[j]) for j in places])


def _is_confirmed(found: list[_Attempt]) -> bool:
    """Whether the result is a polynomial, or a second attempt agrees with it.

    Monomials are all tried, but other terms and their rivals are met by chance. An exact fit is no
    exception, since a long sum can be exact over a narrow range.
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
    filled = equations.filled(
        tuple(RateTerm(j, 1.0, Shape(ONE)) for j in range(len(equations.holes)))
    )
    shooting = judge.shooting(filled.system)
    if equations.is_plain:
        trial = shooting.improved(shooting.trial(0 * filled.values, weak.states)[None], 5)[0]
    else:
        trial = best_trial(shooting, weak, rng)
    return judge.of(filled, SystemFit(shooting, trial))


def _in_order(filled: FilledSystem) -> tuple[RateTerm, ...]:
    """Short terms first, but a sum starts with a positive term if it has one."""
    terms = sorted(filled.terms, key=lambda t: (t.shape.tree.size, sorted(t.shape.columns)))
    leaders = {term.hole: term for term in reversed(terms) if term.weight > 0}
    return tuple(sorted(terms, key=lambda term: (term.hole, term is not leaders.get(term.hole))))


def _rounded(fit: SystemFit, n_found: int) -> SystemFit:
    """Round each found constant within half its standard error, and condition the rest on it."""
    trial = fit.trial.copy()
    factor = fit.span.to_basis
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


def _differ(one: SystemFit, other: SystemFit) -> bool:
    """Whether a rate differs by a tenth of its spread, in or a little beyond the data's box."""
    runs = one.shooting.runs
    seen = np.hstack([one.path, runs.inputs])
    shares = np.random.default_rng(0).uniform(0, 1.25, (200, seen.shape[1]))
    points = (seen.min(axis=0) + shares * np.ptp(seen, axis=0)).T
    rates = [
        system.rates_at(points, fit.parameters[system.parameters(runs.n_runs)[0]])
        for fit, system in ((one, one.shooting.system), (other, other.shooting.system))
    ]
    return not all(np.mean((a - b) ** 2) <= 0.01 * np.var(a) for a, b in zip(*rates, strict=True))
