"""What a method must do for the run loop."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .trees import Tree, Trees


@dataclass(frozen=True)
class Report:
    """A generation, as the run loop records it. Formulas and sizes leave clipping out.

    The best model is ``carry`` times the one before, plus ``update``: so a model that grows
    by a term each step is stored in linear space. No ``update`` means no change.
    """

    sizes: np.ndarray
    losses: np.ndarray
    best_size: int
    best_loss: float
    best_fitness: float
    update: Tree | None
    carry: float = 0.0
    columns: dict[str, float] = field(default_factory=dict)
    # Whether the method itself knows that only rounding is left.
    exact: bool = False


class Strategy(ABC):
    """Turns one generation into the next. Budgets, history and callbacks are not its concern.

    Ctrl-C or ``OutOfTime`` can end ``advance`` anywhere, and ``formula``, ``front``, ``members``
    and ``state`` must work afterwards.
    """

    @abstractmethod
    def start(self) -> Report:
        """Make generation 0."""

    @abstractmethod
    def advance(self, generation: int) -> Report:
        """Make the generation of this number."""

    @abstractmethod
    def formula(self) -> Tree:
        """The model to return if the run ended now."""

    @abstractmethod
    def front(self) -> list[Tree]:
        """Candidates, from the whole run, for the front of loss against size."""

    @abstractmethod
    def members(self) -> tuple[Trees, np.ndarray]:
        """The formulas and the losses of the population."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """What a warm start needs, as plain arrays and numbers. Pickles hold it."""

    @abstractmethod
    def resume(self, state: dict[str, Any]) -> Report:
        """Take up a state, and evaluate it anew without counting. Reports the whole formula."""

    def conclude(self, formula: Tree, front: list[Tree]) -> tuple[Tree, list[Tree]]:
        """Refine the models to be reported. This must leave the state as it is."""
        return formula, front
