"""Parsimony pressure, with the model chosen on validation rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._engine.objective import Objective
from ..._engine.population import Scored, front_of
from ..strategy import Report
from .standard import StandardGP


@dataclass(kw_only=True)
class Parsimony(StandardGP):
    validator: Objective

    chosen: Scored | None = field(init=False, default=None)
    # The validation loss and the size of the chosen individual.
    _to_beat: tuple[float, float] = field(init=False, default=(np.inf, np.inf))

    def report(self) -> Report:
        population = self.population
        self._validate(population.take(front_of(self.sizes(population), population.loss)))
        return super().report()

    def champion(self) -> Scored:
        return self.chosen or self.best

    def state(self) -> dict[str, Any]:
        return super().state() | {"chosen": self.champion().trees.to_arrays()}

    def resume(self, state: dict[str, Any]) -> Report:
        chosen = self.rescore(state["chosen"])
        self._validate(chosen.take(np.flatnonzero(np.isfinite(chosen.loss))))
        return super().resume(state)

    def _validate(self, by_rising_size: Scored) -> None:
        if not len(by_rising_size):
            return
        formulas = by_rising_size.formulas(self.scaling)
        losses = self.validator.score(self.engine.unguarded, formulas).loss
        winner = losses.argmin()
        key = losses[winner], self.sizes(by_rising_size)[winner]
        if key < self._to_beat:
            self.chosen = by_rising_size.take(np.array([winner]))
            self._to_beat = key
