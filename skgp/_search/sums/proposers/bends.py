"""The steps from a variable to a shape, and how they may follow each other."""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import numpy as np

from .... import _operators as op
from ...._kernels.bends import WORDS


class Bend(NamedTuple):
    # In postfix. The kernel draws each number to suit the variable u.
    form: str
    weight: float
    # The kind of its outer function, and the kinds after which it would say nothing new.
    kind: str
    not_after: tuple[str, ...]
    # Its further weight in what a shape is multiplied by or added to.
    as_partner: float = 0.0

    @property
    def words(self) -> list[int]:
        return [
            ~WORDS.index(word) if word in WORDS else op.CODES[word] for word in self.form.split()
        ]


_POWER = ("power", "exp", "pole")
_STEP = "rate u centre add mul"
_BENDS = (
    Bend("u exponent pow", 3, "power", _POWER, 30),
    Bend("u square", 1.5, "power", _POWER),
    Bend("u sqrt", 1, "power", _POWER),
    Bend("1 u div", 1.5, "power", _POWER),
    Bend("u log", 1.5, "log", _POWER),
    Bend("rate u mul exp", 5, "exp", ("log", "shift"), 14),
    Bend("u -1 add", 0.7, "shift", ("", "log", "shift")),
    Bend("u centre add square", 2.5, "square", ("shift",)),
    Bend("1 u margin add div", 4, "pole", ("pole", "shift")),
    Bend("u u margin add div", 2.5, "pole", ("pole",)),
    Bend("u margin add exponent pow", 1, "power", ("shift",)),
    Bend("u margin add sqrt", 0.7, "power", ("shift",)),
    Bend("u margin add log", 0.7, "log", ("shift",)),
    Bend(f"1 {_STEP} exp 1 add div", 1, "pole", ("shift", "exp")),
    Bend("rate u mul tanh", 0.3, "wave", ("wave",)),
    Bend(f"{_STEP} tanh", 0.3, "wave", ("wave", "shift")),
    Bend(f"{_STEP} atan", 0.3, "wave", ("wave", "shift")),
    Bend("frequency u mul phase add sin", 0.4, "wave", ("wave", "shift")),
)


class Bends(NamedTuple):
    """Those that a function set allows."""

    # A row each, as the kernel reads them.
    words: np.ndarray
    # Running sums of their weights: after each of them, and first in a shape and in a partner.
    wheels: np.ndarray

    def drawn(self, depths: np.ndarray, n_shapes: int, rng: np.random.Generator) -> np.ndarray:
        """A row of so many bends for each chain, and then -1. The shapes come first."""
        last = np.where(np.arange(len(depths)) < n_shapes, -2, -1)
        chains = []
        for level in range(depths.max()):
            spins = rng.random(len(depths)) * self.wheels[last, -1]
            last = np.minimum(
                (self.wheels[last] <= spins[:, None]).sum(axis=1), len(self.words) - 1
            )
            chains.append(np.where(depths > level, last, -1))
        return np.reshape(chains, (-1, len(depths))).T.astype(np.int64)


@cache
def bends_within(codes: Collection[int]) -> Bends:
    bends = [bend for bend in _BENDS if all(word < 0 or word in codes for word in bend.words)]
    words = np.zeros((len(bends), max(len(bend.words) for bend in bends)), np.int64)
    for row, bend in zip(words, bends, strict=True):
        row[: len(bend.words)] = bend.words
    kinds = [*(bend.kind for bend in bends), ""]
    weights = [[bend.weight * (kind not in bend.not_after) for bend in bends] for kind in kinds]
    weights.append([bend.weight + bend.as_partner for bend in bends])
    return Bends(words, np.cumsum(weights, axis=1))
