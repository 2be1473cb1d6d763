"""Which rows are outliers, by the leaders of an archive."""

from dataclasses import replace

import numpy as np

from ...._inference.noise.model import NoiseModel
from ...._inference.noise.outliers import Outliers, find_outliers, listing_prices
from ...._inference.noise.variance import VarianceFunction
from ...._kernels.prior import PRIOR
from ..archive import RULED_OUT, Archive
from ..likelihood import Likelihood
from ..models import Models
from ..problem import Problem
from .leverage import sets_its_own_prediction

_RETUNING_STEPS = 8


def with_outliers_set_aside(archive: Archive) -> Archive:
    """With less weight on any that its leaders show. Those that it knows are measured again."""
    noise = _noise_with_outliers(archive)
    if noise is archive.problem.noise:
        return archive
    problem = archive.problem.under(noise=noise)
    models = archive.models
    if noise.outliers is not None:  # They have pulled on the inner constants too.
        retuned = problem.tuned(models.take(archive.leaders), _RETUNING_STEPS)
        models = Models.concatenate([models, retuned])
    return Archive(problem, models)


def with_even_noise_if_likelier(archive: Archive) -> Archive:
    """Outliers among the large values look like noise that grows with the prediction."""
    problem = archive.problem
    if not problem.noise.variance.power:
        return archive
    noise = replace(problem.noise, variance=VarianceFunction())
    even = Archive(problem.under(noise=noise), archive.models.take(archive.leaders))
    if (even := with_outliers_set_aside(even)).problem.noise.outliers is None:
        return archive
    uneven = with_outliers_set_aside(archive)
    # Once more, now that the leaders are free of their pull.
    if _length(with_outliers_set_aside(uneven)) <= _length(with_outliers_set_aside(even)):
        return archive
    return Archive(problem.under(noise=noise), archive.models)


def _length(archive: Archive) -> float:
    """The best score, with what it takes to compare it with one under other weights."""
    rows = archive.problem.rows
    noise = archive.problem.noise
    n = len(rows)
    n_listed = len(noise.outliers.rows) if noise.outliers else 0
    weighting = 2 * n * np.log(rows.unit) - np.log(rows.weights).sum()
    prices = noise.variance.penalty(n) + listing_prices(n, n_listed)[-1]
    return float(archive.results.score.min() + weighting + prices)


def where_exact(archive: Archive) -> Archive | None:
    """Its best formula on the rows that are no outliers, if it is exact there and no constant."""
    problem = archive.problem
    outliers = problem.noise.outliers
    objective = problem.likelihood.objective
    skeleton = archive.models[archive.best]
    # A template's problem cannot be derived for other rows.
    is_sum = objective.loss.is_squares and type(problem) is Problem
    if outliers is None or not (is_sum and archive.unexplained < PRIOR.near_a_law):
        return None
    rows = objective.rows.take(np.delete(np.arange(len(objective.rows)), outliers.rows))
    clean = problem.derived(rows, problem.rules)
    found = Archive(clean, clean.with_tuned([skeleton], _RETUNING_STEPS))
    return found if found.is_exact and np.ptp(rows.y) > 0 else None


def _noise_with_outliers(archive: Archive) -> NoiseModel:
    """By the leader that is best once it may list rows as outliers.

    Rows that a longer formula foresees are no outliers, as when most of a target is zero. Then
    there are none, but a gain over that leader counts only as far as many rows show it.
    """
    problem = archive.problem
    likelihood = problem.likelihood
    noise = problem.noise
    objective = likelihood.objective
    if objective.loss.power != 2 or objective.graph or objective.rows.sigma is not None:
        return noise
    fitted, left_out = problem.sums(archive.models.take(archive.leaders)).swapaxes(0, 1)
    if noise.outliers is not None:
        # They were measured against a formula that they had pulled, and so seemed closer.
        unweighted = replace(likelihood, noise=replace(noise, outliers=None))
        (sizes,) = _residual_sizes(unweighted, fitted[-1:], left_out[-1:])
        return replace(noise, outliers=find_outliers(sizes)[0])
    by_leader = _residual_sizes(likelihood, fitted, left_out)
    scores = archive.results.score[archive.leaders] + _unforeseen(archive, by_leader)
    options = [_listing(sizes) for sizes in by_leader]
    listed = scores + [change for change, _ in options]
    first = int(listed.argmin())
    outliers = options[first][1]
    if not outliers.distances.max(initial=1.0) > 1:
        return noise
    unshown = likelihood.overstatement(fitted[first], fitted[first:])
    # A longer formula that does as well with the list has no other account of those rows.
    if listed[first + (scores[first:] + unshown).argmin()] > listed[first] + RULED_OUT:
        return replace(noise, baseline=fitted[first])
    return replace(noise, outliers=outliers)


def _unforeseen(archive: Archive, by_leader: np.ndarray) -> np.ndarray:
    """A row that sets its own prediction gets the residual of the first leader, the simplest.

    Returns what that adds to each score.
    """
    added = np.zeros(len(by_leader))
    if not archive.problem.likelihood.facts.rows_to_spare:
        return added
    for place in range(len(by_leader) - 1, 0, -1):
        sizes = by_leader[place]
        if not (is_alone := sets_its_own_prediction(archive, archive.leaders[place])).any():
            break
        before = sizes @ sizes
        sizes[is_alone] = np.maximum(sizes, by_leader[0])[is_alone]
        added[place] = len(sizes) * np.log(sizes @ sizes / before)
    return added


def _residual_sizes(likelihood: Likelihood, fitted: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """Of each model's leave-one-out residuals, under the variance that it implies."""
    residuals = np.nan_to_num(likelihood.residuals(left_out) * likelihood.rescaling(fitted))
    # The score tells no smaller errors apart, so beside them an outlier would have no say at all.
    return np.hypot(residuals, np.sqrt(likelihood.facts.resolution / residuals.shape[1]))


def _listing(residuals: np.ndarray) -> tuple[float, Outliers]:
    """What it adds to a score to list the outliers, and those."""
    outliers, price = find_outliers(residuals)
    variances = outliers.deviations(len(residuals)) ** 2
    gain = len(residuals) * np.log((residuals**2 / variances).sum() / (residuals @ residuals))
    return gain + np.log(variances).sum() + price, outliers
