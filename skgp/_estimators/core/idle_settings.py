"""Warn of a parameter that was set, and that another one leaves without effect."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple


class _Need(NamedTuple):
    """The parameters do nothing unless the condition holds."""

    names: str
    holds: Callable[[Any], bool]
    wording: str


def _merges(model: Any) -> bool:
    return model.warm_start or model.generations is None or model.refresh_rate <= model.generations


_NEEDS = [
    _Need("quantile", lambda m: m.loss == "quantile", 'loss="quantile"'),
    _Need(
        "tournament_size lexicographic",
        lambda m: getattr(m, "selection", "tournament") == "tournament",
        'selection="tournament"',
    ),
    _Need("lexicographic", lambda m: m.tournament_size > 1, "a tournament_size above 1"),
    _Need(
        "rank_pressure",
        lambda m: m.selection in ("rank", "exponential_rank"),
        'selection="rank" or "exponential_rank"',
    ),
    _Need("crowded_selection", lambda m: m.selection != "lexicase", "a selection by fitness"),
    _Need("p_mutation", lambda m: m.p_reproduction < 1, "a p_reproduction below 1"),
    _Need(
        "mutation mutation_depth", lambda m: getattr(m, "p_mutation", 1) > 0, "a p_mutation above 0"
    ),
    _Need("mutation_depth", lambda m: m.mutation not in ("point", "swap"), 'mutation="subtree"'),
    _Need("mutation_step", lambda m: m.mutation == "bm", 'mutation="bm"'),
    _Need("refresh_rate replacement_pressure", _merges, "generations >= refresh_rate"),
]


def warn_of_idle_settings(estimator: Any) -> None:
    values = estimator.get_params(deep=False)
    for need in _NEEDS:
        for name in need.names.split():
            is_set = name in values and values[name] != getattr(type(estimator), name)
            if is_set and not need.holds(estimator):
                warnings.warn(
                    f"{name}={values[name]!r} has no effect here: it needs {need.wording}.",
                    stacklevel=2,
                )
