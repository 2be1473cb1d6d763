"""The population methods of Castelli's thesis."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ..._engine.objective import Objective
from ..._search.gp.dynopeq import DynOpEq, FixedOpEq
from ..._search.gp.niching import PrototypeNiching
from ..._search.gp.nsga2 import NSGA2
from ..._search.gp.parsimony import Parsimony
from ..._search.gp.standard import StandardGP
from ..._search.gp.steady_state import SteadyState
from ..._search.strategy import Strategy
from ..core.docstrings import estimator
from ..core.parameters import FLAG, MAX_POPULATION, NONE, Rule, whole
from ..inputs.data import Split
from .population_base import BaseGenerationalRegressor, BasePopulationRegressor
from .user_functions import ObjectiveFunction, UserObjective

# The thesis breeds until a generation is full. This only ends one that cannot be filled.
_PAPER_ATTEMPTS = 1000


@estimator()
class StandardGPRegressor(BaseGenerationalRegressor):
    """Standard generational genetic programming, in which the best always survives.

    From section 2.3 of Castelli, *Measures and Methods for Robust Genetic Programming*.

    Examples
    --------
    >>> import numpy as np
    >>> from skgp import StandardGPRegressor
    >>> X = np.random.default_rng(0).uniform(1, 2, (50, 2))
    >>> model = StandardGPRegressor(random_state=0).fit(X, 3 * X[:, 0] / X[:, 1] + 1)
    >>> model.stop_reason_, model.predict([[4.0, 2.0]]).round(6)
    ('exact', array([7.]))
    """

    def _strategy(self, split: Split, **common: Any) -> Strategy:
        return StandardGP(**self._settings(split, **common))


@estimator(tournament_size=("int", "The entrants of a tournament; at least 2."))
class SteadyStateGPRegressor(BasePopulationRegressor):
    """Steady-state GP: the children of a tournament's winners replace its losers.

    The two best of a tournament breed two children, which take the places of its two worst.
    ``population_size`` children count as a generation. From section 2.3.6.3 of Castelli,
    *Measures and Methods for Robust Genetic Programming*.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import SteadyStateGPRegressor
    >>> model = SteadyStateGPRegressor(generations=5, random_state=0)
    >>> population = model.fit(*load_diabetes(return_X_y=True)).population_
    >>> bool(population.losses.min() == model.history_["best_loss"].min())
    True
    """

    _rules: ClassVar[dict[str, Rule]] = BasePopulationRegressor._rules | {
        "tournament_size": whole(2, MAX_POPULATION)
    }

    def _strategy(self, split: Split, **common: Any) -> Strategy:
        return SteadyState(**self._settings(split, **common))


@estimator(
    bin_width=("int", "The number of program sizes that share a bin."),
    target_distribution=(
        "sequence of float or None",
        "A fixed weight for each bin, from the smallest; no program outgrows the last. None lets "
        "the capacities follow the fitness.",
    ),
    max_openings=(
        "int or None",
        "How often in a run a child may open bins past the last. None sets no limit, as in the "
        "thesis. With 1 it behaves as GPLAB does, and programs stay small.",
    ),
)
class DynOpEqRegressor(BaseGenerationalRegressor):
    """Dynamic operator equalisation: children compete for places in bins of their size.

    Sizes whose members do well get more places. ``history_["rejected"]`` counts the children
    turned away. From section 5.2 of Castelli, *Measures and Methods for Robust Genetic
    Programming*.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import DynOpEqRegressor
    >>> model = DynOpEqRegressor(generations=5, random_state=0).fit(*load_diabetes(return_X_y=True))
    >>> bool(model.history_["rejected"].sum() > 0)
    True

    Notes
    -----
    Where the thesis is silent, we read it so:

    - Every bin has at least one place. That matters only to a child whose fitness is not finite,
      since the first to reach a bin is its best, and enters anyway.
    - The best of the run is judged first, so it enters unless ``max_openings`` leaves it no bin. It
      is then still the model returned, and the fittest of the population is judged first.
    - Children are bred in batches. Those left over when the generation is full count as
      evaluations, and may still become the best of the run.
    - If the rejected children that fill up a generation lie past the last bin, that is one opening.
      With none left, the fittest of the last generation take their places.
    - Under ``target_distribution``, the places left by rounding go to the largest remainders, and
      those that cannot be filled to the best of the rejected.
    """

    population_size: int = 500
    generations: int | None = 50
    bin_width: int = 1
    target_distribution: Sequence[float] | None = None
    max_attempts: int = 10
    max_openings: int | None = None

    _rules: ClassVar[dict[str, Rule]] = BasePopulationRegressor._rules | {
        "max_openings": whole(0) | NONE
    }

    @classmethod
    def _paper_changes(cls) -> dict[str, Any]:
        return {"max_depth": None, "max_attempts": _PAPER_ATTEMPTS}

    def _strategy(self, split: Split, **common: Any) -> Strategy:
        settings = self._settings(split, **common)
        settings |= {
            "bin_width": int(self.bin_width),
            "max_attempts": int(self.max_attempts),
            "max_openings": np.inf if self.max_openings is None else int(self.max_openings),
        }
        if self.target_distribution is None:
            return DynOpEq(**settings)
        return FixedOpEq(target=np.array(self.target_distribution, float), **settings)

    def _program_size_limit(self) -> int:
        limit = super()._program_size_limit()
        if self.target_distribution is None:
            return limit
        last_bin = int(np.flatnonzero(self.target_distribution)[-1])
        return min(limit, (last_bin + 1) * int(self.bin_width))


@estimator(
    objectives=(
        'sequence of {"size", "variance", "gbc"} or callable',
        "What to minimise beside the loss. The variance is that of the signed errors before "
        "linear scaling. A callable takes a :class:`Population`, and returns a number for each "
        "member.",
    ),
    crowded_selection=("bool", "Draw parents by front and crowding, and not by the loss alone."),
    eliminate_duplicates=(
        "bool",
        "Rank the copies of a point in objective space after all distinct points, so that they "
        "cannot take over the population.",
    ),
)
class NSGA2Regressor(BaseGenerationalRegressor):
    """Multi-objective GP: parents and children survive by Pareto front, then by crowding.

    The model returned is the one of lowest loss. From sections 5.3 to 5.5 of Castelli,
    *Measures and Methods for Robust Genetic Programming*.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import NSGA2Regressor
    >>> model = NSGA2Regressor(objectives=("size", "variance"), generations=5, random_state=0)
    >>> front = model.fit(*load_diabetes(return_X_y=True)).pareto_front_
    >>> front[0].size < front[-1].size and front[0].loss > front[-1].loss
    True

    Notes
    -----
    Under ``eliminate_duplicates``, crowding is measured without the copies, and of equal points the
    parent is the original. Copies survive only where distinct points are too few, and still rank
    before a value that is not finite.
    """

    objectives: Sequence[str | ObjectiveFunction] = ("size",)
    crowded_selection: bool = False
    eliminate_duplicates: bool = True

    _rules: ClassVar[dict[str, Rule]] = BasePopulationRegressor._rules | {
        "eliminate_duplicates": FLAG
    }

    @classmethod
    def _paper_changes(cls) -> dict[str, Any]:
        return {"eliminate_duplicates": False}

    def _strategy(self, split: Split, **common: Any) -> Strategy:
        names = dict.fromkeys(item for item in self.objectives if isinstance(item, str))
        functions = [
            UserObjective(item, self, self._scales(split))
            for item in self.objectives
            if not isinstance(item, str)
        ]
        return NSGA2(
            objectives=(*names, *functions),
            crowded_selection=self.crowded_selection,
            eliminate_duplicates=self.eliminate_duplicates,
            **self._settings(split, "gbc" in self.objectives, **common),
        )


@estimator()
class SecondChanceRegressor(BaseGenerationalRegressor):
    """GP in which individuals of an earlier generation return in place of the worst.

    It is standard GP with a ``refresh_rate``, which every population method takes. From section
    6.2 of Castelli, *Measures and Methods for Robust Genetic Programming*.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import SecondChanceRegressor
    >>> model = SecondChanceRegressor(refresh_rate=2, generations=6, random_state=0)
    >>> model.fit(*load_diabetes(return_X_y=True)).n_generations_
    6
    """

    refresh_rate: int | None = 5

    def _strategy(self, split: Split, **common: Any) -> Strategy:
        return StandardGP(**self._settings(split, **common))


@estimator(
    acceptance_threshold=(
        "float",
        "The Canberra distance, from 0 to 1, within which a child belongs to a prototype.",
    )
)
class PrototypeNichingRegressor(BaseGenerationalRegressor):
    """Semantic niching: children compete for places in the niche of the nearest prototype.

    A prototype is the output vector of its founder. ``history_`` gains ``"prototypes"`` and
    ``"rejected"``. From section 7.3 of Castelli, *Measures and Methods for Robust Genetic
    Programming*.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import PrototypeNichingRegressor
    >>> model = PrototypeNichingRegressor(population_size=50, generations=5, random_state=0)
    >>> int(model.fit(*load_diabetes(return_X_y=True)).history_["prototypes"][0])
    50

    Notes
    -----
    Where the thesis is silent, we read it so:

    - Under ``linear_scaling``, distances are taken on the scaled outputs, standardised by the
      target's mean and standard deviation.
    - Distances use at most 1,024 training rows, evenly spaced, with their sample weights.
    - A child whose fitness is not finite belongs to no prototype.
    - A prototype left without members is dropped.
    - The search for distinct initial trees ends after 20 rounds, and duplicates fill what is left.
    """

    population_size: int = 200
    generations: int | None = 50
    acceptance_threshold: float = 0.03
    max_attempts: int = 10

    @classmethod
    def _paper_changes(cls) -> dict[str, Any]:
        # No threshold is published. With a smaller one, a few generations use up the budget.
        return {"max_attempts": _PAPER_ATTEMPTS, "acceptance_threshold": 0.2}

    def _strategy(self, split: Split, **common: Any) -> Strategy:
        return PrototypeNiching(
            acceptance_threshold=self.acceptance_threshold,
            max_attempts=int(self.max_attempts),
            **self._settings(split, **common),
        )


@estimator(
    validation_fraction=(
        "float or None",
        "The share of the rows to hold out for choosing the model. ``X_val`` takes its place when "
        "``fit`` gets one.",
    )
)
class ParsimonyGPRegressor(BaseGenerationalRegressor):
    """GP with parsimony pressure, which returns the model of lowest validation loss.

    Each generation, only the front of loss against size is scored on the validation rows. The
    ``best_`` columns of ``history_`` describe the model chosen so far. From section 7.5 of
    Castelli, *Measures and Methods for Robust Genetic Programming*, after Gagné and others.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import ParsimonyGPRegressor
    >>> model = ParsimonyGPRegressor(generations=5, random_state=0)
    >>> len(model.fit(*load_diabetes(return_X_y=True)).validation_indices_)
    147
    """

    validation_fraction: float | None = 1 / 3
    lexicographic: bool = True

    @classmethod
    def _paper_changes(cls) -> dict[str, Any]:
        return {"lexicographic": True}

    def _strategy(self, split: Split, **common: Any) -> Strategy:
        if split.validation is None:
            raise ValueError(
                "ParsimonyGPRegressor chooses its model on validation rows. Set "
                "validation_fraction above 0, or pass X_val and y_val to fit."
            )
        limits = split.training.limits if self._clips_in_search else None
        validator = Objective(split.validation, self._loss(), limits)
        return Parsimony(validator=validator, **self._settings(split, **common))
