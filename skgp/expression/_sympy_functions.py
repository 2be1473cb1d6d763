"""What SymPy lacks. ``lambdify`` calls each ``_imp_``. Importing this module needs SymPy."""

import sys
from typing import Any

import numpy as np
import sympy

from skgp.expression._categories import plain
from skgp.expression._latex import upright
from skgp.expression._names import spell_label


class TextLabel(sympy.AtomicExpr):
    """A label that stays text when SymPy prints code."""

    is_commutative = True

    def __new__(cls, text: str) -> "TextLabel":
        self = super().__new__(cls)
        self.text = text
        return self

    def __getnewargs__(self) -> tuple[str]:
        return (self.text,)

    _hashable_content = __getnewargs__

    def _sympystr(self, printer: Any) -> str:
        return spell_label(self.text)

    def _latex(self, printer: Any) -> str:
        return upright(self.text)

    def _pythoncode(self, printer: Any) -> str:
        return repr(self.text)

    _numpycode = _mpmathcode = _lambdacode = _pythoncode


class _OfFeature(sympy.Function):
    is_real = True

    def _eval_evalf(self, prec: int) -> None:
        """Stay symbolic. SymPy would pass the symbol to ``_imp_``, as if it were a cell."""


class is_in(_OfFeature):
    @classmethod
    def eval(cls, value: Any, *labels: Any) -> Any:
        if value.is_Number:
            return sympy.Integer(any(x.is_Number and (value - x).is_zero is True for x in labels))

    @staticmethod
    def _imp_(values: Any, *labels: Any) -> Any:
        return np.vectorize(frozenset(labels).__contains__, otypes=[float])(values)


class lookup(_OfFeature):
    """Takes a feature, the typical value, and then each label and its value in turn."""

    @classmethod
    def eval(cls, value: Any, typical: Any, *entries: Any) -> Any:
        if value.is_Number:
            pairs = zip(entries[::2], entries[1::2], strict=True)
            return next((v for x, v in pairs if x.is_Number and (value - x).is_zero), typical)

    @staticmethod
    def _imp_(values: Any, typical: Any, *entries: Any) -> Any:
        table = dict(zip(entries[::2], entries[1::2], strict=True))
        return np.vectorize(lambda label: table.get(label, typical), otypes=[float])(values)


class is_missing(_OfFeature):
    @classmethod
    def eval(cls, value: Any) -> Any:
        return sympy.Integer(value is sympy.nan) if value.is_Number else None

    def fdiff(self, argindex: int = 1) -> Any:
        return sympy.S.Zero

    @staticmethod
    def _imp_(values: Any) -> Any:
        return np.vectorize(lambda value: plain(value) is None, otypes=[float])(values)


class fill(_OfFeature):
    @classmethod
    def eval(cls, value: Any, stand_in: Any) -> Any:
        return (stand_in if value is sympy.nan else value) if value.is_Number else None

    def fdiff(self, argindex: int = 1) -> Any:
        missing = is_missing(self.args[0])
        return 1 - missing if argindex == 1 else missing

    @staticmethod
    def _imp_(values: Any, stand_in: Any) -> Any:
        return np.where(np.isnan(values), stand_in, values)


class finite_or(sympy.Function):
    """The first argument if a float can hold it, else the second."""

    @classmethod
    def eval(cls, value: Any, fallback: Any) -> Any:
        if value.is_number:
            return value if abs(complex(value)) <= sys.float_info.max else fallback

    def fdiff(self, argindex: int = 1) -> Any:
        return sympy.Integer(argindex == 1)

    @staticmethod
    def _imp_(values: Any, fallback: Any) -> Any:
        return np.where(np.isfinite(values), values, fallback)
