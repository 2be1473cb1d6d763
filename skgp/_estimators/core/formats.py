"""The number of the stored layout, and the way to it from earlier ones."""

from typing import Any

import numpy as np

from ... import _operators as op

# The layout of a pickled estimator. A change needs a new number, and new files in tests/fixtures.
FORMAT = 3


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
