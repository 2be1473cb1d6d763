"""Which variance functions a search may consider, given the loss and the rows."""

import numpy as np

from ..._losses import LINKED_LOSSES, LossFunction
from ..inputs.data import Split


def noise_kind(noise: str, loss: str | LossFunction, weighted_fitness: bool, split: Split) -> str:
    """What ``check_combination`` refuses does not come here."""
    rows = split.training
    if loss in list(LINKED_LOSSES) and noise != "auto":
        raise ValueError(f'loss="{loss}" says how the noise varies. Leave noise="auto".')
    is_censored = split.censoring is not None
    obstacles = {
        'loss="rmse" and no weighted_fitness': loss != "rmse" or weighted_fitness,
        'a target without zeros; try noise="power"': noise == "relative" and not rows.y.all(),
        'a search without censored rows; try noise="lognormal" or "auto"': is_censored,
    }
    obstacle = next((need for need, is_lacking in obstacles.items() if is_lacking), None)
    if noise in ("relative", "power") and obstacle:
        raise ValueError(f'noise="{noise}" needs {obstacle}.')
    is_known = noise == "lognormal" or rows.sigma is not None
    return noise if np.ptp(rows.limits) and not (obstacle or is_known) else "constant"
