"""Parts of a fitted model that are worked out when they are first asked for."""

from collections.abc import Callable
from typing import Any

import numpy as np

# The attribute of an estimator that holds the rest of its fit, which gives more attributes.
WAITING = "_waiting_"


class Deferred:
    """Its work may hold training rows, so it is never stored: see ``settled``."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._work = work

    def __call__(self) -> Any:
        with np.errstate(all="ignore"):
            value = self._work()
        self._work = lambda: value
        return value


class Late:
    """A fitted attribute that may have to be worked out first. After that it is an ordinary one."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is not None:
            catch_up(estimator)
            if self._name in vars(estimator):
                return vars(estimator)[self._name]
        raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")


def catch_up(estimator: Any) -> None:
    """Do any part of its fit that has waited."""
    attributes = vars(estimator)
    if (work := attributes.get(WAITING)) is not None:
        attributes.update(work())
        attributes.pop(WAITING, None)


def settled(held: Any) -> Any:
    """Plain data, with all that was deferred in it worked out."""
    if isinstance(held, Deferred):
        return settled(held())
    if type(held) is dict:
        return {key: settled(value) for key, value in held.items()}
    return [settled(item) for item in held] if type(held) is list else held
