"""Work shared among threads, which are kept from one call to the next."""

import os
from collections.abc import Callable, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from .buffers import BufferPool

# Operations times rows.
_WORK_WORTH_THREADS = 1_000_000
# The threads still busy with the work of which the present one has a part. Once one is done, its
# core goes to those that take longer.
_SIDE_BY_SIDE = ContextVar[Sized]("side_by_side", default=(0,))


@dataclass(frozen=True)
class Threads:
    """No result may depend on their number."""

    most: int = 1
    buffers: BufferPool = field(default_factory=BufferPool)

    def count_for(self, work: float) -> int:
        return max(1, self.most // len(_SIDE_BY_SIDE.get())) if work > _WORK_WORTH_THREADS else 1

    def map(self, task: Callable[[Any], Any], items: Sequence[Any], work: float) -> list[Any]:
        """The results, in order. The calling thread takes its share too."""
        if (n := min(self.count_for(work), len(items))) <= 1:
            return list(map(task, items))
        results = list(items)
        errors = np.geterr()
        busy = set(range(n))

        def take_share(thread: int) -> None:
            token = _SIDE_BY_SIDE.set(busy)
            try:
                with np.errstate(**errors):
                    results[thread::n] = map(task, items[thread::n])
            finally:
                _SIDE_BY_SIDE.reset(token)
                busy.remove(thread)

        with self.buffers.lend(_pool, n - 1, fixed=(os.getpid(),)) as pool:
            others = [pool.submit(take_share, thread) for thread in range(1, n)]
            try:
                take_share(0)
            finally:
                wait(others)
        for other in others:
            other.result()
        return results

    def in_parts(self, task: Callable[[slice], None], n_items: int, work: float) -> None:
        """Cut ``range(n_items)`` into a slice for each thread."""
        if (n := self.count_for(work)) == 1:
            return task(slice(0, n_items))
        ends = [n_items * thread // n for thread in range(n + 1)]
        self.map(task, [slice(*pair) for pair in pairwise(ends)], work)


def _pool(n_threads: int, process: int) -> ThreadPoolExecutor:
    """A fork has none of its parent's threads, so each process has its own."""
    return ThreadPoolExecutor(n_threads)
