"""Which rows stray: a heavy tail, as a list of exceptions that have variances of their own."""

from dataclasses import replace

import numpy as np

from ...noise import stray_variances
from ..archive import RULED_OUT, Archive
from ..likelihood import Likelihood


def heavy_tail(archive: Archive) -> dict[str, np.ndarray]:
    """What the likelihood needs, by the leader that is best once it may list rows as exceptions.

    Rows that a longer formula foresees are no exceptions, as when most of a target is zero. Then
    there are none, but a gain over that leader counts only as far as many rows show it.
    """
    problem = archive.problem
    leaders = archive.models.take(archive.leaders)
    likelihood = problem.likelihood
    scores = archive.results.score[archive.leaders]
    objective = likelihood.objective
    if objective.loss.power != 2 or objective.graph or objective.rows.sigma is not None:
        return {}
    fitted, left_out = problem.sums(leaders).swapaxes(0, 1)
    if likelihood.strays is not None:
        # They were measured against a formula that they had pulled, and so seemed closer.
        sizes = _sizes(replace(likelihood, strays=None), fitted[-1:], left_out[-1:])[0]
        return {"strays": stray_variances(sizes)[0]}
    options = [_listing(own) for own in _sizes(likelihood, fitted, left_out)]
    listed = scores + [length for length, _ in options]
    first = int(listed.argmin())
    if not (variances := options[first][1]).max() > 1:
        return {}
    unshown = likelihood.overstatement(fitted[first], fitted[first:])
    # A longer formula that does as well with the list has no other account of those rows.
    if listed[first + (scores[first:] + unshown).argmin()] > listed[first] + RULED_OUT:
        return {"baseline": fitted[first]}
    return {"strays": variances}


def _sizes(likelihood: Likelihood, fitted: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """Of each model's errors on rows left out, under its own noise."""
    residuals = np.nan_to_num(likelihood.residuals(left_out) * likelihood.rescaling(fitted))
    # The score tells no smaller errors apart, so beside them a stray would have no say at all.
    return np.hypot(residuals, np.sqrt(likelihood.facts.resolution / residuals.shape[1]))


def _listing(residuals: np.ndarray) -> tuple[float, np.ndarray]:
    """What the exceptions add to a score, and the variances."""
    variances, price = stray_variances(residuals)
    gain = len(residuals) * np.log((residuals**2 / variances).sum() / (residuals @ residuals))
    return gain + np.log(variances).sum() + price, variances
