"""The fitted model: the one record behind its errors, intervals, verdict and summary.

It holds no training row, and it is what a pickle stores.
"""

from dataclasses import dataclass, field
from math import log
from typing import NamedTuple, Self

import numpy as np

from .._engine.forms import ByLabel, Form
from ..expression import Expression
from .calibration import Calibration
from .noise.model import NoiseModel
from .parameters import Parameters
from .tests_of_fit import FitTests, rejections


class StoredForm(NamedTuple):
    """What a ``Form`` has beyond the model's expression."""

    text: str
    symbols: list[str]
    # By symbol, the column and the labels.
    by_label: dict[int, tuple]
    # The lists ``codes``, ``consts``, ``guards`` and ``groups``, as arrays.
    nodes: dict[str, np.ndarray]

    @classmethod
    def of(cls, form: Form) -> Self:
        # In the order that an expression has them.
        primitives = sorted(form.formula.called_primitives().values(), key=lambda p: p.name)
        formula = form.formula.with_primitives(primitives)
        nodes = {name: np.array(getattr(formula, name)) for name in ("codes", "consts", "guards")}
        by_label = {s: (lookup.column, lookup.labels) for s, lookup in form.by_label.items()}
        nodes["groups"] = np.array(form.groups)
        return cls(str(form), list(form.symbols), by_label, nodes)

    def restored(self, expression: Expression, is_strict: bool) -> Form:
        """It is for use with explicit values, and holds none by label."""
        lists = {name: nodes.tolist() for name, nodes in self.nodes.items()}
        groups = lists.pop("groups")
        by_label = {s: ByLabel(column, labels, ()) for s, (column, labels) in self.by_label.items()}
        formula = expression._formula._replace(**lists)
        return Form(formula, groups, tuple(self.symbols), is_strict, by_label)


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """How well the model fits."""

    # The observations; those in the sample that stood for them; and exact copies left out.
    n_rows: int
    n_seen: int
    n_copies: int
    # Of the residuals.
    df: int
    # Whether only rounding is left, on every row.
    is_exact: bool
    has_converged: bool
    tests: FitTests
    # R², or the share of the deviance that is explained.
    explained: float = np.nan
    # None for a loss that is no likelihood.
    log_likelihood: float | None = None
    # All the numbers that the data supplied to the formula, and those that it did to the noise.
    n_parameters: int = 0
    n_noise_parameters: int = 0
    # The distinct rows beyond the former; and whether one row alone sets one of them.
    n_spare: int = 0
    rests_on_one_row: bool = False
    # As ``LinearisedFit.weights_read_as``.
    weights_read_as: str = ""

    @property
    def leaves_structure(self) -> bool:
        return bool(rejections(self.tests))

    @property
    def aic(self) -> float:
        return self._criterion(2.0)

    @property
    def bic(self) -> float:
        return self._criterion(log(self.n_rows))

    def _criterion(self, penalty: float) -> float:
        assert self.log_likelihood is not None
        return penalty * (self.n_parameters + self.n_noise_parameters) - 2 * self.log_likelihood


class Verdict(NamedTuple):
    """See ``verdict.py``."""

    word: str
    reason: str
    # The places, among the rivals that it was given, of those that matter.
    rivals: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A formula, or a system of differential equations, at its best fit."""

    parameters: Parameters
    diagnostics: Diagnostics
    # By the name of the response: the noise that the residuals show, which the errors follow.
    noises: dict[str, NoiseModel]
    # And the kind of noise by which the fit weighted its rows.
    weightings: dict[str, str]
    # A system keeps its equations, and what forecasts need, apart.
    form: StoredForm | None = None
    calibration: Calibration = field(default_factory=Calibration)
    # Of the rows: see ``digest.py``.
    digests: tuple[str, ...] = ()

    # Whether a search chose the form. If so: whether it depends on nothing; whether it is short
    # enough for a law; and whether the search had the time and the luck to weigh its rivals.
    is_found: bool = False
    is_constant: bool = False
    is_concise: bool = True
    is_confirmed: bool = True
    verdict: Verdict | None = None

    @property
    def noise(self) -> NoiseModel:
        """Of a model with one response."""
        (noise,) = self.noises.values()
        return noise

    @property
    def weighting(self) -> str:
        (kind,) = self.weightings.values()
        return kind
