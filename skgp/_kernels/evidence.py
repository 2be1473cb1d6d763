"""The description length that ranks models: minus twice the logarithm of their evidence."""

from math import inf, isfinite, log, log1p, log10, sqrt
from typing import NamedTuple

import numpy as np

from .jit import inlined, kernel
from .pricing import AS_APPROXIMATION, AS_LAW, DIMENSIONAL, FITTED
from .prior import PRIOR
from .regression import BULK, EXCESS, LEAD, LEFT_OUT, TRAINING

# Rows beyond the fitted numbers: for a formula to be considered, and to be called exact.
SPARE_ROWS, SPARE_CELLS_IF_EXACT = 2, 3


class Facts(NamedTuple):
    """What the score knows of the data. Errors are mean squares, in the rows' unit."""

    # The observations, and the cells of those with equal features.
    n_rows: float
    n_cells: float
    # The share of them that does not merely repeat its neighbours.
    share: float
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
    # The error within cells; that which error bars imply; and that which uneven weights hide.
    pure: float
    known: float
    hidden: float


@inlined
def _between(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inlined
def _misfit(facts: Facts, error: float, inflation: float, k: float) -> float:
    """Of a training error that new rows would inflate by so much."""
    n, m = facts.n_rows, facts.n_cells
    whole = error * inflation + facts.hidden
    if facts.known:
        # Chi-squared, but only while the error bars can be believed.
        ratio = whole / facts.known
        return facts.share * n * (ratio if ratio < 1 else 1 + log(ratio))
    misfit = n * log(whole)
    if n > m > k:
        # The cells' means may scatter more than their rows imply. Then only they test the formula.
        within = max(facts.pure * n / (n - m), facts.resolution)
        between = ((error - facts.pure) * inflation + facts.hidden) * (n - k) / (m - k)
        if between > within:
            apart = m * log(between) + (n - m) * log(within) + 2 * PRIOR.shared_error
            misfit = min(misfit, apart)
    return facts.share * misfit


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
    n, variance = facts.n_rows, facts.variance
    discount = (facts.n_cells * facts.share - PRIOR.few_rows) / (PRIOR.many_rows - PRIOR.few_rows)
    for model in range(len(scores)):
        error, cost, k = errors[model], costs[model], costs[model, FITTED]
        is_exact, scores[model], are_laws[model] = error[LEFT_OUT] <= facts.floor, inf, True
        is_tested = n - k >= (1 if is_exact else SPARE_ROWS) and k <= facts.n_cells
        is_sound = isfinite(error[TRAINING] + error[LEFT_OUT] + error[BULK] + error[LEAD])
        is_constant = cost[AS_APPROXIMATION] == 0
        if not (is_sound and (is_tested or is_constant)):
            continue
        training = max(error[TRAINING], facts.resolution)
        growth, unexplained = max(error[LEFT_OUT], facts.resolution) / training, training / variance
        inflation = sqrt(growth) * n / max(n - k, 0.5)
        wildness = 0.0 if is_exact else PRIOR.wildness * error[EXCESS] / facts.extent / sqrt(n)
        wildness = wildness if wildness < 1 else 1.0

        # The noise against which a number is measured, of a row or else of a cell.
        scale = (training - facts.pure) * n / max(facts.n_cells - k, 1.0)
        scale = max(max(training, scale) * sqrt(growth) + facts.hidden, facts.known) / facts.share
        explained = n * max(variance - training, 0.0) / max(k - 1, 1.0)
        # One number sets the level. Terms that cancel each other need digits beyond the rest's.
        first = log1p(n * facts.level / scale + n * variance / scale)
        cancelling = (error[BULK] + error[LEAD] / facts.remoteness) / (4 * (variance + facts.level))
        numbers = (k - 1) * log(max(explained / scale, PRIOR.least_precision))
        numbers += log(max(cancelling, 1.0))
        if k > 0 and not has_intercept[model]:
            first += 2 * PRIOR.weak_origin * _between(4 * unexplained - 1, 0.0, 1.0)
        # A law is free to leave the target's range.
        doubt = 1 + wildness * min(unexplained / PRIOR.loose_fit, 1.0)
        nats = cost[AS_LAW] + PRIOR.dimension * (cost[DIMENSIONAL] + 2 * min(cost[DIMENSIONAL], 1))
        nats += PRIOR.no_relation * is_constant
        length = _misfit(facts, training, inflation * doubt, k) + numbers + 2 * nats

        if discount > 0:
            decades = _between(-log10(unexplained), 0.0, PRIOR.max_decades)
            nats = PRIOR.entry_fee + PRIOR.fee_per_decade * decades + cost[AS_APPROXIMATION]
            nats += log(max(cancelling / PRIOR.free_cancelling, 1.0))
            saved = length - _misfit(facts, training, growth * (1 + wildness), k) - 2 * nats
            length -= min(discount, 1.0) * max(saved, 0.0)
            are_laws[model] = is_exact or not saved > 0
        if isfinite(first + length):
            scores[model] = first + length
