"""Which kinds of noise a search may consider, given the loss and the rows."""

import numpy as np

from ..._engine.rows import Rows
from ..._losses import LINKED_LOSSES, LossFunction


def noise_kind(noise: str, loss: str | LossFunction, weighted_fitness: bool, rows: Rows) -> str:
    if loss in list(LINKED_LOSSES) and (noise != "auto" or rows.sigma is not None):
        remedy = 'Leave noise="auto"' if noise != "auto" else "Leave sigma out"
        raise ValueError(f'loss="{loss}" says how the noise varies. {remedy}.')
    obstacles = {
        "a fit without sigma, which already says how the noise varies": rows.sigma is not None,
        'loss="rmse" and no weighted_fitness': loss != "rmse" or weighted_fitness,
        'a target without zeros; try noise="power"': noise == "relative" and not rows.y.all(),
    }
    obstacle = next((need for need, is_lacking in obstacles.items() if is_lacking), None)
    if noise in ("relative", "power") and obstacle:
        raise ValueError(f'noise="{noise}" needs {obstacle}.')
    return noise if np.ptp(rows.limits) and not obstacle else "constant"
