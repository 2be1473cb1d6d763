"""Hold it against a formula if it would explode on a new row much like the old ones.

On a heavy-tailed table, a steep term can gain by meeting two or three outlying rows. It is tame on
every row that it has seen, and gives itself away only where their values meet in another way.
"""

import numpy as np

from ...._engine.rows import Rows
from ...._engine.trees import Trees
from ...._kernels.prior import PRIOR
from ..archive import Archive
from ..probes import crossed_rows, tame_band

_AT_ONCE = 8


def without_runaways(archive: Archive, reach: float) -> Archive:
    """With a charge on each member that could come within ``reach`` of the best."""
    problem = archive.problem
    results = archive.results
    objective = problem.likelihood.objective
    scores = results.score.copy()
    # A close law is free to leave the target's range.
    doubts = np.where(results.is_law, np.minimum(results.unexplained / PRIOR.loose_fit, 1), 1)
    if archive.is_exact or objective.limits or not objective.rows.spread:
        return archive
    trial = Rows(X := crossed_rows(objective.rows.X, problem.points.probes), np.zeros(len(X)))
    order = scores.argsort(kind="stable")[: np.isfinite(scores).sum()]
    lowest = np.inf
    for some in np.split(order, range(_AT_ONCE, len(order), _AT_ONCE)):
        if not scores[some].min(initial=np.inf) < lowest + reach:
            break
        trees = Trees.pack([archive.model(index).tree for index in some])
        outputs = problem.engine.unguarded.outputs(trees, trial)
        beyond = (outputs - outputs.clip(*tame_band(objective.rows))) / objective.rows.spread
        excess = np.nan_to_num(np.square(beyond).mean(axis=1), nan=np.finfo(float).max)
        scores[some] += doubts[some] * np.log1p(excess / PRIOR.runaway)
        lowest = min(lowest, scores[some].min())
    return archive.rescored(scores)
