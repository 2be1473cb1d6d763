"""What a method must do for the run loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from .._engine.budget import Budget
from .._engine.objective import Objective
from .._engine.programs import Engine
from .._engine.trees import Tree, Trees
from .._engine.variation import Breeder

# Finishes the models that are reported beside the chosen one, if and when they are asked for.
Others = Callable[[], list[Any]]


class Model(Protocol):
    """A method's own form of a model. A bare tree is one."""

    @property
    def tree(self) -> Tree: ...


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


@dataclass(kw_only=True)
class Strategy(ABC):
    """Turns one generation into the next. History, callbacks and stopping are not its concern.

    Ctrl-C or ``OutOfTime`` can end ``advance`` anywhere, and ``model``, ``front``, ``members``
    and ``state`` must work afterwards.
    """

    engine: Engine
    objective: Objective
    budget: Budget
    breeder: Breeder

    # The last generation that made progress. ``patience`` reads it.
    last_gain: int = field(init=False, default=0)

    # Raise it when ``state`` changes its layout. Older pickles then go through ``restart``.
    state_version: ClassVar[int] = 1
    # Whether its models have a ``score``: minus twice the logarithm of their evidence.
    weighs_evidence: ClassVar[bool] = False

    @property
    def search_share(self) -> float:
        """The share of ``max_time`` for the search; the rest is for ``conclude``."""
        return 1.0

    @property
    def free_size(self) -> int:
        """The nodes of the best model that are worth waiting on. ``patience`` reads it."""
        return 0

    @property
    def n_formulas(self) -> int:
        """The formulas of a model. Its tree has them end to end."""
        return 1

    @property
    def lone_nodes_are_constants(self) -> bool:
        """Whether a formula of one node is a constant, which needs no clipping."""
        return True

    @abstractmethod
    def start(self) -> Report:
        """Make generation 0."""

    @abstractmethod
    def advance(self, generation: int) -> Report:
        """Make the generation of this number."""

    @abstractmethod
    def model(self) -> Model | None:
        """The model to return if the run ended now; None if there is none of finite fitness."""

    @abstractmethod
    def front(self) -> list[Any]:
        """Models, from the whole run, for the front of loss against size."""

    @abstractmethod
    def members(self) -> tuple[Trees, np.ndarray]:
        """The formulas and the losses of the population."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """What a warm start needs, as plain arrays and numbers. Pickles hold it."""

    @abstractmethod
    def resume(self, state: dict[str, Any]) -> Report:
        """Take up a state, and evaluate it anew without counting. Reports the whole formula."""

    @abstractmethod
    def restart(self, formulas: Trees) -> Report:
        """As ``resume``, from nothing but what ``members`` gave."""

    def member_fitness(self) -> np.ndarray | None:
        """What the search minimises for each of ``members``, if it may differ from the loss."""
        return None

    def is_exact(self, report: Report) -> bool:
        """Whether only rounding is left."""
        return report.best_loss <= self.objective.loss.rounding(self.objective.rows.rounding)

    def reaches(self, report: Report, loss: float) -> bool:
        """Whether the model's loss on all the training rows is this low."""
        return report.best_loss <= loss

    def conclude(self, model: Any, front: list[Any], ceiling: float) -> tuple[Any, Others]:
        """Refine the models to be reported, but keep the model's loss within ``ceiling``.

        This must leave the state as it is.
        """
        return model, front.copy


class IslandStrategy(Strategy):
    """A strategy that can be one of several islands."""

    @abstractmethod
    def pattern_for(self, n_threads: int) -> Self:
        """A copy that has not started, with only the rows that it searches."""

    @abstractmethod
    def adopt(self, states: list[dict[str, Any]], leaders_only: bool = False) -> Report:
        """Let the models of other islands' states compete with its own."""
