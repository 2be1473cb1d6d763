"""From ``function_set`` and ``const_range`` to what the kernels build trees of."""

from collections.abc import Sequence

import numpy as np

from ... import _operators as op
from ..._kernels.trees import Alphabet
from ...expression import Primitive

# The share of leaves that are constants, however many features there are.
_P_CONSTANT = 0.25


def primitives_in(function_set: Sequence[str | Primitive]) -> tuple[Primitive, ...]:
    primitives = tuple(item for item in function_set if isinstance(item, Primitive))
    names = [primitive.name for primitive in primitives]
    # A primitive may take the name of a newer operator, but not beside it.
    names += sorted(set(names) & {item for item in function_set if isinstance(item, str)})
    if len(set(names)) < len(names):
        raise ValueError(f"The primitives in function_set need distinct names, but have {names}.")
    return primitives


def make_alphabet(
    function_set: Sequence[str | Primitive],
    n_features: int,
    const_range: tuple[float, float] | None,
) -> Alphabet:
    codes = [op.CODES[item] for item in function_set if isinstance(item, str)]
    codes += [op.primitive_code(i, p.arity) for i, p in enumerate(primitives_in(function_set))]
    low, high = (0.0, 0.0) if const_range is None else const_range
    p_constant = 0.0 if const_range is None else _P_CONSTANT
    return Alphabet(np.array(codes, np.int32), int(n_features), p_constant, float(low), float(high))
