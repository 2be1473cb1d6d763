"""Scratch space that is kept from one call of a kernel to the next."""

from collections.abc import Callable
from operator import gt
from typing import Any

# Some space, and the sizes that it was made for.
Stock = tuple[Any, tuple[int, ...]]


class BufferPool:
    """Nothing that is lent is shared, so threads need no lock. A copy starts empty."""

    def __init__(self) -> None:
        self._spare: dict[Any, list[Stock]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return BufferPool, ()

    def lend(self, make: Callable[..., Any], *sizes: int, fixed: tuple[int, ...] = ()) -> "Loan":
        """For a ``with`` block: ``make(*sizes, *fixed)``, or a larger one, as it was left."""
        spare = self._spare.setdefault((make, fixed), [])
        try:
            space, had = spare.pop()
        except IndexError:
            return Loan((make(*sizes, *fixed), sizes), spare)
        if any(map(gt, sizes, had)):
            had = tuple(max(size + size // 4, old) for size, old in zip(sizes, had, strict=True))
            space = make(*had, *fixed)
        return Loan((space, had), spare)

    def clear(self) -> None:
        for spare in list(self._spare.values()):
            spare.clear()


class Loan:
    def __init__(self, stock: Stock, home: list[Stock]) -> None:
        self._stock = stock
        self._home = home

    def __enter__(self) -> Any:
        return self._stock[0]

    def __exit__(self, *_: object) -> None:
        self._home.append(self._stock)
