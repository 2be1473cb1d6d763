"""Read ``equations``: templates that share their constants and holes."""

import warnings
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np

from ..._engine.trees import Tree
from ..._search.dynamics.equations import Equations
from ..._search.dynamics.system import System
from ...expression import Expression
from ...expression._names import ALIASES, FUNCTIONS, brief, spell
from ...expression._parse import _TOKEN
from ..inputs.given_formula import checked_bounds, checked_initial
from .measurements import ColumnRoles

MAX_LENGTH = 10_000
_KNOWN_WORDS = {"pi", "π", "inf", "nan", "in", "True", "False"}


class GivenSystem(NamedTuple):
    equations: Equations
    states: tuple[str, ...]  # the measured ones, and then the hidden ones
    constants: tuple[str, ...]

    def parameter_names(self, layout: ColumnRoles) -> list[str]:
        """Of the given constants, with a label for each run where they go by run."""
        outer = self.equations.outer
        return [
            f"{symbol}[{label}]" if is_by_run else symbol
            for symbol, is_by_run in zip(self.constants, outer.is_by_run, strict=False)
            for label in (layout.labels if is_by_run else [None])
        ]


class _Named(NamedTuple):
    """The given constants, with what ``FormulaRegressor``'s checks read of a formula."""

    names: list[str]
    symbols: tuple[str, ...]
    symbol_of: np.ndarray
    values: np.ndarray

    def __str__(self) -> str:
        return "the equations"


def read_limits(
    bounds: Mapping[str, Any] | None,
    initial: Mapping[str, Any] | None,
    given: GivenSystem,
    layout: ColumnRoles,
) -> tuple[np.ndarray, np.ndarray]:
    """By run and given constant: the lows and the highs, and the starting values or NaN."""
    outer = given.equations.outer
    names = given.parameter_names(layout)
    symbol_of = outer.constant_of(len(layout.labels))[: len(names)]
    values = np.full(len(names), np.nan)
    named: Any = _Named(names, given.constants, symbol_of, values)
    limits = checked_bounds(bounds, named)
    for index, value in checked_initial(initial, named, limits).items():
        values[index] = value
    places = outer.parameters(len(layout.labels))[:, : len(given.constants)]
    return limits[:, places], values[places]


def _velocities(texts: Mapping[str, str], measured: tuple[str, ...]) -> dict[str, str]:
    """The name of each measured state's velocity, under ``order=2``."""
    velocities = {name: f"{name}_dot" for name in measured}
    for name, velocity in velocities.items():
        if velocity in measured:
            raise ValueError(
                f"order=2 makes {velocity!r} a hidden state, but y has it. Use order=1, with "
                f"equations={{{name!r}: {velocity!r}}}."
            )
        if texts.get(name, velocity).strip() not in (velocity, spell(velocity)):
            raise ValueError(
                f"With order=2 the rate of {name!r} is its velocity. Give the acceleration as the "
                f"equation of {velocity!r}."
            )
    return velocities


def read_equations(
    texts: Mapping[str, str],
    measured: tuple[str, ...],
    layout: ColumnRoles,
    started: set[str],
    order: int = 1,
) -> GivenSystem:
    velocities = _velocities(texts, measured) if order == 2 else {}
    texts = {**texts, **{name: spell(velocity) for name, velocity in velocities.items()}}
    expected = (*measured, *velocities.values())
    states = (*expected, *(name for name in texts if name not in expected))
    if both := [name for name in states if name in layout.names]:
        raise ValueError(f"{both[0]!r} is a column of X, so it cannot be a state as well.")
    reader = _Reader((*states, *layout.input_names), layout)
    plain = {}
    for state, text in texts.items():
        try:
            plain[state] = reader.plain(text)
        except ValueError as error:
            raise _unusable(state, error) from error
    names = (*reader.variables, *reader.constants, *reader.holes)
    holes = list(reader.holes.values())
    rates = []
    for state in states:
        if state in texts:
            try:
                expression = Expression.parse(plain[state], names)
                rates.append(Tree(*expression._postfix(names, ())))
            except ValueError as error:
                raise _unusable(state, error) from error
        else:
            rates.append(Tree.node(~(len(names) - len(reader.holes) + len(holes))))
            # Equations that are found do not depend on the time itself.
            holes.append(np.arange(len(reader.variables) - 1))
    by_run = (*reader.constants.values(), *[False] * len(holes))
    outer = System(tuple(rates), len(reader.variables), by_run)
    _check_names(outer, states, expected, texts, started)
    words = {name.casefold(): name for name in reader.variables if len(name) > 2}
    for name in reader.constants:
        if len(name) > 2 and (alike := get_close_matches(name.casefold(), words, 1, 0.85)):
            message = f"{name!r} was taken as a constant, but it resembles {words[alike[0]]!r}."
            warnings.warn(message, stacklevel=3)
    return GivenSystem(Equations(outer, tuple(holes)), states, tuple(reader.constants))


def _unusable(state: str, error: Exception) -> ValueError:
    return ValueError(f"The equation of {state!r} cannot be used. {error}")


def _check_names(
    outer: System,
    states: tuple[str, ...],
    measured: tuple[str, ...],
    texts: Mapping[str, str],
    started: set[str],
) -> None:
    """A misspelt state would pass for a hidden one, and the real one would be searched for."""
    left_out = [name for name in measured if name not in texts]
    for j in range(len(measured), len(states)):
        is_used = any(~j in rate.codes for i, rate in enumerate(outer.rates) if i != j)
        is_alike = any(states[j].casefold() == name.casefold() for name in left_out)
        if left_out and (is_alike or not (is_used or states[j] in started)):
            raise ValueError(
                f"equations names {states[j]!r}, but the states are {brief(measured)}. A hidden "
                "state needs a name of its own, and a place in another equation or in start."
            )


class _Reader:
    def __init__(self, variables: tuple[str, ...], layout: ColumnRoles) -> None:
        self.variables = variables
        self.run = None if layout.run is None else layout.names[layout.run]
        self.constants: dict[str, bool] = {}  # whether each is by run
        self.holes: dict[str, np.ndarray] = {}

    def plain(self, text: str) -> str:
        """With the arguments of holes and the brackets of constants blanked out."""
        if len(text) > MAX_LENGTH:
            raise ValueError(f"It has {len(text):,} characters, over {MAX_LENGTH:,}.")
        tokens = list(_TOKEN.finditer(text))
        at = 0
        symbols = [token["symbol"] for token in tokens] + [None]
        while at < len(tokens):
            token = tokens[at]
            last = at
            name = token["name"]
            following = symbols[at + 1]
            is_euler = name == "e" and following in ("**", "^")
            if token["call"] and token["call"] not in (*FUNCTIONS, *ALIASES):
                last = symbols.index(")", at) if ")" in symbols[at:] else len(tokens) - 1
                self._add_hole(token["call"], [t[0].strip() for t in tokens[at + 1 : last]])
            elif name and following == "[":
                last = at + 3
                words = [t[0].strip() for t in tokens[at + 2 : last + 1]]
                if self.run is None or words[1:] != ["]"] or words[0].strip("\"'`") != self.run:
                    raise ValueError(f"{name}[...] takes the column that `run` names.")
                self._add_constant(name, True)
            elif name == self.run and name:
                raise ValueError(f"{name!r} holds labels. For a constant by run, write a[{name}].")
            elif name and not is_euler and name not in (*self.variables, *_KNOWN_WORDS):
                self._add_constant(name, False)
            if last > at:
                start = token.end("call" if token["call"] else "name")
                stop = tokens[last].end()
                text = text[:start] + " " * (stop - start) + text[stop:]
            at = last + 1
        return text

    def _add_constant(self, name: str, is_by_run: bool) -> None:
        is_taken = name in self.variables or name in self.holes
        if is_taken or self.constants.setdefault(name, is_by_run) != is_by_run:
            raise ValueError(f"{name!r} has two meanings.")

    def _add_hole(self, name: str, words: list[str]) -> None:
        if name in self.variables or name in self.constants:
            raise ValueError(f"{name!r} is called, but is no function. Is a * missing?")
        arguments = [word.strip("\"'`") for word in words[::2]]
        if not arguments or set(words[1::2]) - {","} or set(arguments) - set(self.variables):
            raise ValueError(
                f"{name}() is no known function. As a hole it takes a list of "
                f"{brief(self.variables)}, not {brief(' '.join(words))}."
            )
        columns = np.array([self.variables.index(word) for word in dict.fromkeys(arguments)])
        if not np.array_equal(self.holes.setdefault(name, columns), columns):
            raise ValueError(f"{name}() is called with different variables. Use two names.")
