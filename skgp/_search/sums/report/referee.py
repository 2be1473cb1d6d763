"""Judge an archive again, allowing for rows that stray, that repeat each other, or that weigh much.

The search itself takes every row at its word, or it would never find a rare or a narrow effect.
"""

import numpy as np

from ...._engine.population import front_of
from ...noise import likeness, stray_variances
from ..archive import Archive
from ..models import Models
from ..problem import Problem

# Neighbours' errors are alike from this many standard errors of their correlation.
_SIGNIFICANT = 3.0
_MAX_ORDERS = 4
# Enough for a formula that explains most of the target to beat a constant.
_LEAST_ROWS = 8


def refereed(archive: Archive) -> Archive:
    """Under the likelihood that its own errors call for."""
    if archive.is_exact:
        return archive
    archive = _under(archive, strays=_strays(archive))
    leaders = archive.leaders[archive.leaders > 0]
    shares = [_independent_share(archive, index) for index in leaders]
    # A long formula can chop a pattern up. So the first word goes to the leader that would be best
    # if each error followed from the one before.
    n, scores = archive.problem.likelihood.facts.n_cells, archive.results.score[leaders]
    scores = scores + n * np.log([1 - alike**2 for _, alike in shares])
    share = shares[scores.argmin()][0] if len(leaders) else 1.0
    for _ in range(3):
        before, hidden = archive.problem.likelihood, _hidden_error(archive)
        if share == before.share and hidden <= 1.1 * before.hidden:
            break
        archive = _under(archive, share=share, hidden=max(hidden, before.hidden))
    return archive


def front_of_archive(archive: Archive) -> np.ndarray:
    """The likeliest member of each size, if it beats all smaller ones in error or in score."""
    results = archive.results
    order = np.lexsort((results.score, results.sizes))
    firsts = order[np.diff(results.sizes[order], prepend=0) > 0]
    keys = results.unexplained, results.score
    return np.union1d(*(firsts[front_of(results.sizes[firsts], key[firsts])] for key in keys))


def _under(archive: Archive, **changes: np.ndarray | float | None) -> Archive:
    if all(value is None for value in changes.values()):
        return archive
    problem, models = archive.problem.under(**changes), archive.models
    if "strays" in changes:  # They have pulled on the inner constants too.
        models = Models.concatenate([models, problem.tuned(models.take(archive.leaders), 8)])
    return Archive(problem, models)


def _residuals(problem: Problem, models: Models, kind: int) -> np.ndarray:
    return np.nan_to_num(problem.likelihood.residuals(problem.sums(models)[:, kind]))


def _strays(archive: Archive) -> np.ndarray | None:
    """Those of the leader that is best once it may list some rows as exceptions."""
    objective, leaders = archive.problem.likelihood.objective, archive.leaders
    if objective.loss.power != 2 or objective.graph or objective.rows.sigma is not None:
        return None
    options = []
    for index, residuals in zip(
        leaders, _residuals(archive.problem, archive.models.take(leaders), 1), strict=True
    ):
        variances, price = stray_variances(residuals)
        gain = len(residuals) * np.log((residuals**2 / variances).sum() / (residuals @ residuals))
        options.append(
            (archive.results.score[index] + gain + np.log(variances).sum() + price, variances)
        )
    variances = min(options, key=lambda option: option[0])[1]
    return variances if variances.max() > 1 else None


def _independent_share(archive: Archive, index: int) -> tuple[float, float]:
    """In some order, rows whose features and errors are both alike say the same thing again.

    Also returns the correlation of such neighbours.
    """
    problem, best = archive.problem, archive.models.take(np.array([index]))
    codes, cells = archive.model(index).tree.codes, problem.likelihood.cells
    if not (codes < 0).any():
        return 1.0, 0.0
    # Replicates are allowed for already. So a cell counts once, in the place of its first row.
    firsts = np.sort(np.unique(cells, return_index=True)[1])
    residuals = np.bincount(cells, _residuals(problem, best, 0)[0]) / np.sqrt(np.bincount(cells))
    residuals, X = residuals[cells[firsts]], problem.rows.X[firsts][:, np.unique(~codes[codes < 0])]
    n, shares = len(X), [(1.0, 0.0)]
    for order in (np.arange(n), *np.argsort(X[:, :_MAX_ORDERS], axis=0, kind="stable").T):
        alike = float(likeness(residuals[order]) * likeness(X[order]).min().clip(0))
        if alike * np.sqrt(n) > _SIGNIFICANT:
            # However smooth the errors are, each change of their sign is news.
            runs = np.count_nonzero(np.diff(residuals[order] > 0)) + _LEAST_ROWS
            shares.append((min(max((1 - alike) / (1 + alike), runs / n), 1.0), alike))
    return min(shares)


def _hidden_error(archive: Archive) -> float:
    """Weights that are no precisions let a few rows decide, which makes chance look like a gain.

    Returns the error, in variances, whose addition undoes that: Kish's design effect, less one.
    """
    problem, best = archive.problem, archive.models.take(np.array([archive.best]))
    likelihood, weights = problem.likelihood, problem.likelihood.untilted.rows.weights
    cells, facts = likelihood.cells, likelihood.facts
    error, totals = archive.unexplained, np.bincount(cells, weights)
    residuals, n_cells = _residuals(problem, best, 1)[0], len(totals)
    between = error - facts.pure / facts.variance
    # Cells that scatter more than their rows imply are the observations.
    if facts.n_rows > n_cells and between / n_cells > 2 * (error - between) / (
        facts.n_rows - n_cells
    ):
        residuals = np.bincount(cells, residuals * np.sqrt(weights)) / np.sqrt(totals)
        error, weights = between, totals
    else:
        weights = weights / likelihood.counts
    squares = residuals**2 + 1e-300
    are_precisions = np.log(squares.mean() / (squares / weights).mean()) < np.log(weights).mean()
    effect = len(weights) * (weights @ weights) / weights.sum() ** 2
    return 0.0 if are_precisions or effect < 1.001 else float((effect - 1) * error)
