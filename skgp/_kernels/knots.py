"""For a factor and a feature, the cut at which a step or a hinge explains most of a residual."""

import numpy as np

from .jit import kernel

# Of the rows below the cut: all of them, or in proportion to their distance from it.
STEP, HINGE, N_KINDS = range(3)


@kernel
def best_cuts(
    factors: np.ndarray,
    residuals: np.ndarray,
    orders: np.ndarray,
    values: np.ndarray,
    pairs: np.ndarray,
    least_rows: int,
    gains: np.ndarray,
    cuts: np.ndarray,
) -> None:
    """Each pair is a row of ``factors`` and a row of ``orders``, which sorts into ``values``.

    Factors and residuals are weighted, and a factor has length 1. A gain is the fall in the
    squared error, with the factor itself fitted too. A cut is the number of rows below it.
    """
    n = len(residuals)
    whole = 0.0
    n_active = 0
    for pair in range(len(pairs)):
        factor = factors[pairs[pair, 0]]
        order = orders[pairs[pair, 1]]
        x = values[pairs[pair, 1]]
        if not pair or pairs[pair, 0] != pairs[pair - 1, 0]:
            whole = 0.0
            n_active = 0
            for row in range(n):
                whole += factor[row] * residuals[row]
                n_active += factor[row] != 0
        # Sums over the rows below the cut: of f r and f f, times powers of the distance to it.
        pull = mass = far_pull = far_mass = farther_mass = 0.0
        n_below = 0
        best_step = 0.0
        best_hinge = 0.0
        for cut in range(1, n):
            f = factor[np.uint64(order[cut - 1])]
            r = residuals[np.uint64(order[cut - 1])]
            pull = pull + f * r
            mass = mass + f * f
            n_below = n_below + (f != 0)
            gap = x[cut] - x[cut - 1]
            if gap == 0:
                continue
            farther_mass += gap * (2 * far_mass + gap * mass)
            far_pull = far_pull + gap * pull
            far_mass = far_mass + gap * mass
            if n_below < least_rows or n_active - n_below < least_rows:
                continue
            step = pull - whole * mass
            hinge = far_pull - whole * far_mass
            spread = mass * (1 - mass) + 1e-12
            if step * step > best_step * spread and spread > 0:
                best_step = step * step / spread
                cuts[pair, STEP] = cut
            spread = farther_mass * (1 + 1e-12) - far_mass * far_mass
            if hinge * hinge > best_hinge * spread and spread > 0:
                best_hinge = hinge * hinge / spread
                cuts[pair, HINGE] = cut
        gains[pair, STEP] = best_step
        gains[pair, HINGE] = best_hinge
