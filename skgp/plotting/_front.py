"""The plot of ``pareto_front_``."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from skgp._estimators.core.results import brief_text, predictions_of, size_of
from skgp._estimators.inputs.data import checked_features
from skgp.plotting._axes import add_legend, axes_or_new, label_axes
from skgp.scorers._wrappers import unwrap

_MAX_RIVALS, _LABEL_WIDTH = 4, 48
_LOSS_NAMES = {
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "canberra": "Canberra distance",
    "huber": "Huber loss",
    "poisson": "mean Poisson deviance",
    "gamma": "mean gamma deviance",
    "tweedie": "mean Tweedie deviance",
}


class ParetoFrontDisplay:
    """The lowest loss that a run reached at each size.

    Parameters
    ----------
    sizes, losses : array-like of shape (n_formulas,)
        The front, by rising size.
    test_losses : array-like of shape (n_formulas,), default=None
        The loss of the same formulas on other rows.
    chosen : tuple of (size, loss), default=None
        The model that the estimator returned, which is marked with a star.
    formula : str, default=None
        The text of that model, for the legend.
    rivals : sequence of (size, loss, str), default=()
        Other formulas to mark, each with its text.
    loss_name : str, default="loss"
        The label of the vertical axis.

    Attributes
    ----------
    lines_ : dict of str to Line2D
        "training", and "test" and "chosen" where they were given.
    rival_lines_ : list of Line2D
        The mark of each rival.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure

    Examples
    --------
    >>> from skgp.plotting import ParetoFrontDisplay
    >>> list(ParetoFrontDisplay([1, 5, 9], [4.0, 2.0, 1.9], chosen=(5, 2.0)).plot().lines_)
    ['training', 'chosen']
    """

    def __init__(
        self,
        sizes: ArrayLike,
        losses: ArrayLike,
        *,
        test_losses: ArrayLike | None = None,
        chosen: tuple[float, float] | None = None,
        formula: str | None = None,
        rivals: Sequence[tuple[float, float, str]] = (),
        loss_name: str = "loss",
    ) -> None:
        self.sizes = sizes
        self.losses = losses
        self.test_losses = test_losses
        self.chosen = chosen
        self.formula = formula
        self.rivals = rivals
        self.loss_name = loss_name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike | None = None,
        y: ArrayLike | None = None,
        *,
        ax: Any = None,
        **line_kw: Any,
    ) -> Self:
        """Draw the front of a fitted estimator, with its model and the four likeliest rivals.

        Parameters
        ----------
        estimator : estimator
            A fitted skgp estimator, or a pipeline, target transformer or search that holds one.
        X, y : array-like, default=None
            Test rows and their target, on which every formula is scored as well.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        **line_kw
            Passed to ``Axes.plot`` for the training and test lines.

        Returns
        -------
        ParetoFrontDisplay
        """
        if (X is None) != (y is None):
            raise ValueError("Give both X and y to draw the test loss, or neither.")
        gp, X, y = unwrap(estimator, cls.__name__, X, y)
        front, test_losses = gp.pareto_front_, None
        if y is not None:
            features = checked_features(gp, X, reset=False)
            target, weights = gp._test_target(y)
            check_consistent_length(features, target)
            outputs = (predictions_of(entry.expression, features) for entry in front)
            test_losses = [gp._loss()(target, values, weights) for values in outputs]
        records = getattr(gp, "rivals_", [])
        own = next((record for record in records if record.expression == gp._model), None)
        rivals = [record for record in records if record is not own][:_MAX_RIVALS]
        return cls(
            [entry.size for entry in front],
            [entry.loss for entry in front],
            test_losses=test_losses,
            chosen=(size_of(gp._model), gp._training_loss() if own is None else own.loss),
            formula=brief_text(gp._model, _LABEL_WIDTH) if own is None else _label(own),
            rivals=[(record.size, record.loss, _label(record)) for record in rivals],
            loss_name=_loss_name(gp),
        ).plot(ax, **line_kw)

    def plot(self, ax: Any = None, **line_kw: Any) -> Self:
        """Draw on `ax`, or in a new figure. `line_kw` is passed to ``Axes.plot``."""
        ax = axes_or_new(ax)
        self.lines_ = {}
        for name, losses in (("training", self.losses), ("test", self.test_losses)):
            if losses is not None:
                style = {"label": name, "marker": ".", "drawstyle": "steps-post", **line_kw}
                (self.lines_[name],) = ax.plot(self.sizes, losses, **style)
        if self.chosen is not None:
            label = "chosen" if self.formula is None else f"chosen: {self.formula}"
            (self.lines_["chosen"],) = ax.plot(*self.chosen, "k*", markersize=12, label=label)
        self.rival_lines_ = [
            ax.plot(
                size, loss, linestyle="", marker=marker, fillstyle="none", label=f"rival: {text}"
            )[0]
            for (size, loss, text), marker in zip(self.rivals, cycle("osD^"))
        ]
        label_axes(ax, "size", self.loss_name)
        ax.locator_params(axis="x", integer=True)
        add_legend(ax, [])
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _label(record: Any) -> str:
    text = brief_text(record.expression, _LABEL_WIDTH)
    return f"{text} ({record.probability:.0%})" if "probability" in record else text


def _loss_name(model: Any) -> str:
    if getattr(model, "_n_classes", 0):
        return "log loss"
    loss = getattr(model, "loss", "rmse")
    if callable(loss):
        return str(getattr(loss, "__name__", "loss"))
    return (
        f"pinball loss at {model.quantile:g}" if loss == "quantile" else _LOSS_NAMES.get(loss, loss)
    )
