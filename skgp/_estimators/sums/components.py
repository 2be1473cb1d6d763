"""Choose terms of a search as features: useful to a linear model, and unlike each other."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ... import _operators as op
from ..._engine.trees import Tree
from ..._search.sums.models import SumModel

# Two columns that correlate more than this are near duplicates.
MAX_CORRELATION = 0.95
# A column must keep this share of its variance beside those before it.
_LEAST_NEW = 1e-4
# What a node costs, in chi-squared, when further terms compete for the places that are left.
_NODE = 3.0
# A column whose standard deviation is outside these is scaled, so a penalty treats it as others.
_SPREADS = 0.1, 1e4


class Component(NamedTuple):
    """A weighted sum of terms, with its values on the rows less their mean."""

    terms: list[Tree]
    weights: np.ndarray
    values: np.ndarray


class Chooser:
    """``targets`` has a row for a number, or one for each class. ``shares`` weigh the rows."""

    def __init__(
        self, evaluate: Callable[[Tree], np.ndarray], targets: np.ndarray, shares: np.ndarray
    ) -> None:
        self._evaluate = evaluate
        self._shares = shares
        self._targets = np.array([_unit(self._centred(target)) for target in targets])

    def components(self, terms: Iterable[tuple[float, Tree]]) -> list[Component]:
        """Of those weighted terms that are finite and vary."""
        found = []
        for weight, term in terms:
            values = self._centred(weight * self._evaluate(term))
            if np.isfinite(values).all() and values.any():
                found.append(Component([term], np.array([weight]), values))
        return found

    def merged(self, parts: list[Component], most: int) -> list[Component]:
        """Add near duplicates together, then the smallest. Their sum stays what it was."""
        while len(parts := sorted(parts, key=lambda part: -_length(part.values))) > 1:
            units = np.array([_unit(part.values) for part in parts])
            alike = np.abs(np.triu(units @ units.T, 1))
            if alike.max() > MAX_CORRELATION:
                i, j = np.unravel_index(alike.argmax(), alike.shape)
            elif len(parts) > most:
                i, j = np.array([len(parts) - 2, len(parts) - 1])
            else:
                break
            b = parts.pop(j)
            a = parts.pop(i)
            weights = np.append(a.weights, b.weights)
            parts.append(Component(a.terms + b.terms, weights, a.values + b.values))
        return parts

    def extended(
        self, chosen: list[Component], pool: list[Component], n_earned: int, most: int
    ) -> list[Component]:
        """Forward selection from the pool. The first ``n_earned`` pay for no node."""
        if not pool:
            return chosen
        units = np.array([_unit(part.values) for part in pool])
        prices = _NODE * np.array([part.terms[0].size for part in pool])
        prices[:n_earned] = 0.0
        fresh = units.copy()
        left = self._targets.copy()
        is_open = np.ones(len(pool), bool)
        chosen = list(chosen)
        basis = np.empty((0, units.shape[1]))
        while len(basis) < most:
            if len(basis) == len(chosen):
                lengths = (fresh**2).sum(axis=1)
                if not (is_open := is_open & (lengths > _LEAST_NEW)).any():
                    break
                noise = max((left**2).sum() / len(left) / left.shape[1], 1e-12)
                gains = ((fresh @ left.T) ** 2).sum(axis=1) / np.maximum(lengths, _LEAST_NEW)
                chosen.append(pool[np.where(is_open, gains / noise - prices, -np.inf).argmax()])
            new = _unit(chosen[len(basis)].values)
            is_open &= np.abs(units @ new) <= MAX_CORRELATION
            new = _unit(new - basis @ new @ basis)
            basis = np.vstack([basis, new])
            fresh = fresh - np.outer(fresh @ new, new)
            left = left - np.outer(left @ new, new)
        return chosen

    def _centred(self, values: np.ndarray) -> np.ndarray:
        values = values - values[0]
        return (values - values @ self._shares) * np.sqrt(self._shares)


def tree_of(component: Component) -> Tree:
    """A lone term has no weight, or a power of ten if its scale is extreme."""
    terms, weights, values = component
    spread = _length(values)
    if len(terms) == 1:
        spread /= abs(weights[0])
        weights = np.ones(1)
    if spread and not _SPREADS[0] <= spread <= _SPREADS[1]:
        weights = weights * 10.0 ** -np.floor(np.log10(spread))
    if len(terms) == 1 and weights[0] == 1:
        return terms[0]
    first, *others = SumModel(terms, np.append(weights[0], np.abs(weights[1:])), None).summands
    signs = (Tree.node(op.SUB if weight < 0 else op.ADD) for weight in weights[1:])
    return Tree.joined(first, *(part for pair in zip(others, signs, strict=True) for part in pair))


def _length(values: np.ndarray) -> float:
    largest = np.abs(values).max() or 1.0
    return float(largest * np.linalg.norm(values / largest))


def _unit(values: np.ndarray) -> np.ndarray:
    return values / (_length(values) or 1.0)
