"""Tell rows that stray from rows that a formula should explain."""

import numpy as np

from ...noise import stray_variances
from ..archive import Archive


def heavy_tail(archive: Archive) -> tuple[np.ndarray | None, float]:
    """Each row's variance, by the leader that is best once it may list some rows as exceptions.

    Rows that a longer formula foresees are no exceptions, as when most of a target is zero. Then
    there are none, and the tail leaves only a share of the evidence, which is returned too.
    """
    problem, leaders = archive.problem, archive.models.take(archive.leaders)
    likelihood, scores = problem.likelihood, archive.results.score[archive.leaders]
    objective, known = likelihood.objective, 1.0 if likelihood.strays is None else likelihood.strays
    if objective.loss.power != 2 or objective.graph or objective.rows.sigma is not None:
        return None, 1.0
    fitted, left_out = problem.sums(leaders).swapaxes(0, 1)
    seen, factors = likelihood.residuals(fitted), likelihood.rescaling(fitted)
    options = [_listing(own) for own in np.nan_to_num(likelihood.residuals(left_out) * factors)]
    first = int(np.argmin(scores + [length for length, _ in options]))
    if not (variances := options[first][1]).max() > 1:
        return None, 1.0
    squares, shown = ((seen * factors)[first:] ** 2).sum(axis=1), _shown(seen[first], seen[first:])
    claimed = len(variances) * np.log(squares[0] / squares)
    best = int(np.argmin(scores[first:] + np.maximum(claimed - shown, 0)))
    return (None, min(shown[best] / claimed[best], 1.0)) if best else (known * variances, 1.0)


def _listing(residuals: np.ndarray) -> tuple[float, np.ndarray]:
    """What a list of exceptions adds to the score, and the variances that it gives."""
    variances, price = stray_variances(residuals)
    gain = len(residuals) * np.log((residuals**2 / variances).sum() / (residuals @ residuals))
    return gain + np.log(variances).sum() + price, variances


def _shown(shorter: np.ndarray, longer: np.ndarray) -> np.ndarray:
    """From the residuals of both: the longer model's gain in chi-squared, by the scatter of what
    each row says for it. So k rows show at most k, however far out they lie."""
    says = shorter * (shorter - longer)
    return np.nan_to_num(says.sum(axis=1).clip(0) ** 2 / (says**2).sum(axis=1))
