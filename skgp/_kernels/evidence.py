"""The score that ranks models: a description length, or minus twice the log of their evidence.

With n rows, k parameters of which f are fitted, a mean squared error E, its leave-one-out growth g
and the wildness w, ``docs/architecture.md`` derives

    score = level + law + discount * min(ramp * reading, approximation - law + reading)
    law = misfit(E * sqrt(g) * n/(n - k) * (1 + w')) + (f - 1) * log(precision) + 2 * nats as a law
          + ramp * unearned
    approximation = misfit(E * g * (1 + w)) + 2 * (entry fee + nats as an approximation) + unearned
    reading = n * log(1 + the share of the error that a reader would pay)
    unearned = n * log(1 + what terms explain by one or two rows / E)

The code for laws is Hansen and Yu's gMDL, from "Model Selection and the Principle of Minimum
Description Length".
"""

from math import inf, isfinite, log, log1p, log10, sqrt
from typing import NamedTuple

import numpy as np

from .jit import inlined, kernel
from .pricing import AS_APPROXIMATION, AS_LAW, DIMENSIONAL, FITTED, PARAMETERS, READING
from .prior import PRIOR
from .regression import BULK, EXCESS, LEAD, LEFT_OUT, TRAINING, UNEARNED

# Rows beyond the parameters, for a formula to be considered; and distinct ones, to be called exact.
SPARE_ROWS = 2
SPARE_IF_EXACT = 3


class Facts(NamedTuple):
    """What the score knows of the data. Errors are mean squares, in the rows' unit."""

    # The observations, and their replicate groups.
    n_rows: float
    n_groups: float
    # The effective sample size under autocorrelation, as a share of the rows.
    effective_share: float
    # The error of the best constant, and that constant's square.
    variance: float
    level: float
    # The most that a feature's mean square exceeds its variance. A line in it needs as large an
    # intercept.
    remoteness: float
    # The best constant's error without the weights of the noise, which would shrink it to that of
    # the smallest rows.
    extent: float
    # Where only rounding is left; and where the target's own last digit makes a hit cheap.
    floor: float
    resolution: float
    # The error within replicate groups; that which error bars imply; and that which no formula
    # gets credit for shrinking.
    pure_error: float
    known_variance: float
    extra_variance: float
    # From 0 to 1, how far a term can be asked to rest on more than two rows.
    rows_to_spare: float = 0.0


@inlined
def _between(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inlined
def _misfit(facts: Facts, error: float, inflation: float, k: float) -> float:
    """``n * log(error * inflation)``: the Gaussian deviance, with the variance profiled out."""
    n = facts.n_rows
    m = facts.n_groups
    whole = error * inflation + facts.extra_variance
    if facts.known_variance:
        # Chi-squared, but only while the error bars can be believed.
        ratio = whole / facts.known_variance
        return facts.effective_share * n * (ratio if ratio < 1 else 1 + log(ratio))
    misfit = n * log(whole)
    if n > m > k:
        # A random effect of the replicate groups. Then only their means test the formula.
        within = max(facts.pure_error * n / (n - m), facts.resolution)
        lack_of_fit = (error - facts.pure_error) * inflation + facts.extra_variance
        between = lack_of_fit * (n - k) / (m - k)
        if between > within:
            apart = m * log(between) + (n - m) * log(within) + 2 * PRIOR.shared_error
            misfit = min(misfit, apart)
    return facts.effective_share * misfit


@kernel
def score_models(
    facts: Facts,
    errors: np.ndarray,
    costs: np.ndarray,
    has_intercept: np.ndarray,
    scores: np.ndarray,
    are_laws: np.ndarray,
) -> None:
    """``are_laws`` gets whether the code for laws is the shorter."""
    n = facts.n_rows
    variance = facts.variance
    n_effective = facts.n_groups * facts.effective_share
    enough = (n_effective - PRIOR.few_rows) / (PRIOR.many_rows - PRIOR.few_rows)
    for model in range(len(scores)):
        error = errors[model]
        cost = costs[model]
        k = cost[PARAMETERS]
        n_fitted = cost[FITTED]
        scores[model] = inf
        are_laws[model] = True
        is_exact = error[LEFT_OUT] <= facts.floor
        is_tested = n - k >= (1 if is_exact else SPARE_ROWS) and k <= facts.n_groups
        is_sound = isfinite(error[TRAINING] + error[LEFT_OUT] + error[BULK] + error[LEAD])
        is_constant = cost[AS_APPROXIMATION] == 0
        if not (is_sound and (is_tested or is_constant)):
            continue
        training = max(error[TRAINING], facts.resolution)
        growth = max(error[LEFT_OUT], facts.resolution) / training
        unexplained = training / variance
        inflation = sqrt(growth) * n / max(n - k, 0.5)
        wildness = 0.0 if is_exact else PRIOR.wildness * error[EXCESS] / facts.extent / sqrt(n)
        wildness = wildness if wildness < 1 else 1.0

        # The variance against which a number is measured, of a row or else of a replicate group.
        noise = (training - facts.pure_error) * n / max(facts.n_groups - k, 1.0)
        noise = max(training, noise) * sqrt(growth) + facts.extra_variance
        noise = max(noise, facts.known_variance) / facts.effective_share
        # One number sets the level, under either code. Each other costs the log of the F ratio.
        level = log1p(n * facts.level / noise + n * variance / noise)
        if n_fitted > 0 and not has_intercept[model]:
            level += 2 * PRIOR.weak_origin * _between(4 * unexplained - 1, 0.0, 1.0)
        f_ratio = n * max(variance - training, 0.0) / max(n_fitted - 1, 1.0) / noise
        digits = (n_fitted - 1) * log(max(f_ratio, PRIOR.least_precision))
        # Terms that cancel each other need digits beyond the rest's.
        cancelling = (error[BULK] + error[LEAD] / facts.remoteness) / (4 * (variance + facts.level))
        digits += log(max(cancelling, 1.0))
        # A close law is free to leave the target's range.
        doubt = 1 + wildness * min(unexplained / PRIOR.loose_fit, 1.0)
        nats = cost[AS_LAW] + PRIOR.dimension * (cost[DIMENSIONAL] + 2 * min(cost[DIMENSIONAL], 1))
        nats += PRIOR.no_relation * is_constant
        length = _misfit(facts, training, inflation * doubt, k) + digits + 2 * nats

        # A close law may look as it likes.
        ramp = (unexplained - PRIOR.near_a_law) / (PRIOR.loose_fit - PRIOR.near_a_law)
        ramp = _between(ramp, 0.0, 1.0)
        unearned = facts.effective_share * n * log1p(error[UNEARNED] / training)
        length += ramp * facts.rows_to_spare * unearned

        if enough > 0:
            # Rows count for more where the signal is stronger than the noise.
            discount = enough * _between(1 / unexplained - 1, 1.0, PRIOR.strong_signal)
            decades = _between(-log10(unexplained), 0.0, PRIOR.max_decades)
            nats = PRIOR.entry_fee + PRIOR.fee_per_decade * decades + cost[AS_APPROXIMATION]
            excess = max(cancelling / PRIOR.free_cancelling, 1.0)
            nats += log(excess)
            misfit = _misfit(facts, training, growth * (1 + wildness), k) + unearned
            saved = length - misfit - 2 * nats
            share = cost[READING] + PRIOR.involved * log10(excess)
            # In a weak fit the shares are of what it explains.
            share *= _between(1 / unexplained - 1, 0.0, 1.0)
            reading = facts.effective_share * n * log1p(share)
            length += min(discount, 1.0) * min(ramp * reading, reading - saved)
            are_laws[model] = is_exact or not saved > 0
        if isfinite(level + length):
            scores[model] = level + length
