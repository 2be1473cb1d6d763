"""Work that is done when it is first asked for."""

from collections.abc import Callable
from typing import Any

import numpy as np


class Deferred:
    """Its work may hold training rows, so it is never stored."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._work = work

    def __call__(self) -> Any:
        with np.errstate(all="ignore"):
            value = self._work()
        self._work = lambda: value
        return value


def settled(held: Any) -> Any:
    return held() if isinstance(held, Deferred) else held
