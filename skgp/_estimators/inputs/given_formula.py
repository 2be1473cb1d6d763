"""Read the formula that a user gives, with the starting values and bounds of its constants."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from difflib import get_close_matches
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from ... import _operators as op
from ..._curves import CurveText
from ..._engine.forms import ByLabel, Form
from ..._inference.naming import compared_nodes, constant_names
from ...expression import Expression, Primitive
from ...expression._categories import Label
from ...expression._names import brief, spell
from ...expression._parse import _TOKEN
from .given_numbers import numbers_as_constants

# The labels of a column in the order of their indices, with the number of rows of each.
LabelsOf = Callable[[int], Mapping[Label, int]]
MAX_LENGTH = 100_000
_KNOWN_WORDS = {"pi", "π", "inf", "nan", "in", "True", "False"}


def read_form(
    formula: str | Expression | None,
    features: tuple[str, ...],
    named: bool,
    primitives: tuple[Primitive, ...] = (),
    labels_of: LabelsOf | None = None,
    pooled: Collection[str] = (),
) -> Form:
    """A constant such as ``a[subject]`` goes into ``by_label``, and needs ``labels_of``.

    The formula's ``categories`` has the index of each label, for every column of labels. The
    ``pooled`` constants are random effects, which need no rows of their own.
    """
    if formula is None:
        *weights, intercept = constant_names(len(features) + 1, features)
        terms = (f"{w}*{spell(name)}" for w, name in zip(weights, features, strict=True))
        return _of_text(" + ".join([*terms, intercept]), features)
    if (length := len(formula) if isinstance(formula, str) else formula.size) > MAX_LENGTH:
        raise ValueError(f"The formula has a length of {length:,}, over {MAX_LENGTH:,}.")
    if isinstance(formula, CurveText):
        formula = formula.beside(features)
    is_typed = isinstance(formula, str)
    if isinstance(formula, str):
        form = _of_text(formula, features, primitives)
    else:
        form = _of_expression(formula, features)
    _check_features(form, named)
    return _with_labels(form, labels_of, is_typed, pooled)


def fitted_expression(form: Form, X: np.ndarray, fallback: float, named: bool) -> Expression:
    formula = form.with_lookups()
    codes = list[int]()
    consts = list[float]()
    for code, const in zip(*formula[:2], strict=True):
        if code == op.NEG and codes[-1] == op.CONST:
            consts[-1] = -consts[-1]
        else:
            codes.append(code)
            consts.append(const)
    return Expression._from_postfix(
        codes,
        consts,
        formula.feature_names,
        primitives=formula.primitives,
        fallback=fallback,
        X=X,
        named=named,
        categories={column: list(labels.values()) for column, labels in formula.categories.items()},
        stand_ins=formula.stand_ins,
    )


def checked_bounds(bounds: Mapping[str, Any] | None, form: Form) -> np.ndarray:
    """A row of lows and a row of highs."""
    found = np.tile([[-np.inf], [np.inf]], len(form.names))
    for index, (name, pair) in _by_index("bounds", bounds, form).items():
        ends = list(pair) if isinstance(pair, tuple | list | np.ndarray) else []
        is_pair = len(ends) == 2 and all(end is None or isinstance(end, Real) for end in ends)
        for side, end in enumerate(ends * is_pair):
            found[side, index] = found[side, index] if end is None else end
        if not (is_pair and found[0, index] < found[1, index]):
            raise ValueError(
                f"bounds[{name!r}] must be a pair (low, high) with low < high and "
                f"None for no limit, not {brief(pair)}. To fix a constant, write its number in "
                "the formula."
            )
    return found


def checked_initial(
    initial: Mapping[str, Any] | None, form: Form, bounds: np.ndarray
) -> dict[int, float]:
    """The user's starting values, over the numbers that an ``Expression`` came with."""
    clipped = np.clip(form.values, *bounds)
    found = {index: value for index, value in enumerate(clipped) if np.isfinite(value)}
    for index, (name, value) in _by_index("initial", initial, form).items():
        low, high = bounds[:, index]
        if not (isinstance(value, Real) and np.isfinite(float(value)) and low <= value <= high):
            raise ValueError(
                f"initial[{name!r}] must be a finite number from {low:g} to "
                f"{high:g}, not {brief(value)}."
            )
        found[index] = float(value)
    return found


def _by_index(
    parameter: str, given: Mapping[str, Any] | None, form: Form
) -> dict[int, tuple[str, Any]]:
    """``a`` stands for each label's value, unless that is named too."""
    given = given or {}
    if unknown := [name for name in given if name not in {*form.names, *form.symbols}]:
        raise ValueError(
            f"{parameter} names {brief(unknown)}, but the constants of {form} are "
            f"{brief(list(form.names))}."
        )
    pairs = zip(form.names, form.symbol_of, strict=True)
    keys = [name if name in given else form.symbols[symbol] for name, symbol in pairs]
    return {index: (key, given[key]) for index, key in enumerate(keys) if key in given}


def _without_brackets(text: str, features: tuple[str, ...]) -> tuple[str, dict[str, int | None]]:
    """The text with each ``[column]`` blanked out, and the constants, each with its column."""
    tokens = list(_TOKEN.finditer(text))
    plain = list(text)
    known = _KNOWN_WORDS.union(features)
    constants: dict[str, int | None] = {}
    for place, (token, following) in enumerate(pairwise(tokens)):
        name = token["name"]
        column = None
        # The fifth constant of a polynomial is also called e.
        is_euler = name == "e" and following["symbol"] in ("**", "^")
        if not name or is_euler or plain[token.start("name")] == " ":
            continue
        if following["symbol"] == "[":
            inside, *closing = tokens[place + 2 : place + 4]
            if name in known or not closing or closing[0]["symbol"] != "]":
                raise ValueError(
                    f"Invalid formula at position {following.start('symbol')}: brackets follow a "
                    "constant and hold one column, as in a[subject]. Quote a name that is no "
                    "identifier."
                )
            try:
                (column,) = Expression.parse(inside[0], features)._formula.columns()
            except ValueError:
                raise ValueError(
                    f"The constant {name!r} goes by {inside[0].strip()!r}, which is no column. The "
                    f"features are {brief(list(features))}."
                ) from None
            plain[token.end() : closing[0].end()] = " " * (closing[0].end() - token.end())
        if name not in known and constants.setdefault(name, column) != column:
            raise ValueError(f"The constant {name!r} must have the same brackets wherever it is.")
    return "".join(plain), constants


def _of_text(text: str, features: tuple[str, ...], primitives: tuple[Primitive, ...] = ()) -> Form:
    text, constants = _without_brackets(text, features)
    names = tuple(constants)
    parsed = Expression.parse(text, features + names, primitives=primitives)._formula
    codes = parsed.codes
    groups = [max(~code - len(features), -1) for code in codes]
    read = parsed.columns(op.LABEL, op.LOOKUP, op.IS_MISSING, op.FILL)
    if read and read[-1] >= len(features):
        raise ValueError(
            f"{names[read[-1] - len(features)]!r} is tested for labels or gaps, but is no column. "
            f"The features are {brief(list(features))}."
        )
    # A whole power of 0 drops its base, and the constants in it.
    if lost := [name for index, name in enumerate(names) if index not in groups]:
        raise ValueError(f"The constant {lost[0]!r} has no effect on the formula.")
    formula = parsed._replace(
        codes=[code if group < 0 else op.CONST for code, group in zip(codes, groups, strict=True)],
        consts=np.where(np.array(groups) < 0, parsed.consts, np.nan).tolist(),
        feature_names=features,
    )
    compared = compared_nodes(formula)
    differentiable = {group for node, group in enumerate(groups) if node not in compared}
    if steps := [name for index, name in enumerate(names) if index not in differentiable]:
        raise ValueError(
            f"The constant {steps[0]!r} is only in a comparison, where least squares has no slope "
            "to follow. Write its number, or use a smooth step such as logistic((x - c)/width)."
        )
    by_label = {s: ByLabel(j, (), ()) for s, j in enumerate(constants.values()) if j is not None}
    return Form(formula, groups, names, True, by_label)


def _of_expression(expression: Expression, features: tuple[str, ...]) -> Form:
    given = expression._formula
    columns = {name: j for j, name in enumerate(features)}
    for name in (given.feature_names[j] for j in given.columns()):
        if name not in columns:
            raise ValueError(
                f"The expression uses the feature {name!r}, which is not among {brief(features)}."
            )
    new = {j: columns[given.feature_names[j]] for j in given.columns()}
    moved = given._replace(
        codes=[~new[~code] if code < 0 else code for code in given.codes],
        feature_names=features,
        categories={new[j]: labels for j, labels in given.categories.items() if j in new},
        stand_ins={new[j]: value for j, value in given.stand_ins.items() if j in new},
        digits={},
        limits=None,
    )
    return numbers_as_constants(moved)


def _with_labels(
    form: Form, labels_of: LabelsOf | None, is_typed: bool, pooled: Collection[str]
) -> Form:
    """Give each constant by label the labels of the rows, and number the tested labels to match.

    An ``Expression`` leaves a label with too few rows to the typical value, as the search did.
    """
    formula = form.formula
    needed = Counter[int]()
    for symbol, by in form.by_label.items():
        needed[by.column] += form.symbols[symbol] not in pooled
    consts = list(formula.consts)
    by_label = dict(form.by_label)
    categories = {}
    tested = formula.label_indices()
    numeric = formula.numeric_columns()
    for column in sorted({*needed, *formula.columns(op.LABEL, op.LOOKUP)}):
        name = formula.feature_names[column]
        if labels_of is None:
            raise ValueError(f"The labels of {name!r} cannot be used here.")
        if column in numeric or (column in needed and column in formula.columns(op.LOOKUP)):
            raise ValueError(
                f"{name!r} gives constants their labels, so use a copy of it elsewhere."
            )
        counts = labels_of(column)
        symbols = [s for s in by_label if by_label[s].column == column]
        labels = [label for label, count in counts.items() if count >= needed[column]]
        for label in counts.keys() - labels if is_typed or not labels else ():
            raise ValueError(
                f"The label {label!r} of {name!r} has {counts[label]} row(s), too few for its "
                f"constants {[form.symbols[s] for s in symbols]}. Drop it, or share a constant."
            )
        if symbols and not labels:
            raise ValueError(f"{form.symbols[symbols[0]]!r} goes by {name!r}, which has only gaps.")
        for symbol in symbols:
            known = dict(zip(*by_label[symbol][1:], strict=True))
            values = tuple(known.get(label, form.typical[symbol]) for label in labels)
            by_label[symbol] = ByLabel(column, tuple(labels), values)
        # A table that was typed out keeps the indices that its entries go by.
        written = formula.categories.get(column, {})
        first = written.values() if column in formula.columns(op.LOOKUP) else ()
        indices = {label: i for i, label in enumerate(dict.fromkeys([*first, *labels]))}
        for node, (j, index) in tested.items():
            if j == column and formula.codes[node] == op.LABEL:
                if is_typed and written[index] not in counts:
                    raise ValueError(f"The formula tests {written[index]!r}, which {name!r} lacks.")
                consts[node] = float(indices.setdefault(written[index], len(indices)))
        categories[column] = dict(enumerate(indices))
    formula = formula._replace(consts=consts, categories=categories)
    return replace(form, formula=formula, by_label=by_label)


def _check_features(form: Form, named: bool) -> None:
    features = form.formula.feature_names
    used = {*form.formula.columns(), *(by.column for by in form.by_label.values())}
    if not used:
        raise ValueError(
            f"The formula uses no feature: {brief(list(form.symbols))} were taken as constants. "
            f"The features are {brief(list(features))}."
        )
    # A name may go on with a unit, as "age (years)" does.
    unused = {
        spelling.strip().casefold(): name
        for j, name in enumerate(features)
        if j not in used
        for spelling in (name, re.split(r"[(\[,/]| in ", name)[0])
    }
    for name in form.symbols:
        alike = get_close_matches(name.casefold(), unused, n=1, cutoff=0.7)
        if not named and re.fullmatch(r"[xX]\d*", name):
            doubt = f"the features of an array are called {brief(list(features))}"
        elif named and alike:
            doubt = f"it resembles the feature {unused[alike[0]]!r}, which the formula does not use"
        else:
            continue
        warnings.warn(f"{name!r} was taken as a constant, but {doubt}.", stacklevel=4)
