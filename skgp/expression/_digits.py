"""How many digits each constant needs, so that the printed formula predicts as the model does."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from skgp import _operators as op
from skgp.expression._evaluate import evaluate
from skgp.expression._formula import DIGITS, EXACT_DIGITS, Formula

# Rounding may move a prediction by this share of the predictions' range.
_TOLERANCE = 1e-4
_SAMPLE_ROWS = 512
# Past this many nodes times constants, the constants are not tried one at a time.
_MAX_WORK = 10_000


def needed_digits(formula: Formula, X: np.ndarray) -> dict[float, int]:
    """Return the digits of the constants that need more than the usual, by their magnitude."""
    inexact = _inexact(formula.constants())
    if not inexact:
        return {}
    rows = X[_telling_rows(formula, X)]

    def predict(digits: Mapping[float, int]) -> np.ndarray:
        rounded = {value: _rounded(value, n) for value, n in digits.items()}
        consts = [c and math.copysign(rounded.get(abs(c), c), c) for c in formula.consts]
        return evaluate(
            formula.codes, consts, rows, formula.primitives, stand_ins=formula.stand_ins
        )

    exact = predict({})
    rows, exact = rows[np.isfinite(exact)], exact[np.isfinite(exact)]
    if not len(exact):
        return {}
    allowed = np.ptp(_TOLERANCE * exact) or _TOLERANCE * abs(exact[0])

    def suffice(digits: Mapping[float, int]) -> bool:
        with np.errstate(all="ignore"):
            return bool((np.abs(predict(digits) - exact) <= allowed).all())

    trials = (dict.fromkeys(inexact, n) for n in range(DIGITS, EXACT_DIGITS))
    digits = next(filter(suffice, trials), dict.fromkeys(inexact, EXACT_DIGITS))
    if len(inexact) * len(formula.codes) <= _MAX_WORK:
        for value in inexact:
            if digits[value] > DIGITS and suffice(digits | {value: DIGITS}):
                digits[value] = DIGITS
    return {value: max(n, _whole_digits(value)) for value, n in digits.items() if n > DIGITS}


def typed_digits(formula: Formula) -> dict[float, int]:
    """Return the digits that keep a parsed formula's whole numbers whole."""
    whole = _inexact(value for value in formula.constants() if value.is_integer())
    return {value: n for value in whole if (n := _whole_digits(value))}


def inherited_digits(new: Formula, old: Formula) -> dict[float, int]:
    """Return the digits for a rewritten formula. A new constant gets the most that any had."""
    known, most = set(map(abs, old.constants())), max(old.digits.values(), default=DIGITS)
    digits = {
        v: old.digits.get(v, DIGITS if v in known else most) for v in _inexact(new.constants())
    }
    return {value: n for value, n in digits.items() if n > DIGITS}


def _rounded(value: float, digits: int) -> float:
    return float(format(value, f".{digits}g"))


def _inexact(constants: Iterable[float]) -> list[float]:
    magnitudes = {abs(value) for value in constants if math.isfinite(value)}
    return sorted(value for value in magnitudes if _rounded(value, DIGITS) != value)


def _whole_digits(value: float) -> int:
    """Return the digits that write 1700000500 in place of 1.7000005e+09."""
    return len(str(int(value))) if value < 1e16 else 0


def _telling_rows(formula: Formula, X: np.ndarray) -> list[int]:
    """Return a sample of the rows, with those next to a threshold and one of each label."""
    rows = list(range(0, len(X), math.ceil(len(X) / _SAMPLE_ROWS) or 1))
    for column in formula.columns(op.LOOKUP):
        rows += np.unique(X[:, column], return_index=True)[1].tolist()
    for node, code in enumerate(formula.codes):
        if code in (op.LT, op.GT) and not formula.codes[node - 1] and formula.codes[node - 2] < 0:
            gaps = X[:, ~formula.codes[node - 2]] - formula.consts[node - 1]
            for side in gaps, -gaps:
                rows.append(int(np.where(side >= 0, side, np.inf).argmin()))
    return rows
