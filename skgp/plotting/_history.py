"""Plots of the columns of ``history_``."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from skgp.plotting._axes import add_legend, axes_or_new, label_axes
from skgp.plotting._runs import History, check_columns, histories_by_name, quartiles


class HistoryDisplay:
    """A column of ``history_`` along the run, with a line for each method.

    Several runs of a method are drawn as their median, in a band between their quartiles.

    Parameters
    ----------
    histories : dict of str to list of dict
        For each method, the ``history_`` of each of its runs.
    y : str, default="best_loss"
        The column to draw.
    x : str, default="generation"
        The column to draw it against: "generation", "evaluations" or "seconds".

    Attributes
    ----------
    lines_ : dict of str to Line2D
        Each method's median.
    bands_ : dict of str to PolyCollection
        The quartiles of each method that has several runs.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from skgp.plotting import HistoryDisplay
    >>> runs = [{"generation": [0, 1], "best_loss": [9, loss]} for loss in (2, 3, 7)]
    >>> HistoryDisplay({"gp": runs}).plot().lines_["gp"].get_ydata().tolist()
    [9.0, 3.0]
    """

    def __init__(
        self,
        histories: Mapping[str, Sequence[History]],
        *,
        y: str = "best_loss",
        x: str = "generation",
    ) -> None:
        self.histories = histories
        self.y = y
        self.x = x

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        y: str = "best_loss",
        x: str = "generation",
        ax: Any = None,
        **line_kw: Any,
    ) -> Self:
        """Draw the history of fitted estimators.

        Parameters
        ----------
        estimator : estimator, list or dict
            A fitted skgp estimator, a list of runs of one method, or a dict of either by name.
            Each may be inside a pipeline, a target transformer or a search.
        y, x : str
            The columns, as for the class.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        **line_kw
            Passed to ``Axes.plot``.

        Returns
        -------
        HistoryDisplay
        """
        return cls(histories_by_name(estimator, cls.__name__), y=y, x=x).plot(ax, **line_kw)

    def plot(self, ax: Any = None, **line_kw: Any) -> Self:
        """Draw on `ax`, or in a new figure. `line_kw` is passed to ``Axes.plot``."""
        check_columns(self.histories, self.x, self.y)
        curves = {name: quartiles(runs, self.x, self.y) for name, runs in self.histories.items()}
        ax = axes_or_new(ax)
        self.lines_, self.bands_ = {}, {}
        for name, (grid, (lower, median, upper)) in curves.items():
            style = {"label": name, "marker": "o" if len(grid) == 1 else None, **line_kw}
            (self.lines_[name],) = ax.plot(grid, median, **style)
            if len(self.histories[name]) > 1:
                colour = self.lines_[name].get_color()
                self.bands_[name] = ax.fill_between(grid, lower, upper, fc=colour, alpha=0.2)
        label_axes(ax, self.x, self.y)
        if self.x == "generation":
            ax.locator_params(axis="x", integer=True)
        add_legend(ax, [line for name, line in self.lines_.items() if name])
        self.ax_, self.figure_ = ax, ax.figure
        return self


class LossSizeDisplay:
    """The path of each method through mean size and loss, with a dot at its end.

    A path that runs to the right without falling is bloat. Several runs of a method are drawn
    as their medians at each generation.

    Parameters
    ----------
    histories : dict of str to list of dict
        For each method, the ``history_`` of each of its runs.
    y : str, default="best_loss"
        The column that holds the loss, such as "validation_loss".

    Attributes
    ----------
    lines_ : dict of str to Line2D
        Each method's path.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from skgp.plotting import LossSizeDisplay
    >>> run = {"generation": [0, 1], "mean_size": [10, 25], "best_loss": [9, 2]}
    >>> LossSizeDisplay({"gp": [run]}).plot().lines_["gp"].get_xydata().tolist()
    [[10.0, 9.0], [25.0, 2.0]]
    """

    def __init__(self, histories: Mapping[str, Sequence[History]], *, y: str = "best_loss") -> None:
        self.histories = histories
        self.y = y

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, y: str = "best_loss", ax: Any = None, **line_kw: Any
    ) -> Self:
        """Draw the paths of fitted estimators.

        Parameters
        ----------
        estimator : estimator, list or dict
            A fitted skgp estimator, a list of runs of one method, or a dict of either by name.
            Each may be inside a pipeline, a target transformer or a search.
        y : str, default="best_loss"
            The column that holds the loss.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        **line_kw
            Passed to ``Axes.plot``.

        Returns
        -------
        LossSizeDisplay
        """
        return cls(histories_by_name(estimator, cls.__name__), y=y).plot(ax, **line_kw)

    def plot(self, ax: Any = None, **line_kw: Any) -> Self:
        """Draw on `ax`, or in a new figure. `line_kw` is passed to ``Axes.plot``."""
        check_columns(self.histories, "generation", "mean_size", self.y)
        ax = axes_or_new(ax)
        self.lines_ = {}
        for name, runs in self.histories.items():
            _, (_, size, _) = quartiles(runs, "generation", "mean_size")
            _, (_, loss, _) = quartiles(runs, "generation", self.y)
            style = {"label": name, "marker": "o", "markevery": [-1], **line_kw}
            (self.lines_[name],) = ax.plot(size, loss, **style)
        label_axes(ax, "mean_size", self.y)
        add_legend(ax, [line for name, line in self.lines_.items() if name])
        self.ax_, self.figure_ = ax, ax.figure
        return self
