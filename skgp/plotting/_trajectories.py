"""Measured states, with the fitted trajectories and their forecast."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skgp._estimators.dynamics import forecast, measurements
from skgp._estimators.dynamics.regressor import DynamicsRegressor
from skgp.plotting._axes import add_legend, axes_or_new, label_axes

_N_TIMES = 400


class TrajectoryDisplay:
    """The data of a :class:`~skgp.DynamicsRegressor`, its trajectories and its forecast.

    A trajectory is solid as far as the model was fitted, and dashed beyond.

    Parameters
    ----------
    runs : list of dict
        For each run: ``times`` and ``values`` of the data; ``grid``, ``curves`` and ``widths`` of
        the trajectories and their bands; and ``end``, the last time of ``fit``.
    state_names : sequence of str
        The columns of ``values`` and ``curves``.
    time_name : str
        The label of the horizontal axis.

    Attributes
    ----------
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    lines_ : list of matplotlib Line2D
        The fitted trajectories, state after state within each run.

    Examples
    --------
    >>> from skgp import DynamicsRegressor
    >>> from skgp.plotting import TrajectoryDisplay
    >>> t, y = [[0], [1], [2], [3], [4]], [10.1, 5.9, 3.8, 2.2, 1.3]
    >>> model = DynamicsRegressor(equations={"y0": "-k*y0"}, random_state=0).fit(t, y)
    >>> display = TrajectoryDisplay.from_estimator(model, t, y, until=8)
    """

    def __init__(
        self, *, runs: list[dict[str, Any]], state_names: Sequence[str], time_name: str
    ) -> None:
        self.runs = runs
        self.state_names = state_names
        self.time_name = time_name

    @classmethod
    def from_estimator(
        cls,
        estimator: DynamicsRegressor,
        X: ArrayLike,
        y: ArrayLike,
        *,
        until: float | None = None,
        coverage: float = 0.9,
        ax: Any = None,
    ) -> Self:
        """Draw the measured states.

        Parameters
        ----------
        estimator : DynamicsRegressor
            Fitted.
        X, y : array-like
            The rows to show, which may go beyond those of ``fit``.
        until : float, default=None
            The time to forecast to. Inputs keep their last values.
        coverage : float, default=0.9
            That of the band around each trajectory.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        TrajectoryDisplay
        """
        record = estimator._record()
        layout = measurements.ColumnRoles(**record["layout"])
        n = record["n_measured"]
        table = measurements.table_of(estimator, X, reset=False)
        run_of, inputs = measurements.runs_and_inputs(table, layout)
        values = measurements.like_fitted(y, table.n_rows, record["states"][:n])
        reach = estimator._quantile(coverage)
        runs = []
        for run, rows in measurements.rows_by_run(run_of).items():
            stored = record["runs"][run]
            course = measurements.by_time(inputs[rows])[0]
            end = stored["end"]["time"]
            times = course[:, -1]
            last = times[-1] if until is None else max(times[-1], until)
            grid = np.linspace(times[0], last, _N_TIMES)
            grid = np.setdiff1d([*grid, np.clip(end, times[0], last)], times)
            between = np.column_stack([*(np.interp(grid, times, x) for x in course.T[:-1]), grid])
            fine = np.vstack([course, between])
            fine = fine[np.argsort(fine[:, -1], kind="stable")]
            grid = fine[:, -1]
            curves, variances = forecast.of_run(record, stored, fine, with_variances=True)
            lines = {
                "grid": grid,
                "curves": curves[:, :n],
                "widths": reach * variances[:, :n] ** 0.5,
            }
            runs.append({"times": inputs[rows, -1], "values": values[rows], "end": end} | lines)
        names = record["states"][:n]
        time = layout.names[layout.time]
        return cls(runs=runs, state_names=names, time_name=time).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw it.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        self
        """
        self.ax_ = ax = axes_or_new(ax)
        self.figure_ = ax.figure
        self.lines_ = []
        for run in self.runs:
            grid = run["grid"]
            is_first = run is self.runs[0]
            past = grid <= run["end"]
            future = grid >= run["end"]
            for j, name in enumerate(self.state_names):
                curve = run["curves"][:, j]
                width = run["widths"][:, j]
                colour = f"C{j}"
                ax.scatter(run["times"], run["values"][:, j], s=12, color=colour)
                ax.fill_between(grid, curve - width, curve + width, color=colour, alpha=0.2, lw=0)
                label = name if is_first else None
                self.lines_ += ax.plot(grid[past], curve[past], color=colour, label=label)
                ax.plot(grid[future], curve[future], color=colour, linestyle="--")
        label_axes(ax, self.time_name, "state")
        add_legend(ax, self.lines_[: len(self.state_names)])
        return self
