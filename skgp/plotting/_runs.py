"""The histories of several runs, brought onto one grid."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skgp.scorers._wrappers import unwrap

Floats = NDArray[np.float64]
History = Mapping[str, Any]

_MOST_POINTS = 2000


def histories_by_name(estimators: Any, user: str) -> dict[str, list[History]]:
    """Read one estimator, a list of runs of one method, or a dict of either by name."""
    named = estimators if isinstance(estimators, Mapping) else {"": estimators}
    histories = {}
    for name, runs in named.items():
        runs = runs if isinstance(runs, list | tuple) else [runs]
        histories[str(name)] = [unwrap(run, user).estimator.history_ for run in runs]
    return histories


def check_columns(histories: Mapping[str, Sequence[History]], *columns: str) -> None:
    if not histories or not all(len(runs) for runs in histories.values()):
        raise ValueError("There is no run to plot.")
    for runs in histories.values():
        for history in runs:
            for column in columns:
                if column not in history:
                    raise ValueError(
                        f"The history has no column {column!r}, only {list(history)}. To record a "
                        "measure, put its callback in the estimator's callbacks."
                    )


def quartiles(runs: Sequence[History], x: str, y: str) -> tuple[Floats, Floats]:
    """A grid of x, and the lower quartile, median and upper quartile of the finite y on it.

    A run keeps a value until its next record. So one that ends early still counts, and the
    median does not drift towards the runs that last.
    """
    positions = [np.asarray(run[x], dtype=np.float64) for run in runs]
    if not all(np.all(np.diff(position) >= 0) for position in positions):
        raise ValueError(f"x must be a column that never falls, such as 'evaluations', got {x!r}.")
    grid = np.unique(np.concatenate(positions))
    grid = grid[grid >= max(position[0] for position in positions)]
    n_points = max(_MOST_POINTS, *map(len, positions))
    if len(grid) > n_points:
        grid = grid[np.linspace(0, len(grid) - 1, n_points).astype(int)]
    values = np.array(
        [
            np.asarray(run[y], dtype=np.float64)[position.searchsorted(grid, side="right") - 1]
            for run, position in zip(runs, positions, strict=True)
        ]
    )
    values[~np.isfinite(values)] = np.nan
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice")  # it becomes a gap in the line
        return grid, np.nanquantile(values, [0.25, 0.5, 0.75], axis=0)
