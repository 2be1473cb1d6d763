"""Read the formula that a user gives, with the starting values and bounds of its constants."""

import re
import warnings
from collections.abc import Mapping
from difflib import get_close_matches
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from ... import _operators as op
from ..._engine.forms import Form
from ...expression import Expression, Primitive
from ...expression._formula import Formula
from ...expression._names import brief, spell
from ...expression._parse import _TOKEN
from ..uncertainty.numbers import compared_nodes, constant_names, numbered_form

MAX_LENGTH = 100_000
_KNOWN_WORDS = {"pi", "π", "inf", "nan", "in", "True", "False"}


def read_form(
    formula: str | Expression | None,
    features: tuple[str, ...],
    named: bool,
    primitives: tuple[Primitive, ...] = (),
) -> Form:
    if formula is None:
        *weights, intercept = constant_names(len(features) + 1, features)
        terms = (f"{w}*{spell(name)}" for w, name in zip(weights, features, strict=True))
        return _of_text(" + ".join([*terms, intercept]), features)
    if (length := len(formula) if isinstance(formula, str) else formula.size) > MAX_LENGTH:
        raise ValueError(f"The formula has a length of {length:,}, over {MAX_LENGTH:,}.")
    if isinstance(formula, str):
        form = _of_text(formula, features, primitives)
    else:
        own = formula._formula
        codes = formula._postfix(features, own.primitives)[0].tolist()
        moved = Formula(codes, own.consts, own.guards, features, own.primitives)
        form = numbered_form(moved, is_given=True)
    _check_features(form, named)
    return form


def fitted_expression(
    form: Form, values: np.ndarray, X: np.ndarray, fallback: float, named: bool
) -> Expression:
    codes: list[int] = []
    consts: list[float] = []
    for code, const, group in zip(*form.formula[:2], form.groups, strict=True):
        if code == op.NEG and codes[-1] == op.CONST:
            consts[-1] = -consts[-1]
        else:
            codes.append(code)
            consts.append(const if group < 0 else values[group])
    names, primitives = form.formula.feature_names, form.formula.primitives
    return Expression._from_postfix(
        codes, consts, names, primitives=primitives, fallback=fallback, X=X, named=named
    )


def checked_bounds(bounds: Mapping[str, Any] | None, form: Form) -> np.ndarray:
    """A row of lows and a row of highs."""
    found = np.tile([[-np.inf], [np.inf]], len(form.names))
    for index, pair in _by_index("bounds", bounds, form).items():
        ends = list(pair) if isinstance(pair, tuple | list | np.ndarray) else []
        is_pair = len(ends) == 2 and all(end is None or isinstance(end, Real) for end in ends)
        for side, end in enumerate(ends * is_pair):
            found[side, index] = found[side, index] if end is None else end
        if not (is_pair and found[0, index] < found[1, index]):
            raise ValueError(
                f"bounds[{form.names[index]!r}] must be a pair (low, high) with low < high and "
                f"None for no limit, not {brief(pair)}. To fix a constant, write its number in "
                "the formula."
            )
    return found


def checked_initial(
    initial: Mapping[str, Any] | None, form: Form, bounds: np.ndarray
) -> dict[int, float]:
    """The user's starting values, over the numbers that an ``Expression`` came with."""
    own = np.clip(form.values, *bounds)
    found = {index: value for index, value in enumerate(own) if np.isfinite(value)}
    for index, value in _by_index("initial", initial, form).items():
        low, high = bounds[:, index]
        if not (isinstance(value, Real) and np.isfinite(float(value)) and low <= value <= high):
            raise ValueError(
                f"initial[{form.names[index]!r}] must be a finite number from {low:g} to "
                f"{high:g}, not {brief(value)}."
            )
        found[index] = float(value)
    return found


def _by_index(parameter: str, given: Mapping[str, Any] | None, form: Form) -> dict[int, Any]:
    if unknown := [name for name in given or {} if name not in form.names]:
        raise ValueError(
            f"{parameter} names {brief(unknown)}, but the constants of {form} are "
            f"{brief(list(form.names))}."
        )
    return {form.names.index(name): value for name, value in (given or {}).items()}


def _of_text(text: str, features: tuple[str, ...], primitives: tuple[Primitive, ...] = ()) -> Form:
    words = []
    for token, following in pairwise(_TOKEN.finditer(text)):
        # The fifth constant of a polynomial is also called e.
        is_euler = token["name"] == "e" and following["symbol"] in ("**", "^")
        if token["name"] and not is_euler:
            words.append(token["name"])
    known = _KNOWN_WORDS.union(features)
    names = tuple(word for word in dict.fromkeys(words) if word not in known)
    expression = Expression.parse(text, features + names, primitives=primitives)
    codes = expression._postfix(features + names, expression._formula.primitives)[0].tolist()
    groups = [max(~code - len(features), -1) for code in codes]
    # A whole power of 0 drops its base, and the constants in it.
    if lost := [name for index, name in enumerate(names) if index not in groups]:
        raise ValueError(f"The constant {lost[0]!r} has no effect on the formula.")
    parsed = expression._formula
    formula = parsed._replace(
        codes=[code if group < 0 else op.CONST for code, group in zip(codes, groups, strict=True)],
        consts=np.where(np.array(groups) < 0, parsed.consts, np.nan).tolist(),
        feature_names=features,
    )
    compared = compared_nodes(formula)
    sloped = {group for node, group in enumerate(groups) if node not in compared}
    if steps := [name for index, name in enumerate(names) if index not in sloped]:
        raise ValueError(
            f"The constant {steps[0]!r} is only in a comparison, where least squares has no slope "
            "to follow. Write its number, or use a smooth step such as logistic((x - c)/width)."
        )
    return Form(formula, groups, names, is_strict=True)


def _check_features(form: Form, named: bool) -> None:
    features, used = form.formula.feature_names, form.formula.columns()
    if not used:
        raise ValueError(
            f"The formula uses no feature: {brief(list(form.names))} were taken as constants. "
            f"The features are {brief(list(features))}."
        )
    unused = {name.casefold(): name for j, name in enumerate(features) if j not in used}
    for name in form.names:
        alike = get_close_matches(name.casefold(), unused, n=1, cutoff=0.7)
        if not named and re.fullmatch(r"[xX]\d*", name):
            doubt = f"the features of an array are called {brief(list(features))}"
        elif named and alike:
            doubt = f"it resembles the feature {unused[alike[0]]!r}, which the formula does not use"
        else:
            continue
        warnings.warn(f"{name!r} was taken as a constant, but {doubt}.", stacklevel=4)
