"""Judge an archive again, allowing for rows that stray, that repeat each other, or that weigh much.

The search itself takes every row at its word, or it would never find a rare or a narrow effect.
"""

from typing import Any

import numpy as np

from ...._engine.population import front_of
from ...._engine.trees import Tree
from ...._kernels.prior import PRIOR
from ...noise import Serial, likeness
from ..archive import Archive
from ..models import Models
from ..problem import Problem
from .strays import heavy_tail

_MAX_ORDERS = 4
_CLIFF = 30.0
# The share by which a longer formula must lower the squared error to be listed.
_WORTH_LISTING = 0.05
# Enough for a formula that explains most of the target to beat a constant.
_LEAST_ROWS = 8


def refereed(archive: Archive) -> Archive:
    """Under the likelihood that its own errors call for."""
    if archive.is_exact:
        return archive
    archive = allowing_strays(archive)
    serial, share, follows_a_feature = _repetition(archive)
    if serial or share < 1:
        hidden = _instrument_error(archive)
        wary = _under(
            archive, **{"hidden": hidden} if hidden else {"serial": serial, "share": share}
        )
        # What is most of the target, and a smooth function of a feature, is no error.
        archive = archive if follows_a_feature and wary.unexplained > 0.5 else wary
    for _ in range(3):
        if (hidden := _hidden_error(archive)) <= 1.1 * archive.problem.likelihood.hidden:
            break
        archive = _under(archive, hidden=hidden)
    return archive


def allowing_strays(archive: Archive) -> Archive:
    """With less weight on any that its leaders show. Those that it knows are measured again."""
    return _under(archive, **changes) if (changes := heavy_tail(archive)) else archive


def front_of_archive(archive: Archive) -> np.ndarray:
    """The likeliest of each size, if it clearly beats all smaller ones in error or in score."""
    results = archive.results
    order = np.lexsort((results.score, results.sizes))
    firsts = order[np.diff(results.sizes[order], prepend=0) > 0]
    keys = (
        np.ceil(np.log(results.unexplained) / _WORTH_LISTING),
        np.ceil((results.score - results.score.min()) / 2),
    )
    fronts = [firsts[front_of(results.sizes[firsts], key[firsts])] for key in keys]
    return np.union1d(np.concatenate(fronts), results.loss.argmin())


def _under(archive: Archive, **changes: Any) -> Archive:
    problem = archive.problem.under(**changes)
    models = archive.models
    if "strays" in changes:  # They have pulled on the inner constants too.
        models = Models.concatenate([models, problem.tuned(models.take(archive.leaders), 8)])
    return Archive(problem, models)


def _residuals(problem: Problem, models: Models, kind: int) -> np.ndarray:
    return np.nan_to_num(problem.likelihood.residuals(problem.sums(models)[:, kind]))


def _repetition(archive: Archive) -> tuple[Serial | None, float, bool]:
    """How each error follows from the one before; the share of the rest that is not smooth; and
    whether that is along a feature, and not only along the rows.

    A long formula can chop a pattern up. So the word goes to the leader that is best once it may
    have correlated errors.
    """
    problem = archive.problem
    leaders = archive.leaders[archive.results.sizes[archive.leaders] > 1]
    cells = problem.likelihood.cells
    options = []
    # With two labels, residuals have the labels' signs: the better a fit, the smoother they are.
    if np.isin((rows := problem.likelihood.objective.rows).y, rows.limits).all():
        return None, 1.0, False
    # Replicates are allowed for already. So a cell counts once, in the place of its first row.
    firsts = np.sort(np.unique(cells, return_index=True)[1])
    models = archive.models.take(leaders)
    X = problem.rows.X[firsts]
    used = {index: _features_of(archive.model(index).tree) for index in leaders}
    # By feature, with -1 for the rows' own: that order, and how far each feature repeats in it.
    orders = {-1: np.arange(len(X))} | {
        j: np.argsort(X[:, j], kind="stable") for own in used.values() for j in own[:_MAX_ORDERS]
    }
    repeats = {j: likeness(X[order]) for j, order in orders.items()}
    for index, residuals in zip(leaders, _residuals(problem, models, 0), strict=True):
        residuals = (np.bincount(cells, residuals) / np.sqrt(np.bincount(cells)))[cells[firsts]]
        # Neighbours repeat each other only if their features do too.
        serial = Serial(orders[-1], 0.0)
        own = used[index]
        for j in (*own[:_MAX_ORDERS], -1):
            alike = float(likeness(residuals[orders[j]]) * repeats[j][own].min(initial=1).clip(0))
            serial = Serial(orders[j], alike) if alike > serial.alike else serial
        gain = min(len(firsts) * np.log(1 - serial.alike**2) + 2 * PRIOR.serial_error, 0)
        serial = serial._replace(alike=serial.alike * (gain < 0))
        options.append((archive.results.score[index] + gain, serial, residuals))
    if not options:
        return None, 1.0, False
    _, serial, residuals = min(options, key=lambda option: option[0])
    if not serial.alike:
        return None, 1.0, False
    is_whitened = len(firsts) == len(cells)
    left = serial.news(residuals) if is_whitened else residuals[serial.order]
    # However smooth the errors are, each change of their sign is news.
    alike = float(likeness(left))
    runs = np.count_nonzero(np.diff(left > 0)) + _LEAST_ROWS
    share = max((1 - alike) / (1 + alike), runs / len(left))
    return serial if is_whitened else None, min(share, 1.0), serial.order is not orders[-1]


def _instrument_error(archive: Archive) -> float:
    """A small, smooth error that a law leaves comes from the instrument or from a difference.

    Ever longer formulas shrink it, and none of them is the law. So it gets no more say than a few
    rows would. A law shows itself by a cliff in the error.
    """
    left = archive.results.unexplained[archive.leaders]
    laws = left[1:][(left[1:] < PRIOR.near_a_law / 5) & (left[:-1] > _CLIFF * left[1:])]
    return (
        float(laws[0]) * archive.problem.likelihood.facts.n_cells / _LEAST_ROWS
        if len(laws)
        else 0.0
    )


def _features_of(formula: Tree) -> np.ndarray:
    return np.unique(~formula.codes[formula.codes < 0])


def _hidden_error(archive: Archive) -> float:
    """Weights that are no precisions let a few rows decide, which makes chance look like a gain.

    Returns the error, in variances, whose addition undoes that: Kish's design effect, less one.
    """
    problem = archive.problem
    best = archive.models.take(np.array([archive.best]))
    likelihood = problem.likelihood
    weights = problem.likelihood.untilted.rows.weights
    cells = likelihood.cells
    facts = likelihood.facts
    error = archive.unexplained
    totals = np.bincount(cells, weights)
    residuals = _residuals(problem, best, 1)[0]
    n_cells = len(totals)
    between = error - facts.pure / facts.variance
    # Cells that scatter more than their rows imply are the observations.
    if facts.n_rows > n_cells and between / n_cells > 2 * (error - between) / (
        facts.n_rows - n_cells
    ):
        residuals = np.bincount(cells, residuals * np.sqrt(weights)) / np.sqrt(totals)
        error = between
        weights = totals
    else:
        weights = weights / likelihood.counts
    squares = residuals**2 + 1e-300
    are_precisions = np.log(squares.mean() / (squares / weights).mean()) < np.log(weights).mean()
    effect = len(weights) * (weights @ weights) / weights.sum() ** 2
    return 0.0 if are_precisions or effect < 1.001 else float((effect - 1) * error)
