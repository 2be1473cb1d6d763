"""The one judgement after the search: the archive is scored under the noise that it shows.

The search itself takes every row at its word, or it would never find a rare or a narrow effect.
Here the noise may have outliers and autocorrelation, and the weights may be sampling weights.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...._engine.trees import Tree
from ...._inference.noise.correlation import AR1, autocorrelation
from ...._kernels.members import N_RIVALS
from ...._kernels.prior import PRIOR
from ..archive import RULED_OUT, Archive
from ..models import Models
from ..problem import Problem
from .clusters import shared_error
from .outliers import with_outliers_set_aside

_TUNING_STEPS = 20
# The features of a formula along which its residuals are put in order.
_MAX_ORDERS = 4
# The fall in the squared error, from one leader to the next, by which a law shows itself.
_CLIFF = 30.0
# A fit this close, that of single precision, shows that the data has no noise. The smooth residual
# of a shorter formula is then its own fault.
_NOISELESS = 1e-14
# Enough for a formula that explains most of the target to beat a constant.
_LEAST_ROWS = 8
# In place of a feature: the order of the rows.
_ROWS = -1


class _Autocorrelation(NamedTuple):
    # None beside replicates, which leave no single order to whiten along.
    correlation: AR1 | None
    effective_share: float
    follows_a_feature: bool


def judged(archive: Archive, given: list[Models], clusters: Sequence[int] = ()) -> Archive:
    """With the ``given`` models, and with the close rivals at their best.

    ``clusters`` has the columns whose labels may share an error.
    """
    problem = archive.problem
    close = archive.models.take(archive.rivals(2 * N_RIVALS, 2 * RULED_OUT))
    tuned = problem.tuned(close, _TUNING_STEPS)
    archive = Archive(problem, Models.concatenate([archive.models, tuned, *given]))
    if not archive.is_exact:
        archive = with_outliers_set_aside(archive)
        # Sorted clusters look like autocorrelation, so they come first.
        if clusters and (shared := shared_error(archive, clusters)):
            archive = _under(archive, shared_error=shared)
        else:
            archive = _with_autocorrelation(archive)
        archive = _with_design_effect(archive)
    return _without_needless_ridge(archive)


def _without_needless_ridge(archive: Archive) -> Archive:
    """A ridge term is for effects too small to name. Where a law predicts as well, there are none.

    On a dozen rows the score cannot tell that, since it takes the term for one parameter. But
    with more features than rows, the law's leave-one-out error is the luck of choosing among them.
    """
    if len(archive.rules.features) >= len(archive.problem.rows):
        return archive
    plain = archive.lineages()[0]
    predicts_better = plain.results.fitness[plain.best] < archive.results.fitness[archive.best]
    return plain if plain.results.is_law[plain.best] and predicts_better else archive


def _under(archive: Archive, **changes: Any) -> Archive:
    problem = archive.problem
    return Archive(problem.under(noise=replace(problem.noise, **changes)), archive.models)


def _with_autocorrelation(archive: Archive) -> Archive:
    if archive.unexplained < _NOISELESS or (found := _autocorrelation(archive)) is None:
        return archive
    if systematic := _systematic_error(archive):
        wary = _under(archive, extra_variance=systematic)
    else:
        wary = _under(archive, correlation=found.correlation, effective_share=found.effective_share)
    # What is most of the target, and a smooth function of a feature, is no error.
    return archive if found.follows_a_feature and wary.is_weak else wary


def _with_design_effect(archive: Archive) -> Archive:
    """The effect is measured on the best model, which it may change."""
    for _ in range(3):
        extra = _design_effect_error(archive)
        if extra <= 1.1 * archive.problem.noise.extra_variance:
            break
        archive = _under(archive, extra_variance=extra)
    return archive


def _residuals(problem: Problem, models: Models, is_left_out: bool) -> np.ndarray:
    return np.nan_to_num(problem.likelihood.residuals(problem.sums(models)[:, int(is_left_out)]))


def _autocorrelation(archive: Archive) -> _Autocorrelation | None:
    """A long formula can chop a pattern up. So the leader decides that is best once it may have
    AR(1) errors, which add ``n*log(1 - rho**2)`` to its score, at a price.
    """
    problem = archive.problem
    rows = problem.likelihood.objective.rows
    leaders = archive.leaders[archive.results.sizes[archive.leaders] > 1]
    # With two labels, residuals have the labels' signs: the better a fit, the smoother they are.
    if rows.has_two_outcomes or not len(leaders):
        return None
    # Replicates are allowed for already. So a group counts once, in the place of its first row.
    groups = problem.likelihood.groups
    firsts = np.sort(np.unique(groups, return_index=True)[1])
    read = [_features_of(archive.model(index).tree) for index in leaders]
    columns = np.unique(np.concatenate(read))
    X = problem.rows.X[np.ix_(firsts, columns)]
    used = [columns.searchsorted(features) for features in read]
    along = {j for features in used for j in features[:_MAX_ORDERS]}
    orders = {_ROWS: np.arange(len(X))} | {j: np.argsort(X[:, j], kind="stable") for j in along}
    options = []
    by_leader = _residuals(problem, archive.models.take(leaders), is_left_out=False)
    for index, features, by_row in zip(leaders, used, by_leader, strict=True):
        residuals = (np.bincount(groups, by_row) / np.sqrt(np.bincount(groups)))[groups[firsts]]
        best = AR1(0.0, orders[_ROWS])
        for j in (*features[:_MAX_ORDERS], _ROWS):
            rho = float(autocorrelation(residuals[orders[j]]))
            if rho > best.rho and _change(rho, len(firsts)) < 0:
                # Neighbours repeat each other only as far as their features do too.
                rho *= autocorrelation(X[np.ix_(orders[j], features)]).min(initial=1).clip(0)
            best = AR1(rho, orders[j]) if rho > best.rho else best
        change = min(_change(best.rho, len(firsts)), 0)
        options.append((archive.results.score[index] + change, change, best, residuals))
    _, change, best, residuals = min(options, key=lambda option: option[0])
    if not change < 0:
        return None
    can_whiten = len(firsts) == len(groups)
    share = _effective_share(best.whiten(residuals) if can_whiten else residuals[best.order])
    if not (can_whiten or share < 1):
        return None
    return _Autocorrelation(best if can_whiten else None, share, best.order is not orders[_ROWS])


def _change(rho: float, n_rows: int) -> float:
    return float(n_rows * np.log(1 - rho**2) + 2 * PRIOR.autocorrelation)


def _effective_share(residuals: np.ndarray) -> float:
    """``(1 - rho)/(1 + rho)``. However smooth the errors are, each run of one sign counts."""
    rho = float(autocorrelation(residuals))
    n_runs = np.count_nonzero(np.diff(residuals > 0)) + _LEAST_ROWS
    return min(max((1 - rho) / (1 + rho), n_runs / len(residuals)), 1.0)


def _systematic_error(archive: Archive) -> float:
    """A small, smooth error that a law leaves comes from the instrument or from a difference.

    Ever longer formulas shrink it, and none of them is the law. So it gets no more say than a few
    rows would.
    """
    left = archive.results.unexplained[archive.leaders]
    laws = left[1:][(left[1:] < PRIOR.near_a_law / 5) & (left[:-1] > _CLIFF * left[1:])]
    n_groups = archive.problem.likelihood.facts.n_groups
    return float(laws[0]) * n_groups / _LEAST_ROWS if len(laws) else 0.0


def _features_of(formula: Tree) -> np.ndarray:
    return np.unique(~formula.codes[formula.codes < 0])


def _design_effect_error(archive: Archive) -> float:
    """Weights that are no precisions let a few rows decide, which makes chance look like a gain.

    Returns the error, in variances, whose addition undoes that: the best model's own, times Kish's
    design effect ``n*sum(w**2)/sum(w)**2`` less one. Under a deviance the rows count by their
    Fisher information v, since chance gains nothing on a row whose outcome is certain:
    ``n*sum(v*w**2)/(sum(w)*sum(v*w))``.
    """
    problem = archive.problem
    likelihood = problem.likelihood
    facts = likelihood.facts
    groups = likelihood.groups
    rows = likelihood.untilted.rows
    weights = rows.weights
    totals = np.bincount(groups, weights)
    loss = likelihood.objective.loss
    information = likelihood.rows.weights if loss.power == 1 and not loss.is_opaque else weights
    (residuals,) = _residuals(problem, archive.models.take(np.array([archive.best])), True)
    error = archive.unexplained
    between = error - facts.pure_error / facts.variance
    df_within = facts.n_rows - len(totals)
    # Groups whose means vary more than their rows imply are the observations.
    if df_within > 0 and between / len(totals) > 2 * (error - between) / df_within:
        residuals = np.bincount(groups, residuals * np.sqrt(weights)) / np.sqrt(totals)
        error = between
        weights = totals
        information = np.bincount(groups, information)
        may_be_precisions = True
    else:
        weights = weights / likelihood.counts
        information = information / likelihood.counts
        # The variance of one of two outcomes follows from its mean.
        may_be_precisions = not rows.has_two_outcomes
    squares = residuals**2 + 1e-300
    are_precisions = np.log(squares.mean() / (squares / weights).mean()) < np.log(weights).mean()
    effect = np.average(weights, weights=information) / weights.mean()
    if (may_be_precisions and are_precisions) or effect < 1.001:
        return 0.0
    return float((effect - 1) * error)
