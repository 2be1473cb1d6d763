"""A formula as a tree over the columns, primitives and labels of another fit."""

from collections.abc import Mapping, Sequence

import numpy as np

from skgp import _operators as op
from skgp.expression._categories import Label, lookup, lookup_spans
from skgp.expression._formula import Formula
from skgp.expression._names import brief
from skgp.expression._primitive import Primitive


def recoded(
    formula: Formula,
    feature_names: Sequence[str],
    primitives: Sequence[Primitive],
    categories: Mapping[int, Sequence[Label]] | None,
) -> tuple[np.ndarray, np.ndarray]:
    if categories is None and formula.columns(op.LABEL, op.IS_MISSING, op.FILL, op.LOOKUP):
        raise ValueError("The expression has categories or gaps, which this method does not model.")
    categories = categories or {}
    codes, consts = formula.with_primitives(primitives).codes, np.array(formula.consts)
    columns = {name: column for column, name in enumerate(feature_names)}
    numeric, moved = set(formula.numeric_columns()), {}
    for old in formula.columns():
        name = formula.feature_names[old]
        if name not in columns:
            raise ValueError(
                f"The expression uses the feature {name!r}, which is not among "
                f"{brief(tuple(feature_names))}."
            )
        if old in numeric and columns[name] in categories:
            raise ValueError(f"The expression uses the category {name!r} as a number.")
        moved[~old] = ~columns[name]
    for node, (old, index) in formula.label_indices().items():
        if codes[node] == op.ENTRY:
            continue
        name, label = formula.feature_names[old], formula.categories[old][index]
        labels = list(categories.get(columns[name], ()))
        if label not in labels:
            raise ValueError(f"The expression uses the label {label!r}, which {name!r} lacks.")
        consts[node] = labels.index(label)
    new_codes = np.array([moved.get(code, code) for code in codes], dtype=np.int32)
    parts, done, tables = [], 0, formula.tables()
    for first, last in lookup_spans(codes):
        # The new labels keep their values. A label that the new rows lack needs none.
        column, typical, table = ~int(new_codes[first]), consts[first + 1], tables[last]
        if table.keys().isdisjoint(categories.get(column, ())):
            raise ValueError(
                f"The expression looks up the labels {brief(list(table))}, all of which "
                f"{feature_names[column]!r} lacks."
            )
        values = [table.get(label, typical) for label in categories[column]]
        parts += [(new_codes[done:first], consts[done:first]), lookup(column, typical, values)]
        done = last + 1
    all_codes, all_consts = zip(*parts, (new_codes[done:], consts[done:]), strict=True)
    return np.concatenate(all_codes), np.concatenate(all_consts)
