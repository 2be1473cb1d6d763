"""The spelling of operators and features in formula text."""

import json
import re

from skgp import _operators as op

IDENTIFIER = r"[^\W\d]\w*"
# The guards that bars cannot show.
PROTECTED = {
    f"protected_{row.name}": row.code
    for row in op.OPERATORS.values()
    if row.guards & op.ZERO or row.domain != "magnitude"
}
FUNCTIONS = op.CODES | PROTECTED | {"is_missing": op.IS_MISSING, "fill": op.FILL}
# A primitive may take the name of any later operator, as stored models may already have.
RESERVED = {name for name, code in FUNCTIONS.items() if code <= op.LOGISTIC}
# Other spellings that people type. A primitive may take one of these names.
ALIASES = {"ln": op.LOG, "arcsin": op.ASIN, "arccos": op.ACOS, "arctan": op.ATAN, "Abs": op.ABS}


def is_plain(name: str) -> bool:
    """Tell whether a name can stand in a formula without quotes."""
    return name.isidentifier() and re.fullmatch(IDENTIFIER, name) is not None


def spell(name: str) -> str:
    """Return a feature's name as formula text."""
    return name if is_plain(name) else spell_label(name)


def spell_label(label: object) -> str:
    """Return a category's label as formula text."""
    if isinstance(label, str):
        return json.dumps(label, ensure_ascii=not label.isprintable())
    return repr(label)


def brief(value: object) -> str:
    """Return a repr short enough for an error message."""
    text = repr(value)
    return text if len(text) <= 120 else text[:117] + "..."
