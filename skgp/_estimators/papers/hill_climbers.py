"""The two hill climbers of the 2016 paper."""

from typing import Any

from ..._search.gp.alignment import AlignedClimber
from ..._search.gp.hill_climbing import HillClimber
from ..._search.strategy import Strategy
from ..core.docstrings import estimator
from ..core.outcome import Front
from ..core.run import Run
from ..inputs.data import Split
from .semantic_base import BaseSemanticRegressor


@estimator(
    generations=("int or None", "The steps to try. None runs until another budget ends."),
    n_neighbors=("int", "The mutants tried at each step, and the size of the initial sample."),
)
class SSHCRegressor(BaseSemanticRegressor):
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

    Notes
    -----
    The initial sample is ``n_neighbors`` ramped half-and-half trees, of depth 2 to
    ``mutation_depth``. An ``R`` that adds no new direction is skipped, and still counts as an
    evaluation. Every step would be on ``pareto_front_``, so that keeps only the first model, the
    last, and one each time the size has grown by a quarter.
    """

    generations: int | None = 20
    n_neighbors: int = 100

    def _settings(self, split: Split, with_graph: bool = False, **common: Any) -> dict[str, Any]:
        self._check_room_for_terms("n_neighbors", common["breeder"])
        settings = super()._settings(split, with_graph, **common)
        return settings | {"n_neighbors": int(self.n_neighbors)}

    def _strategy(self, split: Split, **common: Any) -> Strategy:
        return HillClimber(**self._settings(split, **common))


@estimator(k=("float", "The ratio sought between the errors of A and of B; not 0 or 1."))
class ACASSHCRegressor(SSHCRegressor):
    """The hill climber that seeks an arbitrarily close alignment in the error space.

    It takes an initial model A, climbs B until B's errors are A's over ``k``, and returns
    ``(A - k * B) / (1 - k)``. ``aligned_expressions_`` is the pair (A, B), unclipped, and
    ``history_["alignment"]`` the absolute cosine of their error vectors. From Gonçalves, Silva,
    Castelli and Fonseca, *Arbitrarily Close Alignments in the Error Space*.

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

    def _choose(self, run: Run, front: Front | None) -> None:
        super()._choose(run, front)
        assert isinstance(run.strategy, AlignedClimber)
        model = (run.kept or run.model()).tree
        if run.strategy.model() is None or not hasattr(run.strategy, "position"):
            pair = model, model
        else:
            pair = run.strategy.aligned(model)
        self.aligned_expressions_ = tuple(run.vocabulary.written(t, run.training.X) for t in pair)
