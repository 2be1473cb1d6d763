"""How the fit worsens as one value is moved and the others follow it."""

import numpy as np

from .fitting import Fit

# A profile is followed until the root of the rise reaches this, in steps of about so much.
_TOP = 3.5
_STRIDE = 1.2
_MAX_STRIDES = 12


def profiles(fit: Fit, indices: np.ndarray, n_spare: int) -> list[list[np.ndarray]]:
    """For each value and each side, a row of roots of the rise and a row of distances.

    A root is scaled as Student's t. See Bates and Watts, Nonlinear Regression Analysis and Its
    Applications. A side that levels off or cannot be followed ends in an infinite distance.
    """
    shooting = fit.shooting
    factor = fit.spread.factor
    which = np.repeat(indices, 2)
    signs = np.tile([-1.0, 1.0], len(indices))
    is_fixed = np.arange(len(fit.trial)) == which[:, None]
    errors = np.linalg.norm(factor[which], axis=1)
    steps = _STRIDE * (signs / errors)[:, None] * (factor[which] @ factor.T)
    trials = np.tile(fit.trial, (len(which), 1))
    roots = np.zeros(len(which))
    traces = [[(0.0, 0.0)] for _ in which]
    for _ in range(_MAX_STRIDES):
        going = np.flatnonzero(roots < _TOP)
        if not len(going):
            break
        moved = shooting.improved(trials[going] + steps[going], 12, 1e-3 / n_spare, is_fixed[going])
        rises = shooting.errors(moved) - fit.error
        rises *= 1.0 if shooting.runs.is_noise_known else n_spare / fit.error
        for side, trial, root in zip(going, moved, np.sqrt(np.maximum(rises, 0)), strict=True):
            climb = root - roots[side]
            if not climb < 2.5 * _STRIDE:
                steps[side] /= 3
                continue
            steps[side] = (trial - trials[side]) * _STRIDE / max(climb, _STRIDE / 4)
            trials[side] = trial
            if climb > 1e-3:
                roots[side] = root
                traces[side].append((root, abs(trial - fit.trial)[which[side]]))
    for side in np.flatnonzero(roots < _TOP):
        traces[side].append((_TOP, np.inf))
    return [[np.array(trace).T for trace in traces[j : j + 2]] for j in range(0, len(which), 2)]
