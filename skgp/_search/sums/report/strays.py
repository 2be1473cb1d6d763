"""Tell rows that stray from rows that a formula should explain."""

import numpy as np

from ...noise import stray_variances
from ..archive import Archive


def heavy_tail(archive: Archive) -> dict[str, np.ndarray]:
    """What the likelihood needs, by the leader that is best once it may list rows as exceptions.

    Rows that a longer formula foresees are no exceptions, as when most of a target is zero. Then
    there are none, but a gain over that leader counts only as far as many rows show it.
    """
    problem, leaders = archive.problem, archive.models.take(archive.leaders)
    likelihood, scores = problem.likelihood, archive.results.score[archive.leaders]
    objective, known = likelihood.objective, 1.0 if likelihood.strays is None else likelihood.strays
    if objective.loss.power != 2 or objective.graph or objective.rows.sigma is not None:
        return {}
    fitted, left_out = problem.sums(leaders).swapaxes(0, 1)
    factors = likelihood.rescaling(fitted)
    # The score tells no smaller errors apart, so beside them a stray would have no say at all.
    least = np.sqrt(likelihood.facts.resolution / len(problem.rows))
    sizes = np.hypot(np.nan_to_num(likelihood.residuals(left_out) * factors), least)
    options = [_listing(own) for own in sizes]
    first = int(np.argmin(scores + [length for length, _ in options]))
    if not (variances := options[first][1]).max() > 1:
        return {}
    if (scores[first:] + likelihood.overstatement(fitted[first], fitted[first:])).argmin():
        return {"baseline": fitted[first]}
    return {"strays": known * variances}


def _listing(residuals: np.ndarray) -> tuple[float, np.ndarray]:
    """What a list of exceptions adds to the score, and the variances that it gives."""
    variances, price = stray_variances(residuals)
    gain = len(residuals) * np.log((residuals**2 / variances).sum() / (residuals @ residuals))
    return gain + np.log(variances).sum() + price, variances
