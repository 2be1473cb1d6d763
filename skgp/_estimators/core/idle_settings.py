"""Warn of a parameter that was set, and that another one leaves without effect."""

from collections.abc import Callable, Collection
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ..inputs.data import warn_of_idle
from .parameters import shares_of


class _Need(NamedTuple):
    """The parameters do nothing unless the condition holds."""

    names: str
    holds: Callable[[Any], bool]
    wording: str


def _merges(model: Any) -> bool:
    if model.refresh_rate is None or model.generations is None:
        return True
    return model.warm_start or model.refresh_rate <= model.generations


def _uses_graph(model: Any) -> bool:
    return model.weighted_fitness or "gbc" in getattr(model, "objectives", ())


def _has_constants(model: Any) -> bool:
    seeds = model.initial_expressions
    return model.const_range is not None or model.linear_scaling or seeds is not None


def _has_inner_constants(model: Any) -> bool:
    operators = [*shares_of(model.crossover), *shares_of(model.mutation)]
    may_add_some = any(callable(method) for method, _ in operators)
    return model.const_range is not None or model.initial_expressions is not None or may_add_some


def _grows_branches(model: Any) -> bool:
    # Every mutation of a flat sum does.
    mutations = [method for method, _ in shares_of(model.mutation)]
    return "subtree" in mutations or not hasattr(model, "local_search")


def _draws_trees(model: Any) -> bool:
    seeds = getattr(model, "initial_expressions", None)
    seeds = () if seeds is None else seeds
    # Niching draws random trees for as long as it lacks prototypes.
    return len(seeds) < model.population_size or hasattr(model, "acceptance_threshold")


_NEEDS = [
    _Need("power", lambda m: m.loss == "tweedie", 'loss="tweedie"'),
    _Need("quantile", lambda m: m.loss == "quantile", 'loss="quantile"'),
    _Need(
        "gbc_delta gbc_epsilon gbc_range",
        _uses_graph,
        'weighted_fitness=True, the objective "gbc", or a GBC or GBLA callback that takes it',
    ),
    _Need(
        "linear_scaling",
        lambda m: getattr(m, "fit_intercept", "auto") in ("auto", False),
        'fit_intercept="auto"',
    ),
    _Need(
        "tournament_size lexicographic",
        lambda m: getattr(m, "selection", "tournament") == "tournament",
        'selection="tournament"',
    ),
    _Need(
        "lexicographic crowded_selection",
        lambda m: m.tournament_size > 1 or getattr(m, "selection", "tournament") != "tournament",
        "a tournament_size above 1",
    ),
    _Need(
        "lexicographic",
        lambda m: not getattr(m, "crowded_selection", False),
        "crowded_selection=False, under which there are ties",
    ),
    _Need(
        "rank_pressure",
        lambda m: m.selection in ("rank", "exponential_rank"),
        'selection="rank" or "exponential_rank"',
    ),
    _Need("crowded_selection", lambda m: m.selection != "lexicase", "a selection by fitness"),
    _Need(
        "p_mutation crossover mutation mutation_depth local_search",
        lambda m: getattr(m, "p_reproduction", 0) < 1,
        "a p_reproduction below 1",
    ),
    _Need(
        "mutation mutation_depth", lambda m: getattr(m, "p_mutation", 1) > 0, "a p_mutation above 0"
    ),
    _Need("mutation_depth", _grows_branches, 'the mutation "subtree"'),
    _Need("crossover", lambda m: getattr(m, "p_mutation", 0) < 1, "a p_mutation below 1"),
    _Need("local_search", _has_inner_constants, "constants in the programs: a const_range"),
    _Need("max_openings", lambda m: m.target_distribution is None, "target_distribution=None"),
    _Need(
        "p_deflate mutation mutation_step mutation_depth",
        lambda m: getattr(m, "p_crossover", 0) < 1,
        "a p_crossover below 1",
    ),
    _Need("mutation_step", lambda m: m.mutation == "bm", 'mutation="bm"'),
    _Need("replacement_pressure", lambda m: m.refresh_rate is not None, "a refresh_rate"),
    _Need("refresh_rate replacement_pressure", _merges, "generations >= refresh_rate"),
    _Need("optimize_constants", _has_constants, "constants: const_range or linear_scaling"),
    _Need("init_method init_depth", _draws_trees, "fewer initial_expressions than population_size"),
]
# Only a fit from the start reads these.
_OF_THE_START = "random_state", "categorical_features", "target_type", "init_method", "init_depth"


def warn_of_idle_settings(estimator: Any, read: Collection[str] = ()) -> None:
    """``read`` has the parameters that a callback takes, whatever the others are."""
    values = estimator.get_params(deep=False)
    for name in sorted(values.keys() - {*read}):
        needs = [need for need in _NEEDS if name in need.names.split()]
        is_set = needs and not np.array_equal(values[name], getattr(type(estimator), name))
        if is_set and (unmet := [need for need in needs if not need.holds(estimator)]):
            warn_of_idle(name, values[name], unmet[0].wording)


def warn_of_late_changes(estimator: Any) -> None:
    """A warm start finds the settings of the first fit in place."""
    values = estimator.get_params(deep=False)
    # A generator moves on by itself, so only a seed can be compared.
    if not isinstance(values.get("random_state"), Integral | None):
        del values["random_state"]
    names = [*_OF_THE_START, *["initial_expressions"] * ("population_size" in values)]
    now = {name: _written(values[name]) for name in names if name in values}
    for name, first in vars(estimator).setdefault("_settings_in_", now).items():
        # None asks for nothing.
        if values.get(name) is not None and now[name] != first:
            warn_of_idle(name, values[name], "a fit from the start, with warm_start=False")


def _written(value: Any) -> list[str]:
    return [str(item) for item in (value if np.iterable(value) else [value])]
