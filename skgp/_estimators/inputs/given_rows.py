"""Check that rows suit a given formula: their gaps, labels, zeros and origins."""

from dataclasses import replace

import numpy as np

from ... import _operators as op
from ..._engine.forms import Form
from ..._search.formula.equivalents import independence
from ...expression._formula import Formula

# Added to a feature, it changes no number but zero, and leaves room for a cube.
NEARLY_ZERO = 1e-100
_TESTS = op.LT, op.GT, op.IN, op.IS_MISSING, op.FILL, op.LOOKUP


def check_gaps(formula: Formula, X: np.ndarray) -> np.ndarray:
    for column in formula.required_columns():
        if np.isnan(X[:, column]).any():
            raise ValueError(
                f"Input X contains NaN, first in column {formula.feature_names[column]!r}. Drop "
                "those rows, or put an imputer such as sklearn.impute.SimpleImputer first in a "
                "pipeline."
            )
    return X


def through_zeros(form: Form, X: np.ndarray) -> Form:
    """Where a feature of 0 makes a divisor or the argument of a logarithm 0, aim for the limit."""
    formula = form.formula
    zeros = (X == 0).any(axis=0)
    at_nodes = form.at_nodes(X[(X == 0).any(axis=1)], _arbitrary(form, 1))
    is_inside = np.zeros(len(formula.codes), bool)
    for node in reversed(range(len(is_inside))):
        children = form.children[node]
        code = formula.codes[node]
        guards = op.OPERATORS[code].guards if code in op.OPERATORS else 0
        is_inside[children] = is_inside[node] and code not in _TESTS
        if guards & ~formula.guards[node] & op.ZERO and np.any(at_nodes[children[-1]] == 0):
            is_inside[children[-1]] = True
    nodes = []
    for node, entry in enumerate(zip(*formula[:3], form.groups, strict=True)):
        nodes.append(entry)
        if entry[0] < 0 and is_inside[node] and zeros[~entry[0]]:
            nodes += [(op.CONST, NEARLY_ZERO, 0, -1), (op.ADD, 0.0, 0, -1)]
    codes, consts, guarded, groups = map(list, zip(*nodes, strict=True))
    formula = formula._replace(codes=codes, consts=consts, guards=guarded)
    return replace(form, formula=formula, groups=groups)


def check_limits(form: Form, X: np.ndarray, scale: float, row_numbers: np.ndarray) -> None:
    """On the way to zero the formula must settle, and not jump when rounding takes over."""
    codes, consts = form.formula[:2]
    offsets = (n for n in range(1, len(codes)) if consts[n] == NEARLY_ZERO and codes[n - 1] < 0)
    for column in sorted({~codes[node - 1] for node in offsets}):
        at = np.flatnonzero(X[:, column] == 0)
        nearest = np.abs(X[:, column]).min(where=np.abs(X[:, column]) > 0, initial=1.0)
        path = []
        moved = X[at]
        for moved[:, column] in np.geomspace(1e-4 * nearest, NEARLY_ZERO, 30):
            path.append(form.outputs(moved, form.values[None])[0] / scale)
        steps = np.abs(np.diff(path, axis=0))
        settles = (steps[-1] < 1e-6) & (np.diff(steps, axis=0) < 1e-6).all(axis=0)
        if not settles.all():
            name = form.formula.feature_names[column]
            row = row_numbers[at[settles.argmin()]]
            raise ValueError(
                f"The formula must be finite on every row, but {name!r} is 0 in row {row}, where "
                "it has no limit that can be computed. Drop such rows, or write the formula so "
                "that it is defined there."
            )


def check_origins(form: Form, X: np.ndarray) -> None:
    """Refuse constants that rounding confounds only because a feature lies far from zero."""
    for column in form.formula.required_columns():
        low = X[:, column].min()
        width = np.ptp(X[:, column])
        if abs(low) > 10 * width > 0 and independence(form, X, form.values) < 1e-12:
            moved = X.copy()
            moved[:, column] -= low - width
            if independence(form, moved, form.values) > 1e-9:
                raise ValueError(
                    f"{form.formula.feature_names[column]!r} spans only {width:.6g} at {low:.10g}, "
                    f"so rounding confounds the constants of {form}. Subtract an origin from it, "
                    "in the table or in the formula."
                )


def undefined_row(form: Form, X: np.ndarray) -> int | None:
    """The first row at which arbitrary constants of either sign all fail."""
    values = _arbitrary(form, 16)
    fails = ~np.isfinite(form.outputs(X, np.vstack([values, np.log(values)]))).any(axis=0)
    return int(fails.argmax()) if fails.any() else None


def _arbitrary(form: Form, n: int) -> np.ndarray:
    values = np.random.default_rng(0).lognormal(size=(n, len(form.symbols)))
    return values[:, np.append(form.symbol_of, list(form.by_label)).astype(np.intp)]
