"""The parameters of geometric semantic mutation."""

from typing import Any, ClassVar

from ..._engine.variation import MAX_SIZE, Breeder
from ..._search.gp.semantic import MUTATIONS
from ..core.docstrings import estimator
from ..core.parameters import RULES, Rule, one_of
from ..inputs.data import Split
from .paper_base import BasePaperRegressor


@estimator(
    linear_scaling=(
        "bool",
        "Fit an intercept at each step, and standardise each random tree inside its logistic, so "
        "that features need no scaling.",
    ),
    mutation=(
        '{"dabm", "abm", "bm"}',
        '"bm" adds ``mutation_step * R``, "abm" fits the step by least squares, and "dabm" fits '
        "the parent's weight with it.",
    ),
    mutation_step=("float", 'The step of "bm", in the units of the target.'),
)
class BaseSemanticRegressor(BasePaperRegressor):
    """The methods whose models are flat sums that gain a term by mutation."""

    mutation: str = "dabm"
    mutation_step: float = 1.0
    mutation_depth: int = 3

    _rules: ClassVar[dict[str, Rule]] = RULES | {"mutation": one_of(MUTATIONS)}

    def _settings(self, split: Split, with_graph: bool = False, **common: Any) -> dict[str, Any]:
        return super()._settings(split, with_graph, **common) | {
            "mutation": self.mutation,
            "mutation_step": float(self.mutation_step),
            "mutation_depth": int(self.mutation_depth),
        }

    def _check_room_for_terms(self, count: str, breeder: Breeder) -> None:
        """``count`` names the parameter that has the mutants of a generation."""
        size = breeder.size_bound(int(self.mutation_depth), MAX_SIZE)
        self._check_room(count, "mutation_depth", 2 * int(getattr(self, count)) * size)
