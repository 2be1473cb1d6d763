"""The fitted model: evaluating, printing, parsing, exporting and simplifying it."""

from skgp.expression._expression import Expression
from skgp.expression._primitive import Primitive

__all__ = ["Expression", "Primitive"]
