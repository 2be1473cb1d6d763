"""The base of the papers' methods, with the published settings of each study."""

from typing import Any, Self

from sklearn.base import RegressorMixin

from ..._engine.neighbourhood import Neighbourhood
from ..._engine.rows import Rows
from ..._engine.trees import CLIPPING_NODES, SCALING_NODES
from ..._engine.variation import MAX_RANDOM_NODES, MAX_SIZE
from ..core.docstrings import estimator
from ..core.regression import Regression
from ..inputs.data import Split

_PLAIN = {
    "function_set": ("add", "sub", "mul", "div"),
    "const_range": None,
    "linear_scaling": False,
    "interval_guard": False,
    "clip": False,
    "mutation_depth": 6,
}
_THESIS = _PLAIN | {
    "generations": 100,
    "tournament_size": 10,
    "lexicographic": False,
    "init_method": "half_and_half",
    "init_depth": (2, 6),
    "max_depth": 17,
    "max_size": None,
    "p_reproduction": 0.1,
    "p_mutation": 0.1,
    "mutation": "subtree",
    "optimize_constants": False,
}
STUDIES: dict[str, dict[str, Any]] = {
    "measures": _THESIS | {"population_size": 500, "lexicographic": True},
    "graph_measures": _THESIS
    | {"population_size": 200, "gbc_delta": 0.06, "gbc_epsilon": 0.05, "gbc_range": "outputs"},
    "multi_objective": _THESIS | {"population_size": 100},
    "second_chance": _THESIS
    | {"population_size": 200, "tournament_size": 4, "p_reproduction": 0.05, "p_mutation": 0.05},
    "niching": _THESIS
    | {
        "population_size": 100,
        "tournament_size": 4,
        "generations": None,
        "max_evaluations": 40_000,
        "loss": "canberra",
        "max_depth": None,
    },
    # The paper sets no limit on steps. This one ends a run that cannot reach the threshold.
    "alignment": _PLAIN
    | {"n_neighbors": 100, "mutation": "dabm", "stopping_loss": 1.0, "generations": 20_000},
}


@estimator(
    gbc_epsilon=("float", "Outputs are far from this share of the range in ``gbc_range``."),
    gbc_range=(
        '{"target", "outputs"}',
        "The range that ``gbc_epsilon`` is a share of. A program's own is closest to the thesis, "
        "but lets the weighted fitness reward noise of any smallness.",
    ),
)
class BasePaperRegressor(RegressorMixin, Regression):
    """The base of the methods that come from the papers."""

    gbc_range: str = "target"

    def _neighbourhood(self, rows: Rows, weighs: bool) -> Neighbourhood:
        by_outputs = self.gbc_range == "outputs"
        return Neighbourhood(rows, self.gbc_delta, self.gbc_epsilon, weighs, by_outputs)

    def _settings(self, split: Split, with_graph: bool = False, **common: Any) -> dict[str, Any]:
        """The fields of the strategy."""
        objective = self._objective(split.training, split, with_graph)
        return common | {"objective": objective, "scaling": self._scales(split)}

    def _size_limit_under(self, max_size: int | None) -> int:
        """The nodes that scaling and clipping leave to a program."""
        if max_size is None:
            return MAX_SIZE
        fixed = SCALING_NODES * bool(self.linear_scaling) + CLIPPING_NODES * self._clips_in_search
        if max_size <= fixed:
            raise ValueError(
                f"max_size must be at least {fixed + 1}, since linear_scaling and clip take "
                f"{fixed} of the formula's nodes here. Got {max_size}."
            )
        return int(max_size) - fixed

    def _check_room(self, count: str, depth: str, n_nodes: int) -> None:
        """Refuse the two named parameters if their random trees could fill the memory."""
        if n_nodes > MAX_RANDOM_NODES:
            raise ValueError(
                f"{count}={getattr(self, count)} with {depth}={getattr(self, depth)} allows "
                f"{n_nodes:,} nodes of random trees in a generation, but the limit is "
                f"{MAX_RANDOM_NODES:,}. Lower one of them."
            )

    @classmethod
    def _paper_changes(cls) -> dict[str, Any]:
        """Where the method departs from the settings of its study."""
        return {}

    @classmethod
    def from_paper(cls, study: str, **overrides: Any) -> Self:
        """Return an estimator with the published settings of a study.

        They serve replication. On ordinary tables the defaults do far better.

        Parameters
        ----------
        study : str
            "measures", "graph_measures", "multi_objective", "second_chance" or "niching" for
            a population method, and "alignment" for a hill climber.
        **overrides
            Parameters to set otherwise.

        Returns
        -------
        estimator
            Not fitted.

        Examples
        --------
        >>> from skgp import StandardGPRegressor
        >>> StandardGPRegressor.from_paper("second_chance", random_state=0).tournament_size
        4
        """
        known = [name for name in STUDIES if all(hasattr(cls, key) for key in STUDIES[name])]
        if not known:
            raise ValueError(f"None of the studies has settings for {cls.__name__}.")
        if study not in known:
            raise ValueError(f"The study of {cls.__name__} must be one of {known}. Got {study!r}.")
        return cls(**(STUDIES[study] | cls._paper_changes() | overrides))
