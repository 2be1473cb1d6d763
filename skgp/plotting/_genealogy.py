"""The plot of ``genealogy_``."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from skgp._optional import require
from skgp.plotting._axes import add_legend, label_axes
from skgp.scorers._wrappers import unwrap


class GenealogyDisplay:
    """The ancestry of an individual, and each operator's share of the run's improvements.

    An improvement is a child with a lower loss than its parent, and than its donor if it has one.

    Parameters
    ----------
    genealogy : dict of ndarray
        An estimator's ``genealogy_``.
    individual : int, default=None
        A row of it. By default, the first with the lowest loss.

    Attributes
    ----------
    lineage_ : ndarray of int
        The rows from a founder to the individual, each the parent of the next.
    ancestors_ : ndarray of int
        The rows of the individual and of all its ancestors, through donors too.
    shares_ : dict of str to float
        Each operator's share of the improvements.
    axes_ : ndarray of two matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import StandardGPRegressor
    >>> from skgp.plotting import GenealogyDisplay
    >>> model = StandardGPRegressor(genealogy=True, generations=5, random_state=0)
    >>> list(GenealogyDisplay.from_estimator(model.fit(*load_diabetes(return_X_y=True))).shares_)
    ['subtree_crossover', 'subtree_mutation']
    """

    def __init__(
        self, genealogy: Mapping[str, np.ndarray], *, individual: int | None = None
    ) -> None:
        self.genealogy = genealogy
        self.individual = individual

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, individual: int | None = None, ax: Sequence[Any] | None = None
    ) -> Self:
        """Draw the genealogy of a fitted estimator.

        Parameters
        ----------
        estimator : estimator
            A population method fitted with ``genealogy=True``, or a pipeline, target transformer
            or search that holds one.
        individual : int, default=None
            A row of ``genealogy_``. By default, the first with the lowest loss.
        ax : pair of matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        GenealogyDisplay
        """
        gp = unwrap(estimator, cls.__name__, None, None)[0]
        if not hasattr(gp, "genealogy_"):
            raise ValueError(
                f"{cls.__name__} needs a population method fitted with genealogy=True."
            )
        return cls(gp.genealogy_, individual=individual).plot(ax)

    def plot(self, ax: Sequence[Any] | None = None) -> Self:
        """Draw on the two axes in `ax`, or in a new figure."""
        if ax is None:
            _, ax = require("matplotlib.pyplot", "plot").subplots(
                1, 2, figsize=(11, 4.2), width_ratios=(2, 1), layout="constrained"
            )
        if np.shape(ax) != (2,):
            raise ValueError(f"`ax` must be two axes, but has the shape {np.shape(ax)}.")
        table = self.genealogy
        rows = range(len(table["loss"]))
        last = rows[table["loss"].argmin() if self.individual is None else self.individual]
        self.lineage_ = np.flatnonzero(_ancestry(last, table["parent"]))
        self.ancestors_ = np.flatnonzero(_ancestry(last, table["parent"], table["donor"]))
        names = np.unique(table["operator"][table["parent"] >= 0]).tolist()
        colours = {name: f"C{position}" for position, name in enumerate(names)}
        self._draw_ancestry(ax[0], colours)
        self._draw_shares(ax[1], colours)
        self.axes_ = np.array(ax)
        self.figure_ = ax[0].figure
        return self

    def _draw_ancestry(self, ax: Any, colours: dict[str, str]) -> None:
        table = self.genealogy
        points = np.column_stack([table["generation"], table["loss"]])
        line = self.lineage_
        ax.plot(*points[line].T, color="black", linewidth=1, label="line of parents")
        for name in np.unique(table["operator"][line]):
            made = line[table["operator"][line] == name]
            ax.scatter(*points[made].T, color=colours.get(name, "black"), zorder=3, label=name)
        # The line sets the range, since a donor's loss may be wild.
        ax.set_ylim(ax.get_ylim())
        others = np.setdiff1d(self.ancestors_, line)
        ax.scatter(*points[others].T, s=6, color="0.75", linewidths=0, label="other ancestors")
        crossed = line[table["donor"][line] >= 0]
        links = np.stack([points[table["donor"][crossed]], points[crossed]])
        ax.plot(links[..., 0], links[..., 1], color="0.5", linewidth=0.6, linestyle=":")
        label_axes(ax, "generation", "loss")
        ax.locator_params(axis="x", integer=True)
        add_legend(ax, [])

    def _draw_shares(self, ax: Any, colours: dict[str, str]) -> None:
        table = self.genealogy
        loss = table["loss"]
        is_child = table["parent"] >= 0
        donor_loss = np.where(table["donor"] >= 0, loss[table["donor"]], np.inf)
        improves = is_child & (loss < np.minimum(loss[table["parent"]], donor_loss))

        def shares_among(counted: np.ndarray) -> list[float]:
            operators = table["operator"][counted]
            return [float((operators == name).sum() / max(1, len(operators))) for name in colours]

        self.shares_ = dict(zip(colours, shares_among(improves), strict=True))
        places = np.arange(len(colours))
        ax.barh(places, list(self.shares_.values()), color=list(colours.values()), height=0.6)
        ax.plot(shares_among(is_child), places, "k|", markersize=14, label="share of children")
        ax.set_yticks(places, list(colours), parse_math=False)
        ax.invert_yaxis()
        ax.xaxis.set_major_formatter("{x:.0%}")
        label_axes(ax, "share of improvements", "")
        add_legend(ax, [])


def _ancestry(last: int, *links: np.ndarray) -> np.ndarray:
    """A mask of the rows that the links lead to from ``last``, and of that row."""
    is_reached = np.zeros(len(links[0]), bool)
    rows = np.array([last])
    while len(rows):
        is_reached[rows] = True
        rows = np.unique([link[rows] for link in links])
        rows = rows[(rows >= 0) & ~is_reached[rows]]
    return is_reached
