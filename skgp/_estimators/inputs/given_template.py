"""Read ``template``: a formula in which the call of an unknown name is a hole."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from itertools import pairwise

import numpy as np

from ... import _operators as op
from ..._engine.trees import Tree
from ..._search.sums.constraints.rules import Rules
from ..._search.sums.structure import Structure
from ...expression import Expression, Primitive
from ...expression._categories import Label
from ...expression._names import ALIASES, FUNCTIONS, brief
from ...expression._parse import _TOKEN
from .encoding import Encoding
from .given_formula import read_form

MAX_LENGTH = 10_000


def read_template(
    text: str,
    features: tuple[str, ...],
    named: bool,
    primitives: tuple[Primitive, ...],
    encoding: Encoding,
) -> Structure:
    def labels_of(column: int) -> dict[Label, int]:
        # The table keeps only labels that recur, and they are pooled until the last fit.
        return dict.fromkeys(encoding.categories.get(column, ()), len(text))

    try:
        if len(text) > MAX_LENGTH:
            raise ValueError(f"It has {len(text):,} characters, over {MAX_LENGTH:,}.")
        plain, holes = _without_calls(text, features, primitives)
        form = read_form(plain, (*features, *holes), named, primitives, labels_of)
        formula = form.formula.with_primitives(primitives)
        if lost := [h for j, h in enumerate(holes, len(features)) if j not in formula.columns()]:
            raise ValueError(f"The hole {lost[0]!r} has no effect on it.")
        if categories := [features[j] for j in formula.columns() if j in encoding.categories]:
            raise ValueError(
                f"The category {categories[0]!r} can only be given to a hole, or stand in brackets."
            )
    except ValueError as error:
        raise ValueError(f"The template {brief(text)} cannot be used. {error}") from error
    # The search has further columns, for the tests of categories and gaps.
    codes = np.array(formula.codes, np.int32)
    sources = encoding.sources
    codes[~codes >= len(features)] -= len(sources) - len(features)
    holes = {name: np.flatnonzero(np.isin(sources, columns)) for name, columns in holes.items()}
    tree = Tree(codes, np.nan_to_num(formula.consts, nan=1.0))
    by_label = {symbol: by.column for symbol, by in form.by_label.items()}
    parts = np.array(form.groups), form.symbols, len(sources), holes, primitives, by_label
    return Structure(text, tree, *parts)


def labelled_columns(text: str, features: tuple[str, ...]) -> list[int]:
    """The columns in brackets. ``read_template`` reports a name that is none."""
    columns = []
    for opening, token in pairwise(_TOKEN.finditer(text[:MAX_LENGTH])):
        with suppress(ValueError):
            if opening["symbol"] == "[":
                columns += Expression.parse(token[0], features)._formula.columns()
    return columns


def check_template(template: Structure, rules: Rules) -> None:
    if template.size > rules.max_size:
        raise ValueError(
            f"The template {brief(template.text)} has {template.size} nodes with empty holes, but "
            f"max_size leaves {rules.max_size}."
        )
    # A hole can have any one unit, as a constant can.
    holes = template.hole_at
    codes, consts = template.tree
    tree = Tree(np.where(holes < 0, codes, op.CONST), np.where(holes < 0, consts, 1.0))
    groups = np.where(holes < 0, template.named, len(template.names) + holes)
    if rules.units is not None and rules.units.of_constants(tree, groups) is None:
        raise ValueError(
            f"The template {brief(template.text)} cannot agree with X_units and y_units. The sides "
            "of a sum need one unit, and a function needs a pure number: add a constant where a "
            "unit has to change, as in exp(-b*t)."
        )


def _without_calls(
    text: str, features: tuple[str, ...], primitives: tuple[Primitive, ...]
) -> tuple[str, dict[str, np.ndarray]]:
    """The text with each hole's arguments blanked out, and the columns of each hole."""
    functions = {*FUNCTIONS, *ALIASES, *(primitive.name for primitive in primitives)}
    tokens = _TOKEN.finditer(text)
    plain = text
    words = set(features)
    holes: dict[str, np.ndarray] = {}
    for token in tokens:
        words.add(token["name"])
        if {token["call"], token["name"], token["symbol"]} & {"is_missing", "fill", "in", "=="}:
            raise ValueError(
                "It cannot test categories or gaps itself. Give the feature to a hole."
            )
        if (name := token["call"]) and name not in functions:
            columns, stop = _arguments(name, tokens, features)
            if not np.array_equal(holes.setdefault(name, columns), columns):
                raise ValueError(f"{name}() is called with different features. Use two names.")
            start = token.end("call")
            plain = plain[:start] + " " * (stop - start) + plain[stop:]
    if not holes:
        raise ValueError(
            "It has no hole, such as f(x). To fit only constants, use skgp.FormulaRegressor."
        )
    for name in holes:
        if name in words:
            raise ValueError(f"{name!r} is called, but is a feature or a constant. Is a * missing?")
        if len(name) > 2 and (hasattr(math, name) or get_close_matches(name, functions, 1, 0.65)):
            warnings.warn(
                f"{name!r} is not a known function, so the search will find a formula for it.",
                stacklevel=2,
            )
    return plain, holes


def _arguments(
    name: str, tokens: Iterator[re.Match[str]], features: tuple[str, ...]
) -> tuple[np.ndarray, int]:
    """The columns, and where the call ends."""
    columns: list[int] = []
    while True:
        token = next(tokens)
        following = next(tokens, None)
        separator = following and following["symbol"]
        if not (token["name"] or token["quoted"]) or not following or separator not in (",", ")"):
            raise ValueError(
                f"{name}(), at position {token.start()}, is no known function. As a hole it takes "
                f"a list of features, as in {name}(x, z)."
            )
        if token["name"] and token["name"] not in features:
            raise ValueError(
                f"{name}() takes {token['name']!r}, but the features are {brief(list(features))}."
            )
        columns += Expression.parse(token[0], features)._formula.columns()
        if separator == ")":
            return np.array(list(dict.fromkeys(columns))), following.end()
