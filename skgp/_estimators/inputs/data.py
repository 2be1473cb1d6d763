"""Check what users pass as data, and split it."""

import warnings
from datetime import date, time, timedelta
from functools import cache
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import check_array, column_or_1d

from ..._engine.rows import Rows
from ..._inference.noise.censoring import Limits, marked
from ...expression._categories import is_label
from ...expression._table import Table, as_frame, plain_cell, readable
from .categories import find_categories, warn_of_unseen, with_cluster
from .columns import check_count, check_names, refuse_sparse, table_of
from .encoding import Encoding
from .experiment import checked_censored, checked_sigma_X
from .text import DATES_ADVICE
from .totals import without_totals


class FitArguments(NamedTuple):
    """The arguments of ``fit``, unchecked."""

    X: Any
    y: Any
    sample_weight: Any
    X_val: Any
    y_val: Any
    sigma: Any = None
    sample_weight_val: Any = None
    censored: Any = None
    sigma_X: Any = None


class Split(NamedTuple):
    training: Rows
    validation: Rows | None
    # The places in the user's table of the rows that were held out, and of the training rows.
    validation_indices: np.ndarray
    row_numbers: np.ndarray
    # Every row of X with a positive weight: where the exports must match ``predict``.
    X: np.ndarray
    # For any further draw of rows.
    seed: int
    # Once ``training`` has the search's own columns: what they stand for.
    encoding: Encoding | None = None
    # The values of the target that mark censored rows.
    censoring: Limits | None = None


def checked_split(estimator: Any, given: FitArguments, seed: int, *, reset: bool) -> Split:
    X = checked_features(estimator, given.X, reset=reset)
    weights = checked_weights(given.sample_weight, len(X))
    counts = weights
    y, weights = estimator._target(readable(given.y, "y"), weights, "y")
    weights = without_totals(X, y, weights)
    validation = _checked_validation(estimator, given)
    rows, kept, censoring = checked_rows(estimator, given, X, y, weights, counts)
    split = _split(rows, kept, validation, estimator.validation_fraction, seed)
    return split._replace(censoring=censoring)


def _checked_validation(estimator: Any, given: FitArguments) -> Rows | None:
    if (given.X_val is None) != (given.y_val is None):
        raise ValueError("X_val and y_val must be given together.")
    if given.X_val is None:
        if given.sample_weight_val is not None:
            raise ValueError(
                "sample_weight_val needs X_val and y_val. The rows that validation_fraction holds "
                "out keep their sample_weight."
            )
        return None
    if (fraction := estimator.validation_fraction) not in (
        None,
        0,
        type(estimator).validation_fraction,
    ):
        warn_of_idle("validation_fraction", fraction, "a fit without X_val")
    X = checked_features(estimator, given.X_val, reset=False, name="X_val")
    weights = checked_weights(given.sample_weight_val, len(X), "sample_weight_val")
    y, weights = estimator._target(given.y_val, weights, "y_val")
    kept = slice(None) if weights.all() else weights > 0
    return Rows(X[kept], y[kept], weights[kept])


def checked_features(estimator: Any, X: Any, *, reset: bool, name: str = "X") -> np.ndarray:
    """As an expression takes them. An estimator that models gaps gets NaN, and labels' indices."""
    refuse_sparse(X, name)
    X = readable(X, name)
    if (frame := as_frame(X)) is not None:
        X = Table(frame)
    if hasattr(estimator, "categorical_features" if reset else "_categories_in_"):
        return _checked_table(estimator, X, reset, name)
    _refuse_non_numbers(X, name)
    if reset and frame is not None:
        _warn_of_labels(estimator, frame)
    X = _as_numbers(estimator, X, reset, name)
    # The extremes are non-finite if any value is, and finding them copies nothing.
    if not np.isfinite([X.min(), X.max()]).all():
        column = int(np.isfinite(X).all(axis=0).argmin())
        label = _label(estimator, column)
        raise ValueError(
            f"Input {name} contains NaN or infinity, first in column {label!r}. Drop those rows, "
            "or put an imputer such as sklearn.impute.SimpleImputer first in a pipeline "
            "(replace infinity by NaN before it)."
        )
    return X


def _as_numbers(estimator: Any, X: Any, reset: bool, name: str) -> np.ndarray:
    """``X`` is a ``Table`` if it was a frame, here and below."""
    if isinstance(X, Table):
        # scikit-learn cannot convert the null of a decimal in pandas.
        if nw.Decimal in X.schema.values():
            return table_of(estimator, X, reset=reset).matrix({})
        check_names(estimator, X, reset=reset)
        is_ready = 0 < len(X.ready_columns()) == X.n_columns
        X = X.frame.to_numpy() if is_ready else X.frame.to_native()
    else:
        check_names(estimator, None, reset=reset)
    try:
        X = X.astype(np.float64).filled(np.nan) if np.ma.is_masked(X) else X
        X = check_array(
            X, dtype=np.float64, ensure_all_finite=False, estimator=estimator, input_name="X"
        )
    except ValueError as error:
        if "could not convert string" not in str(error):
            raise
        raise ValueError(f"{name} holds text ({error}). {_ENCODE}") from error
    check_count(estimator, X.shape[1], reset=reset)
    return X


def _checked_table(estimator: Any, X: Any, reset: bool, name: str) -> np.ndarray:
    _refuse_non_numbers(X, name, allows_labels=True)
    if is_frame := isinstance(X, Table):
        is_plain = not X.n_rows or all(map(X.is_numeric, range(X.n_columns)))
    else:
        X = X if hasattr(X, "shape") or isinstance(X, list | tuple) else np.asarray(X)
        is_plain = not _holds_labels(np.asarray(X))

    @cache
    def table() -> Table:
        return X if is_frame else Table(X)

    if reset:
        wanted = estimator.categorical_features
        template = getattr(estimator, "template", None) or ""
        has_none = is_plain and isinstance(wanted, str) and "[" not in template
        found = {} if has_none else find_categories(table(), wanted, is_frame, template)
        if (cluster := getattr(estimator, "cluster", None)) not in (None, "auto"):
            found = with_cluster(found, table(), cluster)
        estimator._categories_in_ = found
    if (estimator._categories_in_ or not is_plain) and (X.n_rows if is_frame else len(X)):
        matrix = table_of(estimator, table(), reset=reset).matrix(estimator._categories_in_)
        for j in () if reset else _columns_in_use(estimator):
            warn_of_unseen(table(), j, matrix[:, j], estimator._categories_in_.get(j, ()))
    else:
        matrix = _as_numbers(estimator, X, reset, name)
    if np.isinf([np.fmin.reduce(matrix, axis=None), np.fmax.reduce(matrix, axis=None)]).any():
        label = _label(estimator, int(np.isinf(matrix).any(axis=0).argmax()))
        raise ValueError(
            f"Input {name} contains infinity, first in column {label!r}. Drop those rows, or "
            "replace infinity by NaN: gaps need no imputer here."
        )
    return matrix


def _columns_in_use(estimator: Any) -> list[int]:
    """During a fit, any category may be."""
    fitted = vars(estimator)
    formulas = (
        fitted.get("components_") or fitted.get("expressions_") or [fitted.get("expression_")]
    )
    if formulas[0] is None:
        return list(estimator._categories_in_)
    return sorted({~code for formula in formulas for code in formula._formula.codes if code < 0})


def _warn_of_labels(estimator: Any, frame: nw.DataFrame[Any]) -> None:
    for column, dtype in frame.schema.items():
        if dtype in (nw.Categorical, nw.Enum):
            warnings.warn(
                f"The column {column!r} is categorical, but {type(estimator).__name__} reads its "
                "labels as numbers. Convert it to numbers if that is meant. Otherwise encode it "
                "with OneHotEncoder, or use SymbolicRegressor, which models categories.",
                stacklevel=2,
            )


# On more rows, it pays to look only at the distinct labels.
_FEW_ROWS = 1_000
_TIMES = "dates, times, intervals"
_CONVERT = "Drop it, or turn it into numbers, or into labels of text for a Symbolic estimator."
_ENCODE = "Drop it, or turn it into numbers, for example with OneHotEncoder or OrdinalEncoder."


def _label(estimator: Any, column: int) -> str | int:
    is_named = hasattr(estimator, "feature_names_in_")
    return str(estimator.feature_names_in_[column]) if is_named else column


def holds_times(values: Any) -> bool:
    """NumPy turns its dates into numbers without a word, and a missing one into -9.2e18."""
    values = np.asarray(values)
    kinds = set(map(type, values.flat)) if values.dtype == object else {values.dtype.type}
    times = date, time, timedelta, np.datetime64, np.timedelta64
    return any(issubclass(kind, times) for kind in kinds)


def _first_of_times(X: Any) -> str:
    columns = np.asarray(X).T if np.ndim(X) == 2 else ()
    return next((f" in column {j}" for j, column in enumerate(columns) if holds_times(column)), "")


def _refuse_non_numbers(X: Any, name: str, allows_labels: bool = False) -> None:
    """Name a data frame's column of dates or text, which would fail obscurely or not at all."""
    if not isinstance(X, Table):
        if holds_times(X):
            raise ValueError(f"{name} holds dates or durations{_first_of_times(X)}. {DATES_ADVICE}")
        return
    for j, (column, dtype) in enumerate(X.schema.items()):
        if X.is_numeric(j) or (allows_labels and dtype == nw.String):
            continue
        series = X.frame.get_column(column)
        is_category = allows_labels and dtype in (nw.Categorical, nw.Enum)
        values = (series.unique() if is_category and X.n_rows > _FEW_ROWS else series).to_numpy()
        try:
            if holds_times(values):
                raise TypeError(f"its type is {dtype}")
            if is_category and not _is_temporal(values):
                continue  # Bins and decimals are labels too, and ``Table`` refuses the rest.
            if not (allows_labels and all(map(_is_label_or_gap, set(values)))):
                values.astype(np.float64)
        except (TypeError, ValueError) as error:
            is_text = any(isinstance(value, str) for value in values)
            advice = _ENCODE if is_text else DATES_ADVICE if _is_temporal(values) else _CONVERT
            raise ValueError(
                f"The column {column!r} of {name} holds {'text' if is_text else _TIMES} or other "
                f"values that are not numbers ({error}). {advice}"
            ) from error


def _is_temporal(values: np.ndarray) -> bool:
    """Periods of pandas too."""
    return holds_times(values) or any(hasattr(k, "to_timestamp") for k in set(map(type, values)))


def _holds_labels(values: np.ndarray) -> bool:
    """Or gaps that are not NaN. Any other object gets scikit-learn's error."""
    if values.dtype != object:
        return values.dtype.kind in "SU"
    return any(isinstance(value, str) or plain_cell(value) is None for value in values.flat)


def _is_label_or_gap(value: Any) -> bool:
    return plain_cell(value) is None or is_label(plain_cell(value))


def checked_target(estimator: Any, y: Any, n_rows: int, name: str = "y") -> np.ndarray:
    if y is None:
        owner = type(estimator).__name__
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    y = readable(y, name)
    if holds_times(y):
        raise ValueError(
            f"{name} holds dates or durations, but regression needs numbers. Drop the missing "
            "ones and convert the rest, for example to days: (y - start) / np.timedelta64(1, 'D')."
        )
    if np.ma.is_masked(y):
        y = y.astype(np.float64).filled(np.nan)
    try:
        y = check_array(y, ensure_2d=False, dtype=np.float64, ensure_all_finite=False)
    except TypeError as error:
        raise ValueError(
            f"{name} holds missing values or others that are not numbers ({error}). Drop those "
            "rows before fitting, or convert them."
        ) from error
    except ValueError as error:
        if "could not convert string" not in str(error):
            raise
        raise ValueError(f"{name} holds text ({error}), but regression needs numbers.") from error
    if y.ndim == 2 and y.shape[1] > 1:
        raise ValueError(
            f"{name} has {y.shape[1]} columns, but a formula predicts one. Wrap the estimator in "
            "sklearn.multioutput.MultiOutputRegressor to fit a formula to each."
        )
    y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {name} has {len(y)} "
            f"and its features have {n_rows}."
        )
    if not np.isfinite(y).all():
        raise ValueError(f"Input {name} contains NaN or infinity. Drop those rows before fitting.")
    return y.copy()


def checked_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    if holds_times(sample_weight):
        raise ValueError(f"{name} holds dates or durations. Drop the missing ones, and convert it.")
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name=name)
    if weights.shape != (n_rows,):
        raise ValueError(f"{name} has shape {weights.shape}, but must be ({n_rows},).")
    if weights.min() < 0:
        raise ValueError(f"Negative values in data passed to {name} are not allowed.")
    if not weights.any():
        raise ValueError(f"The weights in {name} are all zero. At least one must be non-zero.")
    return weights


def checked_sigma(sigma: Any, n_rows: int) -> np.ndarray | None:
    if sigma is None:
        return None
    sigma = np.full(n_rows, sigma) if np.ndim(sigma) == 0 else sigma
    sigma = check_array(sigma, ensure_2d=False, dtype=np.float64, copy=True, input_name="sigma")
    if sigma.shape != (n_rows,):
        raise ValueError(f"sigma has shape {sigma.shape}, but must be ({n_rows},) or one number.")
    if sigma.min() <= 0:
        raise ValueError(f"sigma must be above 0, but is {sigma.min()} in row {sigma.argmin()}.")
    return sigma


def checked_rows(
    estimator: Any,
    given: FitArguments,
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    given_weights: np.ndarray,
) -> tuple[Rows, np.ndarray, Limits | None]:
    """The rows of positive weight, their places, and the limits of the censored ones.

    ``given_weights`` has the weights before those of the classes, which repeat no row.
    """
    censoring = None
    if (sides := checked_censored(given.censored, weights)) is not None:
        y, censoring = marked(y, sides)
    sigma = checked_sigma(given.sigma, len(y))
    sigma_X = checked_sigma_X(estimator, given.sigma_X, X)
    kept = np.flatnonzero(weights)
    if len(kept) < len(y):
        X, y, weights, given_weights = (column[kept] for column in (X, y, weights, given_weights))
        sigma, sigma_X = (None if column is None else column[kept] for column in (sigma, sigma_X))
    counts = given_weights if np.ptp(given_weights) and not (given_weights % 1).any() else None
    weights = weights if sigma is None else weights * (sigma.min() / sigma) ** 2
    weighed = None if (given_weights == 1).all() else given_weights
    return Rows(X, y, weights, sigma, counts, weighed, sigma_X), kept, censoring


def _split(
    rows: Rows, kept: np.ndarray, validation: Rows | None, fraction: float | None, seed: int
) -> Split:
    """Unless validation rows are given, hold ``fraction`` out."""
    held_out = np.empty(0, np.intp)
    if validation is not None or not fraction:
        return Split(rows, validation, held_out, kept, rows.X, seed)
    if len(rows) < 2:
        raise ValueError("validation_fraction needs at least 2 samples, but got 1 sample.")
    n_held_out = min(max(1, round(fraction * len(rows))), len(rows) - 1)
    order = np.random.default_rng(seed).permutation(len(rows))
    held_out = np.sort(order[:n_held_out])
    rest = np.sort(order[n_held_out:])
    return Split(rows.take(rest), rows.take(held_out), kept[held_out], kept[rest], rows.X, seed)


def warn_of_idle(name: str, value: Any, need: str) -> None:
    warnings.warn(f"{name}={value!r:.200} has no effect here: it needs {need}.", stacklevel=2)
