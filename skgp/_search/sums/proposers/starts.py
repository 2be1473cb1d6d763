"""Products of powers, whose exponents a regression of logarithms gives away."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from ...._engine.rows import Rows
from ...._engine.trees import Tree
from ..algebra.spelling import FEATURE, Speller, Unspellable
from ..constraints.rules import Rules


def logarithms(rows: Rows, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features that are hardly ever 0, and the centred logarithms of their sizes and of y's."""
    features = features[(rows.X[:, features] == 0).mean(axis=0) < 0.2]
    logs = np.log(np.abs(np.column_stack([rows.X[:, features], rows.y])))
    logs = logs[np.isfinite(logs).all(axis=1)]
    logs -= logs.sum(axis=0) / max(len(logs), 1)
    return features, logs[:, :-1], logs[:, -1]


def monomials(rows: Rows, features: np.ndarray, rules: Rules) -> list[Tree]:
    """The closest product: with its exponents free, and then ever more of them rounded."""
    features, logs, target = logarithms(rows, features)
    if not 0 < len(features) < len(logs) - 1:
        return []
    exponents = np.linalg.lstsq(logs, target, rcond=None)[0]
    halves = np.rint(2 * exponents) / 2
    mixed = np.where(np.abs(exponents - halves) < 0.08, halves, exponents)
    return products_of_powers(features, [exponents, mixed, halves, np.rint(exponents)], rules)


def products_of_powers(
    features: np.ndarray, exponents: Iterable[np.ndarray], rules: Rules
) -> list[Tree]:
    """Those that are not 1, and that the function set can say."""
    found = []
    for powers in exponents:
        pairs = zip(features.tolist(), powers.tolist(), strict=True)
        monomial = tuple(((FEATURE, j, ()), p) for j, p in pairs if p)
        with suppress(Unspellable):
            found += [Speller(rules.codes).product(1.0, monomial)] if monomial else []
    return found
