"""Postfix trees, alone and packed end to end."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from .. import _operators as op
from .._kernels.trees import gather

# The nodes that ``a + b * tree`` and ``min(max(tree, low), high)`` add.
SCALING_NODES = CLIPPING_NODES = 4
_ARITIES = op.by_code("arity", 0)
_NO_CODES = np.empty(0, np.int32)
_NO_CONSTS = np.empty(0)


class Tree(NamedTuple):
    codes: np.ndarray
    consts: np.ndarray

    @classmethod
    def node(cls, code: int, const: float = 0.0) -> Self:
        return cls(np.array([code], np.int32), np.array([const], np.float64))

    @classmethod
    def blank(cls, size: int) -> Self:
        return cls(np.empty(size, np.int32), np.empty(size))

    @classmethod
    def joined(cls, *parts: "Tree") -> Self:
        codes, consts = zip(*parts, strict=True)
        return cls(np.concatenate(codes), np.concatenate(consts))

    @property
    def size(self) -> int:
        return len(self.codes)

    @property
    def tree(self) -> Self:
        return self

    @property
    def heights(self) -> np.ndarray:
        """The values on the stack after each node."""
        builtin = _ARITIES[self.codes.clip(op.CONST, op.FIRST_PRIMITIVE - 1)]
        is_primitive = self.codes >= op.FIRST_PRIMITIVE
        return np.cumsum(1 - np.where(is_primitive, self.codes & op.MAX_ARITY, builtin))

    def between(self, start: int, stop: int | None) -> "Tree":
        return Tree(self.codes[start:stop], self.consts[start:stop])

    def equals(self, other: "Tree") -> bool:
        return all(a.tobytes() == b.tobytes() for a, b in zip(self, other, strict=True))

    def substituted(self, by_feature: Mapping[int, "Tree"]) -> "Tree":
        """With formulas in the places of some features."""
        nodes = zip(self.codes.tolist(), self.consts.tolist(), strict=True)
        return Tree.joined(*(by_feature.get(~code) or Tree.node(code, x) for code, x in nodes))

    def clipped(self, limits: tuple[float, float] | None) -> "Tree":
        """Hold the formula within limits. A constant stays as it is."""
        if limits is None or (self.size == 1 and self.codes[0] == op.CONST):
            return self
        codes = np.array([op.CONST, op.MAX, op.CONST, op.MIN], np.int32)
        return Tree.joined(self, Tree(codes, np.array([limits[0], 0.0, limits[1], 0.0])))


@dataclass(slots=True)
class Trees:
    """Tree ``i`` is the slice from ``offsets[i]`` to ``offsets[i + 1]``."""

    codes: np.ndarray
    consts: np.ndarray
    offsets: np.ndarray

    @classmethod
    def sized(cls, codes: np.ndarray, consts: np.ndarray, sizes: Any) -> Self:
        offsets = np.zeros(len(sizes) + 1, np.int64)
        np.add.accumulate(sizes, out=offsets[1:])
        return cls(codes, consts, offsets)

    @classmethod
    def pack(cls, trees: Sequence[Tree]) -> Self:
        codes = np.concatenate([_NO_CODES, *[tree.codes for tree in trees]], dtype=np.int32)
        consts = np.concatenate([_NO_CONSTS, *[tree.consts for tree in trees]])
        offsets = accumulate([len(tree.codes) for tree in trees], initial=0)
        return cls(codes, consts, np.array(list(offsets), np.int64))

    @classmethod
    def of_forest(cls, forest: Tree) -> Self:
        """Part trees that were joined end to end."""
        lowest_after = np.minimum.accumulate(forest.heights[::-1])[::-1]
        starts = np.flatnonzero(np.diff(lowest_after, prepend=0))
        return cls(*forest, np.append(starts, forest.size))

    @classmethod
    def concatenate(cls, parts: Sequence["Trees"]) -> Self:
        return cls.sized(
            np.concatenate([part.codes for part in parts]),
            np.concatenate([part.consts for part in parts]),
            np.concatenate([part.sizes for part in parts]),
        )

    @classmethod
    def compose(cls, *parts: "Trees | np.ndarray | int") -> Self:
        """Join the i-th of each part, in postfix. An array is constants; an int, an operator."""
        n = next(len(part) for part in parts if not isinstance(part, int))
        widths = [part.sizes if isinstance(part, Trees) else 1 for part in parts]
        sizes: Any = sum(widths, np.zeros(n, np.int64))
        n_nodes = np.add.reduce(sizes)
        joined = cls.sized(np.zeros(n_nodes, np.int32), np.zeros(n_nodes), sizes)
        at = joined.offsets[:-1]
        for part, width in zip(parts, widths, strict=True):
            if isinstance(part, Trees):
                nodes = (at - part.offsets[:-1]).repeat(width) + np.arange(len(part.codes))
                joined.codes[nodes] = part.codes
                joined.consts[nodes] = part.consts
            else:
                (joined.codes if isinstance(part, int) else joined.consts)[at] = part
            at = at + width
        return joined

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        for code in np.unique(arrays["codes"]).tolist():
            op.arity(code)
        # Copied, since a loaded array may be a read-only memory map.
        return cls(*(np.array(arrays[name]) for name in ("codes", "consts", "offsets")))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"codes": self.codes, "consts": self.consts, "offsets": self.offsets}

    @property
    def sizes(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Tree:
        start = self.offsets.item(index)
        stop = self.offsets.item(index + 1)
        return Tree(self.codes[start:stop].copy(), self.consts[start:stop].copy())

    def __iter__(self) -> Iterator[Tree]:
        for start, stop in pairwise(self.offsets.tolist()):
            yield Tree(self.codes[start:stop].copy(), self.consts[start:stop].copy())

    def between(self, start: int, stop: int) -> "Trees":
        if start == 0 and stop == len(self) and self.offsets[-1] == len(self.codes):
            return self
        offsets = self.offsets[start : stop + 1]
        nodes = slice(offsets[0], offsets[-1])
        return Trees(self.codes[nodes], self.consts[nodes], offsets - offsets[0])

    def take(self, chosen: np.ndarray) -> "Trees":
        offsets = np.zeros(len(chosen) + 1, np.int64)
        np.add.accumulate(self.sizes[chosen], out=offsets[1:])
        codes = np.empty(offsets[-1], np.int32)
        consts = np.empty(offsets[-1])
        chosen = np.ascontiguousarray(chosen, np.int64)
        gather(self.codes, self.consts, self.offsets, chosen, codes, consts)
        return Trees(codes, consts, offsets)


def renumbered(keys: np.ndarray) -> np.ndarray:
    """Number the distinct keys from 0, in their order. A key of -1 stays."""
    return np.unique(np.append(-1, keys), return_inverse=True)[1][1:] - 1


def first_holders(keys: np.ndarray) -> np.ndarray:
    """For each key, the place where it first stands. A key of -1 stays."""
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(keys < 0, -1, firsts[places])
