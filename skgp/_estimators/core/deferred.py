"""Fitted attributes that are worked out when they are first asked for."""

from typing import Any

# The attribute of an estimator that holds the rest of its fit, which gives more attributes.
WAITING = "_waiting_"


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
