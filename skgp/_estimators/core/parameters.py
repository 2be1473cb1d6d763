"""The valid values of every parameter, by name."""

from collections.abc import Callable, Collection, Mapping
from math import inf, isfinite
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from ..._engine.variation import MAX_SIZE
from ..._losses import LOSSES
from ..._operators import CODES
from ..._search.gp.nsga2 import OBJECTIVES
from ...expression import Expression, Primitive

MAX_POPULATION, MAX_RANDOM_DEPTH = 1_000_000, 20
SELECTIONS = ("tournament", "rank", "exponential_rank", "proportional", "lexicase")


class Rule(NamedTuple):
    holds: Callable[[Any], bool]
    wording: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            lambda value: self.holds(value) or other.holds(value),
            f"{self.wording}, or {other.wording}",
        )


def _is(kind: type, value: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def whole(low: int, high: float = inf) -> Rule:
    wording = f"of at least {low}" if high == inf else f"from {low} to {high:,}"
    return Rule(lambda v: _is(Integral, v) and low <= v <= high, f"a whole number {wording}")


def number(holds: Callable[[float], bool], wording: str) -> Rule:
    return Rule(lambda v: _is(Real, v) and isfinite(v) and holds(v), wording)


def one_of(options: Collection[str]) -> Rule:
    wording = ", ".join(map(repr, options))
    wording = f"one of {wording}" if len(options) > 1 else wording
    return Rule(lambda v: isinstance(v, str) and v in options, wording)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


def several(rule: Rule) -> Rule:
    return Rule(
        lambda v: _is_list(v) and len(v) > 0 and all(map(rule.holds, v)),
        f"a non-empty list or tuple, each item {rule.wording}",
    )


def span(rule: Rule) -> Rule:
    return Rule(
        lambda v: _is_list(v) and len(v) == 2 and all(map(rule.holds, v)) and v[0] <= v[1],
        f"a pair (low, high) with low <= high, each {rule.wording}",
    )


def instance(kinds: Any, wording: str) -> Rule:
    return Rule(lambda v: isinstance(v, kinds), wording)


NONE = Rule(lambda v: v is None, "None")
FUNCTION = Rule(callable, "a callable")
FLAG = instance(bool | np.bool_, "True or False")
COLUMNS = Rule(
    lambda v: (
        (_is_list(v) or isinstance(v, range) or np.ndim(v) == 1)
        and all(isinstance(item, str | Integral | np.bool_) for item in v)
    ),
    "a list of columns' names or positions, or a mask",
)
BY_FEATURE = instance(Mapping | list | tuple | np.ndarray, "a dict by name or a list")
NOT_NEGATIVE = number(lambda v: v >= 0, "a number of at least 0")
_FINITE = number(lambda v: True, "a finite number")
_POSITIVE = number(lambda v: v > 0, "a number above 0")
SHARE = number(lambda v: 0 < v <= 1, "a number above 0 and at most 1")
_FRACTION = number(lambda v: 0 <= v <= 1, "a fraction from 0 to 1")

RULES = {
    "function_set": several(one_of(CODES) | instance(Primitive, "a skgp.Primitive")),
    "const_range": span(_FINITE) | NONE,
    "loss": Rule(
        (one_of(LOSSES) | FUNCTION).holds,
        f"{(one_of(LOSSES) | FUNCTION).wording} ('poisson' and 'gamma' need SymbolicRegressor)",
    ),
    "power": number(lambda v: 1 < v < 2, 'between 1 and 2, which are loss="poisson" and "gamma"'),
    "quantile": number(lambda v: 0 < v < 1, "a fraction between 0 and 1"),
    "weighted_fitness": FLAG,
    "gbc_delta": one_of(["auto"]) | SHARE,
    "gbc_epsilon": SHARE,
    "gbc_range": one_of(["target", "outputs"]),
    "linear_scaling": FLAG,
    "interval_guard": FLAG,
    "clip": one_of(["auto"]) | FLAG,
    "generations": whole(0) | NONE,
    "max_evaluations": whole(1) | NONE,
    "max_time": _POSITIVE | NONE,
    "stopping_loss": _FINITE | NONE,
    "validation_fraction": number(lambda v: 0 <= v < 1, "a fraction from 0 to below 1") | NONE,
    "warm_start": FLAG,
    "n_jobs": Rule(lambda v: _is(Integral, v) and v != 0, "a whole number other than 0") | NONE,
    "verbose": whole(0) | FLAG,
    "random_state": whole(0)
    | instance(np.random.RandomState | np.random.Generator, "a RandomState or Generator")
    | NONE,
    "population_size": whole(1, MAX_POPULATION),
    "selection": one_of(SELECTIONS) | FUNCTION,
    "rank_pressure": _POSITIVE | NONE,
    "tournament_size": whole(1, MAX_POPULATION),
    "lexicographic": FLAG,
    "init_method": one_of(["half_and_half", "grow", "full"]),
    "init_depth": span(whole(0, MAX_RANDOM_DEPTH)),
    "max_depth": whole(0) | NONE,
    "max_size": whole(1, MAX_SIZE) | NONE,
    "p_reproduction": _FRACTION,
    "p_mutation": _FRACTION,
    "mutation_depth": whole(0, MAX_RANDOM_DEPTH),
    "optimize_constants": FLAG,
    "initial_expressions": several(instance(str | Expression, "a text or an Expression")) | NONE,
    "max_attempts": whole(1, MAX_POPULATION),
    "bin_width": whole(1, MAX_SIZE),
    "target_distribution": Rule(
        lambda v: several(NOT_NEGATIVE).holds(v) and any(v),
        "a list of weights of at least 0, not all of them 0",
    )
    | NONE,
    "objectives": several(one_of(OBJECTIVES) | FUNCTION),
    "crowded_selection": FLAG,
    "refresh_rate": whole(2) | NONE,
    "replacement_pressure": _FRACTION,
    "acceptance_threshold": _FRACTION,
    "n_neighbors": whole(1, MAX_POPULATION),
    "mutation_step": _POSITIVE,
    "k": number(lambda v: v not in (0, 1), "a finite number other than 0 and 1"),
}


def shares_of(choice: Any) -> list[tuple[Any, float]]:
    """One option, or a dict of weights by option, as those in use with shares that sum to 1."""
    if not isinstance(choice, Mapping):
        return [(choice, 1.0)]
    whole_weight = sum(map(float, choice.values()))
    return [(option, float(weight) / whole_weight) for option, weight in choice.items() if weight]


def check_parameters(estimator: Any, rules: Mapping[str, Rule]) -> None:
    """Raise for the first parameter that breaks its rule. A subclass's own have none."""
    for name, value in estimator.get_params(deep=False).items():
        if name in rules:
            check_value(name, value, rules[name], estimator)


def check_value(name: str, value: Any, rule: Rule, owner: Any) -> None:
    if not rule.holds(value):
        raise ValueError(
            f"The parameter {name!r} of {type(owner).__name__} must be {rule.wording}. "
            f"Got {value!r:.200} instead."
        )


def check_run_can_end(estimator: Any) -> None:
    ends = ("generations", "max_evaluations", "max_time", "stopping_loss")
    is_patient = not _is(Integral, getattr(estimator, "patience", None))
    if is_patient and all(getattr(estimator, name) is None for name in ends):
        raise ValueError(f"The run would never end. Set at least one of {', '.join(ends)}.")
