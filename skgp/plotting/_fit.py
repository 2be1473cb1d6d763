"""The plot of measurements, a fitted curve, its band, and the residuals."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from skgp._estimators.inputs.data import checked_features, checked_sigma, checked_target
from skgp._inference.noise.replicates import replicate_groups
from skgp._optional import require
from skgp.plotting._axes import add_legend

# The points of a lone curve, the fewest of each among many, and the most curves in a legend.
_CURVE_POINTS, _FEWEST_POINTS, _MAX_NAMED = 500, 30, 10


class FitDisplay:
    """Data with the fitted curve and its band, above the residuals.

    Parameters
    ----------
    x, y, y_pred : array-like of shape (n_samples,)
        Where each row is on the horizontal axis, its target and its prediction.
    curve : array-like of shape (n_points, 4)
        By rising position: the position, the prediction, and the ends of the interval.
    labels : array-like of shape (n_samples,), default=None
    curve_labels : array-like of shape (n_points,), default=None
        The label of each row and of each point of ``curve``, if there is a curve for each.
    sigma : array-like of shape (n_samples,), default=None
        The error bars.
    coverage : float, default=0.9
        That of the band, for the legend.
    of : {"observation", "curve"}, default="observation"
        What the band covers, for the legend.
    x_name, y_name : str, default="x" and "y"
        The labels of the axes.

    Attributes
    ----------
    data_, residuals_ : matplotlib ErrorbarContainer
    line_ : matplotlib Line2D
    band_ : matplotlib PolyCollection
        These are of the first label, if there are several.
    lines_, bands_ : list
        Those of every label.
    ax_, residual_ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from skgp import FormulaRegressor
    >>> from skgp.plotting import FitDisplay
    >>> X, y = [[1], [2], [3], [4]], [2.1, 3.9, 6.2, 7.9]
    >>> model = FormulaRegressor(formula="a*x0").fit(X, y)
    >>> FitDisplay.from_estimator(model, X, y).residual_ax_.get_xlabel()
    'x0'
    """

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        y_pred: ArrayLike,
        curve: ArrayLike,
        *,
        labels: ArrayLike | None = None,
        curve_labels: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        coverage: float = 0.9,
        of: str = "observation",
        x_name: str = "x",
        y_name: str = "y",
    ) -> None:
        self.x, self.y, self.y_pred, self.curve = x, y, y_pred, curve
        self.labels, self.curve_labels, self.of = labels, curve_labels, of
        self.sigma, self.coverage, self.x_name, self.y_name = sigma, coverage, x_name, y_name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        sigma: ArrayLike | None = None,
        coverage: float = 0.9,
        of: str = "observation",
        ax: Any = None,
        **line_kw: Any,
    ) -> Self:
        """Draw a fit along its feature, or along its predictions if the formula uses several.

        Each label of the formula's categories gets a curve. A feature that is the same on all the
        rows of a label, such as a subject's dose, does not count.

        Parameters
        ----------
        estimator : FormulaRegressor or SymbolicRegressor
            A fitted one.
        X, y : array-like
            The rows to show, and their target.
        sigma : float or array-like of shape (n_samples,), default=None
            Their error bars.
        coverage : float, default=0.9
            The share that the band covers.
        of : {"observation", "curve"}, default="observation"
            Whether the band is the range of new observations, or that of the curve itself.
        ax : pair of matplotlib Axes, default=None
            Where to draw the fit and the residuals. By default, in a new figure.
        **line_kw
            Passed to ``Axes.plot`` for the curve.

        Returns
        -------
        FitDisplay
        """
        if not hasattr(estimator, "predict_interval") or is_classifier(estimator):
            raise TypeError(
                f"{cls.__name__} needs a FormulaRegressor or a SymbolicRegressor, but got "
                f"{type(estimator).__name__}. Of a pipeline, pass the last step and its input."
            )
        intervals, y_pred = estimator.predict_interval(X, coverage, of=of), estimator.predict(X)
        rows, formula = checked_features(estimator, X, reset=False), estimator.expression_._formula
        numeric = formula.numeric_columns() if rows.shape[1] > 1 or formula.categories else [0]
        categories = [j for j in formula.columns() if j not in numeric and j in formula.categories]
        groups = replicate_groups(rows[:, categories])
        firsts = np.unique(groups, return_index=True)[1]
        others = [j for j in sorted({*formula.columns(), *numeric}) if j not in categories]
        varying = [j for j in others if (rows[:, j] != rows[firsts[groups], j]).any()] or others
        labels = curve_labels = None
        if len(varying) == 1 and np.isfinite(x := rows[:, varying[0]]).all():
            x_name = formula.feature_names[varying[0]]
            grid, owners = _grid(rows, varying[0], groups)
            band, centres = (
                estimator._interval(grid, coverage, of),
                estimator.expression_._predict(grid),
            )
            curve = np.column_stack([grid[:, varying[0]], centres, band])
            if categories:
                known = {j: estimator._categories_in_[j] for j in categories}
                names = np.array([_name(rows[first], known) for first in firsts])
                labels, curve_labels = names[groups], names[owners]
        else:
            x, x_name = y_pred, "prediction"
            curve = np.column_stack([y_pred, y_pred, intervals])[np.argsort(y_pred)]
        y_name = getattr(y, "name", None)
        return cls(
            x,
            checked_target(estimator, y, len(rows)),
            y_pred,
            curve,
            labels=labels,
            curve_labels=curve_labels,
            of=of,
            sigma=checked_sigma(sigma, len(rows)),
            coverage=coverage,
            x_name=x_name,
            y_name=y_name if isinstance(y_name, str) and y_name else "y",
        ).plot(ax, **line_kw)

    def plot(self, ax: Any = None, **line_kw: Any) -> Self:
        """Draw on a pair of axes, or in a new figure. `line_kw` is passed to ``Axes.plot``."""
        if ax is None:
            layout = {"sharex": True, "height_ratios": (3, 1), "layout": "constrained"}
            _, ax = require("matplotlib.pyplot", "plot").subplots(2, **layout)
        if np.shape(ax) != (2,):
            raise ValueError("ax must be a pair of axes: for the fit, and for the residuals.")
        upper, lower = ax
        curve, x, y = np.asarray(self.curve), np.asarray(self.x), np.asarray(self.y)
        is_one, residuals = self.labels is None, y - np.asarray(self.y_pred)
        labels = np.full(len(x), "fit") if is_one else np.asarray(self.labels)
        owners = np.full(len(curve), "fit") if is_one else np.asarray(self.curve_labels)
        names, drawn = np.unique(owners).tolist(), list[tuple[Any, ...]]()
        band = (
            f"{100 * self.coverage:g}% {'band of the curve' if self.of == 'curve' else 'interval'}"
        )
        for name in names:
            (places, centres, low, high), own = curve[owners == name].T, labels == name
            (line,) = upper.plot(places, centres, **{"label": str(name), **line_kw})
            shade = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
            area = upper.fill_between(places, low, high, label=None if drawn else band, **shade)
            lower.fill_between(places, low - centres, high - centres, **shade)
            sigma = None if self.sigma is None else np.broadcast_to(self.sigma, len(x))[own]
            colour = "k" if is_one else line.get_color()
            dots = {"yerr": sigma, "fmt": ".", "color": colour, "elinewidth": 0.8}
            points = upper.errorbar(x[own], y[own], label="data" if is_one else None, **dots)
            drawn.append((line, area, points, lower.errorbar(x[own], residuals[own], **dots)))
        self.line_, self.band_, self.data_, self.residuals_ = drawn[0]
        self.lines_, self.bands_ = [own[0] for own in drawn], [own[1] for own in drawn]
        lower.axhline(0.0, color=self.line_.get_color() if is_one else "k")
        upper.set_ylabel(self.y_name, parse_math=False)
        lower.set_ylabel("residual")
        lower.set_xlabel(self.x_name, parse_math=False)
        for axes in ax:
            axes.grid(alpha=0.3)
        if len(names) <= _MAX_NAMED:
            add_legend(upper, self.lines_)
        self.ax_, self.residual_ax_, self.figure_ = upper, lower, upper.figure
        return self


def _grid(rows: np.ndarray, column: int, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows along the range that each group covers, and the group of each."""
    n_groups, grids = groups.max() + 1, []
    steps = np.linspace(0, 1, max(_FEWEST_POINTS, _CURVE_POINTS // n_groups))
    for own in np.split(rows[np.argsort(groups)], np.cumsum(np.bincount(groups))[:-1]):
        x = own[:, column]
        # Even steps between the sorted rows too, so that a logarithmic axis is smooth.
        places = np.union1d(np.quantile(x, steps), x.min() + steps * np.ptp(x))
        grids.append(np.tile(own[0], (len(places), 1)))
        grids[-1][:, column] = places
    return np.vstack(grids), np.repeat(np.arange(n_groups), list(map(len, grids)))


def _name(row: np.ndarray, categories: dict[int, Any]) -> str:
    cells = ((row[j], labels) for j, labels in categories.items())
    return ", ".join(
        str(labels[int(i)]) if i >= 0 else "(unseen)" if i < 0 else "(missing)"
        for i, labels in cells
    )
