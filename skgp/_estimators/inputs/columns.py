"""Note the columns of X in ``fit``, and check them afterwards.

scikit-learn's ``validate_data`` takes no subclass of ``str`` for a name, and in 1.6 sees no names
in a frame of polars 2. The messages keep the phrases that its checks and users' filters look for.
"""

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from ...expression._table import Table, as_frame, column_names

_MAX_LISTED = 5


def table_of(estimator: Any, X: Any, *, reset: bool) -> Table:
    """``X`` may be a ``Table`` already."""
    refuse_sparse(X)
    table = X if isinstance(X, Table) else Table(X)
    if not table.n_rows:
        raise ValueError("X has no rows.")
    check_names(estimator, table, reset=reset)
    check_count(estimator, table.n_columns, reset=reset)
    return table


def feature_position(feature: Any, names: Sequence[str], parameter: str) -> int:
    """From a name or a position, which the user gave as that ``parameter``."""
    if isinstance(feature, Integral) and 0 <= int(feature) < len(names):
        return int(feature)
    if not isinstance(feature, str) or feature not in names:
        raise ValueError(
            f"{parameter} has {feature!r:.80}, which is no feature's name or position."
        )
    return names.index(feature)


def refuse_sparse(X: Any, name: str = "X") -> None:
    if sparse.issparse(X):
        raise TypeError(f"Sparse data is not supported. Pass a dense array: {name}.toarray().")


def check_count(estimator: Any, n_columns: int, *, reset: bool) -> None:
    if reset:
        estimator.n_features_in_ = n_columns
    elif n_columns != estimator.n_features_in_:
        raise ValueError(
            f"X has {n_columns} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )


def check_names(estimator: Any, X: Any, *, reset: bool) -> None:
    names = _names_of(X)
    if reset:
        vars(estimator).pop("feature_names_in_", None)
        if names:
            estimator.feature_names_in_ = np.array(names, object)
        return
    fitted = tuple(getattr(estimator, "feature_names_in_", ()))
    owner = type(estimator).__name__
    if names and not fitted:
        message = f"X has feature names, but {owner} was fitted without feature names"
        warnings.warn(message, stacklevel=2)
    elif fitted and not names:
        message = f"X does not have valid feature names, but {owner} was fitted with feature names"
        warnings.warn(message, stacklevel=2)
    elif names != fitted:
        differences = _listed("unseen at fit time", {*names} - {*fitted})
        differences += _listed("seen at fit time, yet now missing", {*fitted} - {*names})
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            + (differences or "Feature names must be in the same order as they were in fit.\n")
        )


def _names_of(X: Any) -> tuple[str, ...]:
    if isinstance(X, Table) and X.names is not None:
        return X.names
    if (frame := X.frame if isinstance(X, Table) else as_frame(X)) is None:
        return ()
    names = column_names(frame)
    if names is None and any(isinstance(column, str) for column in frame.columns):
        raise TypeError(
            "Feature names are only supported if all input features have string names, but X has "
            "text beside other names. Convert them, as with X.columns = X.columns.astype(str)."
        )
    return names or ()


def _listed(which: str, names: set[str]) -> str:
    shown = sorted(names)[:_MAX_LISTED] + ["..."] * (len(names) > _MAX_LISTED)
    return f"Feature names {which}:\n" + "".join(f"- {name}\n" for name in shown) if names else ""
