"""What every population method has: second chance, and a front that waits."""

from dataclasses import replace
from typing import Any

from ..._engine.deferred import Deferred
from ..._search.gp.second_chance import SecondChance
from ..core.deferred import WAITING, Late
from ..core.docstrings import estimator
from ..core.outcome import Front
from ..core.run import Run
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

    pareto_front_ = Late()

    def _choose(self, run: Run, front: Front | None) -> None:
        """On a small table the front, a sixth of a quick fit, waits until it is asked for."""
        # Users' own functions might not last, and a deadline would not.
        is_lasting = not (run.loss.is_opaque or run.vocabulary.primitives or self.max_time)
        if not (front and is_lasting and run.training.is_small):
            return super()._choose(run, front)
        # Without the population, and the scratch space.
        run = replace(run, strategy=replace(run.strategy), validation=None, memory={})
        self.__dict__[WAITING] = Deferred(lambda: {"pareto_front_": front(run)["pareto_front_"]})

    def _second_chance(self) -> SecondChance[Any] | None:
        if self.refresh_rate is None:
            return None
        return SecondChance(int(self.refresh_rate), float(self.replacement_pressure))
