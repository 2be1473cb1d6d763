"""Second chance: individuals of an earlier generation return in place of the worst."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..._engine.population import Scored
from ..strategy import Report
from .standard import StandardGP


@dataclass(kw_only=True)
class SecondChance(StandardGP):
    refresh_rate: int
    replacement_pressure: float

    saved: Scored = field(init=False)

    def adopt(self, population: Scored) -> None:
        self.saved = population
        super().adopt(population)

    def next_population(self, generation: int) -> Scored:
        bred = super().next_population(generation)
        if generation % self.refresh_rate:
            return bred
        # Rounded first, since 100 * 0.29 falls just short of 29.
        n_replaced = min(int(round(len(bred) * self.replacement_pressure, 9)), len(bred) - 1)
        worst = np.argsort(bred.fitness, kind="stable")[len(bred) - n_replaced :]
        chosen = np.arange(len(bred))
        chosen[worst] = len(bred) + self.select(self.saved, n_replaced)
        earlier = self.saved
        self.saved = bred
        return Scored.drawn_from([bred, earlier], chosen)

    def state(self) -> dict[str, Any]:
        return super().state() | {"saved": self.saved.trees.to_arrays()}

    def resume(self, state: dict[str, Any]) -> Report:
        self.saved = self.rescore(state["saved"])
        return super().resume(state)
