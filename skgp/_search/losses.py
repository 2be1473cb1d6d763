"""Losses in plain NumPy, as reported to users."""

from collections.abc import Callable
from numbers import Real

import numpy as np

from .._kernels.losses import ABSOLUTE, CANBERRA, SQUARED
from .rows import Rows

Loss = str | Callable[[np.ndarray, np.ndarray, np.ndarray], float]
KINDS = {"rmse": SQUARED, "mae": ABSOLUTE, "canberra": CANBERRA}


def plain_loss(
    loss: Loss, y_true: np.ndarray, y_pred: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The loss of predictions, or ``inf`` if they or it are not finite."""
    if not np.isfinite(y_pred).all():
        return np.inf
    with np.errstate(all="ignore"):
        if callable(loss):
            weights = np.ones(len(y_true)) if weights is None else weights / weights.mean()
            value = _call(loss, y_true, y_pred, weights)
        else:
            errors = np.abs(y_pred - y_true)
            if loss == "canberra":
                errors = np.where(errors == 0, 0.0, errors / (np.abs(y_true) + np.abs(y_pred)))
            power, unit = 2 if loss == "rmse" else 1, errors.max() or 1.0
            value = np.average((errors / unit) ** power, weights=weights) ** (1 / power) * unit
    return float(value) if np.isfinite(value) else np.inf


def check_loss(loss: Loss, rows: Rows) -> None:
    """Refuse a user's loss that is never finite.

    It may fail on some predictions: a correlation does on constants, a logarithm on exact ones.
    """
    if not callable(loss) or rows.limits[0] == rows.limits[1]:
        return
    for share in (0.0, 0.5, 1.0):
        y_pred = share * rows.y + (1 - share) * rows.mean
        if np.isfinite(plain_loss(loss, rows.y, y_pred, rows.weights)):
            return
    raise ValueError(
        f"The loss {_name(loss)} must return a finite number, but does not for the target's mean, "
        "for the target itself, or halfway between them."
    )


def _name(loss: Callable[..., float]) -> str:
    return getattr(loss, "__name__", repr(loss))


def _call(loss: Callable[..., float], *arrays: np.ndarray) -> float:
    name = _name(loss)
    try:
        value = loss(*(array.copy() for array in arrays))
    except Exception as error:
        raise ValueError(
            f"The loss {name}, called as loss(y_true, y_pred, sample_weight), raised {error!r}."
        ) from error
    if not isinstance(value, Real):
        raise ValueError(f"The loss {name} must return one number, but returned {value!r:.80}.")
    return value
