"""Second chance: individuals of an earlier generation return in place of the worst."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

Members = TypeVar("Members")


@dataclass
class SecondChance(Generic[Members]):
    """Section 6.2 of Castelli's thesis, for a population that is held in any way.

    A strategy sets ``saved`` to generation 0, and keeps it in its state.
    """

    refresh_rate: int
    replacement_pressure: float

    saved: Members = field(init=False)

    def is_due(self, generation: int) -> bool:
        return generation % self.refresh_rate == 0

    def merge(
        self, bred: Members, fitness: np.ndarray, draw: Callable[[Members, int], Members]
    ) -> tuple[Members, np.ndarray]:
        """Those who return, and the new population as positions in ``bred`` followed by them.

        ``draw(saved, n)`` selects ``n`` of the saved. ``bred`` is saved for the next merge.
        """
        n = len(fitness)
        # Rounded first, since 100 * 0.29 falls just short of 29.
        n_replaced = min(int(round(n * self.replacement_pressure, 9)), n - 1)
        worst = np.argsort(fitness, kind="stable")[n - n_replaced :]
        chosen = np.arange(n)
        chosen[worst] = n + np.arange(n_replaced)
        revived = draw(self.saved, n_replaced)
        self.saved = bred
        return revived, chosen
