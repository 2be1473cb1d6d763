"""Scratch space that is kept from one call of a kernel to the next."""

from collections.abc import Callable
from operator import gt
from typing import Any


class Shelves:
    """Nothing that is lent is shared, so threads need no lock. A copy starts empty."""

    def __init__(self) -> None:
        self._spare: dict[Any, list[Loan]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Shelves, ()

    def lend(self, make: Callable[..., Any], *sizes: int, fixed: tuple[int, ...] = ()) -> "Loan":
        """For a ``with`` block: ``make(*sizes, *fixed)``, or a larger one, as it was left."""
        spare = self._spare.setdefault((make, fixed), [])
        try:
            loan = spare.pop()
        except IndexError:
            return Loan(make(*sizes, *fixed), sizes, spare)
        if not any(map(gt, sizes, loan.sizes)):
            return loan
        sizes = tuple(
            max(size + size // 4, had) for size, had in zip(sizes, loan.sizes, strict=True)
        )
        return Loan(make(*sizes, *fixed), sizes, spare)

    def clear(self) -> None:
        for spare in list(self._spare.values()):
            spare.clear()


class Loan:
    def __init__(self, space: Any, sizes: tuple[int, ...], home: list["Loan"]) -> None:
        self._space, self.sizes, self._home = space, sizes, home

    def __enter__(self) -> Any:
        return self._space

    def __exit__(self, *_: object) -> None:
        self._home.append(self)
