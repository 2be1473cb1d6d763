"""The plot of what each term of a sum contributes."""

import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from skgp._estimators.explaining.listing import abbreviated
from skgp.plotting._axes import axes_or_new, shortened
from skgp.scorers._wrappers import unwrap

_LABEL_WIDTH = 48
_MAX_LINES = 4
_MAX_TERMS = 25


class TermsDisplay:
    """How far each term moves the predictions from their mean, with the widest on top.

    At most 25 are drawn. A lookup is shown as ``value[column]``.

    Parameters
    ----------
    contributions : array-like of shape (n_samples, n_terms)
        The value of each term in each row.
    names : sequence of str
        The terms.

    Attributes
    ----------
    spreads_ : dict of str to float
        Each term's standard deviation, the largest first.
    boxes_ : dict
        What ``Axes.boxplot`` returned. The whiskers reach the 1st and the 99th percentile.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from skgp.plotting import TermsDisplay
    >>> TermsDisplay([[1, 0], [2, 6]], ["a", "6*b"]).plot().spreads_
    {'6*b': 3.0, 'a': 0.5}
    """

    def __init__(self, contributions: ArrayLike, names: Sequence[str]) -> None:
        self.contributions, self.names = contributions, names

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: ArrayLike, *, target: Any = None, ax: Any = None, **box_kw: Any
    ) -> Self:
        """Draw the terms of a fitted estimator, other than its constant, before any link.

        Parameters
        ----------
        estimator : estimator
            A fitted ``SymbolicRegressor`` or ``SymbolicClassifier``, or a pipeline or search that
            holds one.
        X : array-like or data frame of shape (n_samples, n_features)
            The rows on which to evaluate the terms.
        target : label, default=None
            With more than two classes, the one whose formula to draw.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        **box_kw
            Passed to ``Axes.boxplot``.

        Returns
        -------
        TermsDisplay
        """
        model, X, _ = unwrap(estimator, cls.__name__, X)
        if not hasattr(model, "predict_terms"):
            raise TypeError(
                f"{cls.__name__} needs a SymbolicRegressor or a SymbolicClassifier, but got "
                f"{type(model).__name__}."
            )
        terms = of_class(model, model.terms_, target)
        values = of_class(model, model.predict_terms(X), target)
        varying = [i for i, term in enumerate(terms) if term._formula.columns()] or [0]
        names = [abbreviated(terms[i]) for i in varying]
        return cls(values[:, varying], names).plot(ax, **box_kw)

    def plot(self, ax: Any = None, **box_kw: Any) -> Self:
        """Draw on `ax`, or in a new figure. `box_kw` is passed to ``Axes.boxplot``."""
        values = np.asarray(self.contributions, float)
        if values.ndim != 2 or values.shape[1] != len(self.names):
            raise ValueError(
                f"contributions needs a column for each of the {len(self.names)} names, but has "
                f"the shape {values.shape}."
            )
        columns = [column[np.isfinite(column)] for column in values.T]
        order = sorted(range(len(columns)), key=lambda i: -columns[i].std())
        self.spreads_ = {self.names[i]: float(columns[i].std()) for i in order}
        order = order[:_MAX_TERMS]
        texts = [_wrapped(self.names[i]) for i in order]
        # Each term gets the room that its label needs.
        heights = np.array([text.count("\n") + 2 for text in texts]) / 2
        places = heights / 2 - heights.cumsum()
        ax = axes_or_new(ax, (9, 1.2 + 0.36 * heights.sum()))
        style = {"orientation": "horizontal", "whis": (1, 99), "showfliers": False, **box_kw}
        centred = [columns[i] - columns[i].mean() for i in order]
        self.boxes_ = ax.boxplot(centred, positions=places, **style)
        ax.set_yticks(places, texts, parse_math=False)
        ax.set_ylim(-heights.sum(), 0)
        ax.axvline(0, color="grey", linewidth=0.8)
        ax.set_xlabel("contribution, less its mean")
        if len(order) < len(columns):
            ax.set_title(f"the {len(order)} widest of {len(columns):,} terms")
        ax.grid(alpha=0.3, axis="x")
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _wrapped(text: str) -> str:
    """Lines break at spaces and after operators, and not within a name."""
    pieces = re.findall(r"[^ */]+[ */]*|[ */]+", text)
    lines = [""]
    for piece in pieces:
        if lines[-1] and len(lines[-1] + piece) > _LABEL_WIDTH:
            lines.append("")
        lines[-1] += shortened(piece, _LABEL_WIDTH)
    return "\n".join(lines[:_MAX_LINES]) + "…" * (len(lines) > _MAX_LINES)


def of_class(model: Any, found: Any, target: Any) -> Any:
    """With more than two classes ``found`` has an item for each, and ``target`` picks one."""
    if not hasattr(model, "expressions_"):
        if target is not None:
            raise ValueError("target is for a model of more than two classes.")
        return found
    if target not in (classes := model._classes_in_.tolist()):
        raise ValueError(f"Each class has a formula. Set target to one of {classes}.")
    return found[classes.index(target)]
