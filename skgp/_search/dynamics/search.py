"""From equations with holes and their runs to a fitted system, with a verdict on it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._engine.budget import Budget
from ..._inference.model import FittedModel, Verdict
from .attempts import Attempt, attempted, finished, plain_attempt, weighed
from .choosing import simplified, untied
from .equations import Equations
from .fitting import SystemFit, joined
from .holes import Propose, Sum, WeakProblem
from .judging import Judge, structure
from .noise import kinds_shown, reweighted, weighted_for_search
from .plain import PlainSearch
from .rivals import differ
from .runs import Runs
from .sampling import RunSample, sampled
from .weak import weak_form

# What a smoother leaves of a state's variance may be a fast signal from the first share, and is
# always tried as one from the second.
_ROUGH = 0.01
_VERY_ROUGH = 0.25


class Outcome(NamedTuple):
    fit: SystemFit
    reported: SystemFit  # with the found constants rounded
    model: FittedModel
    rivals: list[tuple[float, SystemFit]]  # those that matter, with their probabilities


class _Searched(NamedTuple):
    best: Attempt
    # The best in pieces, whose judge can set other terms against it.
    leader: Attempt
    is_confirmed: bool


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

    Under ``noise="auto"`` the search is unweighted at first. If its residuals show
    heteroscedasticity, it is done again with weights.
    """

    def searched(weighted: Runs) -> _Searched | None:
        sample = sampled(weighted, may_cut=bool(equations.holes))
        part = sample.runs if sample else weighted
        judge = Judge(equations, part, weak_form(part), max_size, codes)
        if not (found := _attempts(judge, propose, budget, rng)):
            return None
        best = weighed(found, budget)
        is_confirmed = _is_confirmed(best, found)
        if not sample:
            return _Searched(best, found[0], is_confirmed)
        whole = _on_all_rows(best, sample, weighted, budget, rng)
        return _Searched(weighed([whole], budget), whole, is_confirmed) if whole else None

    kinds = [noise if equations.holes and noise != "auto" else "constant"] * runs.n_states
    if (first := searched(weighted_for_search(runs, kinds))) is None:
        return None
    best, _, is_confirmed = first
    is_open = noise == "auto" and equations.holes and not budget.out_of_time
    if is_open and set(kinds := kinds_shown(best.fit)) != {"constant"}:
        again = searched(weighted_for_search(runs, kinds))
        # The budget may have cut the second search short, so the first result still competes.
        terms = best.judged.filled.terms
        if again and again.leader.judge.better(terms, again.leader.judged) is again.leader.judged:
            best, _, is_confirmed = again
    fit = reweighted(best.fit.improved(100, 1e-11), noise)
    if not (equations.holes or all(shown.is_homoscedastic for shown in fit.noises)):
        # Under the weights, another minimum of given equations may be the lowest.
        again = searched(fit.shooting.runs)
        other = again and again.best.fit.improved(100, 1e-11)
        if other and other.error < fit.error * (1 - 0.1 / runs.counts.sum()):
            fit = reweighted(other, noise)
    model = best.with_verdict(fit, is_confirmed)
    verdict = model.verdict
    assert verdict is not None
    if verdict.word == "law" and not PlainSearch(best.judge, rng).is_recoverable(best.judged):
        model = replace(model, verdict=Verdict("undecided", "unvaried", verdict.rivals))
    reported = _rounded(fit, len(best.judged.filled.values))
    fits = [reported, *(rival.fit for rival in best.rivals[1:])]
    places = sorted({0, *verdict.rivals}) if equations.holes else []
    return Outcome(fit, reported, model, [(best.probabilities[j], fits[j]) for j in places])


def _attempts(
    judge: Judge, propose: Propose, budget: Budget, rng: np.random.Generator
) -> list[Attempt]:
    """The best first. For as long as the result is no law, it is attempted afresh.

    Few values a period look like noise to any smoother, so the next attempt passes through them.
    Shorter sums escape an approximation that has grown term by term.
    """
    runs = judge.runs
    forms = [judge.weak]
    found = list[Attempt]()
    left = _left_by(forms[0].states, runs) if runs.is_shown.all() else 0.0
    forms += [weak_form(runs, is_close=True)] if np.any(left > _ROUGH) else []

    def shorter(asked: WeakProblem) -> list[Sum]:
        return propose(replace(asked, is_short=True))

    judges = [replace(judge, weak=weak, seen={}) for weak in forms]
    plains = []
    for fresh in judges:
        plains.append(plain := plain_attempt(fresh, budget, rng))
        if plain and (plain.is_final or budget.out_of_time):
            return sorted(filter(None, plains), key=lambda attempt: attempt.score)
    plans = [(propose, *pair) for pair in zip(judges, plains, strict=True)]
    # A plain system that only the close curve finds shows that this curve is the truer.
    if plains[-1] and plains[-1].is_settled and not (plains[0] and plains[0].is_settled):
        plans.reverse()
    if judge.equations.holes:
        plans += [(shorter, replace(fresh, seen={}), None) for fresh in judges]
    for proposer, fresh, plain in plans:
        # What may be a law is not handed on, since it has to be found again.
        hints = [attempt for attempt in found if not attempt.is_settled]
        # An exact system may be too long for a short search to confirm.
        if found and found[0].is_settled and found[0].fit.is_exact:
            proposer = propose
        if attempt := attempted(fresh, proposer, hints, plain, budget, rng):
            found = sorted([*found, attempt], key=lambda attempt: attempt.score)
        if not found:
            continue
        # What the smoother leaves can pass for noise in the residuals too.
        unexplained = np.minimum(left, _left_by(found[0].fit.path, runs))
        is_open = fresh.weak is not forms[-1] and np.any(unexplained > _VERY_ROUGH)
        is_settled = not is_open and found[0].is_settled and _is_confirmed(found[0], found)
        if is_settled or budget.out_of_time:
            break
    # Time may have run out before an attempt took up its plain system.
    least = found[0].score if found else np.inf
    found += [plain for plain in plains if plain and plain.score < least - 1]
    return sorted(found, key=lambda attempt: attempt.score)


def _left_by(states: np.ndarray, runs: Runs) -> np.ndarray:
    """By measured state, the share of its variance that these values by knot leave."""
    is_measured = runs.counts > 0
    y = runs.y[:, is_measured]
    return np.nanvar(y - states[runs.knot_of][:, is_measured], axis=0) / np.nanvar(y, axis=0)


def _on_all_rows(
    attempt: Attempt, sample: RunSample, runs: Runs, budget: Budget, rng: np.random.Generator
) -> Attempt | None:
    """Fit a sample's system to all the rows, which may show more terms and more constants."""
    judge = replace(attempt.judge, runs=runs, weak=weak_form(runs), seen={})
    filled = attempt.judged.filled
    earlier = attempt.judged.fit
    # A run that the sample lacks starts from the mean of the others.
    sampled_values = earlier.trial[earlier.shooting.places[earlier.shooting.is_opening]]
    values = np.tile(sampled_values.mean(axis=0), (runs.n_runs, 1))
    values[sample.chosen] = sampled_values
    shooting = judge.shooting(filled.system)
    parameters = np.empty(shooting.n_parameters)
    parameters[filled.system.parameters(runs.n_runs)] = values[:, runs.n_states :]
    states = np.where(runs.is_shown, judge.weak.states, values[runs.run_of, : runs.n_states])
    trial = shooting.trial(parameters, states)
    share = 2 * sample.share
    # Without pieces, only a horizon that grows keeps to the sample's minimum.
    while share < 1 and not runs.is_shown.all():
        early = runs.early(share)
        trial = replace(shooting, runs=early, firsts=early.offsets[:-1]).improved(trial[None], 20)[
            0
        ]
        share *= 2
    fit = joined(SystemFit(shooting, trial).improved(40, 0.1 / runs.counts.sum()))
    judge.is_whole = bool(fit.shooting.is_opening.all())
    first = best = judge.of(filled, fit.under(judge.shooting(filled.system)))
    judge.seen[structure(best.filled.terms)] = best
    if judge.equations.holes and np.isfinite(best.score) and not best.fit.is_exact:
        verdict = attempt.with_verdict(attempt.fit, is_confirmed=True).verdict
        assert verdict is not None
        rivals = [attempt.rivals[j].filled.terms for j in verdict.rivals if j]
        for terms in [untied(best.filled.terms), *rivals]:
            if not budget.out_of_time:
                best = judge.better(terms, best)
        if (plain := PlainSearch(judge, rng)).is_feasible:
            best = plain.refined(best, budget)
        best = simplified(judge, best, budget)
    return finished(judge, best, first)


def _is_confirmed(best: Attempt, found: list[Attempt]) -> bool:
    """Whether two attempts agree with it. A polynomial needs only that its rivals were sought.

    Monomials are all tried, but other terms are met by chance, and one that comes close suggests
    more. An exact fit is no exception, since a long sum can be exact over a narrow range.
    """
    if best.judged.filled.is_polynomial:
        return len(found) > 1 or not best.has_curved_rival
    return sum(not differ(best.fit, other.fit) for other in found) > 1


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
