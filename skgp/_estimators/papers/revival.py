"""The parameters of second chance, which every population method has."""

from typing import Any

from ..._search.gp.second_chance import SecondChance
from ..core.docstrings import estimator
from .paper_base import BasePaperRegressor


@estimator(
    refresh_rate=(
        "int or None",
        "Second chance: every so many generations, at least 2, the worst individuals give way to "
        "ones from that many generations before. None turns it off.",
    ),
    replacement_pressure=("float", "The share of the population that second chance replaces."),
)
class BaseRevivingRegressor(BasePaperRegressor):
    """A method with a population, to which earlier individuals may return."""

    refresh_rate: int | None = None
    replacement_pressure: float = 0.5

    def _second_chance(self) -> SecondChance[Any] | None:
        if self.refresh_rate is None:
            return None
        return SecondChance(int(self.refresh_rate), float(self.replacement_pressure))
