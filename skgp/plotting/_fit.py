"""The plot of measurements, a fitted curve, its band, and the residuals."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from skgp._estimators.inputs import data
from skgp._inference.inverse import reading_deviations
from skgp._optional import require
from skgp.expression._table import Table
from skgp.plotting._axes import add_legend, set_scale
from skgp.plotting._sections import Sections, grid_along, groups_of, label_text

# The most curves that show their bands, and that a legend names; and the most that ``by`` may ask.
_MAX_BANDS = 4
_MAX_NAMED = 12
_MAX_CURVES = 1_000
# By the value of ``censored``: the marker, and its words in the legend.
_CENSORED = {-1: ("v", "at or below"), 1: ("^", "at or above")}


@dataclass(eq=False, repr=False)
class FitDisplay:
    """Data with the fitted curve and its band, above the residuals.

    Parameters
    ----------
    x, y, y_pred : array-like of shape (n_samples,)
        Where each row is on the horizontal axis, its target and its prediction. With ``surface``,
        ``x`` has two columns.
    curve : array-like of shape (n_points, 4)
        By rising position: the position, the prediction, and the ends of the interval.
    labels : array-like of shape (n_samples,), default=None
    curve_labels : array-like of shape (n_points,), default=None
        The label of each row and of each point of ``curve``, if there is a curve for each. Floats
        get colours in their order.
    sigma : array-like of shape (n_samples,), default=None
        The error bars.
    coverage : float, default=0.9
        That of the band, for the legend.
    of : {"observation", "curve"}, default="observation"
        What the band covers, for the legend.
    x_name, y_name : str, default="x" and "y"
        The labels of the axes. With ``surface``, ``x_name`` is a pair.
    by_name : str, default=None
        The title of the legend.
    deviations : array-like of shape (n_samples,), default=None
        By which the residuals are standardised. Without them, they are in the target's unit.
    censored : array-like of shape (n_samples,), default=None
        -1 or 1 for a row whose true value is at or below, or at or above, its ``y``.
    surface : tuple of three arrays, default=None
        As ``Axes.contourf`` takes them, to be drawn in place of ``curve``.
    xscale, yscale : str, default="auto"
        As in :meth:`from_estimator`.

    Attributes
    ----------
    data_, residuals_ : matplotlib ErrorbarContainer
    line_ : matplotlib Line2D
    band_ : matplotlib PolyCollection
        These are of the first label, if there are several.
    lines_, bands_ : list
        Those of every label. The bands of more than four are hidden.
    contours_ : matplotlib QuadContourSet
        Of a surface, which has no line and no band. Its ``data_`` is a PathCollection.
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

    x: ArrayLike
    y: ArrayLike
    y_pred: ArrayLike
    curve: ArrayLike
    _: KW_ONLY
    labels: ArrayLike | None = None
    curve_labels: ArrayLike | None = None
    sigma: ArrayLike | None = None
    coverage: float = 0.9
    of: str = "observation"
    x_name: str | Sequence[str] = "x"
    y_name: str = "y"
    by_name: str | None = None
    deviations: ArrayLike | None = None
    censored: ArrayLike | None = None
    surface: tuple[ArrayLike, ...] | None = None
    xscale: str = "auto"
    yscale: str = "auto"

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        x: str | int | Sequence[str | int] | None = None,
        by: str | int | None = None,
        xscale: str = "auto",
        yscale: str = "auto",
        sigma: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        censored: ArrayLike | None = None,
        coverage: float = 0.9,
        of: str = "observation",
        ax: Any = None,
        **line_kw: Any,
    ) -> Self:
        """Draw a fit along a feature, with a curve for each label of the formula's categories.

        Any other feature that differs along a curve is held at its median, and each row is moved
        by what that changes in its prediction. The axis then says "adjusted".

        Parameters
        ----------
        estimator : FormulaRegressor or SymbolicRegressor
            A fitted one.
        X, y : array-like
            The rows to show, and their target.
        x : str, int or a pair of them, default=None
            The feature along the axis, or two for contours. By default, the only one that differs
            along a curve; or if there are several, the prediction.
        by : str or int, default=None
            A column that gets a curve for each of its values. By default, the one with fewer
            values of a formula's two numeric features, if it has at most ten.
        xscale, yscale : str, default="auto"
            As for ``Axes.set_xscale``. "auto" is logarithmic where the values are spread over two
            decades or more, and keeps a place for zero on the horizontal axis.
        sigma : float or array-like of shape (n_samples,), default=None
            The rows' error bars.
        sample_weight : array-like of shape (n_samples,), default=None
            The trials of proportions or the exposures of rates, to standardise their residuals.
        censored : array-like of shape (n_samples,), default=None
            -1 or 1 for a row whose true value is at or below, or at or above, its ``y``.
        coverage : float, default=0.9
            The share that the band covers.
        of : {"observation", "curve"}, default="observation"
            Whether the band is the range of new observations, or that of the curve itself.
            Proportions always get the latter.
        ax : pair of matplotlib Axes, default=None
            Where to draw the fit and the residuals. By default, in a new figure.
        **line_kw
            Passed to ``Axes.plot`` for the curve, or to ``Axes.contourf``.

        Returns
        -------
        FitDisplay
        """
        if not hasattr(estimator, "predict_interval") or is_classifier(estimator):
            raise TypeError(
                f"{cls.__name__} needs a FormulaRegressor or a SymbolicRegressor, but got "
                f"{type(estimator).__name__}. Of a pipeline, pass the last step and its input."
            )
        y_pred = estimator.predict(X)
        model = estimator._fitted(cls.__name__, ValueError)
        of = "curve" if model.noise.family.kind == "binomial" else of
        intervals = estimator.predict_interval(X, coverage, of=of)
        y_name = getattr(y, "name", None)
        bars = data.checked_sigma(sigma, len(y_pred))
        display = cls(
            y_pred,
            data.checked_target(estimator, y, len(y_pred)),
            y_pred,
            np.column_stack([y_pred, y_pred, intervals])[np.argsort(y_pred)],
            sigma=bars,
            coverage=coverage,
            of=of,
            x_name="prediction",
            y_name=y_name if isinstance(y_name, str) and y_name else "y",
            deviations=_deviations(model, y_pred, bars, sample_weight),
            censored=censored,
            xscale=xscale,
            yscale=yscale,
        )
        rows = data.checked_features(estimator, X, reset=False)
        display._take_section(Sections(estimator, Table(X), rows), x, by)
        return display.plot(ax, **line_kw)

    def plot(self, ax: Any = None, **line_kw: Any) -> Self:
        """Draw on a pair of axes, or in a new figure. `line_kw` is passed to ``Axes.plot``."""
        sides = self._sides()
        if ax is None:
            layout = {"height_ratios": (3, 1), "layout": "constrained"}
            pyplot = require("matplotlib.pyplot", "plot")
            _, ax = pyplot.subplots(2, sharex=self.surface is None, **layout)
        if np.shape(ax) != (2,):
            raise ValueError("ax must be a pair of axes: for the fit, and for the residuals.")
        self.ax_, self.residual_ax_ = ax
        self.figure_ = self.ax_.figure
        (self._draw_curves if self.surface is None else self._draw_surface)(sides, line_kw)
        self.residual_ax_.axhline(0.0, color="k", linewidth=0.8)
        if self.deviations is None:
            self.residual_ax_.set_ylabel("residual")
        else:
            self.residual_ax_.axhspan(-2, 2, color="grey", alpha=0.12, linewidth=0)
            self.residual_ax_.set_ylabel("standardised\nresidual")
        for axes in ax:
            axes.grid(alpha=0.3)
        return self

    def _take_section(self, sections: Sections, x: Any, by: Any) -> None:
        """Turn a display along the predictions into one along the chosen features."""
        axes, groupers = sections.chosen(x, by)
        if len(axes) == 2:
            if by is not None:
                raise ValueError("Contours are of one surface, so a pair for x takes no by.")
            groupers = []
        self.labels = labels = sections.labels(groupers)
        self.by_name = ", ".join(sections.names[j] for j in groupers) or None
        groups = groups_of(labels, len(sections.rows))
        if by is not None and groups.max() >= min(_MAX_CURVES, max(len(groups) / 2, 1)):
            raise ValueError(
                f"by={by!r} gives {groups.max() + 1:,} curves for {len(groups):,} rows. It needs a "
                "column with few values."
            )
        y_pred = np.asarray(self.y_pred)
        if not axes:
            self.curve_labels = None if labels is None else labels[np.argsort(y_pred)]
            return
        held = sections.held(axes, groups)
        shifts = sections.predictions(held) - y_pred
        if shifts.any():
            self.y = self.y + shifts
            self.y_pred = y_pred + shifts
            self.y_name += ", adjusted"
        if len(axes) == 2:
            self.x = held[:, axes]
            self.x_name = [sections.names[j] for j in axes]
            self.surface = sections.surface(held, axes)
            return
        (column,) = axes
        grid, sources = grid_along(held, column, groups)
        band = sections.estimator._interval(grid, self.coverage, self.of)
        self.x = held[:, column]
        self.x_name = sections.names[column]
        self.curve = np.column_stack([grid[:, column], sections.predictions(grid), band])
        self.curve_labels = None if labels is None else labels[sources]

    def _sides(self) -> np.ndarray:
        n = len(np.asarray(self.y))
        sides = np.zeros(n) if self.censored is None else np.asarray(self.censored)
        if sides.shape != (n,) or not np.isin(sides, (-1, 0, 1)).all():
            raise ValueError(f"censored must have -1, 0 or 1 for each of the {n} rows.")
        return sides

    def _draw_curves(self, sides: np.ndarray, line_kw: dict[str, Any]) -> None:
        upper = self.ax_
        curve = np.asarray(self.curve)
        x = np.asarray(self.x)
        y = np.asarray(self.y)
        is_one = self.labels is None
        labels = np.full(len(x), "fit") if is_one else np.asarray(self.labels)
        owners = np.full(len(curve), "fit") if is_one else np.asarray(self.curve_labels)
        names = np.unique(owners).tolist()
        covered = "band of the curve" if self.of == "curve" else "interval"
        has_bands = len(names) <= _MAX_BANDS
        self.lines_: list[Any] = []
        self.bands_: list[Any] = []
        for name, style in zip(names, _colours(names), strict=True):
            places, centres, low, high = curve[owners == name].T
            style |= {"label": label_text(name) if len(names) <= _MAX_NAMED else None}
            (line,) = upper.plot(places, centres, **style | line_kw)
            shade = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0, "visible": has_bands}
            band = upper.fill_between(places, low, high, **shade)
            colour = "k" if is_one else line.get_color()
            is_measured = (labels == name) & (sides == 0)
            dots = {"fmt": ".", "color": colour, "elinewidth": 0.8}
            bars = None if self.sigma is None else np.broadcast_to(self.sigma, len(x))[is_measured]
            legend = "data" if is_one else None
            points = upper.errorbar(x[is_measured], y[is_measured], bars, label=legend, **dots)
            _mark_censored(upper, x, y, sides * (labels == name), colour)
            residuals = self._draw_residuals(x, labels == name, sides, colour)
            if not self.lines_:
                self.line_ = line
                self.band_ = band
                self.data_ = points
                self.residuals_ = residuals
            self.lines_.append(line)
            self.bands_.append(band)
        if has_bands:
            # The last, so that it follows the curves in the legend.
            self.bands_[-1].set_label(f"{100 * self.coverage:g}% {covered}")
        else:
            upper.relim(visible_only=True)
        for axes in upper, self.residual_ax_:
            set_scale(axes, "x", self.xscale, x)
        if set_scale(upper, "y", self.yscale, y, allows_zero=False) == "log":
            # A band that nears zero would take up most of the axis.
            bottom, top = upper.get_ylim()
            positive = y[y > 0]
            upper.set_ylim(max(bottom, positive.min() / 3), min(top, positive.max() * 3))
        upper.set_ylabel(self.y_name, parse_math=False)
        self.residual_ax_.set_xlabel(self.x_name, parse_math=False)
        self._add_legend(sides, len(names))

    def _draw_surface(self, sides: np.ndarray, contour_kw: dict[str, Any]) -> None:
        assert self.surface is not None
        upper = self.ax_
        first, second = np.transpose(self.x)
        self.contours_ = contours = upper.contourf(*self.surface, **{"levels": 12} | contour_kw)
        colours = {"c": self.y, "cmap": contours.cmap, "norm": contours.norm}
        self.data_ = upper.scatter(first, second, edgecolors="w", clip_on=False, **colours)
        self.figure_.colorbar(contours, ax=upper).set_label(self.y_name, parse_math=False)
        set_scale(upper, "x", self.xscale, first)
        set_scale(upper, "y", self.yscale, second)
        upper.set_xlabel(self.x_name[0], parse_math=False)
        upper.set_ylabel(self.x_name[1], parse_math=False)
        every = np.ones(len(first), bool)
        self.residuals_ = self._draw_residuals(np.asarray(self.y_pred), every, sides, "k")
        self.residual_ax_.set_xlabel("prediction")

    def _draw_residuals(
        self, x: np.ndarray, is_shown: np.ndarray, sides: np.ndarray, colour: Any
    ) -> Any:
        residuals = np.subtract(self.y, self.y_pred)
        is_measured = is_shown & (sides == 0)
        bars = None
        if self.deviations is not None:
            residuals = residuals / self.deviations
            # A limit far beyond the prediction says nothing, and would flatten the other rows.
            sides = sides * (sides * residuals > -3)
        elif self.sigma is not None:
            bars = np.broadcast_to(self.sigma, len(x))[is_measured]
        _mark_censored(self.residual_ax_, x, residuals, sides * is_shown, colour)
        dots = {"fmt": ".", "color": colour, "elinewidth": 0.8}
        return self.residual_ax_.errorbar(x[is_measured], residuals[is_measured], bars, **dots)

    def _add_legend(self, sides: np.ndarray, n_curves: int) -> None:
        upper = self.ax_
        for side, (marker, words) in _CENSORED.items():
            if (sides == side).any():
                upper.plot([], [], marker, color="k", fillstyle="none", label=words)
        if n_curves > _MAX_NAMED:
            upper.plot([], [], color="grey", label=f"{n_curves:,} values")
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        named = self.lines_ if n_curves <= _MAX_NAMED else []
        add_legend(upper, named, self.by_name, **beside if n_curves > _MAX_BANDS else {})


def _deviations(
    model: Any, y_pred: np.ndarray, sigma: np.ndarray | None, sample_weight: Any
) -> np.ndarray | None:
    """None where the noise is unknown, or where there is none."""
    weights = data.checked_weights(sample_weight, len(y_pred))
    if sigma is not None and not model.noise.has_sigma_X:
        return sigma
    if model.noise.family.has_scale:
        # The model's noise is that of a row of the median weight.
        weights = weights / np.median(weights[weights > 0])
    with np.errstate(all="ignore"):
        deviations = reading_deviations(model, y_pred) / np.sqrt(weights)
    if model.diagnostics.is_exact or not np.isfinite(deviations[weights > 0]).all():
        return None
    return np.where(deviations > 0, deviations, np.inf)


def _colours(names: list[Any]) -> list[dict[str, Any]]:
    """Numbers are coloured in their order, and a few labels by the axes' own cycle."""
    matplotlib = require("matplotlib", "plot")
    is_ordered = isinstance(names[0], float)
    if not is_ordered and len(names) <= len(matplotlib.rcParams["axes.prop_cycle"]):
        return [{} for _ in names]
    palette = matplotlib.colormaps["viridis" if is_ordered else "turbo"]
    return [{"color": palette(share)} for share in np.linspace(0.05, 0.9, len(names))]


def _mark_censored(ax: Any, x: np.ndarray, y: np.ndarray, sides: np.ndarray, colour: Any) -> None:
    for side, (marker, _) in _CENSORED.items():
        if (is_marked := sides == side).any():
            ax.plot(x[is_marked], y[is_marked], marker, color=colour, fillstyle="none")
