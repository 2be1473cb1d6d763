"""Elementary steps from a variable to a shape, each with starting numbers drawn from the data.

Peaks, saturations, sigmoids and decays are all chains of two of these.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .... import _operators as op
from ...._engine.trees import Trees


class Draws:
    """Numbers that suit variables with these values: a row of ``values`` for each."""

    def __init__(self, values: np.ndarray, rng: np.random.Generator) -> None:
        self.values, self.rng, self.n = values, rng, len(values)
        self.low, self.high = values.min(axis=1), values.max(axis=1)

    def value(self) -> np.ndarray:
        return self.values[np.arange(self.n), self.rng.integers(self.values.shape[1], size=self.n)]

    def factor(self, low: float, high: float) -> np.ndarray:
        """Between two powers of ten."""
        return 10.0 ** self.rng.uniform(low, high, self.n)

    def sign(self) -> np.ndarray:
        return np.where(self.rng.random(self.n) < 0.6, -1.0, 1.0)

    def exponent(self) -> np.ndarray:
        return -self.sign() * self.factor(-0.7, 0.7)

    def rate(self) -> np.ndarray:
        """Of the order of one over the gap between two rows."""
        gap = np.abs(self.value() - self.value()) + 1e-6 * (self.high - self.low)
        return self.sign() * self.factor(-0.6, 0.8) / gap

    def centre(self) -> np.ndarray:
        """A shift that puts zero among the rows."""
        return -self.value() * (1 + 1e-9)

    def margin(self) -> np.ndarray:
        """A shift that keeps zero away from them."""
        kind, gap = self.rng.random(self.n), (self.high - self.low) * self.factor(-2.5, 0.7)
        alike = np.where(
            self.low * self.high < 0, gap - self.low, self.value() * self.factor(-1.5, 1)
        )
        return np.where(kind < 0.6, alike, np.where(kind < 0.85, gap - self.low, -gap - self.high))

    def ones(self, sign: float = 1.0) -> np.ndarray:
        return np.full(self.n, sign)


class Bend(NamedTuple):
    """``parts`` gives the postfix pieces of the result, from the variable and draws for it."""

    parts: Callable[[Trees, Draws], tuple[Any, ...]]
    needs: tuple[int, ...]
    weight: float
    # The kind of its outer function, and the kinds after which it would say nothing new.
    kind: str = ""
    not_after: tuple[str, ...] = ()
    # Its further weight in what a shape is multiplied by or added to.
    as_partner: float = 0.0


def _saturation(u: Trees, draw: Draws) -> tuple[Any, ...]:
    return u, u, draw.margin(), op.ADD, op.DIV


def _step(u: Trees, draw: Draws) -> tuple[Any, ...]:
    return draw.rate(), u, draw.centre(), op.ADD, op.MUL


def _sigmoid(u: Trees, draw: Draws) -> tuple[Any, ...]:
    return draw.ones(), *_step(u, draw), op.EXP, draw.ones(), op.ADD, op.DIV


def _wave(u: Trees, draw: Draws) -> tuple[Any, ...]:
    frequency = draw.factor(0.3, 1.3) / (draw.high - draw.low)
    return frequency, u, op.MUL, draw.rng.uniform(0, np.pi, draw.n), op.ADD, op.SIN


_POWER = "power", ("power", "exp", "pole")
_POLE = "pole", ("pole",)
BENDS = (
    Bend(lambda u, d: (u, d.exponent(), op.POW), (op.POW,), 3, *_POWER, 30),
    Bend(lambda u, d: (u, op.SQUARE), (op.SQUARE,), 1.5, *_POWER),
    Bend(lambda u, d: (u, op.SQRT), (op.SQRT,), 1, *_POWER),
    Bend(lambda u, d: (d.ones(), u, op.DIV), (op.DIV,), 1.5, *_POWER),
    Bend(lambda u, d: (u, op.LOG), (op.LOG,), 1.5, "log", ("power", "exp", "pole")),
    Bend(lambda u, d: (d.rate(), u, op.MUL, op.EXP), (op.EXP,), 5, "exp", ("log", "shift"), 14),
    Bend(lambda u, d: (u, d.ones(-1), op.ADD), (), 0.7, "shift", ("", "log", "shift")),
    Bend(lambda u, d: (u, d.centre(), op.ADD, op.SQUARE), (op.SQUARE,), 2.5, "square", ("shift",)),
    Bend(
        lambda u, d: (d.ones(), u, d.margin(), op.ADD, op.DIV),
        (op.DIV,),
        4,
        "pole",
        ("pole", "shift"),
    ),
    Bend(_saturation, (op.DIV,), 2.5, *_POLE),
    Bend(
        lambda u, d: (u, d.margin(), op.ADD, d.exponent(), op.POW),
        (op.POW,),
        1,
        "power",
        ("shift",),
    ),
    Bend(lambda u, d: (u, d.margin(), op.ADD, op.SQRT), (op.SQRT,), 0.7, "power", ("shift",)),
    Bend(lambda u, d: (u, d.margin(), op.ADD, op.LOG), (op.LOG,), 0.7, "log", ("shift",)),
    Bend(_sigmoid, (op.EXP, op.DIV), 1, "pole", ("shift", "exp")),
    Bend(lambda u, d: (d.rate(), u, op.MUL, op.TANH), (op.TANH,), 0.3, "wave", ("wave",)),
    Bend(lambda u, d: (*_step(u, d), op.TANH), (op.TANH,), 0.3, "wave", ("wave", "shift")),
    Bend(lambda u, d: (*_step(u, d), op.ATAN), (op.ATAN,), 0.3, "wave", ("wave", "shift")),
    Bend(_wave, (op.SIN,), 0.4, "wave", ("wave", "shift")),
)
