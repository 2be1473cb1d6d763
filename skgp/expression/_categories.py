"""Categories and gaps in a postfix tree.

In the matrix that a tree takes, a category is the index of its label, ``UNSEEN`` for any other
label, and NaN for a gap. ``region in ("north", "east")`` is the feature, a ``LABEL`` node for each
index, and ``IN``, so its size is what a reader counts. A gap is NaN in a numeric column too, and
``fill`` and ``is_missing`` take the feature itself, with a constant after it in ``fill``.

A lookup is the feature, a ``CONST`` with the typical value, an ``ENTRY`` node for each index from 0
on with that label's value as its constant, and ``LOOKUP``. Entries do not count towards the size.
"""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skgp import _operators as op
from skgp.expression._names import brief

Label = str | int | float | bool
UNSEEN = -1.0


def is_label(value: object) -> bool:
    if isinstance(value, str):
        return True
    return isinstance(value, int | float) and abs(value) <= sys.float_info.max


def plain(value: Any) -> Any:
    """Return a cell's value in Python's own types, or None for a gap."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if (value == value) is True else None  # pandas' NA is neither equal nor unequal


def membership(column: int, indices: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes and constants of ``feature in (labels)``, which for one label is ``==``."""
    labels = list(indices)
    codes = [~column, *[op.LABEL] * len(labels), op.IN]
    return np.array(codes, dtype=np.int32), np.array([0, *labels, 0], dtype=np.float64)


def lookup(feature: int, typical: float, values: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes and constants of a number that depends on a feature's label.

    ``values`` goes by index. A gap, an unseen label and any later index get ``typical``.
    """
    entries = np.asarray(values, dtype=np.float64)
    if not len(entries):
        return np.array([op.CONST], dtype=np.int32), np.array([typical], dtype=np.float64)
    codes = [~feature, op.CONST, *[op.ENTRY] * len(entries), op.LOOKUP]
    return np.array(codes, dtype=np.int32), np.concatenate([[0.0, typical], entries, [0.0]])


def lookup_spans(codes: ArrayLike) -> list[tuple[int, int]]:
    """Return the first and the last node of each lookup: its feature, and ``LOOKUP``."""
    codes = np.asarray(codes)
    starts = np.flatnonzero((codes[:-1] == op.CONST) & (codes[1:] == op.ENTRY)) - 1
    return list(zip(starts.tolist(), np.flatnonzero(codes == op.LOOKUP).tolist(), strict=True))


def check_distinct(labels: Iterable[Label], keys: Iterable[object], target: str) -> None:
    """Refuse two labels that an export would write as the same key."""
    owners: dict[object, Label] = {}
    for label, key in zip(labels, keys, strict=True):
        if (other := owners.setdefault(key, label)) != label:
            raise ValueError(
                f"{target} cannot tell the label {brief(other)} from {brief(label)}. Fit with "
                "labels that are all text, and distinct as text."
            )


def reader_of(codes: Sequence[int], node: int) -> int | None:
    """Return the operator that copes with gaps in the feature at a node, if there is one."""
    following = codes[node + 1 : node + 3]
    if following and following[0] in (op.LABEL, op.IS_MISSING):
        return following[0]
    if following == [op.CONST, op.ENTRY]:
        return op.LOOKUP
    return op.FILL if following == [op.CONST, op.FILL] else None


def is_well_placed(codes: Sequence[int], node: int) -> bool:
    """Tell whether a node of a valid tree keeps the rules above."""
    code, before = codes[node], codes[node - 1]
    if code == op.LABEL:
        followed = node + 1 < len(codes) and codes[node + 1] in (op.LABEL, op.IN)
        return followed and (before < 0 or before == op.LABEL)
    if code == op.ENTRY:
        followed = node + 1 < len(codes) and codes[node + 1] in (op.ENTRY, op.LOOKUP)
        is_first = node > 1 and before == op.CONST and codes[node - 2] < 0
        return followed and (is_first or before == op.ENTRY)
    if code == op.LOOKUP:
        return before == op.ENTRY
    if code == op.FILL:
        return before == op.CONST and codes[node - 2] < 0
    return before == op.LABEL if code == op.IN else before < 0 or code != op.IS_MISSING
