"""Read ``X_units`` and ``y_units`` with Pint, and name the units of a formula's constants."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from math import log
from typing import Any

import numpy as np

from ..._engine.trees import Tree
from ..._kernels.units import TOLERANCE
from ..._optional import require
from ..._search.sums.constraints.units import Units
from ...expression._names import brief
from .constraints import by_feature
from .notes import listed

FeatureUnits = Mapping[str, str] | Sequence[str] | None
# The unit of a constant is written with so few of the user's, if that can be done.
_FEW_UNITS = 3
# Spellings that Pint takes for something that a user hardly means, and what to write instead.
_MISREAD = {
    "Nm": 'a yarn count. Write "N*m" for newton metres',
    "pH": 'picohenries. Write "" for a pH, or else "picohenry"',
    "a.u.": 'years times daltons. Write "" for arbitrary units, or "au" for astronomical ones',
}


@dataclass(frozen=True)
class NamedUnits:
    units: Units
    # The units of which the user's are products, by symbol.
    factors: dict[str, np.ndarray]

    def of_constants(self, nodes: Mapping[str, np.ndarray]) -> list[str]:
        """In the order in which ``groups`` numbers them."""
        tree = Tree(nodes["codes"], nodes["consts"])
        groups = nodes["groups"]
        found = self.units.of_constants(tree, groups)
        # Equal numbers have one name, though they may be equal by chance.
        found = self.units.of_constants(tree) if found is None else found
        if found is None:
            return []
        return [self._text(found[groups == group][0]) for group in range(groups.max() + 1)]

    def _text(self, unit: np.ndarray) -> str:
        if np.abs(unit).max() <= TOLERANCE:
            return "dimensionless"
        independent: list[str] = []
        for symbol, row in self.factors.items():
            independent += [symbol] * (not self._powers(row, independent))
        options = [self._powers(unit, independent)]
        for size in range(1, _FEW_UNITS + 1):
            options += [self._powers(unit, few) for few in combinations(self.factors, size)]
            best = min(filter(None, options), key=_awkwardness)
            if _awkwardness(best)[:2] <= (False, size):
                break
        return _product(best)

    def _powers(self, unit: np.ndarray, symbols: Sequence[str]) -> dict[str, float]:
        """Empty if no product of these is the unit."""
        rows = np.reshape([self.factors[symbol] for symbol in symbols], (len(symbols), len(unit)))
        powers = unit @ np.linalg.pinv(rows, 1e-10)
        if np.abs(powers @ rows - unit).max() > TOLERANCE:
            return {}
        return {s: p for s, p in zip(symbols, powers.round(9).tolist(), strict=True) if p}


def read_units(
    X_units: FeatureUnits, y_units: str | None, names: tuple[str, ...], categories: Collection[int]
) -> NamedUnits | None:
    if X_units is None and y_units is None:
        return None
    if X_units is None or y_units is None:
        raise ValueError('X_units and y_units must be given together. A pure number has "".')
    given = dict.fromkeys(categories, "") | by_feature("X_units", X_units, names)
    if lacking := [name for j, name in enumerate(names) if j not in given]:
        raise ValueError(f'X_units has no unit for {brief(lacking)}. A pure number has "".')
    parsed = [_parsed(given[j], f"X_units for {name!r}") for j, name in enumerate(names)]
    parsed.append(_parsed(y_units, "y_units"))
    registry = _registry()
    dimensions = sorted({name for unit in parsed for name in _dimensions_in(unit)})

    def row(unit: Any) -> np.ndarray:
        size = registry.Quantity(1.0, unit).to_base_units().magnitude
        return np.array([*(unit.dimensionality.get(name, 0) for name in dimensions), log(size)])

    factors = {f"{factor:~}": row(factor) for unit in parsed for factor in _factors_of(unit)}
    *columns, target = map(row, parsed)
    return NamedUnits(Units(np.array(columns), target), factors)


def unit_notes(X_units: FeatureUnits, y_units: str | None, names: tuple[str, ...]) -> list[str]:
    """A sentence on how each unit was read. To Pint, "C" is a coulomb and "F" a farad."""
    if X_units is None or y_units is None:
        return []
    owners: dict[str, list[str]] = {}
    for j, text in sorted(by_feature("X_units", X_units, names).items()):
        owners.setdefault(text, []).append(repr(names[j]))
    owners.setdefault(y_units, []).append("the target")
    return [
        f"The unit {text!r} of {listed(of_unit)} was read as {_spelt_out(_parsed(text, 'A unit'))}."
        for text, of_unit in owners.items()
        if text
    ]


def _spelt_out(unit: Any) -> str:
    powers = {name.strip("[]"): power for name, power in unit.dimensionality.items()}
    name = _product(dict(_registry().Quantity(1.0, unit).unit_items()))
    return f"{name}, " + (f"of dimension {_product(powers)}" if powers else "a pure number")


@cache
def _registry() -> Any:
    return require("pint", "units").UnitRegistry()


def _factors_of(unit: Any) -> list[Any]:
    return [_registry().Unit(name) for name, _ in _registry().Quantity(1.0, unit).unit_items()]


def _dimensions_in(unit: Any) -> set[str]:
    return {name for factor in _factors_of(unit) for name in factor.dimensionality}


def _parsed(text: Any, owner: str) -> Any:
    if not isinstance(text, str):
        raise ValueError(f'{owner} must be text, such as "m/s" or "", but is {brief(text)}.')
    for word in _MISREAD.keys() & re.findall(r"[A-Za-z_.]+", text):
        raise ValueError(f"{owner} is {brief(text)}. Pint reads {word!r} as {_MISREAD[word]}.")
    registry = _registry()
    try:
        unit = registry.parse_units(text)
        zero = registry.Quantity(0.0, unit).to_base_units().magnitude
    except Exception as error:  # Pint's parser lets errors of many kinds through.
        raise ValueError(f"{owner} is {brief(text)}, which Pint cannot read: {error}") from error
    if zero and "[temperature]" in unit.dimensionality:
        raise ValueError(
            f"{owner} is {text!r}, whose zero is arbitrary, so that products and ratios of it mean "
            'nothing. Convert temperatures to "K". For differences of temperature, or to take the '
            'readings as they are, write "delta_degC" or "delta_degF".'
        )
    if zero:
        raise ValueError(
            f"{owner} is {text!r}, which is logarithmic. Convert the values to a linear unit, or "
            'write "" to take them as pure numbers.'
        )
    return unit


def _awkwardness(powers: dict[str, float]) -> tuple[bool, int, float]:
    sixths = 6 * np.array(list(powers.values()))
    return not np.allclose(sixths, np.rint(sixths)), len(powers), np.abs(sixths).sum()


def _product(powers: dict[str, float]) -> str:
    def side(sign: int) -> list[str]:
        factors = ((symbol, sign * power) for symbol, power in powers.items() if sign * power > 0)
        return [symbol if power == 1 else f"{symbol}**{power:.9g}" for symbol, power in factors]

    return "/".join(["*".join(side(1)) or "1", *side(-1)])
