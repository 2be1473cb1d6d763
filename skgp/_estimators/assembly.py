"""Put a run together from an estimator's parameters."""

from typing import TYPE_CHECKING

import numpy as np
from joblib import cpu_count

from .._search.budget import Budget
from .._search.evaluation import Evaluator
from .._search.losses import check_loss
from .._search.neighbourhood import Neighbourhood
from .._search.variation import Breeder
from .alphabet import make_alphabet, primitives_in
from .data import Split
from .results import Vocabulary
from .run import Run

if TYPE_CHECKING:
    from .base import BaseSymbolicRegressor


def make_run(
    estimator: "BaseSymbolicRegressor", split: Split, budget: Budget, state: np.ndarray, seed: int
) -> Run:
    rows, primitives = split.training, primitives_in(estimator.function_set)
    check_loss(estimator.loss, rows)
    limits = rows.limits if estimator.clip else None
    searched, graph = estimator._search_rows(rows, seed), None
    if estimator._needs_graph():
        graph = Neighbourhood(searched, estimator.gbc_delta, estimator.gbc_epsilon)
    evaluator = Evaluator(
        rows=searched,
        budget=budget,
        loss=estimator.loss,
        # Scaling turns any program into a constant target's value.
        scaling=bool(estimator.linear_scaling) or rows.limits[0] == rows.limits[1],
        guard=bool(estimator.interval_guard),
        limits=limits,
        primitives=primitives,
        neighbourhood=graph,
        weighted=bool(estimator.weighted_fitness),
        n_threads=count_threads(estimator.n_jobs),
    )
    names, named = estimator._feature_names(), hasattr(estimator, "feature_names_in_")
    alphabet = make_alphabet(estimator.function_set, len(names), estimator.const_range)
    return Run(
        strategy=estimator._strategy(evaluator, Breeder(state, alphabet), split),
        evaluator=evaluator,
        training=rows,
        validation=split.validation,
        vocabulary=Vocabulary(names, named, primitives, rows.mean, limits),
        generations=estimator.generations,
        stopping_loss=estimator.stopping_loss,
    )


def count_threads(n_jobs: int | None) -> int:
    """joblib's own count would follow its active back end, which may be a whole cluster."""
    if n_jobs is None:
        return 1
    return int(n_jobs) if n_jobs > 0 else max(1, cpu_count() + 1 + int(n_jobs))
