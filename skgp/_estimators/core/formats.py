"""The number of the stored layout, and the way to it from earlier ones."""

from typing import Any

import numpy as np

from ... import _operators as op

# The layout of a pickled estimator. A change needs a new number, and new files in tests/fixtures.
FORMAT = 4

# The parameters that an older pickle may lack, with the values that keep its behaviour. A class's
# row holds for its subclasses too. A parameter that has no row gets its default.
ADDED_PARAMETERS: dict[str, dict[str, Any]] = {
    "BaseSearch": {"callbacks": None},
    "BaseRevivingRegressor": {"refresh_rate": None, "replacement_pressure": 0.5},
    "BasePopulationRegressor": {"crossover": "subtree", "local_search": 0, "genealogy": False},
    "DynOpEqRegressor": {"max_openings": None},
    "FormulaRegressor": {"cluster": None, "random_effects": None},
    "NSGA2Regressor": {"eliminate_duplicates": False},
    "SymbolicRegressor": {"known_curves": False, "cluster": None},
}


def added_parameters(cls: type) -> dict[str, Any]:
    rows = (ADDED_PARAMETERS.get(base.__name__, {}) for base in reversed(cls.__mro__))
    return {name: value for row in rows for name, value in row.items()}


def renumbered(stored: Any) -> Any:
    """Return plain data of format 1 or 2 with today's codes. There, all go by the key "codes"."""
    if type(stored) in (list, tuple):
        return type(stored)(map(renumbered, stored))
    if type(stored) is not dict:
        return stored
    new = {key: renumbered(value) for key, value in stored.items()}
    if isinstance(codes := stored.get("codes"), np.ndarray):
        new["codes"] = op.from_format_2(codes).astype(codes.dtype)
    return new
