"""Parts of a fitted model that are worked out when they are first asked for."""

from collections.abc import Callable
from typing import Any

import numpy as np


class Deferred:
    """Its work may hold training rows, so it is never stored: see ``settled``."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._work = work

    def __call__(self) -> Any:
        with np.errstate(all="ignore"):
            value = self._work()
        self._work = lambda: value
        return value


def settled(held: Any) -> Any:
    """Plain data, with all that was deferred in it worked out."""
    if isinstance(held, Deferred):
        return settled(held())
    if type(held) is dict:
        return {key: settled(value) for key, value in held.items()}
    return [settled(item) for item in held] if type(held) is list else held
