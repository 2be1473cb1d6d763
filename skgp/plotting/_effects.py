"""The plot of each feature's effect along its range."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skgp._estimators.inputs.columns import feature_position
from skgp._estimators.inputs.data import checked_features
from skgp._optional import require
from skgp.expression._table import Table
from skgp.plotting._axes import shortened
from skgp.plotting._terms import of_class
from skgp.scorers._wrappers import unwrap

_MAX_PANELS = 12
_PANELS_PER_ROW = 3
_MAX_LABELS = 30
_LABEL_WIDTH = 20
# The characters of labels that fit side by side under a panel.
_PANEL_WIDTH = 36
_MAX_STEPS = 64
# Of the rows that ``from_estimator`` is given, at most so many are explained.
_MAX_ROWS = 2_000


class EffectsDisplay:
    """What each feature adds to the prediction along its range, with the strongest first.

    A dot is a row, and the line is their mean. Dots off the line show an interaction. The panels
    share their vertical scale.

    Parameters
    ----------
    values : array-like of shape (n_samples, n_features)
        The features, with NaN for a gap. A category has indices into its ``labels``, and -1 for
        any other label.
    effects : array-like of shape (n_samples, n_features)
        What each adds to each row, as ``explain`` gives it.
    names : sequence of str
        The features.
    labels : dict of str to sequence, default=None
        The labels of each category.
    orders : dict of str to sequence, default=None
        The labels of each ordered category, from the lowest. Others are sorted by their effect.

    Attributes
    ----------
    importances_ : dict of str to float
        Each feature's mean absolute effect, the largest first.
    lines_ : dict of str to Line2D
        The mean effect: along a number, or at each label of a category.
    dots_ : dict of str to PathCollection
        The rows.
    gap_lines_ : dict of str to Line2D
        The mean effect of a gap, for the numeric features that have one.
    axes_ : ndarray of matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from skgp.plotting import EffectsDisplay
    >>> EffectsDisplay([[0, 1], [1, 3]], [[-1, -4], [1, 4]], ["a", "b"]).plot().importances_
    {'b': 4.0, 'a': 1.0}
    """

    def __init__(
        self,
        values: ArrayLike,
        effects: ArrayLike,
        names: Sequence[str],
        *,
        labels: Mapping[str, Sequence[Any]] | None = None,
        orders: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        self.orders = orders
        self.values, self.effects, self.names, self.labels = values, effects, names, labels

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        *,
        features: Sequence[str | int] | None = None,
        target: Any = None,
        ax: Any = None,
        **line_kw: Any,
    ) -> Self:
        """Draw the effects of a fitted estimator's features, before any link.

        Parameters
        ----------
        estimator : estimator
            A fitted ``Symbolic*`` estimator, or a pipeline or search that holds one.
        X : array-like or data frame of shape (n_samples, n_features)
            The rows to explain. Of more than 2,000, a fixed sample is drawn.
        features : sequence of str or int, default=None
            Their names or positions. By default, the twelve strongest that have any effect.
        target : label, default=None
            With more than two classes, the one whose formula to draw.
        ax : array-like of matplotlib Axes, default=None
            Where to draw, one for each feature. By default, in a new figure.
        **line_kw
            Passed to ``Axes.plot`` for the means.

        Returns
        -------
        EffectsDisplay
        """
        model, X, _ = unwrap(estimator, cls.__name__, X)
        if not hasattr(model, "explain"):
            raise TypeError(
                f"{cls.__name__} needs a SymbolicRegressor, a SymbolicClassifier or a "
                f"SymbolicTransformer, but got {type(model).__name__}."
            )
        values, names = checked_features(model, X, reset=False), model._names()
        if len(values) > _MAX_ROWS:
            values = values[np.random.default_rng(0).choice(len(values), _MAX_ROWS, replace=False)]
        effects = of_class(model, model._explain(values), target)
        if features is None:
            strengths = _strengths(effects)
            strongest = np.argsort(-strengths, kind="stable")[:_MAX_PANELS]
            shown = [j for j in strongest if strengths[j]] or [0]
        else:
            shown = [feature_position(feature, names, "features") for feature in features]
        labels = {names[j]: own for j, own in model._categories_in_.items()}
        table = Table(X)
        orders = {names[j]: order for j in shown if (order := table.order(int(j)))}
        display = cls(
            values[:, shown],
            effects[:, shown],
            [names[j] for j in shown],
            labels=labels,
            orders=orders,
        )
        return display.plot(ax, **line_kw)

    def plot(self, ax: Any = None, **line_kw: Any) -> Self:
        """Draw on axes, one for each feature, or in a new figure. `line_kw` is for the means."""
        values, effects = np.asarray(self.values, float), np.asarray(self.effects, float)
        n, labels = len(self.names), self.labels or {}
        if not n or values.shape != effects.shape or values.shape[1:] != (n,):
            raise ValueError(
                f"values and effects need a column for each of the {n} names, and at least one, "
                f"but have the shapes {values.shape} and {effects.shape}."
            )
        self.axes_ = (
            _new_axes(n, any(name in labels for name in self.names)) if ax is None else np.ravel(ax)
        )
        if len(self.axes_) != n:
            raise ValueError(f"ax must have {n} axes, one for each feature.")
        strengths = _strengths(effects)
        order = np.argsort(-strengths, kind="stable")
        self.importances_ = {self.names[j]: float(strengths[j]) for j in order}
        self.lines_, self.dots_, self.gap_lines_ = {}, {}, {}
        for axes, j in zip(self.axes_, order, strict=True):
            name, is_finite = self.names[j], np.isfinite(effects[:, j])
            x, y, style = values[is_finite, j], effects[is_finite, j], {}
            if name in labels:
                x, texts = _places(x, y, labels[name], (self.orders or {}).get(name))
                _set_labels(axes, texts)
                width = min(16, 160 / len(texts))
                style = {"linestyle": "", "marker": "_", "markersize": width, "markeredgewidth": 2}
            elif (is_gap := np.isnan(x)).any():
                dashes = {"color": "C1", "linestyle": "--", "label": "missing"}
                self.gap_lines_[name] = axes.axhline(y[is_gap].mean(), **dashes)
                axes.legend()
                x, y = x[~is_gap], y[~is_gap]
            if name not in labels:
                axes.locator_params(axis="x", nbins=5)
            self.dots_[name] = axes.scatter(x, y, s=6, color="grey", alpha=0.4, linewidths=0)
            (self.lines_[name],) = axes.plot(*_means(x, y), **style | line_kw)
            axes.axhline(0, color="grey", linewidth=0.8)
            axes.set_xlabel(name, parse_math=False)
            axes.grid(alpha=0.3)
        for axes in self.axes_[::_PANELS_PER_ROW]:
            axes.set_ylabel("effect")
        self.figure_ = self.axes_[0].figure
        return self


def _strengths(effects: np.ndarray) -> np.ndarray:
    is_finite = np.isfinite(effects)
    return np.abs(effects).sum(axis=0, where=is_finite) / is_finite.sum(axis=0).clip(1)


def _new_axes(n: int, has_labels: bool) -> np.ndarray:
    rows, columns = -(-n // _PANELS_PER_ROW), min(n, _PANELS_PER_ROW)
    layout = {
        "figsize": (1 + 3.2 * columns, (2.8 + 0.6 * has_labels) * rows),
        "layout": "constrained",
        "sharey": True,
    }
    axes = np.ravel(require("matplotlib.pyplot", "plot").subplots(rows, columns, **layout)[1])
    for spare in axes[n:]:
        spare.remove()
    return axes[:n]


def _places(
    indices: np.ndarray, effects: np.ndarray, labels: Sequence[Any], order: Sequence[Any] | None
) -> tuple[np.ndarray, list[str]]:
    """The commonest labels each have a place. After them come all others, and gaps."""
    known, counts = np.unique(indices[indices >= 0].astype(np.intp), return_counts=True)
    shown = known[np.argsort(-counts, kind="stable")[:_MAX_LABELS]].tolist()
    if order is None:
        # In single precision, so that rounding does not order labels of one effect.
        shown.sort(key=lambda index: (np.float32(effects[indices == index].mean()), index))
    else:
        ranks = {label: rank for rank, label in enumerate(order)}
        shown.sort(key=lambda index: ranks.get(labels[index], len(ranks)))
    places = np.full(len(indices), len(shown)) + np.isnan(indices)
    for place, index in enumerate(shown):
        places[indices == index] = place
    used, places = np.unique(places, return_inverse=True)
    texts = [*(str(labels[index]) for index in shown), "(other)", "(a gap)"]
    return places, [texts[place] for place in used]


def _set_labels(axes: Any, texts: list[str]) -> None:
    """Upright where they do not fit side by side, and small enough not to touch."""
    texts = [shortened(text, _LABEL_WIDTH) for text in texts]
    fits = len(texts) * (max(map(len, texts)) + 1) <= _PANEL_WIDTH
    style = {} if fits else {"rotation": 90, "fontsize": min(9, 190 / len(texts))}
    axes.set_xticks(range(len(texts)), texts, parse_math=False, **style)
    axes.set_xlim(-0.6, len(texts) - 0.4)


def _means(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each value of ``x``, or over runs of neighbouring ones."""
    distinct, steps = np.unique(x, return_inverse=True)
    if len(distinct) > _MAX_STEPS:
        steps = steps * _MAX_STEPS // len(distinct)
    counts = np.bincount(steps)
    return np.bincount(steps, x) / counts, np.bincount(steps, y) / counts
