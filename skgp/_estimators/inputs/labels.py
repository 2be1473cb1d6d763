"""Check a target of classes."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from ...expression._table import plain_cell, readable
from .data import holds_times


def checked_labels(estimator: Any, y: Any, n_rows: int, name: str) -> np.ndarray:
    if y is None:
        owner = type(estimator).__name__
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    y = readable(y, name)
    if holds_times(y):
        raise ValueError(
            f"{name} holds dates or durations. To use them as classes, convert to text."
        )
    has_gaps = np.ma.is_masked(y)
    # NumPy would turn a NaN in a list of text into the text "nan".
    y = np.array(y, object) if isinstance(y, list | tuple) else np.asarray(y)
    if y.ndim == 2 and y.shape[1] > 1:
        raise ValueError(
            f"{name} has {y.shape[1]} columns, but must have one label to a row. Wrap the "
            "estimator in sklearn.multioutput.MultiOutputClassifier to fit each column."
        )
    y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {name} has {len(y)} "
            f"and its features have {n_rows}."
        )
    distinct = [plain_cell(label) for label in set(y.tolist())]
    if has_gaps or any(label is None or label in (np.inf, -np.inf) for label in distinct):
        raise ValueError(f"Input {name} contains NaN or infinity. Drop those rows before fitting.")
    if len(kinds := {isinstance(label, str) for label in distinct}) > 1:
        raise ValueError(f"{name} mixes text and numbers. Convert its labels to one type.")
    y = np.array(y.tolist()) if y.dtype == object and kinds == {False} else y
    check_classification_targets(y)
    return y


def class_numbers(labels: np.ndarray, classes: np.ndarray, name: str) -> np.ndarray:
    numbers = {label: float(number) for number, label in enumerate(classes.tolist())}
    distinct, places = np.unique(labels, return_inverse=True)
    if unknown := [label for label in distinct.tolist() if label not in numbers]:
        raise ValueError(
            f"{name} has the labels {unknown!r:.80}, which are not among the model's classes, "
            f"{classes.tolist()!r:.200}."
        )
    return np.array([numbers[label] for label in distinct.tolist()])[places]
