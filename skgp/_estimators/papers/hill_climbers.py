"""The two hill climbers of the 2016 paper."""

from typing import Any, ClassVar

from ..._engine.variation import MAX_SIZE
from ..._search.gp.alignment import AlignedClimber
from ..._search.gp.hill_climbing import MUTATIONS, HillClimber
from ..._search.strategy import Strategy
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
    generations=("int or None", "The steps to try. None runs until another budget ends."),
    n_neighbors=("int", "The mutants tried at each step, and the size of the initial sample."),
    mutation=(
        '{"dabm", "abm", "bm"}',
        '"bm" adds ``mutation_step * R``, "abm" fits the step by least squares, and "dabm" fits '
        "the parent's weight with it.",
    ),
    mutation_step=("float", 'The step of "bm", in the units of the target.'),
)
class SSHCRegressor(BasePaperRegressor):
    """The semantic stochastic hill climber.

    Each step tries mutants that add a multiple of ``R = logistic(T1) - logistic(T2)``, for fresh
    random trees, and keeps the best if it improves. The formula grows by a term per step.
    From Gonçalves, Silva, Castelli and Fonseca, *Arbitrarily Close Alignments in the Error
    Space*.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import SSHCRegressor
    >>> model = SSHCRegressor(generations=5, random_state=0).fit(*load_diabetes(return_X_y=True))
    >>> losses = model.history_["best_loss"]
    >>> bool((losses[1:] <= losses[:-1]).all())
    True
    """

    generations: int | None = 20
    n_neighbors: int = 100
    mutation: str = "dabm"
    mutation_step: float = 1.0
    mutation_depth: int = 3

    _rules: ClassVar[dict[str, Rule]] = RULES | {"mutation": one_of(MUTATIONS)}

    def _settings(self, split: Split, with_graph: bool = False, **common: Any) -> dict[str, Any]:
        size = common["breeder"].size_bound(int(self.mutation_depth), MAX_SIZE)
        self._check_room("n_neighbors", "mutation_depth", 2 * int(self.n_neighbors) * size)
        return super()._settings(split, with_graph, **common) | {
            "n_neighbors": int(self.n_neighbors),
            "mutation": self.mutation,
            "mutation_step": float(self.mutation_step),
            "mutation_depth": int(self.mutation_depth),
        }

    def _strategy(self, split: Split, **common: Any) -> Strategy:
        return HillClimber(**self._settings(split, **common))


@estimator(k=("float", "The ratio sought between the errors of A and of B; not 0 or 1."))
class ACASSHCRegressor(SSHCRegressor):
    """The hill climber that seeks an arbitrarily close alignment in the error space.

    It takes an initial model A, climbs B until B's errors are A's over ``k``, and returns
    ``(A - k * B) / (1 - k)``. ``history_["alignment"]`` is the absolute cosine of the two error
    vectors. From Gonçalves, Silva, Castelli and Fonseca, *Arbitrarily Close Alignments in the
    Error Space*.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgp import ACASSHCRegressor
    >>> model = ACASSHCRegressor(generations=5, random_state=0)
    >>> bool(model.fit(*load_diabetes(return_X_y=True)).history_["alignment"][-1] > 0.99)
    True
    """

    k: float = 1.1

    def _strategy(self, split: Split, **common: Any) -> Strategy:
        return AlignedClimber(k=float(self.k), **self._settings(split, **common))
