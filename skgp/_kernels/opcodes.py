"""The node codes of a postfix tree. Stored models hold them, so never renumber one.

A tree is an int32 array of codes and a float64 array of constants, of equal length.
Feature ``j`` has the code ``~j``, which is negative. The constant of any node other
than ``CONST`` is 0.
"""

CONST = 0
ADD, SUB, MUL, DIV, POW, MIN, MAX = range(1, 8)
SQUARE, SQRT, LOG, EXP, SIN, COS, ASIN, ATAN, TANH, ABS, NEG, LOGISTIC = range(8, 20)

FIRST_UNARY = SQUARE
FIRST_PRIMITIVE = 32
MAX_ARITY = 7

_NAMES = "add sub mul div pow min max square sqrt log exp sin cos asin atan tanh abs neg logistic"
CODES = {name: code for code, name in enumerate(_NAMES.split(), start=ADD)}


def primitive_code(index: int, arity: int) -> int:
    """Return the code of a user's primitive, which carries its arity in the low bits."""
    return FIRST_PRIMITIVE + (index << 3) + arity


def primitive_index(code: int) -> int:
    """Return the position of a primitive in the tuple that travels with the tree."""
    return (code - FIRST_PRIMITIVE) >> 3


def arity(code: int) -> int:
    """Return the number of arguments of a node."""
    if code <= CONST:
        return 0
    if code < FIRST_UNARY:
        return 2
    if code < FIRST_PRIMITIVE:
        return 1
    return code & MAX_ARITY
