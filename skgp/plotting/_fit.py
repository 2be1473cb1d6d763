"""The plot of measurements, a fitted curve, its band, and the residuals."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skgp._estimators.inputs.data import checked_features, checked_sigma, checked_target
from skgp._optional import require
from skgp.plotting._axes import add_legend

_CURVE_POINTS = 500


class FitDisplay:
    """Data with the fitted curve and its band, above the residuals.

    Parameters
    ----------
    x, y, y_pred : array-like of shape (n_samples,)
        Where each row is on the horizontal axis, its target and its prediction.
    curve : array-like of shape (n_points, 4)
        By rising position: the position, the prediction, and the ends of the interval.
    sigma : array-like of shape (n_samples,), default=None
        The error bars.
    coverage : float, default=0.9
        That of the band, for the legend.
    x_name, y_name : str, default="x" and "y"
        The labels of the axes.

    Attributes
    ----------
    data_, residuals_ : matplotlib ErrorbarContainer
    line_ : matplotlib Line2D
    band_ : matplotlib PolyCollection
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
        sigma: ArrayLike | None = None,
        coverage: float = 0.9,
        x_name: str = "x",
        y_name: str = "y",
    ) -> None:
        self.x, self.y, self.y_pred, self.curve = x, y, y_pred, curve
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
        ax: Any = None,
        **line_kw: Any,
    ) -> Self:
        """Draw a fit along its feature, or along its predictions if the formula uses several.

        Parameters
        ----------
        estimator : FormulaRegressor or SymbolicRegressor
            A fitted one.
        X, y : array-like
            The rows to show, and their target.
        sigma : float or array-like of shape (n_samples,), default=None
            Their error bars.
        coverage : float, default=0.9
            The share of new observations that the band covers.
        ax : pair of matplotlib Axes, default=None
            Where to draw the fit and the residuals. By default, in a new figure.
        **line_kw
            Passed to ``Axes.plot`` for the curve.

        Returns
        -------
        FitDisplay
        """
        if not hasattr(estimator, "predict_interval"):
            raise TypeError(
                f"{cls.__name__} needs a FormulaRegressor or a SymbolicRegressor, but got "
                f"{type(estimator).__name__}. Of a pipeline, pass the last step and its input."
            )
        intervals, y_pred = estimator.predict_interval(X, coverage), estimator.predict(X)
        rows, formula = checked_features(estimator, X, reset=False), estimator.expression_._formula
        columns = formula.columns() if rows.shape[1] > 1 else [0]
        if len(columns) == 1 and not formula.categories and np.isfinite(rows[:, columns]).all():
            x, x_name = rows[:, columns[0]], formula.feature_names[columns[0]]
            # Even steps between the sorted rows too, so that a logarithmic axis is smooth.
            steps = np.linspace(0, 1, _CURVE_POINTS)
            places = np.union1d(np.quantile(x, steps), x.min() + steps * np.ptp(x))
            grid = np.tile(rows[0], (len(places), 1))
            grid[:, columns[0]] = places
            band = estimator._interval(grid, coverage)
            curve = np.column_stack([places, estimator.expression_._predict(grid), band])
        else:
            x, x_name = y_pred, "prediction"
            curve = np.column_stack([y_pred, y_pred, intervals])[np.argsort(y_pred)]
        y_name = getattr(y, "name", None)
        return cls(
            x,
            checked_target(estimator, y, len(rows)),
            y_pred,
            curve,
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
        places, centres, low, high = np.transpose(self.curve)
        (self.line_,) = upper.plot(places, centres, **{"label": "fit", **line_kw})
        shade = {"color": self.line_.get_color(), "alpha": 0.2, "linewidth": 0}
        label = f"{100 * self.coverage:g}% interval"
        self.band_ = upper.fill_between(places, low, high, label=label, **shade)
        lower.fill_between(places, low - centres, high - centres, **shade)
        lower.axhline(0.0, color=self.line_.get_color())
        dots = {"yerr": self.sigma, "fmt": "k.", "elinewidth": 0.8}
        self.data_ = upper.errorbar(self.x, self.y, label="data", **dots)
        self.residuals_ = lower.errorbar(self.x, np.subtract(self.y, self.y_pred), **dots)
        upper.set_ylabel(self.y_name, parse_math=False)
        lower.set_ylabel("residual")
        lower.set_xlabel(self.x_name, parse_math=False)
        for axes in ax:
            axes.grid(alpha=0.3)
        add_legend(upper, [])
        self.ax_, self.residual_ax_, self.figure_ = upper, lower, upper.figure
        return self
