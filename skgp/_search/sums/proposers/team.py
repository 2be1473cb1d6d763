"""The proposers of a search for sums."""

from ..algebra.tidying import Tidier
from ..problem import Problem
from ..schedule import Proposer
from .dimensions import Dimensions
from .grafts import Grafts
from .known_curves import KnownCurves
from .mutation import Mutation
from .parts import Parts
from .pieces import Pieces
from .pruning import Pruning
from .ratios import Ratios
from .saturations import Saturations
from .scouts import Logarithms, Scouts, Switches
from .shapes import Shapes
from .single_index import SingleIndex
from .small_forms import SmallForms
from .sparse_sums import SparseSums
from .surfaces import Surfaces
from .waves import Waves


def all_proposers(problem: Problem, tidier: Tidier) -> list[Proposer]:
    """In the order of their turns within a generation."""
    detours = [Dimensions] * (problem.rules.units is not None) + [
        SingleIndex,
        Switches,
        Logarithms,
        Scouts,
    ]
    direct = (
        Mutation(problem),
        KnownCurves(),
        Ratios(tidier),
        SparseSums(tidier),
        SmallForms(tidier),
        Pieces(problem),
        Grafts(problem),
        Waves(),
        Surfaces(),
        Shapes(tidier),
        Saturations(tidier),
        Parts(tidier),
        Pruning(tidier),
    )
    return [*direct, *(detour(problem, tidier) for detour in detours)]
