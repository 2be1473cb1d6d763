"""What the compiled Levenberg-Marquardt needs of its caller: scratch space, and primitives."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .. import _operators as op
from .._kernels.tuning import N_NUMBERS, Bench
from ..expression import Primitive
from ..expression._evaluate import apply
from .rows import aligned

_PRIMITIVE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)


def make_bench(
    n_nodes: int, depth: int, most: int, n_points: int, n_rows: int, n_mixed: int
) -> Bench:
    basis = aligned(depth + 3, n_rows)
    basis[-3, n_mixed:] = 0.0
    return Bench(
        values=aligned(n_nodes + n_nodes // 2 + 8, n_points),
        masks=np.empty(n_nodes, np.int64),
        stack=np.empty((n_nodes + 1, 2), np.int64),
        bounds=np.empty((n_nodes + 1, 2)),
        basis=basis,
        r=np.empty((depth + 1, depth)),
        normal=np.empty((most, most + 1)),
        work=np.empty((most + 1, most + 1)),
        firsts=np.empty(most, np.int64),
        numbers=np.zeros((N_NUMBERS, most)),
    )


@contextmanager
def primitives_for_kernel(primitives: tuple[Primitive, ...], length: int) -> Iterator[int]:
    """The address of a function through which a kernel applies users' primitives."""
    raised = list[BaseException]()
    if not primitives:
        yield 0
        return

    def vector(address: int, moves: int = -1) -> np.ndarray:
        return np.frombuffer(
            memoryview((ctypes.c_double * (length if moves else 1)).from_address(address))
        )

    def call(code: int, out: int, arguments: int) -> None:
        places = np.reshape(
            (ctypes.c_int64 * (2 * op.arity(code))).from_address(arguments), (-1, 2)
        )
        values = [np.resize(vector(*place), length) for place in places.tolist()]
        try:
            vector(out)[:] = np.nan if raised else apply(code, values, primitives)
        except BaseException as error:  # It cannot pass through the kernel.
            raised.append(error)

    function = _PRIMITIVE(call)
    yield ctypes.cast(function, ctypes.c_void_p).value or 0
    if raised:
        raise raised[0]
