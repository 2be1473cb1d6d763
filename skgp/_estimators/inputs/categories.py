"""Which columns of a table are categories, and which of their labels are worth remembering."""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from ...expression._categories import UNSEEN, Label
from ...expression._names import brief
from ...expression._table import Table, find_twins
from .experiment import cluster_column
from .given_template import labelled_columns
from .text import misread


def find_categories(
    table: Table, wanted: Any, is_frame: bool, template: str = ""
) -> dict[int, tuple[Label, ...]]:
    """``wanted`` is ``categorical_features``. What a template has in brackets is one too."""
    given = labelled_columns(
        template, tuple(map(str, table.names or (f"x{j}" for j in range(table.n_columns))))
    )
    if isinstance(wanted, str):
        columns = [j for j in range(table.n_columns) if table.is_categorical(j) and j not in given]
        columns = [j for j in columns if not _is_numbers_as_text(table, j, is_frame)]
        for j in columns:
            if not table.has_categorical_type(j) and (problem := misread(table.counts(j))):
                raise table.error(
                    j, f"{problem} If it is a category, name it in categorical_features"
                )
    else:
        columns = _listed(table, [] if wanted is None else list(wanted))
    return {j: _repeated_labels(table, j) for j in sorted({*columns, *given})}


def with_cluster(
    categories: dict[int, tuple[Label, ...]], table: Table, cluster: str | int
) -> dict[int, tuple[Label, ...]]:
    """The column that ``cluster`` names is a category, even if its labels are numbers."""
    column = cluster_column(cluster, table)
    assert column is not None
    return dict(sorted({**categories, column: _repeated_labels(table, column)}.items()))


def warn_of_unseen(
    table: Table, column: int, indices: np.ndarray, known: tuple[Label, ...]
) -> None:
    """If a label is a known one misspelt; or if none is known, so that all may be."""
    if not (known and (indices == UNSEEN).any()):
        return
    cells = table.counts(column)
    by_folded = {_folded(label): label for label in known}
    is_known = set(known).__contains__
    misspelt = [cell for cell in cells if not is_known(cell) and _folded(cell) in by_folded]
    name = table.name(column)
    if misspelt:
        found = (
            f"The column {name!r} has the label {brief(misspelt[0])}, which differs only by case "
            f"or spaces from {brief(by_folded[_folded(misspelt[0])])} in fit."
        )
    elif np.fmax.reduce(indices) == UNSEEN:
        found = (
            f"No label in the column {name!r} is one that the model knows: it has "
            f"{brief(next(iter(cells)))}, where fit had labels such as {brief(known[0])}."
        )
    else:
        return
    warnings.warn(f"{found} These rows are predicted as for any unseen label.", stacklevel=2)


def warn_of_spellings(table: Table, column: int, labels: Iterable[Label]) -> None:
    """They stay apart, since ``mm`` and ``Mm`` may be two things, and exports compare exactly."""
    by_folded: dict[str, Label] = {}
    for label in labels:
        if (first := by_folded.setdefault(_folded(label), label)) != label:
            warnings.warn(
                f"The column {table.name(column)!r} has the labels {brief(first)} and "
                f"{brief(label)}, which differ only by case or spaces, and are fitted as two. If "
                "they are one, clean the column first, as with .str.strip().str.lower() in pandas.",
                stacklevel=2,
            )
            return


def _folded(label: Label) -> str:
    return " ".join(str(label).split()).casefold()


def _listed(table: Table, wanted: list[Any]) -> list[int]:
    n = table.n_columns
    if wanted and all(isinstance(item, bool | np.bool_) for item in wanted):
        if len(wanted) != n:
            raise ValueError(
                f"As a mask, categorical_features needs {n} values, one for each feature, but has "
                f"{len(wanted)}."
            )
        return np.flatnonzero(wanted).tolist()
    positions: dict[Any, int] = {name: j for j, name in enumerate(table.names or ())}
    for item in wanted:
        if isinstance(item, Integral) and not isinstance(item, bool) and 0 <= int(item) < n:
            positions[item] = int(item)
        elif item not in positions:
            raise ValueError(
                f"categorical_features lists {item!r}, which is neither the name of a column of X "
                f"nor a position from 0 to {n - 1}."
            )
    return sorted({positions[item] for item in wanted})


def _is_numbers_as_text(table: Table, column: int, is_frame: bool) -> bool:
    """Whole numbers as text in a frame are codes, such as postcodes. Fractions are measurements."""
    if table.has_categorical_type(column):
        return False
    try:
        numbers = table.numbers(column)
    except ValueError:
        return False
    return not is_frame or bool((numbers[np.isfinite(numbers)] % 1).any())


def _repeated_labels(table: Table, column: int) -> tuple[Label, ...]:
    """A label of one row cannot earn a test, and ids would make a stored model huge."""
    labels = table.labels(column)
    counts = table.counts(column)
    if twins := find_twins(labels, labels):
        raise table.error(
            column,
            f"has both {brief(twins[0])} and {brief(twins[1])}. Convert its labels to one type, "
            "for example with dtype= in pandas.read_csv",
        )
    repeated = tuple(label for label in labels if counts[label] > 1)
    in_use = set(map(_folded, repeated))
    warn_of_spellings(table, column, (label for label in labels if _folded(label) in in_use))
    return repeated
