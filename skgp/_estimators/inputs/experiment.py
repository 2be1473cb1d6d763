"""Check what users say of how the data was measured: its noise, censoring and clusters."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from ..._engine.forms import Form
from ..._inference.noise.clusters import LabelColumns
from ..._losses import LINKED_LOSSES, LogSquared, Loss, LossFunction
from ...expression._names import brief, spell
from ...expression._table import Table, as_frame, column_names

NOISES = "auto", "constant", "relative", "power", "lognormal"


def check_combination(
    loss: str | LossFunction, noise: str, sigma: Any, censored: Any, sigma_X: Any
) -> None:
    """Of two parameters, and three arguments of ``fit``."""
    sigma, censored, sigma_X = (given is not None for given in (sigma, censored, sigma_X))
    if sigma and loss in list(LINKED_LOSSES):
        raise ValueError(f'loss="{loss}" says how the noise varies, so it takes no sigma.')
    if noise not in ("auto", "constant"):
        if sigma:
            raise ValueError(
                f'sigma gives the noise of each row, so noise="{noise}" needs a fit without sigma.'
            )
        if loss in list(LINKED_LOSSES):
            raise ValueError(
                f'loss="{loss}" says how the noise varies, and noise="{noise}" needs loss="rmse".'
            )
        if loss != "rmse":
            raise ValueError(f'noise="{noise}" needs loss="rmse".')
    if sigma_X and not sigma:
        raise ValueError(
            "sigma_X needs sigma: the errors of the features are weighed against those of y."
        )
    if (censored or sigma_X) and loss != "rmse":
        raise ValueError(f'{"censored" if censored else "sigma_X"} needs loss="rmse".')
    if censored and sigma_X:
        raise ValueError("censored and sigma_X cannot be given together.")


def under_noise(loss: Loss, noise: str) -> Loss:
    return LogSquared() if noise == "lognormal" else loss


def checked_censored(censored: Any, weights: np.ndarray) -> np.ndarray | None:
    """None if no row that counts is censored."""
    if censored is None:
        return None
    meaning = "-1 where the true value is at or below y, 1 where it is at or above, and else 0"
    if np.asarray(censored).dtype.kind == "b":
        raise ValueError(f"censored must be {meaning}. True and False do not say on which side.")
    try:
        sides = check_array(censored, ensure_2d=False, dtype=np.float64, input_name="censored")
    except (TypeError, ValueError) as error:
        raise ValueError(f"censored must be {meaning} ({error}).") from error
    if sides.shape != weights.shape:
        raise ValueError(f"censored has shape {sides.shape}, but must be {weights.shape}.")
    if len(wrong := np.flatnonzero(~np.isin(sides, (-1, 0, 1)))):
        raise ValueError(
            f"censored must be {meaning}, but is {sides[wrong[0]]:g} in row {wrong[0]}."
        )
    if sides[weights > 0].all():
        raise ValueError("Every row is censored, so no value has been measured to fit.")
    return sides if sides[weights > 0].any() else None


def checked_sigma_X(estimator: Any, sigma_X: Any, X: np.ndarray) -> np.ndarray | None:
    """None if all are 0. A category, and a gap, has no error."""
    if sigma_X is None:
        return None
    names = getattr(estimator, "feature_names_in_", None)
    frame = as_frame(sigma_X)
    given = None if frame is None else column_names(frame)
    if names is not None and given is not None and set(given) == set(names):
        sigma_X = Table(sigma_X).matrix({})[:, [given.index(name) for name in names]]
    try:
        sigma_X = np.array(sigma_X, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sigma_X must hold numbers, with 0 for labels ({error}).") from error
    if sigma_X.shape == (len(X),) and X.shape[1] == 1:
        sigma_X = sigma_X[:, None]
    if sigma_X.shape not in (X.shape, X.shape[1:], ()):
        raise ValueError(
            f"sigma_X has shape {sigma_X.shape}, but must have that of X, {X.shape}; or one number "
            "for each feature, or one for all."
        )
    is_measured = ~np.isnan(X)
    is_measured[:, list(getattr(estimator, "_categories_in_", ()))] = False
    sigma_X = np.where(is_measured, sigma_X, 0.0)
    if len(wrong := np.argwhere(~(np.isfinite(sigma_X) & (sigma_X >= 0)))):
        row, column = wrong[0]
        raise ValueError(
            f"sigma_X must be finite and not negative, but is {sigma_X[row, column]} in row {row} "
            f"of column {column}."
        )
    return sigma_X if sigma_X.any() else None


def cluster_column(cluster: Any, table: Table) -> int | None:
    """The one that the parameter names, if it does."""
    if cluster is None or cluster == "auto":
        return None
    names = table.names or tuple(f"x{j}" for j in range(table.n_columns))
    if cluster in names:
        column = names.index(cluster)
    elif isinstance(cluster, Integral) and 0 <= int(cluster) < table.n_columns:
        column = int(cluster)
    else:
        raise ValueError(
            f"cluster={brief(cluster)} is no column of X. The columns are {brief(list(names))}."
        )
    if (n_labels := len(table.labels(column))) < 2 or n_labels == table.n_rows:
        raise ValueError(
            f"cluster={brief(cluster)} needs two labels or more, and rows that share one. That "
            f"column has {n_labels:,} in {table.n_rows:,} rows."
        )
    return column


def cluster_candidates(cluster: Any, table: Table, X: np.ndarray, form: Form) -> LabelColumns:
    """Under "auto": all that the formula does not read as numbers, if they are labels or whole."""
    if (given := cluster_column(cluster, table)) is not None or cluster is None:
        columns = [] if given is None else [given]
    else:
        unread = set(range(table.n_columns)).difference(form.formula.numeric_columns())
        columns = [j for j in sorted(unread) if not (np.nan_to_num(X[:, j]) % 1).any()]
    labels = {}
    for j in columns:
        labels[j] = table.indices(j, dict(enumerate(table.labels(j))))
    return LabelColumns(labels, given is not None)


def random_symbols(names: Any, form: Form) -> list[int]:
    """Those that the parameter ``random_effects`` names."""
    symbols = []
    for name in dict.fromkeys(names or ()):
        if name not in form.symbols:
            raise ValueError(
                f"random_effects names {brief(name)}, which is no constant of the formula. Its "
                f"constants are {brief(list(form.symbols))}."
            )
        symbols.append(form.symbols.index(name))
        if (lookup := form.by_label.get(symbols[-1])) is None:
            raise ValueError(
                f"The random effect {name!r} does not go by label. Write {name}[column] in the "
                "formula, with the column of the subjects."
            )
        if len(lookup.labels) < 2:
            column = spell(form.formula.feature_names[lookup.column])
            raise ValueError(
                f"The random effect {name}[{column}] has one label, which cannot show a variance."
            )
    return symbols
