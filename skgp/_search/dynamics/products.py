"""The plainest terms of a rate."""

from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import chain, combinations_with_replacement, islice
from typing import Any

from ..._engine.trees import Tree
from ..sums.algebra.spelling import CALL, FEATURE, Speller, Unspellable, frozen

MAX_PRODUCTS = 120


def products(
    variables: Iterable[int],
    codes: Collection[int],
    degree: int,
    most: int,
    functions: tuple[int, ...] = (),
) -> list[Tree]:
    """Of variables and functions of them: the shortest first, as far as ``codes`` can say them."""
    return list(_products(tuple(variables), frozenset(codes), degree, most, functions))


@lru_cache(32)
def _products(
    variables: tuple[int, ...],
    codes: frozenset[int],
    degree: int,
    most: int,
    functions: tuple[int, ...],
) -> list[Tree]:
    factors: list[Any] = [(FEATURE, int(j), ()) for j in variables]
    factors += [(CALL, code, (frozen({((x, 1.0),): 1.0}),)) for x in factors for code in functions]
    sets = (combinations_with_replacement(factors, n + 1) for n in range(degree))
    found = []
    for chosen in islice(chain.from_iterable(sets), most):
        with suppress(Unspellable):
            powers = tuple((factor, float(n)) for factor, n in Counter(chosen).items())
            found.append(Speller(codes).product(1.0, powers))
    return found
